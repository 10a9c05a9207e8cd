"""One spelling for each product that a dear function takes, so that results share that function."""

from collections import Counter
from collections.abc import Hashable

from lossproof.program import graph
from lossproof.program.graph import Node

_DEAR = ("exp", "expm1", "log", "log1p", "sqrt")


class Spellings:
    """Keeps the first that it meets. That may round otherwise, so the result needs judging."""

    def __init__(self) -> None:
        self._first: dict[Hashable, tuple[int, Node]] = {}

    def shared(self, form: Node) -> Node:
        changes = {}
        for x in graph.walk([form]):
            if x.op in _DEAR and x.rowwise:
                sign, powers = _factors(x.args[0])
                key = frozenset(item for item in powers.items() if item[1])
                own, first = self._first.setdefault(key, (sign, x.args[0]))
                if (argument := first if own == sign else graph.neg(first)) is not x.args[0]:
                    changes[x] = graph.call(x.op, argument)
        return graph.substitute(form, changes) if changes else form


def _factors(x: Node) -> tuple[int, Counter[Hashable]]:
    """A sign, and the power of each factor. b - a counts as -(a - b)."""
    sign, x = graph.unsigned(x)
    if x.op in ("mul", "div"):
        (first, powers), (second, more) = map(_factors, x.args)
        (powers.update if x.op == "mul" else powers.subtract)(more)
        return sign * first * second, powers
    if x.op == "sub" and x.args[1].order < x.args[0].order:
        return -sign, Counter([graph.node("sub", *x.args[::-1])])
    return sign, Counter([x])
