"""A loss of several scores, such as a mean and a scale, summed over blocks of rows."""

import itertools
from typing import Self

import numpy as np

from lossproof.runtime import Array, Kernels
from lossproof.train.bound_scores import BoundScores
from lossproof.train.designs import Whitened
from lossproof.train.rows import Block
from lossproof.train.sums import AnyLoss


class ScoresLoss(BoundScores, AnyLoss):
    """Each score has a coefficient vector of its own."""

    sweeps = True
    edges = ()  # a score that would cross one stops short, since no barrier leads it there

    def __init__(
        self,
        kernels: Kernels,
        parameters: dict[str, float],
        spans: tuple[bool, ...] = (),
        idle: Array | None = None,
        shift: Array | None = None,
    ) -> None:
        """`idle` holds scores that lie in the domain, for the rows that do not count."""
        super().__init__(kernels, parameters)
        self.width = len(kernels.SCORE_NAMES)
        self.basis, self.spans = np.eye(self.width), spans or (True,) * self.width
        self.idle = np.zeros((self.width, 1)) if idle is None else idle
        self.shift = shift

    def __reduce__(self) -> tuple:
        """Stored pickles name this class."""
        return ScoresLoss, (self.kernels, self.parameters, self.spans, self.idle, self.shift)

    def placed(self, spans: tuple[bool, ...], idle: Array, shift: Array | None) -> Self:
        """The same loss with these. It keeps the kernels that are bound already."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), spans=spans, idle=idle, shift=shift)
        return twin

    def stacked_at(self, outputs: str, theta: Array, block: Block) -> Array:
        return self.stacked(outputs, block.scores(self.coefficients(theta), self.idle), block.y)

    def at(self, outputs: str, theta: Array, block: Block) -> tuple[Array, ...]:
        return self.split(outputs, self.stacked_at(outputs, theta, block))

    def along(self, theta: Array, block: Block) -> tuple[Array, Array]:
        """The first score, and a column for each of the other scores and the labels."""
        z = block.scores(self.coefficients(theta), self.idle)
        return z[0], np.column_stack([z[1:].T, block.y])

    def slope(self, first: Array, rest: Array) -> Array:
        """In the first score, at what `along` gives."""
        z, y = np.split(np.vstack([first, rest.T]), [self.width])
        return self.stacked("gradient", z, y.T)[0]

    def derivatives(self, theta: Array, block: Block) -> tuple[Array, Array]:
        g, h = self.at("gradient_hessian", theta, block)
        return g, h[self.terms.diagonal()]

    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        """Where one of two scores has only an intercept, their Hessian is one column of sums.

        The rest of that block is left at zero, since the problem pins those places.
        """
        if found := self.swept(theta, with_hessian, block):
            return found
        outputs, design = "value_gradient" + "_hessian" * with_hessian, block.design
        results = block.weighted(self.stacked_at(outputs, theta, block))
        pulled, first = design.pull(results), 1 + self.width
        cost, gradient = results[0].sum(), pulled[1:first].ravel()
        if not with_hessian:
            return cost, gradient
        hessian = np.zeros((self.width, design.stride) * 2)
        hessian[:, 0] = edges = pulled[first:].take(self.terms, axis=0)
        hessian[..., 0] = edges.transpose(0, 2, 1)
        is_whitened = isinstance(design, Whitened)  # its first column is not the intercept's
        wide = [k for k, spans in enumerate(self.spans) if spans or is_whitened]
        design = design.packed() if wide[1:] else design
        for j, k in itertools.combinations_with_replacement(wide, 2):
            hessian[j, :, k] = hessian[k, :, j] = design.gram(results[first + self.terms[j, k]])
        return cost, gradient, hessian.reshape(len(gradient), -1)
