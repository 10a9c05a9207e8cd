"""The real number or the relation that a graph computes, rounding aside."""

import functools
import operator
from collections.abc import Callable

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from lossproof.program.nodes import Node

MEANINGS: dict[str, Callable[..., sp.Basic]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "power": operator.pow,
    "less": functools.partial(sp.Lt, evaluate=False),
    "equal": functools.partial(sp.Eq, evaluate=False),
    "expm1": functools.partial(expm1, evaluate=False),
    "log1p": functools.partial(log1p, evaluate=False),
    "abs": sp.Abs,
    "sqrt": sp.sqrt,
    "exp": sp.exp,
    "log": sp.log,
    "tanh": sp.tanh,
    "sin": sp.sin,
    "cos": sp.cos,
    "arctan": sp.atan,
}
OPERATIONS_FOR = {head: op for op, head in MEANINGS.items()}


def meaning(x: Node) -> sp.Basic:
    """For a short graph, all of whose operations are in MEANINGS."""
    if x.op == "var":
        return sp.Symbol(x.data, real=True)
    if not x.args:
        return x.data if x.op == "const" else sp.Rational(repr(x.data))
    return MEANINGS[x.op](*map(meaning, x.args))
