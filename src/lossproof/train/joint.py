"""Sums over a block of rows, for any loss with more than one score a row."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from lossproof.runtime import Array
from lossproof.train.designs import Whitened
from lossproof.train.rows import Block

Column = Callable[[int], Array]  # of each row's Hessian in θ's vectors, with the rows last


class JointLoss(ABC):
    """θ holds `width` coefficient vectors, and `basis` turns those into the scores."""

    basis: Array
    width: int
    spans: tuple[bool, ...]  # whether each vector has any coefficient but the intercept
    scalar = None

    @abstractmethod
    def local(self, theta: Array, block: Block, with_hessian: bool) -> tuple[Array, Array, Column]:
        """Each row's loss, its slope in each score, and its Hessian if asked."""

    def coefficients(self, theta: Array) -> Array:
        return self.basis.T.dot(theta.reshape(self.width, -1))

    def swept(self, theta: Array, block: Block) -> tuple[float, Array] | None:
        """The cost and the gradient, if one sweep of machine code can give them."""
        return None

    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        if not with_hessian and (found := self.swept(theta, block)):
            return found
        value, g, column = self.local(theta, block, with_hessian)
        cost = block.weighted(value).sum()
        gradient = self.basis.dot(block.design.pull(block.weighted(g))).ravel()
        return (cost, gradient, self._gram(column, block)) if with_hessian else (cost, gradient)

    def hessian(self, theta: Array, block: Block) -> tuple[Array]:
        return (self._gram(self.local(theta, block, True)[2], block),)

    def coupling(self, theta: Array, block: Block) -> tuple[Array]:
        column = self.local(theta, block, True)[2]
        return (np.array([block.weighted(column(k)).sum(axis=1) for k in range(self.width)]),)

    def _gram(self, column: Column, block: Block) -> Array:
        """Σ Mᵢ ⊗ xᵢxᵢᵀ over the rows, where Mᵢ is the row's Hessian."""
        design, spans = block.design, self.spans
        if isinstance(design, Whitened):  # its first column is no longer the intercept's
            spans = (True,) * self.width
        if sum(spans) > 1:
            design = design.packed(getattr(design, "dtype", np.float64))
        gram = np.zeros((self.width, design.stride) * 2)
        for k in range(self.width):
            for j, h in enumerate(block.weighted(column(k)[: k + 1])):
                if spans[j] and spans[k]:
                    gram[j, :, k] = gram[k, :, j] = design.gram(h)
                elif spans[j] or spans[k]:
                    wide, narrow = (j, k) if spans[j] else (k, j)
                    gram[wide, :, narrow, 0] = gram[narrow, 0, wide] = design.pull(h)
                else:
                    gram[j, 0, k, 0] = gram[k, 0, j, 0] = h.sum()
        return gram.reshape(self.width * design.stride, -1)
