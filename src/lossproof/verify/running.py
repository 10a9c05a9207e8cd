"""The error of a module for a framework, found by running it against the oracle."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import mode

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from lossproof.backends.tensors.framework import Framework
from lossproof.formula.reading import Formula
from lossproof.oracle.points import Point
from lossproof.oracle.reference import Oracle
from lossproof.program.arrays import Array
from lossproof.program.kernelset import Program, Reach, Result, kernel_of, places
from lossproof.prove.facts.prediction import prediction
from lossproof.stabilize.narrowing import is_usual, narrowed
from lossproof.verify.attempt import by_kernel, probing_points
from lossproof.verify.classes import ClassReference
from lossproof.verify.measure import Reference
from lossproof.verify.report import ACCEPTED, KernelReport

SEED = 16  # none that the forms were chosen or refined with
_NARROWINGS = 3  # each followed by a fresh trial
_WIDEST = 2  # of the allowances for a kernel over classes

# From a kernel's name, its scores and any labels, and its parameters, to its result by each route
# that a caller's can take. Over classes, "factors" is a kernel too.
Run = Callable[[str, list[np.ndarray], list[np.ndarray]], Iterable[Array]]


def measured(
    framework: Framework, formula: Formula, program: Program, run: Run, predicts: bool
) -> tuple[dict[str, KernelReport], Mapping[str, Reach]]:
    """Each kernel's report, in ranges that are narrowed further if only extreme inputs fail."""
    for _ in range(_NARROWINGS + 1):
        trial, ranges = Trial(framework, formula, program), formula.ranges
        kernels = trial.measured(run, predicts)
        if not trial.failures or is_usual(formula, trial.failures).any():
            break
        formula = narrowed(formula, trial.failures)
    return kernels, ranges


class Trial:
    """The points at which a framework's module is measured, in the format of `formula`."""

    def __init__(self, framework: Framework, formula: Formula, program: Program) -> None:
        self._framework, self._formula, self._program = framework, formula, program
        self.forgiven = framework.forgiven_error(formula.format)
        self.failures: list[Point] = []

    def admits(self, point: Point) -> bool:
        """A framework that flushes subnormal numbers is given none."""
        least = self._formula.format.smallest_normal * self._framework.flushes
        return not any(0 < abs(x) < least for x in point.values())

    def points(self) -> list[Point]:
        formula, trees = self._formula, [*self._program.trees.values()]
        return list(filter(self.admits, probing_points(formula, Oracle(formula), trees, SEED)))

    def measured(self, run: Run, predicts: bool) -> dict[str, KernelReport]:
        formula = self._formula
        if formula.over_classes:
            return self._over_classes(run, predicts)
        points = self.points()
        found = dict(self._reports(Oracle(formula), [*formula.signature.indices], points, run))
        if predicts:
            oracle = Oracle(formula, prediction(formula))
            found |= self._reports(oracle, ["prediction"], points, run)
        return by_kernel(found)

    def _reports(
        self, oracle: Oracle, results: list[Result], points: list[Point], run: Run
    ) -> Iterator[tuple[Result, KernelReport]]:
        formula, reference = self._formula, Reference(oracle, points)

        def joined(group: tuple[sp.Symbol, ...]) -> Array:
            columns = [reference.columns[s.name] for s in group]
            return np.stack(columns, -1) if group[1:] else columns[0]

        rows = list(map(joined, (formula.scores, formula.labels)[: 1 + formula.has_label]))
        names = {*map(kernel_of, results)}
        runs = {name: self._results(run, name, rows, reference.columns) for name in names}
        for order, result in enumerate(results):
            truth = reference.values[order]
            entries = (x.T[at[::-1]] for x in runs[kernel_of(result)] for at in places(result))
            with np.errstate(all="ignore"):
                routes = [np.where(abs(x - truth) < self.forgiven, truth, x) for x in entries]
            errors = reference.worst_errors(order, routes)
            self.failures += itertools.compress(points, errors > ACCEPTED)
            yield result, reference.report(order, errors)

    def _over_classes(self, run: Run, predicts: bool) -> dict[str, KernelReport]:
        reference = ClassReference(self._formula, SEED)
        counts = [call.z.shape[1] for call in reference.calls]
        once = {max(counts)} if self._framework.compiles_each_shape else {*counts}
        firsts, usual = {*map(counts.index, once)}, mode(counts)
        # A call takes long, so only the usual number of classes has many.
        reference.calls = [
            call for i, call in enumerate(reference.calls) if i in firsts or counts[i] == usual
        ]

        @np.errstate(all="ignore")
        def each(z: Array, y: np.ndarray, given: Point, is_small: bool) -> list[tuple[str, Array]]:
            rows = [z, y][: 1 + self._formula.has_label]
            names = ["value", "gradient", *["hessian"] * is_small]
            if is_small or not self._framework.compiles_each_shape:
                names += ["factors", *["prediction"] * predicts]
            found = ((name, x) for name in names for x in self._results(run, name, rows, given))
            return [("diagonal", x[:, 0]) if name == "factors" else (name, x) for name, x in found]

        found = [x for x in reference.measure(each, self.forgiven) if self.admits(x.point)]
        misses = (x.point for x in found if not x.errors[_WIDEST] <= ACCEPTED)
        self.failures += map(reference.extremes, misses)
        return reference.reports(found, _WIDEST)

    def _results(
        self, run: Run, kernel: str, rows: list[np.ndarray], given: Mapping[str, ArrayLike]
    ) -> list[Array]:
        dtype, parameters = self._formula.format.name, self._formula.parameters
        values = [np.asarray(given[s.name], dtype) for s in parameters]
        typed = [x.astype(dtype) for x in (rows[:1] if kernel == "prediction" else rows)]
        return list(run(kernel, typed, values))
