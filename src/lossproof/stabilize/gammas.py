"""A sum of lgammas or their derivatives, in terms that do not cancel.

Each is the first terms of Stirling's series plus a remainder, after one step of its recurrence if
its argument is small. The logarithms are then gathered, the rational terms are added exactly, and
two remainders at nearby arguments become their difference.
"""

import contextlib
import functools
import itertools
import math
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

import sympy as sp

from lossproof.algebra.ratio import Poly, Ratio, TooLarge, generators, terms
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.stabilize.deviances import VERY_CLOSE, Arrange, Logarithms, gathered, unlikeness
from lossproof.stabilize.field import ONE, RING, ZERO, Field, Logs, number
from lossproof.stabilize.stirling import Remainder, with_fitted_bend

_HALF = Fraction(1, 2)
_CLOSE = 1 / 4  # a relative gap within which later ways pair two terms with unlike weights
_LONGEST_SUM = 40  # terms, up to which a block's rational terms are added exactly


class _Term(NamedTuple):
    """weight * f(x), where f is the polygamma of this order."""

    weight: Ratio
    order: int
    x: Ratio


Pair = tuple[_Term, _Term]


def has_gammas(field: Field, poly: Poly) -> bool:
    """Whether some term of `poly` is a polygamma times factors that hold none, and no logarithm."""
    kinds = {i for i in generators(poly) if field.generators[i].kind == "polygamma"}
    return bool(kinds and kinds & _linear_parts(field, poly)[0].keys())


def sum_of_gammas(field: Field, x: Ratio, arrange: Arrange, apart: bool) -> Node:
    """`apart` leaves the formula's own logarithms and other terms out of the gathering."""
    parts, rest = _linear_parts(field, x.above)
    weights = {i: Ratio(part, x.below) for i, part in parts.items()}
    gammas = field.arguments("polygamma", parts)
    inside = {i for arg in gammas.values() for i in arg.generators()}

    def is_aside(i: int) -> bool:
        """Whether it is a logarithm that need not be gathered, since no gamma can cancel it."""
        if not (log := _logarithm_of(field, i)):
            return False
        is_fixed = weights[i].constant() is not None
        own = [*filter(field.rank, log[1].generators())]
        return apart or bool(is_fixed and own and inside.isdisjoint(own))

    aside = sum((weights.pop(i) * RING.gen(i) for i in parts if is_aside(i)), ZERO)
    others = Ratio(rest, x.below)
    logs = [(w * log[0], log[1]) for i, w in weights.items() if (log := _logarithm_of(field, i))]
    found, poles = _aligned(
        field, [_Term(weights[i], field.generators[i].data, arg) for i, arg in gammas.items()]
    )
    total = _Sum(field, found, arrange).node(logs, ZERO if apart else others + poles)
    return graph.total([total, *map(arrange, (poles, aside + others) if apart else (aside,))])


def _aligned(field: Field, found: list[_Term]) -> tuple[list[_Term], Ratio]:
    """ψ(x + 1 + h) - ψ(x) as ψ(x + 1 + h) - ψ(x + 1), plus the pole 1/x."""
    weights: dict[tuple[int, Ratio], Ratio] = defaultdict(lambda: ZERO)
    poles = ZERO
    for term in found:
        gaps = (other.x - term.x for other in found)
        is_behind = term.order >= 0 and any(_is_past_one(field, gap) or gap == ONE for gap in gaps)
        poles += _pole(term) if is_behind else ZERO
        weights[term.order, term.x + int(is_behind)] += term.weight
    return [_Term(weight, *key) for key, weight in weights.items() if weight != ZERO], poles


def _pole(term: _Term) -> Ratio:
    """By how much it exceeds the same at x + 1."""
    weight, order, x = term
    return weight * x ** -(order + 1) * (-((-1) ** order) * math.factorial(order))


def _logarithm_of(field: Field, index: int) -> tuple[Fraction, Ratio] | None:
    """k and x, if the generator is k log x. A score is the logarithm of its exponential."""
    found = field.generators[index]
    if found.kind in ("log", "log1p") and found.arg:
        return Fraction(1), found.arg + int(found.kind == "log1p")
    if found.kind != "leaf":
        return None
    if isinstance(value := graph.number(found.data), sp.log) and value.args[0].is_Integer:
        return Fraction(1), number(int(value.args[0]))
    for i, exp in field.generators.items():
        is_of_it = exp.kind == "exp" and exp.arg and exp.arg.generators() == [index]
        if is_of_it and exp.arg and (k := (Ratio(RING.gen(index)) / exp.arg).constant()):
            return k, Ratio(RING.gen(i))
    return None


