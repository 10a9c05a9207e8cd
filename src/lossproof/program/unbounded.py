"""Arithmetic that rounds as the format does, but neither overflows nor underflows.

A generated module carries a copy of the functions that it calls. `wide.flattened` traces them.
"""

import math

import numpy as np

from lossproof.formats import FLOAT32, FLOAT64, ByFormat
from lossproof.program.arrays import Array, Mask

Wide = tuple[Array, Array]  # (m, e) stands for m * 2**e

_SPLIT_LN2 = {
    FLOAT64: (0.6931471803691238, 1.9082149292705877e-10),
    FLOAT32: (0.693359375, -0.00021219444005469057),
}

_LARGEST = ByFormat(lambda f: f.largest)
_OVERFLOW = ByFormat(lambda f: f.max_exponent + 1)  # the least exponent beyond the format
_JUST_OVER = ByFormat(lambda f: 0.5 + 4 * f.epsilon)  # a mantissa that only roundings pushed there
_NORMAL = ByFormat(lambda f: f.max_exponent - 4)  # below this exponent in size, all digits fit
_VANISHING = ByFormat(lambda f: 2 * f.max_exponent)  # a shift that takes a mantissa to 0 or inf
_EXP_FITS = ByFormat(lambda f: -math.log(f.smallest_normal) // 1)  # below it, exp(+-x) is normal
_EXP_LIMIT = ByFormat(lambda f: f.largest / 2)  # up to which the exponent of exp(x) is finite
_LN2 = 0.6931471805599453
_LN2_HEAD = ByFormat(lambda f: _SPLIT_LN2[f][0])  # its first bits, so that k times it is exact
_LN2_TAIL = ByFormat(lambda f: _SPLIT_LN2[f][1])
_HEAD = ByFormat(lambda f: 2 ** (f.digits // 3))  # the grid that a power's head is rounded to
_MODERATE_POWER = ByFormat(lambda f: f.max_exponent // 2)  # up to which a mantissa's power fits
_MODERATE_EXPONENT = ByFormat(lambda f: 2 ** (f.digits // 2 - 2))  # up to which e * head is exact
_RULED_OUT = 4096.0  # the exponent that stands in for a score of -inf: beyond any product of inputs
_RANKS = 2.0**20  # beyond the size of a score's exponent


def _wide(m: Array | float, e: Array | float = 0.0) -> Wide:
    """m * 2**e, with its mantissa in [1/2, 1). Zero has the least exponent of all."""
    m, shift = np.frexp(m)
    return m, np.where(m == 0, -_LARGEST, _within(e + shift, _LARGEST))


def _within(x: Array, size: float) -> Array:
    return np.minimum(np.maximum(x, -size), size)


def _plain(x: Wide, shift: Array | float = 0.0) -> Array:
    """x / 2**shift in float64."""
    return np.ldexp(x[0], _within(x[1] - shift, _VANISHING).astype(np.int32))


def _rounded(x: Wide) -> Array:
    """x in float64. What only rounding has pushed past the largest float stays finite."""
    just_over = (x[1] == _OVERFLOW) & (np.abs(x[0]) < _JUST_OVER)
    return np.where(just_over, np.copysign(_LARGEST, x[0]), _plain(x))


def _choose(test: Mask, a: Wide, b: Wide) -> Wide:
    return np.where(test, a[0], b[0]), np.where(test, a[1], b[1])


def _add(a: Wide, b: Wide) -> Wide:
    e = np.maximum(a[1], b[1])
    return _wide(_plain(a, e) + _plain(b, e), e)


def _subtract(a: Wide, b: Wide) -> Wide:
    return _add(a, _negative(b))


def _multiply(a: Wide, b: Wide) -> Wide:
    return _wide(a[0] * b[0], a[1] + b[1])


def _divide(a: Wide, b: Wide) -> Wide:
    return _wide(a[0] / b[0], a[1] - b[1])


def _negative(x: Wide) -> Wide:
    return -x[0], x[1]


def _absolute(x: Wide) -> Wide:
    return np.abs(x[0]), x[1]


def _less(a: Wide, b: Wide) -> Mask:
    return _subtract(a, b)[0] < 0


def _equal(a: Wide, b: Wide) -> Mask:
    return _subtract(a, b)[0] == 0


def _minimum(a: Wide, b: Wide) -> Wide:
    return _choose(_less(b, a), b, a)


def _maximum(a: Wide, b: Wide) -> Wide:
    return _choose(_less(a, b), b, a)


def _sqrt(x: Wide) -> Wide:
    half = np.floor(x[1] / 2)
    return _wide(np.sqrt(_plain(x, 2 * half)), half)


def _exp(x: Wide) -> Wide:
    u = _within(_plain(x), _EXP_LIMIT)
    k = np.rint(u / _LN2)
    rest = _within(u - k * _LN2_HEAD - k * _LN2_TAIL, 1.0)
    return _choose(np.abs(u) < _EXP_FITS, _wide(np.exp(u)), _wide(np.exp(rest), k))


def _log(x: Wide) -> Wide:
    return _wide(np.where(np.abs(x[1]) < _NORMAL, np.log(_plain(x)), np.log(x[0]) + x[1] * _LN2))


def _power(x: Wide, exponent: Wide) -> Wide:
    (m, e), p = x, _plain(exponent)
    direct = np.power(_plain(x), p)
    fits = (np.abs(e) < _NORMAL) & (np.abs(np.frexp(direct)[1]) < _NORMAL)
    fits = (fits & (direct != 0) & (np.abs(direct) < _LARGEST)) | (m == 0)
    head = np.rint(p * _HEAD) / _HEAD
    whole = np.rint(e * head)
    by_parts = _wide(np.power(m, p) * np.exp2(e * head - whole + e * (p - head)), whole)
    moderate = (np.abs(p) < _MODERATE_POWER) & (np.abs(e) < _MODERATE_EXPONENT)
    far = _choose(moderate, by_parts, _exp(_multiply(exponent, _log(x))))
    return _choose(fits, _wide(direct), far)


def _like_x_near_zero(function: np.ufunc, x: Wide) -> Wide:
    return _choose(x[1] < -_NORMAL, x, _wide(function(_plain(x))))


def _expm1(x: Wide) -> Wide:
    return _choose(_plain(x) > _EXP_FITS, _exp(x), _like_x_near_zero(np.expm1, x))


def _log1p(x: Wide) -> Wide:
    return _choose(x[1] > _NORMAL, _log(x), _like_x_near_zero(np.log1p, x))


def _tanh(x: Wide) -> Wide:
    return _like_x_near_zero(np.tanh, x)


def _arctan(x: Wide) -> Wide:
    return _like_x_near_zero(np.arctan, x)


def _sin(x: Wide) -> Wide:
    return _choose(x[1] < -_NORMAL, x, _wide(np.sin(_within(_plain(x), _LARGEST))))


def _cos(x: Wide) -> Wide:
    return _wide(np.cos(_within(_plain(x), _LARGEST)))


def _score(x: Array | float) -> Wide:
    """A finite number stands in for -inf, so that each result comes out as its limit."""
    return _choose(np.less(x, -_LARGEST), (np.full((), -0.5), np.full((), _RULED_OUT)), _wide(x))


def _mantissa(x: Wide) -> Array:
    return x[0]


def _exponent(x: Wide) -> Array:
    return x[1]


def _rank(x: Wide) -> Array:
    """Of two numbers the greater has the higher rank, or else the greater mantissa."""
    return np.copysign(_within(x[1], _RANKS) + _RANKS, x[0])


def _rival(x: Wide, rank: Array) -> Array:
    return np.where(_rank(x) == rank, x[0], -1.0)


def _ranked(mantissa: Array, rank: Array) -> Wide:
    return _wide(mantissa, np.abs(rank) - _RANKS)
