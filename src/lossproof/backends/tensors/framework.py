"""What a back end states of its framework. Nothing here imports one."""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp

from lossproof.backends.spelling import OPERATORS, spelled
from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.program.nodes import Node
from lossproof.program.operations import OVER_CLASSES, gives

_OWN = {
    **{op: f"_{op}" for op in (*OVER_CLASSES, "chord", "frexp", "ldexp")},
    "series": "_polynomial",
    "expm1": "_accurate_expm1",
}
_LOGIC = {"and": "logical_and", "or": "logical_or"}


@dataclass(frozen=True)
class Framework:
    name: str  # of its package, and of the folder with its template
    title: str
    library: str  # what the module calls the namespace of its functions
    array: str  # and the type of its arrays
    functions: Mapping[str, str]  # by operation or NumPy's name; the rest are named as in NumPy
    speller: type["Speller"]
    flushes: bool  # whether it takes subnormal numbers for 0
    compiles_each_shape: bool  # so that it can be run on only a few

    def forgiven_error(self, format: Format) -> float:
        """The smallest normal number, or more where subnormal numbers are flushed to 0.

        A step there loses up to that number, and not half the smallest subnormal one. Whatever
        magnifies the one loss magnifies the other.
        """
        return format.smallest_normal / (format.unit if self.flushes else 1)

    def function(self, name: str) -> str:
        """The module itself defines those whose spelling has an underscore."""
        if name in _OWN:
            return _OWN[name]
        return self.functions.get(name, f"{self.library}.{_LOGIC.get(name, name)}")


@dataclass(frozen=True)
class Speller:
    """Spells the steps of one program. A framework overrides what it does differently."""

    framework: Framework
    formula: Formula

    def __call__(self, x: Node, args: list[sp.Expr]) -> sp.Expr:
        args = [_shortest(arg, self.formula.format) if arg.is_Float else arg for arg in args]
        numbers = [i for i, arg in enumerate(x.args) if gives(arg.op) == "number"]
        if numbers and all(args[i].is_Number for i in numbers):  # no array says what type it has
            args[numbers[0]] = self.typed(args[numbers[0]])
        if x.op in ("min", "max"):
            args = [a if i in numbers else self.indicator(a) for i, a in enumerate(args)]
        return self.indicator(*args) if x.op == "indicator" else self.operation(x, args)

    def operation(self, x: Node, args: list[sp.Expr]) -> sp.Expr:
        if x.op == "call":
            return spelled(x.data.__name__)(*args)
        return spelled(x.op if x.op in OPERATORS else self.framework.function(x.op))(*args)

    def typed(self, number: sp.Expr) -> sp.Expr:
        """A Python number as an array of the format."""
        raise NotImplementedError

    def indicator(self, test: sp.Expr) -> sp.Expr:
        raise NotImplementedError

    @property
    def dtype(self) -> sp.Symbol:
        return sp.Symbol(dtype_name(self.formula.format))


def dtype_name(format: Format) -> str:
    return f"_{format.name.upper()}"


def _shortest(number: sp.Expr, format: Format) -> sp.Expr:
    return sp.Float(shortest(float(number), format), 17)


def shortest(x: float, format: Format) -> float:
    """The shortest decimal that rounds to the same number. PyTorch takes none past the largest."""
    rounded = (float(f"{x:.{digits}g}") for digits in range(1, 18))
    same = (short for short in rounded if format.nearest(short) == format.nearest(x))
    return next((short for short in same if abs(short) <= format.largest), x)
