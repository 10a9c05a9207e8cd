"""A linear model's cost and gradient in one sweep over X.

A stretch of rows stays in the cache from X @ w, through the kernel, to g @ X. The sweep is compiled
once for each kind of X, and is given the address of a loss's kernel.
"""

import ctypes
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossproof.formats import FLOAT32, FLOAT64
from lossproof.machine import products
from lossproof.machine.assembly import Function
from lossproof.machine.entry import DONE
from lossproof.machine.kernel import Kernel
from lossproof.machine.processor import Library, Processor, host
from lossproof.machine.spellings import Value, Vectors
from lossproof.program.arrays import Array

_ENTRIES = 1024  # of X in a stretch, which then stays in the nearest cache
_LONGEST = 1024  # rows in a stretch; stored by column, so many are read from each in one go
_MOST_ARRAYS = 18  # six scores, four labels, the value, six slopes, and one to spare
_SPARE = 8  # entries at the end of a vector, for a whole last register
_FORMATS = {np.dtype(np.float64): FLOAT64, np.dtype(np.float32): FLOAT32}
_JOB = (  # what a sweep is given: counts, strides in bytes and addresses, each of them an i64
    *("rows", "columns", "stretch"),
    *("matrix", "row_stride", "column_stride"),  # or sparse rows' starts, columns and entries
    *("scores", "theta", "spans", "labels"),  # θ has the intercept, the weights and spare room
    *("y", "offset", "weight"),
    *("kernel", "numbers", "wanted"),
    *("gradient", "cost"),
)


class SparseRows(NamedTuple):
    starts: NDArray[np.integer]
    columns: NDArray[np.integer]
    entries: Array


