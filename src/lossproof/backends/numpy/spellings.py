"""How NumPy spells each operation, and the printer that lambdify writes them with."""

import enum
import functools

import sympy as sp
from sympy.printing.numpy import NumPyPrinter


class Binding(enum.IntEnum):
    """How tightly a spelling holds together, and how tightly its operands must."""

    COMPARISON = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    UNARY = enum.auto()
    ATOM = enum.auto()


OPERATORS = {
    "less": ("{} < {}", Binding.COMPARISON),
    "greater": ("{} > {}", Binding.COMPARISON),  # for `less` with the number first
    "equal": ("{} == {}", Binding.COMPARISON),
    "add": ("{} + {}", Binding.SUM),
    "sub": ("{} - {}", Binding.SUM),
    "mul": ("{} * {}", Binding.PRODUCT),
    "div": ("{} / {}", Binding.PRODUCT),
    "neg": ("-{}", Binding.PRODUCT),
    "not": ("~{}", Binding.UNARY),
    "indicator": ("{}.astype(np.float64)", Binding.ATOM),
}
FUNCTIONS = {
    "min": "np.minimum",
    "max": "np.maximum",
    "abs": "np.abs",
    "sqrt": "np.sqrt",
    "power": "np.power",
    "exp": "np.exp",
    "expm1": "np.expm1",
    "log": "np.log",
    "log1p": "np.log1p",
    "tanh": "np.tanh",
    "arctan": "np.arctan",
    "where": "np.where",
    "series": "_polynomial",
}


class Spelled(sp.Function):
    """SymPy knows nothing of it, so it can neither distribute nor reassociate."""


@functools.cache
def spelled(name: str) -> type[Spelled]:
    """`name` is an operator's, or that of the Python function to call."""
    return type(name, (Spelled,), {})


class SpellingPrinter(NumPyPrinter):
    def _print(self, expr: sp.Basic, **settings: object) -> str:
        if not isinstance(expr, Spelled):
            return repr(float(expr)) if expr.is_Float else super()._print(expr, **settings)
        if (name := type(expr).__name__) not in OPERATORS:
            return f"{name}({self.stringify(expr.args, ', ')})"
        pattern, binding = OPERATORS[name]
        # A second operand must bind more tightly, since the order of operations matters.
        return pattern.format(*(self._operand(x, binding + i) for i, x in enumerate(expr.args)))

    def _operand(self, expr: sp.Basic, least: int) -> str:
        _, binding = OPERATORS.get(type(expr).__name__, ("", Binding.ATOM))
        return self._print(expr) if binding >= least else f"({self._print(expr)})"
