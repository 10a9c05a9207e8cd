"""Values at sample points. They steer the search and can refute a claim, but never prove one."""

import functools
import itertools
import math
from collections.abc import Iterable
from fractions import Fraction

import sympy as sp
from flint import arb

from lossproof.algebra.box import Box, Signs
from lossproof.algebra.ranges import ball, evaluate, sign_of
from lossproof.algebra.sampling import points_in
from lossproof.guard import working_precision
from lossproof.oracle.balls import enclose

PRECISION = 256  # bits: enough for the sign of what cancels at the extreme sample points
_BITS_A_DIGIT = 8  # over twice log2(10), since a double root halves the digits
_HALVINGS = 60  # beyond those for the digits, to narrow the widest bracket to 1


@functools.lru_cache(maxsize=256)
def _balls_in(box: Box) -> list[dict[sp.Symbol, arb]]:
    with working_precision(PRECISION):
        return [{s: ball(x) for s, x in point.items()} for point in points_in(box)]


@functools.lru_cache(maxsize=4096)
def seen(expr: sp.Expr, box: Box) -> Signs:
    """Signs that `expr` certainly takes. The look ends once there are both strict ones."""
    found: set[int] = set()
    for balls in _balls_in(box.of(expr)):
        if (sign := sign_of(enclose(expr, balls, PRECISION))) is not None:
            found.add(sign)
        if {-1, 1} <= found:
            break
    return frozenset(found)


def crossings(
    expr: sp.Expr, x: sp.Symbol, points: Iterable[Fraction], digits: int
) -> list[tuple[Fraction, Fraction]]:
    """Where `expr`, in `x` alone, changes sign among `points`: exactly, or between two decimals."""
    signed = [
        (p, sign)
        for p in sorted(points)
        if (sign := sign_of(evaluate(expr, {x: p}, PRECISION + _BITS_A_DIGIT * digits)))
    ]
    return [
        _narrow(expr, x, low, high, sign, digits)
        for (low, sign), (high, other) in itertools.pairwise(signed)
        if sign != other
    ]


def _narrow(
    expr: sp.Expr, x: sp.Symbol, low: Fraction, high: Fraction, sign: int, digits: int
) -> tuple[Fraction, Fraction]:
    precision = PRECISION + _BITS_A_DIGIT * digits
    for _ in range(_BITS_A_DIGIT * digits + _HALVINGS):
        middle = simplest(low + (high - low) / 4, high - (high - low) / 4)
        if (high - low) * 10**digits <= 1 and (middle * 10**digits).denominator > 1:
            break
        if not (found := sign_of(evaluate(expr, {x: middle}, precision))):
            return middle, middle
        low, high = (middle, high) if found == sign else (low, middle)
    return low, high


def simplest(low: Fraction, high: Fraction) -> Fraction:
    """The shortest decimal from `low` to `high`, which differ."""
    if low <= 0 <= high:
        return Fraction(0)
    width = high - low
    step = Fraction(10) ** math.ceil(
        math.log10(width.numerator) - math.log10(width.denominator) + 1
    )
    while (found := math.ceil(low / step) * step) > high:
        step /= 10
    return found
