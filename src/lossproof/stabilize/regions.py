"""Which form to use where: a small decision tree, grown on the sample points."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from lossproof import effort
from lossproof.program import graph
from lossproof.program.arrays import Array
from lossproof.program.graph import Node
from lossproof.program.merge import merge
from lossproof.program.tree import Switch, Tree, regions, switches
from lossproof.stabilize.estimate import Judge
from lossproof.stabilize.splits import Rows, Splits

_MAX_DEPTH = 7  # of a tree: a deeper one fits the sample, not the function
_MOST_SPLITS = 40  # tried for one tree, after which it grows greedily
_MERGE_COST = 2  # steps, for each operation and region
_PRICE = 1 / 32  # of one operation, against the penalties below
_SWITCH = 6 * _PRICE  # beyond its operations: each region is one more thing to read and to trust
_RIVALS = 3  # trees kept for each region, since the cheapest alone may share least with its sibling
_MANY_FORMS = 30  # past which one cheaper rival is enough to drop a form, to keep the search short
_WIDTH = 3  # splits tried at the root, and one fewer at each level below
_OUT_OF_REACH = 300 * _PRICE  # a penalty that no saving in operations makes up for
_SHORTLIST = 4 * _RIVALS  # trees priced exactly, which needs a merge each

# A score is a share of the allowed error. Under 1 a step only breaks ties; over it, a step
# outweighs the operations of a whole region.
COMFORTABLE, NEAR_MISS = 0.8, 1.3
_SCORES = [0.5, COMFORTABLE, 1, NEAR_MISS, 2.5, 400]
_PENALTIES = np.array([0, 1 / 4096, 1 / 256, 1 / 2, 8, 64, 1024])

Option = tuple[float, Tree]  # a tree and its summed penalty


def penalty(score: Array) -> Array:
    """Steps, so that sums are exact and ties fall the same way on every machine."""
    return _PENALTIES[np.searchsorted(_SCORES, score)]


class Grower:
    """Grows trees for one derivative. `penalties` has a row a point and a column a form."""

    def __init__(
        self,
        judge: Judge,
        forms: list[Node],
        penalties: Array,
        splits: Splits,
        shared: list[Node],
    ) -> None:
        self.judge, self.forms, self.splits, self.shared = judge, forms, splits, shared
        self.excess = penalties - penalties.min(axis=1, keepdims=True)
        self._tried = 0
        self._prices: dict[Tree, float] = {}
        self.prices = np.array([self._price(form) for form in forms])
        self._drop_outclassed()
        self._table = np.c_[self.excess, np.ones(judge.count)]  # so that its sums count the points

    def grow(self) -> tuple[Tree, Array]:
        """The tree, and by how much each point is served worse than its best form would."""
        rows = np.arange(self.judge.count)
        (_, tree), *_ = self._grow(rows, lambda: self.splits.sums(self._table, rows), 0)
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

    def _grow(self, rows: Rows, sums: Callable[[], Array], depth: int) -> list[Option]:
        totals = self.excess[rows].sum(axis=0)
        ranked = np.argsort(totals + self.prices, kind="stable")[:_RIVALS]
        options: list[Option] = [(totals[i], self.forms[i]) for i in ranked]
        if totals[ranked[0]] > _SWITCH and depth < _MAX_DEPTH:
            reason, passing = self._reason(rows, ranked[0]), sums()
            for index in self._promising(len(rows), passing, totals, max(1, _WIDTH - depth)):
                if self._tried > _MOST_SPLITS and len(options) > len(ranked):
                    break
                self._tried += 1
                sides = (self._grow(*side, depth + 1) for side in self._sides(rows, passing, index))
                for (a, then), (b, otherwise) in itertools.product(*sides):
                    switch = Switch(self.splits.conditions[index], then, otherwise, reason)
                    options.append((a + b, switch))
        least = min(loss for loss, _ in options)
        close = [option for option in options if option[0] <= least + _OUT_OF_REACH]
        close.sort(key=lambda option: option[0] + self._rough_price(option[1]))
        best = sorted(close[:_SHORTLIST], key=lambda option: option[0] + self._price(option[1]))
        return best[: _RIVALS if len(close) <= _RIVALS else 2]

    def _rough_price(self, tree: Tree) -> float:
        return sum(self._price(form) + _SWITCH for _, form in regions(tree))

    def _sides(
        self, rows: Rows, passing: Array, index: int
    ) -> Iterator[tuple[Rows, Callable[[], Array]]]:
        """The sums of the larger side are what those of the smaller leave."""
        mask = self.splits.masks[index, rows]
        smaller = min(sides := (rows[mask], rows[~mask]), key=len)
        own = functools.cache(lambda: self.splits.sums(self._table, smaller))
        return ((side, own if side is smaller else lambda: passing - own()) for side in sides)

    def _promising(self, count: int, passing: Array, totals: Array, width: int) -> list[int]:
        inside, splits = passing[:, :-1], self.splits
        merit = (inside + self.prices).min(axis=1) + (totals - inside + self.prices).min(axis=1)
        merit += (splits.costs / 2 - splits.is_sign) * _PRICE
        merit[(passing[:, -1] == 0) | (passing[:, -1] == count)] = np.inf
        limit = np.inf if width > 1 else (totals + 2 * self.prices).min()
        ranked = np.argsort(merit, kind="stable")[: np.sum(merit < limit)]
        signs = ranked[splits.is_sign[ranked]]
        return list(dict.fromkeys([*signs[: width > 1].tolist(), *ranked[:width].tolist()]))

    def _reason(self, rows: Rows, index: int) -> str:
        """What would go wrong if the best single form served both sides."""
        worst = rows[np.argmax(self.excess[rows, index])]
        if self.judge.overflows(self.forms[index])[worst]:
            return "one form for both sides would overflow"
        return "one form for both sides would lose digits"
