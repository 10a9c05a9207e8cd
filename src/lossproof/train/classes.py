"""Fitting classes: jointly or one against the rest, and where a class has no weight."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from lossproof.errors import LossproofError
from lossproof.train import inputs
from lossproof.train.bound_scores import BoundClasses
from lossproof.train.census import Census
from lossproof.train.choosing import multinomial
from lossproof.train.losses import Loss, Softmax
from lossproof.train.over_classes import ClassLoss
from lossproof.train.rows import Data, Rows
from lossproof.train.sums import AnyLoss
from lossproof.train.training import Settings, Solution, fit

_OUT_OF_REACH = 40  # below the mean score, where a probability adds nothing to 1 in float64


def check_weightless(rows: Data, classes: NDArray, census: Census, settings: Settings) -> None:
    """A bootstrap may miss a rare class, so that is allowed where the fit has a limit.

    Weights that keep all of one class and nothing else are a mistake, such as y in their place.
    """
    assert census.counts is not None
    if (present := census.level > 0).all():
        return
    kept, offsets = np.sum(rows.labels.each(_kept), axis=0)
    if offsets or settings.firth or (present.sum() == 1 and kept == census.counts[present][0]):
        raise LossproofError(
            f"The class {classes[~present].tolist()[0]!r} has zero weight, so its score has no "
            "optimum. Drop its rows, or give it weight."
        )


def _kept(rows: Rows) -> tuple[int, bool]:
    """How many rows have weight, and whether they have offsets."""
    rows = rows.weighed()
    count = len(rows.y) if rows.weight is None else int((rows.weight > 0).sum())
    return count, rows.offset is not None


def for_classes(loss: Loss | BoundClasses, count: int, settings: Settings) -> AnyLoss:
    """Softmax in place of the logistic loss, if there are more than two."""
    has_contrasts = not settings.penalty.l1 and settings.solver == "auto"
    if isinstance(loss, Loss):
        return (count > 2 and multinomial(loss, count, has_contrasts)) or loss
    basis = helmert(count) if has_contrasts and loss.facts.shifts else np.eye(count)
    kind = Softmax if isinstance(loss, Softmax) else ClassLoss
    return kind(loss.kernels, basis, loss.parameters)


def fit_classes(rows: Data, loss: AnyLoss, census: Census, settings: Settings) -> list[Solution]:
    """`loss` is what `for_classes` gave."""
    if isinstance(loss, ClassLoss):
        solve = _fit_present if _has_weightless(census, settings) else fit
        return [solve(rows, loss, census, settings)]
    assert isinstance(loss, Loss)
    if (count := len(census.level)) == 2:
        return [_fit_two(rows, loss, census, settings)]
    parts = (rows.map(partial(_against_rest, k)) for k in range(count))
    return [_fit_two(part, loss, Census.of_classes(part, 2), settings) for part in parts]


def _against_rest(index: int, rows: Rows) -> Rows:
    offset = None if rows.offset is None else rows.offset[:, index]
    return Rows(rows.X, (rows.y == index).view(np.uint8), rows.weighed().weight, offset)


def _has_weightless(census: Census, settings: Settings) -> bool:
    """Whether an intercept would run off. Plain gradient descent only takes its steps."""
    return not census.level.all() and settings.intercept and settings.solver == "auto"


def _fit_two(rows: Data, loss: Loss, census: Census, settings: Settings) -> Solution:
    if not _has_weightless(census, settings):
        return fit(rows, loss, census, settings)
    z, y = np.array([loss.intercept(census.level)]), loss.targets(np.flatnonzero(census.level))
    return _constant(rows, z[0], loss.value(z, y)[0])


def _fit_present(rows: Data, loss: ClassLoss, census: Census, settings: Settings) -> Solution:
    """A joint fit over the classes that have weight. The others are never predicted."""
    assert census.counts is not None
    present = census.level > 0
    solution = _constant(rows, 0, 0)
    if present.sum() > 1:
        fewer = for_classes(loss, int(present.sum()), settings)
        codes = np.maximum(np.cumsum(present) - 1, 0)
        counts = np.bincount(codes, census.counts).astype(float)
        census = census._replace(level=census.level[present], counts=counts)
        solution = fit(rows.map(partial(_recoded, codes)), fewer, census, settings)
    coefficients = np.tile(solution.coefficients.mean(axis=0), (len(present), 1))
    coefficients[:, 0] -= _OUT_OF_REACH
    coefficients[present] = solution.coefficients
    return solution._replace(coefficients=coefficients)


def _recoded(codes: NDArray, rows: Rows) -> Rows:
    return replace(rows.weighed(), y=codes[rows.y])


def _constant(rows: Data, score: float, cost: float) -> Solution:
    rows.each(inputs.require_finite)
    coefficients = np.append(score, np.zeros(rows.shape[1]))[None]
    return Solution(coefficients, np.array([cost]), True)
