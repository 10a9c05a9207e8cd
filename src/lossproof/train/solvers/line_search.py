"""How far to go along a step. Where rounding hides the fall in the cost, the slope shows it."""

import math

import numpy as np

from lossproof.runtime import Array
from lossproof.train.solvers.problem import Iterate, Problem

_TRIALS = 80  # enough to find a corner to the last digit
_ENOUGH = 1e-4  # of the promised fall; this and the next are the usual values for Wolfe's test
_FLATTER = 0.9  # the share of the first slope that may be left
_LEVEL = 0.1  # and the share that counts as none
# A step that went too far is cut by a factor between these, and by their powers as failures mount.
_DEEP_CUT, _MILD_CUT = 0.1, 0.5
_DEEPEST_CUT = 1e-12  # towards a corner, whose place may have rounded to zero


def search(
    problem: Problem,
    point: Iterate,
    step: Array,
    promise: float,
    with_hessian: bool,
    thorough: bool = False,
) -> Iterate | None:
    """A point along `step` that meets the weak Wolfe conditions, or at least a lower one.

    A `thorough` search goes on until the cost is level, past any row whose curvature is fading.
    """
    if not 0 < promise < math.inf:
        return None
    noise, convex = problem.noise(point), problem.loss.convex
    best, low, high, t = None, 0.0, math.inf, 1.0
    for trial in range(_TRIALS):
        theta = point.theta + (step if t == 1 else t * step)
        if trial and high < math.inf and np.array_equal(theta, (best or point).theta):
            break
        reached = problem.at(theta, with_hessian)
        rise, slope = reached.cost - point.cost, problem.slope(reached, step)
        impossible = convex and (rise > t * slope or (problem.l1 is None and rise < -t * promise))
        if math.isfinite(rise) and (impossible or max(abs(rise), t * promise) <= noise):
            rise, lower = t * (slope - promise) / 2, slope <= _LEVEL * promise
        else:
            lower = rise <= -_ENOUGH * t * promise or (convex and slope <= 0)
        if lower and math.isfinite(rise + slope):
            keeps_zeros = t == 1 and problem.l1 is not None and not thorough
            if keeps_zeros or slope >= -(_LEVEL if thorough else _FLATTER) * promise:
                return reached
            best, low = reached, t
        else:
            high = t
        if high == math.inf:
            t *= 2.0 ** (trial + 2)
        elif low:
            t = math.sqrt(low) * math.sqrt(high)
        else:
            t *= _shrinkage(t * promise, rise, t * slope, trial)
        if not low < t < high:
            break
    return None if best is None or np.array_equal(best.theta, point.theta) else best


def _shrinkage(promise: float, rise: float, slope: float, trial: int) -> float:
    """Where to try next, as a share of a step that went too far. Each failure makes it bolder."""
    if not (math.isfinite(rise + slope) and rise + promise > 0):
        return _DEEP_CUT ** (trial + 1)
    parabola = max(promise / (2 * (rise + promise)), _DEEP_CUT ** (1 + trial / 2))
    corner = (slope - rise) / (slope + promise) if slope > rise > 0 else 1.0  # of the two tangents
    return min(parabola, max(2 * corner, _DEEPEST_CUT), _MILD_CUT ** max(1, trial - 1))
