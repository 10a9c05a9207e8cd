"""One kind of call to a program: its results for whole arrays, whatever their shapes and types."""

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from lossproof.machine.entry import DONE, UNFIT, UNUSUAL
from lossproof.machine.kernel import Kernel
from lossproof.program.arrays import Array
from lossproof.program.kernelset import DERIVATIVES, Program, Result, kernel_of, places
from lossproof.program.primitives import _is_extreme
from lossproof.runtime import pool

_MEMORY_COST = 4  # of reading or writing a number, in additions
_BLOCK = 32_768  # rows at a time: few enough for the cache, and enough to hide each call's cost
_CONVERTED = 8 * _BLOCK  # rows up to which arrays of another type are converted whole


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
        outputs: Sequence[str],
        names: tuple[Sequence[str], Sequence[str], Sequence[str]],
        threads: Callable[[], int] | None,
    ) -> None:
        self._module, self._program, self._threads = module, program, threads
        self._scores, self._columns, self._numbers = names
        self._results = entries(program, outputs) if threads else program.results(outputs)
        row = (len(self._scores),) if self._scores[1:] else ()
        self._rows = [row] if threads else [row, ()]  # the shapes that a row of the first may have
        self._is_stacked = bool(threads and row)
        orders = (DERIVATIVES.index(name) if name in DERIVATIVES else 0 for name in outputs)
        self._axes = [row * order for order in orders] if threads else [()] * len(self._results)
        self._kernel, self._run = kernel, kernel.run if kernel else self._by_the_module
        self._wanted = kernel.wanted(self._results) if kernel else 0
        moved = _MEMORY_COST * (len(self._columns) + len(self._results))
        self._cost = moved + (kernel.cost if kernel else 0)

    def directly(self, arrays: Sequence, numbers: Sequence[float]) -> tuple[Array, ...] | None:
        """From columns, or matrices of them. None unless machine code serves them as they are."""
        shape = arrays[0].shape if type(arrays[0]) is np.ndarray else ()
        if not (shape and (rows := shape[0]) and shape[1:] in self._rows and self._kernel):
            return None
        if self._is_stacked:
            results = tuple([np.empty((rows, *axes), order="F") for axes in self._axes])
            outputs = [x.reshape(rows, -1, order="F") if x.ndim > 2 else x for x in results]
        else:
            results = outputs = tuple(map(np.empty, (rows,) * len(self._axes)))
        run, wanted, work = self._run, self._wanted, rows * self._cost
        status = pool.spread(run, (*arrays, *numbers, *outputs), wanted, work, self._threads)
        if status == UNFIT and rows <= _CONVERTED:
            arrays = [np.asarray(x, float) for x in arrays]
            status = pool.spread(run, (*arrays, *numbers, *outputs), wanted, work, self._threads)
        return results if status == DONE else None

    def in_blocks(self, given: Iterable[ArrayLike], numbers: Sequence[float]) -> tuple[Array, ...]:
        """Broadcasts and converts a block at a time, so that memory stays that of the results."""
        arrays = list(map(np.asarray, given))
        whole, count = np.broadcast(*arrays), len(arrays)
        stacks = [np.empty(whole.shape + x, order="F") for x in self._axes * self._is_stacked]
        parts = [x[(..., *at)] for x in stacks for at in np.ndindex(x.shape[whole.ndim :])] or [
            None
        ] * len(self._results)
        modes: list = [["readonly"]] * count + [["writeonly", "allocate"]] * len(parts)
        blocks = np.nditer(
            [*arrays, *parts],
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
        elif self._threads and (shares := whole.size // _BLOCK) > 1:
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


def entries(program: Program, kernels: Iterable[str]) -> list[Result]:
    """The result for each entry of these kernels' rows, so that a mixed term comes twice."""
    placed = (
        {at: key for key in program.results([name]) for at in places(key)} for name in kernels
    )
    return [each[at] for each in placed for at in sorted(each)]


def check(module: ModuleType, inputs: dict[str, ArrayLike]) -> None:
    """Raise the module's own ValueError, if any input is outside its domain."""
    for name, x in inputs.items():
        module._checked(name, x)
    if hasattr(module, "_check_relations"):
        module._check_relations(inputs)
