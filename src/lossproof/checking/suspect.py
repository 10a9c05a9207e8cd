"""Names the slip behind a function's wrong results, by trying each usual one against them."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import sympy as sp

from lossproof.backends.tests.probes import Row
from lossproof.checking import slips
from lossproof.checking.answers import Answers, value
from lossproof.checking.calling import Malformed
from lossproof.checking.findings import Diagnosis, Slip
from lossproof.checking.grading import CLEAR, ENOUGH, GLARING, Results, some
from lossproof.checking.grid import CENTRE, Probe
from lossproof.checking.slips import Guess

_STRAYS = 0.1  # the share of results that may miss a right guess, having lost their digits
_NEARLY_ONE = 1e-4  # a factor this near to 1 needs more than six digits to show


class Suspect:
    """A function that gave wrong results for one entry."""

    def __init__(self, results: Results, answers: Answers) -> None:
        self.results, self.answers, self.true = results, answers, results.true
        self.formula, self.entry = results.grid.formula, results.entry
        self._inputs = functools.cache(self._find_inputs)

    def diagnose(self, right: list[Probe], wrong: list[Probe]) -> list[Diagnosis]:
        """What explains all the results, or else just the wrong ones."""
        if found := self._explain(some(right + wrong), some(wrong)):
            return found
        if self.follows_another_piece(wrong):
            return [slips.OTHER_PIECE]
        found = self._explain(some(wrong), some(wrong)) or self._by_label(wrong)
        return found + self._confined(right, wrong, explained=bool(found))

    def locate(self, wrong: list[Probe]) -> list[Diagnosis]:
        """What explains the wrong results of a function that is mostly right."""
        if self.follows_another_piece(wrong):
            return [slips.OTHER_PIECE]
        if all(sample.distance == 0 for sample in wrong):
            return [slips.AT_POINTS]
        found = _first(self._proportional(some(wrong))) if len(wrong) >= 2 * ENOUGH else []
        if found or any(CLEAR < sample.distance <= CENTRE for sample in wrong):
            return [*found, slips.PARTLY]
        return []

    def follows_another_piece(self, wrong: list[Probe]) -> bool:
        others = slips.other_pieces(self.formula, self.entry)
        return bool(others) and all(
            any(self._close(self.results[s], self._value(piece, s)) for piece in others)
            for s in some(wrong)
        )

    def _explain(self, samples: list[Probe], wrong: list[Probe]) -> list[Diagnosis]:
        if len({sample.score for sample in wrong}) < ENOUGH:
            return []
        found = _first(self._proportional(samples)) + _first(self._called_otherwise(samples))
        return found or _first(self._other_slips(samples))

    def _other_slips(self, samples: list[Probe]) -> Iterator[Diagnosis]:
        yield from self._fitting(samples, slips.in_the_calculus(self.formula, self.entry))
        mutants = self._fitting(samples, slips.mutants(self.answers.forms(self.entry)))
        offsets = {s.setting: self.results[s] - self.true(s) for s in samples}
        is_tested = 2 * len(offsets) <= len(samples)  # one result fits any offset
        if is_tested and self._matches(samples, lambda s: self.true(s) + offsets[s.setting]):
            yield from (diagnosis for diagnosis in mutants if diagnosis[0] is Slip.TERM)
            names = " or ".join(dict.fromkeys(s.moving.name for s in samples))
            yield Slip.TERM, f"It lacks, or adds, a term that does not depend on {names}."
        yield from mutants

    def _by_label(self, wrong: list[Probe]) -> list[Diagnosis]:
        """One slip, made once in each label's case."""
        found, y = [], self.formula.label
        for label in self.formula.label_values:
            if mine := some([s for s in wrong if s.row[y.name] == float(label)]):
                forms = [form.xreplace({y: label}) for form in self.answers.forms(self.entry)]
                mutants = self._fitting(mine, slips.mutants(forms))
                if not (first := next(itertools.chain(self._proportional(mine), mutants), None)):
                    return []
                found.append(slips.after(f"For {y} = {label}:", first))
        return found

    def _close(self, a: float, b: float) -> bool:
        size = abs(b) + GLARING * self.results.typical
        return abs(a - b) <= self.results.slack * size < math.inf

    def _matches(
        self,
        samples: list[Probe],
        guess: Callable[[Probe], float],
        got: dict[Probe, float] | None = None,
    ) -> bool:
        misses = (s for s in samples if not self._close((got or self.results)[s], guess(s)))
        return not any(itertools.islice(misses, int(_STRAYS * len(samples)), None))

    def _fitting(self, samples: list[Probe], guesses: Iterable[Guess]) -> Iterator[Diagnosis]:
        for diagnosis, guess in guesses:
            if self._matches(samples, functools.partial(self._value, guess)):
                yield diagnosis

    def _proportional(self, samples: list[Probe]) -> Iterator[Diagnosis]:
        ratios = sorted(self.results[s] / self.true(s) for s in samples if self.true(s))
        ratio = ratios[len(ratios) // 2] if ratios else math.nan
        if ratio and self._matches(samples, lambda s: ratio * self.true(s)):
            if math.isclose(ratio, -1, rel_tol=self.results.slack):
                yield slips.minus(self.formula, self.entry)
            else:
                yield slips.multiple(f"{ratio:.{6 if abs(ratio - 1) > _NEARLY_ONE else 13}g}")
        yield from self._fitting(samples, slips.scalings(self.formula, self.entry))

    def _called_otherwise(self, samples: list[Probe]) -> Iterator[Diagnosis]:
        """Changes to the arguments that make the function right."""
        for diagnosis, arguments, entry in slips.miscalls(self.formula, self.entry):
            rows = [
                s.row | {x.name: value(v, s.row) for x, v in arguments.items()} for s in samples
            ]
            with contextlib.suppress(Malformed):
                got = dict(zip(samples, self.results.function(rows)[entry].tolist(), strict=True))
                yield from [diagnosis] * self._matches(samples, self.true, got)

    def _value(self, guess: sp.Expr, sample: Probe) -> float:
        return value(guess, self._inputs(sample))

    def _find_inputs(self, sample: Probe) -> Row:
        """A value for each symbol that a guess may hold."""
        truths = zip(map(str, slips.rights(self.formula)), sample.values, strict=True)
        return self.answers.inputs(sample.row, self.entry) | dict(truths)

    def _confined(self, right: list[Probe], wrong: list[Probe], explained: bool) -> list[Diagnosis]:
        """Whether the wrong results keep to one label, or to one stretch of z."""
        for y in self.formula.labels:
            labels = {sample.row[y.name] for sample in wrong}
            if len(self.formula.domains[y].values) > 1 and len(labels) == 1:
                return [slips.only_for(y, f"{labels.pop():g}")]
        good, bad = ([s.score for s in x if s.setting == wrong[0].setting] for x in (right, wrong))
        outside = [z for z in good if explained or not min(bad) <= z <= max(bad)]
        return [slips.PARTLY] * (len(outside) >= ENOUGH or len(right) > 2 * len(wrong))


def _first(diagnoses: Iterator[Diagnosis]) -> list[Diagnosis]:
    return list(itertools.islice(diagnoses, 1))
