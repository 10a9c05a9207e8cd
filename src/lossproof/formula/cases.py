"""A formula as smooth pieces, with a case for each label that needs its own."""

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.domain import Domain
from lossproof.formula.pieces import MAX_PIECES, Pieces, Split, leaves, split, substitute

Domains = dict[sp.Symbol, Domain]


def cases(expr: sp.Expr, domains: Domains) -> Pieces:
    """Split on each value of a finite domain, on ends where 0 log 0 occurs, then on kinks."""
    tree = _cases(expr, list(domains.items()))
    if sum(1 for _ in leaves(tree)) > 2 * MAX_PIECES:
        raise FormulaError(f"Labels and kinks split the formula into over {2 * MAX_PIECES} cases.")
    return tree


def _cases(expr: sp.Expr, domains: list[tuple[sp.Symbol, Domain]]) -> Pieces:
    if not domains:
        return split(expr)
    (x, domain), rest = domains[0], domains[1:]
    if not expr.has(x):
        return _cases(expr, rest)
    if domain.values:
        *values, last = map(sp.Rational, domain.values)
        tree = _cases(at_value(expr, x, last), rest)
    else:
        ends = [sp.Rational(end) for end in (domain.low, domain.high) if end in domain]
        values = [end for end in ends if x.name != "z" and _vanishing_logs(expr, x, end)]
        tree = _cases(expr, rest)
    for value in reversed(values):
        tree = Split(sp.Eq(x, value), _cases(at_value(expr, x, value), rest), tree)
    return tree


def at_value(expr: sp.Expr, x: sp.Symbol, value: sp.Rational) -> sp.Expr:
    """`expr` at x = value, where 0 log 0 is 0, as in every textbook."""
    logs = {log: sp.Dummy() for log in _vanishing_logs(expr, x, value)}
    result = substitute(expr, logs | {x: value})
    return sp.nan if result.has(*logs.values()) else result


def _vanishing_logs(expr: sp.Expr, x: sp.Symbol, value: sp.Rational) -> list[sp.Expr]:
    return [log for log in expr.atoms(sp.log) if substitute(log.args[0], {x: value}) == 0]
