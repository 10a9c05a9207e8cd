"""Names the slip behind wrong results, by trying each usual one against them."""

import enum
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb

from lossproof.backends.tests.probes import Row
from lossproof.checking.answers import Answers, show
from lossproof.checking.calling import Call, Caller, Malformed
from lossproof.checking.findings import Slip
from lossproof.checking.grading import CENTRE, Grader, Grid, Probe
from lossproof.formula.functions import Phi, sigmoid
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula
from lossproof.oracle.balls import enclose
from lossproof.program.kernelset import DERIVATIVES
from lossproof.runtime import Array

Result = tuple[Probe, float]
Diagnosis = tuple[Slip, str]

_ENOUGH = 4  # results, or a match may be chance
_MAX_MUTANTS = 400
_PARTLY = Slip.BRANCH, "It is right for some scores and wrong for others."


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
        if other_piece := self._other_piece(_some(wrong)):
            return [other_piece]
        found = self._explain(_some(wrong), _some(wrong)) or self._by_label(wrong)
        return found + self._confined(right, wrong, explained=bool(found))

    def locate(self, wrong: list[Result]) -> list[Diagnosis]:
        """What explains the wrong results of a function that is mostly right."""
        if other_piece := self._other_piece(_some(wrong)):
            return [other_piece]
        if all(sample.distance == 0 for sample, _ in wrong):
            return [(Slip.BRANCH, "It is wrong only at single points, as where two cases meet.")]
        found = list(self._proportional(_some(wrong)))[:1] if len(wrong) >= 2 * _ENOUGH else []
        if found or any(0.01 < sample.distance <= CENTRE for sample, _ in wrong):
            return [*found, _PARTLY]
        return []

    def _explain(self, results: list[Result], wrong: list[Result]) -> list[Diagnosis]:
        if len({sample.score for sample, _ in wrong}) < _ENOUGH:
            return []
        plainest = list(itertools.islice(self._proportional(results), 1))
        if found := plainest + list(itertools.islice(self._called_otherwise(results), 1)):
            return found
        kinds = (self._other_order, self._chain_rule, self._offset, self._mutants)
        return list(itertools.islice((d for kind in kinds for d in kind(results)), 1))

    def _by_label(self, wrong: list[Result]) -> list[Diagnosis]:
        """One slip, made once in each label's case."""
        found = []
        for label in self.sampler.formula.label_values:
            if mine := _some([r for r in wrong if r[0].setting[0] == float(label)]):
                forms = [form.xreplace({self.sampler.formula.label: label}) for form in self.forms]
                slips = itertools.chain(self._proportional(mine), self._mutants(mine, forms))
                if not (first := next(slips, None)):
                    return []
                (slip, text), y = first, self.sampler.formula.label
                found.append((slip, f"For {y} = {label}: {text[0].lower()}{text[1:]}"))
        return found

    @property
    def forms(self) -> list[sp.Expr]:
        return self.answers.forms(self.grader.order)

    def _true(self, sample: Probe) -> float:
        return sample.truth.values[self.grader.order]

    def _close(self, a: float, b: float) -> bool:
        return abs(a - b) <= self.grader.slack * (abs(b) + self.grader.typical / 100) < math.inf

    def _matches(self, results: list[Result], guess: Callable[[Probe], float]) -> bool:
        """Whether nine in ten results are as guessed. The rest may have lost their digits."""
        misses = (s for s, got in results if not self._close(got, guess(s)))
        return not list(itertools.islice(misses, len(results) // 10, len(results) // 10 + 1))

    def _ratio(self, results: list[Result]) -> float:
        ratios = sorted(got / self._true(s) for s, got in results if self._true(s))
        return ratios[len(ratios) // 2] if ratios else math.nan

    def _proportional(self, results: list[Result]) -> Iterator[Diagnosis]:
        ratio = self._ratio(results)
        if ratio and self._matches(results, lambda s: ratio * self._true(s)):
            if math.isclose(ratio, -1, rel_tol=self.grader.slack):
                z, y = self.sampler.formula.score, self.sampler.formula.label
                hint = f" A derivative in {y} - {z}, not in {z}, does that." * (
                    self.grader.order == 1
                )
                yield Slip.SIGN, f"It returns minus the right result.{hint}"
            else:
                digits = 6 if abs(ratio - 1) > 1e-4 else 13
                yield Slip.FACTOR, f"It returns {ratio:.{digits}g} times the right result."
        for x, power in itertools.product(self.sampler.formula.parameters, (1, -1, 2, -2)):
            if self._matches(results, _scaled(self.grader.order, x.name, power)):
                yield Slip.FACTOR, f"It returns the right result times {show(x**power)}."

    def _called_otherwise(self, results: list[Result]) -> Iterator[Diagnosis]:
        """Changes to the arguments that make the function right."""
        formula, call = self.sampler.formula, self.function.call
        changes: list[tuple[Slip, str, Callable]] = []
        if formula.has_label:
            changes.append((Slip.SWAPPED, "score and label change places", lambda z, y: (y, z)))
        if len(labels := list(map(float, formula.label_values))) == 2:
            a, b = labels
            low = -1.0 if (a, b) == (0, 1) else 0.0
            recoded = f"the labels are {low:g} and 1"
            changes += [
                (Slip.LABELS, "the two labels change places", lambda z, y: (z, a + b - y)),
                (Slip.LABELS, recoded, lambda z, y: (z, low + (y == b) * (1 - low))),
            ]
        for link in _links(formula):
            at = np.vectorize(
                lambda z, link=link: _value(link, {formula.score.name: z}), otypes=[float]
            )
            if link.free_symbols == {formula.score}:
                given = f"it is given {show(link)} in place of the raw score {formula.score}"
                changes.append((Slip.LINK, given, lambda z, y, at=at: (at(z)[()], y)))
        samples = [sample for sample, _ in results]
        for slip, condition, change in changes:
            changed = Caller(functools.partial(_call_changed, call, change), formula)
            try:
                got = changed([sample.row for sample in samples]).tolist()
            except Malformed:
                continue
            if self._matches(list(zip(samples, got, strict=True)), self._true):
                yield slip, f"It is right if {condition}."

    def _other_order(self, results: list[Result]) -> Iterator[Diagnosis]:
        for order, name in enumerate(DERIVATIVES):
            if self._matches(results, _truth(order)):
                yield (
                    Slip.ORDER,
                    f"It returns the {name}, not the {DERIVATIVES[self.grader.order]}.",
                )

    def _chain_rule(self, results: list[Result]) -> Iterator[Diagnosis]:
        """With p = link(z), the gradient is L_p p' and the Hessian is L_pp p'^2 + L_p p''."""
        g, h = sp.symbols("_g _h", real=True)
        for link in _links(self.sampler.formula) if self.grader.order else ():
            slope, bend = (
                link.diff(self.sampler.formula.score),
                link.diff(self.sampler.formula.score, 2),
            )
            named = f"p = {show(link)}"
            in_p = Slip.IN_P, f"It differentiates in {named}. The chain rule multiplies by dp/dz."
            lacks = Slip.TERM, f"With {named}, it lacks the chain rule's term (dL/dp)(d²p/dz²)."
            outer = h - g * bend / slope
            halfway = outer / slope**2, h / slope, outer / slope
            guesses = [(g / slope, in_p)], [*((guess, in_p) for guess in halfway), (outer, lacks)]
            for guess, diagnosis in guesses[self.grader.order - 1]:
                if self._matches(results, _evaluator(guess)):
                    yield diagnosis

    def _offset(self, results: list[Result]) -> Iterator[Diagnosis]:
        offsets = {s.setting: got - self._true(s) for s, got in results}
        if 2 * len(offsets) <= len(results) and self._matches(
            results, lambda s: self._true(s) + offsets[s.setting]
        ):
            yield from (d for d in self._mutants(results) if d[0] is Slip.TERM)
            yield (
                Slip.TERM,
                f"It lacks, or adds, a term that does not depend on {self.sampler.formula.score}.",
            )

    def _mutants(self, results: list[Result], forms: Sequence[sp.Expr] = ()) -> Iterator[Diagnosis]:
        """The right formula with one term or factor dropped, or one term's sign or size changed."""
        mutants = (mutant for form in forms or self.forms for mutant in _mutate(form))
        for change, part, mutant in itertools.islice(mutants, _MAX_MUTANTS):
            if self._matches(results, _evaluator(mutant)):
                slip, text = change.value
                yield slip, text.format(show(part))

    def _other_piece(self, wrong: list[Result]) -> Diagnosis | None:
        pieces = {piece for _, piece in leaves(split(self.sampler.formula.expr))}
        others = [
            _evaluator(p.diff(self.sampler.formula.score, self.grader.order))
            for p in pieces
            if len(pieces) > 1
        ]
        if others and all(any(self._close(got, f(s)) for f in others) for s, got in wrong):
            return Slip.BRANCH, "Where it is wrong, it follows another piece of the formula."
        return None

    def _confined(
        self, right: list[Result], wrong: list[Result], explained: bool
    ) -> list[Diagnosis]:
        """Whether the wrong results keep to one label, or to one stretch of z."""
        formula = self.sampler.formula
        labels = {sample.setting[:1] for sample, _ in wrong}
        if len(formula.label_values) > 1 and len(labels) == 1:
            return [(Slip.BRANCH, f"It is wrong only where {formula.label} = {labels.pop()[0]:g}.")]
        setting = wrong[0][0].setting
        scores = [[s.score for s, _ in r if s.setting == setting] for r in (right, wrong)]
        outside = [z for z in scores[0] if not min(scores[1]) <= z <= max(scores[1])]
        if len(outside if not explained else scores[0]) >= _ENOUGH or len(right) > 2 * len(wrong):
            return [_PARTLY]
        return []


class _Change(enum.Enum):
    DROP_TERM = Slip.TERM, "It lacks the term {}."
    NEGATE = Slip.SIGN, "The term {} has the wrong sign."
    DOUBLE = Slip.FACTOR, "The term {} is twice its size."
    HALVE = Slip.FACTOR, "The term {} is half its size."
    DROP_FACTOR = Slip.INNER, "It lacks the factor {}."


_SCALES = {_Change.DROP_TERM: 0, _Change.NEGATE: -1, _Change.DOUBLE: 2, _Change.HALVE: sp.S.Half}


def _mutate(expr: sp.Expr) -> Iterator[tuple[_Change, sp.Expr, sp.Expr]]:
    """Each change to one place in `expr`, the part that it touches, and the result."""
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow):
        return

    def replaced(i: int, new: sp.Expr) -> sp.Expr:
        return expr.func(*expr.args[:i], new, *expr.args[i + 1 :])

    for i, part in enumerate(expr.args):
        if expr.is_Add:
            yield from ((change, part, replaced(i, part * c)) for change, c in _SCALES.items())
        elif expr.is_Mul and not part.is_number:
            yield _Change.DROP_FACTOR, part, replaced(i, sp.S.One)
    for i, part in enumerate(expr.args):
        yield from ((change, p, replaced(i, mutant)) for change, p, mutant in _mutate(part))


def _links(formula: Formula) -> list[sp.Expr]:
    """The smooth functions of z in which one might differentiate by mistake."""
    inner = sorted(formula.expr.atoms(sigmoid, Phi, sp.exp, sp.tanh), key=sp.default_sort_key)
    links = dict.fromkeys([*formula.meanings.values(), sigmoid(formula.score), *inner[:6]])
    return [link for link in links if link.has(formula.score) and split(link) == link]


def _value(expr: sp.Expr, row: Row) -> float:
    ball = enclose(expr, {sp.Symbol(name, real=True): arb(x) for name, x in row.items()})
    return float(ball) if ball.is_finite() else math.nan


def _evaluator(expr: sp.Expr) -> Callable[[Probe], float]:
    """`expr` at a sample, where _g and _h are the true gradient and Hessian."""
    return lambda s: _value(expr, s.row | {"_g": s.truth.values[1], "_h": s.truth.values[2]})


def _call_changed(call: Call, change: Callable, z: Array, y: Array, values: Row) -> object:
    z, y = change(z, y)
    return call(z, y, values)


def _truth(order: int) -> Callable[[Probe], float]:
    return lambda s: s.truth.values[order]


def _scaled(order: int, name: str, power: int) -> Callable[[Probe], float]:
    return lambda s: s.truth.values[order] * (s.row[name] or math.nan) ** power


def _some(results: list[Result]) -> list[Result]:
    """About forty, spread evenly."""
    return results[:: len(results) // 40 + 1]
