"""The true value, gradient and Hessian at a point, and the error that each is allowed."""

import functools
import math
import sys
from collections.abc import Callable, Iterator, Mapping

import sympy as sp
from flint import arb

from lossproof import effort
from lossproof.formats import Format
from lossproof.formula.cases import cases
from lossproof.formula.pieces import Split
from lossproof.formula.reading import Formula
from lossproof.guard import lazy, working_precision
from lossproof.oracle.balls import NAN, Tape, holds
from lossproof.oracle.rearrange import rearrange, without_huge_exponentials

EPSILON = sys.float_info.epsilon
ALLOWED = 8  # the promise: |computed - f| <= ALLOWED * EPSILON * (|f| + sum of |x df/dx|)
FORGIVEN = sys.float_info.min

_PRECISIONS = (128, 1280, 2560, 5120, 16384)
_POINT_COST = 50  # steps, beside those of the formula
_NEGLIGIBLE = arb(2) ** -1090
_OVERFLOW = arb(2) ** 1024

Balls = Mapping[str, arb]


class Oracle:
    """Evaluates `formula` and its derivatives, in the order of `indices`, or else `expr` alone."""

    def __init__(self, formula: Formula, expr: sp.Expr | None = None) -> None:
        self.signature, self.format = formula.signature, formula.format
        self.indices = self.signature.indices[: None if expr is None else 1]
        self.orders = len(self.indices)
        self.tree = cases(
            formula.expr if expr is None else expr, formula.domains, formula.relations
        )
        self.continuous = [s for s, domain in formula.domains.items() if not domain.values]
        gaps = formula.gaps if expr is None else ()
        self._gaps = [Oracle(formula, x) for x in gaps if x.free_symbols <= formula.domains.keys()]
        self.covers = formula.assumed.admits
        self.movable = [s for s, domain in formula.domains.items() if not domain.is_discrete]
        self._pieces: dict[sp.Expr, _Smooth] = {}

    def at(self, point: Mapping[str, float]) -> "Truth":
        return Truth(self, {name: arb(float(x)) for name, x in point.items()})

    def has_gap(self, balls: Balls) -> bool:
        return not all(Truth(gap, balls).balls[0].is_finite() for gap in self._gaps)

    def piece(self, balls: Balls) -> "_Smooth":
        tree = self.tree
        while isinstance(tree, Split):
            tree = tree.then if _decide(tree.condition, balls) else tree.otherwise
        if tree not in self._pieces:
            self._pieces[tree] = _Smooth(tree, self)
        return self._pieces[tree]


class Truth:
    """`values` are rounded to the format, and NaN where undefined or unresolved."""

    def __init__(self, oracle: Oracle, balls: Balls) -> None:
        effort.spend(_POINT_COST)
        self.oracle, self.point = oracle, balls
        self.piece = oracle.piece(balls)
        self.balls, self._form = self.piece.values(balls)
        if oracle.has_gap(balls):
            self.balls = [NAN] * oracle.orders
        self.values = tuple(_rounded(ball, oracle.format) for ball in self.balls)

    def residuals(self) -> tuple[float, ...]:
        """What rounding dropped from each value, so that errors below one ulp can be measured."""
        pairs = zip(self.balls, self.values, strict=True)
        return tuple(float(ball - x) if math.isfinite(x) else 0.0 for ball, x in pairs)

    def tolerances(self) -> tuple[float, ...]:
        """The promised bound on each error, or less where a sensitivity does not resolve."""
        return tuple(map(float, self.allowances))

    @lazy
    def allowances(self) -> list[arb]:
        """The tolerances as balls, since one may lie beyond float64."""
        scales = self.piece.scales(self.point, self.balls, self._form)
        share, forgiven = ALLOWED * self.oracle.format.epsilon, self.oracle.format.smallest_normal
        return [(scale * share).max(arb(forgiven)).mid() for scale in scales]

    def neighbours(self) -> Iterator["Truth"]:
        """The truth across any join that lies within rounding of this point."""
        for x in self.oracle.movable if isinstance(self.oracle.tree, Split) else ():
            for step in (-4 * self.oracle.format.epsilon, 4 * self.oracle.format.epsilon):
                moved = {**self.point, x.name: (self.point[x.name] * (1 + step)).mid()}
                if self.oracle.piece(moved) is not self.piece:
                    yield Truth(self.oracle, moved)

    def is_singular(self) -> bool:
        """Whether a fractional power's base is exactly 0 here, so a derivative may not exist."""
        with working_precision(_PRECISIONS[2]):
            return any(base.is_zero() for base in self.piece.bases(self.point))


