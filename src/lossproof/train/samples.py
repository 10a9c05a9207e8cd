"""A few rows that stand for many, and what is usual among some numbers."""

import functools

import numpy as np

from lossproof.runtime import Array
from lossproof.train.designs import Indices


@functools.lru_cache(maxsize=8)
def spaced(n: int, share: float) -> Indices:
    """One row at random from each of equal stretches: fair to sorted rows and to periodic ones."""
    count = min(n, int(np.ceil(n * share)))
    ends = np.arange(count + 1) * n // max(count, 1)
    return ends[:-1] + (np.random.default_rng(0).random(count) * np.diff(ends)).astype(np.intp)


def quantiles(values: Array, share: float = 0.5) -> Array:
    """An entry of each column, by default its median. NumPy's own has far more overhead."""
    rank, ordered = int(share * len(values)), values.copy()
    ordered.partition(rank, axis=0)
    return ordered[rank]


def quantile(values: Array, share: float = 0.5) -> float:
    return float(quantiles(values, share))


def usual(values: Array, default: float) -> float:
    """The median of those that are positive."""
    positive = values[values > 0]
    return quantile(positive) if len(positive) else default
