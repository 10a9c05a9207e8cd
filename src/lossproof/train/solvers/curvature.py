"""Models of the Hessian, and the steps that they propose."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import blas, eigh, lapack

from lossproof.runtime import Array
from lossproof.train.solvers.problem import Iterate

Solve = Callable[[Array], Array]

POOR_PIVOT = 1e-10  # of its diagonal entry: a matrix with such a pivot has few digits left
_UNDERFLOW = 1e-300  # a smaller entry is about to lose digits, or to have no reciprocal
_MEMORY = 12  # pairs that L-BFGS keeps; tuned for speed
_SMALL_FACTOR = 64  # rows, below which one call to LAPACK is quicker than two to BLAS
_RIDGES = (1e-14, 1e-11)  # on a unit diagonal: enough to undo rounding, and to change little else
_LEAST_EIGENVALUE = 1e-10  # of the greatest, far enough above rounding to be factored


class Curvature(Protocol):
    def step(self, point: Iterate) -> Array:
        """The move to the model's minimum."""

    def learn(self, move: Array, change: Array) -> None:
        """Take in that `move` changed the gradient by `change`."""


class QuasiNewton:
    """L-BFGS on top of `solve`, which applies an approximate inverse Hessian."""

    def __init__(self, solve: Solve, rescale: bool = False) -> None:
        self.solve, self.rescale, self.scale = solve, rescale, 1.0
        self.pairs: list[tuple[Array, Array, float]] = []

    def step(self, point: Iterate) -> Array:
        return self.apply(-point.gradient)

    def apply(self, v: Array) -> Array:
        """The inverse Hessian times v, by the two-loop recursion. It overwrites v."""
        if not self.pairs:
            return self.solve(v)
        shares = []
        for move, change, curvature in reversed(self.pairs):
            shares.append(move.dot(v) / curvature)
            v = blas.daxpy(change, v, a=-shares[-1])
        v = self.scale * self.solve(v)
        for move, change, curvature in self.pairs:
            v = blas.daxpy(move, v, a=shares.pop() - change.dot(v) / curvature)
        return v

    def learn(self, move: Array, change: Array) -> None:
        curvature = move.dot(change)
        if curvature > 0:
            self.pairs = [*self.pairs, (move, change, curvature)][-_MEMORY:]
            self.rest_on(self.solve)

    def rest_on(self, solve: Solve) -> None:
        self.solve = solve
        if self.rescale and self.pairs:
            _, change, curvature = self.pairs[-1]
            self.scale = curvature / change.dot(solve(change))


def cholesky(matrix: Array, least_pivot: float = 0.0) -> Array | None:
    """The lower factor, if every pivot keeps more than that share of its diagonal entry."""
    factor, failed = (lapack.spotrf if matrix.itemsize == 4 else lapack.dpotrf)(matrix.T, 1, 1)
    return None if failed or (least_pivot and is_poor(factor, matrix, least_pivot)) else factor


def is_poor(factor: Array, matrix: Array, least_pivot: float = POOR_PIVOT) -> bool:
    """Whether cancellation or underflow has left some pivot few digits."""
    # In plain Python, which is quicker for a small matrix and no burden beside a large one.
    for root, size in zip(factor.diagonal().tolist(), matrix.diagonal().tolist(), strict=False):
        if not (root * root > least_pivot * abs(size) and abs(size) > _UNDERFLOW):
            return True
    return False


def by_factor(factor: Array) -> Solve:
    if len(factor) < _SMALL_FACTOR:
        return lambda v: lapack.dpotrs(factor, v, 1)[0]
    trsv = blas.get_blas_funcs("trsv", [factor])

    def solve(v: Array) -> Array:
        size = np.abs(v).max() or 1  # the factor may be float32, whose range is narrow
        return size * trsv(factor, trsv(factor, v / size, lower=1), lower=1, trans=1).astype(float)

    return solve


def by_diagonal(diagonal: Array) -> Solve:
    inverse = 1 / np.where(diagonal > _UNDERFLOW, diagonal, 1.0)
    return lambda v: inverse * v


def by_matrix(hessian: Array) -> Solve:
    return by_factor(definite_factor(hessian))


def by_kronecker(coupling: Array, gram: Array, ridge: Array) -> Solve:
    """For coupling ⊗ gram + I ⊗ diag(ridge), which the coupling's eigenvectors take apart."""
    values, vectors = eigh(coupling)
    solves = [by_matrix(abs(value) * gram + np.diag(ridge)) for value in values]

    def solve(v: Array) -> Array:
        parts = vectors.T.dot(v.reshape(len(values), -1))
        return vectors.dot([f(part) for f, part in zip(solves, parts, strict=True)]).ravel()

    return solve


def definite_factor(hessian: Array) -> Array:
    """The Hessian's own lower factor if it has one, and else that of `definite`."""
    factor = cholesky(hessian)
    return definite(hessian)[1] if factor is None else factor


def definite(hessian: Array) -> tuple[Array, Array]:
    """A positive definite matrix near `hessian`, and its Cholesky factor.

    Flat directions get a little curvature. Those that curve down are turned up, so that steps
    along them descend and are of a sensible length.
    """
    size = np.sqrt(np.abs(hessian.diagonal()))
    size[~(size > _UNDERFLOW**0.5)] = 1
    unit = hessian / size / size[:, None]
    unit[~np.isfinite(unit)] = 0
    for ridge in _RIDGES:
        nearby = unit.copy()
        nearby.ravel()[:: len(unit) + 1] += ridge
        if (factor := cholesky(nearby)) is not None:
            break
    else:
        values, vectors, _ = lapack.dsyevd(unit, lower=1)
        least = _LEAST_EIGENVALUE * max(-values[0], values[-1])
        nearby = (vectors * np.maximum(np.abs(values), least)).dot(vectors.T)
        factor = lapack.dpotrf(nearby, 1)[0]
    return nearby * size * size[:, None], factor * size[:, None]
