"""The error of kernels over classes against the oracle, on rows that they were not made from."""

import math
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import sympy as sp

from lossproof.formula.classes import link_of
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K
from lossproof.json_types import JsonValue
from lossproof.oracle.classes import SINGLES, ClassOracle, ClassTruth, Entry, Errors
from lossproof.oracle.points import Point
from lossproof.oracle.rows import ROWS, draw_rows
from lossproof.program.arrays import Array
from lossproof.runtime import Kernels
from lossproof.verify.report import ACCEPTED, PROMISED, KernelReport

_CALLS = 96  # each with its own parameters and number of classes
_MOST_IN_A_HESSIAN = 130  # classes: beyond them only its diagonal is measured
_ROUGH = 1.0  # an error below this is only bounded, which spares its sensitivities

# From scores, labels, parameters and whether whole Hessians are wanted, to arrays by their kernel:
# "value", "gradient", "diagonal", "hessian" and "prediction". A kernel may come more than once.
Run = Callable[[Array, np.ndarray, Point, bool], list[tuple[str, Array]]]


@dataclass(frozen=True)
class Measured:
    """One number of one kernel."""

    kernel: str
    point: Point
    errors: Errors


@dataclass(frozen=True)
class _Call:
    z: Array
    y: np.ndarray
    parameters: Point
    points: list[Point]
    truths: list[ClassTruth]
    places: list[list[int]]  # in each row, the columns of the oracle's single classes


class ClassReference:
    """The truth at fixed rows, for `formula` and for its prediction."""

    def __init__(self, formula: Formula, seed: int = 1) -> None:
        self.formula, self.oracle = formula, ClassOracle(formula, link_of(formula))
        rng = random.Random(seed)
        self.calls = [self._call(points, rng) for points in draw_rows(self.oracle, _CALLS, seed)]

    def measure(self, run: Run, forgiven: float = 0.0) -> list[Measured]:
        """A NumPy warning is an error. So small a gap as `forgiven` is none."""
        found: list[Measured] = []
        for call in self.calls:
            with np.errstate(all="raise"):
                is_small = call.z.shape[1] <= _MOST_IN_A_HESSIAN
                results = run(call.z, call.y, call.parameters, is_small)
            for row, truth in enumerate(call.truths):
                for entry in truth.balls:
                    for computed in {*_numbers(results, entry, row, call.places[row])}:
                        errors = (0.0, 0.0, 0.0)
                        if not (forgiven and abs(truth.balls[entry] - computed) < forgiven):
                            errors = truth.errors(entry, computed, _ROUGH)
                        found.append(Measured(entry[0], call.points[row], errors))
        return found

    def reports(self, measured: list[Measured], widest: int) -> dict[str, KernelReport]:
        """Each kernel gets a wider allowance, up to `widest`, only where the last one fails."""
        found = {}
        for kernel in dict.fromkeys(each.kernel for each in measured):
            own = [each for each in measured if each.kernel == kernel]
            errors = np.array([each.errors for each in own])
            limits = (np.clip(errors[:, 1].max(), PROMISED, ACCEPTED), ACCEPTED)[:widest]
            allowance = next((i for i, x in enumerate(limits) if errors[:, i].max() <= x), widest)
            worst = own[errors[:, allowance].argmax()]
            place = self.described(worst.point)
            found[kernel] = KernelReport(
                worst.errors[allowance], place, len(own), allowance=allowance
            )
        return found

    def extremes(self, point: Point) -> Point:
        """With the largest score in place of them all, and the least usual entry of the label."""
        scores, labels = (
            [point[s.name] for s in x] for x in (self.oracle.scores, self.oracle.labels)
        )
        entry = max(labels, key=lambda x: abs(math.frexp(x)[1]), default=0.0)
        return point | {
            self.formula.score.name: max(scores, key=abs),
            self.formula.label.name: entry,
        }

    def described(self, point: Point) -> Mapping[str, JsonValue]:
        """As a row, whose labelled class is the first."""
        formula, count = self.formula, int(point[K.name])

        def row(symbols: list[sp.Symbol]) -> str:
            shown = [f"{point[s.name]:.6g}" for s in symbols[:count]]
            repeated = f" {count - SINGLES} times" * (count > len(symbols))
            return f"({', '.join(shown)}{repeated})"

        found: dict[str, JsonValue] = {formula.score.name: row(self.oracle.scores)}
        if formula.has_label:
            found[formula.label.name] = row(self.oracle.labels) if self.oracle.labels else 0
        return found | {s.name: point[s.name] for s in formula.parameters}

    def _call(self, points: list[Point], rng: random.Random) -> _Call:
        count = int(points[0][K.name])
        places = [rng.sample(range(count), min(count, SINGLES)) for _ in points]

        def spread(symbols: list[sp.Symbol]) -> Array:
            found = np.empty((ROWS, count))
            for row, point, columns in zip(found, points, places, strict=True):
                row[:] = point[symbols[-1].name]
                row[columns] = [point[s.name] for s in symbols[: len(columns)]]
            return found

        labels = self.oracle.labels
        y = spread(labels) if labels else np.array([columns[0] for columns in places])
        parameters = {s.name: points[0][s.name] for s in self.formula.parameters}
        truths = list(map(self.oracle.at, points))
        return _Call(spread(self.oracle.scores), y, parameters, points, truths, places)


def run_of(kernels: Kernels) -> Run:
    """The runtime's results, and the module's own."""

    def run(z: Array, y: np.ndarray, given: Point, has_hessians: bool) -> list[tuple[str, Array]]:
        rows = (z, y) if kernels.HAS_LABEL else (z,)
        calls = dict.fromkeys(["value_gradient", "gradient_diagonal"], rows)
        calls |= {"hessian": rows} if has_hessians else {}
        calls |= {"prediction": (z,)} if hasattr(kernels, "prediction") else {}
        found: list[tuple[str, Array]] = []
        for name, arguments in calls.items():
            for function in (getattr(kernels, name), kernels.standalone(name)):
                results = function(*arguments, **given)
                found += zip(name.split("_"), results if "_" in name else [results], strict=True)
        return found

    return run


def _numbers(
    results: list[tuple[str, Array]], entry: Entry, row: int, columns: list[int]
) -> Iterator[float]:
    """Wherever the results hold this entry."""
    kernel, classes = entry
    place = [columns[k] for k in classes]
    for name, x in results:
        if name == kernel:
            yield from (_comparable(x[row, *at]) for at in (place, place[::-1]))
        elif (name, kernel) == ("diagonal", "hessian") and place[0] == place[1]:
            yield _comparable(x[row, place[0]])


def _comparable(x: float) -> float:
    """So that a set holds NaN once."""
    return math.nan if math.isnan(x) else float(x)
