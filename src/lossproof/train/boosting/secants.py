"""Derivatives that a booster can train on, whatever the unit of the label.

A leaf moves by -Σg/Σh times the learning rate. So h is free to say how far a row wants to move,
and one factor on all of g and h is free to meet the libraries' absolute limits. Neither changes
which scores are best.
"""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lossproof.runtime import Array
from lossproof.train.boosting.best import best_for_each
from lossproof.train.bound import BoundLoss
from lossproof.train.samples import quantile, usual

Derivatives = Callable[[Array, Array], tuple[Array, ...]]

_SAMPLE = 1024  # rows that set a round's scales, which need only be rough
_MAX_STEP = 4.0  # in z, where no residual gives a scale
_STEEP_SHARE = 0.75  # see `_kink_slope`; measured on quantiles from 0.01 to 0.99
_NOISY = 0.95  # the quantile of the gaps that sees noise which only a few rows have
_FAR_GAPS = 3.0  # a residual of more than this many usual gaps is more than noise
_ROUNDING = 2.0**-22  # a relative residual that the libraries' float32 labels can explain
_HARMLESS = 4.0  # Hessians from 1 to this are left as they are
LEAST_GAIN = 1e-4  # of a row, where XGBoost drops a split that gains under 1e-6
_APART = 4.0  # the mean Hessian over that of a row that is far from its best score
_UNEVEN = 3.0  # a usual Hessian over the least: LightGBM can then split off 60 rows of any kind
_RUN = 12  # rows in a row that are too many to be outliers by chance
_SURPRISE = 50.0  # a count over its mean, beyond which Newton's step overshoots wildly
_FAR_START = 2.0  # in the log of the mean: a start that Newton's steps are slow to leave
BLOCK = 16384  # numbers that are worked on together, in the cache
# LightGBM moves no score unless some split gains, and none does if all rows ask for one step.
JITTER = 1 + np.random.default_rng(0).random(BLOCK) / 1024


class Library(NamedTuple):
    reach: float  # how many residuals a row asks to move: more where the default rate is less
    light_share: float  # of the rows, whose Hessians may be below 1
    counts_by_hessian: bool  # whether it estimates a leaf's rows from its share of the Hessian


_XGBOOST = Library(1, 0.01, False)  # a leaf needs Hessians that add up to 1
_LIGHTGBM = Library(2, 0.5, True)  # a leaf needs 20 rows, so none may have a tiny share


def is_from_xgboost(scores: np.ndarray) -> bool:
    return scores.dtype == np.float32


def trainable(loss: BoundLoss, z: np.ndarray, y: Array, weight: Array | None) -> Derivatives:
    """The derivatives for this round, as a function of any block of its rows."""
    exact: Derivatives = partial(loss.evaluate, "gradient_hessian")
    has_unit = loss.is_in_label_units or (not loss.pair and len(loss.label_edges) < 2)
    if not has_unit and loss.convex and loss.smooth:
        return partial(_inside, loss, exact)
    if loss.facts.family == "Poisson" and _suits_newton(z, y):
        return exact
    rows = sampled(len(z), weight)
    library = _XGBOOST if is_from_xgboost(z) else _LIGHTGBM
    z, y = z[rows].astype(np.float64), y[rows]
    if loss.is_of_residual and loss.facts.family == "normal":
        g, h = exact(z, y)
        if 1 <= h[0] <= _HARMLESS and usual(g * g / h, 0) >= LEAST_GAIN:
            return exact
    best = best_for_each(loss, y) if has_unit else None
    if best is None:
        slope = 0.0 if loss.smooth else usual(abs(_inside(loss, exact, z, y)[0]), 1.0)
        return partial(_inside, loss, partial(floored, exact, slope))
    return _Secant(loss, best, library, z, y)


