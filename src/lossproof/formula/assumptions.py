"""What a user assumes of a formula's symbols."""

import math
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula import relations as ties
from lossproof.formula.arguments import Assume
from lossproof.formula.domain import MAX_VALUES, REALS, WHOLE_NUMBERS, Bound, Domain
from lossproof.formula.relations import Relations
from lossproof.formula.signature import Signature
from lossproof.formula.statements import parse_assumption

_MAX_RELATIONS = 12  # elimination squares their number for each symbol
_MOST_TRIALS = 2000  # of values, in the search for one point that meets all the assumptions


@dataclass(frozen=True)
class Assumed:
    domains: dict[sp.Symbol, Domain]
    relations: Relations = ()  # each between several symbols, as a < b is

    @classmethod
    def read(cls, assume: Assume) -> "Assumed":
        """All of them hold. An assumption may also be a SymPy relation."""
        domains: dict[sp.Symbol, Domain] = {}
        relations: dict[sp.Rel, None] = {}
        for text in map(_text, [assume] if isinstance(assume, str | sp.Basic) else assume or ()):
            for meaning in (_meaning(statement, text) for statement in parse_assumption(text)):
                if isinstance(meaning, sp.Rel):
                    relations[meaning] = None
                    continue
                x, part = meaning
                if (domain := part and domains.get(x, REALS).intersect(part)) is None:
                    raise FormulaError(f"No value of {x} is left by the assumption {text!r}.")
                if len(domain.holes) > MAX_VALUES:
                    raise FormulaError(f"At most {MAX_VALUES} values of {x} can be left out.")
                domains[x] = domain
        return cls(domains, tuple(relations))

    @classmethod
    def carried_by(cls, loss: str | sp.Expr) -> "Assumed":
        """What the user's own SymPy symbols carry."""
        signs = {"positive": "> 0", "nonnegative": ">= 0", "negative": "< 0", "nonpositive": "<= 0"}
        symbols = loss.free_symbols if isinstance(loss, sp.Expr) else ()
        return cls.read(
            f"{s.name} {signs[k]}" for s in symbols for k in signs if s.assumptions0.get(k)
        )

    @property
    def symbols(self) -> set[sp.Symbol]:
        return {*self.domains, *ties.tied(self.relations)}

    def __or__(self, newer: "Assumed") -> "Assumed":
        """A newer domain replaces the older one, and a newer order those of the same symbols.

        What only leaves points out, with !=, replaces nothing.
        """
        domains = self.domains | newer.domains
        for x, domain in newer.domains.items():
            if x in self.domains and domain.holes and replace(domain, holes=()) == REALS:
                domains[x] = self.domains[x].intersect(domain) or domain
        ordered = [tie.free_symbols for tie in newer.relations if tie.rel_op != "!="]
        kept = (tie for tie in self.relations if tie.free_symbols not in ordered)
        return Assumed(domains, tuple(dict.fromkeys((*kept, *newer.relations))))

    def without(self, symbols: Container[sp.Symbol]) -> "Assumed":
        return Assumed(
            {s: domain for s, domain in self.domains.items() if s not in symbols},
            tuple(r for r in self.relations if not any(s in symbols for s in r.free_symbols)),
        )

    def described(self) -> tuple[str, ...]:
        """As text that reads back to the same."""
        domains = (text for s, domain in self.domains.items() for text in domain.statements(s.name))
        return (*domains, *map(ties.spelled, self.relations))

    def about(self, inputs: Sequence[sp.Symbol]) -> "Assumed":
        """Without the domains that narrow none of `inputs`, and in their order."""
        symbols = (*inputs, *sp.ordered(ties.tied(self.relations)))
        narrowed = {s: d for s in symbols if (d := self.domains.get(s, REALS)) != REALS}
        return Assumed(narrowed, self.relations)

    def settled(
        self, inputs: Sequence[sp.Symbol], signature: Signature
    ) -> tuple[dict[sp.Symbol, Domain], Relations]:
        """A domain for each input, narrowed to what the relations leave: n >= 0 if 0 <= y <= n."""
        domains = {s: self.domains.get(s, REALS) for s in (*inputs, *sp.ordered(self.symbols))}
        for score in signature.scores:
            if not domains[score].is_interval:
                raise FormulaError(
                    f"{score} must range over an interval, or there is no derivative."
                )
            for tie in (r for r in self.relations if r.has(score)):
                raise FormulaError(
                    f"The assumption {ties.spelled(tie)} ties the score {score} to another symbol. "
                    "A score is bounded by numbers only, so write the loss in one that is free: "
                    "to keep m above y, say, define m = y + exp(z)."
                )
        if len(self.relations) > _MAX_RELATIONS:
            raise FormulaError(f"There are more than {_MAX_RELATIONS} relations between symbols.")
        found = ties.projected(domains, self.relations, inputs)
        if found is None or not _has_a_point(domains, self.relations):
            said = self.without(domains.keys() - ties.tied(self.relations)).described()
            raise FormulaError(f"No values were found that meet all of {', '.join(said)}.")
        # A prediction, or a test of the parameters alone, has no label: a <= b if a <= y <= b.
        _, unlabelled = ties.projected(*found, signature.parameters) or found
        return found[0], tuple(dict.fromkeys(found[1] + unlabelled))

    def admits(self, point: Mapping[str, float]) -> bool:
        """Whether a float for each symbol, by name, meets them all."""
        inside = all(domain.holds(point[s.name]) for s, domain in self.domains.items())
        return inside and ties.admit(self.relations, point)


