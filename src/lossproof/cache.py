"""Compiled formulas on disk. An entry is data, never code: the module is written again from it."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import platformdirs
import sympy as sp

from lossproof.backends.module import Program, Range, module_source
from lossproof.facts import Facts
from lossproof.formula.parse import parse
from lossproof.formula.reading import Formula, as_text
from lossproof.program import graph
from lossproof.program.graph import Node, Series
from lossproof.program.tree import Switch, Tree, regions, switches
from lossproof.verify.report import KernelReport, Report


def load(formula: Formula) -> tuple[Program, Report, str] | None:
    """None unless the entry is whole, and gives the very source that was verified."""
    with contextlib.suppress(Exception):  # damage can take any form
        seal, text = _path(formula).read_text("utf-8").split("\n", 1)
        entry = json.loads(text)
        program = _decode(entry["program"])
        source = module_source(formula, program)
        if seal == _digest(text, source):
            report = Report({name: KernelReport(**k) for name, k in entry["report"].items()})
            return program, report, source
    return None


def store(formula: Formula, program: Program, report: Report, source: str) -> None:
    text = json.dumps(
        {"program": _encode(program), "report": dataclasses.asdict(report)["kernels"]}
    )
    path = _path(formula)
    with contextlib.suppress(OSError):  # without a cache, it only takes longer next time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (draft := Path(folder, path.name)).write_text(
                f"{_digest(text, source)}\n{text}", "utf-8"
            )
            draft.replace(path)


def _path(formula: Formula) -> Path:
    folder = os.environ.get("LOSSPROOF_CACHE") or platformdirs.user_cache_dir("lossproof")
    return Path(folder, _digest(_version(), repr(formula.recipe))[:32])


@functools.cache
def _version() -> str:
    """Of the whole package, so that no edit or upgrade meets an old entry."""
    files = sorted(Path(__file__).parent.rglob("*"))
    sources = (file.read_text("utf-8") for file in files if file.suffix in (".py", ".jinja"))
    return _digest(sp.__version__, *sources)


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def _encode(program: Program) -> dict[str, Any]:
    roots = list(program.graphs.values())
    for each in program.trees.values():
        roots += [form for _, form in regions(each)] + [s.condition for s in switches(each)]
    numbers = {x: i for i, x in enumerate(graph.walk(roots))}

    def data(x: Node) -> Any:
        return (
            as_text(x.data)
            if x.op == "const"
            else dataclasses.astuple(x.data)
            if x.op == "series"
            else x.data
        )

    def tree(t: Tree) -> Any:
        return (
            [numbers[t.condition], tree(t.then), tree(t.otherwise), t.reason]
            if isinstance(t, Switch)
            else numbers[t]
        )

    return vars(program) | {
        "facts": vars(program.facts),
        "nodes": [(x.op, [numbers[arg] for arg in x.args], data(x)) for x in numbers],
        "trees": {name: tree(t) for name, t in program.trees.items()},
        "graphs": {name: numbers[x] for name, x in program.graphs.items()},
    }


def _decode(entry: dict[str, Any]) -> Program:
    nodes: list[Node] = []
    for op, args, data in entry["nodes"]:
        if op == "series":
            data = Series(data[0], data[1], tuple(data[2]), data[3])
        nodes.append(
            graph.node(op, *(nodes[i] for i in args), data=parse(data) if op == "const" else data)
        )

    def tree(t: Any) -> Tree:
        return (
            Switch(nodes[t[0]], tree(t[1]), tree(t[2]), t[3]) if isinstance(t, list) else nodes[t]
        )

    return Program(
        {name: tree(t) for name, t in entry["trees"].items() if name.isidentifier()},
        {name: nodes[i] for name, i in entry["graphs"].items() if name.isidentifier()},
        Range(entry["safe_range"]),
        None if entry["convex"] is None else bool(entry["convex"]),
        bool(entry["smooth"]),
        Facts(**{name: _tuples(fact) for name, fact in entry["facts"].items()}),
    )


def _tuples(data: Any) -> Any:
    return tuple(map(_tuples, data)) if isinstance(data, list) else data
