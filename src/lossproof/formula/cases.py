"""A formula as smooth pieces, with a case for each label that needs its own."""

import contextlib

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.domain import Domain
from lossproof.formula.functions import elementary, lgamma
from lossproof.formula.pieces import MAX_PIECES, Pieces, Split, leaves, root, split, substitute
from lossproof.formula.relations import Relations, gap

Domains = dict[sp.Symbol, Domain]  # the score first


def cases(expr: sp.Expr, domains: Domains, relations: Relations = ()) -> Pieces:
    """Split on each value of a finite domain, on edges where 0 log 0 occurs, then on kinks."""
    tree = _on_edges(expr, domains, relations)
    if sum(1 for _ in leaves(tree)) > 2 * MAX_PIECES:
        raise FormulaError(f"Labels and kinks split the formula into over {2 * MAX_PIECES} cases.")
    return tree


def _on_edges(expr: sp.Expr, domains: Domains, relations: Relations) -> Pieces:
    """As (n - y) log(n - y) needs a case for y = n."""
    if not relations:
        return _cases(expr, domains, list(domains))
    tie, *rest = relations
    tree = _on_edges(expr, domains, tuple(rest))
    x = next(s for s in domains if gap(tie).has(s))
    if tie.rel_op != "<=" or not _vanishing_logs(expr, x, edge := root(gap(tie), x)):
        return tree
    later = tuple(
        r.func(*(side.xreplace({x: edge}) for side in r.args), evaluate=False) for r in rest
    )
    on_edge = _on_edges(
        at_value(expr, x, edge), domains, tuple(r for r in later if gap(r).free_symbols)
    )
    return Split(sp.Eq(*tie.args, evaluate=False), on_edge, tree)


def _cases(expr: sp.Expr, domains: Domains, waiting: list[sp.Symbol]) -> Pieces:
    z = next(iter(domains))
    if not waiting:
        return _with_slopes_at_points(_with_gammas_apart(split(expr)), z)
    (x, *rest), domain = waiting, domains[waiting[0]]
    if not expr.has(x):
        return _cases(expr, domains, rest)
    if domain.values:
        *values, last = map(sp.Rational, domain.values)
        own = {value: at_value(expr, x, value) for value in values}
        tree = _cases(at_value(expr, x, last), domains, rest)
    else:
        ends = [sp.Rational(end) for end in (domain.low, domain.high) if x != z and end in domain]
        own = {end: e for end in ends if (e := _at_an_end(expr, x, end, domains)) is not None}
        tree = _cases(expr, domains, rest)
    for value in reversed(own):
        tree = Split(sp.Eq(x, value), _cases(own[value], domains, rest), tree)
    return tree


def _at_an_end(expr: sp.Expr, x: sp.Symbol, end: sp.Expr, domains: Domains) -> sp.Expr | None:
    """If it needs a case of its own."""
    signs = {s: sp.Dummy(positive=True) for s, d in domains.items() if d.low >= 0 and 0 not in d}
    zeros = [p for p in _vanishing_hazards(expr, x, end) if p.exp.xreplace(signs).is_positive]
    if not zeros and not _vanishing_logs(expr, x, end):
        return None
    return at_value(substitute(expr, dict.fromkeys(zeros, sp.S.Zero)), x, end)


def _with_gammas_apart(pieces: Pieces) -> Pieces:
    """log(Γ(y + r) pʸ) as lgamma(y + r) + y log p, whose derivatives are far smaller."""
    if isinstance(pieces, Split):
        return Split(pieces.condition, *map(_with_gammas_apart, (pieces.then, pieces.otherwise)))
    changes = {}
    for log in pieces.atoms(sp.log):
        factors = {x: x.as_base_exp() for x in sp.Mul.make_args(log.args[0])}
        powers = {x: k * sp.log(b) for x, (b, k) in factors.items() if b.is_positive and b != x}
        if any(x.func is sp.exp and x.has(lgamma) for x in powers):
            others = sp.Mul(*(x for x in factors if x not in powers))
            changes[log] = sp.Add(sp.log(others), *powers.values())
    return pieces.xreplace(changes)


def _with_slopes_at_points(pieces: Pieces, z: sp.Symbol) -> Pieces:
    """In where(z == 0, 1, sinh(z)/z), the derivatives at 0 are those of the piece around it."""
    if not isinstance(pieces, Split):
        return pieces
    test, sides = (
        pieces.condition,
        [_with_slopes_at_points(p, z) for p in (pieces.then, pieces.otherwise)],
    )
    point, around = (0, 1) if test.rel_op == "==" else (1, 0)
    place = root(test.lhs - test.rhs, z) if test.rel_op in ("==", "!=") else None
    if place is not None and not any(isinstance(side, Split) for side in sides):
        step = sp.Dummy(real=True)
        with contextlib.suppress(sp.PoleError, NotImplementedError):
            taylor = (
                elementary(sides[around]).xreplace({z: place + step}).series(step, 0, 3).removeO()
            )
            jump = taylor.xreplace({step: 0}) - elementary(sides[point]).xreplace({z: place})
            if taylor.is_polynomial(step) and sp.expand(jump) == 0:
                sides[point] = taylor.xreplace({step: z - place})
    return Split(test, *sides)


def at_value(expr: sp.Expr, x: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """`expr` at x = value, where 0 log 0 is 0, as in every textbook."""
    logs = {log: sp.Dummy() for log in _vanishing_logs(expr, x, value)}
    result = substitute(expr, logs | {x: value})
    return sp.nan if result.has(*logs.values()) else result


def _vanishing_logs(expr: sp.Expr, x: sp.Symbol, value: sp.Expr) -> list[sp.Expr]:
    return [log for log in expr.atoms(sp.log) if substitute(log.args[0], {x: value}) == 0]


def _vanishing_hazards(expr: sp.Expr, x: sp.Symbol, value: sp.Expr) -> list[sp.Expr]:
    """Powers of 0 that are worked with by their logarithm, as y^b is in exp(-y^b) or if b = e^u."""
    exponents = sp.Tuple(*(e.exp for e in expr.atoms(sp.exp)))
    powers = (p for p in expr.atoms(sp.Pow) if p.exp.has(sp.exp) or exponents.has(p))
    return [p for p in powers if not p.exp.is_number and substitute(p.base, {x: value}) == 0]
