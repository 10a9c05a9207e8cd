"""Compiled kernels, as the trainer and users hold them. Nothing here imports SymPy."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Kernels:
    """A generated module, with its source."""

    module: ModuleType
    source: str

    def __getattr__(self, name: str) -> Any:
        """`value`, `gradient`, `hessian`, `prediction` and the training functions."""
        return getattr(self.module, name)

    @property
    def all(self) -> Callable[..., tuple[Array, Array, Array]]:
        """Value, gradient and Hessian together, sharing the work."""
        return self.module.value_gradient_hessian

    def check(self, y: ArrayLike, **parameters: float) -> None:
        """Raise ValueError if a label or a parameter is outside its domain."""
        self.module.check_domains(y, **parameters)

    def unchecked(self, outputs: str, **parameters: float) -> Callable[..., Any]:
        """The kernel `outputs`, such as "value_gradient", for one block of checked float64 rows."""
        return functools.partial(self.module.unchecked, outputs, **parameters)
