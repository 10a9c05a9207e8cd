"""Which models of the Hessian suit a problem's shape, cheapest first."""

from functools import partial

import numpy as np

from lossproof.train.curvature import (
    Model,
    QuasiNewton,
    by_diagonal,
    by_factor,
    by_matrix,
    cholesky,
)
from lossproof.train.descent import Stage
from lossproof.train.lasso import OrthantWise, ProximalNewton, steepest
from lossproof.train.objective import Objective, Point

MAX_DENSE = 4000  # coefficients, for a dense Hessian


def pass_time(objective: Objective) -> float:
    """Rough nanoseconds. Only ratios of these times matter."""
    rows, width = objective.rows, objective.loss.width
    per_entry = 2 * width if rows.is_sparse else 0.3 + 0.07 * width
    return 30_000 + rows.shape[0] * (per_entry * rows.entries_per_row + 7 * width)


def hessian_time(objective: Objective) -> float:
    rows, width, size = objective.rows, objective.loss.width, objective.size
    entries, grams = rows.entries_per_row, width * (width + 1) / 2
    if rows.is_sparse:
        one = 200_000 + rows.shape[0] * entries * (20 + 5 * entries) + 10 * objective.stride**2
    else:
        one = 4_000 + rows.shape[0] * entries * (0.6 + 0.008 * entries)
    return grams * one + size**3 / 100


def exact(objective: Objective, tolerance: float) -> Stage:
    passes = hessian_time(objective) / pass_time(objective)
    fused = passes < 1.5 or not objective.loss.smooth
    if not fused and objective.rows.shape[0] * objective.stride < 4096:
        tolerance *= 1e-4  # as close as Newton's method would get, since it costs so little
    return Stage(_Dense(objective), 0 if fused else passes, tolerance)


def sampled(sample: Objective, objective: Objective, tolerance: float) -> Stage:
    return Stage(_Dense(sample), hessian_time(sample) / pass_time(objective), tolerance)


def diagonal(probe: Objective, objective: Objective, tolerance: float, tol: float) -> Stage:
    """A diagonal can hide a narrow valley, so stop only on a proof, or far below `tolerance`."""

    def build(point: Point) -> Model:
        entries = probe.diagonal(point.theta)
        entries[objective.pinned] = 1
        if objective.l1 is not None:
            return OrthantWise(entries, objective.l1)
        return QuasiNewton(by_diagonal(entries), rescale=True)

    passes = 2 * probe.rows.shape[0] / objective.rows.shape[0]
    if objective.penalty.l2 and objective.loss.convex:
        return Stage(build, passes, tolerance, partial(_ridge_bound, objective, tolerance / tol))
    return Stage(build, passes, min(tolerance, tol / 1000))


def _ridge_bound(objective: Objective, allowance: float, point: Point) -> float:
    """The L2 penalty's curvature alone limits what the weights can still gain."""
    g = point.gradient
    if objective.l1 is not None:
        g = steepest(point.theta, g, objective.l1)
    weights = g.reshape(-1, objective.stride)[:, 1:]
    return allowance * float(np.vdot(weights, weights)) / (2 * objective.penalty.l2)


class _Dense:
    """Builds on a full Hessian: in float32, at twice the speed, while that is accurate enough."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.single = objective, not objective.rows.is_sparse

    def __call__(self, point: Point) -> Model:
        objective, hessian, factor = self.objective, point.hessian, None
        if hessian is None and self.single:
            hessian = objective.hessian(point.theta, np.float32)
            factor = (
                cholesky(hessian, least_pivot=1e-4) if hessian.diagonal().min() > 1e-25 else None
            )
            if factor is None:
                hessian, self.single = None, False
        if hessian is None:
            hessian = objective.hessian(point.theta)
        if objective.l1 is not None:
            return ProximalNewton(hessian, objective.l1)
        return QuasiNewton(by_matrix(hessian) if factor is None else by_factor(factor))
