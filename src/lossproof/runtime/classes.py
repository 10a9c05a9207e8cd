"""Runs the kernels of a loss over classes."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from lossproof.formula.recipe import Recipe
from lossproof.machine.classes.kernel import ClassKernel
from lossproof.machine.processor import Unavailable
from lossproof.program.arrays import Array
from lossproof.program.kernelset import Program
from lossproof.program.nodes import variable
from lossproof.runtime import pool
from lossproof.runtime.class_tasks import ClassTask
from lossproof.runtime.compiled import Kernels

_ALONE = 2  # blocks that one thread does sooner than it could share them
_KEPT = 64  # tasks, each for its own values of the parameters

# Fills in the results, by name, for one block of checked scores (n, K) and their labels
BlockKernel = Callable[[Array, np.ndarray | None, dict[str, Array]], None]


class ClassKernels(Kernels):
    """Scores have shape (n, K). Labels are class numbers, or else have that shape too."""

    OVER_CLASSES = True

    def __init__(
        self,
        module: ModuleType,
        source: str,
        recipe: Recipe,
        remake: "functools.partial[Kernels]",
        program: Program,
    ) -> None:
        super().__init__(module, source, recipe, remake)
        self.program, self.TAKES_CLASS_NUMBERS = program, module.TAKES_CLASS_NUMBERS
        self._task = functools.lru_cache(_KEPT)(self._make_task)

    @functools.cached_property
    def machine(self) -> ClassKernel | None:
        """The machine code of every kernel, or None where none can be made."""
        is_number = self.HAS_LABEL and self.TAKES_CLASS_NUMBERS
        label = variable(self.recipe.labels[0], True, not is_number)
        try:
            return ClassKernel(self.program, self.SCORE_NAMES[0], label, self.PARAMETERS)
        except Unavailable:
            return None

    def value_gradient(self, /, *rows: ArrayLike, **named: ArrayLike) -> tuple[Array, ...]:
        """Both, sharing the work."""
        return self._evaluate("value_gradient", rows, named)

    def gradient_diagonal(self, /, *rows: ArrayLike, **named: ArrayLike) -> tuple[Array, ...]:
        """The gradient and the Hessian's diagonal, as boosters need them."""
        return self._evaluate("gradient_diagonal", rows, named)

    def curvature(self, /, *rows: ArrayLike, **named: ArrayLike) -> tuple[Array, ...]:
        """The Hessian's diagonal, and the factors whose outer products add up to the rest of it."""
        return self._evaluate("diagonal_left_right", rows, named)

    def check(self, y: ArrayLike, /, **parameters: float) -> None:
        self.module._numbers(self._parameters(parameters))
        if self.HAS_LABEL:
            self.module.check_domains(y)

    def unchecked(self, outputs: str, /, **parameters: float) -> Callable:
        """It takes one block's scores and labels, and gives an array for each name in `outputs`."""
        kernel = self._block_kernel(outputs, self._parameters(parameters))

        def run(z: Array, y: np.ndarray | None = None) -> Array | tuple[Array, ...]:
            results = self.module._allocated(outputs, *z.shape)
            kernel(z, y, results)
            first, *others = results.values()
            return (first, *others) if others else first

        return run

    def _block_kernel(self, outputs: str, parameters: dict) -> BlockKernel:
        task = self._task(outputs, *map(float, parameters.values()))
        return task.fill if task else functools.partial(self.module._fill, parameters)

    def _make_task(self, outputs: str, *numbers: float) -> ClassTask | None:
        parameters = dict(zip(self.PARAMETERS, numbers, strict=True))
        return ClassTask(self.module, self.machine, outputs, parameters) if self.machine else None

    def _is_plain(self, z: ArrayLike, y: ArrayLike | None = None) -> bool:
        """Whether these are matrices or columns as they stand, with only class numbers to check."""
        if type(z) is not np.ndarray or z.ndim != 2 or z.shape[1] < 2 or self.program.ranges:
            return False
        if y is not None:
            shape = z.shape[:1] if self.TAKES_CLASS_NUMBERS else z.shape
            if type(y) is not np.ndarray or y.shape != shape or y.dtype.kind not in "biuf":
                return False
            if not self.TAKES_CLASS_NUMBERS:
                self.module.check_domains(y)
        self.module._checked("K", z.shape[1])
        return z.dtype == float

    def _evaluate(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> tuple[Array, ...]:
        names = (*self.SCORE_NAMES, *self.LABEL_NAMES * (outputs != "prediction"))
        rows += tuple(named.pop(name) for name in names[len(rows) :] if name in named)
        if len(rows) != len(names):
            raise TypeError(f"Expected {' and '.join(names)}, then any parameters by name.")
        is_bare = not (named or self.PARAMETERS)
        parameters = {} if is_bare else self.module._numbers(self._parameters(named))
        if "hessian" not in outputs and self._is_plain(*rows):
            task = self._task(outputs, *map(float, parameters.values()))
            if task and (results := task.directly(lambda: self._threads, *map(np.asarray, rows))):
                return results

        def on_threads(fill: Callable[[Sequence[int]], None], starts: Sequence[int]) -> None:
            pool.share(fill, starts, self._threads if len(starts) > _ALONE else 1)

        kernel = functools.partial(self._block_kernel, outputs)
        return self.module._evaluate(outputs, parameters, *rows, kernel=kernel, run=on_threads)
