"""Runs the program of a loss of one score, or of a few."""

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from lossproof.formula.recipe import Recipe
from lossproof.program import wide
from lossproof.program.formats import Array
from lossproof.program.kernelset import Program, Result, kernel_of, places
from lossproof.program.primitives import _columns, _is_extreme
from lossproof.runtime import pool
from lossproof.runtime.compiled import Kernels
from lossproof.runtime.schedule import Schedule

_ALONE = 40_000  # rows that one thread does sooner than it could share them
_BLOCK = 65_536  # rows at a time: few enough for the cache, and enough to hide each call's cost
_KEPT = 64  # kernels bound to values of the parameters: binding takes as long as 1,000 rows

BlockKernel = Callable[..., list[Array]]  # of the inputs that are arrays, and of where results go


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
        self._rows = (*self.SCORE_NAMES, *self.LABEL_NAMES)
        self._check_relations = getattr(module, "_check_relations", None)
        self._schedule = functools.cache(self._make_schedule)
        self._bound = functools.lru_cache(_KEPT)(self._bind)

    def check(self, y: ArrayLike, /, **parameters: float) -> None:
        inputs = self._parameters(parameters) | _by_name(self.LABEL_NAMES, y)
        for name, x in inputs.items():
            self.module._checked(name, x)
        if self._check_relations:
            self._check_relations(inputs)

    def unchecked(self, outputs: str, /, **parameters: float) -> Callable:
        names = self.SCORE_NAMES if outputs == "prediction" else self._rows
        numbers = {name: np.float64(parameters[name]) for name in self.PARAMETERS}
        kernel = self._bound(outputs, names, tuple(numbers.items()))
        several = len(self.program.results(outputs.split("_"))) > 1
        return lambda *rows: kernel(rows) if several else kernel(rows)[0]

    def _parameters(self, given: dict) -> dict:
        """In order, and by the formula's own names."""
        expected = self.PARAMETERS
        given = {n if n in expected else n.removesuffix("_"): x for n, x in given.items()}
        if given.keys() != set(expected):
            raise ValueError(f"The parameters are {list(expected)}, but got {list(given)}.")
        return {name: given[name] for name in expected}

    def _evaluate(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> tuple[Array, ...]:
        columns, checked = self._columns(outputs, rows, named), self.module._checked
        names, arrays, numbers = tuple(columns), list(map(np.asarray, columns.values())), {}
        for name, x in self._parameters(named).items() if named or self.PARAMETERS else ():
            if (value := checked(name, x)).ndim:
                names, arrays = (*names, name), [*arrays, value]
            else:
                numbers[name] = value[()]
        kernel = self._bound(outputs, names, tuple(numbers.items()))

        def run(block: Sequence[Array], out: Sequence[Array] = ()) -> list[Array]:
            block = list(map(checked, names, block))
            if self._check_relations:
                self._check_relations(numbers | dict(zip(names, block, strict=True)))
            results = kernel(block, out)
            for score in block[: len(self.SCORE_NAMES)]:
                if math.isnan(_least(score)):
                    missing = np.isnan(score)
                    for result in results:
                        result[missing] = np.nan
            return results

        whole, keys = np.broadcast(*arrays), self.program.results(outputs.split("_"))
        if whole.size > _ALONE:
            results = self._in_blocks(run, arrays, len(keys), whole.size)
        else:
            shape = whole.shape or (1,)
            block = run([x if x.shape == shape else np.full(shape, x) for x in arrays])
            results = tuple(block) if whole.ndim else tuple(x[0] for x in block)
        return (
            self._stacked(dict(zip(keys, results, strict=True)))
            if self.SCORE_NAMES[1:]
            else results
        )

    def _columns(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> dict[str, ArrayLike]:
        """Each score and label. Those that go by name are taken out of `named`."""
        labelled = self.HAS_LABEL and outputs != "prediction"
        groups = (self.SCORE_NAMES, self.LABEL_NAMES)[: 1 + labelled]
        columns: dict[str, ArrayLike] = {}
        for group, x in zip(groups, rows, strict=False):
            columns |= _by_name(group, x)
        left = [name for group in groups[len(rows) :] for name in group]
        if len(rows) > len(groups) or not named.keys() >= {*left}:
            expected = (f"[{', '.join(g)}]" if g[1:] else g[0] for g in groups)
            raise TypeError(f"Expected {' and '.join(expected)}, then any parameters by name.")
        return columns | {name: named.pop(name) for name in left}

    def _stacked(self, results: dict[Result, Array]) -> tuple[Array, ...]:
        """One array for each kernel, with the scores on its last axes."""
        stacks: dict[str, Array] = {}
        for key, x in results.items():
            for place in places(key):
                shape = (*x.shape, *[len(self.SCORE_NAMES)] * len(place))
                stacks.setdefault(kernel_of(key), np.empty(shape, order="F")).T[place] = x.T
        return tuple(x[()] for x in stacks.values())

    def _in_blocks(
        self, run: BlockKernel, arrays: list[np.ndarray], count: int, size: int
    ) -> tuple[Array, ...]:
        """Broadcasts and converts a block at a time, so that memory stays that of the results."""
        modes: list = [["readonly"]] * len(arrays) + [["writeonly", "allocate"]] * count
        blocks = np.nditer(
            [*arrays, *[None] * count],
            flags=["external_loop", "buffered", "ranged", "delay_bufalloc", "refs_ok"],
            op_flags=modes,
            op_dtypes=[float] * len(modes),
            casting="unsafe",
            buffersize=_BLOCK,
        )

        def fill(rows: Sequence[int]) -> None:
            with blocks.copy() as part:
                part.iterrange = rows[0], rows[-1] + 1  # type: ignore[misc]
                for views in part:
                    run(views[:-count], views[-count:])

        pool.share(fill, range(size), min(self._threads, 1 + size // _ALONE))
        return blocks.operands[-count:]

    def _make_schedule(self, outputs: str, arrays: tuple[str, ...], is_wide: bool) -> Schedule:
        roots = self.program.roots(outputs.split("_"))
        if is_wide:
            widened = wide.widened(roots)
            roots = wide.flattened([wide.narrowed(widened[root]) for root in roots])
        return Schedule(roots, arrays, [name for name in self.PARAMETERS if name not in arrays])

    def _bind(
        self, outputs: str, arrays: tuple[str, ...], numbers: tuple[tuple[str, np.float64], ...]
    ) -> BlockKernel:
        """The kernel for these values of the parameters. Extreme rows are done again, wide."""
        reach, values = self.program.reach, [x for _, x in numbers]
        limited = [(i, reach[name]) for i, name in enumerate(arrays) if name in reach]
        always = any(
            _is_extreme(np.asarray(x), *reach[name]) for name, x in numbers if name in reach
        )
        schedule = self._schedule(outputs, arrays, always)
        prepared = schedule.prepare(values)

        @np.errstate(all="ignore")  # what overflows or underflows here does no harm
        def kernel(block: Sequence[Array], out: Sequence[Array] = ()) -> list[Array]:
            results = schedule.run(prepared, block, out)
            for i, limits in () if always else limited:
                if _may_be_extreme(block[i], *limits):
                    rows = _is_extreme(block[i], *limits)
                    slow = self._schedule(outputs, arrays, True)
                    again = slow.run(slow.prepare(values), [x[rows] for x in block])
                    for result, right in zip(results, again, strict=True):
                        result[rows] = right
            return results

        return kernel


def _by_name(names: tuple[str, ...], x: ArrayLike) -> dict[str, ArrayLike]:
    return {**_columns(x, names)} if names[1:] else dict.fromkeys(names, x)


def _least(x: Array) -> float:
    """NaN if x holds one. It is quicker than any test that writes a mask."""
    return np.minimum.reduce(x, None, initial=math.inf)


def _may_be_extreme(x: Array, low: float, high: float, least: float) -> bool:
    if least:
        return bool(np.count_nonzero(_is_extreme(x, low, high, least)))
    return not (low <= _least(x) and np.maximum.reduce(x, None, initial=-math.inf) <= high)
