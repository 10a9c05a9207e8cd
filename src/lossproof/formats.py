"""The number formats that programs compute in."""

import functools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Format:
    """A binary IEEE 754 format."""

    name: str  # as NumPy, PyTorch and JAX call it
    code: str  # as `struct` does
    digits: int  # of the significand
    max_exponent: int  # every finite number is below 2 to this power

    @property
    def bits(self) -> int:
        return 8 * struct.calcsize(self.code)

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next number."""
        return 2.0 ** (1 - self.digits)

    @property
    def unit(self) -> float:
        """The greatest relative error of one rounding."""
        return self.epsilon / 2

    @property
    def largest(self) -> float:
        return math.ldexp(1 - self.unit, self.max_exponent)

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (2 - self.max_exponent)

    @property
    def smallest(self) -> float:
        return self.smallest_normal * self.epsilon

    @property
    def least_exponent(self) -> int:
        """That of the smallest number."""
        return 3 - self.max_exponent - self.digits

    def nearest(self, x: float) -> float:
        """A float64 rounded to this format."""
        try:
            return struct.unpack(self.code, struct.pack(self.code, x))[0]
        except OverflowError:
            return math.copysign(math.inf, x)

    def ulp(self, x: float) -> float:
        """The gap from a number of this format to the next, away from 0."""
        return max(math.ulp(x) * (self.epsilon / math.ulp(1.0)), self.smallest)

    def beside(self, x: float, side: int) -> float:
        """The next number above x, or below it for a `side` of -1."""
        if math.isinf(x):
            return x if side * x > 0 else math.copysign(self.largest, x)
        return self.nearest(x + side * self.ulp(math.nextafter(x, 0) if side * x < 0 else x))


FLOAT64 = Format("float64", "<d", 53, 1024)
FLOAT32 = Format("float32", "<f", 24, 128)


class ByFormat(float):
    """A constant that depends on the format. Used as a number, it is that of float64."""

    rule: Callable[[Format], float]

    def __new__(cls, rule: Callable[[Format], float]) -> Self:
        made = super().__new__(cls, rule(FLOAT64))
        made.rule = rule
        return made

    def __neg__(self) -> "ByFormat":
        return self._opposite

    @functools.cached_property  # wide arithmetic asks for it at every step
    def _opposite(self) -> "ByFormat":
        return ByFormat(lambda format: -self.rule(format))
