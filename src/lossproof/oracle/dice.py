"""Random floats by the column, of every size that a number format holds."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossproof.formats import FLOAT32, FLOAT64, Format

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

_USUAL = (0.0, 0.0, 1.0, 1.0, 2.0, 0.5, 3.0)
_SPECIAL = {FLOAT64: (1e-300, 1e300), FLOAT32: (1e-35, 1e35)}
# Where exp(exp x), exp(x^2), 1 + exp(-x), exp(2x), exp(x), exp(x/2) and x^2 leave the format.
_THRESHOLDS = {
    FLOAT64: (6.6, 18.5, 27.0, 37.5, 363.0, 709.5, 727.0, 745.0, 1440.0, 1.6e154, 2e-162),
    FLOAT32: (4.6, 8.5, 9.8, 17.0, 46.0, 88.5, 96.0, 104.0, 185.0, 2.2e19, 4e-23),
}


class Dice:
    """Each method gives `count` draws. They rest on uniform ones alone, which NumPy keeps fixed."""

    def __init__(self, rng: np.random.Generator, count: int, format: Format) -> None:
        self.rng, self.count, self.format = rng, count, format
        self.thresholds = (*_THRESHOLDS[format], format.largest)

    def share(self) -> Array:
        return self.rng.random(self.count)

    def chance(self, probability: float | Array) -> Mask:
        return self.share() < probability

    def place(self, among: int) -> np.ndarray:
        return (self.share() * among).astype(np.int32)

    def one_of(self, *options: ArrayLike) -> Array:
        """Each option is a number or a column."""
        if not any(map(np.ndim, options)):
            return np.array(options, dtype=float)[self.place(len(options))]
        table = np.array(np.broadcast_arrays(*options))
        return table[self.place(len(options)), np.arange(self.count)]

    def mixed(self, *options: tuple[float, ArrayLike], otherwise: ArrayLike) -> Array:
        """Each option with its probability."""
        share, found = self.share(), np.asarray(otherwise, dtype=float)
        for probability, option in options:
            found = np.where((share >= 0) & (share < probability), option, found)
            share = share - probability
        return found

    def binade(self, low: int, high: int) -> Array:
        return np.ldexp(1 + self.share(), low + self.place(high - low))

    def signed(self, x: ArrayLike) -> Array:
        return np.where(self.chance(0.5), x, np.negative(x))

    def just_below(self, x: Array | float) -> Array:
        share = self.share()
        return x * (1 - share * share * share / 4)

    def beside(self, x: Array | float) -> Array:
        """Sharing any number of leading digits with x."""
        return x + x * self.signed(self.binade(-self.format.digits, 0))

    def extreme(self) -> Array:
        format = self.format
        ends = format.smallest, format.smallest_normal, format.largest
        return self.mixed(
            (0.3, self.binade(-format.digits - 17, format.digits + 17)),
            (0.35, self.binade(format.least_exponent, format.max_exponent)),
            (0.2, self.one_of(*_USUAL, *ends, *_SPECIAL[format])),
            otherwise=self.just_below(self.one_of(*self.thresholds)),
        )

    def offset(self) -> Array:
        """Of a score from a place where something happens."""
        size = self.mixed(
            (0.3, self.binade(-3, 3)),
            (0.25, self.binade(-12, 12)),
            (0.1, self.one_of(*self.thresholds) * (1.03 - 0.06 * self.share())),
            otherwise=self.extreme(),
        )
        return self.signed(size)
