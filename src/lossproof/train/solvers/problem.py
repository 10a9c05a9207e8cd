"""The penalised cost Σ sᵢ lossᵢ + l2/2 ‖w‖² + l1 ‖w‖₁, which is scikit-learn's divided by C."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from lossproof.runtime import Array
from lossproof.train import threads
from lossproof.train.designs import Indices
from lossproof.train.rows import Data
from lossproof.train.sums import AnyLoss
from lossproof.train.sweeping import Sweep

_NOISE = 1e-13  # relative rounding error of a cost, which is a long sum


class Penalty(NamedTuple):
    l2: float = 0.0
    l1: float = 0.0


class Iterate(NamedTuple):
    theta: Array
    cost: float
    gradient: Array  # of all but the L1 penalty
    hessian: Array | None = None


class Problem:
    """θ holds each score's intercept and weights in turn. Those in `pinned` do not move."""

    def __init__(
        self, rows: Data, loss: AnyLoss, penalty: Penalty, pinned: Iterable[int] = ()
    ) -> None:
        self.rows, self.loss, self.penalty, self.pinned = rows, loss, penalty, list(pinned)
        self.stride = rows.shape[1] + 1
        self.size = loss.width * self.stride
        self.needed_qr = False  # whether a solver has found its Hessian short of digits
        self.l2 = self._on_weights(penalty.l2)
        self.l1 = self._on_weights(penalty.l1) if penalty.l1 else None
        self._pins = _selection(self.pinned)
        self._sweeps: dict[bool, Sweep | None] = {}

    def _on_weights(self, strength: float) -> Array:
        strengths = np.zeros((self.loss.width, self.stride))
        strengths[:, 1:] = strength
        return strengths.ravel()

    @property
    def free(self) -> Indices:
        return np.delete(np.arange(self.size), self.pinned)

    def at(self, theta: Array, with_hessian: bool = False) -> Iterate:
        cost, gradient, *hessian = self._swept(theta, with_hessian) or self.rows.sum(
            partial(self.loss.sums, theta, with_hessian), np.float64 if with_hessian else None
        )
        if self.penalty.l2:
            gradient += self.l2 * theta
        if self.pinned:
            gradient[self._pins] = 0
        cost = float(cost) + self.penalty_at(theta)
        return Iterate(theta, cost, gradient, self.completed(hessian[0]) if hessian else None)

    def _swept(self, theta: Array, with_hessian: bool) -> tuple | None:
        if not self.loss.sweeps:
            return None
        if not (whole := self.rows.whole):
            sweep_block = partial(self.loss.swept, theta, with_hessian, threads=threads.count)
            return self.rows.swept(sweep_block)
        if with_hessian not in self._sweeps:  # setting one up takes as long as a small pass
            self._sweeps[with_hessian] = self.loss.sweep(whole, with_hessian, threads.count)
        return sweep(theta) if (sweep := self._sweeps[with_hessian]) else None

    def penalty_at(self, theta: Array) -> float:
        ridge = (self.l2 * theta).dot(theta) / 2 if self.penalty.l2 else 0.0
        return float(ridge if self.l1 is None else ridge + self.l1.dot(np.abs(theta)))

    def noise(self, point: Iterate) -> float:
        """A change in the cost that may be only rounding."""
        return _NOISE * abs(point.cost)

    def hessian(self, theta: Array, dtype: type = np.float64) -> Array:
        """In `dtype`, or in float64 where that is as quick."""
        sums = self._swept(theta, True) or self.rows.sum(partial(self.loss.hessian, theta), dtype)
        return self.completed(sums[-1])

    def hessian_at(self, point: Iterate) -> Array:
        return self.hessian(point.theta) if point.hessian is None else point.hessian

    def diagonal(self, theta: Array) -> Array:
        return self.rows.sum(partial(self.loss.diagonal, theta))[0] + self.l2

    def completed(self, hessian: Array) -> Array:
        """The loss's Hessian with the penalty added and the pins in place."""
        if self.penalty.l2:
            hessian.ravel("K")[:: self.size + 1] += self.l2
        if self.pinned:
            hessian[self._pins] = hessian[:, self._pins] = 0
            hessian.ravel("K")[:: self.size + 1][self._pins] = 1
        return hessian

    def steepest(self, point: Iterate) -> Array:
        """The least subgradient."""
        theta, g, l1 = point.theta, point.gradient, self.l1
        if l1 is None:
            return g
        pull = np.minimum(np.maximum(-g, -l1), l1)
        return g + np.where(theta, np.copysign(l1, theta), pull)

    def slope(self, point: Iterate, step: Array) -> float:
        """The derivative along `step` on arriving at `point`."""
        if self.l1 is None:
            return float(point.gradient.dot(step))
        pull = np.copysign(self.l1, np.where(point.theta, point.theta, -step))
        return float((point.gradient + pull).dot(step))

    def promise(self, point: Iterate, step: Array) -> float:
        """How far the cost would fall over `step` if its smooth part were linear."""
        change = point.gradient.dot(step)
        if self.l1 is not None:
            change += self.l1.dot(np.abs(point.theta + step) - np.abs(point.theta))
        return -float(change)


def _selection(places: list[int]) -> Indices | slice:
    """A slice if they are a run, as one score's weights are, since that is far quicker to set."""
    first = places[0] if places else 0
    run = slice(first, first + len(places))
    return run if places == [*range(run.start, run.stop)] else np.array(places, np.intp)
