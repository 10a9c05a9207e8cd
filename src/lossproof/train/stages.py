"""Which models of the Hessian suit a problem's shape, cheapest first."""

import math
from functools import cache, partial

import numpy as np

from lossproof.runtime import Array
from lossproof.train.columns import gram
from lossproof.train.curvature import (
    POOR_PIVOT,
    Curvature,
    QuasiNewton,
    by_diagonal,
    by_factor,
    by_kronecker,
    cholesky,
    definite,
    is_poor,
)
from lossproof.train.descent import Stage
from lossproof.train.lasso import FactoredNewton, OrthantWise, ProximalNewton
from lossproof.train.losses import Softmax
from lossproof.train.problem import Iterate, Problem
from lossproof.train.subspaces import WorkingSet
from lossproof.train.whitening import hessian_factor

MAX_DENSE = 4000  # coefficients, for a dense Hessian
_SINGLE_PIVOT, _SINGLE_UNDERFLOW = 1e-4, 1e-25  # what float32 needs to keep three digits


def ladder(problem: Problem, probe: Problem | None, tolerance: float, tol: float) -> list[Stage]:
    """`probe` is a small sample, if one can stand for the rows. The last stage is the exact one."""
    penalty, fits = problem.penalty, problem.size <= MAX_DENSE
    stages = [exact(problem, min(tolerance, tol / 1000))] if fits else []
    if fits and (stages[0].passes < 8 or not any(penalty)):
        return stages
    n, p = problem.rows.shape
    if (
        penalty.l1 > penalty.l2 / 20
        and not problem.rows.is_sparse
        and n * problem.loss.width <= MAX_DENSE // 2
        and p > n
    ):
        return [working_set(problem, tolerance)]
    if problem.loss.width > 1 and penalty.l2 and not penalty.l1 and problem.stride < 1500:
        stages.insert(0, kronecker(probe or problem, problem, tolerance))
        if stages[0].passes < 6:
            return stages
    if probe is None or not fits:
        stages.insert(0, diagonal(problem, problem, tolerance, tol))
    return [diagonal(probe, problem, tolerance, tol), *stages] if probe else stages


def pass_time(problem: Problem) -> float:
    """Rough nanoseconds. Only ratios of these times matter."""
    rows, width = problem.rows, problem.loss.width
    per_entry = 2 * width if rows.is_sparse else 0.3 + 0.07 * width
    return 30_000 + rows.shape[0] * (per_entry * rows.entries_per_row + 7 * width)


def hessian_time(problem: Problem) -> float:
    width = problem.loss.width
    return width * (width + 1) / 2 * _gram_time(problem) + problem.size**3 / 100


def _gram_time(problem: Problem) -> float:
    n, entries = problem.rows.shape[0], problem.rows.entries_per_row
    if problem.rows.is_sparse:
        return 200_000 + n * entries * (20 + 5 * entries) + 10 * problem.stride**2
    return 4_000 + n * entries * (0.6 + 0.008 * entries)


def exact(problem: Problem, tolerance: float) -> Stage:
    passes = hessian_time(problem) / pass_time(problem)
    fused = passes < 1.5 or not problem.loss.smooth
    return Stage(_Dense(problem), 0 if fused else passes, tolerance, exact=True)


def sampled(sample: Problem, problem: Problem, tolerance: float) -> Stage:
    return Stage(_Dense(sample), hessian_time(sample) / pass_time(problem), tolerance)


def diagonal(probe: Problem, problem: Problem, tolerance: float, tol: float) -> Stage:
    """A diagonal can hide a narrow valley, so stop only on a proof, or far below `tolerance`."""

    model = QuasiNewton(np.copy, rescale=True)  # what it has learnt outlasts each diagonal

    def build(point: Iterate) -> Curvature:
        entries = probe.diagonal(point.theta)
        entries[problem.pinned] = 1
        if problem.l1 is not None:
            return OrthantWise(problem, entries, problem.l1)
        model.rest_on(by_diagonal(entries))
        return model

    passes = 2 * probe.rows.shape[0] / problem.rows.shape[0]
    if problem.penalty.l2 and problem.loss.convex:
        return Stage(build, passes, tolerance, partial(_ridge_bound, problem, tolerance / tol))
    if problem.l1 is not None:
        return Stage(build, passes, min(tolerance, tol / 100), partial(_lasso_bound, problem))
    return Stage(build, passes, min(tolerance, tol / 1000))


