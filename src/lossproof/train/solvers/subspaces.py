"""Dense data with more columns than rows. Either penalty confines the weights to a small space."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from lossproof.runtime import Array
from lossproof.train.designs import Indices
from lossproof.train.rows import Frame, Rows
from lossproof.train.solvers.curvature import cholesky
from lossproof.train.solvers.lasso import ProximalNewton
from lossproof.train.solvers.problem import Iterate, Problem

_LEAST_ENTERING = 50  # columns in a step; tuned for speed
_LEAST_PIVOT = 1e-5  # at which the products of rows keep ten digits


def row_space(X: Array, intercept: bool) -> tuple[Array, Callable[[Array], Array]]:
    """X in an orthonormal basis of its rows' span, and the way back for coefficients.

    Weights outside that span change no score and only add to an L2 penalty.
    """
    X = X.astype(np.float64, copy=False)
    products = X @ X.T
    # A constant column, later folded into the intercept, keeps centred rows independent.
    constant = intercept * products.trace() / X.size
    products += constant
    if (factor := cholesky(products, _LEAST_PIVOT)) is not None:

        def from_products(theta: Array) -> Array:
            shares = linalg.solve_triangular(factor, theta[:, 1:].T, trans="T", lower=True).T
            return np.column_stack([theta[:, 0] + constant * shares.sum(axis=1), shares @ X])

        return factor, from_products

    # Products of rows lose the small columns. Sorted and pivoted, QR keeps each to its own scale.
    order = np.argsort(-np.einsum("ij,ij->j", X, X))
    columns = X.take(order, axis=1).T
    Q, R, pivots = linalg.qr(
        columns, overwrite_a=True, mode="economic", pivoting=True, check_finite=False
    )

    def from_basis(theta: Array) -> Array:
        return np.column_stack([theta[:, 0], (theta[:, 1:] @ Q.T)[:, np.argsort(order)]])

    return R.T[np.argsort(pivots)], from_basis


class WorkingSet:
    """Proximal Newton steps on the columns in use and those that most want to be."""

    def __init__(self, problem: Problem, diagonal: Array) -> None:
        self.problem, self.diagonal = problem, np.where(diagonal > 0, diagonal, 1)

    def step(self, point: Iterate) -> Array:
        whole, stride = self.problem, self.problem.stride
        assert whole.l1 is not None
        urge = whole.steepest(point) ** 2 / self.diagonal
        urge = np.where(point.theta, np.inf, urge).reshape(-1, stride).max(axis=0)[1:]
        count = min(np.count_nonzero(urge), 2 * np.isinf(urge).sum() + _LEAST_ENTERING)
        columns = np.sort(np.argsort(-urge)[:count])
        chosen = (np.arange(0, whole.size, stride)[:, None] + np.append(0, columns + 1)).ravel()
        pinned = np.flatnonzero(np.isin(chosen, whole.pinned))
        part = Problem(whole.rows.map(partial(_only, columns)), whole.loss, whole.penalty, pinned)
        theta, step = point.theta[chosen], np.zeros(whole.size)
        model = ProximalNewton(part.hessian(theta), whole.l1[chosen], whole.loss.convex)
        step[chosen] = model.step(Iterate(theta, point.cost, point.gradient[chosen]))
        return step

    def learn(self, move: Array, change: Array) -> None:
        """Each step has a fresh Hessian."""


def _only(columns: Indices, rows: Rows) -> Rows:
    assert rows.frame is not None
    frame = Frame(rows.frame.centre[columns], rows.frame.distant)
    return replace(rows, X=rows.X[:, columns], frame=frame)
