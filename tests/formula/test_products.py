"""Names that are products without their sign."""

import pytest
import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.reading import amend, follow, read, read_stored


@pytest.mark.parametrize(
    ("text", "meaning", "options"),
    [
        ("log(1+e^z) - yz", "log(1+e^z) - y*z", {"assume": "y in {0, 1}"}),
        ("λz^2", "lambda*z^2", {}),
        ("αβz² + λ_1*z + λ2", "alpha*beta*z^2 + lambda_1*z + lambda2", {}),
        ("zy^2/2 + exp(-yz)", "z*y^2/2 + exp(-y*z)", {}),
        ("a*z^2 + ayz", "a*z^2 + a*y*z", {}),
        ("kz^2", "k*z^2", {"assume": "k > 0"}),
        ("ze^z + λe^z", "z*e^z + lambda*e^z", {}),
        ("p - pz", "p - p*z", {"let": {"p": "sigmoid(yz)"}}),
        ("e^η - yη + yeta", "e^eta - y*eta + y*eta", {"scores": "η"}),
    ],
)
def test_a_product_needs_no_sign(text, meaning, options):
    formula = read(text, **options)
    assert formula.expr == read(meaning, **options).expr
    assert "yz" not in str(formula.expr)
    assert follow(formula.recipe) == formula


@pytest.mark.parametrize(
    ("text", "name", "options"),
    [
        ("eta*z + zeta", "zeta", {}),
        ("(t - a)^2 + eta", "eta", {"scores": "t"}),
        ("size*z", "size", {}),
        ("z/yz", "yz", {"assume": "yz > 0"}),
        ("y*z + yz", "yz", {"assume": "yz in (-inf, inf)"}),
        (sp.Symbol("yz") * sp.Symbol("z"), "yz", {}),
        (sp.Symbol("λz") * sp.Symbol("z"), "lambdaz", {}),
    ],
)
def test_other_names_stay_whole_and_are_read_so_again(text, name, options):
    formula = read(text, **options)
    assert name in map(str, formula.parameters)
    again = read(formula.text, formula.let, formula.assume, scores=formula.recipe.scores)
    assert again.expr == amend(formula.recipe).expr == formula.expr


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("1/yz", r"1/\(y\*z\) or \(1/y\)\*z"),
        ("e^-λz", r"e\^\(-lambda\*z\) or e\^\(-lambda\)\*z"),
        ("z + ye^(-z)", r"Write y\*e"),
        ("ez - y*z", r"Write e\*z"),
        ("mu*z - ymu", r"Write y\*mu"),
    ],
)
def test_a_doubtful_product_is_refused(text, advice):
    with pytest.raises(FormulaError, match=advice):
        read(text)


@pytest.mark.parametrize("name", ["yz", "λz", "ye"])
def test_what_was_stored_keeps_its_reading(name):
    formula = read_stored(f"(z - y)^2 + z/{name}", {}, ())
    assert len(formula.parameters) == 1
    assert read(formula.text, assume=formula.assume).expr == formula.expr
