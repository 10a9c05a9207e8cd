"""X, y, weights and offsets from Dask, cut so that one task gets all of a row.

Dask optimises each collection by itself. Two columns of one frame then run two shuffles, which
leave the rows in two orders. So the collections are optimised together, into one graph.
"""

import bisect
import itertools
import math
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeGuard, cast

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import collections_to_expr
from dask.core import flatten
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.typing import Key
from numpy.typing import ArrayLike

from lossproof.errors import LossproofError
from lossproof.train.inputs import is_dask

Lazy: TypeAlias = da.Array | dd.DataFrame | dd.Series
Given: TypeAlias = object  # a lazy collection, an array in memory, one number, or None

# The first tasks of the shuffles that keep rows in the order in which they happen to arrive.
_SHUFFLES = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")


class Uneven(LossproofError):
    """The parts of one chunk differ in length."""


class _Parted(NamedTuple):
    parts: list[Delayed]
    shuffles: frozenset[str]
    lengths: tuple[int, ...] | None = None


class Pairing:
    """`chunks` holds each chunk's part of every column. The first lazy column sets the chunks.

    Counting rows takes a pass. So columns with equally many parts are paired part by part, and
    are counted only if a task finds that their lengths differ.
    """

    def __init__(self, **given: Given) -> None:
        self._given = given
        lazy = {name: a for name, a in given.items() if _is_lazy(a)}
        self._frames = {name: a for name, a in lazy.items() if not isinstance(a, da.Array)}
        arrays = {name: a for name, a in lazy.items() if isinstance(a, da.Array)}
        found = _frame_columns(self._frames) | _array_columns(arrays)
        self._columns = {name: found[name] for name in lazy}
        self._in_memory = {
            name: np.asanyarray(a) for name, a in given.items() if name not in lazy and has_rows(a)
        }
        columns = list(self._columns.values())
        if self._in_memory or len({column.shuffles for column in columns}) > 1:
            for name, column in lazy.items():
                _require_fixed_order(name, column)
        self.lengths = columns[0].lengths
        self.chunks = self._zipped({name: column.parts for name, column in found.items()})
        uneven = len({len(column.parts) for column in columns}) > 1
        if uneven or self._in_memory or all(column.lengths for column in columns):
            self.match_by_position()

    @property
    def is_from_one_frame(self) -> bool:
        frames = [frame.expr for frame in self._frames.values()]
        return len(frames) == len(self._columns) and are_co_aligned(*frames)

    def compute(self, build: Callable[[list[tuple]], list[Delayed]]) -> tuple:
        """The results of the tasks that `build` makes of the chunks."""
        try:
            return dask.compute(*build(self.chunks))
        except Uneven:
            self.match_by_position()
        return dask.compute(*build(self.chunks))

    def match_by_position(self) -> None:
        """Count the rows where need be, and cut every column as the first one is cut."""
        count = dask.delayed(_height)
        heights = [c.lengths or list(map(count, c.parts)) for c in self._columns.values()]
        cuts: dict[str, tuple[Sequence, tuple[int, ...]]] = {
            name: (column.parts, tuple(lengths))
            for (name, column), lengths in zip(
                self._columns.items(), dask.compute(*heights), strict=True
            )
        }
        first, (_, wanted) = next(iter(cuts.items()))
        cuts |= {name: ([array], (len(array),)) for name, array in self._in_memory.items()}
        for name, (_, lengths) in cuts.items():
            if sum(lengths) != sum(wanted):
                raise LossproofError(
                    f"{name} has {sum(lengths)} rows, but {first} has {sum(wanted)}."
                )
        self.lengths = wanted
        self.chunks = self._zipped({name: _recut(*cut, wanted) for name, cut in cuts.items()})

    def _zipped(self, parts: Mapping[str, Sequence[object]]) -> list[tuple]:
        columns = (parts.get(name, itertools.repeat(a)) for name, a in self._given.items())
        return list(zip(*columns, strict=False))


def computed(**given: Given) -> tuple:
    """The columns in memory, in an order that rows already there can be matched with."""
    for name, column in given.items():
        if _is_lazy(column):
            _require_fixed_order(name, column)
    return tuple(dask.compute(a, traverse=False)[0] for a in given.values())


def has_rows(given: Given) -> bool:
    return np.ndim(cast(ArrayLike, given)) > 0


