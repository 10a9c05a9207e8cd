"""The ordered logit, written out for a number of classes."""

import itertools

import numpy as np

from lossproof.runtime import Array
from lossproof.tables.model import LossSpec
from lossproof.tables.table import TableError

MAX_CLASSES = 6  # each adds a score, and the Hessian has a term for each pair of those


def ordered_logit(classes: int) -> LossSpec:
    """The first cut is a score, and so is the logarithm of each gap, which keeps them in order."""
    if classes > MAX_CLASSES:
        raise TableError(f"An ordered model takes up to {MAX_CLASSES} classes, not {classes}.")
    cuts = [f"cut_{k}" for k in range(1, classes)]
    gaps = [f"log_gap_{k}" for k in range(1, classes - 1)]
    let = {
        b: f"{a} + exp({gap})" for (a, b), gap in zip(itertools.pairwise(cuts), gaps, strict=True)
    }
    below = [f"sigmoid({cut}-z)" for cut in cuts]
    shares = [below[0], *(f"{b} - {a}" for a, b in itertools.pairwise(below))]
    formula = f"1 - {below[-1]}"
    for k, share in reversed(list(enumerate(shares))):
        formula = f"where(y == {k}, {share}, {formula})"
    labels = f"y in {{{', '.join(map(str, range(classes)))}}}"
    return LossSpec(formula, let, (labels,), score_names=("z", cuts[0], *gaps), density=True)


def cuts_of(loss: LossSpec, coefficients: Array) -> Array | None:
    """Where the loss is `ordered_logit`."""
    count = len(coefficients)
    if not 2 < count <= MAX_CLASSES or loss != ordered_logit(count):
        return None
    return np.cumsum([coefficients[1, 0], *np.exp(coefficients[2:, 0])])
