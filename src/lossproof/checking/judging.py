"""Proves a claim on each cell of the domain, or finds a point that refutes it."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import sympy as sp
from flint import arb

from lossproof.algebra import local, ranges, sampling
from lossproof.algebra.box import Box, Undecided, exact, fraction
from lossproof.algebra.cells import Cell, explore, number_ball
from lossproof.algebra.symbolic import Undefined
from lossproof.calculus.identities import along
from lossproof.calculus.rules import Rules
from lossproof.calculus.steps import Entry
from lossproof.calculus.witness import POINTS, Points, close
from lossproof.checking.answers import by_pieces, show
from lossproof.checking.claims import Claim
from lossproof.checking.findings import Counterexample
from lossproof.errors import LossproofError
from lossproof.formula.reading import Formula

Place = dict[sp.Symbol, sp.Expr]

_BUDGET = 50_000  # a few seconds' work, and a hundred times what Huber's loss takes
_SIMPLE_POINTS, _GENERIC_POINTS = 6, 4  # tried in a cell; a slip may vanish at the simple ones
_MOST_TRIED = 200  # points in all, before the answer is "unknown"
_PLAINEST = 12  # counterexamples among which one is sought whose gap shows at a glance
_DIGITS = 15  # shown of each value, which is all that a float holds
_GLARING = 1e-6  # a smaller gap is hard to see in those digits, and is given too


@dataclass(frozen=True)
class Values:
    """Of the claim and of the truth on one cell. None where there is no such value."""

    yours: sp.Expr | None
    right: sp.Expr | None
    is_equal: bool = False

    @property
    def is_settled(self) -> bool:
        return self.is_equal or self.right is None


class Judgement:
    """One claim, compared with an entry of the derivatives wherever that exists on `box`."""

    def __init__(self, claim: Claim, formula: Formula, entry: Entry, box: Box) -> None:
        self.claim, self.formula, self.entry, self.box = claim, formula, entry, box
        self._inside = sp.And(*(local.conditions(along(box, z)) for z in formula.scores))
        self._slopes = {z: by_pieces(formula.expr, (z,)) for z in entry if len({*entry}) > 1}
        self.cells = dict(explore(self._compare, [Cell.whole(box)], _BUDGET))
        self.doubtful = [
            c for c, values in self.cells.items() if not (values and values.is_settled)
        ]
        self.equal = [cell for cell, values in self.cells.items() if values and values.is_equal]
        if not self.doubtful and not self.equal:
            raise LossproofError("The formula has no finite value anywhere in its domain.")

    def is_proved(self) -> bool:
        """The second witness is central differences, which share no rule with the proof."""
        right = functools.reduce(lambda f, z: Rules(z).pending(f), self.entry, self.formula.expr)
        inside = (p for p in Points(self.box) if all(p(x).is_finite() for x in self.formula.gaps))
        seen = (close(p(self.claim.expr), p(right)) for p in itertools.islice(inside, POINTS))
        return not self.doubtful and False not in seen

    @functools.cached_property
    def counterexample(self) -> Counterexample | None:
        """The simplest that is found, and one with a plain gap if there is one."""
        places = (place for cell in self.doubtful for place in self.places(cell))
        unique = {tuple(place.values()): place for place in places}
        tried = sorted(unique.values(), key=_complexity)[:_MOST_TRIED]
        first = None
        for found in itertools.islice(filter(None, map(self.refutation, tried)), _PLAINEST):
            if "gap" not in found.texts:
                return found
            first = first or found
        return first

    def places(self, cell: Cell) -> Iterator[Place]:
        """Exact points of `cell`, in the formula's own symbols."""
        generic = (sampling.generic_point(cell.box, n) for n in range(_GENERIC_POINTS))
        simple = (point for point in _simple_points(cell) if _keeps(cell.facts, point))
        for point in itertools.chain(simple, generic):
            values = {x: exact(value) for x, value in point.items()}
            place = {x: where.xreplace(values) for x, where in cell.place.items()}
            if all(self._allows(x, value) for x, value in place.items()):
                yield place

    def _allows(self, x: sp.Symbol, value: sp.Expr) -> bool:
        """A cell keeps within the ends of each domain, but may forget that numbers are whole."""
        domain = self.box[x]
        return fraction(value) in domain if value.is_Rational else not domain.is_whole

    def _compare(self, cell: Cell) -> Values:
        cell = _moving(cell, (*self.entry, self.box.score)[0])
        at = local.At(cell)
        try:
            if not at.holds(self._inside):
                return Values(None, None)
            for gap in self.formula.gaps:
                at(gap)
            right = self._right(cell)
        except Undefined:
            return Values(None, None)
        try:
            *_, yours = map(at, (*self.claim.gaps, self.claim.expr))
        except Undefined:
            return Values(None, right)
        return Values(yours, right, cell.same(yours, right))

    def _right(self, cell: Cell) -> sp.Expr:
        """A mixed derivative exists where it does in both orders, and they agree."""
        if not self._slopes:
            return local.slope(self.formula.expr, len(self.entry), cell, self._inside)
        found = []
        for first, second in (self.entry, self.entry[::-1]):
            slope = local.slope(self.formula.expr, 1, _moving(cell, first), self._inside)
            try:
                is_a_piece = cell.same(slope, local.At(cell)(self._slopes[first]))
            except Undefined:
                is_a_piece = False
            if not is_a_piece:
                raise Undecided
            found.append(local.slope(self._slopes[first], 1, _moving(cell, second), self._inside))
        if not cell.same(*found) and cell.sign(found[0] - found[1]):
            raise Undefined
        return found[0]

    def refutation(self, place: Place) -> Counterexample | None:
        (_, values), *others = explore(self._compare, [Cell.point(place, self.box)], _BUDGET)
        if others or values is None or values.right is None or values.is_equal:
            return None
        at = ", ".join(f"{x} = {show(value)}" for x, value in place.items())
        try:
            right, yours = number_ball(values.right), arb.nan()
            texts = {"at": at, "yours": "no value", "right": _rounded(right)}
            if values.yours is not None:
                yours, gap = number_ball(values.yours), number_ball(values.yours - values.right)
                if gap.is_zero():
                    return None
                texts["yours"] = _rounded(yours)
                texts |= {} if abs(gap) > _GLARING * (1 + abs(right)) else {"gap": _rounded(gap)}
        except Undecided:
            return None
        point = {x.name: value for x, value in place.items()}
        inputs = {name: float(ranges.evaluate(value, {})) for name, value in point.items()}
        return Counterexample(inputs, float(yours), float(right), point, texts)


