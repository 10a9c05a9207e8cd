"""Fisher's information in the score, E[l'^2], where an exact argument gives it.

Each argument needs a density whose total does not change with the score, on labels that do not
either. Then E[l'] = 0, and for a smooth loss E[l'^2] = E[l''].
"""

import contextlib
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import NONZERO, Box, Undecided
from lossproof.calculus.steps import Calculus
from lossproof.calculus.tidy import Tidier
from lossproof.document import ELL
from lossproof.formula.domain import REALS
from lossproof.formula.functions import PARTIAL, elementary
from lossproof.formula.pieces import substitute
from lossproof.formula.reading import Formula
from lossproof.prove.facts.claims import only_slope
from lossproof.prove.facts.prediction import at_labels

Total = Literal["proved", "assumed", "refuted"]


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
    signs = ranges.signs(calculus.public(1), box)  # a slope of one sign cannot average to 0
    return "assumed" if signs >= NONZERO else "refuted"


def information(calculus: Calculus) -> Information | None:
    whole = total(calculus)
    if whole == "refuted" or (whole == "assumed" and calculus.formula.labels[1:]):
        return None  # a further label, such as a censoring flag, may be random too
    meanings = calculus.formula.meanings
    for argument in (_fixed_hessian, _finite_sum, _fixed_square, _zero_means):
        with contextlib.suppress(Undecided):
            if found := argument(calculus):
                signs = ranges.signs(found.value.xreplace(meanings), calculus.points.box)
                return found if 1 in signs else None  # else the formula is no density
    return None


def _probabilities(formula: Formula, box: Box) -> list[sp.Expr]:
    density = elementary(substitute(formula.density, formula.meanings), PARTIAL)
    return at_labels(density, formula.label, formula.label_values, box)


def _fixed_hessian(calculus: Calculus) -> Information | None:
    formula = calculus.formula
    if (
        calculus.public(2).has(formula.label)
        or only_slope(formula.expr, calculus.points.box) is None
    ):
        return None
    return Information(calculus.result(2), "fixed Hessian")


def _fixed_square(calculus: Calculus) -> Information | None:
    """As for Laplace's density, whose kink rules out the Hessian."""
    square = calculus.in_scores[calculus.scores] ** 2
    if square.has(calculus.formula.label) or calculus.formula.expr.has(sp.Piecewise):
        return None
    return Information(Tidier(calculus.points)(square), "fixed square")


def _finite_sum(calculus: Calculus) -> Information | None:
    formula, box = calculus.formula, calculus.points.box
    if not formula.label_values:
        return None
    terms = [symbolic.derivative(p, formula.score) ** 2 / p for p in _probabilities(formula, box)]
    tidy = Tidier(calculus.points)
    return Information(tidy(tidy.recognise(sp.Add(*terms))), "finite sum")


def _zero_means(calculus: Calculus) -> Information | None:
    """The Hessian as a term without the label, plus multiples of quantities whose mean is 0.

    The slope is enough in an exponential family. Student's t needs both of the others.
    """
    formula, box = calculus.formula, calculus.points.box
    z, y = formula.score, formula.label
    if (slope := only_slope(formula.expr, box)) is None:
        return None
    hessian, tidy = symbolic.derivative(slope, z), Tidier(calculus.points)
    first, second = ELL(z).diff(z), ELL(z).diff(z, 2)
    choices = [[first], [first**2 - second]]
    if box[y] == REALS and normal.same(hessian, -symbolic.derivative(slope, y), box):
        choices.append([first**2 - second, 1 + (y - z) * first])  # the latter by parts
    for zeros in choices:
        parts = [zero.xreplace({first: slope, second: hessian}) for zero in zeros]
        with contextlib.suppress(Undecided):
            value, *multiples = map(tidy, map(tidy.recognise, _combination(hessian, parts, box)))
            return Information(value, "zero means", tuple(zip(multiples, zeros, strict=True)))
    return None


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
