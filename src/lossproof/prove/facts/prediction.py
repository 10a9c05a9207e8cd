"""What a score predicts: the label, or the probability, for which that score is the best one."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import sympy as sp

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import NONNEGATIVE, Box, Undecided, cut, exact, is_finite
from lossproof.calculus.kinks import assemble, branches, ordinary
from lossproof.calculus.layout import length
from lossproof.calculus.rational import roots
from lossproof.calculus.rules import Rules
from lossproof.calculus.tidy import MAX_LENGTH, Tidier
from lossproof.calculus.witness import Points
from lossproof.errors import FormulaError
from lossproof.facts import Predicted
from lossproof.formula.domain import Domain
from lossproof.formula.functions import Phi, sigmoid, undone
from lossproof.formula.reading import Formula
from lossproof.prove.convexity import Verdict, decide
from lossproof.prove.facts import claims

_MAX_CANDIDATES = 8  # the simplest; each costs a search for a proof
_MAX_TIDIED = 200  # a longer ratio takes seconds to tidy, and reads no better for it
_SOFT = Domain(Fraction(0), Fraction(1), True, True)


class Prediction(NamedTuple):
    expr: sp.Expr  # in the scores and the parameters
    kind: Predicted


def prediction(formula: Formula) -> sp.Expr | None:
    """The user's own, or else the derived one."""
    if formula.prediction is not None:
        return formula.prediction
    return found.expr if (found := derived(formula)) else None


def derived(formula: Formula) -> Prediction | None:
    """None unless every score is proved to minimise the loss at what it predicts.

    Of several scores that is the first, whatever the others are.
    """
    if not formula.has_label or formula.over_classes:
        return None
    first, y = formula.in_score(formula.scores[0]), formula.label
    if (labels := first.domains[y]).is_whole:  # a mean lies between them
        first = replace(first, domains=first.domains | {y: labels.hull})
    box = Box.around(first)
    verdict = decide(first, briefly=len(formula.scores) > 1).verdict
    found = _derived(formula.expr, y, box, verdict is Verdict.CONVEX)
    if found is None or not (formula.scores[1:] or formula.labels[1:]):
        return found
    return _of_the_whole(found, formula, box)


def _of_the_whole(found: Prediction, formula: Formula, box: Box) -> Prediction | None:
    """`found`, unless it speaks only for some rows, or for one part of a mixture."""
    loss, (y, *further) = formula.expr, formula.labels
    if found.expr.has(*further):
        return None
    flags = [label for label in further if box[label].values]
    slope = claims.only_slope(loss, box)
    if found.kind != "best label" and not (flags and (slope is None or slope.has(*flags))):
        return found
    # The first score must shift the whole distribution of the label, or else scale it.
    with contextlib.suppress(Undecided):
        speeds = symbolic.derivative(found.expr, box.score), y
        if any(claims.is_steady(loss, y, speed, box) for speed in speeds):
            return Prediction(found.expr, "best label")
    return None


@functools.lru_cache(maxsize=64)
def _derived(loss: sp.Expr, y: sp.Symbol, box: Box, is_convex: bool) -> Prediction | None:
    tidy, box = Tidier(Points(box)), claims.natural(loss, box, box.score)
    with contextlib.suppress(Undecided, FormulaError):  # the latter for too many pieces
        if len(box[y].values) == 2 and (found := _probability(loss, y, box, tidy, is_convex)):
            return found
        if box[y] == _SOFT and _is_linear(loss, y, box):
            ends = box.where(y, Domain.of(map(Fraction, (0, 1))))  # a soft label weighs these two
            if found := _probability(loss, y, ends, tidy, is_convex=False):
                return Prediction(found.expr, "mean")
    with contextlib.suppress(Undecided, FormulaError):
        if box[y].values:  # a mean lies between the labels
            box, is_convex = box.where(y, Domain(box[y].low, box[y].high, True, True)), False
        return _label(loss, y, box, tidy, is_convex)
    return None


def at_labels(loss: sp.Expr, y: sp.Symbol, labels: tuple, box: Box) -> list[sp.Expr]:
    return [symbolic.substitute(loss, {y: exact(label)}, box) for label in labels]


def _probability(
    loss: sp.Expr, y: sp.Symbol, box: Box, tidy: Tidier, is_convex: bool
) -> Prediction | None:
    """The q with (1 - q) l0' + q l1' = 0.

    It lies in [0, 1] if l0 and l1 move in opposite directions. The expected loss at the
    probability r has the slope (l0' - l1')(q - r), so it is least at q = r if q moves as l0 does.
    """
    z, losses = box.score, at_labels(loss, y, box[y].values, box)
    way = claims.direction(losses[0], box)
    if not way or claims.direction(losses[1], box) != -way:
        return None
    found = []
    for condition, pair in branches(sp.Tuple(*losses), box, keep_abs=False):
        low, high = (tidy(Rules(box.score).slope(tidy.recognise(each))) for each in pair)
        if low == high or length(low) + length(high) > MAX_LENGTH:
            return None
        share = low / (low - high)
        found.append((condition, share := tidy(share) if length(share) < _MAX_TIDIED else share))
        if not share.has(z) and share not in (0, 1):
            return None  # as inside a hinge's margin, where the score tells no probability
    q = ordinary(assemble(found))
    if not q.has(z) or not claims.is_defined(q, box):
        return None
    links = [link for link in tidy.recognise(losses[0]).atoms(sigmoid, Phi) if link.has(z)]
    is_best = (
        is_convex
        or (links and _is_convex_in(min(links, key=sp.default_sort_key), losses, box))
        or claims.direction(q, box) == way
    )
    return Prediction(q, "probability") if is_best else None


