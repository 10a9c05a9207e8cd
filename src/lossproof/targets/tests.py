"""Writes the tests that go beside a framework's module."""

from collections.abc import Iterator

from lossproof.backends.names import identifier
from lossproof.backends.source import TEMPLATES
from lossproof.backends.tensors.framework import Framework, shortest
from lossproof.backends.tests.probes import span
from lossproof.compiling import Compiled
from lossproof.oracle.reference import Oracle
from lossproof.program.kernelset import places
from lossproof.verify.report import PROMISED, Report
from lossproof.verify.running import forgiven_error, served_points

_ROWS = 100  # of each table, about
_SLACK = 4  # times the bound that was met, since another device's exp and log round otherwise


def write_tests(framework: Framework, served: list[tuple[Compiled, Report]]) -> str:
    """`served` has the program for each format, and the report on running it."""
    formula = served[0][0].formula
    count = len(formula.scores)
    return TEMPLATES.get_template(f"backends/{framework.name}/test_module.py.jinja").render(
        name=formula.name,
        framework=framework,
        shapes=[
            (len(group),) * (len(group) > 1)
            for group in (formula.scores, formula.labels)[: 1 + formula.has_label]
        ],
        parameters=tuple(identifier(s.name) for s in formula.parameters),
        results=[(count,) * order * (count > 1) for order in range(3)],
        tables={
            compiled.formula.format.name: list(_table(framework, compiled, report))
            for compiled, report in served
        },
    )


def _table(framework: Framework, compiled: Compiled, report: Report) -> Iterator[str]:
    """A line for each point: its inputs, then its results, then the errors that they may have."""
    formula, format = compiled.formula, compiled.formula.format
    oracle, forgiven = Oracle(formula), forgiven_error(format, framework.flushes)
    points = served_points(formula, compiled.program, framework.flushes)
    slack = _SLACK * max(k.bound for k in report.kernels.values()) / PROMISED
    symbols = (*formula.scores, *formula.labels * formula.has_label, *formula.parameters)
    entries = sorted(
        (sum(index), place, order)
        for order, index in enumerate(oracle.indices)
        for place in places(index)
    )
    for point in points[:: max(1, len(points) // _ROWS)]:
        truth = oracle.at(point)
        true = [truth.values[order] for *_, order in entries]
        allowed = [max(slack * truth.tolerances()[order], forgiven) for *_, order in entries]
        spans = (span(truth, point, order) for *_, order in entries)
        is_single = all(high - low <= e for (low, high), e in zip(spans, allowed, strict=True))
        is_single = is_single and not truth.is_on_a_cliff()
        if is_single and sum(map(abs, true + allowed)) < format.largest / 2:
            cells = (
                " ".join(repr(shortest(x, format)) for x in numbers)
                for numbers in ([point[s.name] for s in symbols], true)
            )
            yield " | ".join([*cells, " ".join(f"{error:.0e}" for error in allowed)])
