"""Exact algebra: a smooth expression as a ratio of polynomials in its exponentials, roots and logs.

Each result equals its argument wherever that is smooth on the box. Equal things may go
unrecognised, and work past a fixed size raises `Undecided`.
"""

import functools
from fractions import Fraction

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import NEGATIVE, POSITIVE, Box, Signs, Undecided
from lossproof.algebra.ratio import Ratio, rational
from lossproof.algebra.ring import Parts, Power, Ring, added, is_compound, multiplied
from lossproof.algebra.symbolic import MAX_NESTING, bounded, nesting
from lossproof.formula.functions import FUNCTIONS, Atom, Polygamma, heads, opened
from lossproof.formula.pieces import KINKS

_DEFINED = heads(lambda row: row.definition)
_MOST_STEPS = 4  # of the recurrence that takes lgamma(x + 1) to lgamma(x)


@functools.lru_cache(maxsize=4096)
def unfold(expr: sp.Expr) -> sp.Expr:
    """`expr` in the primitive functions alone."""
    if expr.is_Atom:
        return expr
    if nesting(expr) > MAX_NESTING:
        raise Undecided
    args = tuple(map(unfold, expr.args))
    if isinstance(expr, Atom) and isinstance(expr, _DEFINED):  # which may hold another such
        return unfold(opened(expr.func, *args))
    if isinstance(expr, _DEFINED):
        return bounded(opened(expr.func, *args))
    return expr if args == expr.args else expr.func(*args)


def same(a: sp.Expr, b: sp.Expr, box: Box) -> bool:
    """Whether `a` and `b`, both smooth on `box`, are shown to be equal there."""
    try:
        return a == b or _is_zero(a - b, box) or _is_zero(unfold(a - b), box)
    except Undecided:
        return False


def _is_zero(expr: sp.Expr, box: Box) -> bool:
    return bool(_as_ratio(expr, box.of(expr))[1].above.is_zero())


def evident(expr: sp.Expr, box: Box) -> Signs:
    """The signs of `expr` that interval arithmetic leaves, before and after factoring."""
    found = ranges.signs(expr, box)
    for is_open in (False, True):
        if len(found) > 1:
            found &= ranges.signs(factor(unfold(expr) if is_open else expr, box), box)
    return found


def factor(expr: sp.Expr, box: Box) -> sp.Expr:
    return sp.Mul(*(base**n for base, n in factors(expr, box)))


def factors(expr: sp.Expr, box: Box) -> tuple[tuple[sp.Expr, int], ...]:
    """Bases and whole exponents whose product is `expr`. The first base is a rational number."""
    return _factors(expr, box.of(expr))


@functools.lru_cache(maxsize=4096)
def _factors(expr: sp.Expr, box: Box) -> tuple[tuple[sp.Expr, int], ...]:
    if expr.is_Rational:
        return ((expr, 1),)
    ring, ratio = _as_ratio(expr, box)
    constant, powers = ratio.factors()
    return ((rational(constant), 1), *((ring.expression(factor), n) for factor, n in powers))


def terms(expr: sp.Expr, box: Box) -> tuple[list[sp.Expr], sp.Expr]:
    """The terms of the numerator of `expr`, and its denominator."""
    ring, ratio = _as_ratio(expr, box.of(expr))
    constant, powers = Ratio(ratio.below).factors()
    below = (ring.expression(factor) ** n for factor, n in powers)
    return list(ring.terms((Ratio(ratio.above) / constant).above)), sp.Mul(*below)


def _parts(expr: sp.Expr, box: Box) -> Parts:
    if expr.is_Rational:
        return expr
    if expr.is_Symbol or expr.is_NumberSymbol:
        return Power(expr)
    if expr.is_Atom or isinstance(expr, KINKS):
        raise Undecided
    if expr.is_Add or expr.is_Mul:
        return (added if expr.is_Add else multiplied)(*(_parts(arg, box) for arg in expr.args))
    if expr.is_Pow and expr.exp.is_Integer:
        return multiplied(_parts(expr.base, box), exponent=int(expr.exp))
    return _function(expr, box.of(expr))


