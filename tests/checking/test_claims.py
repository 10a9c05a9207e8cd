import math

import pytest
import sympy as sp

import lossproof as lp
from lossproof import testing
from lossproof.checking.findings import Slip
from lossproof.formula.catalogue import CORE


def claim(loss, **arguments):
    return {"loss": loss, **arguments}


def finding(arguments):
    (found,) = lp.check(**arguments).findings.values()
    return found


def name(value):
    return " ".join(map(str, value.values()))[:70] if isinstance(value, dict) else ""


COUNTS = "y in {0, 1, 2, ...}"
RIGHT = [
    claim("logistic", gradient="1/(1+exp(-z)) - y"),
    claim("logistic", gradient="-y*(1-p) + (1-y)*p"),
    claim("logistic", hessian="1/(4*cosh(z/2)^2)"),
    claim("logistic", value="max(z,0) - z*y + log(1+exp(-abs(z)))"),
    claim("logistic", gradient="-(2*y-1)*sigmoid(-(2*y-1)*z)"),
    claim("huber", gradient="max(-delta, min(delta, z-y))"),
    claim("huber", gradient="where(abs(r) <= delta, r, delta*r/abs(r))", let={"r": "z-y"}),
    claim("huber", hessian="where(abs(y-z) < delta, 1, 0)"),
    claim("abs(z-y)", gradient="sign(z-y)"),
    claim("probit", gradient="phi(z)*(p-y)/(p*(1-p))"),
    claim("probit", hessian="lam*(lam + z)", let={"lam": "q*phi(q*z)/Phi(q*z)", "q": "2*y-1"}),
    claim(
        "focal",
        gradient="(2*y-1)*(1-pt)^gamma*(gamma*pt*log(pt) + pt - 1)",
        let={"pt": "where(y == 1, p, 1-p)"},
    ),
    claim("negative_binomial", hessian="r*mu*(r+y)/(r+mu)^2"),
    claim("pseudo_huber", hessian="delta^3/(delta^2+(y-z)^2)^(3/2)"),
    claim("max(0, 1-y*z)^2", gradient="-2*y*max(0, 1-y*z)", assume="y in {-1, 1}"),
    claim(
        "max(tau*(y-z), (tau-1)*(y-z))", gradient="where(y < z, 1, 0) - tau", assume="0 < tau < 1"
    ),
    claim("abs(z-y)^q", gradient="q*abs(z-y)^(q-1)*sign(z-y)", assume="q > 1"),
    claim(
        "-y*exp((1-rho)*z)/(1-rho) + exp((2-rho)*z)/(2-rho)",
        gradient="mu^(1-rho)*(mu - y)",
        let={"mu": "exp(z)"},
        assume=["1 < rho < 2", "y >= 0"],
    ),
    claim(
        "where(abs(r) <= c, c^2/6*(1-(1-(r/c)^2)^3), c^2/6)",
        hessian="where(r^2 <= c^2, (1-(r/c)^2)*(1-5*(r/c)^2), 0)",
        let={"r": "y-z"},
        assume="c > 0",
    ),
    claim("cloglog", gradient="exp(z)*(1 - y/p)"),
    claim("logistic", gradient="p - y^2"),
    claim("huber", gradient="(abs(z-y+delta) - abs(z-y-delta))/2"),
    claim("huber", gradient="max(-0.1, min(0.1, z-y))", delta=0.1),
    claim("huber", hessian="(1 + sign(delta - abs(z-y)))/2"),
    claim("abs(z-y)", gradient="(z-y)/sqrt(z^2 - 2*z*y + y^2)"),
    claim("abs(z-y)^q", hessian="q*(q-1)*abs(z-y)^(q-2)", assume="q >= 1"),
    claim("(z-y)^n", gradient="n*(z-y)^(n-1)", assume="n >= 1"),
    claim("max(0, 1-y*z)", gradient="where(y*z < 1, -y, 0)"),
    claim("y*log(y/exp(z)) + exp(z)", value="y*log(y) - y*z + exp(z)", assume="y >= 0"),
    claim("poisson", gradient="where(y < 1, mu, mu - y)", assume=COUNTS),
    claim(
        "-log(sigmoid(b-z) - sigmoid(a-z))", gradient="sigmoid(z-b) - sigmoid(a-z)", assume="a < b"
    ),
    claim("where(z == 0, 1, sinh(z)/z)", gradient="where(z == 0, 0, cosh(z)/z - sinh(z)/z^2)"),
    claim("abs(sigmoid(z) - y)", gradient="sign(p-y)*p*(1-p)", let={"p": "sigmoid(z)"}),
    claim("where(z^3 - 2*z > 2, z, a)", gradient="where(z^3 - 2*z > 2, 1, 0)"),
    claim("min(z*tanh(z), 1)", gradient="where(z*tanh(z) < 1, tanh(z) + z/cosh(z)^2, 0)"),
    claim("asinh(z)", value="log(z + sqrt(z^2+1))"),
    claim("atan(exp(z))", value="pi/2 - atan(exp(-z))"),
    claim("exp(eta) - k*eta", gradient="dL/deta = exp(eta) - k", scores="eta", labels="k"),
    claim("mu^y*exp(-mu)", gradient="mu - y", let={"mu": "exp(z)"}, assume=COUNTS, density=True),
    claim("squared", gradient=sp.Symbol("z") - sp.Symbol("y")),
    claim("logistic", gradient=r"$\frac{\partial \ell}{\partial z} = \sigma(z) - y$"),
    claim("logistic", hessian=r"\ell''(z) = \hat{y}(1 - \hat{y})", let={r"\hat{y}": "p"}),
    claim("logistic", gradient=r"\begin{cases} p - 1 & y = 1 \\ p & y = 0 \end{cases}"),
    claim("log(1 + e^(-yz))", gradient="−yσ(−yz)", assume="y in {-1, 1}"),
    claim("-log(π + e^z)", gradient="-e^z/(π + e^z)", assume="0 < π < 1"),
    claim("logistic", gradient="p_i - y_i"),
    claim("softmax", gradient="p_j - y_j"),
    claim("softmax", hessian="p*(1 - p)"),
]
WRONG = [
    (Slip.SIGN, claim("logistic", gradient="y - p")),
    (Slip.IN_P, claim("logistic", gradient="-y/p + (1-y)/(1-p)")),
    (Slip.LABELS, claim("logistic", gradient="-y/(1+exp(y*z))")),
    (Slip.INNER, claim("logistic", hessian="exp(-z)/(1+exp(-z))")),
    (Slip.IN_P, claim("squared_sigmoid", gradient="p - y")),
    (Slip.TERM, claim("squared_sigmoid", hessian="(p*(1-p))^2")),
    (Slip.FACTOR, claim("squared", gradient="2*(z-y)")),
    (Slip.IN_P, claim("poisson", gradient="1 - y/mu")),
    (Slip.TERM, claim("poisson", hessian="y")),
    (Slip.BRANCH, claim("huber", gradient="where(z-y <= delta, z-y, delta)")),
    (Slip.BRANCH, claim("huber", gradient="where(abs(z-y) <= delta, z-y, sign(z-y))")),
    (Slip.TERM, claim("focal", gradient="y*(1-p)^gamma*(p-1) + (1-y)*p^gamma*p")),
    (Slip.POWER, claim("log_cosh", hessian="1/cosh(z-y)")),
    (Slip.INNER, claim("pseudo_huber", gradient="(z-y)/sqrt(1+(z-y)^2)")),
    (Slip.BRANCH, claim("max(0, 1-y*z)", gradient="where(y*z < 0, -y, 0)", assume="y in {-1, 1}")),
    (Slip.ORDER, claim("exponential", gradient="exp(-(2*y-1)*z)")),
    (Slip.ORDER, claim("gamma", hessian="1 - y/mu")),
    (Slip.FACTOR, claim("negative_binomial", gradient="(mu-y)/(r+mu)")),
    (Slip.INNER, claim("probit", gradient="p - y")),
    (Slip.INNER, claim("log(1+(z-y)^2/nu)", gradient="1/(1+(z-y)^2/nu)", assume="nu > 0")),
    (Slip.EXTRA, claim("logistic", gradient="p - y + 1e-30")),
    (Slip.FACTOR, claim("logistic", gradient="(p - y)*(1 + 1e-300)")),
    (Slip.EXTRA, claim("logistic", gradient="p - y + exp(-1e6*(z-40)^2)")),
    (Slip.BRANCH, claim("logistic", gradient="where(abs(z-17.3) < 1e-25, 0, p - y)")),
    (Slip.BRANCH, claim("logistic", gradient="where(p == 1/3, 0, p - y)")),
    (Slip.CLIPPING, claim("logistic", gradient="max(min(p, 1-1e-15), 1e-15) - y")),
    (Slip.EXTRA, claim("logistic", gradient="p - y + where(z - tanh(z) > 50, 1, 0)")),
    (Slip.BRANCH, claim("logistic", gradient="where(y == 1, p - 1, -p)")),
    (Slip.BRANCH, claim("huber", gradient="max(-1, min(1, z-y))")),
    (
        Slip.BRANCH,
        claim("huber", gradient="where(z - y == delta, 0, max(-delta, min(delta, z-y)))"),
    ),
    (Slip.BRANCH, claim("poisson", gradient="where(y > 1e6, mu, mu - y)", assume=COUNTS)),
    (Slip.BRANCH, claim("(z-y)^n", gradient="n*abs(z-y)^(n-1)", assume="n >= 1")),
    (Slip.INNER, claim("abs(z^n)", value="z^n", assume=["n > 0"])),
    (Slip.POWER, claim("logistic", gradient="p - y^2", assume="y in [0, 1]")),
    (Slip.LINK, claim("logistic", gradient="z - y")),
    (Slip.LABELS, claim("log(1+exp(-y*z))", gradient="sigmoid(z) - y", assume="y in {-1, 1}")),
    (Slip.UNDEFINED, claim("logistic", gradient="(p-y)*(z-pi)/(z-pi)")),
    (Slip.UNDEFINED, claim("logistic", gradient="p - y + sqrt(z+1e9)^2 - z - 1e9")),
    (Slip.UNDEFINED, claim("poisson", gradient="y*(mu/y - 1)")),
    (Slip.UNDEFINED, claim("abs(z-y)^1.5", gradient="1.5*abs(z-y)^1.5/(z-y)")),
    (Slip.UNDEFINED, claim("z^1.5", gradient="1.5*z/sqrt(z)", assume="z >= 0")),
    (Slip.INNER, claim("softmax", hessian="p")),
]


