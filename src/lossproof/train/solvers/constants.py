"""Where a fit starts if the labels alone do not say: at the best constants for a few rows."""

import itertools
import math
from typing import NamedTuple, cast

import numpy as np

from lossproof.runtime import Array
from lossproof.train.bound import label_columns
from lossproof.train.bound_scores import BoundScores
from lossproof.train.rows import Data, Rows

# A start need only be rough. Of so many rows in the order of their labels, one is taken from each
# of a few bands, which are narrow at the ends: there lie the rare events and the tails.
_ROWS, _BANDS = 256, (0, 0.006, 0.03, 0.1, 0.22, 0.35, 0.5, 0.65, 0.78, 0.9, 0.97, 0.994, 1)
_SIZES = np.array([0.5, 1, 2, 3, 4.5, 7, 11, 18])
_USUAL = np.concatenate([[0], _SIZES, -_SIZES])
_ANY = (-np.inf, np.inf, 0.0)  # the reach of a score that has no limit
_TILT = 0.01  # of the mean loss, on asinh|score|: so that a flat stretch is best where it begins


class Sample(NamedTuple):
    """A few rows, whose weights add up to 1. The offsets have a row for each score."""

    y: Array
    weight: Array
    offset: Array

    @classmethod
    def of(cls, rows: Data, width: int) -> "Sample":
        is_small = isinstance(rows, Rows) and len(rows.y) <= _ROWS
        few = cast(Rows, rows) if is_small else rows.labels.sample(_ROWS / rows.shape[0])
        if few.weight is not None and not few.weight.any():
            few = rows.labels.sample(1)
        weight = np.ones(len(few.y)) if few.weight is None else few.weight
        order = np.lexsort(label_columns(few.y))
        order = order[weight[order] > 0]
        ends = sorted({round(share * len(order)) for share in _BANDS})
        taken = order[[(a + b) // 2 for a, b in itertools.pairwise(ends)]]
        weight = np.add.reduceat(weight[order], ends[:-1])
        offset = np.zeros((width, len(taken))) if few.offset is None else few.offset[taken].T
        return cls(few.y[taken], weight / weight.sum(), np.atleast_2d(offset))


def best(loss: BoundScores, sample: Sample) -> Array:
    """A constant for each score, found one score at a time among usual values and the labels'."""
    width, n = sample.offset.shape
    offered = _candidates(label_columns(sample.y)[0], sample.weight)
    centre = sample.offset.sum(axis=1) / n
    offset, labels = (sample.offset - centre[:, None])[:, None], sample.y[None]
    labels = labels.repeat(len(offered), axis=0).reshape(-1, *sample.y.shape[1:])
    found, low, high = np.zeros(width), loss.lows[:, 0], loss.highs[:, 0]
    if not max(low) < 0 < min(high):
        found = np.clip(0, low, high - 1) + np.minimum(high - low, 1) / 2
    for k in [*range(width)] * (1 if width <= 2 else 2):  # a third score may move the first two
        # Beyond its reach a score takes wide arithmetic, too dear for a mere guess.
        least, greatest, _ = loss.kernels.program.reach.get(loss.kernels.SCORE_NAMES[k], _ANY)
        offered[0], offered[1 : 1 + len(_USUAL)] = found[k], _USUAL.clip(least, greatest)
        tried = found[:, None].repeat(len(offered), axis=1)
        tried[k] = offered
        values = loss.value((tried[..., None] + offset).reshape(width, -1), labels)
        costs = values.reshape(-1, n).dot(sample.weight) + _TILT * np.arcsinh(np.abs(offered))
        found = tried[:, np.fmin(costs, np.inf).argmin()]
    return found - centre


def _candidates(y: Array, weight: Array) -> Array:
    """What a location, a scale or a precision may be, as it is or as a logarithm.

    The first place is left for a score's present value.
    """
    mean, values = weight.dot(y), sorted(y.tolist())
    places = [values[k * len(values) // 3] for k in (1, 2)] + [median := values[len(values) // 2]]
    spread = math.hypot(*((y - mean) * np.sqrt(weight)).tolist()) or 1.0
    deviation = sorted(abs(x - median) for x in values)[len(values) // 3] or spread
    scales = [abs(mean) or 1.0, spread, deviation, spread * spread, 1 / spread]
    return np.concatenate([[0], _USUAL, [*places, mean, mean / spread, *scales], np.log(scales)])
