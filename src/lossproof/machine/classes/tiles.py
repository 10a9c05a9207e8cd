"""A few rows with all their classes, as whole vectors.

With few classes a vector holds one class of LANES rows. With many it holds LANES classes of one
row. The last vector overlaps the one before, so the same code serves both.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lossproof.formats import Format
from lossproof.machine.arrays import Object
from lossproof.machine.assembly import Integer, Word
from lossproof.machine.copying import Copy, Way
from lossproof.machine.jobs import CACHE_LINE, Job
from lossproof.machine.spellings import Value, Vectors

LANES = 16  # on every processor, since the order of a sum depends on it
MANY = 96  # classes, from which one row outweighs the cost of its own steps in every lane
_AHEAD = 256  # bytes: two tiles


class Slot(NamedTuple):
    """Where a number for each class is held."""

    first: Integer
    between: Integer  # bytes, from one class to the next

    def at(self, index: Word) -> Integer:
        return self.first + self.between * index


class Step(NamedTuple):
    """One vector of a loop over the classes."""

    first: Integer  # the class in its first lane
    each: Value  # that in each lane
    fresh: Integer  # the first that the step before has not had


class Tile:
    """Of an array with so many rows and classes."""

    def __init__(self, code: Job, format: Format, rows: Integer, classes: Integer) -> None:
        self.code, self.vectors = code, Vectors(code, format, LANES)
        self._rows, self._classes, self.is_one_row = rows, classes, classes >= MANY
        self._height, self._width = self.is_one_row.pick(1, LANES), self.is_one_row.pick(LANES, 1)
        self._between = self._height * self.vectors.size
        # One more vector keeps the slots from meeting in the cache.
        self._slot_size = (classes * self._height + (2 * LANES - 1) & -LANES) * self.vectors.size

    @contextmanager
    def each(self, slots: int, status: int) -> Iterator[None]:
        """A loop over this part's tiles, with room for so many slots, or else return `status`."""
        code, height = self.code, self._height
        self._count = self._rows.at_most(height)
        with (
            code.memory(self._slot_size * slots, status) as scratch,
            code.loop(*code.share(self._rows, height), height) as start,
        ):
            self._start = start.at_most(self._rows - self._count)
            self._free = (scratch + self._slot_size * i for i in itertools.count())
            yield

    @contextmanager
    def classes(self) -> Iterator[Step]:
        vectors, apply = self.vectors, self.vectors.apply
        last, width = self._classes - self._width, self.number(self._width)
        lanes = vectors.of(f"{lane}.0" for lane in range(LANES))
        each = vectors.cell(offsets := apply("mul", lanes, self.number(self.is_one_row)))
        with self.code.loop(0, self._classes, self._width) as fresh:
            with self.code.when(fresh > last):
                each.set(apply("add", offsets, self.number(last)))
            yield Step(fresh.at_most(last), each.get(), fresh)
            each.update("fadd", width)

    def number(self, x: Integer) -> Value:
        return self.vectors.spread(self.code.let(f"sitofp i64 {x} to {self.vectors.scalar}"))

    def store(self, x: Value, address: Integer) -> None:
        """Into a result. That may have more columns than the processor would fetch ahead in."""
        self.vectors.store(x, address)
        for offset in range(0, LANES * self.vectors.size, CACHE_LINE):
            self.code.prefetch(address + (_AHEAD + offset))

    def slot(self) -> Slot:
        return Slot(next(self._free), self._between)


class Window:
    """The tile's part of an array. It is used where it lies if its lanes are contiguous there."""

    def __init__(self, tile: Tile, array: Object, is_classwise: bool) -> None:
        own, theirs = tile.slot(), array.data() + array.stride() * tile._start
        self._format, down = tile.vectors.format, array.stride()
        self._copy, beside = Copy(own.first, LANES, theirs, tile._count, down), own.between
        if is_classwise:
            beside, classes = array.stride(1), tile._classes
            few = Copy(own.first, LANES, theirs, tile._count, down, classes, beside)
            many = Copy(own.first, classes, theirs, classes, beside)
            self._copy = Copy._make(map(tile.is_one_row.pick, many, few))
        self._is_copied = self._copy.stride.differs(tile.vectors.size) | (self._copy.length < LANES)
        self.slot = Slot(*map(self._is_copied.pick, own, (theirs, beside)))

    def move(self, way: Way) -> None:
        with self._is_copied.code.when(self._is_copied):
            self._copy.make(way, self._format)
