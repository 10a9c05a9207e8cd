"""A program is a graph. Unlike a SymPy expression, a graph fixes the order of operations."""

import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Series:
    """A polynomial that matches a function to the format's precision for |x| <= radius."""

    name: str
    about: str
    coefficients: tuple[float, ...]  # highest power first
    radius: float


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation. Equal nodes are one object, so shared work is shared by construction.

    A leaf is a "var", an exact "const" or a rounded "number". `operations` has the others.
    """

    op: str
    args: tuple["Node", ...]
    data: Any  # as `op` says: a name, a SymPy number, a float or a Series
    rowwise: bool  # False if it is one number for all rows
    order: tuple[int, int, int]  # the same in every process
    classwise: bool = False  # whether a row has one number for each class

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})" if self.args else str(self.data)


_REDUCTIONS = ("total", "greatest", "at_label")  # from a number for each class to one a row
_NODES: weakref.WeakValueDictionary[tuple, Node] = weakref.WeakValueDictionary()


def node(
    op: str, *args: Node, data: Hashable = None, rowwise: bool = False, classwise: bool = False
) -> Node:
    """The node as given, with no simplification."""
    if (found := _NODES.get(key := (op, args, data, rowwise, classwise))) is None:
        rowwise = rowwise or any(arg.rowwise for arg in args)
        classwise = classwise or (op not in _REDUCTIONS and any(arg.classwise for arg in args))
        depth = max((arg.order[1] + 1 for arg in args), default=int(op == "var"))
        digest = zlib.crc32(
            f"{op}{[arg.order for arg in args]}{getattr(data, 'name', data)}".encode()
        )
        order = 2 if classwise else rowwise, depth, digest  # what varies least comes first
        found = _NODES.setdefault(key, Node(op, args, data, rowwise, order, classwise))
    return found


def variable(name: str, rowwise: bool, classwise: bool = False) -> Node:
    return node("var", data=name, rowwise=rowwise, classwise=classwise)


def literal(value: float) -> Node:
    return node("number", data=float(value) + 0.0)


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda x: False) -> Iterator[Node]:
    """Each node once, after its arguments."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        x, ready = stack.pop()
        if ready:
            yield x
        elif x not in seen and not stop(x):
            seen.add(x)
            stack += [(x, True), *((arg, False) for arg in reversed(x.args))]


def with_args(x: Node, args: Iterable[Node]) -> Node:
    return node(x.op, *args, data=x.data) if x.args else x


def replaced(roots: Sequence[Node], changes: Mapping[Node, Node]) -> list[Node]:
    """With no simplification."""
    done = dict(changes)
    for x in walk(roots, stop=changes.__contains__):
        done[x] = with_args(x, (done[arg] for arg in x.args))
    return [done[x] for x in roots]
