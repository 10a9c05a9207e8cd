"""A running error analysis: rigorous bounds on rounding error, for one box of inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import sympy as sp
from flint import arb

from lossproof.formats import FLOAT64
from lossproof.oracle.balls import enclose
from lossproof.program.graph import rounded

UNIT = arb(FLOAT64.unit)  # one rounding
# From here on, rounding gives infinity: half way from the largest float to the next power of 2.
OVERFLOW = arb((int(FLOAT64.largest) + 2**FLOAT64.max_exponent) // 2)
_UNDERFLOW = arb(FLOAT64.smallest)
_SMALL = 1e-9  # an error so small that doubling its first-order effect covers the rest
_FAR = 1.2e6  # up to here wide arithmetic reduces an exponent exactly, and beyond it only roughly
_ZERO = arb(0)


class Unproved(Exception):
    """The analysis does not reach this far on this box."""


@dataclass(frozen=True)
class Bound:
    """A real number x lies in [low, high], and its float is within rel |x| + abs of it.

    With a `floor`, the float may have overflowed instead. Then it has x's sign, and both are at
    least that large.
    """

    low: arb
    high: arb
    rel: arb = _ZERO
    abs: arb = _ZERO
    floor: arb | None = None

    @property
    def is_exact(self) -> bool:
        return bool(self.rel.is_zero() and self.abs.is_zero())

    @property
    def most(self) -> arb:
        return abs(self.low).max(abs(self.high))

    @property
    def least(self) -> arb:
        return self.low.max(-self.high).max(_ZERO)

    @property
    def error(self) -> arb:
        return self.rel * self.most + self.abs

    @property
    def point(self) -> float | None:
        """The float that it is all over the box, if it is one."""
        x = float(self.low)
        return x if self.is_exact and self.low == x and self.high == x else None

    def __neg__(self) -> "Bound":
        return replace(self, low=-self.high, high=-self.low)

    def has_the_sign_of(self, other: "Bound") -> bool:
        return bool((self.low >= 0 and other.low >= 0) or (self.high <= 0 and other.high <= 0))

    def relative(self) -> arb:
        """All of the error as a relative one, which must be small."""
        rel = self.rel if self.abs.is_zero() else self.rel + self.abs / self.least
        require(rel < _SMALL)
        return rel


def require(condition: bool) -> None:
    if not condition:
        raise Unproved


def exactly(value: sp.Expr) -> Bound:
    ball, near = enclose(value, {}), rounded(value)
    if ball == near:
        return Bound(ball, ball)
    require(FLOAT64.smallest_normal < abs(near) < math.inf)
    return Bound(ball.lower(), ball.upper(), abs(near / ball - 1).upper())


@dataclass(frozen=True)
class Arithmetic:
    """Each public method bounds the operation of its name."""

    is_wide: bool  # then no step overflows or underflows, but for the exponential of a far number
    ulp: arb  # the relative error of exp, expm1, log and log1p. That of tanh is twice this

    def add(self, a: Bound, b: Bound) -> Bound:
        if 0 in (a.point, b.point):
            return b if a.point == 0 else a
        total = Bound((a.low + b.low).lower(), (a.high + b.high).upper())
        inexact = [x for x in (a, b) if not x.rel.is_zero()]
        options = [sum((x.rel * x.most / total.least for x in inexact), _ZERO)]
        if is_alike := a.has_the_sign_of(b):
            shares = (x.rel * x.most / (x.most + other.least) for x, other in ((a, b), (b, a)))
            options += [a.rel.max(b.rel), sum(shares, _ZERO)]
        rel = min((option.upper() for option in options if option.is_finite()), default=arb.nan())
        floors = [
            x.floor - (0 if is_alike else other.most + other.error)
            for x, other in ((a, b), (b, a))
            if x.floor is not None
        ]
        require(is_alike or len(floors) < 2)
        ends = [total.low, total.high]  # and a sum never underflows inexactly
        return self._rounded(ends, rel, a.abs + b.abs, floors=floors, may_underflow=False)

    def sub(self, a: Bound, b: Bound) -> Bound:
        return self.add(a, -b)

    def neg(self, x: Bound) -> Bound:
        return -x

    def mul(self, a: Bound, b: Bound) -> Bound:
        floors, unit = [], UNIT
        for x, other in ((a, b), (b, a)):
            if x.point in (1, -1) or (x.point == 0 and (other.floor is None or self.is_wide)):
                return x if x.point == 0 else other if x.point == 1 else -other
            if x.point and abs(math.frexp(x.point)[0]) == 0.5:
                unit = _ZERO
            if x.floor is not None:
                least = other.least * (1 - other.relative())
                floors.append(x.floor * (least if other.floor is None else least.min(other.floor)))
        ends = [p * q for p in (a.low, a.high) for q in (b.low, b.high)]
        absolute = a.abs * (b.most + b.error) + b.abs * (a.most + a.error)
        return self._rounded(ends, (1 + a.rel) * (1 + b.rel) - 1, absolute, unit, floors)

    def div(self, a: Bound, b: Bound) -> Bound:
        require(b.least > 0 and b.floor is None)
        shrunk, floors = 1 - b.relative(), [] if a.floor is None else [a.floor / (b.most + b.error)]
        ends = [p / q for p in (a.low, a.high) for q in (b.low, b.high)]
        return self._rounded(
            ends, (1 + a.rel) / shrunk - 1, a.abs / (b.least * shrunk), UNIT, floors
        )

    def sqrt(self, x: Bound) -> Bound:
        require(x.low >= 0 and x.floor is None)
        rel = 1 - (1 - x.relative()).sqrt()
        return self._rounded([x.low.sqrt(), x.high.sqrt()], rel, _ZERO, may_underflow=False)

    def exp(self, x: Bound) -> Bound:
        require(x.floor is None or x.floor > _FAR)
        if x.high + x.error < -_FAR:  # so small that it hardly matters how wrong x is
            return Bound(_ZERO, x.high.exp().upper(), _ZERO, self._vanishing())
        result = self._function(arb.exp, x, x.error.expm1())
        high = result.high.min(arb(1)) if x.high <= 0 else result.high
        result = replace(result, low=result.low.max(_ZERO), high=high)
        if self.is_wide and not x.low - x.error > -_FAR:
            result = replace(result, abs=self._vanishing())
        if self.is_wide and not x.high + x.error < _FAR:
            result = replace(result, floor=1 / self._vanishing())
        return result

    def expm1(self, x: Bound) -> Bound:
        """Its relative condition is at most 1 below 0, and at most 1 + x above."""
        require(x.floor is None and x.high < 700 and x.abs < _SMALL)
        growth = x.high.max(_ZERO)
        require((rel := x.rel * (1 + growth)) < _SMALL)
        return self._function(arb.expm1, x, rel / (1 - 2 * rel), 2 * x.abs * growth.exp())

    def log1p(self, x: Bound) -> Bound:
        """Its slope and its relative condition are at most 1 above 0, and 1 / (1 + x) below."""
        require(x.floor is None and x.low > -1)
        steepness = 1 / (1 + x.low.min(_ZERO))
        require((rel := x.rel * steepness) < _SMALL and x.abs * steepness < _SMALL)
        return self._function(arb.log1p, x, rel / (1 - 2 * rel), 2 * x.abs * steepness)

    def log(self, x: Bound) -> Bound:
        require(x.floor is None and x.low > 0)
        shift = -(-x.relative()).log1p()
        least = Bound(x.low.log().lower(), x.high.log().upper()).least
        return self._function(arb.log, x, _ZERO if x.is_exact else shift / least)

    def tanh(self, x: Bound) -> Bound:
        """Its slope and its relative condition are at most 1."""
        require((x.floor is None or x.floor > _FAR) and x.rel < _SMALL)
        return self._function(arb.tanh, x, x.rel / (1 - x.rel), x.abs, 2)

    def max(self, chosen: Bound, other: Bound) -> Bound:
        """The first is the greater in truth, though its float may not be."""
        require(chosen.floor is None and other.floor is None and chosen.has_the_sign_of(other))
        larger = chosen.rel.max(other.rel), chosen.abs.max(other.abs)
        return Bound(chosen.low, chosen.high, *larger)

    def min(self, chosen: Bound, other: Bound) -> Bound:
        return -self.max(-chosen, -other)

    def _vanishing(self) -> arb:
        """More than the exponential of any number below -_FAR, and than what is computed for it."""
        return arb(1000 - _FAR).exp().upper() if self.is_wide else _UNDERFLOW

    def _function(
        self, f: Callable[[arb], arb], x: Bound, rel: arb, absolute: arb = _ZERO, ulps: int = 1
    ) -> Bound:
        """For an increasing f."""
        if x.point == 0:  # IEEE 754 fixes these
            return Bound(f(_ZERO), f(_ZERO))
        result = self._rounded([f(x.low), f(x.high)], rel, absolute, ulps * self.ulp)
        if not f(_ZERO).is_zero():
            return result
        low = result.low.max(_ZERO) if x.low >= 0 else result.low
        return replace(result, low=low, high=result.high.min(_ZERO) if x.high <= 0 else result.high)

    def _rounded(
        self,
        ends: list[arb],
        rel: arb,
        absolute: arb,
        unit: arb = UNIT,
        floors: list[arb] | None = None,
        may_underflow: bool = True,
    ) -> Bound:
        """The result of an operation whose operands' errors amount to `rel` and `absolute`."""
        require(all(end.is_finite() for end in (*ends, rel, absolute)))
        low, high = min(end.lower() for end in ends), max(end.upper() for end in ends)
        floors, inherited = floors or [], Bound(low, high, rel.upper(), absolute.upper())
        if inherited.point is not None and not floors:
            return inherited
        rel, absolute = ((1 + rel) * (1 + unit) - 1).upper(), absolute * (1 + unit)
        if not self.is_wide:
            is_clear = inherited.least * (1 - rel) - absolute > FLOAT64.smallest_normal
            absolute += _UNDERFLOW if may_underflow and not is_clear else 0
            if not (inherited.most + inherited.error) * (1 + unit * (unit > UNIT)) < OVERFLOW:
                floors.append((FLOAT64.largest - absolute) / (1 + rel))
        floor = min(((x * (1 - unit)).lower() for x in floors), default=None)
        require(floor is None or floor > 0)
        if floor is not None and not self.is_wide:  # the float is infinite then
            floor = floor.max(inherited.least)
        return Bound(low, high, rel, absolute.upper(), floor)


PLAIN = Arithmetic(False, arb(FLOAT64.epsilon))
WIDE = Arithmetic(
    True, arb(1.5 * FLOAT64.epsilon)
)  # it scales the argument, which rounds once more
