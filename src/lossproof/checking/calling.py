"""A user's function, called the way that its signature asks."""

import inspect
import re
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeGuard, cast

import numpy as np

from lossproof.backends.tests import probes
from lossproof.backends.tests.probes import Row
from lossproof.calculus.steps import Entry
from lossproof.checking.findings import Slip
from lossproof.checking.subject import Subject
from lossproof.errors import LossproofError
from lossproof.formats import Format
from lossproof.runtime import Array

Labels: TypeAlias = "Array | _BoosterData"
Call = Callable[[Array, Labels, Row], object]  # of scores, labels and parameters

_AS_TEXT = " As value, gradient or hessian, a formula in a string will do too."


class Malformed(Exception):
    """A result that cannot be compared row by row. The message says why."""

    def __init__(self, message: str, slip: Slip = Slip.SHAPE) -> None:
        super().__init__(message)
        self.slip = slip


class Caller:
    """Calls a function on rows of inputs. Where it raises, the result is NaN."""

    def __init__(self, call: Call, order: int, subject: Subject, format: Format) -> None:
        self._call, self.order, self._subject, self._dtype = call, order, subject, format.name
        self._errors: dict[tuple, tuple[Exception, Exception]] = {}  # on one row, and on arrays
        self._takes_one_row = False
        self.takes_arrays = False  # until one call with arrays succeeds
        self.is_diagonal = False  # whether it has returned just that part of a Hessian

    def __call__(self, rows: Sequence[Row]) -> dict[Entry, Array]:
        """The results for each entry."""
        batches = defaultdict(list)
        for i, row in enumerate(rows):
            batches[tuple(self._subject.parameters(row).values())].append(i)
        entries = probes.entries(self._subject.formula, self.order)
        results = np.empty((len(rows), len(entries)))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for batch in batches.values():
                results[batch] = self._batch([rows[i] for i in batch]).reshape(len(batch), -1)
        return dict(zip(entries, results.T, strict=True))

    def _batch(self, rows: list[Row]) -> Array:
        padded, formula = rows.copy(), self._subject.formula
        while len(padded) in (1, len(formula.scores), len(formula.labels)):
            padded.append(rows[0])  # so that neither squeezing nor transposing goes unseen
        z, y, parameters = self._subject.arrays(padded, self._dtype)
        try:
            result = self._call(z, y, parameters)
        except Malformed:
            raise
        except Exception as error:
            if len(rows) > 1:
                return np.concatenate([self._batch([row]) for row in rows])
            return self._one_row(rows[0], error)[None]
        self.takes_arrays = True
        found, shape = numbers(result), (len(z), *self._subject.shape(self.order))
        if found.shape == z.shape != shape and self.order == 2:
            self.is_diagonal = True
            found = np.where(np.eye(shape[1], dtype=bool), found[:, None], 0.0)
        if found.shape != shape:
            what = f"shape {found.shape}" if found.shape else "a single number"
            raise Malformed(f"For scores of shape {z.shape} it returns {what}, not shape {shape}.")
        return found[: len(rows)]

    def _one_row(self, row: Row, on_arrays: Exception) -> Array:
        *arrays, parameters = self._subject.arrays([row], self._dtype)
        z, y = (cast(Array, x[0] if x.ndim > 1 else x.item()) for x in arrays)
        try:
            result = numbers(self._call(z, y, parameters)).reshape(self._subject.shape(self.order))
        except Exception as error:
            self._errors[tuple(row.values())] = error, on_arrays
            return np.full(self._subject.shape(self.order), np.nan)
        self._takes_one_row = True
        return result

    def error_at(self, row: Row) -> tuple[Exception | None, bool]:
        """What it raised there, and whether that is how the math module says infinity or NaN."""
        on_number, on_arrays = self._errors.get(tuple(row.values()), (None, None))
        uses_math = self._takes_one_row and not self.takes_arrays
        if isinstance(on_number, (ArithmeticError, ValueError) if uses_math else ArithmeticError):
            return on_number, True
        return on_arrays, False


