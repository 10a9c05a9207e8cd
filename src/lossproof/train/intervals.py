"""Confidence intervals for what a model predicts."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from lossproof.runtime import Array

if TYPE_CHECKING:
    from lossproof.train.designs import Matrix

_STEP = 1e-4  # of a score's error, over which the prediction's slope is taken


def score_covariances(X: "Matrix", covariance: Array, width: int) -> Array:
    """Of each row's scores, with shape (n, width, width), from that of all the coefficients."""
    stride = X.shape[1] + 1
    found = np.empty((X.shape[0], width, width))
    for j, k in np.ndindex(width, width):
        block = covariance[j * stride :, k * stride :][:stride, :stride]
        half = X @ block[1:] + block[0]
        found[:, j, k] = half[:, 0] + (X * half[:, 1:]).sum(axis=1)
    return found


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
