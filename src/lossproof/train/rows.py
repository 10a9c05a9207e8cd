"""Training rows. Every pass over them is a map over blocks and a sum."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lossproof.formats import FLOAT64
from lossproof.runtime import Array
from lossproof.train import threads
from lossproof.train.designs import (
    Dense,
    Design,
    Indices,
    Matrix,
    Packed,
    Selection,
    Sparse,
    row_view,
    shifted,
)
from lossproof.train.samples import spaced

T = TypeVar("T")

IDLE = 0.5  # a score that suits most domains: positive, and below 1
SMALL = 2**17  # entries of X up to which one packed copy beats blocks and threads
_BLOCK_ENTRIES = 2**19  # a block stays in the cache between its two products
BLOCK_ROWS = 2**14  # and so do the kernels' temporaries
_SPARSE_BLOCK_ROWS = 2**16  # more, since each block pays SciPy's overhead
_SWEPT_ROWS = 2**19  # a sweep has no temporaries but, at times, the labels and the weights
_LEAST_BLOCK_ROWS = 16  # however wide they are
# Each block's Gram matrix must be added up, so such a pass takes blocks of twice as many rows as
# columns. These limits keep their copies a small part of the memory that X takes.
_MOST_TALL_ROWS, _FEWEST_TALL_BLOCKS = 2048, 12
# Each thread holds two Gram matrices. Together they may take this share of X, or these bytes.
_GRAMS_SHARE, _GRAMS_BYTES = 1 / 4, 20e6


class Block(NamedTuple):
    design: Design
    y: NDArray
    weight: Array | None
    offset: Array | None

    def scores(self, theta: Array, idle: float | Array = IDLE) -> Array:
        """A row that does not count gets the score `idle`, so that it stays in the domain."""
        z = self.design.scores(theta)
        if self.offset is not None:
            z += self.offset.T
        if self.weight is not None and not self.weight.all():
            z[..., self.weight == 0] = idle
        return z

    def sizes(self, theta: Array, absolute: Design | None = None) -> Array:
        """The sum of the sizes of each score's terms. `absolute` is the design's, if at hand."""
        size = (absolute or self.design.absolute()).scores(np.abs(theta))
        return size if self.offset is None else size + np.abs(self.offset.T)

    def rounding(self, theta: Array) -> Array:
        """About the rounding error of each score."""
        return FLOAT64.epsilon * self.sizes(theta)

    def weighted(self, values: Array) -> Array:
        """`values`, one for each row along the last axis, times the weights, in place."""
        if self.weight is not None:
            values *= self.weight
            if not self.weight.all():
                values[..., self.weight == 0] = 0  # even if they overflowed
        return values

    def weights(self) -> Array:
        return self.weighted(np.ones(len(self.y)))

    def with_scores(self, z: Array) -> "Block":
        """The same rows with no columns, and with these scores as their offsets."""
        design = Packed(np.empty((len(self.y), 0)), np.empty(0))
        return Block(design, self.y, self.weight, z.T if z[1:].size else z[0])

    def dense_parts(self) -> Iterator["Block"]:
        """The block centred entry by entry. Sparse rows come a few at a time."""
        if not isinstance(self.design, Dense):
            yield self
            return
        X, centre, stride = self.design.X, self.design.centre, self.design.stride
        height, is_sparse = max(_BLOCK_ENTRIES // stride, 2 * stride), sparse.issparse(X)
        for start in range(0, len(self.y), height):
            rows = slice(start, start + height)
            design = Packed(sparse.csr_array(X[rows]).toarray() if is_sparse else X[rows], centre)
            yield Block(design, *_beside_x(self, rows))


class Frame(NamedTuple):
    """Where the columns are centred."""

    centre: Array
    distant: bool = False  # so far from zero that the centre must come off before any product


def recentre(coefficients: Array, shift: Array) -> None:
    """Change the intercepts in place, to give the same scores once the centre moves by `shift`."""
    coefficients[..., 0] += coefficients[..., 1:].dot(shift)


class Data(Protocol):
    """Rows in memory, or in Dask chunks."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def entries_per_row(self) -> float: ...

    @property
    def is_sparse(self) -> bool: ...

    @property
    def whole(self) -> Block | None:
        """All the rows as one block, if they are few."""

    @property
    def labels(self) -> "Data":
        """The same rows, for a pass that need not read X."""

    @property
    def bare(self) -> "Data":
        """The same rows with one column of zeros for X, ready for a fit of intercepts alone."""

    def sum(self, f: Callable[[Block], tuple], dtype: type | None = None) -> tuple:
        """The sum of `f` over the blocks, item by item. Lists are joined.

        A pass that forms Gram matrices gives their `dtype`, and gets taller blocks.
        """

    def swept(self, sweep: Callable[[Block], tuple | None]) -> tuple | None:
        """The same for a sweep, which has threads of its own. None if it refuses any rows."""

    def each(self, f: Callable[["Rows"], T]) -> list[T]:
        """`f` of each chunk."""

    def map(self, f: Callable[["Rows"], "Rows"]) -> "Data":
        """The same rows, with `f` applied to each chunk."""

    def sample(self, share: float | Array) -> "Rows":
        """A share of the rows, or of each class's, weighted to stand for them all."""


