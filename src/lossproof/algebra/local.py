"""A formula on one cell: the smooth expression that it equals there, and its true derivatives.

Each raises `Undefined` where there is no value, so what is returned is smooth on the whole cell.
"""

import functools
from collections.abc import Mapping

import sympy as sp
from sympy.logic.boolalg import BooleanFunction

from lossproof.algebra import limits, symbolic
from lossproof.algebra.box import ANY, SIGNS, Box, Undecided, exact, is_finite
from lossproof.algebra.cells import Cell
from lossproof.algebra.symbolic import Undefined
from lossproof.formula.domain import REALS
from lossproof.formula.functions import FUNCTIONS, OF_POSITIVES, PARTIAL, opened
from lossproof.formula.pieces import substitute
from lossproof.formula.signature import HIGHEST_ORDER

_FREE = sp.Dummy("z", real=True)  # the score, while it moves and all else stays in the cell
_FLATTEST = 8  # the highest order of a zero whose sign on each side is looked for


class At:
    """Evaluates on `cell`. `place` gives the symbols that are not yet in its coordinates."""

    def __init__(self, cell: Cell, place: Mapping[sp.Symbol, sp.Expr] | None = None) -> None:
        self.cell, self.box = cell, cell.box.where(_FREE, REALS)
        self._place = cell.place if place is None else place
        self._value = functools.cache(self._work_out)
        self._logs_of_zero: set[sp.Dummy] = set()

    def __call__(self, expr: sp.Expr) -> sp.Expr:
        return self._real(self._value(expr))

    def sign(self, expr: sp.Expr) -> int:
        return self.cell.sign(self._real(expr))

    def holds(self, condition: sp.Basic) -> bool:
        if condition.is_Relational:
            return self.sign(self(condition.lhs) - self(condition.rhs)) in SIGNS[condition.rel_op]
        if isinstance(condition, sp.And | sp.Or):
            return (all if isinstance(condition, sp.And) else any)(map(self.holds, condition.args))
        if isinstance(condition, BooleanFunction):
            return bool(condition.func(*map(self.holds, condition.args)))
        return bool(condition)

    def _real(self, expr: sp.Expr) -> sp.Expr:
        if self._logs_of_zero and expr.has(*self._logs_of_zero):
            raise Undefined
        return expr

    def _work_out(self, expr: sp.Expr) -> sp.Expr:
        if expr.is_Symbol or expr.is_Rational or expr.is_NumberSymbol:
            return self._place.get(expr, expr)
        if expr.is_Add or expr.is_Mul:
            return expr.func(*map(self._value, expr.args))
        if isinstance(expr, sp.Piecewise):
            for value, condition in expr.args:
                if self.holds(condition):
                    return self._value(value)
            raise Undefined
        if isinstance(expr, PARTIAL):
            return self._value(opened(expr.func, *expr.args))
        if expr.is_Atom:  # nan, an infinity or i
            raise Undefined
        return self._applied(expr, *map(self, expr.args))

    def _applied(self, expr: sp.Expr, first: sp.Expr, *rest: sp.Expr) -> sp.Expr:
        if isinstance(expr, sp.Max | sp.Min):
            side = 1 if isinstance(expr, sp.Max) else -1
            return functools.reduce(lambda a, b: b if self.sign(b - a) == side else a, rest, first)
        if isinstance(expr, sp.Abs | sp.sign):
            return self.sign(first) * (first if isinstance(expr, sp.Abs) else sp.S.One)
        if expr.is_Pow:
            return self._power(first, rest[0])
        if isinstance(expr, sp.exp):
            return symbolic.power(sp.E, first, self.box)
        if isinstance(expr, sp.log) and self.sign(first) <= 0:
            return self._log_of_zero(expr)
        if isinstance(expr, OF_POSITIVES) and self.sign(first) <= 0:
            raise Undefined
        if expr.func not in FUNCTIONS:
            raise Undecided
        return symbolic.call(expr.func, [first])

    def _log_of_zero(self, log: sp.Expr) -> sp.Expr:
        """In a label or a parameter 0 log 0 is 0, as in textbooks. So this may yet cancel."""
        moving = {self.box.score: sp.Dummy(), _FREE: _FREE}
        if sp.expand_mul(substitute(log.args[0], {**self._place, **moving})) != 0:
            raise Undefined
        self._logs_of_zero.add(mark := sp.Dummy())
        return mark

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        if exponent.is_Integer and exponent >= 0:
            return symbolic.power(base, exponent, self.box)
        if not (side := self.sign(base)):
            if (rises := self.sign(exponent)) < 0:
                raise Undefined
            return sp.Integer(1 - rises)
        if side < 0 and not exponent.is_Integer:
            if exponent.has(_FREE) or not self.cell.is_whole(exponent):
                raise Undefined
            return (-1) ** exponent * self._power(-base, exponent)
        result = symbolic.power(base, exponent, self.box)
        return result.replace(sp.Abs, lambda u: self.sign(u) * u) if result.has(sp.Abs) else result


