"""The stable forms and their verification, for the printed derivation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from lossproof.backends.names import Names
from lossproof.backends.numpy.spellings import spell
from lossproof.backends.statements import body
from lossproof.calculus.lettering import spelled
from lossproof.document import Block, Code, Section, Table, Text
from lossproof.formula.functions import elementary
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula
from lossproof.formula.signature import Index
from lossproof.oracle.reference import Oracle
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.kernelset import DERIVATIVES, Program, kernel_of
from lossproof.program.lowering import lowered
from lossproof.program.meaning import MEANINGS, meaning
from lossproof.program.tree import regions
from lossproof.render.slices import slices
from lossproof.runtime import Array, Kernels
from lossproof.verify.measure import Reference
from lossproof.verify.report import Report

_LONGEST_FORM = 16  # operations; a longer one is read more easily as code
_SPECIAL = sp.erf, sp.erfc, sp.loggamma, sp.polygamma  # which NumPy lacks
_WIDE = Text(
    "For inputs so extreme that a step could overflow or underflow, the module repeats the same "
    "operations with an unbounded exponent."
)


def sections(formula: Formula, program: Program, report: Report) -> list[Section]:
    forms = _over_classes if formula.over_classes else _forms
    return [
        Section("Stable code", tuple(forms(formula, program))),
        Section("Verification", report.blocks()),
    ]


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
    yield Text("The generated kernel does these operations, which its regions and results share.")
    lower = lowered(program)
    yield Code(body(lower, DERIVATIVES, Names(formula, lower), spell))
    if program.reach:
        yield _WIDE


def _over_classes(formula: Formula, program: Program) -> Iterator[Block]:
    if any(x.op == "greatest" for x in graph.walk(program.roots(["value"]))):
        yield Text(
            "The greatest score is taken from each, so that no exponential overflows. A "
            "probability near 1 is never subtracted from 1: the other classes' are added up."
        )
    yield Text("The generated kernel does these operations, on arrays with the classes first.")
    lower = lowered(program)
    yield Code(body(lower, ("value", "gradient", "diagonal"), Names(formula, lower), spell))
    rank = len(program.results(["left"]))
    if rank:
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


@dataclass(frozen=True)
class ErrorCurves:
    """Errors along z in units of ε, by kernel name. They are infinite where a result is NaN."""

    z: Array
    score: str  # its name
    setting: dict[str, float]  # the label and the parameters
    generated: dict[str, Array]
    naive: dict[str, Array]


def error_curves(formula: Formula, kernels: Kernels) -> ErrorCurves:
    """Along the first score."""
    row = slices(formula, kernels)[0]
    one = row[-1 if formula.label_values and not formula.over_classes else 0]
    (low, high), score = one.limits, one.formula.score.name
    z = np.linspace(max(low, min(high, 50) - 100), min(high, max(low, -50) + 100), 402)[1:-1]
    points = [{score: float(x)} | one.fixed for x in z]
    reference = Reference(Oracle(one.formula), points)
    computed = one(z), _naive(one.formula, reference.columns)
    generated, naive = (
        {
            name: reference.errors(order, results[order], exact_above=0.0)
            for order, name in enumerate(DERIVATIVES)
        }
        for results in computed
    )
    return ErrorCurves(z, score, one.labels | one.fixed, generated, naive)


def _naive(formula: Formula, columns: dict[str, Array]) -> list[Array]:
    """The formula and SymPy's derivatives of it, lambdified as they stand."""
    pieces = [(elementary(piece), sp.And(*tests)) for tests, piece in leaves(split(formula.expr))]
    exprs = [
        sp.Piecewise(*((piece.diff(formula.score, order), test) for piece, test in pieces))
        for order in range(3)
    ]
    modules = ["scipy", "numpy"] if sp.Tuple(*exprs).has(*_SPECIAL) else "numpy"
    with np.errstate(all="ignore"):
        results = sp.lambdify(list(formula.domains), exprs, modules, dummify=True)(
            *(columns[s.name] for s in formula.domains)
        )
    return [
        np.broadcast_to(np.asarray(x, dtype=float), len(columns[formula.score.name]))
        for x in results
    ]
