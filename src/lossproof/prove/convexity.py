"""The verdict on convexity in z, for all labels and parameters in their domains."""

import contextlib
import dataclasses
import enum
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import ANY, NONNEGATIVE, NONZERO, POSITIVE, Box
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.guard import exact_work, lazy
from lossproof.json_types import Json
from lossproof.prove import checker
from lossproof.prove.evidence import Obstacle, Proof, Region, Witness, as_json
from lossproof.prove.search import intervals, refute
from lossproof.prove.search.certify import EASY, HARD, Aim, Certifier

STEPS = 3000  # of search for a proof: a few seconds at worst
SMOOTH_STEPS = 600  # fewer, since smoothness asks nothing of the second derivative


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
    has_gap: bool = field(default=False, repr=False)  # one that `expr` no longer shows

    @lazy
    def regions(self) -> tuple[Region, ...]:
        """Intervals of z on which it is proved convex all the same, at the witness's parameters."""
        if self.proof or self.has_gap:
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
        if self.strict and not (
            self.verdict is Verdict.CONVEX and self.proof and self.proof.strict
        ):
            raise checker.Rejected("there is no proof of strictness")
        if self.strict is False and self.verdict is not Verdict.NOT_CONVEX:
            if not self.flat:
                raise checker.Rejected("there is no straight piece")
            checker.check_flat(self.flat, self.expr, self.box)

    def to_json(self) -> Json:
        evidence = {name: getattr(self, name) for name in ("proof", "witness", "flat", "obstacle")}
        evidence["regions"] = self.regions
        found = {name: as_json(item) for name, item in evidence.items() if item}
        return {"verdict": str(self.verdict), "strict": self.strict, **found}


def decide(formula: Formula) -> Convexity:
    """No verdict but "unknown" is given until the checker has accepted its evidence."""
    if formula.scores[1:]:
        return Convexity(Verdict.UNKNOWN, formula.expr, Box.around(formula), has_gap=True)
    found = _decide(formula.expr, Box.around(formula))
    if (obstacle := open_gap(formula)) is None:
        return found
    if found.witness and _is_defined_at(found.witness, formula):
        return dataclasses.replace(found, has_gap=True)
    return Convexity(Verdict.UNKNOWN, found.expr, found.box, obstacle=obstacle, has_gap=True)


def open_gap(formula: Formula) -> Obstacle | None:
    """What is left to show, if a part that cancelled may have no value inside the domain."""
    for score, gap in itertools.product(formula.scores, formula.gaps):
        ends = formula.domains[score]
        box = Box.around(formula.in_score(score)).where(score, Domain(ends.low, ends.high))
        obstacle = next(_doubts(gap, box), None) if gap.has(score) else None
        if obstacle and not Certifier(SMOOTH_STEPS, Aim.CONTINUOUS).run(gap, box):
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


def _is_defined_at(witness: Witness, formula: Formula) -> bool:
    points = [witness.values | {formula.score: score} for score in witness.points]
    return all(
        gap.free_symbols <= point.keys() and ranges.evaluate(gap, point).is_finite()
        for gap in formula.gaps
        for point in points
    )


@functools.lru_cache(maxsize=64)
def _decide(expr: sp.Expr, box: Box) -> Convexity:
    certifier = Certifier(STEPS)

    def candidates() -> Iterator[Proof | Witness | None]:
        yield refute.glance(expr, box)
        yield certifier.run(expr, box, EASY)
        yield refute.hunt(expr, box, certifier.obstacle)
        yield certifier.run(expr, box, HARD)

    for evidence in filter(None, candidates()):
        if isinstance(evidence, Witness):
            found = Convexity(Verdict.NOT_CONVEX, expr, box, False, witness=evidence)
        else:
            flat = None if evidence.strict else refute.straight(expr, box)
            strict = evidence.strict or (False if flat else None)
            found = Convexity(Verdict.CONVEX, expr, box, strict, evidence, flat=flat)
        if _checked(found):
            return found
    return Convexity(Verdict.UNKNOWN, expr, box, obstacle=certifier.obstacle)


def _checked(convexity: Convexity) -> Convexity | None:
    with contextlib.suppress(checker.Rejected):
        convexity.check()
        return convexity
    return None


def is_smooth(formula: Formula) -> bool:
    """True only if the value and the gradient are shown to be continuous in each score."""
    boxes = (Box.around(formula.in_score(score)) for score in formula.scores)
    proofs = (Certifier(SMOOTH_STEPS, Aim.SMOOTH).run(formula.expr, box) for box in boxes)
    return all(proofs) and open_gap(formula) is None
