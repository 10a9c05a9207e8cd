"""One kind of call to a program: its results for whole arrays, whatever their shapes and types."""

import sys
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from lossproof.machine.entry import DONE, UNFIT, UNUSUAL
from lossproof.machine.kernel import Kernel
from lossproof.program.arrays import Array
from lossproof.program.kernelset import DERIVATIVES, Program, Result, kernel_of, places
from lossproof.program.primitives import _is_extreme
from lossproof.runtime import pool

_WORTH_A_THREAD = 2_000_000  # additions: they take about as long as waking a thread twice
_MEMORY_COST = 4  # of reading or writing a number, in additions
_MODULE_COST = 100  # of a row in NumPy, about
_BLOCK = 32_768  # rows at a time: few enough for the cache, and enough to hide each call's cost


class Task:
    """Some results of a program, from an array for each column and a float for each number.

    Machine code computes them, or else the module does. Either way the module has the last word on
    the unusual rows. With `threads`, this is a user's call: its rows are checked, and its results
    are stacked by score. Without, it is the trainer's, which gets each distinct result apart.
    """

    def __init__(
        self,
        module: ModuleType,
        program: Program,
        kernel: Kernel | None,
        results: Sequence[Result],
        names: tuple[Sequence[str], Sequence[str], Sequence[str]],
        threads: Callable[[], int] | None,
    ) -> None:
        self._module, self._program, self._threads = module, program, threads
        self._scores, self._columns, self._numbers = names
        placed = [(key, at) for key in results for at in (places(key) if threads else [()])]
        self._results, self._is_stacked = [key for key, _ in placed], any(at for _, at in placed)
        self._parts: list[tuple[str, tuple]] = [(kernel_of(key), (..., *at)) for key, at in placed]
        self._axes = {kernel_of(key): (len(self._scores),) * len(at) for key, at in placed}
        self._run = kernel.run if kernel else self._by_the_module
        self._wanted = kernel.wanted(self._results) if kernel else 0
        moved = _MEMORY_COST * (len(self._columns) + len(self._results))
        self._share = _WORTH_A_THREAD // (moved + (kernel.cost if kernel else _MODULE_COST))
        self._direct = 0 if not kernel else 2 * self._share if threads else sys.maxsize

    def results(self, columns: Sequence[ArrayLike], numbers: Sequence[float]) -> tuple[Array, ...]:
        """Short columns of one length go straight to machine code."""
        if type(first := columns[0]) is np.ndarray and 0 < (rows := first.size) < self._direct:
            if self._is_stacked:
                results, outputs = self._stacks((rows,))
            else:
                results = outputs = tuple(map(np.empty, (rows,) * len(self._results)))
            if (status := self._run((*columns, *numbers, *outputs), self._wanted)) == DONE:
                return results
            if status == UNFIT:
                columns = [np.asarray(x, float) for x in columns]
                status = self._run((*columns, *numbers, *outputs), self._wanted)
            if status == UNUSUAL:
                self._mend(columns, numbers, outputs)
            if status != UNFIT:
                return results
        return self._in_blocks(list(map(np.asarray, columns)), numbers)

    def _stacks(self, shape: tuple[int, ...]) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        """An array for each kernel, with the scores on its last axes, and each result's part."""
        stacks = {name: np.empty(shape + axes, order="F") for name, axes in self._axes.items()}
        return tuple(stacks.values()), tuple([stacks[name][at] for name, at in self._parts])

    def _in_blocks(self, arrays: list[np.ndarray], numbers: Sequence[float]) -> tuple[Array, ...]:
        """Broadcasts and converts a block at a time, so that memory stays that of the results."""
        whole, count = np.broadcast(*arrays), len(arrays)
        stacks, parts = self._stacks(whole.shape) if self._is_stacked else ((), ())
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
                    columns, outputs = views[:count], views[count:]
                    if self._run((*columns, *numbers, *outputs), self._wanted) != DONE:
                        self._mend(columns, numbers, outputs)

        if not whole.size:
            self._check(dict(zip(self._numbers, numbers, strict=True)))
        elif self._threads and (shares := whole.size // self._share) > 1:
            pool.share(fill, range(whole.size), min(self._threads(), shares))
        else:
            fill(range(whole.size))
        return tuple([x if x.ndim else x[()] for x in stacks or blocks.operands[count:]])

    def _by_the_module(self, operands: tuple, wanted: int) -> int:
        """Stands in for machine code."""
        names = (*self._columns, *self._numbers)
        inputs = dict(zip(names, map(np.asarray, operands), strict=False))
        for output, x in zip(operands[len(names) :], self._computed("", inputs), strict=True):
            output[...] = x
        return UNUSUAL

    def _mend(self, columns: Sequence, numbers: Sequence[float], outputs: Sequence[Array]) -> None:
        """Refuse what is outside the domain, do extreme rows again, and pass NaN scores on."""
        names = (*self._columns, *self._numbers)
        inputs = dict(zip(names, map(np.asarray, (*columns, *numbers)), strict=True))
        self._check(inputs)
        far = np.zeros(len(columns[0]), dtype=bool)
        for name in inputs.keys() & self._program.reach.keys():
            far |= _is_extreme(inputs[name], *self._program.reach[name])
        if far.any():
            again = {name: np.broadcast_to(x, far.shape)[far] for name, x in inputs.items()}
            for output, x in zip(outputs, self._computed("_wide", again), strict=True):
                output[far] = x
        if (missing := np.isnan([inputs[name] for name in self._scores]).any(axis=0)).any():
            for output in outputs:
                output[missing] = np.nan

    def _check(self, inputs: dict) -> None:
        if self._threads:
            check(self._module, inputs)

    @np.errstate(all="ignore")  # what overflows or underflows here does no harm
    def _computed(self, prefix: str, inputs: dict[str, Array]) -> list[Array]:
        """By a kernel of the module's. A score that is its own prediction has no wide one."""
        name, *others = dict.fromkeys(map(kernel_of, self._results))
        is_all = name in DERIVATIVES and bool(others or prefix)
        function = getattr(self._module, f"{prefix}_{'all' if is_all else name}", None)
        found = (function or self._module._prediction)(
            *(inputs[symbol] for symbol in self._module.LIMITS if symbol in inputs)
        )
        keys = self._program.results(DERIVATIVES if is_all else [name])
        return [found[keys.index(key)] for key in self._results]


def check(module: ModuleType, inputs: dict[str, ArrayLike]) -> None:
    """Raise the module's own ValueError, if any input is outside its domain."""
    for name, x in inputs.items():
        module._checked(name, x)
    if hasattr(module, "_check_relations"):
        module._check_relations(inputs)
