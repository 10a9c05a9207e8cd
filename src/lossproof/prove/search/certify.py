"""The search for a proof that a formula is convex, or that its value and slope are continuous."""

import contextlib
import dataclasses
import enum
import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import sympy as sp

from lossproof.algebra import normal, sampling, symbolic
from lossproof.algebra.box import (
    NONNEGATIVE,
    POSITIVE,
    SIGNS,
    ZERO,
    Box,
    Signs,
    Undecided,
    cut,
    exact,
    is_finite,
)
from lossproof.algebra.limits import value_at
from lossproof.algebra.symbolic import Undefined
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.pieces import KINKS, Split
from lossproof.prove import partition
from lossproof.prove.classes import can_split
from lossproof.prove.composition import RULES, in_gap, is_strict, restrict
from lossproof.prove.evidence import Join, Obstacle, Piece, Proof, Reason, Sign
from lossproof.prove.partition import Chart
from lossproof.prove.search import rewrites, roots, samples
from lossproof.prove.search.goals import Goal, OutOfSteps
from lossproof.prove.search.signs import Search

EASY, HARD = (0, 1), (2, 3, 6)  # depths of search; easy proofs read best
STRICT_STEPS = 200
_EASY_STEPS = 500  # for second derivatives, so that some are left to take the formula apart


class Aim(enum.Enum):
    CONTINUOUS = enum.auto()
    SMOOTH = enum.auto()
    CONVEX = enum.auto()