@pytest.mark.parametrize("arguments", RIGHT, ids=name)
def test_a_right_claim_is_proved(arguments):
    found = finding(arguments)
    assert (found.status, found.ok) == ("proved", True), found


@pytest.mark.parametrize(("slip", "arguments"), WRONG, ids=name)
def test_a_wrong_claim_is_refuted_and_its_slip_named(slip, arguments):
    found = finding(arguments)
    assert (found.status, found.ok) == ("refuted", False)
    assert slip in found.slips, found
    assert found.example.returned != found.example.true or "gap" in found.example.rows()


@pytest.mark.parametrize("loss", CORE)
def test_the_derived_results_are_proved(loss):
    d = lp.derive(loss)
    hessian = d.hessian
    if d.understood.over_classes:  # a claim is about the diagonal
        with pytest.raises(lp.FormulaError, match="has two classes"):
            lp.check(d, hessian=hessian)
        j, k = next(iter(hessian.atoms(sp.KroneckerDelta))).args
        hessian = hessian.subs(k, j)
    report = lp.check(d, d.formula, d.gradient, hessian)
    assert [found.status for found in report.findings.values()] == ["proved"] * 3


def test_a_counterexample_is_exact_and_has_both_values():
    example = finding(claim("logistic", gradient="where(p == 1/3, 5, p - y)")).example
    assert example.point["z"] == -sp.log(2)
    assert example.inputs["z"] == pytest.approx(-math.log(2))
    assert (example.returned, example.true) == (5, pytest.approx(1 / 3 - example.inputs["y"]))


