"""What the rules that build one convex function from others ask for."""

import itertools

import sympy as sp

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import NEGATIVE, POSITIVE, Box, Undecided, exact
from lossproof.formula import functions
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.pieces import KINKS
from lossproof.prove.evidence import Reason


def operands(expr: sp.Expr, box: Box) -> tuple[Reason, tuple[sp.Expr, ...]]:
    """The parts whose convexity makes `expr` convex, and strictly so if all of theirs is."""
    if isinstance(expr, sp.Max):
        return Reason.MAXIMUM, expr.args
    if isinstance(expr, sp.Abs):
        return Reason.MAXIMUM, (expr.args[0], -expr.args[0])
    if isinstance(expr, sp.exp | functions.softplus):
        return Reason.OUTER, expr.args
    if isinstance(-expr, sp.log) and box.score_domain == REALS:
        return Reason.WINDOW, (-sp.log(_integrand((-expr).args[0], box)),)
    if expr.is_Pow and _is_constant(expr.exp, box):
        if ranges.span(expr.base, box).low >= 0 and ranges.span(expr.exp, box).low >= 1:
            return Reason.OUTER, (expr.base,)
    elif isinstance(expr, sp.Piecewise):
        sides = (side for _, test in expr.args for r in test.atoms(sp.Rel) for side in r.args)
        if all(_is_constant(side, box) for side in sides):
            return Reason.BRANCHES, tuple(value for value, _ in expr.args)
    raise Undecided


def _integrand(difference: sp.Expr, box: Box) -> sp.Expr:
    """g, where `difference` is G(z + h) - G(z): the integral of g over a window of fixed width.

    By Prekopa's theorem, that is log-concave if g is.
    """
    z = box.score
    if not difference.is_Add or len(difference.args) != 2 or difference.has(*KINKS):
        raise Undecided
    upper, lower = difference.args[0], -difference.args[1]
    if any(symbolic.open_conditions(difference, box)):
        raise Undecided
    for a, b in itertools.product(_lines(upper, z), _lines(lower, z)):
        width = normal.factor((a - b) / symbolic.derivative(b, z), box)
        signs = ranges.signs(width, box)
        if (
            signs in (POSITIVE, NEGATIVE)
            and _is_constant(width, box)
            and normal.same(lower.xreplace({z: z + width}), upper, box)
        ):
            return min(signs) * symbolic.derivative(lower, z)
    raise Undecided


def _lines(expr: sp.Expr, z: sp.Symbol) -> list[sp.Expr]:
    """The largest parts of `expr` that are linear in z."""
    if expr.has(z) and not (slope := symbolic.derivative(expr, z)).has(z):
        return [expr] if slope != 0 else []
    return [line for arg in expr.args for line in _lines(arg, z)][:2]


def _is_constant(expr: sp.Expr, box: Box) -> bool:
    return not expr.has(box.score) and not any(symbolic.open_conditions(expr, box))


def restrict(expr: sp.Expr, x: sp.Symbol, domain: Domain, box: Box) -> sp.Expr | None:
    """`expr` with a label or parameter `x` in `domain`, or None if it then has no value at all."""
    box = box.where(x, domain)
    if domain.values:
        try:
            return symbolic.substitute(expr, {x: exact(domain.low)}, box)
        except symbolic.Undefined:
            return None
    return None if _is_void(expr, box) else expr


def in_gap(
    expr: sp.Expr, x: sp.Symbol, u: sp.Symbol, gap: sp.Expr, box: Box
) -> tuple[sp.Expr, Box]:
    """`expr` with the new symbol `u`, which stands for `gap`, in place of `x`. Then u's box."""
    slope = gap.coeff(x)
    if u in box or gap.has(box.score) or not (slope.is_Rational and slope):
        raise Undecided
    if (solved := x + (u - gap) / slope).has(x) or any(symbolic.open_conditions(gap, box)):
        raise Undecided
    wider = box.where(u, ranges.span(gap, box))
    return symbolic.substitute(expr, {x: solved}, wider), wider


def _is_void(expr: sp.Basic, box: Box) -> bool:
    if isinstance(expr, sp.Piecewise):
        return False
    is_root = expr.is_Pow and expr.exp.is_Rational and not expr.exp.is_Integer
    if (is_root or isinstance(expr, sp.log)) and ranges.signs(expr.args[0], box) == {-1}:
        return True
    return any(_is_void(arg, box) for arg in expr.args)