class Certifier:
    def __init__(self, steps: int, aim: Aim = Aim.CONVEX) -> None:
        self.search, self.aim, self.depth = Search(steps), aim, 0
        self.convex = aim is Aim.CONVEX
        self.obstacle: Obstacle | None = None  # the first on the latest try

    def run(self, expr: sp.Expr, box: Box, depths: tuple[int, ...] = EASY + HARD) -> Proof | None:
        with contextlib.suppress(OutOfSteps):
            for self.depth in depths:
                with contextlib.suppress(Undecided):
                    return self.prove(expr, box)
        return None

    def prove(self, expr: sp.Expr, box: Box) -> Proof:
        self.search.spend(1 + symbolic.size(expr) // 20)
        if not expr.has(*box.scores):
            return Proof(expr, Reason.CONSTANT, sign=self.search.smooth(expr, box, self.depth))
        labels = [s for s, domain in box.of(expr).items() if domain.values]
        if labels and (self.depth or _bends_with(labels[0], expr, box)):
            return self.by_cases(expr, box, labels[0], cut(box[labels[0]], ()))
        try:
            with self.sparingly():
                return self.by_pieces(expr, box)
        except Undecided:
            obstacle = self.obstacle
        try:
            return next(self.alternatives(expr, box, obstacle))
        except StopIteration:
            raise Undecided from None
        finally:
            self.obstacle = obstacle

    def sparingly(self) -> AbstractContextManager[None]:
        return self.search.limited(_EASY_STEPS if self.depth in EASY else self.search.steps)

    def alternatives(self, expr: sp.Expr, box: Box, obstacle: Obstacle | None) -> Iterator[Proof]:
        z = box.score
        edges = [self.divided(expr, box, obstacle), self.in_gaps(expr, box)]
        if all(box[x] == REALS for x in box if box.is_tied(x)):  # so a gap loses no bound
            edges.reverse()
        ways = [self.composed(expr, box), itertools.chain(*edges)]
        if obstacle and obstacle.topic == "smooth":  # as in y log y, which wants y = 0 set apart
            ways.reverse()
        yield from itertools.chain(*ways)
        if box[z] != REALS and expr.has(*KINKS):  # a kink may lie on either side of an end
            with contextlib.suppress(Undecided):
                part = self.prove(expr, box.where(z, REALS))
                yield Proof(expr, Reason.CASES, part.strict, (part,), z, (REALS,))

    def composed(self, expr: sp.Expr, box: Box) -> Iterator[Proof]:
        if expr.is_Mul or expr.is_Add:
            yield from tried(self.by_weight if expr.is_Mul else self.by_terms, expr, box)
        for reason, rule in RULES.items() if self.convex else ():
            with contextlib.suppress(Undecided):
                if parts := tuple(self.prove(part, box) for part in rule(expr, box)):
                    yield Proof(expr, reason, is_strict(reason, parts), parts)

    def in_gaps(self, expr: sp.Expr, box: Box) -> Iterator[Proof]:
        """With a symbol for the gap of a relation, whose edge can then be a case of its own."""
        for x, u, gap in rewrites.gaps(expr, box):
            with contextlib.suppress(Undecided):
                part = self.prove(*in_gap(expr, x, u, gap, box))
                yield Proof(expr, Reason.GAP, part.strict, (part,), u, meaning=gap, replaced=x)

    def divided(self, expr: sp.Expr, box: Box, obstacle: Obstacle | None) -> Iterator[Proof]:
        """By cases of the first label or parameter that has any."""
        blamed = obstacle.expr.free_symbols if obstacle else set()
        others = [s for s in box.of(expr) if s not in box.scores and can_split(expr, s, box)]
        for x in sorted(others, key=lambda s: (not box[s].values, s not in blamed)):
            domain = box[x]
            marks = [0, domain.low, domain.high, *roots.landmarks(expr, x, box)]
            marks += roots.landmarks(obstacle.expr, x, obstacle.box) if obstacle else ()
            if len(domains := cut(domain, filter(is_finite, marks))) > 1 or domain.values:
                yield from tried(self.by_cases, expr, box, x, domains)
                break

    def by_cases(self, expr: sp.Expr, box: Box, x: sp.Symbol, domains: tuple[Domain, ...]) -> Proof:
        parts: list[Proof | None] = []
        for domain in domains:
            case = restrict(expr, x, domain, box)
            parts.append(None if case is None else self.prove(case, box.where(x, domain)))
        if not any(parts):
            raise Undecided
        strict = all(part.strict for part in parts if part)
        return Proof(expr, Reason.CASES, strict, tuple(parts), x, domains)

    def by_weight(self, expr: sp.Expr, box: Box) -> Proof:
        weight, rest = expr.as_independent(*box.scores, as_Add=False)
        if -1 in samples.seen(weight, box):
            weight, rest = -weight, -rest
        if weight == 1:
            raise Undecided
        sign = self.search.show(weight, NONNEGATIVE, box, self.depth)
        part = self.prove(rest, box)
        return Proof(expr, Reason.MULTIPLE, part.strict and 0 not in sign.signs, (part,), sign=sign)

    def by_terms(self, expr: sp.Expr, box: Box) -> Proof:
        kinked = [term for term in expr.args if term.has(*KINKS)]
        terms = [*kinked, expr - sp.Add(*kinked)] if kinked else expr.args
        parts = tuple(self.prove(term, box) for term in terms if term != 0)
        return Proof(expr, Reason.SUM, any(part.strict for part in parts), parts)

    def show(self, topic: str, expr: sp.Expr, signs: Signs, box: Box) -> Sign:
        try:
            return self.search.show(expr, signs, box, self.depth)
        except (Undecided, OutOfSteps):
            self.obstacle = Obstacle(topic, expr, signs, box.of(expr))
            raise

    def by_pieces(self, expr: sp.Expr, box: Box) -> Proof:
        pieces = tuple(self.pieces(expr, box))
        joins = tuple(self.join(expr, *join, box) for join in partition.neighbours(pieces, box))
        if self.convex:
            pieces = tuple(self.curve(piece, box) for piece in pieces)
        strict = all(p.somewhere or (p.curvature and p.curvature.signs == POSITIVE) for p in pieces)
        return Proof(expr, Reason.PIECES, strict, pieces=pieces, joins=joins)

    def width(self, low: sp.Expr, high: sp.Expr, box: Box) -> Sign | None:
        if low.is_infinite or high.is_infinite:
            end = high if low.is_infinite else low
            return None if end.is_infinite else self.search.smooth(end, box, self.depth)
        return self.search.show(high - low, POSITIVE, box, self.depth)

    def pieces(self, expr: sp.Expr, box: Box, *ends: sp.Expr) -> list[Piece]:
        """Cut the score's domain, or a part of it, until each condition of `expr` is settled."""
        self.search.spend(2)
        low, high = ends or (exact(box.score_domain.low), exact(box.score_domain.high))
        chart, tree, tests = Chart(low, high, box), partition.tree_of(expr), []
        while isinstance(tree, Split):
            try:
                tests.append(self.test(tree, chart.of(partition.gap(tree)), chart.box))
            except Undecided:
                for point in roots.zeros(partition.gap(tree), box.score, box):
                    try:
                        self.width(low, point, box), self.width(point, high, box)
                    except Undecided:
                        continue
                    return self.pieces(expr, box, low, point) + self.pieces(expr, box, point, high)
                raise
            tree = partition.branch(tree, tests[-1].signs)
        needs = symbolic.conditions(tree)
        guards = tuple(self.show("smooth", chart.of(e), signs, chart.box) for e, signs in needs)
        return [Piece(low, high, tree, self.width(low, high, box), tuple(tests), guards)]

    def test(self, tree: Split, gap: sp.Expr, box: Box) -> Sign:
        for strict in (False, True):
            with contextlib.suppress(Undecided):
                proof = self.search.prove(Goal(gap, box, self.depth, strict))
                partition.branch(tree, proof.signs)
                return proof
        self.obstacle = Obstacle("piece", gap, SIGNS[tree.condition.rel_op], box.of(gap))
        raise Undecided

    def join(self, expr: sp.Expr, point: sp.Expr, sides: dict[int, Piece], box: Box) -> Join:
        tree, tests, is_end = partition.tree_of(expr), [], len(sides) == 1
        while isinstance(tree, Split):
            tests.append(self.test(tree, value_at(partition.gap(tree), box.score, point, box), box))
            tree = partition.branch(tree, tests[-1].signs)
        self.obstacle = Obstacle("join", point, ZERO, box)
        try:
            value = value_at(tree, box.score, point, box)
        except Undefined:
            if is_end and self.convex:
                return Join(point, tuple(tests), ())
            raise
        allowed = NONNEGATIVE if is_end and self.convex else ZERO
        limits = [partition.one_sided(piece.expr, point, s, box) for s, piece in sides.items()]
        gaps = tuple(self.show("jump", value - limit, allowed, box) for limit in limits)
        if (is_end and self.convex) or self.aim is Aim.CONTINUOUS:
            return Join(point, tuple(tests), gaps)
        bend = sp.Add(*(s * partition.slope_at(piece, s, box) for s, piece in sides.items()))
        sign = (
            None if is_end else self.show("kink", bend, NONNEGATIVE if self.convex else ZERO, box)
        )
        return Join(point, tuple(tests), gaps, sign)

    def curve(self, piece: Piece, box: Box) -> Piece:
        chart = Chart(piece.low, piece.high, box)
        second = chart.of(second_derivative(piece.expr, box.score, box.score))
        weak = self.show("curvature", second, NONNEGATIVE, chart.box)
        piece = dataclasses.replace(piece, curvature=weak)
        if weak.signs != NONNEGATIVE:
            return piece
        strict = positive(second, chart.box)
        if strict and _length(strict) <= 2 * _length(weak) + 4:
            return dataclasses.replace(piece, curvature=strict)
        for place in _places(second, chart):
            with contextlib.suppress(Undecided):
                if found := positive(chart.at(second, place), chart.box):
                    return dataclasses.replace(piece, somewhere=(place, found))
        return dataclasses.replace(piece, curvature=strict or weak)


def tried(prove: Callable[..., Proof], *arguments: object) -> Iterator[Proof]:
    with contextlib.suppress(Undecided):
        yield prove(*arguments)


def second_derivative(expr: sp.Expr, a: sp.Symbol, b: sp.Symbol) -> sp.Expr:
    return symbolic.derivative(symbolic.derivative(expr, a), b)


def _bends_with(label: sp.Symbol, expr: sp.Expr, box: Box) -> bool:
    """Whether the second derivative may depend on `label`. If not, one proof serves all labels."""
    with contextlib.suppress(Undecided):
        if not expr.has(*KINKS):
            return normal.factor(second_derivative(expr, box.score, box.score), box).has(label)
    return True


def _places(second: sp.Expr, chart: Chart) -> Iterator[sp.Expr]:
    """Where a second derivative may be positive for all parameters: at, or beside, plain points."""
    domain = chart.box[chart.symbol]
    yield from map(exact, sampling.values_in(domain)[:3])
    inner = sorted((f.args[0] for f in second.atoms(sp.Function)), key=sp.default_sort_key)
    for part in (second, *inner[:2]) if domain == REALS else ():
        for zero in roots.zeros(part, chart.box.score, chart.box)[:1]:
            yield from () if any(symbolic.open_conditions(zero, chart.box)) else [zero + 1]


def positive(expr: sp.Expr, box: Box) -> Sign | None:
    """With a budget of its own, so that the search for strictness cannot cost the verdict."""
    with contextlib.suppress(Undecided, OutOfSteps):
        return Search(STRICT_STEPS).show(expr, POSITIVE, box, 2)
    return None


def _length(proof: Sign) -> int:
    return 1 + sum(map(_length, proof.premises))
