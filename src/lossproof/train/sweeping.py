"""A block's cost and its derivatives in one sweep of machine code, where that can serve."""

import functools
from collections.abc import Sequence

import numpy as np

from lossproof.machine.entry import DONE
from lossproof.machine.jobs import Run
from lossproof.machine.passes import SPARE, sweep
from lossproof.machine.products import FORMATS
from lossproof.runtime import Array, Kernels, pool
from lossproof.train.designs import Dense, Packed, Sparse
from lossproof.train.rows import Block

_MOST_PARTS = 32  # the data alone decide how many, so that the count of threads changes no bit
_ROWS_A_PART = (
    64  # at least, times the sums that a row does not add to, since each part has its own
)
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
    design, centre, size = block.design, None, theta.size
    if isinstance(design, Sparse):
        X, centre = design.X, design.centre
        arrays = [np.ascontiguousarray(x) for x in (X.indptr, X.indices, X.data)]
        is_served = X.dtype == np.float64 and X.indptr.dtype == X.indices.dtype
    elif isinstance(design, Dense):
        arrays, centre = [X := design.X], design.centre
        is_served = X.dtype in FORMATS and X.itemsize in X.strides
    else:
        arrays, is_served = [X := design.columns[1:].T], type(design) is Packed
        is_served &= X.itemsize in X.strides
    kind = arrays[0].dtype
    if not is_served or (with_hessian and kind != np.float64):
        return None
    numbers = map(parameters.__getitem__, kernels.PARAMETERS)
    if not (found := _sweep(kernels, kind, with_hessian, tuple(spans), *numbers)):
        return None
    run, wanted, cost = found
    work = len(y) * cost + X.size * (_ENTRY_COST + with_hessian * size // 2)
    parts = pool.parts(work, min(_MOST_PARTS, X.size // (_ROWS_A_PART * size)))
    out = np.zeros((parts, 1 + size + with_hessian * size * size + SPARE))
    labels = y if y.dtype == np.uint8 else np.asarray(y, float)
    given = np.ascontiguousarray(theta, float), centre, labels, block.weight, block.offset
    if run((*given, out, *arrays), wanted, parts, pool.board(threads, parts)) != DONE:
        return None  # a row needs care, or overflows, though perhaps it has no weight
    sums = out.sum(axis=0) if parts > 1 else out[0]
    if with_hessian:
        return sums[0], sums[1 : 1 + size], sums[1 + size : -SPARE].reshape(size, size)
    return sums[0], sums[1:-SPARE]


@functools.lru_cache(maxsize=64)
def _sweep(
    kernels: Kernels, kind: np.dtype, with_hessian: bool, spans: tuple[bool, ...], *numbers: float
) -> tuple[Run, int, int] | None:
    """With the bits of `spans`, and the cost of a row's kernel."""
    if (kernel := kernels.machine) is None:
        return None
    results = len(kernel.results) if with_hessian else 1 + len(spans)
    wanted = sum(1 << k for k, has_columns in enumerate(spans) if has_columns)
    return sweep(kernel, results, numbers, kind), wanted, kernel.cost
