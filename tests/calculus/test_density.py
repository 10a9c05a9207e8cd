"""A density is read as minus its logarithm. SciPy's distributions are the reference."""

import math

import pytest
import sympy as sp
from scipy import special, stats

import lossproof as lp
from lossproof.calculus.density import expanded, log_dropped
from lossproof.errors import FormulaError
from lossproof.formula.functions import elementary
from lossproof.formula.reading import read
from lossproof.render.terminal import terminal

Z, A = 0.3, 0.75  # the score, and each parameter
MEAN, CHANCE = math.exp(Z), special.expit(Z)
MU, P = {"mu": "exp(z)"}, {"p": "sigmoid(z)"}
BOTH_POSITIVE, COUNTS = ["y > 0", "a > 0"], "y in {0, 1, 2, ...}"
POISSON = "mu^y e^(-mu) / y!"
DENSITIES = {
    "Bernoulli": ("p^y*(1-p)^(1-y)", P, "y in {0, 1}", stats.bernoulli(CHANCE)),
    "cases": ("where(y == 1, p, 1-p)", P, "y in {0, 1}", stats.bernoulli(CHANCE)),
    "binomial": (r"\binom{3}{y} p^y (1-p)^{3-y}", P, "y in {0, 1, 2, 3}", stats.binom(3, CHANCE)),
    "Poisson": (POISSON, MU, COUNTS, stats.poisson(MEAN)),
    "canonical": ("exp(y z - e^z - lgamma(y+1))", None, COUNTS, stats.poisson(MEAN)),
    "negative binomial": (
        "c (a/(a+mu))^a (mu/(a+mu))^y",
        MU | {"c": "Γ(y+a)/(Γ(a) y!)"},
        [COUNTS, "a > 0"],
        stats.nbinom(A, A / (A + MEAN)),
    ),
    "gamma": ("y^(a-1) e^(-y/mu)/(Γ(a) mu^a)", MU, BOTH_POSITIVE, stats.gamma(A, scale=MEAN)),
    "shape": ("y^(mu-1) e^(-y)/Γ(mu)", MU, "y > 0", stats.gamma(MEAN)),
    "ratio": ("y^(mu-1) (1+y)^(-mu-a)/B(mu, a)", MU, BOTH_POSITIVE, stats.betaprime(MEAN, A)),
    "t": ("Γ((a+1)/2)/(Γ(a/2) sqrt(a π)) (1+(y-z)^2/a)^(-(a+1)/2)", None, "a > 0", stats.t(A, Z)),
    "geometric": ("p*(1-p)^(y-1)", P, "y >= 1", stats.geom(CHANCE)),
    "normal": ("exp(-(y-z)^2/(2*a^2))/sqrt(2*pi*a^2)", None, None, stats.norm(Z, A)),
    "phi": ("phi((y-z)/a)/a", None, "a > 0", stats.norm(Z, A)),
    "log-normal": ("phi((log(y)-z)/a)/(y*a)", None, BOTH_POSITIVE, stats.lognorm(A, scale=MEAN)),
    "Laplace": ("exp(-abs(y-z)/a)/(2*a)", None, "a > 0", stats.laplace(Z, A)),
    "Cauchy": ("1/(pi*a*(1+((y-z)/a)^2))", None, "a > 0", stats.cauchy(Z, A)),
    "logistic": ("e^(-u)/(a*(1+e^(-u))^2)", {"u": "(y-z)/a"}, "a > 0", stats.logistic(Z, A)),
    "exponential": ("where(y >= 0, exp(-y/mu)/mu, 0)", MU, "y >= 0", stats.expon(0, MEAN)),
    "inverse Gaussian": (
        "sqrt(a/(2*pi*y^3))*exp(-a*(y-mu)^2/(2*mu^2*y))",
        MU,
        BOTH_POSITIVE,
        stats.invgauss(MEAN / A, scale=A),
    ),
    "Weibull": (
        "h*S",
        MU | {"h": "a/mu*(y/mu)^(a-1)", "S": "exp(-(y/mu)^a)"},
        BOTH_POSITIVE,
        stats.weibull_min(A, scale=MEAN),
    ),
}


