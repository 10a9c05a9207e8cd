"""The error of generated code against the oracle, on points that it was not made from."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from flint import arb

from lossproof.oracle.points import Point
from lossproof.oracle.reference import ALLOWED, Oracle, Truth
from lossproof.program.formats import Array, Mask
from lossproof.verify.report import ACCEPTED, KernelReport

Results = TypeVar("Results")


class Reference:
    """The truth at fixed points, for the value and each derivative that the oracle has."""

    def __init__(self, oracle: Oracle, points: list[Point]) -> None:
        self.points, self.format = points, oracle.format
        self.columns = {name: np.array([p[name] for p in points]) for name in points[0]}
        self.truths = [oracle.at(point) for point in points]
        self.values = np.array([truth.values for truth in self.truths]).T
        self._residuals = np.array([truth.residuals() for truth in self.truths]).T
        self.exempt = np.zeros(self.values.shape, dtype=bool)  # where a derivative does not exist
        for order, row in np.argwhere(np.isnan(self.values)):
            self.exempt[order, row] = (
                order and not np.isnan(self.values[0, row]) and self.truths[row].is_singular()
            )

        # Where the formula is undefined, or the oracle cannot tell. Such a point never passes.
        self.unresolved = (np.isnan(self.values) & ~self.exempt).any(axis=0)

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
        worst = 0.0
        for row in np.argsort(-errors, kind="stable"):
            if errors[row] <= min(worst, exact_above):
                break
            errors[row] = error_at(self.truths[row], order, float(computed[row]))
            worst = max(worst, errors[row])
        return errors

    def worst_errors(self, order: int, routes: Iterable[Array]) -> Array:
        """At each point, over several ways to compute one result."""
        distinct = {x.tobytes(): x for x in routes}.values()
        return np.max([self.errors(order, x, ACCEPTED) for x in distinct], axis=0)

    def report(self, order: int, errors: Array) -> KernelReport:
        worst = int(np.argmax(errors))
        return KernelReport(
            float(errors[worst]), self.points[worst], int(np.sum(~self.exempt[order]))
        )


def error_at(truth: Truth, order: int, computed: float) -> float:
    """Within rounding of a join, the piece on either side is right."""

    def against(sides: Iterable[Truth]) -> Iterable[float]:
        for side in sides:
            if computed == side.values[order]:
                yield abs(side.residuals()[order]) / side.tolerances()[order] * ALLOWED
            elif math.isfinite(computed) and side.balls[order].is_finite():
                gap = abs(side.balls[order] - arb(computed))
                yield float(gap / side.allowances[order]) * ALLOWED

    error = min(against([truth]), default=math.inf)
    return error if error <= ALLOWED else min(error, *against(truth.neighbours()), math.inf)
