"""lgamma and its derivatives as balls, to the right of 0, and the steps that they take.

At a moderate argument they cost the square of the precision, while what cancels is mostly beside
them. So they take a share of the working precision, and more as their argument grows.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

import sympy as sp
from flint import arb, arb_series, ctx

from lossproof.formula.functions import POLYGAMMAS, Polygamma

_LEAST_BITS, _SHARE = 160, 8
_BITS_A_BINADE = 3  # of the argument: terms of the size of x log x may leave one of 1/x
_TERMS = 4  # of lgamma's series: a Hessian's sensitivity needs its third derivative
_NARROW = 20  # bits of a ball: over a wider one, a series gives loose bounds
_MOST_COUNTED = 8  # of a whole step, past which its terms take longer than the two ends
_REMEMBERED = 2**14  # balls: about those of one sample
_ONE = arb(1)

Result = TypeVar("Result")

# By order, f(x + h) - f(x) as a function of x and h
STEPS = {f.order: type(f"{f.__name__}_step", (sp.Function,), {}) for f in POLYGAMMAS}


def polygamma_ball(order: int, x: arb) -> arb:
    return _orders(x)[order + 1] if order + 1 < _TERMS else _alone(order, x)


def step_ball(order: int, x: arb, h: arb) -> arb:
    """By the mean value theorem, where h is too small for a subtraction."""
    if h.is_integer() and 0 <= h <= _MOST_COUNTED and x > 0:  # the recurrence keeps every bit
        steps = [x + i for i in range(int(float(h)))]
        if order < 0:
            return math.prod(steps, start=_ONE).log()
        powers = sum((t ** -(order + 1) for t in steps), arb(0))
        return (-1) ** order * math.factorial(order) * powers
    is_tiny, other = _far_end(x, h)
    if is_tiny:
        return h * polygamma_ball(order + 1, other)
    return polygamma_ball(order, other) - polygamma_ball(order, x)


def _remembered(function: Callable[..., Result]) -> Callable[..., Result]:
    """For the very same balls, since a tape asks for one order after another."""
    known: dict[tuple[int, ...], tuple[tuple[arb, ...], Result]] = {}

    def recall(*balls: arb) -> Result:
        if (key := (ctx.prec, *map(id, balls))) not in known:
            if len(known) > _REMEMBERED:
                known.clear()
            known[key] = balls, function(*balls)  # holding them keeps their ids apart
        return known[key][1]

    return recall


@_remembered
def _far_end(x: arb, h: arb) -> tuple[bool, arb]:
    """Whether h is tiny, and then all from x to x + h, or else x + h."""
    is_tiny = x.is_finite() and abs(h) < x * arb((1, -_bits(x) // 2))
    return is_tiny, x.union(x + h) if is_tiny else x + h


@_remembered
def _orders(x: arb) -> Sequence[arb]:
    if not (x.is_finite() and x > 0) or x.rel_accuracy_bits() < _NARROW:
        return [_alone(order, x) for order in range(-1, _TERMS - 1)]
    if not x < _ONE:
        return _from_series(x.mid(), x.rad(), _bits(x))
    shifted, t = x + 1, 1 / x  # the pole keeps every bit
    poles = x.log(), t, -t * t, 2 * t * t * t
    return [*map(operator.sub, _from_series(shifted.mid(), shifted.rad(), _bits(_ONE)), poles)]


def _alone(order: int, x: arb) -> arb:
    if not (x.is_finite() and x > 0):
        return arb.nan()
    if order < 1:
        return x.lgamma() if order else x.digamma()
    return (-1) ** (order + 1) * math.factorial(order) * arb(order + 1).zeta(x)


def _bits(x: arb) -> int:
    if ctx.prec <= _LEAST_BITS:
        return ctx.prec
    mantissa, exponent = x.mid().man_exp()
    binade = max(0, mantissa.bit_length() + int(exponent))
    return min(ctx.prec, max(_LEAST_BITS, ctx.prec // _SHARE) + _BITS_A_BINADE * binade)


@functools.lru_cache(maxsize=_REMEMBERED)  # the sensitivities come back to the same points
def _from_series(middle: arb, radius: arb, bits: int) -> Sequence[arb]:
    """One call gives several orders for about the price of one."""
    with ctx.workprec(bits):
        series = arb_series([arb(middle, radius), 1], prec=_TERMS).lgamma()
    return series[0], series[1], 2 * series[2], 6 * series[3]


def with_steps(expr: sp.Expr) -> sp.Expr:
    """With f(x + h) - f(x) as one function, and lgamma(1 + h) as a step from its root."""
    if not expr.has(Polygamma):
        return expr
    expr = expr.replace(lambda e: e.is_Mul, _one_exponential).replace(lambda e: e.is_Add, _paired)
    return expr.replace(POLYGAMMAS[0], _from_a_root)


def _one_exponential(product: sp.Expr) -> sp.Expr:
    gammas = [f for f in product.args if isinstance(f, sp.exp) and f.has(Polygamma)]
    others = (f for f in product.args if f not in gammas)
    return sp.Mul(*others, sp.exp(sp.Add(*(f.exp for f in gammas)))) if gammas[1:] else product


def _paired(total: sp.Expr) -> sp.Expr:
    weights = {f: w for f, w in total.as_coefficients_dict().items() if isinstance(f, Polygamma)}
    gaps = {
        (f, g): g.args[0] - f.args[0]
        for f, g in itertools.permutations(sp.ordered(weights), 2)
        if f.func is g.func and weights[f] == -weights[g]
    }
    for (f, g), gap in sorted(gaps.items(), key=lambda item: sp.count_ops(item[1])):
        is_part = len(sp.Add.make_args(gap)) < len(sp.Add.make_args(g.args[0]))
        if is_part and f in weights and g in weights:
            total += weights[g] * (STEPS[f.order](f.args[0], gap) + f - g)
            del weights[f], weights[g]
    return total


def _from_a_root(x: sp.Expr) -> sp.Expr:
    root, h = x.as_coeff_Add()
    return STEPS[-1](root, h) if root in (1, 2) else POLYGAMMAS[0](x)
