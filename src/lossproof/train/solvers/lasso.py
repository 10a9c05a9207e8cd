"""Steps under an L1 penalty. They put coefficients at exactly zero."""

from collections import deque

import numpy as np

from lossproof.runtime import Array
from lossproof.train.designs import Indices
from lossproof.train.solvers.curvature import (
    QuasiNewton,
    Solve,
    by_diagonal,
    by_factor,
    by_matrix,
    definite,
)
from lossproof.train.solvers.problem import Iterate, Problem
from lossproof.train.solvers.whitening import upper

_HALVINGS = 60  # of a step, after which it is lost in rounding
_KEPT_DESCENT = 1 / 4  # of a step's, once it is stopped at zeros; with less it is halved
# These are tuned for speed. A model that is solved only in part still gives a step downhill.
_ROUNDS = 200  # of the active set, on one model
_PATIENCE, _AMPLE_GAIN = 20, 1e-5  # rounds, and a share of the cost
_FIRST_ENTERING, _FEWEST_ENTERING = 32, 2  # coefficients in a round
_FEWER_ENTERING = 3 / 4  # after a round in which some crossed zero
_POWERS = np.linspace(0, 1, 8)[:, None]  # of the share of a step that first reaches a zero
_MEMORY = 10  # pairs that L-BFGS keeps


def _within_orthant(theta: Array, step: Array, slope: Array, l1: Array) -> Array:
    """`step`, with each penalised coefficient stopped at zero where it would cross."""
    side = np.where(theta, theta, -slope)
    return np.where(((theta + step) * side <= 0) & (l1 > 0), -theta, step)


class ProximalNewton:
    """Minimises a dense quadratic model plus the penalty, by Newton steps on an active set."""

    def __init__(self, hessian: Array, l1: Array, convex: bool) -> None:
        self.hessian, self.l1 = hessian if convex else definite(hessian)[0], l1

    def _times(self, moves: Array) -> Array:
        return moves.dot(self.hessian)

    def _solver(self, active: Indices) -> Solve:
        return by_matrix(self.hessian.take(active, 0).take(active, 1))

    def step(self, point: Iterate) -> Array:
        H, l1, theta, gradient = self.hessian, self.l1, point.theta, point.gradient
        gained, solved, room = 0.0, False, max(_FIRST_ENTERING, int(np.count_nonzero(theta)))
        unpenalised = l1 == 0
        for rounds in range(_ROUNDS):
            free = np.logical_or(theta, unpenalised)
            entering = ((np.abs(gradient) > l1) > free).nonzero()[0]
            if solved and not len(entering):
                break
            if rounds and not solved:  # settle those in use first, and then admit fewer
                entering, room = entering[:0], max(int(room * _FEWER_ENTERING), _FEWEST_ENTERING)
            elif len(entering) > room:
                urge = (np.abs(gradient) - l1)[entering] ** 2 / H.diagonal()[entering]
                entering, room = entering[np.argpartition(-urge, room)[:room]], 2 * room
            pull = np.copysign(l1, np.where(free, theta, -gradient))
            slope = gradient + pull
            direction = self._direction(free.nonzero()[0], entering, slope)
            crossing = ((theta + direction) * pull < 0).nonzero()[0]
            solved = not len(crossing)
            move = direction if solved else self._stopped(theta, direction, slope, crossing)
            change = self._times(move)
            gain = -float(move.dot(slope)) - float(move.dot(change)) / 2
            if gain > 0:
                theta, gradient, gained = theta + move, gradient + change, gained + gain
            if not (gain > 0 or (solved and not len(entering))):
                break
            if rounds > _PATIENCE and gained > _AMPLE_GAIN * abs(point.cost):
                break  # far from the optimum, a fresh model is worth more
        return theta - point.theta

    def _direction(self, free: Indices, entering: Indices, slope: Array) -> Array:
        """Newton's step for the free coefficients, and those entering that it moves downhill."""
        while True:
            active = np.concatenate([entering, free]) if len(entering) else free
            direction = np.zeros(len(slope))
            direction[active] = self._solver(active)(-slope[active])
            agreeing = entering[(direction * slope)[entering] < 0] if len(entering) else entering
            if len(agreeing) == len(entering):
                return direction
            entering = agreeing

    def _stopped(self, theta: Array, direction: Array, slope: Array, crossing: Indices) -> Array:
        """The best of a few shares of `direction`, with coefficients stopped at zero."""
        reach = -theta[crossing] / direction[crossing]
        shares = reach.min() ** _POWERS
        moves = shares * direction
        moves[:, crossing] = np.where(reach <= shares, -theta[crossing], moves[:, crossing])
        return moves[(moves * (slope + self._times(moves) / 2)).sum(axis=1).argmin()]

    def learn(self, move: Array, change: Array) -> None:
        """The BFGS update."""
        expected = self.hessian.dot(move)
        if move.dot(change) > 0 and move.dot(expected) > 0:
            vectors = np.array([change, expected])
            self.hessian += (vectors.T / [move.dot(change), -move.dot(expected)]).dot(vectors)


class FactoredNewton(ProximalNewton):
    """The same from the Hessian's factor, which keeps the digits that the Hessian itself loses."""

    def __init__(self, factor: Array, l1: Array) -> None:
        super().__init__(factor.dot(factor.T), l1, convex=True)
        self.factor = factor

    def _times(self, moves: Array) -> Array:
        return moves.dot(self.factor).dot(self.factor.T)

    def _solver(self, active: Indices) -> Solve:
        return by_factor(upper(self.factor[active].T).T)

    def learn(self, move: Array, change: Array) -> None:
        """An update would spoil the factor."""


class OrthantWise:
    """L-BFGS on the coefficients that are free to move, for problems too wide for a Hessian."""

    def __init__(self, problem: Problem, diagonal: Array, l1: Array) -> None:
        self.problem, self.diagonal, self.l1 = problem, diagonal, l1
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)

    def step(self, point: Iterate) -> Array:
        slope = self.problem.steepest(point)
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
            if move.dot(slope) <= _KEPT_DESCENT * direction.dot(slope):
                break
            direction /= 2
        return step

    def learn(self, move: Array, change: Array) -> None:
        self.pairs.append((move, change))
