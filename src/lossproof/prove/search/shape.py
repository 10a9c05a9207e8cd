"""What can be established about a function of z: values, limits, direction, bounds and symmetry."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import (
    NONNEGATIVE,
    NONZERO,
    POSITIVE,
    Box,
    Signs,
    Undecided,
    cut,
    exact,
    is_finite,
)
from lossproof.algebra.limits import limit, value_at
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.pieces import KINKS
from lossproof.formula.reading import Formula
from lossproof.prove import checker, composition
from lossproof.prove.evidence import Piece, Sign
from lossproof.prove.partition import Chart
from lossproof.prove.search import rewrites, roots
from lossproof.prove.search.certify import Aim, Certifier
from lossproof.prove.search.goals import Goal, OutOfSteps
from lossproof.prove.search.signs import Search

STEPS = 300
DEPTHS = (1, 3)
MAX_CASES = 12
_HOLE = sp.Dummy(real=True)


def one_sign(expr: sp.Expr, box: Box) -> Sign:
    """A checked proof that `expr` keeps one sign: a strict one if that can be shown."""
    for depth, strict in itertools.product(DEPTHS, (True, False)):
        with contextlib.suppress(Undecided, OutOfSteps, checker.Rejected):
            proof = Search(STEPS).prove(Goal(expr, box, depth, strict))
            checker.check_sign(proof, expr, box)
            return proof
    raise Undecided


def link(formula: Formula) -> sp.Expr | None:
    """The non-linear function of z, without the label, through which alone the score enters."""
    if not formula.has_label:
        return formula.expr
    defined = formula.meanings
    for name in reversed(defined):
        rest = formula.written.xreplace(defined | {name: _HOLE})
        if _is_link(defined[name], formula) and not rest.has(formula.score):
            return defined[name]
    parts = (p for p in sp.preorder_traversal(formula.expr) if _is_link(p, formula))
    alone = (p for p in parts if not formula.expr.xreplace({p: _HOLE}).has(formula.score))
    return next(alone, None)


def _is_link(part: sp.Basic, formula: Formula) -> bool:
    z = formula.score
    if not isinstance(part, sp.Expr) or not part.has(z) or part.has(formula.label):
        return False
    return not part.is_polynomial(z) or symbolic.derivative(part, z).has(z)


@dataclass(frozen=True)
class Barrier:
    value: sp.Expr
    strict: bool
    proof: Sign | None = None  # None where it follows from monotonicity or interval arithmetic


class Shape:
    """Each property is None where it is not established for the whole box."""

    def __init__(self, expr: sp.Expr, box: Box) -> None:
        self.expr, self.box, self._z = expr, box, box.score
        self.ends = exact(box.score_domain.low), exact(box.score_domain.high)

    @cached_property
    def pieces(self) -> list[Piece]:
        certifier = Certifier(STEPS, Aim.CONTINUOUS)
        certifier.depth = DEPTHS[0]
        with contextlib.suppress(Undecided, OutOfSteps):
            return certifier.pieces(self.expr, self.box)
        return []

    def at(self, z: sp.Expr) -> sp.Expr | None:
        with contextlib.suppress(Undecided):
            value = symbolic.substitute(self.expr, {self._z: z}, self.box)
            if not any(symbolic.open_conditions(value, self.box)):
                return self._plain(value)
        return None

    def _plain(self, value: sp.Expr) -> sp.Expr:
        with contextlib.suppress(Undecided):
            opened = normal.unfold(value)
            return min(opened, normal.factor(opened, self.box), value, key=symbolic.size)
        return value

    @cached_property
    def limits(self) -> tuple[sp.Expr | None, sp.Expr | None]:
        """At the low end of z's domain, and at the high end."""
        return self._limit(0, 1), self._limit(-1, -1)

    def _limit(self, index: int, side: int) -> sp.Expr | None:
        with contextlib.suppress(Undecided):
            if self.pieces:
                found = limit(self.pieces[index].expr, self._z, self.ends[index], side, self.box)
                return found if found.is_infinite else self._plain(found)
        return None

    @cached_property
    def slopes(self) -> list[Sign]:
        """The sign of the slope on each piece, if these make the function monotone."""
        with contextlib.suppress(Undecided):
            found = list(map(self._slope, self.pieces))
            if not frozenset().union(*(p.signs for p in found)) >= NONZERO and self.is_continuous:
                return found
        return []

    def _slope(self, piece: Piece) -> Sign:
        chart = Chart(piece.low, piece.high, self.box)
        return one_sign(chart.of(symbolic.derivative(piece.expr, self._z)), chart.box)

    @cached_property
    def is_continuous(self) -> bool:
        return bool(self.pieces and Certifier(STEPS, Aim.CONTINUOUS).run(self.expr, self.box))

    @property
    def direction(self) -> Signs | None:
        """The signs that the slope takes, where the function is monotone."""
        return frozenset().union(*(proof.signs for proof in self.slopes)) or None

    def bound(self, side: int) -> Barrier | None:
        """From below (`side` 1) or from above (-1)."""
        z = self._z
        if signs := self.direction:
            index = 0 if (1 in signs) == (side > 0) else 1
            end = (self.box[z].low, self.box[z].high)[index]
            if (value := self.limits[index]) is not None:
                strict = 0 not in signs and end not in self.box[z]
                return None if value.is_infinite else Barrier(value, strict)
        for value in self._extremes:
            with contextlib.suppress(Undecided):
                proof = one_sign(side * (self.expr - value), self.box)
                if proof.signs <= NONNEGATIVE:
                    is_strict = proof.signs == POSITIVE
                    return Barrier(value, is_strict, proof if proof.premises else None)
        values = ranges.span(self.expr, self.box)
        end = values.low if side > 0 else values.high
        known = self.pieces and rewrites.is_short(end)
        return Barrier(exact(end), end not in values) if known else None

    @cached_property
    def _extremes(self) -> list[sp.Expr]:
        """Values that may be the least or the greatest."""
        with contextlib.suppress(Undecided):
            if self.pieces and not self.expr.has(*KINKS):
                turns = roots.zeros(symbolic.derivative(self.expr, self._z), self._z, self.box)
                values = (*self.limits, *map(self.at, (*turns[:2], sp.S.Zero)))
                return [v for v in dict.fromkeys(values) if v is not None and not v.is_infinite]
        return []

    def symmetry(self) -> tuple[int, sp.Expr] | None:
        """A sign s and a constant or multiple of z, r, with f(-z) = s f(z) + r."""
        z = self._z
        if self.box[z].low != -self.box[z].high or not self.is_continuous:
            return None
        pairs = list(zip(self.pieces, self.pieces[::-1], strict=True))
        if any(a.low != -b.high for a, b in pairs):
            return None
        for sign in (1, -1):
            with contextlib.suppress(Undecided):
                rests = {self._rest(a, b, sign) for a, b in pairs}
                if len(rests) == 1 and not ((rest := rests.pop()).has(z) and (rest / z).has(z)):
                    return sign, rest
        return None

    def _rest(self, piece: Piece, mirror: Piece, sign: int) -> sp.Expr:
        chart = Chart(piece.low, piece.high, self.box)
        gap = mirror.expr.xreplace({self._z: -self._z}) - sign * piece.expr
        return normal.factor(normal.unfold(gap), chart.box)

    def crossing(self, level: sp.Expr) -> sp.Expr | None:
        """A z at which the function is shown to equal `level`."""
        if self.expr.has(*KINKS):
            return sp.S.Zero if 0 in self.box[self._z] and self.at(sp.S.Zero) == level else None
        for z in (sp.S.Zero, *roots.zeros(self.expr - level, self._z, self.box)):
            with contextlib.suppress(Undecided):
                where, domain = ranges.span(z, self.box), self.box[self._z]
                inside = domain == REALS or (domain.low < where.low and where.high < domain.high)
                if inside and not any(symbolic.open_conditions(z, self.box)):
                    value = value_at(self.expr, self._z, z, self.box)
                    if normal.same(value, level, self.box):
                        return z
        return None


@dataclass(frozen=True)
class Tails:
    """The limits of the loss at both ends of z, with some symbols held to `domains`."""

    domains: dict[sp.Symbol, Domain]
    low: sp.Expr
    high: sp.Expr


def tails(expr: sp.Expr, box: Box) -> list[Tails] | None:
    """The tails in as few cases as will do, or None if some are not established."""
    with contextlib.suppress(Undecided):
        found = list(itertools.islice(_tails(expr, box, {}), MAX_CASES + 1))
        return None if found[MAX_CASES:] else found
    return None


def _tails(expr: sp.Expr, box: Box, case: dict[sp.Symbol, Domain]) -> Iterator[Tails]:
    y = box.label
    if y in case or y not in box or not box[y].values:
        low, high = Shape(expr, box).limits
        if low is not None and high is not None:
            yield Tails(case, low, high)
            return
    for x in (s for s in box if s != box.score and s not in case):
        domains = cut(box[x], filter(is_finite, (0, box[x].low, box[x].high)))
        if len(domains) > 1 or box[x].values:
            for domain in domains:
                if (part := composition.restrict(expr, x, domain, box)) is not None:
                    yield from _tails(part, box.where(x, domain), case | {x: domain})
            return
    raise Undecided
