"""Linear models for any loss, as scikit-learn estimators."""

from collections.abc import Mapping
from functools import partial
from typing import Self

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
from lossproof.train import inputs, labels, scoring
from lossproof.train.bound import Bound
from lossproof.train.census import Census
from lossproof.train.choosing import multinomial
from lossproof.train.classes import check_weightless, fit_classes, for_classes
from lossproof.train.errors import ConvergenceError, InferenceError, SeparationError
from lossproof.train.inputs import Features, Values
from lossproof.train.labels import ClassWeight
from lossproof.train.losses import Loss
from lossproof.train.rows import Data, Rows
from lossproof.train.scores import Columns
from lossproof.train.several import ScoresLoss
from lossproof.train.summaries import StatisticalModel
from lossproof.train.sums import AnyLoss
from lossproof.train.training import Progress, Settings, Solution, fit

__all__ = ["Classifier", "ConvergenceError", "InferenceError", "Regressor", "SeparationError"]


def _has_probabilities(model: "Classifier") -> bool:
    try:
        loss = model._loss if hasattr(model, "_loss") else model._chosen(classify=True)
    except LossproofError:
        return True  # the fit will say what is wrong
    return loss.has_probabilities


def _has_shares(loss: Bound, y: Values) -> bool:
    """Whether y has a row of numbers for each row, as a teacher's probabilities are."""
    if not loss.kernels.OVER_CLASSES or loss.kernels.TAKES_CLASS_NUMBERS:
        return False
    return tuple(getattr(y, "shape", None) or np.asarray(y).shape)[1:] > (1,)


def _label_values(loss: Bound) -> tuple[float, ...]:
    """With several scores or labels, each class stands for one value of the first label."""
    if isinstance(loss, Loss):
        return loss.labels if loss.has_further_labels else ()
    return loss.kernels.LABELS if isinstance(loss, ScoresLoss) else ()


class Classifier(ClassifierMixin, StatisticalModel):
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
        settings, loss = self._settings(progress, self.firth), self._chosen(classify=True)
        rows = self._rows(loss, X, y, sample_weight, offset, reset=True)
        values, has_shares = _label_values(loss), _has_shares(loss, y)
        if has_shares:
            count = rows.labels.sample(1 / rows.shape[0]).y.shape[1]
            self.classes_ = np.asarray(getattr(y, "columns", range(count)))
        else:
            rows = rows.map(partial(inputs.require_labels, loss.kernels.LABEL_NAMES))
            found = labels.classes_of(rows)
            self.classes_ = labels.in_order(found, y, values) if values else found
        self._require_options(loss, has_shares, settings)
        self._class_weights, count = None, len(self.classes_)
        self._loss = loss if isinstance(loss, ScoresLoss) else for_classes(loss, count, settings)
        if self.class_weight is not None:
            coded = rows.map(partial(labels.encoded, self.classes_, None))
            totals = Census.of_classes(coded, count).level
            self._class_weights = labels.class_weights(self.class_weight, self.classes_, totals)
        if values:
            return self._run(self._fit_values, self._valued(rows, self._class_weights), settings)
        return self._run(self._fit_shares if has_shares else self._fit_classes, rows, settings)

    def _require_options(self, loss: Bound, has_shares: bool, settings: Settings) -> None:
        count, takes_values = len(self.classes_), bool(_label_values(loss))
        if has_shares and (self.firth or self.class_weight is not None or self.columns):
            raise LossproofError("firth, class_weight and columns need one class for each row.")
        if self.columns and not takes_values:
            raise LossproofError("columns is for a loss of several scores. Select columns of X.")
        if count < 2:
            raise LossproofError(f"y has only one class, {self.classes_.tolist()}. Two are needed.")
        if self.firth:
            is_logistic = isinstance(loss, Loss) and not takes_values and multinomial(loss, 2)
            if any(settings.penalty) or count > 2 or not is_logistic:
                raise LossproofError(
                    "firth=True needs the logistic loss, two classes and C=np.inf."
                )

    def _fit_shares(self, rows: Data, settings: Settings) -> list[Solution]:
        rows = self._numeric(rows)
        return [fit(rows, self._loss, Census.of_values(rows), settings)]

    def _fit_classes(self, rows: Data, settings: Settings) -> list[Solution]:
        rows, census = self._encoded(rows, self._class_weights)
        check_weightless(rows, self.classes_, census, settings)
        return fit_classes(rows, self._loss, census, settings)

    def _encoded(self, rows: Data, factors: Array | None) -> tuple[Data, Census]:
        count = len(self.classes_)
        scores = count if self._loss.joint or count > 2 else 1
        rows = rows.map(partial(inputs.with_offsets, scores, True))
        rows = rows.map(partial(labels.encoded, self.classes_, factors))
        return rows, Census.of_classes(rows, count)

    def _valued(self, rows: Data, factors: Array | None) -> Data:
        return rows.map(partial(labels.valued, self.classes_, factors, _label_values(self._loss)))

    def _expected(self, z: Array) -> Array:
        if not self._loss.has_probabilities:
            raise InferenceError("This loss gives no probabilities, so there are no intervals.")
        return self._loss.probabilities(z)[:, 1]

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
        if _has_shares(self._fitted()._loss, y):
            y = self.classes_[np.asarray(y).argmax(axis=1)]
        return self._measure(accuracy_score, X, y, sample_weight, offset)

    def _labelled(self, rows: Data, weigh_classes: bool) -> tuple[Data, Array | None]:
        loss, factors = self._loss, self._class_weights if weigh_classes else None
        if _has_shares(loss, rows.labels.sample(1 / rows.shape[0]).y if loss.joint else None):
            return super()._labelled(rows, weigh_classes)
        if loss.scalar and len(self.classes_) > 2:
            raise InferenceError(
                "Each class was fitted against the rest, so there is no joint model. Use the "
                "logistic loss, or fit two classes."
            )
        rows = rows.map(partial(inputs.require_labels, loss.kernels.LABEL_NAMES))
        if unknown := set(labels.classes_of(rows).tolist()) - set(self.classes_.tolist()):
            raise LossproofError(f"y has labels that the model was not fitted to: {list(unknown)}.")
        if _label_values(loss):
            if factors is not None:
                raise InferenceError("Pass the class weights as sample weights for errors.")
            return super()._labelled(self._valued(rows, None), weigh_classes)
        rows, census = self._encoded(rows, factors)
        if weigh_classes and not census.level.all():
            absent = self.classes_[census.level == 0].tolist()
            raise InferenceError(f"The classes {absent} have no weight here, so have no estimates.")
        return rows.map(Rows.weighed), factors


class Regressor(RegressorMixin, StatisticalModel):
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
        settings, loss = self._settings(progress), self._chosen(classify=False)
        assert isinstance(loss, AnyLoss)
        rows, self._loss = self._rows(loss, X, y, sample_weight, offset, reset=True), loss
        self._run(self._fit_values, rows, settings)
        if loss.scalar:
            self.intercept_, self.coef_ = np.asarray(self.intercept_).item(), self.coef_[0]
        return self

    def predict(self, X: Features, offset: Values = None) -> Array:
        """The y for which the score is best: exp(z) for Poisson. An error if none is proved."""
        return self._scored(X, offset, self._fitted()._loss.predict)

    def score(
        self, X: Features, y: Values, sample_weight: Values = None, offset: Values = None
    ) -> float:
        """R²."""
        return self._measure(r2_score, X, y, sample_weight, offset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.loss, str) and canonical(self.loss) and not self.assume:
            tags.target_tags.positive_only = kernels_for(self.loss).LIMITS.get("y", (-1,))[0] >= 0
        return tags