def test_a_counterexample_keeps_to_the_domain():
    assume = ["y in {0, 1, 2, ...}", "y < n", "n != 1"]
    point = finding(claim("(y + n)*z^2", gradient="z*(2*y + n)", assume=assume)).example.point
    assert point["y"].is_Integer
    assert 0 <= point["y"] < point["n"] != 1


@pytest.mark.parametrize(
    "arguments",
    [
        claim("pi*z/4", gradient="atan(1/2) + atan(1/3)"),  # true
        claim("logistic", gradient="where(abs(z - tanh(z) - 50.1) < 1e-9, 0, p - y)"),  # false
    ],
)
def test_unknown_is_not_a_pass(arguments):
    found = finding(arguments)
    assert (found.status, found.ok, found.example) == ("unknown", False, None)
    with pytest.raises(AssertionError, match="gradient: unknown"):
        testing.assert_matches_formula(**arguments)


def test_claims_and_functions_mix():
    report = lp.check("squared", "(z - y)^2/2", lambda z, y: z - y, "2")
    assert [found.status for found in report.findings.values()] == ["proved", "tested", "refuted"]
    testing.assert_matches_formula("squared", gradient="z - y", hessian=lambda z, y: 1 + 0 * z)


def test_the_report_renders_in_a_notebook():
    page = lp.check("logistic", gradient="y - p", hessian="p*(1-p)")._repr_markdown_()
    for part in ("#### gradient: FAILED (flipped sign)", "Right: $p - y$", "| -0.5 | 0.5 |"):
        assert part in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (claim("logistic", gradient="q - y"), "uses q, .* symbols are z, y, p"),
        (claim("logistic", gradient="(p - y)*x"), "leave out the features"),
        (claim("softmax", gradient="p_j - y_k"), "uses p_j"),
        (claim("softplus", gradient="sigmoid(z) - y"), "uses y"),
        (claim("logistic", gradient="p - y", let={"u": "z"}), "u is defined but"),
        (claim("logistic", gradient="q - y", let={"q": "a*p"}), "uses a"),
        (claim("logistic", gradient=" "), "empty"),
        (claim("log(-1 - z^2)", gradient="1"), "no finite value"),
        (claim("softmax", value="-log(p)"), "as a function"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(lp.LossproofError, match=message):
        lp.check(**arguments)


def test_a_left_side_that_is_no_name_is_not_dropped():
    with pytest.raises(lp.FormulaError):
        lp.check("logistic", gradient="-g = p - y")
