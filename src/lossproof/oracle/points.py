"""Points that probe a formula: every binade, the overflow thresholds, joins and roots."""

import functools
import math
import random
from collections.abc import Callable, Iterator
from fractions import Fraction

import sympy as sp
from flint import arb
from sympy.core.relational import Relational

from lossproof.errors import FormulaError
from lossproof.formats import FLOAT32, FLOAT64
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.formula.relations import room
from lossproof.oracle.balls import enclose

Point = dict[str, float]

_MOST_ATTEMPTS = 1000  # at one point; rounding spoils a few that lie on an edge
_BY_AN_END, _BY_AN_EDGE = 0.15, 0.3  # shares of the draws: formulas cancel by holes and relations
_HUGGING = 0.4  # of the points by an edge, the share whose distance is a fraction of its size
_SHUFFLED = 0.3  # the share of the points whose scores are drawn in any order
_ORDINARY = 0.4  # the share of plain values for a score that others follow: not all may be wild
_USUAL = (0.0, 0.0, 1.0, 1.0, 2.0, 0.5, 3.0)
_SPECIAL = {FLOAT64: (1e-300, 1e300), FLOAT32: (1e-35, 1e35)}
# Where exp(exp x), exp(x^2), 1 + exp(-x), exp(2x), exp(x), exp(x/2) and x^2 leave the format.
_THRESHOLDS = {
    FLOAT64: (6.6, 18.5, 27.0, 37.5, 363.0, 709.5, 727.0, 745.0, 1440.0, 1.6e154, 2e-162),
    FLOAT32: (4.6, 8.5, 9.8, 17.0, 46.0, 88.5, 96.0, 104.0, 185.0, 2.2e19, 4e-23),
}


def draw(formula: Formula, count: int, seed: int) -> list[Point]:
    """`count` points of the formula's domain, the same on every machine."""
    sampler = _Sampler(formula, random.Random(seed))
    return [sampler.point() for _ in range(count)]


