"""Interval arithmetic over the extended reals, with exact ends that may be open or closed.

Open ends matter: they show 1 - exp(-exp(z)) > 0 for all z, which no ball can.
"""

import functools
import math
from collections.abc import Mapping
from fractions import Fraction

import sympy as sp
from flint import arb, fmpq

from lossproof.algebra.box import Box, Signs, is_finite, signs_in
from lossproof.formula import relations, vectors
from lossproof.formula.classes import COUNTS
from lossproof.formula.domain import REALS, Bound, Domain
from lossproof.formula.functions import EVEN, FUNCTIONS, digamma, lgamma
from lossproof.guard import working_precision
from lossproof.oracle.balls import enclose

PRECISION = 192
_MAX_BITS = 2400  # an end with more is rounded outwards
_HUGE = Fraction(2) ** (_MAX_BITS // 2)
_X = sp.Dummy("x", real=True)

_O, _I = Fraction(0), Fraction(1)
_POSITIVE = Domain(_O)


def ball(number: Bound) -> arb:
    """`number` at the working precision."""
    return arb(fmpq(*number.as_integer_ratio()))


def evaluate(expr: sp.Expr, point: Mapping[sp.Symbol, Bound], precision: int = PRECISION) -> arb:
    with working_precision(precision):
        return enclose(expr, {s: ball(x) for s, x in point.items()}, precision)


def sign_of(value: arb) -> int | None:
    if not value.is_finite():
        return None
    return 1 if value > 0 else -1 if value < 0 else 0 if value.is_zero() else None


def ends(x: arb) -> tuple[Bound, Bound]:
    """Rational bounds of moderate size on the ball `x`."""
    if not x.is_finite():
        return -math.inf, math.inf
    with working_precision(2 * PRECISION):
        return _below(x.lower()), -_below(-x.upper())


def _below(x: arb) -> Bound:
    mantissa, exponent = map(int, x.man_exp())
    size = mantissa.bit_length() + exponent
    if size > _MAX_BITS // 2:
        return _HUGE if mantissa > 0 else -math.inf
    if size < -_MAX_BITS // 2:
        return _O if mantissa > 0 else -1 / _HUGE
    return mantissa * Fraction(2) ** exponent


def signs(expr: sp.Expr, box: Box) -> Signs:
    return frozenset().union(*(signs_in(span(expr, part)) for part in box.parts(expr)))


@functools.lru_cache(maxsize=20_000)
def span(expr: sp.Expr, box: Box) -> Domain:
    """An interval that holds each value of `expr` on `box`, wherever it has one."""
    if expr.is_Rational:
        return _closed(Fraction(expr.p, expr.q), Fraction(expr.p, expr.q))
    if expr.is_Symbol:
        d = box[expr]
        return Domain(d.low, d.high, d.low_closed, d.high_closed)
    if expr.is_Atom:
        return _closed(*ends(evaluate(expr, {})))
    if isinstance(expr, sp.Piecewise):
        return REALS
    args = [span(arg, box) for arg in expr.args]
    if expr.is_Add and box.relations:  # b - a > 0 if a < b
        tied, rest = sp.sift(expr.args, lambda t: box.is_tied(t.as_coeff_Mul()[1]), binary=True)
        if tied[1:] and (joint := relations.span(sp.Add(*tied), box, box.relations)):
            args = [joint.hull, *(span(term, box) for term in rest)]
    if expr.is_Add or expr.is_Mul:
        return functools.reduce(_add if expr.is_Add else _multiply, args)
    if expr.is_Pow:
        return _integer_power(args[0], int(expr.exp)) if expr.exp.is_Integer else _power(*args)
    if isinstance(expr, sp.Max):
        return _closed(max(a.low for a in args), max(a.high for a in args))
    if isinstance(expr, sp.Min):
        return _closed(min(a.low for a in args), min(a.high for a in args))
    if isinstance(expr, vectors.softmax):
        return Domain(_O, _I)
    if isinstance(expr, vectors.logsumexp):  # above each of its exponents
        return Domain(args[0].low)
    if isinstance(expr, vectors.total):  # so many times the mean of its terms
        return _multiply(COUNTS.hull, args[0])
    if isinstance(expr, sp.Abs):
        return _size(args[0])
    return _image(expr.func, args[0]) if expr.func in FUNCTIONS else REALS


def _closed(low: Bound, high: Bound) -> Domain:
    return Domain(low, high, is_finite(low), is_finite(high))


def _interval(low: Bound, high: Bound, low_closed: bool, high_closed: bool) -> Domain:
    if _is_long(low) or _is_long(high):
        with working_precision(PRECISION):
            low = ends(ball(low))[0] if _is_long(low) else low
            high = ends(ball(high))[1] if _is_long(high) else high
    return Domain(low, high, low_closed and is_finite(low), high_closed and is_finite(high))


def _is_long(x: Bound) -> bool:
    return isinstance(x, Fraction) and max(abs(x.numerator), x.denominator) >> _MAX_BITS > 0


def _within(a: Domain, b: Domain) -> Domain:
    both = a.intersect(b)  # empty only where nothing is defined, and then any answer is true
    return _interval(both.low, both.high, both.low_closed, both.high_closed) if both else b


def _add(a: Domain, b: Domain) -> Domain:
    return _interval(
        a.low + b.low if is_finite(a.low) and is_finite(b.low) else -math.inf,
        a.high + b.high if is_finite(a.high) and is_finite(b.high) else math.inf,
        a.low_closed and b.low_closed,
        a.high_closed and b.high_closed,
    )


def _multiply(a: Domain, b: Domain) -> Domain:
    corners: list[tuple[Bound, bool]] = []
    for x, x_closed in ((a.low, a.low_closed), (a.high, a.high_closed)):
        for y, y_closed in ((b.low, b.low_closed), (b.high, b.high_closed)):
            if x == 0 or y == 0:
                corners.append((_O, (x == 0 and x_closed) or (y == 0 and y_closed)))
            elif is_finite(x) and is_finite(y):
                corners.append((x * y, x_closed and y_closed))
            else:
                corners.append((math.inf if (x > 0) == (y > 0) else -math.inf, False))
    low, high = min(corners)[0], max(corners)[0]
    return _interval(low, high, (low, True) in corners, (high, True) in corners)


def _negate(a: Domain) -> Domain:
    return Domain(-a.high, -a.low, a.high_closed, a.low_closed)


def _size(a: Domain) -> Domain:
    if a.low >= 0 or a.high <= 0:
        return a if a.low >= 0 else _negate(a)
    high, closed = max((-a.low, a.low_closed), (a.high, a.high_closed))
    return Domain(_O, high, True, closed)


def _inverse(a: Domain) -> Domain:
    if a.low < 0 < a.high or a.low == a.high == 0:
        return REALS
    if a.low < 0:
        return _negate(_inverse(_negate(a)))
    low = 1 / a.high if is_finite(a.high) else _O
    return _interval(low, 1 / a.low if a.low else math.inf, a.high_closed, a.low_closed)


def _integer_power(a: Domain, n: int) -> Domain:
    if n <= 0:
        return _inverse(_integer_power(a, -n)) if n else _closed(_I, _I)
    if n > _MAX_BITS:
        return REALS
    a = a if n % 2 else _size(a)
    return _interval(a.low**n, a.high**n, a.low_closed, a.high_closed)


def _power(base: Domain, exponent: Domain) -> Domain:
    if base.low < 0 and not (exponent.low == exponent.high and exponent.low % 1):
        return REALS  # a negative base has a power wherever the exponent is whole
    result = _image(sp.exp, _multiply(exponent, _image(sp.log, base)))
    if 0 not in base:
        return result
    return Domain(_O, max(result.high, _I if 0 in exponent else _O), True, is_finite(result.high))


def _image(function: type[sp.Function], a: Domain) -> Domain:
    row = FUNCTIONS[function]
    a = _within(a, _POSITIVE) if row.needs_positive else _size(a) if row.mirror == EVEN else a
    if row.direction:
        return _monotone_image(function, a, row.direction)
    if function is lgamma:
        slopes = signs_in(_image(digamma, a))
        return _monotone_image(lgamma, a, min(slopes)) if len(slopes) == 1 else row.values
    if row.is_partial or not (is_finite(a.low) and is_finite(a.high)):
        return row.values
    with working_precision(PRECISION):  # sine or cosine
        whole = {_X: ball(a.low).union(ball(a.high))}
    if direction := sign_of(enclose(row.slope(_X), whole)):
        return _monotone_image(function, a, direction)
    return _within(_closed(*ends(enclose(function(_X), whole))), row.values)


def _monotone_image(function: type[sp.Function], a: Domain, direction: int) -> Domain:
    row = FUNCTIONS[function]
    known: dict[Bound, Bound] = {row.exact[0]: direction * row.exact[1]} if row.exact else {}

    def bound(x: Bound, side: int) -> Bound:
        """Of the function turned so that it rises."""
        if x in known or not is_finite(x):
            return known.get(x, x)
        return ends(evaluate(direction * function(_X), {_X: x}))[side]

    result = _interval(bound(a.low, 0), bound(a.high, 1), a.low_closed, a.high_closed)
    result = _within(result, row.values if direction > 0 else _negate(row.values))
    for x, y in known.items():  # rounding must not carry an end across the exact value
        if a.low > x:
            result = _within(result, Domain(low=y))
        if a.high < x:
            result = _within(result, Domain(high=y))
    return result if direction > 0 else _negate(result)
