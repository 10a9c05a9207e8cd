"""Checks a counterexample, or a straight piece."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import sympy as sp
from flint import arb, ctx

from lossproof.algebra import normal, ranges
from lossproof.algebra.box import Box, Undecided
from lossproof.formula.vectors import K, OverClasses
from lossproof.guard import working_precision
from lossproof.prove import classes, lines, pointwise
from lossproof.prove.checker.basics import PRECISIONS, Rejected, require, slope
from lossproof.prove.evidence import Witness

_NEARBY = Fraction(1, 2**200)  # a step along a witness's direction


def _fixed(witness: Witness, expr: sp.Expr, box: Box) -> tuple[sp.Expr, Box]:
    """`expr` as a function of what `points` count, which is the score of the box that follows."""
    if expr.has(OverClasses):
        values = dict(witness.values)
        count = require(values.pop(K, None), "the number of classes is missing")
        require(count in box[K], "the number of classes is outside its domain")
        return _fixed(replace(witness, values=values), *classes.written_out(expr, box, int(count)))
    values, direction = witness.values, witness.direction or {}
    require(
        direction.keys() == {*box.scores} if box.further else not direction, "a wrong direction"
    )
    require(values.keys() == box.keys() - {box.score} | direction.keys(), "a symbol has no value")
    inside = all(box.holds(witness.at(step, box.score)) for step in witness.points)
    require(inside and witness.points, "a point is outside the domain")
    if not direction:
        return pointwise.fix(expr, values, box), box
    # On a line, a part without a value may cancel. And a line may only touch the domain.
    surface = pointwise.fix(expr, {s: values[s] for s in values.keys() - direction.keys()}, box)

    def is_inside(step: Fraction) -> bool:
        point = witness.at(step, box.score)
        return box.holds(point) and ranges.evaluate(surface, point, PRECISIONS[1]).is_finite()

    beside = (witness.points[0] + side * _NEARBY for side in (1, -1))
    require(all(map(is_inside, witness.points)), "the formula has no value at a point")
    require(any(direction.values()), "the direction is zero")
    require(witness.points[1:] or any(map(is_inside, beside)), "the line leaves the domain")
    return lines.along(expr, values, direction, box)


def check_witness(witness: Witness, expr: sp.Expr, box: Box) -> None:
    """Raises `Rejected` unless `witness` shows that `expr` is not convex on `box`."""
    low, high = map(arb, witness.enclosure)
    require(high < 0, "the enclosure is not below zero")
    for precision in PRECISIONS:
        try:
            with working_precision(precision):
                value = _measure(witness.points, *_fixed(witness, expr, box))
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
        curve, box = _fixed(witness, expr, box)
        piece = pointwise.smooth_piece(curve, box.score, witness.points[0], PRECISIONS[1])
    except Undecided:
        raise Rejected("the formula is not smooth there") from None
    require(normal.same(slope(piece, box.score, 2), sp.S.Zero, box), "the formula is not straight")
