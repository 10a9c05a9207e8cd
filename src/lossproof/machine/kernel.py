"""Results for each row, in machine code. One kernel serves any choice among its results."""

import ctypes
from collections.abc import Sequence

from lossproof.formats import FLOAT64, Format
from lossproof.machine import regions
from lossproof.machine.arrays import Operands
from lossproof.machine.assembly import Function
from lossproof.machine.functions import expanded
from lossproof.machine.processor import Library, Unavailable, host
from lossproof.machine.screening import is_usual
from lossproof.machine.spellings import Value, Vectors
from lossproof.program.kernelset import Program, Result
from lossproof.program.nodes import Node, variable, walk, with_args

# What a run returns. An unusual row fails a guard, is beyond the reach or has a NaN score: its
# results are those of plain arithmetic, for the caller to mend. Unfit operands are left untouched.
DONE, UNUSUAL, UNFIT = range(3)

_MOST_RESULTS = 63  # a bit each
_STAGED = 256  # rows at a time, of a column whose entries do not lie side by side


class Kernel:
    """`results` of a lowered program, from a column for each of `columns` and from `numbers`.

    `run((*columns, *numbers, *outputs), wanted)` takes one-dimensional arrays of the format and of
    one length, with any strides, and Python floats. `wanted` has a bit for each result, and there
    is an output for each bit that is set. It releases the GIL.

    For other machine code, `library.address("block")` is that of

        i64 block(ptr numbers, ptr columns_then_outputs, i64 rows, i64 wanted)

    whose arrays are contiguous, and whose rows are a multiple of `lanes`.
    """

    def __init__(
        self,
        program: Program,
        results: Sequence[Result],
        scores: Sequence[str],
        columns: Sequence[str],
        numbers: Sequence[str],
        format: Format = FLOAT64,
    ) -> None:
        if len(results) > _MOST_RESULTS:
            raise Unavailable(f"Machine code gives at most {_MOST_RESULTS} results.")
        self.results, self.format, self.lanes = list(results), format, host().lanes(format)
        inputs = {name: variable(name, name in columns) for name in (*columns, *numbers)}
        graphs = [*map(program.graphs.__getitem__, results), is_usual(program, inputs, scores, format)]
        roots = expanded(_rebound(graphs, inputs), format)
        self._columns, self._numbers = [inputs[s] for s in columns], [inputs[s] for s in numbers]
        self.cost = regions.cost([x for x in walk(roots) if x.args and x.rowwise])
        self.source = self._block(roots) + self._rows()
        self.library = Library(self.source, host())
        self.run = self.library.function("rows", ctypes.py_object, ctypes.c_int64)

    def wanted(self, results: Sequence[Result]) -> int:
        """Their outputs go in the kernel's own order."""
        return sum(1 << self.results.index(result) for result in results)

    def _block(self, roots: list[Node]) -> str:
        code = Function("block", "ptr %numbers, ptr %arrays, i64 %rows, i64 %wanted")
        single, vectors = Vectors(code, self.format, 1), Vectors(code, self.format, self.lanes)
        scalar, count = single.scalar, len(self._columns)
        given = {x: single.load(code.at("%numbers", i, scalar)) for i, x in enumerate(self._numbers)}
        read = [*roots, *(arg for x in walk(roots) if x.rowwise for arg in x.args)]
        shared = [x for x in dict.fromkeys(read) if not x.rowwise and x.op != "number"]
        once = dict(zip(shared, regions.write(single, shared, given), strict=True))
        columns = {x: code.item("ptr", "%arrays", i) for i, x in enumerate(self._columns)}
        wanted, outputs, place = [], [], code.cell("i64", count - 1)
        for i in range(len(self.results)):
            bit = code.integer("and", code.integer("lshr", "%wanted", i), 1)
            place.update("add", bit)
            wanted.append(code.integer("icmp ne", bit, 0))
            outputs.append(code.item("ptr", "%arrays", place.get()))
        unusual = code.cell("i1", 0)
        with code.loop(0, "%rows", self.lanes) as row:
            known: dict[Node, Value] = {x: vectors.spread(value) for x, value in once.items()}
            known |= {x: vectors.load(code.at(at, row, scalar)) for x, at in columns.items()}
            *results, usual = regions.write(vectors, roots, known, wanted)
            unusual.update("or", vectors.any(vectors.apply("not", usual)))
            for result, output, is_wanted in zip(results, outputs, wanted, strict=True):
                with code.when(is_wanted):
                    vectors.store(result, code.at(output, row, scalar))
        return code.returning(code.choose(unusual.get(), "i64", UNUSUAL, DONE))

    def _rows(self) -> str:
        """Strided columns and the last few rows go through a copy, so that all meet the same code."""
        code = Function("rows", "ptr %operands, i64 %wanted")
        operands, size = Operands(code, "%operands", self.format), self.format.bits // 8
        scalar, inputs = Vectors(code, self.format, 1).scalar, len(self._columns)
        most = inputs + len(self.results)
        outputs = code.let("call i64 @llvm.ctpop(i64 %wanted)")
        count = code.integer("add", inputs, outputs)
        given = code.integer("add", count, len(self._numbers))
        code.require(code.integer("icmp eq", operands.count, given), UNFIT)
        code.require(code.integer("icmp ult", "%wanted", 1 << len(self.results)), UNFIT)
        numbers = code.space(scalar, len(self._numbers))
        for i in range(len(self._numbers)):
            operands.require_type(x := operands[inputs + i], float, UNFIT)
            number = operands.number(x)
            rounded = number if scalar == "double" else code.let(f"fptrunc double {number} to float")
            code.store(scalar, rounded, code.at(numbers, i, scalar))

        def array(i: str) -> str:
            skipped = code.choose(code.integer("icmp slt", i, inputs), "i64", 0, len(self._numbers))
            return operands[code.integer("add", i, skipped)]

        longest = code.cell("i64", 2**62)
        with code.loop(0, count) as i:
            operands.require_array(x := array(i), 1, UNFIT)
            lengths = operands.length(x), operands.length(operands[0])
            code.require(code.integer("icmp eq", *lengths), UNFIT)
            with code.when(code.integer("icmp ne", operands.stride(x), size)):
                longest.set(_STAGED)
        rows, status, step = operands.length(operands[0]), code.cell("i64", DONE), code.cell("i64", 0)
        table, stage = code.space("ptr", most), code.space(scalar, most * _STAGED)
        with code.loop(0, rows, step) as start:
            left = code.integer("smin", code.integer("sub", rows, start), longest.get())
            whole = code.integer("and", left, -self.lanes)
            is_tail = code.integer("icmp eq", whole, 0)
            step.set(taken := code.choose(is_tail, "i64", left, whole))
            padded, last = code.integer("smax", whole, self.lanes), code.integer("sub", taken, 1)

            def locate(i: str) -> tuple[str, str, str, str]:
                """Where a column's rows start, their stride, its copy and whether that is needed."""
                stride = operands.stride(x := array(i))
                first = code.at(operands.data(x), code.integer("mul", start, stride))
                is_copied = code.let(f"or i1 {is_tail}, {code.integer('icmp ne', stride, size)}")
                return first, stride, code.at(stage, code.integer("mul", i, _STAGED), scalar), is_copied

            with code.loop(0, count) as i:
                first, stride, copy, is_copied = locate(i)
                code.store("ptr", code.choose(is_copied, "ptr", copy, first), code.at(table, i, "ptr"))
                is_input = code.integer("icmp slt", i, inputs)
                with code.when(is_copied), code.when(is_input), code.loop(0, padded) as row:
                    offset = code.integer("mul", code.integer("smin", row, last), stride)
                    entry = code.load(scalar, code.at(first, offset))
                    code.store(scalar, entry, code.at(copy, row, scalar))
            call = f"call i64 @block(ptr {numbers}, ptr {table}, i64 {padded}, i64 %wanted)"
            status.update("or", code.let(call))
            with code.loop(inputs, count) as i:
                first, stride, copy, is_copied = locate(i)
                with code.when(is_copied), code.loop(0, taken) as row:
                    target = code.at(first, code.integer("mul", row, stride))
                    code.store(scalar, code.item(scalar, copy, row), target)
        return code.returning(status.get())


def _rebound(roots: Sequence[Node], inputs: dict[str, Node]) -> list[Node]:
    """A parameter may come as a column, too."""
    done: dict[Node, Node] = {}
    for x in walk(roots):
        done[x] = inputs[x.data] if x.op == "var" else with_args(x, (done[arg] for arg in x.args))
    return [done[x] for x in roots]
