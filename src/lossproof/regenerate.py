"""Writes the catalogue's modules again: `python -m lossproof.regenerate [NAME ...]`."""

import dataclasses
import sys
from pathlib import Path

from lossproof.compiling import compile_formula
from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.reading import read
from lossproof.program import storage
from lossproof.program.lowering import lowered

FOLDER = Path(__file__).parent / "kernels"


def source(name: str) -> str:
    return compile_formula(read(name)).kernels.source


def program(name: str) -> str:
    """What the runtime needs of a catalogue loss, as JSON."""
    lower = lowered(compile_formula(read(name)).program)
    return storage.dumps(dataclasses.replace(lower, trees={})) + "\n"


if __name__ == "__main__":
    for name in sys.argv[1:] or CATALOGUE:
        (FOLDER / f"{name}.py").write_text(source(name), "utf-8")
        (FOLDER / f"{name}.json").write_text(program(name), "utf-8")
        print(name)
