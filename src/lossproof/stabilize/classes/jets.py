"""A row's first and second derivatives in its K scores, and the chain rule through a softmax."""

from collections.abc import Iterable
from dataclasses import dataclass

from lossproof.program import graph
from lossproof.program.graph import ONE, ZERO, Node, add, neg, node, product, sub
from lossproof.stabilize.classes.shares import Shares, total

Outer = tuple[Node, Node, Node]  # a number for the row, times the outer product of two vectors


@dataclass(frozen=True)
class Jet:
    """Off its `diagonal`, the Hessian is the sum of the `outers`. So all of it is linear in K."""

    gradient: Node = ZERO
    diagonal: Node = ZERO
    outers: tuple[Outer, ...] = ()

    def __add__(self, other: "Jet") -> "Jet":
        sums = add(self.gradient, other.gradient), add(self.diagonal, other.diagonal)
        return Jet(*sums, self.outers + other.outers)

    def times(self, factor: Node) -> "Jet":
        outers = tuple((product([factor, c]), left, right) for c, left, right in self.outers)
        return Jet(product([factor, self.gradient]), product([factor, self.diagonal]), outers)

    def through(self, first: Node, second: Node) -> "Jet":
        """Of a function of this quantity, with these two derivatives."""
        g = self.gradient
        return self.times(first) + Jet(ZERO, product([second, g, g]), ((second, g, g),))

    def in_scores(self, slope: Node, bend: Node) -> "Jet":
        """From derivatives in a(z) to those in z, given a′ and a″ for each class."""
        diagonal = add(product([slope, slope, self.diagonal]), product([bend, self.gradient]))
        outers = (
            (c, product([slope, left]), product([slope, right]))
            if slope.classwise
            else (product([c, slope, slope]), left, right)
            for c, left, right in self.outers
        )
        return Jet(product([slope, self.gradient]), diagonal, tuple(outers))

    def applied(self, v: Node, s: Shares) -> Node:
        """The Hessian times v."""
        terms = (product([left, s.others(product([right, v]))]) for left, right in self.factors())
        return graph.total([product([self.diagonal, v]), *terms])

    def factors(self) -> list[tuple[Node, Node]]:
        """The outer products as few pairs of vectors."""
        lefts: dict[Node, list[Node]] = {}
        for (left, right), c in self._weights().items():
            lefts.setdefault(right, []).append(product([c, left]))
        return [(graph.total(terms), right) for right, terms in lefts.items()]

    def matrix(self) -> Node:
        """Their sum, in steps that round both sides of the diagonal alike."""
        terms, weights = [], self._weights()
        for (a, b), c in weights.items():
            if a.order <= b.order:
                both = {product([x, node("across", y)]) for x, y in ((a, b), (b, a))}
                terms.append(product([c, graph.total(both)]))
        return graph.total(terms)

    def _weights(self) -> dict[tuple[Node, Node], Node]:
        found: dict[tuple[Node, Node], Node] = {}
        for c, left, right in self.outers:
            (a, left), (b, right) = graph.unsigned(left), graph.unsigned(right)
            found[left, right] = add(found.get((left, right), ZERO), c if a == b else neg(c))
        return {pair: c for pair, c in found.items() if ZERO not in (c, *pair)}


def added(jets: Iterable[Jet]) -> Jet:
    return sum(jets, Jet())


def crossed(factor: Node, a: Node, b: Node) -> Jet:
    """The part of a Hessian that a mixed derivative `factor` makes of the gradients a and b."""
    return Jet(ZERO, product([graph.const(2), factor, a, b]), ((factor, a, b), (factor, b, a)))


def of_logsumexp(s: Shares) -> Jet:
    return Jet(s.p, product([s.p, s.q]), ((neg(ONE), s.p, s.p),))


def of_label_log_p(s: Shares) -> Jet:
    curvature = of_logsumexp(s).times(neg(ONE))
    return Jet(neg(s.residual), curvature.diagonal, curvature.outers)


def of_odds(rest: Shares, unit: Node, first: Node, second: Node, both: Node) -> Jet:
    """Of a function of one class's log odds against the `rest`. `unit` is 1 for that class.

    `both` is first + second, which can be far smaller than either.
    """
    w, toward = rest.p, sub(unit, rest.p)
    diagonal = sub(product([second, toward, toward]), product([first, w, rest.q]))
    outers = (both, w, w), (neg(second), unit, w), (neg(second), w, unit)
    return Jet(product([first, toward]), diagonal, outers)


def of_mean(s: Shares, x: Node) -> Jet:
    """Of the sum of p x, where x is free of the scores. Equal entries of x cancel exactly."""
    likeliest, mean = s.at_the_top(x), total(product([s.p, x]))
    is_typical = graph.less(graph.call("abs", sub(mean, likeliest)), graph.call("abs", mean))
    above = sub(x, node("where", is_typical, likeliest, ZERO))
    gradient = product([s.p, sub(above, total(product([s.p, above])))])
    return Jet(
        gradient, product([gradient, sub(s.q, s.p)]), crossed(neg(ONE), gradient, s.p).outers
    )


def of_sum_in_log_p(s: Shares, first: Node, second: Node) -> Jet:
    """Of a sum of terms, each with these derivatives in its own class's log p."""
    gradient = sub(product([first, s.q]), product([s.p, s.others(first)]))
    curvature = of_logsumexp(s).times(neg(total(first)))
    found = Jet(gradient, curvature.diagonal, curvature.outers)
    if second is ZERO:
        return found
    is_behind = sub(ONE, s.leader)
    behind, leading = product([second, is_behind]), total(product([second, s.leader]))
    toward = node("where", s.leads, s.q, neg(s.p))
    diagonal = add(product([second, s.q, s.q]), product([s.p, s.p, s.others(second)]))
    outers = (leading, toward, toward), (total(behind), s.p, s.p)
    return found + Jet(ZERO, diagonal, (*outers, *crossed(neg(ONE), behind, s.p).outers))


def of_sum_in_odds(s: Shares, first: Node, second: Node, both: Node) -> Jet:
    """The same, from derivatives in each class's log odds. Only the leader's q can be small."""
    leading = (total(node("where", s.leads, x, ZERO)) for x in (first, second, both))
    in_log_p = product([first], [s.q]), product([add(second, product([s.p, first]))], [s.q, s.q])
    behind = (node("where", s.leads, ZERO, x) for x in in_log_p)
    return of_odds(s.without_leader, s.leader, *leading) + of_sum_in_log_p(s, *behind)
