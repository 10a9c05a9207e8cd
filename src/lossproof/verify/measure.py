"""The error of generated code against the oracle, on points that it was not made from."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from flint import arb

from lossproof.oracle.points import Point, columns_of, oddness
from lossproof.oracle.reference import ALLOWED, Oracle, Truth, allow, rounded
from lossproof.program.arrays import Array, Mask, nearest
from lossproof.verify.report import ACCEPTED, KernelReport

_FIRST_BATCH = 16  # of the largest errors, to be worked out exactly

Results = TypeVar("Results")


class Reference:
    """The truth at fixed points, for the value and each derivative that the oracle has."""

    def __init__(self, oracle: Oracle, points: list[Point]) -> None:
        self.points, self.format, self.has_slack = points, oracle.format, bool(oracle.slack)
        self.columns, self.truths = columns_of(points), oracle.over(points)
        balls = [truth.balls for truth in self.truths]
        self.values = nearest(rounded(balls), self.format)
        # What rounding dropped from each value, so that errors below one ulp can be measured.
        pairs = zip(balls, self.values.T.tolist(), strict=True)
        dropped = rounded([list(map(operator.sub, *pair)) for pair in pairs])
        self._residuals = np.where(np.isfinite(self.values), dropped, 0.0)
        self.cliffs = np.zeros(len(points), dtype=bool)  # where only rounding excused an error
        self.exempt = np.zeros(self.values.shape, dtype=bool)  # where a derivative does not exist
        for order, row in np.argwhere(np.isnan(self.values)):
            self.exempt[order, row] = (
                order and not np.isnan(self.values[0, row]) and self.truths[row].is_singular()
            )

        for row in np.flatnonzero(np.isnan(self.values[0])):
            self.exempt[:, row] = self.cliffs[row] = self.truths[row].is_a_knife_edge()

        # Where the formula is undefined, or the oracle cannot tell. Such a point never passes.
        self.unresolved: Mask = np.logical_or.reduce(np.isnan(self.values) & ~self.exempt)

    def run(self, function: Callable[..., Results], rows: slice | Mask = slice(None)) -> Results:
        """`function` on these rows, with any NumPy warning an error."""
        with np.errstate(all="raise"):
            return function(**{name: x[rows] for name, x in self.columns.items()})

    def errors(self, order: int, computed: Array, exact_above: float = math.inf) -> Array:
        """Each point's error in units of ε (|f| + Σ |x ∂f/∂x|).

        The largest is exact, as are all above `exact_above`. The rest are upper bounds, which
        spares their sensitivities.
        """
        truth = self.values[order]
        with np.errstate(all="ignore"):
            gap = np.where(computed == truth, 0.0, computed - truth) - self._residuals[order]
            least = self.format.smallest_normal / ALLOWED
            errors = abs(gap) / np.maximum(self.format.epsilon * abs(truth), least)
        errors = np.where(self.exempt[order], 0.0, np.where(np.isnan(errors), np.inf, errors))
        worst, ranked, size = 0.0, np.argsort(-errors, kind="stable"), _FIRST_BATCH
        while len(rows := ranked[:size][errors[ranked[:size]] > min(worst, exact_above)]):
            allow(self.truths[row] for row in rows if np.isfinite(computed[row]))
            errors[rows] = [self._error(order, row, float(computed[row])) for row in rows.tolist()]
            worst, ranked, size = max(worst, errors[rows].max()), ranked[size:], 4 * size
        return errors

    def _error(self, order: int, row: int, computed: float) -> float:
        """Within rounding of a join, the piece on either side is right."""
        truth = self.truths[row]
        error = _against(truth, order, computed)
        if error <= ALLOWED or math.isnan(computed):
            return error
        error = min([error, *(_against(side, order, computed) for side in truth.neighbours())])
        if error > ALLOWED and not self.unresolved[row] and _is_excused(truth, order, computed):
            self.cliffs[row], error = True, 0.0
        return error

    def worst_errors(self, order: int, routes: Iterable[Array]) -> Array:
        """At each point, over several ways to compute one result."""
        distinct = {x.tobytes(): x for x in routes}.values()
        return np.max([self.errors(order, x, ACCEPTED) for x in distinct], axis=0)

    def report(self, order: int, errors: Array) -> KernelReport:
        worst, count = int(np.argmax(errors)), int(np.sum(~self.exempt[order] & ~self.cliffs))
        cliff = min(itertools.compress(self.points, self.cliffs), key=oddness, default=None)
        error, where = float(errors[worst]), self.points[worst]
        return KernelReport(error, where, count, cliff=cliff, allowance=int(self.has_slack))


def _against(truth: Truth, order: int, computed: float) -> float:
    ball = truth.balls[order]
    if not (math.isfinite(computed) and ball.is_finite()):
        return 0.0 if computed == truth.values[order] else math.inf
    return float(abs(ball - computed) / truth.allowances[order]) * ALLOWED


def _is_excused(truth: Truth, order: int, computed: float) -> bool:
    """On a cliff, it is enough that inputs within rounding of these might give the result."""
    if not truth.is_on_a_cliff():
        return False
    format = truth.oracle.format
    span = truth.spans()[order] + arb(0, format.smallest_normal)
    return (
        span.overlaps(arb(computed)) if math.isfinite(computed) else not abs(span) < format.largest
    )
