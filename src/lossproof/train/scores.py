"""Fitting several scores or labels: which columns each score gets, and where the fit starts."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral

import numpy as np

from lossproof.errors import LossproofError
from lossproof.formula.arguments import plain_name
from lossproof.program.arrays import Mask
from lossproof.train.bound_scores import BoundScores
from lossproof.train.census import Census
from lossproof.train.losses import Loss
from lossproof.train.rows import Data
from lossproof.train.several import ScoresLoss
from lossproof.train.solvers import constants
from lossproof.train.sums import AnyLoss
from lossproof.train.training import Settings, Solution, fit

Columns = Mapping[str, str | Iterable[str | int]] | None


def used_columns(
    chosen: Columns, scores: Sequence[str], count: int, names: Sequence[str] | None
) -> Mask:
    """A row for each score. By default the first gets every column, and the others none."""
    if chosen is not None and not isinstance(chosen, Mapping):
        raise LossproofError(
            "columns is a dict from scores to their columns, such as {'u': 'all'}."
        )
    used = np.zeros((len(scores), count), bool)
    used[0] = True
    for score, given in (chosen or {}).items():
        if (name := plain_name(str(score))) not in scores:
            raise LossproofError(f"columns names {score!r}, but the scores are {list(scores)}.")
        used[scores.index(name)] = _chosen(given, count, [] if names is None else list(names))
    return used


def _chosen(given: str | Iterable[str | int], count: int, names: list[str]) -> Mask:
    if isinstance(given, str) and given == "all":
        return np.ones(count, bool)
    used = np.zeros(count, bool)
    for column in [given] if isinstance(given, str | int) else given:
        if (
            isinstance(column, Integral)
            and not isinstance(column, bool)
            and -count <= column < count
        ):
            used[column] = True
        elif isinstance(column, str) and column in names:
            used[names.index(column)] = True
        else:
            known = f"one of {names}, " if names else "X has no names, so give "
            raise LossproofError(
                f"{column!r} in columns is no column of X: {known}"
                f"a position below {count}, or 'all'."
            )
    return used


def fit_scores(
    rows: Data, loss: Loss | ScoresLoss, used: Mask, settings: Settings
) -> tuple[AnyLoss, Solution]:
    """The loss as it was fitted, and the fit."""
    census, start, has_intercept = Census.of_values(rows), None, settings.intercept
    if isinstance(loss, ScoresLoss):
        sample = constants.Sample.of(rows, loss.width)
        start = constants.best(loss, sample)
        idle = start[:, None] + sample.offset.mean(axis=1, keepdims=True)
        shift = loss.idle_shift(start[:, None] + sample.offset, sample.y)
        loss = loss.placed(tuple(map(any, used.tolist())), idle, shift)
        loss.anchor(start[:, None])
        start[0] *= has_intercept
    elif loss.has_further_labels and has_intercept:
        by_row = BoundScores(loss.kernels, loss.parameters)  # one row outside spoils no others
        start = constants.best(by_row, constants.Sample.of(rows, 1))
    is_anchored = loss.shift is not None  # the other scores' intercepts then stand in for its own
    unused = [0] * (is_anchored or not has_intercept)
    unused += [j + j // used.shape[1] + 1 for j in (~used).ravel().nonzero()[0].tolist()]
    settings = settings._replace(unused=tuple(unused), start=start)
    settings = settings._replace(intercept=True) if is_anchored else settings
    return loss, fit(rows, loss, census, settings)
