"""Boxes of values, and the signs that an expression may take on one."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction

import sympy as sp

from lossproof.formula import relations as ties
from lossproof.formula.domain import Bound, Domain
from lossproof.formula.reading import Formula
from lossproof.formula.relations import Number, Relations

Signs = frozenset[int]
NEGATIVE, ZERO, POSITIVE = frozenset({-1}), frozenset({0}), frozenset({1})
NONPOSITIVE, NONNEGATIVE, NONZERO = NEGATIVE | ZERO, POSITIVE | ZERO, NEGATIVE | POSITIVE
ANY = NONZERO | ZERO
RELATIONS = {
    NEGATIVE: "<",
    NONPOSITIVE: "<=",
    ZERO: "==",
    NONZERO: "!=",
    NONNEGATIVE: ">=",
    POSITIVE: ">",
}
SHARES = Domain(Fraction(0), Fraction(1))
SIGNS = {relation: signs for signs, relation in RELATIONS.items()}
_MOST_PARTS = 64  # into which != may cut a box for interval arithmetic


class Undecided(Exception):
    """A calculation cannot be finished within its rules or its size. It refutes nothing."""


class Box(Mapping[sp.Symbol, Domain]):
    """A domain for each symbol. Hashable, so that work on a box can be remembered.

    It also knows its `score`, which is the first symbol unless another is named, and its `label`.
    Every box that is made from it keeps them, whether or not it still holds them.
    `relations` between its symbols, such as a < b, cut corners off it. A loss of several scores
    names the `further` ones too.
    """

    def __init__(
        self,
        domains: Mapping[sp.Symbol, Domain],
        score: sp.Symbol | None = None,
        label: sp.Symbol | None = None,
        relations: Relations = (),
        further: tuple[sp.Symbol, ...] = (),
    ) -> None:
        self._domains, self.relations = dict(domains), relations
        self.score: sp.Symbol = score or next(iter(domains), None)
        self.label: sp.Symbol = label
        self.further = further
        self._hash = hash((frozenset(self._domains.items()), relations))
        self._is_plain = not (relations or any(d.holes or d.is_whole for d in domains.values()))

    @classmethod
    def around(cls, formula: Formula) -> "Box":
        first, *further = formula.scores
        return cls(formula.domains, first, formula.label, formula.relations, tuple(further))

    def __getitem__(self, symbol: sp.Symbol) -> Domain:
        return self._domains[symbol]

    def __iter__(self) -> Iterator[sp.Symbol]:
        return iter(self._domains)

    def __len__(self) -> int:
        return len(self._domains)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Box) and vars(self) == vars(other)

    def __reduce__(self) -> tuple:
        """A hash does not outlive its process."""
        return Box, (self._domains, self.score, self.label, self.relations, self.further)

    def __repr__(self) -> str:
        domains = (domain.describe(s.name) for s, domain in self.items())
        return ", ".join((*domains, *map(ties.spelled, self.relations)))

    @property
    def scores(self) -> tuple[sp.Symbol, ...]:
        return (self.score, *self.further)

    @property
    def score_domain(self) -> Domain:
        return self[self.score]

    def where(self, symbol: sp.Symbol, domain: Domain) -> "Box":
        """The symbols that are tied to it keep only the values that are still possible."""
        domains = self._domains | {symbol: domain}
        if self.is_tied(symbol) and (found := ties.projected(domains, self.relations, domains)):
            domains = found[0] | {symbol: domain}
        return Box(domains, self.score, self.label, self.relations, self.further)

    def in_score(self, score: sp.Symbol) -> "Box":
        """With `score` first, and the other scores as parameters."""
        return Box({score: self[score]} | self._domains, score, self.label, self.relations)

    def of(self, expr: sp.Basic) -> "Box":
        """The part of the box that `expr` depends on, filled in between whole numbers.

        It serves to find signs, to which `further` scores are symbols like any other.
        """
        used = expr.free_symbols
        if not self._is_plain:
            return _shadow(self, frozenset(used))
        return Box({s: domain for s, domain in self.items() if s in used}, self.score, self.label)

    def is_tied(self, symbol: sp.Symbol) -> bool:
        return any(symbol in tie.free_symbols for tie in self.relations)

    def can_slide(self, symbol: sp.Symbol) -> bool:
        """Whether `symbol` can go from end to end of its domain, whatever the others are."""
        return self[symbol].is_interval and not self.is_tied(symbol)

    def holds(self, point: Mapping[sp.Symbol, Fraction]) -> bool:
        """Whether the values in `point` lie in their domains, and meet the relations among them."""
        return all(x in self[s] for s, x in point.items()) and all(
            ties.holds(tie, point) for tie in ties.among(self.relations, point)
        )

    def point(
        self, offer: Callable[[sp.Symbol, Domain], Iterable[Number]]
    ) -> dict[sp.Symbol, Number] | None:
        """A point inside, of the first values that `offer` has in the room left for each symbol."""
        return ties.point_in(self, self.relations, offer)

    def parts(self, expr: sp.Basic) -> tuple["Box", ...]:
        """Boxes that cover this one, cut at each != that bears on `expr` unless those are many."""
        return (self,) if self._is_plain else _parts(self.of(expr))

    def fresh(self, *names: str) -> sp.Symbol:
        """A symbol that is not in the box, with one of `names` if possible."""
        numbered = (f"{names[0]}_{n}" for n in range(1, len(self) + 4))
        taken = {*self, *self.scores, self.label}
        return next(s for n in (*names, *numbered) if (s := sp.Symbol(n, real=True)) not in taken)


@functools.lru_cache(maxsize=4096)
def _shadow(box: Box, kept: frozenset[sp.Symbol]) -> Box:
    filled = {s: replace(domain, is_whole=False) for s, domain in box.items()}
    untied = {s: domain for s, domain in filled.items() if s in kept}, ()
    domains, relations = ties.projected(filled, box.relations, kept) or untied  # if it is empty
    return Box(domains, box.score, box.label, relations)


@functools.lru_cache(maxsize=4096)
def _parts(box: Box) -> tuple[Box, ...]:
    cells = [cut(domain, ()) if domain.holes else (domain,) for domain in box.values()]
    sides = list(map(ties.sides, box.relations))
    if math.prod(map(len, (*cells, *sides))) > _MOST_PARTS:
        return (box,)
    return tuple(
        Box(dict(zip(box, domains, strict=True)), box.score, box.label, relations)
        for domains in itertools.product(*cells)
        for relations in itertools.product(*sides)
    )


def exact(bound: Bound) -> sp.Expr:
    return sp.sympify(bound)


def fraction(number: sp.Expr) -> Bound:
    """The inverse of `exact`."""
    return Fraction(number.p, number.q) if number.is_Rational else float(number)


def is_finite(bound: Bound) -> bool:
    return bound not in (math.inf, -math.inf)


def cut(domain: Domain, points: Iterable[Bound]) -> tuple[Domain, ...]:
    """`domain` as each of `points` that it holds and the intervals between them, in order.

    Holes part it too. Of whole numbers, each interval that holds any is given in full.
    """
    if domain.values:
        return tuple(Domain.of([value]) for value in domain.values)
    if not domain.is_interval:
        return tuple(filter(domain.intersect, cut(domain.hull, (*points, *domain.holes))))
    parts, low, closed = [], domain.low, domain.low_closed
    for point in sorted({Fraction(p) for p in points if p in domain}):
        parts += [Domain(low, point, closed, False)] if low < point else []
        parts.append(Domain.of([point]))
        low, closed = point, False
    if low < domain.high:
        parts.append(Domain(low, domain.high, closed, domain.high_closed))
    return tuple(parts)


def signs_in(domain: Domain) -> Signs:
    return frozenset(
        sign
        for sign, seen in ((-1, domain.low < 0), (0, 0 in domain), (1, domain.high > 0))
        if seen
    )


def times(a: Signs, b: Signs) -> Signs:
    return frozenset(x * y for x in a for y in b)


def plus(a: Signs, b: Signs) -> Signs:
    return frozenset(s for x in a for y in b for s in (ANY if x * y < 0 else [x or y]))


def raised(base: Signs, exponent: sp.Expr) -> Signs:
    """The signs of a power, where it is smooth."""
    if not exponent.is_Integer:
        return POSITIVE
    return frozenset(s ** abs(int(exponent)) for s in base if s or exponent > 0)
