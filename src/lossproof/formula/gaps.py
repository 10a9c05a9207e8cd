"""Where a formula has no value, though SymPy's form of it has one: z^3/z is read as z^2.

A need is one of 1/x, sqrt(x) and log(x), or a `where` that holds one. It has a value exactly where
the operation that it stands for does.
"""

from collections.abc import Iterable, Iterator

import sympy as sp

from lossproof.formula.functions import OF_POSITIVES


def of_logarithm(x: sp.Expr) -> list[sp.Expr]:
    return [] if x.is_number or x.is_positive else [sp.log(x, evaluate=False)]


def of_power(base: sp.Expr, exponent: sp.Expr) -> list[sp.Expr]:
    found = []
    if not (exponent.is_Integer or base.is_number or base.is_nonnegative):
        varying = (x for x in sp.Mul.make_args(base) if not x.is_positive)  # SymPy takes those out
        found.append(sp.Pow(sp.Mul(*varying), sp.S.Half, evaluate=False))
    if exponent.is_number and exponent.is_negative:
        found += [sp.Pow(x, -1, evaluate=False) for x in _vanishing_factors(base)]
    return found


def needs(expr: sp.Basic) -> Iterator[sp.Expr]:
    """Those that `expr` still shows."""
    if isinstance(expr, sp.Piecewise):
        yield from needs(expr.args[0].cond)
        if any(next(needs(case), None) is not None for case in expr.args):
            yield expr
        return
    for arg in expr.args:
        yield from needs(arg)
    if isinstance(expr, OF_POSITIVES):
        yield from of_logarithm(*expr.args)
    elif isinstance(expr, sp.Pow):
        yield from of_power(*expr.args)


def lost(written: Iterable[sp.Expr], expr: sp.Expr) -> tuple[sp.Expr, ...]:
    """Those of the needs `written` that `expr` no longer shows."""
    shown = set(needs(expr))
    for log in [need for need in shown if isinstance(need, sp.log)]:
        shown.update(of_power(log.args[0], -sp.S.Half))
    return tuple(need for need in dict.fromkeys(written) if need not in shown)


def _vanishing_factors(x: sp.Expr) -> Iterator[sp.Expr]:
    for factor in sp.Mul.make_args(x):
        if factor.is_Pow and factor.exp.is_number:
            yield from _vanishing_factors(factor.base) if factor.exp.is_positive else ()
        elif not (factor.is_number or isinstance(factor, sp.exp) or factor.is_nonzero):
            yield factor
