"""What the sample weights stand for: copies of a row, trials, or only how much it counts."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lossproof.train.rows import Data, Rows, total
from lossproof.train.sums import AnyLoss

_LARGEST_COUNT = 2.0**53  # every float above it is whole
_ROUNDED = 0.05  # of a success: a share that was saved with a few digits still counts them


class Weights(NamedTuple):
    """If all are whole they repeat rows, or count the trials of a share. Else they only weigh."""

    given: bool
    whole: bool
    observations: float
    mean: float  # of an observation
    trials: bool = False  # whether y is the share of successes in that many

    @classmethod
    def of(cls, rows: Data, loss: AnyLoss) -> "Weights":
        one = loss.scalar
        is_share = (
            one and one.facts.family == "Bernoulli" and not (one.pair or one.has_further_labels)
        )
        sums = total(rows.labels.each(partial(_sums, bool(is_share))))
        given, broken, count, weight, between, uncounted = sums
        trials = bool(between and not (broken or uncounted))
        observations = float(count if broken or trials else weight)
        return cls(bool(given), not broken, observations, weight / observations, trials)


def _sums(is_share: bool, rows: Rows) -> tuple[float, ...]:
    w = np.ones(len(rows.y)) if rows.weight is None else rows.weight
    broken = (w != w.round()) | (w > _LARGEST_COUNT)
    successes = w * rows.y if is_share else w[:0]
    between = (successes.round() > 0) & (successes.round() < w[: len(successes)])
    uncounted = np.abs(successes - successes.round()) > _ROUNDED
    return (w > 1).sum(), broken.sum(), (w > 0).sum(), w.sum(), between.sum(), uncounted.sum()


def counted(rows: Rows) -> Rows:
    """Without the rows of no weight, whose values may be anything. No chunk is left empty."""
    if rows.weight is None or rows.weight.all() or not rows.weight.any():
        return rows
    return rows.take(np.flatnonzero(rows.weight))