def _moving(cell: Cell, score: sp.Symbol) -> Cell:
    """The same points, with derivatives taken in `score`."""
    return replace(cell, box=along(cell.box, score))


def _keeps(facts: Iterable[tuple[sp.Expr, int]], point: sampling.Values) -> bool:
    signs = ((ranges.sign_of(ranges.evaluate(x, point)), sign) for x, sign in facts)
    return all(found in (sign, None) for found, sign in signs)


def _simple_points(cell: Cell) -> Iterator[sampling.Values]:
    """The first few values of the symbols, each changed alone. Facts may hold only far out."""
    count = None if cell.facts else _SIMPLE_POINTS
    choices = {x: sampling.values_in(domain)[:count] for x, domain in cell.box.items()}
    for start in (0, 1):
        usual = {x: values[start % len(values)] for x, values in choices.items()}
        yield usual
        yield from (usual | {x: value} for x, values in choices.items() for value in values)


def _complexity(place: Place) -> tuple[float, ...]:
    sizes = [abs(x.p) + x.q if x.is_Rational else math.inf for x in place.values()]
    return sum(map(math.log, sizes)), sum(bool(x.is_negative) for x in place.values())


def _rounded(ball: arb) -> str:
    digits, e, exponent = ball.str(_DIGITS, radius=False).partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + e + exponent
