"""From rows and a loss to the optimum, or to the reason why there is none."""

import functools
import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lossproof.loading import kernels_for
from lossproof.runtime import Array
from lossproof.train import threads
from lossproof.train.census import Census
from lossproof.train.errors import SeparationError
from lossproof.train.losses import Loss, Softmax
from lossproof.train.over_classes import ClassLoss
from lossproof.train.rows import Data, Frame, Rows, recentre
from lossproof.train.solvers import columns, failures, far_rows, pilots, stages, starts
from lossproof.train.solvers.descent import Descent, NotFinite, descend, gradient_descent
from lossproof.train.solvers.firth import Firth
from lossproof.train.solvers.problem import Iterate, Penalty, Problem
from lossproof.train.solvers.rounding import descend_rounded
from lossproof.train.solvers.runaway import flat_way, is_curved, refuse_runaway
from lossproof.train.solvers.saddles import is_clear_minimum, past_saddles
from lossproof.train.solvers.separation import refuse_separation, suggests_separation
from lossproof.train.solvers.smoothing import descend_softened
from lossproof.train.solvers.subspaces import row_space
from lossproof.train.sums import AnyLoss

Progress = Callable[[str], None]

_GRADIENT_STEPS = 1000
# Limits that only a failing fit should meet. The cheaper the model, the more steps it needs.
_NEWTON_STEPS, _QUASI_NEWTON_STEPS, _DIAGONAL_STEPS = 200, 2000, 20_000
_PATIENCE = 30, 90  # steps, after which an unpenalised fit is checked for separation
_GUIDE_TOL = 1e-4  # of a fit that only gives the start

_LARGE_MARGIN = 10  # times closer than `tol`, where passes are dear
_TINY_MARGIN = 1e4  # times closer again, as the last step of Newton's method would go
_USUAL_SHARE = 1e-4  # of `tol`, where passes are cheap or each coefficient counts
_FIRTH_SHARE = 1e-7  # less, since its Hessian lacks the correction's part
_RARE_ROWS = 1e4  # with more, the few rows of a rare column are ever less of the cost

# These are tuned for speed.
_TINY = 8192  # entries of X, for which further passes cost next to nothing
_UNTHREADED = 2**19  # products in a Hessian, below which BLAS starts no threads
_WIDE_SPARSE = 200  # columns
_WIDE_RATIO, _WIDE_COLUMNS = 1.5, 100  # beyond both, the rows' span is the cheaper space


class Settings(NamedTuple):
    penalty: Penalty
    intercept: bool
    firth: bool
    solver: str
    learning_rate: float | None
    max_iter: int | None
    tol: float
    progress: Progress | None
    unused: tuple[int, ...] | None = None  # places in θ, if not just the intercepts or none
    start: Array | None = None  # the intercepts, where the labels alone do not give them


class Solution(NamedTuple):
    coefficients: Array  # one row for each score, intercept first
    history: Array  # the mean cost at each iteration
    converged: bool
    unused: tuple[int, ...] = ()  # places in θ that the model does not have
    dependent: tuple[int, ...] = ()  # and those whose columns only repeat earlier ones


class Pilot(NamedTuple):
    """A fit to a sample, whose optimum is the start and whose Hessian guides the steps."""

    sample: Problem
    theta: Array


def fit(rows: Data, loss: AnyLoss, census: Census, settings: Settings) -> Solution:
    (n, p), (l2, l1) = rows.shape, settings.penalty
    is_small = n * (p * loss.width) ** 2 < _UNTHREADED
    with nullcontext() if is_small else threads.borrowed():
        wide = p > max(_WIDE_RATIO * n, _WIDE_COLUMNS) and n <= stages.MAX_DENSE
        ridge = l2 and not l1 and settings.solver == "auto"
        is_whole = (loss.joint or loss.scalar) and not any(settings.unused or ())
        if wide and ridge and is_whole and isinstance(rows, Rows) and not rows.is_sparse:
            return _fit_in_row_space(rows, loss, census, settings)
        return _Trainer(rows, loss, census, settings).solve()


def _fit_in_row_space(rows: Rows, loss: AnyLoss, census: Census, settings: Settings) -> Solution:
    X, widen = row_space(rows.X, settings.intercept)
    solution = _Trainer(replace(rows, X=X), loss, census, settings).solve()
    coefficients = widen(solution.coefficients)
    return solution._replace(coefficients=coefficients, unused=_unused(rows, loss, settings))


