"""What the columns are like: where they lie, which are rare, and which repeat others."""

from operator import attrgetter, methodcaller
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from lossproof.formats import FLOAT64
from lossproof.program.arrays import Mask
from lossproof.runtime import Array
from lossproof.train.designs import Packed, Sparse
from lossproof.train.rows import SMALL, Block, Data, Frame, Rows
from lossproof.train.samples import quantiles, spaced
from lossproof.train.solvers import far_rows
from lossproof.train.solvers.curvature import cholesky
from lossproof.train.solvers.whitening import lengths, triangle

_DISTANT = 1e4  # deviations from zero, at which an uncentred product loses four digits
_DISTANT_SPARSE = _DISTANT**0.5  # since a sparse Gram matrix is centred after it is squared
_FEW_ROWS = 4  # of the probe: a column whose spread rests on no more is rare
_GLIMPSE = 32  # rows that show where most of a column lies
_BULK = 3  # median deviations from the median, within which a mean is of use
_CLEARLY_INDEPENDENT = 1e-6  # as a pivot of the Gram matrix
# The share of a column that is rounding, in float64 and in float32.
_DEPENDENT, _DEPENDENT_SINGLE = 1e-12, 5e-7
# A probe has a row for each column, within these limits. The sizes are tuned for speed.
_PROBE_SHARE, _DENSE_PROBE_SHARE = 1 / 8, 1 / 16
_FEWEST_PROBED, _AMPLE_PROBED_ENTRIES, _MOST_PROBED_ENTRIES = 512, 2**19, 2**21
_SPARE_PROBED = 8  # rows beyond that limit, so that the widest X still has a few
_MOST_PROBED_SPARSE = 2**20  # entries
_UNPROBED_SPARSE_ROWS = 4096  # up to which all are taken


class Survey(NamedTuple):
    rows: Data  # centred
    probe: Rows | None  # a small centred sample, or None where all the rows are as cheap
    frame: Frame
    glimpse: Rows  # a few of the rows that count
    rare: bool = False  # a column varies in so few rows that a sample may miss it

    def glimpsed(self) -> Block:
        X, y, weight, offset = attrgetter("X", "y", "weight", "offset")(self.glimpse)
        return Block(
            (Sparse if sparse.issparse(X) else Packed)(X, self.frame.centre), y, weight, offset
        )


def survey(rows: Data, intercept: bool, sample: Rows | None = None) -> Survey:
    """Choose the centre. Without an intercept nothing can absorb one."""
    n, p = rows.shape
    origin = Frame(np.zeros(p))
    if isinstance(rows, Rows) and not rows.is_sparse and n * p <= SMALL:
        glimpse = _glimpse(rows := rows.weighed())
        frame = Frame(within_bulk(_mean(rows), glimpse.X)) if intercept else origin
        return Survey(rows.framed(frame), None, frame, glimpse)
    if rows.is_sparse:
        entries = n * rows.entries_per_row
        large = entries * _PROBE_SHARE > SMALL and n > _UNPROBED_SPARSE_ROWS
        part = rows.sample(min(_PROBE_SHARE, _MOST_PROBED_SPARSE / entries)) if large else None
        source = part or (rows.weighed() if isinstance(rows, Rows) else rows.sample(1))
        glimpse = _glimpse(source)
        frame = _sparse_frame(source, glimpse.X) if intercept else origin
        return Survey(framed(rows, frame), part and part.framed(frame), frame, glimpse, rare=True)
    wanted = max(_FEWEST_PROBED, min(p, n * _DENSE_PROBE_SHARE))
    room = min(max(n * p * _PROBE_SHARE, _AMPLE_PROBED_ENTRIES), _MOST_PROBED_ENTRIES)
    count, drawn_from = min(wanted, room / p + _SPARE_PROBED), sample or rows
    probe = drawn_from.sample(count / drawn_from.shape[0])
    glimpse = _glimpse(probe)
    mean = within_bulk(_mean(probe), glimpse.X)
    squares = probe.X - mean
    squares *= squares
    spread = np.ones(len(squares)).dot(squares)
    rare = (spread**2 <= _FEW_ROWS * np.einsum("ij,ij->j", squares, squares)).any()
    # Columns that are centred already would only be moved off centre by the probe's noise.
    if not rare and np.mean(mean**2 / spread) < 2 / len(squares) ** 2:
        mean[:] = 0
    frame = Frame(mean, bool(_distant(mean, glimpse.X).any())) if intercept else origin
    return Survey(framed(rows, frame), probe.framed(frame), frame, glimpse, rare)


