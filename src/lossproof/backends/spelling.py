"""Operations as SymPy holds them for printing, and the printer that lambdify writes them with."""

import enum
import functools
from collections.abc import Callable, Mapping

import sympy as sp
from sympy.printing.numpy import NumPyPrinter

from lossproof.program.nodes import Node

Spell = Callable[[Node, list[sp.Expr]], sp.Expr]  # a target's words for a step, from its arguments'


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
}


class Spelled(sp.Function):
    """SymPy knows nothing of it, so it can neither distribute nor reassociate."""


@functools.cache
def spelled(name: str) -> type[Spelled]:
    """`name` is an operator's, a function's to call, or a method's with its dot before it."""
    return type(name, (Spelled,), {})


def applied(x: Node, args: list[sp.Expr], functions: Mapping[str, str]) -> sp.Expr:
    """The step as an operator, a function of this table, or a call to wide arithmetic."""
    return spelled(x.data.__name__ if x.op == "call" else functions.get(x.op, x.op))(*args)


class SpellingPrinter(NumPyPrinter):
    def _print(self, expr: sp.Basic, **settings: object) -> str:
        if expr in (sp.oo, -sp.oo, sp.nan):
            return f'{"-" * (expr is -sp.oo)}float("{abs(float(expr))}")'
        if not isinstance(expr, Spelled):
            return repr(float(expr)) if expr.is_Float else super()._print(expr, **settings)
        if (name := type(expr).__name__).startswith("."):
            owner, *args = expr.args
            return f"{self._operand(owner, Binding.ATOM)}{name}({self.stringify(args, ', ')})"
        if name not in OPERATORS:
            return f"{name}({self.stringify(expr.args, ', ')})"
        pattern, binding = OPERATORS[name]
        # A second operand must bind more tightly, since the order of operations matters.
        return pattern.format(*(self._operand(x, binding + i) for i, x in enumerate(expr.args)))

    def _operand(self, expr: sp.Basic, least: int) -> str:
        _, binding = OPERATORS.get(type(expr).__name__, ("", Binding.ATOM))
        return self._print(expr) if binding >= least else f"({self._print(expr)})"
