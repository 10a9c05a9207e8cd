"""From a program with exact constants to the one that back ends write out."""

import dataclasses
from collections import Counter

from lossproof.program import graph
from lossproof.program.kernelset import Program
from lossproof.program.nodes import Node, literal, node, walk, with_args
from lossproof.program.tree import Switch, Tree


def lowered(program: Program) -> Program:
    """With each constant rounded, and each minus sign moved to where it costs nothing."""
    roots = program.graphs.values()
    uses = Counter(arg for x in walk(roots) for arg in x.args) + Counter(roots)
    done: dict[Node, Node] = {}

    def negated(x: Node) -> Node | None:
        """-x, if that takes no pass over the rows."""
        if x.op == "const":
            return literal(-graph.rounded(x.data))
        if x.op == "sub" and uses[x] == 1:
            return node("sub", *reversed(done[x].args))
        if x.op in ("mul", "div") and uses[x] == 1:
            first = negated(x.args[0])
            return first and node(x.op, first, done[x.args[1]])
        return None if x.rowwise else node("neg", done[x])

    for x in walk(roots):
        free = negated(x.args[0]) if x.op == "neg" else None
        rounded = literal(graph.rounded(x.data)) if x.op == "const" else None
        done[x] = free or rounded or with_args(x, (done[arg] for arg in x.args))

    def lower(tree: Tree) -> Tree:
        """So that a back end can still say why each test is there."""
        if not isinstance(tree, Switch):
            return done.get(tree, tree)
        return Switch(
            done.get(tree.condition, tree.condition),
            lower(tree.then),
            lower(tree.otherwise),
            tree.reason,
        )

    return dataclasses.replace(
        program,
        graphs={result: done[x] for result, x in program.graphs.items()},
        trees={result: lower(tree) for result, tree in program.trees.items()},
    )