def framed(rows: Data, frame: Frame) -> Data:
    return rows.map(methodcaller("framed", frame))


def _glimpse(rows: Rows) -> Rows:
    if rows.weight is None or not rows.weight.any():
        return rows.take(spaced(len(rows.y), _GLIMPSE / len(rows.y)))
    counted = rows.weight.nonzero()[0]
    return rows.take(counted[spaced(len(counted), _GLIMPSE / len(counted))])


def _mean(rows: Rows) -> Array:
    if rows.weight is None or not rows.weight.any():
        return np.ones(len(rows.y)) @ rows.X / len(rows.y)
    return rows.weight @ rows.X / rows.weight.sum()


def within_bulk(mean: Array | float, values: Array) -> Array:
    """Each column's mean, drawn back to where most `values` lie if outliers have pulled it away."""
    median, deviation = _median_and_deviation(values)
    deviation *= _BULK
    return np.minimum(np.maximum(mean, median - deviation), median + deviation)


def _median_and_deviation(values: Array) -> tuple[Array, Array]:
    median = quantiles(values).astype(np.float64)
    return median, quantiles(np.abs(values - median))


def _distant(mean: Array, values: Array, deviations: float = _DISTANT) -> Mask:
    return np.abs(mean) > deviations * _median_and_deviation(values)[1]


def _sparse_frame(rows: Rows, glimpse: sparse.csr_array) -> Frame:
    """Only columns that are mostly full can be distant, so taking their centre off fills little."""
    largest = np.abs(rows.X.data).max(initial=0)
    if not glimpse.nnz or largest > far_rows.FAR * np.median(np.abs(glimpse.data)):
        rows = far_rows.without(rows.framed(Frame(np.zeros(rows.shape[1])))).sample(1)
    mean = _mean(rows)
    full = np.flatnonzero(np.bincount(glimpse.indices) > glimpse.shape[0] // 2)
    values = glimpse[:, full].toarray()
    mean[full] = within_bulk(mean[full], values)
    distant = full[_distant(mean[full], values, _DISTANT_SPARSE)]
    if not len(distant):
        return Frame(mean)
    return Frame(mean * np.isin(np.arange(len(mean)), distant), distant=True)


def gram(rows: Data) -> Array:
    return rows.sum(_gram, np.float64)[0]


def _gram(block: Block) -> tuple[Array]:
    if block.weight is None and isinstance(block.design, Packed):  # with no weighted copy
        return (block.design.columns.dot(block.design.columns.T),)
    return (block.design.gram(block.weights()),)


def independent(gram: Array, intercept: bool) -> bool:
    """Whether the columns are so by a margin that the Gram matrix can show."""
    first = 0 if intercept else 1
    return cholesky(gram[first:, first:], _CLEARLY_INDEPENDENT) is not None


def dependent(survey: Survey, among: tuple[int, ...]) -> list[int]:
    """Those columns that earlier ones give to within rounding. The intercept is column 0."""
    rows, frame = uncentred(survey.rows, survey.frame)
    R = triangle(far_rows.tamed(rows)[0], attrgetter("weight"))
    length = lengths(R)
    # An entry was rounded before its centre came off.
    rounding = 2 * FLOAT64.epsilon * np.append(0, np.abs(frame.centre)) * (length[0] / length)
    rounding += _DEPENDENT_SINGLE if survey.glimpse.X.dtype == np.float32 else _DEPENDENT
    basis, factor = np.zeros((2, len(length), len(length)))
    kept: list[int] = []
    for j in among:
        k, rest = len(kept), R[:, j] / length[j]
        for _ in range(2):  # Gram-Schmidt is orthogonal the second time
            shares = basis[:k, : len(R)].dot(rest)
            rest = rest - shares.dot(basis[:k, : len(R)])
            factor[:k, k] += shares
        parts = solve_triangular(factor[:k, :k], factor[:k, k], check_finite=False) if k else 0
        if (size := np.linalg.norm(rest)) > rounding[j] + np.linalg.norm(parts * rounding[kept]):
            basis[k, : len(R)], factor[k, k] = rest / size, size
            kept.append(j)
        else:
            factor[:, k] = 0
    return sorted(set(among) - {0, *kept})


def uncentred(rows: Data, frame: Frame) -> tuple[Data, Frame]:
    """Sparse rows in a frame in which they stay sparse entry by entry. Others as they are."""
    if not rows.is_sparse or frame.distant:
        return rows, frame
    frame = Frame(np.zeros_like(frame.centre))
    return framed(rows, frame), frame
