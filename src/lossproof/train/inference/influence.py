"""How far each row moves each coefficient, and the sandwich that sums those moves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from lossproof.runtime import Array
from lossproof.train.designs import Design
from lossproof.train.losses import Loss
from lossproof.train.rows import Block, Data
from lossproof.train.solvers import whitening
from lossproof.train.solvers.curvature import cholesky
from lossproof.train.solvers.problem import Penalty, Problem
from lossproof.train.sums import AnyLoss, Variant

PerRow = Callable[[Block], Array]

_WELL_CONDITIONED = 1e-5  # the least pivot at which the Hessian's inverse keeps ten digits
_SINGULAR = 1e-14  # a pivot that is rounding, even in whitened columns
_LEAST_LEFT = 1e-6  # of a row's residual, however great its leverage
_FEWEST_ROWS = 1.5  # since a row that decides a coefficient is left with no residual
_AT_ONCE = 64  # coefficients, so that a wide sparse block never becomes dense


class Sandwich(NamedTuple):
    """One number for each coefficient."""

    plain: Array  # the error by HC0
    corrected: Array  # and by HC2, for the pull of each row on its own residual
    freedom: Array  # Satterthwaite's degrees, or NaN where one row decides the coefficient


@dataclass(frozen=True)
class Influence:
    """A fit at its optimum θ, on centred rows. A `root` is a W with WᵀW = H⁻¹."""

    rows: Data
    loss: AnyLoss
    theta: Array
    pinned: list[int]
    to_coefficients: Array  # from θ
    counts: bool  # whether a sample weight repeats its row
    class_weights: Array | None

    @property
    def scalar(self) -> Loss:
        """The loss, which the caller knows to have one score."""
        assert self.loss.scalar
        return self.loss.scalar

    def curved(self, curvature: PerRow) -> "Influence":
        """The same fit of one score, with this in place of each row's second derivative."""
        return replace(self, loss=_Curved(self.scalar, curvature, self.loss.smooth))

    def root(self) -> Array | None:
        """None unless the Hessian is positive definite."""
        problem = Problem(self.rows, self.loss, Penalty(), self.pinned)
        free, root = problem.free, np.zeros((problem.size, problem.size))
        factor = cholesky(problem.hessian(self.theta)[np.ix_(free, free)], _WELL_CONDITIONED)
        basis = np.eye(len(free))
        if factor is None:
            middle, outer = whitening.whitened_hessian(problem, self.theta, ridged=False)
            factor = cholesky(middle, _SINGULAR)
            basis = whitening.inverse(outer[:, ::-1].T)[:, ::-1]
        if factor is None:
            return None
        root[np.ix_(free, free)] = solve_triangular(factor, basis, lower=True, check_finite=False)
        return root if np.isfinite(root).all() else None

    def unit_errors(self, root: Array) -> Array:
        """The errors if H⁻¹ were the covariance."""
        return whitening.lengths(root.dot(self.to_coefficients.T))

    def spread(self, root: Array) -> Array:
        """M, such that a row x with slope g moves the coefficients by −g Mx `unit_errors`."""
        return (self.to_coefficients.dot(root.T) / self.unit_errors(root)[:, None]).dot(root)

    def observations(self, block: Block) -> tuple[Array, Array]:
        """How many observations each row stands for, and the weight of one."""
        ones = np.ones(len(block.y))
        weight = ones if block.weight is None else block.weight
        each = ones if self.class_weights is None else self.class_weights[block.y]
        return (weight / each, each) if self.counts else (ones * (weight > 0), weight)

    def slopes(self, block: Block) -> Array:
        """Each row's, in each of θ's vectors."""
        return self.loss.basis.dot(np.atleast_2d(self.loss.derivatives(self.theta, block)[0]))

    def unit_covariance(self, root: Array) -> Array:
        """H⁻¹ in the coefficients, scaled to a unit diagonal."""
        factor = root.dot(self.to_coefficients.T) / self.unit_errors(root)
        return factor.T.dot(factor)

    def covariance(self, root: Array) -> Array:
        """HC0, in units of `unit_errors`."""
        return self.rows.sum(partial(self._products, self.spread(root)), np.float64)[0]

    def errors(self, root: Array) -> Array:
        """HC0. As a sum of squares, a small variance survives beside a vast one."""
        return np.sqrt(self._moment(root, 2)) * self.unit_errors(root)

    def uncertainty(self, root: Array) -> Array:
        """The standard error of each HC0 variance, as a share of it."""
        return np.sqrt(self._moment(root, 4)) / self._moment(root, 2)

    def _moment(self, root: Array, power: int) -> Array:
        return self.rows.sum(partial(self._powers, power, self.spread(root)), np.float64)[0]

    def _moves(self, spread: Array, block: Block) -> Iterator[Array]:
        """What one observation of each row does to the coefficients, a few of them at a time."""
        g = self.slopes(block) * self.observations(block)[1]
        by_score = (products(block.design, part) for part in np.hsplit(spread, len(g)))
        return (sum(map(np.multiply, parts, g)) for parts in zip(*by_score, strict=True))

    def _products(self, spread: Array, block: Block) -> tuple[Array]:
        moves = np.vstack([*self._moves(spread, block)]) * np.sqrt(self.observations(block)[0])
        return (moves.dot(moves.T),)

    def _powers(self, power: int, spread: Array, block: Block) -> tuple[Array]:
        copies = self.observations(block)[0]
        return (np.concatenate([(move**power).dot(copies) for move in self._moves(spread, block)]),)

    def sandwich(self, root: Array) -> Sandwich:
        """For a loss of one score."""
        f = partial(self._sandwich, root, self.spread(root))
        sums = self.rows.sum(f, np.float64)[0].T
        plain, corrected = np.sqrt(sums[:2]) * self.unit_errors(root)
        # How many equal rows would tell as much: as they are curved, and if all were curved alike.
        curved, alike = np.square(sums[2:4]) / sums[4:]
        # The filling is uncertain, and so is the Hessian in so far as few rows carry it.
        freedom = 1 / (1 / (curved - 1) + np.maximum(1 / curved - 1 / alike, 0))
        return Sandwich(plain, corrected, np.where(curved > _FEWEST_ROWS, freedom, np.nan))

    def _sandwich(self, root: Array, spread: Array, block: Block) -> tuple[Array]:
        copies, each = self.observations(block)
        g, h = (each * d for d in self.loss.derivatives(self.theta, block))
        left = np.maximum(1 - h * squared_norms(block.design, root), _LEAST_LEFT)
        terms = copies * np.array([g * g, g * g / left, np.abs(h), each])
        squares = copies * np.square([h, each])
        parts = map(np.square, products(block.design, spread))
        sums = [np.hstack([a.dot(terms.T), np.square(a).dot(squares.T)]) for a in parts]
        return (np.concatenate(sums),)


class _Curved(Variant[PerRow], Loss):
    def derivatives(self, theta: Array, block: Block) -> tuple[Array, Array]:
        return self.at("gradient", theta, block)[0], self.how(block)


def products(design: Design, matrix: Array) -> Iterator[Array]:
    """Mx for each row x of the block, a few rows of M at a time."""
    return (design.scores(matrix[i : i + _AT_ONCE]) for i in range(0, len(matrix), _AT_ONCE))


def squared_norms(design: Design, matrix: Array) -> Array:
    return np.sum([np.square(part).sum(axis=0) for part in products(design, matrix)], axis=0)