def _linear_parts(field: Field, poly: Poly) -> tuple[dict[int, Poly], Poly]:
    """The coefficient of each polygamma and logarithm, and the other terms."""
    special = [
        i
        for i in generators(poly)
        if field.generators[i].kind == "polygamma" or _logarithm_of(field, i)
    ]
    parts: dict[int, Poly] = defaultdict(lambda: ZERO.above)
    for term, powers in zip(terms(poly), poly.monoms(), strict=True):
        held = [i for i in special for _ in range(powers[i])]
        held = [i for i in held if field.generators[i].kind != "leaf"] or held  # as in z ψ(a)
        if len(held) == 1:
            parts[held[0]] += term / RING.gen(held[0])
            poly -= term
    return parts, poly


class _Sum:
    """The field's way with logarithms also picks how small arguments are taken.

    With SPLIT each is tested as the kernel runs, so that one form serves nearly everywhere. The
    others move those that are small at the point, which also keeps x log x from cancelling.
    """

    def __init__(self, field: Field, found: list[_Term], arrange: Arrange) -> None:
        self.field, self.terms, self.arrange = field, found, arrange
        self.pairs = self._pairs()

    def node(self, logs: Logarithms, rest: Ratio) -> Node:
        style, blocks = self.field.logs, []
        for block in self._blocks():
            steps = self._steps(block)
            more, leading = self._leading(block, steps)
            logs, rest = logs + more, rest + leading
            if style == Logs.SPLIT and not all(_is_past_one(self.field, t.x) for t in block):
                blocks.append(self._anywhere(block))
                continue
            lesser = self._lesser(block, steps)
            if style == Logs.WHOLE:  # against the formula's own 1/x, as in ψ(x) + 1/x
                rest, lesser = sum(lesser, rest), []
            remainders = self._remainders(block, steps, graph.const(steps))
            blocks.append(graph.add(self._added(lesser), remainders))
        return graph.add(gathered(self.field, logs, rest, self.arrange), graph.total(blocks))

    def _leading(self, block: list[_Term], steps: int) -> tuple[Logarithms, Ratio]:
        """The logarithms and the first rational term of Stirling's series, and the step's."""
        logs: Logarithms = []
        rational = ZERO
        for term in block:
            (weight, order, x), w, remainder = term, term.x + steps, self._remainder(term, steps)
            if order > 0:
                rational += weight * w**-order * remainder.powers_out.get(order, 0)
            elif order == 0:
                logs.append((weight, w))
            else:
                logs += [(weight * (w - _HALF), w), (weight * -steps, x if steps > 0 else w)]
                rational += weight * (-w if remainder.is_deep else ONE - w)
                if remainder.is_deep:
                    logs.append((weight * _HALF, self.field.constant(sp.pi) * 2))
        return logs, rational

    def _pairs(self) -> list[Pair]:
        """Terms of one order and opposite signs, the closest first."""
        value, single, pairs = self.field.value, {*self.terms}, []
        close = VERY_CLOSE if self.field.logs == Logs.SPLIT else _CLOSE
        ranks = {
            (a, b): unlikeness(self.field, a.x, b.x, close)
            for a, b in itertools.combinations(self.terms, 2)
            if a.order == b.order and not value(a.weight) * value(b.weight) > 0
        }
        for a, b in sorted(ranks, key=ranks.__getitem__):
            if {a, b} <= single and (a.weight == -b.weight or ranks[a, b][1] < close):
                self.field.features[b.x / a.x - 1] = None
                single -= {a, b}
                pairs.append((a, b))
        return pairs

    def _blocks(self) -> list[list[_Term]]:
        """The terms, with those together that share an argument or are paired."""
        first = {term.x: term.x for term in self.terms}
        for a, b in self.pairs:
            first = {x: first[a.x] if own == first[b.x] else own for x, own in first.items()}
        return [[t for t in self.terms if first[t.x] == x] for x in dict.fromkeys(first.values())]

    def _steps(self, block: list[_Term]) -> int:
        """How far the recurrence moves the arguments. lgamma keeps its digits at 1 and at 2."""
        if self.field.logs == Logs.SPLIT:
            return 0
        self.field.features |= dict.fromkeys(term.x for term in block)
        least = min(self.field.value(term.x).mid() for term in block)
        if self._is_by_a_root(block[0]):
            self.field.features |= dict.fromkeys(block[0].x - root for root in (1, 2))
            return -1 if least > 1.5 else 0
        return int(least < 1)

    def _is_by_a_root(self, term: _Term) -> bool:
        is_single = not any(term in pair for pair in self.pairs)
        is_alone = is_single and sum(other.x == term.x for other in self.terms) == 1
        is_near = term.order < 0 and abs(self.field.value(term.x) - 1.5) < 1
        return self.field.logs == Logs.NEAR_ONE and is_alone and is_near

    def _remainder(self, term: _Term, steps: int) -> Remainder:
        if self._is_by_a_root(term):
            return Remainder(term.order, False, _HALF)
        if term.order < 0:
            return Remainder(term.order, self.field.logs == Logs.WHOLE and not steps)
        return Remainder(term.order, self.field.logs == Logs.SPLIT or not steps)

    def _lesser(self, block: list[_Term], steps: int) -> list[Ratio]:
        """The poles, and the rational terms that follow the leading one."""
        poles = following = ZERO
        for term in block:
            weight, order, x = term
            poles += _pole(term) if steps and order >= 0 else ZERO
            if c := self._remainder(term, steps).powers_out.get(order + 1):
                following += weight * (x + steps) ** -(order + 1) * c
        return [poles, following]

    def _added(self, parts: list[Ratio]) -> Node:
        with contextlib.suppress(TooLarge):
            parts = [total] if len(total := sum(parts, ZERO)) <= _LONGEST_SUM else parts
        return graph.total(map(self.arrange, parts))

    def _remainders(self, block: list[_Term], steps: int, step: Node) -> Node:
        def argument(term: _Term) -> Node:
            return graph.add(self.arrange(term.x), step)

        weights, nodes = {term: term.weight for term in block}, []
        for a, b in (pair for pair in self.pairs if pair[0] in block):
            weights[a] += weights.pop(b)
            ends = sorted((argument(a), argument(b)), key=lambda x: x.order)
            slope = self._remainder(a, steps).slope(*ends)
            nodes.append(graph.product([self.arrange(b.weight * (b.x - a.x)), slope]))
        for term, weight in weights.items():
            remainder, w = self._remainder(term, steps), argument(term)
            factors = [self.arrange(weight), *[graph.product([], [w])] * remainder.power]
            if remainder.vanishes_at_one and graph.number(step) is None:
                factors.append(graph.sub(w, graph.ONE))
            elif remainder.vanishes_at_one:
                factors.append(self.arrange(term.x + (steps - 1)))
            nodes.append(graph.product([*factors, remainder.factor(w)]))
        return graph.total(nodes)

    def _anywhere(self, block: list[_Term]) -> Node:
        """What a block adds to its leading terms, after a step if an argument is below 1."""
        least, *others = map(self.arrange, dict.fromkeys(term.x for term in block))
        for rival in others:
            least = graph.node("where", graph.less(rival, least), rival, least)
        by_size = functools.partial(graph.node, "where", graph.less(least, graph.ONE))
        (logs, leading), (moved_logs, moved) = (self._leading(block, steps) for steps in (0, 1))
        logs = moved_logs + [(-weight, x) for weight, x in logs]
        rational = self._added([moved - leading, *self._lesser(block, 1)])
        small = graph.add(gathered(self.field, logs, None, self.arrange), rational)
        lesser = by_size(small, self._added(self._lesser(block, 0)))
        total = graph.add(lesser, self._remainders(block, 0, by_size(graph.ONE, graph.ZERO)))
        match sorted(block, key=lambda term: term.order):
            case [_Term(weight, 0, x), _Term(other, 1, y)] if x == y and other == weight * x:
                return with_fitted_bend(total, *map(self.arrange, (weight / x, self.field.log(x))))
        return total


def _is_past_one(field: Field, x: Ratio) -> bool:
    """Whether it looks like y + 1, which is then never below 1."""
    return len(x - 1) < len(x) and field.value(x) >= 1
