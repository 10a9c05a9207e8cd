"""The pass that gives a graph an unbounded exponent, for rows with extreme inputs."""

from collections.abc import Callable, Sequence

import numpy as np

from lossproof.formats import FLOAT64, ByFormat, Format
from lossproof.program import unbounded
from lossproof.program.nodes import Node, literal, node, walk, with_args
from lossproof.program.operations import BY_FUNCTION, OF_A_SERIES, OPERATIONS, gives


def widened(roots: Sequence[Node]) -> dict[Node, Node]:
    """For each node, the same steps as "call"s to the functions of `unbounded`."""
    done: dict[Node, Node] = {}
    for x in walk(roots):
        args = [done[arg] for arg in x.args]
        if x.args and (function := OPERATIONS[x.op].wide):
            if x.op != "where":  # a test that is used as a number
                args = [_as_number(*pair) for pair in zip(x.args, args, strict=True)]
            done[x] = _call(function, *args)
        elif x.op == "not":
            done[x] = with_args(x, args)
        else:
            plain = [_call(unbounded._plain, a) for a in args] if x.op in OF_A_SERIES else args
            done[x] = _call(unbounded._wide, with_args(x, plain))
    return done


def narrowed(x: Node) -> Node:
    """A widened result in the number format."""
    return _call(unbounded._rounded, x)


def flattened(roots: Sequence[Node], format: Format = FLOAT64) -> list[Node]:
    """With each call replaced by its own steps, which rest on `frexp` and `ldexp`."""
    done: dict[Node, _Traced] = {}
    for x in walk(roots):
        args = [done[arg] for arg in x.args]
        is_call = x.op == "call"
        done[x] = x.data(*args) if is_call else _Traced(with_args(x, map(_node, args)))
    traced, settled = [_node(done[root]) for root in roots], dict[Node, Node]()
    for x in walk(traced):
        own = literal(x.data(format)) if x.op == "rule" else None
        settled[x] = own or with_args(x, (settled[arg] for arg in x.args))
    return [settled[x] for x in traced]


def _call(function: Callable, *args: Node) -> Node:
    return node("call", *args, data=function)


def _as_number(plain: Node, wide: Node) -> Node:
    return _call(unbounded._wide, node("indicator", wide)) if gives(plain.op) == "test" else wide


class _Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array, and records what NumPy is asked to do with it."""

    def __init__(self, x: Node) -> None:
        self.node = x

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: "_Traced | float"
    ) -> "_Traced | tuple[_Traced, ...]":
        args = list(map(_node, inputs))
        match ufunc:
            case np.frexp:
                return _Traced(node("mantissa", *args)), _Traced(node("exponent", *args))
            case np.greater:
                return _Traced(node("less", *args[::-1]))
            case np.not_equal:
                return _Traced(node("not", node("equal", *args)))
        return _Traced(node(BY_FUNCTION[ufunc], *args))

    def __array_function__(
        self, function: Callable, types: tuple, args: tuple, kwargs: dict
    ) -> "_Traced":
        return _Traced(node("where", *map(_node, args))) if function is np.where else NotImplemented

    def astype(self, kind: type[np.integer]) -> "_Traced":
        return _Traced(node("integer", self.node))


def _node(x: _Traced | float) -> Node:
    if isinstance(x, ByFormat):
        return node("rule", data=x.rule)
    return x.node if isinstance(x, _Traced) else literal(x)
