"""Results for each row of K scores, in machine code."""

import itertools
import math
from collections.abc import Iterator, Sequence

from lossproof.formats import FLOAT64, Format
from lossproof.machine.arrays import Object
from lossproof.machine.assembly import Function, Integer, Word
from lossproof.machine.classes.stages import Stages, without_labels
from lossproof.machine.classes.tiles import LANES, MANY, Layout, Tile, Window
from lossproof.machine.entry import DONE, UNFIT, UNUSUAL
from lossproof.machine.jobs import Job, built_in
from lossproof.machine.kernel import Runnable
from lossproof.machine.processor import Library
from lossproof.machine.spans import Spans
from lossproof.machine.spellings import SCALARS, Vectors
from lossproof.program.classes import alarm_of, in_any_class
from lossproof.program.conditions import every
from lossproof.program.kernelset import Program
from lossproof.program.nodes import Node, literal, node, variable

USUAL = "usual"  # one more result: 1 for each row whose results hold, and 0 for one to do again
_OF_ROWS = ("value", USUAL)  # the others have a number for each class
_CLASSES, _INFINITY = variable("K", False), literal(math.inf)
_LAYOUT = 8 * len(Layout._fields)  # bytes


class ClassKernel(Runnable):
    """Some kernels of a lowered program over classes, and perhaps USUAL, but not the whole Hessian.

    It serves every K from MANY on, or every K below, and gives all its results whatever is wanted.
    The inputs are z and y. Arrays have the shape (n, K), or (n,) for class numbers, the value and
    USUAL. Parameters and rows of labels are not checked. `block` is as a Kernel's, but it takes K
    in place of `wanted`, and each array's columns must be evenly spaced.
    """

    cost = 80  # about, for any loss: an exponential, a few sums and divisions, and the moves

    def __init__(
        self,
        program: Program,
        names: Sequence[str],
        score: str,
        label: str,
        is_numbered: bool,
        numbers: Sequence[str],
        has_many: bool,
        format: Format = FLOAT64,
    ) -> None:
        self._format, self._has_many = format, has_many
        self._inputs = variable(score, True, True), variable(label, True, not is_numbered)
        self._numbers = [variable(name, False) for name in numbers]
        self.results = program.results(names)
        conditions = every(_conditions(program, names, *self._inputs))
        *graphs, self._test = without_labels([*program.roots(names), conditions])
        if USUAL in names:
            self.results.append(USUAL)
            graphs.append(self._test)
        self._outputs = [
            node("copy", x, data=key, rowwise=True, classwise=key not in _OF_ROWS)
            for key, x in zip(self.results, graphs, strict=True)
        ]
        self._arrays = [*self._inputs, *self._outputs]
        library = Library(self._tiles() + self._job() + self._block())
        self.run, self.block = built_in(library), library.address("block")

    def _job(self) -> str:
        code, format = Job(), self._format
        arrays, classes = self._checked(code)
        numbers, length = code.space(len(self._numbers) * 8), code.operands[0].length()
        for i in range(len(self._numbers)):
            number = code.operands[len(self._inputs) + i].number(format)
            code.store(SCALARS[format], number, numbers + i * format.bits // 8)
        layouts = [Layout(x.data(), x.stride(), x.stride(x.last_axis())) for x in arrays.values()]
        rows = code.share(length, 1 if self._has_many else LANES)
        return _handing_over(numbers, layouts, length, classes, *rows)

    def _block(self) -> str:
        code, layouts = Function("block", "numbers", "columns", "rows", "classes"), []
        numbers, columns, rows, classes = code.parameters
        for x in self._arrays:
            beside = columns[1] - columns[0] if x.classwise else 0
            layouts.append(Layout(columns[0], self._format.bits // 8, beside))
            columns += classes * 8 if x.classwise else 8
        return _handing_over(numbers, layouts, rows, classes, 0, rows)

    def _tiles(self) -> str:
        code = Function("tiles", "numbers", "layouts", "length", "classes", "first", "stop")
        given, layouts, length, classes, first, stop = code.parameters
        tile = Tile(code, self._format, length, classes, self._has_many)
        stages = Stages(tile, [*self._outputs, self._test], Spans({}, self._format))
        rows, status, one = tile.rows, code.counter(DONE), Vectors(code, self._format, 1)
        numbers = {
            x: one.shuffled(one.load(given + i * one.size), [0] * rows.lanes)
            for i, x in enumerate(self._numbers)
        }
        known = stages.once(numbers | {_CLASSES: rows.whole(classes)})
        with tile.each(first, stop, len({*self._arrays, *stages.kept}), UNFIT):
            windows = {
                x: Window(tile, layouts + i * _LAYOUT, x.classwise)
                for i, x in enumerate(self._arrays)
            }
            for x in self._inputs:
                windows[x].move("gather")
                if not x.classwise:
                    known[x] = rows.load(windows[x].slot.first)
            known = stages.each_tile(known, {x: w for x, w in windows.items() if x.classwise})
            status.update("or", rows.all(known[self._test]).pick(DONE, UNUSUAL))
            for x in self._outputs:
                if not x.classwise:
                    rows.store(known[x], windows[x].slot.first)
                windows[x].move("scatter")
        return code.returning(status.get())

    def _checked(self, code: Job) -> tuple[dict[Node, Object], Integer]:
        """Each array, and the number of classes."""
        expected = [*self._inputs, *self._numbers, *self._outputs]
        code.require(code.operands.count().equals(len(expected)), UNFIT)
        operands = {x: code.operands[i] for i, x in enumerate(expected)}
        (z := code.operands[0]).require_array(self._format, None, UNFIT)
        classes = z.columns()
        code.require(classes >= MANY if self._has_many else classes > 0, UNFIT)
        for x in self._numbers:
            code.require(operands.pop(x).is_a(float), UNFIT)
        for x, array in operands.items():
            array.require_array(self._format, z.length(), UNFIT)
            has_axes = array.last_axis().equals(int(x.classwise))
            code.require(has_axes & array.columns().equals(classes if x.classwise else 1), UNFIT)
        return operands, classes


def _handing_over(numbers: Integer, layouts: list[Layout], *sizes: Word) -> str:
    """The text of a function that ends by calling "tiles"."""
    code = numbers.code
    table = code.space(len(layouts) * _LAYOUT)
    for i, word in enumerate(itertools.chain(*layouts)):
        table[i] = word
    return code.returning(code.call("tiles", numbers, table, *sizes))


def _conditions(program: Program, names: Sequence[str], z: Node, y: Node) -> Iterator[Node]:
    """What a usual row passes."""

    def in_every_class(test: Node) -> Node:
        return node("not", in_any_class(node("not", test))) if test.classwise else test

    yield in_every_class(node("less", z, _INFINITY))
    if not y.classwise and "prediction" not in names:
        yield node("equal", y, node("floor", node("abs", y)))
        yield node("less", y, _CLASSES)
    if "far" in program.graphs:
        yield from (node("not", x) for x in program.roots(alarm_of(program, names[0])))
        sizes = (node("abs", x) for x in program.roots(names))
        yield from (in_every_class(node("less", size, _INFINITY)) for size in sizes)
