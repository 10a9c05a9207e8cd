"""What linear inequalities imply, by Fourier-Motzkin elimination."""

import functools
import itertools
from collections.abc import Iterable
from fractions import Fraction

import sympy as sp

_MOST_PAIRS = 400  # joined in one elimination. Past that, what they would imply is given up.

Terms = dict[sp.Expr, Fraction]  # each term's coefficient; the number is that of the term 1
Row = tuple[Terms, bool]  # a sum that is above 0, or at least 0 if it is not strict


def is_feasible(inequalities: Iterable[tuple[sp.Expr, bool]]) -> bool:
    """Each is a sum that is above 0, or at least 0 if it is not strict. Only False is certain.

    Every term that is not a rational number, such as z or y*exp(z), is an unknown of its own.
    """
    return implied([(coefficients(total), strict) for total, strict in inequalities]) is not None


def implied(rows: list[Row], kept: Iterable[sp.Expr] = ()) -> list[Row] | None:
    """What `rows` say of the terms `kept` alone, or None if they contradict each other."""
    for term in sp.ordered({term for terms, _ in rows for term in terms} - {sp.S.One, *kept}):
        rows = _tightest(rows)
        above = [row for row in rows if row[0].get(term, 0) > 0]
        below = [row for row in rows if row[0].get(term, 0) < 0]
        rows = [row for row in rows if not row[0].get(term)]
        if len(above) * len(below) <= _MOST_PAIRS:
            rows += [_without(term, a, b) for a, b in itertools.product(above, below)]
    left = []
    for terms, strict in _tightest(rows):
        if any(c and term != 1 for term, c in terms.items()):
            left.append(({term: c for term, c in terms.items() if c}, strict))
        elif (number := terms.get(sp.S.One, 0)) < 0 or (strict and not number):
            return None
    return left


@functools.lru_cache(maxsize=1024)
def coefficients(total: sp.Expr) -> Terms:
    return {term: Fraction(c.p, c.q) for term, c in total.as_coefficients_dict().items()}


def _tightest(rows: list[Row]) -> list[Row]:
    """Of rows that differ only in their number, such as z - 1 and z - 2, one says it all."""
    rows = sorted(rows, key=lambda row: (-row[0].get(sp.S.One, 0), row[1]))
    alike = (frozenset((t, c) for t, c in terms.items() if c and t != 1) for terms, _ in rows)
    return [*dict(zip(alike, rows, strict=True)).values()]


def _without(term: sp.Expr, first: Row, second: Row) -> Row:
    (a, a_strict), (b, b_strict) = first, second
    return {t: a.get(t, 0) / a[term] - b.get(t, 0) / b[term] for t in a | b}, a_strict or b_strict
