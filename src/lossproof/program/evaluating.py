"""Graphs at fixed points, with every intermediate result kept, for the search to look at."""

import math
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import numpy as np

from lossproof.formats import FLOAT64, Format
from lossproof.program import unbounded
from lossproof.program.arrays import Array, Mask, nearest
from lossproof.program.graph import rounded
from lossproof.program.nodes import Node, walk
from lossproof.program.operations import BY_FUNCTION, OF_A_SERIES, OPERATIONS, gives


class Wide(np.lib.mixins.NDArrayOperatorsMixin):
    """Numbers m * 2**e that take NumPy's operators and functions."""

    def __init__(self, m: Array | float, e: Array | float = 0.0) -> None:
        self.m, self.e = unbounded._wide(np.asarray(m, dtype=np.float64), e)

    @classmethod
    def of(cls, x: "Wide | Array | float") -> "Wide":
        return x if isinstance(x, Wide) else cls(x)

    @classmethod
    def _from(cls, pair: unbounded.Wide) -> "Wide":
        made = cls.__new__(cls)
        made.m, made.e = pair
        return made

    @property
    def pair(self) -> unbounded.Wide:
        return self.m, self.e

    def rounded(self, format: Format = FLOAT64) -> Array:
        if format is FLOAT64:
            return unbounded._rounded(self.pair)
        x = unbounded._plain(self.pair)
        just_over = abs(x) < math.ldexp(unbounded._JUST_OVER.rule(format), format.max_exponent + 1)
        return nearest(np.where(just_over, x.clip(-format.largest, format.largest), x), format)

    def __array__(self, dtype: type | None = None, copy: bool | None = None) -> Array:
        return np.asarray(unbounded._plain(self.pair))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: "Wide") -> "Wide | Mask":
        function = OPERATIONS[BY_FUNCTION[ufunc]].wide
        assert function is not None
        result = function(*(self.of(x).pair for x in inputs))
        return self._from(result) if isinstance(result, tuple) else result

    def __array_function__(
        self, function: Callable, types: tuple, args: tuple, kwargs: dict
    ) -> "Wide":
        if function is not np.where:
            return NotImplemented
        test, a, b = args
        return self._from(unbounded._choose(test, self.of(a).pair, self.of(b).pair))


Number = TypeVar("Number", Wide, Array)


class Evaluator(Generic[Number]):
    """In plain or in wide numbers. A node that graphs share is evaluated once.

    In a shorter format than float64, each result is rounded to it, as an ideal target's would be.
    """

    def __init__(
        self,
        columns: Mapping[str, Array],
        number: Callable[[Array | float], Number],
        format: Format = FLOAT64,
    ) -> None:
        self.columns, self.format = columns, format
        self.number: Callable[[Array | float], Number] = number
        self.values: dict[Node, Number] = {}

    def __call__(self, root: Node) -> Number:
        with np.errstate(all="ignore"):
            for x in walk([root], stop=self.values.__contains__):
                value = self._evaluate(x, [self.values[arg] for arg in x.args])
                self.values[x] = value if self.format is FLOAT64 else self._shortened(x, value)
        return self.values[root]

    def _shortened(self, x: Node, value: Number) -> Number:
        if isinstance(value, Wide):
            return Wide(nearest(value.m, self.format), nearest(value.e, self.format))
        return nearest(value, self.format) if gives(x.op) == "number" else value

    def _evaluate(self, x: Node, args: list[Number]) -> Number:
        if not x.args:
            return self.number(self.columns[x.data] if x.op == "var" else rounded(x.data))
        compute = OPERATIONS[x.op].compute
        if x.op in OF_A_SERIES:
            return self.number(compute(*map(np.asarray, args), x.data.coefficients))
        return self.number(compute(*args)) if x.op == "indicator" else compute(*args)
