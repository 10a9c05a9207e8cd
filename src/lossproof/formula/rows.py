"""What a row of the table of functions can say."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp

from lossproof.formula.domain import REALS, Domain

ODD, EVEN = (0, -1), (0, 1)  # as mirrors
Rule = Callable[[sp.Expr], sp.Expr]


@dataclass(frozen=True)
class Taylor:
    """The sum over j of coefficient(j) * x^(first + step * j)."""

    name: str
    sums_to: str
    coefficient: Callable[[int], Fraction]
    first: int
    step: int
    radii: tuple[float, ...]  # how far from 0 it is worth summing in floating point

    def power(self, j: int) -> int:
        return self.first + self.step * j


@dataclass(frozen=True)
class Tail:
    """An odd function tends to `limit` + weight(x) * (the sum over k of coefficient(k) / x^2k)."""

    limit: sp.Expr
    weight: Rule
    coefficient: Callable[[int], sp.Expr]


@dataclass(frozen=True)
class Function:
    slope: Rule  # in the form that a textbook prints
    definition: Rule | None = None
    is_partial: bool = False  # undefined somewhere, so that only a hand-out keeps it folded
    needs_positive: bool = False  # whether it is primitive, and has values only to the right of 0
    values: Domain = REALS  # holds its range
    direction: int = 1  # strictly rising or falling, or else 0; if it is even, to the right of 0
    exact: tuple[int, Fraction] | None = None  # one argument, and the value there
    mirror: tuple[int, int] | None = None  # (c, s) with f(-x) = c + s f(x)
    inverse: Rule | None = None
    is_integral: bool = False  # whether its slope is of a simpler kind than itself
    series: Taylor | None = None  # about the exact argument
    tail: Tail | None = None
    printed: str = ""  # its name in print, if that is another
    rule: str = ""  # how a step cites its slope

    @property
    def root(self) -> int | None:
        """For a rising function, where it passes 0."""
        is_rising = self.direction > 0 and self.mirror != EVEN
        return self.exact[0] if is_rising and self.exact and not self.exact[1] else None
