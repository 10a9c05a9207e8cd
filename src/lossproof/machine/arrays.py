"""Reading Python's and NumPy's objects in machine code, as their C macros do.

Asking for an array's address in Python takes longer than a thousand rows of a simple loss.
"""

import ctypes

import numpy as np

from lossproof.formats import Format
from lossproof.machine.assembly import Integer, Word
from lossproof.machine.processor import Unavailable

# Where each field is, in words. These are part of NumPy's and CPython's binary interfaces.
_HEAD, _ITEMS = object.__basicsize__ // 8, tuple.__basicsize__ // 8
_TYPE = _HEAD - 1
_DATA, _DIMENSIONS, _SHAPE, _STRIDES, _, _DTYPE = range(_HEAD, _HEAD + 6)
_LETTER = 8 * (_HEAD + 1) + 1  # of a dtype, in bytes


def check_layout() -> None:
    def word(x: object, place: int) -> int:
        return ctypes.c_int64.from_address(id(x) + 8 * place).value

    array = np.empty(1)
    held = (array, 1.0)
    found = word(held, _HEAD), word(held, _ITEMS), word(array, _TYPE), word(array, _DATA)
    expected = 2, id(array), id(np.ndarray), array.ctypes.data
    letters = ctypes.string_at(id(array.dtype) + _LETTER, 2)
    if found != expected or word(array, _DTYPE) != id(array.dtype) or letters != b"d=":
        raise Unavailable("This Python lays out its objects in an unknown way.")


class Object:
    """A tuple, a float or an array, by its address."""

    def __init__(self, address: Integer) -> None:
        self.address, self._code = address, address.code

    def is_a(self, kind: type) -> Integer:
        return self.address[_TYPE].equals(id(kind))

    def is_given(self) -> Integer:
        return self.address.differs(id(None))

    def count(self) -> Integer:
        return self.address[_HEAD]

    def __getitem__(self, index: Word) -> "Object":
        return Object(self.address[index + _ITEMS])

    def number(self, format: Format) -> str:
        number = self._code.load("double", self.address + 8 * _HEAD)
        return number if format.bits == 64 else self._code.let(f"fptrunc double {number} to float")

    def require_array(self, format: Format, rows: "Integer | None", status: int) -> None:
        """Return `status` unless it is a plain vector or matrix of the format, with these rows."""
        code = self._code
        code.require(self.is_a(np.ndarray), status)
        is_native = self.letter(1).differs(ord(">"))
        is_of_format = self.letter().equals(ord(format.code[-1])) & is_native
        code.require(is_of_format & (self.last_axis() & -2).equals(0), status)
        if rows is not None:
            code.require(self.length().equals(rows), status)

    def letter(self, place: int = 0) -> Integer:
        """That of its dtype. The next is that of its byte order."""
        return (self.address[_DTYPE] + _LETTER)[0] >> 8 * place & 255

    def data(self) -> Integer:
        return self.address[_DATA]

    def last_axis(self) -> Integer:
        dimensions = self._code.load("i32", self.address + 8 * _DIMENSIONS)
        return self._code.integer(f"sext i32 {dimensions} to i64") - 1

    def length(self, axis: Word = 0) -> Integer:
        return self.address[_SHAPE][axis]

    def stride(self, axis: Word = 0) -> Integer:
        return self.address[_STRIDES][axis]

    def columns(self) -> Integer:
        """A vector is one."""
        return (axis := self.last_axis()).pick(self.length(axis), 1)

    def at(self, row: Word, column: Word = 0) -> Integer:
        return self.data() + self.stride() * row + self.stride(self.last_axis()) * column
