"""Polynomials for what is left of a function once its leading terms are taken out."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from flint import arb, arb_poly

from lossproof.guard import working_precision
from lossproof.program.graph import Series

_PRECISION = Fraction(1, 2**57)
TAIL_SCALE = 3  # the tails of erfc are polynomials in (x - TAIL_SCALE) / (x + TAIL_SCALE)


@dataclass(frozen=True)
class Taylor:
    """The sum over j of coefficient(j) * x^(first + step * j)."""

    name: str
    function: str
    coefficient: Callable[[int], Fraction]
    first: int
    step: int
    radii: tuple[float, ...]  # how far from 0 it is worth summing

    def power(self, j: int) -> int:
        return self.first + self.step * j

    @functools.cache  # noqa: B019 (the few instances live as long as the program)
    def remainder(self, skipped: int, radius: float) -> Series:
        """The terms from `skipped` on, over their common power, as a polynomial in x^step."""
        reach, lead = Fraction(radius) ** self.step, abs(self.coefficient(skipped))
        terms = (self.coefficient(j) for j in itertools.count(skipped))
        kept = itertools.takewhile(
            lambda term: term[0] < 3 or abs(term[1]) * reach ** term[0] > lead * _PRECISION,
            enumerate(terms),
        )
        coefficients = tuple(float(c) for _, c in kept)[::-1]
        about = (
            f"The Taylor series of {self.function} from its term in x^{self.power(skipped)} on, "
            f"over that power of x, for |x| <= {radius:g}."
        )
        return Series(f"{self.name}_remainder", about, coefficients, float(reach))


EXP = Taylor("exp", "exp(x)", lambda j: Fraction(1, math.factorial(j)), 0, 1, (1, 2, 4))
LOG1P = Taylor("log1p", "log(1 + x)", lambda j: Fraction((-1) ** j, j + 1), 1, 1, (0.25, 0.5))
ARCTAN = Taylor("arctan", "arctan(x)", lambda j: Fraction((-1) ** j, 2 * j + 1), 1, 2, (0.5,))
ERF = Taylor(
    "erf",
    "erf(x) sqrt(pi)/2",
    lambda j: Fraction((-1) ** j, math.factorial(j) * (2 * j + 1)),
    1,
    2,
    (1,),
)


@functools.cache
def binomial(exponent: Fraction) -> Taylor:
    def coefficient(j: int) -> Fraction:
        return math.prod(((exponent - i) / (i + 1) for i in range(j)), start=Fraction(1))

    return Taylor("power", f"(1 + x)^({exponent})", coefficient, 0, 1, (0.25, 0.5))


def erfc_tail(depth: int, x: arb) -> arb:
    """K[depth], where erfc(x) = exp(-x^2) / sqrt(pi) / (x + K[1]), K[n] = n/2 / (x + K[n+1])."""
    if x > 1e4:
        return functools.reduce(
            lambda rest, n: n / (x + rest) / 2, range(depth + 12, depth - 1, -1), arb(0)
        )
    tail = (-x * x).exp() / (arb.const_sqrt_pi() * x.erfc()) - x
    for n in range(1, depth):
        tail = n / tail / 2 - x
    return tail


@functools.cache
def erfc_tail_series(depth: int) -> Series:
    """Chebyshev interpolation of (x + TAIL_SCALE) K[depth] over all x >= 0."""
    count = 40
    with working_precision(400):
        angles = [arb(2 * i + 1) / (2 * count) for i in range(count)]
        xs = [TAIL_SCALE * (1 + a.cos_pi()) / (1 - a.cos_pi()) for a in angles]
        values = [(x + TAIL_SCALE) * erfc_tail(depth, x) for x in xs]
        fit, s = arb_poly([0]), arb_poly([0, 1])
        chebyshev, following = arb_poly([1]), s
        for k in range(count):
            terms = (v * (k * a).cos_pi() for v, a in zip(values, angles, strict=True))
            weight = sum(terms, arb(0)) / count
            if abs(weight) > float(_PRECISION) / 2:
                fit += chebyshev * (2 * weight if k else weight)
            chebyshev, following = following, 2 * s * following - chebyshev
    about = (
        f"(x + {TAIL_SCALE}) times tail {depth} of the continued fraction for erfc(x), "
        f"in (x - {TAIL_SCALE}) / (x + {TAIL_SCALE})"
    )
    return Series("erfc_tail", about, tuple(map(float, fit.coeffs()))[::-1], 1.0)
