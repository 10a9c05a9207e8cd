"""The functions that processors lack, as rewrites into the operations that they have.

exp, expm1, log and log1p are proved to be within ε of the truth, relatively. The logarithm's
series in s = f / (2 + f) is that of Sun's fdlibm.
"""

import math
from collections.abc import Sequence

import numpy as np

from lossproof.machine.polynomials import CONSTANTS, Polynomial
from lossproof.machine.spans import Spans
from lossproof.program.nodes import Node, walk, with_args
from lossproof.program.tracing import Traced, applied

Number = Traced | float
_LN2 = math.log(2)
_SPLIT = 0.75  # a logarithm's argument is scaled to between this and twice this
_LEADING = 4  # terms of a series that settle its rounding error
_FRACTION = 1.0001  # 1, and a little for the slack of spans
_EIGHTH_TURN = 0.79  # and a little, for rounding


def expanded(roots: Sequence[Node], spans: Spans) -> list[Node]:
    """The same graphs, with each of our functions written out."""
    functions, done = Functions(spans), dict[Node, Node]()
    for x in walk(roots):
        args = [Traced(done[arg]) for arg in x.args]
        if x.op == "series":
            done[x] = _series(args[0], x.data.coefficients).node
        elif x.op == "chord":
            done[x] = _chord(args[0], args[1], x.data.coefficients).node
        elif function := getattr(functions, x.op, None):
            done[x] = function(*args).node
        else:
            done[x] = with_args(x, (arg.node for arg in args))
        if done[x] is not x:
            spans[done[x]] = spans[x]
    return [done[x] for x in roots]


def _fma(a: Number, b: Number, c: Number) -> Traced:
    return applied("fma", a, b, c)


def _where(test: Traced, a: Number, b: Number) -> Traced:
    return applied("where", test, a, b)


def _horner(x: Traced, coefficients: Sequence[Number]) -> Traced:
    total = _fma(coefficients[0], x, coefficients[1])
    for coefficient in coefficients[2:]:
        total = _fma(total, x, coefficient)
    return total


def _series(x: Traced, coefficients: Polynomial) -> Traced:
    """A long one takes its small terms as two chains in x², which do not wait for each other."""
    if len(coefficients) < 3 * _LEADING:
        return _horner(x, coefficients)
    small, square = coefficients[:-_LEADING], x * x
    even, odd = (_horner(square, small[(len(small) + i) % 2 :: 2]) for i in (1, 0))
    return _horner(x, (odd, even, *coefficients[-_LEADING:]))


def _chord(a: Traced, b: Traced, coefficients: Polynomial) -> Traced:
    value, slope = _fma(coefficients[0], a, coefficients[1]), coefficients[0] * b
    for coefficient in coefficients[2:-1]:
        value, slope = _fma(value, a, coefficient), (slope + value) * b
    return slope + value


def _is_odd(whole: Traced) -> Traced:
    return np.floor(0.5 * whole) != 0.5 * whole


