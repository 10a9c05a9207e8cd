"""Graphs to the statements of a function, through sympy.lambdify."""

import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping

import sympy as sp

from lossproof.backends.names import Namer
from lossproof.backends.operations import UFUNCS, Into, Printer, name_of, operation
from lossproof.program import graph
from lossproof.program.graph import Node

_LONGEST = 58  # characters in one expression before a part of it gets a name


class Body:
    """Named expressions for `outputs`. A node that has a note gets it as a comment."""

    def __init__(
        self, outputs: Mapping[str, Node], namer: Namer, notes: Mapping[Node, str]
    ) -> None:
        self.namer, self.names = namer, namer.local()
        self.results = {x: name for name, x in list(outputs.items())[::-1]}
        self.exprs: dict[Node, sp.Expr] = {}
        self.assignments: list[tuple[sp.Symbol, sp.Expr]] = []
        self.rowwise = set(sp.symbols("z y"))
        uses = Counter(arg for x in graph.walk(outputs.values()) for arg in x.args)
        for x in graph.walk(outputs.values()):
            self.exprs[x] = self._expression(x)
            while self._length(x) > _LONGEST and (
                inner := [a for a in x.args if self.exprs[a].args]
            ):
                self._assign(max(inner, key=self._length))
                self.exprs[x] = self._expression(x)
            if self.exprs[x].args and (uses[x] > 1 or x in notes or x in self.results):
                self._assign(x)
        self.returned = tuple(self.exprs[x] for x in outputs.values())
        self.comments = {str(self.exprs[x]): note for x, note in notes.items() if x in self.exprs}

    def source(self, in_place: bool) -> str:
        """`in_place` does the same operations with fewer arrays, and fills those in `out`."""
        steps = self.assignments
        if in_place:
            steps = [(name, step) for name, expr in steps for step in self._in_place(name, expr)]
        arguments = [sp.Symbol(self.namer.identifier(name)) for name in self.namer.symbols]
        function = sp.lambdify(
            arguments,
            self.returned,
            [{}],
            printer=Printer(),
            cse=lambda e: (steps, e),
            docstring_limit=0,
        )
        comments, lines = dict(self.comments), []
        for line in inspect.getsource(function).splitlines()[1:-1]:
            if note := comments.pop(line.split()[0], None):
                lines += textwrap.wrap(
                    note, 84, initial_indent="    # ", subsequent_indent="    # "
                )
            lines.append(re.sub(r" (\w+) = \1 ([-+*/]) ", r" \1 \2= ", line))
        results = Printer().stringify(self.returned, ", ")
        return "\n".join(
            [*lines, f"    return {results if len(self.returned) > 1 else f'({results},)'}"]
        )

    def _length(self, x: Node) -> int:
        return len(Printer().doprint(self.exprs[x]))

    def _assign(self, x: Node) -> None:
        name = sp.Symbol(self.names.give(x, self.results.get(x)))
        self.assignments.append((name, self.exprs[x]))
        self.exprs[x] = name
        if x.rowwise:
            self.rowwise.add(name)

    def _expression(self, x: Node) -> sp.Expr:
        if x.op == "var":
            return sp.Symbol(self.namer.identifier(x.data))
        if (value := graph.number(x)) is not None:
            return sp.Float(graph.rounded(value), 17)
        args = [self.exprs[arg] for arg in x.args]
        if x.op == "series":
            args.append(sp.Symbol(self.namer.table(x.data)))
        if x.op == "neg" and (free := self._negated(args[0])) is not None:
            return free
        return operation(x.op)(*args)

    def _negated(self, expr: sp.Expr) -> sp.Expr | None:
        """-expr, if that takes no pass over the rows."""
        if name_of(expr) == "sub":
            return expr.func(*reversed(expr.args))
        if name_of(expr) in ("mul", "div"):
            first = self._negated(expr.args[0])
            return None if first is None else expr.func(first, expr.args[1])
        if expr.is_Float:
            return -expr
        return None if self._is_rowwise(expr) else operation("neg")(expr)

    def _is_rowwise(self, expr: sp.Expr) -> bool:
        return bool(expr.free_symbols & self.rowwise)

    def _in_place(self, name: sp.Symbol, expr: sp.Expr) -> Iterator[sp.Expr]:
        """The steps to `expr`: its largest part first, then each operation on that same array."""
        if name_of(expr) not in UFUNCS or not self._is_rowwise(expr):
            yield expr
            return
        parts = [
            a
            for a in expr.args
            if name_of(a) not in (None, "less", "equal", "not") and self._is_rowwise(a)
        ]
        if not parts:
            is_result = name in self.returned
            yield Into(expr, sp.Symbol(f"out[{self.returned.index(name)}]")) if is_result else expr
            return
        largest = max(parts, key=lambda part: sum(1 for _ in sp.preorder_traversal(part)))
        yield from self._in_place(name, largest)
        args = [name if arg is largest else arg for arg in expr.args]
        if name_of(expr) in ("add", "mul") and args[1] == name:
            args.reverse()
        is_update = name_of(expr) in ("add", "sub", "mul", "div") and args[0] == name
        yield expr.func(*args) if is_update else Into(expr.func(*args), name)