@dataclass
class Rows:
    X: Matrix  # never written to
    y: NDArray
    weight: Array | None = None
    offset: Array | None = None
    frame: Frame | None = None
    factors: Array | None = None  # on each class's weights: one for each row could rival X

    def __post_init__(self) -> None:
        self.shape: tuple[int, int] = self.X.shape
        self.is_sparse = not isinstance(self.X, np.ndarray)
        self.entries_per_row: float = self.X.size / max(self.shape[0], 1)
        self._blocks: dict[int, list[Block]] = {}
        self.whole: Block | None = None
        if self.frame and not self.is_sparse and 0 < self.X.size <= SMALL:
            design = Packed(self.X, self.frame.centre)
            self.whole = Block(design, self.y, self._weights(self), self.offset)

    @property
    def labels(self) -> "Rows":
        return self

    @property
    def bare(self) -> "Rows":
        X = np.broadcast_to(0.0, (len(self.y), 1))
        return replace(self, X=X, frame=Frame(np.zeros(1)))

    def sum(
        self, f: Callable[[Block], tuple], dtype: type | None = None, threaded: bool = True
    ) -> tuple:
        if self.whole and dtype is not np.float32:
            return f(self.whole)

        def run(blocks: Sequence[Block]) -> tuple:
            with np.errstate(all="ignore"):  # a trial step may overflow; the solver sees to it
                return total((f(self._ready(block, dtype)) for block in blocks), operator.iadd)

        blocks = self._split(tall=dtype is not None)
        if not (threaded and blocks[1:]):
            return run(blocks)
        grams = 2 * self.shape[1] ** 2 * np.dtype(dtype).itemsize if dtype else 1
        room = max(_GRAMS_SHARE * self.X.size * self.X.dtype.itemsize, _GRAMS_BYTES)
        return total(threads.spread(run, blocks, int(room / grams)), operator.iadd)

    def swept(self, sweep: Callable[[Block], tuple | None]) -> tuple | None:
        if self.is_sparse or self.frame is None or self.frame.distant:
            return None  # sparse blocks share out more evenly, and distant ones are copied
        blocks = self._cut(-(-self.shape[0] // _SWEPT_ROWS))
        parts = [sweep(block._replace(weight=self._weights(block))) for block in blocks]
        return total(filter(None, parts)) if all(parts) else None

    def each(self, f: Callable[["Rows"], T]) -> list[T]:
        return [f(self)]

    def map(self, f: Callable[["Rows"], "Rows"]) -> "Rows":
        return f(self)

    def framed(self, frame: Frame) -> "Rows":
        return Rows(self.X, self.y, self.weight, self.offset, frame, self.factors)

    def weighed(self) -> "Rows":
        """With the classes' factors in the rows' own weights."""
        if self.factors is None:
            return self
        return replace(self, weight=self._weights(self), factors=None)

    def _weights(self, part: "Rows | Block") -> Array | None:
        if self.factors is None:
            return part.weight
        return self.factors.take(part.y) * (1 if part.weight is None else part.weight)

    def take(self, rows: Indices) -> "Rows":
        contiguous = not self.is_sparse and self.X.flags.c_contiguous
        X = self.X.take(rows, axis=0) if contiguous else self.X[rows]
        return Rows(X, *_beside_x(self, rows), None, self.factors).weighed()

    def sample(self, share: float | Array) -> "Rows":
        least = float(np.min(share))
        rows = spaced(self.shape[0], least)
        stands_for = np.full(len(rows), self.shape[0] / max(len(rows), 1))
        for rare in np.flatnonzero(np.asarray(share) > least):
            members = np.flatnonzero(self.y == rare)
            chosen = members[spaced(len(members), np.asarray(share)[rare])]
            others = self.y[rows] != rare
            rows = np.concatenate([rows[others], chosen])
            ratio = np.full(len(chosen), len(members) / max(len(chosen), 1))
            stands_for = np.concatenate([stands_for[others], ratio])
        taken = self.take(rows)
        return replace(taken, weight=stands_for * (1 if taken.weight is None else taken.weight))

    def _split(self, tall: bool) -> list[Block]:
        """Into an even number where threads may share them."""
        n, p = self.shape
        least = min(2 * p, _MOST_TALL_ROWS, n // _FEWEST_TALL_BLOCKS) if tall else 0
        height = min(max(_BLOCK_ENTRIES // p, least, _LEAST_BLOCK_ROWS), BLOCK_ROWS)
        if self.is_sparse:
            height = _SPARSE_BLOCK_ROWS
        count = -(-n // height)
        return self._cut(count + (count % 2 if (tall or self.X.size > SMALL) and n > 1 else 0))

    def _cut(self, count: int) -> list[Block]:
        if count not in self._blocks:
            ends = [self.shape[0] * i // count for i in range(count + 1)]
            self._blocks[count] = [self._block(a, b) for a, b in itertools.pairwise(ends)]
        return self._blocks[count]

    def _block(self, start: int, stop: int) -> Block:
        assert self.frame is not None
        X, centre = row_view(self.X, start, stop), self.frame.centre
        design: Design
        if not self.is_sparse:
            design = Dense(X, centre)
        elif self.frame.distant:
            design = Sparse(shifted(X, centre), np.zeros_like(centre))
        else:
            design = Sparse(X, centre)
        return Block(design, *_beside_x(self, slice(start, stop)))

    def _ready(self, block: Block, dtype: type | None) -> Block:
        """The block in floats and near the origin. Any copy lasts only while it is in use."""
        assert self.frame is not None and isinstance(block.design, Dense)
        design, X, centre = block.design, block.design.X, self.frame.centre
        if not self.is_sparse:
            if self.frame.distant:
                X, centre = X - centre, np.zeros_like(centre)
            elif X.dtype not in (np.float64, np.float32) or X.itemsize not in X.strides:
                X = X.astype(np.float64)
            design = Dense(X, centre, dtype or np.float64)
        return Block(design, block.y, self._weights(block), block.offset)


def _beside_x(source: Rows | Block, rows: Selection) -> tuple[NDArray, Array | None, Array | None]:
    """These rows' labels, weights and offsets."""
    weight, offset = (None if a is None else a[rows] for a in (source.weight, source.offset))
    return source.y[rows], weight, offset


def total(parts: Iterable[tuple], add: Callable = operator.add) -> tuple:
    """The item-by-item sum of tuples. None of them outlives its addition."""
    parts = iter(parts)
    sums = next(parts)
    for part in parts:
        sums = tuple(map(add, sums, part))
        del part
    return sums


def joined(parts: Sequence[Rows]) -> Rows:
    X, y, *optional = zip(*((p.X, p.y, p.weight, p.offset) for p in parts), strict=True)
    X = sparse.vstack(X, format="csr") if parts[0].is_sparse else np.concatenate(X)
    weight, offset = (None if a[0] is None else np.concatenate(a) for a in optional)
    return Rows(X, np.concatenate(y), weight, offset)
