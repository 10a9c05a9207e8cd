import mpmath
import pytest
import sympy as sp
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lossproof.calculus import rules
from lossproof.calculus.identities import WrongStep
from lossproof.calculus.layout import length
from lossproof.calculus.smooth import lemma
from lossproof.calculus.steps import Calculus
from lossproof.errors import FormulaError
from lossproof.formula.catalogue import CORE
from lossproof.formula.functions import Phi, elementary, phi, sigmoid, softplus
from lossproof.formula.parse import parse, symbol
from lossproof.formula.reading import read

Z, Y = symbol("z"), symbol("y")
s = sigmoid(Z)
BINARY = ["y in {0, 1}"]
CROSS_ENTROPY = "-(y*log(p) + (1-y)*log(1-p))"


def slopes(*formula):
    calculus = Calculus(read(*formula))
    return calculus.public(1), calculus.public(2)


def assert_slopes_match_mpmath(formula, scores):
    calculus = Calculus(formula)
    symbols = list(formula.domains)
    exprs = (formula.expr, calculus.public(1), calculus.public(2))
    loss, *derived = (sp.lambdify(symbols, e, "mpmath") for e in exprs)
    with mpmath.workdps(60):
        for y in formula.label_values or [mpmath.mpf("0.3")]:
            rest = [mpmath.mpf(y if x == Y else "1.7") for x in symbols[1:]]
            for z in map(mpmath.mpf, scores):
                for order, slope in enumerate(derived, 1):
                    truth = mpmath.diff(lambda z, rest=rest: loss(z, *rest), z, order, h=1e-18)
                    assert abs(slope(z, *rest) - truth) <= 1e-14 * (1 + abs(truth))


@pytest.mark.parametrize("name", CORE)
def test_catalogue_agrees_with_numerical_derivatives(name):
    assert_slopes_match_mpmath(read(name), ["-3.1", "0.2", "2.6"])


def test_sigmoid_slope_is_derived_from_its_definition():
    steps = lemma(sigmoid, Z).steps
    assert steps[0].result.expr == 1 / (1 + sp.exp(-Z))
    assert steps[-1].result == s * (1 - s)
    assert lemma(softplus, Z).steps[-1].result == s
    assert lemma(phi, Z).steps[-1].result == -Z * phi(Z)


@pytest.mark.parametrize(
    ("text", "let"),
    [
        (CROSS_ENTROPY, {"p": "sigmoid(z)"}),
        (CROSS_ENTROPY, {"p": "e^z/(1+e^z)"}),
        (CROSS_ENTROPY, {"p": "1 - 1/(exp(z)+1)"}),
        (CROSS_ENTROPY, {"p": "(1+tanh(z/2))/2"}),
        (CROSS_ENTROPY, {"p": "odds/(1+odds)", "odds": "exp(z)"}),
        ("-(y*log(1/(1+e^(-z))) + (1-y)*log(1-1/(1+e^(-z))))", None),
        ("log(1+e^z) - y*z", None),
        ("y*log(1+e^(-z)) + (1-y)*log(1+e^z)", None),
        ("max(z,0) - z*y + log1p(exp(-abs(z)))", None),
    ],
)
def test_every_spelling_of_cross_entropy_ends_in_the_textbook_form(text, let):
    assert slopes(text, let, BINARY) == (s - Y, s * (1 - s))


@pytest.mark.parametrize(
    ("text", "atom"),
    [
        ("1/(1+e^(-z))", s),
        ("exp(z/2)/(2*cosh(z/2))", s),
        ("e^z/(e^z+e^(-z))", sigmoid(2 * Z)),
        ("(e^z-e^(-z))/(e^z+e^(-z))", sp.tanh(Z)),
        ("z*(1+erf(z/sqrt(2)))/2", Z * Phi(Z)),
        ("erfc(-z/sqrt(2))/2", Phi(Z)),
        ("ln(e^z+1)", softplus(Z)),
        ("1/(1+e^z)", 1 - s),
        ("1+e^(-z)", 1 + sp.exp(-Z)),
    ],
)
def test_atoms_are_recognised_by_what_they_equal(text, atom):
    assert Calculus(read(text)).loss == atom


