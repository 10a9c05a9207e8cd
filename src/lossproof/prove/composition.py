"""What the rules that build one convex function from others ask for."""

import sympy as sp

from lossproof.formula import atoms
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Z
from lossproof.prove import calculus, ranges
from lossproof.prove.box import Box, Undecided, exact
from lossproof.prove.evidence import Reason


def operands(expr: sp.Expr, box: Box) -> tuple[Reason, tuple[sp.Expr, ...]]:
    """The parts whose convexity makes `expr` convex, and strictly so if all of theirs is."""
    if isinstance(expr, sp.Max):
        return Reason.MAXIMUM, expr.args
    if isinstance(expr, sp.Abs):
        return Reason.MAXIMUM, (expr.args[0], -expr.args[0])
    if isinstance(expr, sp.exp | atoms.softplus):
        return Reason.OUTER, expr.args
    if expr.is_Pow and not expr.exp.has(Z) and not any(calculus.open_conditions(expr.exp, box)):
        if ranges.span(expr.base, box).low >= 0 and ranges.span(expr.exp, box).low >= 1:
            return Reason.OUTER, (expr.base,)
    raise Undecided


def restrict(expr: sp.Expr, x: sp.Symbol, domain: Domain, box: Box) -> sp.Expr | None:
    """`expr` with a label or parameter `x` in `domain`, or None if it then has no value at all."""
    box = box.where(x, domain)
    if domain.values:
        try:
            return calculus.substitute(expr, {x: exact(domain.low)}, box)
        except calculus.Undefined:
            return None
    return None if _is_void(expr, box) else expr


def _is_void(expr: sp.Basic, box: Box) -> bool:
    if isinstance(expr, sp.Piecewise):
        return False
    is_root = expr.is_Pow and expr.exp.is_Rational and not expr.exp.is_Integer
    if (is_root or isinstance(expr, sp.log)) and ranges.signs(expr.args[0], box) == {-1}:
        return True
    return any(_is_void(arg, box) for arg in expr.args)
