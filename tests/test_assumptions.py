"""Whole numbers, != and relations between symbols, from the text to the fitted model."""

import math
import re
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from scipy.special import expit

import lossproof as lp
from lossproof import testing
from lossproof.algebra import sampling
from lossproof.algebra.box import NONNEGATIVE, POSITIVE, ZERO, Box
from lossproof.errors import FormulaError, LossproofError
from lossproof.formula.assumptions import Assumed
from lossproof.formula.domain import Domain
from lossproof.formula.functions import sigmoid
from lossproof.formula.parse import symbol
from lossproof.formula.reading import read
from lossproof.oracle.points import draw
from lossproof.prove.checker import Rejected, check_sign
from lossproof.prove.checker.basics import require_cover
from lossproof.prove.convexity import decide
from lossproof.prove.evidence import Rule, Sign
from lossproof.render.latex_math import latex_math
from lossproof.render.prose.wording import whole_numbers

Z, Y, A, B, N = map(symbol, "zyabn")
COUNTS = "y in {0, 1, 2, ...}"
INTERVAL = "-log(sigmoid(b-z) - sigmoid(a-z))", None, "a < b"
BINOMIAL = "-y*log(p) - (n-y)*log(1-p)", {"p": "sigmoid(z)"}, [COUNTS, "y <= n"]
BARRON = (
    "abs(a-2)/a*((((z-y)/c)^2/abs(a-2) + 1)^(a/2) - 1)",
    None,
    ["a != 0", "a != 2", "c > 0"],
)
TWEEDIE = "-y*m^(1-p)/(1-p) + m^(2-p)/(2-p)", {"m": "exp(z)"}, ["y >= 0", "p != 1", "p != 2"]


@pytest.mark.parametrize(
    ("typed", "understood"),
    [
        (["0 <= y <= n"], ("y >= 0", "y <= n")),
        (["b > a"], ("a < b",)),
        (["1 - a >= b"], ("a + b <= 1",)),
        (["b != a"], ("a != b",)),
        (["2*a < 1"], ("a < 1/2",)),
        (["a >= 0", "a != 0", "a != 2"], ("a > 0", "a != 2")),
        ([COUNTS, "y != 0"], ("y in {1, 2, 3, ...}",)),
        ([COUNTS, "y < 2.5"], ("y in {0, 1, 2}",)),
        ([COUNTS, "y < 21", "y != 5"], ("y in {0, 1, ..., 20}", "y != 5")),
        (["y in {0, 1, ..., n}"], (COUNTS, "y <= n")),
        (["y in {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}"], ("y in {1, 2, ..., 10}",)),
    ],
)
def test_an_assumption_reads_back(typed, understood):
    assumed = Assumed.read(typed)
    assert assumed.described() == understood
    assert Assumed.read(understood) == assumed


@pytest.mark.parametrize(
    ("assume", "message"),
    [
        (["a < b", "b < y", "y <= a"], "No values were found"),
        (["a <= b", "b <= a", "a != b"], "No values were found"),
        (["a in {0, 1}", "b in {0, 1}", "y in {0, 1}", "a != b", "b != y", "a != y"], "No values"),
        ([COUNTS, "0 < y < 1"], "No value of y"),
        (["a = 1", "a != 1"], "No value of a"),
        (["a*b < 1"], "sums of symbols"),
        (["a = b"], "with let"),
        (["z < a"], "ties the score z"),
        (["z != 0"], "over an interval"),
        (["a < c"], "c has an assumption but does not occur"),
    ],
)
def test_what_cannot_be_honoured_is_refused(assume, message):
    with pytest.raises(FormulaError, match=message):
        read("(z - y)^2 + a*b*z", assume=assume)


def test_leaving_a_point_out_keeps_the_catalogue_s_domain():
    assert read("poisson", assume="y != 0").assume == ("y > 0",)


@pytest.mark.parametrize(
    ("text", "assume"),
    [
        ("-log(sigmoid(b-z) - sigmoid(a-z))", ["a < b"]),
        ("-log(exp(-a*exp(z)) - exp(-b*exp(z)))", ["0 <= a < b"]),
        ("-y*log(Phi(z)) - (n-y)*log(1-Phi(z))", ["0 <= y <= n"]),
        ("y*log(y/(n*sigmoid(z))) + (n-y)*log((n-y)/(n*sigmoid(-z)))", ["0 <= y <= n", "n > 0"]),
        ("(c-a)*exp(z) + b*z", ["a < b < c"]),
        ("(1-a-b)*z^2 + a*exp(z)", ["a >= 0", "a + b <= 1"]),
        ("y*(y-1)*z^2", [COUNTS]),
        ("(z-y)^2/(a-b)^2", ["a != b"]),
        ("((y^a - 1)/a - z)^2", ["y > 0", "a != 0"]),
    ],
)
def test_convexity_is_proved_from_the_assumptions(text, assume):
    found = decide(read(text, assume=assume))
    assert found.verdict == "convex"
    found.check()