def raised(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"It raises {type(error).__name__}: {first_line}."


def is_from_torch(error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return "Tensor" in str(error) or any(name.startswith("torch.") for name in modules)


def numbers(result: object) -> Array:
    """`result` as floats."""
    if isinstance(result, tuple):
        raise Malformed(
            f"It returns a tuple of {len(result)}, not one array. Check a function that returns "
            "both derivatives as `objective`."
        )
    try:
        return np.asarray(result).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise Malformed(f"It returns {result!r:.40}, which is not an array of numbers.") from None


def plain(function: object, subject: Subject) -> Call:
    """`function(z, y, **parameters)`. It may leave out y if unused, and any fixed parameter.

    In place of y it may take a booster's data.
    """
    function, formula = _function(function), subject.understood
    required = [p.name for p in _positional(function) if p.default is p.empty]
    count = 2 if formula.has_label or required[1:2] == [formula.label.name] else 1
    usual = ["scores" if formula.scores[1:] else formula.scores[0].name]
    usual += ["labels" if formula.labels[1:] else y.name for y in formula.labels[:1]]
    bound = _bind(function, count, subject, f"({', '.join(usual)})")
    return _or_with_data(bound, bound)


def several(function: Callable, subject: Subject) -> Call:
    """A function that returns (gradient, Hessian), with or without the value.

    It takes `(y_true, y_pred)` as in scikit-learn's style, `(scores, data)` as in a booster's
    `train`, or `(z, y)` if its first argument has a score's name.
    """
    names = [p.name for p in _positional(_function(function))]
    parameters = [s.name for s in subject.formula.parameters]
    weights = [
        name for name in names[2:3] if re.search("weight|^w$", name) and name not in parameters
    ]
    has_scores_first = any(name in subject.understood.recipe.scores for name in names[:1])
    count = 1 if has_scores_first and names[1:2] in ([], parameters[:1]) else 2
    bound = _bind(function, count, subject, "(y_true, y_pred)", weigh=bool(weights))
    usual = bound if has_scores_first else lambda z, y, values: bound(y, z, values)
    return _or_with_data(usual, bound)


def _or_with_data(usual: Call, bound: Call) -> Call:
    """`usual`, until the function asks for its labels: then `bound`, on scores and data."""
    native = False

    def call(z: Array, y: Labels, values: Row) -> object:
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

    def one(z: Array, y: Labels, values: Row) -> object:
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
    if inspect.isclass(given) and hasattr(given, "forward"):
        try:
            return _function(given())
        except TypeError as error:
            raise LossproofError(f"Give an instance of {given.__name__}: {error}") from None
    if not callable(given):
        raise LossproofError(f"Expected a function to check, not {type(given).__name__}.{_AS_TEXT}")
    return given


def _signature(function: Callable) -> list[inspect.Parameter]:
    try:
        if not isinstance(function, np.ufunc):
            own = getattr(function, "forward", function)  # a torch.nn.Module passes all on to it
            return list(inspect.signature(own).parameters.values())
    except ValueError:  # compiled functions often state no signature
        pass
    return [inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)]


def _positional(function: Callable) -> list[inspect.Parameter]:
    return [p for p in _signature(function) if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _bind(
    function: Callable, count: int, subject: Subject, usual: str, weigh: bool = False
) -> Call:
    """Passes `count` arrays and perhaps unit weights, then the parameters that it takes.

    Several scores, or labels, go one by one to a function whose arguments have their names.
    """
    signature, recipe = _signature(function), subject.understood.recipe
    parameters, kinds = [s.name for s in subject.formula.parameters], {p.kind for p in signature}
    columns, taken = list[tuple[int, int | None]](), [p.name for p in _positional(function)]
    for which, group in enumerate((recipe.scores, recipe.labels)[:count]):
        names = taken[len(columns) : len(columns) + len(group)]
        is_apart = len(group) > 1 and {*names} == {*group}
        columns += [(which, group.index(name)) for name in names] if is_apart else [(which, None)]
    leading = _positional(function)[: len(columns) + weigh]
    if len(leading) < len(columns) and inspect.Parameter.VAR_POSITIONAL not in kinds:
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
    if free := [name for name in missing if name not in subject.fixed]:
        raise LossproofError(
            f"The function does not take the parameter {free[0]}. Add that argument, or give the "
            f"value that it uses: {free[0]}=2 in Python, --set {free[0]}=2 on the command line."
        )

    def call(first: Array, second: Labels, values: Row) -> object:
        both = first, cast(Array, second)
        arrays = [both[which] if i is None else both[which][..., i] for which, i in columns]
        arrays += [np.ones(np.shape(first)[:1])] if weigh else []
        return function(*arrays, **{keywords[name]: values[name] for name in keywords})

    return call
