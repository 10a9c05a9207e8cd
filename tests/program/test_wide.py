import operator

import numpy as np
import pytest
from flint import arb, ctx
from hypothesis import given
from hypothesis import strategies as st

from lossproof.program.evaluating import Wide

MANTISSAS = st.floats(0.5, 1, exclude_max=True)
EXPONENTS = st.integers(-3000, 3000)
BINARY = [operator.add, operator.sub, operator.mul, operator.truediv]


def ball(x):
    return arb(float(x.m)) * arb(2) ** int(x.e) if x.m else arb(0)


def assert_within_ulps(function, exact, ulps, *args):
    with np.errstate(all="ignore"), ctx.workprec(7000):
        truth = exact(*map(ball, args))
        assert abs(ball(function(*args)) - truth) <= abs(truth) * ulps * 2.0**-52


@pytest.mark.parametrize("operation", BINARY)
@given(MANTISSAS, EXPONENTS, MANTISSAS, st.integers(-70, 70))
def test_arithmetic_is_rounded_once(operation, m, e, other, gap):
    assert_within_ulps(operation, operation, 0.51, Wide(m, e), Wide(other, e + gap))


@pytest.mark.parametrize("name", ["sqrt", "log", "log1p", "arctan"])
@given(MANTISSAS, EXPONENTS)
def test_functions_hold_at_any_exponent(name, m, e):
    assert_within_ulps(getattr(np, name), getattr(arb, name.replace("arc", "a")), 2, Wide(m, e))


@given(st.floats(-1e5, 1e5))
def test_exponentials_hold_beyond_float64(x):
    assert_within_ulps(np.exp, arb.exp, 2, Wide(x))
    assert_within_ulps(np.expm1, arb.expm1, 2, Wide(x))


@given(MANTISSAS, EXPONENTS, st.floats(-30, 30))
def test_powers_hold_beyond_float64(m, e, p):
    assert_within_ulps(np.power, operator.pow, 3, Wide(m, e), Wide(p))


def test_within_float64_the_bits_are_the_same():
    x = np.random.default_rng(0).uniform(0.01, 50, 1000)

    def chain(x):
        return np.log1p(np.exp(-x)) * np.sqrt(x) / (1.0 + x) - np.log(x) + np.power(x, 0.3)

    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(chain(Wide(x)).rounded(), chain(x))
