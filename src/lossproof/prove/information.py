"""Fisher's information in the scores, E[l_a l_b], where an exact argument gives it.

Each argument needs a density whose total does not change with the scores, on labels that do not
either. Then E[l_a] = 0, and for a smooth loss E[l_a l_b] = E[l_ab].
"""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import NONZERO, Box, Undecided
from lossproof.calculus.identities import equal
from lossproof.calculus.kinks import bends_in, ordinary
from lossproof.calculus.layout import length
from lossproof.calculus.steps import Calculus, Entry
from lossproof.formula.domain import REALS
from lossproof.formula.functions import PARTIAL, elementary
from lossproof.formula.pieces import leaves, split, substitute
from lossproof.formula.reading import Formula
from lossproof.prove.facts.claims import only_slope
from lossproof.prove.facts.prediction import at_labels

Total = Literal["proved", "assumed", "refuted"]
_MAX_SEARCHED = 60  # the length of an entry whose mean may still have a closed form


@dataclass(frozen=True)
class Information:
    """In the user's names."""

    value: sp.Expr
    argument: Literal["fixed Hessian", "fixed square", "zero means", "finite sum"]
    zeros: tuple[tuple[sp.Expr, sp.Expr], ...] = ()  # l'' - value, as multiples of these


def total(calculus: Calculus) -> Total:
    """Whether the formula adds up to 1 over the labels."""
    formula, box = calculus.formula, calculus.points.box
    with contextlib.suppress(Undecided):
        if formula.label_values:
            whole = sp.Add(*_probabilities(formula, box))
            if normal.same(whole, sp.S.One, box):
                return "proved"
            if calculus.points.agree(whole, sp.S.One) is False:
                return "refuted"
    signs = (ranges.signs(ordinary(calculus.in_scores[e]), box) for e in calculus.entries(1))
    is_balanced = all(found >= NONZERO for found in signs)  # one sign cannot average to 0
    return "assumed" if is_balanced else "refuted"


def information(calculus: Calculus) -> dict[Entry, Information]:
    """The entries of the upper triangle that are found."""
    whole = total(calculus)
    if whole == "refuted" or (whole == "assumed" and calculus.formula.labels[1:]):
        return {}  # a further label, such as a censoring flag, may be random too
    found = {e: one for e in calculus.entries(2) if (one := _entry(calculus, e))}
    diagonal = (one.value for (a, b), one in found.items() if a == b)
    meanings, box = calculus.formula.meanings, calculus.points.box
    is_density = all(1 in ranges.signs(value.xreplace(meanings), box) for value in diagonal)
    return found if is_density else {}


def _entry(calculus: Calculus, entry: Entry) -> Information | None:
    for argument in (_fixed_hessian, _finite_sum, _fixed_square, _multiple_of_a_slope, _zero_means):
        with contextlib.suppress(Undecided):
            if found := argument(calculus, entry):
                return found
    return None


def _probabilities(formula: Formula, box: Box) -> list[sp.Expr]:
    density = elementary(substitute(formula.density, formula.meanings), PARTIAL)
    return at_labels(density, formula.label, formula.label_values, box)


def _is_regular(calculus: Calculus, entry: Entry) -> bool:
    """Whether the slope in one of the two scores has no jump along the other."""
    formula, bends = calculus.formula, sp.Tuple(*bends_in(calculus.formula))
    return not all(map(bends.has, entry)) or all(
        only_slope(formula.expr, Box.around(formula.in_score(z))) is not None for z in entry
    )


def _fixed_hessian(calculus: Calculus, entry: Entry) -> Information | None:
    if calculus.in_scores[entry].has(calculus.formula.label) or not _is_regular(calculus, entry):
        return None
    return Information(calculus.slopes[entry], "fixed Hessian")


def _fixed_square(calculus: Calculus, entry: Entry) -> Information | None:
    """As for Laplace's density, whose kink rules out the Hessian."""
    square = sp.Mul(*(calculus.in_scores[z,] for z in entry))
    if square.has(calculus.formula.label) or calculus.formula.expr.has(sp.Piecewise):
        return None
    return Information(calculus.tidy(square), "fixed square")


