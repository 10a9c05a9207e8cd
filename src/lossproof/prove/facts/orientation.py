"""A loss as a classifier: its two labels, which way they lie, and where they part."""

import contextlib
import dataclasses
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
    if not formula.has_label or formula.label_values or formula.scores[1:]:
        return ()
    box, pair = Box.around(formula), (-1, 1)
    with contextlib.suppress(Undecided):
        (at_zero,) = at_labels(formula.expr, formula.label, (0,), box)
        is_even = _is_symmetric(box) and claims.vanishes(at_zero - _mirror(at_zero, box), box)
        if not (is_even and -1 in box[formula.label]):
            pair = (0, 1)
    return pair if all(label in box[formula.label] for label in pair) else ()


def as_classifier(formula: Formula, found: Prediction | None, box: Box) -> Facts:
    """The classes part where the prediction is half way. Without one, the costs decide."""
    implied = implied_labels(formula)
    if len(pair := implied or box[formula.label].values) != 2:
        return Facts()
    with contextlib.suppress(Undecided):
        losses = at_labels(formula.expr, formula.label, pair, box)
        facts = _by_prediction(found, formula.label, pair, losses[0], box) if found else None
        facts = facts or _by_cost(losses, box)
        if facts.rising is not None:
            return dataclasses.replace(facts, implied=tuple(map(float, implied)))
    return Facts()


def _by_prediction(
    found: Prediction, y: sp.Symbol, pair: tuple, lower: sp.Expr, box: Box
) -> Facts | None:
    """None for a given prediction that is no probability, and so says nothing of the classes."""
    if found.kind == "probability":
        share, is_probability, way = found.expr, True, claims.direction(lower, box)
    else:
        is_share = found.kind == "given" and box[y].values
        share = found.expr if is_share else (found.expr - exact(pair[0])) / exact(pair[1] - pair[0])
        is_probability = found.kind != "best label" and all(
            claims.is_nonnegative(each, box) for each in (share, 1 - share)
        )
        if found.kind == "given" and not is_probability:
            return None
        way = claims.direction(share, box)
    if not way:
        return Facts()
    boundary = _zero(share - sp.S.Half, box)
    return Facts(rising=way > 0, boundary=boundary, has_probabilities=is_probability)


def _by_cost(losses: list[sp.Expr], box: Box) -> Facts:
    """At 0 for a loss of the margin, and otherwise where both labels cost the same."""
    saving, margin = losses[0] - losses[1], _margin_direction(losses, box)
    way = margin or claims.direction(saving, box)
    if not way or (way < 0 and -sp.oo in claims.shape_of(losses[1], box).limits):
        return Facts()  # the latter is a likelihood with its sign slipped
    return Facts(rising=way > 0, boundary=0.0 if margin else _zero(saving, box))


def _margin_direction(losses: list[sp.Expr], box: Box) -> int | None:
    """The sign of the score that the greater label prefers, if the labels' losses are mirror
    images up to a weight. Such a loss of the margin parts the classes at 0."""
    z, (low, high) = box.score, losses
    if not _is_symmetric(box):
        return None
    weights = [symbolic.substitute(loss, {z: sp.S.Zero}, box) for loss in losses]
    gain, positive = _mirror(high, box) - high, box.where(z, Domain(Fraction(0), box[z].high))
    if claims.vanishes(low * weights[1] - _mirror(high, box) * weights[0], box):
        ways = [way for way in (1, -1) if claims.is_nonnegative(way * gain, positive)]
        return sum(ways)
    return None


def _is_symmetric(box: Box) -> bool:
    return box[box.score].low == -box[box.score].high


def _mirror(expr: sp.Expr, box: Box) -> sp.Expr:
    z = box.score
    return symbolic.substitute(expr, {z: -z}, box)


def _zero(lean: sp.Expr, box: Box) -> float | None:
    """Only a float can be stored, since the class changes at that very score."""
    place = claims.shape_of(lean, box).crossing(sp.S.Zero)
    if place is not None and place.is_Rational and sp.Rational(float(place)) == place:
        return float(place)
    return None
