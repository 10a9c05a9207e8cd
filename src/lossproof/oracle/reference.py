"""The true value, gradient and Hessian at a point, and the error that each is allowed."""

import functools
import itertools
import operator
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb

from lossproof import effort
from lossproof.formula.cases import cases
from lossproof.formula.pieces import Pieces, Split, leaves
from lossproof.formula.reading import Formula
from lossproof.guard import exact_work
from lossproof.oracle.balls import NAN, Row
from lossproof.oracle.dice import Array
from lossproof.oracle.rearrange import in_exponentials
from lossproof.oracle.resolving import Balls, Smooth, Way, decide

EPSILON = sys.float_info.epsilon
ALLOWED = 8  # the promise: |computed - f| <= ALLOWED * EPSILON * (|f| + sum of |x df/dx|)
FORGIVEN = sys.float_info.min

_POINT_COST = 15  # steps, beside those of the formula
_ROUNDING = 4  # in ε: an input that is moved no further is within rounding of what it was


class Oracle:
    """Evaluates `formula` and its derivatives, in the order of `indices`, or else `expr` alone."""

    def __init__(self, formula: Formula, expr: sp.Expr | None = None) -> None:
        self.signature, self.format = formula.signature, formula.format
        self.indices = self.signature.indices[: None if expr is None else 1]
        self.orders = len(self.indices)
        self.expr = formula.expr if expr is None else expr
        self.tree = cases(self.expr, formula.domains, formula.relations)
        free = [s for s, domain in formula.domains.items() if not domain.values]
        varied = self.signature.scores if expr is None else ()
        self.continuous = [s for s in free if self.expr.has(s) or s in varied] or free[:1]
        gaps = formula.gaps if expr is None else ()
        self.gaps = [Oracle(formula, x) for x in gaps if x.free_symbols <= formula.domains.keys()]
        self.movable = [s for s, domain in formula.domains.items() if not domain.is_discrete]
        self.slack = exponent_units(formula) if formula.has_slack else {}
        self.has_joins = any(t.has(*self.movable) for tests, _ in leaves(self.tree) for t in tests)
        self._piece = functools.cache(
            lambda piece: Smooth(piece, self.signature, self.indices, self.continuous)
        )

    def at(self, point: Mapping[str, float]) -> "Truth":
        return self.over([point])[0]

    def over(self, points: Iterable[Mapping[str, float]]) -> list["Truth"]:
        """At each point. It is several times as quick as one point after another."""
        return self.truths(_exactly(points))

    def truths(self, points: Sequence[Balls]) -> list["Truth"]:
        effort.spend(_POINT_COST * len(points))
        found: dict[int, Truth] = {}
        for piece, rows in self._pieces(self.tree, points, range(len(points))):
            results = piece.values([points[row] for row in rows])
            for row, (balls, way) in zip(rows, results, strict=True):
                found[row] = Truth(self, points[row], piece, way, balls)
        for gap in self.gaps:
            for row, part in enumerate(gap.truths(points)):
                if not part.balls[0].is_finite():
                    found[row].balls = (NAN,) * self.orders
        return [found[row] for row in range(len(points))]

    def signs(self, order: int, points: Iterable[Mapping[str, float]]) -> list[int]:
        """Of one result, and 0 where it is not shown to have one."""
        balls, found = _exactly(points), dict[int, int | None]()
        for piece, rows in self._pieces(self.tree, balls, range(len(balls))):
            found |= zip(rows, piece.signs(order, [balls[row] for row in rows]), strict=True)
        return [found[row] or 0 for row in range(len(balls))]

    def _pieces(
        self, tree: Pieces, points: Sequence[Balls], rows: Sequence[int]
    ) -> Iterator[tuple[Smooth, Sequence[int]]]:
        if not isinstance(tree, Split):
            yield self._piece(tree), rows
            return
        holds = decide(tree.condition, [points[row] for row in rows])
        for side, taken in ((tree.then, holds), (tree.otherwise, map(operator.not_, holds))):
            if chosen := list(itertools.compress(rows, taken)):
                yield from self._pieces(side, points, chosen)


