"""Compiled formulas on disk. An entry is data, never code: the module is written again from it."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import tempfile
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
            reports = json.loads(measured)["report"]
            return program, Report({name: KernelReport(**k) for name, k in reports.items()}), source
    return None


def store(formula: Formula, program: Program, report: Report, source: str) -> None:
    measured = json.dumps({"report": dataclasses.asdict(report)["kernels"]})
    text = f"{measured}\n{storage.dumps(program, as_text)}"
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
    return Path(folder, _digest(_version(), repr(formula.recipe), formula.format.name)[:32])


@functools.cache
def _version() -> str:
    """Of the whole package, so that no edit or upgrade meets an old entry."""
    files = sorted(Path(__file__).parent.rglob("*"))
    sources = (file.read_text("utf-8") for file in files if file.suffix in (".py", ".jinja"))
    return _digest(sp.__version__, *sources)


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
