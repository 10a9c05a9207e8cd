"""A graph as a list of NumPy calls that overwrite each array as soon as it is no longer needed."""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from lossproof.program.formats import Array
from lossproof.program.nodes import Node, walk
from lossproof.program.operations import OF_A_SERIES, OPERATIONS, gives

Registers = list[Array | np.float64 | None]
Call = tuple[Callable, Callable[[Registers], Sequence], int, bool]  # f, its arguments, where, ufunc


class Schedule:
    """Computes `roots` from the inputs `arrays`, a block of rows each, and `numbers`."""

    def __init__(
        self, roots: Sequence[Node], arrays: Sequence[str], numbers: Sequence[str]
    ) -> None:
        self._blank: Registers = [None] * (len(arrays) + len(numbers))
        self._arrays, self._numbers = len(arrays), len(numbers)
        self._once: list[Call] = []
        self._each_block: list[Call] = []
        nodes = list(walk(roots))
        last_use = {arg: x for x in nodes for arg in x.args}
        places: dict[Node, int] = {}
        varying: set[Node] = set()
        spare: dict[str, list[int]] = {"number": [], "test": [], "integer": []}
        for x in nodes:
            if x.op == "var":
                places[x] = [*arrays, *numbers].index(x.data)
                varying |= {x} if x.data in arrays else set()
            elif not x.args:
                places[x] = self._register(np.float64(x.data))
            elif varying.isdisjoint(x.args):
                places[x] = self._register()
                self._once.append(_call(x, places, into=False))
            else:
                varying.add(x)
                for arg in dict.fromkeys(x.args):
                    if last_use[arg] is x and arg.args and arg in varying and arg not in roots:
                        spare[gives(arg.op)].append(places[arg])
                free = spare[gives(x.op)]
                places[x] = free.pop() if free else self._register()
                self._each_block.append(_call(x, places, into=True))
        # Each result, and whether it is an array of its own, which the caller may keep.
        self._results = [
            (places[x], x in varying and bool(x.args) and x not in roots[:i])
            for i, x in enumerate(roots)
        ]

    def _register(self, value: np.float64 | None = None) -> int:
        self._blank.append(value)
        return len(self._blank) - 1

    def prepare(self, numbers: Sequence[np.float64]) -> Registers:
        """Work out all that is the same for every row."""
        registers = self._blank.copy()
        registers[self._arrays : self._arrays + self._numbers] = numbers
        if self._once:
            with np.errstate(all="ignore"):
                _execute(self._once, registers)
        return registers

    def run(
        self, prepared: Registers, arrays: Sequence[Array], out: Sequence[Array] = ()
    ) -> list[Array]:
        """The results, in `out` or else in new arrays. The arrays all have one shape."""
        registers: list = prepared.copy()
        registers[: self._arrays] = arrays
        for (place, is_own), array in zip(self._results, out, strict=False):
            if is_own:
                registers[place] = array
        _execute(self._each_block, registers)
        if not out:
            shape = arrays[0].shape
            return [
                registers[place] if is_own else np.full(shape, registers[place])
                for place, is_own in self._results
            ]
        for (place, _), array in zip(self._results, out, strict=True):
            if registers[place] is not array:
                array[...] = registers[place]
        return list(out)


def _call(x: Node, places: dict[Node, int], into: bool) -> Call:
    compute, first = OPERATIONS[x.op].compute, places[x.args[0]]
    if x.op in OF_A_SERIES:
        compute = functools.partial(compute, coefficients=x.data.coefficients)
    picked = [places[arg] for arg in x.args] if len(x.args) > 1 else [slice(first, first + 1)]
    return compute, operator.itemgetter(*picked), places[x], into and isinstance(compute, np.ufunc)


def _execute(calls: list[Call], registers: Registers) -> None:
    for compute, pick, place, into in calls:
        if into:
            registers[place] = compute(*pick(registers), out=registers[place])
        else:
            registers[place] = compute(*pick(registers))
