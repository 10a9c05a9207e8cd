"""Tries one of a user's functions, and says how it fares."""

import functools
import math
from collections.abc import Callable

import numpy as np

from lossproof.checking.answers import Answers
from lossproof.checking.calling import Caller
from lossproof.checking.findings import Example, Finding, Slip
from lossproof.checking.grading import CENTRE, GLARING, LARGEST, REMOTE, Grade, Grid, Probe, grader
from lossproof.checking.slips import Diagnosis, multiple
from lossproof.checking.suspect import Result, Suspect
from lossproof.program.kernelset import DERIVATIVES

_RETRIED = 3  # failing rows that are tried again among copies of themselves
_OFF_THE_KINK = 1e-4  # nearer to a landmark, a slip is lost in rounding or in the other piece
_WIDESPREAD = 1 / 20  # of the right results near landmarks: more wrong ones are wrong calculus
_PLATEAU = 3  # different scores with one result are no accident
_SHORT_WAY = 2  # in the score. Over it, errors from rounding grow some e² times, and do not jump.
_LEAST_FACTOR = 1e-12  # away from 1: less may be the rounding of a constant and a few operations
_STEADY = 100  # times its spread over the scores, for an excess to be a factor and not noise
_SPREAD = (0.2, 0.5, 0.8)  # quantiles, which leave out results that have lost their digits