def _is_convex_in(link: sp.Expr, losses: list[sp.Expr], box: Box) -> bool:
    """As the focal loss is in p, though not in z. That too makes q move as l0 does."""
    z, way = box.score, claims.direction(link, box)
    slopes = [claims.only_slope(loss, box) for loss in losses]
    return bool(way) and all(
        slope is not None and claims.direction(slope / symbolic.derivative(link, z), box) == way
        for slope in slopes
    )


def _label(
    loss: sp.Expr, y: sp.Symbol, box: Box, tidy: Tidier, is_convex: bool
) -> Prediction | None:
    box = claims.natural(loss, box, y)
    slope = claims.only_slope(loss, box)

    def is_best(label: sp.Expr) -> bool:
        with contextlib.suppress(Undecided):
            if not ranges.span(label, box).intersect(box[y]) or not claims.is_defined(label, box):
                return False
            if is_convex and slope is not None:
                return claims.vanishes(symbolic.substitute(slope, {y: label}, box), box)
            is_zero = ranges.signs(loss, box) <= NONNEGATIVE and claims.vanishes(
                symbolic.substitute(loss, {y: label}, box), box
            )
            return is_zero or _is_least(loss, y, label, box)
        return False

    for label in _candidates(loss, y, box):
        if is_best(label):
            if box[y].low < 0 < box[y].high and is_best(-label):
                return None  # the loss does not see the label's sign
            kind: Predicted = "mean" if _is_linear(loss, y, box) else "best label"
            return Prediction(ordinary(tidy(label)), kind)
    return None


def _is_linear(loss: sp.Expr, y: sp.Symbol, box: Box) -> bool:
    """Whether the slope is linear in y, so that the mean slope is the slope at the mean label."""
    slope = claims.only_slope(loss, box)
    return slope is not None and normal.same(
        symbolic.derivative(symbolic.derivative(slope, y), y), sp.S.Zero, box
    )


def _is_least(loss: sp.Expr, y: sp.Symbol, label: sp.Expr, box: Box) -> bool:
    """Whether each score minimises the loss at `label` of it, wherever that is a possible label."""
    z, start = box.score, box.fresh("start")
    label, box = label.xreplace({z: start}), box.where(start, box[z])
    ends = map(exact, filter(is_finite, (box[y].low, box[y].high)))
    edges = [edge for end in ends for edge in claims.rational_zeros(label - end, start, box)]
    parts = (box.where(start, cell) for cell in cut(box[start], edges))
    possible = [part for part in parts if ranges.span(label, part).intersect(box[y])]
    return bool(possible) and all(
        claims.rises_away(case, start, within)
        for part in possible
        for case, within in claims.cases(symbolic.substitute(loss, {y: label}, part), part)
    )


def _candidates(loss: sp.Expr, y: sp.Symbol, box: Box) -> list[sp.Expr]:
    """Labels at which a difference in `loss`, or a slope, is 0. The simplest come first."""
    z = box.score
    equations = [total for total in loss.atoms(sp.Add) if total.has(y) and total.has(z)]
    equations += [test.lhs - test.rhs for test in loss.atoms(sp.Rel)]
    equations += [log.args[0] - 1 for log in loss.atoms(sp.log)]
    pieces = branches(loss, box, keep_abs=False)[:_MAX_CANDIDATES]
    equations += [Rules(box.score).slope(piece) for _, piece in pieces]
    short = (e for e in equations if e.has(z) and length(e) < MAX_LENGTH)
    found = {z, *(label for e in short for label in _solve(e, y) if label.has(z))}
    return sorted(found, key=lambda e: (length(e), sp.default_sort_key(e)))[:_MAX_CANDIDATES]


def _solve(equation: sp.Expr, y: sp.Symbol) -> Iterator[sp.Expr]:
    """Values of y that may make `equation` 0, by undoing one function at a time."""
    for part, value in roots(equation, y):
        if part == y:
            yield value
        elif (inner := undone(part.func, value)) is not None:
            yield from _solve(part.args[0] - inner, y)
        elif part.is_Pow and not part.exp.has(y):
            for side in (1, -1) if part.exp.is_even else (1,):
                yield from _solve(part.base - side * value ** (1 / part.exp), y)
        elif isinstance(part, sp.Piecewise) and len(part.args) == 2:
            (then, test), (otherwise, _) = part.args
            for a, b in zip(_solve(then - value, y), _solve(otherwise - value, y), strict=False):
                yield sp.Piecewise((a, test.xreplace({y: a})), (b, True))
