"""Exact rational functions, in which terms that cancel are gone before anything is rounded."""

import functools
import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from lossproof import effort

GENERATORS = 36
RING = fmpq_mpoly_ctx.get(("g", GENERATORS), "lex")
_MOST_TERMS = 1500
_RATIO_COST, _TERM_COST = 10, 4  # steps

Poly = fmpq_mpoly


class TooLarge(Exception):
    """This way of rewriting has outgrown its budget."""


class Ratio:
    """A quotient of polynomials, in lowest terms."""

    def __init__(self, above: Poly | int | Fraction, below: Poly | None = None) -> None:
        if not isinstance(above, Poly):
            above = RING.constant(fmpq(above.numerator, above.denominator))
        if below is None:
            below = RING.constant(1)
        elif below.is_zero():
            raise ZeroDivisionError
        elif max(len(above), len(below)) > _MOST_TERMS:
            effort.spend(len(above) + len(below))
            raise TooLarge
        else:
            common = above.gcd(below)
            common *= below.leading_coefficient() / common.leading_coefficient()
            above, below = above / common, below / common
        self.above, self.below = above, below
        effort.spend(_RATIO_COST + _TERM_COST * len(self))

    @functools.cached_property
    def _text(self) -> str:
        return f"({self.above})/({self.below})"

    def __repr__(self) -> str:
        return self._text

    def __len__(self) -> int:
        """How many terms it has, which is at least one."""
        return len(self.above) + len(self.below)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ratio) and (self.above, self.below) == (other.above, other.below)

    def __hash__(self) -> int:
        return hash(self._text)

    def __add__(self, other: "Operand") -> "Ratio":
        other = _ratio(other)
        return Ratio(self.above * other.below + other.above * self.below, self.below * other.below)

    def __mul__(self, other: "Operand") -> "Ratio":
        other = _ratio(other)
        return Ratio(self.above * other.above, self.below * other.below)

    def __truediv__(self, other: "Operand") -> "Ratio":
        return self * _ratio(other) ** -1

    def __pow__(self, n: int) -> "Ratio":
        above, below = (self.above, self.below) if n >= 0 else (self.below, self.above)
        count = max(len(above), len(below))
        if max(count ** min(abs(n), 6), math.comb(count + abs(n) - 1, abs(n))) > 100 * _MOST_TERMS:
            raise TooLarge
        return Ratio(above ** abs(n), below ** abs(n))

    def __neg__(self) -> "Ratio":
        return self * -1

    def __sub__(self, other: "Operand") -> "Ratio":
        return self + _ratio(other) * -1

    def constant(self) -> Fraction | None:
        if not (self.above.is_constant() and self.below.is_constant()):
            return None
        return Fraction(0) if self.above.is_zero() else fraction(self.above.leading_coefficient())

    def generators(self) -> list[int]:
        return sorted({*generators(self.above), *generators(self.below)})

    @functools.lru_cache(maxsize=4096)  # noqa: B019
    def factors(self) -> tuple[Fraction, list[tuple[Poly, int]]]:
        """The constant, and each irreducible factor with its power."""
        (top, above), (bottom, below) = self.above.factor(), self.below.factor()
        return fraction(top / bottom), [(f, int(k)) for f, k in above] + [
            (f, -int(k)) for f, k in below
        ]


Operand = Ratio | Poly | int | Fraction


def _ratio(x: Operand) -> Ratio:
    return x if isinstance(x, Ratio) else Ratio(x)


def fraction(x: fmpq) -> Fraction:
    return Fraction(int(x.p), int(x.q))


def generators(poly: Poly) -> list[int]:
    return [i for i, degree in enumerate(poly.degrees()) if degree > 0]


def terms(poly: Poly) -> Iterator[Poly]:
    return (RING.term(c, powers) for powers, c in poly.terms())


def collect(poly: Poly, index: int) -> dict[int, Poly]:
    """The coefficient of each power of one generator."""
    found, generator = {}, RING.gen(index)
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
    return sum(parts, Ratio(0))
