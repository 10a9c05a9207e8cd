"""How far a point is from the optimum, by measures that no constant and no one row can swamp.

They use slopes and curvatures alone, never the value of the cost.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from lossproof.formats import FLOAT64
from lossproof.runtime import Array
from lossproof.train.rows import Block
from lossproof.train.solvers.problem import Iterate, Problem
from lossproof.train.sums import AnyLoss

_ROUNDINGS = 4  # of a score, below which a move is no move
_LAST_DIGITS = 1e-2  # of the unit: a score whose rounding is more has no digits to speak of
_NUMB = 100  # roundings, within which all the slopes together say nothing
_OWN_UNIT = 30  # a row keeps a unit of its own if its numbers are this much smaller than usual


class Distance(NamedTuple):
    move: float  # the most that the step changes a score, as a share of `unit`
    loose_move: float  # the same, but a row whose own such unit is larger may move further
    imbalance: float  # the greatest entry of the gradient, as a share of the sizes of its terms
    worth: float  # about what the cost would be, less any constant and with no row far out
    unit: list[float]  # the mean |slope| over the mean curvature: of all scores, or of each


def distance(problem: Problem, point: Iterate, step: Array, least_unit: float = 0.0) -> Distance:
    """`problem` may be a sample of the rows that gave `point`."""
    theta, loss = point.theta, problem.loss
    f = partial(_measure, loss, theta, step, least_unit)
    terms, slopes, curvatures, moves, own_moves, loose = problem.rows.sum(f)
    move, worth, units = max(own_moves) / _OWN_UNIT, problem.penalty_at(theta), []
    for slope, curvature, *greatest in zip(slopes, curvatures, *moves, strict=True):
        units.append(unit := max(slope / curvature if curvature else 0, least_unit))
        move, worth = max(max(greatest) / unit if unit else 0, move), worth + slope * unit / 2
    return Distance(move, max(loose), _imbalance(problem, point, terms), worth, units)


def is_level(problem: Problem, point: Iterate, share: float) -> bool:
    """Whether the imbalance is at most `share`, but for what the scores' rounding explains.

    A score with no digits left, among others that have them, could explain anything. Where all
    slopes are rounding, a penalty cannot tell which rows it should press out of a flat stretch.
    """
    f = partial(_blurred_terms, problem.loss, point.theta, share)
    terms, slope, curvature, usual, worst, blur, flat = problem.rows.sum(f)
    has_digits = not max(worst) > _LAST_DIGITS * slope / curvature + usual / slope / share
    is_numb = (
        flat and blur > 0 and slope <= _NUMB * blur and problem.loss.smooth and any(problem.penalty)
    )
    is_known = has_digits and not is_numb and not np.isnan(slope)
    return is_known and _imbalance(problem, point, terms) <= share


def _imbalance(problem: Problem, point: Iterate, terms: Array) -> float:
    terms = (np.abs(problem.loss.basis).dot(terms) if problem.loss.joint else terms).ravel()
    if any(problem.penalty):
        terms += problem.l2 * np.abs(point.theta) + (0 if problem.l1 is None else problem.l1)
    return np.fmax.reduce(np.abs(problem.steepest(point)) / terms, initial=0)


def _blurred_terms(loss: AnyLoss, theta: Array, share: float, block: Block) -> tuple:
    """The gradient's terms with their rounding, and figures on which no weight has a say."""
    g, h = np.abs(loss.derivatives(theta, block))
    rounding = block.rounding(loss.coefficients(theta)).reshape(g.shape)
    terms = block.design.absolute().pull(block.weighted(g + h * rounding * (_ROUNDINGS / share)))
    if block.weight is not None:
        g, h, rounding = (each[..., block.weight > 0] for each in (g, h, rounding))
    worst, flat = rounding.max(where=h > 0, initial=0), np.count_nonzero(h == 0)
    return terms, g.sum(), h.sum(), np.vdot(g, rounding), [worst], np.vdot(h, rounding), flat


def _measure(loss: AnyLoss, theta: Array, step: Array, least_unit: float, block: Block) -> tuple:
    sizes, move = block.design.absolute(), loss.coefficients(step)
    if loss.shifts:
        move = move - move.sum(axis=0) / len(move)
    both = block.weighted(np.abs(loss.derivatives(theta, block))).reshape(2, len(move), -1)
    size = block.sizes(loss.coefficients(theta), sizes)
    move = np.abs(block.design.scores(move))
    move -= _ROUNDINGS * FLOAT64.epsilon * size
    terms, count = sizes.pull(both[0]), 1 if loss.joint else len(move)  # scores differ in unit
    g, h = both = both.reshape(2, count, -1)
    slope, curvature = both.sum(axis=2)
    units, shares = g / h + least_unit, np.empty((3, *g.shape))
    move = np.multiply(move.reshape(g.shape), h > 0, out=shares[0])  # the others shape no step
    np.divide(move, units + size.reshape(g.shape), out=shares[1])
    np.divide(move, units + (slope / curvature)[:, None], out=shares[2])
    moves, own, loose = np.fmax.reduce(shares, axis=2, initial=0).tolist()
    return terms, slope, curvature, [moves], own, loose
