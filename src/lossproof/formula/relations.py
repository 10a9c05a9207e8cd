"""Linear relations between symbols, such as a < b, and the room that they leave each symbol."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, TypeVar

import sympy as sp

from lossproof.formula.domain import REALS, Domain
from lossproof.formula.linear import Row, Terms, coefficients, implied

if TYPE_CHECKING:
    from lossproof.program.arrays import Array, Mask

Domains = Mapping[sp.Symbol, Domain]
Relations = tuple[sp.Rel, ...]  # each as `relation` makes it
Number = TypeVar("Number", Fraction, float)

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_TESTS = {"<": operator.lt, "<=": operator.le, "!=": operator.ne}
_SUM = sp.Dummy("sum")


def relation(total: sp.Expr, comparison: str) -> sp.Rel:
    """The one spelling of `total comparison 0`: with <, <= or !=, and no symbol subtracted."""
    if comparison[0] == ">" or (comparison == "!=" and total.could_extract_minus_sign()):
        total, comparison = -total, MIRRORED[comparison]
    number, varying = total.as_coeff_Add()
    scale, varying = varying.primitive()
    right = -sp.Add(*(term for term in varying.args if term.could_extract_minus_sign()))
    left = varying + right
    if right == 0 or (number < 0 and left != 0):
        return sp.Rel(left, right - number / scale, comparison, evaluate=False)
    return sp.Rel(left + number / scale, right, comparison, evaluate=False)


def spelled(tie: sp.Rel) -> str:
    return f"{tie.lhs} {tie.rel_op} {tie.rhs}"


@functools.lru_cache(maxsize=1024)
def gap(tie: sp.Rel) -> sp.Expr:
    """What `tie` says is positive, or not negative, or not 0."""
    return tie.rhs - tie.lhs


def sides(tie: sp.Rel) -> Relations:
    """a != b as a < b and b < a, one of which holds. Any other relation has just the one side."""
    return tuple(relation(gap(tie), side) for side in "><") if tie.rel_op == "!=" else (tie,)


def tied(relations: Relations) -> set[sp.Symbol]:
    return set().union(*(tie.free_symbols for tie in relations))


def among(relations: Relations, symbols: Collection[sp.Symbol]) -> Relations:
    return tuple(tie for tie in relations if all(s in symbols for s in tie.free_symbols))


@functools.lru_cache(maxsize=1024)
def summands(side: sp.Expr) -> list[tuple[float, str | None]]:
    """Each coefficient with its symbol's name, in the order in which floats are added up."""
    terms = (term.as_coeff_Mul() for term in side.as_ordered_terms())
    return [(float(c), s.name if s.is_Symbol else None) for c, s in terms]


def passes(tie: sp.Rel, point: "Mapping[str, float] | Mapping[str, Array]") -> "bool | Mask":
    """As generated code tests it, in float64."""
    sums = (
        functools.reduce(operator.add, (c * point[name] if name else c for c, name in summands(x)))
        for x in tie.args
    )
    return _TESTS[tie.rel_op](*sums)


def holds(tie: sp.Rel, values: Mapping[sp.Symbol, Fraction] | Mapping[sp.Symbol, float]) -> bool:
    """Exactly."""
    return _TESTS[tie.rel_op](0, _value(coefficients(gap(tie)), values))


def admit(relations: Relations, point: Mapping[str, float]) -> bool:
    """Whether they all hold at a point of floats, both exactly and after rounding."""
    return all(
        passes(tie, point) and holds(tie, {s: point[s.name] for s in tie.free_symbols})
        for tie in relations
    )


def _value(terms: Terms, values: Mapping[sp.Symbol, Fraction | float]) -> Fraction:
    """The sum, less its terms in symbols that have no value."""
    known = (c * Fraction(values[s]) for s, c in terms.items() if s in values)
    return sum(known, terms.get(sp.S.One, Fraction(0)))


