"""Runs the program of a loss of one score, or of a few."""

import functools
from collections.abc import Callable
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from lossproof.formula.recipe import Recipe
from lossproof.machine.kernel import Kernel
from lossproof.machine.processor import Unavailable
from lossproof.program.arrays import Array
from lossproof.program.kernelset import DERIVATIVES, Program
from lossproof.program.primitives import _columns
from lossproof.runtime.compiled import Kernels
from lossproof.runtime.tasks import Task, check, entries

Names = tuple[str, ...]
_PLAIN_NUMBERS = frozenset({float, int, np.float64})


class ScoreKernels(Kernels):
    def __init__(
        self,
        module: ModuleType,
        source: str,
        recipe: Recipe,
        remake: "functools.partial[Kernels]",
        program: Program,
    ) -> None:
        super().__init__(module, source, recipe, remake)
        self.program = program
        self._kernel = functools.cache(self._make_kernel)
        self._task = functools.cache(self._make_task)
        self._call = functools.cache(lambda name: (self._task(name, ()), len(self._groups(name))))

    @property
    def machine(self) -> Kernel | None:
        """The machine code of the value and its derivatives, or None where none can be made."""
        return self._kernel(False, ())

    def check(self, y: ArrayLike, /, **parameters: float) -> None:
        check(self.module, self._parameters(parameters) | _by_name(self.LABEL_NAMES, y))

    def unchecked(self, outputs: str, /, **parameters: float) -> Callable:
        task, numbers = (
            self._task(outputs, (), False),
            [float(parameters[s]) for s in self.PARAMETERS],
        )
        several = len(self.program.results(outputs.split("_"))) > 1
        count = len(self.SCORE_NAMES + self.LABEL_NAMES)

        def run(*rows: Array) -> Array | tuple[Array, ...]:
            if not (found := task.directly(rows, numbers)):
                apart = (column for x in rows for column in (x.T if np.ndim(x) == 2 else [x]))
                found = task.in_blocks(apart if len(rows) < count else rows, numbers)
            return found if several else found[0]

        return run

    def _evaluate(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> tuple[Array, ...]:
        task, count = self._call(outputs)
        if len(rows) == count and len(named) == len(self.PARAMETERS):
            if named and _PLAIN_NUMBERS.issuperset(map(type, map(named.get, self.PARAMETERS))):
                found = task.directly(rows, [float(named[name]) for name in self.PARAMETERS])  # type: ignore[arg-type]
            else:
                found = None if named else task.directly(rows, ())
            if found:
                return found
        columns = self._columns(outputs, rows, named)
        given = {name: np.asarray(x, float) for name, x in self._parameters(named).items()}
        arrays = {name: x for name, x in given.items() if x.ndim}
        numbers = [float(x) for x in given.values() if not x.ndim]
        return self._task(outputs, tuple(arrays)).in_blocks((columns | arrays).values(), numbers)

    def _columns(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> dict[str, ArrayLike]:
        """Each score and label. Those that go by name are taken out of `named`."""
        groups = self._groups(outputs)
        columns: dict[str, ArrayLike] = {}
        for group, x in zip(groups, rows, strict=False):
            columns |= _by_name(group, x)
        left = [name for group in groups[len(rows) :] for name in group]
        if len(rows) > len(groups) or not named.keys() >= {*left}:
            expected = (f"[{', '.join(g)}]" if g[1:] else g[0] for g in groups)
            raise TypeError(f"Expected {' and '.join(expected)}, then any parameters by name.")
        return columns | {name: named.pop(name) for name in left}

    def _names(self, predicts: bool, arrays: Names) -> tuple[Names, Names, Names]:
        """The scores, all that comes as columns, and all that comes as numbers."""
        columns = (*self.SCORE_NAMES, *(() if predicts else self.LABEL_NAMES), *arrays)
        return self.SCORE_NAMES, columns, tuple(s for s in self.PARAMETERS if s not in arrays)

    def _groups(self, outputs: str) -> tuple[Names, ...]:
        labelled = self.HAS_LABEL and outputs != "prediction"
        return (self.SCORE_NAMES, self.LABEL_NAMES)[: 1 + labelled]

    def _make_kernel(self, predicts: bool, arrays: Names) -> Kernel | None:
        results = entries(self.program, ["prediction"] if predicts else DERIVATIVES)
        try:
            return Kernel(self.program, results, *self._names(predicts, arrays))
        except Unavailable:
            return None

    def _make_task(self, outputs: str, arrays: Names, is_users: bool = True) -> Task:
        """`arrays` are the parameters that differ from row to row."""
        predicts = outputs == "prediction"
        return Task(
            self.module,
            self.program,
            self._kernel(predicts, arrays),
            outputs.split("_"),
            self._names(predicts, arrays),
            (lambda: self._threads) if is_users else None,
        )


def _by_name(names: tuple[str, ...], x: ArrayLike) -> dict[str, ArrayLike]:
    return {**_columns(x, names)} if names[1:] else dict.fromkeys(names, x)
