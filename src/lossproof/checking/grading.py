"""What a user's function has returned so far, and how each result is graded."""

import enum
import functools
import math
from dataclasses import dataclass

import numpy as np

from lossproof.backends.tests import probes
from lossproof.calculus.steps import Entry
from lossproof.checking.calling import Caller
from lossproof.checking.findings import Example
from lossproof.checking.grid import CENTRE, LARGEST, Grid, Probe
from lossproof.formats import FLOAT32, FLOAT64, Format
from lossproof.oracle.reference import ALLOWED
from lossproof.runtime import Array

CLEAR = 0.01  # this far from a landmark, a result no longer vanishes or cancels because of it
GLARING = 0.01  # a relative error that shows in the first digits
REMOTE = 1e5  # no fit has scores this far from a landmark, so any finite result will do there
ENOUGH = 4  # results, or what they show may be chance
_SAMPLE = 40  # results that a guess is tried on: more cost time, and change no answer
_SLACK = {FLOAT64: 1e-7, FLOAT32: 1e-4}  # half the digits
# Plain formulas lose more in the tails. These are a distance, and the error allowed beyond it.
_TAIL, _TAIL_ERROR = 3 * CENTRE, 2e-5  # of a typical result
_FAR_TAIL, _FAR_TAIL_ERROR = 100, 1e-3  # of that, or of the result itself
_SHIFT = 1e-6  # how far rounding, even in float32, may move a kink of ordinary size
_TYPICAL = 0.6  # the quantile of sizes that is typical: above the half where one label's are tiny


class Grade(enum.IntEnum):
    RIGHT = 0  # within the bound that generated kernels meet
    IMPRECISE = 1
    WRONG = 2
    NOT_FINITE = 3


