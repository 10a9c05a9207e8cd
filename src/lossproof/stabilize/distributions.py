"""The logarithm of an interval's probability and its derivatives, each of which keeps its digits.

The derivatives are in the interval's place and in the logarithm of its width. For a symmetric
distribution it is mirrored until its middle is not negative. It is then placed by its inner end, or
by its middle where it is narrow or nearly centred.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import sympy as sp
from flint import arb

from lossproof.program.graph import Node, Series
from lossproof.program.terms import Term, greater, lesser, where
from lossproof.stabilize.series import interpolated

_NARROW = 2  # a width
_TILT = 4  # the width times the middle, up to which the normal's ends have densities alike
_DEEP = 2  # from here on, a normal tail is nearly the density over its place
_SLIGHT = sp.S.Half  # a hazard, below which the probability is nearly the hazard itself
_VANISHED = 4096  # an x at which nothing is left of exp(-x), times any input
_NODES = 14  # of Gauss's rule, which then serves a narrow interval to an ulp
_DIGITS = 25  # of a node or a weight
_SCALE = 4  # a tail's moments are polynomials in (x - _SCALE) / (x + _SCALE)
_SHIFT = sp.Rational(3, 2)  # times a power of x + _SHIFT, they are nearly constant
_PEAK = 1 / sp.sqrt(2 * sp.pi)
_ZERO = Term.of(0)

# The power of 1/x in each one's first term, what it is, and its value from x and the hazard there.
_OF_A_TAIL: dict[str, tuple[int, str, Callable[[arb, arb], arb]]] = {
    "excess": (1, "E(t - x)", lambda x, h: h - x),
    "variance": (2, "Var(t)", lambda x, h: 1 - h * (h - x)),
    "excess_rest": (2, "(1 - x E(t - x))", lambda x, h: 1 - x * (h - x)),
    "variance_rest": (2, "(1 - x^2 Var(t))", lambda x, h: 1 - x * x * (1 - h * (h - x))),
}


class Ends(NamedTuple):
    inner: Term
    outer: Term
    middle: Term
    width: Term


class Jet(NamedTuple):
    """A value, and its derivatives in the place (p) and in the logarithm of the width (w)."""

    value: Term
    p: Term
    pp: Term
    w: Term = _ZERO
    pw: Term = _ZERO
    ww: Term = _ZERO


class Region(NamedTuple):
    """It applies where its test is the first that holds. The last has none."""

    test: Node | None
    jet: Jet
    by_middle: bool = False
    # What the jet leaves out, from the place and the width, since other terms may cancel it.
    lead: Callable[[sp.Expr, sp.Expr], sp.Expr] = lambda place, width: sp.S.Zero


def normal_tail(a: Term, is_deep: bool) -> list[Region]:
    """From `a` to infinity."""
    density = (-(a * a) / 2).apply("exp") * _PEAK
    outside = density / (abs(a) + _excess(a))
    slope = density / (1 - outside)
    wide = Jet((-outside).apply("log1p"), -slope, slope * (a - slope))
    return [*_beyond_the_mode(a, is_deep), Region(None, wide)]


def _beyond_the_mode(a: Term, is_deep: bool) -> list[Region]:
    """`is_deep` takes log(a) out too, as a truncated normal's derivatives in its scale need."""
    near = Jet(-(abs(a) + _excess(a)).apply("log"), -_excess(a), _variance(a))
    first, second = (_fitted(a, name) for name in ("excess_rest", "variance_rest"))
    far = Jet(-(_excess(a) / a).apply("log1p"), first / a, -second / a / a)
    deep = Region(Term.of(_DEEP) < a, far, lead=lambda a, w: _log_density(a, w) - sp.log(a))
    return [*[deep] * is_deep, Region(a > _ZERO, near, lead=_log_density)]


def normal(ends: Ends, is_deep: bool) -> list[Region]:
    a, b, m, w = ends
    tilt, h, hazards = w * m, w / 2, [abs(x) + _excess(x) for x in (a, b)]

    # Beyond the mode, it is the tail from a less the tail from b.
    share = (-tilt).apply("exp") * hazards[0] / hazards[1]
    odds, apart = share / (1 - share), w + (_excess(b) - _excess(a))
    rate, spread = w * odds * hazards[1], _variance(a) - _variance(b) - (1 + odds) * apart * apart
    in_width = rate, rate * (_excess(a) - odds * apart - w), rate * (1 - w * b - rate)

    def cut_off(tail: Region) -> Region:
        value, p, pp, *_ = tail.jet
        in_place = value + (-share).apply("log1p"), p + odds * apart, pp + odds * spread
        return tail._replace(jet=Jet(*in_place, *in_width))

    far = [*map(cut_off, _beyond_the_mode(a, is_deep))]

    # About the mode, it is 1 less two tails.
    densities = [(-(x * x) / 2).apply("exp") * _PEAK for x in (a, b)]
    outside = densities[0] / hazards[0] + densities[1] / hazards[1]
    at_a, at_b = (density / (1 - outside) for density in densities)
    p, bend, rate, both = at_a * (-tilt).apply("expm1"), a * at_a - b * at_b, w * at_b, at_a + at_b
    in_place = (-outside).apply("log1p"), p, bend - p * p
    wide = Jet(*in_place, rate, -rate * (b + p), rate * (1 - w * b - rate))
    rate = h * both
    centred = Jet(
        *in_place, rate, -(m * rate + h * p * (h + both)), rate * (1 - rate) + h * h * bend
    )

    is_narrow = greater(w / _NARROW, tilt / _TILT) < 1
    return [
        Region(is_narrow, _by_quadrature(m, h), True, lambda m, w: _log_density(m, w) + sp.log(w)),
        *far,
        Region(tilt < _TILT, centred, True),
        Region(None, wide),
    ]


