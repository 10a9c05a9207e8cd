"""A stretch of a matrix times a vector, both ways, in machine code.

The matrix has `lines` contiguous lines of `length` entries. "dots" adds each line times `given` to
an entry of `out`, and "sums" adds each line times an entry of `given` to `out`. Both may add zeros
to a register's worth of entries beyond it. A dense matrix may be taken times several vectors at
once, which lie so many bytes apart.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from lossproof.formats import FLOAT32, FLOAT64, Format
from lossproof.machine.assembly import Function, Integer
from lossproof.machine.processor import host
from lossproof.machine.spellings import SCALARS, Value, Vectors

FORMATS = {np.dtype(np.float64): FLOAT64, np.dtype(np.float32): FLOAT32}
# Lines at a time, which then share each load of the other vector. Dots need more registers.
_TOGETHER = {"dots": 4, "sums": 8}
_MOST_VECTORS = {32: 3, 64: 6, 16: 6}  # by a register's bytes: four each take 3/4 of the registers


def at_once(vectors: int) -> int:
    """How many of them to take at a time, for the fewest readings if the rest go one by one."""
    counts = range(1, _MOST_VECTORS[host().register_bytes] + 1)
    return min(counts, key=lambda count: sum(divmod(vectors, count)))


def source(kind: np.dtype, vectors: int = 1) -> str:
    """`kind` is that of a dense matrix's entries, or of the indices of rows in CSR form."""
    if format := FORMATS.get(kind):
        products = _Dense("dots", format, vectors).dots() + _Dense("sums", format, vectors).sums()
    else:
        products = _sparse("dots", kind.itemsize) + _sparse("sums", kind.itemsize)
    return products + _weighed() if vectors == 1 else products


def _weighed() -> str:
    """out = (x + shift) * by, and its sum is added to `total`. Either vector may be absent."""
    code = Function("weighed", "out", "length", "x", "shift", "by", "total")
    (out, length, x, shift, by, total), one = code.parameters, Vectors(code, FLOAT64, 1)
    vectors = Vectors(code, FLOAT64, host().lanes(FLOAT64))
    number, lanes = _with_bits(vectors, shift), vectors.cell(vectors.constant(0))
    with code.loop(0, length * 8, vectors.lanes * 8) as i:
        entry = vectors.cell(number)
        for op, other in (("fadd", x), ("fmul", by)):
            with code.when(other):
                entry.update(op, vectors.load(other + i))
        vectors.store(entry.get(), out + i)
        lanes.update("fadd", entry.get())
    with code.when(total):
        added = vectors.shuffled(vectors.across("add", lanes.get()), [0])
        one.store(one.apply("add", one.load(total), added), total)
    return code.returning()


