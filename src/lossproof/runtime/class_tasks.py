"""One kind of call to a loss over classes, as machine code."""

from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np

from lossproof.machine.classes.kernel import USUAL, ClassKernel
from lossproof.machine.entry import DONE, UNFIT
from lossproof.program.arrays import Array
from lossproof.program.kernelset import kernel_of
from lossproof.runtime import pool

_WORTH_A_THREAD = 25_000  # scores
_FACTORS = ("left", "right")  # each has an array for each rank


class ClassTask:
    """The results that `outputs` names, for checked parameters. The module redoes unusual rows."""

    def __init__(
        self, module: ModuleType, kernel: ClassKernel, outputs: str, parameters: dict
    ) -> None:
        self._module, self._kernel, self._outputs = module, kernel, outputs
        self._parameters, self._numbers = parameters, [*map(float, parameters.values())]
        names = outputs.replace("hessian", "diagonal_left_right").split("_")
        self._places = [
            (name, int(str(key).rpartition("_")[2]) if name in _FACTORS else ...)
            if (name := kernel_of(key)) in names
            else None
            for key in kernel.results[:-1]
        ]
        self._wanted = sum(1 << i for i, place in enumerate(self._places) if place)

    def directly(
        self, threads: Callable[[], int], z: Array, y: np.ndarray | None = None
    ) -> tuple[Array, ...] | None:
        """For a matrix of scores and unchecked class numbers. None unless every row is usual."""
        results = self._module._allocated(self._outputs, *z.shape)
        if (shares := z.size // _WORTH_A_THREAD) < 2:
            return tuple(results.values()) if self._run(z, y, results) == DONE else None

        def run(rows: Sequence[int]) -> int:
            part = slice(rows[0], rows[-1] + 1)
            parts = {name: self._module._rows(name, x, part) for name, x in results.items()}
            return self._run(z[part], None if y is None else y[part], parts)

        statuses = pool.share(run, range(len(z)), min(threads(), shares))
        return tuple(results.values()) if {*statuses} == {DONE} else None

    def fill(self, z: Array, y: np.ndarray | None, results: dict[str, Array]) -> None:
        """One block of checked rows."""
        z, parts = np.asarray(z, float), results
        if "hessian" in results:
            parts = self._module._allocated("diagonal_left_right", *z.shape) | results
        if (status := self._run(z, y, parts)) == UNFIT:
            raise ValueError(
                f"Scores of shape {z.shape} do not suit labels of {np.asarray(y).shape}."
            )
        if "hessian" in results:
            _assemble(*(parts[name].T for name in ("hessian", "diagonal", *_FACTORS)))
        if status != DONE:
            self._run(z, y, parts, usual := np.empty(len(z)))
            rows = np.flatnonzero(usual == 0)
            again = self._module._allocated(self._outputs, len(rows), z.shape[1])
            self._module._fill(self._parameters, z[rows], None if y is None else y[rows], again)
            for name, x in again.items():
                results[name][np.s_[:, rows] if name in _FACTORS else rows] = x

    def _run(
        self, z: Array, y: np.ndarray | None, results: dict[str, Array], usual: Array | None = None
    ) -> int:
        kernel, classes = self._kernel, z.shape[1]
        unread = z if kernel.label.classwise else z[:, 0]
        outputs = [place and results[place[0]][place[1]] for place in self._places]
        arrays = z, unread if y is None else np.asarray(y, float), *outputs, usual
        wanted = self._wanted | (usual is not None) << kernel.results.index(USUAL)
        return kernel.run(
            (*arrays, kernel.scratch(classes), *self._numbers, float(classes)), wanted
        )


@np.errstate(all="ignore")
def _assemble(hessian: Array, diagonal: Array, left: Array, right: Array) -> None:
    """Each with its axes reversed. A row of the matrix is also its column, bit for bit."""
    for j in range(len(diagonal)):
        hessian[j, j] = diagonal[j]
        beyond = np.einsum("knr,nr->kn", left[j + 1 :], right[j], out=hessian[j, j + 1 :])
        hessian[j + 1 :, j] = beyond
