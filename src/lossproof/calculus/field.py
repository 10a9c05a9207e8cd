"""Expressions as exact ratios of polynomials in their non-rational parts, on FLINT."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

MAX_TERMS = 400
MAX_DEGREE = 120


class TooLarge(Exception):
    """The polynomials would grow past the limits, so the caller keeps what it has."""


@dataclass(frozen=True)
class Ratio:
    """In lowest terms, with a monic denominator."""

    top: fmpq_mpoly
    bottom: fmpq_mpoly

    @classmethod
    def of(cls, top: fmpq_mpoly, bottom: fmpq_mpoly) -> "Ratio":
        if bottom.is_zero():
            raise ZeroDivisionError
        if any(len(p) > MAX_TERMS or p.total_degree() > MAX_DEGREE for p in (top, bottom)):
            raise TooLarge
        common = top.gcd(bottom) * bottom.leading_coefficient()
        return cls(top / common, bottom / common)

    def __add__(self, other: "Ratio") -> "Ratio":
        common = self.bottom.gcd(other.bottom)
        mine, theirs = self.bottom / common, other.bottom / common
        return Ratio.of(self.top * theirs + other.top * mine, mine * other.bottom)

    def __mul__(self, other: "Ratio") -> "Ratio":
        return Ratio.of(self.top * other.top, self.bottom * other.bottom)

    def __pow__(self, n: int) -> "Ratio":
        if abs(n) > MAX_DEGREE:
            raise TooLarge
        base = self if n >= 0 else Ratio.of(self.bottom, self.top)
        return functools.reduce(Ratio.__mul__, [base] * abs(n), Ratio(*[self.bottom**0] * 2))


def primitive(expr: sp.Expr) -> tuple[sp.Rational, sp.Expr]:
    """(c, m) with expr = c m, and the same m for every rational multiple of expr."""
    number, rest = expr.as_coeff_Mul(rational=True)
    if not rest.is_Add:
        return number, rest
    content, rest = rest.primitive()
    lead = max(rest.args, key=lambda term: sp.default_sort_key(term.as_coeff_Mul()[1]))
    if lead.as_coeff_Mul()[0] < 0:
        content, rest = -content, -rest
    return number * content, rest


class Field:
    """The rational functions of `generators`, in which `expr` is `ratio`.

    Powers of one base share a generator: exp(2z) is exp(z) squared, and p^(γ-1) is p^γ over p.
    A sum for which `sealed` is true is one generator, and is never multiplied out.
    """

    def __init__(self, expr: sp.Expr, sealed: Callable[[sp.Expr], bool] = lambda _: False) -> None:
        self._sealed = sealed
        self._seen: set[sp.Expr] = set()
        self._multiples: dict[tuple[sp.Expr, sp.Expr], list[sp.Rational]] = defaultdict(list)
        self._collect(expr)
        keys = sorted(self._multiples, key=sp.default_sort_key)
        self._units = {key: functools.reduce(_gcd, self._multiples[key]) for key in keys}
        self.powers = [(base, self._units[base, m] * m) for base, m in keys]
        self.generators = [base**exponent for base, exponent in self.powers]
        self.ring = fmpq_mpoly_ctx.get(("x", max(len(keys), 1)))
        self._variables = dict(zip(keys, self.ring.gens(), strict=False))
        self._ratios: dict[sp.Expr, Ratio] = {}
        self.ratio = self.convert(expr)

    def _parts(self, power: sp.Expr) -> tuple[sp.Expr, int, list[tuple[sp.Rational, sp.Expr]]]:
        """The base, the whole part of the exponent, and the rest as multiples."""
        if isinstance(power, sp.exp):
            return sp.E, 0, [primitive(power.exp)]
        number, rest = power.exp.as_coeff_Add(rational=True)
        terms = [primitive(term) for term in (*sp.Add.make_args(rest), number % 1) if term != 0]
        return power.base, number.p // number.q, terms

    def _collect(self, expr: sp.Expr) -> None:
        if expr in self._seen or expr.is_Rational:
            return
        self._seen.add(expr)
        if expr.is_Add and self._sealed(expr):
            self._multiples[primitive(expr)[1], sp.S.One].append(sp.S.One)
        elif expr.is_Add or expr.is_Mul:
            for arg in expr.args:
                self._collect(arg)
        elif expr.is_Pow or isinstance(expr, sp.exp):
            base, _, terms = self._parts(expr)
            if expr.is_Pow:
                self._collect(base)
            for multiple, m in terms:  # a root's key must differ from that of its base
                self._multiples[base, sp.S.Half if m == 1 else m].append(multiple * (1 + (m == 1)))
        else:
            self._multiples[expr, sp.S.One].append(sp.S.One)

    def _power(self, base: sp.Expr, m: sp.Expr, multiple: sp.Rational = sp.S.One) -> Ratio:
        variable = Ratio(self._variables[base, m], self.ring.constant(1))
        return variable ** int(multiple / self._units[base, m])

    def convert(self, expr: sp.Expr) -> Ratio:
        """`expr`, which is a part of the field's own expression."""
        if expr not in self._ratios:
            self._ratios[expr] = self._convert(expr)
        return self._ratios[expr]

    def _convert(self, expr: sp.Expr) -> Ratio:
        if expr.is_Rational:
            return Ratio(self.ring.constant(fmpq(expr.p, expr.q)), self.ring.constant(1))
        if expr.is_Add and self._sealed(expr):
            number, rest = primitive(expr)
            return self.convert(number) * self._power(rest, sp.S.One)
        if expr.is_Add or expr.is_Mul:
            join = Ratio.__add__ if expr.is_Add else Ratio.__mul__
            return functools.reduce(join, map(self.convert, expr.args))
        if expr.is_Pow or isinstance(expr, sp.exp):
            base, whole, terms = self._parts(expr)
            result = self.convert(base if whole else sp.S.One) ** whole
            for multiple, m in terms:
                result *= self._power(base, sp.S.Half if m == 1 else m, multiple * (1 + (m == 1)))
            return result
        return self._power(expr, sp.S.One)

    def expand(self, polynomial: fmpq_mpoly) -> sp.Expr:
        """`polynomial` as a plain sum of terms."""
        return sp.Add(
            *(
                sp.Mul(rational(c), *(g ** int(n) for g, n in zip(self.generators, ns) if n))  # noqa: B905
                for ns, c in polynomial.terms()
            )
        )

    def coefficients(self, polynomial: fmpq_mpoly, index: int) -> dict[int, fmpq_mpoly]:
        """`polynomial` by powers of one generator."""
        groups: dict[int, dict] = defaultdict(dict)
        for powers, c in polynomial.terms():
            groups[int(powers[index])][(*powers[:index], 0, *powers[index + 1 :])] = c
        return {n: self.ring.from_dict(terms) for n, terms in groups.items()}


def rational(number: fmpq) -> sp.Rational:
    return sp.Rational(int(number.p), int(number.q))


def _gcd(a: sp.Rational, b: sp.Rational) -> sp.Rational:
    return sp.Rational(sp.igcd(a.p, b.p), sp.ilcm(a.q, b.q))


def roots(expr: sp.Expr, x: sp.Symbol) -> list[tuple[sp.Expr, sp.Expr]]:
    """Each (part, value) where a part of `expr` that holds x taking that value makes a factor 0."""
    try:
        field = Field(expr)
    except (TooLarge, ZeroDivisionError):
        return []
    found = []
    for factor, _ in field.ratio.top.factor()[1]:
        parts = [i for i, g in enumerate(field.generators) if factor.degrees()[i] and g.has(x)]
        if len(parts) == 1 and len(by_power := field.coefficients(factor, parts[0])) == 2:
            value = -field.expand(by_power[0]) / field.expand(by_power[n := max(by_power)])
            found.append((field.generators[parts[0]] ** n, value))
    return found
