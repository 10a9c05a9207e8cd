"""Ratios of polynomials whose variables stand for powers, such as exp(z/2) or sqrt(1 + z^2)."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq, fmpq_mpoly_ctx

from lossproof.algebra.box import Undecided
from lossproof.algebra.symbolic import bounded, size
from lossproof.formula import sizes

MAX_TERMS = 400
MAX_DEGREE = 120  # of a polynomial that is factored
MAX_EXPONENT = 10**9


@dataclass(frozen=True)
class Power:
    """`base ** (unit * multiple)`. Powers with one base and unit share a variable of the ring."""

    base: sp.Expr
    unit: sp.Expr = sp.S.One
    multiple: Fraction = Fraction(1)


# A tree is a rational number, a Power, ("+", tree, ...), ("*", tree, ...) or ("^", tree, n).
Tree = Any


def is_compound(base: sp.Expr) -> bool:
    return base.is_Add or base.is_Mul or base.is_Pow or base.is_Rational


class Ratio(NamedTuple):
    top: Any  # a polynomial
    bottom: Counter[str]  # the powers of polynomials in `Ring.known`


def _powers(tree: Tree, tree_of: Callable[[sp.Expr], Tree]) -> Iterator[Power]:
    if isinstance(tree, Power):
        yield tree
        if tree.unit == 1 and is_compound(tree.base):
            yield from _powers(tree_of(tree.base), tree_of)
    elif isinstance(tree, tuple):
        for branch in tree[1:]:
            yield from _powers(branch, tree_of)


def rational(number: fmpq) -> sp.Rational:
    return sp.Rational(int(number.p), int(number.q))


class Ring:
    """Polynomials in one variable for each family of powers in a tree."""

    def __init__(self, tree: Tree, tree_of: Callable[[sp.Expr], Tree]) -> None:
        steps: dict[tuple[sp.Expr, sp.Expr], Fraction] = {}
        for power in _powers(tree, tree_of):
            a, b = steps.get((power.base, power.unit), Fraction(0)), power.multiple
            above, below = (
                math.gcd(a.numerator, b.numerator),
                math.lcm(a.denominator, b.denominator),
            )
            is_root = power.unit == 1 and is_compound(power.base)
            steps[power.base, power.unit] = Fraction(1 if is_root else above, below)
        order = sorted(steps, key=lambda key: (-size(key[0]), sp.default_sort_key(key)))
        self.steps = {key: steps[key] for key in order}
        self.context = fmpq_mpoly_ctx.get(("x", max(len(order), 1)), "lex")
        self.variables = dict(zip(order, self.context.gens(), strict=False))
        self.known: dict[str, Any] = {}
        self.relations: list[Any] = []  # r^n - f for each root r of a sum or a number f
        for base, unit in reversed(order):
            if unit == 1 and is_compound(base):
                top, bottom = self.ratio(tree_of(base))
                if not bottom and (n := steps[base, unit].denominator) <= MAX_DEGREE:
                    self.relations.insert(0, self.variables[base, unit] ** n - top)

    def ratio(self, tree: Tree) -> Ratio:
        if isinstance(tree, Power):
            n = int(tree.multiple / self.steps[tree.base, tree.unit])
            return self.power(Ratio(self.variables[tree.base, tree.unit], Counter()), n)
        if not isinstance(tree, tuple):
            return Ratio(self.context.constant(fmpq(tree.p, tree.q)), Counter())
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

    def cancel(self, top: Any, bottom: Counter[str]) -> Ratio:
        if top.is_zero():
            return Ratio(top, Counter())
        bottom = bottom.copy()
        for key in bottom if top.total_degree() <= MAX_DEGREE else ():
            while bottom[key] and (top % self.known[key]).is_zero():
                top, bottom[key] = top / self.known[key], bottom[key] - 1
        return Ratio(top, +bottom)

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

    def power(self, base: Ratio, n: int) -> Ratio:
        top, bottom = base
        if n < 0:
            if top.is_zero():
                raise Undecided
            constant, powers = self.split(top)
            top, bottom = self.product(bottom) / constant, powers
        return Ratio(self.raised(top, abs(n)), +Counter({k: m * abs(n) for k, m in bottom.items()}))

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
            if any(sizes.power_problem(base, exponent) for base, exponent in powers):
                raise Undecided
            yield bounded(sp.Mul(rational(number), *(base**n for base, n in powers)))

    def expression(self, polynomial: Any) -> sp.Expr:
        return bounded(sp.Add(*self.terms(polynomial)))
