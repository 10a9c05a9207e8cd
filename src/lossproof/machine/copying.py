"""Copies between arrays of any stride and our own contiguous ones."""

from typing import Literal, NamedTuple

from lossproof.formats import Format
from lossproof.machine.assembly import Function, Integer, Word
from lossproof.machine.processor import shared
from lossproof.machine.spellings import Value, Vectors

Way = Literal["gather", "widen", "scatter"]  # into ours, into ours from uint8, and out of ours
_LANES = 8


class Copy(NamedTuple):
    """Of `lines` lines. Ours follow one another, each padded with its last number."""

    ours: Integer
    padded: Word
    theirs: Integer
    length: Integer
    stride: Integer  # in bytes, within one of their lines
    lines: Word = 1
    between: Word = 0  # and from one to the next

    def make(self, way: Way, format: Format) -> None:
        self.ours.code.call(shared(_mover, way, format).address(way), *self)


def _mover(way: Way, format: Format) -> str:
    code = Function(way, *Copy._fields)
    all_ours, padded, all_theirs, length, stride, lines, between = code.parameters
    vectors, whole = Vectors(code, format, _LANES), length & -_LANES
    size, one = vectors.size, Vectors(code, format, 1)

    def copy(lanes: Vectors, i: Integer, place: Integer) -> None:
        here, there = ours + i * size, theirs + place * stride
        if way == "widen":
            kind = f"<{lanes.lanes} x i8>"
            number = f"uitofp {kind} {code.load(kind, there)} to {lanes.types['number']}"
            lanes.store(Value(code.let(number)), here)
        else:
            source, target = (there, here) if way == "gather" else (here, there)
            lanes.store(lanes.load(source), target)

    with code.loop(0, lines) as line:
        ours, theirs = all_ours + line * padded * size, all_theirs + line * between
        is_contiguous = stride.equals(1 if way == "widen" else size)
        with code.when(is_contiguous), code.loop(0, whole, _LANES) as i:
            copy(vectors, i, i)
        done = is_contiguous.pick(whole, 0)
        if way == "gather":  # in whole stores, or the loads that follow would have to wait
            with code.loop(done, done := whole, _LANES) as i:
                first = theirs + i * stride
                numbers = (code.load(vectors.scalar, first + stride * j) for j in range(_LANES))
                vectors.store(vectors.of(numbers), ours + i * size)
        with code.loop(done, length) as i:
            copy(one, i, i)
        if way != "scatter":
            with code.loop(length, padded) as i:
                copy(one, i, length - 1)
    return code.returning()
