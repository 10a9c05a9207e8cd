"""Exact quotients of polynomials, on FLINT. Calculus, proofs and rewriting all compute in these."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

import sympy as sp
from flint import fmpq, fmpq_mpoly

from lossproof import effort
from lossproof.algebra.box import Undecided

Poly = fmpq_mpoly

MAX_DEGREE = 200  # past it, a gcd or a factorisation can take seconds
_MOST_TERMS = 1500
_RATIO_COST, _TERM_COST = 10, 4  # in steps of effort


class TooLarge(Undecided):
    """The polynomials would outgrow their budget."""


class Ratio:
    """In lowest terms with a monic denominator; past MAX_DEGREE, only variables are cancelled."""

    def __init__(self, above: Poly, below: Poly | None = None) -> None:
        if below is None:
            below = above**0
        elif below.is_zero():
            raise Undecided
        elif max(len(above), len(below)) > _MOST_TERMS:
            effort.spend(len(above) + len(below))
            raise TooLarge
        else:
            is_modest = max(above.total_degree(), below.total_degree()) <= MAX_DEGREE
            common = above.gcd(below if is_modest or above.is_zero() else below.term_content())
            common *= below.leading_coefficient() / common.leading_coefficient()
            above, below = above / common, below / common
        self.above, self.below = above, below
        effort.spend(_RATIO_COST + _TERM_COST * (len(above) + len(below)))

    @functools.cached_property
    def _text(self) -> str:
        return f"({self.above})/({self.below})"

    def __repr__(self) -> str:
        return self._text

    def __len__(self) -> int:
        """How many terms it has, which is at least one."""
        return len(self.above) + len(self.below)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Ratio)
            and self.above.context() is other.above.context()
            and (self.above, self.below) == (other.above, other.below)
        )

    def __hash__(self) -> int:
        return hash(self._text)

    def __add__(self, other: "Operand") -> "Ratio":
        other = self._like(other)
        if self.below == other.below:
            return Ratio(self.above + other.above, self.below)
        return Ratio(self.above * other.below + other.above * self.below, self.below * other.below)

    def __mul__(self, other: "Operand") -> "Ratio":
        other = self._like(other)
        return Ratio(self.above * other.above, self.below * other.below)

    def __truediv__(self, other: "Operand") -> "Ratio":
        return self * self._like(other) ** -1

    def __pow__(self, n: int) -> "Ratio":
        above, below = (self.above, self.below) if n >= 0 else (self.below, self.above)
        n, count = abs(n), max(len(above), len(below))
        is_variable = count == 1 and all(abs(c) == 1 for c in above.coeffs())
        if not is_variable and (n > MAX_DEGREE or math.comb(count + n - 1, n) > 100 * _MOST_TERMS):
            raise TooLarge
        return Ratio(above**n, below**n)

    def __neg__(self) -> "Ratio":
        return self * -1

    def __sub__(self, other: "Operand") -> "Ratio":
        return self + self._like(other) * -1

    def _like(self, x: "Operand") -> "Ratio":
        if isinstance(x, Ratio | Poly):
            return x if isinstance(x, Ratio) else Ratio(x)
        return Ratio(self.above.context().constant(fmpq(x.numerator, x.denominator)))

    def constant(self) -> Fraction | None:
        if not (self.above.is_constant() and self.below.is_constant()):
            return None
        return Fraction(0) if self.above.is_zero() else fraction(self.above.leading_coefficient())

    def generators(self) -> list[int]:
        return sorted({*generators(self.above), *generators(self.below)})

    @functools.lru_cache(maxsize=4096)  # noqa: B019
    def factors(self) -> tuple[Fraction, list[tuple[Poly, int]]]:
        """The constant, and each irreducible factor with its power."""
        (top, above), (bottom, below) = _factored(self.above), _factored(self.below)
        return fraction(top / bottom), [*above, *((f, -k) for f, k in below)]


Operand = Ratio | Poly | int | Fraction


def _factored(poly: Poly) -> tuple[fmpq, list[tuple[Poly, int]]]:
    """Past MAX_DEGREE, only the variables are taken out."""
    whole = []
    if poly.total_degree() > MAX_DEGREE:
        rest = poly / poly.term_content()
        if rest.total_degree() > MAX_DEGREE:
            poly, whole = poly / rest, [(rest, 1)]
    constant, found = poly.factor()
    return constant, [*((factor, int(k)) for factor, k in found), *whole]


def fraction(x: fmpq) -> Fraction:
    return Fraction(int(x.p), int(x.q))


def rational(x: fmpq | Fraction) -> sp.Rational:
    return sp.Rational(int(x.numerator), int(x.denominator))


def prime_powers(size: Fraction) -> dict[int, int]:
    """Small prime factors with their powers; whatever is left counts as one more."""
    found = {}
    for n, side in ((size.numerator, 1), (size.denominator, -1)):
        for prime in (2, 3, 5, 7):
            if k := sp.multiplicity(prime, n):
                found[prime], n = side * k, n // prime**k
        root = math.isqrt(n)
        if n > 1:
            found |= {root: 2 * side} if root * root == n else {n: side}
    return found


def generators(poly: Poly) -> list[int]:
    return [] if poly.is_zero() else [*itertools.compress(itertools.count(), poly.degrees())]


def terms(poly: Poly) -> Iterator[Poly]:
    return (poly.context().term(c, powers) for powers, c in poly.terms())


def collect(poly: Poly, index: int) -> dict[int, Poly]:
    """The coefficient of each power of one generator."""
    found, generator = {}, poly.context().gen(index)
    effort.spend(_TERM_COST * int(poly.degrees()[index]))
    for power in range(int(poly.degrees()[index]) + 1):
        poly, rest = divmod(poly, generator)
        if not rest.is_zero():
            found[power] = rest
    return found


def substitute(poly: Poly, changes: Mapping[int, Ratio]) -> Ratio:
    index = next((i for i in generators(poly) if i in changes), None)
    if index is None:
        return Ratio(poly)
    parts = (substitute(c, changes) * changes[index] ** k for k, c in collect(poly, index).items())
    return functools.reduce(Ratio.__add__, parts)
