"""The one test that tells the rows which plain arithmetic serves from all the others."""

from collections.abc import Iterator, Sequence

from lossproof.formats import Format
from lossproof.machine.spans import Span
from lossproof.program.conditions import compared, every
from lossproof.program.kernelset import Program, Reach
from lossproof.program.nodes import Node, literal, node, replaced, walk


class Screen:
    """`test` holds for a row that passes the guards on `inputs`, is within their reach, and has no
    NaN score. The inputs of such a row lie within their `limits`.
    """

    def __init__(
        self, program: Program, inputs: dict[str, Node], scores: Sequence[str], format: Format
    ) -> None:
        tests = [test for guard in bound(program.guards, inputs) for test in _conjuncts(guard)]
        tests = [t for t in tests if all(x in inputs.values() for x in walk([t]) if x.op == "var")]
        self.limits: dict[Node, Span] = {}
        for name, x in inputs.items():
            least = 0.0  # size, unless it is 0
            if reach := program.reach.get(name):
                tests += _within(x, reach, format)
                least = reach[2]
            elif name in scores:
                tests.append(node("equal", x, x))
            bounds = [t for t in tests if t.op == "less" and x in t.args]
            lows = {t: t.args[0].data for t in bounds if t.args[0].op == "number"}
            highs = {t: t.args[1].data for t in bounds if t.args[1].op == "number"}
            if lows and highs:  # only the tightest are tested
                low, high = max(lows.values()), min(highs.values())
                tests = [t for t in tests if t not in lows | highs] + _between(x, low, high)
                low = max(low, least / 2) if low == 0 else low
                self.limits[x] = format.beside(low, 1), format.beside(high, -1)
        self.test = every(sorted(tests, key=lambda test: test.order))  # the parameters' first


def bound(roots: Sequence[Node], inputs: dict[str, Node]) -> list[Node]:
    """With each variable as it is given: a parameter may come as a column."""
    return replaced(roots, {x: inputs.get(x.data, x) for x in walk(roots) if x.op == "var"})


def _conjuncts(test: Node) -> Iterator[Node]:
    if test.op == "and":
        for part in test.args:
            yield from _conjuncts(part)
    else:
        yield test


def _within(x: Node, reach: Reach, format: Format) -> Iterator[Node]:
    low, high, least = map(format.nearest, reach)
    yield node("less", literal(format.beside(low, -1)), x)
    yield node("less", x, literal(format.beside(high, 1)))
    if least:
        is_clear = compared(literal(least), "<=", node("abs", x))
        yield node("or", is_clear, node("equal", x, literal(0)))


def _between(x: Node, low: float, high: float) -> list[Node]:
    if low == -high:
        return [node("less", node("abs", x), literal(high))]
    return [node("less", literal(low), x), node("less", x, literal(high))]
