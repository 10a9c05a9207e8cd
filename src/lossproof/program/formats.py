"""The arrays that programs compute with."""

import numpy as np
from numpy.typing import NDArray

from lossproof.formats import FLOAT32 as FLOAT32
from lossproof.formats import FLOAT64 as FLOAT64
from lossproof.formats import Format as Format

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


def nearest(x: Array, format: Format) -> Array:
    """Rounded to `format`, and still held in float64."""
    if format is FLOAT64:
        return x
    with np.errstate(all="ignore"):
        return np.asarray(x).astype(format.name).astype(np.float64)
