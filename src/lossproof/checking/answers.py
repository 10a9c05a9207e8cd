"""The right formulas, for a report to show and for slips to be tried on."""

import dataclasses
import decimal
import functools
import math
from collections.abc import Mapping

import sympy as sp
from flint import arb

from lossproof.backends.tests.probes import Row
from lossproof.calculus.kinks import ordinary
from lossproof.calculus.steps import Calculus, Entry
from lossproof.checking.findings import Finding
from lossproof.formula.pieces import Pieces, Split, leaves, split, substitute
from lossproof.formula.printing import FormulaPrinter
from lossproof.formula.reading import Formula
from lossproof.oracle.balls import enclose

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

    def textbook(self, entry: Entry) -> sp.Expr:
        """That entry, in the user's names."""
        ordered = tuple(sorted(entry, key=self.formula.scores.index))
        return ordinary(self._calculus.slopes[ordered]) if entry else self.formula.written

    def pieces(self, entry: Entry) -> list[sp.Expr]:
        whole = self.textbook(entry)
        return [case for case, _ in whole.args] if whole.is_Piecewise else [whole]

    def beside(self, found: Finding, entry: Entry) -> Finding:
        """With the right formula."""
        return with_formula(found, self.textbook(entry), self.formula.meanings)

    def inputs(self, row: Row, entry: Entry) -> Row:
        """A value for each symbol in the `forms`."""
        return row

    def _forms(self, entry: Entry) -> list[sp.Expr]:
        """Ways in which a person might write each piece: tidied, raw, and multiplied out."""
        cases = [case.xreplace(self.formula.meanings) for case in self.pieces(entry)]
        cases = [case.replace(sp.sign, lambda x: x / sp.Abs(x)) for case in cases]
        raw = pieces_of(self.formula.expr, entry)
        small = [form for form in cases + raw if sp.count_ops(form) < _MOST_EXPANDED]
        return list(dict.fromkeys([*cases, *raw, *map(sp.expand_mul, small)]))


def with_formula(found: Finding, right: sp.Expr, meanings: Mapping[sp.Symbol, sp.Expr]) -> Finding:
    names = ", ".join(f"{name} = {show(x)}" for name, x in meanings.items() if right.has(name))
    text = f"{show(right)}, with {names}" if names else show(right)
    return dataclasses.replace(found, formula=text, maths=found.maths | {"Right": right})


def pieces_of(expr: sp.Expr, entry: Entry) -> list[sp.Expr]:
    """The derivative of each smooth piece."""
    pieces = dict.fromkeys(piece for _, piece in leaves(split(expr)))
    return [functools.reduce(sp.diff, entry, piece) for piece in pieces]


def by_pieces(expr: sp.Expr, entry: Entry) -> sp.Expr:
    """Those as one expression, which is the derivative wherever no two pieces meet."""

    def joined(tree: Pieces) -> sp.Expr:
        if not isinstance(tree, Split):
            return functools.reduce(sp.diff, entry, tree)
        cases = (joined(tree.then), tree.condition), (joined(tree.otherwise), True)
        return sp.Piecewise(*cases, evaluate=False)

    return joined(split(expr))


def value(expr: sp.Expr, row: Row) -> float:
    ball = enclose(expr, {sp.Symbol(name, real=True): arb(x) for name, x in row.items()})
    return float(ball) if ball.is_finite() else math.nan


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
