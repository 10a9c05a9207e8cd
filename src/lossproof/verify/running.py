"""The error of a module for a framework, found by running it against the oracle."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import sympy as sp

from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.oracle.points import Point
from lossproof.oracle.reference import Oracle
from lossproof.program.formats import Array
from lossproof.program.kernelset import Program, Result, kernel_of, places
from lossproof.verify.attempt import by_kernel, probing_points
from lossproof.verify.measure import Reference
from lossproof.verify.report import KernelReport

_SEED = 16  # none that the forms were chosen or refined with

# From a kernel's name and the inputs, to its result by each route that a caller's can take.
Run = Callable[[str, Mapping[str, Array]], Iterable[Array]]


def forgiven_error(format: Format, flushes: bool) -> float:
    """The smallest normal number, or more on a target that `flushes` subnormal numbers to 0.

    A step there loses up to that number, and not half the smallest subnormal one. Whatever
    magnifies the one loss magnifies the other.
    """
    return format.smallest_normal / (format.unit if flushes else 1)


def served_points(formula: Formula, program: Program, flushes: bool) -> list[Point]:
    """A target that `flushes` is given no subnormal input."""
    least = formula.format.smallest_normal if flushes else 0.0
    points = probing_points(formula, Oracle(formula), [*program.trees.values()], _SEED)
    return [point for point in points if not any(0 < abs(x) < least for x in point.values())]


def measured(
    formula: Formula, program: Program, link: sp.Expr | None, run: Run, flushes: bool
) -> dict[str, KernelReport]:
    """`link` is the prediction, if the module has one."""
    points = served_points(formula, program, flushes)
    forgiven = forgiven_error(formula.format, flushes)
    found = dict(_reports(Oracle(formula), [*formula.signature.indices], points, run, forgiven))
    if link is not None:
        found |= _reports(Oracle(formula, link), ["prediction"], points, run, forgiven)
    return by_kernel(found)


def _reports(
    oracle: Oracle, results: list[Result], points: list[Point], run: Run, forgiven: float
) -> Iterator[tuple[Result, KernelReport]]:
    reference = Reference(oracle, points)
    runs = {name: [*run(name, reference.columns)] for name in {*map(kernel_of, results)}}
    for order, result in enumerate(results):
        entries = (x.T[place[::-1]] for x in runs[kernel_of(result)] for place in places(result))
        truth = reference.values[order]
        with np.errstate(all="ignore"):
            routes = [np.where(abs(x - truth) < forgiven, truth, x) for x in entries]
        yield result, reference.report(order, reference.worst_errors(order, routes))
