"""Graphs written as NumPy code."""

from collections.abc import Callable

import numpy as np

from lossproof.formats import ByFormat
from lossproof.program.nodes import Node, literal, node
from lossproof.program.operations import BY_FUNCTION


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array, and records what NumPy is asked to do with it."""

    def __init__(self, x: Node) -> None:
        self.node = x

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: "Traced | float"
    ) -> "Traced | tuple[Traced, ...]":
        args = list(map(node_of, inputs))
        match ufunc:
            case np.frexp:
                return Traced(node("mantissa", *args)), Traced(node("exponent", *args))
            case np.greater:
                return Traced(node("less", *args[::-1]))
            case np.not_equal:
                return Traced(node("not", node("equal", *args)))
        return Traced(node(BY_FUNCTION[ufunc], *args))

    def __array_function__(
        self, function: Callable, types: tuple, args: tuple, kwargs: dict
    ) -> "Traced":
        return (
            Traced(node("where", *map(node_of, args))) if function is np.where else NotImplemented
        )

    def astype(self, kind: type[np.integer]) -> "Traced":
        return Traced(node("integer", self.node))


def node_of(x: Traced | float) -> Node:
    if isinstance(x, ByFormat):
        return node("rule", data=x.rule)
    return x.node if isinstance(x, Traced) else literal(x)


def applied(op: str, *args: Traced | float) -> Traced:
    """For operations that NumPy has no ufunc for."""
    return Traced(node(op, *map(node_of, args)))
