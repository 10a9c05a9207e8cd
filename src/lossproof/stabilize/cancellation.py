"""Several forms as one, which picks for each row the form whose terms are smallest.

Where many inputs meet, no simple region says which form keeps its digits, and a tree only fits the
sample. But a form can tell for itself: its error is about ε times what its terms add up to in size.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sympy as sp

from lossproof.program import graph
from lossproof.program.arrays import Array
from lossproof.program.graph import Node
from lossproof.program.operations import OF_A_SERIES, gives
from lossproof.program.terms import Term, where
from lossproof.stabilize.estimate import Judge

_MOST_RIVALS = 6  # in one choice, since each is computed for every row
_WORTH = 1 / 4  # of a penalty, which a further rival must save
_UNFIT = Term.of(-1).apply("sqrt")  # NaN, the size of a form that does not apply


def covering(forms: list[Node], penalties: Array) -> Iterator[Node]:
    """A few that together serve the points as well as all do."""
    left = np.full((len(penalties), 1), penalties.max())
    while (gains := (left - np.minimum(left, penalties)).sum(axis=0)).max() > 1:
        yield forms[best := int(np.argmax(gains))]
        left = np.minimum(left, penalties[:, [best]])


def least_cancelling(judge: Judge, penalties: Mapping[Node, Array]) -> Node:
    """Of those forms that do most good, as their penalties at the judge's points show."""
    sizes = {form: _log_size(judge, form) for form in penalties}
    chosen = [min(penalties, key=lambda form: penalties[form].sum())]
    least, loss = sizes[chosen[0]], penalties[chosen[0]]
    while len(chosen) < _MOST_RIVALS:
        losses = {x: np.where(sizes[x] < least, penalties[x], loss) for x in penalties}
        best = min(losses, key=lambda form: losses[form].sum())
        if losses[best].sum() > loss.sum() - _WORTH:
            break
        chosen, least, loss = [*chosen, best], np.minimum(least, sizes[best]), losses[best]
    return _choice(chosen)


@np.errstate(all="ignore")
def _log_size(judge: Judge, form: Node) -> Array:
    size = judge.wide(_size(form).node)
    found = np.broadcast_to(np.log2(size.m) + size.e, judge.count)
    return np.where(np.isnan(found), np.inf, found)


def _choice(forms: Sequence[Node]) -> Node:
    best, least = Term(forms[0]), _size(forms[0])
    for form in forms[1:]:
        size, is_fit = _size(form), graph.node("equal", least.node, least.node)
        best, least = (
            where(is_fit, where(size < least, new, old), new)
            for new, old in ((Term(form), best), (size, least))
        )
    return best.node


def _size(x: Node) -> Term:
    return _larger_size(x) or abs(Term(x))


@functools.lru_cache(maxsize=2**14)
def _larger_size(x: Node) -> Term | None:
    """What rounding errors in `x` are a share of, unless that is just its own size."""
    own, args = abs(Term(x)), [Term(arg) for arg in x.args]
    if gives(x.op) == "test" or x.op == "indicator" or not any(arg.args for arg in x.args):
        return None
    if x.op in OF_A_SERIES:  # their arguments may pass the radius by a rounding
        radius = Term.of(sp.Rational(x.data.radius) * (1 + sp.Rational(1, 2**20)))
        return functools.reduce(lambda size, a: where(abs(a) < radius, size, _UNFIT), args, own)
    if x.op == "log":
        return own + _size(x.args[0]) / args[0] if _larger_size(x.args[0]) else own + 1
    is_plain = not any(map(_larger_size, x.args))
    if is_plain and (x.op not in ("add", "sub") or graph.is_nonnegative(x)):
        return None
    a, b, *c = *map(_size, x.args), own
    match x.op:
        case "neg" | "abs":
            return a
        case "add" | "sub":
            return a + b
        case "mul":
            return a * b
        case "div":
            return a / abs(args[1]) * (b / abs(args[1]) if _larger_size(x.args[1]) else 1)
        case "where":
            return where(x.args[0], b, c[0])
        case "log1p":
            return own + a / (1 + args[0])
        case "exp" | "expm1":
            return own + a * args[0].apply("exp")
    return None
