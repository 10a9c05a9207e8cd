"""Where two pieces of a formula meet, and a derivative does not exist."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import NONZERO, Box, Undecided
from lossproof.algebra.limits import limit
from lossproof.calculus.kinks import bends_in
from lossproof.document import ELL, LOSS, Nabla, Text
from lossproof.formula.reading import Formula
from lossproof.formula.signature import HIGHEST_ORDER
from lossproof.prove.search.shape import Shape
from lossproof.render.prose.wording import Parts, equal, label_settings, listed, phrase, say


@dataclass(frozen=True)
class Jump:
    """At `point`, the derivative of `order` is the first whose two one-sided limits are unlike."""

    score: sp.Symbol  # along which it is seen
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
        self.scores, self.jumps = formula.scores, list[Jump]()
        labels = label_settings(formula)
        self._labels = len(labels) if labels[0] else 0
        unseen = bends_in(formula)
        self._has_vectors = formula.over_classes or bool(self.scores[1:])
        # A border that is crossed along one score needs no other.
        for z in () if formula.over_classes else self.scores:
            if any(bend.has(z) for bend in unseen) and self._along(formula.in_score(z), labels):
                unseen = [bend for bend in unseen if not bend.has(z)]
        self.is_complete = not unseen

    def _along(self, formula: Formula, labels: list[dict[sp.Symbol, sp.Rational]]) -> bool:
        """Adds the jumps in the one score of `formula`, and says whether those are all."""
        box, is_complete = Box.around(formula), True
        for given in labels:
            try:
                shape = Shape(symbolic.substitute(formula.expr, given, box), box)
                self.jumps += _jumps(shape, given)
            except Undecided:
                is_complete = False
        return is_complete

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
            along = ELL(*self.scores).diff(jump.score, jump.order)
            yield say(template, jump.place, along, sides, name)
        if earlier := [jump for jump in self.jumps if max(jump.order, 1) < order]:
            template = "Where there is no {}, at {}, there is no {} either."
            yield say(template, self._name(order - 1), self._places(earlier), name)
        if not self.is_complete:
            yield say("Whether {} exists where two pieces meet was not established.", name)

    def summary(self) -> Iterator[Text]:
        for order in range(1, HIGHEST_ORDER + 1):
            if found := [jump for jump in self.jumps if max(jump.order, 1) == order]:
                names = listed(map(self._name, range(order, HIGHEST_ORDER + 1)), "or")
                lead = "There" if all(jump.is_certain for jump in found) else "In general there"
                yield say("{} is no {} at {}.", lead, names, self._places(found))

    def _places(self, jumps: list[Jump]) -> Parts:
        """A point that every label has is named once."""
        points = [jump.point for jump in jumps]
        places = ((j.point,) if points.count(j.point) == self._labels else j.place for j in jumps)
        return listed(map(list, dict.fromkeys(map(tuple, places))), "or")

    def _name(self, order: int) -> sp.Expr:
        z = self.scores[0]
        return Nabla(LOSS, order) if self._has_vectors else ELL(z).diff(z, order)


def _jumps(shape: Shape, given: dict[sp.Symbol, sp.Rational]) -> Iterator[Jump]:
    box, z, orders = shape.box, shape.box.score, set()
    label = phrase(" for {}", listed(equal(*y) for y in given.items())) if given else []
    if not shape.pieces:
        raise Undecided
    for below, above in itertools.pairwise(shape.pieces):
        sides = {-1: below.expr, 1: above.expr}
        for order in range(HIGHEST_ORDER + 1):
            left, right = (_plain(limit(x, z, below.high, s, box), box) for s, x in sides.items())
            infinite = bool(left.is_infinite or right.is_infinite)
            if infinite or not normal.same(left, right, box):
                certain = infinite or normal.evident(left - right, box) <= NONZERO
                yield Jump(z, equal(z, below.high), label, order, left, right, certain)
                orders.add(order)
                break
            sides = {side: symbolic.derivative(x, z) for side, x in sides.items()}
    if 0 not in orders and not shape.is_continuous:  # a single score has a value of its own
        raise Undecided


def _plain(value: sp.Expr, box: Box) -> sp.Expr:
    with contextlib.suppress(Undecided):
        return value if value.is_infinite else normal.factor(value, box)
    return value
