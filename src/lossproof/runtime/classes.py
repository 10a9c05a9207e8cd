"""Runs the kernels of a loss over classes."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lossproof.machine.classes.kernel import USUAL, ClassKernel
from lossproof.machine.classes.tiles import MANY
from lossproof.machine.entry import DONE, UNFIT
from lossproof.program.arrays import Array
from lossproof.program.kernelset import kernel_of
from lossproof.program.nodes import variable
from lossproof.runtime import pool
from lossproof.runtime.compiled import Kernels

_ALONE = 2  # blocks that one thread does sooner than it could share them
_FACTORS = ("left", "right")  # each has an array for each rank

Results = dict[str, Array]  # by name


class ClassKernels(Kernels):
    """Scores have shape (n, K). Labels are class numbers, or else have that shape too."""

    OVER_CLASSES = True

    @functools.cached_property
    def machine(self) -> ClassKernel | None:
        """The machine code of every kernel, or None where none can be made."""
        is_number = self.HAS_LABEL and self.TAKES_CLASS_NUMBERS
        label = variable(self.recipe.labels[0], True, not is_number)
        return ClassKernel.made(self.program, self.SCORE_NAMES[0], label, self.PARAMETERS)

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
        parameters = self._parameters(parameters)

        def run(z: Array, y: np.ndarray | None = None) -> Array | tuple[Array, ...]:
            self._fill(parameters, z, y, results := self.module._allocated(outputs, *z.shape))
            first, *others = results.values()
            return (first, *others) if others else first

        return run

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
        if named:
            rows += tuple(named.pop(name) for name in names[len(rows) :] if name in named)
        if len(rows) != len(names):
            raise TypeError(f"Expected {' and '.join(names)}, then any parameters by name.")
        is_bare = not (named or self.PARAMETERS)
        parameters = {} if is_bare else self.module._numbers(self._parameters(named))
        if "hessian" not in outputs and self.machine and self._is_plain(*rows):
            z, y, *_ = *map(np.asarray, rows), None
            at_once = 1 if z.shape[1] >= MANY else MANY  # rows, which decide the order in memory
            results = self.module._allocated(outputs, *z.shape, at_once)
            if self._run(parameters, z, y, results, self._threads) == DONE:
                return tuple(results.values())

        def on_threads(fill: Callable[[Sequence[int]], None], starts: Sequence[int]) -> None:
            pool.share(fill, starts, self._threads() if len(starts) > _ALONE else 1)

        kernel = functools.partial(functools.partial, self._fill)
        return self.module._evaluate(outputs, parameters, *rows, kernel=kernel, run=on_threads)

    def _fill(self, parameters: dict, z: Array, y: np.ndarray | None, results: Results) -> None:
        """One block of checked rows. The module redoes those that are unusual."""
        if not self.machine:
            return self.module._fill(parameters, z, y, results)
        z, parts = np.asarray(z, float), results
        if "hessian" in results:
            parts = self.module._allocated("diagonal_left_right", *z.shape) | results
        if (status := self._run(parameters, z, y, parts)) == UNFIT:
            raise ValueError(
                f"Scores of shape {z.shape} do not suit labels of {np.asarray(y).shape}."
            )
        if "hessian" in results:
            _assemble(*(parts[name].T for name in ("hessian", "diagonal", *_FACTORS)))
        if status != DONE:
            self._run(parameters, z, y, parts | {USUAL: (usual := np.empty(len(z)))})
            rows = np.flatnonzero(usual == 0)
            again = self.module._allocated("_".join(results), len(rows), z.shape[1])
            self.module._fill(parameters, z[rows], None if y is None else y[rows], again)
            for name, x in again.items():
                results[name][np.s_[:, rows] if name in _FACTORS else rows] = x

    def _run(
        self,
        parameters: dict,
        z: Array,
        y: np.ndarray | None,
        results: Results,
        threads: Callable[[], int] | None = None,
    ) -> int:
        kernel, wanted, names = self._made(ClassKernels._wanted, *results)
        unread = z if kernel.label.classwise else z[:, 0]
        operands: list[Array | float] = [z, unread if y is None else np.asarray(y, float)]
        operands += map(float, parameters.values())
        for name in names:
            operands += list(results[name]) if name in _FACTORS else [results[name]]
        return pool.spread(kernel.run, (*operands,), wanted, z.size * kernel.cost, threads)

    def _wanted(self, *names: str) -> tuple[ClassKernel, int, list[str]]:
        """The kernel, the bits of these results, and their names in its own order."""
        assert self.machine
        keys = [key for key in self.machine.results if kernel_of(key) in names]
        return self.machine, self.machine.wanted(keys), [*dict.fromkeys(map(kernel_of, keys))]


@np.errstate(all="ignore")
def _assemble(hessian: Array, diagonal: Array, left: Array, right: Array) -> None:
    """Each with its axes reversed. A row of the matrix is also its column, bit for bit."""
    for j in range(len(diagonal)):
        hessian[j, j] = diagonal[j]
        beyond = np.einsum("knr,nr->kn", left[j + 1 :], right[j], out=hessian[j, j + 1 :])
        hessian[j + 1 :, j] = beyond
