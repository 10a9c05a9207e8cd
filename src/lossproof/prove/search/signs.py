"""The search for a proof that an expression keeps one sign on a box."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

import sympy as sp

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import (
    NEGATIVE,
    NONNEGATIVE,
    NONZERO,
    POSITIVE,
    SHARES,
    ZERO,
    Undecided,
    cut,
    exact,
    is_finite,
    plus,
    raised,
    times,
)
from lossproof.algebra.limits import limit
from lossproof.formula.functions import FUNCTIONS, POLYGAMMAS, WITH_A_ROOT
from lossproof.prove.evidence import Rule, Sign
from lossproof.prove.search import rewrites, roots, samples
from lossproof.prove.search.goals import Goal, Prover, by_cases, combined, may_hold

MAX_CELLS = 120  # of one subdivision: a longer proof is no use to a reader
_SUBDIVIDING = 3  # the least depth that subdivides, since any other proof reads better
_PARTS_A_STEP = 100  # in interval arithmetic, which is far cheaper than algebra


class Search(Prover):
    def _rules(self) -> list[Callable[[Goal], Iterator[Sign]]]:
        return [
            self._rename,
            self._outweigh,
            self._subdivide,
            self._structure,
            self._factor,
            self._termwise,
            self._labels,
            self._unfold,
            self._bounds,
            self._polynomial,
            self._regroup,
            self._dominant,
            self._divide,
            self._regroup_by_score,
            self._weights,
            self._landmarks,
        ]

    def _rename(self, goal: Goal) -> Iterator[Sign]:
        for symbol, meaning, expr in rewrites.renamings(goal.expr, goal.box):
            box = goal.box.where(symbol, ranges.span(meaning, goal.box))
            with contextlib.suppress(Undecided):
                proof = self.prove(goal.about(expr, box=box))
                yield Sign(goal.expr, proof.signs, Rule.RENAME, (proof,), symbol, meaning=meaning)

    def _structure(self, goal: Goal) -> Iterator[Sign]:
        expr = goal.expr
        if expr.is_Pow and not expr.exp.is_Integer:
            base = self.show(expr.base, POSITIVE, goal.box, goal.depth)
            yield Sign(expr, POSITIVE, Rule.POWER, (base,))
        elif expr.is_Pow:
            base = self.prove(goal.about(expr.base, strict=goal.strict or expr.exp < 0))
            yield Sign(expr, raised(base.signs, expr.exp), Rule.POWER, (base,))
        elif expr.func in WITH_A_ROOT:
            inner = self.prove(goal.about(expr.args[0] - FUNCTIONS[expr.func].root))
            yield Sign(expr, inner.signs, Rule.ARGUMENT, (inner,))
        elif expr.is_Mul:
            yield self._product(goal, expr.args)

    def _factor(self, goal: Goal) -> Iterator[Sign]:
        if goal.expr.has(sp.sinh) and goal.expr.has(sp.cosh):
            return  # they cancel only once unfolded
        parts = rewrites.signed_factors(goal.expr, goal.box)
        is_as_written = sp.Mul(*parts) == goal.expr and (goal.expr.is_Add or len(parts) == 1)
        if len(parts) > 2 or not is_as_written:
            yield self._product(goal, parts)

    def _termwise(self, goal: Goal) -> Iterator[Sign]:
        if goal.expr.is_Add:
            yield self._sum(goal, goal.expr.args)

    def _labels(self, goal: Goal) -> Iterator[Sign]:
        if x := next((s for s, domain in goal.box.items() if not domain.is_interval), None):
            yield self._cases(goal, x, cut(goal.box[x], ()), self.prove)

    def _unfold(self, goal: Goal) -> Iterator[Sign]:
        if rewrites.gains_by_unfolding(goal.expr):
            opened = normal.unfold(goal.expr)
            yield self._product(goal, rewrites.signed_factors(opened, goal.box))

    def _bounds(self, goal: Goal) -> Iterator[Sign]:
        """In place of a polygamma, any number between its bounds."""
        share = goal.box.fresh("theta")
        step = functools.partial(Sign, goal.expr, rule=Rule.BOUNDS, symbol=share)
        for call in itertools.islice(sp.ordered(goal.expr.atoms(*POLYGAMMAS[1:])), 1):
            for bound in symbolic.between_bounds(call, share):
                bounded, box = goal.expr.xreplace({call: bound}), goal.box.where(share, SHARES)
                with contextlib.suppress(Undecided):
                    proof = self.prove(goal.about(bounded, box=box))
                    yield step(proof.signs, premises=(proof,), meaning=call, bound=bound)

    def _polynomial(self, goal: Goal) -> Iterator[Sign]:
        for x, domain in goal.box.items() if len(goal.box) == 1 else ():
            if (found := roots.real_roots(goal.expr, x)) is not None:
                bounds = map(ranges.ends, found)
                if all(high < domain.low or low > domain.high for low, high in bounds):
                    yield Sign(goal.expr, samples.seen(goal.expr, goal.box), Rule.ROOTS, symbol=x)

    def _regroup(self, goal: Goal, by_score: bool = False) -> Iterator[Sign]:
        for parts in rewrites.regroupings(goal.expr, goal.box, by_score) if _is_prime(goal) else ():
            self.spend_on(goal.expr)
            with contextlib.suppress(Undecided):
                yield self._sum(goal, parts)

    def _regroup_by_score(self, goal: Goal) -> Iterator[Sign]:
        if goal.depth:
            yield from self._regroup(goal.about(goal.expr, depth=goal.depth // 2), by_score=True)

    def _weights(self, goal: Goal) -> Iterator[Sign]:
        """Split where a would-be divisor changes sign."""
        if goal.depth > 1 and len(goal.box) == 1 and _is_prime(goal):
            (x,) = goal.box
            for weight in rewrites.weights(goal.expr, x)[:1]:
                if len(domains := rewrites.between_turns(goal.expr, weight, x, goal.box)) > 1:
                    yield self._cases(goal, x, domains, self.prove)

    def _dominant(self, goal: Goal) -> Iterator[Sign]:
        """In a + b, the term with the greater square gives the sign. Squaring removes a root."""
        for term in rewrites.root_terms(goal.expr) if _is_prime(goal) else ():
            with contextlib.suppress(Undecided):
                gap = normal.factor(term**2 - (goal.expr - term) ** 2, goal.box)
                needed = POSITIVE if goal.strict else NONNEGATIVE
                excess = self.show(gap, needed, goal.box, goal.depth)
                lead = self.prove(goal.about(term))
                signs = lead.signs | (excess.signs & ZERO)
                yield Sign(goal.expr, signs, Rule.DOMINANT, (lead, excess))

    def _divide(self, goal: Goal) -> Iterator[Sign]:
        """Divide by a part of one sign, so that the derivative of the quotient is simpler."""
        if not goal.depth or not _is_prime(goal) or rewrites.gains_by_unfolding(goal.expr):
            return
        for x in sorted(goal.box, key=lambda s: (s != goal.box.score, s.name)):
            for divisor, quotient in rewrites.quotients(goal.expr, x, goal.box):
                with contextlib.suppress(Undecided):
                    scale = self.prove(goal.about(divisor, strict=True, depth=goal.depth - 1))
                    proof = self._guarded(goal.about(quotient), functools.partial(self._turns, x=x))
                    yield proof if divisor == 1 else combined(goal, Rule.PRODUCT, [scale, proof])

    def _turns(self, goal: Goal, x: sp.Symbol) -> Sign:
        """Follow the function from an end of each interval between its turning points."""
        slope = rewrites.slope(goal.expr, x, goal.box)
        if not samples.seen(slope, goal.box) >= NONZERO:
            return self._monotone(goal, x)
        domains = rewrites.between_turns(goal.expr, slope, x, goal.box)
        return self._cases(
            goal, x, domains, lambda g: self._guarded(g, lambda h: self._monotone(h, x))
        )

    def _monotone(self, goal: Goal, x: sp.Symbol) -> Sign:
        box, domain, slope = goal.box, goal.box[x], rewrites.slope(goal.expr, x, goal.box)
        if not (box.can_slide(x) and may_hold(goal)) or samples.seen(slope, box) >= NONZERO:
            raise Undecided
        rising = samples.seen(slope, box) - ZERO or POSITIVE
        side = -1 if times(rising, samples.seen(goal.expr, box) - ZERO) == NEGATIVE else 1
        end = domain.low if side > 0 else domain.high
        start = limit(goal.expr, x, exact(end), side, box)
        if start.is_infinite:
            raise Undecided
        inner = goal.about(start, depth=goal.depth - 1, strict=goal.strict and end in domain)
        anchor = self.prove(inner)
        change = self.prove(inner.about(slope, strict=goal.strict and 0 in anchor.signs))
        distance = frozenset({side, 0} if end in domain else {side})
        signs = plus(anchor.signs, times(change.signs, distance))
        return Sign(goal.expr, signs, Rule.MONOTONE, (change, anchor), x, side=side)

    def _landmarks(self, goal: Goal) -> Iterator[Sign]:
        """Split where a part changes sign, and take closed ends apart."""
        if goal.depth < min(len(goal.box), 2):
            return
        for x, domain in goal.box.items():
            marks = (*roots.landmarks(goal.expr, x, goal.box), 0, domain.low, domain.high)
            if len(domains := cut(domain, filter(is_finite, marks))) > 1:
                yield self._cases(goal, x, domains, self.prove)
                return

    def _outweigh(self, goal: Goal) -> Iterator[Sign]:
        """In a tail, a term such as z exp(-z) is monotone, and so smaller than a steady one."""
        if goal.depth and len(goal.box) == 1 and all(map(rewrites.is_tail, goal.box.values())):
            (x,), terms = goal.box, rewrites.shares(goal.expr, goal.box)
            parts = (goal.about(term, depth=2) for term in terms)
            proofs = [self._guarded(part, lambda g: self._monotone(g, x)) for part in parts]
            yield combined(goal, Rule.SUM, proofs)

    def _subdivide(self, goal: Goal) -> Iterator[Sign]:
        """Halve the domain until interval arithmetic, or an easy rule in a tail, decides."""
        if goal.depth < _SUBDIVIDING or len(goal.box) != 1:
            return
        ((x, domain),) = goal.box.items()
        pending, found = [domain], {}
        while pending:
            cell = max(pending, key=rewrites.is_tail)  # a tail is the likeliest to fail
            pending.remove(cell)
            box = goal.box.where(x, cell)
            self.spend_on(goal.expr, _PARTS_A_STEP)
            try:
                if not goal.accepts(ranges.signs(goal.expr, box)) and not rewrites.is_tail(cell):
                    raise Undecided
                found[cell] = self.prove(goal.about(goal.expr, box=box, depth=1))
            except Undecided:
                pending += rewrites.halves(cell)
                if len(found) + len(pending) > MAX_CELLS:
                    raise
        yield by_cases(goal, x, {c: found[c] for c in sorted(found, key=lambda cell: cell.low)})


def _is_prime(goal: Goal) -> bool:
    """Whether the goal is a sum that factoring leaves as it is, up to a constant."""
    varying = [part for part in normal.factors(goal.expr, goal.box) if not part[0].is_Rational]
    return goal.expr.is_Add and len(varying) == 1 and varying[0][1] == 1
