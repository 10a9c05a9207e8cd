"""Losses with corners. Newton's method runs on their moving average, over a shrinking window."""

import math
from typing import Any

import numpy as np

from lossproof.runtime import Array
from lossproof.train import stages
from lossproof.train.descent import Descent, Watch, descend, start
from lossproof.train.losses import Loss
from lossproof.train.problem import Problem

_SHRINK = 4
_FLOOR = 1e-7
_WINDOWS = 60


class Averaged(Loss):
    """The mean of a loss over z ± radius. Its derivatives are differences of the loss's kernels."""

    def __init__(self, loss: Loss, radius: float) -> None:
        super().__init__(loss.kernels, loss.parameters, loss.labels)
        self.loss, self.radius, self.smooth = loss, radius, False

    def __reduce__(self) -> tuple:
        return Averaged, (self.loss, self.radius)

    def evaluate(self, outputs: str, z: Array, y: Array) -> Any:
        radius = np.minimum(self.radius, np.minimum(z - self.low, self.high - z) / 2)
        (a, left), (b, right) = (
            self.loss.evaluate("value_gradient", end, y) for end in (z - radius, z + radius)
        )
        turn = right - left
        g = ((b - a) / (2 * radius)).clip(np.minimum(left, right), np.maximum(left, right))
        # The mean of the two tangents' envelope: exact for one corner between straight pieces.
        value = (a + b) / 2 - radius * (g - left) * (right - g) / np.where(turn, turn, 1)
        floor = _FLOOR * np.abs(g)  # keeps a step finite when few rows are in the window
        results = {"value": value, "gradient": g, "hessian": (turn / 2 + floor) / radius}
        wanted = [results[name] for name in outputs.split("_")]
        return wanted if len(wanted) > 1 else wanted[0]


def descend_smoothed(
    problem: Problem, theta: Array, tol: float, iterations: int, watch: Watch
) -> Descent:
    """Follow the optimum as the window closes, until averaging no longer changes the cost."""
    assert isinstance(problem.loss, Loss)
    rows, loss, penalty, pinned = (
        problem.rows,
        problem.loss,
        problem.penalty,
        problem.pinned,
    )
    best = first = start(problem, theta)
    radius, path = _first_radius(problem, theta), [theta]
    for _ in range(min(_WINDOWS, iterations)):
        watch(best)
        averaged = Problem(rows, Averaged(loss, radius), penalty, pinned)
        if len(path) > 2:  # near the end the path is a straight line
            guess = theta + (theta - path[-2]) / _SHRINK
            guess[theta == 0] = 0
            theta = min(theta, guess, key=lambda t: np.nan_to_num(averaged.at(t).cost, nan=np.inf))
        if problem.size <= stages.MAX_DENSE // 4:
            stage, steps = stages.exact(averaged, tol / 100), 100 + 4 * problem.size
        else:
            stage, steps = stages.diagonal(averaged, averaged, tol / 10, tol), 5000
        result = descend(averaged, theta, [stage], steps, lambda point: None)
        theta = result.last.theta  # an unseen last step could cross a corner
        path.append(theta)
        point = problem.at(theta)
        target = tol / 4 * (abs(point.cost) + 1e-4 * abs(first.cost))
        settled = abs(point.cost - best.cost) <= target and len(path) > 2
        best = point if point.cost <= best.cost + target / 100 else best
        if settled and abs(averaged.at(theta).cost - point.cost) <= target:
            return Descent(best.theta, result.converged or abs(best.cost) <= target, best)
        radius /= _SHRINK
    return Descent(best.theta, False, best)


def _first_radius(problem: Problem, theta: Array) -> float:
    """The scale of the loss: a shift of the scores that turns half of the rows' slopes."""
    loss = problem.loss
    assert isinstance(loss, Loss)
    sample = problem.rows.sample(min(1, 256 / problem.rows.shape[0]))
    z, y = np.full(len(sample.y), theta[0]), loss.targets(sample.y)
    radii = 4.0 ** np.arange(-30, 31)
    for radius in radii:
        left, right = (
            loss.evaluate("gradient", (z + shift).clip(loss.low, loss.high), y)
            for shift in (-radius, radius)
        )
        if np.mean((np.sign(left) != np.sign(right)) & (np.abs(y - z) > 0)) >= 0.5:
            return radius
    return math.pi
