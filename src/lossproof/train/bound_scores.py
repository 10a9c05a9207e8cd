"""Kernels of more than one score a row, bound to the values of their parameters."""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

from lossproof.errors import LossproofError
from lossproof.formats import FLOAT64
from lossproof.program.arrays import Mask
from lossproof.runtime import Array, Kernels
from lossproof.train.bound import Bound, label_columns

_WHOLE = 1e-9  # within which the probabilities of a row's classes must add up to 1
_IDLE_SHARE = 1e-10  # of the greatest singular value of the rows' slopes
_LEVEL = 1e-7  # of the first score's slopes: what rounding leaves of those along an idle shift
_TRIED = 0.75  # the length of the shift that must leave each row's loss as it is


class BoundScores(Bound):
    """Scores that each have a meaning of their own, such as a mean and a scale."""

    def __init__(self, kernels: Kernels, parameters: dict[str, float]) -> None:
        super().__init__(kernels, parameters)
        self.has_probabilities = not self.has_further_labels
        limits = [kernels.LIMITS[name] for name in kernels.SCORE_NAMES]
        self.lows, self.highs = np.array(limits).T[..., None]
        self._safe = min(min(-low, high) for low, high in limits)  # any smaller score is inside
        self.terms = _terms(len(limits))

    def stacked(self, outputs: str, z: Array, y: Array) -> Array:
        """A row for each result of the kernels `outputs`. Like z, it has the data's rows last.

        A Hessian comes as its distinct `terms`. Scores outside the domain give NaN.
        """
        results = np.array(self._kernel(outputs)(*z, *label_columns(y)), ndmin=2)
        if not np.abs(z).max(initial=0) < self._safe:
            results[:, ((z < self.lows) | (z > self.highs)).any(axis=0)] = np.nan
        return results

    def split(self, outputs: str, results: Array) -> tuple[Array, ...]:
        """The part of `stacked` results that each kernel gave."""
        return tuple([results[part] for part in _parts(outputs, len(self.terms))])

    def evaluate(self, outputs: str, z: Array, y: Array) -> tuple[Array, ...]:
        return self.split(outputs, self.stacked(outputs, z, y))

    def value(self, z: Array, y: Array) -> Array:
        return self.stacked("value", z, y)[0]

    def each_alone(self, z: Array, y: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian's diagonal, at scores that are in the domain."""
        results = self._kernel("gradient_hessian")(*z, *label_columns(y))
        own = [results[len(z) + term] for term in self.terms.diagonal().tolist()]
        return np.array(results[: len(z)]), np.array(own)

    def inside(self, z: Array) -> Array:
        """z has a column for each score. Any idle shift is tried first, since it loses nothing."""
        if (rows := self._shifted_rows(z)).any():
            z = z - np.outer(np.where(rows, z[:, 0], 0), self._label_shift)
        return z.clip(self.lows.T, self.highs.T)

    def _prediction(self, z: Array) -> Array:
        found = super()._prediction(z)
        if (rows := self._shifted_rows(z)).any():
            moved = super()._prediction(self.inside(z[rows]) + _TRIED * self._label_shift)
            if not np.allclose(moved, found[rows]):
                raise LossproofError(
                    "A score is beyond the range on which the prediction is verified. Centre the "
                    "columns of X, or call predict_scores."
                )
        return found

    def _shifted_rows(self, z: Array) -> Mask:
        is_outside = ((z < self.lows.T) | (z > self.highs.T)).any(axis=-1)
        return is_outside & bool(is_outside.any() and self._label_shift.any())

    @functools.cached_property
    def _label_shift(self) -> Array:
        """The idle shift for every value of a label that has only a few, or else zeros."""
        count, shift = len(self.terms), None
        if self.kernels.LABELS and not self.has_further_labels:
            y = np.repeat(self.kernels.LABELS, count).astype(float)
            shift = self.idle_shift(np.random.default_rng(0).random((count, len(y))), y)
        return np.zeros(count) if shift is None else shift

    def idle_shift(self, z: Array, y: Array) -> Array | None:
        """A move of the scores, 1 in the first, that changes the loss of none of these rows.

        An ordered model has one: its location and all of its cuts together.
        """
        value, g = self.evaluate("value_gradient", z, y)
        squares = g.dot(g.T)
        if not np.linalg.det(squares) <= _LEVEL * math.prod(squares.diagonal()) < math.inf:
            return None
        sizes = np.linalg.norm(g, axis=1)
        sizes[sizes == 0] = 1
        shares = np.linalg.lstsq((g[1:] / sizes[1:, None]).T, -g[0] / sizes[0], _IDLE_SHARE)[0]
        shift = np.append(1, (shares * sizes[0] / sizes[1:]).round(9))
        if not g[0].any() or np.linalg.norm(shift.dot(g)) > _LEVEL * sizes[0]:
            return None
        moved = self.value(z + _TRIED * shift[:, None], y)
        return shift if np.allclose(moved, value, _IDLE_SHARE, _IDLE_SHARE) else None

    def probabilities(self, z: Array) -> Array:
        """Those for which the loss is the negative log-likelihood, if it is one at these scores."""
        p = np.exp(self.decision(z))
        if not (np.abs(p.sum(axis=1) - 1) < _WHOLE).all():
            raise LossproofError(
                "exp(-loss) does not add up to 1 over the classes, so this loss gives no "
                "probabilities. Write it as a negative log-likelihood, with its constants."
            )
        return p

    def decision(self, z: Array) -> Array:
        """Minus the loss that each class would have."""
        if self.has_further_labels:
            raise LossproofError("A row's class depends on its further labels. Use predict_scores.")
        z = self.inside(z)
        return -np.column_stack([self.value(z.T, np.full(len(z), y)) for y in self.kernels.LABELS])


@functools.cache
def _terms(scores: int) -> NDArray[np.intp]:
    """Which distinct term each entry of the Hessian is."""
    terms = np.zeros((scores, scores), np.intp)
    terms[np.triu_indices(scores)] = range(scores * (scores + 1) // 2)
    return np.maximum(terms, terms.T)


@functools.cache
def _parts(outputs: str, scores: int) -> list[int | slice]:
    counts = {"value": 1, "gradient": scores, "hessian": scores * (scores + 1) // 2}
    names = outputs.split("_")
    ends = itertools.pairwise(itertools.accumulate(map(counts.__getitem__, names), initial=0))
    return [a if name == "value" else slice(a, b) for name, (a, b) in zip(names, ends, strict=True)]


class BoundClasses(Bound):
    """A score for each class."""

    def __init__(self, kernels: Kernels, parameters: dict[str, float]) -> None:
        super().__init__(kernels, parameters)
        self.has_probabilities = self.predicts
        self.takes_shares = kernels.HAS_LABEL and kernels.label_limits[0] >= 0  # and not scores

    def evaluate(self, outputs: str, z: Array, y: NDArray) -> tuple[Array, ...]:
        """The kernels `outputs`, for scores (n, K). Class numbers serve for rows of shares too."""
        if self.kernels.TAKES_CLASS_NUMBERS:
            y = y.astype(np.intp, copy=False)
        elif y.ndim == 1:
            if not self.takes_shares:
                raise LossproofError("This loss needs a row of y for each row: a number a class.")
            y = (y[:, None] == np.arange(z.shape[1])).astype(np.float64)
        results = self._kernel(outputs)(z, y)
        return results if "_" in outputs else (results,)

    def value(self, z: Array, y: NDArray) -> Array:
        return self.evaluate("value", z, y)[0]

    def probabilities(self, z: Array) -> Array:
        return self.predict(z)

    def decision(self, z: Array) -> Array:
        """The scores themselves, where that order is the probabilities' or the losses'."""
        if self.facts.family == "multinomial":
            found = z
        elif self.predicts:
            found = np.log(np.maximum(self.predict(z), FLOAT64.smallest_normal))
        else:
            found = -np.column_stack([self.value(z, np.full(len(z), k)) for k in range(z.shape[1])])
        return found[:, 1] - found[:, 0] if z.shape[1] == 2 else found
