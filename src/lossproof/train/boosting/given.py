"""Checks on the labels and weights that the libraries pass."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from lossproof.errors import LossproofError


class BoosterRows(Protocol):
    """XGBoost's DMatrix or LightGBM's Dataset."""

    def get_label(self) -> ArrayLike: ...

    def get_weight(self) -> ArrayLike | None: ...


def require_class_numbers(y: np.ndarray, count: float) -> None:
    if not ((y >= 0) & (y < count) & (y % 1 == 0)).all():
        raise LossproofError(
            "y must hold class numbers 0, 1, ..., or for a loss of rows of probabilities, "
            "`objective.numbered(rows)`."
        )


def unpacked(scores: ArrayLike, data: BoosterRows) -> tuple:
    if not hasattr(data, "get_label"):
        raise LossproofError(
            "objective.native and objective.native_metric are for `train`. A scikit-learn class "
            "takes the objective itself, and objective.metric or objective.lightgbm_metric."
        )
    return data.get_label(), scores, data.get_weight()


def as_numbers(labels: ArrayLike) -> np.ndarray:
    y = np.asarray(labels)
    try:
        return y if y.dtype.kind in "biuf" else y.astype(np.float64)
    except (TypeError, ValueError):
        raise LossproofError("Labels must be numbers. Encode classes as 0, 1 and so on.") from None


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray | None:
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
