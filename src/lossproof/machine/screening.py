"""The one test that tells the rows which plain arithmetic serves from all the others."""

from collections.abc import Iterator, Sequence

from lossproof.formats import Format
from lossproof.program.conditions import compared, every
from lossproof.program.kernelset import Program
from lossproof.program.nodes import Node, literal, node, walk


def is_usual(
    program: Program, inputs: dict[str, Node], scores: Sequence[str], format: Format
) -> Node:
    """Whether a row passes the guards on `inputs`, is within their reach, and has no NaN score."""
    tests = [test for guard in program.guards for test in _conjuncts(guard)]
    tests = [t for t in tests if all(x.data in inputs for x in walk([t]) if x.op == "var")]
    for name, x in inputs.items():
        if name in program.reach:
            low, high, least = map(format.nearest, program.reach[name])
            tests.append(node("less", literal(format.beside(low, -1)), x))
            tests.append(node("less", x, literal(format.beside(high, 1))))
            if least:
                is_clear = compared(literal(least), "<=", node("abs", x))
                tests.append(node("or", is_clear, node("equal", x, literal(0))))
        elif name in scores:
            tests.append(node("equal", x, x))
        tests = _with_tightest_bounds(tests, x)
    return every(sorted(tests, key=lambda test: test.order))  # those of parameters alone first


def _conjuncts(test: Node) -> Iterator[Node]:
    if test.op == "and":
        for part in test.args:
            yield from _conjuncts(part)
    else:
        yield test


def _with_tightest_bounds(tests: list[Node], x: Node) -> list[Node]:
    bounds = [t for t in tests if t.op == "less" and x in t.args]
    lows = {t: t.args[0].data for t in bounds if t.args[0].op == "number"}
    highs = {t: t.args[1].data for t in bounds if t.args[1].op == "number"}
    if not (lows and highs):
        return tests
    low, high = max(lows.values()), min(highs.values())
    others = [t for t in tests if t not in lows and t not in highs]
    if low == -high:
        return [*others, node("less", node("abs", x), literal(high))]
    return [*others, node("less", literal(low), x), node("less", x, literal(high))]
