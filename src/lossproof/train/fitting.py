"""From rows and a loss to the optimum, or to the reason why there is none."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lossproof.runtime import Array
from lossproof.train import columns, stages, threads
from lossproof.train.curvature import cholesky
from lossproof.train.descent import Descent, NotFinite, Stage, descend, gradient_descent
from lossproof.train.errors import ConvergenceError, SeparationError
from lossproof.train.firth import Firth
from lossproof.train.inputs import Census
from lossproof.train.losses import AnyLoss, Loss, Softmax
from lossproof.train.objective import Objective, Penalty, Point
from lossproof.train.rows import SMALL, Block, Data, Rows
from lossproof.train.separation import refuse_separation
from lossproof.train.smoothing import descend_smoothed

_GRADIENT_STEPS = 1000
_NEWTON_STEPS = 200
_DIAGONAL_STEPS = 20_000
_PATIENCE = 30  # steps, after which an unpenalised fit is checked for separation
_SAMPLE_ENTRIES = 2**25
_COLLAPSED = 1e-3  # of the curvature at the start


class Settings(NamedTuple):
    penalty: Penalty
    intercept: bool
    firth: bool
    solver: str
    learning_rate: float | None
    max_iter: int | None
    tol: float
    progress: Callable[[str], None] | None


class Solution(NamedTuple):
    coefficients: Array  # one row for each score, intercept first
    identified: Any  # for each column
    history: Array  # the mean cost at each iteration
    converged: bool


def fit(rows: Data, loss: AnyLoss, census: Census, settings: Settings) -> Solution:
    tiny = rows.shape[0] * (rows.shape[1] * loss.width) ** 2 < 2**18  # BLAS starts no threads
    with nullcontext() if tiny else threads.borrowed(), np.errstate(all="ignore"):
        return _Fit(rows, loss, census, settings).solve()


class _Fit:
    def __init__(self, rows: Data, loss: AnyLoss, census: Census, settings: Settings) -> None:
        self.loss, self.census, self.settings = loss, census, settings
        self.plain = settings.solver == "gradient_descent"  # as in a textbook: X as it is given
        self.sample = None if self.plain or settings.firth else _sample(rows, loss, census)
        self.survey = columns.survey(rows, settings.intercept and not self.plain, self.sample)
        self.penalised = any(settings.penalty)
        self.history: list[float] = []
        self.dependent: list[int] = []
        self.objective = self._objective(self.survey.rows)
        self.dense = self.objective.size <= stages.MAX_DENSE
        self.may_diverge = not (self.penalised or settings.firth or self.plain)
        self.origin = np.zeros(self.objective.size)
        if settings.intercept and not self.plain:
            self.origin[:: self.objective.stride] = loss.intercept(census.level) - census.offset
        elif not settings.intercept and isinstance(loss, Loss) and not loss.low < 0 < loss.high:
            self.origin = self._inside(loss)

    def solve(self) -> Solution:
        self._refuse_constant_labels()
        result = self._gradient_descent() if self.plain else self._newton()
        if not result.converged:
            self._fall_short()
        coefficients = self.loss.coefficients(result.theta)
        coefficients[:, 0] -= coefficients[:, 1:].dot(self.survey.frame.centre)
        if isinstance(self.loss, Softmax):
            coefficients[:, 0] -= coefficients[:, 0].mean()
        identified = np.ones(self.objective.stride, bool)
        identified[self.dependent] = False
        history = np.array(self.history) / self.census.weight
        return Solution(coefficients, identified[1:], history, result.converged)

    def _objective(self, rows: Data) -> Objective:
        stride, loss = rows.shape[1] + 1, self.loss
        held = self.dependent if self.settings.intercept else [0, *self.dependent]
        pinned = [k * stride + j for k in range(loss.width) for j in held]
        if isinstance(loss, Softmax) and self.settings.penalty.l1 and not self.plain:
            pinned = pinned or [0]  # one intercept is redundant
        kind = Firth if self.settings.firth else Objective
        return kind(rows, loss, self.settings.penalty, pinned)

    def _inside(self, loss: Loss) -> Array:
        """A start for scores that cannot be zero: the weights nearest to a constant score."""
        gram = columns.gram(self.survey.rows)
        weights = np.linalg.lstsq(np.nan_to_num(gram[1:, 1:]), gram[1:, 0])[0]
        return np.append(0.0, weights * loss.intercept(self.census.level))

    def _watch(self, point: Point) -> None:
        self.history.append(point.cost)
        if self.settings.progress:
            cost = point.cost / self.census.weight
            self.settings.progress(f"Iteration {len(self.history)}: cost {cost:.10g}")
        if len(self.history) == _PATIENCE:
            self._refuse_separation(point.theta)

    def _gradient_descent(self) -> Descent:
        rate, steps = self.settings.learning_rate, self.settings.max_iter or _GRADIENT_STEPS
        rate = rate and rate / self.census.weight  # the rate is for the mean cost
        return gradient_descent(self.objective, self.origin, rate, steps, self._watch)

    def _newton(self) -> Descent:
        pilot = self._pilot()
        gram = None if pilot or self.penalised or not self.dense else self._pin_dependent()
        steps = self.settings.max_iter or _DIAGONAL_STEPS
        if self.loss.smooth:
            result = self._descend(pilot)
        else:
            result = Descent(self.origin, False, None)  # type: ignore[arg-type]
        stalled = not result.converged and len(self.history) < steps
        if stalled and isinstance(self.loss, Loss) and not self.settings.firth:
            if self.history:
                self._refuse_separation(result.theta)
            steps -= len(self.history)
            tol = self.settings.tol
            result = descend_smoothed(self.objective, self.origin, tol, steps, self._watch)
        if self.may_diverge and not (pilot and result.converged):
            if not result.converged or self._collapsed(self.objective, result, gram):
                self._refuse_separation(result.theta)
        return result

    def _descend(self, pilot: tuple[Objective, Array] | None) -> Descent:
        ladder = self._ladder(self.objective, self._tolerance(), pilot and pilot[0])
        cheap = len(ladder) > 1 or not self.dense
        steps = self.settings.max_iter or (_DIAGONAL_STEPS if not self.dense else 0)
        steps = steps or _NEWTON_STEPS * (10 if cheap else 1)
        try:
            theta = pilot[1] if pilot else self.origin
            return descend(self.objective, theta, ladder, steps, self._watch)
        except NotFinite:
            if not pilot:
                raise
            return self._descend(None)  # a row outside the sample overflows

    def _tolerance(self) -> float:
        """A margin below `tol`: wide where passes are cheap or the coefficients themselves count."""
        tol, n = self.settings.tol, self.objective.rows.shape[0]
        if self.settings.firth:
            return tol * 1e-9
        if self.penalised and not self.dense:
            return tol / 20
        if self.penalised and self.survey.probe and not self.survey.rare:
            return tol / 20
        if self.penalised and self.objective.rows.is_sparse and self.objective.size > 200:
            return tol / 20
        return tol * 1e-4 * (min(1, 1e4 / n) if self.survey.rare else 1)

    def _ladder(
        self, objective: Objective, tolerance: float, sample: Objective | None = None
    ) -> list[Stage]:
        exact = stages.exact(objective, tolerance)
        if self.settings.firth:
            return [exact._replace(passes=1)]
        if sample:
            return [stages.sampled(sample, objective, tolerance), exact]
        if self.dense and (exact.passes < 8 or not self.penalised):
            return [exact]
        probe = self.survey.probe
        cheap = self._objective(probe) if probe and not self.survey.rare else objective
        diagonal = stages.diagonal(cheap, objective, tolerance, self.settings.tol)
        return [diagonal, exact] if self.dense else [diagonal]

    def _pilot(self) -> tuple[Objective, Array] | None:
        """A fit to a sample, whose optimum is the start and whose Hessian guides the steps."""
        if self.sample is None or (self.survey.rare and not self.penalised):
            return None
        rows = self.sample.framed(self.survey.frame)
        sample = self._objective(rows)
        gram = None if self.penalised else columns.gram(rows)
        if gram is not None and columns.dependent(gram, self.settings.intercept):
            return None
        tolerance = 1e-2 * sample.size / rows.shape[0] if self.penalised else 1e-10
        ladder = [stages.exact(sample, tolerance)]
        result = descend(sample, self.origin, ladder, _PATIENCE, lambda point: None)
        # A sample with an optimum proves that all the rows have one.
        if not result.converged or (gram is not None and self._collapsed(sample, result, gram)):
            return None
        return sample, result.theta

    def _pin_dependent(self) -> Array:
        gram = columns.gram(self.survey.rows)
        if not np.isfinite(gram.diagonal()).all():
            raise NotFinite("X is too large: its squares overflow. Rescale the columns.")
        self.dependent = columns.dependent(gram, self.settings.intercept)
        if self.dependent:
            self.objective = self._objective(self.survey.rows)
        return gram

    def _collapsed(self, objective: Objective, result: Descent, gram: Array | None) -> bool:
        """Whether the cost has gone flat in some direction, as it does under separation."""
        if gram is None:
            return objective.rows.sum(_Flat(self.loss, result.theta))[0] > 0
        hessian = result.last.hessian
        hessian = objective.hessian(result.theta) if hessian is None else hessian
        diagonal = (objective if self.survey.probe is None else self._probe()).diagonal(self.origin)
        usual = max(diagonal[0], hessian[0, 0]) / gram[0, 0]
        least = _COLLAPSED * usual * np.kron(np.eye(self.loss.width), gram)
        return cholesky(objective.completed(hessian - least)) is None

    def _probe(self) -> Objective:
        assert self.survey.probe is not None
        return self._objective(self.survey.probe)

    def _refuse_separation(self, theta: Array) -> None:
        if self.may_diverge:
            self.may_diverge = False
            refuse_separation(self.objective, self.survey.frame, theta)

    def _refuse_constant_labels(self) -> None:
        """No penalty holds the intercept back, as when every count is zero."""
        ends, loss = self.census.ends, self.loss
        if ends is None or not isinstance(loss, Loss) or self.plain or not self.settings.intercept:
            return
        if ends[0] == ends[1] or abs(self.origin[0]) >= 16:
            directions = loss.escapes(ends)
            if directions[0] == directions[1] != 0:
                raise SeparationError(())

    def _fall_short(self) -> None:
        if self.plain:
            return
        message = f"The fit stopped short of an optimum after {len(self.history)} iterations."
        if self.settings.max_iter and len(self.history) >= self.settings.max_iter:
            warnings.warn(f"{message} Raise max_iter.", ConvergenceWarning, stacklevel=5)
        else:
            raise ConvergenceError(
                f"{message} The loss may have no minimum on these data. Try a smaller C."
            )


PILOT = 100


def _sample(rows: Data, loss: AnyLoss, census: Census) -> Rows | None:
    """Rows for a pilot fit, where a small share of them is enough to model the Hessian."""
    n, p = rows.shape
    size = loss.width * (p + 1)
    count = min(max(PILOT * size, 4000), n / 6, _SAMPLE_ENTRIES / p)
    if n * p <= SMALL or count < 25 * size or rows.is_sparse or not loss.smooth:
        return None
    if census.counts is None:
        return rows.sample(count / n)
    least = count / 4 / len(census.counts)  # so that a rare class is kept whole
    return rows.sample(np.clip(least / census.counts, count / n, 1))


class _Flat(NamedTuple):
    """Counts the rows whose slope has all but vanished."""

    loss: AnyLoss
    theta: Array

    def __call__(self, block: Block) -> tuple[int]:
        return (int((np.abs(self.loss.at("value_gradient", self.theta, block)[1]) < 1e-5).sum()),)
