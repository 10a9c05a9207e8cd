"""What every template needs to write Python: literals, long lines, and copies of our own code."""

import ast
import functools
import inspect
import json
import linecache
import textwrap
import zlib
from collections.abc import Iterable
from types import ModuleType

import jinja2

from lossproof.backends.names import identifier

WIDTH = 100


def literal(value: object) -> str:
    """Strings, numbers and their containers as Python. JSON's quoting keeps text as text."""
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return f"{{{', '.join(entries(value))}}}"
    return json.dumps(value) if isinstance(value, str) else repr(value)


def entries(mapping: dict) -> list[str]:
    return [f"{literal(key)}: {literal(value)}" for key, value in mapping.items()]


def listed(opening: str, items: Iterable[str], closing: str, indent: int = 0) -> str:
    """On one line if they fit, else on their own. `indent` is that of the first line."""
    items, margin = list(items), " " * indent
    if indent + len(line := opening + ", ".join(items) + closing) <= WIDTH:
        return line
    if len(line := f"{margin}    {', '.join(items)}") <= WIDTH:
        return f"{opening}\n{line}\n{margin}{closing}"
    return "\n".join([opening, *(f"{margin}    {item}," for item in items), margin + closing])


def wrapped(text: str) -> list[str]:
    """Lines that fit when they are indented once."""
    return textwrap.wrap(text, WIDTH - 4)


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lossproof", "."),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(literal=literal, entries=entries, listed=listed)
TEMPLATES.filters.update(
    identifier=identifier,
    annotated=lambda name, kind: f"{name}: {kind}",
    prefixed=lambda name, prefix: prefix + name,
)


def excerpt(module: ModuleType, names: Iterable[str] | None = None) -> str:
    """The source of these definitions in `module`, or of all, with those that they rest on."""
    lines, defined = inspect.getsource(module).splitlines(), _definitions(module)
    needed, waiting = set(), list(defined if names is None else names)
    while waiting:
        if (name := waiting.pop()) in defined and name not in needed:
            needed.add(name)
            if not isinstance(getattr(module, name), int | float):  # which is written as its value
                waiting += [n.id for n in ast.walk(defined[name]) if isinstance(n, ast.Name)]
    constants, functions = [], []
    for name, statement in ((n, s) for n, s in defined.items() if n in needed):
        first = [*getattr(statement, "decorator_list", ()), statement][0]
        text = "\n".join(lines[first.lineno - 1 : statement.end_lineno])
        if isinstance(statement, ast.FunctionDef):
            functions.append(text)
        elif isinstance(value := getattr(module, name), int | float):  # it may rest on an import
            constants.append(f"{name} = {value!r}{text[statement.end_col_offset :]}")
        else:
            constants.append(text)
    return "\n\n\n".join(filter(None, ["\n".join(constants), *functions]))


@functools.cache
def _definitions(module: ModuleType) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for statement in ast.parse(inspect.getsource(module)).body:
        match statement:
            case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                found[name] = statement
    return found


def load_source(name: str, source: str) -> ModuleType:
    """Run source that a back end has just written."""
    run_source(module := ModuleType(name), source)
    return module


def run_source(module: ModuleType, source: str) -> None:
    filename = f"<lossproof {module.__name__} {zlib.crc32(source.encode()):08x}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), vars(module))
