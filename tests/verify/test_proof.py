"""The proof must fail on code that is wrong or inaccurate."""

import pytest
import sympy as sp

from lossproof.formula.parse import parse
from lossproof.formula.reading import read
from lossproof.program import graph
from lossproof.program.nodes import variable
from lossproof.stabilize.candidates import direct
from lossproof.verify.proof import proved_error


def prove(text, code, order=0, assume="z >= 0"):
    formula = read(text, assume=assume)
    return proved_error(
        formula,
        formula.expr,
        (order,),
        direct(parse(code), graph.inputs(formula.signature)) if isinstance(code, str) else code,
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
        ("exp(-z/3)", "exp(-z/3)"),  # magnifies the rounding of z/3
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
