"""Any loss as an objective for XGBoost and LightGBM. Neither library is imported."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lossproof.errors import LossproofError
from lossproof.formula.catalogue import SOFTMAX
from lossproof.loading import kernels_for
from lossproof.runtime import Array, Kernels

Derivatives = Callable[[Array, Array], tuple[Array, Array]]

_MAX_STEP = 4.0  # in z, where the residual gives no better scale
_BLOCK = 16384  # numbers that are worked on together, in the cache
_LARGEST = float(np.finfo(np.float32).max)  # both libraries keep derivatives in float32


def objective(
    loss: Any,
    *,
    let: Mapping[str, Any] | None = None,
    assume: Iterable[str] | str | None = None,
    floor: bool = True,
    hessian_scale: float | None = None,
    **parameters: float,
) -> "Objective":
    """The objective for `loss`: a name, a formula or a derivation, with its parameters' values.

    With `floor`, a Hessian that is negative or too small to train on is raised. `hessian_scale`
    multiplies every Hessian; the default is 1, and for softmax the library's own factor.
    """
    kernels = kernels_for(loss, let=let, assume=assume)
    if hessian_scale is not None and not 0 < hessian_scale < math.inf:
        raise LossproofError(f"hessian_scale must be a positive number, not {hessian_scale}.")
    kind = SoftmaxObjective if kernels.NAME == SOFTMAX else Objective
    return kind(kernels, parameters, floor, hessian_scale)


class Objective:
    """Gives `(gradient, hessian)` for `(y_true, y_pred, sample_weight)`, where y_pred is raw."""

    def __init__(
        self,
        kernels: Kernels,
        parameters: dict[str, float],
        floor: bool,
        hessian_scale: float | None,
    ) -> None:
        if not kernels.HAS_LABEL:
            raise LossproofError(f"{kernels.FORMULA!r} has no label y, so there is nothing to fit.")
        if set(parameters) != set(kernels.PARAMETERS):
            raise LossproofError(
                f"The loss needs the parameters [{', '.join(kernels.PARAMETERS)}], "
                f"but was given [{', '.join(parameters)}]."
            )
        kernels.check(np.empty(0), **parameters)
        self.kernels, self.parameters = kernels, parameters
        self.floor, self.hessian_scale = floor, hessian_scale
        self.__name__ = kernels.NAME

    def __repr__(self) -> str:
        name = self.kernels.NAME if self.kernels.NAME != "loss" else self.kernels.FORMULA
        values = "".join(f", {name}={x!r}" for name, x in self.parameters.items())
        return f"objective({name!r}{values})"

    def __deepcopy__(self, memo: dict) -> "Objective":
        return copy.copy(self)  # LightGBM copies its options often, and kernels never change

    def __call__(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        y, z, weight = self._inputs(y_true, y_pred, sample_weight)
        dtype = np.float32 if z.dtype == np.float32 else np.float64
        gradient, hessian = np.empty_like(z, dtype), np.empty_like(z, dtype)
        scale = self.hessian_scale or self._default_scale(z)
        step = max(1, _BLOCK // math.prod(z.shape[1:]))
        with np.errstate(all="ignore"):
            derivatives = self._derivatives(z, y)
            for rows in (slice(start, start + step) for start in range(0, len(z), step)):
                g, h = derivatives(z[rows].astype(np.float64, copy=False), y[rows])
                if weight is not None:
                    g, h = (g.T * weight[rows]).T, (h.T * weight[rows]).T
                if scale != 1:
                    h *= scale
                if not all(a.min() >= -_LARGEST and a.max() <= _LARGEST for a in (g, h)):
                    raise _not_finite(z[rows], y[rows], g, h, rows.start)
                gradient[rows], hessian[rows] = g, h
        return gradient, hessian

    def native(self, scores: ArrayLike, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """The objective for `xgboost.train` and `lightgbm.train`."""
        return self(*_unpacked(scores, data))

    def metric(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The weighted mean loss of raw scores: the `eval_metric` of XGBoost's estimators."""
        y, z, weight = self._inputs(y_true, y_pred, sample_weight)
        mean = float(np.average(self.kernels.value(z, y, **self.parameters), weights=weight))
        if not math.isfinite(mean):
            raise LossproofError(f"The mean loss is {mean}. {_REMEDY}")
        return mean

    def lightgbm_metric(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[str, float, bool]:
        """The `eval_metric` of LightGBM's estimators."""
        return self.kernels.NAME, self.metric(y_true, y_pred, sample_weight), False

    def native_metric(self, scores: ArrayLike, data: Any) -> tuple:
        """The `custom_metric` of `xgboost.train` and the `feval` of `lightgbm.train`."""
        result = self.lightgbm_metric(*_unpacked(scores, data))
        return result if hasattr(data, "get_init_score") else result[:2]

    def predict(self, scores: ArrayLike) -> Array:
        """The label that raw scores stand for. With two labels, the chance of the greater."""
        if not hasattr(self.kernels, "prediction"):
            raise LossproofError(
                f"No prediction was derived for {self.kernels.FORMULA!r}. Use the raw scores."
            )
        return self.kernels.prediction(scores, **self.parameters)

    def start(self, y_true: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """The constant score with the least loss."""
        allowed = np.clip(np.zeros(np.size(y_true)), *self.kernels.score_limits)
        y, _, weight = self._inputs(y_true, allowed, sample_weight)
        return _best_constant(self.kernels, self.parameters, y, weight)

    def _inputs(self, y_true: ArrayLike, y_pred: ArrayLike, weight: ArrayLike | None) -> tuple:
        if hasattr(y_pred, "get_label"):
            raise LossproofError("`train` needs objective.native and objective.native_metric.")
        y, z = _numbers(y_true), np.asarray(y_pred)
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if y.ndim != 1 or not len(y):
            raise LossproofError(f"Expected one label for each row, not shape {y.shape}.")
        z = self._scores(z, len(y))
        return self._labels(y, z), z, _weights(weight, len(y))

    def _scores(self, z: np.ndarray, rows: int) -> np.ndarray:
        if z.shape not in ((rows,), (rows, 1)):
            raise LossproofError(
                f"Expected one score for each of {rows} rows, not shape {z.shape}. "
                "For several classes, use the loss 'softmax'."
            )
        low, high = self.kernels.score_limits
        least, greatest = float(z.min()), float(z.max())
        if not math.isfinite(least + greatest):
            raise LossproofError(f"A score is not finite. {_REMEDY}")
        if least < low or greatest > high:
            raise LossproofError(
                f"The scores run from {least} to {greatest}, which is outside the domain of z. "
                "Start from `objective.start(y)`, or write the loss in a score that has no limits."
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

    def _derivatives(self, all_z: np.ndarray, all_y: Array) -> Derivatives:
        """A booster steps by -g/h. A floor under h keeps that step downhill and moderate."""
        kernel = self.kernels.unchecked("gradient_hessian", **self.parameters)
        is_tame = self.kernels.CONVEX and self.kernels.SMOOTH and not self._is_least_at_label
        if is_tame or not self.floor:
            return kernel
        some = slice(None, None, len(all_z) // 1000 + 1)
        z, y = all_z[some].astype(np.float64), all_y[some]
        usual_residual = _usual(z - y)
        least_slope = 0.0 if self.kernels.SMOOTH else _usual(kernel(z, y)[0])

        def floored(z: Array, y: Array) -> tuple[Array, Array]:
            g, h = kernel(z, y)
            step: Any = _MAX_STEP
            if self._is_least_at_label:
                step = 2 * np.maximum(abs(z - y), usual_residual)
            return g, np.maximum(h, np.maximum(abs(g), least_slope) / step)

        return floored

    @functools.cached_property
    def _is_least_at_label(self) -> bool:
        """Whether the score is in the label's units, as in a loss of z - y."""
        low, high = np.clip(self.kernels.label_limits, *self.kernels.score_limits)
        if self.kernels.LABELS or high < 1000:
            return False
        y = np.full(2, max(low, 100.0))
        below, above = self.kernels.unchecked("gradient", **self.parameters)(y * [0.5, 2], y)
        return bool(below <= 0 <= above)


class SoftmaxObjective(Objective):
    """Scores have shape (n, K), and the Hessian is its diagonal."""

    def start(self, y_true: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
        """The K scores whose probabilities are the classes' shares. They add up to zero."""
        y = _numbers(y_true).ravel()
        self.kernels.check(y)
        totals = np.bincount(y.astype(np.intp), _weights(sample_weight, len(y)), minlength=2)
        if not totals.all():
            raise LossproofError(f"Class {totals.argmin()} has no rows, so it has no best score.")
        return np.log(totals) - np.log(totals).mean()

    def _scores(self, z: np.ndarray, rows: int) -> np.ndarray:
        if z.ndim != 2 or z.shape[0] != rows or z.shape[1] < 2:
            raise LossproofError(
                f"Softmax needs scores of shape ({rows}, K), not {z.shape}. Set num_class, "
                "or for two classes use the loss 'logistic'."
            )
        return z

    def _labels(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        self.kernels.check_domains(y, z.shape[1])
        return y.astype(np.intp)

    def _default_scale(self, z: np.ndarray) -> float:
        """Each library enlarges the diagonal in its own way. Only XGBoost's scores are float32."""
        return 2.0 if z.dtype == np.float32 else z.shape[1] / (z.shape[1] - 1)

    def _derivatives(self, all_z: np.ndarray, all_y: Array) -> Derivatives:
        return self.kernels.unchecked("gradient_diagonal")


def _best_constant(
    kernels: Kernels, parameters: dict[str, float], y: Array, weight: Array | None
) -> float:
    """The lowest of the minima that a wide grid of scores brackets."""
    from scipy.optimize import brentq

    y, inverse = np.unique(y, return_inverse=True)
    totals = np.bincount(inverse, weight)
    y, shares = y[totals > 0], totals[totals > 0] / totals.sum()

    def mean(z: float, kernel: Any = kernels.gradient) -> float:
        with np.errstate(all="ignore"):
            return float(np.clip(kernel(z, y, **parameters), -1e300, 1e300) @ shares)

    sizes = np.append(4.0 ** np.arange(-1, 5), 4 * np.abs(y).max())
    spread = np.quantile(y, np.linspace(0, 1, 9), method="inverted_cdf", weights=shares)
    beside = spread[[0, -1]] * [1 - 1e-9, 1 + 1e-9]
    grid = np.unique(np.clip([*sizes, *-sizes, 0, *spread, *beside], *kernels.score_limits))
    sloping = [(z, slope) for z in grid if abs(slope := mean(z)) > 0]
    minima = [
        brentq(mean, a, b, xtol=1e-15, maxiter=2000)
        for (a, left), (b, right) in itertools.pairwise(sloping)
        if left < 0 < right
    ]
    if not minima:
        raise LossproofError(
            "No constant score is best: the loss never rises on one side. Are all labels the same?"
        )
    return float(min(minima, key=lambda z: mean(z, kernels.value)))


def _unpacked(scores: ArrayLike, data: Any) -> tuple:
    if not hasattr(data, "get_label"):
        raise LossproofError(
            "objective.native and objective.native_metric are for `train`. A scikit-learn class "
            "takes the objective itself, and objective.metric or objective.lightgbm_metric."
        )
    return data.get_label(), scores, data.get_weight()


def _numbers(labels: ArrayLike) -> np.ndarray:
    y = np.asarray(labels)
    try:
        return y if y.dtype.kind in "biuf" else y.astype(np.float64)
    except (TypeError, ValueError):
        raise LossproofError("Labels must be numbers. Encode classes as 0, 1 and so on.") from None


def _usual(values: Array) -> float:
    """The median size of those that are not zero."""
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 1.0


def _weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray | None:
    if sample_weight is None or not np.size(sample_weight):  # XGBoost's "none" is an empty array
        return None
    weight = np.asarray(sample_weight)
    if weight.shape != (rows,):
        raise LossproofError(
            f"Expected a weight for each of {rows} rows, not shape {weight.shape}."
        )
    if not (weight.min() >= 0 and 0 < weight.max() < math.inf):
        raise LossproofError("Weights must be finite and not negative, and not all zero.")
    return weight


_REMEDY = "If training diverged, lower the learning rate or set max_delta_step."


def _not_finite(z: Array, y: Array, g: Array, h: Array, offset: int) -> LossproofError:
    row = np.argwhere(~((np.abs(g) <= _LARGEST) & (np.abs(h) <= _LARGEST)))[0, 0]
    return LossproofError(
        f"Row {offset + row}, with score {z[row]} and label {y[row]}, has gradient {g[row]} and "
        f"Hessian {h[row]}. A booster needs both to be finite in float32. {_REMEDY}"
    )
