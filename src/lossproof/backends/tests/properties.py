"""Strategies and assertions that need only NumPy and Hypothesis.

`lossproof.testing` imports them, and each generated test file holds a copy.
"""

from collections.abc import Callable, Sequence

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.typing import ArrayLike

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


def assert_derivative(
    function: Callable[[np.ndarray], np.ndarray],
    derivative: Callable[[np.ndarray], np.ndarray],
    z: float,
    limits: Limits = ANY_FLOAT,
) -> None:
    """Fail if finite differences of `function` around `z` contradict `derivative`.

    A wrong derivative misses the slope by the same amount on four short intervals side by side.
    A kink, a jump or the error of the difference itself does not, so none of those fails.
    """
    room = min(max(1.0, abs(z)), z - limits[0], limits[1] - z)
    with np.errstate(all="ignore"):
        points = np.clip(z + 1e-4 * room * np.array([-3.0, -1.0, 0.0, 1.0, 3.0]), *limits)
        values, slopes = function(points.copy()), derivative(points.copy())
        assert np.shape(values) == np.shape(slopes) == points.shape, "expected one result a score"
        assert not np.isnan([values[2], slopes[2]]).any(), f"NaN at {z}"
        differences = np.diff(values) / np.diff(points)
        misses = differences - (slopes[:-1] + slopes[1:]) / 2
        size = 1 + np.max(np.abs(values) + np.abs(points * slopes))
        allowed = 4 * np.ptp(misses) + ROUNDING * size / np.min(np.diff(points))
    assert not np.min(np.abs(misses)) > allowed, (
        f"at {z} the derivative is {slopes[2]}, but finite differences give "
        f"{np.mean(differences[1:3])}"
    )


def assert_rising(function: Callable[[np.ndarray], np.ndarray], z: float, limits: Limits) -> None:
    """Fail if `function` falls anywhere on a stretch round `z`."""
    with np.errstate(all="ignore"):
        points = np.clip(z + max(1.0, abs(z)) * np.linspace(-0.5, 0.5, 9), *limits)
        values = function(points.copy())
        falls = np.flatnonzero(-np.diff(values) > ROUNDING * (1 + np.max(np.abs(values))))
    assert not falls.size, f"it falls from {values[falls[0]]} after {points[falls[0]]}"


def assert_convex(function: Callable[[np.ndarray], np.ndarray], a: float, b: float) -> None:
    """Fail if `function` rises above its chord from `a` to `b`."""
    shares = np.linspace(0, 1, 9)
    with np.errstate(all="ignore"):
        points = np.clip((1 - shares) * a + shares * b, min(a, b), max(a, b))
        values = np.asarray(function(points.copy()))
        assert not np.isnan(values).any(), f"NaN between {a} and {b}"
        chord = (1 - shares) * values[0] + shares * values[-1]
        steepest = np.max(np.abs(np.diff(values) / np.diff(points)))
        size = 1 + np.max(np.abs(values)) + steepest * max(abs(a), abs(b))
        above = np.flatnonzero(values - chord > ROUNDING * size)
    assert not above.size, (
        f"at {points[above[0]]} the value {values[above[0]]} lies above {chord[above[0]]}, "
        f"the chord from {a} to {b}"
    )
