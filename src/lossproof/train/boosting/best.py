"""The scores at which a loss is least: for all rows together, and for each label alone."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train.bound import BoundLoss, bisected

_SIZES = 2.0 ** np.arange(-60, 61)  # far beyond what a booster's float32 can use
_KNOTS = 33  # labels whose best scores are searched for; a step's length needs no more accuracy
_HUGE = 1e300  # a term that a mean can hold
# The best constant is bracketed by usual scores, by quantiles of y, and by points beside its ends.
_USUAL_SIZES, _QUANTILES = 4.0 ** np.arange(-1, 5), np.linspace(0, 1, 9)
_BESIDE = np.array([1 - 1e-9, 1 + 1e-9])
_ROOT_TOLERANCE, _ROOT_STEPS = 1e-15, 2000  # at a corner Brent's method can only bisect


def best_constant(loss: BoundLoss, y: Array, weight: Array | None) -> float:
    """The lowest of the minima that a wide grid of scores brackets."""
    from scipy.optimize import brentq

    y, inverse = np.unique(y, return_inverse=True)
    totals = np.bincount(inverse, weight)
    y, shares = y[totals > 0], totals[totals > 0] / totals.sum()

    def mean(z: float, output: str = "gradient") -> float:
        with np.errstate(all="ignore"):
            values = getattr(loss.kernels, output)(z, y, **loss.parameters)
            return float(values.clip(-_HUGE, _HUGE) @ shares)

    sizes = np.append(_USUAL_SIZES, 4 * np.abs(y).max())
    spread = np.quantile(y, _QUANTILES, method="inverted_cdf", weights=shares)
    beside = spread[[0, -1]] * _BESIDE
    grid = np.unique(np.clip([*sizes, *-sizes, 0, *spread, *beside], loss.low, loss.high))
    sloping = [(z, slope) for z in grid if abs(slope := mean(z)) > 0]
    minima = [
        brentq(mean, a, b, xtol=_ROOT_TOLERANCE, maxiter=_ROOT_STEPS)
        for (a, left), (b, right) in itertools.pairwise(sloping)
        if left < 0 < right
    ]
    if not minima:
        raise LossproofError(
            "No constant score is best: the loss never rises on one side. Are all labels the same?"
        )
    return float(min(minima, key=lambda z: mean(z, "value")))


def best_for_each(loss: BoundLoss, sample: Array) -> Callable[[Array], Array] | None:
    """From labels like `sample` to roughly their best scores, if they have any."""
    link = np.log if loss.has_log_link else np.asarray
    if loss.facts.link in ("identity", "log"):
        return link
    knots = np.unique(np.quantile(sample, np.linspace(0, 1, _KNOTS), method="nearest"))
    labels, scores = _searched(loss, tuple(knots))
    if not len(labels):
        return None
    if not (loss.is_in_label_units or loss.has_log_link):
        return lambda y: np.interp(y, labels, scores)
    shift = np.median(scores - link(labels))
    return lambda y: link(y) + shift


@functools.lru_cache(maxsize=16)  # a booster asks again each round
def _searched(loss: BoundLoss, knots: tuple[float, ...]) -> tuple[Array, Array]:
    """Those labels whose loss has a least point, and the points."""
    y = np.array(knots)[~loss.escapes(np.array(knots)).astype(bool)]
    grid = np.unique(np.clip([*_SIZES, *-_SIZES, 0, *y], loss.low, loss.high))
    values = loss.value(np.tile(grid, len(y)), y.repeat(len(grid)))
    least = np.nan_to_num(values, nan=np.inf).reshape(len(y), len(grid)).argmin(axis=1)
    is_inside = (least > 0) & (least < len(grid) - 1)
    y, below, above = y[is_inside], grid[least[is_inside] - 1], grid[least[is_inside] + 1]
    return y, bisected(lambda middle: loss.slope(middle, y) < 0, below, above)[1]
