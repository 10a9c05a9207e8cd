"""A loss along one score, with all else held at typical values: what a picture can show of it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.formula import classes
from lossproof.formula.domain import REALS
from lossproof.formula.reading import Formula
from lossproof.runtime import Array, Kernels

MAX_CURVES = 4  # in one panel
CLASSES = 3  # the fewest at which a loss over classes is more than one of two
_ROW = 0.7, 0.2, 0.1  # a label's entries, where they may be probabilities


@dataclass(frozen=True)
class Slice:
    formula: Formula  # of one score, with any others as parameters
    kernels: Kernels  # of the whole loss
    fixed: dict[str, float]  # all but the score
    labels: dict[str, float]  # what tells it from the slices beside it

    @property
    def limits(self) -> tuple[float, float]:
        """Of the score."""
        return self.formula.domains[self.formula.score].float_limits()

    def __call__(self, z: Array) -> Sequence[Array]:
        """The value, and its first two derivatives in this score."""
        name, names = self.formula.score.name, self.kernels.SCORE_NAMES
        value, gradient, hessian = self.kernels.all(**{name: z}, **self.fixed)
        if not names[1:]:
            return value, gradient, hessian
        place = names.index(name)
        return value, gradient[:, place], hessian[:, place, place]


class _OverClasses(Slice):
    """Along the first class's score. The label is a class's number, or a row."""

    def __call__(self, z: Array) -> Sequence[Array]:
        scores = np.column_stack([z, *[np.zeros_like(z)] * (CLASSES - 1)])
        rows = [self.fixed[y.name] for y in self.formula.labels] or [*self.labels.values()]
        labels = [np.squeeze(np.tile(rows, (len(z), 1)))] if rows else []
        parameters = {name: self.fixed[name] for name in self.kernels.PARAMETERS}
        value, gradient, hessian = self.kernels.all(scores, *labels, **parameters)
        return value, gradient[:, 0], hessian[:, 0, 0]


def slices(formula: Formula, kernels: Kernels) -> list[list[Slice]]:
    """For each score, those at a few labels."""
    if formula.over_classes:
        return [[_over_classes(formula, kernels, label) for label in range(1 + formula.has_label)]]
    box, found = Box.around(formula), []
    usual = {s.name: _usual(s, box) for s in box}
    for z in formula.scores:
        fixed = {name: x for name, x in usual.items() if name != z.name}
        one = formula.in_score(z)
        found.append([Slice(one, kernels, fixed | at, at) for at in _labels(formula, box)])
    return found


def _usual(symbol: sp.Symbol, box: Box) -> float:
    """Scores are small, and differ, since an ordinal model has no value where two cuts meet."""
    if symbol in box.scores and box[symbol] == REALS:
        return box.scores.index(symbol) / 2 if box.scores[2:] else 0.0
    return sampling.plain(symbol, box)[0]


def _labels(formula: Formula, box: Box) -> list[dict[str, float]]:
    """A few values of the response, with each value of a flag."""
    shown = [y for y in formula.labels if y == formula.label or box[y].values]
    values = (sorted(sampling.plain(y, box)[: MAX_CURVES if box[y].values else 2]) for y in shown)
    choices = itertools.islice(itertools.product(*values), MAX_CURVES)
    return [dict(zip(map(str, shown), choice, strict=True)) for choice in choices]


def _over_classes(formula: Formula, kernels: Kernels, label: int) -> Slice:
    whole = classes.written_out(formula, CLASSES, label)
    box = Box.around(whole)
    fixed = {s.name: _usual(s, box) for s in whole.parameters}
    fixed |= {z.name: 0.0 for z in whole.scores[1:]}
    shown = {formula.label.name: float(label)} if formula.takes_class_numbers else {}
    if whole.labels:
        domain = formula.domains[formula.label]
        row = _ROW if all(map(domain.holds, _ROW)) else sampling.plain(whole.label, box)
        entries = np.roll(np.resize(row, CLASSES), label)
        shown = {y.name: float(x) for y, x in zip(whole.labels, entries, strict=True)}
        fixed |= shown
    return _OverClasses(whole.in_score(whole.scores[0]), kernels, fixed, shown)
