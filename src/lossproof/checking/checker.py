"""Checks a user's own value, gradient or Hessian, a function or a formula, against the loss."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import SupportsFloat, TypeAlias, TypeGuard, Unpack

import numpy as np
import sympy as sp

from lossproof.algebra.box import Box
from lossproof.backends.tests.probes import Row
from lossproof.calculus.density import expanded
from lossproof.checking import calling, three_classes
from lossproof.checking.answers import Answers
from lossproof.checking.calling import Call, Caller, Given, Labels, Malformed
from lossproof.checking.claims import Claim, read_claim
from lossproof.checking.explaining import Explanation
from lossproof.checking.findings import CheckReport, Finding
from lossproof.checking.grading import Grid
from lossproof.checking.judging import Judgement
from lossproof.checking.trial import Trial
from lossproof.errors import LossproofError, UnusedName
from lossproof.formula.arguments import Assume, Let, Names, Reading, Written
from lossproof.formula.catalogue import SOFTMAX, canonical
from lossproof.formula.domain import Domain
from lossproof.formula.parse import symbol
from lossproof.formula.reading import Formula, amend, read
from lossproof.formula.relations import among, passes
from lossproof.formula.typography import name_of
from lossproof.guard import exact_work
from lossproof.loading import LossLike
from lossproof.program.kernelset import DERIVATIVES
from lossproof.render.ordering import Roles
from lossproof.runtime import Kernels

Checked: TypeAlias = "Callable[..., object] | Written | None"  # a function, or a claim

_UNKNOWN = "It was not proved, and no point was found at which it differs. This is not a pass."


def check(
    loss: LossLike,
    value: Checked = None,
    gradient: Checked = None,
    hessian: Checked = None,
    *,
    objective: Callable[..., object] | None = None,
    strict: bool = False,
    let: Let = None,
    assume: Assume = None,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
    density: bool = False,
    **parameters: float,
) -> CheckReport:
    """Check formulas or functions against `loss`, a name, formula or derivation.

    A formula, as text or in SymPy, is proved equal, or refuted at a point, or else is "unknown".
    A function of `(z, y, **parameters)` is tested. Wrong calculus fails, and so does NaN or
    infinity where the truth is finite. Lost precision is a remark, unless `strict` is set.
    `objective` is a booster's function, which returns the gradient and the Hessian. A parameter
    given here keeps that value; the others vary.
    """
    reading = Reading(
        let=let, assume=assume, scores=scores, labels=labels, prediction=prediction, density=density
    )
    return Checker(loss, parameters, reading).report(
        value, gradient, hessian, objective=objective, strict=strict
    )


class Checker:
    """Checks any number of functions and claims against one loss."""

    @exact_work()
    def __init__(self, loss: LossLike, parameters: Mapping[str, float], reading: Reading) -> None:
        self.is_softmax = _is_softmax(loss)
        self._spare: dict[str, Written | float] = {}  # definitions that only a claim can use
        self._unused: dict[str, UnusedName] = {}  # until one does
        self.formula = three_classes.formula() if self.is_softmax else self._read(loss, reading)
        self.names = [] if self.is_softmax else [s.name for s in self.formula.parameters]
        self.fixed = _fixed(self.formula, self.names, parameters)
        self.answers = Answers(self.formula)

    @functools.cached_property
    def sampler(self) -> Grid:
        return Grid(self.formula, self.fixed)

    @exact_work()
    def report(
        self,
        value: Checked = None,
        gradient: Checked = None,
        hessian: Checked = None,
        *,
        objective: Callable[..., object] | None = None,
        strict: bool = False,
    ) -> CheckReport:
        given = {n: x for n, x in enumerate((value, gradient, hessian)) if x is not None}
        claims = {n: self._claim(x, n) for n, x in given.items() if _is_claim(x)}
        used = {s.name for claim in claims.values() for s in claim.used}
        for name in self._unused.keys() - used:
            raise self._unused[name]
        calls = {
            order: calling.plain(function, self.formula, self.names, self.fixed)
            for order, function in given.items()
            if order not in claims
        }
        if objective is not None:
            if gradient is not None or hessian is not None:
                raise LossproofError("Give either objective, or gradient and hessian.")
            call = calling.several(objective, self.formula.score.name, self.names, self.fixed)
            orders = (0, 1, 2) if self._results(call) == 3 else (1, 2)
            calls = {n: calling.picked(call, n) for n in orders if n not in given} | calls
        if not (calls or claims):
            raise LossproofError("Nothing to check. Give value, gradient, hessian or objective.")
        found = {n: self._examine(call, n, strict) for n, call in calls.items()}
        found |= {n: self._judge(claim, n) for n, claim in claims.items()}
        findings = {DERIVATIVES[n]: found[n] for n in sorted(found)}
        roles = Roles.of(self.formula.scores, self.formula.signature.labels)
        return CheckReport(self._heading(bool(calls)), findings, roles)

    def is_objective(self, function: Callable) -> bool:
        """Whether `function` returns several results."""
        try:
            return (
                self._results(
                    calling.several(function, self.formula.score.name, self.names, self.fixed)
                )
                > 1
            )
        except LossproofError:  # its signature does not fit an objective
            return False

    def _results(self, call: Call) -> int:
        counts = []

        def count(z: Given, y: Labels, values: Row) -> object:
            result = call(z, y, values)
            counts.append(len(result) if calling.is_several(result) else 1)
            return z

        self._rows(count, 1)([sample.row for sample in self.sampler.grid[:4]])
        return max(counts, default=0)

    def _rows(self, call: Call, order: int) -> Caller:
        return Caller(
            three_classes.in_one_score(call, order) if self.is_softmax else call, self.formula
        )

    def _examine(self, call: Call, order: int, strict: bool) -> Finding:
        try:
            found = Trial(
                self._rows(call, order), order, self.sampler, self.answers, strict
            ).finding()
        except Malformed as error:
            found = Finding(DERIVATIVES[order], False, (error.slip,), (str(error),))
        return _with_answer(found, self.answers, order)

    def _read(self, loss: LossLike, reading: Reading) -> Formula:
        try:
            return formula_of(loss, **reading)
        except UnusedName as error:
            let = dict(reading.get("let") or {})
            if not (key := next((k for k in let if name_of(str(k))[0] == error.name), None)):
                raise
            self._spare[key], self._unused[error.name] = let.pop(key), error
            return self._read(loss, {**reading, "let": let})

    @functools.cached_property
    def _for_claims(self) -> Answers:
        return Answers(three_classes.for_claims()) if self.is_softmax else self.answers

    def _claim(self, given: Written, order: int) -> Claim:
        if self.is_softmax and not order:
            raise LossproofError("For softmax, give the value as a function. It needs every class.")
        return read_claim(given, self._for_claims.formula, self._spare)

    def _judge(self, claim: Claim, order: int) -> Finding:
        answers, kernel = self._for_claims, DERIVATIVES[order]
        box = Box.around(answers.formula)
        for name, x in self.fixed.items():  # 0.1 means a tenth, as it does in a formula
            box = box.where(symbol(name), Domain.of([Fraction(repr(x))]))
        judgement, maths = Judgement(claim, answers.formula, order, box), {"Yours": claim.written}
        if judgement.is_proved():
            return Finding(kernel, True, status="proved", maths=maths)
        if example := judgement.counterexample():
            diagnoses = Explanation(judgement, answers).diagnoses(example)
            slips, notes = tuple(dict(diagnoses)), tuple(note for _, note in diagnoses)
            found = Finding(kernel, False, slips, notes, example, status="refuted", maths=maths)
        else:
            found = Finding(kernel, False, notes=(_UNKNOWN,), status="unknown", maths=maths)
        return _with_answer(found, answers, order)

    def _heading(self, has_functions: bool) -> str:
        if self.is_softmax:
            return three_classes.HEADING if has_functions else three_classes.ONE_CLASS
        given = [f"{name} = {x}" for name, x in (self.formula.let | self.fixed).items()]
        given += self.formula.assume
        return self.formula.text + (f", with {', '.join(given)}" if given else "")


def _is_claim(given: object) -> TypeGuard[Written]:
    return isinstance(given, str | sp.Expr) and not isinstance(given, sp.Lambda)


def _with_answer(found: Finding, answers: Answers, order: int) -> Finding:
    if found.ok:
        return found
    maths = found.maths | {"Right": answers.textbook(order)}
    return dataclasses.replace(found, formula=answers.text(order), maths=maths)


def formula_of(loss: LossLike, **reading: Unpack[Reading]) -> Formula:
    """The formula of a name, a text, a SymPy expression, a derivation or compiled kernels.

    As for a catalogue name, new definitions and domains replace the old ones.
    """
    if _is_softmax(loss):
        raise LossproofError("This needs a loss of one score, and softmax has several.")
    known = getattr(loss, "understood", loss)
    if isinstance(known, Formula | Kernels):
        return expanded(amend(known.recipe, **reading))
    return expanded(read(loss, **reading))


def _is_softmax(loss: LossLike) -> bool:
    name = loss.NAME if isinstance(loss, Kernels) else getattr(loss, "name", loss)
    return isinstance(name, str) and canonical(name) == SOFTMAX


def _fixed(formula: Formula, names: list[str], values: Mapping[str, float]) -> Row:
    """`values` as floats, once each is known to be a parameter within its domain."""
    domains = {s.name: formula.domains[s] for s in formula.parameters if s.name in names}
    for name, x in values.items():
        if name not in domains:
            known = f"Its parameters are {', '.join(domains)}." if domains else "It has none."
            if callable(x):
                known = "Pass a function as value, gradient, hessian or objective."
            raise LossproofError(f"The formula has no parameter {name!r}. {known}")
        if not isinstance(x, SupportsFloat) or np.ndim(x):
            raise LossproofError(f"{name} must be one number, not {x!r:.40}.")
        if not domains[name].holds(float(x)):
            raise LossproofError(f"{name} = {x} is outside {domains[name].describe(name)}.")
    for tie in among(formula.relations, [s for s in formula.parameters if s.name in values]):
        if not passes(tie, values):
            given = " and ".join(sorted(f"{s} = {values[s.name]}" for s in tie.free_symbols))
            raise LossproofError(f"{given} are outside {tie}.")
    return {name: float(x) for name, x in values.items()}
