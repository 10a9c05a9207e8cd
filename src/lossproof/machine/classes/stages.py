"""A graph over classes as loops over them, with the steps of whole rows in between."""

import itertools
import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from lossproof.machine import regions
from lossproof.machine.classes.tiles import Slot, Step, Tile
from lossproof.machine.economies import COSTLY, prepared
from lossproof.machine.spans import Spans
from lossproof.machine.spellings import Value
from lossproof.program.nodes import Node, literal, node, replaced, variable, walk, with_args

_INDEX = variable("#index", True, True)  # the number of each class
_STARTS = {"total": 0.0, "greatest": -math.inf}  # of each reduction


def without_labels(roots: Sequence[Node]) -> list[Node]:
    """With each step that picks out a row's class as a choice, made at every class."""
    done: dict[Node, Node] = {}
    for x in walk(roots):
        match x.op, [done[arg] for arg in x.args]:
            case "label", [y, _]:
                done[x] = node("equal", _INDEX, y)
            case "with_label", [others, label, entry]:
                done[x] = node("where", label, entry, _elsewhere(others, label))
            case "at_label", [entries, label]:
                done[x] = node("greatest", node("where", label, entries, literal(-math.inf)))
            case _, args:
                done[x] = with_args(x, args)
    return [done[x] for x in roots]


def _elsewhere(x: Node, label: Node) -> Node:
    """x for the classes other than the label's, so that it shares a division with all classes'."""
    if x.op == "div" and x.args[0].op == "where" and x.args[0].args[0] is label:
        return node("div", x.args[0].args[2], x.args[1])
    return x


