"""The verdict on convexity in the scores, for all labels and parameters in their domains."""

import contextlib
import dataclasses
import enum
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from types import ModuleType

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import ANY, NONNEGATIVE, NONZERO, POSITIVE, Box, Undecided
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K, OverClasses
from lossproof.guard import exact_work, lazy
from lossproof.json_types import Json
from lossproof.prove import checker, classes
from lossproof.prove.evidence import Obstacle, Proof, Region, Witness, as_json
from lossproof.prove.search import directions, intervals, refute
from lossproof.prove.search.certify import EASY, HARD, Aim, Certifier
from lossproof.prove.search.joint import JointCertifier, is_joint, strictly

STEPS = 3000  # of search for a proof: a few seconds at worst
BRIEF_STEPS = 600  # for each of several scores alone
SMOOTH_STEPS = 600  # fewer, since smoothness asks nothing of the second derivative
_COUNTS = 2  # values of K at which a witness is sought: much shows first with three classes


class Verdict(enum.StrEnum):
    CONVEX = "convex"
    NOT_CONVEX = "not convex"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Convexity:
    """A verdict with its evidence: a `proof`, a `witness`, or the `obstacle` to a proof."""

    verdict: Verdict
    expr: sp.Expr = field(repr=False)
    box: Box = field(repr=False)
    strict: bool | None = None  # None where neither is shown
    proof: Proof | None = field(default=None, repr=False)
    witness: Witness | None = None
    flat: Witness | None = field(default=None, repr=False)  # shows that it is not strict
    obstacle: Obstacle | None = None
    gaps: tuple[sp.Expr, ...] = field(default=(), repr=False)  # open, and no longer in `expr`

    @lazy
    def by_score(self) -> dict[str, "Convexity"]:
        """The verdict in each score alone, for all values of the others. Empty over classes.

        Where the scores together are proved convex, that proof is the evidence for each.
        """
        if not self.box.further:
            return {} if self.expr.has(OverClasses) else {self.box.score.name: self}
        if self.proof:
            whole = dataclasses.replace(self, strict=self.strict or None, flat=None)
            return {z.name: whole for z in self.box.scores}
        boxes = map(self.box.in_score, self.box.scores)
        return {box.score.name: _judge(self.expr, box, self.gaps, briefly=True) for box in boxes}

    @lazy
    def regions(self) -> tuple[Region, ...]:
        """Intervals of z on which it is proved convex all the same, at the witness's parameters."""
        if self.proof or self.gaps or is_joint(self.expr, self.box):
            return ()
        values = self.witness.values if self.witness else next(refute.settings(self.expr, self.box))
        return tuple(intervals.convex_regions(self.expr, self.box, values))

    @exact_work()
    def check(self) -> None:
        """Raises `checker.Rejected` unless the evidence shows the verdict."""
        if self.verdict is Verdict.CONVEX and self.proof:
            checker.check_proof(self.proof, self.expr, self.box)
        elif self.verdict is Verdict.NOT_CONVEX and self.witness:
            checker.check_witness(self.witness, self.expr, self.box)
        elif self.verdict is not Verdict.UNKNOWN:
            raise checker.Rejected("there is no evidence for the verdict")
        is_strict = self.verdict is Verdict.CONVEX and self.proof and self.proof.strict
        if self.strict and not is_strict:
            raise checker.Rejected("there is no proof of strictness")
        if self.strict is False and self.verdict is not Verdict.NOT_CONVEX:
            if not self.flat:
                raise checker.Rejected("there is no straight piece")
            checker.check_flat(self.flat, self.expr, self.box)

    def to_json(self) -> Json:
        evidence = {name: getattr(self, name) for name in ("proof", "witness", "flat", "obstacle")}
        evidence["regions"] = self.regions
        found = {name: as_json(item) for name, item in evidence.items() if item}
        if self.box.further:
            found["by_score"] = {
                name: each._headline() if self.proof else each.to_json()
                for name, each in self.by_score.items()
            }
        return self._headline() | found

    def _headline(self) -> Json:
        return {"verdict": str(self.verdict), "strict": self.strict}


def decide(formula: Formula, briefly: bool = False) -> Convexity:
    """No verdict but "unknown" is given until the checker has accepted its evidence.

    `briefly` is for one score among several, which gets a share of the usual search.
    """
    return _judge(formula.expr, Box.around(formula), formula.gaps, briefly)


def _judge(expr: sp.Expr, box: Box, gaps: tuple[sp.Expr, ...], briefly: bool) -> Convexity:
    found = _decide(expr, box, briefly)
    if (obstacle := _open_gap(gaps, box)) is None:
        return found
    if found.witness and _is_defined_at(found.witness, gaps, box):
        return dataclasses.replace(found, gaps=gaps)
    return Convexity(Verdict.UNKNOWN, expr, box, obstacle=obstacle, gaps=gaps)


def open_gap(formula: Formula) -> Obstacle | None:
    """What is left to show, if a part that cancelled may have no value inside the domain."""
    return _open_gap(formula.gaps, Box.around(formula))