def _rows(ends: Iterable[tuple[sp.Symbol, Domain]], relations: Relations) -> Iterator[Row]:
    for s, domain in ends:
        for end, closed, side in (
            (domain.low, domain.low_closed, Fraction(1)),
            (domain.high, domain.high_closed, Fraction(-1)),
        ):
            if abs(end) != math.inf:
                yield {s: side, sp.S.One: -side * Fraction(end)}, not closed
    yield from ((coefficients(gap(t)), t.rel_op == "<") for t in relations if t.rel_op != "!=")


def _ends(domains: Domains, relations: Relations) -> tuple[tuple[sp.Symbol, Domain], ...]:
    symbols = tied(relations)
    return tuple(item for item in domains.items() if item[0] in symbols)


@functools.lru_cache(maxsize=4096)
def _implied(ends: tuple, relations: Relations, kept: frozenset[sp.Symbol]) -> list[Row] | None:
    return implied(list(_rows(ends, relations)), kept)


def _solved(rows: list[Row], x: sp.Symbol, known: Mapping, start: Domain) -> Domain | None:
    left: Domain | None = start
    for terms, strict in rows:
        if left and (slope := terms.get(x)):
            comparison = (">" if slope > 0 else "<") + "=" * (not strict)
            side = Domain.compared(comparison, -_value(terms, known) / slope)
            left = side and left.intersect(side)
    return left


def room(
    x: sp.Symbol, domains: Domains, relations: Relations, known: Mapping[sp.Symbol, Number]
) -> Domain | None:
    """The values left for `x` once others are `known`. Their own relations are not tested."""
    if x not in (symbols := tied(relations)):
        return domains[x]
    known = {s: value for s, value in known.items() if s in symbols and s != x}
    rows = _implied(_ends(domains, relations), relations, kept := frozenset({x, *known}))
    unequal = (coefficients(gap(tie)) for tie in among(relations, kept) if tie.rel_op == "!=")
    holes = tuple(-_value(terms, known) / terms[x] for terms in unequal if x in terms)
    start = domains[x].intersect(Domain(holes=holes))
    return None if rows is None or start is None else _solved(rows, x, known, start)


def span(total: sp.Expr, domains: Domains, relations: Relations) -> Domain | None:
    """An interval that holds each value of a linear sum of tied symbols. None if there is none."""
    equal = (coefficients(side * (total - _SUM)) for side in (1, -1))
    rows = [*_rows(_ends(domains, relations), relations), *((terms, False) for terms in equal)]
    found = implied(rows, [_SUM])
    return None if found is None else _solved(found, _SUM, {}, REALS)


def projected(
    domains: Domains, relations: Relations, kept: Collection[sp.Symbol]
) -> tuple[dict[sp.Symbol, Domain], Relations] | None:
    """What follows for the symbols `kept`, as a < c does from a < b < c. None if nothing fits."""
    narrowed = {s: room(s, domains, relations, {}) for s in domains if s in kept}
    rows = _implied(_ends(domains, relations), relations, frozenset(kept))
    if rows is None or None in narrowed.values():
        return None
    found = [
        relation(sp.Add(*(sp.Rational(c) * s for s, c in terms.items())), ">" if strict else ">=")
        for terms, strict in rows
        if len(terms.keys() - {sp.S.One}) > 1
    ]
    ties = dict.fromkeys([*among(relations, kept), *sp.ordered(found)])
    return {s: domain for s, domain in narrowed.items() if domain}, tuple(ties)


def point_in(
    domains: Domains,
    relations: Relations,
    offer: Callable[[sp.Symbol, Domain], Iterable[Number]],
) -> dict[sp.Symbol, Number] | None:
    """The first values on offer, each from the room left by those before, that lead to a point."""
    # A real number fits any room that is left, so those come last.
    order = sorted(domains, key=lambda s: bool(relations) and not domains[s].is_discrete)

    def extended(known: dict[sp.Symbol, Number]) -> Iterator[dict[sp.Symbol, Number]]:
        if len(known) == len(order):
            yield {s: known[s] for s in domains}
        elif left := room(x := order[len(known)], domains, relations, known):
            for value in offer(x, left):
                yield from extended(known | {x: value})

    return next(extended({}), None)
