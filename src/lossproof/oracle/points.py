"""Float64 points that probe a formula: every binade, the overflow thresholds, joins and roots."""

import math
import random
import sys
from collections.abc import Callable, Iterator

import sympy as sp
from flint import arb
from sympy.core.relational import Relational

from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.oracle.balls import enclose

Point = dict[str, float]

_HUGE = sys.float_info.max
_SPECIAL = (0.0, 0.0, 1.0, 1.0, 2.0, 0.5, 3.0, 5e-324, sys.float_info.min, 1e-300, 1e300, _HUGE)
# Where exp(exp x), exp(x^2), 1 + exp(-x), exp(2x), exp(x), exp(x/2) and x^2 leave float64.
_THRESHOLDS = (6.6, 18.5, 27.0, 37.5, 363.0, 709.5, 727.0, 745.0, 1440.0, 1.6e154, 2e-162, _HUGE)


def draw(formula: Formula, count: int, seed: int) -> list[Point]:
    """`count` points of the formula's domain, the same on every machine."""
    sampler = _Sampler(formula, random.Random(seed))
    return [sampler.point() for _ in range(count)]


class _Sampler:
    def __init__(self, formula: Formula, rng: random.Random) -> None:
        self.rng, self.domains, self.z = rng, formula.domains, formula.score
        parts = sp.Tuple(
            formula.expr, *(x for x in formula.gaps if x.free_symbols <= {*self.domains})
        )
        numbers = {float(n) for n in parts.atoms(sp.Rational)}
        self.numbers = sorted({abs(n) for n in numbers} | {1.0})
        self.lines = sorted(set(_lines(parts, self.z)), key=sp.default_sort_key)
        self.limits = {s: domain.float_limits() for s, domain in self.domains.items()}

    def point(self) -> Point:
        tame = self.rng.random() < 0.45
        others: dict[sp.Symbol, float] = {}
        for s in self.domains:
            if s != self.z:
                others[s] = self.inside(s, lambda: self.other(tame, others))
        z = self.inside(self.z, lambda: self.score(others))
        return {self.z.name: z} | {s.name: x for s, x in others.items()}

    def inside(self, s: sp.Symbol, propose: Callable[[], float]) -> float:
        """A proposal, or that distance from an end of the domain, once one falls inside."""
        domain: Domain = self.domains[s]
        if domain.values:
            return float(self.rng.choice(domain.values))
        low, high = self.limits[s]
        ends = [(end, side) for end, side in ((low, 1), (high, -1)) if abs(end) < _HUGE]
        for _ in range(20):
            x = propose()
            if ends and (self.rng.random() < 0.15 or not low <= x <= high):
                end, side = self.rng.choice(ends)
                x = end + side * abs(x)
            if low <= x <= high:
                return x
        return low / 2 + high / 2

    def binade(self, low: int, high: int) -> float:
        return math.ldexp(1 + self.rng.random(), self.rng.randrange(low, high))

    def signed(self, x: float) -> float:
        return x if self.rng.random() < 0.5 else -x

    def extreme(self) -> float:
        u = self.rng.random()
        if u < 0.3:
            return self.binade(-70, 70)
        if u < 0.65:
            return self.binade(-1074, 1024)
        if u < 0.85:
            return self.rng.choice(_SPECIAL)
        return self.rng.choice(_THRESHOLDS) * (1 - self.rng.random() ** 3 / 4)

    def other(self, tame: bool, earlier: dict[sp.Symbol, float]) -> float:
        """A label or a parameter."""
        u = self.rng.random()
        if u < 0.1:
            return self.signed(self.rng.choice([0.0, 2.0, *self.numbers]))
        if tame or u < 0.3:
            return self.signed(self.binade(-4, 4) if u < 0.85 else self.binade(-12, 12))
        if u < 0.4:
            near = self.rng.choice([*self.numbers, *earlier.values()])
            return self.signed(near) * (1 + self.signed(self.binade(-52, 0)))
        return self.signed(self.extreme())

    def offset(self) -> float:
        u = self.rng.random()
        if u < 0.3:
            return self.signed(self.binade(-3, 3))
        if u < 0.55:
            return self.signed(self.binade(-12, 12))
        if u < 0.65:
            return self.signed(self.rng.choice(_THRESHOLDS) * (1.03 - 0.06 * self.rng.random()))
        return self.signed(self.extreme())

    def score(self, others: dict[sp.Symbol, float]) -> float:
        """An offset from a place where something happens, in a unit that the formula might use."""
        rng, offset = self.rng, self.offset()
        sizes = [abs(x) for s, x in others.items() if x and not self.domains[s].values]
        u = rng.random()
        if u < (0.3 if sizes else 0.75):
            return offset
        size, second = (rng.choice(sizes or [n for n in self.numbers if n]) for _ in range(2))
        unit = rng.choice([1.0, 1.0, size, size, 1 / size, math.sqrt(size)])
        if self.lines and rng.random() < 0.5:
            root, slope = rng.choice(self.lines)
            balls = {s: arb(x) for s, x in others.items()}
            anchor = float(enclose(root, balls))
            unit = rng.choice([unit, float(1 / enclose(slope, balls))])
        elif rng.random() < 0.6:
            logs = math.log(size) + rng.choice([0, 0, 1, -1]) * math.log(second)
            anchor, unit = self.signed(logs), rng.choice([1.0, 1.0, 1.0, unit])
        else:
            anchor = self.signed(rng.choice([0.0, 0.0, size, size, 1 / size]))
        step = anchor * self.signed(self.binade(-53, 0)) if rng.random() < 0.25 else offset * unit
        return anchor + step


def _lines(expr: sp.Expr, z: sp.Symbol) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """The root and slope of each part that is linear in z, with either sign for each abs."""
    for part in sp.preorder_traversal(expr):
        if isinstance(part, Relational):
            gaps = [part.lhs - part.rhs]
        elif isinstance(part, sp.Max | sp.Min):
            gaps = [a - b for a, b in zip(part.args, part.args[1:], strict=False)]
        else:
            gaps = [part] if part.is_Add or part.is_Mul else []
        for gap in gaps:
            for side in (1, -1):
                line = gap.replace(sp.Abs, lambda x, side=side: side * x)
                if (
                    line.has(z)
                    and line.is_polynomial(z)
                    and not (slope := line.diff(z)).has(z)
                    and slope != 0
                ):
                    yield -line.xreplace({z: sp.S.Zero}) / slope, slope
