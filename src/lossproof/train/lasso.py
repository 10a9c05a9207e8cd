"""Steps under an L1 penalty. They put coefficients at exactly zero."""

import numpy as np

from lossproof.runtime import Array
from lossproof.train.curvature import QuasiNewton, by_diagonal, by_matrix, cholesky, definite
from lossproof.train.objective import Point

_ROUNDS = 200
_HALVINGS = 60


def steepest(theta: Array, gradient: Array, l1: Array) -> Array:
    """The least subgradient of the penalised cost."""
    return np.where(theta, gradient + l1 * np.sign(theta), gradient - gradient.clip(-l1, l1))


def _within_orthant(theta: Array, step: Array, slope: Array, l1: Array) -> Array:
    """`step`, with each penalised coefficient stopped at zero where it would cross."""
    side = np.where(theta, theta, -slope)
    return np.where(((theta + step) * side <= 0) & (l1 > 0), -theta, step)


class ProximalNewton:
    """Minimises a dense quadratic model plus the penalty, by Newton steps on an active set."""

    def __init__(self, hessian: Array, l1: Array) -> None:
        self.hessian = definite(hessian)[0] if cholesky(hessian) is None else hessian
        self.l1 = l1

    def step(self, point: Point) -> Array:
        H, l1, theta, gradient = self.hessian, self.l1, point.theta, point.gradient
        gained = 0.0
        for _ in range(_ROUNDS):
            slope = steepest(theta, gradient, l1)
            direction = self._direction(theta, slope)
            # Halve the step, but try the first crossing of zero before anything shorter.
            crossing = (theta * direction < 0) & (l1 > 0)
            first = (-theta[crossing] / direction[crossing]).min(initial=1.0) * (1 + 1e-15)
            for t in (*(t for t in 0.5 ** np.arange(8) if t > first), first):
                move = _within_orthant(theta, min(t, 1) * direction, slope, l1)
                change = H.dot(move)
                gain = -move.dot(slope + change / 2)
                if gain > 0:
                    break
            if not gain > 1e-14 * gained:
                break
            theta, gradient, gained = theta + move, gradient + change, gained + gain
            if first >= 1 and not (np.abs(gradient) > l1)[(theta == 0) & (l1 > 0)].any():
                break
        return theta - point.theta

    def _direction(self, theta: Array, slope: Array) -> Array:
        """Newton's step for the free coefficients and those that most want to leave zero."""
        free = (theta != 0) | (self.l1 == 0)
        entering = np.flatnonzero(~free & (slope != 0))
        room = max(32, np.count_nonzero(free))
        if len(entering) > room:
            urge = slope[entering] ** 2 / self.hessian.diagonal()[entering]
            entering = entering[np.argpartition(-urge, room)[:room]]
        while True:
            active = np.concatenate([entering, np.flatnonzero(free)])
            direction = np.zeros_like(theta)
            solve = by_matrix(self.hessian.take(active, 0).take(active, 1))
            direction[active] = solve(-slope[active])
            agrees = direction[entering] * slope[entering] < 0
            if agrees.all():
                return direction
            entering = entering[agrees]

    def learn(self, move: Array, change: Array) -> None:
        """The BFGS update."""
        expected = self.hessian.dot(move)
        if move.dot(change) > 0 and move.dot(expected) > 0:
            vectors = np.array([change, expected])
            self.hessian += (vectors.T / [move.dot(change), -move.dot(expected)]).dot(vectors)


class OrthantWise:
    """L-BFGS on the coefficients that are free to move, for problems too wide for a Hessian."""

    def __init__(self, diagonal: Array, l1: Array) -> None:
        self.diagonal, self.l1 = diagonal, l1
        self.pairs: list[tuple[Array, Array]] = []

    def step(self, point: Point) -> Array:
        slope = steepest(point.theta, point.gradient, self.l1)
        free = np.flatnonzero((point.theta != 0) | (slope != 0))
        step = np.zeros_like(slope)
        if not len(free):
            return step
        model = QuasiNewton(by_diagonal(self.diagonal[free]), rescale=True)
        for move, change in self.pairs:
            model.learn(move[free], change[free])
        theta, slope, l1 = point.theta[free], slope[free], self.l1[free]
        direction = model.apply(-slope)
        for _ in range(_HALVINGS):
            step[free] = move = _within_orthant(theta, direction, slope, l1)
            if move.dot(slope) <= direction.dot(slope) / 4:
                break
            direction /= 2
        return step

    def learn(self, move: Array, change: Array) -> None:
        self.pairs = [*self.pairs[-9:], (move, change)]
