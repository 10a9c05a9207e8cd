"""Reading losses over classes."""

import pytest
import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.classes import probabilities, written_out
from lossproof.formula.lexicon import symbol
from lossproof.formula.reading import follow, read
from lossproof.formula.vectors import K, logsumexp, softmax, total

z, y, T = map(symbol, "zyT")
p, P = softmax(z), {"p": "softmax(z)"}
CROSS_ENTROPY = -total(y * sp.log(p))


@pytest.mark.parametrize(
    ("text", "let", "expr"),
    [
        ("-sum(y*log(p))", P, CROSS_ENTROPY),
        (r"-\sum_k y_k \log p_k", P, CROSS_ENTROPY),
        (r"-\sum_{k=1}^K y_k \log p_k", {"p_k": r"e^{z_k}/\sum_j e^{z_j}"}, CROSS_ENTROPY),
        (r"-\sum_{k=0}^{K-1} y_{ik}\log p_{ik}", P, CROSS_ENTROPY),
        (r"-\sum_i y_i \log \hat{y}_i", {r"\hat{y}": "softmax(z)"}, CROSS_ENTROPY),
        ("-log_softmax(z)[y]", None, CROSS_ENTROPY),
        (r"-\log\operatorname{softmax}(z)_y", None, -sp.log(total(y * p))),
        ("log(sum_k exp(z_k)) - z_y", None, logsumexp(z) - total(y * z)),
        ("Σₖ (pₖ − yₖ)²", P, total((p - y) ** 2)),
        (r"\sum_{c=1}^C p_c^2 / C", P, total(p**2 / K)),
        (r"\sum_k y_k z_k + z_k^2 + 1", None, total(y * z + z**2) + 1),
        (r"\sum_{k \ne y} e^{z_k - z_y}", None, total((1 - y) * sp.exp(z - total(y * z)))),
        ("-log(p_c)", P | {"p_c": "sum(y*p)"}, -sp.log(total(y * p))),
    ],
)
def test_notations(text, let, expr):
    formula = read(text, let)
    assert formula.expr == expr and formula.over_classes
    assert follow(formula.recipe) == formula


@pytest.mark.parametrize(("text", "parameters"), [("K*z^2", "K"), ("sum*z^2", "sum")])
def test_the_words_are_names_in_any_other_formula(text, parameters):
    formula = read(text)
    assert not formula.over_classes and formula.parameters == (symbol(parameters),)


@pytest.mark.parametrize(
    ("text", "assume", "takes_class_numbers"),
    [
        ("-sum(y*log(softmax(z)))", None, True),
        ("-sum(y*log(softmax(z)))", "y in {0, ..., K-1}", True),
        ("-sum(y*log(softmax(z)))", "y in [0, 1]", False),
        ("-sum(softmax(y/T)*log(softmax(z/T)))", "T > 0", False),
        ("sum((z-y)^2)", "y in (-inf, inf)", False),
    ],
)
def test_a_label_is_a_class_number_or_a_row(text, assume, takes_class_numbers):
    formula = read(text, assume=assume)
    assert formula.takes_class_numbers == takes_class_numbers
    assert follow(formula.recipe) == formula


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r"-\frac1n\sum_{i=1}^n\sum_k y_{ik}\log p_{ik}", "one row"),
        ("-y*log(p)", "one number a row"),
        (r"-\sum_k w_k y_k\log p_k", "w is a parameter"),
        (r"\sum_k p_k \log\sum_j e^{z_j-z_k}", "pairs of classes"),
        (r"\max_{k \ne y} p_k - p_y", "max over the classes"),
        (r"\sum_k k p_k", "not ordered"),
        (r"\sum_{k=1}^3 p_k^2", "all K classes"),
    ],
)
def test_forms_outside_the_method(text, message):
    with pytest.raises(FormulaError, match=message):
        read(text, P)


def test_written_out_takes_0_log_0_as_0():
    formula = written_out(read("sum(y*log(y/p))/K", P), 2, label=1)
    a, b = formula.scores
    assert formula.expr == sp.log((sp.exp(a) + sp.exp(b)) * sp.exp(-b)) / 2
    assert follow(formula.recipe).scores == (a, b)


def test_probabilities_have_no_margin():
    formula = read("-sum(y*log(softmax((z - m*y)/T)))")
    assert probabilities(formula) == softmax(z / T)
