"""Forms and regions for one smooth piece: rewrite where the sample shows a need, then choose."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from lossproof import effort
from lossproof.formats import Format
from lossproof.formula.parse import symbol
from lossproof.formula.signature import Index
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.merge import merge
from lossproof.program.shortening import shortened
from lossproof.program.tree import Tree
from lossproof.runtime import Array
from lossproof.stabilize.candidates import Candidates, Offer, Variables
from lossproof.stabilize.estimate import Judge
from lossproof.stabilize.regions import COMFORTABLE, NEAR_MISS, Grower, conditions_on, penalty
from lossproof.stabilize.snapping import snapped

_GUIDES = 36  # points at which forms are made, at most
_MOST_WORK = 120_000  # terms handled in making them
_FEATURES = 48  # the cheapest, on which regions may be drawn: each gives 32 conditions
_RECHOICES = 3  # of the regions, each after more forms
_OFF_CENTRE, _FAR = 2, 300  # scores at which the first forms are made, and the asymptotic ones
_ZERO_IS_WILD = 2000  # beyond any sum of two exponents: a form made at 0 seldom serves elsewhere
_URGENCIES = [1.0, NEAR_MISS, 3, 1e3]  # scores; from the third on, a miss is grave
_KEPT_FOR_GRAVE = 3  # lesser misses get one part in this many of the effort
_NEEDS_WIDE = 1 / 32  # the penalty for a form that needs wide numbers: one operation's price
_LARGEST_FORM, _DEEPEST_FORM = 1200, 250  # operations: past them, code is neither fast nor readable


@dataclass(frozen=True)
class Sample:
    """Points, with the truth and the tolerance there: a row for each derivative."""

    columns: dict[str, Array]
    truth: Array
    tolerance: Array
    beside_root: NDArray[np.bool_]  # which points are beside a multiple root
    format: Format


def _is_manageable(form: Node) -> bool:
    _, depth, _ = form.order
    return depth < _DEEPEST_FORM and graph.cost(form) < _LARGEST_FORM


class FormSearch:
    """Keeps its forms from one call of `trees` to the next, as the sample grows."""

    def __init__(self, expr: sp.Expr, variables: Variables, indices: Sequence[Index]) -> None:
        self.candidates = Candidates(expr, indices, variables)
        self.score_nodes = list(variables.nodes.values())
        self.one_variable = len(variables.rewrite(expr).free_symbols) <= 1
        self.scores: list[dict[Node, Array]] = [{} for _ in indices]
        self.features: dict[Node, None] = {}
        self.guides: list[int] = []

    def trees(self, sample: Sample) -> list[Tree]:
        self.sample, self.judge = sample, Judge(sample.columns, sample.format)
        beside_root = {name: x[sample.beside_root] for name, x in sample.columns.items()}
        self.roots = Judge(beside_root, sample.format)
        inputs = np.array(list(sample.columns.values()))
        self.wildness = np.abs(np.frexp(inputs)[1]).sum(axis=0) + _ZERO_IS_WILD * (inputs == 0).any(
            axis=0
        )
        if not self.features:
            self._start()
        else:
            self.scores = [
                {x: self._score(k, x) for x in forms} for k, forms in enumerate(self.scores)
            ]
        while self._rewrite_for(self._best_scores()):
            pass
        trees, excess = self._choose()
        for _ in range(_RECHOICES):  # each point has a good form, but no simple region has them all
            if not self._rewrite_for(excess, exhaustive=True):
                break
            trees, excess = self._choose()
        return trees

    def _start(self) -> None:
        """The formula as written, and forms made on each side of zero."""
        self._accept(self.candidates.as_written())
        x, size = self.score_nodes[0], graph.call("abs", self.score_nodes[0])
        for side in (1, -1):
            if len(rows := np.flatnonzero(side * self.judge.floats(x) > _OFF_CENTRE)):
                for offer in itertools.islice(self._offers(self._tamest(rows)), 2):
                    self._accept(offer)
                    changes = {x: size if side > 0 else graph.neg(size)}  # in case it is even
                    self._accept(
                        Offer([f and graph.substitute(f, changes) for f in offer.forms], [])
                    )

            if self.one_variable and len(
                rows := np.flatnonzero(side * self.judge.floats(x) > _FAR)
            ):
                self._accept(self.candidates.asymptotic(self._point(self._tamest(rows))))

    def _point(self, row: int) -> dict[sp.Symbol, float]:
        return {symbol(name): x[row] for name, x in self.sample.columns.items()}

    def _tamest(self, rows: np.ndarray) -> int:
        return int(rows[np.argmin(self.wildness[rows])])

    def _offers(
        self, row: int, budget: int = _MOST_WORK, exhaustive: bool = True
    ) -> Iterator[Offer]:
        """Until each derivative has a good form at `row`, or else all that there are."""

        def is_unserved(order: int) -> bool:
            return all(score[row] > COMFORTABLE for score in self.scores[order].values())

        def wanted(order: int) -> bool:
            return self.candidates.work < budget and (exhaustive or is_unserved(order))

        for offer in self.candidates.near(self._point(row), wanted):
            yield offer
            if effort.is_half_spent():
                return
            if not (exhaustive or any(map(is_unserved, range(len(self.scores))))):
                return

    def _score(self, order: int, form: Node) -> Array:
        return self.judge.score(form, self.sample.truth[order], self.sample.tolerance[order])

    def _accept(self, offer: Offer) -> None:
        for order, form in enumerate(offer.forms):
            form = form and shortened(form, self.sample.format)
            if form and form not in self.scores[order] and _is_manageable(form):
                form = snapped(form, self.roots) if self.roots.count else form
                self.scores[order][form] = self._score(order, form)
        self.features |= dict.fromkeys(x for x in offer.features if graph.number(x) is None)

    def _best_scores(self) -> Array:
        """For each point, the score of the derivative that is served worst."""
        nothing = np.full(self.judge.count, np.inf)
        return np.max([np.min([nothing, *forms.values()], axis=0) for forms in self.scores], axis=0)

    def _rewrite_for(self, need: Array, exhaustive: bool = False) -> bool:
        """Make forms for the tamest of the points in greatest need. False if there is none left."""
        urgency = np.searchsorted(_URGENCIES, need)
        urgency[self.guides] = 0
        is_grave = urgency.max() >= 3
        guides, budget = (
            limit if is_grave else limit // _KEPT_FOR_GRAVE for limit in (_GUIDES, _MOST_WORK)
        )
        if len(self.guides) >= guides or not urgency.any() or effort.is_half_spent():
            return False
        if urgency.max() == 1 and sum(self._best_scores()[self.guides] > 1) >= 2:
            return False  # near misses, of a kind that rewriting has not helped
        self.guides.append(row := self._tamest(np.flatnonzero(urgency == urgency.max())))
        for offer in self._offers(row, budget, exhaustive):
            self._accept(offer)
        return True

    def _choose(self) -> tuple[list[Tree], Array]:
        cheapest = sorted(self.features, key=graph.cost)[:_FEATURES]
        usual = ~self.sample.beside_root
        features = [
            x for x in cheapest if x in self.score_nodes or not self.judge.is_noisy(x, usual)
        ]
        if self.one_variable:
            features = [x for x in features if not np.isnan(self.judge.plain(x)).any()]
        conditions = conditions_on(features)
        trees: list[Tree] = []
        shared: list[Node] = []
        worst = np.zeros(self.judge.count)
        for scores, tolerance in zip(self.scores, self.sample.tolerance, strict=True):
            scores = scores or {graph.ZERO: np.full(self.judge.count, np.inf)}
            penalties = np.array([penalty(score) for score in scores.values()]).T
            if self.one_variable:  # prefer forms that never need wide numbers
                wide = np.array([self.judge.leaves_format(x, tolerance) for x in scores])
                penalties += _NEEDS_WIDE * wide.T
            tree, excess = Grower(self.judge, list(scores), penalties, conditions, shared).grow()
            trees.append(tree)
            shared.append(merge(tree, shared))
            worst = np.maximum(worst, excess)
        return trees, worst