class _Dense:
    """Each fetches half its own size early, from so many bytes `ahead`, unless that is 0.

    It does so in several runs at once, which memory serves almost twice as fast as one.
    """

    def __init__(self, name: str, format: Format, count: int) -> None:
        shape = "matrix", "lines", "length", "stride", "ahead"
        self.code = Function(name, *shape, "given", "out", "given_apart", "out_apart")
        self.format, self.vectors = format, Vectors(self.code, FLOAT64, host().register_bytes // 8)
        self.together = _TOGETHER[name if count == 1 else "dots"]
        self.each_line = Vectors(self.code, FLOAT64, self.together)
        *self.shape, given, out, given_apart, out_apart = self.code.parameters
        self.givens = [given + given_apart * i for i in range(count)]
        self.outs = [out + out_apart * i for i in range(count)]

    def dots(self) -> str:
        vectors, each_line = self.vectors, self.each_line
        with self._lines() as (first, left, starts):
            totals = [[vectors.cell(vectors.constant(0)) for _ in starts] for _ in self.givens]

            def add(column: Integer, entries: list[Value], count: Integer | None) -> None:
                givens = [_loaded(vectors, FLOAT64, x + column * 8, count) for x in self.givens]
                for x, of_line in zip(entries, zip(*totals, strict=True), strict=True):
                    for total, given in zip(of_line, givens, strict=True):
                        total.set(vectors.apply("fma", x, given, total.get()))

            self._along(first, starts, add)
            is_there, zeros = _first(each_line, left), each_line.constant(0)
            for out, each in zip(self.outs, totals, strict=True):
                found = self._across([total.get() for total in each])
                found, place = each_line.apply("where", is_there, found, zeros), out + first * 8
                each_line.store(each_line.apply("add", each_line.load(place), found), place)
        return self.code.returning()

    def _across(self, sums: list[Value]) -> Value:
        """Neighbouring lanes are added up, until one is left for each line."""
        vectors, lanes = self.vectors, self.vectors.lanes
        evens, odds = (range(i, 2 * lanes, 2) for i in (0, 1))
        for _ in range(lanes.bit_length() - 1):
            pairs = zip(sums[::2], sums[1::2] or sums, strict=True)
            halves = [[vectors.shuffled(a, x, b) for x in (evens, odds)] for a, b in pairs]
            sums = [vectors.apply("add", *each) for each in halves]
        return vectors.shuffled(sums[0], range(self.together), sums[-1])

    def sums(self) -> str:
        vectors, each_line = self.vectors, self.each_line
        with self._lines() as (first, left, starts):
            givens = (_loaded(each_line, FLOAT64, x + first * 8, left) for x in self.givens)
            spreads = [[line] * vectors.lanes for line in range(self.together)]
            factors = [[each_line.shuffled(x, lanes) for lanes in spreads] for x in givens]

            def add(column: Integer, entries: list[Value], count: Integer | None) -> None:
                for out, each in zip(self.outs, factors, strict=True):
                    total, place = vectors.apply("mul", entries[0], each[0]), out + column * 8
                    for factor, x in zip(each[1:], entries[1:], strict=True):
                        total = vectors.apply("fma", x, factor, total)
                    vectors.store(vectors.apply("add", vectors.load(place), total), place)

            self._along(first, starts, add)
        return self.code.returning()

    @contextmanager
    def _lines(self) -> Iterator[tuple[Integer, Integer, list[Integer]]]:
        """The first of a few lines, their count and addresses. The last stands in for any more."""
        matrix, lines, _, stride, _ = self.shape
        with self.code.loop(0, lines, self.together) as first:
            taken = ((first + i).at_most(lines - 1) for i in range(self.together))
            starts = [matrix + line * stride for line in taken]
            yield first, (lines - first).at_most(self.together), starts

    def _along(
        self,
        first: Integer,
        starts: list[Integer],
        use: Callable[[Integer, list[Value], Integer | None], None],
    ) -> None:
        code, vectors, (matrix, lines, length, stride, ahead) = self.code, self.vectors, self.shape
        shift = self.together.bit_length() - 1
        run, apart = matrix + ahead + (first >> shift) * stride, (lines >> shift) * stride
        runs = [run + apart * i for i in range(self.together // 2)]

        def step(column: Integer, count: Integer | None) -> None:
            offset = column * (self.format.bits // 8)
            with code.when(ahead):
                for each in runs:
                    code.prefetch(each + offset)
            use(column, [_loaded(vectors, self.format, x + offset, count) for x in starts], count)

        with code.loop(0, whole := length & -vectors.lanes, vectors.lanes) as column:
            step(column, None)
        with code.when(left := length - whole):
            step(whole, left)


def _loaded(vectors: Vectors, format: Format, address: Integer, count: Integer | None) -> Value:
    """As float64. With a count, zeros follow so many entries, and nothing more is read."""
    code, kind, types = vectors.code, f"<{vectors.lanes} x {SCALARS[format]}>", vectors.types
    if count is None:
        x = code.load(kind, address)
    else:
        where = f"ptr {code.pointer(address)}, i32 1, {types['flag']} {_first(vectors, count)}"
        x = code.let(f"call {kind} @llvm.masked.load({where}, {kind} zeroinitializer)")
    return Value(x if format is FLOAT64 else code.let(f"fpext {kind} {x} to {types['number']}"))


def _first(vectors: Vectors, count: Integer) -> Value:
    """Flags for so many lanes."""
    counts = vectors.converted(_with_bits(vectors, count), "bits")
    lanes = ", ".join(f"i64 {lane}" for lane in range(vectors.lanes))
    return Value(vectors.code.let(f"icmp slt {vectors.types['bits']} <{lanes}>, {counts}"), "flag")


def _with_bits(vectors: Vectors, bits: Integer) -> Value:
    return vectors.spread(vectors.code.let(f"bitcast i64 {bits} to double"))


def _sparse(name: str, size: int) -> str:
    code = Function(name, "starts", "columns", "entries", "lines", "given", "out")
    starts, columns, entries, lines, given, out = code.parameters
    one = Vectors(code, FLOAT64, 1)

    def index(array: Integer, place: Integer) -> Integer:
        x = code.load(f"i{8 * size}", array + place * size)
        return Integer(code, x) if size == 8 else code.integer(f"sext i{8 * size} {x} to i64")

    with code.loop(0, lines) as line:
        own = one.cell(one.load((out if name == "dots" else given) + line * 8))
        with code.loop(index(starts, line), index(starts, line + 1)) as i:
            x, column = one.load(entries + i * 8), index(columns, i) * 8
            if name == "dots":
                own.update("fadd", one.apply("mul", x, one.load(given + column)))
            else:
                one.store(one.apply("fma", x, own.get(), one.load(out + column)), out + column)
        if name == "dots":
            one.store(own.get(), out + line * 8)
    return code.returning()
