"""Checks functions for softmax as functions of one score among three, and claims likewise."""

import numpy as np

from lossproof.backends.tests.probes import Row
from lossproof.checking.calling import Call, Given, Labels, Malformed, numbers
from lossproof.checking.findings import Slip
from lossproof.formula.reading import Formula, read

ONE_CLASS = "softmax, for one class: its score z, its label y, and p = exp(z)/(exp(z) + others)"
HEADING = "softmax on three classes: class k has the score z, and the next two have a and b"
_BALANCE = 1e-6  # entries are at most 1/4, so rounding stays below this even in float32
_UNBALANCED = "Its rows or columns do not add up to 0, so an entry off the diagonal does not fit."


def formula() -> Formula:
    return read(
        "log(exp(z) + exp(a) + exp(b)) - where(y == k, z, where(y == k+1 or y == k-2, a, b))",
        assume=["y in {0, 1, 2}", "k in {0, 1, 2}"],
    )


def for_claims() -> Formula:
    """For any number of classes, the loss is this plus terms that are free of the class's score."""
    let = {"p": "exp(z)/(exp(z) + others)"}
    return read("-y*log(p) - (1-y)*log(1-p)", let, ["y in [0, 1]", "others > 0"])


def in_one_score(call: Call, order: int) -> Call:
    """`call` takes (n, 3) scores. A Hessian may be whole or just its diagonal."""

    def adapted(z: Given, y: Labels, values: Row) -> object:
        k = int(values["k"])
        scores = np.column_stack(np.broadcast_arrays(z, values["a"], values["b"]))
        result = call(np.roll(scores, k, axis=1), np.asarray(y, np.intp), {})
        if order == 2 and np.ndim(np.asarray(result)) == 3:
            hessian = numbers(result, (len(scores), 3, 3))
            # With three classes, these sums and the diagonal determine every entry.
            sums = hessian[:, k].sum(axis=1), hessian[:, :, k].sum(axis=1)
            if np.any(np.abs(sums) > _BALANCE):
                raise Malformed(_UNBALANCED, Slip.TERM)
            return hessian[:, k, k] + 0 * sums[0]  # which keeps a NaN from any entry
        return numbers(result, scores.shape)[:, k] if order else result

    return adapted
