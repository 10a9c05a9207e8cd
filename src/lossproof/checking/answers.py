"""The right formulas, for a report to show and for slips to be tried on."""

import decimal
import functools

import sympy as sp

from lossproof.calculus.kinks import ordinary
from lossproof.calculus.steps import Calculus
from lossproof.formula.pieces import leaves, split, substitute
from lossproof.formula.printing import FormulaPrinter
from lossproof.formula.reading import Formula

_LARGEST_DENOMINATOR = 9  # that is shown as one: 3/8, but 17.3 and 1e-30
_MOST_EXPANDED = 60  # operations. Nobody multiplies out a longer formula.


class Answers:
    """Nothing is derived until something fails."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        self.forms = functools.cache(self._forms)

    @functools.cached_property
    def _calculus(self) -> Calculus:
        return Calculus(self.formula)

    def textbook(self, order: int) -> sp.Expr:
        """The derivative of `order`, in the user's names."""
        return ordinary(self._calculus.result(order)) if order else self.formula.written

    def pieces(self, order: int) -> list[sp.Expr]:
        whole = self.textbook(order)
        return [case for case, _ in whole.args] if whole.is_Piecewise else [whole]

    def text(self, order: int) -> str:
        expr = self.textbook(order)
        names = {s: value for s, value in self.formula.meanings.items() if expr.has(s)}
        return ", with ".join([show(expr), *(f"{s} = {show(value)}" for s, value in names.items())])

    def _forms(self, order: int) -> list[sp.Expr]:
        """Ways in which a person might write each piece: tidied, raw, and multiplied out."""
        cases = [case.xreplace(self.formula.meanings) for case in self.pieces(order)]
        cases = [case.replace(sp.sign, lambda x: x / sp.Abs(x)) for case in cases]
        raw = [
            piece.diff(self.formula.score, order) for _, piece in leaves(split(self.formula.expr))
        ]
        small = [form for form in cases + raw if sp.count_ops(form) < _MOST_EXPANDED]
        return list(dict.fromkeys([*cases, *raw, *map(sp.expand_mul, small)]))


def show(expr: sp.Basic) -> str:
    """`expr` as it would be typed."""
    decimals = {x: _decimal(x) for x in expr.atoms(sp.Rational) if x.q > _LARGEST_DENOMINATOR}
    return str(_TypedPrinter().doprint(substitute(expr, decimals))).replace("**", "^")


def _decimal(x: sp.Rational) -> sp.Expr:
    """A symbol that is spelled as `x` in decimals, if they end."""
    places = x.q.bit_length()
    if 10**places % x.q:
        return x
    with decimal.localcontext(prec=len(str(x.p)) + places):
        return sp.sign(x) * sp.Dummy(f"{decimal.Decimal(abs(x.p)) / x.q:g}", positive=True)


class _TypedPrinter(FormulaPrinter):
    def _print_Dummy(self, expr: sp.Dummy) -> str:
        return str(expr.name)

    def _as_ordered_terms(self, expr: sp.Expr, order: str | None = None) -> list[sp.Expr]:
        return sorted(expr.as_ordered_terms(), key=lambda term: bool(term.as_coeff_Mul()[0] < 0))
