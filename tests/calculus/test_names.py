from pathlib import Path

import pytest
import sympy as sp

from lossproof.calculus.layout import length
from lossproof.calculus.smooth import DERIVED, lemma
from lossproof.calculus.steps import Calculus
from lossproof.calculus.witness import Points
from lossproof.formula.parse import parse, symbol
from lossproof.formula.reading import read

Z = symbol("z")
ROWS = Path(__file__).with_name("textbook.txt").read_text(encoding="utf-8").splitlines()[1:]


def rules_of(calculus):
    return [step.rule for _, chain in calculus.chains() for step in chain.steps]


@pytest.mark.parametrize("row", ROWS)
def test_results_in_nested_names_are_no_longer_than_the_textbook_s(row):
    text, let, assume, *textbook = (cell.strip() for cell in row.split("|"))
    let = dict(pair.split("=", 1) for pair in let.split("; ") if pair)
    formula = read(text, let, [claim for claim in assume.split("; ") if claim])
    calculus = Calculus(formula)
    for ours, theirs in zip(
        calculus.slopes.values(), map(parse, filter(None, textbook)), strict=False
    ):
        assert calculus.points.agree(ours, theirs)
        assert length(ours) <= length(theirs) + 0.5
    for order in (1, 2):  # by finite differences, and without the names
        slope = sp.Derivative(formula.expr, *[Z] * order, evaluate=False)
        assert Points(calculus.points.box).agree(calculus.public(order), slope)


def test_a_logarithm_is_expanded_before_it_is_differentiated():
    calculus = Calculus(read("-log(p^y*(1-p)^(1-y))", {"p": "sigmoid(z)"}, "y in {0, 1}"))
    assert calculus.cases[0].expansion.steps[-1].result == parse("-y*log(p) - (1-y)*log(1-p)")
    assert not any("product rule" in rule for rule in rules_of(calculus))


@pytest.mark.parametrize("text", ["log(z^2)", "log(z*y)", "log((z-y)^a)", "log(z/(z-1))"])
def test_a_logarithm_stays_whole_where_a_factor_may_be_negative(text):
    assert Calculus(read(text)).cases[0].expansion is None


def test_a_name_is_not_solved_for_by_dividing_by_a_parameter():
    gradient = Calculus(read("u^2 + z^2*u", {"u": "w*z+b"})).public(1)
    assert gradient.subs({symbol("w"): 0, symbol("b"): 2, Z: 3}) == 12


@pytest.mark.parametrize("head", DERIVED)
def test_a_function_s_slope_is_derived_and_not_quoted(head):
    assert not lemma(head, Z).steps[0].result.has(head)


def test_the_slope_of_tanh_is_derived_where_it_is_used():
    assert "definition of tanh" in rules_of(Calculus(read("tanh(z)")))
