import pytest
import sympy as sp

import lossproof as lp
from lossproof.algebra.box import Box
from lossproof.calculus.identities import WrongStep, equal, justified
from lossproof.calculus.rules import Rules
from lossproof.calculus.witness import Points
from lossproof.document import Chain, Step
from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.functions import FUNCTIONS, opened
from lossproof.formula.parse import parse, symbol
from lossproof.formula.reading import read

Z = symbol("z")
slope = Rules(Z).pending


def box(*assume):
    return Box.around(read("z + y + a + b", assume=assume))


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_step_of_the_catalogue_is_proved(name):
    assert {move.status for move in lp.derive(name).steps} == {"proved"}


@pytest.mark.parametrize(
    ("text", "let", "assume"),
    [
        ("max(0, 1 - y*z)^2", {}, "y in {-1, 1}"),
        ("abs(z-y)^q", {}, "q > 1"),
        ("max(tau*(y-z), (tau-1)*(y-z))", {}, "0 < tau < 1"),
        ("max(z, 0) - y*z + log(1 + exp(-abs(z)))", {}, "y in {0, 1}"),
        ("(h - y)^2", {"h": "max(0, w*z)"}, ()),
        ("-log(p^y*(1-p)^(1-y))", {"p": "sigmoid(v*h + c)", "h": "tanh(z)"}, "y in {0, 1}"),
        ("y*log(y/mu) - y + mu", {"mu": "softplus(z)"}, "y >= 0"),
        ("z*asinh(z) - sqrt(1 + z^2) + log2(1 + z^2)", {}, ()),
        ("log(z - 10^9)", {}, ()),
        ("where((z - y)/z < y, z, z/(z - 1))", {}, "y >= 0"),
        ("min(max(2 + z, (z - 1)^3), z)", {}, ()),
        ("where(abs(z - 7) < 10^-9, z^2, exp(z))", {}, ()),
    ],
)
def test_steps_beyond_the_catalogue_are_proved(text, let, assume):
    assert {move.status for move in lp.derive(text, let, assume).steps} == {"proved"}


# Each is true under its assumptions, and false without them.
@pytest.mark.parametrize(
    ("left", "right", "assume"),
    [
        ("sqrt(z^2)", "z", ["z > 0"]),
        ("sqrt(z^2 + 2*z + 1)", "z + 1", ["z >= -1"]),
        ("log(a*b)", "log(a) + log(b)", ["a > 0", "b > 0"]),
        ("log(z^2)", "2*log(z)", ["z > 0"]),
        ("sqrt(a*z)", "sqrt(a)*sqrt(z)", ["a > 0", "z > 0"]),
        ("(z^2)^a", "z^(2*a)", ["z > 0"]),
        ("(z^2)^(3/2)", "z^3", ["z >= 0"]),
        ("(a*z)^b", "a^b*z^b", ["a > 0", "z > 0"]),
        ("abs(a*z)", "a*abs(z)", ["a >= 0"]),
        ("abs(z - y)", "z - y", ["z > 1", "y < 1"]),
        ("a*max(z, y)", "max(a*z, a*y)", ["a > 0"]),
        ("y^2*z", "y*z", ["y in {0, 1}"]),
        ("y*sigmoid(y*z)", "sigmoid(z) + (y - 1)/2", ["y in {-1, 1}"]),
        ("sqrt(a^2 + z^2)", "a*sqrt(1 + (z/a)^2)", ["a > 0"]),
        ("min(z, 10^9)", "z", ["z < 1e9"]),
        ("where(abs(z - 3) < 10^-40, 0, z)", "z", ["z > 4"]),
        ("abs(sigmoid(z) - 1/3)", "sigmoid(z) - 1/3", ["z > -0.69"]),
        ("abs(z^2 - z - 1)", "z^2 - z - 1", ["z > 1.62"]),
    ],
)
def test_an_identity_needs_its_signs(left, right, assume):
    assert equal(parse(left), parse(right), box(*assume))
    assert not equal(parse(left), parse(right), box())


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("sigmoid(z)", "sigmoid(z) + 10^-60"),
        ("sigmoid(z)", "sigmoid(z) + exp(-10^6*(z - 40)^2)"),
        ("sigmoid(-z)", "-sigmoid(z)"),
        ("tanh(z/2)", "sigmoid(z) - 1/2"),
        ("exp(z*a)", "exp(z)*exp(a)"),
        ("exp(z^2)", "exp(z)^2"),
        ("log(1 + exp(z))", "z + log(1 + exp(z))"),
        ("Phi(z)", "(1 + erf(z))/2"),
        ("atan(z) + atan(1/z)", "pi/2"),
        ("sqrt(1 - tanh(z)^2)", "1 - tanh(z)"),
        ("sqrt(cosh(z)^2 - 1)", "sinh(z)"),
        ("abs(z - tanh(z))", "z - tanh(z)"),
        ("z + abs((z + 1)^2 - z^2 - 2*z - 1)", "2*z"),
        ("pi", "3.14159265358979323846264338327950288419716939937510"),
    ],
)
def test_a_near_miss_is_not_proved(left, right):
    assert not equal(parse(left), parse(right), box())


@pytest.mark.parametrize("head", [head for head, row in FUNCTIONS.items() if row.definition])
def test_each_slope_in_the_table_is_that_of_the_definition(head):
    inside = box("z > 1" if head is sp.acosh else "0 < z < 1")
    assert equal(slope(opened(head, Z)), FUNCTIONS[head].slope(Z), inside)


def test_a_derivative_that_is_not_carried_out_is_proved_too():
    p, names = symbol("p"), {symbol("p"): parse("sigmoid(u)"), symbol("u"): parse("a*z")}
    assert equal(slope(sp.log(p)), slope(p) / p, box(), names)
    assert not equal(slope(sp.log(p)), 1 / p, box(), names)
    assert not equal(slope(p), p * (1 - p), box(), names)
    assert equal(slope(parse("abs(z - y)^3")), parse("3*(z - y)*abs(z - y)"), box())
    assert not equal(slope(parse("abs(z - y)^3")), parse("3*(z - y)^2"), box())


def test_a_factorial_is_a_positive_constant():
    count = sp.factorial(symbol("y"))
    assert equal(sp.log(sp.exp(Z) / count), Z - sp.log(count), box())


def statuses(*lines):
    chain = Chain(parse(lines[0]), tuple(Step("", parse(line)) for line in lines[1:]))
    return [step.status for step in justified(chain, Points(box())).steps]


def test_a_step_says_which_it_got():
    lines = "z*(atan(1/2) + atan(1/3))", "z*pi/4", "z*pi*(sigmoid(z) + sigmoid(-z))/4"
    assert statuses(*lines) == ["checked", "proved"]
    assert statuses("z", "z + where(abs(z - 40) < 10^-9, 1, 0)") == ["checked"]


def test_the_points_refute_a_wrong_step():
    with pytest.raises(WrongStep):
        statuses("sqrt(z^2)", "z")
