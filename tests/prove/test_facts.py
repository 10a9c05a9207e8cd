"""Each fact holds in any spelling, and fails if it fails anywhere, however far out."""

import pytest

from lossproof.facts import Facts
from lossproof.formula.reading import read
from lossproof.prove.facts.establish import establish
from lossproof.prove.facts.prediction import prediction

BINARY, SIGNS = "y in {0, 1}", "y in {-1, 1}"
CROSS_ENTROPY = "-(y*log({0}) + (1-y)*log(1-{0}))".format


def facts(loss, assume=None):
    formula = read(loss, assume=assume)
    return establish(formula, prediction(formula))


@pytest.mark.parametrize(
    ("loss", "assume"),
    [
        ("log(1+exp(-y*z)) + 5*y", SIGNS),
        ("max(z, 0) - z*y + log(1+exp(-abs(z)))", BINARY),
        (CROSS_ENTROPY("(1+tanh(z/2))/2"), BINARY),
        ("softplus(z) - y*z", "y in [0, 1]"),
    ],
)
def test_the_logistic_loss_in_any_spelling(loss, assume):
    found = facts(loss, assume)
    assert (found.family, found.link, found.factor) == ("Bernoulli", "logit", ((1, 1),))


@pytest.mark.parametrize(
    ("loss", "assume", "family", "factor", "shape"),
    [
        ("(exp(z)-y)^2/s^2", "s > 0", "normal", ((2, 1), ("s", -2)), ()),
        ("2*(y*log(y/z) - y + z)", ["y >= 0", "z > 0"], "Poisson", ((2, 1),), ()),
        ("y*z - log(z)", ["y > 0", "z > 0"], "gamma", ((1, 1),), ()),
        ("y*z/2 - sqrt(z)", ["y > 0", "z > 0"], "inverse Gaussian", ((1, 1),), ()),
        (
            "(y+1/a)*log(1+a*exp(z)) - y*z",
            ["y >= 0", "a > 0"],
            "negative binomial",
            ((1, 1),),
            ((1, 1), ("a", -1)),
        ),
        (CROSS_ENTROPY("exp(-exp(-z))"), BINARY, "Bernoulli", ((1, 1),), ()),
        ("huber", "delta >= 50", None, (), ()),
        ("min(log(1+exp(-y*z)), 700)", SIGNS, None, (), ()),
        ("exp(z) - y*z + 1e-30*z^2", "y >= 0", None, (), ()),
        ("9*y*softplus(-z) + (1-y)*softplus(z)", BINARY, None, (), ()),
        ("10*softplus(z) - y*z", "y in [0, 10]", None, (), ()),
        ("(z-y)^2", BINARY, None, (), ()),
    ],
)
def test_likelihoods(loss, assume, family, factor, shape):
    found = facts(loss, assume)
    assert (found.family, found.factor, found.shape) == (family, factor, shape)


@pytest.mark.parametrize(
    ("loss", "assume", "link", "depends_on"),
    [
        ("where(y > z, 0.9, 0.1)*(y-z)^2 + y", None, "identity", "z - y"),
        ("(z-y)^2*where(y > 1e6, 2, 1)", None, "identity", None),
        ("(log1p(z)-log1p(y))^2", ["y >= 0", "z > -1"], "identity", None),
        ("(z-y-1)^2", None, None, "z - y"),
        ("abs(z-log(y))", "y > 0", "log", "y / exp(z)"),
        ("2*exp(z/2) + 2*y*exp(-z/2)", "y >= 0", "log", None),
    ],
)
def test_links_and_residuals(loss, assume, link, depends_on):
    found = facts(loss, assume)
    assert (found.link, found.depends_on) == (link, depends_on)


@pytest.mark.parametrize(
    ("loss", "assume", "directions"),
    [
        ("exp(z) - y*z + 1e9", "y >= 0", {0: -1}),
        ("10*softplus(z) - y*z", "y in [0, 10]", {0: -1, 10: 1}),
        (CROSS_ENTROPY("1/(1+e^z)"), BINARY, {0: 1, 1: -1}),
        (CROSS_ENTROPY("e^z"), [BINARY, "z < 0"], {0: -1}),
        ("max(0, 1e30 - y*z)", SIGNS, {}),
        ("exp(-y*z) + 1e-200*z^2", SIGNS, {}),
    ],
)
def test_labels_whose_loss_falls_for_ever(loss, assume, directions):
    assert facts(loss, assume).escapes == tuple((y, y, way) for y, way in directions.items())


@pytest.mark.parametrize(
    ("loss", "assume", "expected"),
    [
        ("max(0, 1-y*z)", None, ((-1, 1), True, 0, False)),
        ("softplus(z) - y*z", None, ((0, 1), True, 0, True)),
        ("softplus(1e-20*z) - 1e-20*y*z", None, ((0, 1), True, 0, True)),
        ("9*y*max(0, 1-z) + (1-y)*max(0, 1+z)", BINARY, ((), True, 0, False)),
        ("(2*atan(y*z)-1)^2", SIGNS, ((), True, 0, False)),
        ("(z-y)^2", "y in {1, 5}", ((), True, 3, False)),
        (CROSS_ENTROPY("1/(1+e^z)"), BINARY, ((), False, 0, True)),
        ("-" + CROSS_ENTROPY("sigmoid(z)"), BINARY, ((), None, None, False)),
        ("(z^2-y)^2", BINARY, ((), None, None, False)),
    ],
)
def test_labels_orientation_and_boundary(loss, assume, expected):
    found = facts(loss, assume)
    assert (found.implied, found.rising, found.boundary, found.has_probabilities) == expected


def test_no_fact_takes_a_further_label_for_a_parameter():
    def of(loss, assume, labels):
        formula = read(loss, assume=assume, labels=labels)
        return establish(formula, prediction(formula))

    weighted = ("n*(exp(z) - y*z)", ["y >= 0", "n > 0"])
    assert of(*weighted, ["y"]).family == "Poisson"
    assert (of(*weighted, ["y", "n"]).family, of(*weighted, ["y", "n"]).link) == (None, "log")
    trials = ("n*softplus(z) - y*z", ["0 <= y <= n", "n > 0"])
    assert of(*trials, ["y"]).edge_escapes
    assert not of(*trials, ["y", "n"]).edge_escapes
    assert of("n*(z-y)^2", "n > 0", ["y", "n"]).depends_on is None


def test_several_scores_have_a_link_and_no_family():
    formula = read("log(s) + (y-z)^2/(2*s^2)", assume="s > 0", scores=["z", "s"])
    assert establish(formula, prediction(formula)) == Facts("mean", "identity")
