"""A stand-alone Python module for a formula's kernels."""

import dataclasses
import enum
import inspect
import json
import linecache
import textwrap
import zlib
from dataclasses import dataclass
from types import ModuleType

import jinja2

from lossproof.backends.names import Namer
from lossproof.backends.printer import Body
from lossproof.facts import Facts
from lossproof.formula.domain import REALS
from lossproof.formula.reading import Formula
from lossproof.program import graph, primitives, wide
from lossproof.program.graph import Node
from lossproof.program.tree import Tree, switches

DERIVATIVES = ("value", "gradient", "hessian")
MODERATE_FLOOR = 1e-9  # the least size of a moderate input, unless it is 0

_TOGETHER = (("value", "gradient"), ("gradient", "hessian"), DERIVATIVES)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lossproof.backends", "."),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Range(enum.IntEnum):
    """How large the inputs may be before an overflow or underflow on the way does harm."""

    ANY = 2**1024
    UP_TO_700 = 700
    UP_TO_64 = 64
    NONE = 0


@dataclass(frozen=True)
class Program:
    """All that a module is written from, beside the formula. Both dicts are by kernel name."""

    trees: dict[str, Tree]
    graphs: dict[str, Node]
    safe_range: Range
    convex: bool | None
    smooth: bool
    facts: Facts


def kernel_body(program: Program, names: tuple[str, ...], namer: Namer) -> Body:
    """The statements that compute the kernels `names` together."""
    notes = {s.condition: f"Split: {s.reason}." for n in names for s in switches(program.trees[n])}
    return Body({name: program.graphs[name] for name in names}, namer, notes)


def _kernel_source(program: Program, names: tuple[str, ...], namer: Namer) -> str:
    inputs = [s for s in namer.symbols if s != "y" or names != ("prediction",)]
    arguments = "".join(f"{namer.identifier(name)}: Any, " for name in inputs)
    body = kernel_body(program, names, namer).source(in_place=True)
    return f"def _{'_'.join(names)}({arguments}out: Any) -> tuple:\n{body}"


def module_source(formula: Formula, program: Program) -> str:
    namer = Namer(s.name for s in formula.domains)
    groups = [*((name,) for name in program.graphs), *_TOGETHER]
    kernels = {"_".join(names): _kernel_source(program, names, namer) for names in groups}
    used = {x.op for x in graph.walk(program.graphs.values())}
    needed = {"series": primitives._polynomial, "where": primitives._where}
    helpers: list = [helper for op, helper in needed.items() if op in used]
    if program.safe_range != Range.ANY:
        helpers.append(wide._Wide)
    parameters = [s.name for s in formula.parameters]
    statement = [
        formula.text,
        *(f"{name} = {text}" for name, text in formula.let.items()),
        *formula.assume,
    ]
    return _TEMPLATES.get_template("module.py.jinja").render(
        formula=formula,
        program=program,
        statement=[line for text in statement for line in textwrap.wrap(text, 84)],
        parameters=parameters,
        labels=tuple(map(float, formula.label_values)),
        limits={s.name: domain.float_limits() for s, domain in formula.domains.items()},
        restricted={
            s.name: (d.describe(s.name), tuple(map(float, d.values)))
            for s, d in formula.domains.items()
            if d != REALS
        },
        clashes=bool({"X", "w", "b", "alpha", "iterations", "outputs"} & set(parameters)),
        penalty="l2_penalty" if "l2" in parameters else "l2",
        kernels=kernels,
        tables=[
            (name, textwrap.wrap(s.about, 84), list(map(float, s.coefficients)))
            for s, name in namer.tables.items()
        ],
        helpers=[inspect.getsource(helper).rstrip() for helper in helpers],
        wide=program.safe_range != Range.ANY,
        floor=MODERATE_FLOOR,
        facts={
            field.name: value
            for field in dataclasses.fields(Facts)
            if (value := getattr(program.facts, field.name)) != field.default
        },
        literal=_literal,
    )


def _literal(value: object) -> str:
    """Strings, numbers and their containers as Python. JSON's quoting keeps text as text."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    return json.dumps(value) if isinstance(value, str | dict) else repr(value)


def load_source(name: str, source: str) -> ModuleType:
    """Run source that `module_source` has just written."""
    module = ModuleType(name)
    filename = f"<lossproof {name} {zlib.crc32(source.encode()):08x}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), vars(module))
    return module
