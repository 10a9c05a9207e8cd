"""Rows of a few classes, at which each step is checked in ball arithmetic."""

import math
from collections.abc import Iterator, Mapping

import sympy as sp
from flint import arb

from lossproof.algebra.box import Box
from lossproof.algebra.sampling import generic_point
from lossproof.calculus.classes.notation import Indicator, Notation
from lossproof.calculus.witness import Point, Points, as_balls
from lossproof.formula.vectors import K, total

_COUNTS = range(3, 13)  # of classes: the first that the formula allows is taken
_ORDINARY = 16  # generic points of ordinary size, from which the classes take theirs
# A line's own class, then j, k and the true class. They coincide in each way that matters.
_PLACES = "0000", "0012", "1001", "1010", "2011", "0112", "1021", "0100"


class _Class(Point):
    """One class of a row."""

    def __init__(self, values: Mapping[sp.Symbol, arb], row: list["_Class"], n: Notation) -> None:
        super().__init__(values, n.names)
        self._row, self._notation = row, n
        row.append(self)

    def moved(self, changes: Mapping[sp.Symbol, arb]) -> Point:
        """One class's score moves, and every class sees it."""
        ((entry, value),), n, row = changes.items(), self._notation, list[_Class]()
        unit = n.units[n.entries[entry][1]]
        for one in self._row:
            _Class({**one.values, n.z: value} if one.values[unit] == 1 else one.values, row, n)
        return row[self._row.index(self)]

    def _work_out(self, expr: sp.Expr) -> arb:
        if isinstance(expr, total):
            return sum((one._ball(expr.args[0]) for one in self._row), arb(0))
        if isinstance(expr, Indicator):
            return self._ball(sp.Piecewise((1, expr.args[0]), (0, True), evaluate=False))
        if expr.is_Mul:  # 0 log 0 is 0
            factors = list(map(self._ball, expr.args))
            return arb(0) if any(x.is_zero() for x in factors) else math.prod(factors, start=arb(1))
        return super()._work_out(expr)


class Rows(Points):
    """To a layout, all that moves with the scores counts as a score."""

    def __init__(self, box: Box, notation: Notation) -> None:
        super().__init__(box)
        self._notation = notation
        count = next((n for n in _COUNTS if n in box[K]), _COUNTS[0])
        self._pool = [self._row(start, count) for start in range(_ORDINARY)]

    @property
    def scores(self) -> tuple[sp.Symbol, ...]:
        return tuple(self._notation.moving)

    @property
    def labels(self) -> tuple[sp.Symbol, ...]:
        n = self._notation
        return n.y, *(s for s, (vector, _) in n.entries.items() if vector == n.y)

    def __iter__(self) -> Iterator[Point]:
        return iter(self._pool)

    def _row(self, start: int, count: int) -> Point:
        n, row = self._notation, list[_Class]()
        own, *places = map(int, _PLACES[start % len(_PLACES)])
        drawn = [
            as_balls(generic_point(self.box, (start + 3 * i) % _ORDINARY)) for i in range(count)
        ]
        for place, values in enumerate(drawn):
            entries = {s: values[s] for s in (n.z, n.y) if s in values}
            units = {
                u: arb(int(place == at)) for u, at in zip(n.units.values(), places, strict=False)
            }
            _Class(drawn[0] | entries | units | {K: arb(count)}, row, n)
        return row[own]
