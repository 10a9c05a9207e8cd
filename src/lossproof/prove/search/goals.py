"""Goals, budgets, and the ways in which one proof of a sign is built from others."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import sympy as sp

from lossproof.algebra import ranges, symbolic
from lossproof.algebra.box import NONZERO, POSITIVE, ZERO, Box, Signs, Undecided, exact, plus, times
from lossproof.formula.domain import Domain
from lossproof.formula.pieces import KINKS
from lossproof.prove.evidence import Rule, Sign
from lossproof.prove.search import samples

MAX_SIZE = 1500  # of an expression that the search takes up
MAX_NESTING = 40  # of goals, well within Python's limit on recursion
_PARTS_A_STEP = 12  # of an expression: work on it grows with its size


class OutOfSteps(Exception):
    """The search has spent its budget."""


@dataclasses.dataclass(frozen=True)
class Goal:
    """To find the one sign of `expr`, with at most `depth` derivatives or splits in a row."""

    expr: sp.Expr
    box: Box
    depth: int
    strict: bool = False

    def about(self, expr: sp.Expr, **changes: object) -> "Goal":
        return dataclasses.replace(self, expr=expr, **changes)  # type: ignore[arg-type]

    def accepts(self, signs: Signs) -> bool:
        return not signs >= NONZERO and not (self.strict and 0 in signs)


class Prover:
    """A step is one goal, weighted by its size, so that results do not depend on the machine."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self._proved: dict[tuple, Sign] = {}
        self._failed: dict[tuple, int] = {}  # the greatest depth that was tried
        self._nesting = 0

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfSteps

    def spend_on(self, expr: sp.Expr, parts_a_step: int = _PARTS_A_STEP) -> None:
        self.spend(1 + symbolic.size(expr) // parts_a_step)

    @contextlib.contextmanager
    def limited(self, steps: int) -> Iterator[None]:
        """Gives up with `Undecided` after `steps`, so that the rest are left for another way."""
        kept = max(self.steps - steps, 0)
        self.steps -= kept
        try:
            yield
        except OutOfSteps:
            raise Undecided if kept else OutOfSteps from None
        finally:
            self.steps += kept

    def show(self, expr: sp.Expr, signs: Signs, box: Box, depth: int) -> Sign:
        """A proof that `expr` has one of `signs`. Raises `Undecided` if none is found."""
        if ranges.signs(expr, box) <= signs:
            return self.smooth(expr, box, depth)
        if samples.seen(expr, box) <= signs:
            proof = self.prove(Goal(expr, box, depth, strict=0 not in signs))
            if proof.signs <= signs:
                return proof
        raise Undecided

    def smooth(self, expr: sp.Expr, box: Box, depth: int) -> Sign:
        """A proof that `expr` is smooth, with whatever signs interval arithmetic leaves."""
        needs = symbolic.open_conditions(expr, box)
        guards = tuple(self.show(part, signs, box, depth) for part, signs in needs)
        return Sign(expr, ranges.signs(expr, box), Rule.RANGE, guards=guards)

    def prove(self, goal: Goal) -> Sign:
        goal = goal.about(goal.expr, box=goal.box.of(goal.expr))
        key = goal.expr, goal.box, goal.strict
        if key in self._proved:
            return self._proved[key]
        if self._failed.get(key, -1) >= goal.depth or self._nesting > MAX_NESTING:
            raise Undecided
        self._failed[key] = goal.depth  # which also stops a rewrite from going in a circle
        self._nesting += 1
        try:
            self._proved[key] = self._search(goal)
        finally:
            self._nesting -= 1
        return self._proved[key]

    def _rules(self) -> list[Callable[[Goal], Iterator[Sign]]]:
        """Each yields the proofs that it finds, or raises `Undecided`. They are tried in order."""
        raise NotImplementedError

    def _search(self, goal: Goal) -> Sign:
        size = symbolic.size(goal.expr)
        self.spend(1 + min(size, MAX_SIZE) // _PARTS_A_STEP)
        plain = self.smooth(goal.expr, goal.box, goal.depth)
        if goal.accepts(plain.signs):
            return plain
        if size > MAX_SIZE or goal.expr.has(*KINKS) or not may_hold(goal):
            raise Undecided
        for rule in self._rules():
            with contextlib.suppress(Undecided):
                for proof in rule(goal):
                    if goal.accepts(proof.signs):
                        return dataclasses.replace(proof, guards=plain.guards)
        raise Undecided

    def _product(self, goal: Goal, parts: Sequence[sp.Expr]) -> Sign:
        if not all(may_hold(goal.about(part)) for part in parts):
            raise Undecided
        return combined(goal, Rule.PRODUCT, [self.prove(goal.about(part)) for part in parts])

    def _sum(self, goal: Goal, parts: Sequence[sp.Expr]) -> Sign:
        seen = samples.seen(goal.expr, goal.box) | ZERO
        if not all(samples.seen(part, goal.box) <= seen for part in parts):
            raise Undecided
        proofs = [self.prove(goal.about(part, strict=False)) for part in parts]
        for i, part in enumerate(parts):
            if goal.strict and all(0 in proof.signs for proof in proofs):
                with contextlib.suppress(Undecided):
                    proofs[i] = self.prove(goal.about(part))
        return combined(goal, Rule.SUM, proofs)

    def _cases(
        self, goal: Goal, x: sp.Symbol, domains: Sequence[Domain], prove: Callable[[Goal], Sign]
    ) -> Sign:
        proofs = {}
        for domain in domains:
            values = {x: exact(domain.low)} if domain.values else {}
            expr = symbolic.substitute(goal.expr, values, goal.box)
            part = goal.about(expr, box=goal.box.where(x, domain))
            proofs[domain] = self.prove(part) if values else prove(part)
        return by_cases(goal, x, proofs)

    def _guarded(self, goal: Goal, prove: Callable[[Goal], Sign]) -> Sign:
        self.spend_on(goal.expr)
        plain = self.smooth(goal.expr, goal.box, goal.depth)
        if goal.accepts(plain.signs):
            return plain
        return dataclasses.replace(prove(goal), guards=plain.guards)


def may_hold(goal: Goal) -> bool:
    return goal.accepts(samples.seen(goal.expr, goal.box))


def combined(goal: Goal, rule: Rule, proofs: list[Sign]) -> Sign:
    signs = POSITIVE if rule is Rule.PRODUCT else ZERO
    for proof in proofs:
        signs = times(signs, proof.signs) if rule is Rule.PRODUCT else plus(signs, proof.signs)
    return Sign(goal.expr, signs, rule, tuple(proofs))


def by_cases(goal: Goal, x: sp.Symbol, proofs: dict[Domain, Sign]) -> Sign:
    signs = frozenset().union(*(proof.signs for proof in proofs.values()))
    return Sign(goal.expr, signs, Rule.SPLIT, tuple(proofs.values()), x, tuple(proofs))
