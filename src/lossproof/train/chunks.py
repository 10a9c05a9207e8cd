"""Rows in Dask chunks. A pass is one task for each chunk and a tree of sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, methodcaller
from typing import TYPE_CHECKING, TypeVar

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train import inputs, threads
from lossproof.train.pairing import Given, Lazy, Pairing, computed, has_rows, require_even
from lossproof.train.rows import Block, Rows, joined, total

if TYPE_CHECKING:
    from lossproof.train.base import LinearModel
    from lossproof.train.estimators import Classifier, Regressor

T = TypeVar("T")
Change = Callable[[Rows], Rows]
Scorer = Callable[[Given, Given], np.ndarray]  # of X and an offset

_FAN_IN = 16  # sums that one task adds: a shallow tree, whose tasks still hold few Hessians


@dataclass(frozen=True)
class Chunks:
    """Nothing is kept between passes, so the data may exceed memory and a worker may be lost."""

    pairing: Pairing
    label_pairing: Pairing  # optimised without X, so that a file's other columns are not read
    shape: tuple[int, int]
    is_sparse: bool = False
    entries_per_row: float = 0
    changes: tuple[Change, ...] = ()
    reads_x: bool = True
    whole: None = None

    @property
    def labels(self) -> "Chunks":
        return replace(self, pairing=self.label_pairing, reads_x=False)

    @property
    def bare(self) -> "Chunks":
        rows = self.labels.map(attrgetter("bare"))
        return replace(rows, shape=(self.shape[0], 1), is_sparse=False, entries_per_row=1)

    def sum(self, f: Callable[[Block], tuple], dtype: type | None = None) -> tuple:
        def tree(chunks: list[tuple]) -> list[Delayed]:
            parts = self._tasks(methodcaller("sum", f, dtype, threaded=False), chunks)
            while len(parts) > 1:
                groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
                parts = [dask.delayed(_total)(group) for group in groups]
            return parts

        return self.pairing.compute(tree)[0][0]

    def swept(self, sweep: Callable[[Block], tuple | None]) -> None:
        """Dask has the threads, and `sum` sweeps each block."""

    def each(self, f: Callable[[Rows], T]) -> list[T]:
        return [x for found in self.pairing.compute(partial(self._tasks, f)) for x in found]

    def map(self, f: Change) -> "Chunks":
        return replace(self, changes=(*self.changes, f))

    def sample(self, share: float | Array) -> Rows:
        return joined(self.each(methodcaller("sample", share)))

    def _tasks(self, f: Callable[[Rows], object], chunks: list[tuple]) -> list[Delayed]:
        task = _task(_on_chunk, self.changes, f)
        return [task(X if self.reads_x else None, *rest) for X, *rest in chunks]


def assemble(
    estimator: "LinearModel", X: Lazy, y: Given, weight: Given, offset: Given, reset: bool
) -> Chunks | Rows:
    others = {"y": y, "sample_weight": weight, "offset": offset}
    if not inputs.is_dask(X):
        return inputs.assemble(inputs.features(estimator, X, reset), *computed(**others))
    _check_features(estimator, X, reset)
    pairing = Pairing(X=X, **others)
    label_pairing = Pairing(X=None, **others) if inputs.is_dask(y) else pairing
    chunks = Chunks(pairing, label_pairing, (0, 0))
    n = sum(pairing.lengths or label_pairing.lengths or chunks.labels.each(_height))
    if not n:
        pairing.match_by_position()  # it may be y alone that is empty
        raise LossproofError("X has no rows.")
    is_sparse, p = sparse.issparse(X._meta), X.shape[1]
    entries_per_row = sum(chunks.each(_entries)) / n if is_sparse else p
    return replace(chunks, shape=(n, p), is_sparse=is_sparse, entries_per_row=entries_per_row)


def mapped(estimator: "LinearModel", score: Scorer, X: Lazy, offset: Given) -> da.Array:
    """`score` of each chunk, as a lazy array."""
    _check_features(estimator, X, reset=False)
    one = score(np.zeros((1, X.shape[1])), None)
    pairing = Pairing(X=X, offset=offset)
    if has_rows(offset) and not pairing.is_from_one_frame:
        pairing.match_by_position()  # a lazy result cannot do that later
    task = _task(_score_chunk, score)
    lengths = pairing.lengths or [np.nan] * len(pairing.chunks)
    return da.concatenate(
        [
            da.from_delayed(task(*chunk), (n, *one.shape[1:]), meta=one[:0])
            for n, chunk in zip(lengths, pairing.chunks, strict=True)
        ]
    )


def predictions(
    estimator: "Classifier | Regressor", X: Lazy, y: Given, weight: Given, offset: Given
) -> tuple:
    """y, the predictions and the weights, in memory and in one order."""
    others = {"y": y, "sample_weight": weight, "offset": offset}
    if not inputs.is_dask(X):
        y, weight, offset = computed(**others)
        return y, estimator.predict(X, offset), weight
    _check_features(estimator, X, reset=False)
    task = _task(_predict_chunk, estimator)
    found = Pairing(X=X, **others).compute(lambda chunks: [task(*chunk) for chunk in chunks])
    if not any(found):
        raise LossproofError("X has no rows.")
    rows = joined([rows for chunk in found for rows in chunk])
    return rows.y, rows.X[:, 0], rows.weight


def _task(f: Callable[..., object], *arguments: object) -> Delayed:
    return dask.delayed(partial(f, *arguments), name="lossproof", traverse=False)


def _on_chunk(
    changes: tuple[Change, ...], f: Callable[[Rows], T], X: Given, *others: Given
) -> list[T]:
    """`f` of the chunk, or nothing if it is empty."""
    if not (n := require_even(X, *others)):
        return []
    with threads.borrowed(), np.errstate(all="ignore"):
        rows = inputs.assemble(np.empty((n, 0)) if X is None else inputs.matrix(X), *others)
        for change in changes:
            rows = change(rows)
        return [f(rows)]


def _total(group: list[list[tuple]]) -> list[tuple]:
    sums = [x for found in group for x in found]
    return sums and [total(sums)]


def _score_chunk(score: Scorer, X: Given, offset: Given) -> np.ndarray:
    require_even(X, offset)
    return score(inputs.matrix(X), offset)


def _predict_chunk(
    estimator: "Classifier | Regressor", X: Lazy, y: Given, weight: Given, offset: Given
) -> list[Rows]:
    if not require_even(X, y, weight, offset):
        return []
    return [inputs.assemble(estimator.predict(X, offset)[:, None], y, weight, None)]


def _height(rows: Rows) -> int:
    return rows.shape[0]


def _entries(rows: Rows) -> int:
    return rows.X.size


def _check_features(estimator: "LinearModel", X: Lazy, reset: bool) -> None:
    if X.ndim != 2:
        raise LossproofError(f"X must have two dimensions, not {X.ndim}.")
    if isinstance(X, da.Array):
        inputs.features(estimator, np.zeros((1, X.shape[1]), X.dtype), reset)
    else:
        inputs.require_numbers(X)
        inputs.features(estimator, pd.DataFrame(0.0, [0], X.columns), reset)
