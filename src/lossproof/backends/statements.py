"""Graphs to the statements of a function, through sympy.lambdify."""

import inspect
import textwrap
from collections import Counter
from collections.abc import Sequence

import sympy as sp

from lossproof.backends.names import Names, fresh, identifier
from lossproof.backends.source import WIDTH, listed
from lossproof.backends.spelling import OPERATORS, Spell, SpellingPrinter, spelled
from lossproof.program import wide
from lossproof.program.kernelset import Program
from lossproof.program.nodes import Node, walk
from lossproof.program.operations import OF_A_SERIES
from lossproof.program.tree import switches

_LONGEST = 71  # characters in one expression before a part of it gets a name


def body(
    program: Program, kernels: Sequence[str], names: Names, spell: Spell, is_wide: bool = False
) -> str:
    """The statements that compute `kernels` together, and return them."""
    plain = program.roots(kernels)
    steps = wide.widened(plain) if is_wide else {x: x for x in walk(plain)}
    writer = _Writer(names, spell, {step: x for x, step in steps.items()})
    results = {steps[program.graphs[r]]: names.of_result(r) for r in program.results(kernels)[::-1]}
    tests = (switch for tree in program.trees.values() for switch in switches(tree))
    notes = {} if is_wide else {test.condition: f"Split: {test.reason}." for test in tests}
    roots = [wide.narrowed(steps[x]) if is_wide else x for x in plain]
    uses = Counter(arg for x in walk(roots) for arg in x.args)
    for x in walk(roots):
        writer.write(x)
        if not is_wide and x not in roots[:1] and writer.is_nameable(x) and names.is_the_users(x):
            writer.assign(x)
        is_result = x in results and len(roots) > 1
        if writer.is_nameable(x) and (uses[x] > 1 or x in notes or is_result):
            writer.assign(x, results.get(x))
    returned = tuple(writer.exprs[x] for x in roots)
    function = sp.lambdify(
        list(map(sp.Symbol, names.symbols)),
        returned,
        [{}],
        printer=SpellingPrinter(),
        cse=lambda results: (writer.assignments, results),
        docstring_limit=0,
    )
    comments = {str(writer.exprs[x]): note for x, note in notes.items() if x in writer.exprs}
    lines, values = [], {str(name): value for name, value in writer.assignments}
    for line in inspect.getsource(function).splitlines()[1:-1]:
        name, _, value = line.strip().partition(" = ")
        lines += textwrap.wrap(
            comments.get(name, ""), WIDTH - 4, initial_indent="# ", subsequent_indent="# "
        )
        lines.append(_fitted(name, value, values[name]))
    last = listed("return [", map(SpellingPrinter().doprint, returned), "]", 4)
    return "\n".join([*lines, textwrap.dedent("    " + last)])


def _fitted(name: str, text: str, value: sp.Expr) -> str:
    """The assignment, over several lines if it is long. It will be indented once."""
    if len(line := f"{name} = {text}") <= WIDTH - 4:
        return line
    if (function := type(value).__name__) in OPERATORS or function.startswith("."):
        return f"{name} = (\n    {text}\n)"
    call = listed(f"{name} = {function}(", map(SpellingPrinter().doprint, value.args), ")", 4)
    return textwrap.dedent("    " + call)


class _Writer:
    """Keeps an expression for each step, and the assignments that those rest on."""

    def __init__(self, names: Names, spell: Spell, origins: dict[Node, Node]) -> None:
        self.exprs: dict[Node, sp.Expr] = {}
        self.assignments: list[tuple[sp.Symbol, sp.Expr]] = []
        self._names, self._spell, self._origins = names, spell, origins
        self._taken = {*names.symbols}

    def write(self, x: Node) -> None:
        self.exprs[x] = self._expression(x)
        while self._length(x) > _LONGEST and (inner := list(filter(self.is_nameable, x.args))):
            self.assign(max(inner, key=self._length))
            self.exprs[x] = self._expression(x)

    def is_nameable(self, x: Node) -> bool:
        return bool(self.exprs[x].args) and x in self._origins and self._origins[x].op != "number"

    def assign(self, x: Node, wanted: str | None = None) -> None:
        origin = self._origins[x]
        stem = wanted or "wide_" * (origin.op == "var") + self._names[origin]
        name = sp.Symbol(fresh(stem, self._taken))
        self.assignments.append((name, self.exprs[x]))
        self.exprs[x] = name

    def _length(self, x: Node) -> int:
        return len(SpellingPrinter().doprint(self.exprs[x]))

    def _expression(self, x: Node) -> sp.Expr:
        args = [self.exprs[arg] for arg in x.args]
        match x.op:
            case "var":
                return sp.Symbol(identifier(x.data))
            case "number":
                return sp.Float(x.data, 17)
            case "less" if x.args[0].op == "number":
                return spelled("greater")(*reversed(args))
            case op if op in OF_A_SERIES:
                args.append(sp.Symbol(self._names.tables[x.data]))
        return self._spell(x, args)
