"""A block's cost and its derivatives in one sweep of machine code, where that can serve."""

import functools
from collections.abc import Sequence

import numpy as np

from lossproof.machine.entry import DONE
from lossproof.machine.jobs import Run
from lossproof.machine.kernel import Kernel
from lossproof.machine.passes import SPARE, sweep
from lossproof.machine.products import FORMATS
from lossproof.runtime import Array, Kernels, pool
from lossproof.train.designs import Dense, Packed, Sparse
from lossproof.train.rows import Block

_MOST_PARTS = 32  # the data alone decide how many, so that the count of threads changes no bit
_ENTRIES_A_SUM = 64  # in a part, at least, since each part has sums of its own
_ENTRY_COST = 8  # of both products with an entry of X, in additions


def swept(
    kernels: Kernels,
    parameters: dict[str, float],
    theta: Array,
    spans: Sequence[bool],
    y: Array,
    block: Block,
    with_hessian: bool = False,
    threads: int = 1,
) -> tuple | None:
    """θ has a row for each score. None leaves the block to the kernels one by one."""
    design, size = block.design, theta.size
    X = design.X if isinstance(design, Dense) else design.columns[1:].T
    if isinstance(design, Sparse):
        rows = design.X
        arrays = [np.ascontiguousarray(x) for x in (rows.indptr, rows.indices, rows.data)]
        is_served = X.dtype == np.float64 and arrays[0].dtype == arrays[1].dtype
    else:
        arrays = [X]
        is_served = (
            X.dtype in FORMATS and X.itemsize in X.strides and type(design) in (Dense, Packed)
        )
    kind, numbers = arrays[0].dtype, map(parameters.__getitem__, kernels.PARAMETERS)
    if not (is_served and (kernel := kernels.machine)) or (with_hessian and kind != np.float64):
        return None
    run, wanted = _sweep(kernel, kind, with_hessian, tuple(spans), *numbers)
    if (shift := -design.centre if isinstance(design, Dense) else None) is not None:
        theta = theta.copy()
        theta[:, 0] += theta[:, 1:].dot(shift)
    work = len(y) * kernel.cost + X.size * (_ENTRY_COST + with_hessian * size // 2)
    parts = pool.parts(work, min(_MOST_PARTS, X.size // (_ENTRIES_A_SUM * size)))
    out = np.zeros((parts, 1 + size + with_hessian * size * size + SPARE))
    labels = y if y.dtype == np.uint8 else np.asarray(y, float)
    given = np.ascontiguousarray(theta, float), shift, labels, block.weight, block.offset
    status = run((*given, out, *arrays), wanted, parts, pool.board(threads, parts))
    if status != DONE or np.count_nonzero(np.isfinite(out)) < out.size:
        return None  # though perhaps only a row of no weight has overflowed
    sums = out.sum(axis=0) if parts > 1 else out[0]
    if shift is not None:
        pulls = sums[1:-SPARE].reshape(-1, *theta.shape)
        pulls[..., 1:] += pulls[..., :1] * np.multiply.outer(spans, shift)
    found = sums[0], sums[1 : 1 + size]
    return (*found, sums[1 + size :].take(_mirror(size))) if with_hessian else found


@functools.lru_cache(maxsize=64)
def _sweep(
    kernel: Kernel, kind: np.dtype, with_hessian: bool, spans: tuple[bool, ...], *numbers: float
) -> tuple[Run, int]:
    results = len(kernel.results) if with_hessian else 1 + len(spans)
    return sweep(kernel, results, numbers, kind), sum(
        has << k for k, has in enumerate(map(int, spans))
    )


@functools.lru_cache(maxsize=8)
def _mirror(size: int) -> np.ndarray:
    """Where each entry of a symmetric matrix is in its lower triangle."""
    places = np.arange(size * size).reshape(size, size)
    return np.maximum(places, places.T)
