"""What a function has returned so far, and how each result is graded."""

import functools
import math
from collections.abc import Callable

from lossproof.calculus.steps import Entry
from lossproof.checking.calling import Caller
from lossproof.checking.findings import Example
from lossproof.checking.grading import GLARING, Grade, Grader, graders
from lossproof.checking.grid import Grid, Probe

Returned = dict[Probe, dict[Entry, float]]


class Results:
    """Those for one entry. All the entries of a function share what it has `returned`."""

    def __init__(self, function: Caller, grader: Grader, returned: Returned) -> None:
        self.function, self.grader, self._returned = function, grader, returned
        self.grid, self.entry, self.true = grader.grid, grader.entry, grader.true
        self.grade = functools.cache(lambda sample: grader(sample, self[sample]))

    def __getitem__(self, sample: Probe) -> float:
        if sample not in self._returned:
            self._returned[sample] = {
                e: float(x[0]) for e, x in self.function([sample.row]).items()
            }
        return self._returned[sample][self.entry]

    def aside(self, sample: Probe, copies: int = 1) -> float:
        """The result for an input that is asked about, but that the function need not pass."""
        return float(self.function([sample.row] * copies)[self.entry][0])

    def having(self, *grades: Grade) -> list[Probe]:
        return [sample for sample in self._returned if self.grade(sample) in grades]

    def finite(self) -> list[Probe]:
        return [s for s in self._returned if math.isfinite(self[s] + self.true(s))]

    def is_glaring(self, sample: Probe) -> bool:
        return not math.isclose(self[sample], self.true(sample), rel_tol=GLARING)

    def simplest(self, wanted: Callable[[Probe], bool], shrink: bool = True) -> Probe:
        """The simplest wanted sample, from those with a glaring error if there are any."""
        glaring = any(wanted(sample) and self.is_glaring(sample) for sample in self._returned)

        def shows(sample: Probe) -> bool:
            return wanted(sample) and (not glaring or self.is_glaring(sample))

        if shrink:
            self.grid.search(shows)
        return min(filter(shows, self._returned), key=self.grid.complexity)

    def example(self, sample: Probe) -> Example:
        return Example(sample.row, self[sample], self.true(sample), dtype=self.grid.format.name)


def on_the_grid(function: Caller, grid: Grid) -> list[Results]:
    columns = function([sample.row for sample in grid.samples])
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    returned = {
        sample: dict(zip(columns, row, strict=True))
        for sample, row in zip(grid.samples, rows, strict=True)
    }
    return [Results(function, grader, returned) for grader in graders(grid, columns).values()]