def kronecker(probe: Problem, problem: Problem, tolerance: float) -> Stage:
    """For several scores: as if every row had the mean Hessian. It needs only one Gram matrix."""
    gram_once = cache(partial(gram, problem.rows))

    def build(point: Iterate) -> Curvature:
        assert isinstance(probe.loss, Softmax)
        (coupling,) = probe.rows.sum(partial(probe.loss.coupling, point.theta))
        matrix, ridge = gram_once() / gram_once()[0, 0], problem.l2[: problem.stride].copy()
        if problem.pinned:  # the intercepts
            matrix[0] = matrix[:, 0] = 0
            ridge[0] = 1
        typical = coupling.diagonal().max() * matrix + np.diag(ridge)
        if problem.size <= MAX_DENSE and cholesky(typical, POOR_PIVOT) is None:
            return _Dense(problem)(point)
        return QuasiNewton(by_kronecker(coupling, matrix, ridge), rescale=True)

    factors = problem.loss.width * problem.stride**3 / 100
    return Stage(build, (_gram_time(problem) + factors) / pass_time(problem), tolerance / 4)


def working_set(problem: Problem, tolerance: float) -> Stage:
    def build(point: Iterate) -> Curvature:
        return WorkingSet(problem, problem.diagonal(point.theta))

    return Stage(build, math.inf, tolerance / 100)  # building it again would gain nothing


def _ridge_bound(problem: Problem, allowance: float, point: Iterate) -> float:
    """The L2 penalty's curvature alone limits what the weights can still gain."""
    weights = problem.steepest(point).reshape(-1, problem.stride)[:, 1:]
    return allowance * float(np.vdot(weights, weights)) / (2 * problem.penalty.l2)


def _lasso_bound(problem: Problem, point: Iterate) -> float:
    """An estimate of the same kind, from the parabola that touches the L1 penalty at ±θ."""
    assert problem.l1 is not None
    slope = problem.steepest(point)
    return float((slope**2 * np.abs(point.theta))[problem.l1 > 0].sum() / problem.penalty.l1 / 2)


class _Dense:
    """Builds on a full Hessian: in float32 while that has enough digits, in float64, or by QR."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.single = problem, not problem.rows.is_sparse

    def __call__(self, point: Iterate) -> Curvature:
        problem, hessian, factor = self.problem, point.hessian, None
        if hessian is None and self.single:
            hessian = problem.hessian(point.theta, np.float32)
            if hessian.diagonal().min() > _SINGLE_UNDERFLOW:
                factor = cholesky(hessian, _SINGLE_PIVOT)
            if factor is None:
                hessian, self.single = None, False
        if hessian is None:
            hessian = problem.hessian(point.theta)
        if problem.l1 is None:
            factor = _factor(hessian) if factor is None else factor
            factor = hessian_factor(problem, point.theta) if factor is None else factor
            return QuasiNewton(by_factor(factor))
        is_sound = factor is not None or cholesky(hessian, POOR_PIVOT) is not None
        if not is_sound and _factor(_in_use(problem, point, hessian)) is None:
            return FactoredNewton(hessian_factor(problem, point.theta), problem.l1)
        return ProximalNewton(hessian, problem.l1, problem.loss.convex)


def _factor(hessian: Array) -> Array | None:
    """The lower factor of the Hessian made definite, unless it has lost its digits."""
    factor = cholesky(hessian)
    factor = definite(hessian)[1] if factor is None else factor
    return None if is_poor(factor, hessian) else factor


def _in_use(problem: Problem, point: Iterate, hessian: Array) -> Array:
    """The Hessian in the columns that an L1 penalty lets move, summed over the classes.

    Softmax is flat along a shift of every class, which does no harm.
    """
    width, stride = problem.loss.width, problem.stride
    moving = np.abs([point.theta, problem.steepest(point)]).reshape(-1, stride).sum(axis=0) > 0
    moving[0] = True
    return hessian.reshape((width, stride) * 2).trace(axis1=0, axis2=2)[moving][:, moving]
