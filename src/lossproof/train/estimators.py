"""Linear models for any loss, as scikit-learn estimators."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from lossproof.errors import LossproofError
from lossproof.formula.arguments import Assume, Let, Names, Written
from lossproof.formula.catalogue import canonical
from lossproof.loading import LossLike, kernels_for
from lossproof.runtime import Array
from lossproof.train import inputs, scoring
from lossproof.train.base import LinearModel, Progress
from lossproof.train.choosing import multinomial
from lossproof.train.errors import ConvergenceError, InferenceError, SeparationError
from lossproof.train.losses import Loss
from lossproof.train.rows import Data
from lossproof.train.training import Settings, Solution, fit

__all__ = ["Classifier", "ConvergenceError", "InferenceError", "Regressor", "SeparationError"]


def _has_probabilities(model: "Classifier") -> bool:
    try:
        loss = model._loss if hasattr(model, "_loss") else model._chosen(classify=True)
    except LossproofError:
        return True  # the fit will say what is wrong
    return loss.has_probabilities


class Classifier(ClassifierMixin, LinearModel):
    """Minimises C Σ sᵢ loss(zᵢ, yᵢ) + (1 − l1_ratio)/2 ‖w‖² + l1_ratio ‖w‖₁, with z = Xw + b.

    With more than two classes the logistic loss becomes softmax, and any other loss is fitted
    once for each class against the rest.

    Parameters
    ----------
    loss : a catalogue name, a formula in z and y, or a derivation.
    C : the inverse strength of the penalty; `np.inf` for none.
    l1_ratio : the L1 share of the penalty.
    loss_params : values for the loss's other symbols, such as `{"gamma": 2}`.
    let, assume, scores, labels, prediction : as for `lossproof.derive`.
    class_weight : a dict from label to weight, or "balanced".
    firth : apply Firth's correction. It needs the logistic loss, two classes and `C=np.inf`.
    solver : "auto", or "gradient_descent" for exactly `max_iter` plain steps from zero.
    learning_rate : gradient descent's rate on the mean cost; by default it backtracks.
    max_iter : stop after this many iterations, with a warning. By default, converge or raise.
    tol : the gap to the optimum that is accepted, relative to the cost.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_ : as in scikit-learn's LogisticRegression.
    cost_history_ : the penalised cost at each iteration, divided by C Σ sᵢ.
    optimum_ : "global", "local" where the cost is not proved convex, or "not reached".
    identified_ : False for a column that, with no penalty, only repeats earlier ones.
    """

    def __init__(
        self,
        loss: LossLike = "logistic",
        C: float = 1.0,
        l1_ratio: float = 0.0,
        *,
        loss_params: Mapping[str, float] | None = None,
        let: Let = None,
        assume: Assume = None,
        scores: Names = None,
        labels: Names = None,
        prediction: "Written | None" = None,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        firth: bool = False,
        solver: str = "auto",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-8,
    ) -> None:
        self.loss, self.loss_params, self.let, self.assume = loss, loss_params, let, assume
        self.scores, self.labels, self.prediction = scores, labels, prediction
        self.C, self.l1_ratio, self.fit_intercept = C, l1_ratio, fit_intercept
        self.class_weight, self.firth = class_weight, firth
        self.solver, self.learning_rate = solver, learning_rate
        self.max_iter, self.tol = max_iter, tol

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Fit. `offset` is added to the scores, and `progress` gets a message each iteration."""
        settings = self._settings(progress, self.firth)
        loss = self._chosen(classify=True)
        rows = self._rows(X, y, sample_weight, offset, reset=True)
        found = rows.labels.each(inputs.classes_in)
        self.classes_ = classes = found[0] if len(found) == 1 else np.unique(np.concatenate(found))
        if len(classes) < 2:
            raise LossproofError(f"y has only one class, {classes.tolist()}. Two are needed.")
        if self.firth and (any(settings.penalty) or len(classes) > 2 or not multinomial(loss, 2)):
            raise LossproofError("firth=True needs the logistic loss, two classes and C=np.inf.")

        rows = rows.map(partial(inputs.encoded, classes))
        census = inputs.census_of_classes(rows, len(classes))
        self._class_weights = self._weigh(census.level)
        if self._class_weights is not None:
            rows = rows.map(partial(inputs.reweighted, self._class_weights))
            census = inputs.census_of_classes(rows, len(classes))

        contrasts = not settings.penalty.l1 and self.solver == "auto"
        self._loss = (len(classes) > 2 and multinomial(loss, len(classes), contrasts)) or loss
        coefficients = self._run(rows, partial(self._fit_each, rows, census, settings), settings)
        self.intercept_, self.coef_ = coefficients[:, 0].copy(), coefficients[:, 1:].copy()
        return self

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The scores, shifted and turned so that 0 is the boundary and more favours the class."""
        return self._scored(X, offset, partial(scoring.decision, self._fitted()._loss))

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The most probable class. Of two, the second wins a tie."""
        return self._scored(X, offset, partial(scoring.labels, self._fitted()._loss, self.classes_))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Each class's probability, through the link that was derived from the loss."""
        return self._scored(X, offset, partial(scoring.probabilities, self._fitted()._loss))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return self._measure(accuracy_score, X, y, sample_weight)

    @property
    def _one_against_rest(self) -> bool:
        return len(self.classes_) > 2 and isinstance(self._loss, Loss)

    def _fit_each(self, rows: Data, census: inputs.Census, settings: Settings) -> list[Solution]:
        if not self._one_against_rest:
            return [fit(rows, self._loss, census, settings)]
        parts = (rows.map(partial(inputs.against_rest, k)) for k in range(len(self.classes_)))
        return [fit(p, self._loss, inputs.census_of_classes(p, 2), settings) for p in parts]

    def _weigh(self, totals: Array) -> Array | None:
        """The class weights, given each class's total sample weight."""
        chosen, factors = self.class_weight, None
        if isinstance(chosen, Mapping):
            labels = self.classes_.tolist()
            if (unknown := chosen.keys() - set(labels)) and set(labels) - chosen.keys():
                raise LossproofError(f"class_weight names {list(unknown)}, but y has {labels}.")
            factors = np.array([chosen.get(label, 1) for label in labels], float)
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise LossproofError("Each class weight must be a finite number, and not negative.")
            totals = totals * factors
        elif chosen is not None and chosen != "balanced":
            raise LossproofError(f"class_weight must be a dict or 'balanced', not {chosen!r}.")
        if not totals.all():
            raise LossproofError(
                f"The class {self.classes_[totals == 0].tolist()[0]!r} has zero weight, so its "
                "score has no optimum. Drop its rows, or give it weight."
            )
        return totals.mean() / totals if chosen == "balanced" else factors

    def _labelled(self, rows: Data, weigh_classes: bool) -> tuple[Data, float, Array | None]:
        if self._one_against_rest:
            raise InferenceError(
                "Each class was fitted against the rest, so there is no joint model. Use the "
                "logistic loss, or fit two classes."
            )
        found = np.concatenate(rows.labels.each(inputs.classes_in)).tolist()
        if unknown := set(found) - set(self.classes_.tolist()):
            raise LossproofError(f"y has labels that the model was not fitted to: {list(unknown)}.")
        rows = rows.map(partial(inputs.encoded, self.classes_))
        weight = inputs.census_of_classes(rows, len(self.classes_)).weight
        if self._class_weights is None or not weigh_classes:
            return rows, weight, None
        return (
            rows.map(partial(inputs.reweighted, self._class_weights)),
            weight,
            self._class_weights,
        )

    def _index(self) -> Any:
        import pandas as pd

        if len(self.classes_) == 2:
            return super()._index()
        levels = [self.classes_[1:], super()._index()]
        return pd.MultiIndex.from_product(levels, names=["class", "term"])


