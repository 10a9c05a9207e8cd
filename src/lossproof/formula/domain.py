"""The values that a symbol may take, and the assumptions that declare them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from lossproof.errors import FormulaError

Bound = Fraction | float  # a float only where it is infinite
MAX_VALUES = 8


@dataclass(frozen=True)
class Domain:
    """An interval, or the finite set `values`, whose extremes are then `low` and `high`."""

    low: Bound = -math.inf
    high: Bound = math.inf
    low_closed: bool = False
    high_closed: bool = False
    values: tuple[Fraction, ...] = ()

    @classmethod
    def of(cls, values: Iterable[Fraction]) -> "Domain":
        ordered = tuple(sorted(set(values)))
        return cls(ordered[0], ordered[-1], True, True, ordered)

    def __contains__(self, x: Bound) -> bool:
        if self.values:
            return x in self.values
        above = x >= self.low if self.low_closed else x > self.low
        return above and (x <= self.high if self.high_closed else x < self.high)

    def intersect(self, other: "Domain") -> "Domain | None":
        if self.values or other.values:
            kept = [v for v in self.values or other.values if v in self and v in other]
            return Domain.of(kept) if kept else None
        low, high = max(self.low, other.low), min(self.high, other.high)
        low_closed, high_closed = (x in self and x in other for x in (low, high))
        if low < high:
            return Domain(low, high, low_closed, high_closed)
        return Domain.of([Fraction(low)]) if low == high and low_closed else None

    def float_limits(self) -> tuple[float, float]:
        """The least and the greatest float64 inside. A closed end is its nearest float."""
        low, high = float(self.low), float(self.high)
        return (
            low if self.low_closed else math.nextafter(low, math.inf),
            high if self.high_closed else math.nextafter(high, -math.inf),
        )

    def describe(self, name: str) -> str:
        """The assumption that declares this domain for `name`."""
        if self.values:
            return f"{name} in {{{', '.join(map(str, self.values))}}}"
        if self.high == math.inf and self.low != -math.inf:
            return f"{name} {'>=' if self.low_closed else '>'} {self.low}"
        if self.low == -math.inf and self.high != math.inf:
            return f"{name} {'<=' if self.high_closed else '<'} {self.high}"
        left, right = "[" if self.low_closed else "(", "]" if self.high_closed else ")"
        return f"{name} in {left}{self.low}, {self.high}{right}"


REALS = Domain()

_NAME = r"[^\W\d]\w*"
_DECIMAL = r"(?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:[eE][-+]?\d{1,3})?"
_NUMBER = rf"[-+]?(?:inf|oo|{_DECIMAL}|\d{{1,400}}/\d{{1,400}}|\d{{1,400}})"
_RELATION = r"<=|>=|<|>|==?"
_MIRROR = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "==": "="}


def read_domains(assumptions: Iterable[str]) -> dict[str, Domain]:
    """Each named symbol's domain. Several assumptions about one symbol all hold."""
    domains: dict[str, Domain] = {}
    for text in assumptions:
        name, parts = _read(text)
        for part in parts:
            domain = domains.get(name, REALS).intersect(part)
            if domain is None:
                raise FormulaError(f"No value of {name} is left by the assumption {text!r}.")
            domains[name] = domain
    return domains


def _read(text: str) -> tuple[str, list[Domain]]:
    spelled = text.translate(
        str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "∈": " in ", "∞": "inf"})
    )
    bare = "".join(re.sub(r"\bin\b", "∈", spelled).split())
    if found := re.fullmatch(rf"({_NAME})∈\{{({_NUMBER}(?:,{_NUMBER})*)\}}", bare):
        values = [_number(v) for v in found[2].split(",")]
        if len(values) > MAX_VALUES or not all(map(math.isfinite, values)):
            raise FormulaError(f"A set holds at most {MAX_VALUES} finite numbers: {text!r}.")
        return found[1], [Domain.of(Fraction(v) for v in values)]
    if found := re.fullmatch(rf"({_NAME})∈([\[(])({_NUMBER}),({_NUMBER})([\])])", bare):
        name, left, low, high, right = found.groups()
        return name, [
            _side(">=" if left == "[" else ">", low),
            _side("<=" if right == "]" else "<", high),
        ]
    chain = rf"(?:({_NUMBER})({_RELATION}))?({_NAME})(?:({_RELATION})({_NUMBER}))?"
    if (found := re.fullmatch(chain, bare)) and (found[1] or found[5]):
        before = [_side(_MIRROR[found[2]], found[1])] if found[1] else []
        return found[3], before + ([_side(found[4], found[5])] if found[5] else [])
    raise FormulaError(
        f"Cannot read the assumption {text[:80]!r}. Compare one symbol with numbers, as in "
        "'y in {0, 1}', 'y in [0, 1]', 'y >= 0' or '0 < tau < 1'."
    )


def _side(relation: str, number: str) -> Domain:
    bound = _number(number)
    closed = "=" in relation and math.isfinite(bound)
    if relation[0] == ">":
        return Domain(low=bound, low_closed=closed)
    if relation[0] == "<":
        return Domain(high=bound, high_closed=closed)
    return Domain(bound, bound, closed, closed)


def _number(text: str) -> Bound:
    if text.endswith(("inf", "oo")):
        return -math.inf if text[0] == "-" else math.inf
    try:
        float(number := Fraction(text))
    except (ZeroDivisionError, OverflowError):
        raise FormulaError(f"{text} is not a number that float64 can hold.") from None
    return number