class _Secant:
    """h is the slope of the line from a row's gradient to zero at its best score.

    So a leaf steps towards a weighted mean of its rows' best scores, however far they are. A row
    that is nearer than is usual on its side asks for the usual step, or it would pin its leaf.
    """

    def __init__(
        self, loss: BoundLoss, best: Callable[[Array], Array], library: Library, z: Array, y: Array
    ) -> None:
        self.loss, self.best, self.library = loss, best, library
        order = z.argsort()
        z, y = z[order], y[order]
        g, _, residual = self._exact(z, y)
        rounding = _ROUNDING * np.maximum(abs(z), quantile(abs(z)))
        residual = np.where(np.isfinite(residual) & (abs(residual) > rounding), residual, 0)
        size = usual(abs(residual), max(rounding.max(), _ROUNDING**2))
        gaps = abs(residual - np.roll(residual, 1))  # noise, since adjacent rows share the rest

        self.above, self.below = usual(residual, size), usual(-residual, size)
        self.slope = 0.0 if loss.smooth else _kink_slope(g, quantile(gaps, _NOISY) / size)
        self.longest = 1 + _log_offset(z, y) if loss.has_log_link else math.inf
        self.lightest, self.heaviest, self.factor = 0.0, math.inf, 1.0
        if library.counts_by_hessian:
            self._even_out(self(z, y)[1], residual * (abs(residual) > _FAR_GAPS * quantile(gaps)))
        self.factor = self._factor(*self(z, y))

    def __call__(self, z: Array, y: Array) -> tuple[Array, Array]:
        g, h, residual = self._exact(z, y)
        slope, distance = abs(g), abs(residual)
        least = np.array([self.below, self.above]).take(residual > 0)
        step = np.minimum(np.fmax(distance, least), self.longest / self.library.reach)
        step *= self.library.reach * JITTER[: len(z)]
        h = np.maximum(np.fmin(h, slope / distance), np.maximum(slope, self.slope) / step)
        factor: Array | float = self.factor
        if self.heaviest < math.inf:
            factor = factor * np.minimum(self.heaviest / h, 1)
        return factor * g, np.maximum(factor * h, self.factor * self.lightest)

    def _exact(self, z: Array, y: Array) -> tuple[Array, Array, Array]:
        """g, h and the residual. A score outside its domain counts as halfway to its best."""
        best, low, high = self.best(y), self.loss.low, self.loss.high
        if z.min() < low or z.max() > high:
            edge = z.clip(low, high)
            z = np.where(edge == z, z, (edge + best.clip(low, high)) / 2)
        g, h = self.loss.evaluate("gradient_hessian", z, y)
        return g, h, z - best

    def _even_out(self, h: Array, far: Array) -> None:
        """Let LightGBM split off rows with small Hessians, which it takes to be few.

        While a whole group is far, heavier rows lose weight. Their steps stay as they are, and
        the weights return before the fit settles.
        """
        if len(group := _far_group(far * (h < h.mean() / _APART))):
            self.heaviest = h[group].max() or math.inf
        if self.loss.facts.depends_on == "z - y":
            self.lightest = min(usual(h, 0), self.heaviest) / _UNEVEN

    def _factor(self, g: Array, h: Array) -> float:
        """A power of two that makes the Hessians about 1, as the libraries' defaults suppose."""
        g, h = g[h > 0], h[h > 0]
        if not len(h):
            return 1.0
        if self.loss.has_log_link:
            factor = max(1 / usual(h, 1), 1)
        else:
            factor = 1 / quantile(h, self.library.light_share)
        if not self.library.counts_by_hessian and (gain := usual(g * g / h, 0)):
            factor = max(factor, LEAST_GAIN / gain)
        return 1.0 if 1 / _HARMLESS <= factor <= 1 else 2.0 ** float(np.round(np.log2(factor)))


def _far_group(residual: Array) -> NDArray[np.intp]:
    """The run of rows that is farthest to one side of its best scores, if there is one.

    The rows are in the order of their scores. Unlike outliers, a group that the features tell
    apart moves as one, so its rows are adjacent.
    """
    runs = sliding_window_view(np.pad(residual, (0, _RUN)), _RUN).T.copy()
    distances = np.maximum(runs.min(axis=0), -runs.max(axis=0))
    return distances.argmax() + np.arange(_RUN if distances.max() > 0 else 0)


def _inside(loss: BoundLoss, derivatives: Derivatives, z: Array, y: Array) -> tuple[Array, ...]:
    """A score that a leaf has carried out of its domain counts as on the edge."""
    return derivatives(loss.inside(z), y)


def floored(exact: Derivatives, slope: float, z: Array, y: Array) -> tuple[Array, Array]:
    g, h = exact(z, y)
    return g, np.maximum(h, np.maximum(abs(g), slope) / _MAX_STEP)


def _suits_newton(z: np.ndarray, y: Array) -> bool:
    """Whether Poisson's own Hessian, which gives the built-in fit, is safe and quick."""
    mean = np.exp(z)
    surprising = y > _SURPRISE * np.minimum(mean, y.mean())
    few_events = (y[surprising] <= _SURPRISE) & (y[surprising] % 1 == 0)
    return few_events.all() and y.max() >= 1 and abs(np.log(y.sum() / mean.sum())) < _FAR_START


def _log_offset(z: Array, y: Array) -> float:
    """How far the scores are from the labels on the whole, under a log link."""
    return abs(np.log(y.sum() / np.exp(z).sum())) if y.sum() > 0 else 0.0


def _kink_slope(g: Array, noise_share: float) -> float:
    """The least slope that sets a step. It lies between the usual slope and the steepest.

    A quantile's leaf holds many gentle slopes and a few steep ones. With the first it overfits,
    and with the second it crawls. Residuals that adjacent rows share are no noise to overfit.
    """
    slope = abs(g).max() ** _STEEP_SHARE * usual(abs(g), 1.0) ** (1 - _STEEP_SHARE)
    return slope * min(noise_share, 1)


def sampled(n: int, weight: Array | None) -> NDArray[np.intp]:
    """The same rows each round, and none without weight."""
    if weight is None or weight.all():
        return _drawn(n)
    rows = np.flatnonzero(weight)
    return rows[_drawn(len(rows))]


@functools.lru_cache(maxsize=8)
def _drawn(n: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).choice(n, min(n, _SAMPLE), replace=False)