def _text(assumption: str | sp.Basic) -> str:
    return ties.spelled(assumption) if isinstance(assumption, sp.Rel) else str(assumption)


def _meaning(statement: sp.Basic, text: str) -> tuple[sp.Symbol, Domain | None] | sp.Rel:
    """The values that `statement` leaves one symbol, or else a relation between several."""
    if isinstance(statement, sp.Contains):
        x, members = statement.args
        return x, WHOLE_NUMBERS if members == sp.Integers else _listed(members.args, text)
    left, right = statement.args
    if left.is_number:
        left, right = right, left
    comparison = statement.rel_op if left is statement.lhs else ties.MIRRORED[statement.rel_op]
    if left.is_Symbol and right.is_number:
        return left, Domain.compared(comparison, _number(right, text))
    total = sp.expand_mul(left - right)
    terms = total.as_coefficients_dict()
    if total.is_number or not all(term.is_Symbol or term == 1 for term in terms):
        raise FormulaError(
            f"Cannot use the assumption {text[:80]!r}. Compare a symbol with numbers, or sums of "
            "symbols with each other, as in 'y in {0, 1}', '0 < tau < 1', 'a < b' or 'a + b <= 1'."
        )
    if not all(math.isfinite(_number(c, text)) for c in terms.values()):
        raise FormulaError(f"Only a symbol can be compared with infinity: {text!r}.")
    if len(total.free_symbols) == 1:
        (x,) = total.free_symbols
        comparison = comparison if terms[x] > 0 else ties.MIRRORED[comparison]
        return x, Domain.compared(comparison, _number(x - total / terms[x], text))
    if comparison == "==":
        raise FormulaError(
            f"The assumption {text!r} fixes one symbol by others. Define that one with let instead."
        )
    return ties.relation(total, comparison)


def _listed(members: Sequence[sp.Expr], text: str) -> Domain | None:
    values = sorted(_number(x, text) for x in members)
    if values and all(map(math.isfinite, values)):
        if len(values) <= MAX_VALUES:
            return Domain.of(Fraction(x) for x in values)
        if values == [math.floor(values[0]) + n for n in range(len(values))]:
            return WHOLE_NUMBERS.intersect(Domain(values[0], values[-1], True, True))
    raise FormulaError(
        f"A set holds at most {MAX_VALUES} finite numbers, or else whole numbers in a row, as "
        f"{{0, 1, ..., 20}} does: {text!r}."
    )


def _number(x: sp.Expr, text: str) -> Bound:
    if x in (sp.oo, -sp.oo):
        return float(x)
    if not x.is_Rational:
        raise FormulaError(f"In the assumption {text!r}, write {x} as a decimal or a fraction.")
    if abs(number := Fraction(x.p, x.q)) > sys.float_info.max:
        raise FormulaError(f"{text[:80]!r} has a number that float64 cannot hold.")
    return number


def _has_a_point(domains: dict[sp.Symbol, Domain], relations: Relations) -> bool:
    """Elimination knows only intervals. Whole numbers and != may leave nothing inside them."""
    trials = iter(range(_MOST_TRIALS))

    def offer(x: sp.Symbol, domain: Domain) -> Iterator[Fraction]:
        start = Fraction(min(max(domain.low, 0), domain.high))
        width = Fraction(min(domain.high - domain.low, 1))
        step = 1 if domain.is_whole else width / (2 * MAX_VALUES + _MAX_RELATIONS)
        steps = range(MAX_VALUES + _MAX_RELATIONS)
        near = dict.fromkeys(start + side * n * step for n in steps for side in (1, -1))
        inside = domain.values or filter(domain.__contains__, near)
        return (value for value, _ in zip(inside, trials, strict=False))

    tied = {s: domain for s, domain in domains.items() if s in ties.tied(relations)}
    return ties.point_in(tied, relations, offer) is not None
