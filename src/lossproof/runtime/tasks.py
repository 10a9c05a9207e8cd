"""One kind of call to a program: its results for whole arrays, whatever their shapes and types."""

from collections.abc import Iterable, Sequence
from types import ModuleType

import numpy as np
from numpy import empty, ndarray
from numpy.typing import ArrayLike

from lossproof.machine.entry import DONE, UNFIT
from lossproof.machine.kernel import Kernel
from lossproof.program.arrays import Array, Mask
from lossproof.program.kernelset import DERIVATIVES, Program, Result, kernel_of, places
from lossproof.program.primitives import _is_extreme
from lossproof.runtime import memory, pool
from lossproof.runtime.compiled import Kernels

Names = tuple[str, ...]
_MEMORY_COST = 5  # of reading or writing a number, in additions
_BLOCK = 32_768  # rows at a time: few enough for the cache, and enough to hide each call's cost


class Task:
    """Some results of a program, from an array for each column and a float for each number.

    Machine code computes them, or else the module does. Either way the module has the last word on
    the unusual rows. A user's call has threads, its rows are checked, and its results are stacked
    by score. The trainer's gets each distinct result apart.
    """

    def __init__(
        self, owner: Kernels, kernel: Kernel | None, outputs: Names, columns: Names, is_users: bool
    ) -> None:
        self._module, self._program, self._kernel = owner.module, owner.program, kernel
        self._scores, self._threads = owner.SCORE_NAMES, owner._threads if is_users else None
        self._numbers = tuple(name for name in owner.PARAMETERS if name not in columns)
        self._inputs = columns + self._numbers
        self._results = (entries if is_users else Program.results)(self._program, outputs)
        row = (len(self._scores),) if self._scores[1:] else ()
        self._ranks = {1 + len(row)} if is_users else {1, 1 + len(row)}  # of the first array
        orders = (DERIVATIVES.index(name) if name in DERIVATIVES else 0 for name in outputs)
        self._axes = [row * order for order in orders] if is_users and row else []
        moved = _MEMORY_COST * (len(columns) + len(self._results))
        if kernel:
            self._wanted, self._cost = kernel.wanted(self._results), kernel.cost + moved
            self._few = 0 if row else pool.ALONE // self._cost

    def directly(self, arrays: tuple, numbers: tuple) -> tuple[Array, ...] | None:
        """From columns, or matrices of them. None unless machine code serves them all."""
        first, kernel = arrays[0], self._kernel
        if not (kernel and type(first) is ndarray and first.ndim in self._ranks and first.size):
            return None
        if (rows := len(first)) < self._few:  # where each step in Python shows in the time
            results: tuple[Array, ...] = ()
            for _ in self._results:
                results += (empty(rows),)
            status = kernel.run(arrays + numbers + (outputs := results), self._wanted)
        elif first.ndim == 1 or first.shape[1] == len(self._scores):
            each = self._axes or [()] * len(self._results)
            results = tuple([memory.empty((rows, *axes)) for axes in each])
            outputs = tuple([x.reshape(rows, -1, order="F") if x.ndim > 2 else x for x in results])
            operands, work = arrays + numbers + outputs, rows * self._cost
            status = pool.spread(kernel.run, operands, self._wanted, work, self._threads)
        else:
            return None
        if status == UNFIT and rows < 2 * _BLOCK:
            given = (np.asarray(x, float) for x in arrays + numbers)
            operands = (*(x if x.ndim else float(x) for x in given), *outputs)
            status = kernel.run(operands, self._wanted)
        return results if status == DONE else None

    def in_blocks(self, given: Iterable[ArrayLike], numbers: Sequence[float]) -> tuple[Array, ...]:
        """Broadcasts and converts a block at a time, so that memory stays that of the results."""
        arrays = list(map(np.asarray, given))
        whole, count = np.broadcast(*arrays), len(arrays)
        stacks = [np.empty(whole.shape + axes, order="F") for axes in self._axes]
        parts: list = [x[(..., *at)] for x in stacks for at in np.ndindex(x.shape[whole.ndim :])]
        modes: list = [["readonly"]] * count + [["writeonly", "allocate"]] * len(self._results)
        blocks = np.nditer(
            [*arrays, *(parts or [None] * len(self._results))],
            ["external_loop", "buffered", "ranged", "delay_bufalloc", "refs_ok", "zerosize_ok"],
            modes,
            op_dtypes=[float] * len(modes),
            casting="unsafe",
            buffersize=_BLOCK,
        )

        def fill(rows: Sequence[int]) -> None:
            with blocks.copy() as part:
                part.iterrange = rows[0], rows[-1] + 1  # type: ignore[misc]
                for views in part:
                    self._fill((*views[:count], *numbers), views[count:])

        if not whole.size:
            self._check(dict(zip(self._numbers, numbers, strict=True)))
        elif self._threads and (shares := whole.size // _BLOCK) > 1:
            pool.share(fill, range(whole.size), min(self._threads(), shares))
        else:
            fill(range(whole.size))
        return tuple([x if x.ndim else x[()] for x in stacks or blocks.operands[count:]])

    def _fill(self, given: tuple, outputs: Sequence[Array]) -> None:
        """Refuse what is outside the domain, do extreme rows again, and pass NaN scores on."""
        if self._kernel and self._kernel.run((*given, *outputs), self._wanted) == DONE:
            return
        inputs = dict(zip(self._inputs, map(np.asarray, given), strict=True))
        self._check(inputs)
        if not self._kernel:
            self._redo("", inputs, slice(None), outputs)
        far = np.zeros(len(given[0]), dtype=bool)
        for name in inputs.keys() & self._program.reach.keys():
            far |= _is_extreme(inputs[name], *self._program.reach[name])
        if far.any():
            again = {name: np.broadcast_to(x, far.shape)[far] for name, x in inputs.items()}
            self._redo("_wide", again, far, outputs)
        if (missing := np.isnan([inputs[name] for name in self._scores]).any(axis=0)).any():
            for output in outputs:
                output[missing] = np.nan

    def _check(self, inputs: dict) -> None:
        if self._threads:
            check(self._module, inputs)

    @np.errstate(all="ignore")  # what overflows or underflows here does no harm
    def _redo(self, prefix: str, inputs: dict, rows: slice | Mask, outputs: Sequence) -> None:
        """By a kernel of the module's. A score that is its own prediction has no wide one."""
        name, *others = dict.fromkeys(map(kernel_of, self._results))
        is_all = name in DERIVATIVES and bool(others or prefix)
        function = getattr(self._module, f"{prefix}_{'all' if is_all else name}", None)
        found = (function or self._module._prediction)(
            *(inputs[symbol] for symbol in self._module.LIMITS if symbol in inputs)
        )
        keys = self._program.results(DERIVATIVES if is_all else [name])
        for output, key in zip(outputs, self._results, strict=True):
            output[rows] = found[keys.index(key)]


def entries(program: Program, kernels: Iterable[str]) -> list[Result]:
    """The result for each entry of these kernels' rows, so that a mixed term comes twice."""
    groups = (program.results([name]) for name in kernels)
    placed = (sorted((at, key) for key in keys for at in places(key)) for keys in groups)
    return [key for pairs in placed for _, key in pairs]


def check(module: ModuleType, inputs: dict[str, ArrayLike]) -> None:
    """Raise the module's own ValueError, if any input is outside its domain."""
    for name, x in inputs.items():
        module._checked(name, x)
    if hasattr(module, "_check_relations"):
        module._check_relations(inputs)
