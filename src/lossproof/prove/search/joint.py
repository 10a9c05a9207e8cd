"""The search for a proof that a formula is convex in several scores together, or over classes."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import NONNEGATIVE, NONPOSITIVE, POSITIVE, Box, Undecided, cut
from lossproof.formula.domain import REALS
from lossproof.formula.pieces import KINKS, substitute
from lossproof.formula.vectors import OverClasses, softmax
from lossproof.prove import classes, composition, lines, minors
from lossproof.prove.evidence import Minor, Piece, Proof, Reason
from lossproof.prove.partition import Chart
from lossproof.prove.search import directions, samples
from lossproof.prove.search.certify import EASY, Certifier, positive, second_derivative, tried
from lossproof.prove.search.goals import OutOfSteps

_NAMES = ("w", "u", "t", "s")  # for a quantity that a proof brings in
_STRICT_STEPS, _STRICT_SCORES = 200, 3  # the most that a proof of strictness alone is worth
_INNER_PARTS = 3  # tried as the one quantity that a formula depends on, the largest first


def is_joint(expr: sp.Expr, box: Box) -> bool:
    return expr.has(OverClasses) or bool(box.further and expr.has(*box.scores))


class JointCertifier(Certifier):
    """It takes a formula apart until each part is one of a single score, or has a Hessian."""

    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self._found: dict[tuple[sp.Expr, Box, int], Proof | None] = {}

    def prove(self, expr: sp.Expr, box: Box) -> Proof:
        if expr.has(*box.scores) and lines.is_affine(expr, box):
            return Proof(expr, Reason.AFFINE)
        if not is_joint(expr, box):
            return super().prove(expr, box)
        if (key := (expr, box, self.depth)) not in self._found:
            self.search.spend(1 + symbolic.size(expr) // 20)
            self._found[key] = None  # which also stops the rules from going in a circle
            self._found[key] = next(self.ways(expr, box), None)
        if (proof := self._found[key]) is None:
            raise Undecided
        return proof

    def ways(self, expr: sp.Expr, box: Box) -> Iterator[Proof]:
        heads = list(classes.outermost(expr))
        constants = [head for head in heads if not head.has(box.score)]
        if constants or (heads and all(lines.is_affine(head, box) for head in heads)):
            yield from tried(self.by_naming, expr, box, (constants or heads)[0])
        if constants or (not heads and directions.is_bent(expr, box)):
            return
        if not heads:
            yield from tried(self.through, expr, box, _plainest(lines.lines_in(expr, box), box))
        yield from self.composed(expr, box)
        for inner in _inner_parts(expr, box)[:_INNER_PARTS]:
            yield from tried(self.through, expr, box, inner)
        labels = [s for s, domain in box.of(expr).items() if domain.values]
        if labels and classes.can_split(expr, labels[0], box):
            yield from tried(self.by_cases, expr, box, labels[0], cut(box[labels[0]], ()))
            return
        if not heads and len(expr.free_symbols & {*box.scores}) > 1:
            yield from tried(self.by_hessian, expr, box)
        obstacle = self.obstacle
        yield from self.divided(expr, box, obstacle)
        yield from self.in_gaps(expr, box)
        self.obstacle = obstacle

    def by_naming(self, expr: sp.Expr, box: Box, head: sp.Expr) -> Proof:
        w = box.fresh(*_NAMES)
        part = self.prove(*classes.named(expr, head, w, box))
        return Proof(expr, Reason.NAMED, part.strict, (part,), w, meaning=head)

    def by_terms(self, expr: sp.Expr, box: Box) -> Proof:
        """A term that is not convex alone is taken with the others that are in its scores."""
        if not is_joint(expr, box):
            return super().by_terms(expr, box)

        def scores_in(term: sp.Expr) -> set[sp.Symbol]:
            return term.free_symbols & {*box.scores}

        straight, bent = sp.sift(expr.args, lambda term: lines.is_affine(term, box), binary=True)
        parts = {term: next(tried(self.prove, term, box), None) for term in bent}
        while lacking := [term for term, part in parts.items() if part is None]:
            scores = max(map(scores_in, lacking), key=len)
            group = [term for term in parts if scores_in(term) <= scores]
            parts = {term: part for term, part in parts.items() if term not in group}
            parts[sp.Add(*group)] = self.prove(sp.Add(*group), box)
        line = [Proof(sp.Add(*straight), Reason.AFFINE)] if straight else []
        proofs = (*filter(None, parts.values()), *line)
        return Proof(expr, Reason.SUM, any(part.strict for part in proofs), proofs)

    def through(self, expr: sp.Expr, box: Box, inner: sp.Expr) -> Proof:
        w = inner if inner.is_Symbol else box.fresh(*_NAMES)
        outer, within = composition.through(expr, inner, w, box)
        step = functools.partial(Proof, expr, Reason.THROUGH, symbol=w, meaning=inner)
        if lines.is_affine(inner, box):
            return step(parts=(self.prove(outer, within),))
        if outer.has(*KINKS) or any(symbolic.open_conditions(outer, within)):
            raise Undecided
        slope, is_share = symbolic.derivative(outer, w), isinstance(inner, softmax)
        falls = -1 in samples.seen(slope, within) and not is_share
        sign = self.search.show(slope, NONPOSITIVE if falls else NONNEGATIVE, within, self.depth)
        if is_share:
            return step(parts=(self.prove(outer, within),), sign=sign)
        parts = self.prove(outer, within), self.prove(-inner if falls else inner, box)
        return step(strict=parts[1].strict and 0 not in sign.signs, parts=parts, sign=sign)

    def by_hessian(self, expr: sp.Expr, box: Box) -> Proof:
        inside, scores = composition.interior(expr, box), tuple(filter(expr.has, box.scores))
        for z in sorted(scores, key=lambda s: box[s] != REALS):
            try:
                found = self.pieces(expr, inside.in_score(z))
            except Undecided:
                continue
            with self.sparingly():
                pieces = tuple(self.definite(piece, scores, inside.in_score(z)) for piece in found)
            parts = (self.prove(expr, inside.in_score(z)),) if pieces[1:] else ()
            is_definite = all(minor.sign.signs == POSITIVE for minor in pieces[0].minors)
            strict = is_definite and not parts and inside == box and scores == box.scores
            return Proof(expr, Reason.HESSIAN, strict, parts, z, pieces=pieces)
        raise Undecided

    def definite(self, piece: Piece, scores: minors.Scores, box: Box) -> Piece:
        """`piece`, with the minors that show its Hessian to be positive semidefinite."""
        chart = Chart(piece.low, piece.high, box)

        @functools.cache
        def entry(a: sp.Symbol, b: sp.Symbol) -> sp.Expr:
            second = second_derivative(piece.expr, a, b)
            self.search.spend_on(second)
            return normal.factor(chart.of(second), chart.box)

        @functools.cache
        def minor(chosen: minors.Scores) -> Minor:
            self.search.spend(len(chosen) * 2 ** len(chosen))  # as many products as it takes
            value = minors.determinant(entry, chosen, chart.box)
            sign = self.show("minor", value, NONNEGATIVE, chart.box)
            if sign.signs == NONNEGATIVE and chosen == scores[: len(chosen)]:
                sign = positive(value, chart.box) or sign
            return Minor(chosen, sign)

        needed = minors.leading(scores)
        if not all(minor(chosen).sign.signs == POSITIVE for chosen in needed[:-1]):
            needed = minors.principal(scores)
        return dataclasses.replace(piece, minors=tuple(map(minor, needed)))


def strictly(expr: sp.Expr, box: Box) -> Proof | None:
    """A proof that the Hessian is positive definite, where that is easy."""
    with contextlib.suppress(Undecided, OutOfSteps):
        certifier = JointCertifier(_STRICT_STEPS)
        certifier.depth = EASY[-1]
        is_easy = len(box.scores) <= _STRICT_SCORES and not expr.has(*KINKS)
        if is_easy and (proof := certifier.by_hessian(expr, box)).strict:
            return proof
    return None


def _plainest(found: Iterator[sp.Expr], box: Box) -> sp.Expr:
    """The first of some affine parts, or else its only score."""
    first, *others = filter((line := next(found)).has, box.scores)
    return line if others else first


def _inner_parts(expr: sp.Expr, box: Box) -> list[sp.Expr]:
    """Parts that are not affine, and outside which `expr` holds no score. A softmax comes first."""
    hole = sp.Dummy(real=True)
    parts = dict.fromkeys(p for p in sp.preorder_traversal(expr) if isinstance(p, sp.Expr))
    bent = (p for p in parts if p not in (expr, -expr) and not lines.is_affine(p, box))
    found = (p for p in bent if not substitute(expr, {p: hole}).has(*box.scores))
    return sorted(found, key=lambda part: not isinstance(part, softmax))
