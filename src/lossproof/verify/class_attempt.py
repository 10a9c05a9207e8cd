"""Assembling and measuring in turn, until the kernels of a loss over classes hold."""

import contextlib
import dataclasses
import math
from collections.abc import Callable

import numpy as np
import sympy as sp

from lossproof.errors import AccuracyError
from lossproof.facts import Predicted
from lossproof.formats import FLOAT64
from lossproof.formula.classes import link_of
from lossproof.formula.reading import Formula
from lossproof.oracle.points import Point
from lossproof.program.graph import ZERO, Node
from lossproof.program.kernelset import Program, Reach, Result
from lossproof.prove.facts.classes import over_classes
from lossproof.runtime import Kernels
from lossproof.stabilize.classes.assembly import graphs_of
from lossproof.stabilize.classes.reduction import OutsideTheMethod
from lossproof.stabilize.narrowing import is_usual, narrowed
from lossproof.verify.advice import refusing_long_work
from lossproof.verify.attempt import Attempt
from lossproof.verify.classes import ClassReference, Measured, run_of
from lossproof.verify.reach import find_reach
from lossproof.verify.report import ACCEPTED, Report

_NARROWINGS = 2  # of the ranges, each followed by fresh rows
# Whether more is planned, and the widest allowance. Each is tried if the last failed.
_TRIALS = ((False, 1), (True, 1), (False, 2), (True, 2))
_WHOLE = (-math.inf, math.inf, 0.0)
_UNUSUAL_ROWS = np.array([[1, -np.inf, 2], [1, -np.inf, -np.inf], [1, np.nan, 2], [1, np.inf, 2]])

Graphs = dict[Result, Node]
Planned = tuple[list[Node], dict[str, Reach]]


class ClassAttempt:
    """`known` has what was proved, and `load` makes kernels of a program.

    Only float64 kernels can be run here. A back end measures those of another format.
    """

    def __init__(
        self,
        formula: Formula,
        known: Program,
        load: Callable[[Formula, Program], Kernels],
        progress: Callable[[str], None],
    ) -> None:
        self._known, self._load, self._progress = known, load, progress
        self._link = link_of(formula)
        self._attempts: dict[tuple, tuple[Attempt, Planned]] = {}
        self._references: dict[tuple, ClassReference] = {}
        self._measured: dict[tuple, list[Measured]] = {}
        for is_careful, allowance in _TRIALS:
            self.formula, self.report = formula, Report({})
            try:
                graphs = graphs_of(formula, self._link, self._plan, is_careful, known.convex)
            except OutsideTheMethod as cause:
                self.report = Report({}, f"The kernels over classes cannot serve {cause}.")
                break
            self._settle(graphs, allowance)
            if self.report.ok:
                return
        raise AccuracyError(self.report.refusal or "", self.report)

    def _plan(self, part: Formula, expr: sp.Expr | None) -> Planned:
        if (key := (part.recipe, expr)) not in self._attempts:
            with refusing_long_work():
                attempt = Attempt(part, self._progress, expr)
            graphs, spoiled = attempt.plan.graphs, attempt.spoiled
            reach = find_reach(attempt.formula, graphs, spoiled) if attempt.needs_wide else {}
            self._attempts[key] = attempt, (graphs, reach)
        attempt, planned = self._attempts[key]
        ranges = dict(self.formula.ranges)
        for name in attempt.formula.ranges.keys() & map(str, self.formula.parameters):
            low, high, least = zip(
                attempt.formula.ranges[name], ranges.get(name, _WHOLE), strict=True
            )
            ranges[name] = max(low), min(high), max(least)
        self.formula = dataclasses.replace(self.formula, ranges=ranges)
        return planned

    def _settle(self, graphs: Graphs, allowance: int) -> None:
        """With wide arithmetic if that is needed, and then with narrower ranges."""
        if self.formula.format is not FLOAT64:
            return self._make({"far": ZERO, **graphs})
        if "far" not in graphs and not self._misses(graphs, allowance) and self._takes_any_score():
            return None
        for _ in range(_NARROWINGS + 1):
            failures = self._misses({"far": ZERO, **graphs}, allowance)
            if not failures or is_usual(self.formula, failures).any():
                break
            self.formula = narrowed(self.formula, failures)
        return None

    def _make(self, graphs: Graphs) -> None:
        is_given = self.formula.prediction is not None
        predicts: Predicted | None = (
            None if self._link is None else "given" if is_given else "probability"
        )
        facts = over_classes(self.formula, predicts)
        self.program = dataclasses.replace(
            self._known, graphs={**graphs}, facts=facts, ranges={**self.formula.ranges}
        )
        self.kernels = self._load(self.formula, self.program)

    def _misses(self, graphs: Graphs, allowance: int) -> list[Point]:
        self._progress("Verifying against Arb")
        self._make(graphs)
        ranges = tuple(self.formula.ranges.items())
        with refusing_long_work():
            if ranges not in self._references:
                self._references[ranges] = ClassReference(self.formula, len(self._references) + 1)
            reference = self._references[ranges]
            if (key := (*graphs.values(), ranges)) not in self._measured:
                self._measured[key] = reference.measure(run_of(self.kernels))
        misses = [each for each in self._measured[key] if not each.errors[allowance] <= ACCEPTED]
        refusal = _refusal(reference, misses) if misses else None
        reports = reference.reports(self._measured[key], allowance)
        self.report = Report(reports, refusal, ranges=self.formula.ranges)
        return [reference.extremes(each.point) for each in misses]

    def _takes_any_score(self) -> bool:
        """Whether a score of -inf gives no NaN, and one of NaN or +inf gives nothing else."""
        if self.formula.parameters or not self.formula.takes_class_numbers:
            return False
        is_undefined = ~np.isfinite(_UNUSUAL_ROWS.max(axis=1))
        with contextlib.suppress(ValueError):  # if three classes are too few or too many
            results = run_of(self.kernels)(_UNUSUAL_ROWS, np.zeros(len(_UNUSUAL_ROWS)), {}, True)
            return all((is_undefined == np.isnan(x).T).all() for _, x in results)
        return False


def _refusal(reference: ClassReference, misses: list[Measured]) -> str:
    tamest = min(misses, key=lambda x: np.abs(np.frexp([*x.point.values()])[1]).sum())
    place = ", ".join(f"{name} = {x}" for name, x in reference.described(tamest.point).items())
    return (
        f"The {tamest.kernel} is undefined at {place}, or no code was found that is accurate to "
        "1e-12 there. Narrow the domains of the label and the parameters, with `assume`."
    )
