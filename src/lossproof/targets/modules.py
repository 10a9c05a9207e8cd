"""From a formula to a target's stand-alone module, verified in each number format."""

import dataclasses
import functools
import importlib
import inspect
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Self

from lossproof import cache
from lossproof.backends.jax.spellings import JAX
from lossproof.backends.source import run_source
from lossproof.backends.tensors.framework import Framework
from lossproof.backends.tensors.module import module_source
from lossproof.backends.torch.spellings import TORCH
from lossproof.calculus.density import expanded
from lossproof.compiling import Compiled, compile_formula
from lossproof.document import Block, Section, Text
from lossproof.errors import AccuracyError, LossproofError
from lossproof.formats import FLOAT32
from lossproof.formula.reading import Formula, follow
from lossproof.formula.recipe import Recipe
from lossproof.guard import exact_work
from lossproof.program.guards import guards_of
from lossproof.program.lowering import lowered
from lossproof.progress import Progress
from lossproof.targets.tests import write_tests
from lossproof.verify.report import Report, Status
from lossproof.verify.running import measured

FRAMEWORKS = {framework.name: framework for framework in (TORCH, JAX)}


class Standalone(ModuleType):
    """A generated module, with its `source`. A pickle of it holds the formula, and no code."""

    source: str
    _origin: tuple[Recipe, str]

    def __reduce__(self) -> tuple:
        return module_of, self._origin

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __repr__(self) -> str:
        recipe, target = self._origin
        return f"<{target} module for {recipe.text}>"


@dataclass(frozen=True)
class Built:
    """A framework's module, with what was found in each format."""

    framework: Framework
    module: Standalone
    served: list[tuple[Compiled, Report]]
    reports: dict[str, Report]  # by dtype, and also of one for which no code was found

    def verified(self) -> Standalone:
        for _, report in self.served:
            if report.refusal:
                raise AccuracyError(report.refusal, report)
        return self.module

    def report(self, dtype: str) -> Report:
        if dtype not in self.reports:
            raise LossproofError(f"The dtypes are {' and '.join(self.reports)}, not {dtype!r}.")
        return self.reports[dtype]

    def tests(self) -> str:
        return write_tests(self.framework, self.served)

    def section(self) -> Section:
        return Section(f"In {self.framework.title}", tuple(self._blocks()))

    def _blocks(self) -> Iterator[Block]:
        yield Text(
            f"The module for {self.framework.title} has forms of its own for each number format. "
            "Its rules for autodiff call the verified gradient and Hessian."
        )
        for dtype, report in self.reports.items():
            yield Text(f"In {dtype}: {report.refusal or ''}".strip())
            yield from report.blocks() if report.kernels else ()


def build(formula: Formula, target: str, progress: Progress) -> Built:
    """Where no float32 code is found, the module has float64 alone, and says why when asked."""
    if target not in FRAMEWORKS:
        raise LossproofError(f"The targets are numpy, {' and '.join(FRAMEWORKS)}, not {target!r}.")
    framework = FRAMEWORKS[target]
    runner = _runner(framework)
    found, reports, lacking = [compile_formula(formula, progress)], {}, ""
    try:
        short = dataclasses.replace(formula, format=FLOAT32)
        found.insert(0, compile_formula(short, lambda step: progress(f"{step}, for float32")))
    except AccuracyError as error:
        lacking = f"Compute in float64, or derive the loss again. In float32: {error}"
        reports["float32"] = dataclasses.replace(error.report, dtype="float32")

    def loaded(found: list[Compiled]) -> Standalone:
        programs = {each.formula.format: lowered(each.program) for each in found}
        module = _loaded(formula, target, module_source(framework, formula, programs, lacking))
        if framework is TORCH and inspect.isfunction(module._terms):
            runner.adopt(module, formula, programs)
        return module

    with exact_work():
        progress(f"Running it in {framework.title}")
        module = loaded(found)
        ran = [_verified(each, module, framework, runner) for each in found]
        if (served := list(map(_within, found, ran))) != found:
            module = loaded(served)
    reports |= {report.dtype: report for report in ran}
    return Built(framework, module, list(zip(served, ran, strict=True)), reports)


def _within(compiled: Compiled, report: Report) -> Compiled:
    """The same kernels, which refuse what lies beyond the ranges that they were measured in."""
    if (ranges := dict(report.ranges)) == compiled.program.ranges:
        return compiled
    formula = dataclasses.replace(compiled.formula, ranges=ranges)
    guards = () if formula.over_classes else guards_of(formula, ranges)
    program = dataclasses.replace(compiled.program, ranges=ranges, guards=guards)
    return dataclasses.replace(compiled, formula=formula, program=program)


def numpy_module(compiled: Compiled) -> Standalone:
    return _loaded(compiled.formula, "numpy", compiled.kernels.source)


@functools.lru_cache(maxsize=64)
def module_of(recipe: Recipe, target: str) -> Standalone:
    """Stored pickles name this function."""
    formula = expanded(follow(recipe))
    if target == "numpy":
        return numpy_module(compile_formula(formula))
    return build(formula, target, lambda step: None).verified()


def _runner(framework: Framework) -> ModuleType:
    """What runs a module in this framework. Nothing else imports the framework."""
    try:
        return importlib.import_module(f"lossproof.targets.in_{framework.name}")
    except ModuleNotFoundError as error:
        if error.name != framework.name:
            raise
        raise LossproofError(
            f"Code for {framework.title} is verified by running it, and {framework.title} is not "
            f"installed. Run `pip install {framework.name}`."
        ) from None


def _verified(
    compiled: Compiled, module: Standalone, framework: Framework, runner: ModuleType
) -> Report:
    formula = compiled.formula
    setting = runner.setting(formula.format)

    def measure() -> Report:
        run, predicts = runner.run_of(module), hasattr(module, "prediction")
        kernels, ranges = measured(framework, formula, compiled.program, run, predicts)
        missed = [(name, k) for name, k in kernels.items() if k.status == Status.FAILED]
        refusal = "".join(
            f"In {framework.title} and {formula.format.name}, the {name} is {k.error:.3g} ε off "
            f"at {k.place}. Narrow the domain to leave out such inputs, with `assume`."
            for name, k in missed[:1]
        )
        return Report(kernels, refusal or None, formula.format.name, setting, ranges)

    return cache.remembered(measure, formula, module.source, setting)


def _loaded(formula: Formula, target: str, source: str) -> Standalone:
    """It goes into `sys.modules`, where `torch.compile` looks for a function's globals."""
    name = f"lossproof_{target}_{formula.name}_{zlib.crc32(source.encode()):08x}"
    if isinstance(known := sys.modules.get(name), Standalone) and known.source == source:
        return known
    module = sys.modules[name] = Standalone(name)
    run_source(module, source)
    module.source, module._origin = source, (formula.recipe, target)
    return module
