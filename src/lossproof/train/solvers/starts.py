"""Where a fit starts: at a constant score that suits most of the rows, whatever a few hold."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lossproof.runtime import Array
from lossproof.train.census import Census
from lossproof.train.losses import KnownLoss
from lossproof.train.rows import Rows
from lossproof.train.solvers.columns import Survey, gram, within_bulk


def intercept(survey: Survey, loss: KnownLoss, census: Census) -> Array:
    return _constant_score(survey, loss, census) - _usual_offset(survey, loss, census)


def inside(survey: Survey, loss: KnownLoss, census: Census) -> Array:
    """For no intercept and scores that cannot be zero: the weights nearest to a constant score."""
    products = gram(survey.rows)
    weights = np.linalg.lstsq(np.nan_to_num(products[1:, 1:]), products[1:, 0])[0]
    return np.append(0.0, weights * _constant_score(survey, loss, census))


def _constant_score(survey: Survey, loss: KnownLoss, census: Census) -> Array:
    level, scalar = census.level, loss.scalar
    if scalar and not scalar.labels and not scalar.kernels.LABELS:
        usual = within_bulk(level, survey.glimpse.y)
        level = level if scalar.escapes(usual) else usual
        if scalar.escapes(level):  # no score is best
            return np.array(scalar.idle)
    return loss.intercept(level)


def _usual_offset(survey: Survey, loss: KnownLoss, census: Census) -> Array | float:
    offset = survey.glimpse.offset
    if offset is None:
        return 0.0
    if (scalar := loss.scalar) and scalar.edges:  # every row must start inside
        extreme = np.min if scalar.low in scalar.edges else np.max
        return extreme(survey.rows.each(partial(_extreme_offset, extreme)))
    return loss.basis.dot(np.atleast_1d(within_bulk(census.offset, offset)))


def _extreme_offset(extreme: Callable[[Array], float], rows: Rows) -> float:
    assert rows.offset is not None
    return extreme(rows.offset)
