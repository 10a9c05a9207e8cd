"""The objective of a loss with several scores or labels. Each score gets trees of its own."""

import functools
import math
import sys
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train.boosting.given import as_numbers, checked_weights
from lossproof.train.boosting.objectives import REMEDY, Objective
from lossproof.train.boosting.secants import JITTER, LEAST_GAIN, Derivatives, sampled
from lossproof.train.bound_scores import BoundScores

_LONGEST = 3  # usual steps: no row asks to move further, whatever its own curvature


class ScoresObjective(Objective):
    """Scores have shape (n, S), and the Hessian is its diagonal."""

    _block = sys.maxsize  # all the rows at once, so that the sample needs no second evaluation

    def predict(self, scores: ArrayLike) -> Array:
        """What raw scores stand for."""
        z = np.asarray(scores, np.float64)
        if self.kernels.SCORE_NAMES[1:]:
            return self._bound.predict(z)
        return super().predict(z)

    def start(self, y_true: ArrayLike, sample_weight: ArrayLike | None = None) -> float | Array:
        """The constant scores with the least loss."""
        from lossproof.train.estimators import Regressor
        from lossproof.train.inputs import in_label_order

        y = as_numbers(np.asarray(in_label_order(self.kernels.LABEL_NAMES, y_true)))
        y = self._rows(y, y.shape[:1])
        model = Regressor(self.kernels, loss_params=self.parameters)
        return model.fit(
            np.zeros((len(y), 1)), y, checked_weights(sample_weight, len(y))
        ).intercept_

    @functools.cached_property
    def _bound(self) -> BoundScores:
        return BoundScores(self.kernels, self.parameters)

    def _scores(self, z: np.ndarray, rows: int) -> np.ndarray:
        count = len(self.kernels.SCORE_NAMES)
        if count == 1:
            return super()._scores(z, rows)
        if z.shape != (rows, count):
            raise LossproofError(
                f"This loss needs scores of shape ({rows}, {count}), not {z.shape}. "
                f"Set num_class={count}."
            )
        if not math.isfinite(z.sum(dtype=np.float64)):
            raise LossproofError(f"A score is not finite. {REMEDY}")
        return z

    def _labels(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        y = y.astype(np.float64, copy=False)
        self.kernels.check(y, **self.parameters)
        return y

    def _values(self, z: np.ndarray, y: Array) -> Array:
        return self._bound.value(self._inside(z), y)

    def _derivatives(self, z: np.ndarray, y: Array, weight: Array | None) -> Derivatives:
        return partial(self._shaped, sampled(len(z), weight) if self.floor else None)

    def _shaped(self, sample: np.ndarray | None, z: Array, y: Array) -> tuple[Array, Array]:
        g, h = self._bound.each_alone(self._inside(z), y)
        if sample is not None:
            jitter = JITTER[: len(z)] if len(z) <= len(JITTER) else np.resize(JITTER, len(z))
            for slopes, curvatures in zip(g, h, strict=True):
                _shape(slopes, curvatures, sample, jitter)
        return g.T.reshape(z.shape), h.T.reshape(z.shape)

    def _inside(self, z: np.ndarray) -> Array:
        """With the rows last. A score that a leaf has carried out of its domain is on the edge."""
        z = np.maximum(np.atleast_2d(z.T), self._bound.lows, order="C")
        return np.minimum(z, self._bound.highs, out=z)


def _shape(g: Array, h: Array, sample: np.ndarray, jitter: Array) -> None:
    """Give one score's rows a least curvature for each unit of slope, and scale both, in place.

    A usual step is the slope over the curvature. At a corner the squared slope stands in for the
    curvature, as it does on average in any likelihood. The factor, a power of two, makes the
    Hessians about 1, as the libraries' defaults suppose.
    """
    least, count = np.abs(g), len(sample)
    sizes = least.take(sample)
    slope, curvature = sizes.sum(), np.abs(h.take(sample)).sum()
    steepness = curvature / slope / _LONGEST if curvature else slope / count
    least *= jitter
    least *= steepness if math.isfinite(steepness) else 0
    usual = np.maximum(h, least, out=h).take(sample).sum() / count
    factor = max(1 / usual, LEAST_GAIN * usual * count / sizes.dot(sizes))
    if 0 < factor < math.inf and (power := round(math.log2(factor))):
        g *= np.exp2(power)
        h *= np.exp2(power)
