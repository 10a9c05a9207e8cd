"""Graphs to Python source, through sympy.lambdify and a printer that never reorders."""

import functools
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Mapping

import sympy as sp
from sympy.printing.numpy import NumPyPrinter

from lossproof.codegen.names import Namer
from lossproof.stabilize import graph
from lossproof.stabilize.graph import Node

_LONGEST = 58  # characters in one expression before a part of it gets a name
_INFIX = {
    "less": ("<", 0),
    "equal": ("==", 0),
    "add": ("+", 1),
    "sub": ("-", 1),
    "mul": ("*", 2),
    "div": ("/", 2),
}
_CALLS = {"min": "np.minimum", "max": "np.maximum", "where": "_where", "series": "_polynomial"}
_CALLS |= {
    f: f"np.{f}" for f in ("abs", "sqrt", "power", "exp", "expm1", "log", "log1p", "tanh", "arctan")
}
_ATOMIC = 4


class Operation(sp.Function):
    """One float64 operation. SymPy knows nothing of it, so it cannot distribute or reassociate."""


@functools.cache
def _operation(op: str) -> type[Operation]:
    return type(op, (Operation,), {})


class _Printer(NumPyPrinter):
    def _print_Float(self, number: sp.Float) -> str:
        return repr(float(number))

    def _print_Operation(self, expr: Operation) -> str:
        op, args = type(expr).__name__, expr.args
        if op in _INFIX:
            sign, level = _INFIX[op]
            return f"{self._operand(args[0], level)} {sign} {self._operand(args[1], level + 1)}"
        if op in ("neg", "not"):
            return ("-" if op == "neg" else "~") + self._operand(
                args[0], 2 if op == "neg" else _ATOMIC
            )
        if op == "indicator":
            return f"{self._operand(args[0], _ATOMIC)}.astype(float)"
        return f"{_CALLS[op]}({self.stringify(args, ', ')})"

    def _print(self, expr: sp.Basic, **settings: object) -> str:
        return (
            self._print_Operation(expr)
            if isinstance(expr, Operation)
            else super()._print(expr, **settings)
        )

    def _operand(self, expr: sp.Basic, level: int) -> str:
        op = type(expr).__name__
        own = _INFIX[op][1] if op in _INFIX else 2 if op in ("neg", "not") else _ATOMIC
        return self._print(expr) if own >= level else f"({self._print(expr)})"


def function_body(
    outputs: Mapping[str, Node], inputs: list[str], namer: Namer, notes: Mapping[Node, str]
) -> str:
    """The indented statements that compute `outputs`. A node with a note gets it as a comment."""
    uses = Counter(arg for x in graph.walk(outputs.values()) for arg in x.args)
    uses.update(outputs.values())
    names, printer = namer.local(), _Printer()
    results = {x: name for name, x in reversed(outputs.items())}
    assignments: list[tuple[sp.Symbol, sp.Expr]] = []
    comments: dict[str, str] = {}
    exprs: dict[Node, sp.Expr] = {}

    def assign(x: Node) -> None:
        name = sp.Symbol(names.give(x, results.get(x)))
        assignments.append((name, exprs[x]))
        exprs[x] = name
        if x in notes:
            comments[name.name] = notes[x]

    for x in graph.walk(outputs.values()):
        exprs[x] = _expression(x, exprs, namer)
        while x.args and len(printer.doprint(exprs[x])) > _LONGEST:
            inner = [arg for arg in x.args if exprs[arg].args]
            if not inner:
                break
            assign(max(inner, key=lambda arg: len(printer.doprint(exprs[arg]))))
            exprs[x] = _expression(x, exprs, namer)
        if exprs[x].args and (uses[x] > 1 or x in notes or (x in results and len(outputs) > 1)):
            assign(x)

    returned = tuple(exprs[x] for x in outputs.values())
    arguments = [sp.Symbol(namer.identifier(name)) for name in inputs]
    function = sp.lambdify(
        arguments,
        returned,
        [{}],
        printer=printer,
        cse=lambda e: (assignments, e),
        docstring_limit=0,
    )
    lines = []
    for line in inspect.getsource(function).splitlines()[1:]:
        if note := comments.get(line.split()[0]):
            lines += textwrap.wrap(note, 84, initial_indent="    # ", subsequent_indent="    # ")
        lines.append(line)
    lines[-1] = re.sub(r"return \((.*?),?\)$", r"return \1" + "," * (len(returned) == 1), lines[-1])
    return "\n".join(lines)


def _expression(x: Node, exprs: Mapping[Node, sp.Expr], namer: Namer) -> sp.Expr:
    if x.op == "var":
        return sp.Symbol(namer.identifier(x.data))
    if (value := graph.number(x)) is not None:
        return sp.Float(graph.rounded(value), 17)
    args = [exprs[arg] for arg in x.args]
    if x.op == "series":
        args.append(sp.Symbol(namer.table(x.data)))
    if x.op == "neg" and type(args[0]).__name__ == "sub":
        return _operation("sub")(*reversed(args[0].args))
    return _operation(x.op)(*args)
