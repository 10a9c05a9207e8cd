"""A running error analysis: rigorous bounds on rounding error, for one box of inputs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import sympy as sp
from flint import arb

from lossproof.oracle.balls import enclose
from lossproof.program.formats import FLOAT64
from lossproof.program.graph import Node, rounded, walk

_UNIT = arb(FLOAT64.unit)  # one rounding
_ULP = arb(FLOAT64.epsilon)  # what exp, log and their kin are assumed to meet
_UNDERFLOW = arb(FLOAT64.smallest)
# From here on, rounding gives infinity: half way from the largest float to the next power of 2.
_OVERFLOW = arb((int(FLOAT64.largest) + 2**FLOAT64.max_exponent) // 2)
_SMALL = 1e-9  # an error so small that doubling its first-order effect covers the rest
_CLEAR = FLOAT64.smallest_normal * 2**60  # no error that is small takes such a result to underflow
_ZERO = arb(0)


class Unproved(Exception):
    """The analysis does not reach this far on this box."""


@dataclass(frozen=True)
class Bound:
    """The real `expr` lies in [low, high], and its float is within rel |expr| + abs of it."""

    expr: sp.Expr
    low: arb
    high: arb
    rel: arb = _ZERO
    abs: arb = _ZERO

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

    def __neg__(self) -> "Bound":
        return replace(self, expr=-self.expr, low=-self.high, high=-self.low)

    def is_point(self, *values: float) -> bool:
        return self.is_exact and any(self.low == v and self.high == v for v in values)

    def relative(self) -> arb:
        """All of the error as a relative one, which must be small."""
        rel = self.rel if self.abs.is_zero() else self.rel + self.abs / self.least
        _require(rel < _SMALL)
        return rel


def analyse(root: Node, inputs: Mapping[str, Bound]) -> Bound | bool:
    bounds: dict[Node, Bound | bool | Unproved] = {}
    for x in walk([root]):
        args = [bounds[arg] for arg in x.args]
        if x.op == "where" and isinstance(args[0], bool):
            bounds[x] = args[1] if args[0] else args[2]  # whatever became of the other side
        elif any(isinstance(arg, Unproved) for arg in args):
            bounds[x] = Unproved()
        else:
            try:
                bounds[x] = inputs[x.data] if x.op == "var" else _apply(x, args)
            except Unproved as failure:
                bounds[x] = failure
    if isinstance(result := bounds[root], Unproved):
        raise result
    return result


def exactly(value: sp.Expr | int) -> Bound:
    value = sp.sympify(value)
    ball, is_float = enclose(value, {}), value.is_Rational and value == sp.Rational(rounded(value))
    _require(is_float or FLOAT64.smallest_normal < abs(rounded(value)) < math.inf)
    return Bound(value, ball.lower(), ball.upper(), _ZERO if is_float else _ULP)


def _require(condition: bool) -> None:
    if not condition:
        raise Unproved


def _apply(x: Node, args: list) -> Bound | bool:
    if x.op == "const":
        return exactly(x.data)
    if x.op == "not":
        return not args[0]
    _require(x.op in _RULES)
    return _RULES[x.op](*(exactly(int(arg)) if isinstance(arg, bool) else arg for arg in args))


def _rounded(
    expr: sp.Expr, ends: list[arb], rel: arb, absolute: arb, unit: arb, peak: arb | None = None
) -> Bound:
    """The result of an operation whose operands' errors amount to `rel` and `absolute`."""
    low, high = min(end.lower() for end in ends), max(end.upper() for end in ends)
    _require(all(end.is_finite() for end in (*ends, rel, absolute)))
    inherited = Bound(expr, low, high, rel.upper(), absolute.upper())
    if inherited.is_exact and expr.is_Rational and exactly(expr).is_exact:
        return exactly(expr)
    reach = (inherited.most + inherited.error) * (1 + _ULP if unit is _ULP else 1)
    _require((reach if peak is None else peak) < _OVERFLOW)
    underflow = _UNDERFLOW if peak is None and not inherited.least > _CLEAR else _ZERO
    return Bound(
        expr,
        low,
        high,
        ((1 + rel) * (1 + unit) - 1).upper(),
        (absolute * (1 + unit) + underflow).upper(),
    )


def _add(a: Bound, b: Bound) -> Bound:
    if a.is_point(0) or b.is_point(0):
        return b if a.is_point(0) else a
    total = Bound(a.expr + b.expr, (a.low + b.low).lower(), (a.high + b.high).upper())
    options = [sum((x.rel * x.most / total.least for x in (a, b) if not x.rel.is_zero()), _ZERO)]
    if (a.low >= 0 and b.low >= 0) or (a.high <= 0 and b.high <= 0):
        shares = (x.rel * x.most / (x.most + other.least) for x, other in ((a, b), (b, a)))
        options += [a.rel.max(b.rel), sum(shares, _ZERO)]
    rel = min((option.upper() for option in options if option.is_finite()), default=arb.nan())
    peak = total.most + a.error + b.error  # a sum never underflows inexactly
    return _rounded(total.expr, [total.low, total.high], rel, a.abs + b.abs, _UNIT, peak)


