"""Which models of the Hessian suit a problem's shape, cheapest first."""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from lossproof.runtime import Array
from lossproof.train.solvers.columns import gram
from lossproof.train.solvers.curvature import (
    POOR_PIVOT,
    Curvature,
    QuasiNewton,
    by_diagonal,
    by_factor,
    by_kronecker,
    cholesky,
    definite_factor,
    is_poor,
)
from lossproof.train.solvers.descent import Stage
from lossproof.train.solvers.lasso import FactoredNewton, OrthantWise, ProximalNewton
from lossproof.train.solvers.problem import Iterate, Problem
from lossproof.train.solvers.subspaces import WorkingSet
from lossproof.train.solvers.whitening import hessian_factor

MAX_DENSE = 4000  # coefficients, for a dense Hessian, which then takes 128 MB
_SINGLE_PIVOT, _SINGLE_UNDERFLOW = 1e-4, 1e-25  # what float32 needs to keep three digits

# How much closer than asked each model goes. The exact one gains digits cheaply, and the others
# may understate the gap, most of all a diagonal with no bound to check it.
EXACT_MARGIN = 1000
_UNBOUNDED_MARGIN, _LASSO_MARGIN, _KRONECKER_MARGIN = 1000, 100, 4

# These are tuned for speed. The first three are what a model costs, in passes.
_FUSED_PASSES = 1.5  # a Hessian this cheap comes along with every pass
CHEAP_PASSES = 8  # and one this cheap needs no other model before it
_CHEAP_KRONECKER_PASSES = 6
_MOST_KRONECKER_COLUMNS = 1500  # it holds a factor for each class
_MOST_RIDGE = 20  # times the L1 penalty, for few enough columns to be in use


class _Nanoseconds(NamedTuple):
    """A rough time that grows with some count. Only ratios of these times matter."""

    fixed: float
    each: float

    def at(self, count: float) -> float:
        return self.fixed + self.each * count


# Nanoseconds, first for Python's calls, which take as long whatever the size.
_PASS_CALLS, _GRAM_CALLS, _SPARSE_GRAM_CALLS = 30_000, 4_000, 200_000
_KERNEL = 7  # for each score of a row
_SPARSE_GRAM_CELL = 10
_CUBED_SIZE_A_NANOSECOND = 100  # in a Cholesky factorisation
# For each entry of X: in a pass, by the scores, and in a Gram matrix, by the entries of a row.
_PASS_ENTRY, _SPARSE_PASS_ENTRY = _Nanoseconds(0.3, 0.07), _Nanoseconds(0, 2)
_GRAM_ENTRY, _SPARSE_GRAM_ENTRY = _Nanoseconds(0.6, 0.008), _Nanoseconds(20, 5)


def ladder(problem: Problem, probe: Problem | None, tolerance: float, tol: float) -> list[Stage]:
    """`probe` is a small sample, if one can stand for the rows. The last stage is the exact one."""
    penalty, fits = problem.penalty, problem.size <= MAX_DENSE
    stages = [exact(problem, min(tolerance, tol / EXACT_MARGIN))] if fits else []
    if fits and (stages[0].passes < CHEAP_PASSES or not any(penalty)):
        return stages
    n, p = problem.rows.shape
    if (
        penalty.l1 > penalty.l2 / _MOST_RIDGE
        and not problem.rows.is_sparse
        and n * problem.loss.width <= MAX_DENSE // 2
        and p > n
    ):
        return [working_set(problem, tolerance)]
    is_ridge = penalty.l2 and not penalty.l1
    if problem.loss.joint and is_ridge and problem.stride < _MOST_KRONECKER_COLUMNS:
        stages.insert(0, kronecker(probe or problem, problem, tolerance))
        if stages[0].passes < _CHEAP_KRONECKER_PASSES:
            return stages
    if probe is None or not fits:
        stages.insert(0, diagonal(problem, problem, tolerance, tol))
    return [diagonal(probe, problem, tolerance, tol), *stages] if probe else stages


def _pass_time(problem: Problem) -> float:
    rows, width = problem.rows, problem.loss.width
    per_entry = (_SPARSE_PASS_ENTRY if rows.is_sparse else _PASS_ENTRY).at(width)
    return _PASS_CALLS + rows.shape[0] * (per_entry * rows.entries_per_row + _KERNEL * width)


def _hessian_time(problem: Problem) -> float:
    wide = max(sum(problem.loss.spans), 1)
    grams = wide * (wide + 1) / 2
    return grams * _gram_time(problem) + problem.size**3 / _CUBED_SIZE_A_NANOSECOND


def _gram_time(problem: Problem) -> float:
    n, entries = problem.rows.shape[0], problem.rows.entries_per_row
    if not problem.rows.is_sparse:
        return _GRAM_CALLS + n * entries * _GRAM_ENTRY.at(entries)
    products = n * entries * _SPARSE_GRAM_ENTRY.at(entries)
    return _SPARSE_GRAM_CALLS + products + _SPARSE_GRAM_CELL * problem.stride**2


