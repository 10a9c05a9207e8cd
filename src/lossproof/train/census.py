"""What one pass over the labels tells: their weight and their level."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train.bound import label_columns
from lossproof.train.rows import Data, Rows, total


class Census(NamedTuple):
    weight: float  # of all the rows
    level: Array  # each class's weight, or the mean of y
    offset: float  # its mean, where there is one a row
    counts: Array | None = None  # of each class's rows
    ends: Array | None = None  # the least and greatest y

    @classmethod
    def of_classes(cls, rows: Data, classes: int) -> Self:
        counts, level, weight, offset = total(rows.labels.each(partial(_count, classes)))
        return cls(_positive(level.sum()), level, offset / weight, counts)

    @classmethod
    def of_values(cls, rows: Data) -> Self:
        weight, y, offset, ends = total(rows.labels.each(_measure))
        weight = _positive(weight)
        return cls(weight, y / weight, offset / weight, ends=np.array([min(ends), max(ends)]))


def _count(classes: int, rows: Rows) -> tuple:
    y, weight = rows.y, rows.weight
    if classes > 2:
        counts = np.bincount(y, minlength=classes).astype(float)
        weights = counts if weight is None else np.bincount(y, weight, classes)
    else:  # with no copy of y, as `bincount` would make
        counts = np.array([len(y) - (ones := np.count_nonzero(y)), ones], float)
        weights = counts if weight is None else np.array([_sum(y == k, weight) for k in (0, 1)])
    factored = weights if rows.factors is None else weights * rows.factors
    return counts, factored, weights.sum(), _sum(rows.offset, weight)


def _measure(rows: Rows) -> tuple:
    y, weight = label_columns(rows.y)[0], rows.weight
    counted = y if weight is None or weight.all() else y[weight > 0]
    ends = [counted.min(), counted.max()] if len(counted) else []
    whole = len(y) if weight is None else weight.sum()
    return whole, _sum(y, weight), _sum(rows.offset, weight), ends


def _sum(values: Array | None, weight: Array | None) -> float:
    if values is None or values.ndim > 1:
        return 0.0
    return values.sum() if weight is None else np.einsum("i,i", values, weight)


def _positive(weight: float) -> float:
    if not weight > 0:
        raise LossproofError("Every weight is zero, so there is nothing to fit.")
    return float(weight)
