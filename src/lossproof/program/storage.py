"""Programs as JSON, for the cache and for the catalogue. It is data: reading it runs nothing."""

import dataclasses
import json
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from lossproof.facts import Facts
from lossproof.program.kernelset import Program, Result
from lossproof.program.nodes import Node, Series, node, walk
from lossproof.program.operations import OF_A_SERIES
from lossproof.program.tree import Switch, Tree, regions, switches


def dumps(program: Program, write: Callable[..., str] = str) -> str:
    """`write` spells an exact constant."""
    roots = [*program.graphs.values(), *program.guards]
    for each in program.trees.values():
        roots += [form for _, form in regions(each)] + [s.condition for s in switches(each)]
    places = {x: i for i, x in enumerate(walk(roots))}
    writers: Mapping[str, Callable] = {
        "const": write,
        **dict.fromkeys(OF_A_SERIES, dataclasses.astuple),
    }

    def entry(x: Node) -> list:
        data = writers[x.op](x.data) if x.op in writers else x.data
        varies = [x.op == "var" and x.rowwise, *[True] * (x.op == "var" and x.classwise)]
        return [x.op, [places[arg] for arg in x.args], data, *varies]

    def tree(t: Tree) -> list | int:
        if isinstance(t, Switch):
            return [places[t.condition], tree(t.then), tree(t.otherwise), t.reason]
        return places[t]

    return json.dumps(
        {
            "nodes": list(map(entry, places)),
            "graphs": [(result, places[x]) for result, x in program.graphs.items()],
            "reach": program.reach,
            "ranges": program.ranges,
            "guards": [places[x] for x in program.guards],
            "trees": [(result, tree(t)) for result, t in program.trees.items()],
            "convex": program.convex,
            "smooth": program.smooth,
            **({"has_slack": True} if program.has_slack else {}),
            "facts": {
                name: x for name, x in vars(program.facts).items() if x != getattr(Facts, name)
            },
        }
    )


def loads(text: str, read: Callable[[str], Hashable] = str) -> Program:
    """`read` is the inverse of the `write` that `dumps` was given."""
    stored = json.loads(text)
    readers: Mapping[str, Callable] = {
        "const": read,
        **dict.fromkeys(OF_A_SERIES, lambda data: Series(*_tuples(data))),
    }
    nodes: list[Node] = []
    for op, args, data, rowwise, *classwise in stored["nodes"]:
        data = readers[op](data) if op in readers else data
        operands = (nodes[i] for i in args)
        nodes.append(node(op, *operands, data=data, rowwise=rowwise, classwise=any(classwise)))

    def tree(t: list | int) -> Tree:
        if isinstance(t, list):
            return Switch(nodes[t[0]], tree(t[1]), tree(t[2]), t[3])
        return nodes[t]

    def key(result: list[int] | str) -> Result:
        return result if isinstance(result, str) else tuple(map(int, result))

    return Program(
        {key(result): nodes[i] for result, i in stored["graphs"]},
        {name: tuple(reach) for name, reach in stored["reach"].items()},
        {key(result): tree(t) for result, t in stored["trees"]},
        stored["convex"],
        stored["smooth"],
        Facts(**{name: _tuples(fact) for name, fact in stored["facts"].items()}),
        {name: tuple(limits) for name, limits in stored["ranges"].items()},
        tuple(nodes[i] for i in stored["guards"]),
        "has_slack" in stored,
    )


def _tuples(data: Any) -> Any:  # what JSON held, of whatever type its field has
    return tuple(map(_tuples, data)) if isinstance(data, list) else data
