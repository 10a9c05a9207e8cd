"""The solvers' loops: a damped (quasi-)Newton descent, and plain gradient descent."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lossproof.runtime import Array
from lossproof.train.curvature import Curvature
from lossproof.train.errors import ConvergenceError
from lossproof.train.problem import Iterate, Problem

Watch = Callable[[Iterate], None]

_TRIALS = 40
_FRESH = 12  # steps for which a Hessian is trusted to tell when to stop
_NOISE = 1e-13  # relative rounding error of a cost


class Stage(NamedTuple):
    """One way to model the Hessian. The descent moves on to a dearer one when that pays."""

    build: Callable[[Iterate], Curvature]
    passes: float  # what `build` costs; 0 if every pass should bring its Hessian along
    tolerance: float  # on the relative gap to the optimum
    bound: Callable[[Iterate], float] | None = None  # on the gap, which a model may understate


class Descent(NamedTuple):
    theta: Array
    converged: bool
    last: Iterate  # the last one evaluated, one short step before theta


class NotFinite(ConvergenceError):
    """The cost or its gradient is not finite at the start."""


def descend(
    problem: Problem, theta: Array, stages: Sequence[Stage], iterations: int, watch: Watch
) -> Descent:
    """Descend until the Newton decrement, which no change of units alters, is negligible."""
    stage, *later = stages
    point = first = start(problem, theta, with_hessian=not stage.passes)
    model, stuck, shortfall = stage.build(point), False, 0.0
    surprise = 1.0  # how many times more the last step gained than its model had foreseen
    gaps: list[float] = []
    for _ in range(iterations):
        watch(point)
        step = model.step(point)
        promise = problem.promise(point, step)
        gap, scale = promise / 2, abs(point.cost) + 1e-14 * (first.cost - point.cost)
        target, share = stage.tolerance * scale, _next_share(gap, gaps, stage.passes > 0)
        excess = surprise * _gap_after_step(stage, point, gap, share, len(gaps))
        close = excess <= target and gap >= -target
        reused = 0 < stage.passes < math.inf and not (later or stage.bound)
        stale = close and reused and len(gaps) > _FRESH
        if close and not stale:
            return Descent(point.theta + step if share < 1 else point.theta, True, point)
        gaps.append(gap)

        dearer = later[0] if later else stage
        if stale or (stage.passes and _passes_left(gaps, excess, target) > dearer.passes + 3):
            stage, later = dearer, later[1:]
            model, gaps = stage.build(point), []
            step = model.step(point)
            promise = problem.promise(point, step)

        # Where the curvature fades, as it does for sure predictions, every step falls short.
        stretch = 1 + shortfall * min(1.5 * math.sqrt(share), 1)
        reached = search(problem, point, stretch * step, stretch * promise, not stage.passes)
        if reached is None:
            if not later and (stuck or not stage.passes):
                return Descent(point.theta, _is_rounding(point, step, gap, scale), point)
            stage, later, stuck = dearer, later[1:], not later
            model, gaps = stage.build(point), []
            continue
        surprise = max(1, (point.cost - reached.cost - _NOISE * scale) / promise)
        if stage.passes:
            model.learn(reached.theta - point.theta, reached.gradient - point.gradient)
        else:
            model = stage.build(reached)
            if problem.l1 is None and problem.loss.smooth:
                left = -reached.gradient.dot(step) / promise
                shortfall = min(stretch / (1 - left), 2.5) - 1 if 0 < left < 0.5 else 0
        point, stuck = reached, False
    return Descent(point.theta, False, point)


def start(problem: Problem, theta: Array, with_hessian: bool = False) -> Iterate:
    point = problem.at(theta, with_hessian)
    if not math.isfinite(point.cost + point.gradient.dot(point.gradient)):
        raise NotFinite(
            "The cost overflows or is undefined at the start. Keep X, y and the offset below "
            "about 1e150, and check that the scores can lie in the domain of the loss."
        )
    return point


def _next_share(gap: float, gaps: list[float], steady: bool) -> float:
    """The share of the gap that one more step should leave, or 1 if it is not safe unseen."""
    if not (gaps and min(gaps[-2:]) > 0 and gap > 0):
        return 1.0
    share = max(gap / gaps[-1], math.sqrt(gap / gaps[-2]) if steady and gaps[1:] else 0, 1e-3)
    return share if share < 0.2 else 1.0


def _gap_after_step(stage: Stage, point: Iterate, gap: float, share: float, steps: int) -> float:
    if stage.bound:
        return max(gap, stage.bound(point)) * max(share, 0.05)
    # A model that needs many steps is a poor one, and may understate the gap.
    return gap * share * (max(1, steps / 8) ** 2 if stage.passes else 1)


def _passes_left(gaps: list[float], excess: float, target: float) -> float:
    """At the rate of the last few steps."""
    recent = gaps[-4:]
    if len(recent) < 3:
        return 0
    if not (0 < recent[-1] < recent[0] and excess > 0 and target > 0):
        return math.inf
    return (len(recent) - 1) * math.log(excess / target) / math.log(recent[0] / recent[-1])


def _is_rounding(point: Iterate, step: Array, gap: float, scale: float) -> bool:
    """Whether a step that lowered nothing was too small to matter."""
    return abs(gap) <= 1e-9 * scale or np.abs(step).max() <= 1e-11 * np.abs(point.theta).max()


def search(
    problem: Problem, point: Iterate, step: Array, promise: float, with_hessian: bool
) -> Iterate | None:
    """A point along `step` that meets the weak Wolfe conditions, or at least a lower one."""
    if not 0 < promise < math.inf:
        return None
    noise = _NOISE * abs(point.cost)
    best, low, high, t = None, 0.0, math.inf, 1.0
    for trial in range(_TRIALS):
        reached = problem.at(point.theta + (step if t == 1 else t * step), with_hessian)
        rise, slope = reached.cost - point.cost, problem.slope(reached, step)
        # Where rounding hides the fall in the cost, the slope still shows it.
        lower = rise <= -1e-4 * t * promise or (rise <= noise and abs(slope) <= 0.8 * promise)
        lower = lower or (problem.loss.convex and slope <= 0)
        if lower and math.isfinite(rise + slope):
            if slope >= -0.9 * promise or (t == 1 and problem.l1 is not None):
                return reached
            best, low = reached, t
        else:
            high = t
        if high == math.inf:
            t *= 2.0 ** (trial + 2)
        elif low:
            t = math.sqrt(low * high)
        else:
            t *= _shrinkage(t * promise, rise, t * slope, trial)
            if t * promise < 1e-3 * noise:
                break
    return best


def _shrinkage(promise: float, rise: float, slope: float, trial: int) -> float:
    """Where to try next, as a share of a step that went too far."""
    if not math.isfinite(rise + slope):
        return 0.1 ** (trial + 1)
    parabola = max(promise / (2 * (rise + promise)), 0.1 ** (1 + trial / 2))
    corner = (slope - rise) / (slope + promise) if slope > rise > 0 else 1.0  # of the two tangents
    return min(parabola, max(2 * corner, 1e-12), 0.5)


def gradient_descent(
    problem: Problem, theta: Array, rate: float | None, iterations: int, watch: Watch
) -> Descent:
    """Steps of `rate` times the gradient, or with no rate, of a length found by backtracking."""
    point, length = start(problem, theta), rate or 1.0
    watch(point)
    for _ in range(iterations):
        while True:
            theta = point.theta - length * point.gradient
            if problem.l1 is not None:
                theta -= theta.clip(-length * problem.l1, length * problem.l1)
            reached = problem.at(theta)
            enough = point.cost - problem.promise(point, theta - point.theta) / 2
            if rate or reached.cost <= enough or not length:
                break
            length /= 2
        if not math.isfinite(reached.cost + reached.gradient.sum()):
            raise ConvergenceError("Gradient descent diverged. Lower learning_rate.")
        point, length = reached, rate or min(2 * length, 1e300)
        watch(point)
    return Descent(point.theta, False, point)
