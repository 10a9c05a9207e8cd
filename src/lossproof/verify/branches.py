"""Which way each test goes on a box: those of the code, and those of the formula."""

import functools
from collections.abc import Callable, Iterator, Mapping

import sympy as sp
from flint import arb

from lossproof.formula.pieces import Pieces, Split
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.meaning import MEANINGS
from lossproof.program.nodes import with_args
from lossproof.stabilize.direct import direct
from lossproof.verify.analysis import Forward
from lossproof.verify.bounds import Arithmetic, Bound, Unproved

Signs = Mapping[sp.Expr | tuple[Node, Node], int]  # of a real difference, or of one of two floats
_CONNECTIVES: dict[str, Callable[..., bool]] = {"not": lambda a: not a, "and": min, "or": max}


class Undecided(Exception):
    """The box holds each sign of this difference."""


class Cut(Exception):
    """A test compares this input with this number, so the box is best cut there."""


class Unknown(Exception):
    """The analysis has no rule for an operation, so no box is small enough."""


class Case:
    """The points of a box at which some differences have the given `signs`.

    `meanings` has each input as a number, or as a positive symbol with its sign.
    """

    def __init__(
        self,
        inputs: Mapping[Node, Bound],
        meanings: Mapping[Node, sp.Expr],
        arithmetic: Arithmetic,
        signs: Signs,
    ) -> None:
        self.bounds, self._meanings, self._signs = Forward(inputs, arithmetic), meanings, signs
        self._resolved = functools.cache(self._resolve)

    def taken(self, x: Node) -> Node:
        """The steps that give the result here, with no test left."""
        found = self._resolved(x)
        return graph.const(int(found)) if isinstance(found, bool) else found

    def pieces(self, pieces: Pieces, shifts: Mapping[sp.Symbol, sp.Expr]) -> Iterator[sp.Expr]:
        """The smooth piece that holds here. On a join, those beside it too."""
        if not isinstance(pieces, Split):
            yield pieces
            return
        gap = sp.expand((pieces.condition.lhs - pieces.condition.rhs).xreplace(shifts))
        leaves = {s: x for s in gap.free_symbols for x in self._meanings if x.data == s.name}
        found = direct(gap, leaves) if gap.free_symbols == leaves.keys() else None
        if found is None:
            raise Unknown
        sign = self._real_sign(self.taken(found), graph.ZERO)
        for holds in dict.fromkeys(
            pieces.condition.func(s, 0) for s in [sign] + [-1, 1] * (not sign)
        ):
            yield from self.pieces(pieces.then if holds else pieces.otherwise, shifts)

    def _resolve(self, x: Node) -> Node | bool:
        if not x.args:
            is_number = x.op == "var" and self._meanings[x].is_number
            return graph.const(self._meanings[x]) if is_number else x
        if x.op == "where":
            return self._resolved(x.args[1 if self._resolved(x.args[0]) else 2])
        if x.op in _CONNECTIVES:
            return _CONNECTIVES[x.op](*map(self._resolved, x.args))
        match x.op, list(map(self.taken, x.args)):
            case "less", [a, b]:
                return self._sign(a, b) < 0
            case "equal", [a, b]:
                return self._sign(a, b) == 0
            case "indicator", [a]:
                return a
            case "abs", [a]:
                return self._extreme("max", a, graph.neg(a))
            case (("max" | "min"), [a, b]):
                return self._extreme(x.op, a, b)
            case op, args if hasattr(Arithmetic, op):
                return with_args(x, args)
        raise Unknown

    def _extreme(self, op: str, a: Node, b: Node) -> Node:
        """Where rounding could make the other one win, both stay, with the true one first."""
        p, q = (self.bounds[x] if op == "max" else -self.bounds[x] for x in (a, b))
        for first, second, large, small in ((a, b, p, q), (b, a, q, p)):
            if large.low >= small.high:
                # Clipping at an exact number only moves a float towards the truth.
                is_clear = small.is_exact or second is graph.neg(first) or _is_below(small, large)
                return first if is_clear else graph.node(op, first, second)
        if b is graph.neg(a):
            return a if self._sign(a, graph.ZERO) >= 0 else b
        return a if (self._sign(a, b) >= 0) == (op == "max") else b

    def _sign(self, a: Node, b: Node) -> int:
        """Of the difference of their floats."""
        p, q = self.bounds[a], self.bounds[b]
        for x, other in ((p, q), (q, p)):
            if x.floor is not None and not (
                other.floor is None and x.floor > other.most + other.error
            ):
                raise Unproved(a, b)
        if _is_below(p, q) or _is_below(q, p):
            return -1 if _is_below(p, q) else 1
        keeps_its_sign = 0 in (p.point, q.point) and p.abs + q.abs == 0 and p.rel + q.rel < 1
        if keeps_its_sign or (p.is_exact and q.is_exact):
            return self._real_sign(a, b)
        return self._assumed((a, b))

    def _real_sign(self, a: Node, b: Node) -> int:
        p, q = self.bounds[a], self.bounds[b]
        if p.high < q.low or q.high < p.low:
            return -1 if p.high < q.low else 1
        gap = sp.expand(meaning(a, self._meanings) - meaning(b, self._meanings))
        if gap.is_zero or gap.is_positive or gap.is_negative:
            return int(sp.sign(gap))
        gap, sign = gap.as_content_primitive()[1], 1
        if gap.could_extract_minus_sign():
            gap, sign = -gap, -1
        if len(gap.free_symbols) == 1 and gap.is_polynomial() and sp.degree(gap) == 1:
            return sign * self._side(gap)
        return sign * self._assumed(gap)

    def _side(self, gap: sp.Expr) -> int:
        """For a gap that is linear in one input."""
        (size,) = gap.free_symbols
        x = next(x for x, meant in self._meanings.items() if meant.has(size))
        slope, bound = gap.diff(size), self.bounds[x]
        if not (root := -gap.subs(size, 0) / slope).is_Rational:
            return self._assumed(gap)
        low, high = (sp.Rational(str(end.fmpq())) for end in (bound.least, bound.most))
        if low <= root <= high:
            raise Cut(x, root * sp.sign(self._meanings[x]))
        return int(sp.sign(slope * (low - root)))

    def _assumed(self, difference: sp.Expr | tuple[Node, Node]) -> int:
        if difference not in self._signs:
            raise Undecided(difference)
        return self._signs[difference]


def _is_below(a: Bound, b: Bound) -> bool:
    """Whether their floats are in that order all over the box."""

    def slack(x: Bound, end: arb) -> arb:
        return x.rel * abs(end) + x.abs

    is_small = a.rel < 1 and b.rel < 1
    return bool(is_small and a.high + slack(a, a.high) < b.low - slack(b, b.low))


def meaning(root: Node, inputs: Mapping[Node, sp.Expr]) -> sp.Expr:
    """The real number that the steps taken compute."""
    known = dict(inputs)
    for x in graph.walk([root], stop=known.__contains__):
        args = [known[arg] for arg in x.args]
        known[x] = _MEANINGS[x.op](*args) if args else x.data
    return known[root]


_MEANINGS: dict[str, Callable[..., sp.Expr]] = {
    **MEANINGS,
    "expm1": lambda x: sp.exp(x) - 1,
    "log1p": lambda x: sp.log(1 + x),
    "max": lambda chosen, other: chosen,
    "min": lambda chosen, other: chosen,
}
