"""Expressions on one line of Unicode, as in σ(z)(1 − σ(z))."""

import itertools
import re

import sympy as sp
from sympy.printing.str import StrPrinter

from lossproof.calculus.lettering import SUBSCRIPTS, in_unicode, script
from lossproof.render.ordering import cases
from lossproof.render.textbook import Textbook, looks_like_a_call

RELATIONS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "->": "→", "<=>": "⇔"}
SUPERSCRIPTS = dict(zip("0123456789+−Tnz", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ᵀⁿᶻ", strict=True))


def unicode_math(expr: sp.Basic) -> str:
    return str(_UnicodePrinter().doprint(expr))


def _outside_brackets(text: str) -> str:
    while (shorter := re.sub(r"\([^()]*\)", "", text)) != text:
        text = shorter
    return text


class _UnicodePrinter(Textbook, StrPrinter):
    printmethod = "_unicode"
    MINUS, PRIME, PARTIAL, RELATIONS = "−", "′", "∂", RELATIONS
    TRANSPOSED, BESIDE, CONNECTIVE = "ᵀ", "", " {} "

    def doprint(self, expr: sp.Basic) -> str:
        return str(self._print(expr)).replace("′′′", "‴").replace("′′", "″")

    def _brackets(self, text: str) -> str:
        return f"({text})"

    def _product(self, factors: list[str]) -> str:
        text = factors[0]
        for before, factor in itertools.pairwise(factors):
            if re.search(r"/|\^", _outside_brackets(before)):
                gap = " " if re.fullmatch(r"[d∂][²³]?/\S+", before) else " · "
            elif factor[0].isdigit() or looks_like_a_call(before, factor):
                gap = " · "
            else:
                short = re.match(r"[^\W\d](?![A-Za-z/])", factor)
                is_word = re.search(r"[A-Za-z]{2}\w*$", before)  # rate(a + b) would be a function
                joined = (factor[0] == "(" and not is_word) or (before.isdigit() and short)
                gap = "" if joined else " "
            text += gap + factor
        return text

    def _fraction(self, above: list[sp.Expr], below: list[sp.Expr]) -> str:
        top = self._factor(above[0]) if len(above) == 1 else self._side(above)
        bottom = self._factor(below[0]) if len(below) == 1 else f"({self._side(below)})"
        return f"{top} / {bottom}" if re.search(r"\^\w+$", top) else f"{top}/{bottom}"

    def _raised(self, base: str, exponent: sp.Expr) -> str:
        small = SUPERSCRIPTS if exponent.is_Integer else {}
        return base + script(self._print(exponent), small, "^")

    def _root(self, radicand: sp.Expr) -> str:
        text = self._print(radicand)
        return "√" + (text if radicand.is_Symbol or radicand.is_Integer else f"({text})")

    def _name(self, name: str, indices: str = "", upright: bool = False) -> str:
        return in_unicode(name, indices)

    def _slope(self, top: str, variables: list[tuple[sp.Expr, sp.Expr]], d: str) -> str:
        below = "".join(self._repeated(d + self._print(x), n) for x, n in variables)
        return f"{self._repeated(d, sum(n for _, n in variables))}{top}/{below}"

    def _print_Float(self, expr: sp.Float) -> str:
        return str(sp.sstr(expr, full_prec=False)).replace("-", "−")

    def _print_factorial(self, expr: sp.factorial) -> str:
        (x,) = expr.args
        return (self._print(x) if x.is_symbol else self._whole(x)) + "!"

    def _print_gamma(self, expr: sp.gamma) -> str:
        return "Γ" + self._whole(expr.args[0])

    def _print_Abs(self, expr: sp.Abs) -> str:
        return f"|{self._print(expr.args[0])}|"

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        rows = (
            self._print(value) + (" otherwise" if test == sp.true else f" if {self._print(test)}")
            for value, test in cases(expr)
        )
        return "{" + "; ".join(rows) + "}"

    def _print_Sum(self, expr: sp.Sum) -> str:
        sign = "Σ" if isinstance(expr, sp.Sum) else "Π"
        signs = (sign + script(self._print(i), SUBSCRIPTS, "_") for i in expr.variables)
        return f"{' '.join(signs)} {self._factor(expr.function)}"

    _print_Product = _print_Sum

    def _print_Limit(self, expr: sp.Limit) -> str:
        inner, x, target, side = expr.args
        mark = "" if target.is_infinite else {"+": "⁺", "-": "⁻"}.get(str(side), "")
        return f"lim({self._print(x)} → {self._print(target)}{mark}) {self._factor(inner)}"

    def _print_MatrixBase(self, expr: sp.Matrix) -> str:
        return "[" + "; ".join(", ".join(map(self._print, row)) for row in expr.tolist()) + "]"

    def _print_KroneckerDelta(self, expr: sp.KroneckerDelta) -> str:
        return self._name("delta", self._indices(expr.args))

    def _print_Contains(self, expr: sp.Contains) -> str:
        return " ∈ ".join(map(self._print, expr.args))

    def _print_Interval(self, expr: sp.Interval) -> str:
        ends = f"{self._print(expr.start)}, {self._print(expr.end)}"
        return "[("[bool(expr.left_open)] + ends + "])"[bool(expr.right_open)]

    def _print_constant(self, expr: sp.Basic) -> str:
        constants = {sp.oo: "∞", -sp.oo: "−∞", sp.pi: "π", sp.E: "e", sp.Reals: "ℝ"}
        return constants[expr]

    _print_Infinity = _print_NegativeInfinity = _print_Pi = _print_constant
    _print_Exp1 = _print_Reals = _print_constant
