"""Scores and predictions for new rows."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train import inputs, threads
from lossproof.train.bound import Bound
from lossproof.train.designs import Matrix, row_view
from lossproof.train.rows import BLOCK_ROWS, Rows

_BLOCK_ENTRIES = 2**20  # of X, enough to pay for handing a block to a thread
_LEAST_ROWS = 512  # of a block, for BLAS to be efficient


def scored(
    coef: Array,
    intercept: Array | float,
    finish: Callable[[Array], NDArray] | None,
    for_classes: bool,
    X: Matrix,
    offset: ArrayLike | None,
) -> NDArray:
    """`finish(X @ coef.T + intercept + offset)`. Many rows go in blocks, on threads."""
    n = X.shape[0]
    w = coef[0] if coef.shape[:-1] == (1,) else coef.T
    if (offset := inputs.vector(offset, n, "offset", tables=True)) is not None:
        offset = inputs.offsets(offset, len(np.atleast_2d(coef)), for_classes)

    def block(X: Matrix, offset: Array | None) -> NDArray:
        with np.errstate(all="ignore"):  # here, since a thread does not inherit it
            z = X @ w
            z += intercept if offset is None else intercept + offset
            if not math.isfinite(z.sum()):
                inputs.require_finite(Rows(X, z))
                if np.isnan(z).any():
                    raise LossproofError("X is so large that a score overflows, and has no sign.")
            return finish(z) if finish else z

    if n <= BLOCK_ROWS and X.size <= _BLOCK_ENTRIES:
        return block(X, offset)
    height = min(BLOCK_ROWS, max(_LEAST_ROWS, _BLOCK_ENTRIES * n // max(X.size, 1)))
    first = block(row_view(X, 0, 1), None)
    result = np.empty((n, *first.shape[1:]), first.dtype)

    def fill(starts: Sequence[int]) -> None:
        for i in starts:
            part = None if offset is None else offset[i : i + height]
            result[i : i + height] = block(row_view(X, i, i + height), part)

    threads.spread(fill, range(0, n, height))
    return result


def labels(loss: Bound, classes: NDArray, z: Array) -> NDArray:
    return classes.take(loss.classify(z))
