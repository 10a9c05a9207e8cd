"""Linear models for any loss, as scikit-learn estimators."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lossproof.errors import LossproofError
from lossproof.formula.arguments import Assume, Let, Names, Written
from lossproof.formula.catalogue import canonical
from lossproof.loading import LossLike, kernels_for
from lossproof.runtime import Array
from lossproof.train import inputs, ordinal, scoring
from lossproof.train.base import LinearModel
from lossproof.train.choosing import multinomial
from lossproof.train.classes import (
    ClassWeight,
    check_weightless,
    class_weights,
    fit_classes,
    for_classes,
)
from lossproof.train.errors import ConvergenceError, InferenceError, SeparationError
from lossproof.train.inputs import Features, Values
from lossproof.train.losses import Loss
from lossproof.train.over_classes import BoundClasses
from lossproof.train.rows import Data
from lossproof.train.scores import Columns
from lossproof.train.several import ScoresLoss
from lossproof.train.training import Progress, Settings, fit

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Classifier", "ConvergenceError", "InferenceError", "Regressor", "SeparationError"]


def _has_probabilities(model: "Classifier") -> bool:
    try:
        loss = model._loss if hasattr(model, "_loss") else model._chosen(classify=True)
    except LossproofError:
        return True  # the fit will say what is wrong
    return loss.has_probabilities


class Classifier(ClassifierMixin, LinearModel):
    """Minimises C Σ sᵢ loss(zᵢ, yᵢ) + (1 − l1_ratio)/2 ‖w‖² + l1_ratio ‖w‖₁, with z = Xw + b.

    A loss over classes is fitted jointly. With more than two classes the logistic loss becomes
    softmax, and any other loss of one score is fitted once for each class against the rest.

    Parameters
    ----------
    loss : a catalogue name, a formula in z and y, or a derivation.
    C : the inverse strength of the penalty; `np.inf` for none.
    l1_ratio : the L1 share of the penalty.
    loss_params : values for the loss's other symbols, such as `{"gamma": 2}`.
    let, assume, scores, labels, prediction, density : as for `lossproof.derive`.
    columns : for each score, "all" or the names or positions of its columns of X. By default the
        first score has them all, and any other an intercept alone.
    class_weight : a dict from label to weight, or "balanced".
    firth : apply Firth's correction. It needs the logistic loss, two classes and `C=np.inf`.
    solver : "auto", or "gradient_descent" for exactly `max_iter` plain steps from zero.
    learning_rate : gradient descent's rate on the mean cost; by default it backtracks.
    max_iter : stop after this many iterations, with a warning. By default, converge or raise.
    tol : how close to go. The scores end within about its square root of the optimum's.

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
        density: bool = False,
        columns: Columns = None,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        firth: bool = False,
        solver: str = "auto",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-8,
    ) -> None:
        self.loss, self.loss_params, self.let, self.assume = loss, loss_params, let, assume
        self.scores, self.labels = scores, labels
        self.prediction, self.density, self.columns = prediction, density, columns
        self.C, self.l1_ratio, self.fit_intercept = C, l1_ratio, fit_intercept
        self.class_weight, self.firth = class_weight, firth
        self.solver, self.learning_rate = solver, learning_rate
        self.max_iter, self.tol = max_iter, tol

    @np.errstate(all="ignore")
    def fit(
        self,
        X: Features,
        y: Values,
        sample_weight: Values = None,
        offset: Values = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Fit. `offset` is added to the scores, and `progress` gets a message each iteration."""
        settings = self._settings(progress, self.firth)
        loss = self._chosen(classify=True)
        y = inputs.in_label_order(loss.kernels.LABEL_NAMES, y)
        rows = self._rows(X, y, sample_weight, offset, reset=True)
        joint = isinstance(loss, BoundClasses)
        if isinstance(loss, BoundClasses) and self._has_shares(loss, y):
            return self._fit_shares(rows, loss, y, settings)
        rows = rows.map(partial(inputs.require_labels, loss.kernels.LABEL_NAMES))
        if isinstance(loss, ScoresLoss) or (isinstance(loss, Loss) and loss.has_further_labels):
            return self._fit_as_values(rows, loss, ordinal.declared_order(y), settings)
        if self.columns:
            raise LossproofError(
                "columns is for a loss of several scores. Select the columns of X."
            )
        found = rows.labels.each(inputs.classes_in)
        self.classes_ = classes = found[0] if len(found) == 1 else np.unique(np.concatenate(found))
        if len(classes) < 2:
            raise LossproofError(f"y has only one class, {classes.tolist()}. Two are needed.")
        is_logistic = (
            isinstance(loss, Loss) and len(classes) == 2 and self.firth and multinomial(loss, 2)
        )
        if self.firth and (any(settings.penalty) or not is_logistic):
            raise LossproofError("firth=True needs the logistic loss, two classes and C=np.inf.")

        rows = rows.map(partial(inputs.encoded, classes))
        census = inputs.census_of_classes(rows, len(classes), joint)
        self._class_weights = class_weights(self.class_weight, classes, census.level)
        if self._class_weights is not None:
            rows = rows.map(partial(inputs.reweighted, self._class_weights))
            census = inputs.census_of_classes(rows, len(classes), joint)
        check_weightless(rows, classes, census, settings)

        self._loss = for_classes(loss, len(classes), settings)
        coefficients = self._run(rows, partial(fit_classes, rows, loss, census, settings), settings)
        self.intercept_, self.coef_ = coefficients[:, 0].copy(), coefficients[:, 1:].copy()
        return self

    @staticmethod
    def _has_shares(loss: BoundClasses, y: Values) -> bool:
        """Whether y has a row of numbers for each row, as a teacher's probabilities are."""
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape  # type: ignore[union-attr]
        return not loss.kernels.TAKES_CLASS_NUMBERS and shape[1:] > (1,)

    def _fit_shares(self, rows: Data, loss: BoundClasses, y: Values, settings: Settings) -> Self:
        if self.firth or self.class_weight is not None or self.columns:
            raise LossproofError("firth, class_weight and columns need one class for each row.")
        rows = rows.map(partial(inputs.numeric, loss))
        count = rows.labels.sample(1 / rows.shape[0]).y.shape[1]
        self.classes_, self._class_weights = np.asarray(getattr(y, "columns", range(count))), None
        self._loss = whole = for_classes(loss, count, settings)
        census = inputs.census_of_values(rows, count)
        theta = self._run(rows, lambda: [fit(rows, whole, census, settings)], settings)
        self.intercept_, self.coef_ = theta[:, 0].copy(), theta[:, 1:].copy()
        return self

    def _fit_as_values(
        self, rows: Data, loss: Loss | ScoresLoss, order: NDArray | None, settings: Settings
    ) -> Self:
        """For several scores or labels. Each class stands for one value of the first label."""
        if self.firth:
            raise LossproofError("firth=True needs the logistic loss, two classes and C=np.inf.")
        values = loss.labels if isinstance(loss, Loss) else loss.kernels.LABELS
        self.classes_ = ordinal.classes_of(rows, values, order)
        self._loss, self._class_weights = loss, None
        if self.class_weight is not None:
            totals = ordinal.totals(self._as_values(rows, None), values)
            self._class_weights = class_weights(self.class_weight, self.classes_, totals)
        theta = self._fit_values(self._as_values(rows, self._class_weights), loss, settings)
        self.intercept_, self.coef_ = theta[:, 0].copy(), theta[:, 1:].copy()
        return self

    def _expected(self, z: Array) -> Array:
        if not self._loss.has_probabilities:
            raise InferenceError("This loss gives no probabilities, so there are no intervals.")
        return self._loss.probabilities(z)[:, 1]

    def _as_values(self, rows: Data, factors: Array | None) -> Data:
        loss = self._loss
        assert isinstance(loss, Loss | ScoresLoss)
        values = loss.labels if isinstance(loss, Loss) else loss.kernels.LABELS
        return self._numeric(
            rows.map(partial(ordinal.valued, self.classes_, values, factors)), loss
        )

    def decision_function(self, X: Features, offset: Values = None) -> Array:
        """The scores, shifted and turned so that 0 is the boundary and more favours the class."""
        return self._scored(X, offset, self._fitted()._loss.decision)

    def predict(self, X: Features, offset: Values = None) -> NDArray:
        """The most probable class. Of two, the second wins a tie."""
        return self._scored(X, offset, partial(scoring.labels, self._fitted()._loss, self.classes_))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Features, offset: Values = None) -> Array:
        """Each class's probability, through the link that was derived from the loss."""
        return self._scored(X, offset, self._fitted()._loss.probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Features, offset: Values = None) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def score(
        self, X: Features, y: Values, sample_weight: Values = None, offset: Values = None
    ) -> float:
        """The accuracy. A row of shares counts as its greatest's class."""
        loss = self._fitted()._loss
        if isinstance(loss, BoundClasses) and self._has_shares(loss, y):
            y = self.classes_[np.asarray(y).argmax(axis=1)]
        return self._measure(accuracy_score, X, y, sample_weight, offset)

    def _labelled(self, rows: Data, weigh_classes: bool) -> tuple[Data, Array | None]:
        if self._has_several_scores or self._loss.kernels.LABEL_NAMES[1:]:
            if weigh_classes and self._class_weights is not None:
                raise InferenceError("Pass the class weights as sample weights for errors.")
            return self._as_values(rows, None), None
        if (
            isinstance(self._loss, BoundClasses)
            and rows.labels.sample(1 / rows.shape[0]).y.ndim > 1
        ):
            return rows.map(partial(inputs.numeric, self._loss)), None
        if len(self.classes_) > 2 and not self._loss.joint:
            raise InferenceError(
                "Each class was fitted against the rest, so there is no joint model. Use the "
                "logistic loss, or fit two classes."
            )
        found = np.concatenate(rows.labels.each(inputs.classes_in)).tolist()
        if unknown := set(found) - set(self.classes_.tolist()):
            raise LossproofError(f"y has labels that the model was not fitted to: {list(unknown)}.")
        rows = rows.map(partial(inputs.encoded, self.classes_))
        factors = self._class_weights if weigh_classes else None
        if factors is not None:
            rows = rows.map(partial(inputs.reweighted, factors))
        totals = inputs.census_of_classes(rows, len(self.classes_), self._loss.joint).level
        if weigh_classes and not totals.all():
            absent = self.classes_[totals == 0].tolist()
            raise InferenceError(f"The classes {absent} have no weight here, so have no estimates.")
        return rows, factors

    def _index(self) -> "pd.Index":
        import pandas as pd

        if not self._loss.joint:
            return super()._index()
        levels = [self.classes_[int(self._loss.shifts) :], super()._index()]
        return pd.MultiIndex.from_product(levels, names=["class", "term"])


