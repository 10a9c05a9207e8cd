"""A softmax as graphs that keep their digits when one class has nearly all the probability."""

from dataclasses import dataclass, replace

from lossproof.program.classes import RULED_OUT
from lossproof.program.graph import ONE, ZERO, Node, add, call, less, neg, node, product, sub


def total(x: Node) -> Node:
    return node("total", x)


def indicator(test: Node) -> Node:
    return node("indicator", test)


@dataclass(frozen=True)
class Shares:
    """The softmax of `entries` times a rate, plus an `offset`. Its greatest term is exactly 1."""

    entries: Node
    rate: tuple[Node, Node] = (ONE, ONE)  # a numerator and a denominator
    offset: Node = ZERO
    keeps_order: bool = True  # whether the greatest entry is sure to give the greatest term
    label: Node | None = None  # with one, the sum of the terms shares the work of `label_q`
    absent: Node | None = None  # a test for the class that is left out

    @property
    def p(self) -> Node:
        return product([self._terms], [self._whole])

    @property
    def q(self) -> Node:
        """1 - p, as a sum of parts that are not negative."""
        return product([add(self._excess, sub(ONE, self._terms))], [self._whole])

    @property
    def log_p(self) -> Node:
        return sub(self._exponents, call("log1p", self._excess))

    @property
    def log_sum(self) -> Node:
        above, below = self.rate
        shift = add(product([above, self._height], [below]), self._top)
        return add(shift, call("log1p", self._excess))

    @property
    def log_odds(self) -> Node:
        """log(p/q). The leader's q may underflow, so its odds come from the others' own softmax."""
        of_leader = self.without_leader._odds(self.entries, self.offset)
        return node("where", self.leads, of_leader, sub(self.log_p, call("log", self.q)))

    # The leader is the class whose probability is above 1/2, if there is one.

    @property
    def leader(self) -> Node:
        """1 for the leader, and 0 for the rest."""
        return product([indicator(self._is_top), indicator(less(self._excess, ONE))])

    @property
    def leads(self) -> Node:
        return less(ZERO, self.leader)

    @property
    def without_leader(self) -> "Shares":
        return replace(self, label=None, absent=self.leads)

    def others(self, x: Node) -> Node:
        """For each class, the sum of the others' x. The leader's is never taken from a total."""
        is_behind = sub(ONE, self.leader)
        behind, leading = product([x, is_behind]), total(product([x, self.leader]))
        return add(sub(total(behind), behind), product([leading, is_behind]))

    def at_the_top(self, x: Node) -> Node:
        """The entry of x for a class with the greatest probability."""
        return node("greatest", node("where", self._is_top, x, RULED_OUT))

    # The labelled class's own, each one number a row

    @property
    def label_p(self) -> Node:
        return product([self._at_label(self._terms)], [self._whole])

    @property
    def label_q(self) -> Node:
        return product([total(self._other_terms)], [self._whole])

    @property
    def label_log_p(self) -> Node:
        lag = sub(self._at_label(self._terms), ONE)  # exactly 0 if the label leads
        excess = add(total(self._other_terms), lag)
        return sub(self._at_label(self._exponents), call("log1p", excess))

    @property
    def label_log_odds(self) -> Node:
        return self.without_label._odds(*map(self._at_label, (self.entries, self.offset)))

    @property
    def without_label(self) -> "Shares":
        return replace(self, label=None, absent=self.label)

    @property
    def residual(self) -> Node:
        """p - y."""
        assert self.label
        others = product([self._other_terms], [self._whole])
        return node("with_label", others, self.label, neg(self.label_q))

    def _at_label(self, x: Node) -> Node:
        assert self.label
        return node("at_label", x, self.label) if x.classwise else x

    def _present(self, x: Node) -> Node:
        if self.absent and self.absent.op == "label":
            return node("with_label", x, self.absent, RULED_OUT)
        return node("where", self.absent, RULED_OUT, x) if self.absent else x

    def _scaled(self, entries: Node, offset: Node) -> Node:
        """The greatest entry comes off first, since scaling could round a gap away."""
        above, below = self.rate
        return add(product([above, sub(entries, self._height)], [below]), offset)

    def _odds(self, entry: Node, offset: Node) -> Node:
        """The log odds of an absent class against these."""
        return sub(sub(self._scaled(entry, offset), self._top), call("log", self._whole))

    @property
    def _height(self) -> Node:
        return node("greatest", self._present(self.entries))

    @property
    def _scores(self) -> Node:
        if self.keeps_order:
            return self._scaled(self._present(self.entries), self.offset)
        return self._present(self._scaled(self.entries, self.offset))

    @property
    def _top(self) -> Node:
        return ZERO if self.keeps_order else node("greatest", self._scores)

    @property
    def _exponents(self) -> Node:
        return sub(self._scores, self._top)

    @property
    def _terms(self) -> Node:
        return call("exp", self._exponents)

    @property
    def _other_terms(self) -> Node:
        assert self.label
        return node("with_label", self._terms, self.label, ZERO)

    @property
    def _whole(self) -> Node:
        if not self.label:
            return total(self._terms)
        return add(self._at_label(self._terms), total(self._other_terms))

    @property
    def _is_top(self) -> Node:
        return node("equal", self._terms, ONE)

    @property
    def _excess(self) -> Node:
        """The sum of the terms, less 1."""
        is_top = indicator(self._is_top)
        return add(total(sub(self._terms, is_top)), sub(total(is_top), ONE))
