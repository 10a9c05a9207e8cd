"""The catalogue's kernels, which ship with the package."""

import functools
import importlib
from importlib import resources

from lossproof.formula.catalogue import CATALOGUE
from lossproof.program import storage
from lossproof.program.kernelset import Program
from lossproof.runtime.classes import ClassKernels
from lossproof.runtime.compiled import Kernels
from lossproof.runtime.scores import ScoreKernels

FOLDER = resources.files("lossproof.kernels")


@functools.cache
def shipped(name: str) -> Kernels:
    """Stored pickles name this function."""
    module = importlib.import_module(f"lossproof.kernels.{name}")
    source, remake = (FOLDER / f"{name}.py").read_text("utf-8"), functools.partial(shipped, name)
    program = storage.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    return runner(program)(module, source, CATALOGUE[name].recipe(name), remake, program)


def runner(program: Program) -> type[ClassKernels | ScoreKernels]:
    return ClassKernels if "diagonal" in program.graphs else ScoreKernels