class Stages:
    """Writes `roots`, each for its `uses` among the wanted results.

    Loop s gives the reductions that rest on s others. What it has worked out at some cost stays in
    the tile for later loops; the rest is worked out again.
    """

    def __init__(self, roots: Sequence[Node], uses: Sequence[int], spans: Spans) -> None:
        self._spans, self._names = spans, itertools.count()
        steps = list(walk(roots))
        self._uses = {x: need.results for x, need in regions.needs_of(steps, roots, uses).items()}
        level: dict[Node, int] = {}
        for x in steps:
            level[x] = max((level[arg] for arg in x.args), default=0) + (x.op in _STARTS)

        def stage(x: Node) -> tuple[bool, bool, int]:
            return x.rowwise, x.classwise, level[x]

        passed = [*roots, *(arg for x in steps for arg in x.args if stage(arg) != stage(x))]
        passed = [x for x in dict.fromkeys(passed) if x.args and x.op not in _STARTS]
        self._shared = [x for x in passed if not x.rowwise]
        self._rounds: list[tuple[list[Node], list[Node], list[Node]]] = []
        self.kept: dict[Node, None] = {}
        costly: set[Node] = set()
        for s in range(max(level.values()) + 1):
            rows = [x for x in passed if stage(x) == (True, False, s)]
            reductions = [x for x in steps if x.op in _STARTS and level[x] == s + 1]
            results = [x for x in dict.fromkeys(roots) if stage(x) == (True, True, s)]
            ends = [*results, *(x.args[0] for x in reductions)]
            inside = list(walk(ends, stop=lambda x: not x.classwise or x in costly))
            read = [*ends, *(arg for x in inside for arg in x.args)]
            self.kept |= dict.fromkeys([*results, *filter(costly.__contains__, read)])
            costly.update(results, (x for x in inside if x.op in COSTLY))
            self._rounds.append((rows, reductions, inside))

    def once(self, tile: Tile, numbers: dict[Node, Value]) -> dict[Node, Value]:
        """What is the same for all rows."""
        return numbers | self._written(tile, self._shared, numbers)

    def each_tile(
        self, tile: Tile, known: dict[Node, Value], slots: dict[Node, Slot]
    ) -> dict[Node, Value]:
        """The values of whole rows. Those of classes are read from `slots`, or go there."""
        known, filled = dict(known), {x: i for x, i in slots.items() if x.classwise and not x.args}
        for rows, reductions, inside in self._rounds:
            known |= self._written(tile, rows, known)
            stored = {x: slots[x] for x in inside if x in self.kept}
            known |= self._loop(tile, reductions, stored, known, filled)
            filled |= stored
        return known

    def _loop(
        self,
        tile: Tile,
        reductions: list[Node],
        stored: dict[Node, Slot],
        known: dict[Node, Value],
        filled: dict[Node, Slot],
    ) -> dict[Node, Value]:
        if not (reductions or stored):
            return {}
        code, ends = tile.code, [*stored, *(x.args[0] for x in reductions)]
        running = {x: _Reduction(tile, x) for x in reductions}
        uses = [self._uses[x] for x in (*stored, *reductions)]

        def when_wanted(x: Node) -> AbstractContextManager:
            is_always = self._uses[x] == regions.union(uses)
            return nullcontext() if is_always else code.when(regions.is_wanted(code, self._uses[x]))

        with code.when(regions.is_wanted(code, regions.union(uses))), tile.classes() as step:
            entries = {x: tile.vectors.load(slot.at(step.first)) for x, slot in filled.items()}
            found = self._written(tile, ends, known | entries | {_INDEX: step.each}, uses)
            for x, slot in stored.items():
                with when_wanted(x):
                    store = tile.store if x.op == "copy" else tile.vectors.store
                    store(found[x], slot.at(step.first))
            for x, reduction in running.items():
                with when_wanted(x):
                    reduction.take(found[x.args[0]], step)
        return {x: reduction.outcome() for x, reduction in running.items()}

    def _written(
        self, tile: Tile, roots: list[Node], known: dict[Node, Value], uses: Iterable[int] = ()
    ) -> dict[Node, Value]:
        leaves = {x: variable(f"#{next(self._names)}", True) for x in known}
        steps = [*leaves, *walk(roots, stop=leaves.__contains__)]
        for x, twin in zip(steps, replaced(steps, leaves), strict=True):
            self._spans[twin] = self._spans[x]
        graphs = prepared(replaced(roots, leaves), self._spans)
        given = {leaf: known[x] for x, leaf in leaves.items()}
        found = regions.write(
            tile.vectors, graphs, given, [*uses] or [self._uses[x] for x in roots]
        )
        return dict(zip(roots, found, strict=True))


class _Reduction:
    """A sum keeps what its roundings lose, so it is within 7 roundings however long it is."""

    def __init__(self, tile: Tile, x: Node) -> None:
        self._tile, self._op, vectors = tile, "max" if x.op == "greatest" else "add", tile.vectors
        self._is_exact = x.op == "greatest" or x.args[0].op == "indicator"
        self._so_far, self._lost = (vectors.cell(vectors.constant(c)) for c in (_STARTS[x.op], 0))

    def take(self, term: Value, step: Step) -> None:
        before, vectors, apply = self._so_far.get(), self._tile.vectors, self._tile.vectors.apply
        if self._op == "add":
            once = vectors.cell(Value(vectors.converted(term, "number")))
            with vectors.code.when(step.first < step.fresh):
                is_repeated = apply("less", step.each, self._tile.number(step.fresh))
                once.set(apply("where", is_repeated, vectors.constant(0), term))
            term = once.get()
        self._so_far.set(after := apply(self._op, before, term))
        if not self._is_exact:
            self._lost.update("fadd", apply("sub", term, apply("sub", after, before)))

    def outcome(self) -> Value:
        tile, apply, so_far = self._tile, self._tile.vectors.apply, self._so_far
        if not self._is_exact:  # an infinite sum has lost NaN
            rough, lost = so_far.get(), self._lost.get()
            so_far.set(apply("where", apply("equal", lost, lost), apply("add", rough, lost), rough))
        with tile.code.when(tile.is_one_row):
            so_far.set(tile.vectors.across(self._op, so_far.get()))
        return so_far.get()
