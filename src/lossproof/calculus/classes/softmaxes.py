"""Names for each softmax of a formula, and for its denominator."""

from typing import NamedTuple

import sympy as sp

from lossproof.calculus.classes.notation import Notation, rebuilt
from lossproof.formula.reading import Formula, put_in
from lossproof.formula.vectors import OverClasses, folded, logsumexp, softmax, total


class Softmax(NamedTuple):
    """`share` is exp(`exponent`) over `denominator`, which is the sum of those."""

    exponent: sp.Expr
    share: sp.Symbol
    denominator: sp.Symbol


class Softmaxes:
    """Defines the user's names in `notation`, so that no function over classes but sum is left."""

    def __init__(self, formula: Formula, notation: Notation) -> None:
        self._notation, self._opened = notation, put_in(formula.definitions)
        self._given = {folded(value): name for name, value in reversed(self._opened.items())}
        self.found: dict[sp.Expr, Softmax] = {}  # by the exponent, in the scores and the labels
        for name, value in formula.definitions.items():
            meaning = folded(self._opened[name])
            if _exponent(meaning) is not None and _exponent(folded(value)) is None:
                value = meaning
            if (named := self._named(folded(value))) != name:
                notation.define(name, named)
        self.loss = self._named(folded(formula.written))

    def _named(self, expr: sp.Basic) -> sp.Basic:
        if (exponent := _exponent(expr)) is None:
            inner = (arg for arg in expr.args if arg.has(OverClasses))
            return rebuilt(expr, {arg: self._named(arg) for arg in inner})
        _, share, denominator = self._softmax(exponent)
        return {softmax: share, logsumexp: sp.log(denominator), total: denominator}[expr.func]

    def _softmax(self, exponent: sp.Expr) -> Softmax:
        notation, key = self._notation, folded(exponent.xreplace(self._opened))
        if key not in self.found:
            letters = "pqr" if key.has(notation.z) else "qrs"
            share = self._given.get(softmax(key)) or notation.fresh(*letters)
            whole = self._given.get(total(sp.exp(key))) or notation.fresh("S", "Z", "R")
            self.found[key] = Softmax(exponent := self._named(exponent), share, whole)
            notation.define(whole, total(sp.exp(exponent)))
            notation.define(share, sp.exp(exponent) / whole)
            notation.shares.append(share)
        return self.found[key]


def _exponent(expr: sp.Basic) -> sp.Expr | None:
    """The a of softmax(a), logsumexp(a) or sum(exp(a))."""
    if isinstance(expr, total):
        return expr.args[0].exp if isinstance(expr.args[0], sp.exp) else None
    return expr.args[0] if isinstance(expr, OverClasses) else None
