"""Where a fit starts if the labels alone do not say: at the best constants for a few rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lossproof.runtime import Array
from lossproof.train.bound import label_columns
from lossproof.train.rows import Data, Rows
from lossproof.train.samples import quantiles
from lossproof.train.several import BoundScores

Value = Callable[[Array, Array], Array]  # of scores with the rows last, and labels

_ROWS = 96  # enough for a start, which need only be rough
_SIZES = np.array([0.5, 1, 2, 3, 4.5, 6, 8, 11, 15, 20])
_USUAL = np.concatenate([[0], _SIZES, -_SIZES])
_TILT = 0.5  # of a row's loss, on asinh|score|: so that a flat stretch is best where it begins
_SWEEPS = 2  # over the scores, each with the others held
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
        offset = np.zeros(len(kept)) if few.offset is None else few.offset.T
        offset = np.broadcast_to(offset, (width, len(kept)))[:, kept]
        return cls(few.y[kept], few.weight[kept] / few.weight[kept].mean(), offset)


def best(value: Value, sample: Sample, limits: tuple[Array, Array]) -> Array:
    """A constant for each score, found one score at a time among usual values and the labels'."""
    (width, n), centre = sample.offset.shape, sample.offset.mean(axis=1)
    offset, offered = sample.offset - centre[:, None], _candidates(label_columns(sample.y)[0])

    def least(tried: Array) -> Array:
        z = (tried.T[:, :, None] + offset[:, None]).reshape(width, -1)
        y = np.tile(sample.y.T, len(tried)).T
        costs = value(z, y).reshape(len(tried), n).dot(sample.weight)
        costs += _TILT * np.arcsinh(np.abs(tried)).sum(axis=1)
        return tried[np.fmin(costs, np.inf).argmin()]

    # Scores that must be in order, as cuts must, are not at zero.
    ramp, (low, high) = np.linspace(0.25, 0.75, width), (np.ravel(x) for x in limits)
    inner = np.clip(0, low, high - 1) + np.array([ramp, ramp[::-1]]) * np.minimum(high - low, 1)
    found = least(np.vstack([np.zeros(width), inner]))
    for k in [*range(width)] * (_SWEEPS if width > 1 else 1):
        tried = np.tile(found, (len(offered) + 1, 1))
        tried[1:, k] = offered
        found = least(tried[(low[k] <= tried[:, k]) & (tried[:, k] <= high[k])])
    return found - centre


def _candidates(y: Array) -> Array:
    """What a location, a scale or a precision may be, as it is or as a logarithm."""
    ordered, spread = np.sort(y), y.std() or 1.0
    places = np.append(ordered[np.arange(1, 4) * len(y) // 4], y.mean())
    deviation = quantiles(np.abs(y - places[1])) or spread
    scales = np.array([abs(places[-1]) or 1.0, spread, deviation, spread**2, 1 / spread])
    return np.concatenate([_USUAL, places, [places[-1] / spread], scales, np.log(scales)])


def idle_shift(loss: BoundScores, constants: Array, sample: Sample) -> Array | None:
    """A move of the intercepts, 1 in the first, that changes no row's loss.

    An ordered model has one: its location and all of its cuts together.
    """
    z = constants[:, None] + sample.offset
    value, g = loss.evaluate("value_gradient", z, sample.y)
    if not np.isfinite(g).all():
        return None
    sizes = np.linalg.norm(g, axis=1)
    sizes[sizes == 0] = 1
    shares = np.linalg.lstsq((g[1:] / sizes[1:, None]).T, -g[0] / sizes[0], _IDLE_SHARE)[0]
    shift = np.append(1, (shares * sizes[0] / sizes[1:]).round(9))
    if not g[0].any() or np.linalg.norm(shift.dot(g)) > _LEVEL * sizes[0]:
        return None
    moved = loss.value(z + _TRIED * shift[:, None], sample.y)
    return shift if np.allclose(moved, value, _IDLE_SHARE, _IDLE_SHARE) else None