@functools.lru_cache(maxsize=4096)
def _function(expr: sp.Expr, box: Box) -> Parts:
    if expr.is_Pow:
        return _exponential(expr.exp * _logarithm(expr.base, box), box)
    (inner,) = expr.args
    if isinstance(expr, sp.exp):
        return _exponential(inner, box)
    if isinstance(expr, sp.log):
        parts = (term.as_coeff_Mul() for term in sp.Add.make_args(_logarithm(inner, box)))
        return added(
            *(multiplied(n, Power(f) if f.func is sp.log else _parts(f, box)) for n, f in parts)
        )
    inner = _tidy(inner, box)
    mirror = expr.func in FUNCTIONS and FUNCTIONS[expr.func].mirror
    if mirror and inner.could_extract_minus_sign():
        return _parts(mirror[0] + mirror[1] * expr.func(-inner), box)
    if isinstance(expr, Polygamma) and (step := _recurrence(expr.order, inner, box)) is not None:
        return _parts(expr.func(inner - 1) + step, box)
    tidied = expr.func(inner)
    return Power(tidied) if tidied.func is expr.func else _parts(tidied, box)


def _recurrence(order: int, x: sp.Expr, box: Box) -> sp.Expr | None:
    """What a polygamma gains from x - 1 to x, if x is something positive plus a small number."""
    if not 1 <= x.as_coeff_Add()[0] <= _MOST_STEPS or ranges.signs(x - 1, box) != POSITIVE:
        return None
    return (
        sp.log(x - 1) if order < 0 else (-1) ** order * sp.factorial(order) / (x - 1) ** (order + 1)
    )


def _tidy(expr: sp.Expr, box: Box) -> sp.Expr:
    top, bottom = terms(expr, box)
    return bounded(sp.Add(*top) / bottom)


def _logarithm(expr: sp.Expr, box: Box) -> sp.Expr:
    """The logarithm of a positive `expr`, taken apart as far as its factors have plain signs."""
    parts, rest = [], sp.S.One
    for whole, n in factors(expr, box):
        base, exponent = (whole, sp.S.One) if whole.is_Rational else whole.as_base_exp()
        if base is sp.E:
            parts.append(n * exponent)
        elif (sign := ranges.signs(base, box)) == POSITIVE or (
            sign == NEGATIVE and exponent.is_Integer
        ):
            parts.append(n * exponent * _plain_log(min(sign) * base))
            rest *= 1 if sign == POSITIVE else (-1) ** abs(int(n * exponent))
        else:
            rest *= whole**n
    return sp.Add(*parts, sp.log(rest, evaluate=rest == 1))


def _plain_log(x: sp.Expr) -> sp.Expr:
    if x.is_Rational and max(x.p, x.q) < 10**12:
        return sp.Add(*(n * sp.log(prime) for prime, n in sp.factorrat(x).items()))
    return sp.log(x, evaluate=False)


def _exponential(exponent: sp.Expr, box: Box) -> Parts:
    top, bottom = terms(exponent, box)
    bounded(sp.Tuple(*top, *[bottom] * len(top)))
    powers: list[Parts] = []
    for term in top:
        number, unit = (term / bottom).as_coeff_Mul()
        logs = [f for f in sp.Mul.make_args(unit) if isinstance(f, sp.log)]
        base, unit = (logs[0].args[0], unit / logs[0]) if len(logs) == 1 else (sp.E, unit)
        multiple = Fraction(number.p, number.q)
        if unit == 1 and is_compound(base):
            whole, multiple = divmod(multiple, 1)
            powers.append(multiplied(_parts(base, box), exponent=whole))
        powers += [Power(base, unit, multiple)] if multiple else []
    return multiplied(*powers)


@functools.lru_cache(maxsize=4096)
def _as_ratio(expr: sp.Expr, box: Box) -> tuple[Ring, Ratio]:
    parts = _parts(expr, box)
    ring = Ring(parts, functools.partial(_parts, box=box))
    return ring, ring.ratio(parts)
