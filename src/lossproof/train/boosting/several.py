"""The objective of a loss with several scores or labels. Each score gets trees of its own."""

import functools
import math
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
        if not self.floor:
            return partial(self._shaped, None)
        rows = sampled(len(z), weight)
        return partial(self._shaped, _scales(*self._exact(z[rows], y[rows])))

    def _shaped(
        self, scales: tuple[Array, Array] | None, z: Array, y: Array
    ) -> tuple[Array, Array]:
        g, h = self._exact(z, y)
        if scales:
            steepness, factor = scales
            h = np.maximum(h, np.abs(g) * steepness * JITTER[: len(z)])
            g, h = g * factor, h * factor
        return g.T.reshape(z.shape), h.T.reshape(z.shape)

    def _exact(self, z: np.ndarray, y: Array) -> tuple[Array, Array]:
        g, h = self._bound.evaluate("gradient_hessian", self._inside(z), y)
        return g, h[self._bound.terms.diagonal()]

    def _inside(self, z: np.ndarray) -> Array:
        """With the rows last. A score that a leaf has carried out of its domain is on the edge."""
        z = np.array(z.T, np.float64, order="C", ndmin=2)
        return z.clip(self._bound.lows, self._bound.highs, out=z)


def _scales(g: Array, h: Array) -> tuple[Array, Array]:
    """For each score, the least curvature for each unit of slope, and a factor on both.

    A usual step is the slope over the curvature. At a corner the squared slope stands in for the
    curvature, as it does on average in any likelihood. The factor, a power of two, makes the
    Hessians about 1, as the libraries' defaults suppose.
    """
    slope, curvature, squares = (x.mean(axis=1, keepdims=True) for x in (abs(g), abs(h), g * g))
    steepness = np.nan_to_num(
        np.where(curvature == 0, slope, curvature / slope / _LONGEST), posinf=0
    )
    usual = np.maximum(h, abs(g) * steepness).mean(axis=1, keepdims=True)
    factor = np.maximum(1 / usual, LEAST_GAIN * usual / squares)
    return steepness, 2.0 ** np.nan_to_num(np.log2(factor).round(), posinf=0, neginf=0)
