"""The estimators' methods of inference."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train import inputs, intervals, scoring, threads
from lossproof.train.base import LinearModel, require
from lossproof.train.census import Census
from lossproof.train.designs import Indices
from lossproof.train.errors import InferenceError
from lossproof.train.inference import ERRORS, Fitted, Inference
from lossproof.train.inference.clusters import numbered
from lossproof.train.inference.weights import Weights
from lossproof.train.inputs import Features, Values
from lossproof.train.rows import Data

if TYPE_CHECKING:
    import pandas as pd


class StatisticalModel(LinearModel):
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
        if loss.joint or len(getattr(self, "classes_", ())) > 2:
            raise InferenceError("There are intervals for two classes, but not for more.")
        if not (isinstance(covariance, pd.DataFrame) and covariance.index.equals(index)):
            raise LossproofError("Pass what this model's `covariance` gave for its training data.")
        size = loss.width * (self.n_features_in_ + 1)
        whole, shown = np.zeros((size, size)), np.setdiff1d(np.arange(size), self._unused)
        whole[np.ix_(shown, shown)] = covariance
        if np.isnan(np.delete(whole.diagonal(), self._pinned)).any():
            raise InferenceError("A coefficient has no standard error, so there are no intervals.")
        rows = inputs.features(self, X, reset=False)
        z = scoring.scored(self.coef_, self.intercept_, None, False, rows, offset)
        reach = special.stdtrit(covariance.attrs.get("degrees_of_freedom", np.inf), (1 + level) / 2)
        spread = intervals.score_covariances(rows, np.nan_to_num(whole), loss.width)
        lower, upper = intervals.ends(self._expected, z, spread, reach)
        columns = {"prediction": self._expected(z), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    def log_likelihood(
        self, X: Features, y: Values, sample_weight: Values = None, offset: Values = None
    ) -> float:
        """The log-likelihood of these rows, constants included, where the loss is one."""
        check_is_fitted(self)
        with self._inference(X, y, sample_weight, offset, weigh_classes=False) as (inference, _):
            return inference.goodness.log_likelihood

    def _require_errors(self, errors: str | None, clusters: Values) -> None:
        check_is_fitted(self)
        require("errors", errors, errors is None or errors in ERRORS, f"one of {ERRORS}")
        if clusters is not None:
            require("errors", errors, errors in (None, "robust"), "left out, with clusters")
        if self._penalised:
            raise InferenceError(
                "A penalty biases the estimates, so standard errors would be invalid. "
                "Fit with C=np.inf."
            )
        if self.optimum_ == "not reached":
            raise InferenceError("Standard errors need an optimum. Fit with the default solver.")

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
        rows = self._rows(self._loss, X, y, weight, offset, reset=False)
        names = getattr(self, "feature_names_in_", None)
        with threads.borrowed(), np.errstate(all="ignore"):
            labelled, factors = self._labelled(rows, weigh_classes)
            theta = np.column_stack([self.intercept_, np.atleast_2d(self.coef_)])
            fitted = Fitted(self._loss, theta, self._unused, self._pinned, self._firth, factors)
            rows.each(partial(inputs.require_finite, names=names))
            codes = None if clusters is None else numbered(clusters, labelled)
            weights = Weights.of(labelled if factors is None else rows, self._loss)
            yield Inference(fitted, labelled, weights), codes

    def _labelled(self, rows: Data, weigh_classes: bool) -> tuple[Data, Array | None]:
        """Rows as the fitted loss takes them, and any class weights."""
        Census.of_values(rows := self._numeric(rows))  # which refuses weights that are all zero
        return rows, None

    def _expected(self, z: Array) -> Array:
        """The number that an interval is for."""
        return self._loss.predict(z)

    def _index(self) -> "pd.Index":
        import pandas as pd

        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(self.identified_))])
        index, loss = pd.Index(["intercept", *names], name="term"), self._loss
        if not loss.scalar:
            parts = self.classes_[int(loss.shifts) :] if loss.joint else loss.kernels.SCORE_NAMES
            titles = ["class" if loss.joint else "score", "term"]
            index = pd.MultiIndex.from_product([parts, index], names=titles)
        return index.delete([j for j in self._unused if j < len(index)])


def _require_level(level: float) -> None:
    require("level", level, isinstance(level, Real) and 0 < level < 1, "between 0 and 1")
