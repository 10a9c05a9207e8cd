"""A linear model's cost, gradient and Hessian in one sweep over X.

A stretch of rows stays in the cache from X @ w, through the kernel, to g @ X. The sweep is compiled
once for each kind of X, and is given the address of a loss's kernel.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from lossproof.formats import FLOAT32, FLOAT64
from lossproof.machine import products
from lossproof.machine.arrays import Object
from lossproof.machine.assembly import Integer, Word
from lossproof.machine.copying import Copy
from lossproof.machine.entry import DONE, UNFIT, UNUSUAL
from lossproof.machine.jobs import Job, Run, built_in
from lossproof.machine.kernel import Kernel
from lossproof.machine.processor import host, shared
from lossproof.machine.spellings import Value, Vectors

SPARE = 8  # entries at the end of a vector, for a whole last register
FORMATS = {np.dtype(np.float64): FLOAT64, np.dtype(np.float32): FLOAT32}
_ENTRIES = 4096  # of X in a stretch, which then stays in the nearest cache
_LONGEST = 1024  # rows in a stretch
_SHORTEST = 128  # stored by column, so many are read from each in one go
_SLOT = 8 * (_LONGEST + SPARE)  # bytes


def sweep(kernel: Kernel, results: int, numbers: Sequence[float], kind: np.dtype) -> Run:
    """For the kernel's first `results`: the value, the slopes, and perhaps the whole Hessian.

    `kind` is that of a dense X's entries, or of a sparse one's indices. The operands are

        θ, centre, y, weight, offset, out, and X, or sparse rows' starts, columns and entries.

    θ has a row for each score, and `wanted` a bit for each that has more than an intercept. y is of
    float64 or uint8. The centre, the weights and the offsets may be None. `out` has a row of zeros
    for each part, for the cost, the gradient and the Hessian, which needs a dense X of float64.
    """
    given = np.array(numbers, float)
    settings = kernel.block, given.ctypes.data, results
    return built_in(shared(_source, kind), *settings, keeps=(kernel, given))


def _source(kind: np.dtype) -> str:
    parts = products.dense(FORMATS[kind]) if kind in FORMATS else products.sparse(kind.itemsize)
    return parts + _Writer(kind).sweep()


class _Writer:
    def __init__(self, kind: np.dtype) -> None:
        self.code = code = Job()
        self.kind, self.one = kind, Vectors(code, FLOAT64, 1)
        self.vectors = Vectors(code, FLOAT64, host().register_bytes // 8)
        self.theta, self.centre, self.y, self.weight, self.offset, self.out, self.X = (
            code.operands[i] for i in range(7)
        )
        self.rows, self.scores = self.y.length(), self.theta.length()
        self.width = self.theta.length(1)
        self.size, self.inputs = self.scores * self.width, self.scores + self.y.columns()
        for x, rows in (
            (self.centre, self.width - 1),
            *((x, self.rows) for x in (self.weight, self.offset)),
        ):
            with self._given(x):
                x.require_array(FLOAT64, rows, UNFIT)

    def sweep(self) -> str:
        """The stage has a slot for each score, label and result, then the weights', and a spare."""
        code, lanes, status = self.code, host().lanes(FLOAT64), self.code.counter(DONE)
        kernel, numbers, results = (code.settings[i] for i in range(3))
        slots, sums = self.inputs + results, self.out.at(code.part)
        self.has_hessian, self.stretch = results > self.scores + 1, self._stretch(lanes)
        first, stop = code.share(self.rows, lanes)
        with code.memory((slots + 2) * _SLOT, UNFIT) as stage:
            self.table, intercepts = code.space(slots * 8), code.space(self.scores * 8)
            self.weights, self.spare = stage + slots * _SLOT, stage + (slots + 1) * _SLOT
            with code.loop(0, slots) as i:
                self.table[i] = stage + i * _SLOT
            with code.loop(0, self.scores) as k:
                self.one.store(self._uncentred(self.theta.at(k)), intercepts + k * 8)
            with code.loop(first, stop, self.stretch) as self.start:
                self.count = (stop - self.start).at_most(self.stretch)
                self.padded = self.count + (lanes - 1) & -lanes
                self._inputs(intercepts)
                wanted = code.integer(f"shl i64 1, {results}") - 1
                status.update("or", code.call(kernel, numbers, self.table, self.padded, wanted))
                self._outputs(sums)
        self._complete(sums + 8)
        return code.returning(status.get() | self._is_finite(sums).pick(DONE, UNUSUAL))

    def _stretch(self, lanes: int) -> Word:
        if self.kind not in FORMATS:
            return _LONGEST
        self.is_by_row = self.X.stride(1).equals(self.kind.itemsize)
        least = self.is_by_row.pick(lanes, _SHORTEST)
        rows = (self.code.integer(f"sdiv i64 {_ENTRIES}, {self.width}") & -lanes).at_most(_LONGEST)
        return (rows < least).pick(least, rows)

    def _uncentred(self, theta: Integer) -> Value:
        """The intercept for X as it is stored."""
        one, total = self.one, self.one.cell(self.one.load(theta))
        with self._given(self.centre), self.code.loop(1, self.width) as j:
            centre = one.load(self.centre.at(j - 1))
            total.update("fsub", one.apply("mul", centre, one.load(theta + j * 8)))
        return total.get()

    def _inputs(self, intercepts: Integer) -> None:
        """Past the last row, scores and labels repeat its own, and weights are 0."""
        code, vectors = self.code, self.vectors
        with code.loop(0, self.scores) as k:
            z, intercept = self.table[k], vectors.spread(code.load("double", intercepts + k * 8))
            self._fill(z, lambda i: intercept)
            with self._given(self.offset):
                self._gather(z, self.offset, k)
                self._fill(z, lambda i: vectors.apply("add", vectors.load(z + i), intercept))
            self._product(k, self.width - 1, self.theta.at(k, 1), z, is_back=False)
            self._pad(z, z[self.count - 1])
        with code.loop(self.scores, self.inputs) as i:
            self._gather(self.table[i], self.y, i - self.scores)
        self._fill(self.weights, lambda i: vectors.constant(1))
        with self._given(self.weight):
            self._gather(self.weights, self.weight, 0)
        self._pad(self.weights, 0)

    def _outputs(self, sums: Integer) -> None:
        code, scores, width = self.code, self.scores, self.width
        self._weigh(self.table[self.inputs], self.weights, sums)
        with code.loop(0, scores) as k:
            slopes = self.table[self.inputs + 1 + k]
            self._pull(k, width - 1, slopes, self.weights, sums + (k * width + 1) * 8)
        if self.kind != np.float64:
            return
        # Row (k, i) of the Hessian is to h times column i as the gradient is to g. This is its
        # lower triangle.
        with (
            code.when(self.has_hessian),
            code.loop(0, scores) as k,
            code.loop(0, self._spans(k).pick(width, 1)) as i,
        ):
            with code.when(i):
                self._weigh_column(i - 1)
            row = sums + ((k * width + i + 1) * self.size + 1) * 8
            with code.loop(0, k + 1) as j:
                h = self.table[self.inputs + 1 + scores * (k + 1) + j]
                factors, columns = i.pick(self.spare, self.weights), (j < k).pick(width - 1, i)
                self._pull(j, columns, h, factors, row + j * width * 8)

    def _weigh_column(self, j: Integer) -> None:
        """Into the spare slot, centred."""
        vectors, centre = self.vectors, self.vectors.cell(self.vectors.constant(0))
        with self._given(self.centre):
            centre.set(vectors.spread(self.code.load("double", self.centre.at(j))))
        self._gather(self.spare, self.X, j)

        def weighted(i: Integer) -> Value:
            x = vectors.apply("sub", vectors.load(self.spare + i), centre.get())
            return vectors.apply("mul", x, vectors.load(self.weights + i))

        self._fill(self.spare, weighted)

    def _pull(self, k: Integer, columns: Integer, x: Integer, by: Integer, out: Integer) -> None:
        """Add (x * by) @ [1, X] to `out`, for so many columns of X if score k has any."""
        self._product(k, columns, self._weigh(x, by, out), out + 8, is_back=True)

    def _weigh(self, x: Integer, by: Integer, total: Integer) -> Integer:
        """Add the sum of x * by to `total`. The products go where the first score was."""
        vectors, one, products = self.vectors, self.one, self.table[0]
        lanes = vectors.cell(vectors.constant(0))

        def product(i: Integer) -> Value:
            found = vectors.apply("mul", vectors.load(x + i), vectors.load(by + i))
            lanes.update("fadd", found)
            return found

        self._fill(products, product)
        added = vectors.shuffled(vectors.across("add", lanes.get()), [0])
        one.store(one.apply("add", one.load(total), added), total)
        return products

    def _product(
        self, k: Integer, columns: Integer, given: Integer, out: Integer, is_back: bool
    ) -> None:
        """X @ given, or on the way back given @ X."""
        code, X = self.code, self.X
        by_row, by_column = ("sums", "dots") if is_back else ("dots", "sums")
        with code.when(self._spans(k)):
            first = X.at(self.start)
            if self.kind not in FORMATS:
                rest = (code.operands[i].data() for i in (7, 8))
                code.call(by_row, first, *rest, self.count, given, out)
                return
            for test, name, sizes, stride in (
                (self.is_by_row, by_row, (self.count, columns), X.stride()),
                (self.is_by_row.equals(0), by_column, (columns, self.count), X.stride(1)),
            ):
                with code.when(test):
                    ahead = X.stride() * self.stretch + stride * int(is_back)
                    code.call(name, first, *sizes, stride, ahead, given, out)

    def _complete(self, gradient: Integer) -> None:
        """Take the centre off each pull, and mirror the Hessian."""
        code, one, size = self.code, self.one, self.size
        pulls = self.has_hessian.pick(size + 1, 1)
        with self._given(self.centre), code.loop(0, pulls) as row, code.loop(0, self.scores) as k:
            pull = gradient + (row * size + k * self.width) * 8
            with code.when(self._spans(k)), code.loop(1, self.width) as j:
                share = one.apply("mul", one.load(pull), one.load(self.centre.at(j - 1)))
                one.store(one.apply("sub", one.load(pull + j * 8), share), pull + j * 8)
        with code.loop(0, pulls - 1) as i, code.loop(0, i) as j:
            gradient[(j + 1) * size + i] = gradient[(i + 1) * size + j]

    def _is_finite(self, sums: Integer) -> Integer:
        vectors, total = self.vectors, self.vectors.cell(self.vectors.constant(0))
        with self.code.loop(0, self.out.length(1) - SPARE, vectors.lanes) as i:
            total.update("fadd", vectors.load(sums + i * 8))
        gap = vectors.apply("sub", total.get(), total.get())
        return vectors.all(vectors.apply("equal", gap, gap))

    def _fill(self, out: Integer, entries: Callable[[Integer], Value]) -> None:
        """`entries` is given the offset of each vector."""
        with self.code.loop(0, self.padded * 8, self.vectors.lanes * 8) as i:
            self.vectors.store(entries(i), out + i)

    def _gather(self, out: Integer, array: Object, column: Word) -> None:
        copy = Copy(out, self.padded, array.at(self.start, column), self.count, array.stride())
        with self.code.when(has_bytes := array.letter().equals(ord("B"))):
            copy.make("widen", FLOAT64)
        with self.code.when(has_bytes.equals(0)):
            copy.make("gather", FLOAT64)

    def _pad(self, array: Integer, bits: Word) -> None:
        with self.code.loop(self.count, self.padded) as i:
            array[i] = bits

    def _spans(self, k: Integer) -> Integer:
        return self.code.wanted >> k & 1

    @contextmanager
    def _given(self, x: Object) -> Iterator[None]:
        with self.code.when(x.address.differs(id(None))):
            yield
