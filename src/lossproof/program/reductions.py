"""The operations over classes, on arrays with the classes first and the rows last.

A generated module carries a copy of those that it calls.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lossproof.program.arrays import Array

# Where each row's class stands in a block's memory, and the block's shape
Label = tuple[NDArray[np.intp], tuple[int, ...]]

_FEW_TERMS = 128  # up to which a pairwise sum rounds at most 7 times


def _order(shape: tuple[int, ...]) -> Literal["C", "F"]:
    """NumPy is fast when the longer axis is the contiguous one."""
    return "C" if shape[-1] >= shape[0] else "F"


def _label(y: NDArray, z: Array) -> Label:
    (classes, n), rows = z.shape, np.arange(z.shape[1])
    return y * n + rows if _order(z.shape) == "C" else rows * classes + y, z.shape


def _at_label(x: Array, label: Label) -> Array:
    places, shape = label
    return x.ravel(_order(shape)).take(places)


def _with_label(
    x: Array | float, label: Label, entry: Array | float, overwrite: bool = False
) -> Array:
    (places, shape), found = label, np.asarray(x)
    if not (overwrite and found.flags[_order(shape)]):
        found = np.empty(shape, order=_order(shape))
        found[...] = x
    found.ravel("K")[places] = entry
    return found


def _greatest(x: Array) -> Array:
    return np.maximum.reduce(x)


def _total(terms: Array) -> Array:
    """Within 7 roundings of the terms' sizes, however many there are."""
    sums, is_few = terms, len(terms) <= _FEW_TERMS
    while len(sums) > (3 if is_few else len(terms) // 8 + 1):
        half = len(sums) // 2  # the last half is added to the first, and a middle term stays
        folded = np.empty_like(sums[:-half]) if sums is terms else sums[:-half]
        folded[half:] = sums[half:-half]
        np.add(sums[:half], sums[-half:], out=folded[:half])
        sums = folded
    if is_few:
        return np.add.reduce(sums)
    grid = 2 * np.abs(sums).sum(axis=0)
    coarse = (sums + grid) - grid  # rounded so that they add up exactly
    return coarse.sum(axis=0) + (sums - coarse).sum(axis=0)


def _across(x: Array) -> Array:
    """On the first of a matrix's two axes of classes, where other arrays are on the second."""
    return x[:, None]


def _with_diagonal(matrix: Array | float, diagonal: Array) -> Array:
    """It overwrites `matrix`, unless that is one number for all."""
    shape = (len(diagonal), *diagonal.shape)
    found = matrix if isinstance(matrix, np.ndarray) and matrix.ndim else np.full(shape, matrix)
    np.einsum("jj...->j...", found)[...] = diagonal
    return found
