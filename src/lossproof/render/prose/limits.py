"""The argument for a limit that cannot be read off, because a term has the form ∞ · 0."""

import contextlib
from collections.abc import Iterator

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import Box, Undecided
from lossproof.algebra.limits import limit
from lossproof.document import Block, Chain, Step
from lossproof.formula.functions import phi
from lossproof.render.prose.wording import limit_of, say

_MAX_ROUNDS = 3  # of l'Hôpital's rule; a course would look for another way after that


class Approach:
    """`x` tends to `end` from above (`side` 1) or from below (-1)."""

    def __init__(self, x: sp.Symbol, end: sp.Expr, side: int, box: Box) -> None:
        self.x, self.end, self.side, self.box = x, end, side, box

    def argument(self, expr: sp.Expr) -> list[Block]:
        """Why the hard terms of `expr` have their limit. Nothing, if there are none."""
        with contextlib.suppress(Undecided):
            terms = sp.Add.make_args(expr)
            unbounded = [term for term in terms if self._limit(term).is_infinite]
            together = [sp.factor_terms(sp.Add(*unbounded))] if len(unbounded) > 1 else []
            products = [*together, *(term for term in terms if term not in unbounded)]
            return [block for product in products for block in self._product(product)]
        return []

    def _limit(self, expr: sp.Expr) -> sp.Expr:
        return limit(expr, self.x, self.end, self.side, self.box)

    def _written(self, expr: sp.Expr) -> sp.Expr:
        return limit_of(expr, self.x, self.end, self.side)

    def _sides(self, product: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
        """The factors that tend to 0, and the others, if some of those are unbounded."""
        limits = {factor: self._limit(factor) for factor in sp.Mul.make_args(product)}
        small, large = sp.sift(limits, lambda factor: limits[factor] == 0, binary=True)
        is_hard = small and any(value.is_infinite for value in limits.values())
        return (sp.Mul(*small), sp.Mul(*large)) if is_hard else None

    def _product(self, product: sp.Expr) -> Iterator[Block]:
        if not self._sides(product):
            return
        steps: list[Step] = []
        line, value = product, self._limit(product)
        while (sides := self._sides(line)) and not self._is_race(*sides):
            if len(steps) == _MAX_ROUNDS:
                yield say("The limit of {}, of the form ∞ · 0, comes from its series.", product)
                return
            small, large = sides
            ways = [(small, 1 / large), (large, 1 / small)]
            line, (top, bottom) = min(((self._by_rule(*w), w) for w in ways), key=_size)
            steps.append(Step("l’Hôpital’s rule", self._written(line)))
            if len(steps) == 1:
                template = "The term {} has the form ∞ · 0. Take it as the quotient of {} and {}:"
                opening = say(template, product, top, bottom)
        if not steps:
            opening = say("The term {} has the form ∞ · 0:", product)
        why = "an exponential outruns every power" if sides else "the limit of each factor"
        yield from (opening, Chain(self._written(product), (*steps, Step(why, value))))

    def _by_rule(self, top: sp.Expr, bottom: sp.Expr) -> sp.Expr:
        ratio = symbolic.derivative(top, self.x) / symbolic.derivative(bottom, self.x)
        return min(ratio, normal.factor(ratio, self.box), key=symbolic.size)

    def _is_race(self, small: sp.Expr, large: sp.Expr) -> bool:
        """Whether exponentials of polynomials decay, against a ratio of polynomials."""
        bases = (f.base if f.is_Pow else f for f in sp.Mul.make_args(small))
        decays = [b for b in bases if not b.is_rational_function(self.x)]
        return bool(
            self.end.is_infinite
            and decays
            and all(isinstance(b, sp.exp | phi) and b.args[0].is_polynomial(self.x) for b in decays)
            and large.is_rational_function(self.x)
        )


def _size(way: tuple[sp.Expr, tuple[sp.Expr, sp.Expr]]) -> int:
    return symbolic.size(way[0])
