"""The catalogue's kernels, which ship with the package."""

import functools
import importlib
from collections.abc import Callable, Sequence
from importlib import resources

from numpy.typing import ArrayLike

from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.recipe import Recipe
from lossproof.program import storage
from lossproof.program.formats import Array
from lossproof.runtime import pool
from lossproof.runtime.compiled import Kernels
from lossproof.runtime.scores import ScoreKernels

FOLDER = resources.files("lossproof.kernels")


@functools.cache
def shipped(name: str) -> Kernels:
    """Stored pickles name this function."""
    module = importlib.import_module(f"lossproof.kernels.{name}")
    source, remake = (FOLDER / f"{name}.py").read_text("utf-8"), functools.partial(shipped, name)
    if not (entry := CATALOGUE.get(name)):
        recipe = Recipe(name, name, module.FORMULA, tuple(module.LET.items()), module.ASSUME)
        return SoftmaxKernels(module, source, recipe, remake)
    program = storage.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    return ScoreKernels(module, source, entry.recipe(name), remake, program)


class SoftmaxKernels(Kernels):
    """Softmax has no program, so this runs its module's own blocks on threads."""

    def value_gradient(self, z: ArrayLike, y: ArrayLike) -> tuple[Array, ...]:
        return self._evaluate("value_gradient", (z, y), {})

    def gradient_diagonal(self, z: ArrayLike, y: ArrayLike) -> tuple[Array, ...]:
        return self._evaluate("gradient_diagonal", (z, y), {})

    def check(self, y: ArrayLike, /, **parameters: float) -> None:
        self.module.check_domains(y, **parameters)

    def unchecked(self, outputs: str, /, **parameters: float) -> Callable:
        return functools.partial(self.module.unchecked, outputs, **parameters)

    def _evaluate(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> tuple[Array, ...]:
        def on_threads(fill: Callable[[Sequence[int]], None], starts: Sequence[int]) -> None:
            pool.share(fill, starts, self._threads if len(starts) > 2 else 1)

        return self.module._evaluate(outputs, *rows, **named, run=on_threads)