class _Sampler:
    def __init__(self, formula: Formula, rng: random.Random) -> None:
        self.rng, self.domains, self.scores = rng, formula.domains, formula.scores
        self.format = format = formula.format
        self.floats = Domain(-Fraction(format.largest), Fraction(format.largest), True, True)
        least = format.smallest, format.smallest_normal
        self.special = (*_USUAL, *least, *_SPECIAL[format], format.largest)
        self.thresholds = (*_THRESHOLDS[format], format.largest)
        parts = sp.Tuple(
            formula.expr, *(x for x in formula.gaps if x.free_symbols <= {*self.domains})
        )
        numbers = {float(n) for n in parts.atoms(sp.Rational)}
        self.numbers = sorted({abs(n) for n in numbers} | {1.0})
        self.lines = {
            z: sorted(set(_lines(parts, z)), key=sp.default_sort_key) for z in self.scores
        }
        exponents = [power.exp for power in parts.atoms(sp.exp)]
        self.logarithms = {
            z for z in self.scores if any(u.free_symbols == {z} for u in exponents)
        }  # of a scale or a shape
        self.assumed = formula.assumed
        odd = (domain.holes or domain.is_whole for domain in self.domains.values())
        self.is_plain = not (formula.relations or any(odd))  # so that no draw can fall outside

    def point(self) -> Point:
        for _ in range(_MOST_ATTEMPTS):
            tame = self.rng.random() < 0.45
            if (found := self.others(tame)) is not None:
                for z in self.order():
                    propose = functools.partial(self.score, z, found, tame)
                    found[z] = self.inside(self.domains[z], propose)
                point = {s.name: found[s] for s in self.domains}
                if self.is_plain or self.assumed.admits(point):
                    return point
        said = ", ".join(self.assumed.described())
        raise FormulaError(f"No {self.format.name} values were found that meet all of {said}.")

    def order(self) -> list[sp.Symbol]:
        """A score is placed by those before it. Most often the first, a location, comes last."""
        order = list(reversed(self.scores))
        if order[1:] and self.rng.random() < _SHUFFLED:
            self.rng.shuffle(order)
        return order

    def others(self, tame: bool) -> dict[sp.Symbol, float] | None:
        """The label and the parameters, each in the room that those before it leave."""
        relations = self.assumed.relations
        symbols, found = [s for s in self.domains if s not in self.scores], dict[sp.Symbol, float]()
        if relations:  # so that each symbol is by turns the one that meets the edge
            self.rng.shuffle(symbols)
        for s in symbols:
            left = room(s, self.domains, relations, found) if relations else self.domains[s]
            if not (left := left and (left.intersect(self.floats) if relations else left)):
                return None
            found[s] = self.inside(left, lambda: self.other(tame, found))
        return found

    def inside(self, domain: Domain, propose: Callable[[], float]) -> float:
        """A proposal, or that distance from an end or a hole, once one falls inside the domain."""
        if domain.values:
            return self.format.nearest(float(self.rng.choice(domain.values)))
        format = self.format
        low, high = domain.float_limits(format)
        ends = [(end, side) for end, side in ((low, 1), (high, -1)) if abs(end) < format.largest]
        ends += [
            (format.beside(format.nearest(float(x)), side), side)
            for x in domain.holes
            for side in (1, -1)
        ]
        by_an_end = _BY_AN_END if self.is_plain else _BY_AN_EDGE
        for _ in range(20):
            x = propose()
            if ends and (self.rng.random() < by_an_end or not low <= x <= high):
                end, side = self.rng.choice(ends)
                if not self.is_plain and end and self.rng.random() < _HUGGING:
                    x = end * self.binade(-format.digits - 7, 0)
                x = end + side * abs(x)
            if domain.is_whole and math.isfinite(x):
                x = float(round(x))
            if domain.holds(x := format.nearest(x)) and math.isfinite(x):
                return x
        return format.nearest(low / 2 + high / 2)

    def binade(self, low: int, high: int) -> float:
        return math.ldexp(1 + self.rng.random(), self.rng.randrange(low, high))

    def signed(self, x: float) -> float:
        return x if self.rng.random() < 0.5 else -x

    def extreme(self) -> float:
        u = self.rng.random()
        if u < 0.3:
            return self.binade(-self.format.digits - 17, self.format.digits + 17)
        if u < 0.65:
            return self.binade(self.format.least_exponent, self.format.max_exponent)
        if u < 0.85:
            return self.rng.choice(self.special)
        return self.rng.choice(self.thresholds) * (1 - self.rng.random() ** 3 / 4)

    def other(self, tame: bool, earlier: dict[sp.Symbol, float]) -> float:
        """A label or a parameter."""
        u = self.rng.random()
        if u < 0.1:
            return self.signed(self.rng.choice([0.0, 2.0, *self.numbers]))
        if tame or u < 0.3:
            return self.signed(self.binade(-4, 4) if u < 0.85 else self.binade(-12, 12))
        if u < 0.4:
            near = self.rng.choice([*self.numbers, *earlier.values()])
            return self.signed(near) * (1 + self.signed(self.binade(1 - self.format.digits, 0)))
        return self.signed(self.extreme())

    def offset(self) -> float:
        u = self.rng.random()
        if u < 0.3:
            return self.signed(self.binade(-3, 3))
        if u < 0.55:
            return self.signed(self.binade(-12, 12))
        if u < 0.65:
            return self.signed(self.rng.choice(self.thresholds) * (1.03 - 0.06 * self.rng.random()))
        return self.signed(self.extreme())

    def score(self, z: sp.Symbol, others: dict[sp.Symbol, float], tame: bool) -> float:
        """An offset from a place where something happens, in a unit that the formula might use."""
        rng, offset = self.rng, self.offset()
        if len(others) + 1 < len(self.domains) and (tame or rng.random() < _ORDINARY):
            return self.signed(self.binade(-3, 3))
        logs = {s: math.exp(x) for s, x in others.items() if s in self.logarithms and abs(x) < 700}
        sizes = [abs(x) for s, x in (others | logs).items() if x and not self.domains[s].values]
        lines = [line for line in self.lines[z] if sp.Tuple(*line).free_symbols <= others.keys()]
        u = rng.random()
        if u < (0.3 if sizes else 0.75):
            return offset
        size, second = (rng.choice(sizes or [n for n in self.numbers if n]) for _ in range(2))
        unit = rng.choice([1.0, 1.0, size, size, 1 / size, math.sqrt(size)])
        if lines and rng.random() < 0.5:
            root, slope = rng.choice(lines)
            balls = {s: arb(x) for s, x in others.items()}
            anchor = float(enclose(root, balls))
            unit = rng.choice([unit, float(1 / enclose(slope, balls))])
        elif rng.random() < 0.6:
            log = math.log(size) + rng.choice([0, 0, 1, -1]) * math.log(second)
            anchor, unit = self.signed(log), rng.choice([1.0, 1.0, 1.0, unit])
        else:
            anchor = self.signed(rng.choice([0.0, 0.0, size, size, 1 / size]))
        if rng.random() < 0.25:
            return anchor + anchor * self.signed(self.binade(-self.format.digits, 0))
        return anchor + offset * unit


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
