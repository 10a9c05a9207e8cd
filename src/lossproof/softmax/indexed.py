"""Calculus on sums over a symbolic number of classes.

SymPy's own `diff` confuses a bound index with a free one. Here it only ever sees plain symbols:
sums and indexed names are atoms, and the Kronecker deltas are contracted by `contract`.
"""

from collections.abc import Mapping

import sympy as sp

from lossproof.softmax.notation import K, S, c, definition, is_defined, k, p, total, y, z

ANY = sp.Wild("index")
# Each sum that has a name or a known value, by its summand. A label is a distribution.
GIVEN_SUMS = {sp.exp(z[k]): S, y[k]: sp.S.One, sp.S.One: K}


def differentiate(expr: sp.Expr, index: sp.Symbol) -> sp.Expr:
    """The derivative in z[index], by the chain rule through each atom."""
    masks = {atom: sp.Dummy(real=True) for atom in _atoms(expr)}
    masked, unmask = expr.xreplace(masks), {mask: atom for atom, mask in masks.items()}
    return sp.Add(
        *(masked.diff(mask).xreplace(unmask) * _slope(atom, index) for atom, mask in masks.items())
    )


def _atoms(expr: sp.Expr) -> set[sp.Expr]:
    if isinstance(expr, sp.Sum | sp.Indexed) or is_defined(expr):
        return {expr}
    return set().union(*map(_atoms, expr.args))


def _slope(atom: sp.Expr, index: sp.Symbol) -> sp.Expr:
    if isinstance(atom, sp.Sum):
        if index in atom.variables:
            raise ValueError(f"{index} is bound in {atom}; differentiate by another index.")
        return sp.Sum(differentiate(atom.function, index), *atom.limits)
    if is_defined(atom):
        return contract(differentiate(definition(atom), index))
    return sp.KroneckerDelta(index, *atom.indices) if atom.base == z else sp.S.Zero


def contract(expr: sp.Expr, known: Mapping[sp.Expr, sp.Expr] = GIVEN_SUMS) -> sp.Expr:
    """Split each sum into terms, take out constants, contract deltas and put in `known` sums."""

    def over_all_indices(whole: sp.Sum) -> sp.Expr:
        result = whole.function
        for index in whole.variables:
            terms = sp.Add.make_args(sp.expand(result))
            result = sp.Add(*(_sum_of_product(term, index, known) for term in terms))
        return result

    return expr.replace(lambda e: isinstance(e, sp.Sum), over_all_indices)


def _sum_of_product(term: sp.Expr, index: sp.Symbol, known: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
    varying, constant = sp.sift(
        sp.Mul.make_args(term), lambda factor: index in factor.free_symbols, binary=True
    )
    for factor in varying:
        if isinstance(factor, sp.KroneckerDelta):
            (other,) = set(factor.args) - {index}
            return term.subs(index, other)
    summand = sp.Mul(*varying)
    if index != k and summand.has(k):
        return sp.Mul(*constant) * total(summand, index)
    summand = summand.xreplace({index: k})
    return sp.Mul(*constant) * known.get(summand, total(summand))


def in_probabilities(expr: sp.Expr) -> sp.Expr:
    """`expr` with each exponential of a score written through p."""
    solved = sp.solve(p[k] - definition(p[k]), sp.exp(z[k]))[0]
    return sp.expand(expr).replace(sp.exp(z[ANY]), lambda index: solved.xreplace({k: index}))


def opened(expr: sp.Expr) -> sp.Expr:
    """`expr` in the scores and S alone, with its derivatives taken and its sums contracted."""
    if isinstance(expr, sp.Derivative):
        result = opened(expr.expr)
        for score in expr.variables:
            result = contract(differentiate(result, *score.indices))
        return result
    if expr != S and is_defined(expr):
        return opened(definition(expr))
    if expr.is_Atom or isinstance(expr, sp.Indexed):
        return expr
    if isinstance(expr, sp.Sum):
        return contract(sp.Sum(opened(expr.function), *expr.limits))
    return expr.func(*map(opened, expr.args))


def at_label(expr: sp.Expr) -> sp.Expr:
    """`expr` for the one-hot label of class c."""
    return contract(expr.replace(y[ANY], lambda index: sp.KroneckerDelta(index, c)))


def cases(expr: sp.Expr, first: sp.Symbol, second: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """`expr` where two indices are the same class, and where they are not."""
    return expr.subs(second, first), expr.xreplace({sp.KroneckerDelta(first, second): sp.S.Zero})
