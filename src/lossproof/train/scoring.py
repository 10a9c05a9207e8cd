"""Scores and predictions for new rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train import inputs, threads
from lossproof.train.designs import row_view
from lossproof.train.losses import AnyLoss, Loss
from lossproof.train.rows import Rows

_BLOCK_ROWS = 2**14
_BLOCK_ENTRIES = 2**20


def scored(
    coef: Array, intercept: Any, finish: Callable[[Array], Any] | None, X: Any, offset: Any
) -> Any:
    """`finish(X @ coef.T + intercept + offset)`. Many rows go in blocks, on threads."""
    n = X.shape[0]
    offset = inputs.vector(offset, n, "offset", tables=True)
    w = coef[0] if coef.shape[:-1] == (1,) else coef.T
    if offset is not None and offset.shape[1:] != w.shape[1:]:
        raise LossproofError(f"offset has shape {offset.shape}, not {(n, *w.shape[1:])}.")

    def block(X: Any, offset: Array | None) -> Any:
        with np.errstate(invalid="ignore"):
            z = X @ w
            z += intercept if offset is None else intercept + offset
            finite = math.isfinite(z.sum())
        if not finite:
            inputs.require_finite(Rows(X, None))
        return finish(z) if finish else z

    if n <= _BLOCK_ROWS and X.size <= _BLOCK_ENTRIES:
        return block(X, offset)
    height = min(_BLOCK_ROWS, max(512, _BLOCK_ENTRIES * n // max(X.size, 1)))
    first = block(row_view(X, 0, 1), None)
    result = np.empty((n, *first.shape[1:]), first.dtype)

    def fill(starts: Sequence[int]) -> None:
        for i in starts:
            part = None if offset is None else offset[i : i + height]
            result[i : i + height] = block(row_view(X, i, i + height), part)

    threads.spread(fill, range(0, n, height))
    return result


def labels(classes: Any, z: Array) -> Any:
    """By the sign of the score, since the probability rounds to ½ on both sides of zero."""
    return classes.take((z >= 0).view(np.uint8) if z.ndim == 1 else z.argmax(axis=1))


def probabilities(loss: AnyLoss, z: Array) -> Array:
    if not isinstance(loss, Loss):
        return loss.predict(z)
    p = loss.probability(z)
    if z.ndim == 2:  # one model for each class
        p = p.clip(np.finfo(float).tiny, 1)
        return p / p.sum(axis=1, keepdims=True)
    both = np.empty((len(z), 2))
    np.minimum(np.maximum(p, 0, out=p), 1, out=both[:, 1])
    np.subtract(1, both[:, 1], out=both[:, 0])
    return both
