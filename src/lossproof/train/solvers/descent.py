"""The solvers' loops: a damped (quasi-)Newton descent, and plain gradient descent."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lossproof.runtime import Array
from lossproof.train.errors import ConvergenceError
from lossproof.train.solvers.curvature import Curvature
from lossproof.train.solvers.line_search import search
from lossproof.train.solvers.problem import Iterate, Problem
from lossproof.train.solvers.stopping import distance, is_level

Watch = Callable[[Iterate], None]

_FRESH = 12  # steps for which a Hessian is trusted to tell when to stop
_WORST_TO_TYPICAL = 10  # how much further off than the average the worst score may be
_NEAR = 1e-4  # a move or an imbalance that is accepted where rounding allows no less
_IDLE_STEPS = 4  # in a row, which show that only rounding is left
_HOPELESS = 50  # steps in a row that leave a slight gap as it is
_BLIND = 1e3  # times the limit of the squared imbalance: a gradient that the model cannot see
_NEAR_MISS = 100  # times the limits: a smaller error needs another step, and hides no far row
_SLIGHT = 1e-6  # of a cost: a gap that may stall by rounding, and the scale of a cost that nears 0
_FAST = 0.2  # a step that leaves less of the gap than this converges fast
# However fast the last steps were, the next is taken to leave this much of a gap, or of its bound.
_LEAST_SHARE, _LEAST_SHARE_OF_BOUND = 1e-3, 0.05
_LEAST_NEWTON_SHARE = 1e-4  # less with a fresh Hessian, since each such step outdoes the last
_GOOD_MODEL_STEPS = 8  # a model that needs more is a poor one, and may understate the gap
_RATE_GAPS = 4  # the last so many show the rate of progress; one fewer will do
_LONGEST_STEP = 1e300  # of gradient descent, so that doubling it stays finite
# These are tuned for speed, and have no part in the rule for stopping.
_PASSES_AFTER_BUILD = 3  # that even a dearer model needs
_MOST_STRETCH, _STRETCH_FADING = 2.5, 1.5  # of a step; the stretch fades as convergence quickens
_MOST_SLOPE_LEFT = 0.5  # by a step whose shortfall is to be made up


class Stage(NamedTuple):
    """One way to model the Hessian. The descent moves on to a dearer one when that pays."""

    build: Callable[[Iterate], Curvature]
    passes: float  # what `build` costs; 0 if every pass should bring its Hessian along
    tolerance: float  # on the relative gap to the optimum
    bound: Callable[[Iterate], float] | None = None  # on the gap, which a model may understate
    exact: bool = False  # whether the model is the whole Hessian of all the rows
    witness: Problem | None = None  # a sample on which to judge the steps, in place of all rows
    unit: float = 0.0  # of the scores, where the curvature would give too fine a one


class Descent(NamedTuple):
    theta: Array
    converged: bool
    last: Iterate  # the last one evaluated, one short step before theta
    steps: int


class NotFinite(ConvergenceError):
    """The cost or its gradient is not finite at the start."""


def descend(
    problem: Problem,
    theta: Array,
    stages: Sequence[Stage],
    iterations: int,
    watch: Watch = lambda point: None,
) -> Descent:
    """Descend until the next step is negligible. The cost only says when that is worth asking."""
    stage, *later = stages
    point = first = start(problem, theta, with_hessian=not stage.passes)
    model, shortfall, stuck, idle = stage.build(point), 0.0, False, 0
    surprise = 1.0  # how many times more the last step gained than its model had foreseen
    refused, error = 0.0, 1.0  # the gap that was last judged, and how many times too large it was
    gaps: list[float] = []  # since the model was built
    recent, stalls = deque([math.inf], _IDLE_STEPS), 0
    for steps in range(iterations):
        watch(point)
        step = model.step(point)
        promise = problem.promise(point, step)
        gap = abs(promise) / 2
        share = _next_share(gap, gaps, stage.passes > 0)
        excess = surprise * _gap_after_step(stage, point, gap, share, len(gaps))
        scale = abs(point.cost) + _SLIGHT * abs(first.cost)
        target = stage.tolerance * scale
        stalled = stage.exact and min(recent) / 2 <= gap <= _SLIGHT * scale
        recent.append(gap)
        due = excess <= target and not refused / error < excess < _FAST * refused
        judged = due or stuck or stalled
        stale = stuck
        if judged:
            left = excess / gap if gap else 0.0
            off, imbalance, near = _errors(stage, stage.witness or problem, point, step, gap, left)
            stale = stale or (stage.exact and stage.passes > 0 and len(gaps) > _FRESH)
            if max(off, imbalance) <= 1 and (stuck or not stale):
                is_safe = share < 1 or (not steps and stage.exact and problem.loss.smooth)
                return Descent(point.theta + step if is_safe else point.theta, True, point, steps)
            blind = off <= 1 and imbalance > _BLIND  # the model sees nothing left to do
            spent = blind or (stalled and (near or off <= 1))
            idle = idle + 1 if spent and not later else 0
            stalls = stalls + 1 if stalled else 0
            if idle == _IDLE_STEPS or stalls == _HOPELESS or (stuck and not later and not gaps):
                near = off <= 1 or (stage.exact and near)
                return Descent(point.theta, near and is_level(problem, point, _NEAR), point, steps)
            refused, error = excess, max(off, imbalance, 1)
            stale = stale or (blind and len(gaps) > 0)
        else:
            idle = stalls = 0
        gaps.append(gap)

        wanted = min(target, refused / error or math.inf)
        dearer = later[0] if later else stage
        price = dearer.passes + _PASSES_AFTER_BUILD
        if stage.passes and (stale or _passes_left(gaps, excess, wanted) > price):
            stage, later = dearer, later[1:]
            del model  # whose matrices need not stand beside the new ones
            model, gaps = stage.build(point), []
            step = model.step(point)
            promise = problem.promise(point, step)

        # Where the curvature fades, as it does for sure predictions, every step falls short.
        stretch = 1 + shortfall * min(_STRETCH_FADING * math.sqrt(share), 1)
        thorough = judged and (error > _NEAR_MISS or not due)
        reached = search(
            problem, point, stretch * step, stretch * promise, not stage.passes, thorough
        )
        stuck = reached is None
        if reached is None:
            gaps = gaps if stage.passes else []
            continue
        fall = point.cost - reached.cost - problem.noise(point)
        surprise = max(1, fall / promise)
        if stage.passes:
            model.learn(reached.theta - point.theta, reached.gradient - point.gradient)
        else:
            model = stage.build(reached)
            if problem.l1 is None and problem.loss.smooth:
                shortfall = _shortfall(stretch, -float(reached.gradient.dot(step)) / promise)
        point = reached
    return Descent(point.theta, False, point, iterations)


def _shortfall(stretch: float, slope_left: float) -> float:
    """How much longer than the model's step the way to level ground was, by the secant."""
    if not 0 < slope_left < _MOST_SLOPE_LEFT:
        return 0
    return min(stretch / (1 - slope_left), _MOST_STRETCH) - 1


