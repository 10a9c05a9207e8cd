"""Strategies and assertions that need only NumPy and Hypothesis.

`lossproof.testing` imports them, and each generated test file holds a copy.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.typing import ArrayLike

Kernel = Callable[[np.ndarray], np.ndarray]  # of rows of one score, or of several in columns
Limits = tuple[float, float]  # the least and the greatest float allowed
ANY_FLOAT = (-1.7976931348623157e308, 1.7976931348623157e308)
ROUNDING = 1e-12  # the relative error that is put down to rounding


def everyday(limits: Limits, reach: float = 8.0) -> Limits:
    """The part of `limits` that lies nearest to zero."""
    low, high = limits
    nearest = min(max(0.0, low), high)
    return max(low, nearest - reach), min(high, nearest + reach)


def scores(limits: Limits = ANY_FLOAT, kinks: Sequence[float] = ()) -> st.SearchStrategy[float]:
    """Scores of everyday size, in the tails, of any size, and exactly at zero or on a kink."""
    ranges = everyday(limits), everyday(limits, 800.0), limits
    exact = [z for z in (0.0, *kinks) if limits[0] <= z <= limits[1]]
    return st.one_of(*(st.floats(*r) for r in ranges), *([st.sampled_from(exact)] if exact else []))


def between(*values: float) -> st.SearchStrategy[float]:
    """One of `values`, or a number between the least and the greatest."""
    low, high = min(values), max(values)
    inside = st.integers(1, 999).map(lambda k: low + (high - low) * k / 1000)
    return st.sampled_from(values) | inside


def together(*entries: st.SearchStrategy[float]) -> st.SearchStrategy[np.ndarray]:
    """One row of several scores or labels."""
    return st.tuples(*entries).map(np.array)


def matrices(*shape: int) -> st.SearchStrategy[np.ndarray]:
    """Arrays with entries in [-1, 1]."""
    return arrays(float, shape, elements=st.integers(-64, 64).map(lambda k: k / 64))


def assert_close(computed: ArrayLike, true: ArrayLike, tolerance: ArrayLike, what: str) -> None:
    """Fail unless the shapes are equal and each error is within `tolerance`."""
    assert np.shape(computed) == np.shape(true), (
        f"{what} has shape {np.shape(computed)}, not {np.shape(true)}"
    )
    with np.errstate(all="ignore"):
        close = np.equal(computed, true) | (np.abs(np.subtract(computed, true)) <= tolerance)
    assert np.all(close), f"{what} is {computed!s}, not {true!s}"


def lines(z: ArrayLike, limits: ArrayLike) -> Iterator[tuple[tuple, float, Limits, Callable]]:
    """For each score of a row: its place, value and limits, and the rows where it alone moves."""
    row = np.asarray(z, dtype=float)

    def moved(place: tuple, points: np.ndarray) -> np.ndarray:
        rows = np.full((len(points), *row.shape), row)
        rows[:, *place] = points
        return rows

    for place in np.ndindex(row.shape):
        low, high = np.broadcast_to(limits, (*row.shape, 2))[place].tolist()
        yield place, float(row[place]), (low, high), partial(moved, place)


@np.errstate(all="ignore")
def assert_derivative(
    function: Kernel, derivative: Kernel, z: ArrayLike, limits: ArrayLike = ANY_FLOAT
) -> None:
    """Fail if finite differences of `function` around the row `z` contradict `derivative`.

    A wrong derivative misses the slope by the same amount on four short intervals side by side.
    A kink, a jump or the error of the difference itself does not, so none of those fails.
    """
    for place, x, (low, high), rows in lines(z, limits):
        room = min(max(1.0, abs(x)), x - low, high - x)
        points = np.clip(x + 1e-4 * room * np.array([-3.0, -1.0, 0.0, 1.0, 3.0]), low, high)
        values, every = (np.asarray(f(rows(points))) for f in (function, derivative))
        assert values.shape[:1] == points.shape, "expected a result for each row"
        assert every.shape == values.shape + np.shape(z), "expected a slope for each score"
        for entry in np.ndindex(values.shape[1:]):
            ours, in_each_score = values[:, *entry], every[:, *entry]
            slopes = in_each_score[:, *place]
            assert not np.isnan([ours[2], slopes[2]]).any(), f"NaN at {z!s}"
            differences = np.diff(ours) / np.diff(points)
            misses = differences - (slopes[:-1] + slopes[1:]) / 2
            size = 1 + np.max(np.abs(ours)) + np.max(np.abs(rows(points) * in_each_score))
            allowed = 4 * np.ptp(misses) + ROUNDING * size / np.min(np.diff(points))
            what = f"entry {[*entry, *place]} of the derivative" if place else "the derivative"
            assert not np.min(np.abs(misses)) > allowed, (
                f"at {z!s} {what} is {slopes[2]}, but finite differences give "
                f"{np.mean(differences[1:3])}"
            )


@np.errstate(all="ignore")
def assert_rising(gradient: Kernel, z: ArrayLike, limits: ArrayLike) -> None:
    """Fail if an entry of `gradient` falls anywhere on a stretch of its own score round `z`."""
    for place, x, ends, rows in lines(z, limits):
        points = np.clip(x + max(1.0, abs(x)) * np.linspace(-0.5, 0.5, 9), *ends)
        values = gradient(rows(points))[:, *place]
        falls = np.flatnonzero(-np.diff(values) > ROUNDING * (1 + np.max(np.abs(values))))
        assert not falls.size, f"it falls from {values[falls[0]]} after {rows(points)[falls[0]]}"


@np.errstate(all="ignore")
def assert_convex(function: Kernel, a: ArrayLike, b: ArrayLike) -> None:
    """Fail if `function` rises above its chord from the row `a` to the row `b`."""
    shares = np.linspace(0, 1, 9)
    points = np.multiply.outer(1 - shares, a) + np.multiply.outer(shares, b)
    points = np.clip(points, np.minimum(a, b), np.maximum(a, b))
    values = np.asarray(function(points.copy()))
    assert not np.isnan(values).any(), f"NaN between {a!s} and {b!s}"
    chord = (1 - shares) * values[0] + shares * values[-1]
    # How far rounding a score may move the value, if that score alone accounts for its change.
    leverage = np.max(np.abs(points), axis=0) / np.min(np.abs(np.diff(points, axis=0)), axis=0)
    moves = np.max(np.abs(np.diff(values))) * np.max(leverage, where=np.not_equal(a, b), initial=0)
    above = np.flatnonzero(values - chord > ROUNDING * (1 + np.max(np.abs(values)) + moves))
    assert not above.size, (
        f"at {points[above[0]]} the value {values[above[0]]} lies above {chord[above[0]]}, "
        f"the chord from {a!s} to {b!s}"
    )
