"""What the two estimators share: settings, the fit and scores."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lossproof.errors import LossproofError
from lossproof.formula.arguments import Assume, Keywords, Let, Names, Written
from lossproof.loading import LossLike
from lossproof.runtime import Array
from lossproof.train import inputs, scoring
from lossproof.train.bound import Bound
from lossproof.train.choosing import Chosen, choose
from lossproof.train.errors import SeparationError
from lossproof.train.inputs import Features, Values
from lossproof.train.losses import Loss
from lossproof.train.rows import Data
from lossproof.train.scores import Columns, fit_scores, used_columns
from lossproof.train.several import ScoresLoss
from lossproof.train.solvers.descent import NotFinite
from lossproof.train.solvers.problem import Penalty
from lossproof.train.sums import AnyLoss
from lossproof.train.training import Progress, Settings, Solution

if TYPE_CHECKING:
    from lossproof.train.pairing import Lazy

SOLVERS = ("auto", "gradient_descent")
LEAST_C = 1e-300  # whose reciprocal is finite
_LEAST_TOL = 1e-14  # rounding hides any smaller gap


class LinearModel(BaseEstimator):
    loss: LossLike
    loss_params: Mapping[str, float] | None
    let: Let
    assume: Assume
    # Pickles from before these parameters find them here.
    scores: Names = None
    labels: Names = None
    prediction: "Written | None" = None
    density: bool = False
    columns: Columns = None
    C: float
    l1_ratio: float
    fit_intercept: bool
    solver: str
    learning_rate: float | None
    max_iter: int | None
    tol: float
    coef_: Array
    intercept_: Array | float
    identified_: NDArray[np.bool_]
    _loss: AnyLoss
    _unused: tuple[int, ...]  # places in θ that the model does not have
    _pinned: tuple[int, ...]  # and all that were not estimated

    @property
    def penalty(self) -> str | None:
        """The penalty's name in scikit-learn, from which `SelectFromModel` takes its threshold."""
        return None if np.inf == self.C else {0.0: "l2", 1.0: "l1"}.get(self.l1_ratio, "elasticnet")

    def predict_scores(self, X: Features, offset: Values = None) -> Array:
        """The scores Xw + b + offset: one a row, or a column for each score or class."""
        return self._scored(X, offset)

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        has_intercept = self.__dict__.pop("_has_intercept", None)  # only earlier releases kept it
        if has_intercept is not None and not state.get("_unused"):
            kept = np.append(has_intercept, self.identified_)
            self._pinned = tuple(np.flatnonzero(np.tile(~kept, self._loss.width)).tolist())
            self._unused = tuple(j for j in self._pinned if j % len(kept) == 0)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Self:
        if not hasattr(self, "coef_"):  # the full check takes longer than predicting a row
            check_is_fitted(self)
        return self

    def _chosen(self, classify: bool) -> Chosen:
        require("density", self.density, self.density in (False, True), "True or False")
        named = Keywords(
            scores=self.scores, labels=self.labels, prediction=self.prediction, density=self.density
        )
        return choose(self.loss, self.let, self.assume, self.loss_params, classify, **named)

    def _settings(self, progress: Progress | None, firth: bool = False) -> Settings:
        C, ratio, rate, steps = self.C, self.l1_ratio, self.learning_rate, self.max_iter
        require("C", C, _is_real(C) and C > LEAST_C, "positive, or np.inf for no penalty")
        require("l1_ratio", ratio, _is_real(ratio) and 0 <= ratio <= 1, "from 0 to 1")
        require("tol", self.tol, _is_real(self.tol) and 0 < self.tol < 1, "between 0 and 1")
        require("solver", self.solver, self.solver in SOLVERS, f"one of {SOLVERS}")
        require("fit_intercept", self.fit_intercept, self.fit_intercept in (0, 1), "True or False")
        if steps is not None:
            require("max_iter", steps, isinstance(steps, Integral) and steps > 0, "1 or more")
        if rate is not None:
            require("learning_rate", rate, _is_real(rate) and 0 < rate < math.inf, "positive")
            require("solver", self.solver, self.solver != "auto", f"{SOLVERS[1]!r} to use a rate")
        penalty = Penalty((1 - float(ratio)) / float(C), float(ratio) / float(C))
        intercept, tol = bool(self.fit_intercept), max(self.tol, _LEAST_TOL)
        return Settings(penalty, intercept, firth, self.solver, rate, steps, tol, progress)

    def _rows(
        self, loss: Bound, X: Features, y: Values, weight: Values, offset: Values, reset: bool
    ) -> Data:
        if y is None:
            name = type(self).__name__
            raise LossproofError(f"{name} requires y to be passed, but the target y is None.")
        if reset and hasattr(self, "coef_"):
            del self.coef_  # a fit that fails must not leave the last one half there
        y = inputs.in_label_order(loss.kernels.LABEL_NAMES, y)
        if inputs.is_dask(X, y, weight, offset):
            from lossproof.train import chunks

            return chunks.assemble(self, cast("Lazy", X), y, weight, offset, reset)
        return inputs.assemble(inputs.features(self, X, reset), y, weight, offset)

    def _numeric(self, rows: Data) -> Data:
        """With labels in the loss's domain, and any offset for each of its scores."""
        loss = self._loss
        rows = rows.map(partial(inputs.numeric, loss))
        return rows.map(partial(inputs.with_offsets, loss.basis.shape[1], loss.joint))

    def _fit_values(self, rows: Data, settings: Settings) -> list[Solution]:
        """For rows whose labels are numbers."""
        loss, names = self._loss, getattr(self, "feature_names_in_", None)
        assert isinstance(loss, Loss | ScoresLoss)
        used = used_columns(self.columns, loss.kernels.SCORE_NAMES, rows.shape[1], names)
        self._loss, solution = fit_scores(self._numeric(rows), loss, used, settings)
        return [solution]

    def _run(
        self, fit: Callable[[Data, Settings], list[Solution]], rows: Data, settings: Settings
    ) -> Self:
        """Fit, and keep the result. There are several solutions for classes against the rest."""
        names = getattr(self, "feature_names_in_", None)
        try:
            first, *others = solutions = fit(rows, settings)
        except SeparationError as error:
            raise error.named(names) from None
        except NotFinite:
            rows.each(partial(inputs.require_finite, names=names))
            raise
        self._penalised, self._firth = any(settings.penalty), settings.firth
        self._unused, self._pinned = first.unused, first.unused + first.dependent
        self.identified_, self.cost_history_ = np.ones(rows.shape[1], bool), first.history
        for place in first.dependent:
            self.identified_[place % (rows.shape[1] + 1) - 1] = False
        if others:
            length = max(len(each.history) for each in solutions)
            padded = [np.pad(s.history, (0, length - len(s.history)), "edge") for s in solutions]
            self.cost_history_ = np.sum(padded, axis=0)
        self.n_iter_ = len(self.cost_history_) - (settings.solver == "gradient_descent")
        self.optimum_ = "global" if self._loss.convex and not settings.firth else "local"
        if not all(solution.converged for solution in solutions):
            self.optimum_ = "not reached"
        theta = np.concatenate([solution.coefficients for solution in solutions])
        self.intercept_, self.coef_ = theta[:, 0].copy(), theta[:, 1:].copy()
        return self

    def _scored(
        self, X: Features, offset: Values, finish: Callable[[Array], NDArray] | None = None
    ) -> NDArray:
        """`finish` of the scores. It is lazy for a Dask X."""
        for_classes = not isinstance(self._fitted()._loss, ScoresLoss)
        score = partial(scoring.scored, self.coef_, self.intercept_, finish, for_classes)
        if inputs.is_dask(X):
            from lossproof.train import chunks

            return cast(NDArray, chunks.mapped(self, score, cast("Lazy", X), offset))
        return score(inputs.features(self, X, reset=False), offset)

    @np.errstate(all="ignore")
    def _measure(
        self, metric: Callable[..., float], X: Features, y: Values, weight: Values, offset: Values
    ) -> float:
        y = inputs.in_label_order(self._fitted()._loss.kernels.LABEL_NAMES, y)
        if inputs.is_dask(X, y, weight, offset):
            from lossproof.train import chunks

            y, predicted, weight = chunks.predictions(self, cast("Lazy", X), y, weight, offset)
        else:
            predicted = self.predict(X, offset)
        inputs.require_unmasked(y, "y")
        if self._loss.has_further_labels:
            y = np.asarray(y)[:, 0]
        return metric(
            y, predicted, sample_weight=inputs.vector(weight, len(predicted), "sample_weight")
        )


def _is_real(value: object) -> bool:
    return isinstance(value, (float, int, Real))  # in that order, since the last is slow


def require(name: str, value: object, holds: object, wanted: str) -> None:
    if not holds:
        raise LossproofError(f"{name} must be {wanted}, not {value!r}.")
