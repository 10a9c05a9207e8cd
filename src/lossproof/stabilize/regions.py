"""Which form to use where: a small decision tree, grown on the sample points."""

import itertools
from collections.abc import Iterable

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from lossproof import effort
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.merge import merge
from lossproof.program.tree import Switch, Tree, regions, switches
from lossproof.runtime import Array
from lossproof.stabilize.estimate import Judge

# Powers of two, which are exact, in the order of how often a form changes near them.
_THRESHOLDS = [sp.Rational(2) ** k for k in (0, -1, 1, -2, 2, -3, 3, 5, 6, 12)]
_MAX_DEPTH = 7  # of a tree: a deeper one fits the sample, not the function
_MOST_SPLITS = 40  # tried for one tree, after which it grows greedily
_MERGE_COST = 2  # steps, for each operation and region
_TESTS_A_STEP = 40  # of one condition at one point, in ranking the splits
_PRICE = 1 / 32  # of one operation, against the penalties below
_SWITCH = 6 * _PRICE  # beyond its operations: each region is one more thing to read and to trust
_RIVALS = 3  # trees kept for each region, since the cheapest alone may share least with its sibling
_MANY_FORMS = 30  # past which one cheaper rival is enough to drop a form, to keep the search short
_WIDTH = 3  # splits tried at the root, and one fewer at each level below
_OUT_OF_REACH = 300 * _PRICE  # a penalty that no saving in operations makes up for
_SHORTLIST = 4 * _RIVALS  # trees priced exactly, which needs a merge each
_ALIKE = 3  # tests whose costs differ by less keep their natural order

# A score is a share of the allowed error. Under 1 a step only breaks ties; over it, a step
# outweighs the operations of a whole region.
COMFORTABLE, NEAR_MISS = 0.8, 1.3
_SCORES = [0.5, COMFORTABLE, 1, NEAR_MISS, 2.5, 400]
_PENALTIES = np.array([0, 1 / 4096, 1 / 256, 1 / 2, 8, 64, 1024])

Rows = NDArray[np.intp]
Option = tuple[float, Tree]  # a tree and its summed penalty


def penalty(score: Array) -> Array:
    """Steps, so that sums are exact and ties fall the same way on every machine."""
    return _PENALTIES[np.searchsorted(_SCORES, score)]


def conditions_on(features: Iterable[Node]) -> list[Node]:
    """Tests of each feature's sign and size, the most natural first."""
    features = list(dict.fromkeys(graph.unsigned(x)[1] for x in features))
    found = [graph.less(x, graph.ZERO) for x in features]
    for threshold in map(graph.const, _THRESHOLDS):
        for x in features:
            found += [graph.less(x, threshold), graph.less(x, graph.neg(threshold))]
            found.append(graph.less(graph.call("abs", x), threshold))
    return found + [graph.node("equal", x, graph.ZERO) for x in features]


