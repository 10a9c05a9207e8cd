"""Checks a user's own value, gradient or Hessian, a function or a formula, against the loss."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias, Unpack

from lossproof.backends.tests.probes import Row
from lossproof.calculus.density import expanded
from lossproof.calculus.steps import Entry
from lossproof.checking import calling, verdicts
from lossproof.checking.answers import Answers
from lossproof.checking.autodiff import FRAMEWORKS, Autodiff, Framework
from lossproof.checking.calling import Call, Caller, Labels, Malformed
from lossproof.checking.claims import Claim, Claims, by_entry, is_claim, read_claim
from lossproof.checking.findings import CheckReport, Finding
from lossproof.checking.grid import LARGEST, Grid
from lossproof.checking.one_class import ClassAnswers
from lossproof.checking.subject import Subject, fixed
from lossproof.checking.trial import tried
from lossproof.errors import LossproofError, UnusedName
from lossproof.formats import FLOAT32, FLOAT64, Format
from lossproof.formula.arguments import Assume, Let, Names, Reading, Written
from lossproof.formula.calls import call_of
from lossproof.formula.reading import Formula, amend, read
from lossproof.formula.typography import name_of
from lossproof.guard import exact_work
from lossproof.loading import LossLike
from lossproof.program.kernelset import DERIVATIVES
from lossproof.render.ordering import Roles
from lossproof.runtime import Array, Kernels

Checked: TypeAlias = "Callable[..., object] | Claims | None"  # a function, or a claim

_NO_HESSIAN = "The framework has no second derivative for it, so none was tested."


def check(
    loss: LossLike,
    value: Checked = None,
    gradient: Checked = None,
    hessian: Checked = None,
    *,
    objective: Callable[..., object] | None = None,
    strict: bool = False,
    framework: str | None = None,
    dtype: object = None,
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

    With `framework` "torch" or "jax", functions get its arrays, and autodiff of `value` gives the
    derivatives. Their `dtype` is then "float32", unless it is given as "float64".
    """
    reading = Reading(
        let=let, assume=assume, scores=scores, labels=labels, prediction=prediction, density=density
    )
    return Checker(loss, parameters, reading, framework, dtype).report(
        value, gradient, hessian, objective=objective, strict=strict
    )


