"""Claims about an expression that may have kinks. The score is the first symbol of each box.

A claim is about the inside of the score's domain. False and None mean only that it is not proved.
"""

import contextlib
import functools
from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import (
    NONNEGATIVE,
    NONPOSITIVE,
    Box,
    Signs,
    Undecided,
    cut,
    exact,
    is_finite,
)
from lossproof.formula.domain import Bound, Domain
from lossproof.formula.pieces import KINKS, leaves
from lossproof.prove import partition
from lossproof.prove.composition import restrict
from lossproof.prove.partition import Chart
from lossproof.prove.search import roots
from lossproof.prove.search.shape import MAX_CASES, Shape

Case = tuple[sp.Expr, Box]

shape_of = functools.lru_cache(maxsize=256)(Shape)  # several facts ask about the same cases


def rational_zeros(expr: sp.Expr, x: sp.Symbol, box: Box) -> list[Fraction]:
    return [Fraction(r.p, r.q) for r in roots.zeros(expr, x, box) if r.is_Rational]


def _marks(expr: sp.Expr, x: sp.Symbol, box: Box) -> Iterator[Bound]:
    """Values of `x` at which `expr` may change its branch, or cease to have a value."""
    if expr.has(*KINKS):  # two kinks may meet at an end
        yield from filter(is_finite, (box[x].low, box[x].high))
    for tests, leaf in leaves(partition.tree_of(expr)):
        guarded = (part for part, _ in symbolic.open_conditions(leaf, box))
        for part in (*(test.lhs - test.rhs for test in tests), *guarded):
            yield from rational_zeros(part, x, box)


def natural(expr: sp.Expr, box: Box, x: sp.Symbol) -> Box:
    """`box`, less the ends of the domain of `x` on which `expr` has no value."""
    with contextlib.suppress(Undecided):
        cells = cut(box[x], _marks(expr, x, box))
        inside = (cell for cell in cells if not (cell.values and x == box.score))
        kept = [cell for cell in inside if restrict(expr, x, cell, box) is not None]
        if kept and not box[x].values:
            first, last = kept[0], kept[-1]
            ends = Domain(first.low, last.high, first.low_closed, last.high_closed)
            return box.where(x, box[x].intersect(ends) or ends)
    return box


@functools.lru_cache(maxsize=256)
def cases(expr: sp.Expr, box: Box) -> tuple[Case, ...]:
    """`expr` wherever it has a value, in cases of the label and the parameters."""
    z, *others = box
    for x in filter(expr.has, others):
        cells = cut(box[x], () if box[x].values else _marks(expr, x, box))
        if len(cells) > 1 or box[x].values:
            found: list[Case] = []
            for cell in cells:
                if (part := restrict(expr, x, cell, box)) is not None:
                    found += cases(part, box.where(x, cell))
                if len(found) > MAX_CASES:
                    raise Undecided
            if not found:
                raise Undecided
            return tuple(found)
    return ((expr, natural(expr, box, z)),)


def _pieces(expr: sp.Expr, box: Box) -> Iterator[tuple[sp.Expr, Chart]]:
    """The smooth pieces of every case of `expr`, which must be continuous."""
    for case in cases(expr, box):
        shape = shape_of(*case)
        if not shape.pieces or (len(shape.pieces) > 1 and not shape.is_continuous):
            raise Undecided
        yield from ((p.expr, Chart(p.low, p.high, shape.box)) for p in shape.pieces)


def is_defined(expr: sp.Expr, box: Box) -> bool:
    """Whether `expr` is continuous, and has a value at every score."""
    z = box.score
    with contextlib.suppress(Undecided):
        ends = {(case[z].low, case[z].high) for _, case in cases(expr, box)}
        return ends == {(box[z].low, box[z].high)} and bool(list(_pieces(expr, box)))
    return False


def vanishes(expr: sp.Expr, box: Box) -> bool:
    with contextlib.suppress(Undecided):
        return all(normal.same(c.of(piece), sp.S.Zero, c.box) for piece, c in _pieces(expr, box))
    return False


def is_nonnegative(expr: sp.Expr, box: Box) -> bool:
    return vanishes(sp.Abs(expr, evaluate=False) - expr, box)


@functools.lru_cache(maxsize=256)
def only_slope(expr: sp.Expr, box: Box) -> sp.Expr | None:
    """One smooth expression that is the slope everywhere, whatever kinks `expr` is spelled with."""
    z = box.score

    def agrees(slope: sp.Expr, piece: sp.Expr, chart: Chart) -> bool:
        fixed = {x: exact(d.low) for x, d in chart.box.items() if len(d.values) == 1}
        gap = symbolic.substitute(slope, fixed, chart.box) - symbolic.derivative(piece, z)
        return normal.same(chart.of(gap), sp.S.Zero, chart.box)

    with contextlib.suppress(Undecided):
        if not expr.has(*KINKS):
            return symbolic.derivative(expr, z)
        general = (leaf for _, leaf in leaves(partition.tree_of(expr)))
        leaf = max(general, key=lambda leaf: len(leaf.free_symbols))
        slope = normal.factor(symbolic.derivative(leaf, z), box)
        if all(agrees(slope, *piece) for piece in _pieces(expr, box)):
            return slope
    return None


def direction(expr: sp.Expr, box: Box) -> int | None:
    """1 if `expr` never falls as the score grows, and -1 if it never rises. 0 if it is flat."""
    seen: Signs = frozenset()
    with contextlib.suppress(Undecided):
        for case in cases(expr, box):
            signs = shape_of(*case).direction
            if signs is None or not ((seen := seen | signs) <= NONNEGATIVE or seen <= NONPOSITIVE):
                return None
        return sum(seen)
    return None


def rises_away(expr: sp.Expr, start: sp.Symbol, box: Box) -> bool:
    """Whether `expr` never falls as the score moves away from the value of the symbol `start`."""
    z, scores = box.score, box.score_domain
    if box[start].low < scores.low or box[start].high > scores.high:
        return False
    for end in (exact(scores.low), exact(scores.high)):
        step = sp.sign(end) if end.is_infinite else end - start
        share = Domain(Fraction(0), float("inf") if end.is_infinite else Fraction(1), True)
        here = exact(box[start].low) if box[start].values else start
        place = (start + step * z).xreplace({start: here})
        way = box.where(z, share)
        signs = Shape(symbolic.substitute(expr, {z: place}, way), way).direction
        if signs is None or -1 in signs:
            return False
    return True


def is_steady(loss: sp.Expr, y: sp.Symbol, speed: sp.Expr, box: Box) -> bool:
    """Whether the slope stays the same as the score grows at the rate 1 and y at `speed`."""
    z = box.score

    def changes_by(expr: sp.Expr, *rates: sp.Expr) -> bool:
        change = symbolic.derivative(expr, z) + speed * symbolic.derivative(expr, y)
        return any(normal.same(change, rate, box) for rate in rates)

    with contextlib.suppress(Undecided):
        return all(
            changes_by(symbolic.derivative(leaf, z), sp.S.Zero)
            and all(changes_by(t.lhs - t.rhs, sp.S.Zero, t.lhs - t.rhs) for t in tests)
            for tests, leaf in leaves(partition.tree_of(loss))
        )
    return False
