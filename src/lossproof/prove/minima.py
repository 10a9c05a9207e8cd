"""Every local minimum and maximum of a cost in one weight, on small data, with rigorous bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from flint import arb

from lossproof.algebra.box import Box
from lossproof.algebra.ranges import ball, sign_of
from lossproof.errors import LossproofError
from lossproof.formula.pieces import KINKS
from lossproof.formula.reading import Formula
from lossproof.guard import exact_work, working_precision
from lossproof.oracle.balls import Tape
from lossproof.prove.pointwise import fix

PRECISION = 128
MAX_CELLS = 20_000
_HALVINGS = 70
_NARROWEST = Fraction(1, 2**60)
_SHARE = Fraction(63, 128)  # off centre, so that a cut seldom falls on a stationary point


@dataclass(frozen=True)
class Extremum:
    """The cost has exactly one stationary point in the ball `w`, and its value is in `cost`."""

    w: arb
    cost: arb
    curvature: arb

    @property
    def is_minimum(self) -> bool:
        return bool(self.curvature > 0)


@exact_work()
def extrema(
    formula: Formula,
    x: Sequence[float],
    y: Sequence[float],
    interval: tuple[float, float],
    parameters: Mapping[str, float] | None = None,
) -> list[Extremum]:
    """All stationary points in `interval` of the mean loss at the scores z = w x, in order of w."""
    cost = _Cost(formula, x, y, parameters or {})
    found: list[Extremum] = []
    pending = [(Fraction(interval[0]), Fraction(interval[1]))]
    with working_precision(PRECISION):
        for _ in range(MAX_CELLS):
            if not pending:
                return found
            low, high = pending.pop()
            if high - low < _NARROWEST * max(abs(low), _NARROWEST):
                break
            whole, middle = ball(low).union(ball(high)), low + (high - low) * _SHARE
            _, slope, curvature = cost.at(whole)
            centred = cost.at(ball(middle))[1] + curvature * (whole - ball(middle))
            if sign_of(slope) or sign_of(centred):
                continue
            left, right = (sign_of(cost.at(ball(end))[1]) for end in (low, high))
            if not (sign_of(curvature) and left and right):
                pending += [(middle, high), (low, middle)]
            elif left != right:
                found.append(cost.narrow(low, high, left))
    raise LossproofError("The stationary points cannot be told apart. Try a shorter interval.")


class _Cost:
    def __init__(
        self,
        formula: Formula,
        x: Sequence[float],
        y: Sequence[float],
        parameters: Mapping[str, float],
    ) -> None:
        if formula.scores[1:] or formula.labels[1:]:
            raise LossproofError("Minima are enclosed only for a loss of one score and one label.")
        z = self.score = formula.score
        box, tape, self.rows = Box.around(formula), Tape(), []
        for feature, label in zip(x, y, strict=True):
            given = {formula.label.name: label, **parameters}
            known = (s for s in box if s != z and math.isfinite(given.get(s.name, math.nan)))
            values = {s: Fraction(given[s.name]) for s in known}
            if len(values) < len(box) - 1 or not box.holds(values):
                raise LossproofError("Each label and parameter needs a value in its domain.")
            loss = fix(formula.expr, values, box)
            if loss.has(*KINKS):
                raise LossproofError("Minima are enclosed only for a loss without kinks.")
            value = tape.record(loss)
            slope = tape.slope(value, z)
            self.rows.append(
                (Fraction(feature), tape.program([value, slope, tape.slope(slope, z)]))
            )

    def at(self, w: arb) -> list[arb]:
        """The cost and its first two derivatives."""
        rows = [(ball(x), program({self.score.name: w * ball(x)})) for x, program in self.rows]
        if not all(balls[0].is_finite() for _, balls in rows):
            return [arb.nan()] * 3
        return [sum((x**n * balls[n] for x, balls in rows), arb()) / len(rows) for n in range(3)]

    def narrow(self, low: Fraction, high: Fraction, left: int) -> Extremum:
        for _ in range(_HALVINGS):
            middle = low + (high - low) * _SHARE
            if not (sign := sign_of(self.at(ball(middle))[1])):
                break
            low, high = (middle, high) if sign == left else (low, middle)
        w = ball(low).union(ball(high))
        cost, _, curvature = self.at(w)
        return Extremum(w, cost, curvature)
