"""What a row must pass to be accepted, for back ends that check rows as they compute them."""

from collections.abc import Iterator, Mapping

from lossproof.formats import Format
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.reading import Formula
from lossproof.formula.relations import summands
from lossproof.program.conditions import beyond, compared, every, joined, some
from lossproof.program.kernelset import Reach
from lossproof.program.nodes import Node, literal, node, variable


def guards_of(formula: Formula, ranges: Mapping[str, Reach]) -> tuple[Node, ...]:
    """One for each domain, relation and range. A score that may be any number may be NaN too."""
    inputs = {s.name: variable(s.name, s not in formula.parameters) for s in formula.domains}
    found = [
        every(_memberships(inputs[s.name], domain, formula.format))
        for s, domain in formula.domains.items()
        if s not in formula.scores or domain != REALS
    ]
    for tie in formula.relations:
        sides = (joined("add", (_term(c, inputs.get(s)) for c, s in summands(x))) for x in tie.args)
        found.append(compared(next(sides), tie.rel_op, next(sides)))
    return (*found, *(node("not", beyond(inputs[name], r)) for name, r in ranges.items()))


def _memberships(x: Node, domain: Domain, format: Format) -> Iterator[Node]:
    """NaN fails the first."""
    if domain.values:
        yield some(node("equal", x, literal(float(value))) for value in domain.values)
        return
    low, high = domain.float_limits(format)
    yield node("less", literal(format.beside(low, -1)), x)
    yield node("less", x, literal(format.beside(high, 1)))
    yield from (compared(x, "!=", literal(float(hole))) for hole in domain.holes)
    if domain.is_whole:
        yield node("equal", x, node("floor", x))


def _term(coefficient: float, x: Node | None) -> Node:
    if x is None:
        return literal(coefficient)
    return x if coefficient == 1 else node("mul", literal(coefficient), x)
