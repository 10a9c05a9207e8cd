"""Writing a graph's steps in runs, each skipped where no row of the vector needs it.

A skipped step counts as 0, and no result that is wanted reads it. So skipping changes no bit.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lossproof.machine.spellings import Value, Vectors, spelling
from lossproof.program.nodes import Node, walk

_WORTH_A_BRANCH = 8  # additions: less takes no longer than the test and the chance of a wrong guess

Side = tuple[Node, bool]  # a test, and whether it holds


class Need(NamedTuple):
    """When a step is needed: for any of `results`, a bit each, in a row on all of `sides`."""

    results: int
    sides: frozenset[Side]


def write(
    vectors: Vectors, roots: Sequence[Node], known: dict[Node, Value], wanted: Sequence[str] = ()
) -> list[Value]:
    """The roots, from the `known` nodes. `wanted` has an i1 for each of the first roots."""
    code, values = vectors.function, dict(known)
    values |= {x: vectors.constant(x.data) for x in walk(roots) if x.op == "number"}
    steps = list(walk(roots, stop=values.__contains__))
    needs = _coarsened(steps, needs_of(steps, roots, len(wanted)))

    def compute(run: list[Node]) -> None:
        for x in run:
            values[x] = vectors.apply(x.op, *(values[arg] for arg in x.args))

    for need, run in _runs(steps, needs):
        test = _test(vectors, need, values, wanted) if cost(run) >= _WORTH_A_BRANCH else None
        if test is None:
            compute(run)
            continue
        before = code.block
        with code.when(test):
            compute(run)
            inside = code.block
        for x in run:
            name, kind = values[x]
            merged = f"phi {vectors.types[kind]} [{name}, %{inside}], [zeroinitializer, %{before}]"
            values[x] = Value(code.let(merged), kind)
    return [values[x] for x in roots]


def cost(steps: Sequence[Node]) -> int:
    """Their time, in additions."""
    return sum(spelling(x.op).cost for x in steps)


def needs_of(steps: list[Node], roots: Sequence[Node], optional: int) -> dict[Node, Need]:
    """A step's sides are those that all its uses have in common."""
    needs: dict[Node, Need] = {}

    def add(x: Node, results: int, sides: frozenset[Side]) -> None:
        old = needs.get(x, Need(results, sides))
        needs[x] = Need(old.results | results, old.sides & sides)

    for i, root in enumerate(roots):
        add(root, 1 << i if i < optional else (1 << optional) - 1, frozenset())
    for x in reversed(steps):
        results, sides = needs[x]
        for i, arg in enumerate(x.args):
            add(arg, results, sides | {(x.args[0], i == 1)} if x.op == "where" and i else sides)
    return needs


def _coarsened(steps: list[Node], needs: dict[Node, Need]) -> dict[Node, Need]:
    """Without the sides that too little rests on."""
    costs = Counter[Side]()
    for x in steps:
        costs.update(dict.fromkeys(needs[x].sides, cost([x])))
    costly = {side for side, total in costs.items() if total >= _WORTH_A_BRANCH}
    return {x: Need(needs[x].results, needs[x].sides & costly) for x in steps}


def _runs(steps: list[Node], needs: dict[Node, Need]) -> Iterator[tuple[Need, list[Node]]]:
    """Steps that are needed more widely go first, so that few runs are cut in two."""
    waiting = dict.fromkeys(steps)
    awaited = {x: [*x.args, *(test for test, _ in needs[x].sides)] for x in steps}

    def is_ready(x: Node) -> bool:
        return waiting.keys().isdisjoint(awaited[x])

    while waiting:
        ready = (needs[x] for x in waiting if is_ready(x))
        need = min(ready, key=lambda need: (len(need.sides), -need.results.bit_count()))
        run = []
        for x in list(waiting):
            if needs[x] == need and is_ready(x):
                run.append(x)
                del waiting[x]
        yield need, run


def _test(
    vectors: Vectors, need: Need, values: dict[Node, Value], wanted: Sequence[str]
) -> str | None:
    """An i1 for whether the need is there, or None if it always is."""
    code, test, rows = vectors.function, None, None
    if need.results.bit_count() < len(wanted):
        for flag in (flag for i, flag in enumerate(wanted) if need.results >> i & 1):
            test = code.let(f"or i1 {test}, {flag}") if test else flag
    for x, holds in sorted(need.sides, key=lambda side: (side[0].order, side[1])):
        side = values[x] if holds else vectors.apply("not", values[x])
        rows = vectors.apply("and", rows, side) if rows else side
    if rows and test:
        return code.let(f"and i1 {test}, {vectors.any(rows)}")
    return vectors.any(rows) if rows else test
