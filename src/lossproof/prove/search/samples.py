"""Values at sample points. They steer the search and can refute a claim, but never prove one."""

import functools
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from fractions import Fraction

import sympy as sp
from flint import arb

from lossproof.algebra.box import Box, Signs, is_finite
from lossproof.algebra.ranges import ball, evaluate, sign_of
from lossproof.formula.domain import Bound, Domain
from lossproof.guard import working_precision
from lossproof.oracle.balls import enclose

Point = dict[sp.Symbol, Fraction]

PRECISION = 256
POINTS_IN_A_BOX = 60
_SIZES = "1 2 1/2 3 4 3/2 1/4 3/4 5/2 6 8 1/8 5 12 16 1/64 32 64 1/1024 256 1/1048576 4096"
_STEPS = [Fraction(size) for size in _SIZES.split()]
_SHARES = [Fraction(n, 16) for n in (8, 4, 12, 2, 14, 6, 10, 1, 15)]


@functools.lru_cache(maxsize=1024)
def values_in(domain: Domain) -> tuple[Fraction, ...]:
    """Points spread over `domain`, the simplest first."""
    if domain.values:
        return domain.values[::-1]
    low, high = domain.low, domain.high
    found: list[Bound] = [0, *(sign * step for step in _STEPS for sign in (1, -1))]
    found[3:3] = [low, high]
    if is_finite(low) and is_finite(high):
        near = [step for step in _STEPS if step < Fraction(1, 16)]
        found += [low + (high - low) * t for t in (*_SHARES, *near, *(1 - t for t in near))]
    else:
        found += [end + s * step for end, s in ((low, 1), (high, -1)) for step in _STEPS]
    return tuple(dict.fromkeys(Fraction(x) for x in found if is_finite(x) and x in domain))


def points_in(box: Box, count: int = POINTS_IN_A_BOX) -> Iterator[Point]:
    """The same points on every call, and mostly simple ones."""
    choices = {s: values_in(domain) for s, domain in box.items()}
    if len(box) < 2:
        yield from ({s: x} for s in box for x in choices[s]) if box else [{}]
        return
    generator = random.Random(0)
    for _ in range(count):
        yield {s: xs[int(len(xs) * generator.random() ** 1.5)] for s, xs in choices.items()}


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
        if (sign := sign_of(evaluate(expr, {x: p}, PRECISION + 8 * digits)))
    ]
    return [
        _narrow(expr, x, low, high, sign, digits)
        for (low, sign), (high, other) in itertools.pairwise(signed)
        if sign != other
    ]


def _narrow(
    expr: sp.Expr, x: sp.Symbol, low: Fraction, high: Fraction, sign: int, digits: int
) -> tuple[Fraction, Fraction]:
    precision = PRECISION + 8 * digits
    for _ in range(8 * digits + 60):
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