class Regressor(RegressorMixin, LinearModel):
    """Minimises C Σ sᵢ loss(zᵢ, yᵢ) + (1 − l1_ratio)/2 ‖w‖² + l1_ratio ‖w‖₁, with z = Xw + b.

    The parameters and attributes are those of `Classifier`, less the ones about classes.
    """

    _loss: Loss | ScoresLoss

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
        density: bool = False,
        columns: Columns = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-8,
    ) -> None:
        self.loss, self.loss_params, self.let, self.assume = loss, loss_params, let, assume
        self.scores, self.labels = scores, labels
        self.prediction, self.density, self.columns = prediction, density, columns
        self.C, self.l1_ratio, self.fit_intercept = C, l1_ratio, fit_intercept
        self.solver, self.learning_rate = solver, learning_rate
        self.max_iter, self.tol = max_iter, tol

    @np.errstate(all="ignore")
    def fit(
        self,
        X: Features,
        y: Values,
        sample_weight: Values = None,
        offset: Values = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Fit. `offset` is added to the scores, and `progress` gets a message each iteration."""
        settings = self._settings(progress)
        loss = self._chosen(classify=False)
        assert not isinstance(loss, BoundClasses)
        y = inputs.in_label_order(loss.kernels.LABEL_NAMES, y)
        rows = self._numeric(self._rows(X, y, sample_weight, offset, reset=True), loss)
        theta = self._fit_values(rows, loss, settings)
        if loss.width > 1:
            self.intercept_, self.coef_ = theta[:, 0].copy(), theta[:, 1:].copy()
        else:
            self.intercept_, self.coef_ = float(theta[0, 0]), theta[0, 1:]
        return self

    def predict(self, X: Features, offset: Values = None) -> Array:
        """The y for which the score is best: exp(z) for Poisson. An error if none is proved."""
        return self._scored(X, offset, self._fitted()._loss.predict)

    def score(
        self, X: Features, y: Values, sample_weight: Values = None, offset: Values = None
    ) -> float:
        """R²."""
        return self._measure(r2_score, X, y, sample_weight, offset)

    def _expected(self, z: Array) -> Array:
        return self._loss.predict(z)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.loss, str) and canonical(self.loss) and not self.assume:
            tags.target_tags.positive_only = kernels_for(self.loss).LIMITS.get("y", (-1,))[0] >= 0
        return tags

    def _labelled(self, rows: Data, weigh_classes: bool) -> tuple[Data, Array | None]:
        rows = self._numeric(rows, self._loss)
        inputs.census_of_values(rows, self._loss.width)  # which checks the weights and offset
        return rows, None
