"""A linear model's cost, gradient and Hessian in one sweep over X.

A stretch of rows stays in the cache from X @ w, through the kernel, to g @ X. The sweep is compiled
once for each kind of X, and is given the address of a loss's kernel.
"""

from collections.abc import Sequence

import numpy as np

from lossproof.formats import FLOAT64
from lossproof.machine.arrays import Object
from lossproof.machine.assembly import Integer, Word
from lossproof.machine.copying import Copy
from lossproof.machine.entry import DONE, UNFIT
from lossproof.machine.jobs import Job, Run, built_in, memory
from lossproof.machine.kernel import Kernel, Runnable
from lossproof.machine.processor import Library, host, shared
from lossproof.machine.products import FORMATS, at_once, source

SPARE = 8  # entries at the end of a vector, for a whole last register
_ENTRIES = 8192  # of X in a stretch: enough pages for memory to work on several
_LONGEST = 1024  # rows in a stretch. Stored by column, so many are read from each in one go
_MOST_COLUMNS, _SHORT = 256, 128  # and from more columns fewer rows, so that they stay in the cache
_FOR_HESSIAN = 224  # rows, which are read again for each column. A power of 2 would crowd the cache
_SLOT = 8 * (_LONGEST + SPARE)  # bytes


def sweep(kernel: Runnable, results: int, numbers: Sequence[float], kind: np.dtype) -> Run:
    """For the kernel's first `results`: the value, the slopes, and perhaps the whole Hessian.

    `kind` is that of a dense X's entries, or of a sparse one's indices. The operands are

        θ, shift, y, weight, offset, out, and X, or sparse rows' starts, columns and entries.

    θ has a row for each score, and `wanted` a bit for each that has more than an intercept. y is of
    float64 or uint8. The shift, the weights and the offsets may be None. `out` has a row of zeros
    for each part, for the cost, the gradient and the lower triangle of [1, X + shift]ᵀ h [1, X].
    That last needs a dense X of float64, and a loss that is not over classes.
    """
    given = np.array(numbers, float)
    asked, group = (1 << results) - 1, 1
    if not isinstance(kernel, Kernel):
        asked, group = results - 1, at_once(results - 1)
    settings = kernel.block, given.ctypes.data, results, asked
    return built_in(shared(_source, kind, group, tuned=False), *settings, keeps=(kernel, given))


def _source(kind: np.dtype, group: int) -> str:
    return _Writer(kind, group).sweep()


