"""Places where an expression may be 0. They are guesses: whatever uses one proves its own claim."""

import contextlib
import functools
from collections import defaultdict
from fractions import Fraction

import sympy as sp
from flint import arb, fmpq, fmpq_poly

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import Box, Undecided
from lossproof.algebra.ratio import MAX_DEGREE
from lossproof.formula.functions import undone
from lossproof.formula.pieces import KINKS
from lossproof.guard import working_precision


def coefficients(expr: sp.Expr, part: sp.Expr) -> dict[int, sp.Expr]:
    """`expr`, a sum, by whole powers of `part`. The coefficients may hold `part` deeper down."""
    found = defaultdict(list)
    for term in sp.Add.make_args(expr):
        powers = (
            f.exp if f.is_Pow and f.base == part else int(f == part) for f in sp.Mul.make_args(term)
        )
        n = sum(int(n) for n in powers if sp.S(n).is_Integer and n > 0)
        found[n].append(term / part**n)
    return {n: sp.Add(*terms) for n, terms in found.items()}


@functools.lru_cache(maxsize=1024)
def zeros(expr: sp.Expr, x: sp.Symbol, box: Box) -> tuple[sp.Expr, ...]:
    """Closed forms for `x` at which a factor of `expr` is 0."""
    found = []
    forms = [expr]
    with contextlib.suppress(Undecided):
        forms.append(normal.unfold(expr))
    for form in dict.fromkeys(forms):
        with contextlib.suppress(Undecided):
            found += _solve(form, sp.S.Zero, x, box)
        with contextlib.suppress(Undecided):
            for base, _ in normal.factors(form, box):
                found += _solve(base, sp.S.Zero, x, box)
    unreal = (sp.nan, sp.zoo, sp.I, sp.oo, -sp.oo)
    return tuple(dict.fromkeys(r for r in found if not r.has(*unreal) and r.is_real is not False))


def _solve(expr: sp.Expr, value: sp.Expr, x: sp.Symbol, box: Box) -> list[sp.Expr]:
    """Undo one operation at a time."""
    if expr == x or not expr.has(x):
        return [value] if expr == x else []
    if (inner := undone(expr.func, value)) is not None:
        return _solve(expr.args[0], inner, x, box)
    if expr.is_Pow and not expr.base.has(x):
        return _solve(expr.exp, sp.log(value) / sp.log(expr.base), x, box)
    if expr.is_Pow and not expr.exp.has(x) and not value.has(sp.nan, sp.zoo, sp.I):
        sign = -1 if expr.exp.is_odd and value.is_negative else 1
        root = _root(sign * value, expr.exp, box)
        sides = (1, -1) if expr.exp.is_even else (sign,)
        return [r for side in sides for r in _solve(expr.base, side * root, x, box)]
    if not (expr.is_Add or expr.is_Mul):
        return []
    fixed, rest = expr.as_independent(x, as_Add=expr.is_Add)
    if rest.func is not expr.func:
        return _solve(rest, value - fixed if expr.is_Add else value / fixed, x, box)
    by_power = coefficients(expr - value, x)
    if max(by_power) > 2 or any(c.has(x) for c in by_power.values()):
        return []
    c, b, a = (by_power.get(n, sp.S.Zero) for n in range(3))
    if a == 0:
        return [-c / b]
    return [(side * _root(b**2 - 4 * a * c, sp.S(2), box) - b) / (2 * a) for side in (1, -1)]


def _root(value: sp.Expr, n: sp.Expr, box: Box) -> sp.Expr:
    if value.is_number and (value.is_negative or not value.is_finite):
        raise Undecided
    root = symbolic.power(normal.factor(value, box), 1 / n, box)
    return root.replace(sp.Abs, lambda inner: inner)  # both signs are tried


def landmarks(expr: sp.Expr, x: sp.Symbol, box: Box) -> list[Fraction]:
    """Rational values of `x` at which some part of `expr` is 0."""
    return [Fraction(r.p, r.q) for r in part_zeros(expr, x, box) if r.is_Rational]


@functools.lru_cache(maxsize=1024)
def part_zeros(expr: sp.Expr, x: sp.Symbol, box: Box) -> tuple[sp.Expr, ...]:
    """Numbers at which a short part of `expr`, in `x` alone, is 0."""
    parts = dict.fromkeys(p for p in sp.preorder_traversal(expr) if isinstance(p, sp.Expr))
    plain = (p for p in parts if p.free_symbols == {x} and not p.has(*KINKS))
    found = (r for p in plain if symbolic.size(p) < 20 for r in zeros(p, x, box))
    return tuple(dict.fromkeys(found))


def real_roots(expr: sp.Expr, x: sp.Symbol) -> list[arb] | None:
    """A ball for each real root of a rational polynomial, or None if `expr` is not one."""
    by_power = coefficients(expr, x)
    if max(by_power) > MAX_DEGREE or not all(c.is_Rational for c in by_power.values()):
        return None
    numbers = (by_power.get(n, sp.S.Zero) for n in range(max(by_power) + 1))
    with working_precision(ranges.PRECISION):
        roots: list = fmpq_poly([fmpq(c.p, c.q) for c in numbers]).complex_roots()
    return [root.real for root, _ in roots if root.imag.contains(0)]