def _log_density(place: sp.Expr, width: sp.Expr) -> sp.Expr:
    return -(place**2) / 2 - sp.log(2 * sp.pi) / 2


def _by_quadrature(m: Term, h: Term) -> Jet:
    """Of the mean of exp(-k s - q s²/2) over -1 < s < 1, from the moments of s."""
    k, q, gain, sums = m * h, h * h, _ZERO, [_ZERO] * 5
    for s, weight in _rule():  # with its mirror image, so that odd moments keep their digits
        rise, drop = (k * s).apply("expm1"), (q * (-(s**2) / 2)).apply("expm1")
        fall, bell = rise / (rise + 1), drop + 1
        gain += (2 * drop + bell * (rise * fall)) * (weight / 2)
        even, odd = bell * (2 + rise * fall), -bell * (rise + fall)
        sums = [x + (odd if n % 2 else even) * (weight * s**n / 2) for n, x in enumerate(sums)]
    first, second, third, fourth = (x / (1 + gain) for x in sums[1:])
    variance, skew, rate = second - first * first, third - first * second, -(k * first + q * second)
    mixed = k * variance + q * skew
    bend = rate + k * mixed + q * (k * skew + q * (fourth - second * second) - second)
    return Jet(gain.apply("log1p"), -h * first, q * variance, rate, h * (mixed - first), bend)


