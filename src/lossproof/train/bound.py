"""Kernels bound to the values of their parameters, and what a score then means."""

import functools
import sys
from typing import Any

import numpy as np

from lossproof.errors import LossproofError
from lossproof.runtime import Array, Kernels

_FAR = np.geomspace(16, 1e18, 57)[1:]
_NEAR = np.linspace(-16, 16, 257)
_SCORES = np.concatenate([-_FAR[::-1], _NEAR, _FAR])
_UNDERFLOW = 1e-100


class BoundLoss:
    """A loss of one score. With `labels`, y holds indices into them."""

    def __init__(
        self, kernels: Kernels, parameters: dict[str, float], labels: tuple[float, ...] = ()
    ) -> None:
        self.kernels, self.parameters, self.labels = kernels, parameters, labels
        self.convex, self.smooth = kernels.CONVEX is True, bool(kernels.SMOOTH)
        self.low, self.high = kernels.score_limits
        self._bounded = max(self.low, -self.high) > -sys.float_info.max
        self._kernel = functools.cache(lambda name: kernels.unchecked(name, **parameters))
        self._near, self._grid = (np.unique(z.clip(self.low, self.high)) for z in (_NEAR, _SCORES))

    def targets(self, y: Any) -> Array:
        """y as the kernels take it."""
        y = y.astype(np.float64, copy=False)
        if self.labels in ((), (0, 1)):
            return y
        return np.where(y, self.labels[1], self.labels[0])

    def evaluate(self, outputs: str, z: Array, y: Array) -> Any:
        """The kernels `outputs`. A score outside its domain gives NaN."""
        if self._bounded and len(z) and (z.min() < self.low or z.max() > self.high):
            nothing = [np.full_like(z, np.nan) for _ in outputs.split("_")]
            return nothing if len(nothing) > 1 else nothing[0]
        return self._kernel(outputs)(z, y)

    def escapes(self, y: Array) -> Array:
        """For each label, +1 or −1 if its loss falls for ever in that direction, else 0."""
        labels, inverse = np.unique(y, return_inverse=True)
        rises, falls = np.zeros((2, len(labels)), bool)
        points = (-1e300, -1e3, -30, -3, 0, 3, 30, 1e3, 1e300, labels - 0.5, labels + 0.5)
        for point in points:
            z = np.clip(point + np.zeros_like(labels), self.low, self.high)
            g = self.evaluate("gradient", z, labels)
            rises |= g > 0
            falls |= g < 0
        directions = (falls & ~rises) * (self.high > 1e300) * 1.0
        directions -= (rises & ~falls) * (self.low < -1e300)
        for direction in (-1.0, 1.0):
            chosen = directions == direction
            if chosen.any() and self._bottoms_out(labels[chosen][:1], direction):
                directions[chosen] = 0
        return directions[inverse].astype(np.float64)

    def _bottoms_out(self, label: Array, direction: float) -> bool:
        """Whether the slope ends at a corner, as a hinge's does, and not by underflow."""
        z = (direction * self._grid)[:: int(direction)]
        for _ in range(12):
            slope = self.evaluate("gradient", direction * z, np.full_like(z, label[0]))
            last = np.flatnonzero(slope)[-1:]
            if not len(last) or last[0] == len(z) - 1 or abs(slope[last[0]]) < _UNDERFLOW:
                return False
            z = np.linspace(z[last[0]], z[last[0] + 1], 33)
        return True

    @property
    def predicts(self) -> bool:
        return hasattr(self.kernels, "prediction")

    def predict(self, z: Array) -> Array:
        """The y that the score z stands for, or z itself where no link was derived."""
        if not self.predicts:
            return z
        inside = z.clip(self.low, self.high) if self._bounded else z
        return self.kernels.prediction(inside, **self.parameters)

    def probability(self, z: Array) -> Array:
        """The prediction, with any two labels mapped to 0 and 1."""
        prediction = self.predict(z)  # which is a probability if the loss declares the labels
        return prediction if self.kernels.LABELS else self.to_unit(prediction)

    def to_unit(self, y: Array) -> Array:
        low, high = self.pair or (0, 1)
        return y if (low, high) == (0, 1) else (y - low) / (high - low)

    @property
    def pair(self) -> tuple[float, ...]:
        """The two values of y, if there are two."""
        labels = self.labels or self.kernels.LABELS
        return labels if len(labels) == 2 else ()

    @property
    def is_of_residual(self) -> bool:
        """Whether it depends on z − y alone."""
        if self._bounded or self.pair or self.kernels.label_limits[0] >= 0:
            return False
        z, y = np.array([-2.0, -0.25, 0.5, 3]), np.zeros(4)
        return np.allclose(self.evaluate("value", z, y), self.evaluate("value", z + 1, y + 1))


def class_labels(loss: BoundLoss) -> tuple[float, float]:
    """The values of y for two classes, such that the sign of the score tells them apart."""
    kernels = loss.kernels
    least, greatest = kernels.label_limits
    pairs = [kernels.LABELS] if kernels.LABELS else [(0.0, 1.0), (-1.0, 1.0)]
    for pair in pairs:
        if len(pair) == 2 and least <= pair[0] and pair[1] <= greatest:
            z, y = np.array([-0.5, 0.5, 0.5, -0.5]), np.repeat(pair, 2).astype(float)
            right, wrong = loss.evaluate("value", z, y).reshape(2, 2).T
            if (right < wrong * (1 - 1e-9 * np.sign(wrong))).all():
                return pair
    raise LossproofError(
        f"{kernels.FORMULA!r} is not a loss for two classes: it must favour z < 0 for the lower "
        "label and z > 0 for the higher. Declare them, as in assume=['y in {0, 1}'], or use "
        "Regressor."
    )
