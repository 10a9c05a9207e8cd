"""How a textbook arranges an expression, whatever it is then set in."""

import re
from collections.abc import Sequence

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.printer import Printer

from lossproof.calculus.lettering import LETTERS, in_unicode
from lossproof.calculus.lift import Column, Part
from lossproof.formula.functions import Atom, lgamma, printed
from lossproof.formula.lexicon import LETTER_FUNCTIONS, OFTEN_FUNCTIONS
from lossproof.formula.spelling import spelled
from lossproof.render.ordering import (
    factors_of,
    is_negative,
    is_ordinary,
    ordered_factors,
    ordered_terms,
    ordered_variables,
)

_OPERATORS = (sp.Derivative, sp.Sum, sp.Product, sp.Limit, sp.Integral)  # act on all to the right


def _is_primed(expr: sp.Expr) -> bool:
    """Whether it is the derivative of a named function of one variable."""
    inner = expr.expr if isinstance(expr, sp.Derivative) else None
    return isinstance(inner, AppliedUndef) and inner.args == expr.variables[:1]


def looks_like_a_call(before: str, factor: str) -> bool:
    """Whether two printed factors need a dot between them, as the number σ and (z − y) do."""
    found = re.fullmatch(r"(?:\\(?:var)?)?([A-Za-z]+|[Α-ωℓ])(?![A-Za-z])[^(]*", before)
    if not found or not re.match(r"(\\left|\\bigl)?\(", factor):
        return False
    name = spelled(found[1]).replace("ℓ", "ell")
    is_known = re.search(rf"(?<![A-Za-z]){re.escape(before)}\)", factor)  # as in h(1 − h)
    return name in LETTER_FUNCTIONS or (name in OFTEN_FUNCTIONS and not is_known)


def _has_fraction(total: sp.Expr) -> bool:
    return any(is_negative(power.exp) for power in total.atoms(sp.Pow))


def _is_surd(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp == sp.S.Half and factor.base.is_number)


def _under_one_root(factors: list[sp.Expr]) -> list[sp.Expr]:
    if len(roots := [f.base for f in factors if _is_surd(f)]) < 2:
        return factors
    return [sp.sqrt(sp.Mul(*roots), evaluate=False), *(f for f in factors if not _is_surd(f))]


