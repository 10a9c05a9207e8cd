"""Forms by region, as a tree of tests."""

from collections.abc import Iterator
from dataclasses import dataclass

from lossproof.program.nodes import Node


@dataclass(frozen=True)
class Switch:
    condition: Node
    then: "Tree"
    otherwise: "Tree"
    reason: str


Tree = Switch | Node
Path = tuple[tuple[Node, bool], ...]


def regions(tree: Tree) -> Iterator[tuple[Path, Node]]:
    """Each form, with the conditions that lead to it and whether each holds."""
    if not isinstance(tree, Switch):
        yield (), tree
        return
    for holds, side in ((True, tree.then), (False, tree.otherwise)):
        for conditions, form in regions(side):
            yield ((tree.condition, holds), *conditions), form


def switches(tree: Tree) -> Iterator[Switch]:
    if isinstance(tree, Switch):
        yield from (tree, *switches(tree.then), *switches(tree.otherwise))