def _open_gap(gaps: tuple[sp.Expr, ...], whole: Box) -> Obstacle | None:
    for z in whole.scores:
        whole = whole.where(z, Domain(whole[z].low, whole[z].high))
    for z, gap in itertools.product(whole.scores, gaps):
        box = whole.in_score(z)
        obstacle = next(_doubts(gap, box), None) if gap.has(z) else None
        certifier = Certifier(SMOOTH_STEPS, Aim.CONTINUOUS)
        if obstacle and (gap.has(OverClasses) or not certifier.run(gap, box)):
            return obstacle
    return None


def _doubts(gap: sp.Expr, box: Box) -> Iterator[Obstacle]:
    """The signs under which `gap` has a value, unless interval arithmetic shows them."""
    for part in sp.postorder_traversal(gap):
        if isinstance(part, sp.log):
            need = POSITIVE
        elif part.is_Pow:
            need = ANY if part.exp.is_Integer else NONNEGATIVE
            need = need & NONZERO if part.exp.is_negative else need
        else:
            continue
        if not ranges.signs(base := part.args[0], box) <= need:
            yield Obstacle("smooth", base, need, box.of(base))


def _is_defined_at(witness: Witness, gaps: tuple[sp.Expr, ...], box: Box) -> bool:
    points = [witness.at(step, box.score) for step in witness.points]
    return all(
        gap.free_symbols <= point.keys() and ranges.evaluate(gap, point).is_finite()
        for gap in gaps
        for point in points
    )


@functools.lru_cache(maxsize=64)
def _decide(expr: sp.Expr, box: Box, briefly: bool) -> Convexity:
    steps = BRIEF_STEPS if briefly else STEPS
    certifier = (JointCertifier if is_joint(expr, box) else Certifier)(steps)

    def candidates() -> Iterator[Proof | Witness | None]:
        yield from _found(_searcher(expr, box).glance, expr, box)
        yield certifier.run(expr, box, EASY)
        if briefly or is_joint(expr, box):
            yield from _found(directions.hunt, expr, box)
        else:
            yield from refute.hunt(expr, box, certifier.obstacle)
        yield certifier.run(expr, box, HARD)
        for z in box.scores if box.further else ():
            if witness := _decide(expr, box.in_score(z), True).witness:
                yield directions.in_all_scores(witness, z, box)

    for evidence in filter(None, candidates()):
        if isinstance(evidence, Witness):
            found = Convexity(Verdict.NOT_CONVEX, expr, box, False, witness=evidence)
        else:
            found = _with_strictness(evidence, box)
        with contextlib.suppress(checker.Rejected):
            found.check()
            return found
    obstacle = certifier.obstacle
    if obstacle and is_joint(expr, box) and not obstacle.box.keys() <= box.keys():
        obstacle = None  # it is in the names of an attempt that the reader has not seen
    return Convexity(Verdict.UNKNOWN, expr, box, obstacle=obstacle)


def _with_strictness(proof: Proof, box: Box) -> Convexity:
    expr = proof.expr
    flat = None if proof.strict else next(_found(_searcher(expr, box).straight, expr, box), None)
    if box.further and not (proof.strict or flat):
        proof = strictly(expr, box) or proof
    strict = proof.strict or (False if flat else None)
    return Convexity(Verdict.CONVEX, expr, box, strict, proof, flat=flat)


def _searcher(expr: sp.Expr, box: Box) -> ModuleType:
    return directions if box.further or expr.has(OverClasses) else refute


def _found(
    look: Callable[[sp.Expr, Box], Iterator[Witness]], expr: sp.Expr, box: Box
) -> Iterator[Witness]:
    """What `look` finds. Over classes it looks at the sums written out, for a few small K."""
    if not expr.has(OverClasses):
        yield from look(expr, box)
        return
    for count in [n for n in range(classes.MAX_WRITTEN + 1) if n in box[K]][:_COUNTS]:
        with contextlib.suppress(Undecided):
            for found in look(*classes.written_out(expr, box, count)):
                yield dataclasses.replace(found, values={K: Fraction(count)} | found.values)


def is_smooth(formula: Formula) -> bool:
    """True only if the value and the gradient are shown to be continuous in each score."""
    expr, box = formula.expr, Box.around(formula)
    parts = (expr, *(head.args[0] for head in sp.ordered(expr.atoms(OverClasses))))
    return all(_is_smooth(part, box) for part in parts) and open_gap(formula) is None


def _is_smooth(expr: sp.Expr, box: Box) -> bool:
    """A sum over classes is smooth if its term is, and then counts as one more score."""
    scores = list(box.scores)
    for head in dict.fromkeys(classes.outermost(expr)):
        w = box.fresh("w")
        expr, box = classes.replaced(expr, {head: w}), box.where(w, ranges.span(head, box))
        scores += [w] * head.has(box.score)
    return all(Certifier(SMOOTH_STEPS, Aim.SMOOTH).run(expr, box.in_score(z)) for z in scores)
