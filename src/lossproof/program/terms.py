"""Graphs written with Python's operators, which round in the order that they are written."""

from dataclasses import dataclass
from typing import TypeAlias

import sympy as sp

from lossproof.program import graph
from lossproof.program.graph import Node, Series


@dataclass(frozen=True)
class Term:
    node: Node

    @classmethod
    def of(cls, x: "Operand") -> "Term":
        return x if isinstance(x, Term) else cls(graph.const(x))

    def __add__(self, other: "Operand") -> "Term":
        return Term(graph.add(self.node, Term.of(other).node))

    def __mul__(self, other: "Operand") -> "Term":
        return Term(graph.product([self.node, Term.of(other).node]))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: "Operand") -> "Term":
        return Term(graph.product([self.node], [Term.of(other).node]))

    def __rtruediv__(self, other: int) -> "Term":
        return Term.of(other) / self

    def __neg__(self) -> "Term":
        return Term(graph.neg(self.node))

    def __sub__(self, other: "Operand") -> "Term":
        return self + -Term.of(other)

    def __rsub__(self, other: int) -> "Term":
        return -self + other

    def __abs__(self) -> "Term":
        return self.apply("abs")

    def __lt__(self, other: "Operand") -> Node:
        return graph.less(self.node, Term.of(other).node)

    def apply(self, op: str, series: Series | None = None) -> "Term":
        return Term(graph.call(op, self.node, series))


Operand: TypeAlias = Term | float | sp.Expr


def where(test: Node, then: Term, otherwise: Term) -> Term:
    return then if then == otherwise else Term(graph.node("where", test, then.node, otherwise.node))


def greater(a: Term, b: Term) -> Term:
    return Term(graph.node("max", a.node, b.node))


def lesser(a: Term, b: Term) -> Term:
    return Term(graph.node("min", a.node, b.node))