class Textbook(Printer):
    """Order, signs and brackets. A subclass says how each construction is spelled."""

    MINUS: str
    PRIME: str
    PARTIAL: str
    TRANSPOSED: str
    BESIDE: str  # what parts two indices
    CONNECTIVE: str  # a form for the word "and" or "or"
    RELATIONS: dict[str, str]

    def _brackets(self, text: str) -> str:
        raise NotImplementedError

    def _product(self, factors: list[str]) -> str:
        raise NotImplementedError

    def _fraction(self, above: list[sp.Expr], below: list[sp.Expr]) -> str:
        raise NotImplementedError

    def _raised(self, base: str, exponent: sp.Expr) -> str:
        raise NotImplementedError

    def _root(self, radicand: sp.Expr) -> str:
        raise NotImplementedError

    def _name(self, name: str, indices: str = "", upright: bool = False) -> str:
        raise NotImplementedError

    def _slope(self, top: str, variables: list[tuple[sp.Expr, sp.Expr]], d: str) -> str:
        raise NotImplementedError

    def _indices(self, indices: Sequence[sp.Expr]) -> str:
        """Words need a comma between them."""
        has_a_word = any(re.match(r"[A-Za-z]{2}", in_unicode(str(index))) for index in indices)
        return ("," if has_a_word else self.BESIDE).join(map(self._print, indices))

    def _repeated(self, text: str, count: sp.Expr) -> str:
        return text if count == 1 else self._raised(text, sp.sympify(count))

    def _print(self, expr: object, **options: object) -> str:
        if isinstance(expr, sp.Expr) and not expr.is_Mul and list(factors_of(expr)) != [expr]:
            return self._print_Mul(expr)
        if isinstance(expr, lgamma):
            head = f"{self._name('log', upright=True)} {self._name('Gamma')}"
            return head + self._whole(expr.args[0])
        if isinstance(expr, Atom):  # its own methods are for SymPy's printers
            return self._print_Function(expr)
        return str(super()._print(expr, **options))

    def _factor(self, expr: sp.Expr) -> str:
        text = self._print(expr)
        return self._brackets(text) if expr.is_Add or is_negative(expr) else text

    def _side(self, factors: list[sp.Expr]) -> str:
        """A product with no fraction in it."""
        if len(factors) < 2:
            return self._print(factors[0]) if factors else "1"
        return self._product([self._factor(factor) for factor in factors])

    def _print_Add(self, expr: sp.Expr, order: str | None = None) -> str:
        first, *rest = (
            self._whole(term)
            if term.is_Add and [*factors_of(term)] == [term]
            else self._print(term)
            for term in ordered_terms(expr)
        )
        return first + "".join(
            f" {self.MINUS} {term[1:]}" if term.startswith(self.MINUS) else f" + {term}"
            for term in rest
        )

    def _print_Mul(self, expr: sp.Expr) -> str:
        above, below, after, number = [], [], [], sp.S.One
        for factor in factors_of(expr):
            if factor.is_Rational:
                number *= factor
            elif not factor.is_commutative or (
                isinstance(factor, _OPERATORS) and not _is_primed(factor)
            ):
                after.append(factor)
            elif factor.is_Pow and is_negative(factor.exp):
                below.append(factor.base if factor.exp == -1 else factor.base**-factor.exp)
            else:
                above.append(factor)
        for root in [f for f in above if _is_surd(f) and f.base.is_Integer]:
            if number.q % root.base == 0:  # 1/√2 and not √2/2
                above.remove(root)
                below, number = [*below, root], number * root.base
        above, below = _under_one_root(above), _under_one_root(below)
        above += [sp.Integer(abs(number.p))] * (abs(number.p) != 1)
        below += [sp.Integer(number.q)] * (number.q != 1)
        above, below = ordered_factors(above), ordered_factors(below)
        if below and (stacked := [f for f in above if f.is_Add and _has_fraction(f)]):
            above, after = [f for f in above if f not in stacked], stacked + after
        front = [self._fraction(above, below)] if below else list(map(self._factor, above))
        last = after[-1:]  # a sum would take in what follows it
        back = [self._whole(f) if isinstance(f, sp.Sum) else self._factor(f) for f in after[:-1]]
        text = self._product([*front, *back, *map(self._factor, last)] or ["1"])
        return self.MINUS * bool(number < 0) + text

    _print_MatAdd = _print_Add
    _print_MatMul = _print_Mul

    def _print_Rational(self, expr: sp.Rational) -> str:
        size = abs(expr)
        text = str(size) if size.q == 1 else self._fraction([sp.S(size.p)], [sp.S(size.q)])
        return self.MINUS * bool(expr < 0) + text

    _print_Integer = _print_Zero = _print_Rational

    def _print_Pow(self, expr: sp.Pow, rational: bool = False) -> str:
        base, exponent = expr.args
        if exponent.is_Rational and exponent < 0:
            return self._fraction([], [base if exponent == -1 else base**-exponent])
        if exponent == sp.S.Half:
            return self._root(base)
        bare = (
            (base.is_Atom and not base.is_Number)
            or (base.is_Integer and base >= 0)
            or isinstance(base, sp.Indexed | sp.Function | sp.MatrixSymbol | sp.Max | sp.Min)
        ) and not (isinstance(base, sp.exp | sp.log | lgamma) or is_negative(base))
        text = self._print(base)
        return self._raised(text if bare else self._brackets(text), exponent)

    def _print_ExpBase(self, expr: sp.exp) -> str:
        if expr.exp.has(sp.Piecewise) or sp.count_ops(expr.exp) > 6:
            return self._print_Function(expr)
        return self._raised("e", expr.exp)

    _print_exp = _print_ExpBase

    def _print_Relational(self, expr: sp.Rel) -> str:
        if expr.rhs.has(sp.Abs) and expr.lhs.is_Atom and expr.rel_op != "==":
            expr = expr.reversed  # SymPy turns |z| < a round
        relation = self.RELATIONS.get(expr.rel_op, expr.rel_op)
        return f"{self._print(expr.lhs)} {relation} {self._print(expr.rhs)}"

    def _print_Symbol(self, expr: sp.Symbol) -> str:
        return self._name(expr.name)

    _print_Dummy = _print_MatrixSymbol = _print_IndexedBase = _print_Symbol

    def _print_Indexed(self, expr: sp.Indexed) -> str:
        return self._name(expr.base.name, self._indices(expr.indices))

    def _print_Function(self, expr: sp.Function, primes: int = 0) -> str:
        name = expr.func.__name__  # a Greek letter goes by its spelled name
        name = "ell" if name == "l" else name if name in LETTERS else printed(expr.func)
        name = name.lower() if isinstance(expr, sp.Max | sp.Min) else name
        head = self._name(name, upright=True) + self.PRIME * primes
        return head + self._brackets(", ".join(map(self._print, expr.args)))

    _print_sign = _print_log = _print_Max = _print_Min = _print_Function

    def _print_And(self, expr: sp.Basic) -> str:
        parts = (
            self._whole(a) if isinstance(a, sp.And | sp.Or) else self._print(a) for a in expr.args
        )
        return self.CONNECTIVE.format(type(expr).__name__.lower()).join(parts)

    _print_Or = _print_And

    def _print_Column(self, expr: sp.MatrixExpr) -> str:
        entry = expr.args[0]
        return self._print(entry) if entry.is_Atom or entry.is_Function else self._whole(entry)

    def _print_Indicator(self, expr: sp.Expr) -> str:
        return f"[{self._print(expr.args[0])}]"

    def _print_Part(self, expr: sp.MatrixExpr) -> str:
        return self._name(expr.args[0].name, self._indices(expr.args[1:]))

    def _print_UnevaluatedExpr(self, expr: sp.Expr) -> str:
        return self._print(expr.args[0])

    def _print_ZeroMatrix(self, expr: sp.MatrixExpr) -> str:
        return "0"

    def _print_Transpose(self, expr: sp.Transpose) -> str:
        text = self._print(expr.arg)
        is_bare = isinstance(expr.arg, sp.MatrixSymbol | Part | Column)
        return (text if is_bare else self._brackets(text)) + self.TRANSPOSED

    def _print_Diagonal(self, expr: sp.MatrixExpr) -> str:
        return self._name("diag", upright=True) + self._whole(expr.args[0])

    def _print_Inverse(self, expr: sp.Inverse) -> str:
        base = self._print(expr.arg) if expr.arg.is_symbol else self._whole(expr.arg)
        return self._raised(base, sp.S.NegativeOne)

    def _whole(self, expr: sp.Expr) -> str:
        return self._brackets(self._print(expr))

    def _print_Nabla(self, expr: sp.Expr) -> str:
        inner, order = expr.args
        return f"{self._repeated(self._name('∇'), order)} {self._factor(inner)}"

    def _print_Derivative(self, expr: sp.Derivative) -> str:
        inner, variables = expr.expr, ordered_variables(expr)
        d = "d" if is_ordinary(expr) else self.PARTIAL
        if _is_primed(expr):
            return self._print_Function(inner, expr.derivative_count)
        if isinstance(inner, AppliedUndef) and d != "d" and all(x.is_symbol for x in inner.args):
            return self._slope(self._name(inner.name), variables, d)  # ∂ℓ/∂μ, without (μ, u)
        if inner.is_Symbol or isinstance(inner, sp.Indexed):
            return self._slope(self._print(inner), variables, d)
        text = self._print(inner)
        bare = isinstance(inner, sp.Function) and not isinstance(inner, sp.Piecewise)
        return self._product(
            [self._slope("", variables, d), text if bare else self._brackets(text)]
        )
