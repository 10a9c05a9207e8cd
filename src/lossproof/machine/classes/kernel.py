"""Results for each row of K scores, in machine code. One kernel serves every K and any choice."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lossproof.formats import FLOAT64, Format
from lossproof.machine import regions
from lossproof.machine.arrays import Object
from lossproof.machine.assembly import Integer
from lossproof.machine.classes.stages import Stages, without_labels
from lossproof.machine.classes.tiles import Tile, Window
from lossproof.machine.entry import DONE, UNFIT, UNUSUAL
from lossproof.machine.jobs import Job, built_in
from lossproof.machine.kernel import Runnable
from lossproof.machine.processor import Library
from lossproof.machine.spans import Spans
from lossproof.program.classes import alarm_of, in_any_class
from lossproof.program.kernelset import Program
from lossproof.program.nodes import Node, literal, node, variable

USUAL = "usual"  # one more result: 1 for each row whose results hold, and 0 for one to do again
_OF_ROWS = ("value", USUAL)  # the others have a number for each class
_CLASSES, _FLAGS, _INFINITY = variable("K", False), variable(USUAL, True), literal(math.inf)


class ClassKernel(Runnable):
    """Every result of a lowered program over classes but the whole Hessian, and USUAL.

    The inputs are z and y. Arrays have the shape (n, K), or (n,) for class numbers, the value and
    USUAL. Parameters and rows of labels are not checked.
    """

    cost = 100  # about, for any loss: an exponential, a few sums and divisions, and the moves

    def __init__(
        self,
        program: Program,
        score: str,
        label: Node,
        numbers: Sequence[str],
        format: Format = FLOAT64,
    ) -> None:
        self.format, self.label = format, label
        keys = program.results(["value", "gradient", "diagonal", "left", "right", "prediction"])
        self.results = [*keys, USUAL]
        self._inputs = [variable(score, True, True), label]
        self._numbers = [variable(name, False) for name in numbers]
        graphs = without_labels([program.graphs[key] for key in keys])
        self._outputs = [
            node("copy", x, data=key, rowwise=True, classwise=key not in _OF_ROWS)
            for key, x in zip(keys, graphs, strict=True)
        ]
        self._tests = defaultdict[Node, int](int)
        for test, served in self._conditions(program):
            self._tests[without_labels([test])[0]] |= served
        uses = [*(1 << i for i in range(len(keys))), *self._tests.values()]
        self._stages = Stages([*self._outputs, *self._tests], uses, Spans({}, format))
        self.run = built_in(Library(self._job()))

    def _conditions(self, program: Program) -> Iterator[tuple[Node, int]]:
        """What a usual row passes, each for some of the wanted results."""

        def in_every_class(test: Node) -> Node:
            return node("not", in_any_class(node("not", test))) if test.classwise else test

        (z, y), bits = self._inputs, {key: 1 << i for i, key in enumerate(self.results[:-1])}
        yield in_every_class(node("less", z, _INFINITY)), regions.ALWAYS
        of_the_loss = regions.union(bit for key, bit in bits.items() if key != "prediction")
        if not y.classwise:
            is_whole = node("equal", y, node("floor", node("abs", y)))
            yield node("and", is_whole, node("less", y, _CLASSES)), of_the_loss
        if "far" in program.graphs:
            for name, uses in (("value", of_the_loss), ("prediction", bits.get("prediction", 0))):
                yield from ((node("not", x), uses) for x in program.roots(alarm_of(program, name)))
            for key, bit in bits.items():
                yield in_every_class(node("less", node("abs", program.graphs[key]), _INFINITY)), bit

    def _job(self) -> str:
        code, outputs = Job(), [*self._outputs, _FLAGS]
        arrays, classes = self._checked(code, outputs)
        tile = Tile(code, self.format, code.operands[0].length(), classes)
        vectors, status = tile.vectors, code.counter(DONE)
        numbers = {
            x: vectors.spread(code.operands[i].number(self.format))
            for i, x in enumerate(self._numbers, start=len(self._inputs))
        }
        known = self._stages.once(tile, numbers | {_CLASSES: tile.number(classes)})
        with tile.each(len(arrays | self._stages.kept), UNFIT):
            windows = {x: Window(tile, array, x.classwise) for x, array in arrays.items()}
            slots = {x: window.slot for x, window in windows.items()}
            slots |= {x: tile.slot() for x in self._stages.kept if x not in slots}
            for x in self._inputs:
                windows[x].move("gather")
            if not self.label.classwise:
                known[self.label] = vectors.load(slots[self.label].first)
            known = self._stages.each_tile(tile, known, slots)
            usual = vectors.cell(vectors.apply("equal", *[vectors.constant(0)] * 2))
            for test, uses in self._tests.items():
                with code.when(regions.is_wanted(code, uses)):
                    usual.update("and", known[test])
            known[_FLAGS] = usual.get()
            status.update("or", vectors.all(known[_FLAGS]).pick(DONE, UNUSUAL))
            for i, x in enumerate(outputs):
                with code.when(regions.is_wanted(code, 1 << i)):
                    if not x.classwise:
                        vectors.store(known[x], slots[x].first)
                    windows[x].move("scatter")
        return code.returning(status.get())

    def _checked(self, code: Job, outputs: list[Node]) -> tuple[dict[Node, Object], Integer]:
        """Each array, with z for an output that is not wanted, and the number of classes."""
        operands, given = code.operands, len(self._inputs) + len(self._numbers)
        code.require(operands.count().equals(code.call("llvm.ctpop", code.wanted) + given), UNFIT)
        (z := operands[0]).require_array(self.format, None, UNFIT)
        for i in range(len(self._inputs), given):
            code.require(operands[i].is_a(float), UNFIT)
        arrays, classes = {x: operands[i] for i, x in enumerate(self._inputs)}, z.columns()
        for i, x in enumerate(outputs):
            array = operands[regions.place(code, 1 << i) + (given - 1)]
            arrays[x] = Object(regions.is_wanted(code, 1 << i).pick(array.address, z.address))
        used = code.wanted * 4 | 0b11
        for i, (x, array) in enumerate(arrays.items()):
            with code.when(used & 1 << i):
                array.require_array(self.format, z.length(), UNFIT)
                has_axes = array.last_axis().equals(int(x.classwise))
                code.require(
                    has_axes & array.columns().equals(classes if x.classwise else 1), UNFIT
                )
        return arrays, classes
