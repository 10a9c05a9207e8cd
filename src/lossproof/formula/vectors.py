"""Expressions over classes, in which a score or a label stands for each class's entry in turn.

As in NumPy, arithmetic goes entry by entry. `total` and `logsumexp` leave one number a row.
"""

from collections.abc import Collection, Mapping, Sequence

import sympy as sp
from sympy.printing.printer import Printer

K = sp.Symbol("K", real=True)  # the number of classes


class OverClasses(sp.Function):
    """A function of all the classes' entries. It has no derivative in one entry alone."""

    nargs = 1
    is_real = True

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        call = rf"\operatorname{{{self.func}}}\left({printer._print(self.args[0])}\right)"
        return f"{call}^{{{exp}}}" if exp else call


class softmax(OverClasses):
    is_positive = True


class logsumexp(OverClasses):
    pass


class total(OverClasses):
    pass


total.__name__ = "sum"  # as it is read and printed
HEADS: dict[str, type[OverClasses]] = {head.__name__: head for head in (total, softmax, logsumexp)}


def is_per_class(expr: sp.Basic, vectors: Collection[sp.Symbol]) -> bool:
    """Whether it has an entry for each class, as the `vectors` have, and not one number a row."""
    if isinstance(expr, OverClasses):
        return isinstance(expr, softmax)
    return expr in vectors or any(is_per_class(arg, vectors) for arg in expr.args)


def folded(expr: sp.Expr) -> sp.Expr:
    """With exp(a)/sum(exp(a)) as softmax(a), and log(sum(exp(a))) as logsumexp(a)."""

    def exponent(x: sp.Basic) -> sp.Expr | None:
        is_sum_of_exp = isinstance(x, total) and isinstance(x.args[0], sp.exp)
        return x.args[0].args[0] if is_sum_of_exp else None

    def fold(x: sp.Expr) -> sp.Expr:
        if isinstance(x, sp.log) and (a := exponent(x.args[0])) is not None:
            return logsumexp(a)
        for base, power in (factor.as_base_exp() for factor in x.args if x.is_Mul):
            if (a := exponent(base)) is not None and sp.exp(-power * a) in x.args:
                x *= (softmax(a) * base / sp.exp(a)) ** -power
        return x

    return expr.replace(lambda x: x.is_Mul or isinstance(x, sp.log), fold)


def opened(expr: sp.Expr) -> sp.Expr:
    """With softmax and logsumexp by their definitions, so that `total` alone is left."""
    with_sums = expr.replace(softmax, lambda a: sp.exp(a) / total(sp.exp(a)))
    return with_sums.replace(logsumexp, lambda a: sp.log(total(sp.exp(a))))


def at_class(expr: sp.Basic, entries: Mapping[sp.Symbol, sp.Expr]) -> sp.Basic:
    """With one class's `entries` put in, outside any function over classes. 0 log 0 is 0."""
    if isinstance(expr, OverClasses) or not expr.args:
        return entries.get(expr, expr)
    args = [at_class(arg, entries) for arg in expr.args]
    return sp.S.Zero if expr.is_Mul and sp.S.Zero in args else expr.func(*args)


def added_up(expr: sp.Expr, classes: Sequence[Mapping[sp.Symbol, sp.Expr]]) -> sp.Expr:
    """With each sum written out, given each class's entries. One that is per class stays so."""
    known = opened(expr).xreplace({K: sp.Integer(len(classes))})
    return known.replace(total, lambda term: sp.Add(*(at_class(term, each) for each in classes)))
