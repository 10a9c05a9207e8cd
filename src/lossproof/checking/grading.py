"""The inputs at which a user's function is tried, and how each result is graded."""

import enum
import functools
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import hypothesis
import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.backends.tests import probes
from lossproof.backends.tests.probes import Row
from lossproof.errors import LossproofError
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.oracle.reference import ALLOWED, EPSILON, Oracle, Truth

CENTRE = 3.0  # this near to a landmark, rounding and overflow are no excuse
CLEAR = 0.01  # this far from a landmark, a result no longer vanishes or cancels because of it
GLARING = 0.01  # a relative error that shows in the first digits
REMOTE = 1e5  # no fit has scores this far from a landmark, so any finite result will do there
LARGEST, _LARGEST_SINGLE = 1e300, 1e30  # a truth beyond these may overflow on the way
_SLACK, _SLACK_SINGLE = 1e-7, 1e-4  # half the digits of float64, and of float32
# Plain formulas lose more in the tails. These are a distance, and the error allowed beyond it.
_TAIL, _TAIL_ERROR = 3 * CENTRE, 2e-5  # of a typical result
_FAR_TAIL, _FAR_TAIL_ERROR = 100, 1e-3  # of that, or of the result itself
_SHIFT = 1e-6  # how far rounding, even in float32, may move a kink of ordinary size
_TYPICAL = 0.6  # the quantile of sizes that is typical: above the half where one label's are tiny
_SETTINGS = 8  # of the label and the parameters, on the grid
_REACHES, _SCORES = (6, 40), 240  # so many even scores where a sigmoid bends, and until it rounds
_LANDMARKS = 8  # the most that the search starts from; Huber's loss has four
_ROUND = 1000  # whole numbers below this are all tried; above it, nine in each decade
_ROUND_NUMBERS = _ROUND + 9 * 297 - 1  # the last one is 9e299
_NEAR = (0.0, 1e-9, 1e-3, 0.1, 0.5, 1.0, 2.0)
_FAR = (1e-300, 1e-20, 5, 10, 20, 40, 100, 400, 800, 1e4, 1e5, 1e10, 1e30, 1e100, 1e200, 1e300)
_SEARCH = hypothesis.settings(
    max_examples=150,  # about a tenth of a second for each function
    database=None,
    deadline=None,
    phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
    verbosity=hypothesis.Verbosity.quiet,
)


@dataclass(frozen=True, eq=False)
class Probe:
    row: Row
    truth: Truth
    distance: float  # of z from the nearest landmark: zero, the label, a kink or a near end

    @property
    def score(self) -> float:
        return next(iter(self.row.values()))

    @functools.cached_property
    def setting(self) -> tuple[float, ...]:
        """The label and the parameters."""
        return tuple(self.row.values())[1:]

    def complexity(self) -> tuple[float, ...]:
        digits = sum(np.format_float_scientific(abs(x)).index("e") for x in self.row.values())
        return digits, abs(self.score), sum(map(abs, self.row.values()))