def _multiply(a: Bound, b: Bound) -> Bound:
    for x, other in ((a, b), (b, a)):
        if x.is_point(1, -1, 0):
            return x if x.is_point(0) else other if x.is_point(1) else -other
    ends = [p * q for p in (a.low, a.high) for q in (b.low, b.high)]
    absolute = a.abs * (b.most + b.error) + b.abs * (a.most + a.error)
    return _rounded(a.expr * b.expr, ends, (1 + a.rel) * (1 + b.rel) - 1, absolute, _UNIT)


def _divide(a: Bound, b: Bound) -> Bound:
    _require(b.least > 0)
    shrunk = 1 - b.relative()
    ends = [p / q for p in (a.low, a.high) for q in (b.low, b.high)]
    return _rounded(
        a.expr / b.expr, ends, (1 + a.rel) / shrunk - 1, a.abs / (b.least * shrunk), _UNIT
    )


def _function(
    symbolic: Callable, f: Callable[[arb], arb], x: Bound, rel: arb, absolute: arb = _ZERO
) -> Bound:
    """For an increasing f."""
    if x.is_point(0) and f(_ZERO).is_exact():  # IEEE 754 fixes these
        return exactly(symbolic(x.expr))
    return _rounded(symbolic(x.expr), [f(x.low), f(x.high)], rel, absolute, _ULP)


def _exp(x: Bound) -> Bound:
    result = _function(sp.exp, arb.exp, x, x.error.expm1())
    high = result.high.min(arb(1)) if x.high <= 0 else result.high
    return replace(result, low=result.low.max(_ZERO), high=high)


def _expm1(x: Bound) -> Bound:
    """For x <= 0, its slope is at most 1 and its relative condition at most 1."""
    _require(x.high <= 0 and x.rel < _SMALL and x.abs < _SMALL)
    result = _function(lambda e: sp.exp(e) - 1, arb.expm1, x, x.rel / (1 - x.rel), 2 * x.abs)
    return replace(result, high=result.high.min(_ZERO))


def _log1p(x: Bound) -> Bound:
    """For x >= 0, likewise."""
    _require(x.low >= 0 and x.rel < _SMALL and x.abs < _SMALL)
    result = _function(lambda e: sp.log(1 + e), arb.log1p, x, x.rel / (1 - x.rel), 2 * x.abs)
    return replace(result, low=result.low.max(_ZERO))


def _log(x: Bound) -> Bound:
    _require(x.low > 0)
    shift = -(-x.relative()).log1p()
    least = Bound(x.expr, x.low.log().lower(), x.high.log().upper()).least
    return _function(sp.log, arb.log, x, _ZERO if x.is_exact else shift / least)


def _sqrt(x: Bound) -> Bound:
    _require(x.low >= 0)
    return _rounded(
        sp.sqrt(x.expr), [x.low.sqrt(), x.high.sqrt()], 1 - (1 - x.relative()).sqrt(), _ZERO, _UNIT
    )


def _absolute(x: Bound) -> Bound:
    _require(x.low >= 0 or x.high <= 0)
    return x if x.low >= 0 else -x


def _maximum(a: Bound, b: Bound) -> Bound:
    _require(a.low >= b.high or b.low >= a.high)
    large, small = (a, b) if a.low >= b.high else (b, a)
    if small.is_exact or small.high + small.error <= large.low - large.error:
        return large  # clipping at an exact number only moves a float towards the truth
    _require(small.low >= 0)
    return replace(large, rel=a.rel.max(b.rel), abs=a.abs.max(b.abs))


def _less(a: Bound, b: Bound) -> bool:
    """Only if the floats compare as the reals do, all over the box."""
    if a.high + a.error < b.low - b.error:
        return True
    _require(a.low - a.error >= b.high + b.error)
    return False


_RULES: dict[str, Callable[..., Bound | bool]] = {
    "add": _add,
    "sub": lambda a, b: _add(a, -b),
    "mul": _multiply,
    "div": _divide,
    "neg": lambda x: -x,
    "abs": _absolute,
    "indicator": lambda x: x,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "sqrt": _sqrt,
    "max": _maximum,
    "min": lambda a, b: -_maximum(-a, -b),
    "less": _less,
    "equal": lambda a, b: not (_less(a, b) or _less(b, a)),
}