def _finite_sum(calculus: Calculus, entry: Entry) -> Information | None:
    formula, box, tidy = calculus.formula, calculus.points.box, calculus.tidy
    if not formula.label_values:
        return None
    chances = _probabilities(formula, box)
    terms = (sp.Mul(*(symbolic.derivative(p, z) for z in entry)) / p for p in chances)
    return Information(tidy(tidy.recognise(sp.Add(*terms))), "finite sum")


def _multiple_of_a_slope(calculus: Calculus, entry: Entry) -> Information | None:
    """As the mixed term of a location and a scale is, even across a kink."""
    if len({*entry}) == 1 or not _is_regular(calculus, entry):
        return None
    for slope in ((z,) for z in entry if calculus.slopes[z,] != 0):
        ratio = calculus.tidy(calculus.slopes[entry] / calculus.slopes[slope])
        if not ratio.xreplace(calculus.formula.meanings).has(calculus.formula.label):
            return Information(sp.S.Zero, "zero means", ((ratio, calculus.name_of(slope)),))
    return None


def _zero_means(calculus: Calculus, entry: Entry) -> Information | None:
    """The Hessian as a term without the label, plus multiples of quantities whose mean is 0.

    The multiples are found on one piece of the loss, and then proved for the whole.
    """
    formula, box, tidy = calculus.formula, calculus.points.box, calculus.tidy
    if length(calculus.slopes[entry]) > _MAX_SEARCHED or not _is_regular(calculus, entry):
        return None
    piece = max(
        (leaf for _, leaf in leaves(split(formula.expr))), key=lambda x: len(x.free_symbols)
    )
    entries = (*calculus.entries(1), entry)
    slopes = {calculus.name_of(e): functools.reduce(symbolic.derivative, e, piece) for e in entries}
    everywhere = {calculus.name_of(e): calculus.in_scores[e] for e in entries}
    hessian = calculus.name_of(entry)
    for zeros in _zeros(calculus, entry, piece):
        with contextlib.suppress(Undecided):
            found = _combination(slopes[hessian], [zero.xreplace(slopes) for zero in zeros], box)
            gap = hessian - sp.Add(*map(sp.Mul, found, (1, *zeros)))
            if piece == formula.expr or equal(gap.xreplace(everywhere), sp.S.Zero, box):
                value, *multiples = map(tidy, map(tidy.recognise, found))
                return Information(value, "zero means", tuple(zip(multiples, zeros, strict=True)))
    return None


def _zeros(calculus: Calculus, entry: Entry, loss: sp.Expr) -> Iterator[list[sp.Expr]]:
    """Sets of quantities with mean 0. Slopes serve an exponential family, but not Student's t."""
    box, y = calculus.points.box, calculus.formula.label
    first, second = (calculus.name_of((z,)) for z in entry)
    slopes, spread = list(dict.fromkeys((first, second))), first * second - calculus.name_of(entry)
    yield from ([slope] for slope in slopes)
    if calculus.scores[1:]:
        yield [calculus.name_of(e) for e in calculus.entries(1)]
    yield [spread]
    slope = symbolic.derivative(loss, z := entry[0])
    shifted = symbolic.derivative(slope, z), -symbolic.derivative(slope, y)
    if first == second and box[y] == REALS and normal.same(*shifted, box):
        yield [spread, 1 + (y - z) * first]  # the latter by parts
    if calculus.scores[1:]:
        yield from ([spread, slope] for slope in slopes)


def _combination(target: sp.Expr, parts: list[sp.Expr], box: Box) -> list[sp.Expr]:
    """The c without the label for which target = c0 + c1 part1 + ..., or else `Undecided`."""
    multiples = []
    if parts:  # a derivative in the label removes c0, and a division makes c1 the constant term
        top, pivot, *others = (symbolic.derivative(e, box.label) for e in (target, *parts))
        if _reduced(pivot, box) == 0:
            raise Undecided
        top, *others = (_reduced(e / pivot, box) for e in (top, *others))
        multiples = _combination(top, others, box)
    rest = _reduced(target - sp.Add(*map(sp.Mul, multiples, parts)), box)
    if rest.has(box.label):
        raise Undecided
    return [rest, *multiples]


def _reduced(expr: sp.Expr, box: Box) -> sp.Expr:
    return normal.factor(normal.unfold(expr), box)
