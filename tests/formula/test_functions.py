"""Each row of the table, against mpmath."""

import functools

import mpmath
import numpy as np
import pytest
import sympy as sp

import lossproof as lp
from lossproof.formula.functions import EVEN, FUNCTIONS, POLYGAMMAS, opened


def of_positives(function):
    return lambda x: function(x) if x > 0 else None


X = sp.Symbol("x", real=True)
TRUTH = {
    **{
        name: getattr(mpmath, name)
        for name in ["exp", "log", "atan", "erf", "erfc", "sinh", "cosh", "tanh"]
    },
    **{name: getattr(mpmath, name) for name in ["asinh", "acosh", "atanh", "log10", "sigmoid"]},
    **{name: getattr(mpmath, name) for name in ["sin", "cos", "tan", "cot", "asin", "acos"]},
    **{f.__name__: of_positives(functools.partial(mpmath.psi, f.order)) for f in POLYGAMMAS[1:]},
    "lgamma": of_positives(mpmath.loggamma),
    "gamma": of_positives(mpmath.gamma),
    "factorial": lambda x: of_positives(mpmath.gamma)(x + 1),
    "log2": lambda x: mpmath.log(x, 2),
    "logit": lambda x: mpmath.log(x) - mpmath.log1p(-x),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "Phi": mpmath.ncdf,
    "phi": mpmath.npdf,
}
HEADS = [head for head in FUNCTIONS if head is not POLYGAMMAS[-1]]  # whose slope has no row
rows = pytest.mark.parametrize("head", HEADS, ids=lambda head: head.__name__)


@pytest.fixture(autouse=True)
def forty_digits():
    with mpmath.workdps(40):
        yield


def at(expr, x):
    return sp.lambdify(X, expr, "mpmath")(x)


def inside(f):
    points = map(mpmath.mpf, ("-3", "-0.7", "-0.2", "0.1", "0.6", "0.9", "1.5", "4"))
    return [x for x in points if isinstance(f(x), mpmath.mpf)]


def close(a, b, digits=25):
    return mpmath.almosteq(a, b, rel_eps=10.0**-digits)


@rows
def test_a_row_is_true(head):
    row, f = FUNCTIONS[head], TRUTH[head.__name__]
    has_gaps = len(inside(f)) < 8 or head in (sp.tan, sp.cot)
    assert has_gaps == (row.is_partial or row.needs_positive)
    for x in inside(f):
        slope = mpmath.diff(f, x)
        assert close(at(opened(head, X), x), f(x))
        assert close(at(row.slope(X), x), slope)
        assert row.values.low <= float(f(x)) <= row.values.high
        assert not row.direction or slope * row.direction * (x if row.mirror == EVEN else 1) > 0
        assert not row.inverse or close(at(row.inverse(X), f(x)), x)
        assert not row.mirror or close(f(-x), row.mirror[0] + row.mirror[1] * f(x))
    assert not row.exact or f(row.exact[0]) == float(row.exact[1])


@pytest.mark.parametrize("head", [head for head, row in FUNCTIONS.items() if row.series])
def test_a_primitive_function_has_its_series_and_its_tail(head):
    row, f, x = FUNCTIONS[head], TRUTH[head.__name__], mpmath.mpf("0.1")
    terms = (
        at(sp.Rational(row.series.coefficient(j)) * X ** row.series.power(j), x) for j in range(30)
    )
    scale = mpmath.sqrt(mpmath.pi) / 2 if head is sp.erf else 1
    assert close(sum(terms), scale * f(row.exact[0] + x))
    if tail := row.tail:
        far = mpmath.mpf(6)
        rest = sum(tail.coefficient(k) / X ** (2 * k) for k in range(15))
        assert close(at(tail.weight(X) * rest, far), f(far) - at(tail.limit, far), 10)


@pytest.mark.parametrize(
    ("name", "domain", "scores", "verdict"),
    [
        ("log2", "z > 0", [1e-300, 1 - 2**-52, 8, 1e300], "not convex"),
        ("log10", "z > 0", [1e-300, 1 + 2**-52, 1000], "not convex"),
        ("logit", "0.5 <= z < 1", [0.5 + 2**-30, 0.9, 1 - 2**-53], "convex"),
        ("asinh", "z <= 0", [-1e300, -3, -1e-20], "convex"),
        ("acosh", "z >= 1", [1 + 2**-52, 2, 1e300], "not convex"),
        ("atanh", "-1 < z < 1", [-1 + 2**-53, -1e-20, 0.5], "not convex"),
        ("phi", "z >= 1", [1, 2.5, 30], "convex"),
    ],
)
def test_a_function_goes_from_text_to_a_hand_out_and_code(name, domain, scores, verdict):
    d = lp.derive(f"{name}(z)", assume=domain)
    assert d.convexity.verdict == verdict
    assert all(kernel.error <= 8 for kernel in d.verify().kernels.values())
    assert {"log2": "log₂", "log10": "log₁₀", "phi": "φ"}.get(name, name) + "(z)" in str(d)
    with mpmath.workdps(700):
        for z in map(mpmath.mpf, scores):
            value, slope = TRUTH[name](z), mpmath.diff(TRUTH[name], z, h=z * mpmath.mpf("1e-100"))
            allowed = 8 * 2.0**-52 * (abs(value) + abs(z * slope))
            assert abs(d.compile().value(float(z)) - value) <= allowed
            assert close(sp.lambdify(d.symbols["z"], d.gradient, "mpmath")(z), slope)


def test_the_sign_is_three_pieces():
    d = lp.derive("sign(z - y)*(z - y)^2")
    np.testing.assert_array_equal(
        d.compile().all([-1, 1, 4], 1), [[-4, 0, 9], [4, 0, 6], [-2, 0, 2]]
    )
    assert lp.derive("z*sign(z)").convexity.verdict == "convex"


def test_zero_times_any_logarithm_of_zero_is_zero():
    assert lp.derive("y*log2(y/z)", assume=["y >= 0", "z > 0"]).compile().all(2, 0) == (0, 0, 0)


def test_a_gap_that_a_function_and_its_inverse_hide_is_kept():
    assert not lp.derive("tanh(atanh(z))").verify().ok


def test_a_new_functions_name_may_still_be_a_symbol():
    d = lp.derive("(logit - y)^2/phi", let={"logit": "2*z"}, assume="phi > 0")
    assert d.compile().value(1, 0, phi=2) == 2
    with pytest.raises(lp.FormulaError, match=r"write phi\*\("):
        lp.derive("phi(z - y)^2/phi")
