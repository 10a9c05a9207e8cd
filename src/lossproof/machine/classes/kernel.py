"""Results for each row of K scores, in machine code. One kernel serves every K and any choice."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from lossproof.formats import FLOAT64, Format
from lossproof.machine import regions
from lossproof.machine.arrays import Operands
from lossproof.machine.assembly import Function
from lossproof.machine.classes.stages import COUNTED, INDEX, Stages, without_labels
from lossproof.machine.classes.tiles import Tile, mover, slot_size
from lossproof.machine.entry import DONE, UNFIT, UNUSUAL
from lossproof.machine.processor import Library, host
from lossproof.machine.spans import Spans
from lossproof.machine.spellings import Value, Vectors
from lossproof.program.classes import alarm_of, in_any_class
from lossproof.program.kernelset import Program, Result
from lossproof.program.nodes import Node, literal, node, variable

USUAL = "usual"  # one more result: 1 for each row whose results hold, and 0 for one to do again
_OF_ROWS = ("value", USUAL)  # the others have a number for each class
_CLASSES, _FLAGS, _INFINITY = variable("K", False), variable(USUAL, True), literal(math.inf)


class ClassKernel:
    """Every result of a lowered program over classes but the whole Hessian, and USUAL.

    `run((z, y, *outputs, scratch(K), *numbers, K), wanted)` is as a `Kernel`'s, but it has an
    output for each of `results`, or None where that is not wanted. Arrays have the shape (n, K), or
    (n,) for class numbers, the value and USUAL. Parameters and rows of labels are not checked.
    """

    def __init__(
        self,
        program: Program,
        score: str,
        label: Node,
        numbers: Sequence[str],
        format: Format = FLOAT64,
    ) -> None:
        self.format, self.label, processor = format, label, host()
        keys = program.results(["value", "gradient", "diagonal", "left", "right", "prediction"])
        self.results: list[Result] = [*keys, USUAL]
        self._inputs = [variable(score, True, True), label]
        self._numbers = [*(variable(name, False) for name in numbers), _CLASSES]
        graphs = without_labels([program.graphs[key] for key in keys])
        self._outputs = [
            node("copy", x, rowwise=True, classwise=key not in _OF_ROWS)
            for key, x in zip(keys, graphs, strict=True)
        ]
        self._tests = defaultdict[Node, int](int)
        for test, served in self._conditions(program):
            self._tests[without_labels([test])[0]] |= served
        uses = [*(1 << i for i in range(len(keys))), *self._tests.values()]
        self._stages = Stages([*self._outputs, *self._tests], uses, Spans({}, format))
        held = (*self._inputs, INDEX, COUNTED, *self._stages.kept)
        self._slots = {x: i for i, x in enumerate(held, start=1)}  # the first is for a row's result
        self.source = "".join([self._entry(), mover("gather", format), mover("scatter", format)])
        self.library = Library(self.source, processor)
        self.run = self.library.function("rows", ctypes.py_object, ctypes.c_int64)

    def scratch(self, classes: int) -> np.ndarray:
        """Room for one run's work."""
        return np.empty((1 + len(self._slots)) * slot_size(classes), self.format.name)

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

    def _entry(self) -> str:
        code = Function("rows", "ptr %operands, i64 %wanted")
        operands, arrays = Operands(code, "%operands", self.format), 2 + len(self.results)
        count = arrays + 1 + len(self._numbers)
        code.require(code.integer("icmp eq", operands.count, count), UNFIT)
        given = operands.numbers(range(arrays + 1, count), UNFIT)
        rows, classes = self._shape(code, operands)
        operands.require_array(scratch := operands[arrays], 1, UNFIT)
        tile = Tile(code, self.format, operands.data(scratch), classes)
        size = tile.size(1 + len(self._slots))
        code.require(code.integer("icmp sle", size, operands.length(scratch)), UNFIT)
        single, vectors = Vectors(code, self.format, 1), tile.vectors
        places = {x: code.at(given, i, single.scalar) for i, x in enumerate(self._numbers)}
        numbers = {x: vectors.spread(single.load(place)) for x, place in places.items()}
        shared = self._stages.once(tile, numbers)
        tile.number_the_classes(self._slots[INDEX], self._slots[COUNTED])
        status, label = code.cell("i64", DONE), self.label
        with code.loop(0, rows, code.cell("i64", tile.height)) as start:
            for i, x in enumerate(self._inputs):
                tile.move("gather", operands[i], self._slots[x], start)
            known = shared if label.classwise else shared | {label: tile.load(self._slots[label])}
            known = self._stages.each_tile(tile, known, self._slots)
            usual = code.cell(vectors.types["mask"], f"splat (i{self.format.bits} -1)")
            for test, uses in self._tests.items():
                with code.when(regions.is_wanted(code, uses)):
                    usual.update("and", known[test].name)
            flags = Value(usual.get(), "mask")
            status.update("or", code.choose(vectors.all(flags), "i64", DONE, UNUSUAL))
            known[_FLAGS] = flags
            for i, output in enumerate([*self._outputs, _FLAGS]):
                with code.when(regions.is_wanted(code, 1 << i)):
                    if not output.classwise:
                        tile.store(known[output], 0)
                    tile.move("scatter", operands[2 + i], self._slots.get(output, 0), start)
        return code.returning(status.get())

    def _shape(self, code: Function, operands: Operands) -> tuple[str, str]:
        """That of z. Returns UNFIT unless each array that will be used agrees with it."""
        have_classes = [x.classwise for x in (*self._inputs, *self._outputs)]
        are_matrices = sum(has << i for i, has in enumerate(have_classes))
        used = code.integer("or", code.integer("shl", "%wanted", 2), 0b11)
        with code.loop(0, 2 + len(self.results)) as i:
            is_used, last_axis = (
                code.integer("and", code.integer("lshr", bits, i), 1)
                for bits in (used, are_matrices)
            )
            with code.when(code.integer("icmp ne", is_used, 0)):
                operands.require_array(x := operands[i], code.integer("add", last_axis, 1), UNFIT)
                for axis in (0, last_axis):
                    lengths = operands.length(x, axis), operands.length(operands[0], axis)
                    code.require(code.integer("icmp eq", *lengths), UNFIT)
        return operands.length(operands[0]), operands.length(operands[0], 1)
