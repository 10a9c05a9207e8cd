"""Rewrites that spare a vector's costliest steps, and add no rounding."""

import itertools
from collections import Counter
from collections.abc import Sequence

from lossproof.machine.functions import expanded
from lossproof.machine.regions import needs_of
from lossproof.machine.spans import Spans
from lossproof.program.nodes import Node, node, replaced, walk, with_args
from lossproof.program.operations import OF_A_SERIES

COSTLY = {"div", "sqrt", "exp", "expm1", "log", "log1p", "power", "log_from_parts", *OF_A_SERIES}


def prepared(roots: Sequence[Node], spans: Spans) -> list[Node]:
    """The same results, in operations that have a spelling."""
    for _ in range(2):  # log and log1p expand in two stages, so that they can share the second
        roots = expanded(_with_shared_functions(roots), spans)
    return list(roots)


def with_fewer_divisions(roots: Sequence[Node], spans: Spans) -> list[Node]:
    """a / b / c as a / (b c), where that product can neither overflow nor underflow."""
    uses = Counter(arg for x in walk(roots) for arg in x.args) + Counter(roots)
    done: dict[Node, Node] = {}
    for x in walk(roots):
        done[x] = with_args(x, (done[arg] for arg in x.args))
        if x.op == "div" and x.args[0].op == "div" and uses[x.args[0]] == 1:
            (a, b), c = done[x.args[0]].args, done[x.args[1]]
            if spans.is_normal(both := node("mul", b, c)):
                done[x] = node("div", a, both)
    return [done[x] for x in roots]


def _with_shared_functions(roots: Sequence[Node]) -> list[Node]:
    """Where no row needs both f(a) and f(b), each row picks its argument and f is done once."""
    while change := _sharing(roots):
        roots = replaced(roots, change)
    return list(roots)


def _sharing(roots: Sequence[Node]) -> dict[Node, Node]:
    """For as many pairs as can be found of which none rests on another."""
    steps = list(walk(roots))
    needs = needs_of(steps, roots, [1 << i for i in range(len(roots))])
    costly = [x for x in steps if x.op in COSTLY and x.rowwise and needs[x].sides]
    changes, settled = dict[Node, Node](), set[Node]()
    for a, b in itertools.combinations(costly, 2):
        if (a.op, a.data) != (b.op, b.data) or a in settled or b in settled:
            continue
        first, second = needs[a], needs[b]
        # Else a call for one result would have to work out another's argument.
        is_nested = first.results | second.results in (first.results, second.results)
        opposed = [side for side in first.sides if (side[0], not side[1]) in second.sides]
        if is_nested and opposed:
            test, holds = min(opposed, key=lambda side: side[0].order)
            pairs = zip(a.args, b.args, strict=True) if holds else zip(b.args, a.args, strict=True)
            both = with_args(a, (p if p is q else node("where", test, p, q) for p, q in pairs))
            if (under := {*walk([both])}).isdisjoint([a, *changes]):
                changes |= dict.fromkeys((a, b), both)
                settled |= {a, b, *under}
    return changes
