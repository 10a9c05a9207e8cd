"""Rows in Dask chunks. A pass is one task for each chunk and a tree of sums."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train import inputs, threads
from lossproof.train.rows import Block, Rows, joined, total

T = TypeVar("T")

_FAN_IN = 16


@dataclass(frozen=True)
class Chunks:
    """Nothing is kept between passes, so the data may exceed memory and a worker may be lost."""

    sources: list[tuple]  # each chunk's X, y, weight and offset, delayed
    shape: tuple[int, int]
    is_sparse: bool = False
    entries_per_row: float = 0
    steps: tuple[Callable[[Rows], Rows], ...] = ()

    @property
    def labels(self) -> "Chunks":
        return replace(self, sources=[(None, *rest) for _, *rest in self.sources])

    def sum(self, f: Callable[[Block], tuple], dtype: type | None = None) -> tuple:
        parts = self._tasks(methodcaller("sum", f, dtype, threaded=False))
        while len(parts) > 1:
            groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
            parts = [dask.delayed(total)(group) for group in groups]
        return parts[0].compute()

    def each(self, f: Callable[[Rows], T]) -> list[T]:
        return list(dask.compute(*self._tasks(f)))

    def map(self, f: Callable[[Rows], Rows]) -> "Chunks":
        return replace(self, steps=(*self.steps, f))

    def sample(self, share: float | Array) -> Rows:
        return joined(self.each(methodcaller("sample", share)))

    def _tasks(self, f: Callable[[Rows], Any]) -> list[Any]:
        task = dask.delayed(partial(_on_chunk, self.steps, f), name="lossproof", traverse=False)
        return [task(*source) for source in self.sources]


def _on_chunk(steps: tuple, f: Callable[[Rows], T], X: Any, y: Any, weight: Any, offset: Any) -> T:
    X = np.empty((len(y), 0)) if X is None else inputs.matrix(X)
    with threads.borrowed(), np.errstate(all="ignore"):
        rows = inputs.assemble(X, y, weight, offset)
        for step in steps:
            rows = step(rows)
        return f(rows)


def assemble(estimator: Any, X: Any, y: Any, weight: Any, offset: Any, reset: bool) -> Chunks:
    X = _features(estimator, X, reset)
    others = _aligned(X, y=y, sample_weight=weight, offset=offset)
    lengths = _lengths(X) or dask.compute(*map(dask.delayed(len), others[0]))
    sources = [part for n, *part in zip(lengths, _parts(X), *others, strict=True) if n]
    if not sources:
        raise LossproofError("X has no rows.")
    chunks = Chunks(list(map(tuple, sources)), (sum(lengths), X.shape[1]), False, X.shape[1])
    if sparse.issparse(X._meta):
        entries = sum(chunks.each(_entries))
        return replace(chunks, is_sparse=True, entries_per_row=entries / sum(lengths))
    return chunks


def mapped(estimator: Any, score: Callable[[Any, Any], Any], X: Any, offset: Any) -> da.Array:
    """`score` of each chunk, as a lazy array."""
    X = _features(estimator, X, reset=False)
    one = score(np.zeros((1, X.shape[1])), None)
    task = dask.delayed(partial(_score_chunk, score), name="lossproof", traverse=False)
    (offsets,) = _aligned(X, offset=offset)
    return da.concatenate(
        [
            da.from_delayed(task(part, shift), (n, *one.shape[1:]), meta=one[:0])
            for n, part, shift in zip(X.chunks[0], _parts(X), offsets, strict=True)
        ]
    )


def _score_chunk(score: Callable[[Any, Any], T], X: Any, offset: Any) -> T:
    return score(inputs.matrix(X), offset)


def _entries(rows: Rows) -> int:
    return rows.X.size


def _features(estimator: Any, X: Any, reset: bool) -> da.Array:
    """X as an array whose chunks hold whole rows, with its columns checked."""
    if X.ndim != 2:
        raise LossproofError(f"X must have two dimensions, not {X.ndim}.")
    if isinstance(X, da.Array):
        inputs.features(estimator, np.zeros((1, X.shape[1]), X.dtype), reset)
        return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X.copy()
    import pandas as pd

    inputs.require_numbers(X)
    inputs.features(estimator, pd.DataFrame(0.0, [0], X.columns), reset)
    return X.astype(np.float64).to_dask_array()


def _aligned(X: da.Array, **columns: Any) -> list[list[Any]]:
    """Each of `columns` in the same chunks as X. Rows are counted only if they must be."""
    lengths, aligned = _lengths(X), []
    for name, column in columns.items():
        if column is None or np.ndim(column) == 0:
            aligned.append([column] * X.numblocks[0])
            continue
        if not lengths and inputs.is_dask(column) and column.npartitions == X.numblocks[0]:
            aligned.append(_parts(column))
            continue
        lengths = lengths or X.compute_chunk_sizes().chunks[0]
        if not inputs.is_dask(column):
            column = np.asarray(column)
        elif not isinstance(column, da.Array):
            column = column.to_dask_array(lengths=True)
        elif not _lengths(column):
            column = column.copy().compute_chunk_sizes()
        if len(column) != sum(lengths):
            raise LossproofError(f"{name} has {len(column)} rows, but X has {sum(lengths)}.")
        if isinstance(column, da.Array):
            aligned.append(_parts(column.rechunk((lengths, *column.shape[1:]))))
        else:
            ends = itertools.accumulate(lengths, initial=0)
            aligned.append([column[a:b] for a, b in itertools.pairwise(ends)])
    return aligned


def _lengths(array: da.Array) -> tuple[int, ...]:
    return () if math.isnan(array.shape[0]) else array.chunks[0]


def _parts(collection: Any) -> list[Any]:
    parts = collection.to_delayed()
    return parts.ravel().tolist() if isinstance(parts, np.ndarray) else parts
