"""A user's function, called the way that its signature asks."""

import inspect
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from lossproof.backends.tests.probes import Row
from lossproof.checking.findings import Slip
from lossproof.errors import LossproofError
from lossproof.formula.reading import Formula
from lossproof.runtime import Array

Given = Array | float  # a function that takes no arrays is tried on single numbers
Labels: TypeAlias = "Given | NDArray[np.intp] | _BoosterData"
Call = Callable[[Given, Labels, Row], object]  # of scores, labels and parameters

_AS_TEXT = " As value, gradient or hessian, a formula in a string will do too."


class Malformed(Exception):
    """A result that cannot be compared row by row. The message says why."""

    def __init__(self, message: str, slip: Slip = Slip.SHAPE) -> None:
        super().__init__(message)
        self.slip = slip


class Caller:
    """Calls a function on rows of inputs. Where it raises, the result is NaN."""

    def __init__(self, call: Call, formula: Formula) -> None:
        self.call, self._formula = call, formula
        self._errors: dict[tuple, tuple[Exception, Exception]] = {}  # on a number, and on arrays
        self._takes_numbers = False
        self.takes_arrays = False  # until one call with arrays succeeds

    def __call__(self, rows: Sequence[Row]) -> Array:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            batches = [
                self._batch(list(same)) for _, same in itertools.groupby(rows, self._parameters)
            ]
        return np.concatenate(batches)

    def _batch(self, rows: list[Row]) -> Array:
        padded = rows * 2 if len(rows) == 1 else rows  # so that squeezing changes nothing
        z, y = np.array(list(map(self._score_and_label, padded))).T.copy()
        try:
            result = self.call(z, y, self._parameters(rows[0]))
        except Malformed:
            raise
        except Exception as error:
            if len(rows) > 1:
                return np.concatenate([self._batch([row]) for row in rows])
            return np.array([self._scalar(rows[0], error)])
        self.takes_arrays = True
        return numbers(result, z.shape)[: len(rows)]

    def _scalar(self, row: Row, on_arrays: Exception) -> float:
        try:
            result = float(
                cast(float, self.call(*self._score_and_label(row), self._parameters(row)))
            )
        except Exception as error:
            self._errors[tuple(row.values())] = error, on_arrays
            return np.nan
        self._takes_numbers = True
        return result

    def error_at(self, row: Row) -> tuple[Exception | None, bool]:
        """What it raised there, and whether that is how the math module says infinity or NaN."""
        on_number, on_arrays = self._errors.get(tuple(row.values()), (None, None))
        uses_math = self._takes_numbers and not self.takes_arrays
        if isinstance(on_number, (ArithmeticError, ValueError) if uses_math else ArithmeticError):
            return on_number, True
        return on_arrays, False

    def _score_and_label(self, row: Row) -> tuple[float, float]:
        return row[self._formula.score.name], row.get(self._formula.label.name, 0.0)

    def _parameters(self, row: Row) -> Row:
        return {s.name: row[s.name] for s in self._formula.parameters}


def numbers(result: object, shape: tuple[int, ...]) -> Array:
    """`result` as floats, if it has `shape`."""
    if isinstance(result, tuple):
        raise Malformed(
            f"It returns a tuple of {len(result)}. Check a function that returns both derivatives "
            "as `objective`."
        )
    try:
        found = np.asarray(result).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise Malformed(f"It returns {result!r:.40}, which is not an array of numbers.") from None
    if found.shape != shape:
        what = f"shape {found.shape}" if found.shape else "a single number"
        raise Malformed(f"For scores of shape {shape[:2]} it returns {what}, not shape {shape}.")
    return found


def plain(function: object, formula: Formula, parameters: Sequence[str], fixed: Row) -> Call:
    """`function(z, y, **parameters)`. It may leave out y if unused, and any fixed parameter.

    In place of y it may take a booster's data.
    """
    function = _function(function)
    required = [p.name for p in _positional(function) if p.default is p.empty]
    z, y, has_label = formula.score.name, formula.label.name, formula.has_label
    count = 2 if has_label or required[1:2] == [y] else 1
    bound = _bind(function, count, parameters, fixed, f"({z}, {y})" if has_label else f"({z})")
    return _or_with_data(bound, bound)


