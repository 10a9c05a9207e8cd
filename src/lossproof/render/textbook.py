"""How a textbook arranges an expression, whatever it is then set in."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.printer import Printer

from lossproof.calculus.lettering import GREEK, LETTERS
from lossproof.formula.functions import EVEN, ODD, Atom, heads, printed
from lossproof.formula.lexicon import LETTER_FUNCTIONS, OFTEN_FUNCTIONS
from lossproof.formula.recipe import LABEL, SCORE
from lossproof.formula.spelling import spelled

_OPERATORS = (sp.Derivative, sp.Sum, sp.Product, sp.Limit, sp.Integral)  # act on all to the right
_ODD: tuple[type[sp.Function], ...] = (*heads(lambda row: row.mirror == ODD), sp.sign)
_EVEN: tuple[type[sp.Function], ...] = (*heads(lambda row: row.mirror == EVEN), sp.Abs)


class Roles(NamedTuple):
    """The names of the score and the label, which decide the order of terms and factors."""

    score: str = SCORE
    label: str = LABEL


ROLES = ContextVar("roles", default=Roles())  # noqa: B039 (it is a tuple)


@contextmanager
def printing(roles: Roles) -> Iterator[None]:
    token = ROLES.set(roles)
    try:
        yield
    finally:
        ROLES.reset(token)


def is_in_the_score(variables: list[tuple[sp.Expr, sp.Expr]]) -> bool:
    """Whether a derivative is in the score alone, and so an ordinary one."""
    return [str(x) for x, _ in variables] == [ROLES.get().score]


def ordered_terms(total: sp.Expr) -> list[sp.Expr]:
    """Added terms before subtracted ones and short before long, but a sum before its penalty."""

    def place(term: sp.Expr) -> tuple:
        factors = term.args if term.is_Mul else (term,)
        plain = [f for f in factors if not isinstance(f, sp.Sum | sp.MatrixExpr)]
        size = sum(1 for factor in plain for _ in sp.preorder_traversal(factor))
        number = 0 if term == 1 else 2 if term.is_number else 1
        order = (len(plain) == len(factors), size, not _has_score(term), sp.default_sort_key(term))
        return is_negative(term), number, *order

    return sorted(total.args, key=is_negative if isinstance(total, sp.MatAdd) else place)


def cases(expr: sp.Piecewise) -> list[tuple[sp.Expr, sp.Basic]]:
    """Its values and conditions, with those of a Piecewise in the last place in the same list."""
    *first, (last, condition) = map(tuple, expr.args)
    nested = isinstance(last, sp.Piecewise) and condition == sp.true
    return [*first, *(cases(last) if nested else [(last, condition)])]


def _has_score(expr: sp.Expr) -> bool:
    return any(s.name == ROLES.get().score for s in expr.atoms(sp.Symbol))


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


def is_negative(term: sp.Basic) -> bool:
    """Whether `term` is written with a leading minus sign."""
    return sum(bool(f.is_Number and f.is_extended_negative) for f in _factors(term)) % 2 == 1


def _factor_place(factor: sp.Expr) -> tuple:
    """The order in 2 y γ p σ(z) (1 - p)^γ (p - y) tanh(z) log(p) x."""
    base = factor.base if factor.is_Pow else factor
    names = {s.name.partition("_")[0] for s in base.atoms(sp.Symbol)}
    letter = base.is_Symbol or base.is_Indexed
    ranks = (
        factor.is_Number,
        factor.is_number,
        names == {ROLES.get().label} and (base.is_Add or letter),
        letter and names <= GREEK.keys() - {"mu"},
        letter and "x" not in names,
        base.is_Add and not _has_score(base) and names <= GREEK.keys() - {"mu"},
        isinstance(base, Atom | sp.exp),
        base.is_Add and factor.is_Pow and not factor.exp.is_Rational,
        base.is_Add,
        not (letter or isinstance(base, sp.log)),
        not letter,
        True,
    )
    return ranks.index(True), len(base.args), sp.count_ops(base), sp.default_sort_key(factor)


def _ordered_factors(factors: list[sp.Expr]) -> list[sp.Expr]:
    """With h beside 1 - h, and then as the chain rule gives them: (p - y) v h (1 - h)."""
    ordered = sorted(factors, key=_factor_place)
    bases = {factor: factor.base if factor.is_Pow else factor for factor in ordered}
    pairs = [
        (a, b)
        for a, b in itertools.permutations(ordered, 2)
        if bases[b].is_Add and not bases[a].is_Add and bases[b] == 1 - bases[a]
    ]
    if len(bases) < len(ordered):
        return ordered
    for a, b in pairs:
        ordered.remove(a)
        ordered.insert(ordered.index(b), a)
    return sorted(ordered, key=lambda f: (not f.is_number, not (pairs and _is_residual(f))))


def _is_residual(factor: sp.Expr) -> bool:
    letters = [term.as_coeff_Mul()[1] for term in factor.args] if factor.is_Add else []
    names = [
        x.base.name if x.is_Indexed else x.name for x in letters if x.is_Symbol or x.is_Indexed
    ]
    return len(names) == len(letters) == 2 and ROLES.get().label in names


def _factors(product: sp.Expr) -> Iterable[sp.Expr]:
    """The factors, undoing SymPy's habits of writing a/2 + b/2 and -tanh(y - z)."""
    base, n = product.args if product.is_Pow and product.exp.is_Integer else (product, 1)
    if product.is_Mul:
        for factor in product.args:
            yield from _factors(factor)
    elif isinstance(base, _ODD + _EVEN) and _is_backwards(base.args[0]):
        turned = base.func(-base.args[0], evaluate=False)
        yield sp.S.NegativeOne ** (n * isinstance(base, _ODD))
        yield turned if n == 1 else sp.Pow(turned, n, evaluate=False)
    elif product.is_Add and product.is_commutative and (q := _common_denominator(product)) > 1:
        yield from (sp.Rational(1, q), sp.Add(*(q * term for term in product.args)))
    else:
        yield product


