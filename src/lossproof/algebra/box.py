"""Boxes of values, and the signs that an expression may take on one."""

import math
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

import sympy as sp

from lossproof.formula.domain import Bound, Domain
from lossproof.formula.reading import Formula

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
SIGNS = {relation: signs for signs, relation in RELATIONS.items()}


class Undecided(Exception):
    """A calculation cannot be finished within its rules or its size. It refutes nothing."""


class Box(Mapping[sp.Symbol, Domain]):
    """A domain for each symbol. Hashable, so that work on a box can be remembered.

    It also knows its `score`, which is the first symbol unless another is named, and its `label`.
    Every box that is made from it keeps them, whether or not it still holds them.
    """

    def __init__(
        self,
        domains: Mapping[sp.Symbol, Domain],
        score: sp.Symbol | None = None,
        label: sp.Symbol | None = None,
    ) -> None:
        self._domains = dict(domains)
        self.score: sp.Symbol = score or next(iter(domains), None)
        self.label: sp.Symbol = label
        self._hash = hash(frozenset(self._domains.items()))

    @classmethod
    def around(cls, formula: Formula) -> "Box":
        return cls(formula.domains, formula.score, formula.label)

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
        return Box, (self._domains, self.score, self.label)  # a hash does not outlive its process

    def __repr__(self) -> str:
        return ", ".join(domain.describe(s.name) for s, domain in self.items())

    @property
    def score_domain(self) -> Domain:
        return self[self.score]

    def where(self, symbol: sp.Symbol, domain: Domain) -> "Box":
        return Box(self._domains | {symbol: domain}, self.score, self.label)

    def of(self, expr: sp.Basic) -> "Box":
        """The part of the box that `expr` depends on."""
        used = expr.free_symbols
        return Box({s: domain for s, domain in self.items() if s in used}, self.score, self.label)

    def fresh(self, *names: str) -> sp.Symbol:
        """A symbol that is not in the box, with one of `names` if possible."""
        numbered = (f"{names[0]}_{n}" for n in range(1, len(self) + 4))
        taken = {*self, self.score, self.label}
        return next(s for n in (*names, *numbered) if (s := sp.Symbol(n, real=True)) not in taken)


def exact(bound: Bound) -> sp.Expr:
    return sp.sympify(bound)


def fraction(number: sp.Expr) -> Bound:
    """The inverse of `exact`."""
    return Fraction(number.p, number.q) if number.is_Rational else float(number)


def is_finite(bound: Bound) -> bool:
    return bound not in (math.inf, -math.inf)


def cut(domain: Domain, points: Iterable[Bound]) -> tuple[Domain, ...]:
    """`domain` as each of `points` that it holds and the intervals between them, in order."""
    if domain.values:
        return tuple(Domain.of([value]) for value in domain.values)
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