@dataclass(eq=False, slots=True)
class Truth:
    oracle: Oracle
    point: Balls
    piece: Smooth
    way: Way  # the one that resolved the last of the balls
    balls: Row  # NaN where undefined or unresolved
    _allowances: list[arb] | None = None
    _around: list["Truth"] | None = None

    @property
    def values(self) -> tuple[float, ...]:
        """Rounded to the format."""
        return tuple(self.oracle.format.nearest(float(ball)) for ball in self.balls)

    def tolerances(self) -> tuple[float, ...]:
        """The promised bound on each error, or less where a sensitivity does not resolve."""
        return tuple(map(float, self.allowances))

    @property
    def allowances(self) -> list[arb]:
        """The tolerances as balls, since one may lie beyond float64."""
        if self._allowances is None:
            allow([self])
        return self._allowances or []

    @property
    def around(self) -> list["Truth"]:
        """The truth with one input or another moved by what rounding might do."""
        if self._around is None:
            step = _ROUNDING * self.oracle.format.epsilon
            moves = itertools.product(map(str, self.oracle.movable), (1 - step, 1 + step))
            with exact_work():
                moved = [{**self.point, x: (self.point[x] * factor).mid()} for x, factor in moves]
            self._around = self.oracle.truths(moved)
        return self._around

    def neighbours(self) -> Iterator["Truth"]:
        """The truth across any join that lies within rounding of this point."""
        beside = self.around if self.oracle.has_joins else ()
        return (side for side in beside if side.piece is not self.piece)

    def is_on_a_cliff(self) -> bool:
        """Whether rounding an input changes some result by far more than its slope here says."""
        sides = [side for side in self.around if side.piece is self.piece]
        return any(
            any(abs(side.balls[order] - ball) > allowed for side in sides)
            and any(float(side.balls[order]) != float(ball) for side in sides)
            for order, (ball, allowed) in enumerate(zip(self.balls, self.allowances, strict=True))
        )

    def is_a_knife_edge(self) -> bool:
        """Whether it is defined here but unresolved, and resolved a few ulps away on all sides.

        In exp(z) - exp(y/2) at y = 2z = 1e6, no precision that fits in memory sees them cancel.
        """
        gaps = (gap.truths([self.point])[0] for gap in self.oracle.gaps)
        has_gap = not all(gap.balls[0].is_finite() for gap in gaps)
        is_defined = not has_gap and all(span.is_finite() for span in self.spans())
        return is_defined and not any(side.balls[0].is_nan() for side in self.around)

    def spans(self) -> Row:
        """Balls that hold each result for all inputs within rounding of these."""
        with exact_work():
            blur = arb(1, _ROUNDING * self.oracle.format.epsilon)
            moved = {x.name: self.point[x.name] * blur for x in self.oracle.movable}
            return self.way[0].values([{**self.point, **moved}])[0]

    def is_singular(self) -> bool:
        """Whether a fractional power's base is exactly 0 here, so a derivative may not exist."""
        return self.piece.is_singular(self.point)


def allow(truths: Iterable[Truth]) -> None:
    """Work out the allowances of many truths at once."""
    groups: dict[Way, list[Truth]] = {}
    for truth in truths:
        if truth._allowances is None:
            groups.setdefault(truth.way, []).append(truth)
    for (spelling, bits), group in groups.items():
        format = group[0].oracle.format
        share, forgiven = arb(ALLOWED * format.epsilon), arb(format.smallest_normal)
        slack = group[0].oracle.slack
        with exact_work():
            sizes = [{x: abs(t.point[x]) + unit for x, unit in slack.items()} for t in group]
            found = spelling.scales([t.point for t in group], sizes, [t.balls for t in group], bits)
            for truth, scales in zip(group, found, strict=True):
                truth._allowances = [(scale * share).max(forgiven).mid() for scale in scales]


def exponent_units(formula: Formula) -> dict[str, float]:
    """By how much each score must move, to move an exponent of which it is a term by 1."""
    exponents = [sp.expand_mul(x.exp) for x in in_exponentials(formula.expr).atoms(sp.exp)]
    rates = {
        z: [abs(u.as_coefficients_dict().get(z, 0)) for u in exponents] for z in formula.scores
    }
    return {z.name: float(1 / max(each)) for z, each in rates.items() if any(each)}


def rounded(rows: Sequence[Sequence[arb]]) -> Array:
    """Each point's balls as a column of float64."""
    floats = np.fromiter(map(float, itertools.chain.from_iterable(rows)), float)
    return floats.reshape(len(rows), -1).T


def _exactly(points: Iterable[Mapping[str, float]]) -> list[Balls]:
    return [{name: arb(float(x)) for name, x in point.items()} for point in points]
