"""Writing a graph's steps in runs, each skipped where no row of the vector needs it.

A skipped step counts as 0, and no result that is wanted reads it. So skipping changes no bit.
"""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from lossproof.machine.assembly import Function, Integer
from lossproof.machine.spellings import Value, Vectors, spelling
from lossproof.program.nodes import Node, walk

_WORTH_A_BRANCH = 8  # additions: less takes no longer than the test and the chance of a wrong guess
ALWAYS = -1  # the uses of a step that every result needs

Side = tuple[Node, bool]  # a test, and whether it holds


class Need(NamedTuple):
    """When a step is needed: for any of `results`, a bit each, in a row on all of `sides`."""

    results: int
    sides: frozenset[Side]


def write(
    vectors: Vectors, roots: Sequence[Node], known: dict[Node, Value], uses: Sequence[int] = ()
) -> list[Value]:
    """The roots, from the `known` nodes. Each has its `uses` among the bits of %wanted, if any."""
    code, values = vectors.code, dict(known)
    values |= {x: vectors.constant(x.data) for x in walk(roots) if x.op == "number"}
    steps, uses = list(walk(roots, stop=values.__contains__)), uses or [ALWAYS] * len(roots)
    needs, everything = _coarsened(steps, needs_of(steps, roots, uses)), union(uses)

    def compute(run: list[Node]) -> None:
        for x in run:
            values[x] = vectors.apply(x.op, *(values[arg] for arg in x.args))

    runs = list(_runs(steps, needs))
    places = {x: i for i, (_, run) in enumerate(runs) for x in run}
    passed_on = {*roots, *(arg for x in steps for arg in x.args if places.get(arg) != places[x])}
    passed_on.update(test for need, _ in runs for test, _ in need.sides)
    for need, run in runs:
        if cost(run) < _WORTH_A_BRANCH or need == (everything, frozenset()):
            compute(run)
            continue
        test = _is_needed(vectors, need, values) if need.sides else is_wanted(code, need.results)
        before = code.block
        with code.when(test):
            compute(run)
            inside = code.block
        for x in filter(passed_on.__contains__, run):
            name, kind = values[x]
            merged = f"phi {vectors.types[kind]} [{name}, %{inside}], [zeroinitializer, %{before}]"
            values[x] = Value(code.let(merged), kind)
    return [values[x] for x in roots]


def is_wanted(code: Function, results: int) -> Integer:
    """In a function with the parameter "wanted"."""
    return (Integer(code, "%wanted") & results).differs(0)


def place(code: Function, result: int) -> Integer:
    """How many are wanted of the results up to the one with this bit, and with it."""
    return code.call("llvm.ctpop", Integer(code, "%wanted") & 2 * result - 1)


def union(uses: Iterable[int]) -> int:
    return functools.reduce(operator.or_, uses, 0)


def cost(steps: Sequence[Node]) -> int:
    """Their time, in additions."""
    return sum(spelling(x.op).cost for x in steps)


def needs_of(steps: list[Node], roots: Sequence[Node], uses: Sequence[int]) -> dict[Node, Need]:
    """A step's sides are those that all its uses have in common."""
    needs: dict[Node, Need] = {}

    def add(x: Node, results: int, sides: frozenset[Side]) -> None:
        old = needs.get(x, Need(results, sides))
        needs[x] = Need(old.results | results, old.sides & sides)

    for root, results in zip(roots, uses, strict=True):
        add(root, results, frozenset())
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
    places, ready = {x: i for i, x in enumerate(steps)}, defaultdict[Need, list[Node]](list)
    sorter = TopologicalSorter[Node]()
    for x in steps:
        sorter.add(x, *filter(places.__contains__, (*x.args, *(t for t, _ in needs[x].sides))))
    sorter.prepare()

    def finish(done: list[Node]) -> list[Node]:
        sorter.done(*done)
        for x in sorter.get_ready():
            ready[needs[x]].append(x)
        return done

    finish([])
    while ready:
        need = min(ready, key=lambda need: (len(need.sides), -(need.results % 2**64).bit_count()))
        run = []
        while need in ready:
            run += finish(ready.pop(need))
        yield need, sorted(run, key=places.__getitem__)


def _is_needed(vectors: Vectors, need: Need, values: dict[Node, Value]) -> Integer:
    sides = sorted(need.sides, key=lambda side: (side[0].order, side[1]))
    tests = (values[x] if holds else vectors.apply("not", values[x]) for x, holds in sides)
    rows = vectors.any(functools.reduce(functools.partial(vectors.apply, "and"), tests))
    return rows if need.results == ALWAYS else rows & is_wanted(vectors.code, need.results)