def _errors(
    stage: Stage, problem: Problem, point: Iterate, step: Array, gap: float, left: float
) -> tuple[float, float, bool]:
    """The step's and the gradient's squared errors over their limits, and whether it is near.

    `left` is the share of the gap that the step should leave.
    """
    move, loose_move, imbalance, worth, _ = distance(problem, point, step, stage.unit)
    if not math.isfinite(gap) or math.isnan(worth):  # as for a score on the edge of its range
        return math.inf, math.inf, False
    # The worst row may lag behind the gap, so it gets no credit for Newton's speed.
    limit = stage.tolerance * _WORST_TO_TYPICAL**2 / min(max(left or 1, _LEAST_SHARE), 1)
    relative_gap = np.divide(gap * left, stage.tolerance * worth) if move else 0.0
    return max(relative_gap, move**2 / limit), imbalance**2 / limit, loose_move <= _NEAR


def start(problem: Problem, theta: Array, with_hessian: bool = False) -> Iterate:
    point = problem.at(theta, with_hessian)
    if not math.isfinite(point.cost + point.gradient.dot(point.gradient)):
        raise NotFinite(
            "The cost overflows or is undefined at the start. Keep the features, the labels and "
            "the offset below about 1e150, and check that the scores can lie in the loss's domain."
        )
    return point


def _next_share(gap: float, gaps: list[float], steady: bool) -> float:
    """The share of the gap that one more step should leave, or 1 if it is not safe unseen."""
    if not (gaps and min(gaps[-2:]) > 0 and gap > 0):
        return 1.0
    share = max(gap / gaps[-1], _LEAST_SHARE if steady else _LEAST_NEWTON_SHARE)
    if steady and gaps[1:]:
        share = max(share, math.sqrt(gap / gaps[-2]))
    return share if share < _FAST else 1.0


def _gap_after_step(stage: Stage, point: Iterate, gap: float, share: float, steps: int) -> float:
    if stage.bound:
        return max(gap, stage.bound(point)) * max(share, _LEAST_SHARE_OF_BOUND)
    return gap * share * (max(1, steps / _GOOD_MODEL_STEPS) ** 2 if stage.passes else 1)


def _passes_left(gaps: list[float], excess: float, target: float) -> float:
    """At the rate of the last few steps."""
    recent = gaps[-_RATE_GAPS:]
    if len(recent) < _RATE_GAPS - 1:
        return 0
    if not (0 < recent[-1] < recent[0] and excess > 0 and target > 0):
        return math.inf
    return (len(recent) - 1) * math.log(excess / target) / math.log(recent[0] / recent[-1])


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
        point, length = reached, rate or min(2 * length, _LONGEST_STEP)
        watch(point)
    return Descent(point.theta, False, point, iterations)