@pytest.mark.parametrize(
    ("text", "assume"),
    [("(b-a)*z^2", "a < b"), ("y*(y-1)*z^2", COUNTS), ("z^2/(a-b)^2", "a != b")],
)
def test_a_proof_is_rejected_without_its_assumption(text, assume):
    found = decide(read(text, assume=assume))
    with pytest.raises(Rejected):
        replace(found, box=Box.around(read(text))).check()


@pytest.mark.parametrize(
    ("text", "assume"),
    [
        ("(a-b)*z^2", ["a < b < a + 1/1000"]),
        ("(2*y-7)^2*z^2 - 2*z^2", [COUNTS]),
        ("(a-2)*z^2", ["a != 0", "a != 1", "a != -1"]),
    ],
)
def test_a_counterexample_lies_inside(text, assume):
    found = decide(read(text, assume=assume))
    assert found.verdict == "not convex"
    assert read(text, assume=assume).assumed.admits(
        {"z": 0.0} | {s.name: float(x) for s, x in found.witness.values.items()}
    )


def test_a_counterexample_outside_a_relation_is_rejected():
    found = decide(read("(b-a)*z^2", assume="b < a"))
    with pytest.raises(Rejected, match="outside"):
        replace(found, box=Box.around(read("(b-a)*z^2", assume="a < b"))).check()


def test_a_function_is_not_followed_out_of_a_relation():
    """b (a - b/2) rises with b while b <= a, but b cannot start from 0 if also a <= 2 b."""
    box = Box.around(read("a*b*z", assume=["b >= 0", "b <= a <= 2*b"])).of(A * B)
    change, start = Sign(A - B, NONNEGATIVE, Rule.RANGE), Sign(sp.S.Zero, ZERO, Rule.RANGE)
    expr = A * B - B**2 / 2
    proof = Sign(expr, POSITIVE | ZERO, Rule.MONOTONE, (change, start), B, side=1)
    with pytest.raises(Rejected, match="monotone"):
        check_sign(proof, expr, box)


def test_cases_must_cover_every_whole_number():
    counts = Assumed.read(COUNTS).domains[Y]
    zero, past = Domain.of([Fraction(0)]), lambda x: Domain(Fraction(x))
    require_cover([zero, past("1/2")], counts)
    with pytest.raises(Rejected, match="no case holds 1"):
        require_cover([zero, past("3/2")], counts)


def test_the_oracle_s_points_lie_inside_and_reach_the_edges():
    points = draw(read(*INTERVAL), 500, seed=0)
    assert all(p["a"] < p["b"] for p in points)
    assert any(p["a"] and p["b"] == math.nextafter(p["a"], math.inf) for p in points)
    points = draw(read(*BINOMIAL), 500, seed=0)
    assert all(0 <= p["y"] <= p["n"] and p["y"].is_integer() for p in points)
    assert any(1 < p["y"] == p["n"] < 1e6 for p in points)
    powers = {p["a"] for p in draw(read(*BARRON), 1000, seed=0)}
    assert not powers & {0, 2}
    assert {math.nextafter(2, 0), math.nextafter(2, 3)} <= powers


def test_exact_points_and_typical_settings_lie_inside():
    formula = read("a*b*(z-y)^2", assume=[COUNTS, "y <= a < b < a + 1/100", "a != 2"])
    box = Box.around(formula)
    points = [*sampling.points_in(box), *(sampling.generic_point(box, i) for i in range(30))]
    assert len(points) > 60 and all(map(box.holds, points))
    rows = sampling.settings(box, 8)
    assert len(rows) > 1 and all(formula.assumed.admits({"z": 0.0} | row) for row in rows)


@pytest.fixture(scope="module")
def binomial():
    return lp.derive(*BINOMIAL)


def test_an_interval_s_likelihood_is_accurate_far_out():
    kernels = lp.derive(*INTERVAL).compile()
    right = 49.45867514538708, -1, 7.171635511327382e-22
    np.testing.assert_allclose(kernels.all(-50, a=-1, b=0), right, rtol=1e-14)
    with pytest.raises(ValueError, match=r"a = 1.0 and b = 1.0 are outside the domain: a < b"):
        kernels.value(0, a=1, b=[2, 1])


