"""Fixed points of the domain, at which each step is checked in ball arithmetic, proved or not."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

import sympy as sp
from flint import arb, fmpq

from lossproof.algebra.box import Box
from lossproof.algebra.sampling import generic_point
from lossproof.formula.functions import PARTIAL, Atom, Polygamma
from lossproof.formula.reading import Formula
from lossproof.guard import working_precision
from lossproof.oracle.balls import enclose, holds

PRECISION = 512
DIGITS = 30  # to which the two sides of a step must agree
POINTS = 8  # that a check uses, of the pool
_POOL = 96
_GAMMA_PRECISION = 8 * PRECISION  # the oracle gives a gamma function only a share of its bits
_STEP = arb(2) ** -100  # of central differences, which share no rule with the derivation
_X = sp.Symbol("_x", real=True)


class Point:
    """A value for each symbol. It remembers every ball that it has worked out."""

    def __init__(self, values: Mapping[sp.Symbol, arb], names: Mapping[sp.Symbol, sp.Expr]) -> None:
        self.values, self.names = values, names
        self._balls: dict[sp.Expr, arb] = dict(values)
        self._truths: dict[sp.Basic, sp.Basic] = {}
        self._neighbours: dict[sp.Expr, list[Point]] = {}

    def moved(self, changes: Mapping[sp.Symbol, arb]) -> "Point":
        return Point({**self.values, **changes}, self.names)

    def __call__(self, expr: sp.Expr) -> arb:
        with working_precision(PRECISION):
            return self._ball(expr)

    def truth(self, condition: sp.Basic) -> sp.Basic:
        """True or false, or what is left of `condition` where the balls do not decide it."""
        if condition not in self._truths:
            gaps = {t: self(t.lhs - t.rhs) for t in condition.atoms(sp.Rel)}
            known = {t: holds(t.func(_X, 0), {_X.name: gap}) for t, gap in gaps.items()}
            decided = {t: sp.S(k) for t, k in known.items() if k is not None}
            self._truths[condition] = condition.xreplace(decided)
        return self._truths[condition]

    def _slope(self, expr: sp.Expr, x: sp.Expr, *later: sp.Expr) -> arb:
        if x not in self._neighbours:
            self._neighbours[x] = [self.moved({x: self._ball(x) + s * _STEP}) for s in (-1, 1)]
        near = self._neighbours[x]
        before, after = (p._slope(expr, *later) if later else p._ball(expr) for p in near)
        return (after - before) / (2 * _STEP)

    def _ball(self, expr: sp.Expr) -> arb:
        if (ball := self._balls.get(expr)) is None:
            ball = self._balls[expr] = self._work_out(expr)
        return ball

    def _piece(self, expr: sp.Piecewise) -> arb:
        """The piece that applies, or a ball round those that may."""
        possible = []
        for value, condition in expr.args:
            truth = self.truth(condition)
            possible += [self._ball(value)] if truth != sp.false else []
            if truth == sp.true:
                break
        return functools.reduce(arb.union, possible)

    def _work_out(self, expr: sp.Expr) -> arb:
        if expr in self.names:
            return self._ball(self.names[expr])
        if expr.is_Rational:
            return arb(fmpq(expr.p, expr.q))
        if isinstance(expr, sp.Piecewise):
            return self._piece(expr)
        if expr.is_NumberSymbol:
            return arb.pi() if expr is sp.pi else arb.const_e()
        if expr.is_Atom:  # not a real number
            return arb.nan()
        if isinstance(expr, sp.Derivative):
            return self._slope(expr.expr, *expr.variables)
        first, *rest = map(self._ball, expr.args)
        if expr.is_Add or expr.is_Mul:
            return sum(rest, first) if expr.is_Add else math.prod(rest, start=first)
        if expr.is_Pow:  # Arb's own power fails on a ball round 0
            whole = expr.exp.is_Integer and expr.exp.p > 0
            return math.prod([first] * expr.exp.p, start=arb(1)) if whole else first ** rest[0]
        if isinstance(expr, Polygamma) or expr.func in PARTIAL:
            return enclose(expr.func(_X), {_X: first}, _GAMMA_PRECISION)
        if isinstance(expr, Atom):
            return Point({_X: first}, {})._ball(_definition(expr.func))
        if isinstance(expr, sp.Abs | sp.sign):
            return abs(first) if isinstance(expr, sp.Abs) else first.sgn()
        if isinstance(expr, sp.Max | sp.Min):
            return functools.reduce(arb.max if isinstance(expr, sp.Max) else arb.min, rest, first)
        return getattr(first, type(expr).__name__, lambda: arb.nan())()


@functools.cache
def _definition(atom: sp.FunctionClass) -> sp.Expr:
    return atom.definition(_X)


def as_balls(values: Mapping[sp.Symbol, Fraction]) -> dict[sp.Symbol, arb]:
    with working_precision(PRECISION):
        return {x: arb(fmpq(*value.as_integer_ratio())) for x, value in values.items()}


class Points:
    """The same points on every run and machine. `names` are worked out from their definitions."""

    def __init__(
        self,
        box: Box,
        names: Mapping[sp.Symbol, sp.Expr] | None = None,
        labels: tuple[sp.Symbol, ...] = (),
    ) -> None:
        self.box, self.names, self._labels = box, names or {}, labels or (box.label,)
        self._pool: list[Point] = []

    @property
    def scores(self) -> tuple[sp.Symbol, ...]:
        return self.box.scores

    @property
    def labels(self) -> tuple[sp.Symbol, ...]:
        return self._labels

    @classmethod
    def around(cls, formula: Formula) -> "Points":
        return cls(Box.around(formula), formula.definitions, formula.signature.labels)

    def named(self, names: Mapping[sp.Symbol, sp.Expr]) -> "Points":
        """The same points, with these names in place of its own."""
        return Points(self.box, names, self.labels)

    def __iter__(self) -> Iterator[Point]:
        for index in range(_POOL):
            if index == len(self._pool):
                self._pool.append(Point(as_balls(generic_point(self.box, index)), self.names))
            yield self._pool[index]

    def sign(self, expr: sp.Expr) -> int:
        """1 or -1 if `expr` has only that sign at the first points. It only guides the layout."""
        balls = [point(expr) for point in itertools.islice(self, POINTS)]
        return any(ball > 0 for ball in balls) - any(ball < 0 for ball in balls)

    def agree(self, a: sp.Expr, b: sp.Expr, where: sp.Basic = sp.true) -> bool | None:
        """Whether a = b wherever both can be evaluated. None if that is nowhere."""
        verdicts = (close(point(a), point(b)) for point in self if point.truth(where) == sp.true)
        found = list(itertools.islice((v for v in verdicts if v is not None), POINTS))
        return all(found) if found else None


def close(a: arb, b: arb) -> bool | None:
    """Whether two balls agree to DIGITS digits. None if they are too wide to tell."""
    with working_precision(PRECISION):
        gap, allowed = abs(a - b), (abs(a) + abs(b) + 1e-15) * 10.0**-DIGITS
        return True if gap < allowed else False if gap > allowed else None
