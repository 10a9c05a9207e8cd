"""Tests of the inputs, as graphs."""

import functools
from collections.abc import Iterable

from lossproof.program.kernelset import Reach
from lossproof.program.nodes import Node, literal, node


def beyond(x: Node, reach: Reach) -> Node:
    """Whether x is outside its reach. NaN is not."""
    low, high, least = map(literal, reach)
    tests = [node("less", x, low), node("less", high, x)]
    if least.data:
        tests.append(
            node("and", node("less", node("abs", x), least), compared(x, "!=", literal(0)))
        )
    return some(tests)


def every(tests: Iterable[Node]) -> Node:
    return joined("and", tests)


def some(tests: Iterable[Node]) -> Node:
    return joined("or", tests)


def compared(a: Node, comparison: str, b: Node) -> Node:
    if comparison == "<":
        return node("less", a, b)
    return node("not", node("equal", a, b) if comparison == "!=" else node("less", b, a))


def joined(op: str, parts: Iterable[Node]) -> Node:
    return functools.reduce(functools.partial(node, op), parts)
