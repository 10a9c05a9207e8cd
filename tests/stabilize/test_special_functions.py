"""The gamma family, the circular functions and intervals, where their terms cancel."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp

import lossproof as lp
from lossproof.formula.lexicon import symbol
from lossproof.formula.reading import read
from lossproof.oracle.reference import Oracle
from lossproof.program.nodes import variable
from lossproof.stabilize.candidates import Candidates, Variables
from lossproof.stabilize.estimate import Judge
from lossproof.stabilize.stirling import Remainder

NEGATIVE_BINOMIAL = "lgamma(r) + lgamma(y+1) - lgamma(y+r) - r*log(r/(r+mu)) - y*log(mu/(r+mu))"
BETA = "betaln(p*s, (1-p)*s) - (p*s-1)*log(y) - ((1-p)*s-1)*log(1-y)"
TWEEDIE = "2*(y^(2-q)/((1-q)*(2-q)) - y*mu^(1-q)/(1-q) + mu^(2-q)/(2-q))"
NORMAL_INTERVAL = "-log(Phi((y+w-z)/s) - Phi((y-z)/s))"
MU, P = {"mu": "e^z"}, {"p": "sigmoid(z)"}
HARD = {  # a formula, its definitions, and inputs at which its terms cancel
    "by the roots of lgamma": ("lgamma(1 + z)", {}, [{"z": -1e-30}, {"z": 1 + 1e-9}]),
    "by the root of digamma": ("digamma(z)", {}, [{"z": 1.4616321449683623}]),
    "a pole": ("lgamma(mu) + z", MU, [{"z": -80}]),
    "Stirling's error": ("lgamma(z) - (z-1/2)*log(z) + z - log(2*pi)/2", {}, [{"z": 1e12}]),
    "a tiny step": ("digamma(z+y) - digamma(z)", {}, [{"z": 0.3, "y": 1e-200}]),
    "a whole step": ("digamma(2+mu+y) - digamma(1+mu)", MU, [{"z": 0, "y": 1e-30}]),
    "Γ by its pole": ("Gamma(z)", {}, [{"z": 1e-100}]),
    "a ratio of Γs": ("Gamma(z + 1/2)/Gamma(z)", {}, [{"z": 100}]),
    "a half turn": ("cos(y - 2*atan(z))", {}, [{"z": 1e9, "y": 0}]),
    "a huge count": ("mu - y*z + log(y!)", MU, [{"z": 34.5, "y": 961965785544776}]),
    "a binomial": (
        "-log(binomial(n, y)) - y*log(p) - (n-y)*log(1-p)",
        P,
        [{"z": 40, "y": 1e9, "n": 1e9}, {"z": 0, "y": 5e14, "n": 1e15}],
    ),
    "Student's constant": ("lgamma((mu+1)/2) - lgamma(mu/2) - z/2", MU, [{"z": 70}]),
    "a dispersion": (NEGATIVE_BINOMIAL, {"r": "e^z"}, [{"z": 60, "y": 3, "mu": 2.5}]),
    "a precision": (BETA, {"s": "e^z"}, [{"z": 40, "y": 0.25, "p": 0.25}]),
    "a shape": ("lgamma(mu) - mu*z + mu", MU, [{"z": -0.3}, {"z": 50}]),
    "a cosine": ("1 - cos(z - y)", {}, [{"z": 1e-9, "y": 0}]),
    "a tangent": ("tan(z) - z", {}, [{"z": 1e-5}]),
    "a narrow interval": (NORMAL_INTERVAL, {}, [{"z": -80, "y": 3, "w": 1e-9, "s": 2}]),
    "a far interval": (NORMAL_INTERVAL, {}, [{"z": 8e6, "y": 3, "w": 1, "s": 2}]),
    "a truncation": ("(y-z)^2/2 + log(Phi(z))", {}, [{"z": -1e9, "y": 1e-9}]),
    "a survival time": ("-log(exp(-a*mu) - exp(-b*mu))", MU, [{"z": -30, "a": 1, "b": 3}]),
    "an ex-Gaussian": (
        "-log(erfc((mu^2 + y)/(sqrt(2)*mu))) - mu^2/2 - y",
        MU,
        [{"z": 9, "y": 0.5}],
    ),
    "a bounded power law": ("log(1 - y^mu) - z", MU, [{"z": -30, "y": 0.5}]),
    "a pole beside a step": (
        "lgamma(mu) - lgamma(mu+1) + lgamma(y+mu+b) - lgamma(mu+b)",
        MU,
        [{"z": -26, "y": 2, "b": 1e-25}],
    ),
    "a free power": (TWEEDIE, MU, [{"z": 1, "y": 2.7, "q": 1 + 1e-9}]),
}


def unserved(formula, point, is_right):
    """The results for which no form made at `point` is right there."""
    indices = formula.signature.indices
    candidates = Candidates(formula.expr, indices, Variables(formula.signature))
    judge = Judge({name: np.array([float(x)]) for name, x in point.items()})
    guide, waiting = {symbol(name): float(x) for name, x in point.items()}, {*range(len(indices))}
    for offer in candidates.near(guide, waiting.__contains__):
        for k, form in enumerate(offer.forms):
            if form and is_right(k, judge.floats(form)[0]):
                waiting.discard(k)
        if not waiting:
            break
    return waiting


@pytest.mark.parametrize("name", HARD)
def test_some_form_keeps_the_promise(name):
    text, let, points = HARD[name]
    formula = read(text, let)
    for point in points:
        truth = Oracle(formula).at(point)
        assert not unserved(
            formula, point, lambda k, x, truth=truth: abs(x - truth.balls[k]) <= truth.allowances[k]
        )


@pytest.mark.parametrize("name", [name for name in HARD if "interval" not in name])
def test_the_oracle_agrees_with_mpmath(name):
    text, let, (point, *_) = HARD[name]
    formula = read(text, let)
    results = [formula.expr.diff(formula.score, k) for k in range(3)]
    with mpmath.workdps(300):
        inputs = [mpmath.mpf(point[s.name]) for s in formula.domains]
        expected = sp.lambdify([*formula.domains], results, "mpmath")(*inputs)
    found = Oracle(formula).at(point).values
    assert found == pytest.approx([float(x) for x in expected], rel=1e-15, abs=0)


def stirling_remainder(order, w):
    def rest(x):
        return mpmath.loggamma(x) - (x - 0.5) * mpmath.log(x) + x - mpmath.log(2 * mpmath.pi) / 2

    return mpmath.diff(rest, w, order + 1)


@pytest.mark.parametrize("order", [-1, 0, 1, 2])
def test_a_remainder_and_its_slope_are_fitted_to_rounding(order):
    remainder, w = Remainder(order, True, Fraction(1)), np.geomspace(1, 1e9, 10)
    judge, a, b = Judge({"a": w, "b": 3 * w}), variable("a", True), variable("b", True)
    with mpmath.workdps(80):
        near, far = (
            np.array([stirling_remainder(order, mpmath.mpf(x)) for x in xs]) for xs in (w, 3 * w)
        )
        factor, slope = near * w**remainder.power, (far - near) / (2 * w)
    for form, exact in ((remainder.factor(a), factor), (remainder.slope(a, b), slope)):
        np.testing.assert_allclose(judge.floats(form), exact.astype(float), rtol=6 * 2.0**-52)


@pytest.mark.parametrize(
    ("loss", "inputs", "expected"),
    [
        (
            (NEGATIVE_BINOMIAL, MU, ["y >= 0", "r > 0"]),
            {"z": 4, "y": 39, "r": 6e16},
            (5.229910293787697, 15.598150033144226, 54.59815003314417),
        ),
        (
            (NORMAL_INTERVAL, None, ["w > 0", "s > 0"]),
            {"z": -80, "y": 3, "w": 1, "s": 2},
            (865.7702117566461, -20.762034241780412, 0.24985534437852733),
        ),
        (
            ("-log(sigmoid(b-z) - sigmoid(a-z))", None, "a < b"),
            {"z": -50, "a": -1, "b": 0},
            (49.45867514538708, -1, 7.171635511327382e-22),
        ),
    ],
    ids=["negative binomial", "normal interval", "ordinal class"],
)
def test_known_values(loss, inputs, expected):
    def is_right(k, x):
        return x == pytest.approx(expected[k], rel=2e-14, abs=0)

    assert not unserved(read(*loss), inputs, is_right)


@pytest.mark.parametrize(("text", "domain"), [("lgamma(z)", "z > 0"), ("tan(z) - z", "-1 < z < 1")])
def test_a_special_function_compiles_on_its_whole_domain(text, domain):
    report = lp.derive(text, assume=domain).verify()
    assert not report.ranges
    assert all(kernel.error <= 8 for kernel in report.kernels.values())


def test_a_negative_argument_of_gamma_is_refused():
    with pytest.raises(lp.AccuracyError, match=r"positive arguments.*z > 0"):
        lp.derive("Γ(z)").compile()
