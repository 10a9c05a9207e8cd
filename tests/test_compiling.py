"""Formulas from outside the catalogue, from text to verified code."""

import ast
import dataclasses
import math
import re

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st

import lossproof as lp
from lossproof import effort
from lossproof.compiling import _assemble
from lossproof.formula.parse import symbol
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import read
from lossproof.program import graph
from lossproof.verify.attempt import Attempt

Z = symbol("z")
CROSS_ENTROPY = "-(y*log(p) + (1-y)*log(1-p))"
BINARY, SIGNS = "y in {0, 1}", "y in {-1, 1}"
LITERATURE = {
    "logistic, spelled out": (CROSS_ENTROPY, {"p": "e^z/(e^z + 1)"}, [BINARY]),
    "logistic, through tanh": (CROSS_ENTROPY, {"p": "(1 + tanh(z/2))/2"}, [BINARY]),
    "soft labels": (CROSS_ENTROPY, {"p": "sigmoid(z)"}, ["y in [0, 1]"]),
    "cauchit": (CROSS_ENTROPY, {"p": "1/2 + atan(z)/pi"}, [BINARY]),
    "Poisson deviance": ("2*(y*log(y/mu) - (y - mu))", {"mu": "exp(z)"}, ["y >= 0"]),
    "Poisson deviance, multiplied out": ("exp(2*z) - 2*y*z + y*log(y) - y", {}, ["y > 0"]),
    "Tweedie": ("-y*exp((1-p)*z)/(1-p) + exp((2-p)*z)/(2-p)", {}, ["y >= 0", "p in (1, 2)"]),
    "Itakura-Saito": ("y/z - log(y/z) - 1", {}, ["z > 0", "y > 0"]),
    "Tukey": ("where(abs(z-y) <= c, c^2/6*(1 - (1 - ((z-y)/c)^2)^3), c^2/6)", {}, ["c > 0"]),
    "power": ("abs(z-y)^q/q", {}, ["q > 1"]),
    "smooth hinge": ("where(y*z >= 1, 0, where(y*z <= 0, 1/2 - y*z, (1 - y*z)^2/2))", {}, [SIGNS]),
    "GELU": ("z*Phi(z)", {}, []),
    "Mish": ("z*tanh(softplus(z))", {}, []),
    "TanhExp": ("z*tanh(exp(z))", {}, []),
    "a double exponential": ("expm1(exp(0.3*z))", {}, []),
    "a cusp": ("abs(a*z)^1.5", {}, ["a > 0"]),
    "a join whose terms cancel": ("max(z^2 - (z-y)^2, 0)", {}, [SIGNS]),
    "a cube root": ("((1+z)/(2+z))^(1/3)", {}, ["z > 0"]),
    "a large weight": ("w*y*softplus(-z) + (1-y)*softplus(z)", {}, [BINARY, "w > 2"]),
    "asinh": ("log(z + sqrt(1 + z^2))", {}, []),
    "a curved join": ("where(sigmoid(z) > 0.3, z^2, exp(z))", {}, []),
    "a join at a listed value": ("where(abs(z) < lambda, z^2, 1)", {}, ["lambda in {1, 2}"]),
}


@pytest.mark.parametrize("name", LITERATURE)
def test_the_promise_holds(name):
    report = lp.derive(*LITERATURE[name]).verify()
    assert report.ok
    assert all(kernel.error <= 8 and kernel.points >= 3000 for kernel in report.kernels.values())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("max(z, 0) + log1p(exp(-abs(z)))", (math.log(2), 1 / 2, 1 / 4)),
        ("where(z > 0, z, 0) + log1p(exp(-abs(2*z)/2))", (math.log(2), 1 / 2, 1 / 4)),
        ("where(z > 0, z, 0) + log1p(exp(where(z < 0, z, -z)))", (math.log(2), 1 / 2, 1 / 4)),
        ("(max(z, 0) - max(-z, 0) - 1)^2", (1, -2, 2)),
        ("where(z == 0, 1, z/(1 - exp(-z)))", (1, 1 / 2, 1 / 6)),
        ("where(z > 0, 1, 0) + where(z < 0, 1, 0)", (0, 0, 0)),
    ],
)
def test_pieces_that_meet_smoothly_have_the_true_derivatives_there(text, expected):
    assert lp.derive(text).compile().all(0) == pytest.approx(expected, rel=2e-15, abs=0)


@pytest.mark.parametrize("text", ["log(z)", "sqrt(z - 1)", "z/N", "y*log(z) + log(1 - z)"])
def test_a_refusal_names_an_input_and_a_domain_that_works(text):
    with pytest.raises(lp.AccuracyError, match=r"undefined.* at z = ") as error:
        lp.derive(text).compile()
    assert not lp.derive(text).verify().ok
    narrower = ast.literal_eval(re.search(r"assume=(\[.*\])", str(error.value))[1])
    assert lp.derive(text, assume=narrower).verify().ok


