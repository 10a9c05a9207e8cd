"""What the libraries call: derivatives, metrics, and the checks on what they pass."""

import copy
import functools
import math
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lossproof.errors import LossproofError
from lossproof.runtime import Array, Kernels
from lossproof.train.boosting import given, hosts
from lossproof.train.boosting.best import best_constant
from lossproof.train.boosting.secants import (
    BLOCK,
    Derivatives,
    floored,
    is_from_xgboost,
    sampled,
    trainable,
)
from lossproof.train.bound import BoundLoss, require_trainable
from lossproof.train.bound_scores import BoundClasses
from lossproof.train.samples import usual

_LARGEST = float(np.finfo(np.float32).max)  # both libraries keep derivatives in float32
_MOST_ROWS = 2**24  # and labels too, so they count no further
REMEDY = "If training diverged, lower the learning rate or set max_delta_step."


class Objective:
    """Gives `(gradient, hessian)` for `(y_true, y_pred, sample_weight)`, where y_pred is raw."""

    _table: Array | None = None  # the labels that `numbered` was given
    _block = BLOCK

    def __init__(
        self,
        kernels: Kernels,
        parameters: dict[str, float],
        floor: bool,
        hessian_scale: float | None,
    ) -> None:
        require_trainable(kernels, parameters)
        if hessian_scale is not None and not 0 < hessian_scale < math.inf:
            raise LossproofError(f"hessian_scale must be a positive number, not {hessian_scale}.")
        self.kernels, self.parameters = kernels, parameters
        self.floor, self.hessian_scale = floor, hessian_scale
        self.__name__ = kernels.NAME

    def __repr__(self) -> str:
        name = self.kernels.NAME if self.kernels.NAME != "loss" else self.kernels.FORMULA
        values = "".join(f", {name}={x!r}" for name, x in self.parameters.items())
        return f"objective({name!r}{values})"

    def __getstate__(self) -> dict[str, object]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_loss", "_bound")
        }

    def __deepcopy__(self, memo: dict) -> Self:
        return copy.copy(self)  # LightGBM copies its options often, and kernels never change

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The loss's parameters and our options, which an estimator lists as `objective__gamma`."""
        host = hosts.asking(self)
        if host and (changes := host.take_changes()):
            self.set_params(**changes)
        if host and host.is_configuring:
            host.drop_default_metric(Objective)
            return {}  # or the library would warn that it does not know them
        return self._options()

    def set_params(self, **changes: object) -> Self:
        options: dict = self._options() | changes
        floor, scale = options.pop("floor"), options.pop("hessian_scale")
        kept = self.__getstate__()
        self.__dict__ = kept | vars(type(self)(self.kernels, options, floor, scale))
        return self

    def __call__(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        y, z, weight = self._inputs(y_true, y_pred, sample_weight)
        dtype = np.float32 if z.dtype == np.float32 else np.float64
        gradient, hessian = np.empty_like(z, dtype), np.empty_like(z, dtype)
        scale = self.hessian_scale or self._default_scale(z)
        step = max(1, self._block // math.prod(z.shape[1:]))
        with np.errstate(all="ignore"):
            derivatives = self._derivatives(z, y, weight)
            for start in range(0, len(z), step):
                rows = slice(start, start + step)
                g, h = derivatives(z[rows].astype(np.float64, copy=False), y[rows])
                if weight is not None:
                    g, h = (g.T * weight[rows]).T, (h.T * weight[rows]).T
                if scale != 1:
                    h *= scale
                if not (_fits_float32(g) and _fits_float32(h)):
                    raise _not_finite(z[rows], y[rows], g, h, start)
                gradient[rows], hessian[rows] = g, h
        return gradient, hessian

    def native(self, scores: ArrayLike, data: given.BoosterRows) -> tuple[np.ndarray, np.ndarray]:
        """The objective for `xgboost.train` and `lightgbm.train`."""
        return self(*given.unpacked(scores, data))

    def metric(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The weighted mean loss of raw scores: the `eval_metric` of XGBoost's estimators."""
        y, z, weight = self._inputs(y_true, y_pred, sample_weight)
        mean = float(np.average(self._values(z, y), weights=weight))
        if not math.isfinite(mean):
            raise LossproofError(f"The mean loss is {mean}. {REMEDY}")
        return mean

    def lightgbm_metric(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[str, float, bool]:
        """The `eval_metric` of LightGBM's estimators."""
        return self.kernels.NAME, self.metric(y_true, y_pred, sample_weight), False

    def native_metric(self, scores: ArrayLike, data: given.BoosterRows) -> tuple:
        """The `custom_metric` of `xgboost.train` and the `feval` of `lightgbm.train`."""
        result = self.lightgbm_metric(*given.unpacked(scores, data))
        return result if hasattr(data, "get_init_score") else result[:2]

    def numbered(self, labels: ArrayLike) -> np.ndarray:
        """A number for each row of a table of labels, to give a library that takes one label.

        The objective keeps the table, and finds each row by its number from then on.
        """
        from lossproof.train.inputs import in_label_order

        rows = np.asarray(in_label_order(self.kernels.LABEL_NAMES, labels))
        rows = given.as_numbers(rows).astype(np.float64)
        if self._label_count(rows.shape) == 1:
            raise LossproofError("Each row has one label, so give y to the library as it is.")
        self.kernels.check(rows, **self.parameters)
        table = rows if self._table is None else np.concatenate([self._table, rows])
        if len(table) > _MOST_ROWS:
            raise LossproofError(f"An objective numbers at most {_MOST_ROWS:,} rows.")
        self._table = table
        return np.arange(len(table) - len(rows), len(table), dtype=np.float32)

    def predict(self, scores: ArrayLike) -> Array:
        """What raw scores stand for. With two labels, the chance of the greater."""
        loss, z = self._loss, np.asarray(scores, np.float64)
        return loss.probability(z) if loss.facts.predicts == "probability" else loss.predict(z)

    def start(self, y_true: ArrayLike, sample_weight: ArrayLike | None = None) -> float | Array:
        """The constant score with the least loss."""
        allowed = np.clip(np.zeros(np.size(y_true)), *self.kernels.score_limits)
        y, _, weight = self._inputs(y_true, allowed, sample_weight)
        return best_constant(self._loss, y, weight)

    def _options(self) -> dict[str, object]:
        return {**self.parameters, "floor": self.floor, "hessian_scale": self.hessian_scale}

    @functools.cached_property
    def _loss(self) -> BoundLoss:
        return BoundLoss(self.kernels, self.parameters)

    def _inputs(self, y_true: ArrayLike, y_pred: ArrayLike, weight: ArrayLike | None) -> tuple:
        if hasattr(y_pred, "get_label"):
            raise LossproofError("`train` needs objective.native and objective.native_metric.")
        y = self._rows(given.as_numbers(y_true), np.shape(y_pred))
        z = self._scores(np.asarray(y_pred), len(y))
        return self._labels(y, z), z, given.checked_weights(weight, len(y))

    def _rows(self, y: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The labels, a row at a time. `shape` is that of the scores."""
        if (count := self._label_count(shape)) > 1 and y.size == shape[0] * count:
            return y.reshape(-1, count)  # XGBoost hands a table back flat
        if self._table is not None:
            numbers = y.ravel().astype(np.intp)
            if not ((numbers == y.ravel()) & (numbers >= 0) & (numbers < len(self._table))).all():
                raise LossproofError("y must be what this objective's `numbered` gave.")
            return self._table.take(numbers, axis=0)
        if names := self.kernels.LABEL_NAMES[1:] and self.kernels.LABEL_NAMES:
            raise LossproofError(
                f"This loss has the labels {', '.join(names)}. Give the library "
                "`objective.numbered(labels)` as its y, where `labels` has a column for each."
            )
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if y.ndim != 1 or not len(y):
            raise LossproofError(f"Expected one label for each row, not shape {y.shape}.")
        return y

    def _label_count(self, shape: tuple[int, ...]) -> int:
        return len(self.kernels.LABEL_NAMES)

    def _scores(self, z: np.ndarray, rows: int) -> np.ndarray:
        if z.shape not in ((rows,), (rows, 1)):
            raise LossproofError(
                f"Expected one score for each of {rows} rows, not shape {z.shape}. "
                "For several classes, use the loss 'softmax', or another over classes."
            )
        low, high = self.kernels.score_limits
        least, greatest = float(z.min()), float(z.max())
        if not math.isfinite(least + greatest):
            raise LossproofError(f"A score is not finite. {REMEDY}")
        if greatest < low or least > high:
            raise LossproofError(
                f"The scores run from {least} to {greatest}, which is outside the domain of "
                f"{self.kernels.recipe.scores[0]}. Start from `objective.start(y)`, or write the "
                "loss in a score that has no limits."
            )
        return z.reshape(rows)

    def _labels(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        labels = self.kernels.LABELS
        if len(labels) == 2 and labels != (0, 1) and not np.isin(y, labels).all():
            y = np.where(y, labels[1], labels[0]) if np.isin(y, (0, 1)).all() else y  # classifiers
        y = y.astype(np.float64, copy=False)
        self.kernels.check(y, **self.parameters)
        return y

    def _default_scale(self, z: np.ndarray) -> float:
        return 1.0

    def _values(self, z: np.ndarray, y: Array) -> Array:
        inside = z.astype(np.float64).clip(*self.kernels.score_limits)  # as `predict` takes them
        return self.kernels.value(inside, y, **self.parameters)

    def _derivatives(self, z: np.ndarray, y: Array, weight: Array | None) -> Derivatives:
        if self.floor:
            return trainable(self._loss, z, y, weight)
        return partial(self._loss.evaluate, "gradient_hessian")


class SoftmaxObjective(Objective):
    """For any loss over classes. Scores have shape (n, K), and the Hessian is its diagonal."""

    def predict(self, scores: ArrayLike) -> Array:
        """Each class's probability."""
        return self._bound.predict(np.asarray(scores, np.float64))

    def start(self, y_true: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
        """The K constant scores with the least loss. For softmax they add up to zero."""
        from lossproof.train.estimators import Classifier

        y = self._rows(given.as_numbers(y_true), np.shape(y_true))
        weight = given.checked_weights(sample_weight, len(y))
        if y.ndim == 1:
            given.require_class_numbers(y, np.inf)
            totals = np.bincount(y.astype(np.intp), weight, minlength=2)
            if not totals.all():
                raise LossproofError(
                    f"Class {totals.argmin()} has no rows, so it has no best score."
                )
            if self.kernels.facts.family == "multinomial":
                return np.log(totals) - np.log(totals).mean()
            y, weight = np.arange(len(totals)), totals
        model = Classifier(self.kernels, loss_params=self.parameters)
        return np.asarray(model.fit(np.zeros((len(y), 1)), y, weight).intercept_)

    @functools.cached_property
    def _bound(self) -> BoundClasses:
        return BoundClasses(self.kernels, self.parameters)

    def _label_count(self, shape: tuple[int, ...]) -> int:
        return 1 if self.kernels.TAKES_CLASS_NUMBERS else math.prod(shape[1:])

    def _scores(self, z: np.ndarray, rows: int) -> np.ndarray:
        if z.ndim != 2 or z.shape[0] != rows or z.shape[1] < 2:
            raise LossproofError(
                f"A loss over classes needs scores of shape ({rows}, K), not {z.shape}. Set "
                "num_class, or for two classes use a loss of one score, such as 'logistic'."
            )
        return z

    def _labels(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        if y.ndim == 1 and not self.kernels.TAKES_CLASS_NUMBERS:
            given.require_class_numbers(y, z.shape[1])
            return y
        self.kernels.check_domains(y, z.shape[1])
        return y.astype(np.intp if y.ndim == 1 else np.float64)

    def _default_scale(self, z: np.ndarray) -> float:
        """Each library enlarges the diagonal in its own way."""
        return 2.0 if is_from_xgboost(z) else z.shape[1] / (z.shape[1] - 1)

    def _values(self, z: np.ndarray, y: Array) -> Array:
        return self._bound.value(self._bound.inside(z.astype(np.float64)), y)

    def _derivatives(self, z: np.ndarray, y: Array, weight: Array | None) -> Derivatives:
        exact, loss = partial(self._bound.evaluate, "gradient_diagonal"), self._bound
        if not self.floor or (loss.convex and loss.smooth):
            return exact
        rows = sampled(len(z), weight)
        slopes = exact(z[rows].astype(np.float64), y[rows])[0]
        return partial(floored, exact, 0.0 if loss.smooth else usual(abs(slopes), 1.0))


def _fits_float32(x: Array) -> bool:
    return x.min() >= -_LARGEST and x.max() <= _LARGEST


def _not_finite(z: Array, y: Array, g: Array, h: Array, offset: int) -> LossproofError:
    row = np.argwhere(~((np.abs(g) <= _LARGEST) & (np.abs(h) <= _LARGEST)))[0, 0]
    return LossproofError(
        f"Row {offset + row}, with score {z[row]} and label {y[row]}, has gradient {g[row]} and "
        f"Hessian {h[row]}. A booster needs both to be finite in float32. {REMEDY}"
    )
