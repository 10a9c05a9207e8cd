"""Large results, in the memory of earlier ones that are no longer used.

Fresh memory must be mapped and cleared, which takes longer than a simple loss does.
"""

import contextlib
import ctypes
import math
import mmap
import sys
import weakref
from collections import deque
from typing import Literal

import numpy as np

from lossproof.program.arrays import Array

LARGE = 2**21  # numbers. The C library itself reuses a few arrays that are smaller
_LARGEST = 2**25  # numbers. With the count of spares, this bounds what is held
_MADV_FREE = 8

_spares = deque[Array](maxlen=3)  # enough for a value, a gradient and a Hessian

# Once it has freed an array this large, glibc reuses the blocks' memory instead of mapping it anew.
# It heeds none of 32 MiB. The array is never written to, so it takes no memory itself.
np.empty(31 * 2**17)


def empty(shape: tuple[int, ...], order: Literal["C", "F"] = "F") -> Array:
    if not LARGE <= (size := math.prod(shape)) <= _LARGEST or sys.platform != "linux":
        return np.empty(shape, order=order)
    spare = _spare(size)
    # Views keep this array alive, where they would pass over a plain view of the spare.
    lent = np.frombuffer(spare.data)
    weakref.finalize(lent, _take_back, spare).atexit = False
    return lent.reshape(shape, order=order)


def _spare(size: int) -> Array:
    """Each step is atomic, since another thread or the collector may come between."""
    with contextlib.suppress(IndexError):
        for _ in range(len(_spares)):
            if len(spare := _spares.pop()) == size:
                return spare
            _spares.appendleft(spare)
    return np.empty(size)


def _take_back(spare: Array) -> None:
    """The system may have its whole pages whenever it needs them, until they are written again."""
    skipped = -spare.ctypes.data % mmap.PAGESIZE
    start, length = spare.ctypes.data + skipped, (spare.nbytes - skipped) & -mmap.PAGESIZE
    advise = ctypes.CDLL(None).madvise
    if not advise(ctypes.c_void_p(start), ctypes.c_size_t(length), _MADV_FREE):
        _spares.append(spare)
