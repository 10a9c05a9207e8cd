"""Every form is equal to the formula near the point that it was made for."""

import numpy as np
import pytest
from flint import arb, ctx

from lossproof.formula.parse import symbol
from lossproof.formula.reading import read
from lossproof.oracle.reference import Oracle
from lossproof.program import graph
from lossproof.program.nodes import variable
from lossproof.program.primitives import _polynomial
from lossproof.program.tree import Switch
from lossproof.stabilize import series
from lossproof.stabilize.borders import border_points
from lossproof.stabilize.candidates import Candidates, Variables
from lossproof.stabilize.estimate import Judge

Z = symbol("z")
FORMULAS = [
    "log(cosh(z))",
    "sqrt(1 + z^2) - 1",
    "(1 + z^2)^(1/3) - 1",
    "z - atan(z)",
    "erf(z) - z",
    "log(Phi(z))",
    "log(2 + z^2) - log(3 + z^2)",
    "log(1 - exp(-exp(z)))",
    "softplus(z) - log(2) - z/2",
]


@pytest.mark.parametrize("text", FORMULAS)
@pytest.mark.parametrize("z", [-2.5, 0.05])
def test_every_offer_has_the_formulas_value(text, z):
    formula = read(text)
    truth, judge = Oracle(formula).at({"z": z}).values, Judge({"z": np.array([z])})
    offers = list(
        Candidates(formula.expr, formula.signature.indices, Variables(formula.signature)).near(
            {Z: z}, lambda order: True
        )
    )
    for order in range(3):
        values = [judge.floats(offer.forms[order])[0] for offer in offers if offer.forms[order]]
        assert values
        assert values == pytest.approx([truth[order]] * len(values), rel=1e-8, abs=0)


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_the_tails_of_erfc_are_fitted_to_rounding(depth):
    x = np.array([0, *np.geomspace(1e-3, 1e12, 200)])
    shifted = x + series.TAIL_SCALE
    fitted = (
        _polynomial(
            1 - 2 * series.TAIL_SCALE / shifted, series.erfc_tail_series(depth).coefficients
        )
        / shifted
    )
    with ctx.workprec(600):
        exact = [float(series.erfc_tail(depth, arb(float(t)))) for t in x]
    np.testing.assert_allclose(fitted, exact, rtol=4 * 2.0**-52)


def test_border_points_close_in_from_both_sides():
    test = graph.less(graph.call("exp", variable("z", True)), graph.const(2))
    points = [{"z": z} for z in (-1e300, -3.0, 5.0, 1e10)]
    found = np.array(
        [
            p["z"]
            for p in border_points([Switch(test, graph.ZERO, graph.ONE, "")], points, read("z"))
        ]
    )
    assert found.min() < np.log(2) < found.max()
    np.testing.assert_allclose(found, np.log(2), rtol=1e-11)
