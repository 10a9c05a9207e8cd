"""Forms and regions for one smooth piece: rewrite where the sample shows a need, then choose."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import sympy as sp

from lossproof import effort
from lossproof.formats import Format
from lossproof.formula.parse import symbol
from lossproof.formula.signature import Index
from lossproof.program import graph
from lossproof.program.arrays import Array, Mask
from lossproof.program.graph import Node
from lossproof.program.merge import merge, negated
from lossproof.program.respelling import Spellings
from lossproof.program.shortening import shortened
from lossproof.program.tree import Tree, regions
from lossproof.stabilize.cancellation import covering, least_cancelling
from lossproof.stabilize.candidates import PLAIN_OFFERS, Candidates
from lossproof.stabilize.compensating import compensated, is_corrected
from lossproof.stabilize.estimate import Judge
from lossproof.stabilize.regions import COMFORTABLE, NEAR_MISS, Grower, penalty
from lossproof.stabilize.sample import Sample
from lossproof.stabilize.snapping import nudged, snapped
from lossproof.stabilize.splits import Splits, conditions_on
from lossproof.stabilize.variables import Offer, Variables

_GUIDES = 36  # points at which forms are made, at most
_IN_VAIN = 2  # guides that gave no good form, after which others of their kind are given up
_MOST_WORK = 120_000  # terms handled in making them
_WORK_A_GUIDE = 24_000
_FEATURES = 48  # the cheapest, on which regions may be drawn: each gives 32 conditions
_RECHOICES = 3  # of the regions, each after more forms
_OFF_CENTRE, _FAR = 2, 300  # scores at which the first forms are made, and the asymptotic ones
_ZERO_IS_WILD = 2000  # beyond any sum of two exponents: a form made at 0 seldom serves elsewhere
_URGENCIES, _GRAVE = [1.0, NEAR_MISS, 3, 8, 1e3], 4  # scores, and how many a grave miss exceeds
_WRONG = 16  # times the tolerance: no range is narrowed for less, until verification has spoken
_KEPT_FOR_GRAVE = 3  # lesser misses get one part in this many of the effort
_NEEDS_WIDE = 1 / 32  # the penalty for a form that needs wide numbers: one operation's price
_SLOW = 2  # the same at everyday inputs, where it would send all rows the wide way
_LARGEST_FORM, _DEEPEST_FORM = 2400, 250  # operations: past them, code is neither fast nor readable
_CORRECTABLE = 1e12  # a score: a form that is further off has more wrong with it than rounding
_MOST_REGIONS = 10  # a tree of several inputs with more has fitted the sample, not the function
_GRAVE_EXCESS = 32  # a penalty: that of a miss by several times the bound
_AS_A_PATCH = 1 / 64  # the penalty at each point, for a form that is to be used in few places
_CORRECTED = 2  # forms of one result, at one point

_NOT_A_NUMBER = graph.call("sqrt", graph.const(-1))


def _has_correction(form: Node) -> bool:
    return any(map(is_corrected, graph.walk([form])))


def _is_manageable(form: Node) -> bool:
    _, depth, _ = form.order
    return depth < _DEEPEST_FORM and graph.cost(form) < _LARGEST_FORM


class FormSearch:
    """Keeps its forms and trees as the sample grows, and mends only the results that miss."""

    def __init__(
        self,
        expr: sp.Expr,
        variables: Variables,
        indices: Sequence[Index],
        format: Format,
        wanted: Collection[int],
    ) -> None:
        self.format, self.score_nodes = format, list(variables.nodes.values())
        self.one_variable = len(variables.rewrite(expr).free_symbols) <= 1
        derivatives = variables.derivatives(expr, indices)
        self.results = [x if k in wanted else sp.S.Zero for k, x in enumerate(derivatives)]
        distinct: dict[sp.Expr, int] = {}  # of several scores, many are 0 or another's opposite
        for order, result in enumerate(self.results):
            if (result != 0 or order == min(wanted)) and -result not in distinct:
                distinct.setdefault(result, order)
        self.distinct, self.orders = list(distinct), list(distinct.values())
        indices = [indices[k] for k in self.orders]
        self.candidates = Candidates(expr, indices, variables, format)
        self.forms: list[dict[Node, None]] = [{} for _ in distinct]
        self.features: dict[Node, None] = {}
        self.spellings = Spellings()
        self.trusted: set[Node] = set()  # made to hold everywhere, so that others only patch them
        self.chosen: dict[int, Tree] = {}
        self.sound: set[int] = set()  # the results whose trees served every point
        self.refuted: set[int] = set()  # the results whose trees failed in verification
        self.scores: dict[int, dict[Node, Array]] = {}  # of the results that have no tree yet
        self.sample: Sample
        self.guides, self.in_vain = 0, Counter[str]()
        self.has_lessons = False
        self.is_hasty = self.may_give_up = False  # as the planner is

    @property
    def is_sampled(self) -> bool:
        return hasattr(self, "sample")

    def add(self, sample: Sample, is_lesson: bool = False) -> None:
        """More points. A tree that does not serve them is given up."""
        judge = Judge(sample.columns(), self.format)
        self.has_lessons |= is_lesson
        for k, tree in list(self.chosen.items()):
            is_slow = sample.is_everyday & judge.by_region(tree, judge.is_spoiled)
            worst = judge.by_region(tree, self._scorer(judge, sample, k)).max()
            if is_slow.any() or worst > 1:
                del self.chosen[k]
            if is_lesson and worst > _WRONG:
                self.refuted.add(k)
        self.sample, self.scores = self.sample + sample if self.is_sampled else sample, {}

    def keep(self, rows: Mask) -> None:
        """Fewer points. A tree that had to compromise is given up."""
        self.sample, self.scores = self.sample[rows], {}
        self.chosen = {k: x for k, x in self.chosen.items() if rows.any() and k in self.sound}
        self.in_vain["unusual"] //= 2
        if not rows.any():
            del self.sample

    def trees(self) -> list[Tree]:
        """For every result. Without points, which as a rule means never, each is as written."""
        found = [self.chosen[k] for k in sorted(self.chosen)] or [
            form or _NOT_A_NUMBER for form in self.candidates.as_written().forms
        ]
        trees = dict(zip(self.distinct, found, strict=True)) | {sp.S.Zero: graph.ZERO}
        return [trees.get(result) or negated(trees[-result]) for result in self.results]

    def explore(self) -> Mask:
        """Make forms where they are needed. Gives the points at which all of them are wrong."""
        waiting = [k for k in range(len(self.forms)) if k not in self.chosen]
        wrong = np.zeros(len(self.sample.points), dtype=bool)
        if self.scores or not waiting:
            return wrong
        columns, is_beside_root = self.sample.columns(), self.sample.is_beside_root
        self.judge = Judge(columns, self.format)
        self.roots = Judge({name: x[is_beside_root] for name, x in columns.items()}, self.format)
        inputs = np.array(list(columns.values()))
        has_zero = (inputs == 0).any(axis=0)
        self.wildness = np.abs(np.frexp(inputs)[1]).sum(axis=0) + _ZERO_IS_WILD * has_zero
        self.scores = {k: {x: self._score(k, x) for x in self.forms[k]} for k in waiting}
        if not self.features:
            self._start()
        while self._rewrite_for(self._best_scores()):
            pass
        for row in np.argsort(-(need := self._best_scores()), kind="stable")[:_CORRECTED]:
            if need[row] > 1:  # which is cheap, so it goes on when rewriting has been given up
                self._compensate(row)
        for k, forms in self.scores.items():
            wrong |= np.all([self._is_wrong(k, self.judge.floats(x)) for x in forms], axis=0)
        return wrong

    def choose(self) -> Mask:
        """Give each result its regions. Gives the points at which some result is wrong."""
        wrong = np.zeros(len(self.sample.points), dtype=bool)
        excesses = self._grow_all(self.scores)
        for _ in range(_RECHOICES):  # each point has a good form, but no simple region has them all
            missing = {k: excess for k, excess in excesses.items() if excess.max() > 1}
            if not missing or not self._rewrite_for(np.max([*missing.values()], axis=0), missing):
                break
            excesses |= self._grow_all(missing)
            if all(excesses[k].sum() >= excess.sum() for k, excess in missing.items()):
                break
        for k in excesses:
            misses = self._is_wrong(k, self.judge.by_region(self.chosen[k], self.judge.floats))
            self.sound = self.sound - {k} if misses.any() else self.sound | {k}
            wrong |= misses
        self.scores = {}
        return wrong

    def _start(self) -> None:
        """Ready-made forms, or else the formula as written and forms for each side of 0."""
        self.features = dict.fromkeys(self.score_nodes)
        for offer in (ready := self.candidates.ready_made) or [self.candidates.as_written()]:
            self._accept(offer)
        self.trusted = {form for forms in self.forms for form in forms if ready}
        for side in () if ready else (1, -1):
            self._start_on(side)

    def _start_on(self, side: int) -> None:
        x, size = self.score_nodes[0], graph.call("abs", self.score_nodes[0])
        if len(rows := np.flatnonzero(side * self.judge.floats(x) > _OFF_CENTRE)):
            row, changes = self._tamest(rows), {x: size if side > 0 else graph.neg(size)}
            for offer in itertools.islice(self._offers(row, _MOST_WORK, anyway=self.scores), 2):
                self._accept(offer)
                even = [form and graph.substitute(form, changes) for form in offer.forms]
                self._accept(Offer(even, []))  # in case the result is
        if self.one_variable and len(rows := np.flatnonzero(side * self.judge.floats(x) > _FAR)):
            self._accept(self.candidates.asymptotic(self._point(self._tamest(rows))))

    def _point(self, row: int) -> dict[sp.Symbol, float]:
        return {symbol(name): x for name, x in self.sample.points[row].items()}

    def _tamest(self, rows: np.ndarray) -> int:
        return int(rows[np.argmin(self.wildness[rows])])

    def _offers(self, row: int, budget: int, anyway: Collection[int]) -> Iterator[Offer]:
        """Until each result has a good form at `row`. For those named `anyway`, all there are."""

        def is_needed(k: int) -> bool:
            forms = self.scores.get(k)
            return k in anyway or (
                forms is not None and all(score[row] > COMFORTABLE for score in forms.values())
            )

        def is_wanted(k: int) -> bool:
            return self.candidates.work < budget and is_needed(k)

        needed = set(filter(is_needed, self.scores))
        for count, offer in enumerate(self.candidates.near(self._point(row), is_wanted), 1):
            forms = [form if k in needed else None for k, form in enumerate(offer.forms)]
            yield Offer(forms, offer.features)
            is_spent = count >= PLAIN_OFFERS and self.candidates.work > budget + _WORK_A_GUIDE
            if is_spent or effort.is_short() or not any(map(is_needed, needed)):
                return

    def _scorer(self, judge: Judge, sample: Sample, k: int) -> Callable[[Node], Array]:
        order = self.orders[k]
        return lambda form: judge.score(form, sample.values[order], sample.tolerances[order])

    def _score(self, k: int, form: Node) -> Array:
        return self._scorer(self.judge, self.sample, k)(form)

    @np.errstate(all="ignore")
    def _is_wrong(self, k: int, computed: Array) -> Mask:
        order, largest = self.orders[k], self.format.largest
        truth, tolerance = self.sample.values[order], _WRONG * self.sample.tolerances[order]
        is_near = (computed == truth) | (abs(computed - truth.clip(-largest, largest)) <= tolerance)
        return ~(is_near | np.isnan(truth))

    def _accept(self, offer: Offer) -> None:
        for k, form in enumerate(offer.forms):
            form = form and self.spellings.shared(shortened(form, self.format))
            if form and form not in self.forms[k] and _is_manageable(form):
                may_snap = self.roots.count and not _has_correction(form)
                self._add(k, snapped(form, self.roots) if may_snap else form)
        self.features |= dict.fromkeys(x for x in offer.features if graph.number(x) is None)

    def _best_scores(self) -> Array:
        """For each point, the score of the result that is served worst."""
        nothing = np.full(self.judge.count, np.inf)
        best = [np.min([nothing, *forms.values()], axis=0) for forms in self.scores.values()]
        return np.max(best, axis=0)

    def _rewrite_for(self, need: Array, anyway: Collection[int] = ()) -> bool:
        """Make forms for the tamest of the points in greatest need. False if there is none left."""
        sample, urgency = self.sample, np.searchsorted(_URGENCIES, need)
        urgency[sample.has_guided | sample.is_on_a_cliff] = 0
        if self.candidates.ready_made and not self.has_lessons:  # the estimate is a cautious one
            urgency[need <= NEAR_MISS] = 0
        if self.in_vain["unusual"] >= _IN_VAIN:
            urgency[~sample.is_usual] = 0
        is_grave = urgency.max() >= _GRAVE
        guides, budget, allowed = (
            limit if is_grave else limit // _KEPT_FOR_GRAVE
            for limit in (_GUIDES, _MOST_WORK, _WORK_A_GUIDE)
        )
        if self.guides >= guides or not urgency.any() or effort.is_short():
            return False
        is_refusal = urgency.max() == len(_URGENCIES)
        if self.may_give_up and self.in_vain["fatal"] > _IN_VAIN:
            return False
        if not is_refusal and self.in_vain["bearable"] >= _IN_VAIN + is_grave:
            return False
        row = self._tamest(np.flatnonzero(urgency == urgency.max()))
        sample.has_guided[row] = True
        if sample.survey(np.arange(len(need)) == row)[row]:
            return True
        self.guides += 1
        offers = self._offers(row, min(budget, self.candidates.work + allowed), anyway)
        is_brief = self.is_hasty and not sample.is_usual[row]  # a further limit is quicker
        for count, offer in enumerate(
            itertools.islice(offers, PLAIN_OFFERS if is_brief else None), 1
        ):
            self._accept(offer)
            if count % PLAIN_OFFERS == 0 or (count == 1 and self.candidates.ready_made):
                self._compensate(row)
        if anyway or self._best_scores()[row] > 1:
            self.in_vain.update(bearable=int(not is_refusal), unusual=int(not sample.is_usual[row]))
        if is_refusal and sample.is_usual[row] and self._best_scores()[row] > _URGENCIES[-1]:
            self.in_vain.update(fatal=1)
        return True

    def _compensate(self, row: int) -> None:
        """Where rewriting has left a result unserved, correct its most general and best forms."""
        for k, scores in self.scores.items():
            if any(score[row] <= 1 for score in scores.values()):
                continue
            for form in sorted(scores, key=lambda x: penalty(scores[x]).sum())[:_CORRECTED]:
                self._add(k, nudged(form, self.judge, row))
            close = [x for x in scores if scores[x][row] < _CORRECTABLE and not _has_correction(x)]
            general = sorted(close, key=lambda x: penalty(scores[x]).sum())[:_CORRECTED]
            for form in general + sorted(close, key=lambda x: scores[x][row])[:1]:
                lossy = self.judge.lossy_exponentials(form, row)
                self._add(k, better := compensated(form, lossy, self.format))
                self.trusted |= {better} if form in self.trusted else set()

    def _add(self, k: int, form: Node) -> None:
        if form not in self.forms[k]:
            self.forms[k][form], self.scores[k][form] = None, self._score(k, form)

    def _grow_all(self, results: Collection[int]) -> dict[int, Array]:
        splits = functools.cache(lambda: Splits(self.judge, self._conditions()))
        return {k: self._grow(k, splits()) for k in results}

    def _grow(self, k: int, splits: Splits) -> Array:
        """Choose a tree. Gives by how much each point is served worse than by its best form."""
        scores = self.scores[k] or {graph.ZERO: np.full(self.judge.count, np.inf)}
        table = np.array(list(scores.values()))
        is_hopeless = self.sample.survey(table.min(axis=0) > NEAR_MISS)
        penalties = penalty(np.where(is_hopeless, 0, table)).T
        for column, form in enumerate(scores):
            penalties[:, column] += _SLOW * (self.sample.is_everyday & self.judge.is_spoiled(form))
            penalties[:, column] += _AS_A_PATCH * bool(self.trusted and form not in self.trusted)
            if self.one_variable:  # where wide numbers can often be done without altogether
                overflows = self.judge.overflows(form) & np.isfinite(self.judge.floats(form))
                penalties[:, column] += _NEEDS_WIDE * (overflows | self.judge.is_spoiled(form))
        shared: list[Node] = []
        for earlier in sorted(i for i in self.chosen if i < k):
            shared.append(merge(self.chosen[earlier], shared))
        forms = [*scores]
        self.chosen[k], excess = Grower(self.judge, forms, penalties, splits, shared).grow()
        used = [form for _, form in regions(self.chosen[k])]
        is_doubtful = k in self.refuted or len(used) > _MOST_REGIONS or excess.max() > _GRAVE_EXCESS
        if self.one_variable or not (is_doubtful and used[1:]):
            return excess
        rivals = {x: penalties[:, forms.index(x)] for x in (*used, *covering(forms, penalties))}
        whole = least_cancelling(self.judge, rivals)
        own = penalty(np.where(is_hopeless, 0, self._score(k, whole)))
        own += _SLOW * (self.sample.is_everyday & self.judge.is_spoiled(whole))
        # It is used wherever it serves, so that tests are left only to patch it.
        penalties = np.c_[own, np.transpose([*rivals.values()]) + _AS_A_PATCH]
        tree, less = Grower(self.judge, [whole, *rivals], penalties, splits, shared).grow()
        if less.sum() > excess.sum() + _GRAVE_EXCESS + _AS_A_PATCH * self.judge.count:
            return excess
        self.chosen[k] = tree
        return less

    def _conditions(self) -> list[Node]:
        cheapest = sorted(self.features, key=graph.cost)[:_FEATURES]
        usual = ~self.sample.is_beside_root
        if self.one_variable:
            cheapest = [x for x in cheapest if not np.isnan(self.judge.plain(x)).any()]
        noisy = [x for x in cheapest if x not in self.score_nodes and self.judge.is_noisy(x, usual)]
        # Where such a one is only noise it is near 0, so its sign is still a fair test.
        signs = [graph.less(graph.unsigned(x)[1], graph.ZERO) for x in noisy]
        return conditions_on(x for x in cheapest if x not in noisy) + signs