@functools.cache
def _rule() -> list[tuple[sp.Rational, sp.Rational]]:
    """Its positive nodes, and their weights."""
    pairs = (arb.legendre_p_root(_NODES, i, weight=True) for i in range(_NODES // 2))
    return [tuple(sp.Rational(x.str(_DIGITS, radius=False)) for x in pair) for pair in pairs]


def _excess(x: Term) -> Term:
    return _fitted(x, "excess")


def _variance(x: Term) -> Term:
    return _fitted(x, "variance")


def _fitted(x: Term, name: str) -> Term:
    """At the size of x."""
    scaled = (1 - 2 * _SCALE / (abs(x) + _SCALE)).apply("series", _tail_series(name))
    return functools.reduce(Term.__truediv__, [abs(x) + _SHIFT] * _OF_A_TAIL[name][0], scaled)


@functools.cache
def _tail_series(name: str) -> Series:
    power, what, of_hazard = _OF_A_TAIL[name]

    def scaled(s: arb) -> arb:
        x = _SCALE * (1 + s) / (1 - s)
        hazard = (-x * x / 2).exp() * (2 / arb.pi()).sqrt() / (x / arb(2).sqrt()).erfc()
        return of_hazard(x, hazard) * (x + float(_SHIFT)) ** power

    about = (
        f"(x + {float(_SHIFT)})^{power} {what}, for a normal variable t beyond x, "
        f"in (x - {_SCALE}) / (x + {_SCALE})."
    )
    return Series(f"tail_{name}", about, interpolated(scaled), 1.0)


def logistic_tail(a: Term) -> list[Region]:
    below, above, value = _logistic_shares(a)
    return [Region(None, Jet(value, -below, -below * above))]


def logistic(ends: Ends) -> list[Region]:
    """σ(b) - σ(a) is the product of σ(-a), σ(b) and 1 - exp(-w)."""
    a, b, m, w = ends
    (below_a, above_a, log_a), (above_b, below_b, log_b) = map(_logistic_shares, (a, -b))
    h, kept, lost = w / 2, -(-w).apply("expm1"), (-w).apply("exp")
    value = log_a + log_b + where(w < 1, kept.apply("log"), (-lost).apply("log1p"))
    p, pp = below_a * below_b * (m * -2).apply("expm1"), -(below_a * above_a + below_b * above_b)
    rate, probability = w * lost / kept, above_a * below_b * kept
    bend, far = rate * (1 - w - rate), w * above_b
    wide = Jet(value, p, pp, far + rate, -far * below_b, far * (1 - w * below_b) + bend)
    outside, square = h * (below_a + above_b), h * h
    centred = Jet(value, p, pp, outside + rate, -h * p * probability, outside + square * pp + bend)
    excess = (2 * square - 1).apply("series", _cotangent_series())
    narrow = centred._replace(
        ww=square * (1 - excess * (1 + square * excess) + pp) - h * probability
    )
    return [Region(w < _NARROW, narrow, True), Region(m < 1, centred, True), Region(None, wide)]


def extreme_tail(hazard: Term) -> list[Region]:
    """Of 1 - exp(-hazard). The place is the hazard's logarithm."""
    p, pp, shortfall = _of_a_hazard(hazard)
    small = Jet(-hazard - (-shortfall).apply("log1p"), -shortfall, pp)
    large = Jet((-(-hazard).apply("exp")).apply("log1p"), p, pp)
    return [Region(hazard < _SLIGHT, small, lead=lambda place, _: place), Region(None, large)]


def extreme(lower: sp.Expr, log_hazard: Term, hazard: Term, middle: Term, w: Term) -> list[Region]:
    """Of exp(-A) - exp(-B), with A the `lower` and B the `hazard`. The width is log(B/A)."""
    (rate, bend, _), kept = _of_a_hazard(w), -(-w).apply("expm1")
    small, large = extreme_tail(q := hazard * kept)
    value, p, pp, *_ = large.jet
    value = where(q < _SLIGHT, log_hazard + kept.apply("log") + small.jet.value, value)
    wide = Jet(value, p, pp, p * rate, pp * rate, pp * rate * rate + p * bend)

    # It is also 2 exp(-M cosh h) sinh(g), with M the hazard in the middle, and g = M sinh h.
    h, level = w / 2, middle.apply("exp")
    rise = h.apply("expm1")
    above = level * (rise * rise / (2 * (rise + 1)))  # M (cosh h - 1)
    g = level * rise - above
    (of_g, bend_g), (of_h, bend_h) = _of_a_sinh(g), _of_a_sinh(h)
    narrow = Jet(
        value - level / (rise + 1),
        of_g - above - where(abs(middle) < 1, middle.apply("expm1"), level - 1),
        bend_g - above - level,
        (1 + of_g) * (1 + of_h) - g * h,
        bend_g * (1 + of_h) - g * h,
        bend_g * (1 + of_h) * (1 + of_h) + (1 + of_g) * bend_h - g * h * (2 + of_h),
    )
    return [
        Region(greater(h, q / 2) < 1, narrow, True),
        Region(None, wide, lead=lambda place, width: -lower),
    ]


def accrued(log_hazard: Term, w: Term, has_event: bool) -> list[Region]:
    """The hazard B - A between two times, less log B after an event. The width is log(B/A)."""
    hazard = log_hazard.apply("exp")
    gap, lower = hazard * -(-w).apply("expm1"), hazard * (-w).apply("exp")
    jet = Jet(gap, gap, gap, lower * w, lower * w, lower * w * (1 - w))
    if has_event:
        slope = where(
            greater(abs(log_hazard), 1 / w) < 1, log_hazard.apply("expm1") - lower, gap - 1
        )
        jet = jet._replace(value=gap - log_hazard, p=slope)
    return [Region(None, jet)]


def _of_a_sinh(x: Term) -> tuple[Term, Term]:
    """The first two derivatives of log(sinh(x)/x) in log x, for x < 1."""
    slope = x * x * (2 * x * x - 1).apply("series", _cotangent_series())
    return slope, x * x - slope * (1 + slope)


def _of_a_hazard(q: Term) -> tuple[Term, Term, Term]:
    """The first two derivatives of log(1 - exp(-q)) in log q, and 1 less the first for q < 2."""
    h, q = q / 2, lesser(q, Term.of(_VANISHED))
    shortfall = h * (1 - h * (2 * h * h - 1).apply("series", _cotangent_series()))
    rate = where(q < 1, 1 - shortfall, q * (-q).apply("exp") / -(-q).apply("expm1"))
    return rate, rate * (where(q < 1, shortfall, 1 - rate) - q), shortfall


def _logistic_shares(x: Term) -> tuple[Term, Term, Term]:
    """σ(x), σ(-x), and the logarithm of the latter."""
    decay = (-abs(x)).apply("exp")
    large, small = 1 / (1 + decay), decay / (1 + decay)
    log = -(greater(x, _ZERO) + decay.apply("log1p"))
    return where(x < 0, small, large), where(x < 0, large, small), log


@functools.cache
def _cotangent_series() -> Series:
    def excess(s: arb) -> arb:
        h = ((1 + s) / 2).sqrt()
        return (h * h.coth() - 1) / (h * h)

    about = "(h coth(h) - 1) / h^2, in 2 h^2 - 1, for |h| <= 1."
    return Series("coth_remainder", about, interpolated(excess), 1.0)
