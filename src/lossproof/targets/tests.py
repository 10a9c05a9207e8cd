"""Writes the tests that go beside a framework's module."""

import itertools
from collections.abc import Iterator

from lossproof.backends.names import identifier
from lossproof.backends.source import TEMPLATES
from lossproof.backends.tensors.framework import Framework, shortest
from lossproof.backends.tests import probes
from lossproof.compiling import Compiled
from lossproof.formula.reading import Formula
from lossproof.oracle.classes import SINGLES
from lossproof.oracle.reference import Oracle
from lossproof.program.kernelset import DERIVATIVES
from lossproof.verify.classes import ClassReference
from lossproof.verify.report import PROMISED, Report
from lossproof.verify.running import SEED, Trial

_ROWS = 100  # of each table, about
_SLACK = 4  # times the bound that was met, since another device's exp and log round otherwise

Line = tuple[list[float], list[float], list[float]]  # inputs, true results, and their tolerances


def write_tests(framework: Framework, served: list[tuple[Compiled, Report]]) -> str:
    """`served` has the program for each format, and the report on running it."""
    formula = served[0][0].formula
    count = SINGLES if formula.over_classes else len(formula.scores)
    has_rows = formula.over_classes and not formula.takes_class_numbers
    widths = (count, count if has_rows else len(formula.labels))[: 1 + formula.has_label]
    return TEMPLATES.get_template(f"backends/{framework.name}/test_module.py.jinja").render(
        name=formula.name,
        framework=framework,
        shapes=[(width,) * (width > 1) for width in widths],
        parameters=tuple(identifier(s.name) for s in formula.parameters),
        results=[(count,) * order * (count > 1) for order in range(len(DERIVATIVES))],
        tables={report.dtype: [*_table(framework, each, report)] for each, report in served},
    )


def _table(framework: Framework, compiled: Compiled, report: Report) -> Iterator[str]:
    """Without the points that have no single finite answer, as on a kink."""
    formula, format = compiled.formula, compiled.formula.format
    trial = Trial(framework, formula, compiled.program)
    slack = _SLACK * max(k.bound for k in report.kernels.values()) / PROMISED
    lines = (
        _over_classes(formula, trial, report) if formula.over_classes else _lines(formula, trial)
    )
    for inputs, true, tolerances in lines:
        allowed = [max(slack * tolerance, trial.forgiven) for tolerance in tolerances]
        if sum(map(abs, true + allowed)) < format.largest / 2:
            cells = (" ".join(repr(shortest(x, format)) for x in part) for part in (inputs, true))
            yield " | ".join([*cells, " ".join(f"{error:.0e}" for error in allowed)])


def _lines(formula: Formula, trial: Trial) -> Iterator[Line]:
    points = trial.points()
    points = points[:: max(1, len(points) // _ROWS)]
    symbols = (*formula.scores, *formula.labels * formula.has_label, *formula.parameters)
    entries = (e for order in range(len(DERIVATIVES)) for e in probes.entries(formula, order))
    positions = [probes.position(formula, entry) for entry in entries]
    for point, truth in zip(points, Oracle(formula).over(points), strict=True):
        true, tolerances = ([x[i] for i in positions] for x in (truth.values, truth.tolerances()))
        spans = (probes.span(truth, point, i) for i in positions)
        is_single = all(high - low <= x for (low, high), x in zip(spans, tolerances, strict=True))
        if is_single and not truth.is_on_a_cliff():
            yield [point[s.name] for s in symbols], true, tolerances


def _over_classes(formula: Formula, trial: Trial, report: Report) -> Iterator[Line]:
    """Rows of as many classes as the oracle tells apart. The labelled one is the first."""
    reference = ClassReference(formula, SEED)
    oracle, calls = reference.oracle, (c for c in reference.calls if c.z.shape[1] == SINGLES)
    entries = [
        (kernel, tuple(sorted(classes)))
        for order, kernel in enumerate(DERIVATIVES)
        for classes in itertools.product(range(SINGLES), repeat=order)
    ]
    for point, truth in (
        row for call in calls for row in zip(call.points, call.truths, strict=True)
    ):
        scores, labels, parameters = (
            [point[s.name] for s in group]
            for group in (oracle.scores[:SINGLES], oracle.labels[:SINGLES], formula.parameters)
        )
        if trial.admits(point):
            yield (
                [*scores, *(labels or [0.0] * formula.has_label), *parameters],
                [float(truth.balls[entry]) for entry in entries],
                [truth.tolerance(entry, report[entry[0]].allowance) for entry in entries],
            )
