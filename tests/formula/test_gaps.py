"""A formula has no value where a part that cancels has none."""

import pytest

import lossproof as lp
from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.reading import read


@pytest.mark.parametrize(
    "text",
    [
        "z^3/z",
        "sqrt(z)^4",
        "z^2 + 0*log(z)",
        "z^2 + z/z",
        "exp(log(z))^2",
        "z^2 + log(z) - log(z)",
        "1/(1/z^2)",
        "(z + 2)^3/(z + 2)",
        "where(z < 1, z^3/z, z^2)",
    ],
)
def test_a_gap_is_kept(text):
    derivation = lp.derive(text)
    assert derivation.convexity.verdict == "unknown" and not derivation.convexity.regions
    with pytest.raises(lp.AccuracyError, match="undefined"):
        derivation.compile()
    assert lp.derive(text, assume="z > 0").convexity.strict


def test_outside_its_gap_a_formula_works():
    assert lp.derive("z^3/z", assume="z > 0").compile().all(3) == (9, 6, 2)
    assert lp.derive("where(z > 0, z^3/z, 0)").compile().value([-1, 0, 3]).tolist() == [0, 0, 9]
    assert lp.derive("z^3/z", assume="z >= 0").convexity.strict  # a closed end is left out
    assert lp.derive("z^4/z").convexity.verdict == "not convex"


def test_a_gap_in_a_definition_is_kept():
    assert lp.derive("p^4", let={"p": "sqrt(z)"}).convexity.verdict == "unknown"
    assert lp.derive("p^2", let={"p": "z^2/z"}).convexity.verdict == "unknown"


@pytest.mark.parametrize("text", [*CATALOGUE, "y*log(y/exp(z))", "where(z > 0, 1/sqrt(z), 0)"])
def test_an_ordinary_formula_has_no_gap_in_the_score(text):
    formula = read(text)
    assert not any(gap.has(formula.score) for gap in formula.gaps)