class Checker:
    """Checks any number of functions and claims against one loss."""

    @exact_work()
    def __init__(
        self,
        loss: LossLike,
        parameters: Mapping[str, float],
        reading: Reading,
        framework: str | None = None,
        dtype: object = None,
    ) -> None:
        self._spare: dict[str, Written | float] = {}  # definitions that only a claim can use
        self._unused: dict[str, UnusedName] = {}  # until one does
        formula = self._read(loss, reading)
        self._subject = Subject(formula, fixed(formula, parameters), framework)
        self._answers = ClassAnswers(self._subject) if formula.over_classes else Answers(formula)
        self._format = (FLOAT32 if framework else FLOAT64) if dtype is None else _format(dtype)
        self._framework: Framework | None = None
        if framework is not None:
            if framework not in [*FRAMEWORKS]:
                raise LossproofError(f"The framework is 'torch' or 'jax', not {framework!r:.40}.")
            self._framework = FRAMEWORKS[framework](framework, self._format, self._subject.fixed)

    @functools.cached_property
    def _grid(self) -> Grid:
        return Grid(self._subject, self._format)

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
        subject, formula = self._subject, self._subject.understood
        claims = {n: self._claims(x, n) for n, x in given.items() if is_claim(x)}
        used = {s.name for each in claims.values() for claim in each.values() for s in claim.used}
        for name in self._unused.keys() - used:
            raise self._unused[name]
        calls = {n: calling.plain(x, subject) for n, x in given.items() if n not in claims}
        if objective is not None:
            if gradient is not None or hessian is not None:
                raise LossproofError("Give either objective, or gradient and hessian.")
            call = calling.several(objective, subject)
            orders = (0, 1, 2) if self._results(call) == 3 else (1, 2)
            calls = {n: calling.picked(call, n) for n in orders if n not in given} | calls
        if not (calls or claims):
            raise LossproofError("Nothing to check. Give value, gradient, hessian or objective.")
        found = self._test(calls, strict, is_for_a_booster=objective is not None, claimed={*claims})
        found |= {n: self._judge(each, n) for n, each in claims.items()}
        return CheckReport(
            subject.heading(self._format if calls else None),
            {DERIVATIVES[n]: found[n] for n in sorted(found)},
            Roles.of(formula.scores, formula.signature.labels),
            f'lp.{call_of(formula.recipe)}.compile("{subject.framework}")' * bool(self._framework),
        )

    def is_objective(self, function: Callable) -> bool:
        """Whether `function` returns several results."""
        try:
            return self._results(calling.several(function, self._subject)) > 1
        except LossproofError:  # its signature does not fit an objective
            return False

    def _results(self, call: Call) -> int:
        counts, call = [], self._framework.on_numpy(call) if self._framework else call

        def count(z: Array, y: Labels, values: Row) -> object:
            result = call(z, y, values)
            counts.append(len(result) if calling.is_several(result) else 1)
            return z

        Caller(count, 1, self._subject, self._format)([s.row for s in self._grid.samples[:4]])
        return max(counts, default=0)

    def _test(
        self, calls: Mapping[int, Call], strict: bool, is_for_a_booster: bool, claimed: set[int]
    ) -> dict[int, Finding]:
        """In a framework, autodiff of the value gives each derivative that is not given."""
        autodiff, found = None, {}
        if self._framework and 0 in calls:
            autodiff = Autodiff(self._framework, calls[0], self._grid)
        for order in sorted({0, 1, 2} - claimed if autodiff else calls):
            is_derived = order not in calls
            if autodiff and is_derived and order == 2 and autodiff.lacks_a_hessian():
                found[order] = Finding(DERIVATIVES[order], True, notes=(_NO_HESSIAN,))
                continue
            try:
                if autodiff and (is_derived or not order):
                    call = autodiff.call(order)
                elif self._framework:
                    call = self._framework.in_batches(calls[order])
                else:
                    call = calls[order]
                found[order] = tried(
                    Caller(call, order, self._subject, self._format),
                    self._grid,
                    self._answers,
                    strict=strict,
                    diagonal_will_do=is_for_a_booster or self._subject.understood.over_classes,
                    autodiff=autodiff if is_derived else None,
                )
            except Malformed as error:
                found[order] = Finding.failed(order, [(error.slip, str(error))], None)
                if autodiff and not order:
                    break  # there is nothing to differentiate
        return found

    def _read(self, loss: LossLike, reading: Reading) -> Formula:
        try:
            return formula_of(loss, **reading)
        except UnusedName as error:
            let = dict(reading.get("let") or {})
            if not (key := next((k for k in let if name_of(str(k))[0] == error.name), None)):
                raise
            self._spare[key], self._unused[error.name] = let.pop(key), error
            return self._read(loss, {**reading, "let": let})

    def _claims(self, given: Claims, order: int) -> dict[Entry, Claim]:
        formula = self._subject.understood
        written = by_entry(given, formula, order)
        return {entry: read_claim(x, formula, self._spare) for entry, x in written.items()}

    def _judge(self, claims: dict[Entry, Claim], order: int) -> Finding:
        if self._subject.understood.over_classes:
            (claim,) = claims.values()
            return verdicts.of_one_class(claim, order, self._subject, self._answers)
        return verdicts.of_entries(claims, self._subject, self._answers)


def _format(dtype: object) -> Format:
    """From a name, or from the type of NumPy, PyTorch or JAX."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if found := next((format for format in LARGEST if format.name == name), None):
        return found
    raise LossproofError(f"The dtype is 'float32' or 'float64', not {name!r:.40}.")


def formula_of(loss: LossLike, **reading: Unpack[Reading]) -> Formula:
    """The formula of a name, a text, a SymPy expression, a derivation or compiled kernels.

    As for a catalogue name, new definitions and domains replace the old ones.
    """
    known = getattr(loss, "understood", loss)
    if isinstance(known, Formula | Kernels):
        return expanded(amend(known.recipe, **reading))
    return expanded(read(loss, **reading))
