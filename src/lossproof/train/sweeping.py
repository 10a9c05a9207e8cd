"""A block's cost and gradient in one sweep of machine code, where that can serve."""

import functools
from collections.abc import Sequence

import numpy as np

from lossproof.machine.passes import SparseRows, Sweep
from lossproof.runtime import Array, Kernels
from lossproof.train.designs import Dense, Sparse
from lossproof.train.rows import Block


def swept(
    kernels: Kernels,
    parameters: dict[str, float],
    theta: Array,
    spans: Sequence[bool],
    y: Array,
    block: Block,
) -> tuple[float, Array] | None:
    """θ has a row for each score. None leaves the block to the kernels one by one."""
    design = block.design
    if not isinstance(design, Dense):
        return None
    sweep = _sweep(kernels, tuple(parameters[name] for name in kernels.PARAMETERS))
    if sweep is None:
        return None
    X = design.X
    if isinstance(design, Sparse):
        X = SparseRows(design.X.indptr, design.X.indices, design.X.data)
    uncentred = theta.copy()
    uncentred[:, 0] -= theta[:, 1:].dot(design.centre)
    offset = None if block.offset is None else block.offset.T
    if (found := sweep(X, uncentred, spans, y.T, block.weight, offset)) is None:
        return None
    cost, gradient = found
    if not np.isfinite(cost + gradient.sum()):  # perhaps only in a row of no weight
        return None
    gradient[:, 1:] -= gradient[:, :1] * design.centre * np.array(spans)[:, None]
    return cost, gradient.ravel()


@functools.lru_cache(maxsize=64)
def _sweep(kernels: Kernels, numbers: tuple[float, ...]) -> Sweep | None:
    if (kernel := kernels.machine) is None:
        return None
    return Sweep(kernel, kernel.wanted(kernels.program.results(["value", "gradient"])), numbers)
