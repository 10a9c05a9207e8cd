"""Names the slip behind a function's wrong results, by trying each usual one against them."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb

from lossproof.backends.tests.probes import Row
from lossproof.checking import slips
from lossproof.checking.answers import Answers
from lossproof.checking.calling import Caller, Given, Labels, Malformed
from lossproof.checking.findings import Slip
from lossproof.checking.grading import CENTRE, CLEAR, GLARING, Grader, Grid, Probe
from lossproof.checking.slips import Diagnosis, Guess, Miscall
from lossproof.formula.reading import Formula
from lossproof.oracle.balls import enclose

Result = tuple[Probe, float]

_ENOUGH = 4  # results, or a match may be chance
_SAMPLE = 40  # results that a guess is tried on: more cost time, and change no answer
_STRAYS = 0.1  # the share of results that may miss a right guess, having lost their digits
_NEARLY_ONE = 1e-4  # a factor this near to 1 needs more than six digits to show


@dataclass(frozen=True)
class Suspect:
    """A function that gave wrong results."""

    function: Caller
    sampler: Grid
    grader: Grader
    answers: Answers

    def diagnose(self, right: list[Result], wrong: list[Result]) -> list[Diagnosis]:
        """What explains all the results, or else just the wrong ones."""
        if found := self._explain(_some(right + wrong), _some(wrong)):
            return found
        if self._follows_another_piece(_some(wrong)):
            return [slips.OTHER_PIECE]
        found = self._explain(_some(wrong), _some(wrong)) or self._by_label(wrong)
        return found + self._confined(right, wrong, explained=bool(found))

    def locate(self, wrong: list[Result]) -> list[Diagnosis]:
        """What explains the wrong results of a function that is mostly right."""
        if self._follows_another_piece(_some(wrong)):
            return [slips.OTHER_PIECE]
        if all(sample.distance == 0 for sample, _ in wrong):
            return [slips.AT_POINTS]
        found = list(self._proportional(_some(wrong)))[:1] if len(wrong) >= 2 * _ENOUGH else []
        if found or any(CLEAR < sample.distance <= CENTRE for sample, _ in wrong):
            return [*found, slips.PARTLY]
        return []

    @property
    def _formula(self) -> Formula:
        return self.sampler.formula

    @property
    def _forms(self) -> list[sp.Expr]:
        return self.answers.forms(self.grader.order)

    def _explain(self, results: list[Result], wrong: list[Result]) -> list[Diagnosis]:
        if len({sample.score for sample, _ in wrong}) < _ENOUGH:
            return []
        plainest = list(itertools.islice(self._proportional(results), 1))
        if found := plainest + list(itertools.islice(self._called_otherwise(results), 1)):
            return found
        return list(itertools.islice(self._other_slips(results), 1))

    def _other_slips(self, results: list[Result]) -> Iterator[Diagnosis]:
        yield from self._fitting(results, slips.other_orders(self.grader.order))
        yield from self._fitting(results, slips.chain_rule(self._formula, self.grader.order))
        mutants = self._fitting(results, slips.mutants(self._forms))
        offsets = {s.setting: got - self._true(s) for s, got in results}
        is_tested = 2 * len(offsets) <= len(results)  # one result fits any offset
        if is_tested and self._matches(results, lambda s: self._true(s) + offsets[s.setting]):
            yield from (diagnosis for diagnosis in mutants if diagnosis[0] is Slip.TERM)
            yield slips.offset(self._formula)
        yield from mutants

    def _by_label(self, wrong: list[Result]) -> list[Diagnosis]:
        """One slip, made once in each label's case."""
        found = []
        for label in self._formula.label_values:
            if mine := _some([r for r in wrong if r[0].setting[0] == float(label)]):
                forms = [form.xreplace({self._formula.label: label}) for form in self._forms]
                mutants = self._fitting(mine, slips.mutants(forms))
                if not (first := next(itertools.chain(self._proportional(mine), mutants), None)):
                    return []
                found.append(slips.for_label(self._formula, label, first))
        return found

    def _true(self, sample: Probe) -> float:
        return sample.truth.values[self.grader.order]

    def _close(self, a: float, b: float) -> bool:
        size = abs(b) + GLARING * self.grader.typical
        return abs(a - b) <= self.grader.slack * size < math.inf

    def _matches(self, results: list[Result], guess: Callable[[Probe], float]) -> bool:
        misses = (s for s, got in results if not self._close(got, guess(s)))
        allowed = int(_STRAYS * len(results))
        return not list(itertools.islice(misses, allowed, allowed + 1))

    def _fitting(self, results: list[Result], guesses: Iterable[Guess]) -> Iterator[Diagnosis]:
        return (found for found, guess in guesses if self._matches(results, _evaluator(guess)))

    def _proportional(self, results: list[Result]) -> Iterator[Diagnosis]:
        ratios = sorted(got / self._true(s) for s, got in results if self._true(s))
        ratio = ratios[len(ratios) // 2] if ratios else math.nan
        if ratio and self._matches(results, lambda s: ratio * self._true(s)):
            if math.isclose(ratio, -1, rel_tol=self.grader.slack):
                yield slips.minus(self._formula, self.grader.order)
            else:
                yield slips.multiple(
                    format(ratio, ".6g" if abs(ratio - 1) > _NEARLY_ONE else ".13g")
                )
        yield from self._fitting(results, slips.scalings(self._formula, self.grader.order))

    def _called_otherwise(self, results: list[Result]) -> Iterator[Diagnosis]:
        """Changes to the arguments that make the function right."""
        samples = [sample for sample, _ in results]
        for miscall in slips.miscalls(self._formula):
            changed = Caller(functools.partial(self._call_changed, miscall), self._formula)
            try:
                got = changed([sample.row for sample in samples]).tolist()
            except Malformed:
                continue
            if self._matches(list(zip(samples, got, strict=True)), self._true):
                yield miscall.diagnosis

    def _call_changed(self, miscall: Miscall, z: Given, y: Labels, values: Row) -> object:
        score, label = self._formula.score, self._formula.label

        def changed(x: sp.Symbol, z: float, y: float) -> float:
            return _value(miscall.arguments.get(x, x), {score.name: z, label.name: y})

        each = np.vectorize(changed, otypes=[float], excluded={0})
        return self.function.call(each(score, z, y)[()], each(label, z, y)[()], values)

    def _follows_another_piece(self, wrong: list[Result]) -> bool:
        others = list(map(_evaluator, slips.other_pieces(self._formula, self.grader.order)))
        return bool(others) and all(any(self._close(x, f(s)) for f in others) for s, x in wrong)

    def _confined(
        self, right: list[Result], wrong: list[Result], explained: bool
    ) -> list[Diagnosis]:
        """Whether the wrong results keep to one label, or to one stretch of z."""
        labels = {sample.setting[:1] for sample, _ in wrong}
        if len(self._formula.label_values) > 1 and len(labels) == 1:
            return [slips.only_for(self._formula.label, f"{labels.pop()[0]:g}")]
        setting = wrong[0][0].setting
        scores = [[s.score for s, _ in r if s.setting == setting] for r in (right, wrong)]
        outside = [z for z in scores[0] if not min(scores[1]) <= z <= max(scores[1])]
        if len(outside if not explained else scores[0]) >= _ENOUGH or len(right) > 2 * len(wrong):
            return [slips.PARTLY]
        return []


def _value(expr: sp.Expr, row: Row) -> float:
    ball = enclose(expr, {sp.Symbol(name, real=True): arb(x) for name, x in row.items()})
    return float(ball) if ball.is_finite() else math.nan


def _evaluator(expr: sp.Expr) -> Callable[[Probe], float]:
    names = [truth.name for truth in slips.TRUTHS]
    return lambda s: _value(expr, s.row | dict(zip(names, s.truth.values, strict=True)))


def _some(results: list[Result]) -> list[Result]:
    """Spread evenly."""
    return results[:: len(results) // _SAMPLE + 1]
