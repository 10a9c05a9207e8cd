"""A few rows with all their classes, copied into slots of whole vectors.

With few classes a vector holds one class of LANES rows. With many it holds LANES classes of one
row. Lanes that are left over hold copies of the last, so the same code serves both.
"""

from contextlib import AbstractContextManager
from typing import Literal

from lossproof.formats import Format
from lossproof.machine.arrays import Operands
from lossproof.machine.assembly import Function, Integer
from lossproof.machine.spellings import Value, Vectors

LANES = 16  # on every processor, since the order of a sum depends on it
_MANY = 192  # classes, from which one row outweighs the cost of its own steps in every lane

Way = Literal["gather", "scatter"]  # into a slot, and out of it


def slot_size(classes: int) -> int:
    """In numbers. One more vector keeps the slots from meeting in the cache."""
    return LANES * (1 + (classes if classes < _MANY else -(-classes // LANES)))


class Tile:
    """In the function `code`, at the address `scratch`."""

    def __init__(self, code: Function, format: Format, scratch: str, classes: str) -> None:
        self.code, self.vectors, self._classes = code, Vectors(code, format, LANES), classes
        self.is_one_row = code.integer("icmp sge", classes, _MANY)
        self.height = self._either(1, LANES)
        vectors = code.integer("udiv", code.integer("add", classes, LANES - 1), LANES)
        self._steps, self._scratch = self._either(vectors, classes), scratch

    def size(self, slots: int) -> str:
        """In numbers."""
        return self.code.integer("mul", self.code.integer("add", self._steps, 1), slots * LANES)

    def classes(self) -> AbstractContextManager[str]:
        return self.code.loop(0, self._steps)

    def load(self, slot: Integer, step: Integer = 0) -> Value:
        return self.vectors.load(self._place(slot, step))

    def store(self, x: Value, slot: Integer, step: Integer = 0) -> None:
        self.vectors.store(x, self._place(slot, step))

    def number_the_classes(self, index: int, counted: int) -> None:
        """Fill the slots that say which class each lane holds, and whether it is no copy."""
        code, vectors = self.code, self.vectors
        scalar, integer = vectors.scalar, f"i{vectors.format.bits}"
        with self.classes() as step, code.loop(0, LANES) as lane:
            own = self._either(code.integer("add", code.integer("mul", step, LANES), lane), step)
            held = code.integer("smin", own, code.integer("sub", self._classes, 1))
            number = code.let(f"sitofp i64 {held} to {scalar}")
            code.store(scalar, number, code.at(self._place(index, step), lane, scalar))
            bits = code.choose(code.integer("icmp eq", own, held), integer, -1, 0)
            code.store(integer, bits, code.at(self._place(counted, step), lane, scalar))

    def move(self, way: Way, array: str, slot: int, start: str) -> None:
        """The rows of `array` from `start` on."""
        arguments = f"ptr %operands, ptr {array}, i64 {start}, i64 {self._classes}"
        self.code.let(f"call i64 @{way}(ptr {self._place(slot, 0)}, {arguments})")

    def carry(self, way: Way, operands: Operands, array: str, start: str) -> None:
        """The steps of a move, for the first slot."""
        code, rows = self.code, operands.column(array, start)
        last_axis = code.integer("sub", operands.dimensions(array), 1)
        has_classes = code.integer("icmp ne", last_axis, 0)
        beside = code.choose(has_classes, "i64", operands.stride(array, last_axis), 0)
        between_vectors = self._either(code.integer("mul", beside, LANES), beside)
        between_lanes = self._either(beside, rows.stride)
        is_contiguous = code.integer("icmp eq", between_lanes, self.vectors.format.bits // 8)
        rows_left = code.integer("sub", operands.length(array), start)
        scalar = self.vectors.scalar

        def copy(kind: str, lane: Integer, place: Integer) -> None:
            ours = code.at(in_slot, lane, scalar)
            theirs = code.at(in_array, code.integer("mul", place, between_lanes))
            source, target = (theirs, ours) if way == "gather" else (ours, theirs)
            code.store(kind, code.load(kind, source), target)

        with code.loop(0, code.choose(has_classes, "i64", self._steps, 1)) as step:
            in_slot = self._place(0, step)
            in_array = code.at(rows.first, code.integer("mul", step, between_vectors))
            classes_left = code.integer("sub", self._classes, code.integer("mul", step, LANES))
            last = code.integer("sub", self._either(classes_left, rows_left), 1)
            with code.when(code.integer("icmp slt", last, LANES - 1)), code.loop(0, LANES) as lane:
                copy(scalar, lane, code.integer("smin", lane, last))
            with code.when(code.integer("icmp sge", last, LANES - 1)):
                with code.when(is_contiguous):
                    copy(self.vectors.types["number"], 0, 0)
                with code.when(code.let(f"xor i1 {is_contiguous}, 1")):
                    for i in range(LANES):
                        copy(scalar, i, i)

    def _either(self, in_one_row: Integer, in_several: Integer) -> str:
        return self.code.choose(self.is_one_row, "i64", in_one_row, in_several)

    def _place(self, slot: Integer, step: Integer) -> str:
        code = self.code
        first = code.integer("mul", slot, code.integer("add", self._steps, 1))
        return code.at(
            self._scratch, code.integer("add", first, step), self.vectors.types["number"]
        )


def mover(way: Way, format: Format) -> str:
    """The function that `Tile.move` calls."""
    code = Function(way, "ptr %slot, ptr %operands, ptr %array, i64 %start, i64 %classes")
    operands = Operands(code, "%operands", format)
    Tile(code, format, "%slot", "%classes").carry(way, operands, "%array", "%start")
    return code.returning(0)
