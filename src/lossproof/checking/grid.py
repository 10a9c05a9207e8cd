"""The inputs at which a user's function is tried: along each score in turn."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import hypothesis
import numpy as np
import sympy as sp
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from lossproof.algebra import sampling
from lossproof.backends.tests import probes
from lossproof.backends.tests.probes import Row
from lossproof.checking.subject import Subject
from lossproof.errors import LossproofError
from lossproof.formats import FLOAT32, FLOAT64, Format
from lossproof.oracle.reference import Oracle, Truth

CENTRE = 3.0  # this near to a landmark, rounding and overflow are no excuse
LARGEST = {FLOAT64: 1e300, FLOAT32: 1e30}  # beyond these, a step may overflow on the way
_SETTINGS = 8  # of all but the score that moves, on the grid
_REACHES, _SCORES = (6, 40), 240  # so many even scores where a sigmoid bends, and until it rounds
_LANDMARKS = 8  # the most that the search starts from; Huber's loss has four
_ROUND = 1000  # whole numbers below this are all tried; above it, nine in each decade
_NEAR = (0.0, 1e-9, 1e-3, 0.1, 0.5, 1.0, 2.0)
_FAR = (1e-300, 1e-20, 5, 10, 20, 40, 100, 400, 800, 1e4, 1e5, 1e10, 1e30, 1e100, 1e200, 1e300)
_SEARCH = hypothesis.settings(
    max_examples=150,  # about a tenth of a second for each function
    database=None,
    deadline=None,
    phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
    verbosity=hypothesis.Verbosity.quiet,
)

Setting = tuple[tuple[str, float], ...]  # of all but the score that moves, so it names a line
_Place = tuple[sp.Symbol, Setting, float]


@dataclass(frozen=True, eq=False)
class Probe:
    row: Row
    truth: Truth
    moving: sp.Symbol
    setting: Setting
    distance: float  # of that score from the nearest landmark: 0, the label, a kink or a near end

    @functools.cached_property
    def values(self) -> tuple[float, ...]:
        """The true ones, in the oracle's order."""
        return self.truth.values

    @property
    def score(self) -> float:
        return self.row[self.moving.name]


