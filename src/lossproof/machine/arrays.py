"""Reading Python's and NumPy's objects in machine code, as their C macros do.

Asking for an array's address in Python takes longer than a thousand rows of a simple loss.
"""

import ctypes
import functools
from typing import NamedTuple

import numpy as np

from lossproof.formats import Format
from lossproof.machine.assembly import Function, Integer
from lossproof.machine.processor import Unavailable
from lossproof.machine.spellings import SCALARS

_WORD, _HEAD = 8, object.__basicsize__
# Where each field is, in bytes. These are part of NumPy's and CPython's binary interfaces.
_TYPE, _LENGTH, _FLOAT, _ITEMS = _HEAD - _WORD, _HEAD, _HEAD, tuple.__basicsize__
_DATA, _DIMENSIONS, _SHAPE, _STRIDES, _, _DTYPE = range(_HEAD, _HEAD + 6 * _WORD, _WORD)
_LETTER, _BYTE_ORDER = _HEAD + _WORD + 1, _HEAD + _WORD + 2  # of a dtype


@functools.cache
def _check_layout() -> None:
    def word(x: object, offset: int) -> int:
        return ctypes.c_int64.from_address(id(x) + offset).value

    array = np.empty(1)
    held = (array, 1.0)
    found = word(held, _LENGTH), word(held, _ITEMS), word(array, _TYPE), word(array, _DATA)
    expected = 2, id(array), id(np.ndarray), array.ctypes.data
    letters = ctypes.string_at(id(array.dtype) + _LETTER, 2)
    if found != expected or word(array, _DTYPE) != id(array.dtype) or letters != b"d=":
        raise Unavailable("This Python lays out its objects in an unknown way.")


class Column(NamedTuple):
    code: Function
    first: str  # its address
    stride: str

    def at(self, row: Integer) -> str:
        return self.code.at(self.first, self.code.integer("mul", row, self.stride))


class Operands:
    """The items of a tuple that a function was given."""

    def __init__(self, code: Function, pointer: str, format: Format) -> None:
        _check_layout()
        self._code, self._format = code, format
        self._items = code.at(pointer, _ITEMS)
        self.count = self._field("i64", pointer, _LENGTH)

    def __getitem__(self, index: Integer) -> str:
        return self._code.item("ptr", self._items, index)

    def numbers(self, places: range, status: int) -> str:
        """These items in an array of the format. Return `status` unless each is a float."""
        code, scalar = self._code, SCALARS[self._format]
        array = code.space(scalar, len(places))
        for i, place in enumerate(places):
            self._require_type(x := self[place], float, status)
            number = self._field("double", x, _FLOAT)
            if scalar != "double":
                number = code.let(f"fptrunc double {number} to {scalar}")
            code.store(scalar, number, code.at(array, i, scalar))
        return array

    def column(self, array: str, start: Integer) -> Column:
        whole = Column(self._code, self.data(array), self.stride(array))
        return whole._replace(first=whole.at(start))

    def data(self, array: str) -> str:
        return self._field("ptr", array, _DATA)

    def dimensions(self, array: str) -> str:
        return self._code.let(f"sext i32 {self._field('i32', array, _DIMENSIONS)} to i64")

    def length(self, array: str, axis: Integer = 0) -> str:
        return self._code.item("i64", self._field("ptr", array, _SHAPE), axis)

    def stride(self, array: str, axis: Integer = 0) -> str:
        return self._code.item("i64", self._field("ptr", array, _STRIDES), axis)

    def _require_type(self, x: str, kind: type, status: int) -> None:
        self._code.require(self._is("i64", x, _TYPE, id(kind)), status)

    def require_array(self, x: str, dimensions: Integer, status: int) -> None:
        """Return `status` unless x is a plain array of the format."""
        code = self._code
        self._require_type(x, np.ndarray, status)
        dtype = self._field("ptr", x, _DTYPE)
        code.require(code.integer("icmp eq", self.dimensions(x), dimensions), status)
        code.require(self._is("i8", dtype, _LETTER, ord(self._format.code[-1])), status)
        code.require(self._is("i8", dtype, _BYTE_ORDER, ord(">"), "ne"), status)

    def _field(self, kind: str, x: str, offset: int) -> str:
        return self._code.load(kind, self._code.at(x, offset))

    def _is(self, kind: str, x: str, offset: int, value: int, relation: str = "eq") -> str:
        return self._code.let(f"icmp {relation} {kind} {self._field(kind, x, offset)}, {value}")
