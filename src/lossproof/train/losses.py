"""A loss as the solvers see it: sums over a block of rows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lossproof.loading import load
from lossproof.runtime import Array, Kernels
from lossproof.train.bound import BoundLoss
from lossproof.train.rows import Block


class Loss(BoundLoss):
    """A loss of one score, summed over blocks of rows."""

    width = 1  # coefficient vectors

    def __init__(
        self, kernels: Kernels, parameters: dict[str, float], labels: tuple[float, ...] = ()
    ) -> None:
        super().__init__(kernels, parameters, labels)
        self._at_labels = functools.lru_cache(maxsize=1024)(self._evaluate_labels)

    def __reduce__(self) -> tuple:
        return _remade, (self.kernels, tuple(self.parameters.items()), self.labels)

    def at(self, outputs: str, theta: Array, block: Block) -> Any:
        if self.labels and not theta[-1] and block.offset is None and not theta[1:].any():
            results = self._at_labels(outputs, theta[0]).take(block.y, axis=-1)  # as at the start
            return results if results.ndim == 1 else tuple(results)
        return self.evaluate(outputs, block.scores(theta), self.targets(block.y))

    def _evaluate_labels(self, outputs: str, z: float) -> Array:
        return np.array(self.evaluate(outputs, np.full(2, z), np.array(self.labels, float)))

    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        """The block's cost and gradient, and its Hessian if asked."""
        outputs = "value_gradient_hessian" if with_hessian else "value_gradient"
        value, g, *h = self.at(outputs, theta, block)
        cost = value.sum() if block.weight is None else value.dot(block.weight)
        gradient = block.design.pull(block.weighted(g))
        return (cost, gradient, block.design.gram(block.weighted(h[0]))) if h else (cost, gradient)

    def hessian(self, theta: Array, block: Block) -> tuple[Array]:
        return (block.design.gram(block.weighted(self.at("hessian", theta, block))),)

    def diagonal(self, theta: Array, block: Block) -> tuple[Array]:
        return (block.design.squares(block.weighted(np.abs(self.at("hessian", theta, block)))),)

    def coefficients(self, theta: Array) -> Array:
        """One row for each score, intercept first."""
        return theta[None]

    def intercept(self, level: Any) -> Any:
        """A good constant score, given each class's weight or the mean of y."""
        if self.labels:
            return self._grid[level.dot(self._label_costs).argmin()]
        for grid in (self._near, self._grid):  # far scores overflow, which is slow
            z = np.append(grid, min(max(level, self.low), self.high))
            cost = self.evaluate("value", z, np.full(len(z), level))
            best = np.fmin(cost, np.inf).argmin()
            if best not in (0, len(grid) - 1):
                break
        return z[best]

    @functools.cached_property
    def _label_costs(self) -> Array:
        z = self._grid
        costs = np.array([self.evaluate("value", z, np.full_like(z, y)) for y in self.labels])
        return costs + 1e-12 * np.abs(z)  # of equal scores, the nearest to zero


@functools.lru_cache(maxsize=64)  # a Dask worker unpickles the loss for every chunk of every pass
def _remade(kernels: Kernels, parameters: tuple, labels: tuple) -> Loss:
    """Stored pickles name this function."""
    return Loss(kernels, dict(parameters), labels)


def _restored(text: str, assume: Any, let: tuple, parameters: tuple, labels: tuple) -> Loss:
    """Opens a pickle of release 0.1.0."""
    return _remade(load(text, dict(let), assume), parameters, labels)


class Softmax:
    """A loss of K scores, of which only the differences matter.

    The coefficients are fitted in `basis`. K − 1 orthonormal contrasts leave no flat direction and
    keep the L2 penalty as it is; the L1 penalty needs the classes' own coefficients.
    """

    convex = smooth = predicts = True

    def __init__(self, kernels: Kernels, basis: Array) -> None:
        self.kernels, self.basis, self.width = kernels, basis, len(basis)
        self._kernel: Callable[[str], Any] = functools.cache(kernels.unchecked)

    def __reduce__(self) -> tuple:
        return Softmax, (self.kernels, self.basis)

    def coefficients(self, theta: Array) -> Array:
        return self.basis.T.dot(theta.reshape(self.width, -1))

    def at(self, outputs: str, theta: Array, block: Block) -> Any:
        z = block.scores(self.coefficients(theta)).T
        return self._kernel(outputs)(z, block.y.astype(np.intp, copy=False))

    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        outputs = "value_gradient_prediction" if with_hessian else "value_gradient"
        value, g, *p = self.at(outputs, theta, block)
        gradient = self.basis.dot(block.design.pull(block.weighted(g.T))).ravel()
        cost = block.weighted(value).sum()
        if not p:
            return cost, gradient
        return cost, gradient, self.gram(functools.partial(self._column, p[0]), block)

    def hessian(self, theta: Array, block: Block) -> tuple[Array]:
        return (self.sums(theta, True, block)[2],)

    def coupling(self, theta: Array, block: Block) -> tuple[Array]:
        """The Hessian in the intercepts alone."""
        p = self.at("value_gradient_prediction", theta, block)[2]
        columns = (block.weighted(self._column(p, k)).sum(axis=1) for k in range(self.width))
        return (np.array(list(columns)),)

    def _column(self, p: Array, k: int) -> Array:
        """Column k of each row's Hessian, from the predictions."""
        return self.basis.dot(self.kernels.hessian_product(p, self.basis[k]).T)

    def gram(self, column: Callable[[int], Array], block: Block) -> Array:
        """Σ Mᵢ ⊗ xᵢxᵢᵀ over the rows, where `column(k)` holds column k of each symmetric Mᵢ."""
        design = block.design.packed(getattr(block.design, "dtype", np.float64))
        gram = np.empty((self.width, design.stride) * 2)
        for k in range(self.width):
            for j, h in enumerate(block.weighted(column(k)[: k + 1])):
                gram[j, :, k] = gram[k, :, j] = design.gram(h)
        return gram.reshape(self.width * design.stride, -1)

    def diagonal(self, theta: Array, block: Block) -> tuple[Array]:
        h = block.weighted(self.at("gradient_diagonal", theta, block)[1].T)
        return (np.square(self.basis).dot(block.design.squares(h)).ravel(),)

    def intercept(self, level: Array) -> Array:
        return self.basis.dot(np.log(level))

    def predict(self, z: Array) -> Array:
        return self.kernels.prediction(z)


AnyLoss = Loss | Softmax
