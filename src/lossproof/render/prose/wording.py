"""Notation and small phrases for the sections that print proofs."""

import itertools
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import TypeAlias

import sympy as sp
from flint import arb
from sympy.printing.printer import Printer

from lossproof.algebra.box import (
    NEGATIVE,
    NONNEGATIVE,
    NONPOSITIVE,
    POSITIVE,
    RELATIONS,
    Signs,
    exact,
    is_finite,
)
from lossproof.calculus.lettering import Namer, spelled
from lossproof.document import Block, Chain, Section, Step, Text
from lossproof.formula.domain import Bound, Domain
from lossproof.formula.reading import Formula
from lossproof.render.unicode_math import unicode_math

Parts = list[str | sp.Basic]
Item: TypeAlias = str | sp.Basic | Parts

_MAX_MATRIX = 76  # letters in a row of a matrix that leaves room for its name on a line
DIRECTIONS = {
    POSITIVE: "strictly increasing",
    NONNEGATIVE: "non-decreasing",
    NEGATIVE: "strictly decreasing",
    NONPOSITIVE: "non-increasing",
}


def label_settings(formula: Formula) -> list[dict[sp.Symbol, sp.Rational]]:
    """Each choice of values for the labels that have finitely many."""
    values = {y: formula.domains[y].values for y in formula.labels if formula.domains[y].values}
    choices = itertools.product(*values.values())
    return [dict(zip(values, map(sp.Rational, choice), strict=True)) for choice in choices]


def predicted(formula: Formula) -> sp.Symbol:
    """The prediction's name: ŷ, unless that is the user's for something of their own."""
    hat, fresh = f"{formula.label}_hat", Namer(formula)
    is_taken = any(name.replace("_", "") == hat.replace("_", "") for name in fresh.taken)
    return fresh(*(["q", "r", "P"] if is_taken or "_" in formula.label.name else [hat]))


def titled(title: str, blocks: Iterable[Block]) -> list[Section]:
    """A section, unless it would be empty."""
    return [Section(title, found)] if (found := tuple(blocks)) else []


def phrase(template: str, *items: Item) -> Parts:
    """`template` with an item in place of each {}."""
    first, *rest = template.split("{}")
    parts: Parts = [first]
    for item, words in zip(items, rest, strict=True):
        parts += [*(item if isinstance(item, list) else [item]), words]
    return [part for part in parts if part != ""]


def say(template: str, *items: Item) -> Text:
    return Text(*phrase(template, *items))


def paragraph(sentences: Parts) -> list[Text]:
    """Of sentences that each follow a space, if there are any."""
    return [Text(str(sentences[0]).lstrip(), *sentences[1:])] if sentences else []


def conclusion(why: str, signs: Signs) -> Step:
    return Step(why, sp.S.Zero, RELATIONS[signs].replace("==", "="))


def display(name: sp.Basic, *values: sp.Basic, note: str = "") -> Chain:
    return Chain(name, tuple(Step(note, value) for value in values))


def fits(matrix: sp.MatrixBase) -> bool:
    """Whether it can be displayed whole."""
    width = sum(max(len(unicode_math(x)) + 3 for x in column) for column in matrix.T.tolist())
    return width <= _MAX_MATRIX and not matrix.has(sp.Piecewise)


