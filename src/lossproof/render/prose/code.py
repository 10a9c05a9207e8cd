"""The stable forms and their verification, for the printed derivation."""

from collections.abc import Iterator, Sequence

import sympy as sp

from lossproof.backends.names import Names
from lossproof.backends.numpy.spellings import spell
from lossproof.backends.statements import body
from lossproof.calculus.lettering import spelled
from lossproof.document import Block, Code, Figure, Section, Table, Text
from lossproof.formula.reading import Formula
from lossproof.formula.signature import Index
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.kernelset import DERIVATIVES, Program, kernel_of
from lossproof.program.lowering import lowered
from lossproof.program.meaning import MEANINGS, meaning
from lossproof.program.tree import regions
from lossproof.verify.report import Report

PLOT, ERROR_PLOT = "function.png", "error.png"
_LONGEST_FORM = 16  # operations; a longer one is read more easily as code
_MOST_LINES = 70  # of code: about a page
_WIDE = Text(
    "For inputs so extreme that a step could overflow or underflow, the module repeats the same "
    "operations with an unbounded exponent."
)


def sections(formula: Formula, program: Program, report: Report) -> list[Section]:
    forms = _over_classes if formula.over_classes else _forms
    errors = Figure(ERROR_PLOT, "Error of the generated code and of the plain formula.")
    return [
        Section("Stable code", tuple(forms(formula, program))),
        Section("Verification", (*report.blocks(), errors)),
    ]


def plot(formula: Formula) -> Section:
    caption = "The function and its two derivatives."
    if formula.over_classes:
        caption = (
            "The loss of three classes and its two derivatives, along the first class's score."
        )
    elif formula.scores[1:]:
        caption = "The loss and its two derivatives along each score, with the others fixed."
    return Section("Plot", (Figure(PLOT, caption, is_tall=bool(formula.scores[1:])),))


def _listing(lead: str, formula: Formula, program: Program, kernels: Sequence[str]) -> list[Block]:
    lower = lowered(program)
    source = body(lower, kernels, Names(formula, lower), spell)
    if (count := source.count("\n")) > _MOST_LINES:
        return [Text(f"The generated kernel takes {count} lines, so it is left to the module.")]
    return [Text(f"The generated kernel does these operations, {lead}."), Code(source)]


def _forms(formula: Formula, program: Program) -> Iterator[Block]:
    found = [
        (_named(formula, index), *region)
        for index in formula.signature.indices
        for region in regions(program.trees[index])
    ]
    nodes = [x for _, path, form in found for x in (form, *(test for test, _ in path))]
    if len(found) <= 8 and all(_is_short(x) for x in nodes):
        yield Text(
            "In float64, each result is computed in the form that keeps its digits in that region."
        )
        rows = []
        for name, path, form in found:
            tests = [meaning(test) if holds else meaning(test).negated for test, holds in path]
            rows.append((name, sp.And(*tests) if tests else "everywhere", meaning(form)))
        yield Table(("Kernel", "Region", "Form"), tuple(rows))
    yield from _listing("which its regions and results share", formula, program, DERIVATIVES)
    if program.reach:
        yield _WIDE


def _over_classes(formula: Formula, program: Program) -> Iterator[Block]:
    if any(x.op == "greatest" for x in graph.walk(program.roots(["value"]))):
        yield Text(
            "The greatest score is taken from each, so that no exponential overflows. A "
            "probability near 1 is never subtracted from 1: the other classes' are added up."
        )
    kernels = "value", "gradient", "diagonal"
    yield from _listing("on arrays with the classes first", formula, program, kernels)
    if rank := len(program.results(["left"])):
        yield Text(f"Off its diagonal, the Hessian is kept as a matrix of rank {rank} at most.")
    if "far" in program.graphs:
        yield _WIDE


def _named(formula: Formula, index: Index) -> str:
    """Such as "hessian", or "hessian in μ and u"."""
    scores = dict.fromkeys(formula.signature.variables(index)) if formula.scores[1:] else ()
    return f"{kernel_of(index)} in {spelled(*scores)}" if scores else kernel_of(index)


def _is_short(root: Node) -> bool:
    operations = [x.op for x in graph.walk([root]) if x.args]
    return len(operations) <= _LONGEST_FORM and set(operations) <= MEANINGS.keys()
