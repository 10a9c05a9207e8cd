"""Exact algebra: a smooth expression as a ratio of polynomials in its exponentials, roots and logs.

Each result equals its argument wherever that is smooth on the box. Equal things may go
unrecognised, and work past a fixed size raises `Undecided`.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq, fmpq_mpoly_ctx

from lossproof.formula import atoms, limits
from lossproof.prove import ranges
from lossproof.prove.box import NEGATIVE, POSITIVE, Box, Signs, Undecided
from lossproof.prove.calculus import KINKS, MAX_NESTING, bounded, nesting, size

MAX_TERMS = 400
MAX_DEGREE = 120  # of a polynomial that is factored
MAX_EXPONENT = 10**9

_DEFINITIONS = {
    sp.sinh: lambda x: (sp.exp(x) - sp.exp(-x)) / 2,
    sp.cosh: lambda x: (sp.exp(x) + sp.exp(-x)) / 2,
    sp.tanh: lambda x: 1 - 2 / (sp.exp(2 * x) + 1),
    sp.erfc: lambda x: 1 - sp.erf(x),
}
_REFLECTIONS = {  # f(-x) from f(x) and x
    atoms.sigmoid: lambda f, x: 1 - f,
    atoms.Phi: lambda f, x: 1 - f,
    atoms.phi: lambda f, x: f,
}


@functools.lru_cache(maxsize=4096)
def unfold(expr: sp.Expr) -> sp.Expr:
    """`expr` in exp, log, erf and atan alone."""
    if expr.is_Atom:
        return expr
    if nesting(expr) > MAX_NESTING:
        raise Undecided
    args = tuple(map(unfold, expr.args))
    if isinstance(expr, atoms.Atom):
        return unfold(expr.definition(*args))
    if expr.func in _DEFINITIONS:
        return bounded(_DEFINITIONS[expr.func](*args))
    return expr if args == expr.args else expr.func(*args)


def same(a: sp.Expr, b: sp.Expr, box: Box) -> bool:
    """Whether `a` and `b`, both smooth on `box`, are shown to be equal there."""
    try:
        return a == b or not terms(a - b, box)[0] or not terms(unfold(a - b), box)[0]
    except Undecided:
        return False


def evident(expr: sp.Expr, box: Box) -> Signs:
    """The signs of `expr` that interval arithmetic leaves, before and after factoring."""
    found = ranges.signs(expr, box)
    for opened in (False, True):
        if len(found) > 1:
            found &= ranges.signs(factor(unfold(expr) if opened else expr, box), box)
    return found


def factor(expr: sp.Expr, box: Box) -> sp.Expr:
    return sp.Mul(*(base**n for base, n in factors(expr, box)))


def factors(expr: sp.Expr, box: Box) -> tuple[tuple[sp.Expr, int], ...]:
    """Bases and whole exponents whose product is `expr`. The first base is a rational number."""
    return _factors(expr, box.of(expr))


@functools.lru_cache(maxsize=4096)
def _factors(expr: sp.Expr, box: Box) -> tuple[tuple[sp.Expr, int], ...]:
    if expr.is_Rational:
        return ((expr, 1),)
    ring, ratio = _as_ratio(expr, box)
    constant, powers = ring.split(ratio.top)
    powers.subtract(ratio.bottom)
    found = [(ring.expression(ring.known[key]), n) for key, n in powers.items() if n and constant]
    return ((_rational(constant), 1), *found)


def terms(expr: sp.Expr, box: Box) -> tuple[list[sp.Expr], sp.Expr]:
    """The terms of the numerator of `expr`, and its denominator."""
    ring, ratio = _as_ratio(expr, box.of(expr))
    below = (ring.expression(ring.known[key]) ** n for key, n in ratio.bottom.items())
    return list(ring.terms(ratio.top)), sp.Mul(*below)


@dataclass(frozen=True)
class _Power:
    """`base ** (unit * multiple)`. Powers with one base and unit share a variable of the ring."""

    base: sp.Expr
    unit: sp.Expr = sp.S.One
    multiple: Fraction = Fraction(1)


# A tree is a rational number, a _Power, ("+", tree, ...), ("*", tree, ...) or ("^", tree, n).
Tree = Any


def _tree(expr: sp.Expr, box: Box) -> Tree:
    if expr.is_Rational:
        return expr
    if expr.is_Symbol or expr.is_NumberSymbol:
        return _Power(expr)
    if expr.is_Atom or isinstance(expr, KINKS):
        raise Undecided
    if expr.is_Add or expr.is_Mul:
        return ("+" if expr.is_Add else "*", *(_tree(arg, box) for arg in expr.args))
    if expr.is_Pow and expr.exp.is_Integer:
        return ("^", _tree(expr.base, box), int(expr.exp))
    return _function(expr, box.of(expr))


@functools.lru_cache(maxsize=4096)
def _function(expr: sp.Expr, box: Box) -> Tree:
    if expr.is_Pow:
        return _exponential(expr.exp * _logarithm(expr.base, box), box)
    (inner,) = expr.args
    if isinstance(expr, sp.exp):
        return _exponential(inner, box)
    if isinstance(expr, sp.log):
        parts = (term.as_coeff_Mul() for term in sp.Add.make_args(_logarithm(inner, box)))
        return (
            "+",
            *(("*", n, _Power(f) if f.func is sp.log else _tree(f, box)) for n, f in parts),
        )
    inner = _tidy(inner, box)
    if expr.func in _REFLECTIONS and inner.could_extract_minus_sign():
        return _tree(_REFLECTIONS[expr.func](expr.func(-inner), -inner), box)
    tidied = expr.func(inner)
    return _Power(tidied) if tidied.func is expr.func else _tree(tidied, box)


def _tidy(expr: sp.Expr, box: Box) -> sp.Expr:
    top, bottom = terms(expr, box)
    return bounded(sp.Add(*top) / bottom)


def _logarithm(expr: sp.Expr, box: Box) -> sp.Expr:
    """The logarithm of a positive `expr`, taken apart as far as its factors have plain signs."""
    parts, rest = [], sp.S.One
    for whole, n in factors(expr, box):
        base, exponent = (whole, sp.S.One) if whole.is_Rational else whole.as_base_exp()
        if base is sp.E:
            parts.append(n * exponent)
        elif (sign := ranges.signs(base, box)) == POSITIVE or (
            sign == NEGATIVE and exponent.is_Integer
        ):
            parts.append(n * exponent * _plain_log(min(sign) * base))
            rest *= 1 if sign == POSITIVE else (-1) ** abs(int(n * exponent))
        else:
            rest *= whole**n
    return sp.Add(*parts, sp.log(rest, evaluate=rest == 1))


def _plain_log(x: sp.Expr) -> sp.Expr:
    if x.is_Rational and max(x.p, x.q) < 10**12:
        return sp.Add(*(n * sp.log(prime) for prime, n in sp.factorrat(x).items()))
    return sp.log(x, evaluate=False)


def _exponential(exponent: sp.Expr, box: Box) -> Tree:
    top, bottom = terms(exponent, box)
    bounded(sp.Tuple(*top, *[bottom] * len(top)))
    powers: list[Tree] = []
    for term in top:
        number, unit = (term / bottom).as_coeff_Mul()
        logs = [f for f in sp.Mul.make_args(unit) if isinstance(f, sp.log)]
        base, unit = (logs[0].args[0], unit / logs[0]) if len(logs) == 1 else (sp.E, unit)
        multiple = Fraction(number.p, number.q)
        if unit == 1 and _is_compound(base):
            whole, multiple = divmod(multiple, 1)
            powers.append(("^", _tree(base, box), whole))
        powers += [_Power(base, unit, multiple)] if multiple else []
    return ("*", *powers)


def _is_compound(base: sp.Expr) -> bool:
    return base.is_Add or base.is_Mul or base.is_Pow or base.is_Rational


class _Ratio(NamedTuple):
    top: Any  # a polynomial
    bottom: Counter[str]  # the powers of polynomials in `_Ring.known`


@functools.lru_cache(maxsize=4096)
def _as_ratio(expr: sp.Expr, box: Box) -> tuple["_Ring", _Ratio]:
    tree = _tree(expr, box)
    ring = _Ring(tree, box)
    return ring, ring.ratio(tree)


def _powers(tree: Tree, box: Box) -> Iterator[_Power]:
    if isinstance(tree, _Power):
        yield tree
        if tree.unit == 1 and _is_compound(tree.base):
            yield from _powers(_tree(tree.base, box), box)
    elif isinstance(tree, tuple):
        for branch in tree[1:]:
            yield from _powers(branch, box)


def _rational(number: fmpq) -> sp.Rational:
    return sp.Rational(int(number.p), int(number.q))


class _Ring:
    """Polynomials in one variable for each family of powers in a tree."""

    def __init__(self, tree: Tree, box: Box) -> None:
        steps: dict[tuple[sp.Expr, sp.Expr], Fraction] = {}
        for power in _powers(tree, box):
            a, b = steps.get((power.base, power.unit), Fraction(0)), power.multiple
            above, below = (
                math.gcd(a.numerator, b.numerator),
                math.lcm(a.denominator, b.denominator),
            )
            is_root = power.unit == 1 and _is_compound(power.base)
            steps[power.base, power.unit] = Fraction(1 if is_root else above, below)
        order = sorted(steps, key=lambda key: (-size(key[0]), sp.default_sort_key(key)))
        self.steps = {key: steps[key] for key in order}
        self.context = fmpq_mpoly_ctx.get(("x", max(len(order), 1)), "lex")
        self.variables = dict(zip(order, self.context.gens(), strict=False))
        self.known: dict[str, Any] = {}
        self.relations: list[Any] = []  # r^n - f for each root r of a sum or a number f
        for base, unit in reversed(order):
            if unit == 1 and _is_compound(base):
                top, bottom = self.ratio(_tree(base, box))
                if not bottom and (n := steps[base, unit].denominator) <= MAX_DEGREE:
                    self.relations.insert(0, self.variables[base, unit] ** n - top)

    def ratio(self, tree: Tree) -> _Ratio:
        if isinstance(tree, _Power):
            n = int(tree.multiple / self.steps[tree.base, tree.unit])
            return self.power(_Ratio(self.variables[tree.base, tree.unit], Counter()), n)
        if not isinstance(tree, tuple):
            return _Ratio(self.context.constant(fmpq(tree.p, tree.q)), Counter())
        if tree[0] == "^":
            return self.power(self.ratio(tree[1]), tree[2])
        parts = [self.ratio(branch) for branch in tree[1:]]
        if tree[0] == "*":
            top = functools.reduce(self.times, (p.top for p in parts), self.context.constant(1))
            return self.cancel(top, sum((p.bottom for p in parts), Counter()))
        bottom: Counter[str] = functools.reduce(Counter.__or__, (p.bottom for p in parts))
        return self.cancel(
            sum(self.times(p.top, self.product(bottom - p.bottom)) for p in parts), bottom
        )

    def cancel(self, top: Any, bottom: Counter[str]) -> _Ratio:
        if top.is_zero():
            return _Ratio(top, Counter())
        bottom = bottom.copy()
        for key in bottom if top.total_degree() <= MAX_DEGREE else ():
            while bottom[key] and (top % self.known[key]).is_zero():
                top, bottom[key] = top / self.known[key], bottom[key] - 1
        return _Ratio(top, +bottom)

    def times(self, a: Any, b: Any) -> Any:
        if len(a) * len(b) > 50 * MAX_TERMS:
            raise Undecided
        result = a * b
        for relation in self.relations:
            result %= relation
        if len(result) > MAX_TERMS:
            raise Undecided
        return result

    def raised(self, a: Any, n: int) -> Any:
        if n > (MAX_EXPONENT if len(a) == 1 and abs(a.leading_coefficient()) == 1 else MAX_DEGREE):
            raise Undecided
        if n < 2:
            return a**n
        half = self.raised(a, n // 2)
        return self.times(self.times(half, half), a ** (n % 2))

    def product(self, powers: Counter[str]) -> Any:
        parts = (self.raised(self.known[key], n) for key, n in powers.items())
        return functools.reduce(self.times, parts, self.context.constant(1))

    def power(self, base: _Ratio, n: int) -> _Ratio:
        top, bottom = base
        if n < 0:
            if top.is_zero():
                raise Undecided
            constant, powers = self.split(top)
            top, bottom = self.product(bottom) / constant, powers
        return _Ratio(
            self.raised(top, abs(n)), +Counter({k: m * abs(n) for k, m in bottom.items()})
        )

    def split(self, polynomial: Any) -> tuple[fmpq, Counter[str]]:
        """A constant and the powers of irreducible factors; past a size, only of variables."""
        if polynomial.is_zero():
            return fmpq(0), Counter()
        content = polynomial.term_content()
        rest = polynomial / content
        constant, found = rest.factor() if rest.total_degree() <= MAX_DEGREE else (1, [(rest, 1)])
        found = [*found, *zip(self.context.gens(), content.degrees(), strict=True)]
        self.known |= {str(part): part for part, _ in found}
        powers = Counter({str(part): int(n) for part, n in found if n})
        return constant * content.leading_coefficient(), powers

    def terms(self, polynomial: Any) -> Iterator[sp.Expr]:
        for degrees, number in polynomial.terms():
            powers = [
                (base, unit * sp.Rational(step * int(n)))
                for ((base, unit), step), n in zip(self.steps.items(), degrees, strict=False)
                if n
            ]
            if any(limits.power_problem(base, exponent) for base, exponent in powers):
                raise Undecided
            yield bounded(sp.Mul(_rational(number), *(base**n for base, n in powers)))

    def expression(self, polynomial: Any) -> sp.Expr:
        return bounded(sp.Add(*self.terms(polynomial)))