@pytest.mark.parametrize(
    ("factor", "accepted"), [("1.0000000000001", True), ("1.000000001", False)]
)
def test_verification_sees_a_small_slip(factor, accepted):
    formula = read("tanh(z)")
    attempt = Attempt(formula, lambda message: None)
    value, gradient, hessian = attempt.plan.graphs
    slipped = graph.product([graph.const(sp.Rational(factor)), gradient])
    attempt.plan = dataclasses.replace(attempt.plan, graphs=[value, slipped, hessian])
    if accepted:
        report = _assemble([attempt], None).report
        assert (report["gradient"].status, report["gradient"].bound) == ("measured", 512)
        assert "missed by: gradient" in str(report)
    else:
        with pytest.raises(lp.AccuracyError, match="accurate to 1e-12"):
            _assemble([attempt], None)


def test_a_root_of_a_quotient():
    kernels = lp.derive("2*atan(sqrt((1-z)/(1+z)))", assume="z in (-1, 1)").compile()
    assert kernels.value(0.5) == pytest.approx(1.0471975511965979, rel=1e-15)


def test_many_kinks_in_a_row():
    kernels = lp.derive("+".join(f"abs(z - {i})" for i in range(7))).compile()
    assert kernels.value([-1, 2.5, 9]).tolist() == [28, 12.5, 42]


def test_work_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(effort, "LIMIT", 1_000_000)
    derivation = lp.derive("sigmoid(" * 28 + "z" + ")" * 28)
    with pytest.raises(lp.AccuracyError, match="limit on effort"):
        derivation.compile()
    assert not derivation.verify().ok


# Each is defined everywhere, so none may be refused.
WRAPPERS = [
    "exp(-abs({}))",
    "log(1 + ({})^2)",
    "sqrt(1 + ({})^2)",
    "tanh({})",
    "atan({})",
    "erf({})",
]
WRAPPERS += ["1/(1 + exp({}))", "log(1 + exp({}))", "max({}, 0)", "({})^2", "log(2 + tanh({}))"]
FORMULAS = st.recursive(
    st.sampled_from(["z", "z", "2*z", "z - 1", "0.3*z"]),
    lambda parts: (
        st.builds(str.format, st.sampled_from(WRAPPERS), parts)
        | st.builds("({}) {} ({})".format, parts, st.sampled_from("+-*"), parts | st.just("1"))
    ),
    max_leaves=3,
).filter(lambda text: 12 < len(text) < 50)


def by_mpmath(text, z):
    """The formula and three derivatives, or None at a join or where the digits run out."""

    def evaluate(exprs, digits=300):
        with mpmath.workdps(digits):
            return sp.lambdify(Z, exprs, "mpmath")(mpmath.mpf(z))

    pieces = leaves(split(read(text).expr))
    tests, piece = next((t, e) for t, e in pieces if all(evaluate(list(t))))
    if any(abs(gap) < 1e-12 for gap in evaluate([test.lhs - test.rhs for test in tests])):
        return None
    derivatives = [piece.diff(Z, n) for n in range(4)]
    try:
        rough, fine = (evaluate(derivatives, digits) for digits in (400, 800))
    except ZeroDivisionError:
        return None
    settled = (abs(a - b) <= 1e-20 * abs(b) + 1e-320 for a, b in zip(rough, fine, strict=True))
    return fine if all(settled) else None


@settings(max_examples=20)
@given(FORMULAS, st.lists(st.floats(-15, 15), min_size=8, max_size=8))
def test_a_random_formula_is_right(text, scores):
    """The judge here is mpmath on SymPy's derivatives, which verification never consults."""
    try:
        derivation = lp.derive(text)
    except lp.FormulaError:
        reject()  # z cancelled. Hypothesis fails a test that rejects nearly everything.
    kernels, report = derivation.compile(), derivation.verify()
    judged = 0
    for z in [*scores, 1e-9, -3e-5, 0.7]:
        if (truth := by_mpmath(text, z)) is None:
            continue
        judged += 1
        for order, (name, computed) in enumerate(zip(report.kernels, kernels.all(z), strict=True)):
            scale = abs(truth[order]) + abs(z * truth[order + 1])
            allowed = max(report[name].bound * 2.0**-52 * scale, np.finfo(float).tiny)
            assert abs(computed - truth[order]) <= allowed, (text, name, z)
    assume(judged)


@pytest.mark.parametrize(
    ("text", "point", "slope"),
    [
        ("min(abs(z), z*y)", {"z": 0, "y": 0.5}, 0.5),
        ("max(a*z, 0) - max(-y*z, 0)", {"z": 0, "y": 2, "a": 2}, 2),
        ("max(abs(z-y), a*(z-y)) + min(z-y, 0)*2", {"z": 3, "y": 3, "a": 1}, 1),
    ],
)
def test_corners_that_share_a_root_and_cancel_leave_the_true_slope(text, point, slope):
    d = lp.derive(text)
    assert d.compile().gradient(**point) == slope
    assert d.gradient.subs({d.symbols[name]: x for name, x in point.items()}) == slope