class Regressor(RegressorMixin, LinearModel):
    """Minimises C Σ sᵢ loss(zᵢ, yᵢ) + (1 − l1_ratio)/2 ‖w‖² + l1_ratio ‖w‖₁, with z = Xw + b.

    The parameters and attributes are those of `Classifier`, less the ones about classes.
    """

    def __init__(
        self,
        loss: LossLike = "squared",
        C: float = 1.0,
        l1_ratio: float = 0.0,
        *,
        loss_params: Mapping[str, float] | None = None,
        let: Let = None,
        assume: Assume = None,
        scores: Names = None,
        labels: Names = None,
        prediction: "Written | None" = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-8,
    ) -> None:
        self.loss, self.loss_params, self.let, self.assume = loss, loss_params, let, assume
        self.scores, self.labels, self.prediction = scores, labels, prediction
        self.C, self.l1_ratio, self.fit_intercept = C, l1_ratio, fit_intercept
        self.solver, self.learning_rate = solver, learning_rate
        self.max_iter, self.tol = max_iter, tol

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Fit. `offset` is added to the scores, and `progress` gets a message each iteration."""
        settings = self._settings(progress)
        self._loss = loss = self._chosen(classify=False)
        rows = self._rows(X, y, sample_weight, offset, reset=True)
        rows = rows.map(partial(inputs.numeric, loss))
        census = inputs.census_of_values(rows)
        (theta,) = self._run(rows, lambda: [fit(rows, loss, census, settings)], settings)
        self.intercept_, self.coef_ = float(theta[0]), theta[1:]
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The y for which the score is best: exp(z) for Poisson. An error if none is proved."""
        return self._scored(X, offset, self._fitted()._loss.predict)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²."""
        return self._measure(r2_score, X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.loss, str) and canonical(self.loss) and not self.assume:
            tags.target_tags.positive_only = kernels_for(self.loss).LIMITS.get("y", (-1,))[0] >= 0
        return tags

    def _labelled(self, rows: Data, weigh_classes: bool) -> tuple[Data, float, Array | None]:
        assert isinstance(self._loss, Loss)
        rows = rows.map(partial(inputs.numeric, self._loss))
        return rows, inputs.census_of_values(rows).weight, None
