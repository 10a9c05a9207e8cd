"""Nearly dependent columns. A Gram matrix squares their condition number, and QR does not."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from lossproof.runtime import Array
from lossproof.train.designs import Whitened
from lossproof.train.rows import Block, Data, total
from lossproof.train.solvers.curvature import definite
from lossproof.train.solvers.problem import Problem

_SINGULAR = 1e-15  # of a column's length: less than this is below QR's own rounding


def upper(matrix: Array) -> Array:
    """The R of its QR factors."""
    return linalg.qr(matrix, mode="raw", check_finite=False)[1]


def inverse(lower: Array) -> Array:
    """Of a lower triangle. `solve_triangular` would wake BLAS's threads, however small it is."""
    return linalg.lapack.dtrtri(lower, lower=1)[0]


class _Triangle:
    """The R of some rows. A sum is the R of the rows of both."""

    def __init__(self, rows: Array) -> None:
        self.R = upper(rows)

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle(np.vstack([self.R, other.R]))


def triangle(rows: Data, weigh: Callable[[Block], Array]) -> Array:
    """R, with RᵀR = AᵀD²A for the design A and D = diag(`weigh`). It is wide if A is."""
    return rows.sum(partial(_triangle, weigh), np.float64)[0].R


def _triangle(weigh: Callable[[Block], Array], block: Block) -> tuple[_Triangle]:
    parts = (_Triangle((part.design.whole() * weigh(part)).T) for part in block.dense_parts())
    return (sum(parts, next(parts)),)


def lengths(R: Array) -> Array:
    """Of the columns, whose squares may underflow, with 1 in place of 0."""
    length = np.hypot.reduce(R, axis=0, initial=0)
    return np.where(length > 0, length, 1)


def _whitener(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """T, such that the Hessian is well conditioned in φ, where each score's θ is Tφ.

    Also the root of the ridge that it assumes: the penalty's, or enough to leave no zero.
    """
    stride = problem.stride
    R = triangle(problem.rows, partial(_root_of_curvature, problem, theta))
    pins = np.bincount(np.array(problem.pinned, int) % stride, minlength=stride)
    R[:, pins == problem.loss.width] = 0
    floor = np.where(R.any(axis=0), _SINGULAR * lengths(R), problem.l2[:stride] == 0)
    ridge = np.hypot(floor, np.sqrt(problem.l2[:stride]))
    R = upper(np.vstack([R, np.diag(ridge)])[:, ::-1])
    return inverse(R[::-1, ::-1]), ridge


def whitened_hessian(problem: Problem, theta: Array, ridged: bool) -> tuple[Array, Array]:
    """M and R, with RᵀMR the Hessian in the coefficients that are not pinned.

    M is well conditioned, and R is as accurate as QR gives it. With its columns reversed, R is
    upper triangular.
    """
    (basis, ridge), each_score = _whitener(problem, theta), np.eye(problem.loss.width)
    (hessian,) = whitened_sum(problem.rows, basis, partial(problem.loss.hessian, theta))
    if ridged:
        ridge = ridge[:, None] * basis
        hessian = hessian + np.kron(each_score, ridge.T.dot(ridge))
    # Reversed, this is triangular but for the pins, so QR leaves most of it as it is.
    back = np.kron(each_score, inverse(basis))[::-1, problem.free[::-1]]
    Q, R = linalg.qr(back, mode="economic", check_finite=False)
    return Q.T.dot(hessian[::-1, ::-1]).dot(Q), R[:, ::-1]


def hessian_factor(problem: Problem, theta: Array) -> Array:
    """The lower factor of the Hessian, made definite, as accurate as QR gives it."""
    problem.needed_qr = True
    middle, outer = whitened_hessian(problem, theta, ridged=True)
    factor = np.eye(problem.size)
    factor[np.ix_(problem.free, problem.free)] = upper(definite(middle)[1].T.dot(outer)).T
    return factor


def _root_of_curvature(problem: Problem, theta: Array, block: Block) -> Array:
    h = np.atleast_2d(problem.loss.derivatives(theta, block)[1])
    return np.sqrt(block.weighted(np.abs(h).mean(axis=0)))


def whitened_sum(rows: Data, basis: Array, f: Callable[[Block], tuple]) -> tuple:
    """`rows.sum(f)`, with gradients and Gram matrices in φ, where θ is basis φ. `f` takes θ."""
    return rows.sum(partial(_whitened, basis, f), np.float64)


def _whitened(basis: Array, f: Callable[[Block], tuple], block: Block) -> tuple:
    parts = block.dense_parts()
    return total(f(part._replace(design=Whitened(part.design, basis))) for part in parts)