@dataclass(eq=False)
class Results:
    """Those for one entry of the value, the gradient or the Hessian."""

    function: Caller
    grid: Grid
    entry: Entry
    returned: dict[Probe, dict[Entry, float]]  # which all the entries of a function share
    typical: float  # the size of that entry near the landmarks
    format: Format  # that the function works in, which may be narrower than its inputs'

    def __post_init__(self) -> None:
        self.position = probes.position(self.grid.formula, self.entry)  # among the oracle's
        self.slack = _SLACK[self.format]  # the relative error that is still put down to rounding
        self.grade = functools.cache(lambda sample: self.grade_of(sample, self[sample]))

    def __getitem__(self, sample: Probe) -> float:
        if sample not in self.returned:
            self.returned[sample] = {e: float(x[0]) for e, x in self.function([sample.row]).items()}
        return self.returned[sample][self.entry]

    def true(self, sample: Probe) -> float:
        return sample.values[self.position]

    def aside(self, sample: Probe, copies: int = 1) -> float:
        """The result for an input that is asked about, but that the function need not pass."""
        return float(self.function([sample.row] * copies)[self.entry][0])

    def having(self, *grades: Grade) -> list[Probe]:
        return [sample for sample in self.returned if self.grade(sample) in grades]

    def finite(self) -> list[Probe]:
        return [s for s in self.returned if math.isfinite(self[s] + self.true(s))]

    def is_glaring(self, sample: Probe) -> bool:
        return not math.isclose(self[sample], self.true(sample), rel_tol=GLARING)

    def simplest(self, grade: Grade, reach: float = math.inf, shrink: bool = True) -> Probe:
        """Of that grade and within `reach`, from those with a glaring error if there are any."""
        glaring = any(s.distance <= reach and self.is_glaring(s) for s in self.having(grade))

        def shows(sample: Probe) -> bool:
            is_wanted = sample.distance <= reach and self.grade(sample) == grade
            return is_wanted and (not glaring or self.is_glaring(sample))

        if shrink:
            self.grid.search(shows)
        return min(filter(shows, self.returned), key=self.grid.complexity)

    def example(self, sample: Probe) -> Example:
        return Example(sample.row, self[sample], self.true(sample), dtype=self.grid.format.name)

    def grade_of(self, sample: Probe, got: float) -> Grade:
        true, largest, asked = self.true(sample), LARGEST[self.format], self.grid.format
        bound = ALLOWED * asked.epsilon
        if got == true or math.isnan(true) or abs(got - true) <= bound * abs(true) < math.inf:
            return Grade.RIGHT
        if abs(true) > largest and (abs(got) > largest or math.isnan(got)):
            return Grade.RIGHT if got * true > 0 else Grade.IMPRECISE
        if self.format != asked and not (_SHIFT < (sample.distance or 1) < largest):
            return Grade.IMPRECISE
        low, high = probes.span(sample.truth, sample.row, self.position)
        if math.isnan(low):
            return Grade.RIGHT
        if not math.isfinite(got):
            return Grade.IMPRECISE if self._is_spoiled(sample) else Grade.NOT_FINITE
        error = max(low - got, got - high)
        tolerance = sample.truth.tolerances()[self.position]
        if error <= tolerance < math.inf:
            return Grade.RIGHT
        is_excused = (
            self._is_rounding(sample, error, min(tolerance / bound, LARGEST[FLOAT64]))
            or self._is_across_a_kink(sample, got)
            or (sample.distance > _TAIL and sample.truth.is_on_a_cliff())
        )
        return Grade.IMPRECISE if is_excused else Grade.WRONG

    def _is_spoiled(self, sample: Probe) -> bool:
        """Autodiff goes through the loss and its other derivatives, and one of them overflows."""
        earlier = (index for index in sample.truth.oracle.indices if sum(index) <= len(self.entry))
        sizes = (abs(x) for x, _ in zip(sample.values, earlier, strict=False))
        return bool(self.grid.subject.framework) and any(x > LARGEST[self.format] for x in sizes)

    def _is_rounding(self, sample: Probe, error: float, size: float) -> bool:
        """Small beside the result and its conditioning, or beside a typical result."""
        relative = self.slack if sample.distance <= _FAR_TAIL else _FAR_TAIL_ERROR
        absolute = max(relative, _TAIL_ERROR * (sample.distance > _TAIL)) * self.typical
        return error <= relative * size + absolute or sample.distance > REMOTE

    def _is_across_a_kink(self, sample: Probe, got: float) -> bool:
        """Whether it is right on another piece, to which rounding may have moved the input."""
        if not 0 < sample.distance < _SHIFT:
            return False
        steps = (sample.score + step for step in (-2 * _SHIFT, 2 * _SHIFT))
        beside = (self.grid.oracle.at(sample.row | {sample.moving.name: z}) for z in steps)
        return any(
            truth.piece is not sample.truth.piece
            and math.isclose(got, truth.values[self.position], rel_tol=_SLACK[FLOAT32])
            for truth in beside
        )


def on_the_grid(function: Caller, grid: Grid) -> list[Results]:
    columns = function([sample.row for sample in grid.samples])
    table = np.transpose([*columns.values()])
    rows = (dict(zip(columns, row, strict=True)) for row in table.tolist())
    returned = dict(zip(grid.samples, rows, strict=True))
    near = np.array([s.values for s in grid.samples if CLEAR <= s.distance <= CENTRE])
    sizes = [
        _typical(near[:, probes.position(grid.formula, e)] if near.size else near) for e in columns
    ]
    format = FLOAT32 if _is_single(table) else grid.format
    return [
        Results(function, grid, entry, returned, size or max(sizes), format)
        for entry, size in zip(columns, sizes, strict=True)
    ]


def some(samples: list[Probe]) -> list[Probe]:
    """Spread evenly."""
    return samples[:: len(samples) // _SAMPLE + 1]


def _typical(true: Array) -> float:
    sizes = np.abs(true[np.isfinite(true) & (true != 0)])
    return float(np.quantile(sizes, _TYPICAL, method="lower")) if sizes.size else 0.0


@np.errstate(all="ignore")
def _is_single(results: Array) -> bool:
    """Whether each is a float32, and some need all its bits."""
    finite = results[np.isfinite(results)]
    short = finite.astype(np.float32)
    return bool(np.all(finite == short) and np.any(short.view(np.uint32) % 2))