class Grower:
    """Grows trees for one derivative. `penalties` has a row a point and a column a form."""

    def __init__(
        self,
        judge: Judge,
        forms: list[Node],
        penalties: Array,
        conditions: list[Node],
        shared: list[Node],
    ) -> None:
        self.judge, self.forms, self.shared = judge, forms, shared
        self.excess = penalties - penalties.min(axis=1, keepdims=True)
        self._splits = 0
        self._prices: dict[Tree, float] = {}
        self.prices = np.array([self._price(form) for form in forms])
        self._drop_outclassed()
        distinct: dict[bytes, Node] = {}
        for condition in sorted(conditions, key=lambda c: graph.cost(c) // _ALIKE):
            distinct.setdefault(self.judge.holds(condition).tobytes(), condition)
        self.conditions = list(distinct.values())
        self.masks = np.array([self.judge.holds(c) for c in self.conditions])
        self.is_sign = np.array(
            [c.op == "less" and c.args[1] is graph.ZERO for c in self.conditions]
        )
        self.test_prices = (
            np.array([graph.cost(c) for c in self.conditions]) / 2 - self.is_sign
        ) * _PRICE

    def grow(self) -> tuple[Tree, Array]:
        """The tree, and by how much each point is served worse than its best form would."""
        (_, tree), *_ = self._grow(np.arange(self.judge.count), 0)
        excess = np.zeros(self.judge.count)
        for path, form in regions(tree):
            inside = np.all(
                [self.judge.holds(c) == holds for c, holds in path] or [excess >= 0], axis=0
            )
            excess[inside] = self.excess[inside, self.forms.index(form)]
        return tree, excess

    def _drop_outclassed(self) -> None:
        """Forget each form that several cheaper ones match or beat at every point."""
        kept: list[int] = []
        for i in np.argsort(self.prices, kind="stable"):
            rivals = (self.excess[:, kept] <= self.excess[:, [i]]).all(axis=0)
            if rivals.sum() < (_RIVALS if len(self.forms) < _MANY_FORMS else 1):
                kept.append(int(i))
        self.forms = [self.forms[i] for i in kept]
        self.excess, self.prices = self.excess[:, kept], self.prices[kept]

    def _price(self, tree: Tree) -> float:
        """Work that the earlier derivatives already do counts half."""
        if tree not in self._prices:
            merged = merge(tree, self.shared)
            added = graph.cost(merged, *self.shared) - graph.cost(*self.shared)
            count = sum(1 for _ in switches(tree))
            effort.spend(int(_MERGE_COST * (1 + count) * graph.cost(merged)))
            self._prices[tree] = (graph.cost(merged) + added) / 2 * _PRICE + count * _SWITCH
        return self._prices[tree]

    def _grow(self, rows: Rows, depth: int) -> list[Option]:
        totals = self.excess[rows].sum(axis=0)
        ranked = np.argsort(totals + self.prices, kind="stable")[:_RIVALS]
        options: list[Option] = [(totals[i], self.forms[i]) for i in ranked]
        if totals[ranked[0]] > _SWITCH and depth < _MAX_DEPTH:
            reason = self._reason(rows, ranked[0])
            for index in self._promising(rows, totals, width=max(1, _WIDTH - depth)):
                if self._splits > _MOST_SPLITS and len(options) > len(ranked):
                    break
                self._splits += 1
                mask = self.masks[index, rows]
                sides = (self._grow(rows[side], depth + 1) for side in (mask, ~mask))
                for (a, then), (b, otherwise) in itertools.product(*sides):
                    options.append((a + b, Switch(self.conditions[index], then, otherwise, reason)))
        least = min(loss for loss, _ in options)
        close = [option for option in options if option[0] <= least + _OUT_OF_REACH]
        close.sort(key=lambda option: option[0] + self._rough_price(option[1]))
        best = sorted(close[:_SHORTLIST], key=lambda option: option[0] + self._price(option[1]))
        return best[: _RIVALS if len(close) <= _RIVALS else 2]

    def _rough_price(self, tree: Tree) -> float:
        return sum(self._price(form) + _SWITCH for _, form in regions(tree))

    def _promising(self, rows: Rows, totals: Array, width: int) -> list[int]:
        masks = self.masks[:, rows]
        effort.spend(masks.size // _TESTS_A_STEP)
        telling = rows[self.excess[rows].any(axis=1)]
        inside = self.masks[:, telling].astype(float) @ self.excess[telling]
        merit = (inside + self.prices).min(axis=1) + (totals - inside + self.prices).min(axis=1)
        merit += self.test_prices
        merit[masks.all(axis=1) | ~masks.any(axis=1)] = np.inf
        limit = np.inf if width > 1 else (totals + 2 * self.prices).min()
        ranked = [int(i) for i in np.argsort(merit, kind="stable") if merit[i] < limit]
        signs = [i for i in ranked if self.is_sign[i]]
        return list(dict.fromkeys(signs[: width > 1] + ranked[:width]))

    def _reason(self, rows: Rows, index: int) -> str:
        """What would go wrong if the best single form served both sides."""
        worst = rows[np.argmax(self.excess[rows, index])]
        if self.judge.overflows(self.forms[index])[worst]:
            return "one form for both sides would overflow"
        return "one form for both sides would lose digits"
