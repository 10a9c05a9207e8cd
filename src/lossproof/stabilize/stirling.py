"""What is left of lgamma, or of a derivative, once the first terms of Stirling's series are out.

Each remainder is a power of 1/w times a polynomial in m = 1 - scale / (w + 1), which maps all w
from `lowest` on to [-1, 1]. So it needs no regions, and nor does a difference of two.
"""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp
from flint import arb

from lossproof.formula.functions import polygamma
from lossproof.oracle.gammas import polygamma_ball
from lossproof.program import graph
from lossproof.program.graph import Node, Series
from lossproof.stabilize.series import interpolated

_BEND_SPAN = 4  # how far below 0 log x may lie; further out, its leading term outweighs the rest


@dataclass(frozen=True)
class Remainder:
    """Of the polygamma of this `order`, which is -1 for lgamma."""

    order: int
    is_deep: bool  # whether the first powers of 1/w are out, beside any logarithm
    lowest: Fraction = Fraction(1)

    @property
    def vanishes_at_one(self) -> bool:
        """Else that of lgamma vanishes at infinity, and leaves out log(2 pi)/2 in place of 1."""
        return self.order < 0 and not self.is_deep

    @property
    def powers_out(self) -> dict[int, Fraction]:
        """The coefficient of each power of 1/w that is taken out."""
        if self.order < 0 or not self.is_deep:
            return {}
        half = Fraction((-1) ** (self.order + 1) * math.factorial(self.order), 2)
        return {self.order + 1: half} | ({self.order: 2 * half / self.order} if self.order else {})

    @property
    def power(self) -> int:
        """Of 1/w, in its first term."""
        return self.order + 2 if self.is_deep else max(self.order, 1)

    @property
    def scale(self) -> int:
        return int(2 * (self.lowest + 1))

    def factor(self, w: Node) -> Node:
        """The remainder times w^power, and over w - 1 if it vanishes there."""
        return graph.call("series", self._mapped(w), _series(self))

    def slope(self, a: Node, b: Node) -> Node:
        """The difference of its values at a and at b, over a - b."""
        if self.vanishes_at_one:  # the two differ by a constant
            return Remainder(self.order, True, self.lowest).slope(a, b)
        s, t = (graph.product([], [w]) for w in (a, b))
        powers = graph.total(
            graph.product([s] * (i + 1) + [t] * (self.power - i)) for i in range(self.power)
        )
        chord = graph.node("chord", self._mapped(a), self._mapped(b), data=_series(self))
        steps = [graph.add(w, graph.ONE) for w in (a, b)]
        bend = graph.product([graph.const(self.scale), chord, *[s] * self.power], steps)
        return graph.sub(bend, graph.product([powers, self.factor(b)]))

    def _mapped(self, w: Node) -> Node:
        share = graph.product([graph.const(self.scale)], [graph.add(w, graph.ONE)])
        return graph.sub(graph.ONE, share)

    def _ball(self, m: arb) -> arb:
        w = self.scale / (1 - m) - 1
        rest = polygamma_ball(self.order, w)
        if self.order < 0:
            constant = 1 if self.vanishes_at_one else (2 * arb.pi()).log() / 2
            rest -= (w - 0.5) * w.log() - w + constant
        rest -= w.log() if self.order == 0 else 0
        for power, c in self.powers_out.items():
            rest -= c.numerator / w**power / c.denominator
        return rest * w**self.power / (w - 1 if self.vanishes_at_one else 1)


@functools.cache
def _series(remainder: Remainder) -> Series:
    name, w = polygamma(remainder.order).__name__, sp.Symbol("w")
    rest = sp.Symbol(f"{name}(w)") - sum(c / w**k for k, c in remainder.powers_out.items())
    if remainder.order < 0:
        constant = 1 if remainder.vanishes_at_one else sp.log(2 * sp.pi) / 2
        rest -= (w - sp.S.Half) * sp.log(w) - w + constant
    rest -= sp.log(w) if remainder.order == 0 else 0
    scaled = rest * w**remainder.power / (w - 1 if remainder.vanishes_at_one else 1)
    about = f"{scaled}, in 1 - {remainder.scale} / (w + 1), for w >= {remainder.lowest}."
    return Series(f"{name}_remainder", about, interpolated(remainder._ball), 1.0)


def with_fitted_bend(otherwise: Node, weight: Node, log: Node) -> Node:
    """weight (x ψ(x) + x² ψ′(x) - x log x - x), fitted whole just below x = 1, where it cancels.

    That is what a Hessian in log x holds of lgamma(x), beside the leading terms.
    """
    m = graph.add(graph.ONE, graph.product([graph.const(sp.Rational(2, _BEND_SPAN)), log]))
    fitted = graph.product([weight, graph.call("series", m, _bend_series())])
    return graph.node("where", graph.less(graph.call("abs", m), graph.ONE), fitted, otherwise)


@functools.cache
def _bend_series() -> Series:
    def bend(m: arb) -> arb:
        log = (m - 1) * _BEND_SPAN / 2
        x = log.exp()
        return x * (polygamma_ball(0, x) + x * polygamma_ball(1, x) - log - 1)

    about = f"x (digamma(x) + x trigamma(x) - log(x) - 1), in 1 + log(x) / {_BEND_SPAN / 2:g}."
    return Series("lgamma_bend", about, interpolated(bend), 1.0)
