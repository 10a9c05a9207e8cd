"""The ready-made forms of intervals hold at points from all over the narrowed domain."""

import re

import numpy as np
import pytest

from lossproof.calculus.density import expanded
from lossproof.formula.cases import cases
from lossproof.formula.pieces import leaves
from lossproof.formula.reading import read
from lossproof.oracle.reference import Oracle
from lossproof.stabilize.estimate import Judge
from lossproof.stabilize.intervals import Intervals
from lossproof.verify.measure import Reference

LIKELIHOODS = {  # A and B are the ends in standard units
    "normal": "Phi(B) - Phi(A)",
    "normal, by erf": "(erf(B/sqrt(2)) - erf(A/sqrt(2)))/2",
    "normal tail": "1 - Phi(A + B)",
    "truncated normal": "phi(B)/exp(u)/(1 - Phi(A))",
    "logistic": "sigmoid(B) - sigmoid(A)",
    "logistic, by exp": "1/(1 + exp(-B)) - 1/(1 + exp(-A))",
    "log-logistic": "1/(1 + (a/exp(z))^exp(u)) - 1/(1 + (b/exp(z))^exp(u))",
    "Weibull": "exp(-(a/exp(z))^exp(u)) - exp(-(b/exp(z))^exp(u))",
    "delayed entry": "exp((a/exp(z))^exp(u) - (b/exp(z))^exp(u))",
    "an event after it": "(b/exp(z))^exp(u)*exp(u + (a/exp(z))^exp(u) - (b/exp(z))^exp(u))/b",
    "Gumbel": "exp(-exp(A)) - exp(-exp(B))",
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_one_form_serves_narrow_wide_central_and_far_intervals(name):
    text = re.sub("[AB]", lambda end: f"(({end[0].lower()}-z)/exp(u))", LIKELIHOODS[name])
    formula = expanded(
        read(text, None, "0 < a < b", scores=["z", "u"], labels=["a", "b"], density=True)
    )
    found = Intervals.of(formula.expr, formula.signature)
    assert found.found
    assert found.rest == 0
    points = [
        {"z": z, "u": u, "a": 1.5, "b": 1.5 + width}
        for z in (-60.0, -2.0, 1.4, 1.5 + 2**-31, 1.6, 5.0, 70.0)
        for u in (-1.0, 0.7, 9.0)
        for width in (2**-30, 0.2, 3.0, 100.0)
    ]
    reference = Reference(Oracle(formula), points)
    forms = map(Judge(reference.columns).floats, found.forms(formula.signature.indices))
    assert np.max([reference.errors(order, x) for order, x in enumerate(forms)]) <= 8


def test_a_hazard_of_zero_gets_a_case_of_its_own():
    text = "-log(exp(-exp(z)*y^b) - exp(-exp(z)*(y+1)^b))"
    formula = read(text, assume=["y >= 0", "b > 0"])
    pieces = [piece for _, piece in leaves(cases(formula.expr, formula.domains))]
    assert [piece.has(formula.label) for piece in pieces] == [False, True]
