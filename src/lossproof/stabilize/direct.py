"""An expression as a graph, with no rewriting but of a few steps that always cancel."""

import contextlib
import functools
from collections.abc import Mapping

import sympy as sp

from lossproof.formula.functions import FUNCTIONS, elementary, opened
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.meaning import OPERATIONS_FOR
from lossproof.program.terms import Term, greater, where


def direct(expr: sp.Expr, leaves: Mapping[sp.Symbol, Node]) -> Node | None:
    """`expr` operation for operation, unless it uses a function that NumPy lacks."""

    @functools.cache
    def visit(e: sp.Expr) -> Node:
        if e.is_number:
            return graph.const(e)
        if e.is_Symbol:
            return leaves[e]
        if e.is_Add and (e + 1).func is sp.exp:
            return graph.call("expm1", visit((e + 1).exp))
        if e.is_Add and (ends := _exponents_of_a_difference(e)):
            return _difference_of_exponentials(*(Term(visit(end)) for end in ends))
        if e.is_Add:
            return graph.total(map(visit, e.args))
        if e.is_Mul:
            below = [f for f in e.args if f.is_Pow and f.exp.is_Rational and f.exp < 0]
            return graph.product(
                (visit(f) for f in e.args if f not in below), (visit(1 / f) for f in below)
            )
        if e.is_Pow and e.exp.is_Rational:
            return graph.power(visit(e.base), e.exp)
        if e.is_Pow:
            return graph.node("power", visit(e.base), visit(e.exp))
        if isinstance(e, sp.log) and sp.S.One in sp.Add.make_args(e.args[0]):
            return graph.call("log1p", visit(e.args[0] - 1))
        if isinstance(e, sp.asinh):
            return _asinh(Term(visit(e.args[0])))
        if e.func not in OPERATIONS_FOR and FUNCTIONS[e.func].definition:
            return visit(opened(e.func, *e.args))
        return graph.call(OPERATIONS_FOR[e.func], visit(e.args[0]))

    with contextlib.suppress(KeyError):
        return visit(elementary(expr))
    return None


def _exponents_of_a_difference(total: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """a and b, if it is exp(a) - exp(b)."""
    terms = {k: f for f, k in total.as_coefficients_dict().items() if f.func is sp.exp}
    is_one = len(total.args) == 2 and terms.keys() == {1, -1}
    return (terms[1].exp, terms[-1].exp) if is_one else None


def _difference_of_exponentials(a: Term, b: Term) -> Node:
    size = greater(a, b).apply("exp") * (-abs(a - b)).apply("expm1")
    return where(a < b, size, -size).node


def _asinh(x: Term) -> Node:
    """Its definition cancels near 0 and below it."""
    size = (abs(x) + x * x / (1 + (1 + x * x).apply("sqrt"))).apply("log1p")
    return where(x < 0, -size, size).node
