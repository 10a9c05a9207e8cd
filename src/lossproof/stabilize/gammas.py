"""A sum of lgammas or their derivatives, in terms that do not cancel.

Each is the first terms of Stirling's series plus a remainder, after one step of its recurrence if
its argument is small. The logarithms are then gathered, the rational terms are added exactly, and
two remainders at nearby arguments become their difference.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import sympy as sp

from lossproof.algebra.ratio import Poly, Ratio, generators, terms
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.stabilize.deviances import Arrange, Logarithms, gathered
from lossproof.stabilize.field import ONE, RING, ZERO, Field, Logs, number
from lossproof.stabilize.stirling import Remainder

_HALF = Fraction(1, 2)
_CLOSE = 0.25  # a relative gap within which two remainders with unlike weights are paired


class _Tail(NamedTuple):
    """weight * remainder(w), from a polygamma of `source`."""

    weight: Ratio
    remainder: Remainder
    w: Ratio
    source: Ratio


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
        log = _logarithm_of(field, i)
        is_fixed = weights[i].constant() is not None
        return bool(
            log
            and (
                apart
                or (is_fixed and log[1].generators() and inside.isdisjoint(log[1].generators()))
            )
        )

    aside = sum((weights.pop(i) * RING.gen(i) for i in parts if is_aside(i)), ZERO)
    others = Ratio(rest, x.below)
    total = _Sum(field, weights, ZERO if apart else others, arrange).node()
    return graph.add(total, arrange(aside + others if apart else aside))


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
    """The field's way with logarithms also picks among the ways to take small arguments."""

    def __init__(
        self, field: Field, weights: dict[int, Ratio], rest: Ratio, arrange: Arrange
    ) -> None:
        self.field, self.arrange = field, arrange
        self.rest = rest  # with each polygamma's leading term
        self.lesser: dict[Ratio, Ratio] = defaultdict(lambda: ZERO)  # the next, by their source
        self.logs: Logarithms = []
        self.tails: list[_Tail] = []
        gammas = field.arguments("polygamma", weights)
        self.any_small = any(field.value(arg) < 1 for arg in gammas.values())
        for i, weight in weights.items():
            if log := _logarithm_of(field, i):
                self.logs.append((weight * log[0], log[1]))
            else:
                self._expand(weight, field.generators[i].data, gammas[i])

    def _steps(self, order: int, x: Ratio) -> int:
        """How far the recurrence moves the argument. lgamma keeps its digits at 1 and at 2."""
        value, style = self.field.value(x), self.field.logs
        if len(x - 1) < len(x) and value >= 1 and style == Logs.SPLIT:  # as y + 1 always is
            return 0
        self.field.features[x] = None
        if style == Logs.NEAR_ONE and order < 0 and abs(value - 1.5) < 1:
            self.field.features[x - 1] = self.field.features[x - 2] = None
            return -1 if value > 1.5 else 0
        return int(self.any_small if style == Logs.SPLIT else bool(value < 1))

    def _expand(self, weight: Ratio, order: int, x: Ratio) -> None:
        steps = self._steps(order, x)
        w = x + steps
        if steps and order < 0:
            self.logs.append((weight * -steps, x if steps > 0 else w))
        elif steps:
            self.lesser[x] += weight * x ** -(order + 1) * -((-1) ** order * math.factorial(order))
        is_thorough = self.field.logs == Logs.WHOLE
        is_deep = (not steps or is_thorough) if order >= 0 else (not steps and is_thorough)
        is_near_one = self.field.logs == Logs.NEAR_ONE and order < 0 and self.field.value(w) < 1.5
        remainder = Remainder(order, is_deep, _HALF if is_near_one and steps < 1 else Fraction(1))
        self.tails.append(_Tail(weight, remainder, w, x))
        if order <= 0:
            self.logs.append((weight * (w - _HALF if order else ONE), w))
        if order < 0:
            self.rest += weight * (ONE - w if remainder.vanishes_at_one else -w)
        if order < 0 and is_deep:
            self.logs.append((weight * _HALF, self.field.constant(sp.pi) * 2))
        for power, coefficient in remainder.powers_out.items():
            if power == order:
                self.rest += weight * w**-power * coefficient
            else:
                self.lesser[x] += weight * w**-power * coefficient

    def node(self) -> Node:
        pairs, single = self._pairs()
        sums = dict(self.lesser)
        for a, b in pairs:
            if a.source in sums and b.source in sums:
                sums[a.source] += sums.pop(b.source)
        if self.field.logs == Logs.WHOLE:
            self.rest, sums = sum(sums.values(), self.rest), {}
        parts = gathered(self.field, self.logs, self.rest, self.arrange)
        small = [*map(self._alone, single), *(x for pair in pairs for x in self._paired(*pair))]
        lesser = graph.add(graph.total(small), graph.total(map(self.arrange, sums.values())))
        return graph.add(graph.total(parts), lesser)

    def _pairs(self) -> tuple[list[tuple[_Tail, _Tail]], list[_Tail]]:
        """Remainders of opposite signs, the closest first, and those that are left."""
        value, single, pairs = self.field.value, list(self.tails), []
        gaps = {
            (a, b): abs((value(a.w) / value(b.w)).log()).mid()
            for a, b in itertools.combinations(self.tails, 2)
            if a.remainder == b.remainder and not value(a.weight) * value(b.weight) > 0
        }
        # Of those that are far apart here, the plainest difference is the likeliest to be small.
        plainness = {(a, b): len(a.w - b.w) * (gap > _CLOSE) for (a, b), gap in gaps.items()}
        for a, b in sorted(gaps, key=lambda pair: (plainness[pair], gaps[pair])):
            if a in single and b in single and (a.weight == -b.weight or gaps[a, b] < _CLOSE):
                self.field.features[b.source / a.source - 1] = None
                single = [tail for tail in single if tail not in (a, b)]
                pairs.append((a, b))
        return pairs, single

    def _alone(self, tail: _Tail) -> Node:
        weight, remainder, w, _ = tail
        weight *= w**-remainder.power * (w - 1 if remainder.vanishes_at_one else 1)
        return graph.product([self.arrange(weight), remainder.factor(self._argument(tail))])

    def _paired(self, a: _Tail, b: _Tail) -> Iterator[Node]:
        yield self._alone(a._replace(weight=a.weight + b.weight))
        slope = a.remainder.slope(*sorted(map(self._argument, (a, b)), key=lambda x: x.order))
        yield graph.product([self.arrange(b.weight * (b.w - a.w)), slope])

    def _argument(self, tail: _Tail) -> Node:
        return graph.add(self.arrange(tail.source), self.arrange(tail.w - tail.source))
