"""The facts that a generated module stores."""

import contextlib
import dataclasses
from collections.abc import Iterator

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import ZERO, Box, Undecided, cut, fraction, is_finite
from lossproof.facts import Argument, Facts, Link
from lossproof.formula import relations
from lossproof.formula.functions import sigmoid
from lossproof.formula.pieces import root
from lossproof.formula.reading import Formula
from lossproof.prove.composition import restrict
from lossproof.prove.facts import claims
from lossproof.prove.facts.likelihood import likelihood
from lossproof.prove.facts.orientation import as_classifier
from lossproof.prove.facts.prediction import Prediction, at_labels, derived


def establish(formula: Formula, prediction: sp.Expr | None) -> Facts:
    """`prediction` is the one that the module will offer, be it derived or the user's own."""
    offered = None if prediction is None else Prediction(prediction, "given")
    found = None if formula.prediction is not None and formula.scores[1:] else derived(formula)
    if offered and formula.prediction is None:
        offered = found
    predicts = offered.kind if offered else None
    if not formula.has_label or formula.over_classes:
        return Facts(predicts)
    loss, z, y = formula.expr, formula.scores[0], formula.label
    box = claims.natural(loss, Box.around(formula.in_score(z)), z)
    links: dict[Link, sp.Expr] = {"identity": z, "log": sp.exp(z), "logit": sigmoid(z)}
    link = next((k for k, m in links.items() if found and normal.same(found.expr, m, box)), None)
    if formula.scores[1:]:
        return Facts(predicts, link)
    further = {label.name for label in formula.labels[1:]}  # which a fact cannot name
    motions: dict[Argument, sp.Expr] = {} if further else {"z - y": sp.S.One, "y / exp(z)": y}
    family = _likelihood(loss, y, found, box) if found else Facts()
    if further & {name for name, _ in (*family.factor, *family.shape)}:
        family = Facts()
    edges = () if link == "identity" else _edge_escapes(loss, y, box)
    return dataclasses.replace(
        as_classifier(formula, offered, box),
        predicts=predicts,
        link=link,
        depends_on=next((a for a, k in motions.items() if claims.is_steady(loss, y, k, box)), None),
        family=family.family,
        factor=family.factor,
        shape=family.shape,
        escapes=() if link == "identity" else tuple(_escapes(loss, y, found, box)),
        edge_escapes=tuple(e for e in edges if further.isdisjoint(name for _, name in e[0])),
    )


def _likelihood(loss: sp.Expr, y: sp.Symbol, found: Prediction, box: Box) -> Facts:
    if found.kind == "probability":
        low, high = (claims.only_slope(e, box) for e in at_labels(loss, y, box[y].values, box))
        if low is not None and high is not None:
            facts = likelihood((1 - y) * low + y * high, y, found.expr, box)
            return facts if facts.family == "Bernoulli" else Facts()
    elif found.kind == "mean" and len(box[y].values) != 2:
        box = claims.natural(loss, box, y)
        if (slope := claims.only_slope(loss, box)) is not None:
            return likelihood(slope, y, found.expr, box)
    return Facts()


def _escapes(
    loss: sp.Expr, y: sp.Symbol, found: Prediction | None, box: Box
) -> Iterator[tuple[float, float, int]]:
    """Labels whose loss never rises on the way to an infinite score, and never levels off."""
    marks = [0, box[y].low, box[y].high]
    if found and not box[y].values:  # labels beyond all predictions are the ones that escape
        ends = claims.shape_of(found.expr, box).limits
        marks += [fraction(end) for end in ends if end is not None and end.is_Rational]
    for cell in cut(box[y], filter(is_finite, marks)):
        with contextlib.suppress(Undecided):
            part = restrict(loss, y, cell, box)
            if part is not None and (way := _way_down(part, box.where(y, cell))):
                yield (*cell.float_limits(), way)


def _edge_escapes(
    loss: sp.Expr, y: sp.Symbol, box: Box
) -> Iterator[tuple[tuple[tuple[float, str | None], ...], int]]:
    for tie in (tie for tie in box.relations if tie.rel_op == "<=" and tie.has(y)):
        edge = root(relations.gap(tie), y)
        with contextlib.suppress(Undecided):
            if way := _way_down(symbolic.substitute(loss, {y: edge}, box), box):
                yield tuple(relations.summands(edge)), way


def _way_down(loss: sp.Expr, box: Box) -> int:
    """The direction of the score in which `loss` falls for ever, or 0."""
    if not (way := claims.direction(loss, box)):
        return 0
    shapes = [claims.shape_of(*case) for case in claims.cases(loss, box)]
    end = 0 if way > 0 else -1
    return -way * all(s.ends[end].is_infinite and s.slopes[end].signs != ZERO for s in shapes)
