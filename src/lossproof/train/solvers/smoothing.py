"""Corners, and the edges of the score's domain. Newton's method runs on a softened loss.

A corner is averaged over a window, an edge gets a logarithmic barrier, and the optimum is followed
as both shrink to nothing.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from lossproof.runtime import Array
from lossproof.train.losses import Loss
from lossproof.train.rows import Block
from lossproof.train.samples import quantile
from lossproof.train.several import ScoresLoss
from lossproof.train.solvers import stages
from lossproof.train.solvers.descent import Descent, NotFinite, Watch, descend, start
from lossproof.train.solvers.problem import Penalty, Problem
from lossproof.train.solvers.softened import NARROWEST, Softening, rounding, softened
from lossproof.train.sums import AnyLoss

_SHRINK, _BOLDEST_SHRINK = 4, 256  # from one window to the next; tuned for speed
_ON_COURSE = 1  # steps: a window that needs no more was foreseen well
_WINDOWS = 80  # 25 of the least shrinkage reach the last, and the rest allow for boosts
_DENSE = stages.MAX_DENSE // 4  # each window takes many Hessians
_LAST_WINDOW, _LAST_BARRIER = 1e-15, 1e-11  # of the first; any less is lost in rounding
_RESOLVED = 256  # roundings in the last window, so that a row has a place within it
_NEARLY_LAST = _SHRINK**4  # times the last level: a window from which the end can be foreseen
_FLOOR = 1e-7  # of the slope, as curvature: it keeps a step finite when few rows are in the window
_LAST_FLOOR = 1e-6  # the level below which that curvature stays as it is
# A penalty is boosted while the rows use less than the first share of their corners' slopes. The
# boost aims at the second, and is taken back beyond the third.
_UNUSED, _USED, _SPENT = 1e-3, 1e-1, 0.5
_LEAST_USE = _UNUSED**4  # that a boost makes up for at once, since the use may be 0
_MOST_BOOST = 1e250  # so that the next stays finite
_AT_CORNER = 3e3  # a row of greater use is at no corner: the floor alone gives 1e7 or more
_RADII = 4.0 ** np.arange(-250, 251)  # 1e-150 to 1e150, the sizes that data may have
# A window is solved this much closer than `tol`, since the next is extrapolated from it.
_NEWTON_MARGIN, _DIAGONAL_MARGIN = 100, 10
_NEWTON_STEPS, _STEPS_PER_COEFFICIENT, _DIAGONAL_STEPS = 100, 4, 5000  # limits for one window


class _Window(NamedTuple):
    """A point on the path of optima, which near its end is a straight line."""

    level: float  # of the softening, as a share of the first
    theta: Array
    trend: Array
    converged: bool = False

    def foresee(self, level: float) -> Array:
        return np.where(self.theta, self.theta + self.trend * (level - self.level), 0)

    def followed_by(self, level: float, theta: Array, converged: bool) -> "_Window":
        known = converged and self.converged and level < self.level
        trend = (theta - self.theta) / (level - self.level) if known else 0 * theta
        return _Window(level, theta, trend, converged)


def descend_softened(
    problem: Problem,
    block: Block,
    theta: Array,
    tol: float,
    iterations: int,
    watch: Watch,
) -> Descent:
    """Follow the optimum until the softening is lost in rounding, or for a wide problem in `tol`.

    `block` holds a few rows, which show the scale of the loss.
    """
    rows, loss, dense = problem.rows, problem.loss, problem.size <= _DENSE
    assert isinstance(loss, Loss | ScoresLoss)
    scale = radius = 0.0 if loss.smooth and loss.edges else residual_size(loss, theta, block)
    barrier = _first_barrier(loss, theta, block)
    point = start(problem, theta)
    path, shrink, boost, level = [_Window(1.0, theta, 0 * theta)], _SHRINK, 1.0, 1.0
    end, coarsest = _LAST_BARRIER if barrier else _LAST_WINDOW, math.inf
    for window in range(min(_WINDOWS, iterations)):
        watch(point)
        near = point.theta if level * radius < _RESOLVED * coarsest else None
        floor = _FLOOR / max(level, _LAST_FLOOR) / (radius or 1)
        how = Softening(level * radius, floor, level * barrier, near)
        penalty = Penalty(*(boost * part for part in problem.penalty))
        inner = Problem(rows, softened(loss, how), penalty, problem.pinned)
        try:
            result = _solve(inner, path[-1].foresee(level), tol, scale)
        except NotFinite:  # the guess has left the domain
            result = _solve(inner, point.theta, tol, scale)
        point = problem.at(result.last.theta)  # an unseen last step could cross a corner
        use = _usage(inner, how.radius, point.theta)
        coarsest = use.coarsest
        may_boost = problem.penalty_at(point.theta) and loss.convex and radius
        if may_boost and _boost(boost, use.most) != boost:
            boost = _boost(boost, use.most)
            path.append(path[-1].followed_by(level, point.theta, converged=False))
            continue
        path.append(path[-1].followed_by(level, point.theta, result.converged))

        last = end
        if radius and not barrier:
            resolved = _RESOLVED * use.finest / radius / min(max(use.most, _UNUSED), 1)
            last = max(end, resolved if use.finest < math.inf else tol)
        if not (dense or barrier):  # L-BFGS cannot go that far, so weigh what averaging adds
            scale = residual_size(loss, point.theta, block, how.radius)
            worth = use.slope * scale + problem.penalty_at(point.theta)
            if use.curvature * how.radius**2 <= tol * worth:
                return Descent(point.theta, result.converged, point, window)
        if level <= 2 * last:
            # Rounding may defeat the narrowest windows, which then have nothing to add.
            for end_point in reversed(path):
                if end_point.converged and end_point.level <= max(_NEARLY_LAST * last, tol):
                    point = problem.at(end_point.foresee(end_point.level if barrier else 0))
                    return Descent(point.theta, True, point, window)
            break
        on_course = window > 1 and result.steps <= _ON_COURSE
        shrink = min(shrink * _SHRINK, _BOLDEST_SHRINK) if on_course else _SHRINK
        level = max(level / shrink, last)
    return Descent(point.theta, False, point, iterations)


def _solve(problem: Problem, theta: Array, tol: float, unit: float) -> Descent:
    if problem.size <= _DENSE:
        steps = _NEWTON_STEPS + _STEPS_PER_COEFFICIENT * problem.size
        return descend(problem, theta, [stages.exact(problem, tol / _NEWTON_MARGIN)], steps)
    stage = stages.diagonal(problem, problem, tol / _DIAGONAL_MARGIN, tol)._replace(unit=unit)
    return descend(problem, theta, [stage], _DIAGONAL_STEPS)


class _Usage(NamedTuple):
    slope: float  # summed over the rows
    curvature: float
    most: float  # that a row uses of its corner's slope
    finest: float  # rounding of a score at a corner, or infinity if none is there
    coarsest: float  # rounding of any score


def _usage(problem: Problem, radius: float, theta: Array) -> _Usage:
    slope, curvature, *extremes = problem.rows.sum(partial(_use, problem.loss, radius, theta))
    return _Usage(slope, curvature, max(extremes[0]), min(extremes[1]), max(extremes[2]))


def _use(loss: AnyLoss, radius: float, theta: Array, block: Block) -> tuple:
    g, h = (block.weighted(np.abs(np.atleast_2d(d)[0])) for d in loss.derivatives(theta, block))
    use, noise = g / h / radius, rounding(loss, theta, block)
    finest = noise.min(where=use < _AT_CORNER, initial=math.inf)
    return g.sum(), h.sum(), [np.fmax.reduce(use, initial=0)], [finest], [noise.max()]


def _boost(boost: float, use: float) -> float:
    """A factor for a penalty so weak that rounding hides its pull, as on separable data.

    While every row rests at a corner and has slope to spare, the optimum is the same for any
    factor, so take one that the rows can feel.
    """
    if use < _UNUSED:
        return boost * _USED / max(use, _LEAST_USE) if boost < _MOST_BOOST else boost
    return max(1.0, boost * _USED) if use > _SPENT else boost


def residual_size(
    loss: Loss | ScoresLoss, theta: Array, block: Block, beyond: float = 0.0
) -> float:
    """The median shift of a score that turns its slope, among the shifts greater than `beyond`."""
    z, y = loss.along(theta, block)
    low, high = np.zeros(len(z), int), np.full(len(z), len(_RADII) - 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        ends = (z + side * _RADII[middle] for side in (-1, 1))
        left, right = (loss.slope(end.clip(loss.low, loss.high), y) for end in ends)
        turned = np.sign(left) != np.sign(right)
        low, high = np.where(turned, low, middle), np.where(turned, middle, high)
    least = np.maximum(beyond, _SHRINK * NARROWEST * rounding(loss, theta, block))
    radii = _RADII[high[(low > 0) & (high < len(_RADII) - 1) & (_RADII[high] > least)]]
    return quantile(radii) if len(radii) else beyond or math.pi


def _first_barrier(loss: Loss | ScoresLoss, theta: Array, block: Block) -> float:
    """About what a typical row would gain or lose by going to the edge."""
    if not loss.edges:
        return 0.0
    z, _ = loss.along(theta, block)
    stakes = np.abs(loss.at("gradient", theta, block)[0] * (z - loss.edges[0]))
    return float(np.median(stakes[stakes > 0])) if stakes.any() else 1.0
