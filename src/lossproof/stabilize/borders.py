"""Points just either side of each switch in a tree: where a form is stretched furthest."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lossproof.formula.reading import Formula
from lossproof.oracle.points import Point, admitted
from lossproof.program.arrays import nearest, reordered
from lossproof.program.evaluating import Evaluator, Wide
from lossproof.program.graph import Node
from lossproof.program.tree import Switch, Tree, switches

_PAIRS, _FEWEST_PAIRS = 24, 4  # for each switch: the fewer, the more switches there are
_ALL_PAIRS = 1200
_PARTS, _STEPS = 16, 13  # of the search over all floats: it ends some thousand from the border

Ranks = NDArray[np.int64]  # floats by their place in order: a row a symbol, a column a point


def border_points(trees: list[Tree], points: list[Point], formula: Formula) -> list[Point]:
    """Found on the way between two of `points`."""
    names = [s.name for s in formula.domains]
    ranks = reordered(np.array([[p[name] for p in points] for name in names]).view(np.int64))
    free = np.array([[not domain.is_discrete] for domain in formula.domains.values()])
    is_score = np.array([[s in formula.scores] for s in formula.domains])
    done: set[tuple] = set()
    tests = sum(x.condition.op == "less" for tree in trees for x in switches(tree))
    wanted = min(_PAIRS, max(_FEWEST_PAIRS, _ALL_PAIRS // (1 + tests)))

    def holds(condition: Node, at: Ranks) -> NDArray[np.bool_]:
        columns = dict(zip(names, reordered(at).view(float), strict=True))
        return np.broadcast_to(Evaluator(columns, Wide, formula.format)(condition), at.shape[1])

    def close_in(condition: Node, inside: Ranks, outside: Ranks) -> tuple[Ranks, Ranks]:
        pairs = np.arange(inside.shape[1])
        for _ in range(_STEPS):
            stride = outside // _PARTS - inside // _PARTS
            marks = np.dstack([*(inside + k * stride for k in range(_PARTS)), outside])
            within = holds(condition, marks.reshape(len(names), -1)).reshape(len(pairs), -1)
            first = np.argmin(within, axis=1)
            inside, outside = marks[:, pairs, first - 1], marks[:, pairs, first]
        return inside, outside

    def visit(tree: Tree, at: Ranks, path: tuple) -> Iterator[Ranks]:
        if not isinstance(tree, Switch):
            return
        side = holds(tree.condition, at)
        if tree.condition.op == "less" and (path, tree.condition) not in done:
            done.add((path, tree.condition))
            count = min(side.sum(), (~side).sum(), 4 * _PAIRS)
            inside, outside = at[:, side][:, :count], at[:, ~side][:, :count]
            moved = free & (is_score | (np.arange(count) % 2 == 1))
            outside = np.where(moved, outside, inside)  # in the scores alone, or in every symbol
            crossing = np.flatnonzero(~holds(tree.condition, outside))[:wanted]
            if len(crossing):
                yield from close_in(tree.condition, inside[:, crossing], outside[:, crossing])
        yield from visit(tree.then, at[:, side], (*path, tree.condition, True))
        yield from visit(tree.otherwise, at[:, ~side], (*path, tree.condition, False))

    ends = [ranks[:, :0], *(at for tree in trees for at in visit(tree, ranks, ()))]
    found = nearest(reordered(np.hstack(ends)).view(float), formula.format)
    return admitted(formula, dict(zip(names, found, strict=True)))
