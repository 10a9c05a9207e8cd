"""The proof must fail on code that is wrong or inaccurate."""

import pytest
import sympy as sp

from lossproof.formula.parse import parse
from lossproof.formula.reading import read
from lossproof.program import graph
from lossproof.program.nodes import variable
from lossproof.stabilize.direct import direct
from lossproof.verify.proof import proved_error


def prove(text, code, order=0, assume="z >= 0", reach=None):
    formula = read(text, assume=assume)
    return proved_error(
        formula,
        formula.expr,
        (order,),
        direct(parse(code), graph.inputs(formula.signature)) if isinstance(code, str) else code,
        reach,
    )


def test_a_sound_kernel_is_proved():
    assert 1 < prove("sigmoid(z)", "1/(1 + exp(-z))") < 2
    assert prove("softplus(z)", "1/(1 + exp(-z))", order=1) is not None
    assert prove("sqrt(z)*a", "sqrt(z)*a", assume=["z >= 1", "a in [1, 2]"]) == 1.1


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("sigmoid(z)", "1/(1.000000000001 + exp(-z))"),  # another function
        ("sigmoid(z)", "exp(z)/(1 + exp(z))"),  # overflows
        ("1 - sigmoid(z)", "1 - 1/(1 + exp(-z))"),  # cancels
        ("exp(-z - 100/3)", "exp(-z - 100/3)"),  # magnifies a rounding that no input accounts for
        ("exp(z)/2", "exp(z)/2"),  # overflows a little before the truth does
        ("sigmoid(z)", "1"),  # is only its limit
    ],
)
def test_an_unsound_kernel_is_not(text, code):
    assert prove(text, code) is None


def test_a_small_sum_under_a_logarithm_is_not():
    t = graph.call("exp", graph.neg(variable("z", True)))
    assert prove("softplus(-z)", graph.call("log1p", t)) is not None
    assert prove("softplus(-z)", graph.call("log", graph.add(graph.ONE, t))) is None


def test_a_switch_in_the_wrong_place_is_not():
    z = variable("z", True)
    for threshold, proved in [(0, True), (sp.Rational(1, 2), False)]:
        code = graph.node("where", graph.less(z, graph.const(threshold)), graph.neg(z), z)
        assert (prove("abs(z)", code, assume=None) is not None) == proved


def test_an_error_may_be_put_down_to_an_input_that_is_read_once():
    assert prove("exp(-z/3)", "exp(-z/3)") is not None
    assert prove("exp(z) - y", "exp(z) - y", assume="y in [0, 1000]") is not None
    assert prove("exp(z) - y", "exp(z) - y", assume="y > 0") is None  # exp(z) alone may overflow
    assert prove("exp(z) - 2*z - 1", "exp(z) - 2*z - 1") is None


def test_a_residual_stands_for_its_inputs_only_if_the_formula_agrees():
    assert prove("(z - y)^2", "(z - y)^2", assume=None) is not None
    assert prove("(z - y)^2 + y", "(z - y)^2", assume=None) is None


def test_rows_beyond_the_reach_are_proved_in_wide_arithmetic():
    def within(score, label):
        reach = {"z": (-score, score, 0.0), "y": (-label, label, 0.0)}
        return prove("y*exp(z)", "y*exp(z)", assume="y > 0", reach=reach)

    assert within(700.0, 1e30) is not None
    assert within(800.0, 1e30) is None


def test_a_limit_is_proved_only_where_it_is_reached():
    z = variable("z", True)
    near = direct(parse("exp(z)/(1 + exp(z))"), graph.inputs(read("z").signature))
    for threshold, proved in [(64, True), (30, False)]:
        code = graph.node("where", graph.less(z, graph.const(threshold)), near, graph.ONE)
        assert (prove("sigmoid(z)", code) is not None) == proved


def test_a_test_between_two_inputs_must_be_the_formulas():
    z, a = variable("z", True), variable("a", False)
    for edge, proved in [(a, True), (graph.product([graph.const(2), a]), False)]:
        code = graph.node("where", graph.less(z, edge), z, a)
        assert (prove("min(z, a)", code, assume="a in [1, 2]") is not None) == proved
