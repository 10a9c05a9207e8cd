"""The stable forms and their verification, for the printed derivation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.backends.names import Names
from lossproof.backends.numpy.spellings import spell
from lossproof.backends.statements import body
from lossproof.document import Block, Code, Section, Table, Text
from lossproof.formula.functions import elementary
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula
from lossproof.oracle.reference import Oracle
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.kernelset import DERIVATIVES, Program, kernel_of
from lossproof.program.lowering import lowered
from lossproof.program.meaning import MEANINGS, meaning
from lossproof.program.tree import regions
from lossproof.runtime import Array, Kernels
from lossproof.verify.measure import Reference
from lossproof.verify.report import Report

_LONGEST_FORM = 16  # operations; a longer one is read more easily as code


def sections(formula: Formula, program: Program, report: Report) -> list[Section]:
    return [
        Section("Stable code", tuple(_forms(formula, program))),
        Section("Verification", report.blocks()),
    ]


def _forms(formula: Formula, program: Program) -> Iterator[Block]:
    found = [
        (kernel_of(index), *region)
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
        yield Text(
            "For inputs so extreme that a step could overflow or underflow, the "
            "module repeats the same operations with an unbounded exponent."
        )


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
    box = Box.around(formula)
    setting = {
        s.name: sampling.plain(s, box)[-1 if box[s].values else 0] for s in box if s != box.score
    }
    low, high = kernels.score_limits
    z = np.linspace(max(low, min(high, 50) - 100), min(high, max(low, -50) + 100), 402)[1:-1]
    reference = Reference(Oracle(formula), [{formula.score.name: float(x)} | setting for x in z])
    computed = list(reference.run(kernels.all)), _naive(formula, reference.columns)
    generated, naive = (
        {
            name: reference.errors(order, results[order], exact_above=0.0)
            for order, name in enumerate(DERIVATIVES)
        }
        for results in computed
    )
    return ErrorCurves(z, formula.score.name, setting, generated, naive)


def _naive(formula: Formula, columns: dict[str, Array]) -> list[Array]:
    """The formula and SymPy's derivatives of it, lambdified as they stand."""
    pieces = [(elementary(piece), sp.And(*tests)) for tests, piece in leaves(split(formula.expr))]
    exprs = [
        sp.Piecewise(*((piece.diff(formula.score, order), test) for piece, test in pieces))
        for order in range(3)
    ]
    modules = ["scipy", "numpy"] if any(e.has(sp.erf, sp.erfc) for e in exprs) else "numpy"
    with np.errstate(all="ignore"):
        results = sp.lambdify(list(formula.domains), exprs, modules, dummify=True)(
            *columns.values()
        )
    return [
        np.broadcast_to(np.asarray(x, dtype=float), len(columns[formula.score.name]))
        for x in results
    ]
