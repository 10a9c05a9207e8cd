"""Fitting classes: their weights, one against the rest, and a class that has no weight."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train import inputs
from lossproof.train.choosing import multinomial
from lossproof.train.inputs import Census
from lossproof.train.losses import AnyLoss, Loss
from lossproof.train.over_classes import BoundClasses, ClassLoss
from lossproof.train.rows import Data, Rows
from lossproof.train.training import Settings, Solution, fit

ClassWeight = Mapping[object, float] | str | None

_OUT_OF_REACH = 40  # below the mean score, where a probability adds nothing to 1 in float64


def class_weights(chosen: ClassWeight, classes: NDArray, totals: Array) -> Array | None:
    """The weights that were asked for, given each class's total sample weight."""
    if chosen is None:
        return None
    if isinstance(chosen, Mapping):
        labels = classes.tolist()
        if (unknown := chosen.keys() - set(labels)) and set(labels) - chosen.keys():
            raise LossproofError(f"class_weight names {list(unknown)}, but y has {labels}.")
        factors = np.array([chosen.get(label, 1) for label in labels], float)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise LossproofError("Each class weight must be a finite number, and not negative.")
        return factors
    if chosen != "balanced":
        raise LossproofError(f"class_weight must be a dict or 'balanced', not {chosen!r}.")
    return totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)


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
    count = len(rows.y) if rows.weight is None else int((rows.weight > 0).sum())
    return count, rows.offset is not None


def for_classes(loss: Loss | BoundClasses, count: int, settings: Settings) -> AnyLoss:
    """Softmax in place of the logistic loss, if there are more than two."""
    if isinstance(loss, BoundClasses):
        has_contrasts = loss.facts.shifts and _allows_contrasts(settings)
        basis = helmert(count) if has_contrasts else np.eye(count)
        return ClassLoss(loss.kernels, basis, loss.parameters)
    return (count > 2 and _joint(loss, count, settings)) or loss


def _joint(loss: Loss | BoundClasses, count: int, settings: Settings) -> AnyLoss | None:
    if isinstance(loss, BoundClasses):
        return for_classes(loss, count, settings)
    return multinomial(loss, count, _allows_contrasts(settings))


def _allows_contrasts(settings: Settings) -> bool:
    return not settings.penalty.l1 and settings.solver == "auto"


def fit_classes(
    rows: Data, loss: Loss | BoundClasses, census: Census, settings: Settings
) -> list[Solution]:
    count = len(census.level)
    if (whole := for_classes(loss, count, settings)).joint:
        if _has_weightless(census, settings):
            return [_fit_present(rows, loss, census, settings)]
        return [fit(rows, whole, census, settings)]
    assert isinstance(loss, Loss)
    if count == 2:
        return [_fit_two(rows, loss, census, settings)]
    parts = (rows.map(partial(inputs.against_rest, k)) for k in range(count))
    return [_fit_two(part, loss, inputs.census_of_classes(part, 2), settings) for part in parts]


def _has_weightless(census: Census, settings: Settings) -> bool:
    """Whether an intercept would run off. Plain gradient descent only takes its steps."""
    return not census.level.all() and settings.intercept and settings.solver == "auto"


def _fit_two(rows: Data, loss: Loss, census: Census, settings: Settings) -> Solution:
    if not _has_weightless(census, settings):
        return fit(rows, loss, census, settings)
    z, y = np.array([loss.intercept(census.level)]), loss.targets(np.flatnonzero(census.level))
    return _constant(rows, z[0], loss.value(z, y)[0])


def _fit_present(
    rows: Data, loss: Loss | BoundClasses, census: Census, settings: Settings
) -> Solution:
    """A joint fit over the classes that have weight. The others are never predicted."""
    assert census.counts is not None
    present = census.level > 0
    solution = _constant(rows, 0, 0)
    if present.sum() > 1 and (fewer := _joint(loss, int(present.sum()), settings)):
        codes = np.maximum(np.cumsum(present) - 1, 0)
        counts = np.bincount(codes, census.counts).astype(float)
        census = census._replace(level=census.level[present], counts=counts)
        solution = fit(rows.map(partial(_recoded, codes)), fewer, census, settings)
    coefficients = np.tile(solution.coefficients.mean(axis=0), (len(present), 1))
    coefficients[:, 0] -= _OUT_OF_REACH
    coefficients[present] = solution.coefficients
    return solution._replace(coefficients=coefficients)


def _recoded(codes: NDArray, rows: Rows) -> Rows:
    return replace(rows, y=codes[rows.y])


def _constant(rows: Data, score: float, cost: float) -> Solution:
    rows.each(inputs.require_finite)
    coefficients = np.append(score, np.zeros(rows.shape[1]))[None]
    return Solution(coefficients, np.ones(rows.shape[1], bool), np.array([cost]), True)
