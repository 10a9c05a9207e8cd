"""Confidence intervals for what a model predicts."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from lossproof.runtime import Array
from lossproof.train.designs import Matrix

_STEP = 1e-4  # of a score's error, over which the prediction's slope is taken


def score_covariances(X: Matrix, covariance: Array, width: int) -> Array:
    """Of each row's scores, with shape (n, width, width), from that of all the coefficients."""
    ones = np.ones((X.shape[0], 1))
    A = sparse.hstack([ones, X], "csr") if sparse.issparse(X) else np.hstack([ones, X])
    blocks = covariance.reshape(width, A.shape[1], width, A.shape[1])
    pairs = [[(A * (A @ blocks[j, :, k])).sum(axis=1) for k in range(width)] for j in range(width)]
    return np.moveaxis(np.array(pairs), -1, 0)


def ends(predict: Callable[[Array], Array], z: Array, covariances: Array, reach: float) -> Array:
    """The predictions `reach` standard errors to either side, lower first.

    The scores move along the line on which the prediction changes fastest, so the ends stay in
    its range. For one score, that is the score's interval put through the link.
    """
    errors = np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2)))
    if z.ndim == 1:
        move = errors[:, 0]
    else:
        steps = _STEP * errors * np.eye(z.shape[1])[:, None]
        slopes = np.array([predict(z + step) - predict(z - step) for step in steps]).T
        slopes = np.divide(slopes, errors, np.zeros_like(slopes), where=errors > 0)
        move = np.einsum("njk,nk->nj", covariances, slopes)
        size = np.sqrt(np.abs(np.einsum("nj,nj->n", move, slopes)))[:, None]
        move = np.divide(move, size, np.zeros_like(move), where=size > 0)
    return np.sort([predict(z - reach * move), predict(z + reach * move)], axis=0)
