"""A level point of a cost that is not convex may be a maximum or a saddle."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from lossproof.runtime import Array
from lossproof.train.solvers import stages
from lossproof.train.solvers.curvature import cholesky
from lossproof.train.solvers.descent import Descent, NotFinite
from lossproof.train.solvers.far_rows import usual_sizes
from lossproof.train.solvers.problem import Problem
from lossproof.train.solvers.stopping import distance

_NUDGE = 1e-2  # of the scores' unit
_CURVED = 1e-8  # of its diagonal entry: a pivot that is surely positive
_CLEARLY_CURVED = 0.25  # and one far beyond the noise in a sample's Hessian
_NUDGES = 6  # three each way; every one costs a descent


def past_saddles(problem: Problem, result: Descent, descend: Callable[[Array], Descent]) -> Descent:
    """`result` if it is a minimum, or else the lower one to which a small nudge leads.

    A nudge each way also finds where a flat cost falls.
    """
    side, nudge = 1, np.zeros(problem.size)
    for seed in range(_NUDGES):
        if not result.converged or _curves_up(problem, result):
            break
        if side > 0:
            unit = np.c_[distance(problem, result.last, 0 * nudge).unit]
            sizes = _NUDGE * np.where(unit, unit, 1) / usual_sizes(problem.rows)
            way = np.random.default_rng(seed).standard_normal((problem.loss.width, problem.stride))
            nudge = (way * sizes).ravel()
            nudge[problem.pinned] = 0
        other = result
        with suppress(NotFinite):  # out of the domain
            other = descend(result.theta + side * nudge)
        fall = result.last.cost - other.last.cost
        hidden = abs(fall) <= problem.noise(result.last)
        if _curves_up(problem, other) if hidden else fall > 0:
            result, side = other, 1
        elif (side := -side) > 0:
            break
    return result


def is_clear_minimum(sample: Problem, theta: Array) -> bool:
    """Whether a sample's Hessian is so far from singular that all the rows' must curve up too."""
    return cholesky(sample.hessian(theta), _CLEARLY_CURVED) is not None


def _curves_up(problem: Problem, result: Descent) -> bool:
    """Whether the Hessian proves a minimum, among the weights that no L1 penalty holds at zero."""
    if problem.size > stages.MAX_DENSE or not problem.loss.smooth:
        return False
    point = result.last
    hessian = problem.hessian_at(point)
    if problem.l1 is not None:
        free = (point.theta != 0) | (np.abs(point.gradient) >= problem.l1)
        hessian = hessian[np.ix_(free, free)]
    return cholesky(hessian, _CURVED) is not None