class Grid:
    """Samples of a formula's domain, with the parameters in `fixed` held at their values."""

    def __init__(self, formula: Formula, fixed: Row) -> None:
        self.formula, self.oracle = formula, Oracle(formula)
        self.limits = formula.domains[formula.score].float_limits()
        self.box = Box.around(formula)
        for s in (s for s in formula.parameters if s.name in fixed):
            self.box = self.box.where(s, Domain.of([Fraction(fixed[s.name])]))
        self._others = [s for s in self.box if s != formula.score]
        self._landmarks = functools.cache(self._find_landmarks)
        self._sample = functools.cache(self._make_sample)

    def _find_landmarks(self, *values: float) -> list[float]:
        setting = {s.name: x for s, x in zip(self._others, values, strict=True)}
        return probes.landmarks(self.formula, setting)

    def _make_sample(self, z: float, *values: float) -> Probe:
        row = {s.name: x for s, x in zip(self.formula.domains, (z, *values), strict=True)}
        distance = min(abs(z - c) for c in self._landmarks(*values) if not self._cuts_a_tail(c))
        return Probe(row, self.oracle.at(row), distance)

    def _cuts_a_tail(self, landmark: float) -> bool:
        """Whether it is a far end of the domain, which is no more central than the tail was."""
        low, high = self.limits
        is_end = any(math.isclose(landmark, end) for end in self.limits)
        return is_end and abs(landmark - min(max(0.0, low), high)) > CENTRE

    @functools.cached_property
    def grid(self) -> list[Probe]:
        """Scores around each landmark and far into the tails, for typical labels and parameters."""
        low, high = self.limits
        uniform, samples = random.Random(0).uniform, []
        settings = [tuple(s.values()) for s in sampling.settings(self.box, _SETTINGS)]
        for values in sorted(settings, key=lambda v: v[self.formula.has_label :]):
            landmarks = self._landmarks(*values)
            scores = [c + side * d for c in landmarks for d in _NEAR for side in (1, -1)]
            scores += [side * d for d in _FAR for side in (1.0, -1.0)]
            central = [c for c in landmarks if not self._cuts_a_tail(c)]
            for reach in _REACHES:  # one score in each of many equal steps
                ends = max(low, min(central) - reach), min(high, max(central) + reach)
                steps = np.linspace(*ends, 1 + _SCORES // len(settings)).tolist()
                scores += [float(f"{uniform(*step):.6g}") for step in itertools.pairwise(steps)]
            inside = dict.fromkeys(z + 0.0 for z in scores if low <= z <= high)
            samples += [self._sample(z, *values) for z in inside]
        if not any(math.isfinite(sample.truth.values[0]) for sample in samples):
            raise LossproofError("The formula has no finite value at any input that was tried.")
        return samples

    def search(self, wanted: Callable[[Probe], bool]) -> Probe | None:
        """The simplest sample that Hypothesis finds to be `wanted`."""
        low, high = self.limits

        def build(size: float, negative: bool, landmark: int, values: tuple) -> Probe:
            landmarks = self._landmarks(*values)
            z = landmarks[landmark % len(landmarks)] + (-size if negative else size)
            return self._sample(min(max(z, low), high), *values)

        sizes = st.one_of(
            st.integers(0, _ROUND_NUMBERS).map(_round_number),
            # In short ranges Hypothesis draws evenly, so this reaches every stretch of decades.
            st.builds(
                lambda tens, units: float(f"1e{tens}{units}"), st.integers(0, 29), st.integers(0, 9)
            ),
            st.integers(0, 50_000).map(lambda k: k / 1000),  # up to where every sigmoid is flat
            st.integers(0, 300).map(lambda k: float(f"1e-{k}")),
        )
        values = st.tuples(*(probes.values_of(s, self.box) for s in self._others))
        inputs = st.tuples(sizes, st.booleans(), st.integers(0, _LANDMARKS - 1), values)
        try:
            found = hypothesis.find(
                inputs, lambda x: wanted(build(*x)), settings=_SEARCH, random=random.Random(0)
            )
        except NoSuchExample:
            return None
        return build(*found)


def _round_number(k: int) -> float:
    """0, 1, 2, ..., 1000, 2000, ..., 9e299: shrinking k finds where a failure starts."""
    if k < _ROUND:
        return float(k)
    exponent, digit = divmod(k - _ROUND, 9)
    return float((digit + 1) * _ROUND * 10**exponent)


class Grade(enum.IntEnum):
    RIGHT = 0  # within the bound that generated kernels meet
    IMPRECISE = 1
    WRONG = 2
    NOT_FINITE = 3


@dataclass(frozen=True)
class Grader:
    """Grades results for the derivative of one `order`."""

    order: int
    typical: float  # the size of that derivative near the landmarks
    single: bool = False  # the function works in float32

    @property
    def slack(self) -> float:
        """The relative error that is still put down to rounding."""
        return _SLACK_SINGLE if self.single else _SLACK

    def __call__(self, sample: Probe, got: float) -> Grade:
        true = sample.truth.values[self.order]
        if (
            got == true
            or math.isnan(true)
            or abs(got - true) <= ALLOWED * EPSILON * abs(true) < math.inf
        ):
            return Grade.RIGHT
        largest = _LARGEST_SINGLE if self.single else LARGEST
        if abs(true) > largest and (abs(got) > largest or math.isnan(got)):
            return Grade.RIGHT if got * true > 0 else Grade.IMPRECISE
        if self.single and not (_SHIFT < (sample.distance or 1) < _LARGEST_SINGLE):
            return Grade.IMPRECISE
        low, high = probes.span(sample.truth, sample.row, self.order)
        if math.isnan(low):
            return Grade.RIGHT
        if not math.isfinite(got):
            return Grade.NOT_FINITE
        error = max(low - got, got - high)
        tolerance = sample.truth.tolerances()[self.order]
        if error <= tolerance < math.inf:
            return Grade.RIGHT
        return Grade.IMPRECISE if self._is_rounding(sample, got, error, tolerance) else Grade.WRONG

    def _is_rounding(self, sample: Probe, got: float, error: float, tolerance: float) -> bool:
        """Small beside the result and its conditioning, or beside a typical result."""
        relative = self.slack if sample.distance <= _FAR_TAIL else _FAR_TAIL_ERROR
        absolute = max(relative, _TAIL_ERROR * (sample.distance > _TAIL)) * self.typical
        size = min(tolerance / (ALLOWED * EPSILON), LARGEST)
        if error <= relative * size + absolute or sample.distance > REMOTE:
            return True
        if not 0 < sample.distance < _SHIFT:
            return False
        name, oracle = next(iter(sample.row)), sample.truth.oracle  # rounding may have moved a kink
        beside = (
            oracle.at(sample.row | {name: sample.score + step})
            for step in (-2 * _SHIFT, 2 * _SHIFT)
        )
        return any(
            math.isclose(got, truth.values[self.order], rel_tol=_SLACK_SINGLE) for truth in beside
        )


def grader(order: int, samples: list[Probe], results: np.ndarray) -> Grader:
    """The grader for a function that gave `results` at `samples`."""
    true = np.array([s.truth.values[order] for s in samples])
    near = np.array([CLEAR <= s.distance <= CENTRE for s in samples]) & np.isfinite(true)
    sizes = np.abs(true[near & (true != 0)])
    typical = float(np.quantile(sizes, _TYPICAL, method="lower")) if sizes.size else 0.0
    with np.errstate(all="ignore"):
        finite = results[np.isfinite(results)]
        is_short = finite == finite.astype(np.float32)
        needs_every_bit = finite.astype(np.float32).view(np.uint32) % 2 == 1
    return Grader(order, typical, bool(is_short.all() and needs_every_bit.any()))
