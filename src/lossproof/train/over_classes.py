"""A loss with a score for each class, summed over blocks of rows."""

import functools
from collections.abc import Callable
from typing import Self

import numpy as np

from lossproof.machine.classes.tiles import MANY
from lossproof.runtime import Array, Kernels
from lossproof.train.bound_scores import BoundClasses
from lossproof.train.designs import Dense
from lossproof.train.rows import Block
from lossproof.train.sums import AnyLoss
from lossproof.train.sweeping import Sweep, sweep_of

Column = Callable[[int], Array]  # of each row's Hessian in θ's vectors, with the rows last


class ClassLoss(BoundClasses, AnyLoss):
    """The coefficients are fitted in `basis`.

    Where only the differences of the scores matter, K − 1 orthonormal contrasts leave no flat
    direction and keep the L2 penalty as it is. The L1 penalty needs the classes' own coefficients.
    """

    joint = True

    def __init__(
        self, kernels: Kernels, basis: Array, parameters: dict[str, float] | None = None
    ) -> None:
        super().__init__(kernels, parameters or {})
        self.basis, self.width, self.spans = basis, len(basis), (True,) * len(basis)
        self.shifts = self.facts.shifts
        self.sweeps = basis.shape[1] < MANY and not self.is_limited

    def __reduce__(self) -> tuple:
        """Stored pickles name this class."""
        return type(self), (self.kernels, self.basis, self.parameters)

    def coefficients(self, theta: Array) -> Array:
        return self.basis.T.dot(theta.reshape(self.width, -1))

    def against_first(self, coefficients: Array) -> tuple[Self, Array]:
        if not self.shifts:
            return self, coefficients
        loss = type(self)(self.kernels, np.eye(len(coefficients))[1:], self.parameters)
        return loss, coefficients[1:] - coefficients[0]

    def at(self, outputs: str, theta: Array, block: Block) -> tuple[Array, ...]:
        z = block.scores(self.coefficients(theta)).T
        results = self.evaluate(outputs, z, block.y)
        if self.is_limited and (z.min() < self.low or z.max() > self.high):
            return tuple(np.full_like(x, np.nan) for x in results)
        return results

    def derivatives(self, theta: Array, block: Block) -> tuple[Array, Array]:
        g, h = self.at("gradient_diagonal", theta, block)
        return g.T, h.T

    def local(self, theta: Array, block: Block, with_hessian: bool) -> tuple[Array, Array, Column]:
        """Each row's loss, its slope in each score, and its Hessian if asked."""
        outputs = "value_gradient" + "_diagonal_left_right" * with_hessian
        value, g, *curvature = self.at(outputs, theta, block)

        @functools.cache
        def parts() -> tuple[Array, Array, Array]:
            """The Hessian is a diagonal plus low rank. These have the rows last."""
            diagonal, left, right = (x.swapaxes(-1, -2) for x in curvature)
            return diagonal - (left * right).sum(axis=0), self.basis @ left, self.basis @ right

        def column(k: int) -> Array:
            diagonal, left, right = parts()
            low_rank = (left * right[:, k, None]).sum(axis=0)
            return (self.basis * self.basis[k]).dot(diagonal) + low_rank

        return value, g.T, column

    def sweep(
        self, block: Block, with_hessian: bool, threads: Callable[[], int] | None = None
    ) -> Sweep | None:
        """Only for many dense rows: on a few, making its code takes longer than the whole fit."""
        is_labelled = (block.y.ndim == 1) == self.kernels.TAKES_CLASS_NUMBERS
        if with_hessian or type(block.design) is not Dense or not (self.sweeps and is_labelled):
            return None
        spans = (True,) * self.basis.shape[1]
        sweep = sweep_of(self.kernels, self.parameters, spans, block.y, block, False, threads)

        def sums(theta: Array) -> tuple | None:
            found = sweep and sweep(self.coefficients(theta))
            return found and (found[0], self.basis.dot(found[1].reshape(len(spans), -1)).ravel())

        return sums

    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        value, g, column = self.local(theta, block, with_hessian)
        cost = block.weighted(value).sum()
        gradient = self.basis.dot(block.design.pull(block.weighted(g))).ravel()
        if not with_hessian:
            return cost, gradient
        design = block.design.packed()
        hessian = np.empty((self.width, design.stride) * 2)
        for k in range(self.width):
            for j, h in enumerate(block.weighted(column(k)[: k + 1])):
                hessian[j, :, k] = hessian[k, :, j] = design.gram(h)
        return cost, gradient, hessian.reshape(len(gradient), -1)
