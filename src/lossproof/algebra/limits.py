"""Exact values and one-sided limits, by truncated expansions in powers, exponentials and logs.

The work is bounded, unlike that of `sympy.limit`, and a limit holds for the whole box of the
other symbols or is not given.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias, TypeVar

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import NEGATIVE, NONZERO, POSITIVE, ZERO, Box, Undecided
from lossproof.formula.functions import FUNCTIONS, OF_POSITIVES, Polygamma, series_of

LENGTHS = (2, 4, 7)  # how many terms are kept, on each try
STEPS = 20_000  # for each try, spent on coefficients according to their size

# A scale is exp(sum of weight * basis) in a variable X that tends to infinity, held as a set of
# (basis, weight). A basis is k, for the k-fold log of X, or a scale that tends to infinity.
Scale: TypeAlias = frozenset[tuple["Basis", sp.Expr]]
Basis: TypeAlias = int | Scale
Key = TypeVar("Key", Basis, Scale)
_ONE: Scale = frozenset()
_T = sp.Dummy(real=True)


def value_at(expr: sp.Expr, x: sp.Symbol, point: sp.Expr, box: Box) -> sp.Expr:
    """`expr` at `x = point`, if it is continuous there wherever it is defined."""
    if expr.is_Atom:
        return point if expr == x else expr
    args = [value_at(arg, x, point, box) for arg in expr.args]
    if isinstance(expr, OF_POSITIVES) or (
        expr.is_Pow and not (expr.exp.is_Integer and expr.exp > 0)
    ):
        signs = normal.evident(args[0], box)
        if signs == ZERO and expr.is_Pow and args[1] != 0:
            return symbolic.power(sp.S.Zero, args[1], box)
        if not signs <= (NONZERO if expr.is_Pow and expr.exp.is_Integer else POSITIVE):
            raise symbolic.Undefined if signs == ZERO and not expr.is_Pow else Undecided
    if expr.is_Pow or isinstance(expr, sp.exp):
        return symbolic.power(args[0] if expr.is_Pow else sp.E, args[-1], box)
    return symbolic.call(expr.func, args)


@functools.lru_cache(maxsize=1024)
def limit(expr: sp.Expr, x: sp.Symbol, point: sp.Expr, side: int, box: Box) -> sp.Expr:
    """The limit of a smooth `expr` as `x` tends to `point` from above (`side` 1) or below (-1)."""
    if not expr.has(x):
        return expr
    if not point.is_infinite:
        with contextlib.suppress(Undecided):
            return value_at(expr, x, point, box)
    for length in LENGTHS:
        with contextlib.suppress(Undecided):
            return _Expander(x, point, side, box, length).limit(normal.unfold(expr))
    if expr.is_Add or expr.is_Mul:  # the parts may have limits though their sizes do not compare
        parts = [limit(arg, x, point, side, box) for arg in expr.args]
        infinite = {part for part in parts if part.is_infinite}
        if not infinite or (expr.is_Add and len(infinite) == 1):
            return infinite.pop() if infinite else expr.func(*parts)
    raise Undecided


class _Expansion(NamedTuple):
    terms: list[tuple[Scale, sp.Expr]]  # largest first; a coefficient may be 0 on part of the box
    error: Scale | None = None  # the order of what is left out

    @property
    def order(self) -> Scale | None:
        """None for an exact zero."""
        return self.terms[0][0] if self.terms else self.error


def _constant(c: sp.Expr) -> _Expansion:
    return _Expansion([(_ONE, c)] if c != 0 else [])


def _coefficient(function: type[sp.Function], j: int) -> sp.Rational:
    return sp.Rational(series_of(function).coefficient(j))


def _as_scale(basis: Basis) -> Scale:
    return frozenset({(basis + 1, sp.S.One)}) if isinstance(basis, int) else basis


def _as_basis(scale: Scale) -> Basis:
    (basis, weight), *more = scale
    if not more and isinstance(basis, int) and basis > 1 and weight == 1:
        return basis - 1
    return scale


class _Expander:
    def __init__(self, x: sp.Symbol, point: sp.Expr, side: int, box: Box, length: int) -> None:
        self.x, self.box, self.length, self.steps = x, box, length, STEPS
        self.compare = functools.cache(self._compare)
        self.by_size = functools.cmp_to_key(self.compare)
        if point.is_infinite:
            self.variable = _Expansion([(frozenset({(1, sp.S.One)}), sp.Integer(-side))])
        else:
            step = _Expansion([(frozenset({(1, -sp.S.One)}), sp.Integer(side))])
            self.variable = self.add(_constant(point), step)

    def limit(self, expr: sp.Expr) -> sp.Expr:
        series = self.expand(expr, self.variable)
        if self.is_large(series):
            return self.sign(self.lead(series)[1]) * sp.oo
        return self.parts(series)[1]

    def sign(self, c: sp.Expr) -> int:
        if (signs := normal.evident(c, self.box)) not in (POSITIVE, NEGATIVE):
            raise Undecided
        return min(signs)

    def collect(self, pairs: Iterable[tuple[Key, sp.Expr]]) -> list[tuple[Key, sp.Expr]]:
        sums = defaultdict(list)
        for key, c in pairs:
            sums[key].append(c)
            self.steps -= 2 + symbolic.size(c) ** 2 // 10
            if self.steps < 0:
                raise Undecided
        totals = ((key, normal.factor(sp.Add(*cs), self.box)) for key, cs in sums.items())
        return [(key, c) for key, c in totals if c != 0]

    def scale(self, *powers: tuple[Scale, sp.Expr | int]) -> Scale:
        return frozenset(self.collect((b, w * n) for scale, n in powers for b, w in scale))

    def _compare(self, a: Basis, b: Basis) -> int:
        """Which of two scales, or of two bases, is of the higher order."""
        if isinstance(a, int) and isinstance(b, int):
            return b - a
        ratio = dict(self.scale((_as_scale(a), 1), (_as_scale(b), -1)))
        if not ratio and a != b:
            raise Undecided  # two spellings of one scale, whose terms would not be collected
        return self.sign(ratio[max(ratio, key=self.by_size)]) if ratio else 0

    def series(self, terms: Iterable[tuple[Scale, sp.Expr]], *errors: Scale | None) -> _Expansion:
        error = max((e for e in errors if e is not None), key=self.by_size, default=None)
        kept = self.collect(t for t in terms if error is None or self.compare(t[0], error) > 0)
        kept.sort(key=lambda term: self.by_size(term[0]), reverse=True)
        return _Expansion(
            kept[: self.length], kept[self.length][0] if kept[self.length :] else error
        )

    def add(self, *parts: _Expansion) -> _Expansion:
        return self.series((t for part in parts for t in part.terms), *(p.error for p in parts))

    def times(self, a: _Expansion, b: _Expansion) -> _Expansion:
        terms = ((self.scale((s, 1), (t, 1)), c * d) for s, c in a.terms for t, d in b.terms)
        pairs = ((a.error, b.order), (a.order, b.error))
        errors = (self.scale((s, 1), (t, 1)) for s, t in pairs if s is not None and t is not None)
        return self.series(terms, *errors)

    def is_large(self, a: _Expansion) -> bool:
        return a.order is not None and self.compare(a.order, _ONE) > 0

    def lead(self, a: _Expansion) -> tuple[Scale, sp.Expr]:
        if not a.terms:
            raise Undecided
        return a.terms[0]

    def parts(self, a: _Expansion) -> tuple[Scale, sp.Expr, _Expansion]:
        """The exponential of the unbounded part, the constant, and the part that tends to 0."""
        if a.error is not None and self.compare(a.error, _ONE) >= 0:
            raise Undecided
        large = frozenset((_as_basis(s), c) for s, c in a.terms if self.compare(s, _ONE) > 0)
        small = [(s, c) for s, c in a.terms if self.compare(s, _ONE) < 0]
        return large, dict(a.terms).get(_ONE, sp.S.Zero), _Expansion(small, a.error)

    def relative(self, a: _Expansion) -> tuple[Scale, sp.Expr, _Expansion]:
        """`a` as scale * c * (1 + small)."""
        scale, c = self.lead(a)
        self.sign(c)
        inverse = _Expansion([(self.scale((scale, -1)), 1 / c)])
        return scale, c, self.times(_Expansion(a.terms[1:], a.error), inverse)

    def taylor(self, coefficient: Callable[[int], sp.Expr], small: _Expansion) -> _Expansion:
        total, power = _constant(coefficient(0)), small
        for k in range(1, self.length):
            total = self.add(total, self.times(_constant(coefficient(k)), power))
            power = self.times(power, small)
        return self.series(total.terms, total.error, power.order)

    def expand(self, expr: sp.Expr, variable: _Expansion) -> _Expansion:
        if not expr.has(self.x):
            return _constant(expr)
        if expr == self.x:
            return variable
        if expr.is_Pow and expr.exp.has(self.x):
            return self.exp(
                self.times(
                    self.expand(expr.exp, variable), self.log(self.expand(expr.base, variable))
                )
            )
        if expr.is_Pow:
            return self.power(self.expand(expr.base, variable), expr.exp)
        if not (expr.is_Add or expr.is_Mul or expr.func in FUNCTIONS):
            raise Undecided
        args = [self.expand(arg, variable) for arg in expr.args]
        if expr.is_Add or expr.is_Mul:
            return self.add(*args) if expr.is_Add else functools.reduce(self.times, args)
        if isinstance(expr, sp.exp | sp.log):  # the scales themselves are made of these
            return self.exp(*args) if isinstance(expr, sp.exp) else self.log(*args)
        if isinstance(expr, Polygamma):
            return self.polygamma(expr.func, *args)
        return self.far(expr.func, *args) if self.is_large(*args) else self.near(expr.func, *args)

    def power(self, a: _Expansion, n: sp.Expr) -> _Expansion:
        if n in (2, 3, 4):
            return functools.reduce(self.times, [a] * int(n))
        scale, c, small = self.relative(a)
        if not n.is_Integer and self.sign(c) < 0:
            raise Undecided
        rest = self.taylor(lambda k: sp.Mul(*((n - j) / (j + 1) for j in range(k))), small)
        return self.times(
            _Expansion([(self.scale((scale, n)), symbolic.power(c, n, self.box))]), rest
        )

    def exp(self, a: _Expansion) -> _Expansion:
        if a.terms and a.error is not None and self.compare(a.error, _ONE) >= 0:
            scale, c = a.terms[0]
            if self.sign(c) < 0:
                return _Expansion([], frozenset({(_as_basis(scale), c / 2)}))
        large, c, small = self.parts(a)
        rest = self.taylor(lambda k: _coefficient(sp.exp, k), small)
        return self.times(_Expansion([(large, symbolic.power(sp.E, c, self.box))]), rest)

    def log(self, a: _Expansion) -> _Expansion:
        scale, c, small = self.relative(a)
        if self.sign(c) < 0:
            raise Undecided
        rest = self.taylor(lambda k: _coefficient(sp.log, k - 1) if k else sp.log(c), small)
        return self.add(rest, *(_Expansion([(_as_scale(b), weight)]) for b, weight in scale))

    def polygamma(self, function: type[Polygamma], a: _Expansion) -> _Expansion:
        """By Stirling's series far out, and beside its pole by one step of its recurrence."""
        x, (scale, c) = self.x, self.lead(a)
        if self.sign(c) < 0:
            raise Undecided
        if (size := self.compare(scale, _ONE)) == 0:
            return self.near(function, a)
        if size < 0:
            pole = sp.log(x).diff(x, function.order + 1)
            return self.add(
                self.expand(-pole, a), self.near(function, self.add(a, _constant(sp.S.One)))
            )
        terms = (
            sp.bernoulli(2 * k) / (2 * k * (2 * k - 1)) * x ** (1 - 2 * k)
            for k in range(1, self.length)
        )
        stirling = (x - sp.S.Half) * sp.log(x) - x + sp.log(2 * sp.pi) / 2 + sp.Add(*terms)
        rest = self.scale((scale, -2 * self.length - function.order))
        return self.add(self.expand(stirling.diff(x, function.order + 1), a), _Expansion([], rest))

    def far(self, function: type[sp.Function], a: _Expansion) -> _Expansion:
        if not (tail := FUNCTIONS[function].tail):
            raise Undecided
        inverse = self.power(a, -sp.S.One)
        rest = self.taylor(tail.coefficient, self.times(inverse, inverse))
        limit = _constant(self.sign(self.lead(a)[1]) * tail.limit)
        return self.add(limit, self.times(self.expand(tail.weight(self.x), a), rest))

    def near(self, function: type[sp.Function], a: _Expansion) -> _Expansion:
        _, c, small = self.parts(a)
        slopes = [function(_T)]
        for k in range(1, self.length):
            slopes.append(symbolic.derivative(slopes[-1], _T) / k)
        return self.taylor(lambda k: slopes[k].xreplace({_T: c}), small)
