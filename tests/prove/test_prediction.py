import pytest
import sympy as sp

from lossproof.formula.functions import elementary
from lossproof.formula.parse import parse, symbol
from lossproof.formula.reading import read
from lossproof.prove.facts.prediction import derived, prediction

Z, Y = symbol("z"), symbol("y")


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
        ("(z-y)^2", ["y in {1, 5}"], "z"),
        ("abs(tau-where(y<z, 1, 0))*(y-z)^2", ["0 < tau < 1"], "z"),
        ("log(1+((z-y)/c)^2)", ["c > 0"], "z"),
        ("1-exp(-((z-y)/c)^2)", ["c > 0"], "z"),
        ("max(0, abs(z-y)-eps)", ["eps >= 0"], "z"),
        ("abs(z-y)^q", ["q > 0"], "z"),
        ("exp(a*(z-y)) - a*(z-y) - 1", None, "z"),
        ("(log1p(z)-log1p(y))^2", ["y >= 0", "z > -1"], "z"),
        ("y/z - log(y/z) - 1", ["y > 0", "z > 0"], "z"),
        ("(y-exp(z))^2/(y*exp(2*z))", ["y > 0"], "exp(z)"),
        ("softplus(z) - y*log(softplus(z))", ["y >= 0"], "softplus(z)"),
        ("(z^2-y)^2", None, "z^2"),
        ("max(z, 0) - z*y + log(1+exp(-abs(z)))", ["y in [0, 1]"], "sigmoid(z)"),
        ("(z-where(y<100, y, 50+y/2))^2", None, "where(z < 100, z, 2*z-100)"),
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


@pytest.mark.parametrize(
    ("loss", "assume"),
    [
        ("where(y>0, (y-z)^2/2, -log(Phi(-z)))", "y >= 0"),  # no score is best for y = 0
        ("(z-min(y, 1e6))^2", None),  # z is right up to a million only
        ("min((z-y)^2, (z-y-1e6)^2 - 1) + where(y > 1e3, z, 0)", None),
        ("(z-y)^2 - 1e-30*(z-y)^4", None),  # a minimum, but only a local one
        ("(z-sqrt(y))^2", "y >= 0"),  # a negative score is best for no label
        ("z + y^2*exp(-2*z)/2", None),  # y or -y
        ("max(0, 1-y*z)", "y in {-1, 1}"),
        ("sigmoid(-y*z)", "y in {-1, 1}"),
        ("min(log(1+exp(-y*z)), 70)", "y in {-1, 1}"),
    ],
)
def test_none_where_it_fails_on_any_part_of_the_domain(loss, assume):
    assert prediction(read(loss, assume=assume)) is None


@pytest.mark.parametrize(
    ("loss", "assume", "kind"),
    [
        ("(z-y)^2", "y in {1, 5}", "mean"),
        ("where(y>0, y*log(y/exp(z)), 0) - y + exp(z)", "y >= 0", "mean"),
        ("(y-z)^2/2 + log(Phi(z))", "y > 0", "mean"),
        ("focal", "y in [0, 1]", "mean"),
        ("-where(y==0, log((1+exp(-exp(z)))/2), y*z - exp(z))", "y >= 0", "best label"),
        ("where(abs(z-y) < 1e9, (z-y)^2, 2e9*abs(z-y) - 1e18)", None, "best label"),
        ("(z-log(y))^2", "y > 0", "best label"),
        ("max(0, -y*z)", "y in {-1, 1}", "best label"),
        ("where(y*z >= -1, max(0, 1-y*z)^2, -4*y*z)", "y in {-1, 1}", "probability"),
    ],
)
def test_it_is_called_a_mean_or_a_probability_only_where_it_is_one(loss, assume, kind):
    assert derived(read(loss, assume=assume)).kind == kind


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


@pytest.mark.parametrize(
    ("loss", "assume", "expected"),
    [
        ("u + (y-z)^2/(2*exp(2*u))", None, ("z", "mean")),
        ("(u*y-z)^2/2 - log(u)", "u > 0", ("z/u", "mean")),
        ("(y+exp(u))*log(exp(u)+exp(z)) - y*z - u*exp(u)", "y >= 0", ("exp(z)", "mean")),
        ("u + abs(y-z)*exp(-u)", None, ("z", "best label")),
        ("-log(exp(-(y-z)^2) + exp(-(y-u)^2))", None, None),
        ("-where(y == 0, log(exp(u) + exp(-exp(z))), y*z - exp(z)) + softplus(u)", "y >= 0", None),
    ],
)
def test_the_first_of_several_scores_predicts_only_for_the_whole(loss, assume, expected):
    found = derived(read(loss, assume=assume, scores=["z", "u"]))
    assert found == (expected and (parse(expected[0]), expected[1]))


@pytest.mark.parametrize(
    ("loss", "assume", "expected"),
    [
        ("d*(y-z)^2", "d > 0", ("z", "mean")),
        ("d*(y-z)^2", "d in {0, 1}", ("z", "best label")),
        ("d*exp(z) - y*z", ["y >= 0", "d > 0"], None),
        ("y*exp(-z) + d*z", ["y > 0", "d in {0, 1}"], None),
    ],
)
def test_a_prediction_holds_no_further_label(loss, assume, expected):
    found = derived(read(loss, assume=assume, labels=["y", "d"]))
    assert found == (expected and (parse(expected[0]), expected[1]))
