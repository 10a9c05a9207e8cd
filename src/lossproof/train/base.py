"""What the two estimators share: settings, the fit, scores and the summary."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lossproof.errors import LossproofError
from lossproof.formula.arguments import Assume, Keywords, Let, Names, Written
from lossproof.loading import LossLike
from lossproof.runtime import Array
from lossproof.train import inputs, intervals, scoring, threads
from lossproof.train.choosing import Chosen, choose
from lossproof.train.clusters import numbered
from lossproof.train.descent import NotFinite
from lossproof.train.designs import Indices
from lossproof.train.errors import InferenceError, SeparationError
from lossproof.train.inference import ERRORS, Fitted, Inference
from lossproof.train.inputs import Features, Values
from lossproof.train.losses import AnyLoss, Loss
from lossproof.train.problem import Penalty
from lossproof.train.rows import Data
from lossproof.train.scores import Columns, fit_scores, used_columns
from lossproof.train.several import ScoresLoss
from lossproof.train.training import Progress, Settings, Solution
from lossproof.train.weights import Weights

if TYPE_CHECKING:
    import pandas as pd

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
    _pinned: tuple[int, ...] = ()
    _unused: tuple[int, ...] = ()
    C: float
    l1_ratio: float
    fit_intercept: bool
    solver: str
    learning_rate: float | None
    max_iter: int | None
    tol: float
    coef_: Array
    intercept_: Array | float
    _loss: AnyLoss

    @property
    def penalty(self) -> str | None:
        """The penalty's name in scikit-learn, from which `SelectFromModel` takes its threshold."""
        return None if np.inf == self.C else {0.0: "l2", 1.0: "l1"}.get(self.l1_ratio, "elasticnet")

    def predict_scores(self, X: Features, offset: Values = None) -> Array:
        """The scores Xw + b + offset: one a row, or a column for each score or class."""
        return self._scored(X, offset)

    def summary(
        self,
        X: Features,
        y: Values,
        sample_weight: Values = None,
        offset: Values = None,
        *,
        errors: str | None = None,
        clusters: Values = None,
        level: float = 0.95,
    ) -> "pd.DataFrame":
        """The coefficient table of an unpenalised fit, from the data that it was fitted to.

        The columns are estimate, std_error, z, p_value, lower and upper, and the intercept comes
        first. `errors` is "observed", "expected" or "robust". By default it is "observed" for a
        likelihood whose variance the data bear out, and otherwise "robust". Whole weights repeat
        their rows, and any others are sampling weights. `clusters` names each row's group, where
        only groups are independent. `attrs` says which errors these are, and for a likelihood
        holds its logarithm, the AIC and the deviances.
        """
        _require_level(level)
        self._require_errors(errors, clusters)
        with self._inference(X, y, sample_weight, offset, clusters) as (inference, codes):
            return inference.table(errors, codes, level, self._index())

    def covariance(
        self,
        X: Features,
        y: Values,
        sample_weight: Values = None,
        offset: Values = None,
        *,
        errors: str | None = None,
        clusters: Values = None,
    ) -> "pd.DataFrame":
        """The covariance of the estimates, for the same arguments as `summary`."""
        self._require_errors(errors, clusters)
        with self._inference(X, y, sample_weight, offset, clusters) as (inference, codes):
            return inference.covariance(errors, codes, self._index())

    def predict_interval(
        self, X: Features, covariance: "pd.DataFrame", offset: Values = None, *, level: float = 0.95
    ) -> "pd.DataFrame":
        """Each row's prediction, with the lower and upper end of its confidence interval.

        `covariance` is what that method gave. For two classes the prediction is the second's
        probability. The interval is for the prediction itself, not for a new label.
        """
        import pandas as pd

        _require_level(level)
        loss, index = self._fitted()._loss, self._index()
        if not isinstance(loss, Loss | ScoresLoss) or len(getattr(self, "classes_", ())) > 2:
            raise InferenceError("There are intervals for two classes, but not for more.")
        if not (isinstance(covariance, pd.DataFrame) and covariance.index.equals(index)):
            raise LossproofError("Pass what this model's `covariance` gave for its training data.")
        size = loss.width * (self.n_features_in_ + 1)
        shown = np.delete(np.arange(size), self._unused or [0] * (not self._has_intercept))
        whole, lost = np.zeros((size, size)), np.isnan(covariance.to_numpy().diagonal())
        if (lost & ~np.isin(shown, self._held)).any():
            raise InferenceError("A coefficient has no standard error, so there are no intervals.")
        whole[np.ix_(shown, shown)] = np.nan_to_num(covariance)
        rows = inputs.features(self, X, reset=False)
        z, predict = self.predict_scores(X, offset), self._expected
        reach = special.stdtrit(covariance.attrs.get("degrees_of_freedom", np.inf), (1 + level) / 2)
        found = intervals.ends(
            predict, z, intervals.score_covariances(rows, whole, loss.width), reach
        )
        columns = {"prediction": predict(z), "lower": found[0], "upper": found[1]}
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    def log_likelihood(
        self, X: Features, y: Values, sample_weight: Values = None, offset: Values = None
    ) -> float:
        """The log-likelihood of these rows, constants included, where the loss is one."""
        check_is_fitted(self)
        with self._inference(X, y, sample_weight, offset, weigh_classes=False) as (inference, _):
            return inference.goodness.log_likelihood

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
        _require("density", self.density, self.density in (False, True), "True or False")
        named = Keywords(
            scores=self.scores, labels=self.labels, prediction=self.prediction, density=self.density
        )
        return choose(self.loss, self.let, self.assume, self.loss_params, classify, **named)

    def _settings(self, progress: Progress | None, firth: bool = False) -> Settings:
        C, ratio, rate, steps = self.C, self.l1_ratio, self.learning_rate, self.max_iter
        _require("C", C, _is_real(C) and C > LEAST_C, "positive, or np.inf for no penalty")
        _require("l1_ratio", ratio, _is_real(ratio) and 0 <= ratio <= 1, "from 0 to 1")
        _require("tol", self.tol, _is_real(self.tol) and 0 < self.tol < 1, "between 0 and 1")
        _require("solver", self.solver, self.solver in SOLVERS, f"one of {SOLVERS}")
        _require("fit_intercept", self.fit_intercept, self.fit_intercept in (0, 1), "True or False")
        if steps is not None:
            _require("max_iter", steps, isinstance(steps, Integral) and steps > 0, "1 or more")
        if rate is not None:
            _require("learning_rate", rate, _is_real(rate) and 0 < rate < math.inf, "positive")
            _require("solver", self.solver, self.solver != "auto", f"{SOLVERS[1]!r} to use a rate")
        penalty = Penalty((1 - float(ratio)) / float(C), float(ratio) / float(C))
        intercept, tol = bool(self.fit_intercept), max(self.tol, _LEAST_TOL)
        return Settings(penalty, intercept, firth, self.solver, rate, steps, tol, progress)

    def _rows(self, X: Features, y: Values, weight: Values, offset: Values, reset: bool) -> Data:
        if y is None:
            name = type(self).__name__
            raise LossproofError(f"{name} requires y to be passed, but the target y is None.")
        if reset and hasattr(self, "coef_"):
            del self.coef_  # a fit that fails must not leave the last one half there
        if inputs.is_dask(X, y, weight, offset):
            from lossproof.train import chunks

            return chunks.assemble(self, cast("Lazy", X), y, weight, offset, reset)
        return inputs.assemble(inputs.features(self, X, reset), y, weight, offset)

    @property
    def _has_several_scores(self) -> bool:
        return isinstance(self._fitted()._loss, ScoresLoss)

    def _fit_values(self, rows: Data, loss: Loss | ScoresLoss, settings: Settings) -> Array:
        """The coefficients, for rows whose labels are numbers in the loss's domain."""
        names, scores = getattr(self, "feature_names_in_", None), loss.kernels.SCORE_NAMES
        used = used_columns(self.columns, scores, rows.shape[1], names)
        census = inputs.census_of_values(rows, loss.width)
        self._loss = loss

        def run() -> list[Solution]:
            self._loss, solution = fit_scores(rows, loss, used, census, settings)
            return [solution]

        return self._run(rows, run, settings)

    def _numeric(self, rows: Data, loss: Loss | ScoresLoss) -> Data:
        rows = rows.map(partial(inputs.numeric, loss))
        return rows.map(partial(inputs.with_offsets, loss.width)) if loss.width > 1 else rows

    def _run(self, rows: Data, fit: Callable[[], list[Solution]], settings: Settings) -> Array:
        """Fit, keep what the fit says of itself, and return the coefficients."""
        names = getattr(self, "feature_names_in_", None)
        try:
            solutions = fit()
        except SeparationError as error:
            raise error.named(names) from None
        except NotFinite:
            rows.each(partial(inputs.require_finite, names=names))
            raise
        self._penalised, self._firth = any(settings.penalty), settings.firth
        self._has_intercept = settings.intercept
        self._pinned, self._unused = solutions[0].pinned, solutions[0].unused
        self.identified_, self.cost_history_ = solutions[0].identified, solutions[0].history
        for other in solutions[1:]:
            length = max(len(self.cost_history_), len(other.history))
            histories = (self.cost_history_, other.history)
            so_far, more = (np.pad(h, (0, length - len(h)), "edge") for h in histories)
            self.cost_history_ = so_far + more
        self.n_iter_ = len(self.cost_history_) - (settings.solver == "gradient_descent")
        self.optimum_ = "global" if self._loss.convex and not settings.firth else "local"
        if not all(solution.converged for solution in solutions):
            self.optimum_ = "not reached"
        return np.concatenate([solution.coefficients for solution in solutions])

    def _scored(
        self, X: Features, offset: Values, finish: Callable[[Array], NDArray] | None = None
    ) -> NDArray:
        """`finish` of the scores. It is lazy for a Dask X."""
        score = partial(
            scoring.scored, self._fitted().coef_, self.intercept_, finish, self._has_several_scores
        )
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
        if self._loss.kernels.LABEL_NAMES[1:]:
            y = np.asarray(y)[:, 0]
        return metric(
            y, predicted, sample_weight=inputs.vector(weight, len(predicted), "sample_weight")
        )

    def _require_errors(self, errors: str | None, clusters: Values) -> None:
        check_is_fitted(self)
        _require("errors", errors, errors is None or errors in ERRORS, f"one of {ERRORS}")
        if clusters is not None:
            _require("errors", errors, errors in (None, "robust"), "left out, with clusters")
        if self._penalised:
            raise InferenceError(
                "A penalty biases the estimates, so standard errors would be invalid. "
                "Fit with C=np.inf."
            )
        if self.optimum_ == "not reached":
            raise InferenceError("Standard errors need an optimum. Fit with the default solver.")

    @property
    def _held(self) -> list[int]:
        """The places among a score's coefficients, or among all, that were not estimated."""
        kept = np.append(self._has_intercept, self.identified_)
        return list(self._pinned) or np.flatnonzero(~kept).tolist()

    def _expected(self, z: Array) -> Array:
        """The number that an interval is for."""
        raise NotImplementedError

    @contextmanager
    def _inference(
        self,
        X: Features,
        y: Values,
        weight: Values,
        offset: Values,
        clusters: Values = None,
        weigh_classes: bool = True,
    ) -> Iterator[tuple[Inference, Indices | None]]:
        y = inputs.in_label_order(self._loss.kernels.LABEL_NAMES, y)
        rows = self._rows(X, y, weight, offset, reset=False)
        names = getattr(self, "feature_names_in_", None)
        with threads.borrowed(), np.errstate(all="ignore"):
            labelled, class_weights = self._labelled(rows, weigh_classes)
            coefficients = np.column_stack([self.intercept_, np.atleast_2d(self.coef_)])
            places = (self._pinned, self._unused) if self._unused else None
            fitted = Fitted(
                self._loss, coefficients, self._held, self._firth, class_weights, places
            )
            rows.each(partial(inputs.require_finite, names=names))
            codes = None if clusters is None else numbered(clusters, labelled)
            weights = Weights.of(labelled if class_weights is None else rows, self._loss)
            yield Inference(fitted, labelled, weights), codes

    def _labelled(self, rows: Data, weigh_classes: bool) -> tuple[Data, Array | None]:
        """Rows as the fitted loss takes them, and any class weights."""
        raise NotImplementedError

    def _index(self) -> "pd.Index":
        import pandas as pd

        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(self.identified_))])
        if self._has_several_scores:
            levels = [self._loss.kernels.SCORE_NAMES, ["intercept", *names]]
            return pd.MultiIndex.from_product(levels, names=["score", "term"]).delete(self._unused)
        every = pd.Index(["intercept", *names], name="term")
        return every.delete(list(self._unused) or [0] * (not self._has_intercept))


def _require_level(level: float) -> None:
    _require("level", level, isinstance(level, Real) and 0 < level < 1, "between 0 and 1")


def _is_real(value: object) -> bool:
    return isinstance(value, (float, int, Real))  # in that order, since the last is slow


def _require(name: str, value: object, holds: object, wanted: str) -> None:
    if not holds:
        raise LossproofError(f"{name} must be {wanted}, not {value!r}.")