def require_even(*parts: object) -> int:
    """The number of rows in a chunk."""
    lengths = {_height(part) for part in parts if has_rows(part)}
    if len(lengths) > 1:
        raise Uneven(
            f"The arguments have {sorted(lengths)} rows in one chunk. They must hold the same "
            "rows, each time that they are computed."
        )
    return lengths.pop()


def _is_lazy(given: Given) -> TypeGuard[Lazy]:
    return is_dask(given) and has_rows(given)


def _frame_columns(frames: Mapping[str, dd.DataFrame | dd.Series]) -> dict[str, _Parted]:
    if not frames:
        return {}
    together = collections_to_expr(list(frames.values()))
    for plan in (together.optimize, together.lower_completely):  # the first may split a shuffle
        planned = plan()
        tasks, keys = planned.__dask_graph__(), planned.__dask_keys__()
        shuffles = [_shuffles(cull(tasks, column)[0]) for column in keys]
        if len(set(shuffles)) == 1:
            break
    return dict(zip(frames, map(_Parted, _delayed(tasks, keys), shuffles), strict=True))


def _array_columns(arrays: Mapping[str, da.Array]) -> dict[str, _Parted]:
    if not arrays:
        return {}
    whole_rows = [a.rechunk({1: -1}) if a.ndim > 1 else a for a in arrays.values()]
    keys = [list(flatten(a.__dask_keys__())) for a in whole_rows]
    tasks = da.optimize(HighLevelGraph.merge(*(a.dask for a in whole_rows)), keys)
    return {
        name: _Parted(parts, _shuffles(a.dask), None if math.isnan(a.shape[0]) else a.chunks[0])
        for (name, a), parts in zip(arrays.items(), _delayed(tasks, keys), strict=True)
    }


def _delayed(tasks: Mapping[Key, object], keys: list[list[Key]]) -> list[list[Delayed]]:
    layer = f"lossproof-{uuid.uuid4().hex}"
    graph = HighLevelGraph.from_collections(layer, dict(tasks))
    return [[Delayed(key, graph, layer=layer) for key in column] for column in keys]


def _shuffles(tasks: Iterable[Key]) -> frozenset[str]:
    names = {str(key[0]) for key in tasks if isinstance(key, tuple)}
    return frozenset(name for name in names if name.startswith(_SHUFFLES))


def _require_fixed_order(name: str, column: Lazy) -> None:
    """A sorted index without ties fixes the order, whatever a shuffle did before."""
    if not _shuffles(column.__dask_graph__()):
        return
    if isinstance(column, da.Array) or not _has_rising_index(column):
        raise LossproofError(
            f"{name} comes from a shuffle, so its rows change order each time it is computed, and "
            "cannot be matched with the other arguments. Pass columns of one Dask DataFrame, or "
            "persist() that frame before you take them from it."
        )


def _has_rising_index(frame: dd.DataFrame | dd.Series) -> bool:
    rises = frame.index.map_partitions(_rises, meta=(None, bool))
    return frame.known_divisions and all(rises.compute())


def _rises(index: pd.Index) -> pd.Series:
    return pd.Series([index.is_unique and index.is_monotonic_increasing])


def _height(part: object) -> int:
    return np.shape(cast(ArrayLike, part))[0]


def _recut(parts: Sequence, lengths: tuple[int, ...], wanted: tuple[int, ...]) -> Sequence:
    if lengths == wanted:
        return parts
    starts, chunks = [0, *itertools.accumulate(lengths)], []
    for a, b in itertools.pairwise([0, *itertools.accumulate(wanted)]):
        first = min(bisect.bisect_right(starts, a), len(parts)) - 1
        spanned = range(first, max(bisect.bisect_left(starts, b), first + 1))
        pieces = [parts[i] for i in spanned]
        spans = [slice(max(a - starts[i], 0), b - starts[i]) for i in spanned]
        chunks.append(dask.delayed(_joined)(pieces, spans) if is_dask(parts[0]) else pieces[0][a:b])
    return chunks


def _joined(pieces: list[ArrayLike], spans: list[slice]) -> np.ndarray:
    arrays = [np.asanyarray(piece)[span] for piece, span in zip(pieces, spans, strict=True)]
    return (np.ma if np.ma.isMaskedArray(arrays[0]) else np).concatenate(arrays)