def number(x: Bound) -> sp.Expr:
    """A fraction if it is simple, else a decimal if that is exact."""
    if not is_finite(x):
        return exact(x)
    top, bottom = x.as_integer_ratio()
    scale = 10 ** bottom.bit_length()
    if scale % bottom or (bottom < 10 and abs(top) < 10**9):
        return exact(x)
    digits = len(str(abs(top) * scale // bottom).rstrip("0"))
    return sp.Float(exact(x), max(digits, 15)) if digits < 40 else exact(x)


def decimal(value: arb) -> str:
    return str(value.str(4, radius=False)).replace("-", "−")


def towards(z: sp.Symbol, end: sp.Expr) -> str:
    return f"{spelled(z)} → " + str(end).replace("oo", "∞").replace("-", "−")


def relation(left: sp.Expr, operator: str, right: sp.Expr | int) -> sp.Basic:
    return sp.Rel(left, right, operator, evaluate=False)


def equal(left: sp.Expr, right: sp.Expr | int) -> sp.Basic:
    return relation(left, "==", right)


def signed(expr: sp.Expr, signs: Signs) -> sp.Basic:
    return relation(expr, RELATIONS[signs], 0)


def limit_of(expr: sp.Expr, x: sp.Symbol, end: sp.Expr, side: int) -> sp.Expr:
    return sp.Limit(expr, x, end, "+" if side > 0 else "-")


def between(
    x: sp.Expr, low: sp.Expr, high: sp.Expr, closed: tuple[bool, bool] = (False, False)
) -> Parts:
    left, right = ("<=" if end else "<" for end in closed)
    if low.is_infinite:
        return ["all ", x] if high.is_infinite else [relation(x, right, high)]
    if high.is_infinite:
        return [relation(x, left.replace("<", ">"), low)]
    return [relation(low, left, x), " ≤ " if closed[1] else " < ", high]


def interval(low: sp.Expr, high: sp.Expr, closed: tuple[bool, bool] = (False, False)) -> sp.Basic:
    """As given: SymPy's own constructor would try to compare the ends."""
    return sp.Basic.__new__(sp.Interval, low, high, *(sp.sympify(not end) for end in closed))


def within(x: sp.Expr, domain: Domain) -> Parts:
    """As inequalities, or as a few equations."""
    if domain.values[2:]:
        return [member(x, domain)]
    if domain.values:
        return listed((equal(x, number(value)) for value in domain.values), "or")
    ends = number(domain.low), number(domain.high), (domain.low_closed, domain.high_closed)
    span = [whole_numbers(x, domain)] if domain.is_whole else between(x, *ends)
    if not domain.holes:
        return span
    first, *rest = map(number, domain.holes)
    holes = [x, " ∉ ", Listed(first, *rest)] if rest else [relation(x, "!=", first)]
    return holes if span[0] == "all " else phrase("{} with {}", span, holes)


def member(x: sp.Expr, domain: Domain) -> sp.Basic:
    """As a member of a set, or with its one bound. Holes are passed over."""
    ends = number(domain.low), number(domain.high), (domain.low_closed, domain.high_closed)
    if ends[0].is_finite != ends[1].is_finite:
        return between(x, *ends)[0]
    span = interval(*ends) if ends[0].is_finite else sp.Reals
    values = Listed(*map(number, domain.values)) if domain.values else span
    return sp.Contains(x, values, evaluate=False)


def memberships(domains: Mapping[sp.Expr, Domain], relations: Iterable[sp.Rel]) -> Parts:
    found = ((within if d.holes or d.is_whole else member)(x, d) for x, d in domains.items())
    return listed([*found, *relations])


class Listed(sp.Set):
    """Prints its members in the order given, which a FiniteSet does not."""

    def _unicode(self, printer: Printer) -> str:
        return "{" + ", ".join(map(printer._print, self.args)) + "}"

    def _latex(self, printer: Printer) -> str:
        return r"\{" + ", ".join(map(printer._print, self.args)) + r"\}"


def whole_numbers(x: sp.Expr, domain: Domain) -> sp.Basic:
    members = (sp.Symbol("…") if isinstance(m, str) else number(m) for m in domain.members())
    return sp.Contains(x, Listed(*members), evaluate=False)


def conditions(domains: Mapping[sp.Symbol, Domain], relations: Iterable[sp.Rel] = ()) -> Parts:
    return listed([*(within(x, domain) for x, domain in domains.items()), *relations])


def setting(values: Mapping[sp.Symbol, Fraction]) -> Parts:
    return listed(equal(x, number(value)) for x, value in values.items())


def listed(items: Iterable[Item], word: str = "and") -> Parts:
    *first, last = list(items) or [""]
    template = ", ".join(["{}"] * len(first)) + f" {word} " * bool(first) + "{}"
    return phrase(template, *first, last)
