"""The products with one block of the design matrix [1, X − centre], which is never formed whole.

Coefficients run along the last axis, intercept first, and so do rows: `scores` takes (p + 1,) or
(K, p + 1) and gives (n,) or (K, n), and `pull` is its transpose.
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lossproof.runtime import Array

Matrix: TypeAlias = NDArray | sparse.csr_array
Indices = NDArray[np.intp]
Selection = Indices | list[int] | slice

_NARROW = 16  # columns, below which NumPy's loops along a row are too short to be quick


class Packed:
    """A centred copy with its column of ones. It takes the fewest calls, so it suits small data."""

    def __init__(self, X: Array, centre: Array, dtype: type = np.float64) -> None:
        self.stride = X.shape[1] + 1
        self.columns: Array = np.empty((self.stride, len(X)), dtype)
        self.columns[0] = 1
        np.subtract(X.T, centre[:, None], out=self.columns[1:])

    def scores(self, theta: Array) -> Array:
        return theta.dot(self.columns)

    def pull(self, g: Array) -> Array:
        return g.dot(self.columns.T)

    def gram(self, h: Array) -> Array:
        """AᵀDA, for this block A and D = diag(h)."""
        return (self.columns * h.astype(self.columns.dtype, copy=False)).dot(self.columns.T)

    def squares(self, h: Array) -> Array:
        """The diagonal of `gram`."""
        return h.dot(np.square(self.columns).T)

    def packed(self) -> "Design":
        """The form that is best for many calls of `gram`."""
        return self

    def absolute(self) -> "Design":
        """The sizes of the entries."""
        sizes = Packed.__new__(Packed)
        sizes.stride, sizes.columns = self.stride, np.abs(self.columns)
        return sizes

    def whole(self) -> Array:
        """The block's transpose."""
        return self.columns

    def take(self, rows: Selection) -> sparse.csr_array:
        return sparse.csr_array(self.columns.T[rows])


class Dense:
    """A view of the user's array. The centre is folded into the intercept."""

    def __init__(self, X: Matrix, centre: Array, dtype: type = np.float64) -> None:
        self.X, self.centre, self.dtype, self.stride = X, centre, dtype, len(centre) + 1

    def scores(self, theta: Array) -> Array:
        w = theta[..., 1:]
        z = self._times(w) if w.any() else np.zeros((*w.shape[:-1], self.X.shape[0]))
        z += (theta[..., 0] - w.dot(self.centre))[..., None]
        return z

    def pull(self, g: Array) -> Array:
        total = g.sum(axis=-1, keepdims=True)
        return np.concatenate([total, self._transposed_times(g) - total * self.centre], axis=-1)

    def _times(self, w: Array) -> Array:
        return w.dot(self.X.T) if self.X.flags.forc else w @ self.X.T

    def _transposed_times(self, g: Array) -> Array:
        # `dot` lets other threads run even when the result is short, but copies a strided block.
        return g.dot(self.X) if self.X.flags.forc else g @ self.X

    def gram(self, h: Array) -> Array:
        by_column = self.X.strides[0] < self.X.strides[1] or self.stride < _NARROW
        order: Literal["F", "C"] = "F" if by_column else "C"
        A: Array = np.empty((len(h), self.stride), self.dtype, order)
        A[:, 0] = 1
        A[:, 1:] = self.X
        A -= np.append(0, self.centre).astype(self.dtype)
        A *= np.sqrt(np.abs(h)).astype(self.dtype)[:, None]
        negative = A[h < 0]
        gram = A.T.dot(A)  # symmetric, so half the work of a general product
        return gram - 2 * negative.T.dot(negative) if len(negative) else gram

    def squares(self, h: Array) -> Array:
        A = self.X - self.centre
        A *= A
        return np.concatenate([h.sum(axis=-1, keepdims=True), h.dot(A)], axis=-1)

    def packed(self) -> "Design":
        return Packed(self.X, self.centre, self.dtype)

    def absolute(self) -> "Design":
        sizes = self.X - self.centre
        return Dense(np.abs(sizes, out=sizes), np.zeros_like(self.centre))

    def whole(self) -> Array:
        return Packed(self.X, self.centre).columns

    def take(self, rows: Selection) -> sparse.csr_array:
        return Packed(self.X[rows], self.centre).take(slice(None))


class Sparse(Dense):
    """Rows in CSR form, which stay sparse."""

    X: sparse.csr_array

    def __init__(self, X: sparse.csr_array, centre: Array) -> None:
        super().__init__(X, centre)
        self.transposed = _sharing(sparse.csc_array, X.shape[::-1], X.data, X.indices, X.indptr)

    def _times(self, w: Array) -> Array:
        return (self.X @ w.T).T

    def _transposed_times(self, g: Array) -> Array:
        return (self.transposed @ g.T).T

    def gram(self, h: Array) -> Array:
        X, edge = self.X, self.pull(h)
        weighted = X.data * np.repeat(h, np.diff(X.indptr))
        scaled = _sharing(sparse.csr_array, X.shape, weighted, X.indices, X.indptr)
        gram = np.empty((len(edge), len(edge)))
        gram[0] = gram[:, 0] = edge
        cross = np.outer(edge[1:] + edge[0] / 2 * self.centre, self.centre)
        gram[1:, 1:] = (self.transposed.tocsr() @ scaled).toarray() - cross - cross.T
        return gram

    def squares(self, h: Array) -> Array:
        X, sums = self.transposed, self.pull(h)
        squared = _sharing(sparse.csc_array, X.shape, X.data**2, X.indices, X.indptr)
        cross = (2 * sums[..., 1:] + sums[..., :1] * self.centre) * self.centre
        sums[..., 1:] = (squared @ h.T).T - cross
        return sums

    def packed(self) -> "Design":
        return self

    def absolute(self) -> "Design":
        """A bound, which stays sparse."""
        X = self.X
        sizes = _sharing(sparse.csr_array, X.shape, np.abs(X.data), X.indices, X.indptr)
        return Sparse(sizes, -np.abs(self.centre))

    def take(self, rows: Selection) -> sparse.csr_array:
        X = self.X[rows]
        ones = sparse.csr_array(np.ones((X.shape[0], 1)))
        return sparse.hstack([ones, shifted(X, self.centre)], format="csr")


class Whitened(Packed):
    """A block A whose `gram` and `pull` are those of A @ basis. Its scores are still A's."""

    def __init__(self, design: "Design", basis: Array) -> None:
        self.design, self.stride, self.columns = design, design.stride, design.scores(basis.T)

    def scores(self, theta: Array) -> Array:
        return self.design.scores(theta)


Design = Packed | Dense


def shifted(X: Matrix, centre: Array) -> Matrix:
    """X − centre. A sparse X fills only the columns whose centre is not zero."""
    if not sparse.issparse(X):
        return X - centre
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])


def row_view(X: Matrix, start: int, stop: int) -> Matrix:
    """Rows of a dense or CSR matrix, without a copy."""
    if isinstance(X, np.ndarray):
        return X[start:stop]
    pointers = X.indptr[start : stop + 1]
    entries = slice(pointers[0], pointers[-1])
    shape = (len(pointers) - 1, X.shape[1])
    return _sharing(
        sparse.csr_array, shape, X.data[entries], X.indices[entries], pointers - pointers[0]
    )


def _sharing(
    kind: type, shape: tuple[int, ...], data: Array, indices: Indices, indptr: Indices
) -> sparse.sparray:
    """SciPy's constructors copy a small view of a large array, so fill in an empty matrix."""
    matrix = kind(shape)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix
