"""erfc as a ball, and its drop between two arguments. At many bits it is the dearest of all."""

import functools

import sympy as sp
from flint import arb, ctx

_QUICK_BITS = 128  # up to which Arb's own is quicker than any way round it
_SHARE = 4  # a moderate argument gets one part in this many of the bits: little cancels beside it
_FAR = 1e4
_CLOSE = arb(2) ** -16  # a gap, in units of the distance over which the density changes
_ON_THE_CIRCLE = 21  # above e³
_REMEMBERED = 2**14  # balls: about those of one sample


class ErfcDrop(sp.Function):
    """erfc(x) - erfc(y)."""


def erfc_ball(x: arb) -> arb:
    """The spellings of a piece ask for both tails, and its sensitivities ask again."""
    if ctx.prec <= _QUICK_BITS or not x.is_finite():
        return _tail(x)
    is_moderate = _CLOSE < abs(x.mid()) < 1 / _CLOSE
    tail = _remembered_tail(abs(x.mid()), x.rad(), ctx.prec // (_SHARE if is_moderate else 1))
    return 2 - tail if x.mid() < 0 else tail


def _tail(x: arb) -> arb:
    """Far out, Arb widens an inexact argument beyond use. erfc is monotone, so use the ends."""
    return x.lower().erfc().union(x.upper().erfc()) if x > _FAR else x.erfc()


@functools.lru_cache(maxsize=_REMEMBERED)
def _remembered_tail(middle: arb, radius: arb, bits: int) -> arb:
    with ctx.workprec(bits):
        return _tail(arb(middle, radius))


def drop_ball(x: arb, y: arb) -> arb:
    """Over a short gap, by the series of exp(-2 x t - t²), whose terms are Hermite's polynomials.

    On the circle |t| = 1/(|x| + 1) that is below e³, so Cauchy's estimate bounds the later terms.
    """
    h = y - x
    if ctx.prec <= _QUICK_BITS or not (share := abs(h) * (abs(x) + 1)) < _CLOSE:
        return erfc_ball(x) - erfc_ball(y)
    count, earlier, term, total = ctx.prec // _QUICK_BITS, arb(0), arb(1), arb(0)
    for n in range(1, count + 1):
        total += term / n
        earlier, term = term, -2 * h * (x * term + h * earlier) / n
        if (later := _ON_THE_CIRCLE * share.upper() ** n) < arb((1, -ctx.prec)):
            break
    return (total + arb(0, 2 * later)) * h * (-x * x).exp() * 2 / arb.const_sqrt_pi()
