"""Which models of the Hessian suit a problem's shape, cheapest first."""

import math
from functools import cache, partial

import numpy as np

from lossproof.train.columns import gram
from lossproof.train.curvature import (
    Model,
    QuasiNewton,
    by_diagonal,
    by_factor,
    by_kronecker,
    by_matrix,
    cholesky,
)
from lossproof.train.descent import Stage
from lossproof.train.lasso import OrthantWise, ProximalNewton, steepest
from lossproof.train.losses import Softmax
from lossproof.train.objective import Objective, Point
from lossproof.train.wide import WorkingSet

MAX_DENSE = 4000  # coefficients, for a dense Hessian


def ladder(
    objective: Objective, probe: Objective | None, tolerance: float, tol: float
) -> list[Stage]:
    """`probe` is a small sample, if one can stand for the rows. The last stage is the exact one."""
    penalty, fits = objective.penalty, objective.size <= MAX_DENSE
    stages = [exact(objective, min(tolerance, tol / 1000))] if fits else []
    if fits and (stages[0].passes < 8 or not any(penalty)):
        return stages
    n, p = objective.rows.shape
    if (
        penalty.l1 > penalty.l2 / 20
        and not objective.rows.is_sparse
        and n * objective.loss.width <= MAX_DENSE // 2
        and p > n
    ):
        return [working_set(objective, tolerance)]
    if objective.loss.width > 1 and penalty.l2 and not penalty.l1 and objective.stride < 1500:
        stages.insert(0, kronecker(probe or objective, objective, tolerance))
        if stages[0].passes < 6:
            return stages
    if probe is None or not fits:
        stages.insert(0, diagonal(objective, objective, tolerance, tol))
    return [diagonal(probe, objective, tolerance, tol), *stages] if probe else stages


def pass_time(objective: Objective) -> float:
    """Rough nanoseconds. Only ratios of these times matter."""
    rows, width = objective.rows, objective.loss.width
    per_entry = 2 * width if rows.is_sparse else 0.3 + 0.07 * width
    return 30_000 + rows.shape[0] * (per_entry * rows.entries_per_row + 7 * width)


def hessian_time(objective: Objective) -> float:
    width = objective.loss.width
    return width * (width + 1) / 2 * _gram_time(objective) + objective.size**3 / 100


def _gram_time(objective: Objective) -> float:
    n, entries = objective.rows.shape[0], objective.rows.entries_per_row
    if objective.rows.is_sparse:
        return 200_000 + n * entries * (20 + 5 * entries) + 10 * objective.stride**2
    return 4_000 + n * entries * (0.6 + 0.008 * entries)


def exact(objective: Objective, tolerance: float) -> Stage:
    passes = hessian_time(objective) / pass_time(objective)
    fused = passes < 1.5 or not objective.loss.smooth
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
    if objective.l1 is not None:
        return Stage(build, passes, min(tolerance, tol / 100), partial(_lasso_bound, objective))
    return Stage(build, passes, min(tolerance, tol / 1000))


def kronecker(probe: Objective, objective: Objective, tolerance: float) -> Stage:
    """For several scores: as if every row had the mean Hessian. It needs only one Gram matrix."""
    gram_once = cache(partial(gram, objective.rows))

    def build(point: Point) -> Model:
        assert isinstance(probe.loss, Softmax)
        (coupling,) = probe.rows.sum(partial(probe.loss.coupling, point.theta))
        matrix, ridge = gram_once() / gram_once()[0, 0], objective.l2[: objective.stride].copy()
        if objective.pinned:  # the intercepts
            matrix[0] = matrix[:, 0] = 0
            ridge[0] = 1
        return QuasiNewton(by_kronecker(coupling, matrix, ridge), rescale=True)

    factors = objective.loss.width * objective.stride**3 / 100
    return Stage(build, (_gram_time(objective) + factors) / pass_time(objective), tolerance / 4)


def working_set(objective: Objective, tolerance: float) -> Stage:
    def build(point: Point) -> Model:
        return WorkingSet(objective, objective.diagonal(point.theta))

    return Stage(build, math.inf, tolerance / 100)  # building it again would gain nothing


def _ridge_bound(objective: Objective, allowance: float, point: Point) -> float:
    """The L2 penalty's curvature alone limits what the weights can still gain."""
    g = point.gradient
    if objective.l1 is not None:
        g = steepest(point.theta, g, objective.l1)
    weights = g.reshape(-1, objective.stride)[:, 1:]
    return allowance * float(np.vdot(weights, weights)) / (2 * objective.penalty.l2)


def _lasso_bound(objective: Objective, point: Point) -> float:
    """An estimate of the same kind, from the parabola that touches the L1 penalty at ±θ."""
    assert objective.l1 is not None
    slope = steepest(point.theta, point.gradient, objective.l1)
    return float(
        (slope**2 * np.abs(point.theta))[objective.l1 > 0].sum() / objective.penalty.l1 / 2
    )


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
            return ProximalNewton(hessian, objective.l1, objective.loss.convex)
        return QuasiNewton(by_matrix(hessian) if factor is None else by_factor(factor))
