"""Formulas from outside the catalogue, from text to verified code."""

import ast
import dataclasses
import functools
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
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import read
from lossproof.program import graph
from lossproof.program.kernelset import kernel_of, places
from lossproof.verify.attempt import Attempt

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
PIECES = ["where({0} < 1, ({0})^2/2, {0} - 1/2)", "abs({})", "min({}, 2)"]


def formulas(atoms, wrappers, longest=50):
    return st.recursive(
        st.sampled_from(atoms),
        lambda parts: (
            st.builds(str.format, st.sampled_from(wrappers), parts)
            | st.builds("({}) {} ({})".format, parts, st.sampled_from("+-*"), parts | st.just("1"))
        ),
        max_leaves=3,
    ).filter(lambda text: 12 < len(text) < longest)


OF_ONE = formulas(["z", "z", "2*z", "z - 1", "0.3*z"], WRAPPERS)
IN_PIECES = st.builds(str.format, st.sampled_from(PIECES), OF_ONE)
OF_TWO = formulas(["z - u", "z*u", "(z - 1)*exp(-u)", "u + z/2"], WRAPPERS + PIECES, 40)
VALUES = st.floats(-15, 15)


def by_mpmath(formula, point):
    """Each result with its scale, or None at a join or where the digits run out."""
    scores = formula.scores

    def evaluate(exprs, digits=300):
        with mpmath.workdps(digits):
            return sp.lambdify(scores, exprs, "mpmath")(*map(mpmath.mpf, point))

    tests, piece = next((t, e) for t, e in leaves(split(formula.expr)) if all(evaluate(list(t))))
    if any(abs(gap) < 1e-12 for gap in evaluate([test.lhs - test.rhs for test in tests])):
        return None
    signature = formula.signature
    results = [functools.reduce(sp.diff, signature.variables(i), piece) for i in signature.indices]
    scales = [
        sp.Add(*(sp.Abs(x, evaluate=False) for x in (f, *(x * f.diff(x) for x in scores))))
        for f in results
    ]
    try:
        rough, fine = (evaluate(results + scales, digits) for digits in (400, 800))
    except ZeroDivisionError:
        return None
    settled = (abs(a - b) <= 1e-20 * abs(b) + 1e-320 for a, b in zip(rough, fine, strict=True))
    return list(zip(fine, fine[len(results) :], strict=False)) if all(settled) else None


def assert_right(text, names, points):
    """The judge here is mpmath on SymPy's derivatives, which verification never consults."""
    try:
        derivation = lp.derive(text, scores=names)
    except lp.FormulaError:
        reject()  # a score cancelled. Hypothesis fails a test that rejects nearly everything.
    kernels, report, formula = derivation.compile(), derivation.verify(), derivation.understood
    truths = {point: by_mpmath(formula, point) for point in points}
    assume(any(truths.values()))
    for point, truth in truths.items():
        for index, (right, scale) in zip(formula.signature.indices, truth or (), strict=False):
            name = kernel_of(index)
            computed = getattr(kernels, name)(**dict(zip(names, point, strict=True)))
            allowed = max(report[name].bound * 2.0**-52 * scale, np.finfo(float).tiny)
            assert abs(computed[places(index)[0]] - right) <= allowed, (text, index, point)


@settings(max_examples=20)
@given(OF_ONE | IN_PIECES, st.lists(VALUES, min_size=8, max_size=8))
def test_a_random_formula_is_right(text, scores):
    assert_right(text, ["z"], [(z,) for z in (*scores, 1e-9, -3e-5, 0.7)])


@settings(max_examples=4)
@given(OF_TWO, st.lists(st.tuples(VALUES, VALUES), min_size=4, max_size=4))
def test_a_random_formula_of_two_scores_is_right(text, points):
    assert_right(text, ["z", "u"], [*points, (0.7, -3e-5)])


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