class Grid:
    """Samples of a loss's domain. Each number in them is one of `format`."""

    def __init__(self, subject: Subject, format: Format) -> None:
        self.subject, self.formula, self.format = subject, subject.formula, format
        self.oracle = Oracle(replace(self.formula, format=format))
        self._boxes = {z: probes.along(subject.box, z) for z in self.formula.scores}
        self._landmarks = functools.cache(self._find_landmarks)
        self._known: dict[_Place, Probe] = {}

    def at(self, moving: sp.Symbol, row: Row) -> Probe:
        """The sample nearest to `row`, on a line along `moving`."""
        setting = self._setting({name: x for name, x in row.items() if name != moving.name})
        return self._on(moving, setting, [row[moving.name]])[0]

    def complexity(self, sample: Probe) -> tuple[float, ...]:
        numbers = np.abs(list(sample.row.values()), dtype=self.format.name)
        digits = sum(np.format_float_scientific(x).index("e") for x in numbers)
        return digits, abs(sample.score), sum(numbers.tolist())

    def _limits(self, score: sp.Symbol) -> tuple[float, float]:
        low, high = self.formula.domains[score].float_limits(self.format)
        largest = self.format.nearest(LARGEST[self.format])
        least = self.format.smallest_normal  # accelerators take anything smaller for 0
        low = least if 0 < low < least else max(low, -largest)
        return low, -least if -least < high < 0 else min(high, largest)

    def _rounded(self, x: float) -> float:
        return self.format.nearest(x) if abs(x) >= self.format.smallest_normal else 0.0

    def _setting(self, values: Row) -> Setting:
        """A listed value, or an end of a domain, stays as it is, or it might fall outside."""
        domains = {s.name: domain for s, domain in self.formula.domains.items()}
        return tuple(
            (name, near if domains[name].holds(near := self._rounded(x)) else x)
            for name, x in self.subject.with_probabilities(values).items()
        )

    def _on(self, moving: sp.Symbol, setting: Setting, scores: Iterable[float]) -> list[Probe]:
        (low, high), values = self._limits(moving), dict(setting)
        places = [(moving, setting, self._rounded(min(max(z, low), high))) for z in scores]
        new = [place for place in dict.fromkeys(places) if place not in self._known]
        rows = [{s.name: values.get(s.name, z) for s in self.formula.domains} for *_, z in new]
        centres = self._centres(moving, setting)
        for place, row, truth in zip(new, rows, self.oracle.over(rows), strict=True):
            distance = min(abs(row[moving.name] - centre) for centre in centres)
            self._known[place] = Probe(row, truth, moving, setting, distance)
        return [self._known[place] for place in places]

    def _find_landmarks(self, moving: sp.Symbol, setting: Setting) -> list[float]:
        return list(map(self._rounded, probes.landmarks(self.formula, moving, dict(setting))))

    def _centres(self, moving: sp.Symbol, setting: Setting) -> list[float]:
        """The landmarks but a far end of the domain, which is no more central than a tail."""
        low, high = self.formula.domains[moving].float_limits(self.format)
        origin = min(max(0.0, low), high)
        return [
            c
            for c in self._landmarks(moving, setting)
            if abs(c - origin) <= CENTRE or not (math.isclose(c, low) or math.isclose(c, high))
        ]

    @functools.cached_property
    def samples(self) -> list[Probe]:
        """Scores around each landmark and far into the tails, for typical values of the rest."""
        uniform, samples = random.Random(0).uniform, list[Probe]()
        for moving, box in self._boxes.items():
            settings = list(map(self._setting, sampling.settings(box, _SETTINGS)))
            steps = _SCORES // (len(settings) * len(self._boxes))
            for setting in settings:
                scores = self._scores(moving, setting, steps, uniform)
                samples += self._on(moving, setting, scores)
        if not any(math.isfinite(sample.values[0]) for sample in samples):
            raise LossproofError("The formula has no finite value at any input that was tried.")
        return list(dict.fromkeys(samples))

    def _scores(
        self, moving: sp.Symbol, setting: Setting, steps: int, uniform: Callable[..., float]
    ) -> Iterator[float]:
        (low, high), centres = self._limits(moving), self._centres(moving, setting)
        landmarks = self._landmarks(moving, setting)
        scores = [c + side * d for c in landmarks for d in _NEAR for side in (1, -1)]
        scores += [side * d for d in _FAR for side in (1.0, -1.0)]
        for reach in _REACHES:  # one score in each of many equal steps
            ends = max(low, min(centres) - reach), min(high, max(centres) + reach)
            cuts = np.linspace(*ends, 1 + steps).tolist()
            scores += [float(f"{uniform(*step):.6g}") for step in itertools.pairwise(cuts)]
        return (z for z in scores if low <= self._rounded(z) <= high)

    def search(self, wanted: Callable[[Probe], bool]) -> Probe | None:
        """The simplest sample that Hypothesis finds to be `wanted`."""

        def build(size: float, negative: bool, landmark: int, line: tuple[sp.Symbol, Row]) -> Probe:
            moving, setting = line[0], self._setting(line[1])
            landmarks = self._landmarks(moving, setting)
            z = landmarks[landmark % len(landmarks)] + (-size if negative else size)
            return self._on(moving, setting, [z])[0]

        def lines(moving: sp.Symbol) -> st.SearchStrategy[tuple[sp.Symbol, Row]]:
            box = self._boxes[moving]
            values = {s.name: probes.values_of(s, box) for s in box if s != moving}
            return st.tuples(*values.values()).map(
                lambda drawn: (moving, dict(zip(values, drawn, strict=True)))
            )

        decades = round(math.log10(LARGEST[self.format]))
        sizes = st.one_of(
            st.integers(0, _ROUND + 9 * (decades - 3) - 1).map(_round_number),
            # In short ranges Hypothesis draws evenly, so this reaches every stretch of decades.
            st.builds(
                lambda tens, units: float(f"1e{tens}{units}"),
                st.integers(0, decades // 10 - 1),
                st.integers(0, 9),
            ),
            st.integers(0, 50_000).map(lambda k: k / 1000),  # up to where every sigmoid is flat
            st.integers(0, decades).map(lambda k: float(f"1e-{k}")),
        )
        which = st.integers(0, _LANDMARKS - 1)
        inputs = st.tuples(sizes, st.booleans(), which, st.one_of(*map(lines, self._boxes)))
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
