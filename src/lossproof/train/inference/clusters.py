"""The sandwich for rows that are independent only from one cluster to the next."""

import numpy as np
from scipy import sparse

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train import inputs
from lossproof.train.designs import Indices
from lossproof.train.inference.influence import Influence
from lossproof.train.rows import Block, Data, Rows


def numbered(clusters: inputs.Values, rows: Data) -> Indices:
    """The cluster of each row that counts."""
    import pandas as pd

    if not isinstance(rows, Rows):
        raise LossproofError("Clustered errors need the rows in memory, not in Dask.")
    inputs.require_unmasked(clusters, "clusters")
    given = np.asarray(clusters)
    if given.shape != rows.y.shape[:1]:
        raise LossproofError(f"clusters has shape {given.shape}, but X has {len(rows.y)} rows.")
    codes = pd.factorize(given if rows.weight is None else given[rows.weight > 0])[0]
    if codes.min() < 0:
        raise LossproofError("clusters has missing values. Drop those rows.")
    if not codes.any():
        raise LossproofError("All rows are in one cluster, so nothing shows how clusters vary.")
    return codes


def moves(fit: Influence, root: Array, codes: Indices) -> Array:
    """How far each cluster moves each coefficient. Their products add up to the covariance."""
    assert isinstance(fit.rows, Rows)
    slopes = np.zeros((codes.max() + 1, fit.loss.width, fit.rows.shape[1] + 1))
    done = 0

    def add(block: Block) -> tuple:
        nonlocal done
        for part in block.dense_parts():
            count, design = len(part.y), part.design.whole().T
            present, own = np.unique(codes[done : (done := done + count)], return_inverse=True)
            for k, g in enumerate(part.weighted(fit.slopes(part))):
                slopes[present, k] += sparse.csr_array((g, (own, np.arange(count)))) @ design
        return ()

    fit.rows.sum(add, threaded=False)
    return slopes.reshape(len(slopes), -1).dot(fit.spread(root).T) * fit.unit_errors(root)
