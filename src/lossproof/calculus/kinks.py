"""Piecewise formulas as smooth branches, each with the condition under which it applies."""

import math
from collections.abc import Collection, Iterable
from fractions import Fraction

import sympy as sp

from lossproof.algebra.box import Box
from lossproof.calculus.bases import multiple
from lossproof.calculus.rational import primitive
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula

Branch = tuple[sp.Basic, sp.Expr]  # a condition and a value


class Abs(sp.Abs):
    """|u|, which SymPy leaves as it is written."""

    @classmethod
    def eval(cls, arg: sp.Expr) -> None:
        return None


class sign(sp.sign):
    """The slope of |u|. Its square is taken as 1, the limit from both sides of u = 0."""

    @classmethod
    def eval(cls, arg: sp.Expr) -> None:
        return None

    def _eval_power(self, other: sp.Expr) -> sp.Expr | None:
        return (self if other.is_odd else sp.S.One) if other.is_Integer else None


class _Hidden(sp.Function):
    """An absolute value that `split` does not see."""

    is_real = True


def ordinary(expr: sp.Expr) -> sp.Expr:
    """`expr` with SymPy's own Abs and sign, and its own arrangement of sums and products."""
    if not expr.args:
        return expr
    args = [ordinary(arg) for arg in expr.args]
    if isinstance(expr, sp.Abs | sp.sign):
        kind = sp.Abs if isinstance(expr, sp.Abs) else sp.sign
        return kind(*args, evaluate=bool(args[0].is_real))
    return expr.func(*args)


def join_signs(expr: sp.Expr) -> sp.Expr:
    """Write u sign(u) as |u|, and |u| sign(u) as u."""

    def join(product: sp.Expr) -> sp.Expr:
        slope = next(factor for factor in product.args if isinstance(factor, sign))
        (u,) = slope.args
        for factor in product.args:
            base, n = factor.as_base_exp()
            if n.is_Integer and n > 0 and (base == Abs(u) or multiple(base, u)):
                joined = u if base == Abs(u) else multiple(base, u) * Abs(u)
                others = (f for f in product.args if f not in (slope, factor))
                return sp.Mul(*others, base ** (n - 1), joined)
        return product

    if not expr.has(sign):
        return expr
    return expr.replace(lambda e: e.is_Mul and any(isinstance(f, sign) for f in e.args), join)


def bends_in(formula: Formula) -> list[sp.Basic]:
    """The corners and the comparisons that move with a score."""
    found = formula.expr.atoms(sp.Abs, sp.Max, sp.Min, sp.Rel)
    return [bend for bend in found if bend.has(*formula.scores)]


def branches(
    expr: sp.Expr,
    box: Box,
    names: Collection[sp.Symbol] = (),
    keep_abs: bool = True,
) -> list[Branch]:
    """The pieces that have an interior. The first condition that holds decides, as in Piecewise.

    An absolute value stays whole if nothing else can have a kink where it does, since only then
    is sign(0) = 0 right wherever the derivative exists. `names` are the symbols that vary with z.
    """
    names = (box.score, *names)
    moving = {a for a in expr.atoms(sp.Abs) if a.has(*names)}
    alone = keep_abs and len(moving) == 1 and not expr.has(sp.Max, sp.Min)
    if alone:
        tests = [r for r in expr.atoms(sp.Rel) if r.has(*names)]
        alone = all(r.has(*moving) and 0 not in r.args for r in tests)
    hidden = expr.replace(
        lambda e: isinstance(e, sp.Abs) and (alone or not e.has(*names)),
        lambda e: _Hidden(*e.args),
    )
    found = [
        (_region([c.replace(_Hidden, Abs) for c in tests], box, names), leaf)
        for tests, leaf in leaves(split(hidden))
    ]
    close_up = any(condition is None for condition, _ in found)  # its neighbours take the point
    return [
        (_closed(condition, names) if close_up else condition, leaf.replace(_Hidden, Abs))
        for condition, leaf in found
        if condition not in (None, sp.false)
    ]


def _closed(condition: sp.Basic, names: Iterable[sp.Symbol]) -> sp.Basic:
    tests = (test for test in condition.atoms(sp.Lt, sp.Gt) if test.has(*names))
    return condition.xreplace({test: test.weak for test in tests})


def interior(condition: sp.Basic, names: Iterable[sp.Symbol]) -> sp.Basic:
    """`condition` without the points at which it stops holding as `names` vary."""
    tests = (test for test in condition.atoms(sp.Le, sp.Ge) if test.has(*names))
    return condition.xreplace({test: test.strict for test in tests})


def _region(conditions: Iterable[sp.Rel], box: Box, names: Iterable[sp.Symbol]) -> sp.Basic | None:
    """The conditions with those on one quantity merged. None if they leave z only a point."""
    ranges: dict[sp.Expr, Domain] = {}
    deciding: dict[tuple[sp.Expr, str], sp.Rel] = {}
    kept = []
    for test in conditions:
        if isinstance(test, sp.Eq | sp.Ne) or not test.is_Relational:
            if isinstance(test, sp.Eq) and test.has(*names):
                return None
            kept += [] if test.has(*names) else [test]
            continue
        gap = test.gts - test.lts
        if sp.count_ops(gap) < 12:  # τ u - (τ - 1) u is u
            gap = min(gap, sp.expand_mul(gap), key=sp.count_ops)
        offset, rest = gap.as_coeff_Add(rational=True)
        scale, quantity = primitive(rest)
        bound, closed = Fraction(-offset / scale), "=" in test.rel_op
        side = (
            Domain(bound, math.inf, closed) if scale > 0 else Domain(high=bound, high_closed=closed)
        )
        before = ranges.get(quantity, box.get(quantity, REALS))
        after = before.intersect(side)
        if after is None:
            return sp.false
        if after.values and quantity.has(*names):
            return None
        if after != before:
            right, left = (gap / scale).as_independent(
                *names, *filter(None, [box.label]), as_Add=True
            )
            if right == 0 and left.has(box.score) and left.is_Add:  # z < y, not z - y < 0
                right, left = left.as_independent(*names, as_Add=True)
            relation = (">" if scale > 0 else "<") + "=" * closed
            ranges[quantity] = after
            deciding[quantity, relation[0]] = sp.Rel(left, -right, relation, evaluate=False)
    for y in {test.lhs for test in kept if isinstance(test, sp.Ne)}:  # y ≠ 0 and y ≠ 1 may be y = 2
        left = [x for x in box.get(y, REALS).values if sp.Ne(y, x) not in kept]
        kept += [sp.Eq(y, *left)] if len(left) == 1 else []
    fixed = {test.lhs for test in kept if isinstance(test, sp.Eq) and test.rhs.is_number}
    implied = [t for t in kept if isinstance(t, sp.Ne) and t.lhs in fixed and t.rhs.is_number]
    return sp.And(*(test for test in kept if test not in implied), *deciding.values())


def assemble(found: list[Branch], otherwise: bool = True) -> sp.Expr:
    """One expression for all branches. Equal values share a case, and the last is `otherwise`."""
    merged: dict[sp.Expr, list[sp.Basic]] = {}
    for condition, value in found:
        merged.setdefault(value, []).append(condition)
    if len(merged) == 1:
        return found[0][1]
    cases = sorted(merged.items(), key=lambda case: len(case[1]))
    *pairs, (last, condition) = [(value, sp.Or(*conditions)) for value, conditions in cases]
    return sp.Piecewise(*pairs, (last, otherwise or condition), evaluate=False)
