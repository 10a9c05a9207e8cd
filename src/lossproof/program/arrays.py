"""The arrays that programs compute with."""

import numpy as np
from numpy.typing import NDArray

from lossproof.formats import FLOAT64, Format

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


def nearest(x: Array, format: Format) -> Array:
    """Rounded to `format`, and still held in float64."""
    if format is FLOAT64:
        return x
    with np.errstate(all="ignore"):
        return np.asarray(x).astype(format.name).astype(np.float64)


def halfway(a: Array, b: Array) -> Array:
    """The float with equally many floats between it and each of these: 64 halvings find any."""
    low, high = (reordered(np.ascontiguousarray(x).view(np.int64)) for x in (a, b))
    return reordered((low >> 1) + (high >> 1) + (low & high & 1)).view(np.float64)


def reordered(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Between a float's bits and its rank among floats. It is its own inverse."""
    return np.ascontiguousarray(np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits))
