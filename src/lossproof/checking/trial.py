"""Tries one of a user's functions, and says how it fares."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from lossproof.checking import clipping, slips
from lossproof.checking.answers import Answers
from lossproof.checking.autodiff import Autodiff
from lossproof.checking.calling import Caller, is_from_torch, raised
from lossproof.checking.findings import Diagnosis, Finding, Slip
from lossproof.checking.grading import GLARING, Grade, Results, on_the_grid, some
from lossproof.checking.grid import CENTRE, Grid, Probe
from lossproof.checking.subject import Subject
from lossproof.checking.suspect import Suspect
from lossproof.formats import FLOAT64
from lossproof.formula.domain import Domain
from lossproof.program.kernelset import DERIVATIVES

_RETRIED = 3  # failing rows that are tried again among copies of themselves
_COPIES = 8  # of such a row, and then twice as many. No loss has so many scores.
_OFF_THE_KINK = 1e-4  # nearer to a landmark, a slip is lost in rounding or in the other piece
_BESIDE = 1e-3  # a step that leaves a kink behind, in float32 too
_WIDESPREAD = 1 / 20  # of the right results near landmarks: more wrong ones are wrong calculus
_SHORT_WAY = 2  # in the score. Over it, errors from rounding grow some e² times, and do not jump.
_LEAST_FACTOR = 1e-12  # away from 1: less may be the rounding of a constant and a few operations
_STEADY = 100  # times its spread over the scores, for an excess to be a factor and not noise
_SPREAD = (0.2, 0.5, 0.8)  # quantiles, which leave out results that have lost their digits
_RANGES = [Fraction(10**k) for k in range(1, 6)]  # of a score, that a report offers to assume
_FAILING = Grade.WRONG, Grade.NOT_FINITE

_KINK = (
    Slip.KINK,
    "It is wrong only at single points. Where max, min, abs, clamp or where switches, autodiff "
    "takes a slope by convention, which need not be that of the whole loss.",
)
_WHERE = (
    "The loss is finite there. Autodiff goes through both branches of a `where`, and 0 times the "
    "unused one's inf or NaN is NaN. Give that branch a harmless input too."
)
_TENSORS = " For a loss in PyTorch, give the framework as 'torch'."
_DETACHED = Slip.DETACHED, "Autodiff gives 0 everywhere. Look for detach, item or stop_gradient."


def tried(
    function: Caller,
    grid: Grid,
    answers: Answers,
    *,
    strict: bool,
    diagonal_will_do: bool,
    autodiff: Autodiff | None,
) -> Finding:
    """On the grid and then by Hypothesis. The finding is about one entry, the worst."""
    entries = on_the_grid(function, grid)
    mixed = [results for results in entries if len({*results.entry}) > 1]
    if function.is_diagonal and diagonal_will_do:
        entries = [results for results in entries if results not in mixed]
    if not any(results.having(*_FAILING) for results in entries):
        failing = Grade.IMPRECISE if strict else Grade.WRONG
        grid.search(lambda sample: any(results.grade(sample) >= failing for results in entries))
    trials = [Trial(results, answers, autodiff) for results in entries]
    failed = [trial for trial in trials if trial.results.having(*_FAILING)]
    failed.sort(key=lambda trial: not trial.is_widely_wrong())
    findings = ((trial.finding(strict), trial.results) for trial in failed[:1] or trials)
    found, worst = min(findings, key=lambda pair: (pair[0].ok, not pair[0].notes))
    if worst in mixed and not any(r[s] for r in mixed for s in r.finite()) and not found.ok:
        found = found.after(*slips.DIAGONAL)
    if failed and (advice := _narrowing(entries, grid.subject)):
        found = replace(found, notes=(*found.notes, advice))
    at_fault = [trial.results.entry for trial in failed] or [worst.entry] * bool(found.example)
    found = replace(found, entries=grid.subject.names(at_fault))
    return found if found.ok else answers.beside(found, worst.entry)


def _narrowing(entries: list[Results], subject: Subject) -> str | None:
    """If a function fails only far out, the assumptions under which it would not."""
    failures = [sample for results in entries for sample in results.having(*_FAILING)]
    assumptions, formula = [], subject.formula
    if subject.understood.over_classes or any(s.distance <= CENTRE for s in failures):
        return None  # a class's score takes no assumption
    for z in dict.fromkeys(sample.moving for sample in failures):
        nearest = min(abs(sample.score) for sample in failures if sample.moving == z)
        # A later score is most often a logarithm, for which the narrowest range is wide.
        reach = max((x for x in _RANGES[z == formula.scores[0] :] if x < nearest), default=0)
        narrowed = formula.domains[z].intersect(Domain(-reach, reach, True, True))
        if not (reach and narrowed):
            return None
        assumptions.append(repr(narrowed.describe(z.name)))
    assume = " and ".join(assumptions)
    return f"It fails only far out. If scores never get so large, say so: assume {assume}."


class Trial:
    """Says what is wrong with one entry of a function's results, if anything.

    `autodiff` is what made the function, if it is a derivative.
    """

    def __init__(self, results: Results, answers: Answers, autodiff: Autodiff | None) -> None:
        self.results, self.autodiff, self._suspect = results, autodiff, Suspect(results, answers)

    def finding(self, strict: bool) -> Finding:
        wrong, broken = map(self.results.having, _FAILING)
        if (wrong or broken) and (mixed := self._mixed_rows(wrong + broken)):
            return mixed
        if label := clipping.of_labels(self.results):
            return self._failure([label[0]], label[1])
        if wrong and (cut := self._cut_short(wrong)):
            sample = self.results.simplest(Grade.WRONG)
            return self._failure(cut + (self._not_finite()[0] if broken else []), sample)
        if wrong and (calculus := self._wrong_calculus(wrong, overflows=bool(broken))):
            return calculus
        if broken:
            return self._failure(*self._not_finite())
        return self._wrong_tail(wrong) if wrong else self._small_factor() or self._precision(strict)

    def is_widely_wrong(self) -> bool:
        right = self._central(Grade.RIGHT, Grade.IMPRECISE)
        return len(self._central(Grade.WRONG)) > _WIDESPREAD * len(right)

    def _central(self, *grades: Grade) -> list[Probe]:
        near = (s for s in self.results.finite() if _OFF_THE_KINK < s.distance <= CENTRE)
        return [s for s in near if self.results.grade(s) in grades]

    def _failure(self, diagnoses: list[Diagnosis], sample: Probe) -> Finding:
        return Finding.failed(len(self.results.entry), diagnoses, self.results.example(sample))

    def _mixed_rows(self, failed: list[Probe]) -> Finding | None:
        """A result that changes with the rows beside it, as a mean's does."""
        for sample in sorted(failed, key=self.results.grid.complexity)[:_RETRIED]:
            few, many = (self.results.aside(sample, n * _COPIES) for n in (1, 2))
            if few and math.isclose(few, 2 * many) and math.isfinite(few):
                note = f"It divides by the number of rows, here {_COPIES}. Return each row's own."
                example = replace(self.results.example(sample), returned=few)
                return Finding.failed(len(self.results.entry), [(Slip.FACTOR, note)], example)
            if self.results.grade_of(sample, few) < Grade.WRONG:
                note = "This row is right alone, but wrong among other rows."
                return self._failure([(Slip.ROWS, note)], sample)
        return None

    def _cut_short(self, wrong: list[Probe]) -> list[Diagnosis]:
        """By what autodiff makes of a switch, or by a clamp."""
        if self.autodiff and not any(map(self.results.__getitem__, self.results.finite())):
            return [_DETACHED]
        if self.autodiff and all(map(self._is_isolated, some(wrong))):
            return [_KINK]
        if self._suspect.follows_another_piece(wrong):
            return []
        return clipping.of_scores(self.results)

    def _is_isolated(self, sample: Probe) -> bool:
        z, step = sample.moving, _BESIDE * max(1, abs(sample.score))
        rows = (sample.row | {z.name: sample.score + side * step} for side in (1, -1))
        beside = (self.results.grid.at(z, row) for row in rows)
        return all(s is sample or self.results.grade(s) < Grade.WRONG for s in beside)

    def _wrong_calculus(self, wrong: list[Probe], overflows: bool) -> Finding | None:
        """None if the errors look like rounding: they lie in the tails, and fit no slip."""
        if self.is_widely_wrong():
            right = self._central(Grade.RIGHT, Grade.IMPRECISE)
            diagnoses = self._suspect.diagnose(right, self._central(Grade.WRONG))
            return self._failure(diagnoses, self.results.simplest(Grade.WRONG, CENTRE))
        if overflows or not (diagnoses := self._suspect.locate(wrong)):
            return None
        return self._failure(diagnoses, self.results.simplest(Grade.WRONG))

    def _not_finite(self) -> tuple[list[Diagnosis], Probe]:
        sample = self.results.simplest(Grade.NOT_FINITE)
        error, is_arithmetic = self.results.function.error_at(sample.row)
        if error and not is_arithmetic:
            wants_tensors = is_from_torch(error) and not self.results.grid.subject.framework
            return [(Slip.EXCEPTION, raised(error) + _TENSORS * wants_tensors)], sample
        got, format = self.results[sample], self.results.format
        what = raised(error) if error else f"It returns {got} where the truth is finite."
        slip, cause = Slip.OVERFLOW, f"A step overflows {format.name}, or rounds to 0 or 1."
        if sample.distance <= CENTRE:
            slip = Slip.UNDEFINED
            cause = "Look for 0/0, 0 * inf, or the logarithm or root of a negative number."
        if self.autodiff and self.autodiff.is_finite(sample.row):
            if self.autodiff.has_where and math.isnan(got):
                return [(Slip.WHERE, f"{what} {_WHERE}")], sample
            what += " The loss itself is finite there, but autodiff goes through each step of it."
        return [(slip, f"{what} {cause}")], sample

    def _wrong_tail(self, wrong: list[Probe]) -> Finding:
        sample = self.results.simplest(Grade.WRONG)
        if any(map(self._jumps_at, wrong)):
            note = "It is right for most scores, and jumps to a wrong result for others."
            return self._failure([(Slip.BRANCH, note)], sample)
        note = "It is right for most scores. Here it loses its digits, or takes a wrong branch."
        return self._failure([(Slip.CANCELLATION, note)], sample)

    def _jumps_at(self, sample: Probe) -> bool:
        """Whether the error is large here, though it is negligible a short way off."""
        results, true = self.results, self.results.true(sample)
        error = abs(results[sample] - true)
        return error > GLARING * results.typical and any(
            abs(results.true(other) - true) < error / 2
            for other in results.having(Grade.RIGHT, Grade.IMPRECISE)
            if other.setting == sample.setting and abs(other.score - sample.score) < _SHORT_WAY
        )

    def _small_factor(self) -> Finding | None:
        """A factor too near 1 to show in any one result, as from a constant cut short."""
        results, true = self.results, self.results.true
        if results.format != FLOAT64:
            return None
        near = [s for s in results.finite() if s.distance <= CENTRE and true(s)]
        excess = [results[s] / true(s) - 1 for s in near]
        low, middle, high = np.quantile(excess or [0], _SPREAD, method="lower")
        if not abs(middle) > max(_LEAST_FACTOR, _STEADY * (high - low)):
            return None
        simplest = min(near, key=results.grid.complexity)
        return self._failure([slips.multiple(f"{1 + middle:.14g}")], simplest)

    def _precision(self, strict: bool) -> Finding:
        results, kernel = self.results, DERIVATIVES[len(self.results.entry)]
        notes = [] if results.function.takes_arrays else ["It takes single rows, but no arrays."]
        if not results.having(Grade.IMPRECISE):
            return Finding(kernel, True, notes=tuple(notes))
        sample = results.simplest(Grade.IMPRECISE, shrink=strict)
        loss = "loses relative precision" + " in a tail" * (sample.distance > CENTRE)
        if not math.isfinite(results[sample]):
            loss = "has no value where the loss or a derivative overflows"
        if results.format != results.grid.format:
            loss = f"works in {results.format.name}"
        notes.append(f"The calculus is right, but it {loss}, so it misses the strict bound.")
        named = (Slip.PRECISION,) * strict
        return Finding(kernel, not strict, named, tuple(notes), results.example(sample))