def _has_fraction(total: sp.Expr) -> bool:
    return any(is_negative(power.exp) for power in total.atoms(sp.Pow))


def _is_surd(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp == sp.S.Half and factor.base.is_number)


def _under_one_root(factors: list[sp.Expr]) -> list[sp.Expr]:
    if len(roots := [f.base for f in factors if _is_surd(f)]) < 2:
        return factors
    return [sp.sqrt(sp.Mul(*roots), evaluate=False), *(f for f in factors if not _is_surd(f))]


def _is_backwards(difference: sp.Expr) -> bool:
    moving = [t for t in difference.args if _has_score(t)]
    return bool(difference.is_Add and moving) and all(map(is_negative, moving))


def _common_denominator(total: sp.Expr) -> int:
    found = {term.as_coeff_Mul(rational=True)[0].q for term in total.args}
    return found.pop() if len(found) == 1 and sp.count_ops(total) < 9 else 1


class Textbook(Printer):
    """Order, signs and brackets. A subclass says how each construction is spelled."""

    MINUS: str
    PRIME: str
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

    def _name(self, name: str, indices: tuple[sp.Expr, ...] = (), upright: bool = False) -> str:
        raise NotImplementedError

    def _slope(self, top: str, variables: list[tuple[sp.Expr, sp.Expr]]) -> str:
        raise NotImplementedError

    def _print(self, expr: object, **options: object) -> str:
        if isinstance(expr, sp.Expr) and not expr.is_Mul and list(_factors(expr)) != [expr]:
            return self._print_Mul(expr)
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
            self._brackets(self._print(term)) if term.is_Add else self._print(term)
            for term in ordered_terms(expr)
        )
        return first + "".join(
            f" {self.MINUS} {term[1:]}" if term.startswith(self.MINUS) else f" + {term}"
            for term in rest
        )

    def _print_Mul(self, expr: sp.Expr) -> str:
        above, below, after, number = [], [], [], sp.S.One
        for factor in _factors(expr):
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
        above, below = _ordered_factors(above), _ordered_factors(below)
        if below and (stacked := [f for f in above if f.is_Add and _has_fraction(f)]):
            above, after = [f for f in above if f not in stacked], stacked + after
        front = [self._fraction(above, below)] if below else list(map(self._factor, above))
        text = self._product(front + list(map(self._factor, after)) or ["1"])
        return self.MINUS * bool(number < 0) + text

    _print_MatAdd = _print_Add
    _print_MatMul = _print_Mul

    def _print_Rational(self, expr: sp.Rational) -> str:
        size = abs(expr)
        text = str(size) if size.q == 1 else self._fraction([size.numerator], [size.denominator])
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
        ) and not (isinstance(base, sp.exp | sp.log) or is_negative(base))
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
        return self._name(expr.base.name, expr.indices)

    def _print_Function(self, expr: sp.Function, primes: int = 0) -> str:
        name = expr.func.__name__  # a Greek letter goes by its spelled name
        name = "ell" if name == "l" else name if name in LETTERS else printed(expr.func)
        head = self._name(name, upright=True) + self.PRIME * primes
        return head + self._brackets(", ".join(map(self._print, expr.args)))

    _print_sign = _print_Function

    def _print_log(self, expr: sp.log) -> str:
        return self._print_Function(expr)

    def _print_Max(self, expr: sp.Expr) -> str:
        head = self._name(type(expr).__name__.lower(), upright=True)
        return head + self._brackets(", ".join(map(self._print, expr.args)))

    _print_Min = _print_Max

    def _print_Column(self, expr: sp.MatrixExpr) -> str:
        entry = expr.args[0]
        return self._print(entry) if entry.is_Symbol or entry.is_Function else self._whole(entry)

    def _print_Diagonal(self, expr: sp.MatrixExpr) -> str:
        return self._name("diag", upright=True) + self._whole(expr.args[0])

    def _print_Inverse(self, expr: sp.Inverse) -> str:
        base = self._print(expr.arg) if expr.arg.is_symbol else self._whole(expr.arg)
        return self._raised(base, sp.S.NegativeOne)

    def _whole(self, expr: sp.Expr) -> str:
        return self._brackets(self._print(expr))

    def _print_Nabla(self, expr: sp.Expr) -> str:
        inner, order = expr.args
        nabla = self._name("∇")
        return f"{nabla if order == 1 else self._raised(nabla, order)} {self._factor(inner)}"

    def _print_Derivative(self, expr: sp.Derivative) -> str:
        inner, variables = expr.expr, list(expr.variable_count)
        if _is_primed(expr):
            return self._print_Function(inner, expr.derivative_count)
        if inner.is_Symbol or isinstance(inner, sp.Indexed):
            return self._slope(self._print(inner), variables)
        text = self._print(inner)
        bare = isinstance(inner, sp.Function) and not isinstance(inner, sp.Piecewise)
        return self._product([self._slope("", variables), text if bare else self._brackets(text)])
