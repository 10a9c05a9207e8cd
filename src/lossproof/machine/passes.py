"""A linear model's cost, gradient and Hessian in one sweep over X.

A stretch of rows stays in the cache from X @ w, through the kernel, to g @ X. The sweep is compiled
once for each kind of X, and is given the address of a loss's kernel.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from lossproof.formats import FLOAT64
from lossproof.machine.arrays import Object
from lossproof.machine.assembly import Integer, Word
from lossproof.machine.copying import Copy
from lossproof.machine.entry import DONE, UNFIT, UNUSUAL
from lossproof.machine.jobs import Job, Run, built_in
from lossproof.machine.kernel import Kernel
from lossproof.machine.processor import host, shared
from lossproof.machine.products import FORMATS, TOGETHER, source
from lossproof.machine.spellings import Vectors

SPARE = 8  # entries at the end of a vector, for a whole last register
_ENTRIES = 2048  # of X in a stretch, which then stays in the nearest cache
_LONGEST = 1024  # rows in a stretch
_SHORTEST = 256  # stored by column, so many are read from each in one go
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
    return built_in(shared(_source, kind, tuned=False), *settings, keeps=(kernel, given))


def _source(kind: np.dtype) -> str:
    return _Writer(kind).sweep()


class _Writer:
    def __init__(self, kind: np.dtype) -> None:
        self.code = code = Job()
        self.kind, self.one = kind, Vectors(code, FLOAT64, 1)
        self.theta, self.centre, self.y, self.weight, self.offset, self.out, self.X = (
            code.operands[i] for i in range(7)
        )
        self.rows, self.scores = self.y.length(), self.theta.length()
        self.width = self.theta.length(1)
        self.size, self.inputs = self.scores * self.width, self.scores + self.y.columns()

    def sweep(self) -> str:
        """The stage has a slot for each score, label and result, and two that are spare."""
        code, lanes, status = self.code, host().lanes(FLOAT64), self.code.counter(DONE)
        for x in (self.centre, self.weight, self.offset):
            with self._given(x):
                x.require_array(FLOAT64, self.width - 1 if x is self.centre else self.rows, UNFIT)
        kernel, numbers, results = (code.settings[i] for i in range(3))
        slots, sums = self.inputs + results, self.out.at(code.part)
        self.has_hessian, self.stretch = results > self.scores + 1, self._stretch(lanes)
        with code.memory((slots + 2) * _SLOT, UNFIT) as self.stage:
            self.table, self.number = code.space(slots * 8), code.space(8)
            self.spare, intercepts = self.stage + slots * _SLOT, self._intercepts()
            with code.loop(0, slots) as i:
                self.table[i] = self.stage + i * _SLOT
            first, stop = code.share(self.rows, lanes)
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

    def _intercepts(self) -> Integer:
        """Those for X as it is stored."""
        code, intercepts = self.code, self.code.space(self.scores * 8)
        with code.loop(0, self.scores) as k:
            intercepts[k] = (theta := self.theta.at(k))[0]
            with self._centres() as (j, centre):
                self._subtract(intercepts + k * 8, centre, theta + j * 8)
        return intercepts

    def _inputs(self, intercepts: Integer) -> None:
        """Past the last row, scores and labels repeat its own."""
        code = self.code
        with code.loop(0, self.scores) as k:
            z, offsets = self.table[k], code.counter(0)
            with self._given(self.offset):
                offsets.set(self._column(self.offset, k, z))
            self._call("shifted", z, offsets.get(), intercepts + k * 8, self.padded)
            self._product(k, self.width - 1, self.theta.at(k, 1), z, is_back=False)
            self._pad(z, z[self.count - 1])
        with code.loop(self.scores, self.inputs) as i:
            self.table[i] = self._column(self.y, i - self.scores, self.stage + i * _SLOT)

    def _outputs(self, sums: Integer) -> None:
        code, scores, width = self.code, self.scores, self.width
        weights = code.counter(self.spare)
        with code.when(self.weight.address.equals(id(None))):
            self.one.store(self.one.constant(1), self.number)
            self._call("shifted", self.spare, 0, self.number, self.padded)
        with self._given(self.weight):
            weights.set(self._column(self.weight, 0, self.spare))
        self._pad(weights.get(), 0)
        value = self.table[self.inputs]
        self._call("weighed", value, value, weights.get(), self.padded, sums)
        with code.loop(0, scores) as k:
            g = self.table[self.inputs + 1 + k]
            self._pull(k, width - 1, g, weights.get(), g, sums + (k * width + 1) * 8)
        if self.kind == np.float64:
            with code.when(self.has_hessian), code.loop(0, scores) as k:
                self._hessian(k, weights.get(), sums + (self.size * (k * width + 1) + 1) * 8)

    def _hessian(self, k: Integer, weights: Integer, rows: Integer) -> None:
        """Its lower triangle. Row i of score k is to h times column i as the gradient is to g.

        The first row is the intercept's, and leaves h weighted for the others.
        """
        code, width, spare = self.code, self.width, self.spare + _SLOT
        with code.loop(0, self._spans(k).pick(width, 1)) as i:
            factors = code.counter(weights)
            with code.when(i):
                factors.set(self._column(self.X, i - 1, spare))
                with self._given(self.centre):
                    centre = self.one.load(self.centre.at(i - 1))
                    self.one.store(self.one.apply("neg", centre), self.number)
                    self._call("shifted", spare, factors.get(), self.number, self.padded)
                    factors.set(spare)
            with code.loop(0, k + 1) as j:
                h = self.table[self.inputs + 1 + self.scores * (k + 1) + j]
                columns, out = (j < k).pick(width - 1, i), rows + (self.size * i + j * width) * 8
                self._pull(j, columns, h, factors.get(), i.pick(self.stage, h), out)

    def _pull(self, k: Integer, columns: Integer, *vectors: Integer) -> None:
        """Add (x * by) @ [1, X] to `out`, for so many columns of X if score k has any."""
        x, by, products, out = vectors
        self._call("weighed", products, x, by, self.padded, out)
        self._product(k, columns, products, out + 8, is_back=True)

    def _product(
        self, k: Integer, columns: Integer, given: Integer, out: Integer, is_back: bool
    ) -> None:
        """X @ given, or on the way back given @ X."""
        code, X, first = self.code, self.X, self.X.at(self.start)
        by_row, by_column = ("sums", "dots") if is_back else ("dots", "sums")
        with code.when(self._spans(k)):
            if self.kind not in FORMATS:
                rest = (code.operands[i].data() for i in (7, 8))
                self._call(by_row, first, *rest, self.count, given, out)
                return
            either = (self._address(by_row), self.count, columns, X.stride())
            other = (self._address(by_column), columns, self.count, X.stride(1))
            function, *shape = map(self.is_by_row.pick, either, other)
            # Both ways fetch some of what comes next, so that memory is never idle.
            ahead, lines = X.stride() * self.stretch, shape[-1] * TOGETHER
            ahead = ahead if is_back else (lines < ahead // 2).pick(ahead // 2, lines)
            code.call(function, first, *shape, ahead, given, out)

    def _complete(self, gradient: Integer) -> None:
        """Take the centre off each pull, and mirror the Hessian."""
        code, size = self.code, self.size
        pulls = self.has_hessian.pick(size + 1, 1)
        with code.loop(0, pulls) as row, code.loop(0, self.scores) as k:
            pull = gradient + (row * size + k * self.width) * 8
            with code.when(self._spans(k)), self._centres() as (j, centre):
                self._subtract(pull + j * 8, centre, pull)
        with code.loop(0, pulls - 1) as i, code.loop(0, i) as j:
            gradient[(j + 1) * size + i] = gradient[(i + 1) * size + j]

    def _is_finite(self, sums: Integer) -> Integer:
        one, total = self.one, self.one.cell(self.one.constant(0))
        with self.code.loop(0, self.out.length(1) - SPARE) as i:
            total.update("fadd", one.load(sums + i * 8))
        gap = one.apply("sub", total.get(), total.get())
        return one.all(one.apply("equal", gap, gap))

    def _column(self, array: Object, j: Word, slot: Integer) -> Integer:
        """This stretch of it, where it lies if it is contiguous and whole, or else in the slot."""
        code, first, stride = self.code, array.at(self.start, j), array.stride()
        copy = Copy(slot, self.padded, first, self.count, stride)
        has_bytes = array.letter().equals(ord("B"))
        is_copied = has_bytes | stride.differs(8) | (self.count < self.padded)
        with code.when(has_bytes):
            copy.make("widen", FLOAT64)
        with code.when(is_copied > has_bytes):
            copy.make("gather", FLOAT64)
        return is_copied.pick(slot, first)

    def _pad(self, array: Integer, bits: Word) -> None:
        with self.code.loop(self.count, self.padded) as i:
            array[i] = bits

    @contextmanager
    def _centres(self) -> Iterator[tuple[Integer, Integer]]:
        """Each column's place in a row of θ, and the address of its centre."""
        with self._given(self.centre):
            first, stride = self.centre.at(-1), self.centre.stride()
            with self.code.loop(1, self.width) as j:
                yield j, first + j * stride

    def _subtract(self, total: Integer, a: Integer, b: Integer) -> None:
        """Take a times b from the total. Each is an address."""
        one = self.one
        product = one.apply("mul", one.load(a), one.load(b))
        one.store(one.apply("sub", one.load(total), product), total)

    def _address(self, name: str) -> int:
        return shared(source, self.kind).address(name)

    def _call(self, name: str, *arguments: Word) -> None:
        self.code.call(self._address(name), *arguments)

    def _spans(self, k: Integer) -> Integer:
        return self.code.wanted >> k & 1

    def _given(self, x: Object) -> AbstractContextManager[None]:
        return self.code.when(x.address.differs(id(None)))
