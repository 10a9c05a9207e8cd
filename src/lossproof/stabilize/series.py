"""Polynomials for what is left of a function once its leading terms are taken out."""

import functools
import itertools
import math
from collections.abc import Callable
from fractions import Fraction

import sympy as sp
from flint import arb, arb_poly

from lossproof.formats import FLOAT64
from lossproof.formula.functions import series_of
from lossproof.formula.rows import Taylor
from lossproof.guard import working_precision
from lossproof.program.graph import Series
from lossproof.program.terms import Term, greater, lesser, where

_PRECISION = Fraction(FLOAT64.unit) / 16  # of a polynomial, so that rounding outweighs it
_FEWEST = 3  # terms, which Horner's rule needs
_NODES, _BITS = 40, 400  # of the Chebyshev fit; it keeps about 25 terms
_FAR, _EXTRA_DEPTH = 1e4, 12  # from here on, so many levels of the continued fraction are exact
TAIL_SCALE = 3  # the tails of erfc are polynomials in (x - TAIL_SCALE) / (x + TAIL_SCALE)


EXP, LOG1P, ARCTAN, ERF = map(series_of, (sp.exp, sp.log, sp.atan, sp.erf))
SIN = series_of(sp.sin)


@functools.cache
def remainder(taylor: Taylor, skipped: int, radius: float) -> Series:
    """The terms from `skipped` on, over their common power, as a polynomial in x^step."""
    reach, lead = Fraction(radius) ** taylor.step, abs(taylor.coefficient(skipped))
    terms = (taylor.coefficient(j) for j in itertools.count(skipped))
    kept = itertools.takewhile(
        lambda term: term[0] < _FEWEST or abs(term[1]) * reach ** term[0] > lead * _PRECISION,
        enumerate(terms),
    )
    coefficients = tuple(float(c) for _, c in kept)[::-1]
    about = (
        f"The Taylor series of {taylor.sums_to} from its term in x^{taylor.power(skipped)} on, "
        f"over that power of x, for |x| <= {radius:g}."
    )
    return Series(f"{taylor.name}_remainder", about, coefficients, float(reach))


@functools.cache
def binomial(exponent: Fraction) -> Taylor:
    def coefficient(j: int) -> Fraction:
        return math.prod(((exponent - i) / (i + 1) for i in range(j)), start=Fraction(1))

    return Taylor("power", f"(1 + x)^({exponent})", coefficient, 0, 1, (0.25, 0.5))


def bend_of_exp(gaps: list[list[Term]], powers: list[Term]) -> Term:
    """Its second divided difference, from how far each point lies above the other two.

    About the middle point it is a mean of two remainders, so nothing cancels wherever they lie.
    """

    def middle(distances: list[list[Term]]) -> Term:
        a, b, c = (greater(greater(*pair), Term.of(0)) for pair in distances)
        return greater(lesser(a, b), lesser(greater(a, b), c))

    radius, rise, fall = EXP.radii[1], middle([[-x for x in pair] for pair in gaps]), middle(gaps)
    near, decay = remainder(EXP, 2, radius), (-rise).apply("exp")
    above = (1 - decay * (1 + rise)) / rise
    above = where(rise < radius, rise * decay * rise.apply("series", near), above)
    below = 1 + (-fall).apply("expm1") / fall
    below = where(fall < radius, fall * (-fall).apply("series", near), below)
    mean = where(Term.of(0) < rise + fall, (above + decay * below) / (rise + fall), Term.of(1) / 2)
    return functools.reduce(greater, powers) * mean


def erfc_tail(depth: int, x: arb) -> arb:
    """K[depth], where erfc(x) = exp(-x^2) / sqrt(pi) / (x + K[1]), K[n] = n/2 / (x + K[n+1])."""
    if x > _FAR:
        return functools.reduce(
            lambda rest, n: n / (x + rest) / 2, range(depth + _EXTRA_DEPTH, depth - 1, -1), arb(0)
        )
    tail = (-x * x).exp() / (arb.const_sqrt_pi() * x.erfc()) - x
    for n in range(1, depth):
        tail = n / tail / 2 - x
    return tail


@functools.cache
def erfc_tail_series(depth: int) -> Series:
    """Chebyshev interpolation of (x + TAIL_SCALE) K[depth] over all x >= 0."""

    def scaled(s: arb) -> arb:
        x = TAIL_SCALE * (1 + s) / (1 - s)
        return (x + TAIL_SCALE) * erfc_tail(depth, x)

    about = (
        f"(x + {TAIL_SCALE}) times tail {depth} of the continued fraction for erfc(x), "
        f"in (x - {TAIL_SCALE}) / (x + {TAIL_SCALE})"
    )
    return Series("erfc_tail", about, interpolated(scaled), 1.0)


@functools.cache
def atanh_remainder(radius: float) -> Series:
    def scaled(square: arb) -> arb:
        root = abs(square).sqrt()
        return ((root.atanh() if square > 0 else root.atan()) / root - 1) / square

    about = f"(atanh(x) - x) / x^3, in x^2, for |x| <= {radius:g}."
    return Series("atanh_remainder", about, interpolated(scaled, radius**2), radius**2)


def interpolated(function: Callable[[arb], arb], radius: float = 1) -> tuple[float, ...]:
    """Chebyshev's polynomial for a function of about one size on [-radius, radius]."""
    with working_precision(_BITS):
        cosines = [(arb(i) / (2 * _NODES)).cos_pi() for i in range(4 * _NODES)]
        values = {i: function(radius * cosines[i]) for i in range(1, 2 * _NODES, 2)}
        least = min(0.5, *(abs(float(value)) for value in values.values()))
        fit, s = arb_poly([0]), arb_poly([0, 1 / arb(radius)])
        chebyshev, following = arb_poly([1]), s
        for k in range(_NODES):
            terms = (value * cosines[k * i % len(cosines)] for i, value in values.items())
            weight = sum(terms, arb(0)) / _NODES
            if abs(weight) > float(_PRECISION) * least:
                fit += chebyshev * (2 * weight if k else weight)
            chebyshev, following = following, 2 * s * following - chebyshev
    return tuple(map(float, fit.coeffs()))[::-1]
