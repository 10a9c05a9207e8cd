"""The tests that may part the sample, and sums over the points that pass each."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from lossproof import effort
from lossproof.program import graph
from lossproof.program.arrays import Array
from lossproof.program.graph import Node
from lossproof.stabilize.estimate import Judge

# Powers of two, which are exact, in the order of how often a form changes near them.
_THRESHOLDS = [sp.Rational(2) ** k for k in (0, -1, 1, -2, 2, -3, 3, 5, 6, 12)]
_ALIKE = 3  # tests whose costs differ by less keep their natural order
_SUMS_A_STEP = 40  # of one feature, at one point and for one form

Rows = NDArray[np.intp]


def conditions_on(features: Iterable[Node]) -> list[Node]:
    """Tests of each feature's sign and size, the most natural first."""
    features = list(dict.fromkeys(graph.unsigned(x)[1] for x in features))
    found = [graph.less(x, graph.ZERO) for x in features]
    for threshold in map(graph.const, _THRESHOLDS):
        for x in features:
            found += [graph.less(x, threshold), graph.less(x, graph.neg(threshold))]
            found.append(graph.less(graph.call("abs", x), threshold))
    return found + [graph.node("equal", x, graph.ZERO) for x in features]


class Splits:
    """The tests of one feature part the points into a few cells, so sums are taken by cell."""

    def __init__(self, judge: Judge, conditions: list[Node]) -> None:
        distinct: dict[bytes, Node] = {}
        for condition in sorted(conditions, key=lambda c: graph.cost(c) // _ALIKE):
            distinct.setdefault(np.packbits(judge.holds(condition)).tobytes(), condition)
        self.conditions = list(distinct.values())
        self.masks = np.array([judge.holds(c) for c in self.conditions])
        self.costs = np.array([graph.cost(c) for c in self.conditions])
        self.is_sign = np.array(
            [c.op == "less" and c.args[1] is graph.ZERO for c in distinct.values()]
        )
        groups = defaultdict(list)
        for i, condition in enumerate(self.conditions):
            groups[graph.call("abs", condition.args[0])].append(i)
        width = 1 + max(map(len, groups.values()))  # each test is an interval, so it cuts twice
        self._members = np.zeros((len(groups), width, 2 * width))
        self._cells = np.empty((judge.count, len(groups)), np.intp)
        self._places = np.empty(len(self.conditions), np.intp)
        for g, group in enumerate(groups.values()):
            codes = (1 << np.arange(len(group))) @ self.masks[group]
            _, first, cells = np.unique(codes, return_index=True, return_inverse=True)
            self._members[g, : len(group), : len(first)] = self.masks[group][:, first]
            self._cells[:, g] = 2 * width * g + cells
            self._places[group] = width * g + np.arange(len(group))

    def sums(self, table: Array, rows: Rows) -> Array:
        """For each test, the sum of those `rows` of `table` at which it holds."""
        (groups, _, cells), columns = self._members.shape, table.shape[1]
        part = table[rows]
        row, column = np.nonzero(part)
        effort.spend(len(row) * groups // _SUMS_A_STEP)
        places = self._cells[rows[row]] * columns + column[:, None]
        weights = np.repeat(part[row, column], groups)
        by_cell = np.bincount(places.ravel(), weights, groups * cells * columns)
        return (self._members @ by_cell.reshape(groups, cells, -1)).reshape(-1, columns)[
            self._places
        ]
