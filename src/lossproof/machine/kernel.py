"""Results for each row, in machine code. One kernel serves any choice among its results."""

import ctypes
from collections.abc import Sequence

from lossproof.formats import FLOAT64, Format
from lossproof.machine import regions
from lossproof.machine.assembly import Function
from lossproof.machine.economies import prepared
from lossproof.machine.entry import DONE, UNUSUAL, entry
from lossproof.machine.processor import Library, Unavailable, host
from lossproof.machine.screening import Screen, bound
from lossproof.machine.spans import Spans
from lossproof.machine.spellings import Value, Vectors
from lossproof.program.kernelset import Program, Result
from lossproof.program.nodes import Node, variable, walk

_MOST_RESULTS = 63  # a bit each
_LONG = 350  # additions: such a kernel is about as fast on half the lanes, and compiles sooner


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
        self._columns, self._numbers = [inputs[s] for s in columns], [inputs[s] for s in numbers]
        screen = Screen(program, inputs, scores, format)
        graphs = bound([program.graphs[result] for result in results], inputs)
        roots = [*prepared(graphs, Spans(screen.limits, format)), screen.test]
        self.cost = regions.cost([x for x in walk(roots) if x.args and x.rowwise])
        self.source = self._block(roots) + entry(format, len(columns), len(numbers), len(results))
        self.library = Library(self.source, host())
        self.run = self.library.function("rows", ctypes.py_object, ctypes.c_int64)

    def wanted(self, results: Sequence[Result]) -> int:
        """The bits for these, which must come in the kernel's own order."""
        bits = 0
        for result in results:
            bits |= 1 << self.results.index(result, bits.bit_length())
        return bits

    def _block(self, roots: list[Node]) -> str:
        code = Function("block", "ptr %numbers, ptr %arrays, i64 %rows, i64 %wanted")
        lanes = self.lanes if self.cost < _LONG else self.lanes // 2
        single, vectors = Vectors(code, self.format, 1), Vectors(code, self.format, lanes)
        scalar, count = single.scalar, len(self._columns)
        given = {
            x: single.load(code.at("%numbers", i, scalar)) for i, x in enumerate(self._numbers)
        }
        read = [*roots, *(arg for x in walk(roots) if x.rowwise for arg in x.args)]
        shared = [x for x in dict.fromkeys(read) if not x.rowwise and x.op != "number"]
        once = dict(zip(shared, regions.write(single, shared, given), strict=True))
        columns = {x: code.item("ptr", "%arrays", i) for i, x in enumerate(self._columns)}
        uses = [1 << i for i in range(len(self.results))]
        outputs, place = [], code.cell("i64", count - 1)
        for bit in uses:
            place.update("add", code.choose(regions.is_wanted(code, bit), "i64", 1, 0))
            outputs.append(code.item("ptr", "%arrays", place.get()))
        are_usual = code.cell("i1", 1)
        with code.loop(0, "%rows", lanes) as row:
            known: dict[Node, Value] = {x: vectors.spread(value) for x, value in once.items()}
            known |= {x: vectors.load(code.at(at, row, scalar)) for x, at in columns.items()}
            *results, usual = regions.write(vectors, roots, known, [*uses, regions.union(uses)])
            are_usual.update("and", vectors.all(usual))
            for result, output, bit in zip(results, outputs, uses, strict=True):
                with code.when(regions.is_wanted(code, bit)):
                    vectors.store(result, code.at(output, row, scalar))
        return code.returning(code.choose(are_usual.get(), "i64", DONE, UNUSUAL))
