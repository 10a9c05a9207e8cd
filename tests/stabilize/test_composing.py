"""Pieces that are put together from parts agree with mpmath's derivatives of the formula."""

import mpmath as mp
import numpy as np
import pytest

import lossproof as lp
from lossproof.formula.cases import cases
from lossproof.formula.functions import lgamma
from lossproof.formula.reading import read
from lossproof.stabilize.composing import composition
from lossproof.verify.advice import refusal

NEGATIVE_BINOMIAL = "lgamma(y+r) - lgamma(r) - lgamma(y+1) + y*log(mu/(r+mu)) + r*log(r/(r+mu))"
MEAN_AND_SIZE = {"mu": "exp(a)", "r": "exp(b)"}
LOSSES = {
    "an event by some time, Lomax": (
        "-log(1 - (1 + 3/exp(a))^(-exp(b)))",
        lambda a, b: -mp.log(1 - (1 + 3 / mp.exp(a)) ** -mp.exp(b)),
        "ab",
    ),
    "no event by then, with a cured share": (
        "-log(sigmoid(c) + (1 - sigmoid(c))*(1 + 3/exp(a))^(-exp(b)))",
        lambda a, b, c: mp.log((mp.exp(c) + 1) / (mp.exp(c) + (1 + 3 / mp.exp(a)) ** -mp.exp(b))),
        "abc",
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_parts_join_to_the_formula_s_derivatives(name):
    text, exact, (*scores,) = LOSSES[name]
    formula, kernels = read(text, scores=scores), lp.derive(text, scores=scores).compile()
    assert composition(formula.expr, formula.signature)
    units = np.eye(len(scores), dtype=int)
    orders = [0 * units[0], *units, *(i + j for i in units for j in units)]
    for point in [(0.3, -0.7, 2.0), (-30.0, 25.0, 1.0), (40.0, -20.0, -7.0), (4.0, 2.5, -30.0)]:
        z = point[: len(scores)]
        with mp.workdps(200):
            expected = [float(mp.diff(exact, z, order.tolist())) for order in orders]
        computed = np.concatenate(kernels.all([z]), axis=None)
        assert computed == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_hurdle_s_two_models_are_planned_apart():
    text = f"-log(1 - sigmoid(c)) - ({NEGATIVE_BINOMIAL}) + log(1 - (r/(r+mu))^r)"
    formula = read(text, MEAN_AND_SIZE, "y >= 1", scores=["a", "b", "c"])
    parts = composition(formula.expr, formula.signature).parts
    used = {"".join(s.name for s in formula.scores if part.has(s)) for part in parts}
    assert used == {"ab", "c"}


def test_the_logarithm_of_gamma_functions_is_taken_apart():
    text = "log(Gamma(y+r)/(Gamma(r)*y!) * (mu/(r+mu))^y * (r/(r+mu))^r)"
    whole, apart = (
        read(x, MEAN_AND_SIZE, "y >= 1", scores=["a", "b"]) for x in (text, NEGATIVE_BINOMIAL)
    )
    assert whole.expr.has(lgamma) and whole.expr != apart.expr
    assert cases(whole.expr, whole.domains) == apart.expr


def test_a_count_that_fails_only_at_fractions_is_to_be_declared_whole():
    formula = read("where(y == 0, softplus(z), exp(z) - y*z + lgamma(y+1))", assume="y >= 0")
    passes = [{"z": 0.5, "y": y} for y in (0.0, 1.5, 7.0)]
    assert "{0, 1, 2, ...}" in refusal(formula, "It fails", [{"z": 0.5, "y": 1e-4}], passes)
    assert "{0, 1, 2, ...}" not in refusal(formula, "It fails", [{"z": 0.5, "y": 1e200}], passes)