class _Writer:
    """The scores of classes, which all span X, are taken a `group` at a time."""

    def __init__(self, kind: np.dtype, group: int) -> None:
        self.code, self.kind, self.group = Job(), kind, group
        self.products = shared(source, kind, 1)
        self.theta, self.shift, self.y, self.weight, self.offset, self.out, self.X = (
            self.code.operands[i] for i in range(7)
        )
        self.rows, self.scores = self.y.length(), self.theta.length()
        self.width, self.inputs = self.theta.length(1), self.scores + self.y.columns()

    def sweep(self) -> str:
        """The stage has a slot for each score, label and result, a spare one, and X by columns."""
        code, lanes, status = self.code, host().lanes(FLOAT64), self.code.counter(DONE)
        for x in (self.weight, self.offset):
            with code.when(x.is_given()):
                x.require_array(FLOAT64, self.rows, UNFIT)
        kernel, numbers, results, asked = (code.settings[i] for i in range(4))
        slots, has_hessian = self.inputs + results, results > self.scores + 1
        self.stretch = self._stretch(lanes, has_hessian)
        first, stop = code.share(self.rows, lanes)
        packed = has_hessian * self.width * self.stretch * 8
        with memory((slots + 1) * _SLOT + packed, UNFIT) as self.stage:
            self.table, self.spare = code.space(slots * 8), self.stage + slots * _SLOT
            with code.loop(0, slots) as i:
                self.table[i] = self.stage + i * _SLOT
            with code.loop(first, stop, self.stretch) as self.start:
                self.count = (stop - self.start).at_most(self.stretch)
                self.padded = self.count + (lanes - 1) & -lanes
                self._inputs()
                status.update("or", code.call(kernel, numbers, self.table, self.padded, asked))
                with code.loop(self.inputs, slots) as i:
                    self._pad(self.table[i], 0)
                self._outputs(self.out.at(code.part), has_hessian)
        return code.returning(status.get())

    def _stretch(self, lanes: int, has_hessian: Integer) -> Integer:
        if self.kind not in FORMATS:
            return self.code.counter(_LONGEST).get()
        self.is_by_row = self.X.stride(1).equals(self.kind.itemsize)
        rows = (self.code.integer(f"sdiv i64 {_ENTRIES}, {self.width}") & -lanes).at_most(_LONGEST)
        in_a_column = (self.width * self.group < _MOST_COLUMNS).pick(_LONGEST, _SHORT)
        rows = self.is_by_row.pick((rows < lanes).pick(lanes, rows), in_a_column)
        return has_hessian.pick(_FOR_HESSIAN, rows)

    def _inputs(self) -> None:
        """Past the last row, scores and labels repeat its own."""
        with self.code.loop(0, self.scores) as k:
            z = self.table[k]
            self._weigh(z, self._column(self.offset, k, z), self.theta.at(k)[0], 0, 0)
        self._products(self.theta.data() + 8, self.stage, is_back=False)
        with self.code.loop(0, self.scores) as k:
            self._pad(z := self.table[k], z[self.count - 1])
        with self.code.loop(self.scores, self.inputs) as i:
            self.table[i] = self._column(self.y, i - self.scores, self.stage + i * _SLOT)

    def _outputs(self, sums: Integer, has_hessian: Integer) -> None:
        code, scores, width = self.code, self.scores, self.width
        weights, value = self._column(self.weight, 0, self.spare), self.table[self.inputs]
        self._weigh(value, value, 0, weights, sums)
        with code.loop(0, scores) as k:
            g = self.table[self.inputs + 1 + k]
            self._weigh(g, g, 0, weights, sums + (k * width + 1) * 8)
        self._products(sums + 16, value + _SLOT, is_back=True)
        if self.kind == np.float64:
            with code.when(has_hessian):
                self._hessian(sums + (scores * width + 1) * 8, weights)

    def _hessian(self, sums: Integer, weights: Integer) -> None:
        """Row i of score k is to h times column i as the gradient is to g."""
        code, scores, width, X = self.code, self.scores, self.width, self.X
        columns, size, apart = self.spare + _SLOT, scores * width, self.padded * 8
        lines = X.at(self.start), self.count, X.stride(), width - 1, X.stride(1)
        Copy(columns, self.padded, *lines).make("gather", FLOAT64)
        with code.loop(0, scores) as k, code.loop(0, k + 1) as j:
            h, shift = self.table[self.inputs + 1 + scores * (k + 1) + j], code.counter(0)
            with code.loop(0, self._spans(k).pick(width, 1)) as i:
                with code.when(self.shift.is_given() * i):
                    shift.set(self.shift.at(i - 1)[0])
                # The first row is the intercept's, and leaves h weighted for the others.
                others = self.stage, columns + (i - 1) * apart, h
                product, x, by = map(i.pick, others, (h, h, weights))
                out = sums + ((k * width + i) * size + j * width) * 8
                self._weigh(product, x, shift.get(), by, out)
                shape = self._spans(j) * (j < k).pick(width - 1, i), self.padded, apart
                code.call(self.products.address("dots"), columns, *shape, 0, product, out + 8, 0, 0)

    def _weigh(self, out: Integer, *x_shift_by_total: Word) -> None:
        self.code.call(self.products.address("weighed"), out, self.padded, *x_shift_by_total)

    def _products(self, weights: Integer, slots: Integer, is_back: bool) -> None:
        """X @ weights into the slots, or on the way back slots @ X into the weights."""
        grouped, apart = self.scores // self.group * self.group, self.width * 8
        loops: dict[int, tuple[Word, Word]] = {1: (grouped, self.scores), self.group: (0, grouped)}
        for count, ends in loops.items():
            with self.code.loop(*ends, count) as k, self.code.when(self._spans(k)):
                vectors = [(weights + k * apart, apart), (slots + k * _SLOT, _SLOT)]
                given_then_out = zip(*vectors[:: -1 if is_back else 1], strict=True)
                self._product(shared(source, self.kind, count), is_back, *given_then_out)

    def _product(
        self, products: Library, is_back: bool, vectors: Sequence[Word], aparts: Sequence[Word]
    ) -> None:
        code, X, first, columns = self.code, self.X, self.X.at(self.start), self.width - 1
        by_row, by_column = map(products.address, ("dots", "sums")[:: -1 if is_back else 1])
        if self.kind not in FORMATS:
            rest = (code.operands[i].data() for i in (7, 8))
            code.call(by_row, first, *rest, self.count, *vectors)
            return
        either: list[Word] = [by_row, self.count, columns, X.stride()]
        other: list[Word] = [by_column, columns, self.count, X.stride(1)]
        function, lines, length, stride = map(self.is_by_row.pick, either, other)
        # Each way fetches half the next stretch, so that memory is never idle. Long columns are
        # already several runs, which the processor follows by itself.
        ahead = X.stride() * self.stretch + ((lines >> 1) * stride if is_back else 0)
        ahead *= self.is_by_row | (self.stretch < _LONGEST)
        code.call(function, first, lines, length, stride, ahead, *vectors, *aparts)

    def _column(self, array: Object, j: Word, slot: Integer) -> Integer:
        """This stretch of it: where it lies, or in the slot, or at 0 if there is no such array."""
        code, address = self.code, self.code.counter(0)
        with code.when(array.is_given()):
            copy = Copy(slot, self.padded, array.at(self.start, j), self.count, array.stride())
            has_bytes = array.letter().equals(ord("B"))
            is_copied = has_bytes | array.stride().differs(8) | (self.count < self.padded)
            with code.when(has_bytes):
                copy.make("widen", FLOAT64)
            with code.when(is_copied > has_bytes):
                copy.make("gather", FLOAT64)
            address.set(is_copied.pick(slot, copy.theirs))
        return address.get()

    def _pad(self, array: Integer, bits: Word) -> None:
        with self.code.loop(self.count, self.padded) as i:
            array[i] = bits

    def _spans(self, k: Integer) -> Integer:
        return self.code.wanted >> k & 1
