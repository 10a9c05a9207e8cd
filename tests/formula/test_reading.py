import re

import pytest
import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.functions import sigmoid
from lossproof.formula.parse import symbol
from lossproof.formula.reading import read

Z, Y = symbol("z"), symbol("y")
LAMBDA, GAMMA = symbol("lambda"), symbol("gamma")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1/(1+e^(-z))", 1 / (1 + sp.exp(-Z))),
        ("-z^2", -(Z**2)),
        ("2^z^2", 2 ** (Z**2)),
        ("2*z^2 + 1", 2 * Z**2 + 1),
        ("0.1*z + 1e-3", Z / 10 + sp.Rational(1, 1000)),
        ("lambda*z^2", LAMBDA * Z**2),
        ("γ·z² − λ", GAMMA * Z**2 - LAMBDA),
        ("(1-z)^gamma", (1 - Z) ** GAMMA),
        ("z/N + S*E*I*beta", Z / symbol("N") + sp.Mul(*map(symbol, ["S", "E", "I", "beta"]))),
        ("log1p(z) + pi", sp.log(1 + Z) + sp.pi),
        ("where(0 < z < 1, z, 2)", sp.Piecewise((Z, (Z > 0) & (Z < 1)), (2, True))),
        (" z +\n y", Z + Y),
    ],
)
def test_reads_as_a_textbook_means_it(text, expected):
    assert read(text).expr == expected


@pytest.mark.parametrize(
    ("text", "cause", "at"),
    [
        ("1 + z 2", "operator is missing", "2"),
        ("(1-y)/(z)(z+1)", "two readings", "(z+1)"),
        ("y*sigmod(z)", "Did you mean 'sigmoid'", "sigmod"),
        ("z^2 + (z+1", "never closed", "(z+1"),
        ("z^2 +* 2", "missing or misplaced", "* 2"),
        ("1 + |z", "never closed", "|z"),
        ("np.exp(z)", "no module", "np"),
        ("exp + z", "is a function", "exp"),
        ("where(z, 1, 2)", "comparison", "z, 1"),
        ("z/0", "not a real number", "0"),
        ("z + sqrt(-1)", "not a real number", "sqrt"),
    ],
)
def test_a_typo_is_pointed_at(text, cause, at):
    with pytest.raises(FormulaError, match=cause) as error:
        read(text)
    _, shown, caret = str(error.value).splitlines()
    assert shown[caret.index("^") :].startswith(at)


@pytest.mark.parametrize(
    "text",
    [
        "z+9^9^9^9",
        "z*1e999999999",
        "z*exp(exp(exp(exp(9))))",
        "exp(10^300*log(9))*z",
        "(9*z)^(10^9)",
        "z^1000",
        "z+" * 1500 + "z",
        "(" * 400 + "z" + ")" * 400,
        "exp(" * 40 + "z" + ")" * 40,
        "-" * 1900 + "z",
        "ln " * 600 + "z",
        "heaviside(" * 28 + "z" + ")" * 28,
    ],
)
def test_a_formula_past_a_limit_is_refused(text):
    with pytest.raises(FormulaError, match=r"limit|at most|longer|nested"):
        read(text)


def test_each_level_of_brackets_is_weighed_once():
    """Twice each, these 28 would never end."""
    assert read("(1/" * 28 + "z" + " (a+1))" * 28).expr == Z


def test_definitions_cannot_blow_up():
    let = {f"a{i}": f"exp(a{i + 1}) + log(a{i + 1})" for i in range(25)} | {"a25": "z"}
    with pytest.raises(FormulaError, match="parts"):
        read("a0", let)


@pytest.mark.parametrize(
    "text", ["open({path!r}, 'w')", "z.__class__", "[open({path!r}, 'w') for z in 'a']"]
)
def test_nothing_is_executed(text, tmp_path):
    path = str(tmp_path / "made")
    text = text.format(path=path)
    for arguments in [(text,), ("p", {"p": text}), ("z", None, [text]), (sp.Symbol(text) + Z,)]:
        with pytest.raises(FormulaError):
            read(*arguments)
    assert not list(tmp_path.iterdir())


def test_definitions_may_come_in_any_order():
    assert read("-log(q)", {"q": "1 - p", "p": "sigmoid(z)"}).expr == -sp.log(1 - sigmoid(Z))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("logistc",), "Did you mean 'logistic'"),
        (("a*x^2",), "does not depend on the score z"),
        (("p", {"p": "q*z", "q": "p"}), "in terms of itself"),
        (("z", {"z": "y"}), "cannot be defined"),
        (("p", "p=2*z"), "is a dict"),
        (("gamma*z", None, ["gama > 0"]), "Did you mean 'gamma'"),
        (("a*z", None, ["a > 1", "a < 0"]), "No value of a"),
        (("a*z", None, ["a > z"]), "ties the score z"),
        (("z", None, ["z in {0, 1}"]), "interval"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        read(*arguments)


@pytest.mark.parametrize(
    ("assumption", "understood"),
    [
        ("y in {1,0}", "y in {0, 1}"),
        ("0 < y ≤ 0.5", "y in (0, 1/2]"),
        ("y ∈ [0, ∞)", "y >= 0"),
        ("1 > y", "y < 1"),
        ("y = 2", "y in {2}"),
    ],
)
def test_domains(assumption, understood):
    assert read("y*z", assume=assumption).assume == (understood,)


def test_a_sympy_expression_keeps_the_signs_of_its_symbols():
    z, a = sp.Symbol("z"), sp.Symbol("a", positive=True)
    formula = read(sp.Max(0, a * z) + sp.Piecewise((sp.exp(z), z < 0), (0.5, True)))
    assert formula.assume == ("a > 0",)
    assert formula.expr.subs({Z: 2, symbol("a"): 3}) == sp.Rational(13, 2)


def test_a_catalogue_entry_can_be_amended():
    formula = read("Focal", {"gamma": 2}, ["y in [0, 1]"])
    assert (formula.parameters, formula.assume) == ((), ("y in [0, 1]",))


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_formula_reads_back_from_its_own_text(name):
    formula = read(name)
    roles = {"scores": formula.recipe.scores, "labels": [*map(str, formula.labels)] or None}
    again = read(formula.text, formula.let, formula.assume, **roles)
    assert (again.expr, again.domains) == (formula.expr, formula.domains)
