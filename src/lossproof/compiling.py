"""From a formula to verified kernels."""

import dataclasses
import functools
from dataclasses import dataclass

import sympy as sp

from lossproof import cache
from lossproof.backends.numpy.module import module_source
from lossproof.backends.source import load_source
from lossproof.calculus.density import expanded
from lossproof.errors import AccuracyError
from lossproof.formats import FLOAT64
from lossproof.formula.reading import Formula, follow
from lossproof.formula.recipe import Recipe
from lossproof.formula.relations import among
from lossproof.formula.signature import HIGHEST_ORDER
from lossproof.guard import exact_work, lazy, seldom_collecting
from lossproof.program import graph
from lossproof.program.guards import guards_of
from lossproof.program.kernelset import Program
from lossproof.program.lowering import lowered
from lossproof.progress import Progress, shown, unwatched
from lossproof.prove.convexity import Verdict, decide, is_smooth
from lossproof.prove.facts.establish import establish
from lossproof.prove.facts.prediction import prediction
from lossproof.runtime import Kernels
from lossproof.runtime.shipping import runner
from lossproof.stabilize.narrowing import at_first
from lossproof.stabilize.plan import NeedsSlack
from lossproof.verify.advice import refusing_long_work
from lossproof.verify.attempt import Attempt
from lossproof.verify.reach import find_reach
from lossproof.verify.report import Report


@dataclass(frozen=True)
class Compiled:
    formula: Formula
    program: Program
    measured: Report
    kernels: Kernels

    @lazy
    def report(self) -> Report:
        """With what can be proved of it. That is sought only when it is asked for."""
        if self.formula.over_classes or self.formula.format is not FLOAT64:
            return self.measured
        return cache.remembered(self._proved, self.formula, self.kernels.source)

    def _proved(self) -> Report:
        from lossproof.verify.proof import proved_kernel

        kernels = {}
        for name, found in self.measured.kernels.items():
            link = prediction(self.formula) if name == "prediction" else None
            formula = self.formula if link is None else _unlabelled(self.formula, link)
            kernels[name] = dataclasses.replace(
                found, proved=proved_kernel(formula, self.program, name)
            )
        return dataclasses.replace(self.measured, kernels=kernels)


def compile_formula(formula: Formula, progress: Progress = unwatched) -> Compiled:
    """Raises AccuracyError, with a failing input and a narrower domain, where no code is found."""
    with exact_work(), seldom_collecting(), refusing_long_work():
        if stored := cache.load(formula):
            program, report, source = stored
            formula = dataclasses.replace(
                formula, ranges=program.ranges, has_slack=program.has_slack
            )
            return Compiled(formula, program, report, _kernels(formula, program, source))
        with shown(progress) as show:
            compiled = build(at_first(formula), show)
        cache.store(formula, compiled.program, compiled.measured, compiled.kernels.source)
    return compiled


@functools.lru_cache(maxsize=64)  # a Dask worker unpickles the loss for every chunk of every pass
def kernels_of(recipe: Recipe) -> Kernels:
    """Stored pickles name this function."""
    return compile_formula(expanded(follow(recipe))).kernels


def build(formula: Formula, progress: Progress) -> Compiled:
    if formula.over_classes:
        from lossproof.verify.class_attempt import ClassAttempt

        known = Program({}, {}, convex=_is_convex(formula, progress), smooth=is_smooth(formula))
        found = ClassAttempt(formula, known, _loaded, progress)
        return Compiled(found.formula, found.program, found.report, found.kernels)
    try:
        loss = Attempt(formula, progress, may_give_up=not formula.has_slack)
    except NeedsSlack as found:
        return build(dataclasses.replace(formula, ranges=found.ranges, has_slack=True), progress)
    convex = _is_convex(formula, progress)
    if (link := prediction(formula)) is not None:
        try:
            with refusing_long_work():  # with a limit of its own
                predicted = Attempt(_unlabelled(loss.formula, link), progress, link)
            if (ranges := predicted.formula.ranges) != loss.formula.ranges:
                return build(dataclasses.replace(formula, ranges=ranges), progress)
            return _assemble([loss, predicted], convex, link)
        except AccuracyError:
            if formula.prediction is not None:
                raise  # without a derived one the loss is still of use, and `predict` says so
    return _assemble([loss], convex)


def _unlabelled(formula: Formula, link: sp.Expr) -> Formula:
    domains = {s: domain for s, domain in formula.domains.items() if s not in formula.labels}
    relations = among(formula.relations, domains)
    return dataclasses.replace(
        formula, expr=link, domains=domains, relations=relations, has_slack=False
    )


def _is_convex(formula: Formula, progress: Progress) -> bool | None:
    progress("Deciding convexity")
    return {Verdict.CONVEX: True, Verdict.NOT_CONVEX: False}.get(decide(formula).verdict)


def _assemble(
    attempts: list[Attempt], convex: bool | None, link: sp.Expr | None = None
) -> Compiled:
    formula, ranges = attempts[0].formula, dict(attempts[0].formula.ranges)
    trees = {key: x for a in attempts for key, x in zip(a.results, a.plan.trees, strict=True)}
    graphs = {key: x for a in attempts for key, x in zip(a.results, a.plan.graphs, strict=True)}
    for index in formula.signature.indices if convex else ():
        if HIGHEST_ORDER in index and not graph.is_nonnegative(graphs[index]):  # on the diagonal
            graphs[index] = graph.node("max", graphs[index], graph.ZERO)
    reach = {}
    if any(attempt.needs_wide for attempt in attempts):
        reach = find_reach(formula, list(graphs.values()), attempts[0].spoiled)
    smooth, facts, guards = is_smooth(formula), establish(formula, link), guards_of(formula, ranges)
    program = Program(
        graphs, reach, trees, convex, smooth, facts, ranges, guards, formula.has_slack
    )
    kernels = _loaded(formula, program)
    reports = {name: found for a in attempts for name, found in a.verify(program, kernels).items()}
    return Compiled(formula, program, Report(reports, ranges=ranges), kernels)


def _loaded(formula: Formula, program: Program) -> Kernels:
    return _kernels(formula, program, module_source(formula, lowered(program)))


def _kernels(formula: Formula, program: Program, source: str) -> Kernels:
    module, remake = (
        load_source(formula.name, source),
        functools.partial(kernels_of, formula.recipe),
    )
    return runner(program)(module, source, formula.recipe, remake, lowered(program))
