"""A loss as a classifier: its two labels, which way they lie, and where they part."""

import contextlib
from fractions import Fraction

import sympy as sp

from lossproof.algebra import symbolic
from lossproof.algebra.box import Box, Undecided, exact
from lossproof.facts import Facts
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.prove.facts import claims
from lossproof.prove.facts.prediction import Prediction, at_labels


def implied_labels(formula: Formula) -> tuple[int, ...]:
    """0 and 1, unless y = 0 favours neither sign of the score, as in a loss of y z or z - y."""
    if not formula.has_label or formula.label_values:
        return ()
    box, pair = Box(formula.domains), (-1, 1)
    with contextlib.suppress(Undecided):
        (at_zero,) = at_labels(formula.expr, formula.label, (0,), box)
        is_even = claims.vanishes(at_zero - _mirror(at_zero, box), box)
        if not (is_even and -1 in box[formula.label]):
            pair = (0, 1)
    return pair if all(label in box[formula.label] for label in pair) else ()


def as_classifier(formula: Formula, found: Prediction | None, box: Box) -> Facts:
    """The classes part where the prediction is half way. With none, where they cost the same."""
    implied = implied_labels(formula)
    if len(pair := implied or box[formula.label].values) != 2:
        return Facts()
    low, high = map(exact, pair)
    with contextlib.suppress(Undecided):
        losses = at_labels(formula.expr, formula.label, pair, box)
        lean, has_probabilities, way, boundary = losses[0] - losses[1], False, None, None
        if found:
            in_labels = implied or found.kind in ("mean", "best label")
            share = (found.expr - low) / (high - low) if in_labels else found.expr
            has_probabilities = found.kind == "probability" or (
                found.kind != "best label"
                and all(claims.is_nonnegative(each, box) for each in (share, 1 - share))
            )
        if found and (has_probabilities or found.kind != "given"):
            lean = share - sp.S.Half
            way = claims.direction(losses[0] if found.kind == "probability" else lean, box)
        elif way := _margin_direction(losses, box):
            boundary = 0.0
        else:
            way = claims.direction(lean, box)
        if way:
            return Facts(
                implied=tuple(map(float, implied)),
                rising=way > 0,
                boundary=_zero(lean, box) if boundary is None else boundary,
                has_probabilities=has_probabilities,
            )
    return Facts()


def _margin_direction(losses: list[sp.Expr], box: Box) -> int | None:
    """The sign of the score that the greater label prefers, if the labels' losses are mirror
    images up to a weight. Such a loss of the margin parts the classes at 0."""
    z, (low, high) = claims.score_of(box), losses
    if box[z].low != -box[z].high:
        return None
    weights = [symbolic.substitute(loss, {z: sp.S.Zero}, box) for loss in losses]
    gain, positive = _mirror(high, box) - high, box.where(z, Domain(Fraction(0), box[z].high))
    if claims.vanishes(low * weights[1] - _mirror(high, box) * weights[0], box):
        ways = [way for way in (1, -1) if claims.is_nonnegative(way * gain, positive)]
        return sum(ways)
    return None


def _mirror(expr: sp.Expr, box: Box) -> sp.Expr:
    z = claims.score_of(box)
    return symbolic.substitute(expr, {z: -z}, box)


def _zero(lean: sp.Expr, box: Box) -> float | None:
    """Only a float can be stored, since the class changes at that very score."""
    place = claims.shape_of(lean, box).crossing(sp.S.Zero)
    if place is not None and place.is_Rational and sp.Rational(float(place)) == place:
        return float(place)
    return None
