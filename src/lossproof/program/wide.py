"""The pass that gives a graph an unbounded exponent, for rows with extreme inputs."""

from collections.abc import Callable, Sequence

from lossproof.formats import FLOAT64, Format
from lossproof.program import unbounded
from lossproof.program.classes import widened_step
from lossproof.program.nodes import Node, literal, node, walk, with_args
from lossproof.program.operations import OF_A_SERIES, OPERATIONS, gives
from lossproof.program.tracing import Traced, node_of


def widened(roots: Sequence[Node]) -> dict[Node, Node]:
    """For each node, the same steps as "call"s to the functions of `unbounded`."""
    done: dict[Node, Node] = {}
    for x in walk(roots):
        args = [done[arg] for arg in x.args]
        if step := widened_step(x, args):
            done[x] = step
        elif x.args and (function := OPERATIONS[x.op].wide):
            if x.op != "where":  # a test that is used as a number
                args = [_as_number(*pair) for pair in zip(x.args, args, strict=True)]
            done[x] = _call(function, *args)
        elif x.op in ("not", "and", "or"):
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
    done: dict[Node, Traced] = {}
    for x in walk(roots):
        args = [done[arg] for arg in x.args]
        is_call = x.op == "call"
        done[x] = x.data(*args) if is_call else Traced(with_args(x, map(node_of, args)))
    traced, settled = [node_of(done[root]) for root in roots], dict[Node, Node]()
    for x in walk(traced):
        own = literal(x.data(format)) if x.op == "rule" else None
        settled[x] = own or with_args(x, (settled[arg] for arg in x.args))
    return [settled[x] for x in traced]


def _call(function: Callable, *args: Node) -> Node:
    return node("call", *args, data=function)


def _as_number(plain: Node, wide: Node) -> Node:
    return _call(unbounded._wide, node("indicator", wide)) if gives(plain.op) == "test" else wide
