"""From a formula to verified kernels."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable
from dataclasses import dataclass

from lossproof import cache
from lossproof.codegen.module import Program, load_source, module_source
from lossproof.derive.prediction import prediction
from lossproof.document import Section
from lossproof.errors import AccuracyError
from lossproof.formula.reading import Formula, Y
from lossproof.prove.convexity import Verdict, decide, is_smooth
from lossproof.runtime import Kernels
from lossproof.stabilize import graph
from lossproof.verify import explain
from lossproof.verify.attempt import Attempt
from lossproof.verify.report import Report

Progress = Callable[[str], None]

_ONE_AT_A_TIME = threading.Lock()  # Arb's precision is one setting for the whole process


@dataclass(frozen=True)
class Compiled:
    formula: Formula
    program: Program
    report: Report
    kernels: Kernels

    def sections(self) -> list[Section]:
        return explain.sections(self.formula, self.program, self.report)

    def error_curves(self) -> explain.ErrorCurves:
        return explain.error_curves(self.formula, self.kernels)


def compile_formula(formula: Formula, progress: Progress | None = None) -> Compiled:
    """Raises AccuracyError, with a failing input and a narrower domain, where no code is found."""
    with _ONE_AT_A_TIME:
        if stored := cache.load(formula):
            return Compiled(formula, *stored)
        compiled = build(formula, progress or (lambda message: None))
        cache.store(formula, compiled.program, compiled.report, compiled.kernels.source)
    return compiled


def build(formula: Formula, progress: Progress) -> Compiled:
    loss = Attempt(formula, progress)
    progress("Deciding convexity")
    convex = {Verdict.CONVEX: True, Verdict.NOT_CONVEX: False}.get(decide(formula).verdict)
    if (link := prediction(formula)) is not None:
        unlabelled = dataclasses.replace(
            formula, expr=link, domains={s: d for s, d in formula.domains.items() if s != Y}
        )
        with contextlib.suppress(AccuracyError):  # the loss is of use without its prediction
            return _assemble(formula, [loss, Attempt(unlabelled, progress, link)], convex)
    return _assemble(formula, [loss], convex)


def _assemble(formula: Formula, attempts: list[Attempt], convex: bool | None) -> Compiled:
    trees = {name: x for a in attempts for name, x in zip(a.names, a.plan.trees, strict=True)}
    graphs = {name: x for a in attempts for name, x in zip(a.names, a.plan.graphs, strict=True)}
    if convex and not graph.is_nonnegative(graphs["hessian"]):
        graphs["hessian"] = graph.node("max", graphs["hessian"], graph.ZERO)
    program = Program(
        trees, graphs, min(a.safe_range for a in attempts), convex, is_smooth(formula)
    )
    kernels = load_source(formula, module_source(formula, program))
    reports = {name: found for a in attempts for name, found in a.verify(program, kernels).items()}
    return Compiled(formula, program, Report(reports), kernels)
