"""A block's cost and its derivatives in one sweep of machine code, where that can serve."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from lossproof.machine.entry import DONE
from lossproof.machine.jobs import Run
from lossproof.machine.kernel import Runnable
from lossproof.machine.passes import SPARE, sweep
from lossproof.machine.products import FORMATS
from lossproof.runtime import Array, Kernels, pool
from lossproof.train.designs import Dense, Packed, Sparse
from lossproof.train.rows import Block

Sweep = Callable[[Array], tuple | None]

_LEAST_SHARED = 2_000_000  # additions: a fit's smaller sweeps are over before a thread has woken
_MOST_PARTS = 32  # the data alone decide how many, so that the count of threads changes no bit
_ENTRIES_A_SUM = 64  # in a part, at least, since each part has sums of its own
_COLUMN_RUN = 1024  # rows in a part of an X that is stored by column: shorter runs are read slowly
_ENTRY_COST = 8  # of both products with an entry of X, in additions


def sweep_of(
    kernels: Kernels,
    parameters: dict[str, float],
    spans: tuple[bool, ...],
    y: Array,
    block: Block,
    with_hessian: bool,
    threads: Callable[[], int] | None = None,
) -> Sweep | None:
    """From θ to the block's sums. None, now or then, leaves the block to the kernels one by one."""
    design, size = block.design, len(spans) * block.design.stride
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
    run, wanted = _compiled(kernel, kind, with_hessian, spans, *numbers)
    shift = -design.centre if isinstance(design, Dense) else None
    each = len(spans) if kernels.OVER_CLASSES else 1
    work = len(y) * kernel.cost * each + X.size * (_ENTRY_COST + with_hessian * size // 2)
    most = min(_MOST_PARTS, X.size // (_ENTRIES_A_SUM * size))
    if not isinstance(design, Sparse) and X.strides[0] < X.strides[1]:
        most = min(most, max(len(y) // _COLUMN_RUN, 2))
    parts = pool.parts(work, most)
    shape = parts, 1 + size + with_hessian * size * size + SPARE
    given = shift, y if y.dtype == np.uint8 else np.asarray(y, float), block.weight, block.offset
    count = threads() if threads and parts > 1 and work > _LEAST_SHARED else 1
    mirror = _mirror(size) if with_hessian else None

    def sums(theta: Array) -> tuple | None:
        theta, out = theta.reshape(len(spans), -1), np.zeros(shape)
        if shift is not None:
            theta = theta.copy()
            theta[:, 0] += theta[:, 1:].dot(shift)
        operands = np.ascontiguousarray(theta, float), *given, out, *arrays
        status = run(operands, wanted, parts, pool.board(count, parts))
        found = out.sum(axis=0) if parts > 1 else out[0]
        if status != DONE or not math.isfinite(blas.dasum(found)):
            return None  # though perhaps only a row of no weight has overflowed
        if shift is not None:
            pulls = found[1:-SPARE].reshape(-1, *theta.shape)
            pulls[..., 1:] += pulls[..., :1] * np.multiply.outer(spans, shift)
        return found[0], found[1 : 1 + size], *(() if mirror is None else (found[mirror],))

    return sums


@functools.lru_cache(maxsize=64)
def _compiled(
    kernel: Runnable, kind: np.dtype, with_hessian: bool, spans: tuple[bool, ...], *numbers: float
) -> tuple[Run, int]:
    results = len(kernel.results) if with_hessian else 1 + len(spans)
    wanted = sum(int(has) << k for k, has in enumerate(spans))
    return sweep(kernel, results, numbers, kind), wanted


@functools.lru_cache(maxsize=8)
def _mirror(size: int) -> np.ndarray:
    """Where each entry of the Hessian is among the sums, which hold its lower triangle."""
    places = np.arange(size * size).reshape(size, size)
    return 1 + size + np.maximum(places, places.T)
