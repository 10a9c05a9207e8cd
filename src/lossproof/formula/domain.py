"""The values that one symbol may take."""

import functools
import math
import operator
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, overload

from lossproof.formats import FLOAT64, Format

if TYPE_CHECKING:
    from lossproof.program.arrays import Array, Mask

Bound = Fraction | float  # a float only where it is infinite
MAX_VALUES = 8  # of a finite set, or of holes: each is a case of every proof


@dataclass(frozen=True)
class Domain:
    """An interval, or the finite set `values`, whose extremes are then `low` and `high`.

    An interval may lack the points `holes`, which lie between its ends, or hold whole numbers only.
    """

    low: Bound = -math.inf
    high: Bound = math.inf
    low_closed: bool = False
    high_closed: bool = False
    values: tuple[Fraction, ...] = ()
    holes: tuple[Fraction, ...] = ()
    is_whole: bool = False

    @classmethod
    def of(cls, values: Iterable[Fraction]) -> "Domain":
        ordered = tuple(sorted(set(values)))
        return cls(ordered[0], ordered[-1], True, True, ordered)

    @classmethod
    def compared(cls, operator: str, bound: Bound) -> "Domain | None":
        """The numbers x with `x operator bound`."""
        is_finite = abs(bound) != math.inf
        if operator == "!=":
            return cls(holes=(Fraction(bound),) if is_finite else ())
        low = -math.inf if operator[0] == "<" else bound
        high = math.inf if operator[0] == ">" else bound
        closed = "=" in operator and is_finite
        return REALS.intersect(cls(low, high, closed and low == bound, closed and high == bound))

    @classmethod
    def with_limits(cls, least: float, greatest: float) -> "Domain":
        """The inverse of `float_limits`, for an interval whose ends are whole or infinite."""
        ends: list[Bound] = [
            math.copysign(math.inf, x) if abs(x) == sys.float_info.max else Fraction(round(x))
            for x in (least, greatest)
        ]
        return cls(ends[0], ends[1], ends[0] == least, ends[1] == greatest)

    @property
    def is_interval(self) -> bool:
        return not (self.values or self.holes or self.is_whole)

    @property
    def is_discrete(self) -> bool:
        return bool(self.values or self.is_whole)

    @property
    def hull(self) -> "Domain":
        """The least interval that holds it."""
        return Domain(self.low, self.high, self.low_closed, self.high_closed)

    def __contains__(self, x: Bound) -> bool:
        if self.values:
            return x in self.values
        if (self.holes and x in self.holes) or (self.is_whole and x % 1):
            return False
        above = x >= self.low if self.low_closed else x > self.low
        return above and (x <= self.high if self.high_closed else x < self.high)

    def intersect(self, other: "Domain") -> "Domain | None":
        if self.values or other.values:
            kept = [v for v in self.values or other.values if v in self and v in other]
            return Domain.of(kept) if kept else None
        low, high = max(self.low, other.low), min(self.high, other.high)
        low_closed, high_closed = (x in self and x in other for x in (low, high))
        if not low < high:
            return Domain.of([Fraction(low)]) if low == high and low_closed else None
        holes = tuple(sorted({x for x in (*self.holes, *other.holes) if low < x < high}))
        both = Domain(low, high, low_closed, high_closed, holes=holes)
        return both._whole_numbers() if self.is_whole or other.is_whole else both

    def _whole_numbers(self) -> "Domain | None":
        """With closed ends that are members, and as a finite set if they are few."""
        low, high = self.low, self.high
        while low != -math.inf and (low % 1 or low not in self) and low <= self.high:
            low = Fraction(math.floor(low) + 1)
        while high != math.inf and (high % 1 or high not in self) and high >= low:
            high = Fraction(math.ceil(high) - 1)
        holes = tuple(x for x in self.holes if low < x < high and not x % 1)
        if low != -math.inf and high < low + MAX_VALUES + len(holes):
            kept = [Fraction(x) for x in range(int(low), int(high) + 1) if x in self]
            return Domain.of(kept) if kept else None
        return Domain(low, high, low != -math.inf, high != math.inf, holes=holes, is_whole=True)

    def float_limits(self, format: Format = FLOAT64) -> tuple[float, float]:
        """The least and the greatest float inside. A closed end is its nearest float."""
        return self._float_limits if format is FLOAT64 else self._limits_in(format)

    @functools.cached_property  # a sampler asks for them at every point
    def _float_limits(self) -> tuple[float, float]:
        return self._limits_in(FLOAT64)

    def _limits_in(self, format: Format) -> tuple[float, float]:
        low, high = format.nearest(float(self.low)), format.nearest(float(self.high))
        return (
            low if self.low_closed and math.isfinite(low) else format.beside(low, 1),
            high if self.high_closed and math.isfinite(high) else format.beside(high, -1),
        )

    @overload
    def holds(self, x: float) -> bool: ...
    @overload
    def holds(self, x: "Array") -> "Mask": ...
    def holds(self, x: "float | Array") -> "bool | Mask":
        """As generated code tests a float: each number of the domain is its nearest float."""
        if self.values:
            return functools.reduce(operator.or_, (x == float(value) for value in self.values))
        low, high = self._float_limits
        inside = (low <= x) & (x <= high)
        for hole in self.holes:
            inside &= x != float(hole)
        return inside & (x % 1 == 0) if self.is_whole else inside

    def statements(self, name: str) -> tuple[str, ...]:
        """The assumptions that declare this domain for `name`."""
        holes = tuple(f"{name} != {hole}" for hole in self.holes)
        return holes if holes and replace(self, holes=()) == REALS else (self._span(name), *holes)

    def describe(self, name: str) -> str:
        return " and ".join(self.statements(name))

    def members(self) -> list[Bound | str]:
        """A discrete domain as a person lists it, with dots for what is left out."""
        if self.values:
            return [*self.values]
        if self.low_closed:
            rest = ["...", self.high] if self.high_closed else [self.low + 2, "..."]
            return [self.low, self.low + 1, *rest]  # type: ignore[list-item]
        last = self.high if self.high_closed else Fraction(1)
        return ["...", last - 2, last - 1, last, *["..."] * (not self.high_closed)]

    def _span(self, name: str) -> str:
        if self.is_discrete:
            return f"{name} in {{{', '.join(map(str, self.members()))}}}"
        if self.high == math.inf and self.low != -math.inf:
            return f"{name} {'>=' if self.low_closed else '>'} {self.low}"
        if self.low == -math.inf and self.high != math.inf:
            return f"{name} {'<=' if self.high_closed else '<'} {self.high}"
        left, right = "[" if self.low_closed else "(", "]" if self.high_closed else ")"
        return f"{name} in {left}{self.low}, {self.high}{right}"


REALS = Domain()
WHOLE_NUMBERS = Domain(is_whole=True)
