"""The right formulas, for a report to show and for slips to be tried on."""

import functools

import sympy as sp

from lossproof.calculus.kinks import ordinary
from lossproof.calculus.steps import Calculus
from lossproof.formula.pieces import leaves, split
from lossproof.formula.printing import FormulaPrinter
from lossproof.formula.reading import Formula


class Answers:
    """Nothing is derived until a function fails."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        self.forms = functools.cache(self._forms)

    @functools.cached_property
    def _calculus(self) -> Calculus:
        return Calculus(self.formula)

    def textbook(self, order: int) -> sp.Expr:
        """The derivative of `order`, in the user's names."""
        return ordinary(self._calculus.slopes[order - 1]) if order else self.formula.written

    def text(self, order: int) -> str:
        expr = self.textbook(order)
        names = {s: value for s, value in self.formula.meanings.items() if expr.has(s)}
        return ", with ".join([show(expr), *(f"{s} = {show(value)}" for s, value in names.items())])

    def _forms(self, order: int) -> list[sp.Expr]:
        """Ways in which a person might write each piece: tidied, raw, and multiplied out."""
        tidied = self.textbook(order).xreplace(self.formula.meanings)
        cases = [case for case, _ in tidied.args] if tidied.is_Piecewise else [tidied]
        cases = [case.replace(sp.sign, lambda x: x / sp.Abs(x)) for case in cases]
        raw = [
            piece.diff(self.formula.score, order) for _, piece in leaves(split(self.formula.expr))
        ]
        small = [form for form in cases + raw if sp.count_ops(form) < 60]
        return list(dict.fromkeys([*cases, *raw, *map(sp.expand_mul, small)]))


def show(expr: sp.Basic) -> str:
    """`expr` as it would be typed."""
    return str(_TypedPrinter().doprint(expr)).replace("**", "^")


class _TypedPrinter(FormulaPrinter):
    def _as_ordered_terms(self, expr: sp.Expr, order: str | None = None) -> list[sp.Expr]:
        return sorted(expr.as_ordered_terms(), key=lambda term: bool(term.as_coeff_Mul()[0] < 0))