class Functions:
    """Each public method replaces the operation of its name. NaN gives NaN."""

    def __init__(self, spans: Spans) -> None:
        format = spans.format
        self._format, self._constants, self._spans = format, CONSTANTS[format], spans
        self._bias = format.max_exponent - 1
        # Adding this rounds to a whole number k, and leaves the exponent of 2^k in the last bits.
        self._shifter = 1.5 / format.epsilon + self._bias
        self._room = format.digits + 4  # 2 to this power makes any number normal, and 1 negligible
        self._lowest = (format.least_exponent - 2) * _LN2  # from where exp is 0
        self._highest = (format.max_exponent + 1) * _LN2

    def exp(self, x: Traced, rest: Traced | None = None) -> Traced:
        """Of x + rest. 2^k comes as two factors, so that each is a normal number."""
        power, k, head = self._reduced(x)
        mantissa = self._exp_from_parts(k, head, rest)
        if self._is_far_from_overflow(x):
            return mantissa * power * 2.0**-self._room
        half = applied("shift_up", _fma(k, 0.5, self._shifter))
        return applied("add_bits", mantissa, applied("sub_bits", power, half)) * half

    def expm1(self, x: Traced) -> Traced:
        _, k, head = self._reduced(x)
        if self._spans[x.node][1] < self._room * _LN2:
            return self._expm1_from_parts(k, head, self._two_to(applied("max", k, -self._room)))
        near = applied("min", k, self._room)
        scale = self._two_to(applied("max", near, -self._room))
        return self._expm1_from_parts(k, head, scale) * self._two_to(k - near)

    def log(self, x: Traced) -> Traced:
        return self._log_or_limit(x, applied("log_from_parts", *self._log_parts(x)))

    def log1p(self, x: Traced) -> Traced:
        """x / 2^k + (1 / 2^k - 1) is exact, where 1 + x would not be."""
        low, high = self._spans[x.node]
        if low >= 0 and high <= _FRACTION:
            return self._plus_log_rest(x, x, self._constants.log_to_2)
        power = self._nearest_power(1 + x)
        inverse = self._over(4.0, power)  # 4 / 2^k is always normal
        f = self._over(x, power) + _fma(inverse, 0.25, -1.0)
        return self._log_or_limit(1 + x, applied("log_from_parts", self._exponent(power), f))

    def log_from_parts(self, k: Traced, f: Traced) -> Traced:
        """Of 2^k (1 + f)."""
        rough = _fma(k, _LN2, f)
        rest = _fma(k, self._constants.ln2_rest, _fma(k, _LN2, -rough) + f)
        return rough + self._plus_log_rest(rest, f, self._constants.log)

    def power(self, x: Traced, p: Traced) -> Traced:
        """exp(p log |x|), with both the logarithm and the product in two parts."""
        k, f = self._log_parts(abs(x))
        s = f / (2 + f)
        s_rest = _fma(-s, f, _fma(s, -2.0, f)) / (2 + f)
        rough, square = _fma(k, _LN2, s + s), s * s
        rest = _fma(k, self._constants.ln2_rest, _fma(k, _LN2, -rough) + (s + s))
        rest = _fma(s_rest, _fma(square, 2.0, 2.0), rest)
        rest = _fma(s * square, _horner(square, self._constants.log), rest)
        exponent = p * self._log_or_limit(abs(x), rough + rest)
        exponent_rest = _fma(p, rest, _fma(p, rough, -exponent))
        size = self.exp(exponent, _where(abs(exponent) < -self._lowest, exponent_rest, 0.0))
        is_whole = p == np.floor(p)
        signed = _where(is_whole & _is_odd(p), applied("copysign", size, x), size)
        return _where((p == 0) | (x == 1), 1.0, _where((x < 0) & ~is_whole, math.nan, signed))

    def tanh(self, x: Traced) -> Traced:
        grown = self.expm1(applied("min", abs(x + x), (self._room - 1) * _LN2))
        return applied("copysign", grown / (grown + 2), x)

    def arctan(self, x: Traced) -> Traced:
        """By the difference from 0, π/4 or π/2, whose tangent is at most 1/2."""
        size = abs(x)

        def by_size(small: Number, middling: Number, large: Number) -> Traced:
            return _where(size > 2, large, _where(size > 0.5, middling, small))

        t, share = by_size(size, size - 1, -1.0) / by_size(1.0, size + 1, size), by_size(0, 0.5, 1)
        square, rest = t * t, share * self._constants.half_pi_rest[0]
        rest = _fma(t * square, _horner(square, self._constants.arctan), rest)
        return applied("copysign", _fma(share, math.pi / 2, t + rest), x)

    def sin(self, x: Traced, quarters: int = 0) -> Traced:
        """Of x and that many quarter turns. An angle is reduced to within its own ulp."""
        k, r = np.rint(x * (2 / math.pi)), x
        for part in (math.pi / 2, *self._constants.half_pi_rest):
            r = _fma(k, -part, r)
        r = self._within(r, -_EIGHTH_TURN, _EIGHTH_TURN)
        powers = range(2 * (self._format.digits // 8) + 4, 0, -2)  # enough for Taylor's series
        sines = tuple((-1) ** (n // 2) / math.factorial(n + 1) for n in powers)
        cosines = tuple((-1) ** (n // 2) / math.factorial(n) for n in powers)
        sine, cosine = _fma(r * r * r, _horner(r * r, sines), r), _horner(r * r, (*cosines, 1.0))
        turned = k + quarters if quarters else k
        size = _where(_is_odd(turned), cosine, sine)
        return _where(_is_odd(np.floor(0.5 * turned)), -size, size)

    def cos(self, x: Traced) -> Traced:
        return self.sin(x, 1)

    def _within(self, x: Traced, low: float, high: float) -> Traced:
        least, greatest = self._spans[x.node]
        x = applied("max", x, low) if least < low else x
        return applied("min", x, high) if greatest > high else x

    def _is_far_from_overflow(self, x: Traced) -> bool:
        return self._spans[x.node][1] < (self._bias - self._room) * _LN2

    def _reduced(self, x: Traced) -> tuple[Traced, Traced, Traced]:
        """2^k, with `room` more where that fits; the whole number k; and exactly x - k _LN2."""
        shifter = self._shifter + self._room * self._is_far_from_overflow(x)
        x = self._within(x, self._lowest, self._highest)
        shifted = _fma(x, 1 / _LN2, shifter)
        k = shifted - shifter
        return applied("shift_up", shifted), k, _fma(k, -_LN2, x)

    def _two_to(self, k: Traced) -> Traced:
        return applied("shift_up", k + self._shifter)

    def _exp_from_parts(self, k: Traced, head: Traced, rest: Traced | None = None) -> Traced:
        """exp(x) / 2^k."""
        tail = -self._constants.ln2_rest
        r = _fma(k, tail, head) if rest is None else head + _fma(k, tail, rest)
        return _horner(r, (*self._constants.exp, 1.0, 1.0))

    def _expm1_from_parts(self, k: Traced, head: Traced, scale: Traced) -> Traced:
        """scale exp(r) - 1, with the rounding of its two leading terms made good."""
        tail = -self._constants.ln2_rest
        r = _fma(k, tail, head)
        curved = _fma(r * r, _horner(r, self._constants.exp), k * tail)
        rough = _fma(scale, head, scale - 1)
        return rough + _fma(scale, curved, _fma(scale, head, (scale - 1) - rough))

    def _nearest_power(self, x: Traced) -> Traced:
        """The 2^k that scales a normal x to between _SPLIT and twice that."""
        moved = applied("add_bits", x, applied("sub_bits", 1.0, _SPLIT))
        return applied("and_bits", moved, math.inf)  # whose bits are those of the exponent

    def _over(self, x: Number, power: Traced) -> Traced:
        return applied("sub_bits", applied("add_bits", x, 1.0), power)

    def _exponent(self, power: Traced) -> Traced:
        base = self._shifter - self._bias
        return applied("add_bits", applied("shift_down", power), base) - self._shifter

    def _log_parts(self, x: Traced) -> tuple[Traced, Traced]:
        """k and f with x = 2^k (1 + f)."""
        is_tiny, may_be_tiny = x < self._format.smallest_normal, not self._spans.is_normal(x.node)
        normal = _where(is_tiny, x * 2.0**self._room, x) if may_be_tiny else x
        k = self._exponent(power := self._nearest_power(normal))
        return _fma(is_tiny, -self._room, k) if may_be_tiny else k, self._over(normal, power) - 1

    def _log_or_limit(self, x: Traced, log: Traced) -> Traced:
        """`log` where x is positive and finite."""
        if self._spans.is_normal(x.node):
            return log
        limit = _where(x == 0, -math.inf, _where(x < 0, math.nan, x))
        return _where((x > 0) & (x < math.inf), log, limit)

    def _plus_log_rest(self, total: Traced, f: Traced, series: Polynomial) -> Traced:
        """total + (log(1 + f) - f)."""
        s = f / (2 + f)
        square = s * s
        return _fma(s, _fma(square, _horner(square, series), -f), total)
