"""Losses of several scores or labels, and over classes."""

import numpy as np
import pytest
from scipy.special import softmax

import lossproof as lp
from lossproof.checking.findings import Slip

NORMAL = {"loss": "u + (y-mu)^2/(2*s^2)", "let": {"s": "exp(u)"}, "scores": ["mu", "u"]}
LAPLACE = {"loss": "u + abs(y-mu)*exp(-u)", "scores": ["mu", "u"]}
SURVIVAL = {"loss": "t*exp(-z) + d*z", "labels": ["t", "d"], "assume": ["t > 0", "d in {0, 1}"]}
OF_P = {"let": {"p": "softmax(z)"}}
SMOOTHED = {"loss": "-sum(((1-a)*y + a/K)*log(p))", "assume": "0 < a < 1", **OF_P}
SOFT = {"loss": "-sum(y*log(p))", "assume": "y in [0, 1]", **OF_P}
SLOPES = ["(mu-y)/s^2", "1 - (y-mu)^2/s^2"]
MIXED = "2*(y-mu)/s^2"


def gradient(z, y):
    r, w = y - z[:, 0], np.exp(-2 * z[:, 1])
    return np.stack([-r * w, 1 - r * r * w], 1)


def hessian(z, y):
    r, w = y - z[:, 0], np.exp(-2 * z[:, 1])
    return np.stack([w, 2 * r * w, 2 * r * w, 2 * r * r * w], 1).reshape(-1, 2, 2)


def diagonal(z, y):
    return hessian(z, y).diagonal(axis1=1, axis2=2)


def in_sigma(z, y):
    return gradient(z, y) / np.exp(z * [0, 1])


@pytest.mark.parametrize(
    "arguments",
    [
        NORMAL | {"gradient": gradient, "hessian": hessian},
        NORMAL | {"value": lambda u, mu, y: u + ((y - mu) * np.exp(-u)) ** 2 / 2},
        NORMAL | {"objective": lambda y, z: (gradient(z, y), diagonal(z, y))},
        NORMAL | {"gradient": SLOPES, "hessian": f"[[1/s^2, {MIXED}], [{MIXED}, 2(y-mu)^2/s^2]]"},
        LAPLACE | {"hessian": [[0, m := "sign(y-mu)*e^(-u)"], [m, "abs(y-mu)*e^(-u)"]]},
        SURVIVAL | {"gradient": lambda z, y: y[:, 1] - y[:, 0] * np.exp(-z), "hessian": "t*e^(-z)"},
        SMOOTHED | {"gradient": "p - (1-a)*y - a/K", "hessian": "p*(1-p)"},
        SOFT | {"gradient": lambda z, y: softmax(z, 1) - y, "value": "sum(y*(logsumexp(z) - z))"},
        {"loss": "sum((p-y)^2)", "gradient": "2*p*(p - y - sum(p*(p-y)))", **OF_P},
    ],
)
def test_what_is_right_passes(arguments):
    report = lp.check(**arguments)
    assert report.ok, str(report)


def test_the_derived_matrices_are_proved():
    d = lp.derive(**LAPLACE)
    report = lp.check(d, d.formula, d.gradient, d.hessian)
    assert [found.status for found in report.findings.values()] == ["proved"] * 3


@pytest.mark.parametrize(
    ("slip", "entries", "given"),
    [
        (Slip.DIAGONAL, "mu u, u mu", {"hessian": diagonal}),
        (Slip.DIAGONAL, "mu u, u mu", {"hessian": [["1/s^2", 0], [0, "2*(y-mu)^2/s^2"]]}),
        (Slip.TERM, "u mu", {"hessian": lambda z, y: np.triu(hessian(z, y))}),
        (Slip.COLUMNS, "mu, u", {"gradient": lambda z, y: gradient(z, y)[:, ::-1]}),
        (Slip.COLUMNS, "mu, u", {"gradient": lambda z, y: gradient(z[:, ::-1], y)[:, ::-1]}),
        (Slip.COLUMNS, "mu, u", {"gradient": SLOPES[::-1]}),
        (Slip.IN_SCALE, "u", {"gradient": in_sigma}),
        (Slip.IN_SCALE, "u", {"gradient": [SLOPES[0], "1/s - (y-mu)^2/s^3"]}),
        (Slip.SHAPE, "", {"gradient": lambda z, y: gradient(z, y).T}),
    ],
)
def test_a_slip_is_named_with_its_entries(slip, entries, given):
    (found,) = lp.check(**NORMAL, **given).findings.values()
    assert not found.ok and slip in found.slips, str(found)
    assert ", ".join(map(" ".join, found.entries)) == entries


def test_a_flag_that_is_the_wrong_way_round_is_named():
    report = lp.check(**SURVIVAL, gradient=lambda z, t, d: 1 - d - t * np.exp(-z))
    assert "the two values of d change places" in str(report)


def test_a_claim_that_holds_for_three_classes_alone_is_refuted():
    found = lp.check(**SMOOTHED, gradient="p - (1-a)*y - a/3")["gradient"]
    assert found.status == "refuted" and "K = 2" in str(found)
    assert found.formula == "p - y*(1 - a) - a/K, with p = softmax(z)"


def test_a_slip_over_classes_is_named_for_one_class():
    found = lp.check("softmax", gradient=lambda z, y: softmax(z, 1))["gradient"]
    assert "It lacks the term -y." in found.notes
    assert found.formula == "p - y, with p = softmax(z)"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"gradient": SLOPES[0]}, r"a list, \[dL/dmu, dL/du\]"),
        ({"hessian": [SLOPES, SLOPES[:1]]}, "hessian as a list"),
        ({"value": SLOPES}, "one formula"),
        ({"gradient": [gradient, gradient]}, "holds formulas"),
        ({"gradient": lambda z: z}, r"must take \(scores, y\)"),
    ],
)
def test_bad_input_is_explained(given, message):
    with pytest.raises(lp.LossproofError, match=message):
        lp.check(**NORMAL, **given)


def test_a_forgotten_scale_is_named():
    def gradient(mu, u, y):
        r = (y - mu) * np.exp(-u)
        return np.stack([-2 * r / (1 + r * r), 1 - 2 * r * r / (1 + r * r)], axis=1)

    cauchy = {"loss": "u + log(1 + ((y-mu)/s)^2)", "let": {"s": "exp(u)"}, "scores": ["mu", "u"]}
    found = lp.check(**cauchy, gradient=gradient)["gradient"]
    assert found.notes == ("It lacks the factor 1/s, with s = exp(u).",)
