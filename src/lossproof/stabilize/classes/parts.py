"""A reduced loss, or the term of a sum, as parts that can each be made stable alone."""

from collections.abc import Collection, Iterator

import sympy as sp

Weighted = Iterator[tuple[sp.Expr, sp.Expr]]


def weighted(expr: sp.Expr, variables: Collection[sp.Symbol], label: sp.Symbol) -> Weighted:
    """Weights that are free of the `variables`, and the parts that they weigh.

    Terms of one weight and in the same variables stay together, since they may cancel.
    """
    wholes: dict[sp.Expr, sp.Expr] = {}
    for weight, part in _terms(expr, variables, label):
        number, rest = weight.as_coeff_Mul()
        wholes[rest] = wholes.get(rest, 0) + number * part
    for weight, whole in wholes.items():
        parts: dict[frozenset[sp.Symbol], sp.Expr] = {}
        for term in sorted(sp.Add.make_args(whole), key=lambda x: not x.has(*variables)):
            own = frozenset(filter(term.has, variables))
            key = own or next(iter(parts), own)  # a constant goes with the first
            parts[key] = parts.get(key, 0) + term
        yield from ((weight, part) for part in parts.values())


def _terms(expr: sp.Expr, variables: Collection[sp.Symbol], label: sp.Symbol) -> Weighted:
    for term in sp.Add.make_args(expr):
        weight, part = term.as_independent(*variables, as_Add=False)
        if part.has(label) and not part.is_Add:  # y log y has a value where log y has none
            weight, part = term.as_independent(*variables, label, as_Add=False)
        inner = _terms(part, variables, label) if part.is_Add else [(sp.S.One, part)]
        yield from ((weight * more, x) for more, x in inner)


def divergence(term: sp.Expr, p: sp.Symbol, q: sp.Symbol, gap: sp.Symbol) -> sp.Expr | None:
    """The g of a `term` q g(log p - log q) that vanishes where the probabilities p and q agree."""
    ratio = sp.expand_log(term.xreplace({p: q * sp.exp(gap)}))
    found = sp.expand_log(sp.factor(ratio / q, deep=True))
    found = sp.expand_mul(found) if found.has(q) else found
    return found if not found.has(q) and sp.expand(found.xreplace({gap: 0})) == 0 else None
