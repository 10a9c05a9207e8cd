"""Operations that kernels use beyond NumPy's. Generated modules carry copies of those they call."""

from typing import Any

import numpy as np


def _polynomial(x: Any, coefficients: Any) -> Any:
    """Horner's rule, from the highest power down."""
    x = np.asarray(x)
    total = coefficients[0] * x
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= x
    return total + coefficients[-1]


def _where(condition: Any, a: Any, b: Any) -> Any:
    """np.where by bit masks: several times as fast where the condition has no pattern."""
    if np.size(condition) < 500 or not {type(a), type(b)} <= {float, np.float64, np.ndarray}:
        return np.where(condition, a, b)
    if (count := np.count_nonzero(condition)) in (0, condition.size):
        return np.full(condition.shape, a if count else b)
    a, b = np.asarray(a).view(np.int64), np.asarray(b).view(np.int64)
    bits = condition.astype(np.int64)
    bits *= a ^ b
    bits ^= b
    return bits.view(float)
