"""What every check needs: identities, derivatives, limits and covers."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeVar

import sympy as sp
from flint import arb, ctx

from lossproof.algebra import normal, ranges
from lossproof.algebra.box import Box, is_finite
from lossproof.algebra.limits import limit
from lossproof.formula.domain import Domain
from lossproof.formula.pieces import KINKS
from lossproof.formula.vectors import OverClasses
from lossproof.guard import working_precision
from lossproof.oracle.balls import enclose

PRECISIONS = (320, 2048, 16384)
Found = TypeVar("Found")


class Rejected(Exception):
    """The evidence does not show what it claims."""


def require(condition: Found | None, what: str) -> Found:
    if not condition:
        raise Rejected(what)
    return condition


def _inside(domain: Domain, share: Fraction) -> Fraction:
    low = domain.low if is_finite(domain.low) else min(domain.high, 1) - 2
    high = domain.high if is_finite(domain.high) else max(low, -1) + 2
    return domain.values[-1] if domain.values else Fraction(low + (high - low) * share)


def inner_point(box: Box) -> dict[sp.Symbol, Fraction]:
    """It meets the box's relations if any point does, but need not be whole where the box is."""
    shares = {s: Fraction(11 + 2 * i, 17 + 2 * i) for i, s in enumerate(box)}
    point = box.of(sp.Tuple(*box)).point(lambda s, room: [_inside(room, shares[s])])
    return point or {s: _inside(box[s], share) for s, share in shares.items()}


def require_equal(a: sp.Expr, b: sp.Expr, box: Box) -> None:
    if a != b:
        require(normal.same(a, b, box), "two expressions are not shown to be equal")
        x, y = (ranges.evaluate(side, inner_point(box)) for side in (a, b))
        require(x.overlaps(y), "two expressions differ at a point")


def slope(expr: sp.Expr, x: sp.Symbol, order: int = 1) -> sp.Expr:
    require(not expr.has(*KINKS, OverClasses), "only smooth expressions are differentiated")
    return expr.diff(x, order, simplify=False)


def require_cover(domains: Sequence[Domain], whole: Domain) -> None:
    """A case changes only at an end, so try each mark, and between two a point and a whole one."""
    marks = {x for d in (whole, *domains) for x in (d.low, d.high, *d.values, *d.holes)}
    ends = sorted(Fraction(x) for x in marks | {0} if is_finite(x))
    pairs = list(itertools.pairwise([ends[0] - 2, *ends, ends[-1] + 2]))
    between = (x for a, b in pairs for x in ((a + b) / 2, Fraction(math.floor(a) + 1)))
    for x in (*ends, *between):
        require(x not in whole or any(x in d for d in domains), f"no case holds {x}")
    require(
        all(d.is_interval or d.values == (d.low,) for d in domains),
        "a case is neither a point nor an interval",
    )


def finite_limit(expr: sp.Expr, x: sp.Symbol, end: sp.Expr, side: int, box: Box) -> sp.Expr:
    """A finite limit, which values ever nearer to the end must not move away from."""
    found = limit(expr, x, end, side, box)
    require(not found.is_infinite, "a limit is not finite")
    point, errors = inner_point(box), []
    with working_precision(PRECISIONS[1]):
        balls = {s: ranges.ball(value) for s, value in point.items()}
        start = 0 if end.is_infinite else ranges.evaluate(end, point, ctx.prec)
        for n in (3, 8, 200):
            place = -side * arb(2) ** n if end.is_infinite else start + side * arb(2) ** -n
            errors.append(abs(enclose(expr - found, balls | {x: place}, ctx.prec)))
        stalled = errors[2] > 2**-20 and errors[2] > errors[1] * (1 - 2**-20) > errors[0] / 4
    require(not stalled, "values do not approach a limit")
    return found
