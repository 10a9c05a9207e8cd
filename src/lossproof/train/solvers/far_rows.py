"""Rows with an entry far larger than is usual in its column, or with far more curvature."""

from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
from scipy import sparse

from lossproof.runtime import Array
from lossproof.train.designs import Sparse
from lossproof.train.rows import Block, Data, Rows
from lossproof.train.solvers.problem import Problem
from lossproof.train.sums import AnyLoss

FAR = 1e3  # times a column's usual size
_HEAVY = 1e8  # times the least curvature: a sum with that row keeps half of the others' digits
_ROUNDS = 3  # each mean caps the entries for the next, so far ones soon lose their say


def usual_sizes(rows: Data) -> Array:
    """The geometric mean of each column's entries other than zero, intercept first."""
    sizes = np.full(rows.shape[1] + 1, np.inf)
    for _ in range(_ROUNDS):
        logs, counts = rows.sum(partial(_log_sizes, FAR * sizes))
        sizes = np.exp(logs / np.maximum(counts, 1))
    return sizes


def tamed(rows: Data) -> tuple[Data, Array]:
    """The rows with weights that shrink the far ones, and the usual sizes.

    Neither rank nor separation depends on the size of a row, so judge them on these.
    """
    sizes = usual_sizes(rows)
    return rows.map(partial(_tamed, sizes)), sizes


def without(rows: Data) -> Data:
    """The rows with no weight on the far ones."""
    return rows.map(partial(_without, usual_sizes(rows)))


def _tamed(sizes: Array, rows: Rows) -> Rows:
    rows = rows.weighed()
    counted = rows.weight is None or rows.weight > 0
    return replace(rows, weight=np.minimum(1, FAR / _reach(sizes, rows)) * counted)


def _without(sizes: Array, rows: Rows) -> Rows:
    rows = rows.weighed()
    weight = 1.0 if rows.weight is None else rows.weight
    return replace(rows, weight=np.where(_reach(sizes, rows) <= FAR, weight, 0))


def _reach(sizes: Array, rows: Rows) -> Array:
    """Each row's largest entry, in units of `sizes`."""

    def reach(block: Block) -> tuple[list[Array]]:
        A = _entries(block)
        return ([np.maximum.reduceat(np.abs(A.data) / sizes[A.indices], A.indptr[:-1])],)

    return np.concatenate(rows.sum(reach)[0])


def _log_sizes(caps: Array, block: Block) -> tuple:
    A = _entries(block) if block.weight is None else _entries(block)[block.weight > 0]
    columns, sizes = A.indices[A.data != 0], np.abs(A.data[A.data != 0])
    logs = np.log(np.minimum(sizes, caps[columns]))
    return np.bincount(columns, logs, len(caps)), np.bincount(columns, minlength=len(caps))


def _entries(block: Block) -> sparse.csr_array:
    design = block.design
    if isinstance(design, Sparse):  # centred, it would be full
        design = Sparse(design.X, 0 * design.centre)
    return design.take(slice(None))


def heavy(problem: Problem, theta: Array, typical: Block) -> Array | None:
    """The centred row, if any, that is not far and has much more curvature than `typical` ones."""
    (found,) = without(problem.rows).sum(partial(_heaviest, problem.loss, theta))
    most, row = max(found, key=itemgetter(0))
    curvatures = _curvatures(problem.loss, theta, typical)
    return row if most > _HEAVY * curvatures.min(where=curvatures > 0, initial=np.inf) else None


def _heaviest(loss: AnyLoss, theta: Array, block: Block) -> tuple[list[tuple[float, Array]]]:
    curvatures = _curvatures(loss, theta, block)
    row = int(curvatures.argmax())
    return ([(curvatures[row], block.design.take([row]).toarray()[0, 1:])],)


def _curvatures(loss: AnyLoss, theta: Array, block: Block) -> Array:
    return block.weighted(np.atleast_2d(np.abs(loss.derivatives(theta, block)[1])).sum(axis=0))