def loss_of(*density):
    return expanded(read(*density, density=True))


def at(expr, formula, y):
    values = dict.fromkeys(formula.parameters, A) | {formula.score: Z, formula.label: y}
    return float(elementary(expr).subs(values))


@pytest.mark.parametrize("name", DENSITIES)
def test_the_loss_is_the_negative_log_likelihood(name):
    *density, truth = DENSITIES[name]
    formula = loss_of(*density)
    log_density = getattr(truth, "logpdf", None) or truth.logpmf
    for y in formula.label_values or (1, 3):
        assert at(formula.expr - log_dropped(formula), formula, y) == pytest.approx(
            -log_density(float(y)), rel=1e-13
        )
    assert all(log.is_number or not log.args[0].is_Mul for log in formula.written.atoms(sp.log))


@pytest.mark.parametrize(
    ("name", "loss"),
    {
        "Bernoulli": "-y*log(p) - (1 - y)*log(1 - p)",
        "Poisson": "mu - y*log(mu)",
        "negative binomial": "-a*log(a) - y*log(mu) + (a + y)*log(a + mu)",
        "phi": "log(a) + log(2*pi)/2 + (y - z)**2/(2*a**2)",
        "exponential": "log(mu) + y/mu",
        "Weibull": "a*log(mu) + (y/mu)**a - (a - 1)*log(y) - log(a)",
    }.items(),
)
def test_the_loss_is_the_textbook_s(name, loss):
    assert str(loss_of(*DENSITIES[name][:3]).written) == loss


@pytest.mark.parametrize(
    ("density", "share"),
    [
        (f"where(y == 0, a + (1-a) e^(-mu), (1-a) {POISSON})", lambda y: y == 0),
        (f"a (y == 0) + (1-a) {POISSON}", lambda y: y == 0),
        (f"a 2^y e^(-2)/y! + (1-a) {POISSON}", stats.poisson(2).pmf),
    ],
)
def test_a_mixture_loses_only_the_factor_that_its_terms_share(density, share):
    formula = loss_of(density, MU, [COUNTS, "0 < a < 1"])
    for y in (0, 1, 4):
        true = A * share(y) + (1 - A) * stats.poisson(MEAN).pmf(y)
        assert at(log_dropped(formula) - formula.expr, formula, y) == pytest.approx(math.log(true))


def test_the_derivation_says_what_was_dropped():
    sections = lp.derive(POISSON, MU, COUNTS, density=True).calculus()
    assert "The factor 1/y! is dropped" in terminal("", sections)


def test_a_logarithm_is_not_split_over_factors_that_may_both_be_negative():
    formula = loss_of("(y-z)*tanh(y-z)*exp(-y)")
    assert at(formula.expr, formula, -1) == pytest.approx(-1 - math.log(1.3 * math.tanh(1.3)))


def test_the_kernels_hold_where_the_density_underflows():
    kernels = lp.derive(*DENSITIES["Bernoulli"][:3], density=True).compile()
    assert [float(x) for x in kernels.all(-1000, 1)] == [1000, -1, 0]


@pytest.mark.parametrize(
    ("density", "cause"),
    [
        (("sigmoid(z)",), "y does not occur"),
        (("exp(-abs(y-z)/b)/(2*b)",), "never negative, but this one is at .* b = -"),
        (("z^y*(1-z)^(1-y)", None, "y in {0, 1}"), "never negative"),
        (("-exp(-(y-z)^2)",), "never negative"),
        (("where(y >= 0, exp(-y/mu)/mu, 0)", MU), "is 0 where y < 0"),
        (("logistic",), "is a loss already"),
    ],
)
def test_what_is_no_density_is_refused(density, cause):
    with pytest.raises(FormulaError, match=cause):
        loss_of(*density)


def test_the_json_says_that_its_formula_is_a_density():
    assert lp.derive(POISSON, MU, COUNTS, density=True).to_json(sections="gradient")["density"]
    assert "density" not in lp.derive("poisson").to_json(sections="gradient")
