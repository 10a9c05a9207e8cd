import pytest
import sympy as sp

from lossproof.formula.atoms import elementary
from lossproof.formula.parse import parse, symbol
from lossproof.formula.reading import Y, Z, read
from lossproof.prove.facts.prediction import prediction


@pytest.mark.parametrize(
    ("loss", "assume", "expected"),
    [
        ("logistic", None, "sigmoid(z)"),
        ("squared_sigmoid", None, "sigmoid(z)"),
        ("probit", None, "Phi(z)"),
        ("cloglog", None, "1-exp(-exp(z))"),
        ("exponential", None, "sigmoid(2*z)"),
        *((name, None, "exp(z)") for name in ("poisson", "gamma", "negative_binomial")),
        *((name, None, "z") for name in ("squared", "huber", "pseudo_huber", "log_cosh")),
        ("logistic", ["y in [0, 1]"], "sigmoid(z)"),
        ("log(1+exp(-y*z))", ["y in {-1, 1}"], "sigmoid(z)"),
        ("max(tau*(y-z), (tau-1)*(y-z))", ["0 < tau < 1"], "z"),
        ("where(abs(z-y) < 1, 1-(1-(z-y)^2)^3, 1)", None, "z"),
        ("(z-y-1)^2", None, "z-1"),
        ("abs(log(y)-z)", ["y > 0"], "exp(z)"),
        ("z + y^2*exp(-2*z)/2", ["y > 0"], "exp(z)"),
        ("(y/exp(z))^k + k*z", ["y > 0", "k > 0"], "exp(z)"),
        ("exp((2-r)*z)/(2-r) - y*exp((1-r)*z)/(1-r)", ["y >= 0", "1 < r < 2"], "exp(z)"),
        ("abs(z-y)/y", ["y > 0"], "z"),
        ("y*exp(z) - d*z", ["y > 0"], "d*exp(-z)"),
        ("(y^2-z)^2", ["y <= 0", "z > 0"], "-sqrt(z)"),
        ("(softplus(y)-z)^2", ["z > 0"], "log(exp(z)-1)"),
        ("-log(Phi(y+1/2-z) - Phi(y-1/2-z))", None, "z"),
        ("min((z-y-5)^2, 1)", None, "z-5"),
        ("(z-y)^2", ["y in [1000, 1001]"], "z"),
    ],
)
def test_known_predictions(loss, assume, expected):
    assert prediction(read(loss, assume=assume)) == parse(expected)


@pytest.mark.parametrize("loss", ["sigmoid", "z^2 + y", "-(z-y)^2", "y*z"])
def test_none_where_no_label_makes_the_score_best(loss):
    assert prediction(read(loss)) is None


@pytest.mark.parametrize("loss", ["-(z-y)^2", "y*log(sigmoid(z)) + (1-y)*log(1-sigmoid(z))"])
def test_no_probability_where_the_stationary_score_is_the_worst(loss):
    assert prediction(read(loss, assume=["y in {0, 1}"])) is None


def test_focal_probability_makes_the_expected_loss_stationary():
    formula, at = read("focal"), {Z: sp.Rational(7, 10), symbol("gamma"): 2}
    q = elementary(prediction(formula)).subs(at)
    slope = elementary(formula.expr).diff(Z).subs(at)
    assert abs(sp.N(q * slope.subs(Y, 1) + (1 - q) * slope.subs(Y, 0))) < 1e-30
    assert 0.5 < sp.N(q) < 1


def test_squared_hinge_predicts_a_clipped_line():
    q = prediction(read("max(0, 1-y*z)^2", assume=["y in {-1, 1}"]))
    assert [q.subs(Z, z) for z in (-3, -1, 0, sp.S.Half, 1, 3)] == [
        0,
        0,
        sp.S.Half,
        sp.S(3) / 4,
        1,
        1,
    ]
