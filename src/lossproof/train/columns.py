"""What the columns are like: where they lie, which are rare, and which repeat others."""

from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from lossproof.runtime import Array
from lossproof.train.curvature import cholesky
from lossproof.train.rows import SMALL, Block, Data, Frame, Rows

_DISTANT = 1e4  # standard deviations from zero
_FEW_ROWS = 4
_DEPENDENT = 3e-13  # a variance this small, relative to its parts', is rounding


class Survey(NamedTuple):
    rows: Data  # centred
    probe: Rows | None  # a small centred sample, or None where all the rows are as cheap
    frame: Frame
    rare: bool = False  # a column varies in so few rows that a sample may miss it


def survey(rows: Data, intercept: bool, sample: Rows | None = None) -> Survey:
    """Choose the centre. Without an intercept nothing can absorb one."""
    n, p = rows.shape
    origin, entries = Frame(np.zeros(p)), n * rows.entries_per_row
    if isinstance(rows, Rows) and not rows.is_sparse and n * p <= SMALL:
        frame = Frame(_mean(rows)) if intercept else origin
        return Survey(rows.framed(frame), None, frame)
    if rows.is_sparse:
        part = (
            rows.sample(min(1 / 8, 2**20 / entries)) if entries > 8 * SMALL and n > 4096 else None
        )
        frame = _sparse_frame(framed(part or rows, origin)) if intercept else origin
        return Survey(framed(rows, frame), part and part.framed(frame), frame, rare=True)
    source = sample or rows
    probe = source.sample(min(max(512, min(p, n / 8)), 2**21 / p + 8) / source.shape[0])
    mean = _mean(probe)
    squares = probe.X - mean
    squares *= squares
    spread = np.ones(len(squares)).dot(squares)
    rare = (spread**2 <= _FEW_ROWS * np.einsum("ij,ij->j", squares, squares)).any()
    deviation = np.sqrt(spread / len(squares))
    deviation[deviation <= 1e-14 * np.abs(mean)] = 1  # constant, so far as the probe shows
    # Columns that are centred already would only be moved off centre by the probe's noise.
    if not rare and np.mean((mean / deviation) ** 2) < 2 / len(squares):
        mean[:] = 0
    frame = Frame(mean, (np.abs(mean) > _DISTANT * deviation).any()) if intercept else origin
    return Survey(framed(rows, frame), probe.framed(frame), frame, rare)


def framed(rows: Data, frame: Frame) -> Data:
    return rows.map(methodcaller("framed", frame))


def _mean(rows: Rows) -> Array:
    weight = rows.weight if rows.weight is not None and rows.weight.any() else np.ones(len(rows.X))
    return weight.dot(rows.X) / weight.sum()


def _sparse_frame(rows: Data) -> Frame:
    sums, squares = rows.sum(_moments)
    mean = sums[1:] / sums[0]
    distant = squares[1:] / sums[0] < 1.0001 * mean**2  # such a column is all but full already
    return Frame(mean * distant, True) if distant.any() else Frame(mean)


def _moments(block: Block) -> tuple[Array, Array]:
    weight = block.weighted(np.ones(len(block.y)))
    return block.design.pull(weight), block.design.squares(weight)


def deviations(rows: Data) -> Array:
    """Each column's root mean square about the centre, intercept first, and 1 in place of 0."""
    squares = rows.sum(_moments)[1]
    return np.sqrt(np.where(squares > 0, squares / squares[0], 1))


def gram(rows: Data) -> Array:
    return rows.sum(_gram, np.float64)[0]


def _gram(block: Block) -> tuple[Array]:
    return (block.design.gram(block.weighted(np.ones(len(block.y)))),)


def dependent(gram: Array, intercept: bool) -> list[int]:
    """The columns that are combinations of earlier ones, counting the intercept as column 0."""
    first = 0 if intercept else 1
    gram = gram[first:, first:]
    if cholesky(gram, least_pivot=1e-6) is not None:
        return []
    size = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    unit = gram / size / size[:, None]
    factor: Array = np.zeros_like(unit)
    kept: list[int] = []
    dropped = []
    for j in range(len(unit)):
        solve = partial(
            solve_triangular, factor[: len(kept), : len(kept)], lower=True, check_finite=False
        )
        row = solve(unit[j, kept]) if kept else np.empty(0)
        parts = solve(row, trans=1) if kept else row
        residual = unit[j, j] - row.dot(row)
        if residual > _DEPENDENT * (1 + parts.dot(parts)):
            factor[len(kept), : len(kept) + 1] = *row, np.sqrt(residual)
            kept.append(j)
        else:
            dropped.append(first + j)
    return dropped
