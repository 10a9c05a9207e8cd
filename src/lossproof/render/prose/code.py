"""The stable forms and their verification, for the printed derivation."""

import operator
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from lossproof.backends.module import DERIVATIVES, Program, Range, kernel_body
from lossproof.backends.names import Namer
from lossproof.document import Block, Code, Section, Table, Text
from lossproof.formula.atoms import elementary
from lossproof.formula.domain import Domain
from lossproof.formula.parse import symbol
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula, Z
from lossproof.oracle.reference import Oracle
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.tree import regions
from lossproof.runtime import Array, Kernels
from lossproof.verify.measure import Reference
from lossproof.verify.report import Report

_LONGEST_FORM = 16  # operations; a longer one is read more easily as code
_MATHS: dict[str, Callable[..., sp.Basic]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "power": operator.pow,
    "less": lambda a, b: sp.Lt(a, b, evaluate=False),
    "equal": lambda a, b: sp.Eq(a, b, evaluate=False),
    "expm1": lambda x: expm1(x, evaluate=False),
    "log1p": lambda x: log1p(x, evaluate=False),
    "abs": sp.Abs,
    "sqrt": sp.sqrt,
    "exp": sp.exp,
    "log": sp.log,
    "tanh": sp.tanh,
    "arctan": sp.atan,
}


def sections(formula: Formula, program: Program, report: Report) -> list[Section]:
    return [
        Section("Stable code", tuple(_forms(formula, program))),
        Section("Verification", report.blocks()),
    ]


def _forms(formula: Formula, program: Program) -> Iterator[Block]:
    found = [(name, *region) for name in DERIVATIVES for region in regions(program.trees[name])]
    nodes = [x for _, path, form in found for x in (form, *(test for test, _ in path))]
    if len(found) <= 8 and all(_is_short(x) for x in nodes):
        yield Text(
            "In float64, each result is computed in the form that keeps its digits in that region."
        )
        rows = []
        for name, path, form in found:
            tests = [_maths(test) if holds else _maths(test).negated for test, holds in path]
            rows.append((name, sp.And(*tests) if tests else "everywhere", _maths(form)))
        yield Table(("Kernel", "Region", "Form"), tuple(rows))
    yield Text("The generated kernel does these operations, which its regions and results share.")
    body = kernel_body(program, DERIVATIVES, Namer(s.name for s in formula.domains))
    yield Code(textwrap.dedent(body.source(in_place=False)))
    if program.safe_range != Range.ANY:
        yield Text(
            "Where an intermediate result would overflow or underflow and spoil the answer, the "
            "module repeats the same operations with an unbounded exponent."
        )


def _is_short(root: Node) -> bool:
    operations = [x.op for x in graph.walk([root]) if x.args]
    return len(operations) <= _LONGEST_FORM and set(operations) <= _MATHS.keys()


def _maths(x: Node) -> sp.Basic:
    if not x.args:
        return symbol(x.data) if x.op == "var" else x.data
    return _MATHS[x.op](*map(_maths, x.args))


@dataclass(frozen=True)
class ErrorCurves:
    """Errors along z in units of ε, by kernel name. They are infinite where a result is NaN."""

    z: Array
    setting: dict[str, float]  # the label and the parameters
    generated: dict[str, Array]
    naive: dict[str, Array]


def error_curves(formula: Formula, kernels: Kernels) -> ErrorCurves:
    setting = {s.name: _typical(domain) for s, domain in formula.domains.items() if s != Z}
    low, high = kernels.LIMITS["z"]
    z = np.linspace(max(low, min(high, 50) - 100), min(high, max(low, -50) + 100), 402)[1:-1]
    reference = Reference(Oracle(formula), [{"z": float(x)} | setting for x in z])
    computed = list(reference.run(kernels.all)), _naive(formula, reference.columns)
    generated, naive = (
        {
            name: reference.errors(order, results[order], exact_above=0.0)
            for order, name in enumerate(DERIVATIVES)
        }
        for results in computed
    )
    return ErrorCurves(z, setting, generated, naive)


def _typical(domain: Domain) -> float:
    if domain.values:
        return float(domain.high)
    return next((x for x in (2.0, 0.3) if x in domain), sum(domain.float_limits()) / 2)


def _naive(formula: Formula, columns: dict[str, Array]) -> list[Array]:
    """The formula and SymPy's derivatives of it, lambdified as they stand."""
    pieces = [(elementary(piece), sp.And(*tests)) for tests, piece in leaves(split(formula.expr))]
    exprs = [
        sp.Piecewise(*((piece.diff(Z, order), test) for piece, test in pieces))
        for order in range(3)
    ]
    modules = ["scipy", "numpy"] if any(e.has(sp.erf, sp.erfc) for e in exprs) else "numpy"
    with np.errstate(all="ignore"):
        results = sp.lambdify(list(formula.domains), exprs, modules, dummify=True)(
            *columns.values()
        )
    return [np.broadcast_to(np.asarray(x, dtype=float), len(columns["z"])) for x in results]
