"""Graphs over classes: their reductions, their wide forms, and which rows need those."""

import math
from collections.abc import Callable, Sequence

from lossproof.program import unbounded
from lossproof.program.conditions import some
from lossproof.program.kernelset import Program
from lossproof.program.nodes import Node, literal, node, walk

RULED_OUT = literal(-math.inf)  # the score of a class that has no probability
_MOVES = ("at_label", "with_label", "across", "with_diagonal")  # they compute nothing


def far(program: Program, roots: Sequence[Node]) -> Node | None:
    """Whether a row must be done again in wide arithmetic. None if no row ever is.

    That is where a result is not finite, or the program's own test holds.
    """
    if "far" not in program.graphs:
        return None
    scores = (x for x in walk(roots) if x.op == "var" and x.classwise)
    if program.graphs["hessian"] in roots:
        roots = [x for x in roots if x is not program.graphs["hessian"]]
        roots += program.roots(["diagonal", "left", "right"])
    sizes = [node("total", x) if x.classwise else x for x in dict.fromkeys(roots) if x.rowwise]
    sizes += [node("greatest", x) for x in scores]
    tests = [node("not", node("less", node("abs", x), literal(math.inf))) for x in sizes]
    kernel = "prediction" if [*roots] == program.roots(["prediction"]) else "value"
    return some([*tests, *program.roots(alarm_of(program, kernel))])


def alarm_of(program: Program, kernel: str) -> list[str]:
    """The name of the test that sends a row of this kernel the wide way, if there is one."""
    name = "remote" if kernel == "prediction" else "far"
    return [name] if name in program.graphs and program.graphs[name].args else []


def in_any_class(test: Node) -> Node:
    if not test.classwise:
        return test
    return node("less", literal(0), node("greatest", node("indicator", test)))


def widened_step(x: Node, args: list[Node]) -> Node | None:
    """A step over classes from its wide `args`, by mantissas and exponents. None for any other."""

    def call(function: Callable, *args: Node) -> Node:
        return node("call", *args, data=function)

    if x is RULED_OUT or (x.op == "var" and x.classwise):
        return call(unbounded._score, x)
    if x.op == "label":
        return x
    if x.op in _MOVES:
        mantissas, exponents = (
            [arg if arg.op == "label" else call(part, arg) for arg in args]
            for part in (unbounded._mantissa, unbounded._exponent)
        )
        return call(unbounded._wide, node(x.op, *mantissas), node(x.op, *exponents))
    if x.op == "total":
        scale = node("greatest", call(unbounded._exponent, *args))
        return call(unbounded._wide, node("total", call(unbounded._plain, *args, scale)), scale)
    if x.op == "greatest":
        rank = node("greatest", call(unbounded._rank, *args))
        return call(unbounded._ranked, node("greatest", call(unbounded._rival, *args, rank)), rank)
    return None
