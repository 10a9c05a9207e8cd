import mpmath
import numpy as np
import pytest
import sympy as sp

import lossproof as lp
from lossproof.calculus.density import expanded
from lossproof.calculus.lift import Lift
from lossproof.calculus.steps import Calculus
from lossproof.formula.reading import read
from lossproof.prove.information import information, total
from lossproof.render.prose import cost, likelihood
from lossproof.render.terminal import terminal

BINARY, MU, P = "y in {0, 1}", {"mu": "exp(z)"}, {"p": "sigmoid(z)"}
BERNOULLI = "p^y*(1-p)^(1-y)"
POSITIVE, REALS = (0, 1, mpmath.inf), (-mpmath.inf, 0.3, mpmath.inf)
DENSITIES = {  # each with its labels, or the marks of its integral
    "logit": ((BERNOULLI, P, BINARY), range(2)),
    "probit": ((BERNOULLI, {"p": "Phi(z)"}, BINARY), range(2)),
    "cases": (("where(y == 1, p, 1-p)", {"p": "1-exp(-exp(z))"}, BINARY), range(2)),
    "geometric": (("p*(1-p)^y", P, "y >= 0"), range(60)),
    "Laplace": (("exp(-abs(y-z)/b)/(2*b)", None, "b > 0"), REALS),
    "Cauchy": (("1/(pi*s*(1+((y-z)/s)^2))", None, "s > 0"), REALS),
    "logistic": (("exp(-u)/(s*(1+exp(-u))^2)", {"u": "(y-z)/s"}, "s > 0"), REALS),
    "t": (("6*sqrt(3)/(pi*(3+(y-z)^2)^2)",), REALS),
    "exponential": (("exp(-y/z)/z", None, ["y >= 0", "z > 0"]), POSITIVE),
    "Weibull": (("2*y/mu^2*exp(-(y/mu)^2)", MU, "y > 0"), POSITIVE),
}


def information_in(calculus):
    (found,) = information(calculus).values()
    return found.value


def calculus_of(*density):
    return Calculus(expanded(read(*density, density=True)))


def printed(*density):
    return " ".join(terminal("", likelihood.scoring(calculus_of(*density))).split())


@pytest.mark.parametrize("name", DENSITIES)
def test_the_information_is_the_variance_of_the_slope(name, small_model):
    density, labels = DENSITIES[name]
    calculus = calculus_of(*density)
    model, score = small_model(Lift(calculus), [], ()), 0.3
    chance, slope = map(model.function, (calculus.formula.density, calculus.public(1)))

    def term(y):
        return chance(score, y) * slope(score, y) ** 2

    true = sum(map(term, labels)) if isinstance(labels, range) else mpmath.quad(term, labels)
    found = model.function(information_in(calculus))(score, 0)
    assert float(found) == pytest.approx(float(true), rel=1e-9)


@pytest.mark.parametrize("name", ["logit", "probit", "geometric", "Cauchy"])
def test_the_reweighted_fit_is_a_step_of_fisher_scoring(name, small_model):
    calculus = calculus_of(*DENSITIES[name][0])
    sections = [*cost.sections(calculus), *likelihood.scoring(calculus)]
    model = small_model(Lift(calculus), sections, labels=(0, 1, 1, 0))
    X, weights = model.X, model.rows(information_in(calculus))
    score = -len(X) * model.slopes(0)[0]
    shown = {start.name: form for start, form in model.shown.items() if start.is_Matrix}
    assert model.value(shown["U"]) == pytest.approx(score)
    step = np.linalg.solve(X.T @ (weights * X), score)
    assert model.value(shown["w_new"]) == pytest.approx(model.WEIGHTS + step)


def test_logistic_regression_reads_as_in_a_course():
    d = lp.derive(BERNOULLI, P, BINARY, density=True)
    calculus = Calculus(d.understood)
    text = terminal("", [likelihood.section(calculus), *likelihood.scoring(calculus)])
    lines = (
        "= Πᵢ pᵢ^yᵢ · (1 − pᵢ)^(1 − yᵢ)",
        "= Σᵢ (yᵢ log(pᵢ) + (1 − yᵢ) log(1 − pᵢ))",
        "J = −log(L)/m",
        "= Xᵀ(y − p)",
        "proved to add up to 1",
        "W = diag(p(1 − p))",
        "= zᵢ + (yᵢ − pᵢ)/(pᵢ(1 − pᵢ))",
        "= (Xᵀ W X)⁻¹ Xᵀ W t",
    )
    places = [text.index(line) for line in lines]
    assert places == sorted(places)


def test_what_is_not_proved_is_called_an_assumption():
    assert "Assume, as is not proved here" in printed(*DENSITIES["geometric"][0])


def test_without_an_exact_mean_the_information_is_the_observed_one():
    inflated = "where(y == 0, a + (1-a)*(1-p), (1-a)*(1-p)*p^y)", P, ["y >= 0", "0 < a < 1"]
    text = printed(*inflated)
    assert "no exact form of it was found" in text
    assert "Newton's step leads uphill, to w_new = w + (Xᵀ D X)⁻¹ U" in text


@pytest.mark.parametrize("density", [("exp(y*z)", None, BINARY), ("exp(-y*mu)", MU, "y > 0")])
def test_a_formula_that_cannot_add_up_to_one_has_no_fisher_information(density):
    assert total(calculus_of(*density)) == "refuted"
    assert "does not add up to 1" in printed(*density)


def test_a_kink_is_not_passed_over():
    found = information(calculus_of("exp(-abs(y-z) - (y-z)^2)"))
    assert not found  # the Hessian is 2 on both sides, but that is not its mean
    assert information_in(calculus_of("exp(-abs(y-z))/2")) == sp.S.One
