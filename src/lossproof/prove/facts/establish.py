"""The facts that a generated module stores."""

import sympy as sp

from lossproof.facts import Facts
from lossproof.formula.reading import Formula


def establish(formula: Formula, prediction: sp.Expr | None) -> Facts:
    """`prediction` is the one that the module will offer, be it derived or the user's own."""
    if prediction is None:
        return Facts()
    if formula.prediction is not None:
        return Facts("given")
    return Facts("probability" if len(formula.label_values) == 2 else "best label")
