"""Planning and testing in turn, until a plan holds on points that it has never seen."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sympy as sp

from lossproof import effort
from lossproof.errors import AccuracyError
from lossproof.formats import FLOAT64
from lossproof.formula.reading import Formula
from lossproof.oracle.multiple_roots import root_points
from lossproof.oracle.points import Point, admitted, columns_of, draw, scattered
from lossproof.oracle.reference import Oracle, exponent_units
from lossproof.program import graph
from lossproof.program.arrays import Mask
from lossproof.program.kernelset import Program, Result, kernel_of, places
from lossproof.program.primitives import _is_extreme
from lossproof.program.tree import Tree
from lossproof.runtime import Array, Kernels
from lossproof.stabilize.borders import border_points
from lossproof.stabilize.estimate import Judge
from lossproof.stabilize.narrowing import is_usual, narrowed
from lossproof.stabilize.plan import Planner
from lossproof.verify.advice import refusal
from lossproof.verify.measure import Reference
from lossproof.verify.reach import spoiled_nearby
from lossproof.verify.report import ACCEPTED, PROMISED, KernelReport, Report

_ROUNDS = 3  # of planning and testing; a fourth seldom mends what three did not
_LAST_ROUND = 6  # further rounds only narrow the range, or mend a far miss
# A miss by no more than this factor is seldom mended, so it gets only this share of the effort.
_CLOSE, _FOR_CLOSE_MISSES = 2, 0.05
_FAR = 4  # and one by more is worth every round, unless a narrower range leaves it out
_GLANCE = 200  # points: enough to meet most places where a formula is undefined
_POINTS = 3000  # for each continuous symbol, up to three
_SLOW_LESSONS = 40  # points fed back at which a plan needs wide numbers
_LESSONS = 300  # misses fed back in one round


class Attempt:
    """Kernels for `formula` and its two derivatives, or else for its prediction `expr` alone.

    With `may_give_up`, it raises NeedsSlack where slack may help and no narrower range can.
    """

    def __init__(
        self,
        formula: Formula,
        progress: Callable[[str], None],
        expr: sp.Expr | None = None,
        may_give_up: bool = False,
    ) -> None:
        self.formula, self.oracle = formula, Oracle(formula, expr)
        self.results: Sequence[Result] = (
            formula.signature.indices if expr is None else ["prediction"]
        )
        self._glance()
        planner = Planner(self.formula, self.oracle, may_give_up and bool(exponent_units(formula)))
        progress("Choosing stable forms")
        self._plan(planner)
        for seed in itertools.count(1):
            progress("Verifying against Arb")
            self.formula = dataclasses.replace(formula, ranges=planner.formula.ranges)
            self._refer(probing_points(self.formula, self.oracle, self.plan.every_tree, seed))
            judge = Judge(self.reference.columns, formula.format)
            errors = self._errors(list(map(judge.floats, self.plan.graphs)))
            if errors.max() <= PROMISED or seed == _LAST_ROUND:
                break
            progress("Mending the forms that missed")
            if not self._mend(planner, errors, seed):
                break
        self._require_resolved(self.reference.unresolved)
        spoiled = np.any(list(map(judge.is_spoiled, self.plan.graphs)), axis=0)
        self.spoiled = {name: x[spoiled] for name, x in self.reference.columns.items()}
        # With several inputs, the corners where plain arithmetic fails can be too thin to sample.
        self.needs_wide = spoiled.any() or not self._has_one_input()

    def verify(self, program: Program, kernels: Kernels) -> dict[str, KernelReport]:
        """Measure the runtime and the module itself."""
        reference, failed = self.reference, np.zeros(len(self.reference.points), dtype=bool)
        is_float64 = self.formula.format is FLOAT64
        computed = self._run(kernels) if is_float64 else self._simulated(program)
        found: dict[Result, KernelReport] = {}
        for order, (result, entries) in enumerate(zip(self.results, computed, strict=True)):
            errors = reference.worst_errors(order, entries)
            found[result] = reference.report(order, errors)
            failed |= errors > ACCEPTED
        if failed.any():
            trouble = "No code was found that is accurate to 1e-12"
            message = refusal(self.formula, trouble, self._points(failed), self._points(~failed))
            raise AccuracyError(message, Report(by_kernel(found), message))
        return by_kernel(found)

    def _run(self, kernels: Kernels) -> Iterator[list[Array]]:
        """Each result, from the runtime and from the module, wherever it stands in their arrays."""
        for name, results in itertools.groupby(self.results, kernel_of):
            runs = list(map(self.reference.run, (getattr(kernels, name), kernels.standalone(name))))
            yield from ([x[:, *place] for x in runs for place in places(r)] for r in results)

    def _simulated(self, program: Program) -> Iterator[list[Array]]:
        """As a target would compute each result if its functions rounded correctly."""
        columns = self.reference.columns
        judge, is_far = (
            Judge(columns, self.formula.format),
            np.zeros(len(self.reference.points), bool),
        )
        for name in program.reach.keys() & columns.keys():
            is_far |= _is_extreme(columns[name], *program.reach[name])
        for x in (program.graphs[result] for result in self.results):
            yield [np.where(is_far, judge.floats(x), judge.plain(x))]

    def _glance(self) -> None:
        """Before any long work, refuse what is undefined and leave out what no oracle can reach."""
        for seed in itertools.count(_LAST_ROUND + 1):
            self._refer(draw(self.formula, _GLANCE, seed))
            wider = self.formula
            self.formula = narrowed(wider, self._points(self.reference.unresolved), boldly=True)
            if self.formula is wider:
                return

    def _refer(self, points: list[Point]) -> None:
        self.reference = Reference(self.oracle, points)
        if (unresolved := self.reference.unresolved).any():
            self._require_resolved(unresolved & is_usual(self.formula, points))

    def _require_resolved(self, unresolved: Mask) -> None:
        if unresolved.any():
            trouble = "The formula is undefined, or beyond what can be evaluated,"
            failures, passes = (self._points(x) for x in (unresolved, ~self.reference.unresolved))
            message = refusal(self.formula, trouble, failures, passes)
            raise AccuracyError(message, Report({}, message))

    def _errors(self, results: list[Array]) -> Array:
        """A cliff counts as a failure, unless one lies in the usual range and so must stay."""
        reference = self.reference
        errors = [reference.errors(order, x, PROMISED) for order, x in enumerate(results)]
        stay = is_usual(self.formula, self._points(reference.cliffs)).any()
        return np.where(reference.cliffs & ~stay, np.inf, np.max(errors, axis=0))

    def _plan(self, planner: Planner) -> None:
        self.plan = planner.plan()
        if not self._has_one_input() and (slow := spoiled_nearby(self.formula, self.plan.graphs)):
            planner.learn(slow[:_SLOW_LESSONS])
            self.plan = planner.plan()

    def _mend(self, planner: Planner, errors: Array, seed: int) -> bool:
        """By better forms, or else by a narrower range. False if neither is to be had."""
        misses, failures = (self._points(errors > bound) for bound in (PROMISED, ACCEPTED))
        is_close = errors.max() <= _CLOSE * PROMISED and effort.is_short(_FOR_CLOSE_MISSES)
        if is_close or (effort.is_short() and not failures):
            return False  # the report gives the bound that was met
        is_far = is_usual(self.formula, self._points(errors > _FAR * PROMISED)).any()
        if planner.narrow_wholly(failures) or seed < _ROUNDS or is_far:
            lessons = [*failures[:_LESSONS], *misses[:_LESSONS]]
            planner.learn(lessons + scattered(self.formula, lessons, _LESSONS, seed))
            earlier = self.plan
            self._plan(planner)
            if self.plan != earlier or planner.formula.ranges != self.formula.ranges:
                return True
        keeps_the_promise = not is_usual(self.formula, misses).any()
        if not planner.narrow(misses if keeps_the_promise else failures):
            return False
        self._plan(planner)
        return True

    def _points(self, rows: Mask) -> list[Point]:
        return [self.reference.points[row] for row in np.flatnonzero(rows)]

    def _has_one_input(self) -> bool:
        """Whether the kernels are functions of one number, such as z or z - y."""
        inputs = {graph.inputs(self.formula.signature)[s] for s in self.oracle.continuous}
        readers = [x for x in graph.walk(self.plan.graphs) if inputs & set(x.args)]
        return len(inputs) == 1 or (len(readers) == 1 and readers[0].op in ("add", "sub"))


def probing_points(formula: Formula, oracle: Oracle, trees: list[Tree], seed: int) -> list[Point]:
    """From all over the domain, from both sides of each switch, and from beside double roots."""
    points = draw(formula, _POINTS * min(len(oracle.continuous), 3), seed)
    points += border_points(trees, points, formula)
    roots = root_points(oracle, points)
    return points + (admitted(formula, columns_of(roots)) if roots else [])


def by_kernel(reports: dict[Result, KernelReport]) -> dict[str, KernelReport]:
    """The worst of each kernel's entries."""
    groups = itertools.groupby(reports, kernel_of)
    return {name: max((reports[r] for r in group), key=lambda x: x.error) for name, group in groups}
