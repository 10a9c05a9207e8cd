"""Beside a double root the bound all but vanishes. The judge here is mpmath."""

import math

import mpmath
import numpy as np
import pytest

import lossproof as lp
from lossproof.formula.reading import read
from lossproof.oracle.multiple_roots import root_points
from lossproof.oracle.points import draw
from lossproof.oracle.reference import Oracle

EPSILON = 2.0**-52
LOSSES = {  # with the root in z
    "(z - 0.07*y)^2": (lambda z, y: (z - 7 * y / 100) ** 2, lambda y: 7 * y / 100),
    "(exp(0.3*z) - y)^2": (
        lambda z, y: (mpmath.exp(3 * z / 10) - y) ** 2,
        lambda y: 10 * mpmath.log(y) / 3,
    ),
    "exp(z) - y*z + y*log(y) - y": (
        lambda z, y: mpmath.exp(z) - y * z + y * mpmath.log(y) - y,
        mpmath.log,
    ),
}


@pytest.mark.parametrize("text", LOSSES)
def test_the_promise_holds_at_the_floats_nearest_the_root(text):
    loss, root = LOSSES[text]
    kernels = lp.derive(text, assume="y > 0").compile()
    labels = [100.0, 300.0, *np.random.default_rng(0).lognormal(0, 5, 100).tolist()]
    with mpmath.workdps(120):
        for y in labels:
            nearest = float(root(mpmath.mpf(y)))
            for z in (nearest + ulps * math.ulp(nearest) for ulps in (0, 1, -4)):
                point = mpmath.mpf(z), mpmath.mpf(y)
                slopes = (mpmath.diff(loss, point, orders) for orders in ((1, 0), (0, 1)))
                scale = sum((abs(x * d) for x, d in zip(point, slopes, strict=True)), loss(*point))
                assert abs(kernels.value(z, y) - loss(*point)) <= 8 * EPSILON * scale + 1e-100


def test_points_are_found_within_a_sliver_of_an_irrational_root():
    formula = read("(softplus(z) - y)^2", assume="y in [1, 9]")
    points = root_points(Oracle(formula), draw(formula, 200, seed=0))
    with mpmath.workdps(60):
        ulps = [abs(p["z"] - mpmath.log(mpmath.expm1(p["y"]))) / math.ulp(p["z"]) for p in points]
    assert sum(distance < 0.005 for distance in ulps) > 20


def test_a_simple_root_needs_no_points():
    formula = read("poisson")
    assert root_points(Oracle(formula), draw(formula, 200, seed=0)) == []


def test_an_exponential_that_leaps_within_an_ulp_is_no_multiple_root():
    assert lp.derive("exp(z)*y^k - z", assume=["y > 0", "k > 0"]).verify().ok
