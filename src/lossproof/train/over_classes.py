"""A loss with a score for each class."""

import functools
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lossproof.errors import LossproofError
from lossproof.runtime import Array, Kernels
from lossproof.train.bound import Meaning
from lossproof.train.joint import Column, JointLoss
from lossproof.train.rows import Block


class BoundClasses(Meaning):
    """Kernels over classes, bound to the values of their parameters."""

    def __init__(self, kernels: Kernels, parameters: dict[str, float] | None = None) -> None:
        self.kernels, self.parameters, self.facts = kernels, parameters or {}, kernels.facts
        self.convex, self.smooth = kernels.CONVEX is True, bool(kernels.SMOOTH)
        self.limits = kernels.score_limits
        self.takes_shares = kernels.HAS_LABEL and kernels.label_limits[0] >= 0  # and not scores
        self._kernel: Callable[[str], Callable] = functools.cache(
            functools.partial(kernels.unchecked, **self.parameters)
        )

    def evaluate(self, outputs: str, z: Array, y: NDArray) -> tuple[Array, ...]:
        """The kernels `outputs`, for scores (n, K). Class numbers serve for rows of shares too."""
        if self.kernels.TAKES_CLASS_NUMBERS:
            y = y.astype(np.intp, copy=False)
        elif y.ndim == 1:
            if not self.takes_shares:
                raise LossproofError("This loss needs a row of y for each row: a number a class.")
            y = (y[:, None] == np.arange(z.shape[1])).astype(np.float64)
        results = self._kernel(outputs)(z, y)
        return results if "_" in outputs else (results,)

    @property
    def has_probabilities(self) -> bool:
        return self.facts.predicts is not None

    def probabilities(self, z: Array) -> Array:
        return self.kernels.prediction(z, **self.parameters)

    def decision(self, z: Array) -> Array:
        """The scores themselves, where that order is the probabilities' or the losses'."""
        if self.facts.family == "multinomial":
            found = z
        elif self.has_probabilities:
            p = self.probabilities(z)
            found = np.log(np.maximum(p, np.finfo(float).tiny))
        else:
            classes = (np.full(len(z), k) for k in range(z.shape[1]))
            found = -np.column_stack([self.evaluate("value", z, y)[0] for y in classes])
        return found[:, 1] - found[:, 0] if z.shape[1] == 2 else found


class ClassLoss(BoundClasses, JointLoss):
    """The coefficients are fitted in `basis`.

    Where only the differences of the scores matter, K − 1 orthonormal contrasts leave no flat
    direction and keep the L2 penalty as it is. The L1 penalty needs the classes' own coefficients.
    """

    joint = True

    def __init__(
        self, kernels: Kernels, basis: Array, parameters: dict[str, float] | None = None
    ) -> None:
        super().__init__(kernels, parameters)
        self.basis, self.width, self.spans = basis, len(basis), (True,) * len(basis)
        self.shifts = self.facts.shifts

    def __reduce__(self) -> tuple:
        """Stored pickles name this class."""
        return type(self), (self.kernels, self.basis, self.parameters)

    def against_first(self, coefficients: Array) -> tuple[Self, Array]:
        if not self.shifts:
            return self, coefficients
        loss = type(self)(self.kernels, np.eye(len(coefficients))[1:], self.parameters)
        return loss, coefficients[1:] - coefficients[0]

    def at(self, outputs: str, theta: Array, block: Block) -> tuple[Array, ...]:
        z = block.scores(self.coefficients(theta)).T
        results = self.evaluate(outputs, z, block.y)
        low, high = self.limits
        if high - low < np.inf and (z.min() < low or z.max() > high):
            return tuple(np.full_like(x, np.nan) for x in results)
        return results

    def derivatives(self, theta: Array, block: Block) -> tuple[Array, Array]:
        g, h = self.at("gradient_diagonal", theta, block)
        return g.T, h.T

    def local(self, theta: Array, block: Block, with_hessian: bool) -> tuple[Array, Array, Column]:
        outputs = "value_gradient" + "_diagonal_left_right" * with_hessian
        value, g, *curvature = self.at(outputs, theta, block)

        @functools.cache
        def parts() -> tuple[Array, Array, Array]:
            """The Hessian is a diagonal plus low rank. These have the rows last."""
            diagonal, left, right = (x.swapaxes(-1, -2) for x in curvature)
            return diagonal - (left * right).sum(axis=0), self.basis @ left, self.basis @ right

        def column(k: int) -> Array:
            diagonal, left, right = parts()
            return (self.basis * self.basis[k]).dot(diagonal) + (left * right[:, k, None]).sum(
                axis=0
            )

        return value, g.T, column

    def diagonal(self, theta: Array, block: Block) -> tuple[Array]:
        h = block.weighted(np.abs(self.derivatives(theta, block)[1]))
        return (np.square(self.basis).dot(block.design.squares(h)).ravel(),)
