"""Why a descent found no optimum, where separation is not the cause."""

import numpy as np

from lossproof.train.errors import ConvergenceError, Remedy
from lossproof.train.solvers.problem import Iterate, Problem
from lossproof.train.solvers.runaway import extreme_scores

_RUNAWAY = 1e160  # beyond any data
_AT_THE_END = 0.99  # of a score's verified range


def refuse_unbounded(problem: Problem, point: Iterate) -> None:
    """Whether the cost still falls far out along the intercept, or the way the fit went."""
    downhill = -np.sign(point.gradient) * (np.arange(problem.size) % problem.stride == 0)
    for way in (downhill, point.theta / np.abs(point.theta).max()):
        if problem.slope(problem.at(point.theta + _RUNAWAY * way), way) < 0:
            raise ConvergenceError("No optimum exists: the loss falls without bound on these data.")


def explained(problem: Problem, point: Iterate, failure: str) -> ConvergenceError:
    """`failure`, with its likeliest cause."""
    loss = problem.loss
    if loss.scalar and loss.scalar.edges:
        return ConvergenceError(
            f"{failure} The loss may fall without bound towards the edge of the score's domain."
        )
    sizes = np.abs(extreme_scores(problem.rows, loss.coefficients(point.theta))).max(axis=0)
    for name, size in zip(loss.kernels.SCORE_NAMES, sizes, strict=False):
        if name in (ranges := loss.kernels.program.ranges) and size > _AT_THE_END * ranges[name][1]:
            return ConvergenceError(
                f"{failure} In some row {name} has reached ±{ranges[name][1]:g}, the end of the "
                "range on which the loss is verified. Look for a far row, or for columns that "
                "separate the labels."
            )
    if loss.convex and problem.penalty.l2:
        return ConvergenceError(
            f"{failure} Rounding hides it. Look for extreme values in the features, the labels "
            "and the weights."
        )
    return ConvergenceError(
        f"{failure} The loss may have no minimum on these data.",
        Remedy("Try a smaller C.", "Try a stronger penalty, with a small --C."),
    )
