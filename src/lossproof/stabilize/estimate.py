"""How good a form is at each sample point.

The rounding error is estimated from the sizes of the intermediate results, not observed. That keeps
lucky roundings, and the last bit of this processor's exp, out of the choice of forms.
"""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from lossproof import effort
from lossproof.formats import FLOAT64, Format
from lossproof.program import graph
from lossproof.program.arrays import Array, Mask
from lossproof.program.evaluating import Evaluator, Wide
from lossproof.program.graph import Node, walk
from lossproof.program.tree import Switch, Tree
from lossproof.stabilize.conditioning import HOPELESS, SAME, Step, step

_NODE_COST, _ROWS_A_STEP = 200, 8  # in steps of effort: a node's values and their errors
_VISIT_COST = 50  # and following its error to the root
_SPREAD = 2.0  # the worst of many roundings is about this many times the root of their squares
# An error seen beyond this many times the estimate, plus the slack, is no rounding: the form is
# wrong there. Anything less is taken as luck, and left out of the score.
_UNLUCKY, _SLACK = 1.5, 0.3
_FEW_BITS = 3  # a result with no more that are right is noise
_NOISY_SHARE = 0.03  # of the points: a few always lie on a sum's root
_NEAR_ONE = 1e-3  # a base this close to 1 needs a huge exponent to underflow
_AGREEMENT = 4  # in ε: the two exps differ in the last bit where the plain one nears its end
_LOSSY = 6  # units of error in an exponential, from which a correction is worth its cost


class Judge:
    def __init__(self, columns: Mapping[str, Array], format: Format = FLOAT64) -> None:
        self.count, self.format = len(next(iter(columns.values()))), format
        self.wide = Evaluator(columns, Wide, format)
        self.plain = Evaluator(columns, np.asarray, format)
        self._noise = 2.0 ** (format.digits - _FEW_BITS)
        self._floats: dict[Node, Array] = {}
        self._tests: dict[Node, Mask] = {}
        self._overflows: dict[Node, Mask] = {}
        self._steps: dict[Node, Step] = {}
        self._errors: dict[Node, Array] = {}

    def floats(self, x: Node) -> Array:
        if x not in self._floats:
            with np.errstate(all="ignore"):
                rounded = Wide.of(self.wide(x)).rounded(self.format)
            self._floats[x] = np.broadcast_to(rounded, self.count)
        return self._floats[x]

    def holds(self, test: Node) -> Mask:
        """Comparing with a number other than 0 needs no wide arithmetic, which is much slower."""
        if test not in self._tests:
            x, bound = test.args if test.op == "less" else (test, test)
            if limit := graph.number(bound):
                self._tests[test] = self.floats(x) < graph.rounded(limit)
            else:
                self._tests[test] = np.broadcast_to(self.wide(test), self.count)
        return self._tests[test]

    def by_region(self, tree: Tree, of_form: Callable[[Node], np.ndarray]) -> np.ndarray:
        if not isinstance(tree, Switch):
            return of_form(tree)
        sides = (self.by_region(side, of_form) for side in (tree.then, tree.otherwise))
        return np.where(self.holds(tree.condition), *sides)

    def score(self, form: Node, truth: Array, tolerance: Array) -> Array:
        """The expected worst error at each point, as a share of what is allowed there."""
        got, largest = self.floats(form), self.format.largest
        with np.errstate(all="ignore"):
            expected = _SPREAD * self.format.unit * self.rounding(form) * (abs(got) / tolerance)
            got_within, within = (np.clip(x, -largest, largest) for x in (got, truth))
            same = (got == truth) | (got == within) | ((got_within == truth) & np.isinf(tolerance))
            seen = np.where(same, 0.0, abs(got - truth) / tolerance)
            expected = np.where(got == 0, np.where(self._rests_on_luck(form), np.inf, 0), expected)
            expected = np.where(np.isinf(truth) | np.isinf(tolerance), 0.0, expected)
            score = np.where(
                seen > _UNLUCKY * expected + _SLACK, np.maximum(seen, expected), expected
            )
        return np.where(
            np.isnan(truth), 0.0, np.where(np.isnan(score) | np.isnan(seen), np.inf, score)
        )

    @np.errstate(all="ignore")
    def is_spoiled(self, form: Node) -> Mask:
        """Where overflow or underflow on the way changes the result."""
        got, right, format = self.plain(form), self.floats(form), self.format
        allowed = np.maximum(_AGREEMENT * format.epsilon * abs(right), format.smallest_normal / 2)
        is_close = (abs(got - right) <= allowed) & np.isfinite(right)
        return ~(is_close | (got == right) | np.isnan(right))

    def overflows(self, form: Node) -> Mask:
        self.plain(form)
        for x in walk([form], stop=self._overflows.__contains__):
            own = np.broadcast_to(np.isinf(self.plain.values[x]), self.count)
            self._overflows[x] = functools.reduce(
                np.logical_or, (self._overflows[a] for a in x.args), own
            )
        return self._overflows[form]

    def is_noisy(self, feature: Node, rows: Mask) -> bool:
        """Whether cancellation often leaves nothing of it, so that a test on it would be luck."""
        _, own = graph.unsigned(feature)
        is_fair = any(x.op == "const" for x in own.args)  # as in x - 1, whose noise is tiny
        sums = (x for x in walk([own]) if x.op in ("add", "sub") and not (is_fair and x is own))
        return any(np.mean(rows & self._is_noise(x)) > _NOISY_SHARE for x in sums)

    def _is_noise(self, x: Node) -> Mask:
        is_rounded = sum(map(self.rounding, x.args)) > 0
        return (self.rounding(x) > self._noise) | ((self.wide(x).m == 0) & is_rounded)

    @np.errstate(all="ignore")
    def rounding(self, root: Node) -> Array:
        """The estimated relative error of `root`, in units.

        Each step's rounding counts by how far it moves the root, along all paths together.
        """
        if root not in self._errors:
            self.wide(root)
            gains: dict[Node, Array | float] = {root: 1.0}
            total = np.zeros(self.count)
            for x in reversed(list(walk([root]))):
                if x in gains and x.op != "var":
                    own, conditions = self._steps.get(x) or self._step(x)
                    gain = gains.pop(x)
                    total += np.square(gain * own)
                    for arg, k in conditions:
                        part = gain if k is SAME else gain * k
                        gains[arg] = gains[arg] + part if arg in gains else part
                    effort.spend(_VISIT_COST)
            self._errors[root] = np.fmin(np.sqrt(total), HOPELESS)
        return self._errors[root]

    def _step(self, x: Node) -> Step:
        effort.spend(_NODE_COST + self.count // _ROWS_A_STEP)
        values = self.wide.values
        found = step(x, values[x], [values[arg] for arg in x.args], self.format, self.rounding)
        return self._steps.setdefault(x, found)

    def lossy_exponentials(self, form: Node, row: int) -> list[Node]:
        """Those that a correction would make much more accurate at `row`."""
        found = (x for x in walk([form]) if x.op in ("exp", "power") and x.rowwise)
        return [x for x in found if self.rounding(x)[row] > _LOSSY]

    def _rests_on_luck(self, form: Node) -> Mask:
        """Where a huge power of a number near 1 underflows only by how that number was rounded."""
        found = np.zeros(self.count, dtype=bool)
        for x in walk([form]):
            if x.op == "power":
                base, exponent = (np.asarray(self.wide.values[arg]) for arg in x.args)
                found |= (abs(base - 1) < _NEAR_ONE) & (
                    abs(exponent) * self.rounding(x.args[0]) > self._noise
                )
        return found