class Trial:
    """One function, tried on the grid and then by Hypothesis."""

    def __init__(
        self, function: Caller, order: int, sampler: Grid, answers: Answers, strict: bool
    ) -> None:
        self.function, self.order, self.sampler, self.answers = function, order, sampler, answers
        self.strict = strict
        results = function([sample.row for sample in sampler.grid])
        self.results = dict(zip(sampler.grid, results.tolist(), strict=True))
        self.grader = grader(order, sampler.grid, results)
        self.grade = functools.cache(lambda sample: self.grader(sample, self.result(sample)))

    def result(self, sample: Probe) -> float:
        if sample not in self.results:
            self.results[sample] = float(self.function([sample.row])[0])
        return self.results[sample]

    def true(self, sample: Probe) -> float:
        return sample.truth.values[self.order]

    def having(self, *grades: Grade) -> list[Probe]:
        return [sample for sample in self.results if self.grade(sample) in grades]

    def finding(self) -> Finding:
        failing = Grade.IMPRECISE if self.strict else Grade.WRONG
        if not self.having(Grade.WRONG, Grade.NOT_FINITE):
            self.sampler.search(lambda sample: self.grade(sample) >= failing)
        wrong, broken = self.having(Grade.WRONG), self.having(Grade.NOT_FINITE)
        if (wrong or broken) and (mixed := self.mixed_rows(wrong + broken)):
            return mixed
        if wrong and (calculus := self.wrong_calculus(wrong, overflows=bool(broken))):
            return calculus
        if broken:
            return self.not_finite()
        return self.wrong_tail(wrong) if wrong else self.small_factor() or self.precision()

    def failure(self, diagnoses: list[Diagnosis], sample: Probe) -> Finding:
        slips = tuple(dict.fromkeys(slip for slip, _ in diagnoses))
        notes = tuple(note for _, note in diagnoses)
        return Finding(DERIVATIVES[self.order], False, slips, notes, self.example(sample))

    def example(self, sample: Probe) -> Example:
        return Example(sample.row, self.result(sample), self.true(sample))

    def is_glaring(self, sample: Probe) -> bool:
        return not math.isclose(self.result(sample), self.true(sample), rel_tol=GLARING)

    def simplest(self, wanted: Callable[[Probe], bool], shrink: bool = True) -> Probe:
        """The simplest wanted sample, from those with a glaring error if there are any."""
        glaring = any(wanted(sample) and self.is_glaring(sample) for sample in self.results)

        def shows(sample: Probe) -> bool:
            return wanted(sample) and (not glaring or self.is_glaring(sample))

        if shrink:
            self.sampler.search(shows)
        return min(filter(shows, self.results), key=Probe.complexity)

    def mixed_rows(self, failed: list[Probe]) -> Finding | None:
        """A result that changes with the rows beside it, as a mean's does."""
        for sample in sorted(failed, key=Probe.complexity)[:_RETRIED]:
            few, many = (self.function([sample.row] * n)[0] for n in (2, 4))
            if few and math.isclose(few, 2 * many) and math.isfinite(few):
                self.results[sample] = float(many)
                note = "It divides by the number of rows, here 4. Return each row's own result."
                return self.failure([(Slip.FACTOR, note)], sample)
            if self.grader(sample, few) < Grade.WRONG:
                note = "This row is right alone, but wrong among other rows."
                return self.failure([(Slip.ROWS, note)], sample)
        return None

    def wrong_calculus(self, wrong: list[Probe], overflows: bool) -> Finding | None:
        """None if the errors look like rounding: they lie in the tails, and fit no slip."""

        def central(samples: list[Probe]) -> list[Result]:
            results = [(s, self.result(s)) for s in samples if _OFF_THE_KINK < s.distance <= CENTRE]
            return [(s, got) for s, got in results if math.isfinite(got + self.true(s))]

        right, inside = central(self.having(Grade.RIGHT, Grade.IMPRECISE)), central(wrong)
        suspect = Suspect(self.function, self.sampler, self.grader, self.answers)
        if len(inside) > _WIDESPREAD * len(right):
            diagnoses = suspect.diagnose(right, inside)
            near = self.simplest(lambda s: self.grade(s) == Grade.WRONG and s.distance <= CENTRE)
            return self.failure(diagnoses, near)
        if overflows or not (diagnoses := suspect.locate([(s, self.result(s)) for s in wrong])):
            return None
        return self.failure(diagnoses, self.simplest(lambda s: self.grade(s) == Grade.WRONG))

    def not_finite(self) -> Finding:
        sample = self.simplest(lambda s: self.grade(s) == Grade.NOT_FINITE)
        error, is_arithmetic = self.function.error_at(sample.row)
        raised = f"It raises {type(error).__name__}: {error}." if error else ""
        if error and not is_arithmetic:
            return self.failure([(Slip.EXCEPTION, raised)], sample)
        what = raised or f"It returns {self.result(sample)} where the truth is finite."
        if sample.distance <= CENTRE:
            cause = "Look for 0/0, 0 * inf, or the logarithm or root of a negative number."
            return self.failure([(Slip.UNDEFINED, f"{what} {cause}")], sample)
        notes = [f"{what} A step on the way overflows, or rounds to 0 or 1."]
        if sample.distance > REMOTE:
            z = self.sampler.formula.score
            notes.append(f"If scores never get so large, say so: assume '{z} in [-1e5, 1e5]'.")
        return self.failure([(Slip.OVERFLOW, note) for note in notes], sample)

    def wrong_tail(self, wrong: list[Probe]) -> Finding:
        sample = self.simplest(lambda s: self.grade(s) == Grade.WRONG)
        if any(self.jumps_at(s) for s in wrong):
            note = "It is right for most scores, and jumps to a wrong result for others."
            return self.failure([(Slip.BRANCH, note)], sample)
        beyond = [s for s in wrong if self.result(s) == self.result(max(wrong, key=_distance))]
        if len({s.score for s in beyond}) >= _PLATEAU:
            note = "It levels off in a tail. A clip, an added epsilon or rounding cuts it short."
            return self.failure([(Slip.CLIPPING, note)], sample)
        note = "It is right for most scores. Here it loses its digits, or takes a wrong branch."
        return self.failure([(Slip.CANCELLATION, note)], sample)

    def jumps_at(self, sample: Probe) -> bool:
        """Whether the error is large here, though it is negligible a short way off."""
        error = abs(self.result(sample) - self.true(sample))
        return error > GLARING * self.grader.typical and any(
            self.grade(other) <= Grade.IMPRECISE
            and abs(other.score - sample.score) < _SHORT_WAY
            and abs(self.true(other) - self.true(sample)) < error / 2
            for other in self.results
            if other.setting == sample.setting
        )

    def small_factor(self) -> Finding | None:
        """A factor too near 1 to show in any one result, as from a constant cut short."""
        near = [s for s in self.results if s.distance <= CENTRE and 0 < abs(self.true(s)) < LARGEST]
        excess = [self.result(s) / self.true(s) - 1 for s in near]
        low, middle, high = np.quantile(excess or [0], _SPREAD, method="lower")
        if self.grader.single or not abs(middle) > max(_LEAST_FACTOR, _STEADY * (high - low)):
            return None
        return self.failure([multiple(f"{1 + middle:.14g}")], min(near, key=Probe.complexity))

    def precision(self) -> Finding:
        notes = [] if self.function.takes_arrays else ["It takes single numbers, but no arrays."]
        if not self.having(Grade.IMPRECISE):
            return Finding(DERIVATIVES[self.order], True, notes=tuple(notes))
        sample = self.simplest(lambda s: self.grade(s) == Grade.IMPRECISE, shrink=self.strict)
        where = " in a tail" if sample.distance > CENTRE else ""
        loss = "works in float32" if self.grader.single else f"loses relative precision{where}"
        notes.append(f"The calculus is right, but it {loss}, so it misses the strict bound.")
        kernel, slips = DERIVATIVES[self.order], (Slip.PRECISION,) * self.strict
        return Finding(kernel, not self.strict, slips, tuple(notes), self.example(sample))


def _distance(sample: Probe) -> float:
    return sample.distance
