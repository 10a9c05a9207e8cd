"""A loss averaged over a window of its first score, so that its corners are rounded."""

from typing import NamedTuple

import numpy as np

from lossproof.formats import FLOAT64
from lossproof.program.kernelset import DERIVATIVES
from lossproof.runtime import Array
from lossproof.train.losses import Loss
from lossproof.train.rows import Block
from lossproof.train.several import ScoresLoss
from lossproof.train.sums import AnyLoss, Variant

NARROWEST = 16  # roundings of the row's score, so that the window's ends stay apart
_BLURRED = 1e-7  # an error in a slope, from the rounding of values, that is too much
_SECTIONS, _SECTION_ROUNDS = 32, 6  # which find a corner to nine digits of its window


class Softening(NamedTuple):
    radius: float
    floor: float  # of the slope, added as curvature
    barrier: float  # times the log of the way to each edge of the score's domain, taken off
    near: Array | None  # coefficients: a row's window is kept wider than its score's rounding there

    def radii(self, loss: AnyLoss, block: Block) -> Array:
        least = 0 if self.near is None else NARROWEST * rounding(loss, self.near, block)
        return np.maximum(np.full(len(block.y), self.radius), least)


def softened(loss: Loss | ScoresLoss, how: Softening) -> AnyLoss:
    return (_SoftenedLoss if loss.scalar else _SoftenedScores)(loss, how, smooth=False)


def rounding(loss: AnyLoss, theta: Array, block: Block) -> Array:
    """Of each row's first score."""
    return block.rounding(loss.coefficients(theta))[0]


class _SoftenedLoss(Variant[Softening], Loss):
    def at(self, outputs: str, theta: Array, block: Block) -> tuple[Array, ...]:
        (z, y), barrier = self.along(theta, block), self.how.barrier
        results: tuple[Array, ...]
        if self.how.radius:
            results = self._averaged(z, y, self.how.radii(self, block))
        else:
            results = self.evaluate("value_gradient_hessian", z, y)
        for edge in self.edges:
            value, g, h = results
            push = barrier / (z - edge)
            results = value - barrier * np.log(abs(z - edge)), g - push, h + push / (z - edge)
        return tuple(results[DERIVATIVES.index(name)] for name in outputs.split("_"))

    def _averaged(self, z: Array, y: Array, radius: Array) -> tuple[Array, Array, Array]:
        """The derivatives are differences of the loss's kernels."""
        for edge in self.edges:
            radius = np.minimum(radius, abs(z - edge) / 2)
        a, left = self.evaluate("value_gradient", z - radius, y)
        b, right = self.evaluate("value_gradient", z + radius, y)
        value, g = _mean(self, z, y, radius, (a, b), (left, right))
        return value, g, (right - left) / (2 * radius) + self.how.floor * abs(g)


class _SoftenedScores(Variant[Softening], ScoresLoss):
    def stacked_at(self, outputs: str, theta: Array, block: Block) -> Array:
        """Each side of the corner counts by its share of the window."""
        z, radius = block.scores(self.coefficients(theta), self.idle), self.how.radii(self, block)
        move, first = np.eye(self.width, 1) * radius, self.terms[0]
        a, left, before = self.evaluate("value_gradient_hessian", z - move, block.y)
        b, right, after = self.evaluate("value_gradient_hessian", z + move, block.y)
        value, slope = _mean(self, *self.along(theta, block), radius, (a, b), (left[0], right[0]))
        turn = right[0] - left[0]
        past = np.where(turn, (slope - left[0]) / turn, 0.5)
        g = (1 - past) * (left + before[first] * radius * (1 - past))
        g += past * (right - after[first] * radius * past)
        h = (1 - past) * before + past * after
        jump = right - left - 2 * radius * h[first]
        rows, columns = np.triu_indices(self.width)
        is_corner = abs(jump[0]) > _BLURRED * (abs(left[0]) + abs(right[0]))
        h += np.where(is_corner, jump[rows] * (jump[columns] / jump[0]) / (2 * radius), 0)
        g[0], h[0] = slope, h[0] + self.how.floor * abs(slope)
        return np.vstack([(value, g, h)[DERIVATIVES.index(name)] for name in outputs.split("_")])


def _mean(
    loss: Loss | ScoresLoss,
    z: Array,
    y: Array,
    radius: Array,
    values: tuple[Array, Array],
    slopes: tuple[Array, Array],
) -> tuple[Array, Array]:
    """The mean value and slope over each window, from those at its ends."""
    (a, b), (left, right) = values, slopes
    turn = right - left
    g = ((b - a) / (2 * radius)).clip(np.minimum(left, right), np.maximum(left, right))
    rows = np.flatnonzero(abs(turn) > _BLURRED * abs(left))
    blur = FLOAT64.epsilon * (abs(a) / radius)[rows]
    if len(rows := rows[blur > _BLURRED * (abs(left[rows]) + abs(right[rows]))]):
        blurred = (each[rows, None] for each in (z, radius, left, turn))
        g[rows] = left[rows] + turn[rows] * _past_corner(loss, y[rows], *blurred)
    # The mean of the two tangents' envelope: exact for one corner between straight pieces.
    return (a + b) / 2 - radius * (g - left) * (right - g) / np.where(turn, turn, 1), g


def _past_corner(
    loss: Loss | ScoresLoss, y: Array, z: Array, radius: Array, left: Array, turn: Array
) -> Array:
    """The share of each window in which the slope has turned, from the slopes alone."""
    before, labels = np.zeros_like(z), np.repeat(y, _SECTIONS, axis=0)
    for depth in range(1, _SECTION_ROUNDS + 1):
        shares = before + np.arange(1, _SECTIONS + 1) / _SECTIONS**depth
        slopes = loss.slope((z + radius * (2 * shares - 1)).ravel(), labels)
        unturned = (slopes.reshape(shares.shape) - left) / turn < 0.5
        before += unturned.sum(axis=1, keepdims=True) / _SECTIONS**depth
    return 1 - before[:, 0]