class Sweep:
    """For one loss with values of its parameters. `wanted` asks for the value and the gradient."""

    def __init__(self, kernel: Kernel, wanted: int, numbers: Sequence[float]) -> None:
        self._kernel, self._wanted, self._numbers = kernel, wanted, np.array(numbers, float)
        self._address = kernel.library.address("block")

    def __call__(
        self,
        X: np.ndarray | SparseRows,
        theta: Array,
        spans: Sequence[bool],
        y: Array,
        weight: Array | None,
        offset: Array | None,
    ) -> tuple[float, Array] | None:
        """None where a row needs more care than plain arithmetic, or X is laid out oddly.

        θ and the gradient have a row for each score. y and the offsets have the rows last.
        """
        (scores, stride), rows, lanes = theta.shape, y.shape[-1], self._kernel.lanes
        if isinstance(X, SparseRows):
            if X.starts.dtype != X.columns.dtype or X.entries.dtype != np.float64:
                return None
            parts = [np.ascontiguousarray(x) for x in X]
            kind, layout, stretch = X.starts.dtype, [x.ctypes.data for x in parts], _LONGEST
        elif X.dtype in _FORMATS and X.itemsize in X.strides:
            kind, layout, stretch = X.dtype, [X.ctypes.data, *X.strides], _LONGEST
            if X.strides[1] == X.itemsize:
                stretch = min(max(_ENTRIES // stride // lanes, 1) * lanes, _LONGEST)
        else:
            return None
        padded, gradient = np.zeros((2, scores, stride + _SPARE))
        padded[:, :stride], cost = theta, np.zeros(1)
        counts = np.array(spans, np.int64)
        given = [x if x is None else np.ascontiguousarray(x, float) for x in (y, offset, weight)]
        job = (  # in the order of _JOB
            *(rows, stride - 1, stretch, *layout),
            *(scores, padded.ctypes.data, counts.ctypes.data, y.size // rows),
            *(0 if x is None else x.ctypes.data for x in given),
            *(self._address, self._numbers.ctypes.data, self._wanted),
            *(gradient.ctypes.data, cost.ctypes.data),
        )
        status = _compiled(kind, host())[1](*job)
        return (cost[0], gradient[:, :stride]) if status == DONE else None


@functools.cache
def _compiled(kind: np.dtype, processor: Processor) -> tuple[Library, "ctypes._CFunctionType"]:
    """`kind` is that of a dense X's entries, or of a sparse one's indices."""
    is_dense = kind in _FORMATS
    parts = products.dense(_FORMATS[kind]) if is_dense else products.sparse(8 * kind.itemsize)
    library = Library(parts + _Writer(kind).sweep(), processor)
    return library, library.function("sweep", *[ctypes.c_int64] * len(_JOB))


class _Writer:
    def __init__(self, kind: np.dtype) -> None:
        self.code = Function("sweep", ", ".join(f"i64 %{name}" for name in _JOB))
        self.kind, self.vectors = kind, Vectors(self.code, FLOAT64, host().register_bytes // 8)
        self.stage = self.code.space("double", _MOST_ARRAYS * (_LONGEST + _SPARE))

    def sweep(self) -> str:
        """The stage holds a stretch of each score, each label, the value and each slope."""
        code, lanes = self.code, host().lanes(FLOAT64)
        inputs = code.integer("add", "%scores", "%labels")
        table, step = code.space("ptr", _MOST_ARRAYS), code.cell("i64", "%stretch")
        with code.loop(0, _MOST_ARRAYS) as i:
            code.store("ptr", self._staged(i), code.at(table, i, "ptr"))
        with code.loop(0, "%rows", step) as start:
            self.start = start
            self.count = code.integer("smin", code.integer("sub", "%rows", start), "%stretch")
            self.padded = code.integer("and", code.integer("add", self.count, lanes - 1), -lanes)
            with code.loop(0, "%scores") as k:
                self._score(k)
            with code.loop(0, "%labels") as i:
                self._fill(self._staged(code.integer("add", "%scores", i)), "%y", i, "0.0")
            with code.loop(0, inputs) as i:
                self._pad(self._staged(i), None)
            given = f"ptr {self._pointer('%numbers')}, ptr {table}, i64 {self.padded}, i64 %wanted"
            status = code.let(f"call i64 {self._pointer('%kernel')}({given})")
            code.require(code.integer("icmp eq", status, DONE), DONE + 1)
            self._add_up(self._staged(inputs), self._pointer("%cost"))
            with code.loop(0, "%scores") as k:
                slopes = self._staged(code.integer("add", code.integer("add", inputs, 1), k))
                self._add_up(slopes, gradient := self._row("%gradient", k))
                self._product(k, slopes, code.at(gradient, 1, "double"), is_back=True)
        return code.returning(DONE)

    def _score(self, k: str) -> None:
        code, z, theta = self.code, self._staged(k), self._row("%theta", k)
        self._fill(z, "%offset", k, code.load("double", theta))
        self._product(k, code.at(theta, 1, "double"), z, is_back=False)

    def _fill(self, out: str, array: str, row: str, base: str) -> None:
        """With `base` plus this stretch of a row of `array`, which may be absent."""
        code, vectors = self.code, self.vectors
        single = code.let(f"insertelement <1 x double> poison, double {base}, i64 0")
        spread = vectors.spread(Value(single))
        with code.loop(0, self.padded, vectors.lanes) as i:
            vectors.store(spread, code.at(out, i, "double"))
        with code.when(code.integer("icmp ne", array, 0)):
            first = code.integer("add", code.integer("mul", row, "%rows"), self.start)
            self._combine(out, code.at(self._pointer(array), first, "double"), "add")

    def _combine(self, out: str, other: str, op: str) -> None:
        """In place, entry by entry. Nothing is read past the stretch."""
        code = self.code
        whole = code.integer("and", self.count, -self.vectors.lanes)
        single = Vectors(code, FLOAT64, 1)
        for vectors, start, stop in ((self.vectors, 0, whole), (single, whole, self.count)):
            with code.loop(start, stop, vectors.lanes) as i:
                place, x = code.at(out, i, "double"), vectors.load(code.at(other, i, "double"))
                vectors.store(vectors.apply(op, vectors.load(place), x), place)

    def _pad(self, array: str, value: str | None) -> None:
        """Past the last row, with `value` or else with that row's."""
        code = self.code
        value = value or code.item("double", array, code.integer("sub", self.count, 1))
        with code.loop(self.count, self.padded) as i:
            code.store("double", value, code.at(array, i, "double"))

    def _add_up(self, array: str, total: str) -> None:
        """Weigh a result in place, and add it to `total`."""
        code, vectors = self.code, self.vectors
        with code.when(code.integer("icmp ne", "%weight", 0)):
            self._combine(array, code.at(self._pointer("%weight"), self.start, "double"), "mul")
        self._pad(array, "0.0")
        lanes = code.cell(vectors.types["number"], "zeroinitializer")
        with code.loop(0, self.padded, vectors.lanes) as i:
            lanes.update("fadd", vectors.load(code.at(array, i, "double")).name)
        code.store("double", products.added(code, code.load("double", total), lanes), total)

    def _product(self, k: str, given: str, out: str, is_back: bool) -> None:
        """X @ given, or on the way back given @ X."""
        code, vectors = self.code, f"ptr {given}, ptr {out}"
        by_rows, by_columns = ("sums", "dots") if is_back else ("dots", "sums")
        with code.when(code.integer("icmp ne", code.item("i64", self._pointer("%spans"), k), 0)):
            matrix = self._pointer("%matrix")
            if self.kind not in _FORMATS:
                starts = code.at(matrix, code.integer("mul", self.start, self.kind.itemsize))
                rest = f"ptr {self._pointer('%row_stride')}, ptr {self._pointer('%column_stride')}"
                code.let(f"call i64 @{by_rows}(ptr {starts}, {rest}, i64 {self.count}, {vectors})")
                return
            first = code.at(matrix, code.integer("mul", self.start, "%row_stride"))
            for test, name, sizes in (
                ("eq", by_rows, (self.count, "%columns", "%row_stride")),
                ("ne", by_columns, ("%columns", self.count, "%column_stride")),
            ):
                with code.when(code.integer(f"icmp {test}", "%column_stride", self.kind.itemsize)):
                    shape = ", ".join(f"i64 {x}" for x in sizes)
                    code.let(f"call i64 @{name}(ptr {first}, {shape}, {vectors})")

    def _staged(self, i: str) -> str:
        return self.code.at(self.stage, self.code.integer("mul", i, _LONGEST + _SPARE), "double")

    def _row(self, array: str, k: str) -> str:
        length = self.code.integer("add", "%columns", 1 + _SPARE)
        return self.code.at(self._pointer(array), self.code.integer("mul", k, length), "double")

    def _pointer(self, address: str) -> str:
        return self.code.let(f"inttoptr i64 {address} to ptr")
