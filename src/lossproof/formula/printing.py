"""SymPy expressions as text that the reader takes back."""

import re

import sympy as sp
from sympy.printing.str import StrPrinter

from lossproof.errors import FormulaError
from lossproof.formula.lexicon import NAMES, symbol
from lossproof.formula.spelling import RESERVED

# What Python makes of \alpha, \beta, \frac, \vert, \tanh or \right in a string that is not raw
_LOST_BACKSLASH = re.compile(r"[\a\b\f\v][a-z]|\t(anh|au|heta|ext|imes|ilde|frac)|\r(ight|ho)")


class FormulaPrinter(StrPrinter):
    """Spells a SymPy expression in the formula language, so that both pass the same checks."""

    def _print_Symbol(self, expr: sp.Symbol) -> str:
        if expr.name in ("e", *RESERVED):
            raise FormulaError(f"{expr.name} is a constant or a function, not a symbol.")
        return str(symbol(expr.name))

    _print_Dummy = _print_Symbol

    def _print_Float(self, expr: sp.Float) -> str:
        return repr(float(expr))

    def _print_Exp1(self, expr: sp.Expr) -> str:
        return "e"

    def _print_Infinity(self, expr: sp.Expr) -> str:
        raise FormulaError(f"{expr} is not a real number.")

    _print_NegativeInfinity = _print_ComplexInfinity = _print_Infinity
    _print_NaN = _print_ImaginaryUnit = _print_Infinity

    def _print_Abs(self, expr: sp.Expr) -> str:
        return f"{type(expr).__name__.lower()}({self.stringify(expr.args, ', ')})"

    _print_Max = _print_Min = _print_Abs

    def _print_Function(self, expr: sp.Function) -> str:
        return f"{NAMES.get(expr.func, expr.func.__name__)}({self.stringify(expr.args, ', ')})"

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        *cases, (last, otherwise) = expr.args
        if otherwise != sp.true:
            raise FormulaError("A Piecewise must end with the condition True.")
        opened = "".join(f"where({self._print(c)}, {self._print(e)}, " for e, c in cases)
        return opened + self._print(last) + ")" * len(cases)

    def _print_Relational(self, expr: sp.Rel) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)}"

    def _print_And(self, expr: sp.Basic) -> str:
        return f"({self.stringify(expr.args, f' {type(expr).__name__.lower()} ')})"

    _print_Or = _print_And


def as_text(value: object) -> str:
    if isinstance(value, sp.Expr):
        if value.has(sp.pi) and "pi" in map(str, value.free_symbols):
            raise FormulaError("pi is both the constant and a symbol here. Rename the symbol.")
        return str(FormulaPrinter().doprint(value))
    if isinstance(value, str) and (lost := _LOST_BACKSLASH.search(value)):
        raise FormulaError(
            f'Python took the backslash of {lost[0]!r} for an escape. Write LaTeX as r"...".'
        )
    if isinstance(value, str | int | float):
        return " ".join(str(value).split())
    raise FormulaError(
        f"Expected a name, a formula or a SymPy expression, not {type(value).__name__}."
    )
