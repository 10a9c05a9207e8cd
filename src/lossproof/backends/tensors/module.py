"""A stand-alone module for a framework, with kernels of their own for each number format."""

import dataclasses
import textwrap
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from lossproof.backends.names import Names, fresh, identifier
from lossproof.backends.preamble import (
    domain_tests,
    predicted,
    relation_tests,
    statement,
    upper_triangle,
)
from lossproof.backends.source import TEMPLATES, listed, literal, wrapped
from lossproof.backends.statements import body
from lossproof.backends.tensors.copies import copies
from lossproof.backends.tensors.framework import Framework, dtype_name, shortest
from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.program import primitives, unbounded, wide
from lossproof.program.kernelset import DERIVATIVES, Program, described
from lossproof.program.nodes import walk
from lossproof.program.operations import OF_A_SERIES

# The arguments and variables of a module's own, which give way to the formula's names.
_OWN_NAMES = ("self", "weight", "reduction", "losses", "dtype")


@dataclass(frozen=True)
class _Part:
    """What a module holds for one format."""

    format: Format
    program: Program
    functions: dict[str, str]  # their source, by the kernel's name
    tables: list[tuple[str, list[str], list[float]]]

    @property
    def dtype(self) -> str:
        return dtype_name(self.format)

    @property
    def suffix(self) -> str:
        return _suffix(self.format)


def module_source(
    framework: Framework, formula: Formula, programs: Mapping[Format, Program], lacking: str = ""
) -> str:
    """`programs` are lowered ones. `lacking` says why a format has none."""
    predicts = all("prediction" in program.kernels for program in programs.values())
    kernels = [*framework.kernels, *["prediction"] * predicts]
    parts = [
        _part(framework, dataclasses.replace(formula, format=format), program, kernels)
        for format, program in programs.items()
    ]
    code = "\n".join(text for part in parts for text in part.functions.values())
    steps = list(walk(x for program in programs.values() for x in program.graphs.values()))
    is_limited = any(program.reach or program.ranges for program in programs.values())
    needs = [framework.function(op) for op in OF_A_SERIES if any(x.op == op for x in steps)]
    helpers = copies(primitives, [*needs, *["_is_extreme"] * is_limited], framework, [*programs])
    wide_helpers = copies(unbounded, _wide_calls(programs), framework, [*programs])
    taken = {identifier(s.name) for s in formula.domains}
    scores, labels, parameters = (
        tuple(identifier(s.name) for s in group)
        for group in (formula.scores, formula.labels * formula.has_label, formula.parameters)
    )
    return TEMPLATES.get_template(f"backends/{framework.name}/module.py.jinja").render(
        framework=framework,
        formula=formula,
        statement=statement(formula),
        scores=scores,
        labels=labels,
        parameters=parameters,
        z=fresh("scores", taken) if scores[1:] else scores[0],
        y=fresh("labels", taken) if labels[1:] else "".join(labels),
        own={name: fresh(name, taken) for name in _OWN_NAMES},
        predicts=predicted(formula, parts[0].program) if predicts else "",
        parts=parts,
        lacking=wrapped(lacking),
        described=described,
        identifier=identifier,
        is_wide=any(program.reach for program in programs.values()),
        is_narrowed=any(program.ranges for program in programs.values()),
        tests=_tests(framework, formula),
        upper=upper_triangle(parts[0].program) if scores[1:] else None,
        helpers=helpers,
        wide_helpers=wide_helpers,
        calls=lambda name: name in code + wide_helpers,
        digest=f"{zlib.crc32((code + wide_helpers).encode()):08x}",
    )


def _part(framework: Framework, formula: Formula, program: Program, kernels: list[str]) -> _Part:
    names, suffix = Names(formula, program), _suffix(formula.format)
    names.tables = {series: name + suffix for series, name in names.tables.items()}
    spell = framework.speller(framework, formula)

    def function(name: str, results: list[str], is_wide: bool = False) -> str:
        labels = formula.labels if formula.has_label and "prediction" not in results else ()
        symbols = (*formula.scores, *formula.parameters, *labels)
        arguments = (f"{identifier(s.name)}: {framework.array}" for s in symbols)
        statements = textwrap.indent(body(program, results, names, spell, is_wide), "    ")
        return f"{listed(f'def _{name}{suffix}(', arguments, ') -> list:')}\n{statements}"

    functions = {name: function(name, name.split("_")) for name in kernels}
    if program.reach:
        functions["wide"] = function("wide", [*DERIVATIVES], is_wide=True)
    if program.reach and "prediction" in kernels:
        functions["wide_prediction"] = function("wide_prediction", ["prediction"], is_wide=True)
    tables = [
        (name, wrapped(series.about), [shortest(c, formula.format) for c in series.coefficients])
        for series, name in names.tables.items()
    ]
    return _Part(formula.format, program, functions, tables)


def _suffix(format: Format) -> str:
    return format.name.replace("float", "_")


def _wide_calls(programs: Mapping[Format, Program]) -> list[str]:
    roots = [x for program in programs.values() if program.reach for x in program.graphs.values()]
    steps = walk(map(wide.narrowed, wide.widened(roots).values()))
    return [x.data.__name__ for x in steps if x.op == "call"]


def _tests(framework: Framework, formula: Formula) -> list[str]:
    """For each assumption: its words, its inputs, and a function of those that tests it."""
    domains = (
        (about, (name,), f"lambda x: {test}")
        for name, (about, test) in domain_tests(formula, framework.library).items()
    )
    relations = ((about, *found) for about, found in relation_tests(formula).items())
    return [
        listed("(", [literal(about), literal(tuple(map(identifier, names))), test], ")", 4)
        for about, names, test in (*domains, *relations)
    ]
