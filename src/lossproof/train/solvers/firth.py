"""Firth's correction: the logistic cost less half the log-determinant of its Hessian."""

from functools import partial

import numpy as np

from lossproof.runtime import Array
from lossproof.train.losses import Loss
from lossproof.train.rows import Block
from lossproof.train.solvers.curvature import cholesky, is_poor
from lossproof.train.solvers.problem import Iterate, Problem
from lossproof.train.solvers.whitening import hessian_factor, inverse

_STEP = 1e-5  # of the central difference that gives the third derivative, to about 1e-10
_LEAST_PIVOT = 1e-6  # the gradient rests on the factor, and keeps ten digits above this


class Firth(Problem):
    loss: Loss

    def at(self, theta: Array, with_hessian: bool = False) -> Iterate:
        point = super().at(theta, with_hessian=True)
        assert point.hessian is not None
        factor = cholesky(point.hessian)
        if factor is None or is_poor(factor, point.hessian, _LEAST_PIVOT):
            factor = hessian_factor(self, theta)
        whitener = inverse(factor)
        whitener[:, self.pinned] = 0
        (correction,) = self.rows.sum(partial(_correction, self.loss, theta, whitener))
        correction[self.pinned] = 0
        cost = point.cost - np.log(np.abs(factor.diagonal())).sum()
        return Iterate(theta, cost, point.gradient - correction / 2, point.hessian)


def _correction(loss: Loss, theta: Array, whitener: Array, block: Block) -> tuple[Array]:
    """The gradient of log det H, which is Σ sᵢ l‴ᵢ (xᵢᵀH⁻¹xᵢ) xᵢ."""
    z, y = block.scores(theta), loss.targets(block.y)
    above, below = (loss.curvature(z + step, y) for step in (_STEP, -_STEP))
    leverage = np.square(block.design.scores(whitener)).sum(axis=0)
    return (block.design.pull(block.weighted((above - below) / (2 * _STEP) * leverage)),)
