"""What kernels need beyond NumPy. A generated module carries a copy of those that it calls."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lossproof.program.arrays import Array, Mask


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Horner's rule, from the highest power down."""
    total = coefficients[0] * x
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= x
    return total + coefficients[-1]


def _chord(a: Array, b: Array, coefficients: Sequence[float]) -> Array:
    """(p(a) - p(b)) / (a - b) for the polynomial p, with no subtraction, so also at a = b."""
    value, slope = coefficients[0] * a + coefficients[1], coefficients[0] * b
    for coefficient in coefficients[2:-1]:
        slope = (slope + value) * b
        value = value * a + coefficient
    return slope + value


def _is_extreme(x: Array, low: float, high: float, least: float) -> Mask:
    """Where x is outside [low, high], or is not 0 and yet smaller than `least`."""
    outside = (x < low) | (x > high)
    return outside | ((np.abs(x) < least) & (x != 0)) if least else outside


def _columns(values: ArrayLike, names: tuple[str, ...]) -> dict[str, Array]:
    """Each entry of the last axis, by its name."""
    x = np.asarray(values, dtype=np.float64)
    if x.shape[-1:] != (len(names),):
        raise ValueError(f"Expected a column for each of {', '.join(names)}, not shape {x.shape}.")
    return {name: x[..., i] for i, name in enumerate(names)}
