"""The variables that a piece is rewritten in, and expressions in them as graphs."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy as sp
from flint import arb

from lossproof import effort
from lossproof.algebra.box import Undecided
from lossproof.formula.pieces import KINKS, substitute
from lossproof.formula.signature import Index, Signature
from lossproof.oracle.balls import enclose
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.stabilize.direct import direct

GUIDE_PRECISION = 3000  # bits: enough to see how much cancels at 1e-300
_PART_COST = 40  # steps, to make one part of a derivative and to go over it later


@dataclass(frozen=True)
class Offer:
    """A form for each derivative, and the quantities on which their merit may turn."""

    forms: list[Node | None]
    features: list[Node]


@functools.cache
def _residual(place: int) -> sp.Dummy:
    return sp.Dummy("r", real=True, dummy_index=place)


@dataclass(frozen=True)
class Variables:
    """Each score, perhaps shifted: a loss of z - y is rewritten in that one variable."""

    signature: Signature
    shifts: tuple[sp.Expr, ...] = ()  # of the first scores; each may hold the scores after its own

    @classmethod
    def simplest(cls, expr: sp.Expr, signature: Signature) -> "Variables":
        best = cls(signature)
        for place in range(len(signature.scores)):
            r, shifts = _residual(place), {sp.S.Zero}
            for part in best.rewrite(expr).atoms(sp.Add):
                rest, linear = part.as_independent(r, as_Add=True)
                if linear != 0 and (slope := linear / r).is_Rational and not rest.has(*KINKS):
                    shifts |= {rest / slope, *(term / slope for term in sp.Add.make_args(rest))}
            later = {_residual(i): z for i, z in enumerate(signature.scores) if i > place}
            named = sp.ordered((s.xreplace(later) for s in shifts), sp.default_sort_key)
            options = [
                cls(signature, (*best.shifts, s))
                for s in named
                if direct(s, graph.inputs(signature))
            ]
            best = min(options, key=lambda v: (sp.count_ops(v.rewrite(expr)), v.shifts[-1] != 0))
        return best

    @property
    def shifted(self) -> dict[sp.Dummy, sp.Expr]:
        """What each variable stands for."""
        pairs = itertools.zip_longest(self.signature.scores, self.shifts, fillvalue=0)
        return {_residual(place): z + shift for place, (z, shift) in enumerate(pairs)}

    def rewrite(self, expr: sp.Basic) -> sp.Basic:
        for z, (r, shifted) in zip(self.signature.scores, self.shifted.items(), strict=True):
            expr = substitute(expr, {z: r - (shifted - z)})
        return expr

    @property
    def nodes(self) -> dict[sp.Dummy, Node]:
        inputs = graph.inputs(self.signature)
        return {r: x for r, shifted in self.shifted.items() if (x := direct(shifted, inputs))}

    def direct(self, expr: sp.Expr) -> Node | None:
        return direct(expr, graph.inputs(self.signature) | self.nodes)

    def plainly(self, expr: sp.Expr, scores: tuple[sp.Symbol, ...]) -> Node:
        """A derivative of something that needs no care. Raises Undecided if it has no graph."""
        index = tuple(map(scores.count, self.signature.scores))
        if (form := self.direct(*self.derivatives(expr, [index]))) is None:
            raise Undecided
        return form

    def derivatives(self, expr: sp.Expr, indices: Sequence[Index]) -> list[sp.Expr]:
        @functools.cache
        def derivative(scores: tuple[sp.Symbol, ...]) -> sp.Expr:
            if not scores:
                return self.rewrite(expr)
            lower = derivative(scores[:-1])
            rates = {r: x.diff(scores[-1]) for r, x in self.shifted.items() if lower.has(r)}
            effort.spend(_PART_COST * sum(_sizes(lower, r)[1] for r in rates if rates[r] != 0))
            return sp.Add(*(self.rewrite(k) * lower.diff(r) for r, k in rates.items() if k != 0))

        return [derivative(self.signature.variables(index)) for index in indices]

    def leaves(self, point: Mapping[sp.Symbol, float]) -> dict[sp.Symbol, tuple[Node, arb]]:
        balls, inputs = {s: arb(x) for s, x in point.items()}, graph.inputs(self.signature)
        return {s: (inputs[s], x) for s, x in balls.items()} | {
            r: (x, enclose(self.shifted[r], balls, GUIDE_PRECISION)) for r, x in self.nodes.items()
        }


@functools.lru_cache(maxsize=4096)
def _sizes(expr: sp.Expr, x: sp.Symbol) -> tuple[int, int]:
    """How many parts `expr` has, and about how many its derivative in `x` will."""
    parts = [_sizes(arg, x) for arg in expr.args]
    size, slopes = 1 + sum(n for n, _ in parts), [n for _, n in parts if n]
    return size, int(expr == x) + sum(slopes) + (0 if expr.is_Add else size * len(slopes))
