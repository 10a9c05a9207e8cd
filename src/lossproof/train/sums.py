"""A loss as the solvers see it: sums over a block of rows."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from lossproof.runtime import Array
from lossproof.train.bound import Bound
from lossproof.train.rows import Block
from lossproof.train.sweeping import Sweep, sweep_of

if TYPE_CHECKING:
    from lossproof.train.losses import Loss

How = TypeVar("How")

_WIDEST_SWEPT = 40  # columns, beyond which BLAS forms a Hessian sooner


class AnyLoss(Bound):
    """A loss of one score or more. θ holds `width` coefficient vectors, each intercept first."""

    basis: Array  # row k says how much of θ's vector k goes into each score
    width: int
    spans: tuple[bool, ...]  # whether each vector has any coefficient but the intercept
    joint = False  # whether there is a score for each class
    shifts = False  # whether only the differences of the scores matter
    shift: Array | None = None  # a move of several scores, 1 in the first, that changes no loss
    sweeps = False  # whether its sums are those of its kernels' machine code

    @property
    def scalar(self) -> "Loss | None":
        """The loss itself if it has one score, for the methods that only such a loss needs."""
        return None

    def coefficients(self, theta: Array) -> Array:
        """One row for each score."""
        return theta.reshape(self.width, -1)

    def anchor(self, coefficients: Array) -> None:
        """Where there is a `shift`, move along it, in place, until the first intercept is 0."""
        if self.shift is not None:
            coefficients[..., 0] -= coefficients[..., :1, 0] * self.shift

    def against_first(self, coefficients: Array) -> tuple["AnyLoss", Array]:
        """The same model with no redundant score, and its coefficients."""
        return self, coefficients

    @abstractmethod
    def at(self, outputs: str, theta: Array, block: Block) -> tuple[Array, ...]:
        """The kernels `outputs` on a block."""

    @abstractmethod
    def derivatives(self, theta: Array, block: Block) -> tuple[Array, Array]:
        """Each row's slope and curvature in each score, unweighted, with rows on the last axis."""

    @abstractmethod
    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        """The block's cost and gradient, and its Hessian if asked."""

    def sweep(
        self, block: Block, with_hessian: bool, threads: Callable[[], int] | None = None
    ) -> Sweep | None:
        """The same as a function of θ, if one sweep of machine code can give them."""
        if not self.sweeps or (with_hessian and block.design.stride > _WIDEST_SWEPT):
            return None
        given = self.parameters, self.spans, self.targets(block.y), block
        return sweep_of(self.kernels, *given, with_hessian, threads)

    def swept(
        self,
        theta: Array,
        with_hessian: bool,
        block: Block,
        threads: Callable[[], int] | None = None,
    ) -> tuple | None:
        sweep = self.sweep(block, with_hessian, threads)
        return sweep(theta) if sweep else None

    def hessian(self, theta: Array, block: Block) -> tuple[Array]:
        return self.sums(theta, True, block)[2:]

    def coupling(self, theta: Array, block: Block) -> tuple[Array]:
        """The Hessian in the intercepts alone."""
        z = block.scores(self.coefficients(theta))
        return self.hessian(np.zeros(self.width), block.with_scores(z))

    def diagonal(self, theta: Array, block: Block) -> tuple[Array]:
        """The Hessian's diagonal, with any negative curvature turned up."""
        squares = block.design.squares(block.weighted(np.abs(self.derivatives(theta, block)[1])))
        return (np.square(self.basis).dot(np.atleast_2d(squares)).ravel(),)


class Variant(AnyLoss, Generic[How]):
    """Mixed into a kind of loss, to change some of its work. It shares all that `loss` holds."""

    def __init__(self, loss: AnyLoss, how: How, smooth: bool) -> None:
        vars(self).update(vars(loss))
        self.loss, self.how, self.smooth, self.sweeps = loss, how, smooth, False

    def __reduce__(self) -> tuple:
        return type(self), (self.loss, self.how, self.smooth)
