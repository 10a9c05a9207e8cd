"""Runs the kernels of a loss over classes."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from lossproof.machine.classes.kernel import USUAL, ClassKernel
from lossproof.machine.classes.tiles import MANY
from lossproof.machine.entry import DONE, UNFIT
from lossproof.program.arrays import Array
from lossproof.runtime import memory, pool
from lossproof.runtime.compiled import Kernels

_ALONE = 2  # blocks that one thread does sooner than it could share them
_FACTORS = ("left", "right")  # each has an array for each rank

Results = dict[str, Array]  # by name


class ClassKernels(Kernels):
    """Scores have shape (n, K). Labels are class numbers, or else have that shape too."""

    OVER_CLASSES = True

    @property
    def machine(self) -> ClassKernel | None:
        """The machine code of the value and gradient, or None where none can be made."""
        return self._made(_kernel, False, "value", "gradient")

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

    def _evaluate(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> tuple[Array, ...]:
        names = self.SCORE_NAMES + self.LABEL_NAMES * (outputs != "prediction")
        if named:
            rows += tuple(named.pop(name) for name in names[len(rows) :] if name in named)
        if len(rows) != len(names):
            raise TypeError(f"Expected {' and '.join(names)}, then any parameters by name.")
        is_bare = not (named or self.PARAMETERS)
        parameters = {} if is_bare else self.module._numbers(self._parameters(named))
        if found := self._directly(outputs, parameters, *rows):
            return found

        def on_threads(fill: Callable[[Sequence[int]], None], starts: Sequence[int]) -> None:
            pool.share(fill, starts, self._threads() if len(starts) > _ALONE else 1)

        kernel = functools.partial(functools.partial, self._fill)
        return self.module._evaluate(outputs, parameters, *rows, kernel=kernel, run=on_threads)

    def _directly(
        self, outputs: str, parameters: dict, z: ArrayLike, y: ArrayLike | None = None
    ) -> tuple[Array, ...] | None:
        """None unless machine code serves these arrays as they stand, and every row is usual."""
        if type(z) is not np.ndarray or z.ndim != 2 or z.dtype != float:
            return None
        if y is not None and (type(y) is not np.ndarray or y.dtype.kind not in "biuf"):
            return None
        if not (kernel := self._made(_whole, outputs, z.shape[1])):
            return None
        if y is not None and not self.TAKES_CLASS_NUMBERS:
            if y.shape != z.shape:
                return None
            self.module.check_domains(y)
        order: Literal["C", "F"] = "C" if z.shape[1] >= MANY else "F"
        shapes = [z.shape[:1] if key == "value" else z.shape for key in kernel.results]
        results = tuple([memory.empty(shape, order) for shape in shapes])
        status = self._run(kernel, parameters, z, y, results, self._threads)
        return results if status == DONE else None

    def _fill(self, parameters: dict, z: Array, y: np.ndarray | None, results: Results) -> None:
        """One block of checked rows. The module redoes those that are unusual."""
        z, parts = np.asarray(z, float), dict(results)
        if (hessian := parts.pop("hessian", None)) is not None:
            parts |= self.module._allocated("diagonal_left_right", *z.shape)
        if not (kernel := self._made(_kernel, z.shape[1] >= MANY, *parts)):
            return self.module._fill(parameters, z, y, results)
        arrays = [x for name, each in parts.items() for x in (each if name in _FACTORS else [each])]
        if (status := self._run(kernel, parameters, z, y, arrays)) == UNFIT:
            shapes = z.shape, np.asarray(y).shape
            raise ValueError("Scores of shape {} do not suit labels of {}.".format(*shapes))
        if hessian is not None:
            _assemble(hessian.T, *(parts[name].T for name in ("diagonal", *_FACTORS)))
        if status != DONE:
            kernel = self._made(_kernel, z.shape[1] >= MANY, *parts, USUAL)
            self._run(kernel, parameters, z, y, [*arrays, usual := np.empty(len(z))])
            rows = np.flatnonzero(usual == 0)
            again = self.module._allocated("_".join(results), len(rows), z.shape[1])
            self.module._fill(parameters, z[rows], None if y is None else y[rows], again)
            for name, x in again.items():
                results[name][np.s_[:, rows] if name in _FACTORS else rows] = x

    def _run(
        self,
        kernel: ClassKernel,
        parameters: dict,
        z: Array,
        y: np.ndarray | None,
        results: Sequence[Array],
        threads: Callable[[], int] | None = None,
    ) -> int:
        if y is None:
            y = z[:, 0] if self.TAKES_CLASS_NUMBERS else z  # it is not read
        operands = z, np.asarray(y, float), *map(float, parameters.values()), *results
        return pool.spread(kernel.run, operands, 0, z.size * kernel.cost, threads)


def _whole(kernels: Kernels, outputs: str, classes: int) -> ClassKernel | None:
    """The kernel for a whole call, if the module need not check or arrange anything."""
    names = outputs.split("_")
    if classes < 2 or kernels.program.ranges or {"hessian", *_FACTORS} & {*names}:
        return None
    kernels.module._checked("K", classes)
    return kernels._made(_kernel, classes >= MANY, *names)


def _kernel(kernels: Kernels, has_many: bool, *names: str) -> ClassKernel | None:
    inputs = kernels.recipe.scores[0], kernels.recipe.labels[0], kernels.TAKES_CLASS_NUMBERS
    return ClassKernel.made(kernels.program, names, *inputs, kernels.PARAMETERS, has_many)


@np.errstate(all="ignore")
def _assemble(hessian: Array, diagonal: Array, left: Array, right: Array) -> None:
    """Each with its axes reversed. A row of the matrix is also its column, bit for bit."""
    for j in range(len(diagonal)):
        hessian[j, j] = diagonal[j]
        beyond = np.einsum("knr,nr->kn", left[j + 1 :], right[j], out=hessian[j, j + 1 :])
        hessian[j + 1 :, j] = beyond
