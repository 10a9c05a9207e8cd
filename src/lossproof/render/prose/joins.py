"""Where two pieces of a formula meet, and a derivative does not exist."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import NONZERO, Box, Undecided
from lossproof.algebra.limits import limit
from lossproof.document import ELL, Text
from lossproof.formula.pieces import KINKS
from lossproof.formula.reading import Formula
from lossproof.formula.signature import HIGHEST_ORDER
from lossproof.prove.search.shape import Shape
from lossproof.render.prose.wording import Parts, equal, listed, phrase, say


@dataclass(frozen=True)
class Jump:
    """At `point`, the derivative of `order` is the first whose two one-sided limits are unlike."""

    point: sp.Basic  # such as z = 1
    label: Parts  # " for y = 1", where labels are taken one by one
    order: int
    left: sp.Expr
    right: sp.Expr
    is_certain: bool  # that they differ, whatever the parameters

    @property
    def place(self) -> Parts:
        return [self.point, *self.label]


class Joins:
    """`jumps` are those found. `is_complete` says that the formula has no others."""

    def __init__(self, formula: Formula) -> None:
        self.score, self.jumps, self.is_complete = formula.score, list[Jump](), True
        self._labels = len(formula.label_values)
        if not any(kink.has(formula.score) for kink in formula.expr.atoms(*KINKS)):
            return
        box = Box.around(formula)
        for given in [{formula.label: y} for y in formula.label_values] or [{}]:
            try:
                self.jumps += _jumps(
                    Shape(symbolic.substitute(formula.expr, given, box), box), given
                )
            except Undecided:
                self.is_complete = False

    def is_smooth(self, order: int) -> bool:
        """Whether the derivative of `order` is shown to exist where the pieces meet."""
        return self.is_complete and all(jump.order > order for jump in self.jumps)

    def explained(self, order: int) -> Iterator[Text]:
        """Why the derivative of `order` fails to exist, at each place where it does."""
        name = self._name(order)
        for jump in (jump for jump in self.jumps if max(jump.order, 1) == order):
            sides = phrase("{} from the left and to {} from the right", jump.left, jump.right)
            so = "does not exist there" if jump.is_certain else "exists there only if they agree"
            template = f"At {{}}, {{}} tends to {{}}, so {{}} {so}."
            yield say(template, jump.place, self._name(jump.order), sides, name)
        if earlier := [jump for jump in self.jumps if max(jump.order, 1) < order]:
            template = "Where there is no {}, at {}, there is no {} either."
            yield say(template, self._name(order - 1), self._places(earlier), name)
        if not self.is_complete:
            yield say("Whether {} exists where two pieces meet was not established.", name)

    def summary(self) -> Iterator[Text]:
        for order in range(1, HIGHEST_ORDER + 1):
            if found := [jump for jump in self.jumps if max(jump.order, 1) == order]:
                names = listed(([self._name(n)] for n in range(order, HIGHEST_ORDER + 1)), "or")
                lead = "There" if all(jump.is_certain for jump in found) else "In general there"
                yield say("{} is no {} at {}.", lead, names, self._places(found))

    def _places(self, jumps: list[Jump]) -> Parts:
        """A point that every label has is named once."""
        points = [jump.point for jump in jumps]
        places = ((j.point,) if points.count(j.point) == self._labels else j.place for j in jumps)
        return listed(map(list, dict.fromkeys(map(tuple, places))), "or")

    def _name(self, order: int) -> sp.Expr:
        return ELL(self.score).diff(self.score, order)


def _jumps(shape: Shape, given: dict[sp.Symbol, sp.Rational]) -> Iterator[Jump]:
    box, z, orders = shape.box, shape.box.score, set()
    if not shape.pieces:
        raise Undecided
    for below, above in itertools.pairwise(shape.pieces):
        sides = {-1: below.expr, 1: above.expr}
        for order in range(HIGHEST_ORDER + 1):
            left, right = (_plain(limit(x, z, below.high, s, box), box) for s, x in sides.items())
            infinite = bool(left.is_infinite or right.is_infinite)
            if infinite or not normal.same(left, right, box):
                label = [part for y, value in given.items() for part in (" for ", equal(y, value))]
                certain = infinite or normal.evident(left - right, box) <= NONZERO
                yield Jump(equal(z, below.high), label, order, left, right, certain)
                orders.add(order)
                break
            sides = {side: symbolic.derivative(x, z) for side, x in sides.items()}
    if 0 not in orders and not shape.is_continuous:  # a single score has a value of its own
        raise Undecided


def _plain(value: sp.Expr, box: Box) -> sp.Expr:
    with contextlib.suppress(Undecided):
        return value if value.is_infinite else normal.factor(value, box)
    return value
