"""Checks a counterexample, or a straight piece."""

from collections.abc import Sequence
from fractions import Fraction

import sympy as sp
from flint import arb, ctx

from lossproof.algebra import normal, ranges
from lossproof.algebra.box import (
    Box,
    Undecided,
)
from lossproof.guard import working_precision
from lossproof.prove import pointwise
from lossproof.prove.checker.basics import PRECISIONS, Rejected, require, slope
from lossproof.prove.evidence import Witness


def _fixed(witness: Witness, expr: sp.Expr, box: Box) -> sp.Expr:
    values = witness.values
    require(values.keys() == box.keys() - {box.score}, "a symbol has no value")
    require(box.holds(values), "a value is outside its domain")
    require(all(z in box.score_domain for z in witness.points), "a point is outside the domain")
    return pointwise.fix(expr, values, box)


def check_witness(witness: Witness, expr: sp.Expr, box: Box) -> None:
    """Raises `Rejected` unless `witness` shows that `expr` is not convex in z on `box`."""
    low, high = map(arb, witness.enclosure)
    require(high < 0, "the enclosure is not below zero")
    for precision in PRECISIONS:
        try:
            with working_precision(precision):
                value = _measure(witness.points, _fixed(witness, expr, box), box)
        except Undecided:
            continue
        if low < value < high:
            return
    raise Rejected("the value is not shown to lie in its enclosure")


def _measure(points: Sequence[Fraction], curve: sp.Expr, box: Box) -> arb:
    if len(points) == 3:
        a, b, c = points
        require(a < b < c, "the points are out of order")
        left, middle, right = (pointwise.value(curve, box.score, z, ctx.prec) for z in points)
        return left + (right - left) * ranges.ball((b - a) / (c - a)) - middle
    require(len(points) == 1, "a witness has one point or three")
    piece = pointwise.smooth_piece(curve, box.score, points[0], ctx.prec)
    if pointwise.is_sharp(direct := pointwise.curvature(piece, box.score, points[0], ctx.prec)):
        return direct
    cancelled = normal.factor(normal.unfold(slope(piece, box.score, 2)), box)
    return ranges.evaluate(cancelled, {box.score: points[0]}, ctx.prec)


def check_flat(witness: Witness, expr: sp.Expr, box: Box) -> None:
    """Raises `Rejected` unless `expr` is a straight line round the witness's point."""
    try:
        piece = pointwise.smooth_piece(
            _fixed(witness, expr, box), box.score, witness.points[0], PRECISIONS[1]
        )
    except Undecided:
        raise Rejected("the formula is not smooth there") from None
    require(normal.same(slope(piece, box.score, 2), sp.S.Zero, box), "the formula is not straight")
