"""How NumPy spells each operation that is not one of Python's operators."""

import sympy as sp

from lossproof.backends.spelling import applied, spelled
from lossproof.program.nodes import Node
from lossproof.program.operations import OVER_CLASSES

FUNCTIONS = {
    "min": "np.minimum",
    "max": "np.maximum",
    "abs": "np.abs",
    "sqrt": "np.sqrt",
    "power": "np.power",
    "exp": "np.exp",
    "expm1": "np.expm1",
    "log": "np.log",
    "log1p": "np.log1p",
    "tanh": "np.tanh",
    "arctan": "np.arctan",
    "sin": "np.sin",
    "cos": "np.cos",
    "where": "np.where",
    "series": "_polynomial",
    "chord": "_chord",
    "or": "np.logical_or",
    "and": "np.logical_and",
    **{op: f"_{op}" for op in OVER_CLASSES},
}


def spell(x: Node, args: list[sp.Expr]) -> sp.Expr:
    if x.op == "indicator":
        return spelled(".astype")(*args, sp.Symbol("np.float64"))
    if x.op == "with_label" and args[0].args and x.args[0].classwise and x.args[0].op != "call":
        args = [*args, sp.Symbol("overwrite=True")]  # it has no name, so nothing else holds it
    return applied(x, args, FUNCTIONS)
