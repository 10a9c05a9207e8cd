"""Fits from a density. SciPy's distributions and statsmodels are the reference."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from typer.testing import CliRunner

import lossproof as lp
from lossproof.cli.app import app
from lossproof.train.errors import InferenceError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2))
ONES = sm.add_constant(X)
Z = ONES @ [0.5, 0.6, -0.3]
MU, COUNTS = {"mu": "exp(z)"}, "y in {0, 1, 2, ...}"
BERNOULLI = {"let": {"p": "sigmoid(z)"}, "assume": "y in {0, 1}", "density": True}
DENSITIES = {  # the formula, its definitions, its assumptions, the value of a, and the truth
    "normal": ("phi((y-z)/a)/a", None, "a > 0", 2, lambda z: stats.norm(z, 2)),
    "Cauchy": ("a/(pi*(a^2+(y-z)^2))", None, "a > 0", 2, lambda z: stats.cauchy(z, 2)),
    "binomial": (
        r"\binom{a}{y} p^y (1-p)^{a-y}",
        {"p": "sigmoid(z)"},
        [COUNTS, "0 <= y <= a"],
        400,
        lambda z: stats.binom(400, special.expit(z)),
    ),
    "gamma": (
        "(a/mu)^a y^(a-1) e^(-a y/mu)/Γ(a)",
        MU,
        ["y > 0", "a > 0"],
        3,
        lambda z: stats.gamma(3, scale=np.exp(z) / 3),
    ),
    "Laplace": ("exp(-abs(y-z)/a)/(2*a)", None, "a > 0", 2, lambda z: stats.laplace(z, 2)),
}


def fitted(name):
    formula, let, assume, a, truth = DENSITIES[name]
    y = truth(Z).rvs(random_state=1)
    model = lp.Regressor(formula, np.inf, let=let, assume=assume, loss_params={"a": a})
    return model.set_params(density=True).fit(X, y), y


@pytest.mark.parametrize("name", DENSITIES)
def test_the_fit_is_the_most_likely_and_reports_its_likelihood(name):
    model, y = fitted(name)

    def log_likelihood(w):
        truth = DENSITIES[name][-1](ONES @ w)
        return (getattr(truth, "logpdf", None) or truth.logpmf)(y).sum()

    w = np.r_[model.intercept_, model.coef_]
    best = optimize.minimize(lambda v: -log_likelihood(v), w, method="Nelder-Mead")
    assert log_likelihood(w) == pytest.approx(-best.fun, abs=1e-6)
    assert model.log_likelihood(X, y) == pytest.approx(log_likelihood(w), rel=1e-12)
    assert model.summary(X, y).attrs["log_likelihood"] == model.log_likelihood(X, y)


def test_a_stated_scale_is_not_estimated_again():
    model, y = fitted("normal")
    table = model.summary(X, y)
    assert_allclose(table.std_error, 2 * np.sqrt(np.diag(np.linalg.inv(ONES.T @ ONES))))
    assert table.attrs["errors"] == "observed"
    assert model.summary(X, y, errors="expected").std_error.tolist() == pytest.approx(
        table.std_error.tolist()
    )


def test_a_density_of_no_known_family_has_robust_errors_and_observed_ones_on_request():
    model, y = fitted("Cauchy")
    assert model.summary(X, y).attrs["errors"] == "robust"
    squares = (y - model.predict(X)) ** 2
    hessian = ONES.T * (2 * (4 - squares) / (4 + squares) ** 2) @ ONES
    errors = model.summary(X, y, errors="observed").std_error
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(hessian))), rtol=1e-6)
    with pytest.raises(InferenceError, match="no expected standard errors"):
        model.summary(X, y, errors="expected")


def test_a_classifier_and_an_objective_take_a_density():
    y = np.random.default_rng(1).logistic(size=len(Z)) < Z
    model = pickle.loads(pickle.dumps(lp.Classifier("p^y*(1-p)^(1-y)", **BERNOULLI).fit(X, y)))
    assert_allclose(model.predict_proba(X), lp.Classifier().fit(X, y).predict_proba(X), rtol=1e-6)
    slope, _ = lp.objective("p^y*(1-p)^(1-y)", floor=False, **BERNOULLI)(1.0 * y, Z)
    assert_allclose(slope, special.expit(Z) - y, rtol=1e-6)


def test_the_model_file_remembers_that_its_formula_is_a_density(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, y = fitted("Cauchy")
    pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "t": y}).to_csv("data.csv", index=False)
    options = "--target t --assume a>0 --set a=2 --density --json --out model.json"
    words = ["fit", "data.csv", "--loss", DENSITIES["Cauchy"][0], *options.split()]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert json.loads(result.stdout)["aic"] == pytest.approx(6 - 2 * model.log_likelihood(X, y))
    assert "contradict" not in result.stderr
    CliRunner().invoke(app, ["predict", "model.json", "data.csv", "--out", "new.csv"])
    assert_allclose(pd.read_csv("new.csv").prediction, model.predict(X), rtol=1e-6)
