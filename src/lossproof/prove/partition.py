"""What is to be shown about a piece of a formula, and about a point where two pieces meet."""

import functools
import itertools
from collections.abc import Callable

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import ANY, SIGNS, Box, Signs, Undecided, fraction
from lossproof.algebra.limits import limit
from lossproof.errors import FormulaError
from lossproof.formula.domain import Domain
from lossproof.formula.pieces import Pieces, Split, leaves, split
from lossproof.prove.evidence import Piece


class Chart:
    """An open interval of z as part of a box. If an end is not rational, t stands in for z."""

    def __init__(self, low: sp.Expr, high: sp.Expr, box: Box) -> None:
        if all(end.is_Rational or end.is_infinite for end in (low, high)):
            self.symbol = self.z = box.score
            domain = Domain(fraction(low), fraction(high))
        else:
            self.symbol = t = box.fresh("t", "s")
            bounded = not (low.is_infinite or high.is_infinite)
            self.z = low + (high - low) * t if bounded else high - t if low.is_infinite else low + t
            domain = Domain(fraction(sp.S.Zero), fraction(sp.S.One if bounded else sp.oo))
        self.box = box.where(self.symbol, domain)

    @property
    def is_plain(self) -> bool:
        """Whether the score stands for itself."""
        return self.z == self.box.score

    def of(self, expr: sp.Expr) -> sp.Expr:
        return (
            expr if self.is_plain else symbolic.substitute(expr, {self.box.score: self.z}, self.box)
        )

    def at(self, expr: sp.Expr, place: sp.Expr) -> sp.Expr:
        return symbolic.substitute(expr, {self.symbol: place}, self.box)


@functools.lru_cache(maxsize=256)
def tree_of(expr: sp.Expr) -> Pieces:
    """The pieces of `expr`, unless there are too many or SymPy has made complex parts of them."""
    try:
        tree = split(expr)
    except FormulaError:
        raise Undecided from None
    parts = (part for tests, leaf in leaves(tree) for part in (leaf, *tests))
    if any(part.has(sp.re, sp.im, sp.arg, sp.atan2, sp.sign) for part in parts):
        raise Undecided
    return tree


def gap(fork: Split) -> sp.Expr:
    return fork.condition.lhs - fork.condition.rhs


def branch(fork: Split, signs: Signs) -> Pieces:
    """The side that is taken where the condition's gap has one of `signs`."""
    holding = SIGNS[fork.condition.rel_op]
    if signs <= holding:
        return fork.then
    if signs <= ANY - holding:
        return fork.otherwise
    raise Undecided


def leaf(expr: sp.Expr, signs_of: Callable[[Split], Signs]) -> sp.Expr:
    """The piece that applies, given the signs of the gap at each fork."""
    tree = tree_of(expr)
    while isinstance(tree, Split):
        tree = branch(tree, signs_of(tree))
    return tree


def one_sided(expr: sp.Expr, point: sp.Expr, side: int, box: Box) -> sp.Expr:
    """A finite limit in z."""
    if (found := limit(expr, box.score, point, side, box)).is_infinite:
        raise Undecided
    return found


def slope_at(piece: Piece, side: int, box: Box) -> sp.Expr:
    """The slope at the low end of `piece` (`side` 1), or at its high end (-1)."""
    point = piece.low if side > 0 else piece.high
    slope = symbolic.derivative(piece.expr, box.score)
    return normal.factor(one_sided(slope, point, side, box), box)


def neighbours(pieces: tuple[Piece, ...], box: Box) -> list[tuple[sp.Expr, dict[int, Piece]]]:
    """Each join, with the piece below it (-1) and the piece above it (1) where there is one."""
    found = [(a.high, {-1: a, 1: b}) for a, b in itertools.pairwise(pieces)]
    first = [(pieces[0].low, {1: pieces[0]})] if box.score_domain.low_closed else []
    last = [(pieces[-1].high, {-1: pieces[-1]})] if box.score_domain.high_closed else []
    return first + found + last