def _unused(rows: Data, loss: AnyLoss, settings: Settings) -> tuple[int, ...]:
    if settings.unused is not None:
        return settings.unused
    return () if settings.intercept else tuple(k * (rows.shape[1] + 1) for k in range(loss.width))


class _Trainer:
    def __init__(self, rows: Data, loss: AnyLoss, census: Census, settings: Settings) -> None:
        self.rows, self.loss, self.census, self.settings = rows, loss, census, settings
        self.plain = settings.solver == "gradient_descent"  # as in a textbook: X as it is given
        self.sample = None if self.plain or settings.firth else pilots.sample(rows, loss, census)
        self.survey = columns.survey(rows, settings.intercept and not self.plain, self.sample)
        self.penalised = any(settings.penalty)
        self.history: list[float] = []
        self.dependent: list[int] = []  # places in θ
        self.stride = rows.shape[1] + 1
        self.unused = _unused(rows, loss, settings)
        self.known = loss if isinstance(loss, Loss | Softmax) and settings.start is None else None
        self.problem = self._problem(self.survey.rows)
        self.dense = self.problem.size <= stages.MAX_DENSE
        self.may_diverge = not ((self.penalised and self.known) or settings.firth or self.plain)
        self.origin = np.zeros(self.problem.size)
        if settings.start is not None:
            self.origin[:: self.stride] = settings.start
        elif self.known and settings.intercept and not self.plain:
            self.origin[:: self.stride] = starts.intercept(self.survey, self.known, census)
        elif not settings.intercept and loss.scalar and not loss.scalar.low < 0 < loss.scalar.high:
            self.origin = starts.inside(self.survey, loss.scalar, census)

    def solve(self) -> Solution:
        self._refuse_constant_labels()
        result = self._gradient_descent() if self.plain else self._newton()
        if not (result.converged or self.plain):
            self._fall_short(result)
        if held := [j for j in (*self.unused, *self.dependent) if j or self.loss.shift is None]:
            result.theta[held] = 0  # a Hessian that was made definite leaks rounding into them
        coefficients = self.loss.coefficients(result.theta)
        recentre(coefficients, -self.survey.frame.centre)
        self.loss.anchor(coefficients)
        if self.loss.shifts:
            coefficients[:, 0] -= coefficients[:, 0].mean()
        history = np.array(self.history) / self.census.weight
        return Solution(coefficients, history, result.converged, self.unused, (*self.dependent,))

    def _problem(self, rows: Data) -> Problem:
        loss, pinned = self.loss, sorted([*self.unused, *self.dependent])
        if loss.shifts and self.settings.penalty.l1 and not self.plain:
            pinned = pinned or [0]  # one intercept is redundant
        kind = Firth if self.settings.firth else Problem
        return kind(rows, loss, self.settings.penalty, pinned)

    def _watch(self, point: Iterate) -> None:
        if not self.history:
            self.first = point
        self.history.append(point.cost)
        if self.settings.progress:
            cost = point.cost / self.census.weight
            self.settings.progress(f"Iteration {len(self.history)}: cost {cost:.10g}")
        if len(self.history) in _PATIENCE:
            self._refuse_separation(point)

    def _gradient_descent(self) -> Descent:
        rate, steps = self.settings.learning_rate, self.settings.max_iter or _GRADIENT_STEPS
        rate = rate and rate / self.census.weight  # the rate is for the mean cost
        return gradient_descent(self.problem, self.origin, rate, steps, self._watch)

    def _newton(self) -> Descent:
        scalar = self.loss.scalar
        if scalar and self.known and not scalar.convex and scalar.is_of_residual:
            self._start_near_the_median()
        pilot = self._pilot()
        gram = None if pilot or self.penalised or not self.dense else self._pin_dependent()
        result = self._minimise(self.origin, pilot)
        if self.settings.firth and result.converged:  # a far row makes a second minimum
            other = self._descend_past_far_rows(self.origin)
            if other and other.converged and other.last.cost < result.last.cost:
                result = other
        if not (self.loss.convex or (pilot and is_clear_minimum(pilot.sample, result.theta))):
            result = past_saddles(self.problem, result, self._minimise)
        may_diverge = self.may_diverge and not (pilot and result.converged)
        if may_diverge and (not self.known or self._suspect(self.problem, result, gram)):
            self._refuse_separation(result.last)
        return result

    def _minimise(self, origin: Array, pilot: Pilot | None = None) -> Descent:
        settings, scalar, result = self.settings, self.loss.scalar, None
        if pilot:
            with suppress(NotFinite):  # a row outside the sample may overflow, or be far off
                result = self._descend(pilot.theta, pilot.sample)
        if self.loss.smooth and not (result and self._is_final(result)):
            result = self._descend(origin)
        if result and self.problem.needed_qr and settings.intercept and self._steps_left(1):
            origin, theta = self._centre_on_a_heavy_row(origin, result.theta)
            result = result if theta is result.theta else self._descend(theta)
        if result and not self._is_final(result):
            self._refuse_separation(result.last)
            failures.refuse_unbounded(self.problem, result.last)
            with suppress(NotFinite):
                result = self._descend_past_far_rows(origin) or result
        if result and (self._is_final(result) or not scalar or settings.firth):
            return result
        if isinstance(self.loss, ClassLoss):
            return descend_rounded(self.problem, self.loss, origin, settings.tol, self._watch)
        # At the scale of the data, a smooth loss may be as good as kinked: Huber's, on large y.
        steps, rows = self._steps_left(_DIAGONAL_STEPS), self.survey.glimpsed()
        return descend_softened(self.problem, rows, origin, settings.tol, steps, self._watch)

    def _centre_on_a_heavy_row(self, origin: Array, theta: Array) -> tuple[Array, Array]:
        """At the centre, its rounding touches the intercept alone. Gives both points anew."""
        row = far_rows.heavy(self.problem, theta, self.survey.glimpsed())
        if row is None:
            return origin, theta
        frame = Frame(self.survey.frame.centre + row, distant=True)
        points = np.array([origin, theta]).reshape(-1, self.problem.stride)
        recentre(points, row)
        problem = self._problem(columns.framed(self.rows, frame))
        if not math.isfinite(problem.at(points.reshape(2, -1)[1]).cost):
            return origin, theta  # rounding has carried a score over the edge of its range
        self.survey = columns.Survey(problem.rows, None, frame, self.survey.glimpse)
        self.problem, (origin, theta) = problem, points.reshape(2, -1)
        return origin, theta

    def _descend_past_far_rows(self, origin: Array) -> Descent | None:
        """A far row can hide all the others from Newton's method, so start from their optimum."""
        others, tol = self._problem(far_rows.without(self.survey.rows)), self.settings.tol
        if others.at(origin).cost == self.problem.at(origin).cost:
            return None
        result = descend(others, origin, stages.ladder(others, None, tol, tol), _NEWTON_STEPS)
        return self._descend(result.theta)

    def _steps_left(self, default: int) -> int:
        return self.settings.max_iter - len(self.history) if self.settings.max_iter else default

    def _is_final(self, result: Descent) -> bool:
        return result.converged or not self._steps_left(1)

    def _start_near_the_median(self) -> None:
        """A bounded loss of the residual is flat far from the data, so a convex one leads in."""
        guide = Loss(kernels_for("log_cosh"), {})
        settings = self.settings._replace(tol=_GUIDE_TOL, max_iter=None, progress=None)
        theta = _Trainer(self.rows, guide, self.census, settings).solve().coefficients[0]
        recentre(theta, self.survey.frame.centre)
        plain, guided = self.problem.at(self.origin), self.problem.at(theta)
        if guided.cost <= plain.cost + self.problem.noise(plain):
            self.origin = theta

    def _descend(self, theta: Array, sample: Problem | None = None) -> Descent:
        problem, tolerance, survey = self.problem, self._tolerance(), self.survey
        if sample:
            closer = min(tolerance, self.settings.tol / stages.EXACT_MARGIN)
            ladder = [stages.sampled(sample, problem, tolerance), stages.exact(problem, closer)]
        elif self.settings.firth:  # every pass brings a Hessian, but not that of the correction
            ladder = [stages.exact(problem, tolerance)._replace(passes=1)]
        else:
            usable = survey.probe and (survey.probe.is_sparse or not survey.rare)
            probe = self._probe() if usable else None
            ladder = stages.ladder(problem, probe, tolerance, self.settings.tol)
        if survey.probe and not survey.rare:
            ladder[:-1] = [stage._replace(witness=self._probe()) for stage in ladder[:-1]]
        if math.prod(problem.rows.shape) < _TINY:
            closer = tolerance / _TINY_MARGIN
            ladder = [s._replace(tolerance=closer) if s.passes else s for s in ladder]
        is_newton = ladder[0].passes <= stages.CHEAP_PASSES and not ladder[1:]
        steps = _NEWTON_STEPS if is_newton else _QUASI_NEWTON_STEPS
        steps = self._steps_left(steps if self.dense else _DIAGONAL_STEPS)
        return descend(problem, theta, ladder, steps, self._watch)

    def _tolerance(self) -> float:
        """The relative gap to aim for, which is some way below `tol`."""
        tol, survey = self.settings.tol, self.survey
        if self.settings.firth:
            return tol * _FIRTH_SHARE
        wide = self.problem.stride > _WIDE_SPARSE and self.problem.rows.is_sparse
        if self.penalised and (wide or not self.dense or (survey.probe and not survey.rare)):
            return tol / _LARGE_MARGIN
        rarity = min(1, _RARE_ROWS / self.problem.rows.shape[0]) if survey.rare else 1
        return tol * _USUAL_SHARE * rarity

    def _pilot(self) -> Pilot | None:
        if self.sample is None:
            return None
        rows = self.sample.framed(self.survey.frame)
        sample = self._problem(rows)
        gram = None if self.penalised else columns.gram(rows)
        if gram is not None and not columns.independent(gram, self.settings.intercept):
            return None
        result = pilots.fit(sample, self.survey, self.origin, self._problem)
        # A sample with an optimum proves that all the rows have one.
        if not result.converged:
            return None
        if not self.known and flat_way(sample, result.last, self.origin) is not None:
            return None
        if self.known and gram is not None and self._suspect(sample, result, gram):
            return None
        return Pilot(sample, result.theta)

    def _pin_dependent(self) -> Array:
        gram = columns.gram(self.survey.rows)
        if not np.isfinite(gram.diagonal()).all():
            raise NotFinite("The squares of the features overflow. Keep them below about 1e150.")
        if not columns.independent(gram, self.settings.intercept):
            among = functools.cache(functools.partial(columns.dependent, self.survey))
            absent = set(self.unused) - ({0} if self.settings.intercept else set())
            for start in range(0, self.problem.size, self.stride):
                used = tuple(j for j in range(self.stride) if start + j not in absent)
                self.dependent += [start + j for j in among(used)]
            self.origin[self.dependent] = 0
            self.problem = self._problem(self.survey.rows)
        return gram

    def _suspect(self, problem: Problem, result: Descent, gram: Array | None) -> bool:
        if problem is self.problem and self.first.hessian is not None and self.loss.convex:
            return suggests_separation(problem, result, gram, self.first.hessian[0, 0])
        probe = self._probe() if self.survey.probe else problem
        return suggests_separation(problem, result, gram, probe.diagonal(self.origin)[0])

    def _probe(self) -> Problem:
        assert self.survey.probe is not None
        return self._problem(self.survey.probe)

    def _refuse_separation(self, point: Iterate) -> None:
        if self.may_diverge and self.known:
            self.may_diverge = False
            refuse_separation(self.problem, self.known, self.survey.frame, point.theta)
        elif self.may_diverge and not is_curved(self.first, point):
            refuse_runaway(self.problem, point, self.origin, self.loss.kernels.SCORE_NAMES)

    def _refuse_constant_labels(self) -> None:
        """No penalty holds the intercept back, as when every count is zero."""
        ends, scalar = self.census.ends, self.loss.scalar
        if ends is None or not (scalar and self.known and self.settings.intercept) or self.plain:
            return
        directions = scalar.escapes(ends)
        if directions[0] == directions[1] != 0:
            raise SeparationError(())

    def _fall_short(self, result: Descent) -> None:
        message = f"The fit stopped short of an optimum after {len(self.history)} iterations."
        if not self._steps_left(1):
            warnings.warn(f"{message} Raise max_iter.", ConvergenceWarning, stacklevel=5)
            return
        failures.refuse_unbounded(self.problem, result.last)
        raise failures.explained(self.problem, result.last, message)
