"""Float64 with an unbounded exponent. Generated modules that need it carry a copy of the class."""

from typing import Any

import numpy as np


class _Wide(np.lib.mixins.NDArrayOperatorsMixin):
    """Numbers m * 2**e that round like float64 but neither overflow nor underflow."""

    LARGEST = np.finfo(float).max
    LN2_HEAD, LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # the head has 32 bits

    def __init__(self, m: Any, e: Any = 0.0) -> None:
        self.m, shift = np.frexp(np.asarray(m, dtype=float))
        self.e = np.where(
            self.m == 0,
            -self.LARGEST,
            np.minimum(np.maximum(e + shift, -self.LARGEST), self.LARGEST),
        )

    @classmethod
    def of(cls, x: Any) -> "_Wide":
        return x if isinstance(x, cls) else cls(x)

    def scaled(self, e: Any) -> Any:
        """These numbers over 2**e, in float64."""
        return np.ldexp(self.m, np.fmin(np.fmax(self.e - e, -2000), 2000).astype(np.int32))

    def rounded(self) -> Any:
        """As float64. What only rounding has pushed past the largest float stays finite."""
        just_over = (self.e == 1025) & (abs(self.m) < 0.5 + 2.0**-50)
        return np.where(just_over, np.copysign(self.LARGEST, self.m), self.scaled(0.0))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.scaled(0.0))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.where(*args) if function is np.where else NotImplemented

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        return getattr(_Wide, ufunc.__name__)(*map(self.of, inputs))

    @classmethod
    def where(cls, condition: Any, a: Any, b: Any) -> "_Wide":
        a, b = cls.of(a), cls.of(b)
        return cls(np.where(condition, a.m, b.m), np.where(condition, a.e, b.e))

    def add(self, other: "_Wide") -> "_Wide":
        e = np.maximum(self.e, other.e)
        return _Wide(self.scaled(e) + other.scaled(e), e)

    def subtract(self, other: "_Wide") -> "_Wide":
        return self.add(other.negative())

    def multiply(self, other: "_Wide") -> "_Wide":
        return _Wide(self.m * other.m, self.e + other.e)

    def divide(self, other: "_Wide") -> "_Wide":
        return _Wide(self.m / other.m, self.e - other.e)

    def negative(self) -> "_Wide":
        return _Wide(-self.m, self.e)

    def absolute(self) -> "_Wide":
        return _Wide(abs(self.m), self.e)

    def less(self, other: "_Wide") -> Any:
        return self.subtract(other).m < 0

    def greater(self, other: "_Wide") -> Any:
        return other.less(self)

    def equal(self, other: "_Wide") -> Any:
        return self.subtract(other).m == 0

    def minimum(self, other: "_Wide") -> "_Wide":
        return self.where(other.less(self), other, self)

    def maximum(self, other: "_Wide") -> "_Wide":
        return self.where(self.less(other), other, self)

    def sqrt(self) -> "_Wide":
        half = np.floor(self.e / 2)
        return _Wide(np.sqrt(self.scaled(2 * half)), half)

    def exp(self) -> "_Wide":
        x = np.clip(self.scaled(0.0), -1e308, 1e308)
        k = np.rint(x / np.log(2))
        reduced = np.clip(x - k * self.LN2_HEAD - k * self.LN2_TAIL, -1, 1)
        return self.where(abs(x) < 708, np.exp(x), _Wide(np.exp(reduced), k))

    def log(self) -> "_Wide":
        far = np.log(self.m) + self.e * np.log(2)
        return _Wide(np.where(abs(self.e) < 1020, np.log(self.scaled(0.0)), far))

    def power(self, other: "_Wide") -> "_Wide":
        p, x = other.scaled(0.0), self.scaled(0.0)
        head = np.rint(p * 2**26) / 2**26  # so that e * head is exact
        whole = np.rint(self.e * head)
        by_parts = _Wide(self.m**p * np.exp2(self.e * head - whole + self.e * (p - head)), whole)
        far = self.where((abs(p) < 500) & (abs(self.e) < 1e5), by_parts, (other * self.log()).exp())
        fits = (abs(self.e) < 1020) & (abs(np.log2(abs(x**p))) < 1020)
        return self.where(fits | (self.m == 0), x**p, far)

    def _like_x_near_zero(self, function: Any) -> "_Wide":
        return self.where(self.e < -1020, self, function(self.scaled(0.0)))

    def expm1(self) -> "_Wide":
        return self.where(self.scaled(0.0) > 708, self.exp(), self._like_x_near_zero(np.expm1))

    def log1p(self) -> "_Wide":
        return self.where(self.e > 1020, self.log(), self._like_x_near_zero(np.log1p))

    def tanh(self) -> "_Wide":
        return self._like_x_near_zero(np.tanh)

    def arctan(self) -> "_Wide":
        return self._like_x_near_zero(np.arctan)