class Beside(At):
    """Evaluates for scores just to one `side` of the cell, as a function of the score."""

    def __init__(self, cell: Cell, side: int) -> None:
        super().__init__(cell, {**cell.place, cell.box.score: _FREE})
        self._side, self._score = side, cell.place[cell.box.score]
        self._on_the_cell = At(cell, {_FREE: self._score})
        self.is_at_a_border = False  # whether any sign so far may change on the way to the cell

    def sign(self, expr: sp.Expr) -> int:
        """What tends to 0 has the sign that its slope gives it."""
        question = sp.Tuple(expr, self._side)
        for order in range(_FLATTEST):
            if not expr.has(_FREE):
                return self._side**order * super().sign(expr)
            if order > HIGHEST_ORDER and self.cell.has_an_equation:
                return self.cell.choice(question, ANY)  # supposing further zeros would never end
            if (end := self.limit(self._real(expr))).is_infinite:
                return self._side**order * (1 if end > 0 else -1)
            if sign := self.cell.sign(end):
                return self._side**order * sign
            self.is_at_a_border = True
            expr = symbolic.derivative(expr, _FREE)
        raise Undecided

    def limit(self, expr: sp.Expr) -> sp.Expr:
        """Of one of its results, as the score tends to the cell."""
        try:
            value = self._on_the_cell(expr)
            if not (self.is_at_a_border and any(p.exp.has(_FREE) for p in expr.atoms(sp.Pow))):
                return value  # whereas 0^0 is 1, but is no limit
        except Undefined:
            pass
        try:
            return limits.limit(expr, _FREE, self._score, self._side, self.box)
        except Undefined:
            raise Undecided from None

    def _work_out(self, expr: sp.Expr) -> sp.Expr:
        if not isinstance(expr, sp.Derivative):
            return super()._work_out(expr)
        if {*expr.variables} != {self.box.score}:
            raise Undecided
        return _derivative(self(expr.expr), expr.derivative_count)


def _derivative(expr: sp.Expr, order: int) -> sp.Expr:
    return _derivative(symbolic.derivative(expr, _FREE), order - 1) if order else expr


def conditions(box: Box) -> sp.Basic:
    """What a cell of `box` may not know of itself: its relations, holes and the score's ends."""
    score, domain = box.score, box.score_domain
    found = [*box.relations]
    found += [sp.Ne(x, exact(hole)) for x, d in box.items() for hole in d.holes]
    for end, relation in ((domain.low, ">="), (domain.high, "<=")):
        found += [sp.Rel(score, exact(end), relation)] if is_finite(end) else []
    return sp.And(*found)


def slope(expr: sp.Expr, order: int, cell: Cell, inside: sp.Basic) -> sp.Expr:
    """The derivative of `order` in the score, among the scores for which `inside` holds.

    By the mean value theorem, a continuous function has a derivative where those of its two sides
    tend to one number, and has none where they tend to different ones.
    """
    value = At(cell)(expr)
    if not order:
        return value
    sides = []
    for side in (1, -1):
        if (beside := Beside(cell, side)).holds(inside):
            sides.append((beside, beside(expr)))
        if not beside.is_at_a_border:
            return beside.limit(_derivative(sides[0][1], order))
    for n in range(order + 1):
        ends = [beside.limit(_derivative(piece, n)) for beside, piece in sides]
        if not ends or any(end.is_infinite for end in ends):
            raise Undefined
        value = ends[0] if n else value
        if not all(cell.same(end, value) or not cell.sign(end - value) for end in ends):
            raise Undefined
    return value
