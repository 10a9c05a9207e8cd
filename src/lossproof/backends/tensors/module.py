"""A stand-alone module for a framework, with kernels of their own for each number format."""

import dataclasses
import zlib
from collections.abc import Mapping

from lossproof.backends.names import fresh, identifier
from lossproof.backends.preamble import (
    domain_tests,
    predicted,
    relation_tests,
    statement,
    upper_triangle,
)
from lossproof.backends.source import TEMPLATES, listed, literal, wrapped
from lossproof.backends.tensors.copies import copies
from lossproof.backends.tensors.framework import Framework
from lossproof.backends.tensors.parts import Part, inputs
from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K
from lossproof.program import primitives, unbounded
from lossproof.program.kernelset import Program, described

# The arguments of a module's own, which give way to the formula's names.
_OWN_NAMES = ("self", "weight", "reduction", "ignore_index")


def module_source(
    framework: Framework, formula: Formula, programs: Mapping[Format, Program], lacking: str = ""
) -> str:
    """`programs` are lowered ones. `lacking` says why a format has none."""
    predicts = all("prediction" in program.kernels for program in programs.values())
    parts = [
        Part(framework, dataclasses.replace(formula, format=format), program, predicts)
        for format, program in programs.items()
    ]
    wide_calls = [name for part in parts for name in part.wide_calls]
    wide_helpers = copies(unbounded, wide_calls, framework, [*programs])
    sources = (source for part in parts for source in (*part.sources, *part.wide_sources))
    code = "\n".join([*sources, wide_helpers])
    needs = [name for name in ("_polynomial", "_chord") if f"{name}(" in code]
    needs += ["_is_extreme" for program in programs.values() if program.reach or program.ranges]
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
        inputs=tuple(identifier(s.name) for s in inputs(formula)),
        z=fresh("scores", taken) if scores[1:] else scores[0],
        y=fresh("labels", taken) if labels[1:] else "".join(labels),
        own={name: fresh(name, taken) for name in _OWN_NAMES},
        predicts=predicted(formula, parts[0].program) if predicts else "",
        parts=parts,
        lacking=wrapped(lacking),
        described=described,
        identifier=identifier,
        is_wide=any(part.wide for part in parts),
        tests=_domain_tests(framework, formula),
        ranges={part.dtype: _range_tests(formula, part) for part in parts},
        upper=upper_triangle(parts[0].program) if scores[1:] else None,
        helpers=copies(primitives, needs, framework, [*programs]),
        wide_helpers=wide_helpers,
        code=code,
        digest=f"{zlib.crc32(code.encode()):08x}",
    )


def _domain_tests(framework: Framework, formula: Formula) -> list[str]:
    found = [
        _test(about, (name,), f"lambda x: {test}")
        for name, (about, test) in domain_tests(formula, framework.library).items()
    ]
    if formula.over_classes:
        found.append(_test("2 or more classes", (K.name,), "lambda x: x >= 2"))
    if formula.takes_class_numbers and formula.has_label:
        test = "lambda x, K: (x >= 0) & (x < K) & (x % 1 == 0)"
        found.append(_test("class numbers from 0 to K - 1", (formula.label.name, K.name), test))
    return found + [_test(about, *tie) for about, tie in relation_tests(formula).items()]


def _range_tests(formula: Formula, part: Part) -> list[str]:
    """A score of -inf rules its class out, whatever the range."""
    return [
        _test(
            f"{described(name, limits)}, where {part.format.name} is verified",
            (name,),
            f"lambda x: ~_is_extreme(x, {', '.join(map(repr, limits))})"
            + ' | (x == -float("inf"))' * (formula.over_classes and name == formula.score.name),
            indent=8,
        )
        for name, limits in part.program.ranges.items()
    ]


def _test(about: str, names: tuple[str, ...], function: str, indent: int = 4) -> str:
    """An assumption in words, its inputs, and a function of those that tests it."""
    items = [literal(about), literal(tuple(map(identifier, names))), function]
    return listed("(", items, ")", indent)
