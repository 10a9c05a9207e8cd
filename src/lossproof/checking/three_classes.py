"""Checks functions for softmax as functions of one score among three."""

import numpy as np

from lossproof.backends.tests.probes import Row
from lossproof.checking.calling import Call, Given, Malformed, numbers
from lossproof.checking.findings import Slip
from lossproof.formula.reading import Formula, read

HEADING = "softmax on three classes: class k has the score z, and the next two have a and b"
_UNBALANCED = "Its rows or columns do not add up to 0, so an entry off the diagonal does not fit."


def formula() -> Formula:
    return read(
        "log(exp(z) + exp(a) + exp(b)) - where(y == k, z, where(y == k+1 or y == k-2, a, b))",
        assume=["y in {0, 1, 2}", "k in {0, 1, 2}"],
    )


def in_one_score(call: Call, order: int) -> Call:
    """`call` takes (n, 3) scores. A Hessian may be whole or just its diagonal."""

    def adapted(z: Given, y: Given, values: Row) -> object:
        k = int(values["k"])
        scores = np.column_stack(np.broadcast_arrays(z, values["a"], values["b"]))
        result = call(np.roll(scores, k, axis=1), np.asarray(y, np.intp), {})
        if order == 2 and np.ndim(np.asarray(result)) == 3:
            hessian = numbers(result, (len(scores), 3, 3))
            # With three classes, these sums and the diagonal determine every entry.
            sums = hessian[:, k].sum(axis=1), hessian[:, :, k].sum(axis=1)
            if np.any(np.abs(sums) > 1e-6):
                raise Malformed(_UNBALANCED, Slip.TERM)
            return hessian[:, k, k] + 0 * sums[0]  # which keeps a NaN from any entry
        return numbers(result, scores.shape)[:, k] if order else result

    return adapted
