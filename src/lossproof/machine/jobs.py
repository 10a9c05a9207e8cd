"""Machine code that Python calls as a built-in function, and that threads share in parts.

A thread that sleeps takes longer to wake than most jobs take. So helpers keep watch on a board for
a moment after each job, and the caller does every part that they have not begun.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from lossproof.machine.arrays import Object, check_layout
from lossproof.machine.assembly import Function, Integer, Word
from lossproof.machine.processor import Library, Unavailable, shared

# `run(operands, wanted, parts=1, board=0, team=0)` releases the GIL, and gives the union of its
# parts' statuses. It has the help of those who watch the board at this address, or of an OpenMP
# team, by the address of its `GOMP_parallel`.
Run = Callable[..., int]

_PATIENCE = 1000  # times that a helper finds no work and yields its core before it sleeps: 0.3 ms
_IMPATIENCE = 100_000  # looks at the helpers' last parts before the caller yields its core
CACHE_LINE = 64  # bytes
# A board's words. The job's arguments follow, and the caller works from the front, the others back.
_TAKEN, _UNCLAIMED, _UNFINISHED, _STATUS, _FRONT, _BACK, _SETTINGS = range(7)
BOARD_WORDS = _SETTINGS + 4
_METH_FASTCALL = 0x80
_DEFINITION = f"""
@name = constant [4 x i8] c"run\\00"
@definition = global {{ptr, ptr, i32, ptr}} {{ptr @name, ptr @run, i32 {_METH_FASTCALL}, ptr null}}
"""


class Job(Function):
    """The function "job", which does one of some parts of the work, and returns a status."""

    def __init__(self) -> None:
        super().__init__("job", "settings", "operands", "wanted", "part", "parts")
        self.settings, operands, self.wanted, self.part, self._parts = self.parameters
        self.operands = Object(operands)

    def share(self, rows: Integer, multiple: Word) -> tuple[Integer, Integer]:
        """Where this part starts and stops."""
        groups = (rows + multiple - 1) // multiple
        start, stop = (groups * (self.part + i) // self._parts * multiple for i in (0, 1))
        return start, stop.at_most(rows)


@contextmanager
def memory(size: Integer, status: int) -> Iterator[Integer]:
    """So many bytes, aligned. The function returns `status` if there are none."""
    code = size.code
    code.require(address := code.call(_of_python("PyMem_RawMalloc"), size + CACHE_LINE), status)
    yield address + (CACHE_LINE - 1) & -CACHE_LINE
    code.call(_of_python("PyMem_RawFree"), address)


def built_in(library: Library, *settings: int, keeps: object = None) -> Run:
    """The library's job, with its settings. It keeps alive what they point to."""
    held = np.array([library.address("job"), *settings], np.int64), library, keeps
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_int64, ctypes.py_object, ctypes.c_int64)
    return make(_of_python("PyCFunction_NewEx"))(_library().address("definition"), held, 0)


def watcher() -> Callable[[int], int]:
    """It helps with the jobs on a board, without the GIL, until none has come for a moment."""
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(_library().address("watch"))


def _library() -> Library:
    return shared(_source, tuned=False)


def _source() -> str:
    check_layout()
    return _DEFINITION + _run() + _work("lead", _FRONT, 1) + _work("help", _BACK, -1) + _watch()


def _run() -> str:
    code = Function("run", "held", "arguments", "count")
    held, arguments, count = code.parameters
    numbers = code.space(8 * 5)
    numbers[2], numbers[3], numbers[4] = 1, 0, 0
    with code.loop(1, count) as i:
        numbers[i] = code.call(_of_python("PyLong_AsLongLong"), arguments[i])
    wanted, parts, board = numbers[1], numbers[2], code.counter(numbers[3])
    thread = code.call(_of_python("PyEval_SaveThread"))
    with code.when(offered := board.get()):
        board.set(_atomic("xchg", offered, _TAKEN, 1).pick(0, offered))
    ours = board.get().pick(board.get(), code.space(8 * BOARD_WORDS))
    job: list[Word] = [parts, 0, 0, parts - 1, Object(held)[0].data(), arguments[0], wanted, parts]
    for place, value in enumerate(job, start=_UNFINISHED):
        ours[place] = value
    _atomic("xchg", ours, _UNCLAIMED, parts)
    with code.when(team := numbers[4]):
        code.call(team, code.integer("ptrtoint ptr @help to i64"), ours, 0, 0)
    code.call("lead", ours)
    looks = code.counter(0)
    with code.repeat(lambda: _read(ours, _UNFINISHED)):
        looks.update("add", 1)
        with code.when(looks.get() > _IMPATIENCE):
            code.call(_yielding())
    status = ours[_STATUS]
    _atomic("xchg", ours, _TAKEN, 0)
    code.call(_of_python("PyEval_RestoreThread"), thread)
    return code.returning(code.call(_of_python("PyLong_FromLongLong"), status))


def _work(name: str, end: int, step: int) -> str:
    """A job cannot end while a part is claimed, so only then is the rest of the board read."""
    code = Function(name, "board")
    (board,) = code.parameters
    with code.repeat(lambda: _atomic("sub", board, _UNCLAIMED, 1) > 0):
        settings, operands, wanted, parts = (board[_SETTINGS + i] for i in range(4))
        part = _atomic("add", board, end, step)
        status = code.call(settings[0], settings + 8, operands, wanted, part, parts)
        _atomic("or", board, _STATUS, status)
        _atomic("sub", board, _UNFINISHED, 1)
    return code.returning()


def _watch() -> str:
    code = Function("watch", "board")
    (board,), idle = code.parameters, code.counter(0)
    with code.repeat(lambda: idle.get() < _PATIENCE):
        with code.when(_read(board, _UNCLAIMED) > 0):
            code.call("help", board)
            idle.set(0)
        idle.update("add", 1)
        code.call(_yielding())
    return code.returning()


def _atomic(op: str, board: Integer, place: int, value: Word) -> Integer:
    """What was there before."""
    pointer = board.code.pointer(board + place * 8)
    return board.code.integer(f"atomicrmw {op} ptr {pointer}, i64 {value} seq_cst")


def _read(board: Integer, place: int) -> Integer:
    pointer = board.code.pointer(board + place * 8)
    return board.code.integer(f"load atomic i64, ptr {pointer} acquire, align 8")


def _of_python(name: str) -> int:
    return address_of(ctypes.pythonapi, name)


def _yielding() -> int:
    if sys.platform == "win32":
        return address_of(ctypes.windll.kernel32, "SwitchToThread")
    return address_of(ctypes.CDLL(None), "sched_yield")


def address_of(library: ctypes.CDLL, name: str) -> int:
    if not hasattr(library, name):
        raise Unavailable(f"There is no function {name} here.")
    return ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0
