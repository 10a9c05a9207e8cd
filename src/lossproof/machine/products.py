"""A stretch of a matrix times a vector, both ways, in machine code.

The matrix has `lines` contiguous lines of `length` entries. "dots" adds each line times `given` to
an entry of `out`, and "sums" adds each line times an entry of `given` to `out`. Both vectors
have room for a whole last register.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lossproof.formats import FLOAT64, Format
from lossproof.machine.assembly import Cell, Function
from lossproof.machine.processor import host
from lossproof.machine.spellings import SCALARS, Value, Vectors

TOGETHER = 4  # lines, which then share each load of the other vector
_AHEAD = 512  # bytes of each line that are fetched early; tuned for speed

_DENSE = "ptr %matrix, i64 %lines, i64 %length, i64 %stride, ptr %given, ptr %out"
_SPARSE = "ptr %starts, ptr %columns, ptr %entries, i64 %lines, ptr %given, ptr %out"


def dense(format: Format) -> str:
    return _Dense("dots", format).dots() + _Dense("sums", format).sums()


class _Dense:
    def __init__(self, name: str, format: Format) -> None:
        self.code, self.lanes = Function(name, _DENSE), host().register_bytes // 8
        self.vectors, self.entry = Vectors(self.code, FLOAT64, self.lanes), SCALARS[format]
        self.vector = self.vectors.types["number"]

    def dots(self) -> str:
        code, vectors = self.code, self.vectors
        with self._lines() as (first, starts):
            totals = [code.cell(self.vector, "zeroinitializer") for _ in starts]

            def add(column: str, entries: list[Value]) -> None:
                given = vectors.load(code.at("%given", column, "double"))
                for total, x in zip(totals, entries, strict=True):
                    total.set(vectors.apply("fma", x, given, Value(total.get())).name)

            self._along(starts, add)
            for i, total in enumerate(totals):
                place = code.at("%out", code.integer("add", first, i), "double")
                code.store("double", added(code, code.load("double", place), total), place)
        return code.returning(0)

    def sums(self) -> str:
        """The factors of the lines past the last must be zero."""
        code, vectors, single = self.code, self.vectors, Vectors(self.code, FLOAT64, 1)
        with self._lines() as (first, starts):
            places = (
                code.at("%given", code.integer("add", first, i), "double") for i in range(TOGETHER)
            )
            factors = [vectors.spread(single.load(place)) for place in places]

            def add(column: str, entries: list[Value]) -> None:
                total = vectors.load(place := code.at("%out", column, "double"))
                for factor, x in zip(factors, entries, strict=True):
                    total = vectors.apply("fma", x, factor, total)
                vectors.store(total, place)

            self._along(starts, add)
        return code.returning(0)

    @contextmanager
    def _lines(self) -> Iterator[tuple[str, list[str]]]:
        """A few lines' addresses. The last line stands in for any past it."""
        code, last = self.code, self.code.integer("sub", "%lines", 1)
        with code.loop(0, "%lines", TOGETHER) as first:
            lines = (
                code.integer("smin", code.integer("add", first, i), last) for i in range(TOGETHER)
            )
            yield first, [code.at("%matrix", code.integer("mul", i, "%stride")) for i in lines]

    def _along(self, starts: list[str], use: Callable[[str, list[Value]], None]) -> None:
        """Zeros fill the last register, and nothing past a line's end is read."""
        code, lanes = self.code, self.lanes
        whole, kind = code.integer("and", "%length", -lanes), f"<{lanes} x {self.entry}>"

        def widened(x: str) -> Value:
            return Value(
                x if kind == self.vector else code.let(f"fpext {kind} {x} to {self.vector}")
            )

        with code.loop(0, whole, lanes) as column:
            places = [code.at(start, column, self.entry) for start in starts]
            for place in places:
                later = code.at(place, _AHEAD)
                code.do(f"call void @llvm.prefetch(ptr {later}, i32 0, i32 2, i32 1)")
            use(column, [widened(code.load(kind, place)) for place in places])
        with code.when(code.integer("icmp slt", whole, "%length")):
            left = code.let(f"shl i64 1, {code.integer('sub', '%length', whole)}")
            bits = code.let(f"trunc i64 {code.integer('sub', left, 1)} to i{lanes}")
            mask = f"<{lanes} x i1> " + code.let(f"bitcast i{lanes} {bits} to <{lanes} x i1>")
            load = f"call {kind} @llvm.masked.load(ptr {{}}, i32 1, {mask}, {kind} zeroinitializer)"
            places = [code.at(start, whole, self.entry) for start in starts]
            use(whole, [widened(code.let(load.format(place))) for place in places])


def added(code: Function, start: str, total: Cell) -> str:
    """`start` plus all lanes of a vector, in any order."""
    lanes = f"{total.kind} {total.get()}"
    return code.let(f"call reassoc double @llvm.vector.reduce.fadd(double {start}, {lanes})")


def sparse(index_bits: int) -> str:
    """The same two functions for rows in CSR form, with indices of this size."""
    dots, sums = Function("dots", _SPARSE), Function("sums", _SPARSE)
    with dots.loop(0, "%lines") as line:
        total = dots.cell("double", dots.item("double", "%out", line))
        with _entries(dots, line, index_bits) as (x, column):
            given = dots.item("double", "%given", column)
            total.update("fadd", dots.let(f"fmul double {x}, {given}"))
        dots.store("double", total.get(), dots.at("%out", line, "double"))
    with sums.loop(0, "%lines") as line:
        factor = sums.item("double", "%given", line)
        with _entries(sums, line, index_bits) as (x, column):
            out = Cell(sums, "double", sums.at("%out", column, "double"))
            out.update("fadd", sums.let(f"fmul double {x}, {factor}"))
    return dots.returning(0) + sums.returning(0)


@contextmanager
def _entries(code: Function, line: str, index_bits: int) -> Iterator[tuple[str, str]]:
    """Each entry of a sparse row, and its column."""

    def index(array: str, place: str) -> str:
        x = code.item(f"i{index_bits}", array, place)
        return x if index_bits == 64 else code.let(f"sext i{index_bits} {x} to i64")

    with code.loop(index("%starts", line), index("%starts", code.integer("add", line, 1))) as i:
        yield code.item("double", "%entries", i), index("%columns", i)
