"""Names the slip behind a function's wrong results, by trying each usual one against them."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import sympy as sp

from lossproof.backends.tests.probes import Row
from lossproof.checking import slips
from lossproof.checking.answers import Answers, value
from lossproof.checking.calling import Caller, Malformed
from lossproof.checking.findings import Slip
from lossproof.checking.grading import CLEAR, GLARING, Grader
from lossproof.checking.grid import CENTRE, Probe
from lossproof.checking.slips import Diagnosis, Guess
from lossproof.formula.reading import Formula

Result = tuple[Probe, float]

_ENOUGH = 4  # results, or a match may be chance
_SAMPLE = 40  # results that a guess is tried on: more cost time, and change no answer
_STRAYS = 0.1  # the share of results that may miss a right guess, having lost their digits
_NEARLY_ONE = 1e-4  # a factor this near to 1 needs more than six digits to show


@dataclass(frozen=True)
class Suspect:
    """A function that gave wrong results for one entry."""

    function: Caller
    grader: Grader
    answers: Answers

    def diagnose(self, right: list[Result], wrong: list[Result]) -> list[Diagnosis]:
        """What explains all the results, or else just the wrong ones."""
        if found := self._explain(some(right + wrong), some(wrong)):
            return found
        if self.follows_another_piece(wrong):
            return [slips.OTHER_PIECE]
        found = self._explain(some(wrong), some(wrong)) or self._by_label(wrong)
        return found + self._confined(right, wrong, explained=bool(found))

    def locate(self, wrong: list[Result]) -> list[Diagnosis]:
        """What explains the wrong results of a function that is mostly right."""
        if self.follows_another_piece(wrong):
            return [slips.OTHER_PIECE]
        if all(sample.distance == 0 for sample, _ in wrong):
            return [slips.AT_POINTS]
        found = list(self._proportional(some(wrong)))[:1] if len(wrong) >= 2 * _ENOUGH else []
        if found or any(CLEAR < sample.distance <= CENTRE for sample, _ in wrong):
            return [*found, slips.PARTLY]
        return []

    @property
    def _formula(self) -> Formula:
        return self.grader.grid.formula

    @property
    def _forms(self) -> list[sp.Expr]:
        return self.answers.forms(self.grader.entry)

    def _explain(self, results: list[Result], wrong: list[Result]) -> list[Diagnosis]:
        if len({sample.score for sample, _ in wrong}) < _ENOUGH:
            return []
        plainest = list(itertools.islice(self._proportional(results), 1))
        if found := plainest + list(itertools.islice(self._called_otherwise(results), 1)):
            return found
        return list(itertools.islice(self._other_slips(results), 1))

    def _other_slips(self, results: list[Result]) -> Iterator[Diagnosis]:
        yield from self._fitting(results, slips.other_entries(self._formula, self.grader.entry))
        yield from self._fitting(results, slips.chain_rule(self._formula, self.grader.entry))
        mutants = self._fitting(results, slips.mutants(self._forms))
        offsets = {s.setting: got - self.grader.true(s) for s, got in results}
        is_tested = 2 * len(offsets) <= len(results)  # one result fits any offset
        if is_tested and self._matches(results, lambda s: self.grader.true(s) + offsets[s.setting]):
            yield from (diagnosis for diagnosis in mutants if diagnosis[0] is Slip.TERM)
            yield slips.offset(dict.fromkeys(s.moving for s, _ in results))
        yield from mutants

    def _by_label(self, wrong: list[Result]) -> list[Diagnosis]:
        """One slip, made once in each label's case."""
        found, name = [], self._formula.label.name
        for label in self._formula.label_values:
            if mine := some([r for r in wrong if r[0].row[name] == float(label)]):
                forms = [form.xreplace({self._formula.label: label}) for form in self._forms]
                mutants = self._fitting(mine, slips.mutants(forms))
                if not (first := next(itertools.chain(self._proportional(mine), mutants), None)):
                    return []
                found.append(slips.for_label(self._formula, label, first))
        return found

    def _close(self, a: float, b: float) -> bool:
        size = abs(b) + GLARING * self.grader.typical
        return abs(a - b) <= self.grader.slack * size < math.inf

    def _matches(self, results: list[Result], guess: Callable[[Probe], float]) -> bool:
        misses = (s for s, got in results if not self._close(got, guess(s)))
        allowed = int(_STRAYS * len(results))
        return not list(itertools.islice(misses, allowed, allowed + 1))

    def _fitting(self, results: list[Result], guesses: Iterable[Guess]) -> Iterator[Diagnosis]:
        return (found for found, guess in guesses if self._matches(results, self._evaluator(guess)))

    def _proportional(self, results: list[Result]) -> Iterator[Diagnosis]:
        ratios = sorted(got / self.grader.true(s) for s, got in results if self.grader.true(s))
        ratio = ratios[len(ratios) // 2] if ratios else math.nan
        if ratio and self._matches(results, lambda s: ratio * self.grader.true(s)):
            if math.isclose(ratio, -1, rel_tol=self.grader.slack):
                yield slips.minus(self._formula, self.grader.entry)
            else:
                yield slips.multiple(
                    format(ratio, ".6g" if abs(ratio - 1) > _NEARLY_ONE else ".13g")
                )
        yield from self._fitting(results, slips.scalings(self._formula, self.grader.entry))

    def _called_otherwise(self, results: list[Result]) -> Iterator[Diagnosis]:
        """Changes to the arguments that make the function right."""
        samples = [sample for sample, _ in results]
        for diagnosis, arguments, entry in slips.miscalls(self._formula, self.grader.entry):
            changes = ({x.name: value(new, s.row) for x, new in arguments.items()} for s in samples)
            try:
                got = self.function([s.row | new for s, new in zip(samples, changes, strict=True)])
            except Malformed:
                continue
            if self._matches(
                list(zip(samples, got[entry].tolist(), strict=True)), self.grader.true
            ):
                yield diagnosis

    def _evaluator(self, expr: sp.Expr) -> Callable[[Probe], float]:
        return lambda sample: value(expr, self._inputs(sample))

    @functools.cached_property
    def _inputs(self) -> Callable[[Probe], Row]:
        """A value for each symbol that a guess may hold."""
        names = [truth.name for truth in slips.rights(self._formula)]

        @functools.cache
        def inputs(sample: Probe) -> Row:
            truths = dict(zip(names, sample.values, strict=True))
            return self.answers.inputs(sample.row, self.grader.entry) | truths

        return inputs

    def follows_another_piece(self, wrong: list[Result]) -> bool:
        others = list(map(self._evaluator, slips.other_pieces(self._formula, self.grader.entry)))
        return bool(others) and all(
            any(self._close(x, f(s)) for f in others) for s, x in some(wrong)
        )

    def _confined(
        self, right: list[Result], wrong: list[Result], explained: bool
    ) -> list[Diagnosis]:
        """Whether the wrong results keep to one label, or to one stretch of z."""
        for y in self._formula.labels:
            labels = {sample.row[y.name] for sample, _ in wrong}
            if len(self._formula.domains[y].values) > 1 and len(labels) == 1:
                return [slips.only_for(y, f"{labels.pop():g}")]
        setting = wrong[0][0].setting
        scores = [[s.score for s, _ in r if s.setting == setting] for r in (right, wrong)]
        outside = [z for z in scores[0] if not min(scores[1]) <= z <= max(scores[1])]
        if len(outside if not explained else scores[0]) >= _ENOUGH or len(right) > 2 * len(wrong):
            return [slips.PARTLY]
        return []


def some(results: list[Result]) -> list[Result]:
    """Spread evenly."""
    return results[:: len(results) // _SAMPLE + 1]
