"""Float64 operations as SymPy functions, and the printer that lambdify writes them with."""

import functools

import sympy as sp
from sympy.printing.numpy import NumPyPrinter

_ATOMIC = 4
_INFIX = {"less": ("<", 0), "equal": ("==", 0), "add": ("+", 1), "sub": ("-", 1)}
_INFIX |= {"mul": ("*", 2), "div": ("/", 2)}
_PREFIX = {"neg": ("-", 2), "not": ("~", _ATOMIC)}
_HELPERS = {"where": "_where", "series": "_polynomial"}

UFUNCS = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative"}
UFUNCS |= {"min": "minimum", "max": "maximum"}
UFUNCS |= {f: f for f in ("abs", "sqrt", "power", "exp", "expm1", "log", "log1p", "tanh", "arctan")}


class Operation(sp.Function):
    """SymPy knows nothing of it, so it can neither distribute nor reassociate."""


class Into(sp.Function):
    """Into(operation, array) puts its result in that array."""


@functools.cache
def operation(op: str) -> type[Operation]:
    return type(op, (Operation,), {})


def name_of(expr: sp.Basic) -> str | None:
    return type(expr).__name__ if isinstance(expr, Operation) else None


class Printer(NumPyPrinter):
    def _print(self, expr: sp.Basic, **settings: object) -> str:
        if (op := name_of(expr)) is None:
            return super()._print(expr, **settings)
        if op in _INFIX:
            sign, level = _INFIX[op]
            left, right = expr.args
            return f"{self._operand(left, level)} {sign} {self._operand(right, level + 1)}"
        if op in _PREFIX:
            sign, level = _PREFIX[op]
            return sign + self._operand(expr.args[0], level)
        if op == "indicator":
            return f"{self._operand(expr.args[0], _ATOMIC)}.astype(float)"
        return f"{_HELPERS.get(op) or f'np.{UFUNCS[op]}'}({self.stringify(expr.args, ', ')})"

    def _print_Float(self, number: sp.Float) -> str:
        return repr(float(number))

    def _print_Into(self, into: Into) -> str:
        step, array = into.args
        return f"np.{UFUNCS[type(step).__name__]}({self.stringify(step.args, ', ')}, out={array})"

    def _operand(self, expr: sp.Basic, level: int) -> str:
        op = name_of(expr) or ""
        own = _INFIX[op][1] if op in _INFIX else 2 if op in _PREFIX else _ATOMIC
        return self._print(expr) if own >= level else f"({self._print(expr)})"
