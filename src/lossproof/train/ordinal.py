"""Classes for a loss whose label takes a few values in order, as that of an ordered model does."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train import inputs
from lossproof.train.bound import label_columns
from lossproof.train.rows import Data, Rows


def declared_order(y: inputs.Values) -> NDArray | None:
    """That of an ordered categorical."""
    kind = getattr(y, "dtype", None)
    return (
        np.asarray(kind.categories)
        if kind is not None and getattr(kind, "ordered", False)
        else None
    )


def classes_of(rows: Data, values: tuple[float, ...], order: NDArray | None) -> NDArray:
    """A class for each of the label's `values`."""
    found = np.unique(np.concatenate(rows.labels.each(inputs.classes_in)))
    if order is not None:
        found = order[np.isin(order, found)].astype(found.dtype)
    if len(found) != len(values):
        raise LossproofError(
            f"y has {len(found)} classes, but the loss is for {len(values)}: its label takes the "
            f"values {', '.join(f'{value:g}' for value in values)}."
        )
    if order is None and len(found) > 2 and isinstance(found[0], str):
        raise LossproofError(
            f"The order of the classes {found.tolist()} matters to this loss, and text has none. "
            "Give numbers, or an ordered pandas.Categorical."
        )
    return found


def valued(classes: NDArray, values: tuple[float, ...], factors: Array | None, rows: Rows) -> Rows:
    """With each class replaced by its value, and weighted by its factor."""
    first, *further = label_columns(rows.y)
    matches = first[:, None] == classes
    if not (known := matches.any(axis=1)).all():
        raise LossproofError(
            f"y has a label that the model was not fitted to: {first[~known][0]!r}."
        )
    codes = matches.argmax(axis=1)
    y, weight = np.take(values, codes), rows.weight
    if factors is not None:
        weight = factors[codes] * (1 if weight is None else weight)
    return replace(rows, y=np.column_stack([y, *further]) if further else y, weight=weight)


def totals(rows: Data, values: tuple[float, ...]) -> Array:
    """Each class's weight, from `valued` rows."""
    return np.sum(rows.labels.each(partial(_totals, values)), axis=0)


def _totals(values: tuple[float, ...], rows: Rows) -> Array:
    codes = np.searchsorted(values, label_columns(rows.y)[0])
    return np.bincount(codes, rows.weight, len(values)).astype(float)