@pytest.mark.parametrize(
    ("name", "gradient", "hessian"),
    [
        ("logistic", "p-y", "p*(1-p)"),
        ("poisson", "mu-y", "mu"),
        ("gamma", "1-y/mu", "y/mu"),
        ("negative_binomial", "r*(mu-y)/(r+mu)", "r*mu*(r+y)/(r+mu)^2"),
        ("cloglog", "e^z*(p-y)/p", "e^z*(1-y/p) + y*e^(2*z)*(1-p)/p^2"),
        ("exponential", "-(2*y-1)*exp(-(2*y-1)*z)", "exp(-(2*y-1)*z)"),
        ("log_cosh", "tanh(z-y)", "1-tanh(z-y)^2"),
        ("pseudo_huber", "(z-y)/sqrt(1+(z-y)^2/delta^2)", "(1+(z-y)^2/delta^2)^(-3/2)"),
    ],
)
def test_forms_are_no_longer_than_the_textbook_s(name, gradient, hessian):
    calculus = Calculus(read(name))
    for ours, textbook in zip(
        calculus.slopes.values(), map(parse, (gradient, hessian)), strict=True
    ):
        assert calculus.points.agree(ours, textbook)
        assert length(ours) <= length(textbook) + 0.5


def test_huber_has_no_dirac_delta():
    gradient, hessian = slopes("huber")
    at = {Y: 0, symbol("delta"): 2}
    assert [gradient.subs(at).subs(Z, z) for z in (-5, 0, 1, 5)] == [-2, 0, 1, 2]
    assert [hessian.subs(at).subs(Z, z) for z in (-5, 0, 1, 5)] == [0, 1, 1, 0]
    assert not hessian.has(sp.DiracDelta)


@pytest.mark.parametrize(
    ("text", "gradient", "hessian"),
    [
        ("max(z,0) + log1p(exp(-abs(z)))", sp.Rational(1, 2), sp.Rational(1, 4)),
        ("max(z,0) - max(-z,0)", 1, 0),
        ("abs(z) - log(1+abs(z))", 0, 1),
        ("abs(z)*abs(tanh(z))", 0, 2),
        ("abs(z)*abs(2*z)", 0, 4),
        ("z/(1+abs(z)^3)", 1, 0),
        ("where(z > 0, z, 0) + where(z < 0, z, 0) + where(z > 5, z^2, 0)", 1, 0),
    ],
)
def test_a_join_that_is_smooth_has_its_true_derivatives(text, gradient, hessian):
    assert [elementary(e).subs(Z, 0) for e in slopes(text)] == [gradient, hessian]


def test_a_wrong_rule_is_caught_by_the_check(monkeypatch):
    monkeypatch.setattr(rules, "sign", lambda u: sp.Rational(10**20 + 1, 10**20) * sp.sign(u))
    with pytest.raises(WrongStep):
        Calculus(read("abs(z)^3 + abs(z)"))


def test_steps_that_cannot_be_checked_are_counted():
    assert Calculus(read("sqrt(-1-z^2)")).unchecked > 0
    assert Calculus(read("log(z-50)")).unchecked == 0


@pytest.mark.parametrize(
    "text",
    [
        "(z+y+a+b+c+d)^100",
        "exp(z/1000003) + 1/(1+exp(z))",
        "tanh(y+" * 8 + "z" + ")" * 8,
        "*".join(f"sqrt({n}+z^2)/(y+exp({n}*z))" for n in range(1, 5)),
    ],
)
def test_formulas_that_would_swamp_a_simplifier_are_derived(text):
    assert_slopes_match_mpmath(read(text), ["0.4"])


_WRAPS = "exp(#/4) sigmoid(#) softplus(#) Phi(#) tanh(#) atan(#) erf(#) abs(#) (#)^2 log(1+(#)^2)"
_JOINS = "(#)+(#) (#)-(#) (#)*(#) (#)/(2+(#)^2) max(#,#) where(z>1/3,#,#)"
formulas = st.recursive(
    st.sampled_from(["z", "z-y", "y*z", "a*z+1", "exp(-z)"]),
    lambda inner: st.builds(
        lambda form, a, b: form.replace("#", a, 1).replace("#", b),
        st.sampled_from(f"{_WRAPS} {_JOINS}".split()),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(formulas)
def test_random_formulas_agree_with_numerical_derivatives(text):
    try:
        formula = read(text)
    except FormulaError:  # such as z - z
        return
    assert_slopes_match_mpmath(formula, ["-0.77", "0.91"])