def several(function: Callable, score: str, parameters: Sequence[str], fixed: Row) -> Call:
    """A function that returns (gradient, Hessian), with or without the value.

    It takes `(y_true, y_pred)` as in scikit-learn's style, `(scores, data)` as in a booster's
    `train`, or `(z, y)` if its first argument has the score's name.
    """
    names = [p.name for p in _positional(_function(function))]
    weights = [
        name for name in names[2:3] if re.search("weight|^w$", name) and name not in parameters
    ]
    count = 1 if names[:1] == [score] and names[1:2] in ([], list(parameters[:1])) else 2
    bound = _bind(function, count + len(weights), parameters, fixed, "(y_true, y_pred)", weigh=True)
    usual = bound if names[:1] == [score] else lambda z, y, values: bound(y, z, values)
    return _or_with_data(usual, bound)


def _or_with_data(usual: Call, bound: Call) -> Call:
    """`usual`, until the function asks for its labels: then `bound`, on scores and data."""
    native = False

    def call(z: Given, y: Labels, values: Row) -> object:
        nonlocal native
        if not native:
            try:
                return usual(z, y, values)
            except AttributeError as error:
                if error.name not in vars(_BoosterData):
                    raise
                native = True
        return bound(z, _BoosterData(y), values)

    return call


def is_several(result: object) -> TypeGuard[Sequence]:
    return isinstance(result, tuple) or (isinstance(result, list) and np.ndim(result[0]) > 0)


def picked(call: Call, order: int) -> Call:
    """The derivative of one order, out of the several that `call` returns."""

    def one(z: Given, y: Labels, values: Row) -> object:
        results = call(z, y, values)
        if not is_several(results) or len(results) not in (2, 3):
            raise Malformed("It does not return the pair (gradient, Hessian).")
        return results[order - 3]

    return one


class _BoosterData:
    """What an objective asks of a DMatrix or a Dataset."""

    def __init__(self, y: Labels) -> None:
        self._y = np.asarray(y)

    def get_label(self) -> Array:
        return self._y

    def get_weight(self) -> Array:
        return np.ones(len(self._y))

    def num_row(self) -> int:
        return len(self._y)

    num_data = num_row
    label, weight = property(get_label), property(get_weight)


def _function(given: object) -> Callable:
    if not callable(given):
        raise LossproofError(f"Expected a function to check, not {type(given).__name__}.{_AS_TEXT}")
    return given


def _signature(function: Callable) -> list[inspect.Parameter]:
    try:
        if not isinstance(function, np.ufunc):
            return list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled functions often state no signature
        pass
    return [inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)]


def _positional(function: Callable) -> list[inspect.Parameter]:
    return [p for p in _signature(function) if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _bind(
    function: Callable,
    count: int,
    parameters: Sequence[str],
    fixed: Row,
    usual: str,
    weigh: bool = False,
) -> Call:
    """Passes `count` arrays, the third being unit weights, then the parameters that it takes."""
    signature = _signature(function)
    kinds = {p.kind for p in signature}
    leading = _positional(function)[:count]
    if len(leading) < count and inspect.Parameter.VAR_POSITIONAL not in kinds:
        raise LossproofError(f"The function must take {usual}.")
    rest = [p for p in signature if p not in leading and p.kind != p.VAR_POSITIONAL]
    spelled = {p.name.rstrip("_"): p.name for p in rest if p.kind != p.VAR_KEYWORD}
    anything = inspect.Parameter.VAR_KEYWORD in kinds
    keywords = {name: spelled.get(name, name) for name in parameters if anything or name in spelled}
    missing = [name for name in parameters if name not in keywords]
    unfilled = [
        p.name
        for p in rest
        if p.default is p.empty and p.kind != p.VAR_KEYWORD and p.name not in keywords.values()
    ]
    if len(missing) == len(unfilled) == 1:  # such as lam for lambda
        keywords[missing.pop()] = unfilled.pop()
    if unfilled:
        raise LossproofError(
            f"The function needs {unfilled[0]!r}, which is not a parameter of the formula."
        )
    if free := [name for name in missing if name not in fixed]:
        raise LossproofError(
            f"The function does not take the parameter {free[0]}. Add that argument, or give the "
            f"value that it uses: {free[0]}=2 in Python, --set {free[0]}=2 on the command line."
        )

    def call(first: Given, second: Labels, values: Row) -> object:
        arrays = (first, second, np.ones(np.shape(first)[:1]) if weigh else None)[:count]
        return function(*arrays, **{keywords[name]: values[name] for name in keywords})

    return call
