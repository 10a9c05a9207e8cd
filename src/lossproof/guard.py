"""Settings of the process that exact work depends on. Each is set for a while and put back."""

import contextlib
import ctypes
import functools
import gc
import os
import sys
import threading
from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from flint import ctx

from lossproof.errors import LossproofError

_ONE_AT_A_TIME = threading.RLock()  # Arb's precision is one setting for all threads
_BETWEEN_COLLECTIONS = 200_000  # new objects
_ENVIRONMENT_BYTES = 256  # more than any C library's fenv_t

Result = TypeVar("Result")

if sys.platform != "win32":  # a child would inherit the lock, but not the thread that holds it
    os.register_at_fork(
        before=_ONE_AT_A_TIME.acquire,
        after_in_parent=_ONE_AT_A_TIME.release,
        after_in_child=_ONE_AT_A_TIME.release,
    )


@contextlib.contextmanager
def working_precision(bits: int) -> Iterator[None]:
    """Arb at this precision, which no other thread changes meanwhile."""
    with _ONE_AT_A_TIME, ctx.workprec(bits):
        yield


@contextlib.contextmanager
def exact_work() -> Iterator[None]:
    """One thread at a time, with IEEE 754's default arithmetic and NumPy's default errors.

    SymPy's numbers take their precision from mpmath, which is one setting for all threads too.
    """
    errors = np.errstate(all="warn", under="ignore")
    with working_precision(sys.float_info.mant_dig), errors, _gradual_underflow():
        yield


@contextlib.contextmanager
def seldom_collecting() -> Iterator[None]:
    """For work that keeps most of what it makes, so that a search for garbage finds little."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _BETWEEN_COLLECTIONS), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextlib.contextmanager
def _gradual_underflow() -> Iterator[None]:
    """PyTorch, or a library built with -ffast-math, may have told the processor to flush to 0."""
    if sys.float_info.min / 2 > 0:
        yield
        return
    if sys.platform not in ("linux", "darwin"):
        raise LossproofError(
            "This thread flushes subnormal numbers to zero, so accuracy cannot be verified. Turn "
            "that off while compiling, as with torch.set_flush_denormal(False)."
        )
    libm, found = ctypes.CDLL(None), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    libm.fegetenv(found)
    libm.fesetenv(libm._FE_DFL_ENV if sys.platform == "darwin" else ctypes.c_void_p(-1))
    try:
        yield
    finally:
        libm.fesetenv(found)


class lazy(functools.cached_property[Result]):
    """A cached property whose body is exact work.

    The guard comes first. Python 3.11 locks each such property too, and two orders would deadlock.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Result:  # type: ignore[override]
        with exact_work():
            return super().__get__(instance, owner)