def exact(problem: Problem, tolerance: float) -> Stage:
    passes = _hessian_time(problem) / _pass_time(problem)
    fused = passes < _FUSED_PASSES or not problem.loss.smooth
    return Stage(_FullHessian(problem), 0 if fused else passes, tolerance, exact=True)


def sampled(sample: Problem, problem: Problem, tolerance: float) -> Stage:
    return Stage(_FullHessian(sample), _hessian_time(sample) / _pass_time(problem), tolerance)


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
        bound = partial(_lasso_bound, problem)
        return Stage(build, passes, min(tolerance, tol / _LASSO_MARGIN), bound)
    return Stage(build, passes, min(tolerance, tol / _UNBOUNDED_MARGIN))


def kronecker(probe: Problem, problem: Problem, tolerance: float) -> Stage:
    """For several scores: as if every row had the mean Hessian. It needs only one Gram matrix."""
    gram_once = cache(partial(gram, problem.rows))

    def build(point: Iterate) -> Curvature:
        (coupling,) = probe.rows.sum(partial(probe.loss.coupling, point.theta))
        matrix, ridge = gram_once() / gram_once()[0, 0], problem.l2[: problem.stride].copy()
        if problem.pinned:  # the intercepts
            matrix[0] = matrix[:, 0] = 0
            ridge[0] = 1
        typical = coupling.diagonal().max() * matrix + np.diag(ridge)
        if problem.size <= MAX_DENSE and cholesky(typical, POOR_PIVOT) is None:
            return _FullHessian(problem)(point)
        return QuasiNewton(by_kronecker(coupling, matrix, ridge))

    factors = problem.loss.width * problem.stride**3 / _CUBED_SIZE_A_NANOSECOND
    passes = (_gram_time(problem) + factors) / _pass_time(problem)
    return Stage(build, passes, tolerance / _KRONECKER_MARGIN)


def working_set(problem: Problem, tolerance: float) -> Stage:
    def build(point: Iterate) -> Curvature:
        return WorkingSet(problem, problem.diagonal(point.theta))

    return Stage(build, math.inf, tolerance / _LASSO_MARGIN)  # building it again would gain nothing


def _ridge_bound(problem: Problem, allowance: float, point: Iterate) -> float:
    """The L2 penalty's curvature alone limits what the weights can still gain."""
    weights = problem.steepest(point).reshape(-1, problem.stride)[:, 1:]
    return allowance * float(np.vdot(weights, weights)) / (2 * problem.penalty.l2)


def _lasso_bound(problem: Problem, point: Iterate) -> float:
    """An estimate of the same kind, from the parabola that touches the L1 penalty at ±θ."""
    assert problem.l1 is not None
    slope = problem.steepest(point)
    return float((slope**2 * np.abs(point.theta))[problem.l1 > 0].sum() / problem.penalty.l1 / 2)


class _FullHessian:
    """Builds on a full Hessian: in float32 while that has enough digits, in float64, or by QR."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.single = problem, not problem.rows.is_sparse

    def __call__(self, point: Iterate) -> Curvature:
        problem, hessian, factor = self.problem, point.hessian, None
        if hessian is None and self.single:
            hessian = problem.hessian(point.theta, np.float32)
            if hessian.diagonal().min() > _SINGLE_UNDERFLOW:
                factor = cholesky(hessian, _SINGLE_PIVOT)
            if factor is None and hessian.dtype == np.float32:
                hessian, self.single = None, False
        if hessian is None:
            hessian = problem.hessian(point.theta)
        if problem.l1 is None:
            factor = _factor(hessian) if factor is None else factor
            factor = hessian_factor(problem, point.theta) if factor is None else factor
            return QuasiNewton(by_factor(factor))
        hessian = hessian.astype(np.float64, copy=False)
        is_sound = factor is not None or cholesky(hessian, POOR_PIVOT) is not None
        if not is_sound and _factor(_in_use(problem, point, hessian)) is None:
            return FactoredNewton(hessian_factor(problem, point.theta), problem.l1)
        return ProximalNewton(hessian, problem.l1, problem.loss.convex)


def _factor(hessian: Array) -> Array | None:
    """The lower factor of the Hessian made definite, unless it has lost its digits."""
    factor = definite_factor(hessian)
    return None if is_poor(factor, hessian) else factor


def _in_use(problem: Problem, point: Iterate, hessian: Array) -> Array:
    """The Hessian in the columns that an L1 penalty lets move, summed over the classes.

    Softmax is flat along a shift of every class, which does no harm.
    """
    width, stride = problem.loss.width, problem.stride
    moving = np.abs([point.theta, problem.steepest(point)]).reshape(-1, stride).sum(axis=0) > 0
    moving[0] = True
    return hessian.reshape((width, stride) * 2).trace(axis1=0, axis2=2)[moving][:, moving]
