"""With many rows, a fit to a sample gives the start, and its Hessian guides the steps."""

from collections.abc import Callable

import numpy as np

from lossproof.runtime import Array
from lossproof.train.census import Census
from lossproof.train.rows import SMALL, Data, Rows
from lossproof.train.solvers import stages
from lossproof.train.solvers.columns import Survey
from lossproof.train.solvers.descent import Descent, descend
from lossproof.train.solvers.problem import Problem
from lossproof.train.sums import AnyLoss

# A pilot only saves passes, so its sizes are tuned for speed.
_ROWS_A_COEFFICIENT, _FEWEST_ROWS_A_COEFFICIENT = 100, 25
_LEAST_SHARE = 1 / 32  # of the rows
_LEAST_THINNING, _MOST_ENTRIES = 6, 2**25  # the copy takes a sixth of X at most, and 256 MB
_EVEN_SHARE = 1 / 4  # of the sample, split evenly among the classes: a rare one is kept whole
_DEAR_PASSES, _HESSIAN_SHARE = 2, 1 / 4  # a dearer Hessian is first formed on part of the sample
_STEPS = 30  # a sample that needs more may be separated, and is given up
_ROUGH = 1e-2  # of the gap that sampling leaves anyway, about coefficients over rows
_CLOSE = 1e-10  # a gap at which an unpenalised fit shows whether it has an optimum


def sample(rows: Data, loss: AnyLoss, census: Census) -> Rows | None:
    """Rows for a pilot fit, where a small share of them is enough to model the Hessian."""
    n, p = rows.shape
    if n * p <= SMALL or rows.is_sparse or not loss.smooth:
        return None
    size = loss.width * (p + 1)
    wanted = max(_ROWS_A_COEFFICIENT * size, n * _LEAST_SHARE)
    count = min(wanted, n / _LEAST_THINNING, _MOST_ENTRIES / p)
    if count < _FEWEST_ROWS_A_COEFFICIENT * size:
        return None
    if census.counts is None:
        return rows.sample(count / n)
    least = count * _EVEN_SHARE / len(census.counts)
    return rows.sample(np.clip(least / census.counts, count / n, 1))


def fit(problem: Problem, survey: Survey, origin: Array, on: Callable[[Data], Problem]) -> Descent:
    """Descend on the sample's `problem`. `on` poses the same problem on other rows."""
    penalised = any(problem.penalty)
    tolerance = _ROUGH * problem.size / problem.rows.shape[0] if penalised else _CLOSE
    ladder = [stages.exact(problem, tolerance)]
    if ladder[0].passes > _DEAR_PASSES and penalised and not survey.rare:
        fewer = on(problem.rows.sample(_HESSIAN_SHARE).framed(survey.frame))
        ladder.insert(0, stages.sampled(fewer, problem, tolerance))
    if survey.probe and not survey.rare:
        ladder = [stage._replace(witness=on(survey.probe)) for stage in ladder]
    return descend(problem, origin, ladder, _STEPS)
