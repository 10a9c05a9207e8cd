"""A mixture, log(w₁p₁ + w₂p₂ + ...), in terms of each part's share of the sum.

Multiplied out, its derivatives need a form for each order of the parts' sizes. With the shares
rᵢ = wᵢpᵢ / Σ wⱼpⱼ, the gradient is a mean of the parts' own and the Hessian adds their covariance,
and those forms hold everywhere.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import sympy as sp

from lossproof.algebra.box import Undecided
from lossproof.formats import Format
from lossproof.formula.functions import elementary
from lossproof.formula.signature import Index
from lossproof.program import graph
from lossproof.program.graph import ONE, ZERO, Node, product, total
from lossproof.stabilize.compensating import sharpened
from lossproof.stabilize.variables import Offer, Variables, direct

Scores = tuple[sp.Symbol, ...]  # to differentiate in, one after another
_HALF = graph.const(sp.S.Half)


def mixture_offers(
    expr: sp.Expr, variables: Variables, indices: Sequence[Index], format: Format
) -> Iterator[Offer]:
    """If `expr` holds a mixture: with its parts compared plainly, and to twice the digits."""
    signature = variables.signature
    for term in sp.Add.make_args(expr):
        factor, log = term.as_coeff_Mul()
        parts = _parts(log.args[0], signature.labels) if isinstance(log, sp.log) else []
        if len(parts) < 2:
            continue
        weights, logs = _weights_and_logs(parts, signature.labels)
        rest = expr - term + factor * sp.log(whole := sp.factor(sp.Add(*weights)))
        weights = [sp.factor(weight / whole) for weight in weights]
        for compare in (lambda x: x, functools.partial(sharpened, format=format)):
            try:
                mixture = _Mixture(weights, logs, variables, compare)
                forms: list[Node | None] = [
                    graph.add(
                        product([graph.const(factor), mixture.derivative(scores)]),
                        mixture.own(rest, scores),
                    )
                    for scores in map(signature.variables, indices)
                ]
            except Undecided:
                break
            yield Offer(forms, list(mixture.gaps.values()))


def _parts(inside: sp.Expr, labels: Scores) -> list[sp.Expr]:
    """The terms of a sum, if each is positive as written and holds a label."""
    common, varying = inside.as_independent(*labels, as_Add=False)
    terms = sp.Add.make_args(varying)
    is_mixture = all(term.has(*labels) and term.as_coeff_Mul()[0] > 0 for term in terms)
    parts = [elementary(common * term) for term in terms]
    return parts if is_mixture and all(part.has(sp.exp) for part in parts) else []


def _weights_and_logs(parts: list[sp.Expr], labels: Scores) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """A weight is made of the factors that share no symbol with one that holds a label."""
    factors = [factor for part in parts for factor in sp.Mul.make_args(part)]
    shaping = set().union(*(factor.free_symbols for factor in factors if factor.has(*labels)))
    weights, logs = [], []
    for part in parts:
        weight, density = part.as_independent(*shaping, as_Add=False)
        number, weight = weight.as_independent(*weight.free_symbols or labels, as_Add=False)
        weights.append(weight)
        logs.append(sp.expand_log(sp.log(density), force=True) + sp.log(number))
    return weights, logs


class _Mixture:
    def __init__(
        self,
        weights: list[sp.Expr],
        logs: list[sp.Expr],
        variables: Variables,
        compare: Callable[[Node], Node],
    ) -> None:
        self.weights, self.logs, self.variables = weights, logs, variables
        self.parts = range(len(logs))
        self.pairs = list(itertools.combinations(self.parts, 2))
        self.w = [self._factored(weight) for weight in weights]
        self.gaps = {(i, j): compare(self.own(logs[i] - logs[j], ())) for i, j in self.pairs}
        gaps = self.gaps | {(j, i): graph.neg(x) for (i, j), x in self.gaps.items()}
        self.behind = [  # the log of each density over the greatest
            _extreme("min", [ZERO, *(gaps[i, j] for j in self.parts if j != i)]) for i in self.parts
        ]
        self.p = [graph.call("exp", x) for x in self.behind]
        terms = [product(pair) for pair in zip(self.w, self.p, strict=True)]
        self.sum = total(terms)
        self.r = [product([term], [self.sum]) for term in terms]

    def own(self, expr: sp.Expr, scores: Scores) -> Node:
        """A derivative of something that needs no care."""
        index = tuple(map(scores.count, self.variables.signature.scores))
        return _known(self.variables.direct(*self.variables.derivatives(expr, [index])))

    def derivative(self, scores: Scores) -> Node:
        if not scores:
            return self._value()
        of_weights = [self._is_weight(score) for score in scores]
        if all(of_weights):
            return self._in_weights(scores)
        means = () if any(of_weights) else zip(self.r, self.logs, strict=True)
        mean = total(product([share, self.own(log, scores)]) for share, log in means)
        spread = (
            product([self.r[i], self.r[j], *(self._apart(i, j, (x,)) for x in scores)])
            for i, j in self.pairs
        )
        return total([mean, *spread]) if scores[1:] else mean

    def _value(self) -> Node:
        greatest = _extreme("max", [self.own(log, ()) for log in self.logs])
        drops = (graph.call("expm1", x) for x in self.behind)
        near = graph.call("log1p", total(map(product, zip(self.w, drops, strict=True))))
        far = graph.call("log", self.sum)
        return graph.add(greatest, graph.node("where", graph.less(self.sum, _HALF), far, near))

    def _in_weights(self, scores: Scores) -> Node:
        """The weights add up to 1, so all is 0 where the shares equal them. Take that out."""
        moved = {pair: self._moved(*pair) for pair in self.pairs}
        terms = [product([self._apart(i, j, scores), x]) for (i, j), x in moved.items()]
        moved |= {(j, i): graph.neg(x) for (i, j), x in moved.items()}
        gains = [total(moved[i, j] for j in self.parts if j != i) for i in self.parts]
        is_near = graph.less(graph.neg(ONE), _extreme("min", self.behind))
        for i, j in self.pairs if scores[1:] else ():
            others = total(gains[k] for k in self.parts if k not in (i, j))
            ahead = graph.add(gains[j], self._heavier(j, i))  # rⱼ - wᵢ
            small = graph.sub(product([gains[i], ahead]), product([self.w[i], others]))
            large = graph.sub(product([self.r[i], self.r[j]]), product([self.w[i], self.w[j]]))
            change = graph.node("where", is_near, small, large)
            terms.append(product([change, *(self._apart(i, j, (x,)) for x in scores)]))
        return total(terms)

    def _moved(self, i: int, j: int) -> Node:
        """rᵢ wⱼ - wᵢ rⱼ."""
        gap = self.gaps[i, j]
        drop = graph.call("expm1", graph.neg(graph.call("abs", gap)))
        greater = graph.node("where", graph.less(gap, ZERO), self.p[j], graph.neg(self.p[i]))
        return product([self.w[i], self.w[j], greater, drop], [self.sum])

    def _heavier(self, i: int, j: int) -> Node:
        """wᵢ - wⱼ."""
        odds = sp.expand_log(sp.log(sp.factor(self.weights[i] / self.weights[j])), force=True)
        return product([self.w[j], graph.call("expm1", self._factored(odds))])

    def _apart(self, i: int, j: int, scores: Scores) -> Node:
        """A derivative of the logarithm of one part over another."""
        if self._is_weight(scores[0]):
            return self._factored(sp.log(self.weights[i] / self.weights[j]).diff(*scores))
        return self.own(self.logs[i] - self.logs[j], scores)

    def _is_weight(self, score: sp.Symbol) -> bool:
        return any(weight.has(score) for weight in self.weights)

    def _factored(self, expr: sp.Expr) -> Node:
        return _known(direct(sp.factor(expr), graph.inputs(self.variables.signature)))


def _extreme(op: str, options: list[Node]) -> Node:
    return functools.reduce(functools.partial(graph.node, op), options)


def _known(form: Node | None) -> Node:
    if form is None:
        raise Undecided
    return form
