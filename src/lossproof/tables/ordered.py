"""The ordered logit, written out for a number of classes."""

import numpy as np

from lossproof.runtime import Array
from lossproof.tables.model import LossSpec
from lossproof.tables.table import TableError

MAX_CLASSES = 6  # each adds a score, of which a loss may have six
# Far wider than a fit needs. Model files hold this formula, and are known by it.
_SCORES, _LOG_GAPS = "[-10000, 10000]", "[-30, 7]"


def ordered_logit(classes: int) -> LossSpec:
    """The first cut is a score, and so is the logarithm of each gap, which keeps them in order."""
    if classes > MAX_CLASSES:
        raise TableError(f"The ordered logit takes up to {MAX_CLASSES} classes, not {classes}.")
    cuts = [f"cut_{k}" for k in range(1, classes)]
    gaps = [f"log_gap_{k}" for k in range(1, classes - 1)]
    middle = [*zip(cuts, cuts[1:], gaps, strict=False)]
    let = {high: f"{low} + exp({gap})" for low, high, gap in middle}
    # σ(b − z) − σ(a − z) as a product, which has no cancellation for the compiler to mend.
    shares = [f"sigmoid({b}-z)*sigmoid(z-{a})*(1 - exp(-exp({gap})))" for a, b, gap in middle]
    formula = f"sigmoid(z-{cuts[-1]})"
    for k, share in reversed([*enumerate([f"sigmoid({cuts[0]}-z)", *shares])]):
        formula = f"where(y == {k}, {share}, {formula})"
    assume = [f"y in {{{', '.join(map(str, range(classes)))}}}"]
    assume += [f"{name} in {_SCORES}" for name in ("z", cuts[0])]
    assume += [f"{gap} in {_LOG_GAPS}" for gap in gaps]
    return LossSpec(formula, let, (*assume,), score_names=("z", cuts[0], *gaps), density=True)


def cuts_of(loss: LossSpec, coefficients: Array) -> Array | None:
    """Where the loss is `ordered_logit`."""
    count = len(coefficients)
    if not 2 < count <= MAX_CLASSES or loss != ordered_logit(count):
        return None
    return np.cumsum([coefficients[1, 0], *np.exp(coefficients[2:, 0])])
