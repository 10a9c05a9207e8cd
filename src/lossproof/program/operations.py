"""The operations that a graph may hold. A back end has a spelling for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lossproof.program import primitives, reductions, unbounded
from lossproof.program.arrays import Mask

_CALL = 4  # the cost of a vectorised exp, log or the like


@dataclass(frozen=True)
class Operation:
    compute: Callable  # what it means on arrays
    wide: Callable[..., unbounded.Wide | Mask] | None = None  # the same with an unbounded exponent
    cost: float = 1  # time a row, in additions
    gives: Literal["number", "test", "integer"] = "number"
    is_odd: bool = False
    is_nonnegative: bool = False


OPERATIONS: dict[str, Operation] = {
    "add": Operation(np.add, unbounded._add),
    "sub": Operation(np.subtract, unbounded._subtract),
    "mul": Operation(np.multiply, unbounded._multiply),
    "div": Operation(np.divide, unbounded._divide, cost=2),
    "neg": Operation(np.negative, unbounded._negative, cost=0.5),
    "abs": Operation(np.absolute, unbounded._absolute, is_nonnegative=True),
    "min": Operation(np.minimum, unbounded._minimum, cost=2),
    "max": Operation(np.maximum, unbounded._maximum, cost=2),
    "sqrt": Operation(np.sqrt, unbounded._sqrt, cost=6, is_nonnegative=True),
    "power": Operation(np.power, unbounded._power, cost=3 * _CALL),
    "exp": Operation(np.exp, unbounded._exp, _CALL, is_nonnegative=True),
    "expm1": Operation(np.expm1, unbounded._expm1, _CALL),
    "log": Operation(np.log, unbounded._log, _CALL),
    "log1p": Operation(np.log1p, unbounded._log1p, _CALL),
    "tanh": Operation(np.tanh, unbounded._tanh, _CALL, is_odd=True),
    "arctan": Operation(np.arctan, unbounded._arctan, _CALL, is_odd=True),
    "sin": Operation(np.sin, unbounded._sin, 2 * _CALL, is_odd=True),
    "cos": Operation(np.cos, unbounded._cos, 2 * _CALL),
    "less": Operation(np.less, unbounded._less, gives="test", is_nonnegative=True),
    "equal": Operation(np.equal, unbounded._equal, gives="test", is_nonnegative=True),
    "where": Operation(np.where, unbounded._choose, cost=6),
    # These need no wide form, since their arguments are tests or of moderate size.
    "not": Operation(np.invert, gives="test", is_nonnegative=True),
    "indicator": Operation(lambda test: test.astype(np.float64), is_nonnegative=True),
    "series": Operation(primitives._polynomial),  # its coefficients are the node's data
    "chord": Operation(primitives._chord),  # a series' slope between two points
    # Over classes. `classes.widened_step` has their wide forms.
    "total": Operation(reductions._total),
    "greatest": Operation(reductions._greatest),
    "label": Operation(reductions._label, gives="test"),  # of y and z: whether a class is y
    "at_label": Operation(reductions._at_label),
    "with_label": Operation(reductions._with_label),  # of x, the label, and the entry to put there
    "across": Operation(reductions._across),
    "with_diagonal": Operation(reductions._with_diagonal),
    # These occur only once wide arithmetic has been flattened.
    "and": Operation(np.bitwise_and, gives="test"),
    "or": Operation(np.bitwise_or, gives="test"),
    "mantissa": Operation(lambda x: np.frexp(x)[0]),
    "exponent": Operation(lambda x: np.frexp(x)[1].astype(np.float64)),
    "integer": Operation(lambda x: x.astype(np.int32), gives="integer"),
    **{f.__name__: Operation(f) for f in (np.ldexp, np.copysign, np.floor, np.rint, np.exp2)},
}
OVER_CLASSES = ("total", "greatest", "label", "at_label", "with_label", "across", "with_diagonal")
OF_A_SERIES = ("series", "chord")  # their data is a Series
BY_FUNCTION = {operation.compute: name for name, operation in OPERATIONS.items()}


def gives(op: str) -> str:
    return OPERATIONS[op].gives if op in OPERATIONS else "number"