class _Spelling:
    """One spelling of a smooth piece, with its derivatives."""

    def __init__(self, expr: sp.Expr, oracle: Oracle, variables: list[sp.Symbol]) -> None:
        self.tape, self.variables = Tape(), variables
        self.lines = [
            functools.reduce(
                self.tape.slope, oracle.signature.variables(index), self.tape.record(expr)
            )
            for index in oracle.indices
        ]
        self.values = self.tape.program(self.lines)

    @functools.cached_property
    def partials(self) -> Callable[[Balls], list[arb]]:
        return self.tape.program(
            [self.tape.slope(f, x) for f in self.lines for x in self.variables]
        )


class _Smooth:
    def __init__(self, expr: sp.Expr, oracle: Oracle) -> None:
        self.expr, self.oracle, self.orders = expr, oracle, oracle.orders
        self.variables = [x for x in oracle.continuous if expr.has(x)] or oracle.continuous[:1]
        self.main = _Spelling(rearrange(expr), oracle, self.variables)

    @functools.cached_property
    def spares(self) -> list[_Spelling]:
        spellings = dict.fromkeys((without_huge_exponentials(self.expr), self.expr))
        return [_Spelling(spelling, self.oracle, self.variables) for spelling in spellings]

    def _attempts(self) -> Iterator[tuple[_Spelling, int]]:
        *usual, highest = _PRECISIONS
        yield from ((self.main, precision) for precision in usual)
        yield from ((form, precision) for form in self.spares for precision in usual[1::2])
        yield from ((form, highest) for form in (self.main, *self.spares))

    def values(self, point: Balls) -> tuple[list[arb], _Spelling]:
        """The balls, and the spelling that resolved the last of them."""
        found: list[arb | None] = [None] * self.orders
        for form, precision in self._attempts():
            with working_precision(precision):
                balls = form.values(point)
            found = [
                b if old is None and _resolved(b) else old
                for old, b in zip(found, balls, strict=True)
            ]
            if all(ball is not None for ball in found):
                break
        return [NAN if ball is None else ball for ball in found], form

    def scales(self, point: Balls, values: list[arb], form: _Spelling) -> list[arb]:
        """Lower bounds of |f| + sum of |x df/dx|, tight to a percent wherever Arb resolves them."""
        sizes = [value.abs_lower() if value.is_finite() else arb(0) for value in values]
        scales, count = sizes.copy(), len(self.variables)
        for precision in _PRECISIONS[:-1]:
            with working_precision(precision):
                partials = form.partials(point)
            tight = True
            for order, size in enumerate(sizes):
                slopes = zip(self.variables, partials[order * count :], strict=False)
                terms = [
                    point[x.name] * slope for x, slope in slopes if not point[x.name].is_zero()
                ]
                low = sum((term.abs_lower() for term in terms if term.is_finite()), size)
                scales[order] = scales[order].max(low)
                slack = low / 100 + _NEGLIGIBLE
                tight &= not size < _OVERFLOW * 2 or all(term.rad() < slack for term in terms)
            if tight:
                break
        return scales

    @functools.cached_property
    def bases(self) -> Callable[[Balls], list[arb]]:
        tape = Tape()
        roots = [p.base for p in self.expr.atoms(sp.Pow) if not p.exp.is_Integer]
        return tape.program([tape.one, *map(tape.record, roots)])


def _decide(relation: sp.Rel, point: Balls) -> bool:
    """Two sides that agree to every precision count as equal."""
    for precision in _PRECISIONS:
        with working_precision(precision):
            if (truth := holds(relation, point)) is not None:
                return truth
    return relation.rel_op in ("<=", ">=", "==")


def _resolved(ball: arb) -> bool:
    if not ball.is_finite():
        return bool(ball.is_exact() and not ball.is_nan())
    return bool(
        ball.rel_accuracy_bits() >= 62 or ball.rad() < _NEGLIGIBLE or ball.abs_lower() > _OVERFLOW
    )


def _rounded(ball: arb, format: Format) -> float:
    return format.nearest(float(ball)) if not ball.is_nan() else math.nan
