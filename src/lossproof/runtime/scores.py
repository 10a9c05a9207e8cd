"""Runs the program of a loss of one score, or of a few."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lossproof.machine.kernel import Kernel
from lossproof.program.arrays import Array
from lossproof.program.kernelset import DERIVATIVES
from lossproof.program.primitives import _columns
from lossproof.runtime.compiled import Kernels
from lossproof.runtime.tasks import Names, Task, check, entries


class ScoreKernels(Kernels):
    @property
    def machine(self) -> Kernel | None:
        """The machine code of the value and its derivatives, or None where none can be made."""
        return self._made(_kernel, DERIVATIVES, self.SCORE_NAMES + self.LABEL_NAMES)

    def check(self, y: ArrayLike, /, **parameters: float) -> None:
        check(self.module, self._parameters(parameters) | _by_name(self.LABEL_NAMES, y))

    def unchecked(self, outputs: str, /, **parameters: float) -> Callable:
        task, groups = self._made(_task, outputs, (), False)
        numbers = tuple(float(parameters[name]) for name in self.PARAMETERS)
        several = len(self.program.results(outputs.split("_"))) > 1

        def run(*rows: Array) -> Array | tuple[Array, ...]:
            if not (found := task.directly(rows, numbers)):
                apart = (column for x in rows for column in (x.T if np.ndim(x) == 2 else [x]))
                found = task.in_blocks(
                    apart if len(rows) < sum(map(len, groups)) else rows, numbers
                )
            return found if several else found[0]

        return run

    def _evaluate(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> tuple[Array, ...]:
        task, groups = self._made(_task, outputs)
        if len(rows) == len(groups) and tuple(named) == self.PARAMETERS:
            plain = [float(x) if type(x) is int else x for x in named.values()] if named else ()
            if found := task.directly(rows, tuple(plain)):
                return found
        columns: dict[str, ArrayLike] = {}
        for group, x in zip(groups, rows, strict=False):
            columns |= _by_name(group, x)
        left = [name for group in groups[len(rows) :] for name in group]
        if len(rows) > len(groups) or not named.keys() >= {*left}:
            expected = (f"[{', '.join(g)}]" if g[1:] else g[0] for g in groups)
            raise TypeError(f"Expected {' and '.join(expected)}, then any parameters by name.")
        columns |= {name: named.pop(name) for name in left}
        given = {name: np.asarray(x, float) for name, x in self._parameters(named).items()}
        arrays = {name: x for name, x in given.items() if x.ndim}
        task, _ = self._made(_task, outputs, tuple(arrays))
        numbers = [float(x) for x in given.values() if not x.ndim]
        return task.in_blocks((columns | arrays).values(), numbers)


def _task(
    kernels: Kernels, outputs: str, arrays: Names = (), is_users: bool = True
) -> tuple[Task, tuple[Names, ...]]:
    """With the names in each argument. `arrays` are the parameters that differ from row to row."""
    predicts = outputs == "prediction"
    groups = (kernels.SCORE_NAMES, kernels.LABEL_NAMES)[: 1 + (kernels.HAS_LABEL and not predicts)]
    columns = sum(groups, ()) + arrays
    kernel = kernels._made(_kernel, (outputs,) if predicts else DERIVATIVES, columns)
    return Task(kernels, kernel, tuple(outputs.split("_")), columns, is_users), groups


def _kernel(kernels: Kernels, outputs: Names, columns: Names) -> Kernel | None:
    program, numbers = kernels.program, [s for s in kernels.PARAMETERS if s not in columns]
    return Kernel.made(program, entries(program, outputs), kernels.SCORE_NAMES, columns, numbers)


def _by_name(names: Names, x: ArrayLike) -> dict[str, ArrayLike]:
    return {**_columns(x, names)} if names[1:] else dict.fromkeys(names, x)
