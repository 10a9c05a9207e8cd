"""A few rows with all their classes, as whole vectors.

With few classes a vector holds one class of LANES rows. With many it holds LANES classes of one
row, and the last vector overlaps the one before.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lossproof.formats import Format
from lossproof.machine.assembly import Function, Integer, Word
from lossproof.machine.copying import Copy, Way
from lossproof.machine.jobs import CACHE_LINE, memory
from lossproof.machine.spellings import Value, Vectors

LANES = 16  # on every processor, since the order of a sum depends on it
MANY = 64  # classes, from which a row fills enough vectors to outweigh adding up their lanes


class Layout(NamedTuple):
    """Where an array lies."""

    first: Integer
    down: Word  # bytes, from one row to the next
    beside: Word  # and from one class to the next


class Slot(NamedTuple):
    """Where a number for each class is held."""

    first: Integer
    between: Word  # bytes, from one class to the next

    def at(self, index: Integer) -> Integer:
        return self.first + index * self.between


class Step(NamedTuple):
    """One vector of a loop over the classes."""

    first: Integer  # the class in its first lane
    each: Value  # that in each lane
    fresh: Integer  # the first that the step before has not had


class Tile:
    """Of an array with so many rows and classes. `rows` has a lane for each of the tile's own."""

    def __init__(
        self, code: Function, format: Format, length: Integer, classes: Integer, is_one_row: bool
    ) -> None:
        self.code, self.length, self.classes, self.is_one_row = code, length, classes, is_one_row
        self.vectors = Vectors(code, format, LANES)
        self.rows = Vectors(code, format, 1 if is_one_row else LANES)
        self.count = length.at_most(self.rows.lanes)

    @contextmanager
    def each(self, first: Integer, stop: Integer, slots: int, status: int) -> Iterator[None]:
        """A loop over these rows' tiles, with room for so many slots, or else return `status`."""
        code, height = self.code, self.rows.lanes
        # One more vector keeps the slots from meeting in the cache.
        size = (self.classes * height + (2 * LANES - 1) & -LANES) * self.rows.size
        with memory(size * slots, status) as scratch, code.loop(first, stop, height) as start:
            self.start = start.at_most(self.length - self.count)
            self._free = (scratch + size * i for i in itertools.count())
            yield

    @contextmanager
    def steps(self) -> Iterator[Step]:
        code, vectors, width = self.code, self.vectors, LANES // self.rows.lanes
        offsets = vectors.of(f"{lane % width}.0" for lane in range(LANES))
        with code.loop(0, self.classes, width) as fresh:
            first = fresh.at_most(self.classes - width) if self.is_one_row else fresh
            each = vectors.whole(first)
            yield Step(first, vectors.apply("add", each, offsets) if width > 1 else each, fresh)

    def for_classes(self, x: Value) -> Value:
        """A number of each row, in the lanes of its classes."""
        return self.rows.shuffled(x, [0] * LANES) if self.is_one_row else x

    def for_rows(self, op: str, x: Value) -> Value:
        """The lanes of each row, combined."""
        return self.vectors.shuffled(self.vectors.across(op, x), [0]) if self.is_one_row else x

    def slot(self) -> Slot:
        return Slot(next(self._free), self.rows.lanes * self.rows.size)


class Window:
    """The tile's part of an array. It is used where it lies if its lanes are contiguous there."""

    def __init__(self, tile: Tile, array: Integer, is_classwise: bool) -> None:
        """`array` is the address of a Layout."""
        own, (first, down, beside) = tile.slot(), (array[i] for i in range(len(Layout._fields)))
        theirs, height, self._vectors = first + down * tile.start, tile.rows.lanes, tile.vectors
        classes = tile.classes if is_classwise else 1
        self._copy = Copy(own.first, height, theirs, tile.count, down, classes, beside)
        if is_classwise and tile.is_one_row:
            self._copy = Copy(own.first, classes, theirs, tile.classes, beside)
        self._is_copied = self._copy.stride.differs(tile.rows.size) | (tile.count < height)
        self.slot = Slot(*map(self._is_copied.pick, own, (theirs, beside)))
        self._next = Slot(theirs + down * height, self.slot.between)

    def move(self, way: Way) -> None:
        with self._vectors.code.when(self._is_copied):
            self._copy.make(way, self._vectors.format)

    def fetch_ahead(self, step: Step) -> None:
        """A share of the next tile's part, so that all its steps fetch the whole."""
        for offset in range(0, LANES * self._vectors.size, CACHE_LINE):
            self._vectors.code.prefetch(self._next.at(step.first) + offset)
