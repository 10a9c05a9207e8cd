"""Where a fit starts if the labels alone do not say: at the best constants for a few rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lossproof.runtime import Array
from lossproof.train.bound import label_columns
from lossproof.train.curvature import cholesky
from lossproof.train.rows import Data, Rows
from lossproof.train.samples import quantiles
from lossproof.train.several import BoundScores

Value = Callable[[Array, Array], Array]  # of scores with the rows last, and labels

_ROWS = 48  # enough for a start, which need only be rough
_SIZES = np.array([0.5, 1, 2, 3, 4.5, 7, 11, 18])
_USUAL = np.concatenate([[0], _SIZES, -_SIZES])
_TILT = 0.5  # of a row's loss, on asinh|score|: so that a flat stretch is best where it begins
_IDLE_SHARE = 1e-10  # of the greatest singular value of the rows' slopes
_LEVEL = 1e-7  # of the first score's slopes: what rounding leaves of those along the shift
_TRIED = 0.75  # the length of the shift that must leave each row's loss as it is


class Sample(NamedTuple):
    """A few rows. The offsets have a row for each score."""

    y: Array
    weight: Array
    offset: Array

    @classmethod
    def of(cls, rows: Data | Rows, width: int) -> "Sample":
        few = rows.labels.sample(min(1, _ROWS / rows.shape[0]))
        if few.weight is None or not few.weight.any():
            few = rows.labels.sample(1)
        assert few.weight is not None
        kept = few.weight > 0
        offset = np.zeros((width, len(kept))) if few.offset is None else np.atleast_2d(few.offset.T)
        return cls(few.y[kept], few.weight[kept] / few.weight[kept].mean(), offset[:, kept])


def best(value: Value, sample: Sample, limits: tuple[Array, Array]) -> Array:
    """A constant for each score, found one score at a time among usual values and the labels'."""
    (width, n), centre = sample.offset.shape, sample.offset.mean(axis=1)
    offset, offered = sample.offset - centre[:, None], _candidates(label_columns(sample.y)[0])

    low, high = (np.ravel(x) for x in limits)
    labels = np.concatenate([sample.y] * len(offered))

    def least(tried: Array) -> Array:
        z = (tried.T[:, :, None] + offset[:, None]).reshape(width, -1)
        costs = value(z, labels[: z.shape[1]]).reshape(len(tried), n).dot(sample.weight)
        costs += _TILT * np.arcsinh(np.abs(tried)).sum(axis=1)
        return tried[np.fmin(costs, np.inf).argmin()]

    found = np.zeros(width)
    if not (low.max() < 0 < high.min()):
        found = np.clip(0, low, high - 1) + np.minimum(high - low, 1) / 2
    for k in [*range(width)] * (1 if width <= 2 else 2):  # a third score may move the first two
        offered[0], tried = found[k], found[None].repeat(len(offered), axis=0)
        tried[:, k] = offered
        found = least(tried)
    return found - centre


def _candidates(y: Array) -> Array:
    """What a location, a scale or a precision may be, as it is or as a logarithm.

    The first place is left for a score's present value.
    """
    ordered, spread = np.sort(y), y.std() or 1.0
    places = np.append(ordered[np.arange(1, 4) * len(y) // 4], y.mean())
    deviation = quantiles(np.abs(y - places[1])) or spread
    scales = np.array([abs(places[-1]) or 1.0, spread, deviation, spread**2, 1 / spread])
    return np.concatenate([[0], _USUAL, places, [places[-1] / spread], scales, np.log(scales)])


def idle_shift(loss: BoundScores, constants: Array, sample: Sample) -> Array | None:
    """A move of the intercepts, 1 in the first, that changes no row's loss.

    An ordered model has one: its location and all of its cuts together.
    """
    z = constants[:, None] + sample.offset
    value, g = loss.evaluate("value_gradient", z, sample.y)
    if cholesky(g.dot(g.T), _LEVEL) is not None or not np.isfinite(g).all():
        return None
    sizes = np.linalg.norm(g, axis=1)
    sizes[sizes == 0] = 1
    shares = np.linalg.lstsq((g[1:] / sizes[1:, None]).T, -g[0] / sizes[0], _IDLE_SHARE)[0]
    shift = np.append(1, (shares * sizes[0] / sizes[1:]).round(9))
    if not g[0].any() or np.linalg.norm(shift.dot(g)) > _LEVEL * sizes[0]:
        return None
    moved = loss.value(z + _TRIED * shift[:, None], sample.y)
    return shift if np.allclose(moved, value, _IDLE_SHARE, _IDLE_SHARE) else None
