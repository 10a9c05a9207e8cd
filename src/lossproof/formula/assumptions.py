"""What a user assumes of a formula's symbols."""

from collections.abc import Container
from dataclasses import dataclass

import sympy as sp

from lossproof.formula.arguments import Assume
from lossproof.formula.domain import Domain, read_domains
from lossproof.formula.parse import symbol


@dataclass(frozen=True)
class Assumed:
    domains: dict[sp.Symbol, Domain]
    relations: tuple[sp.Rel, ...] = ()  # each between several symbols, as a < b is

    @classmethod
    def read(cls, assume: Assume) -> "Assumed":
        """An assumption may also be a SymPy relation, which prints as one."""
        if isinstance(assume, str | sp.Basic):
            assume = [assume]
        domains = read_domains(map(str, assume or ()))
        return cls({symbol(name): domain for name, domain in domains.items()})

    @classmethod
    def carried_by(cls, loss: str | sp.Expr) -> "Assumed":
        """The signs that the user's own SymPy symbols carry."""
        signs = {"positive": "> 0", "nonnegative": ">= 0", "negative": "< 0", "nonpositive": "<= 0"}
        symbols = loss.free_symbols if isinstance(loss, sp.Expr) else ()
        return cls.read(
            f"{s.name} {signs[k]}" for s in symbols for k in signs if s.assumptions0.get(k)
        )

    @property
    def symbols(self) -> set[sp.Symbol]:
        return {*self.domains}.union(*(relation.free_symbols for relation in self.relations))

    def __or__(self, newer: "Assumed") -> "Assumed":
        """A newer domain replaces the older one, symbol by symbol."""
        return Assumed(self.domains | newer.domains, (*self.relations, *newer.relations))

    def without(self, symbols: Container[sp.Symbol]) -> "Assumed":
        return Assumed(
            {s: domain for s, domain in self.domains.items() if s not in symbols},
            tuple(r for r in self.relations if not any(s in symbols for s in r.free_symbols)),
        )

    def described(self) -> tuple[str, ...]:
        """As text that reads back to the same."""
        domains = (domain.describe(s.name) for s, domain in self.domains.items())
        return (*domains, *map(str, self.relations))
