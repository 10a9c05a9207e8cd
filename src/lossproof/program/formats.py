"""The number format that programs compute in."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Format:
    """A binary IEEE 754 format."""

    digits: int  # of the significand
    max_exponent: int  # every finite number is below 2 to this power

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


FLOAT64 = Format(53, 1024)