def test_barron_s_loss_is_accurate_beside_its_holes():
    kernels = lp.derive(*BARRON).compile()
    assert kernels.value(3, 1, a=5e-324, c=1) == pytest.approx(math.log(3), rel=1e-14)
    assert kernels.value(3, 1, a=math.nextafter(2, 3), c=1) == pytest.approx(2, rel=1e-13)
    with pytest.raises(ValueError, match="a != 0 and a != 2"):
        kernels.value(3, 1, a=2, c=1)


def test_tweedie_s_loss_compiles_for_every_other_power():
    d = lp.derive(*TWEEDIE)
    assert d.convexity.verdict == "not convex" and d.prediction == sp.exp(Z)
    assert d.compile().value(0, 3, p=3) == pytest.approx(3 / 2 - 1)
    assert d.compile().value(-1.3, 0.01, p=1e154) == -math.inf


def test_zero_log_zero_is_zero_on_the_edge_of_a_relation():
    kernels = lp.derive("z^2 + (n-y)*log(n-y)", assume="y <= n").compile()
    assert kernels.value(2, [3, 1], n=3) == pytest.approx([4, 4 + 2 * math.log(2)])


@pytest.mark.parametrize("rows", [3, 50_000])
@pytest.mark.parametrize(("last", "cause"), [(6, "y <= n"), (0.5, COUNTS)])
def test_both_the_module_and_the_runtime_refuse_a_row(binomial, rows, last, cause):
    kernels, y = binomial.compile(), np.append(np.full(rows, 5.0), last)
    for value in (kernels.value, kernels.module.value):
        assert np.isfinite(value(0, y[:-1], n=5)).all()
        with pytest.raises(ValueError, match=re.escape(cause)):
            value(0, y, n=5)


def test_a_binomial_is_fitted_and_predicts_its_mean(binomial):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    y = rng.binomial(10, expit(0.5 + X[:, 0]))
    model = lp.Regressor(binomial, loss_params={"n": 10}).fit(X, y)
    assert binomial.prediction == N * sigmoid(Z)
    assert (model.intercept_, *model.coef_) == pytest.approx((0.5, 1), abs=0.05)
    assert model.predict(X).mean() == pytest.approx(y.mean())
    with pytest.raises(LossproofError, match="y <= n"):
        lp.Regressor(binomial, loss_params={"n": 9}).fit(X, y)


def test_rows_of_all_and_of_none_are_seen_to_be_separated(binomial):
    X = np.linspace(-1, 1, 20)[:, None]
    with pytest.raises(lp.SeparationError):
        lp.Regressor(binomial, loss_params={"n": 7}, C=np.inf).fit(X, 7.0 * (X[:, 0] > 0))


@settings(derandomize=True, max_examples=40, database=None, deadline=None)
@given(
    y=testing.labels(BINOMIAL[0], let=BINOMIAL[1], assume=BINOMIAL[2]),
    parameters=testing.parameters(BINOMIAL[0], let=BINOMIAL[1], assume=BINOMIAL[2]),
)
def test_labels_and_parameters_drawn_apart_suit_each_other(y, parameters):
    assert y.is_integer() and 0 <= y <= parameters["n"]


def test_a_user_s_function_is_checked_only_inside(binomial):
    def gradient(z, y, n):
        assert np.all((y <= n) & (y % 1 == 0))
        return (n - y) * expit(z) - y * expit(-z)

    assert lp.check(binomial, gradient=gradient).ok
    with pytest.raises(LossproofError, match="a < b"):
        lp.check(INTERVAL[0], lambda z, a, b: z, assume="a < b", a=1, b=0)


def test_the_generated_tests_pass(binomial, tmp_path):
    (tmp_path / "loss.py").write_text(binomial.compile().source, "utf-8")
    (tmp_path / "test_loss.py").write_text(binomial._tests(), "utf-8")
    command = [sys.executable, "-m", "pytest", "-q", "-k", "reference or never_warn or training"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_hand_out_states_them(binomial):
    text = " ".join(str(binomial).split())
    assert "y ∈ {0, 1, 2, …}" in text and "y ≤ n" in text
    counts = whole_numbers(Y, binomial.understood.domains[Y])
    assert latex_math(counts) == r"y \in \{0, 1, 2, \ldots\}"


def test_an_undefined_formula_is_offered_the_relation_that_it_lacks():
    with pytest.raises(lp.AccuracyError, match="a < b"):
        lp.derive("z^2 - log(b - a)").compile()
