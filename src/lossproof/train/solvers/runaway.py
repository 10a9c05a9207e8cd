"""An optimum at infinity, where no fact about the labels says which way scores can run off.

A negative binomial on counts with no overdispersion has one, as has zero inflation with no excess
zeros. The curvature has then all but vanished along the way that the fit went. Labels with no
noise have one too, which rounding hides behind a minimum of its own.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import eigh

from lossproof.runtime import Array
from lossproof.train.errors import RunawayError, SeparationError
from lossproof.train.rows import Block, Data
from lossproof.train.solvers import columns, stages
from lossproof.train.solvers.curvature import cholesky
from lossproof.train.solvers.problem import Iterate, Problem
from lossproof.train.sums import AnyLoss

_FLAT = 1e-7  # of the curvature that a direction would have if all rows kept that of the start
_CURVED = 1e-4  # of the Hessian's diagonal at the start: far above that
_COLLAPSED = 1e6  # times a score's slopes at the start, as a scale that has shrunk makes them
_SHARP = 1e9  # and at a corner, whose residuals the solver resolves no further
_NUMB = 1e3  # roundings of a score, within which its residuals are none
_LESSER = 0.2  # of the greatest move: beside a collapse, such a one is only the fit's
_MINOR = 1e-3  # of the greatest move of a score: a coefficient that adds less is only noise
_LENGTHS = 0.05, 0.25, 1, 1.5, 2, 4, 16  # of the way so far, at which the cost is tried
_ROUNDING = 1e3  # times the noise of a cost: the direction is only as good as the Hessian


def refuse_runaway(problem: Problem, point: Iterate, origin: Array, names: Sequence[str]) -> None:
    """Raise RunawayError if the cost has gone flat on the way from `origin`, and stays so."""
    way, side, least_share = _collapse(problem, point, origin), 1, _LESSER
    if way is None:
        way = flat_way(problem, point, origin) if problem.loss.smooth else None  # corners are flat
        if way is None or not (side := _open_side(problem, point, way)):
            return
        least_share = _MINOR
    least, greatest = extreme_scores(problem.rows, side * way.reshape(-1, problem.stride))
    size = np.maximum(-least, greatest)
    moving = np.flatnonzero(size > _MINOR * size.max())
    in_all_rows = (least * greatest > least_share * size**2)[moving].all()
    used = np.flatnonzero(way.reshape(-1, problem.stride)[:, 1:].any(axis=0))
    if problem.loss.joint:
        raise SeparationError(() if in_all_rows else used.tolist())
    running = {names[int(k)]: int(np.sign(least[k] + greatest[k])) for k in moving}
    raise RunawayError(() if in_all_rows else used.tolist(), None, running)


def _collapse(problem: Problem, point: Iterate, origin: Array) -> Array | None:
    """The way that a scale has gone, if it shrank around residuals that are only rounding."""
    if problem.loss.joint or problem.loss.scalar:
        return None
    loss = problem.loss
    slope, blur = problem.rows.sum(partial(_slopes, loss, point.theta))
    if loss.smooth and not (slope < _NUMB * blur).any():
        return None
    growth = (slope + blur) / problem.rows.sum(partial(_slopes, loss, origin))[0]
    is_exact = (growth > _COLLAPSED) & (slope < _NUMB * blur) if loss.smooth else growth > _SHARP
    way = (point.theta - origin).reshape(-1, problem.stride) * ~is_exact[:, None]
    moves = np.abs(way) * np.sqrt(problem.rows.sum(_squares)[0])
    way[moves < _LESSER * moves.max()] = 0
    return way.ravel() if is_exact.any() and way.any() else None


def _slopes(loss: AnyLoss, theta: Array, block: Block) -> tuple[Array, Array]:
    """For each score, the sum of the slopes' sizes, and of what rounding adds to them."""
    g, h = block.weighted(np.abs(loss.derivatives(theta, block)))
    return g.sum(axis=1), (h * block.rounding(loss.coefficients(theta))).sum(axis=1)


def _squares(block: Block) -> tuple[Array]:
    return (block.design.squares(block.weights()),)


def _open_side(problem: Problem, point: Iterate, way: Array) -> int:
    """The sign of `way` with which the cost never rises, if it clearly does with the other.

    It may be −1, since rows also lose their curvature when a scale shrinks around them. It is 0 for
    a minimum after all, and for a direction that never mattered.
    """
    level, ahead, behind = _ROUNDING * problem.noise(point), 0.0, 0.0
    for length in _LENGTHS:
        rises = (problem.at(point.theta + t * way).cost - point.cost for t in (length, -length))
        ahead, behind = map(max, (ahead, behind), rises)  # NaN, out of the domain, is passed over
        if min(ahead, behind) > level:
            break
        if length >= 1 and max(ahead, behind) > _ROUNDING * level:
            return 1 if ahead < behind else -1
    return 0


def is_curved(first: Iterate, last: Iterate) -> bool:
    """A quick sign that nothing has gone flat or collapsed, where both Hessians are at hand."""
    if first.hessian is None or last.hessian is None:
        return False
    before = np.abs(first.hessian.diagonal())
    has_collapsed = np.count_nonzero(last.hessian.diagonal() > _COLLAPSED**2 * before)
    return not has_collapsed and cholesky(last.hessian - np.diag(_CURVED * before)) is not None


def flat_way(problem: Problem, point: Iterate, origin: Array) -> Array | None:
    """The part of the way from `origin` that lies in directions with no curvature left."""
    loss, size, stride = problem.loss, problem.size, problem.stride
    usual, weight = problem.rows.sum(partial(_curvatures, loss, origin))
    usual[usual == 0] = weight
    if any(problem.penalty) or size > stages.MAX_DENSE:  # a penalty holds all but the intercepts
        places, even = np.arange(0, size, stride), np.diag(usual)
        (hessian,) = problem.rows.sum(partial(loss.coupling, point.theta))
    else:
        gram = columns.gram(problem.rows) / weight
        places, even = np.arange(size), np.kron(np.diag(usual), gram)
        hessian = problem.hessian_at(point)
    free = ~np.isin(places, problem.pinned)
    places, even, hessian = places[free], even[free][:, free], hessian[free][:, free]
    scale = np.sqrt(even.diagonal())
    even, hessian = (m / scale / scale[:, None] for m in (even, hessian))
    if not np.isfinite(hessian).all() or cholesky(hessian - _FLAT * even) is not None:
        return None
    values, vectors = eigh(hessian, even + _FLAT * np.eye(len(even)))
    flat = vectors[:, np.abs(values) < _FLAT]
    moves = flat.dot(flat.T.dot(even.dot((point.theta - origin)[places] * scale)))
    way = np.zeros(size)
    way[places] = np.where(np.abs(moves) > _MINOR * np.abs(moves).max(), moves / scale, 0)
    return way if way.any() else None


def _curvatures(loss: AnyLoss, theta: Array, block: Block) -> tuple[Array, float]:
    h = np.abs(np.atleast_2d(loss.derivatives(theta, block)[1]))
    return np.square(loss.basis).dot(block.weighted(h).sum(axis=1)), block.weights().sum()


def extreme_scores(rows: Data, coefficients: Array) -> tuple[Array, Array]:
    """The least and the greatest of each score, without the offsets."""
    least, greatest = rows.sum(partial(_extremes, coefficients))
    return np.min(least, axis=0), np.max(greatest, axis=0)


def _extremes(coefficients: Array, block: Block) -> tuple[list[Array], list[Array]]:
    z = block.design.scores(coefficients)
    return [z.min(axis=1)], [z.max(axis=1)]
