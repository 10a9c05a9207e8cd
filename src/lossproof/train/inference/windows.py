"""The Hessian of a loss whose curvature falls on few rows, or on none, as at a corner.

The sandwich needs the curvature over the distance that the scores move from sample to sample. So
each row's curvature is averaged over a window of a few standard errors of its own score, until
the windows and the errors agree. This is induced smoothing. It needs no unit of y, and follows
noise that varies from row to row.
"""

from functools import partial

import numpy as np
from scipy.linalg import eigh

from lossproof.runtime import Array
from lossproof.train.bound import label_columns
from lossproof.train.inference.influence import Influence, PerRow, Sandwich, squared_norms
from lossproof.train.rows import Block
from lossproof.train.solvers.smoothing import residual_size
from lossproof.train.solvers.whitening import upper, whitened_sum

_REACH = 2.5  # standard errors each way. In simulations less is noisy, and more blurs the density.
_ROUNDS = 50  # a limit, for errors that never settle
_UNDAMPED = 12  # rounds; later ones go half way, since a few rows can make the windows swing
_CONVERGED = 1e-4  # a relative change of the errors
_DRIFTING = 0.01  # and one that, in the last round, shows that they have no limit
_TIE = 1e-5  # of a window: a smaller residual is the solver's rounding of zero
_MOST_TIED = 0.6  # of the curvature. With more, the estimate jumps between values of y.
_FEWEST_VALUES = 3  # of y in the windows, for it to have something like a density there
_FLOOR = 1e-6  # of slope over radius: an empty window still has curvature, and so can grow


def windowed(fit: Influence, typical: Block) -> tuple[Array, Sandwich] | None:
    """The root of the averaged Hessian, and its sandwich, unless it is not positive definite.

    The first windows are as wide as the residuals of the `typical` rows.
    A coefficient gets no degrees of freedom if its error does not settle, or rests on ties.
    """
    radii: PerRow = partial(_constant, residual_size(fit.scalar, fit.theta, typical))
    errors, tied = np.full(len(fit.theta), np.inf), np.zeros(len(fit.theta), bool)
    covariance = np.zeros((0, len(fit.theta)))
    for done in range(_ROUNDS):
        averaged = fit.curved(partial(_curvature, fit, radii, 1))
        if (root := averaged.root()) is None:
            return None
        before, errors = errors, averaged.errors(root)
        if not fit.loss.smooth:
            tied |= errors * _TIE > _MOST_TIED * _errors_of_ties(fit, radii)
        unsettled = np.where(errors > 0, np.abs(errors / before - 1), 0)
        if (tied | (unsettled < _CONVERGED)).all():
            break
        last, covariance = covariance, _covariance(fit, root)
        if done >= _UNDAMPED:
            covariance = upper(np.vstack([last, covariance])) / np.sqrt(2)
        radii = partial(_norms, _REACH * covariance)
    assert root is not None
    sandwich = averaged.sandwich(root)
    tied |= not fit.loss.smooth and _is_discrete(averaged)
    sandwich.freedom[tied | (unsettled > _DRIFTING)] = np.nan
    return root, sandwich


def _errors_of_ties(fit: Influence, radii: PerRow) -> Array | float:
    """The errors from windows so narrow that they hold only the rows that lie on the fit."""
    narrow = fit.curved(partial(_curvature, fit, radii, _TIE))
    root = narrow.root()
    return np.inf if root is None else narrow.errors(root)


def _is_discrete(fit: Influence) -> bool:
    """Whether many rows carry the curvature, but only one or two values of y."""
    y, h = map(np.concatenate, fit.rows.sum(partial(_curved_rows, fit)))
    by_value = np.bincount(np.unique(y, return_inverse=True)[1], h)
    rows, values = (part.sum() ** 2 / part.dot(part) for part in (h, by_value))
    return bool(values < min(_FEWEST_VALUES, rows / _FEWEST_VALUES))


def _curved_rows(fit: Influence, block: Block) -> tuple[list[Array], list[Array]]:
    h = block.weighted(fit.loss.derivatives(fit.theta, block)[1])
    inside = h > _TIE * h.max()
    return [label_columns(block.y)[0][inside]], [h[inside]]


def _covariance(fit: Influence, root: Array) -> Array:
    """C, such that CᵀC is the sandwich on this Hessian and ‖Cx‖ is the error of x's score."""
    (filling,) = whitened_sum(fit.rows, root.T, partial(_filling, fit))
    values, vectors = eigh(np.nan_to_num(filling))
    return (vectors * np.sqrt(np.abs(values))).T.dot(root)


def _filling(fit: Influence, block: Block) -> tuple[Array]:
    copies, each = fit.observations(block)
    (g,) = fit.loss.at("gradient", fit.theta, block)
    return (block.design.gram(copies * (each * g) ** 2),)


def _norms(matrix: Array, block: Block) -> Array:
    return np.sqrt(squared_norms(block.design, matrix))


def _constant(radius: float, block: Block) -> Array:
    return np.full(len(block.y), radius)


def _curvature(fit: Influence, radii: PerRow, share: float, block: Block) -> Array:
    """The mean slope above the score less that below, over the radius: a triangular window."""
    loss, z = fit.scalar, block.scores(fit.theta)
    y, radius = loss.targets(block.y), share * radii(block)
    radius = np.minimum(radius, np.minimum(z - loss.low, loss.high - z) / 2)
    value, g, h = loss.evaluate("value_gradient_hessian", z, y)
    turn = _FLOOR * np.abs(g)
    for side in (-1, 1):
        end = z + side * radius
        there, slope = loss.evaluate("value_gradient", end, y)
        # Where the value is too large to show its change, the two slopes still bound the mean.
        mean = (there - value) / (end - z)
        turn += side * mean.clip(np.minimum(g, slope), np.maximum(g, slope))
    return np.where(np.isfinite(turn / radius), turn / radius, h)
