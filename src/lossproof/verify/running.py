"""The error of a module for a framework, found by running it against the oracle."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import sympy as sp

from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.oracle.points import Point
from lossproof.oracle.reference import Oracle
from lossproof.program.formats import Array
from lossproof.program.kernelset import Program, Result, kernel_of, places
from lossproof.program.primitives import _is_extreme
from lossproof.verify.attempt import by_kernel, probing_points
from lossproof.verify.measure import Reference
from lossproof.verify.report import KernelReport

_SEED = 16  # none that the forms were chosen or refined with

# From a kernel's name and the inputs, to its result by each route that a caller's can take.
Run = Callable[[str, Mapping[str, Array]], list[Array]]


def flushed_error(format: Format) -> float:
    """What is forgiven in place of the smallest normal number, where a step flushes to 0.

    Such a step loses up to that number, and not half the smallest subnormal one. Whatever
    magnifies the one loss magnifies the other.
    """
    return format.smallest_normal / format.unit


def measured(
    formula: Formula, program: Program, link: sp.Expr | None, run: Run, flushes: bool
) -> dict[str, KernelReport]:
    """`link` is the prediction. A target that `flushes` subnormal numbers is given none."""
    forgiven = flushed_error(formula.format) if flushes else 0.0
    oracle = Oracle(formula)
    normal = (-np.inf, np.inf, formula.format.smallest_normal)
    limits = [*program.ranges.items(), *((s.name, normal) for s in formula.domains if flushes)]
    trees = [tree for result, tree in program.trees.items() if link or result != "prediction"]
    points = [
        point
        for point in probing_points(formula, oracle, trees, _SEED)
        if not any(_is_extreme(np.float64(point[name]), *reach) for name, reach in limits)
    ]
    found = dict(_reports(oracle, [*formula.signature.indices], points, run, forgiven))
    if link is not None:
        found |= _reports(Oracle(formula, link), ["prediction"], points, run, forgiven)
    return by_kernel(found)


def _reports(
    oracle: Oracle, results: list[Result], points: list[Point], run: Run, forgiven: float
) -> Iterator[tuple[Result, KernelReport]]:
    reference = Reference(oracle, points)
    runs = {name: run(name, reference.columns) for name in dict.fromkeys(map(kernel_of, results))}
    for order, result in enumerate(results):
        entries = (x[:, *place] for x in runs[kernel_of(result)] for place in places(result))
        truth = reference.values[order]
        with np.errstate(all="ignore"):
            routes = [np.where(abs(x - truth) < forgiven, truth, x) for x in entries]
        yield result, reference.report(order, reference.worst_errors(order, routes))
