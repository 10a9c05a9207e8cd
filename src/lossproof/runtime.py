"""Compiled kernels, as the trainer and users hold them. Nothing here imports SymPy."""

import functools
import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossproof.facts import Facts
from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.recipe import Recipe

Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Kernels:
    """A generated module, with its source."""

    module: ModuleType
    source: str = field(repr=False)
    recipe: Recipe = field(repr=False)
    remake: "functools.partial[Kernels]" = field(repr=False)

    def __getattr__(self, name: str) -> Any:
        """`value`, `gradient`, `hessian`, `prediction` and the training functions."""
        return getattr(self.module, name)

    def __dir__(self) -> list[str]:
        return [name for name in (*super().__dir__(), *vars(self.module)) if name[0] != "_"]

    def __reduce__(self) -> tuple:
        """A pickle holds the formula, and no code."""
        return self.remake.func, self.remake.args

    @functools.cached_property
    def facts(self) -> Facts:
        return Facts(**getattr(self.module, "FACTS", {}))

    @property
    def score_limits(self) -> tuple[float, float]:
        """The least and the greatest float that a score may be."""
        return self.module.LIMITS[self.recipe.scores[0]]

    @property
    def label_limits(self) -> tuple[float, float]:
        return self.module.LIMITS[self.recipe.labels[0]]

    @property
    def all(self) -> Callable[..., tuple[Array, Array, Array]]:
        """Value, gradient and Hessian together, sharing the work."""
        return self.module.value_gradient_hessian

    def check(self, y: ArrayLike, /, **parameters: float) -> None:
        """Raise ValueError if a label or a parameter is outside its domain."""
        self.module.check_domains(y, **parameters)

    def unchecked(self, outputs: str, /, **parameters: float) -> Callable[..., Any]:
        """The kernel `outputs`, such as "value_gradient", for one block of checked float64 rows."""
        return functools.partial(self.module.unchecked, outputs, **parameters)


@functools.cache
def shipped(name: str) -> Kernels:
    """The catalogue's kernels, at the cost of one small import. Stored pickles name this."""
    module = importlib.import_module(f"lossproof.kernels.{name}")
    title = CATALOGUE[name].title if name in CATALOGUE else name
    recipe = Recipe(name, title, module.FORMULA, tuple(module.LET.items()), module.ASSUME)
    return Kernels(module, inspect.getsource(module), recipe, functools.partial(shipped, name))
