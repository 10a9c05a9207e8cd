"""Results for each row, in machine code. One kernel serves any choice among its results."""

from collections.abc import Sequence
from typing import Self

from lossproof.formats import FLOAT64, Format
from lossproof.machine import regions
from lossproof.machine.assembly import Function
from lossproof.machine.economies import prepared, with_fewer_divisions
from lossproof.machine.entry import DONE, UNUSUAL, entry
from lossproof.machine.jobs import Run, built_in
from lossproof.machine.processor import Library, Unavailable, host, shared
from lossproof.machine.screening import Screen, bound
from lossproof.machine.spans import Spans
from lossproof.machine.spellings import Vectors
from lossproof.program.kernelset import Program, Result
from lossproof.program.nodes import Node, variable, walk

_MOST_RESULTS = 63  # a bit each
_LONG = 350  # additions: such a kernel is about as fast on half the lanes, and compiles sooner


class Runnable:
    """`run((*inputs, *numbers, *outputs), wanted)` takes arrays of one format, and Python floats.

    `wanted` has a bit for each of `results`, and there is an output for each bit that is set.
    """

    results: list[Result]
    run: Run
    block: int
    cost: int  # for each score, in additions

    @classmethod
    def made(cls, *arguments: object) -> Self | None:
        """None where machine code cannot be made."""
        try:
            return cls(*arguments)
        except Unavailable:
            return None

    def wanted(self, results: Sequence[Result]) -> int:
        """The bits for these, which must come in the kernel's own order."""
        bits = 0
        for result in results:
            bits |= 1 << self.results.index(result, bits.bit_length())
        return bits


class Kernel(Runnable):
    """`results` of a lowered program, from a column for each of `columns` and from `numbers`.

    Columns and outputs have one length and any strides. A matrix stands for two or more of them.
    For other machine code, `block` is the address of

        block(numbers, columns_then_outputs, rows, wanted)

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
        spans = Spans(screen.limits, format)
        roots = [*prepared(with_fewer_divisions(graphs, spans), spans), screen.test]
        self.cost = regions.cost([x for x in walk(roots) if x.args and x.rowwise])
        library = Library(self._block(roots))
        self.block = library.address("block")
        settings = self.block, len(columns), len(numbers), len(results)
        self.run = built_in(shared(entry, format, tuned=False), *settings, keeps=library)

    def _block(self, roots: list[Node]) -> str:
        code = Function("block", "numbers", "arrays", "rows", "wanted")
        numbers, arrays, rows, _ = code.parameters
        lanes = self.lanes if self.cost < _LONG else self.lanes // 2
        single, vectors = Vectors(code, self.format, 1), Vectors(code, self.format, lanes)
        given = {x: single.load(numbers + i * single.size) for i, x in enumerate(self._numbers)}
        read = [*roots, *(arg for x in walk(roots) if x.rowwise for arg in x.args)]
        fixed = [x for x in dict.fromkeys(read) if not x.rowwise and x.op != "number"]
        once = dict(zip(fixed, regions.write(single, fixed, given), strict=True))
        columns = {x: arrays[i] for i, x in enumerate(self._columns)}
        uses = [1 << i for i in range(len(self.results))]
        outputs = [arrays[regions.place(code, bit) + len(columns) - 1] for bit in uses]
        are_usual = code.counter(1)
        with code.loop(0, rows * vectors.size, lanes * vectors.size) as offset:
            known = {x: single.shuffled(value, [0] * lanes) for x, value in once.items()}
            known |= {x: vectors.load(column + offset) for x, column in columns.items()}
            *results, usual = regions.write(vectors, roots, known, [*uses, regions.union(uses)])
            are_usual.update("and", vectors.all(usual))
            for result, output, bit in zip(results, outputs, uses, strict=True):
                with code.when(regions.is_wanted(code, bit)):
                    vectors.store(result, output + offset)
        return code.returning(are_usual.get().pick(DONE, UNUSUAL))
