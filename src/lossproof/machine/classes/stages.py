"""A graph over classes as loops over them, with the steps of whole rows in between."""

import itertools
import math
from collections.abc import Sequence

from lossproof.machine import regions
from lossproof.machine.classes.tiles import Step, Tile, Window
from lossproof.machine.economies import COSTLY, prepared
from lossproof.machine.spans import Spans
from lossproof.machine.spellings import Value, Vectors
from lossproof.program.nodes import Node, node, replaced, variable, walk, with_args

_INDEX = variable("#index", True, True)  # the number of each class
_STARTS = {"total": 0.0, "greatest": -math.inf, "at_label": -math.inf}  # of each reduction
_BUSIEST = 1  # the loop of the exponentials, during which memory has time to work


def without_labels(roots: Sequence[Node]) -> list[Node]:
    """With each step that picks out a row's class as a choice, made at every class."""
    done: dict[Node, Node] = {}
    for x in walk(roots):
        match x.op, [done[arg] for arg in x.args]:
            case "label", [y, _]:
                done[x] = node("equal", _INDEX, y)
            case "with_label", [others, label, entry]:
                done[x] = node("where", label, entry, _elsewhere(others, label))
            case _, args:
                done[x] = with_args(x, args)
    return [done[x] for x in roots]


def _elsewhere(x: Node, label: Node) -> Node:
    """x for the classes other than the label's, so that it shares a division with all classes'."""
    if x.op == "div" and x.args[0].op == "where" and x.args[0].args[0] is label:
        return node("div", x.args[0].args[2], x.args[1])
    return x


class Stages:
    """Writes `roots` for a tile.

    Loop s gives the reductions that rest on s others. What it has worked out at some cost stays in
    the tile for later loops; the rest is worked out again.
    """

    def __init__(self, tile: Tile, roots: Sequence[Node], spans: Spans) -> None:
        self._tile, self._spans, self._names = tile, spans, itertools.count()
        steps, level = list(walk(roots)), dict[Node, int]()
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
            ends = [*results, *(arg for x in reductions for arg in x.args)]
            inside = list(walk(ends, stop=lambda x: not x.classwise or x in costly))
            read = [*ends, *(arg for x in inside for arg in x.args)]
            self.kept |= dict.fromkeys([*results, *filter(costly.__contains__, read)])
            costly.update(results, (x for x in inside if x.op in COSTLY))
            self._rounds.append((rows, reductions, inside))

    def once(self, numbers: dict[Node, Value]) -> dict[Node, Value]:
        """What is the same for all rows."""
        return numbers | self._written(self._tile.rows, self._shared, numbers)

    def each_tile(self, known: dict[Node, Value], windows: dict[Node, Window]) -> dict[Node, Value]:
        """The values of whole rows. Those of classes are read from `windows`, or go there."""
        tile, known = self._tile, dict(known)
        filled = {x: window.slot for x, window in windows.items() if not x.args}
        for s, (rows, reductions, inside) in enumerate(self._rounds):
            known |= self._written(tile.rows, rows, known)
            kept = [x for x in inside if x in self.kept]
            stored = {x: windows[x].slot if x in windows else tile.slot() for x in kept}
            if not (reductions or stored):
                continue
            running = {x: _Reduction(tile, x) for x in reductions}
            given = {x: tile.for_classes(value) for x, value in known.items()}
            with tile.steps() as step:
                for window in windows.values() if s == _BUSIEST else ():
                    window.fetch_ahead(step)
                given |= {x: tile.vectors.load(slot.at(step.first)) for x, slot in filled.items()}
                ends = [*stored, *(arg for x in reductions for arg in x.args)]
                found = self._written(tile.vectors, ends, given | {_INDEX: step.each})
                for x, slot in stored.items():
                    tile.vectors.store(found[x], slot.at(step.first))
                for x, reduction in running.items():
                    reduction.take(step, *(found[arg] for arg in x.args))
            known |= {x: reduction.outcome() for x, reduction in running.items()}
            filled |= stored
        return known

    def _written(
        self, vectors: Vectors, roots: list[Node], known: dict[Node, Value]
    ) -> dict[Node, Value]:
        leaves = {x: variable(f"#{next(self._names)}", True) for x in known}
        steps = [*leaves, *walk(roots, stop=leaves.__contains__)]
        for x, twin in zip(steps, replaced(steps, leaves), strict=True):
            self._spans[twin] = self._spans[x]
        graphs = prepared(replaced(roots, leaves), self._spans)
        found = regions.write(vectors, graphs, {leaf: known[x] for x, leaf in leaves.items()})
        return dict(zip(roots, found, strict=True))


class _Reduction:
    """A sum keeps what its roundings lose, so it is within 7 roundings however long it is."""

    def __init__(self, tile: Tile, x: Node) -> None:
        self._tile, self._op, vectors = tile, "add" if x.op == "total" else "max", tile.vectors
        self._is_exact = x.op != "total" or x.args[0].op == "indicator"
        self._so_far, self._lost = (vectors.cell(vectors.constant(c)) for c in (_STARTS[x.op], 0))

    def take(self, step: Step, term: Value, label: Value | None = None) -> None:
        before, vectors, apply = self._so_far.get(), self._tile.vectors, self._tile.vectors.apply
        if self._op == "add" and self._tile.is_one_row:
            is_repeated = apply("less", step.each, vectors.whole(step.fresh))
            term = apply("where", is_repeated, vectors.constant(0), term)
        after = apply("where", label, term, before) if label else apply(self._op, before, term)
        self._so_far.set(after)
        if not self._is_exact:
            self._lost.update("fadd", apply("sub", term, apply("sub", after, before)))

    def outcome(self) -> Value:
        apply, found = self._tile.vectors.apply, self._so_far.get()
        if not self._is_exact:  # an infinite sum has lost NaN
            lost = self._lost.get()
            found = apply("where", apply("equal", lost, lost), apply("add", found, lost), found)
        return self._tile.for_rows(self._op, found)
