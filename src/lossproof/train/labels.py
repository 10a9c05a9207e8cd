"""Classes in y: which there are, their numbers and their weights."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train.bound import label_columns
from lossproof.train.inputs import Values
from lossproof.train.rows import Data, Rows

ClassWeight = Mapping[object, float] | str | None

_BLOCK = 2**17  # labels


def classes_of(rows: Data) -> NDArray:
    found = rows.labels.each(_classes_in)
    return found[0] if len(found) == 1 else np.unique(np.concatenate(found))


def _classes_in(rows: Rows) -> NDArray:
    """The distinct labels, in order."""
    y = label_columns(rows.y)[0]
    if y.dtype.kind in "biuf" and len(y):
        least, greatest = y.min(), y.max()
        whole = y.dtype.kind != "f" or (float(least).is_integer() and float(greatest).is_integer())
        if whole and least != greatest:
            if y.dtype.kind != "f" and int(greatest) - int(least) == 1:
                return np.array([least, greatest])
            if np.count_nonzero(y == least) + np.count_nonzero(y == greatest) == len(y):
                return np.array([least, greatest])
    if y.dtype.kind in "biuUS":  # a block at a time, since `unique` copies them
        blocks = (y[i : i + _BLOCK] for i in range(0, len(y) or 1, _BLOCK))
        return functools.reduce(np.union1d, map(np.unique, blocks))
    import pandas as pd

    distinct = pd.unique(y)
    if pd.isna(distinct).any():
        raise LossproofError("y contains NaN or a missing label. Drop those rows.")
    if len(y):
        if y.dtype.kind == "f":
            assert_all_finite(distinct, input_name="y")
        if y.dtype.kind == "O" and len({isinstance(label, str) for label in distinct}) > 1:
            raise LossproofError("y mixes text with other labels.")
        check_classification_targets(distinct[:1] if y.dtype.kind == "O" else np.tile(distinct, 2))
    return np.sort(distinct)


def in_order(classes: NDArray, y: Values, values: tuple[float, ...]) -> NDArray:
    """A class for each of a label's `values`. An ordered categorical gives their order."""
    if len(classes) != len(values):
        raise LossproofError(
            f"y has {len(classes)} classes, but the loss is for {len(values)}: its label takes the "
            f"values {', '.join(f'{value:g}' for value in values)}."
        )
    kind = getattr(y, "dtype", None)
    if kind is not None and getattr(kind, "ordered", False):
        order = np.asarray(kind.categories)
        return order[np.isin(order, classes)].astype(classes.dtype)
    if len(classes) > 2 and isinstance(classes[0], str):
        raise LossproofError(
            f"The order of the classes {classes.tolist()} matters to this loss, and text has none. "
            "Give numbers, or an ordered pandas.Categorical."
        )
    return classes


def encoded(classes: NDArray, factors: Array | None, rows: Rows) -> Rows:
    """With y as each row's index in `classes`, which holds them all and has those weights."""
    y = label_columns(rows.y)[0]
    if len(classes) == 2:
        codes = (y == classes[1]).view(np.uint8)
    elif y.dtype.kind == "i" and classes.tolist() == [*range(len(classes))]:
        codes = y
    else:
        order = classes.argsort()
        codes = order[np.searchsorted(classes, y, sorter=order)]
    return Rows(rows.X, codes, rows.weight, rows.offset, factors=factors)


def valued(classes: NDArray, factors: Array | None, values: tuple[float, ...], rows: Rows) -> Rows:
    """The same with each class's value in place of its index, and any further labels beside it."""
    coded = encoded(classes, factors, rows).weighed()
    y, further = np.take(values, coded.y), list(label_columns(rows.y))[1:]
    return replace(coded, y=np.column_stack([y, *further]) if further else y)


def class_weights(chosen: ClassWeight, classes: NDArray, totals: Array) -> Array | None:
    """The weights that were asked for, given each class's total sample weight."""
    if chosen is None:
        return None
    if isinstance(chosen, Mapping):
        labels = classes.tolist()
        if (unknown := chosen.keys() - set(labels)) and set(labels) - chosen.keys():
            raise LossproofError(f"class_weight names {list(unknown)}, but y has {labels}.")
        factors = np.array([chosen.get(label, 1) for label in labels], float)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise LossproofError("Each class weight must be a finite number, and not negative.")
        return factors
    if chosen != "balanced":
        raise LossproofError(f"class_weight must be a dict or 'balanced', not {chosen!r}.")
    return totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
