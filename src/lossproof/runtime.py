"""Compiled kernels, as the trainer and users hold them. Nothing here imports SymPy."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossproof.formula.catalogue import CATALOGUE, SOFTMAX

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Kernels:
    """A generated module, with its source."""

    module: ModuleType
    source: str = field(repr=False)

    def __getattr__(self, name: str) -> Any:
        """`value`, `gradient`, `hessian`, `prediction` and the training functions."""
        return getattr(self.module, name)

    def __dir__(self) -> list[str]:
        return [name for name in (*super().__dir__(), *vars(self.module)) if name[0] != "_"]

    def __reduce__(self) -> tuple:
        """A pickle holds the formula, and no code."""
        recipe: tuple = self.FORMULA, self.LET, tuple(self.ASSUME)
        entry = CATALOGUE.get(self.NAME)
        if self.NAME == SOFTMAX or (entry and recipe == (entry.formula, entry.let, entry.assume)):
            recipe = self.NAME, None, None
        return importlib.import_module("lossproof.loading").load, recipe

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
