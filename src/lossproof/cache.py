"""Compiled formulas on disk. An entry is data, never code: the module is written again from it."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
import sympy as sp

from lossproof.backends.numpy.module import module_source
from lossproof.formula.parse import parse
from lossproof.formula.printing import as_text
from lossproof.formula.reading import Formula
from lossproof.program import storage
from lossproof.program.kernelset import Program
from lossproof.program.lowering import lowered
from lossproof.verify.report import KernelReport, Report


def load(formula: Formula) -> tuple[Program, Report, str] | None:
    """None unless the entry is whole, and gives the very source that was verified."""
    with contextlib.suppress(Exception):  # damage can take any form
        seal, text = _path(formula).read_text("utf-8").split("\n", 1)
        measured, stored = text.split("\n")
        program = storage.loads(stored, parse)
        if seal == _digest(text, source := module_source(formula, lowered(program))):
            return program, _report(measured), source
    return None


def store(formula: Formula, program: Program, report: Report, source: str) -> None:
    text = f"{_written(report)}\n{storage.dumps(program, as_text)}"
    _write(_path(formula), f"{_digest(text, source)}\n{text}")


def remembered(verify: Callable[[], Report], formula: Formula, *setting: str) -> Report:
    """What `verify` found before in this same setting: a module's source and what runs it."""
    path = _path(formula, *setting)
    with contextlib.suppress(Exception):
        seal, text = path.read_text("utf-8").split("\n")
        if seal == _digest(text):
            return _report(text)
    text = _written(report := verify())
    _write(path, f"{_digest(text)}\n{text}")
    return report


def _written(report: Report) -> str:
    return json.dumps({"report": dataclasses.asdict(report)})


def _report(text: str) -> Report:
    fields = json.loads(text)["report"]
    kernels = {name: KernelReport(**k) for name, k in fields.pop("kernels").items()}
    ranges = {name: tuple(limits) for name, limits in fields.pop("ranges").items()}
    return Report(kernels, ranges=ranges, **fields)


def _write(path: Path, text: str) -> None:
    with contextlib.suppress(OSError):  # without a cache, it only takes longer next time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (draft := Path(folder, path.name)).write_text(text, "utf-8")
            draft.replace(path)


def _path(formula: Formula, *setting: str) -> Path:
    folder = os.environ.get("LOSSPROOF_CACHE") or platformdirs.user_cache_dir("lossproof")
    key = _digest(_version(), repr(formula.recipe), formula.format.name, *setting)
    return Path(folder, key[:32])


@functools.cache
def _version() -> str:
    """Of the whole package, so that no edit or upgrade meets an old entry."""
    files = sorted(Path(__file__).parent.rglob("*"))
    sources = (file.read_text("utf-8") for file in files if file.suffix in (".py", ".jinja"))
    return _digest(sp.__version__, *sources)


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
