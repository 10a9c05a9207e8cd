"""Tests a user's own value, gradient or Hessian against the formula."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import SupportsFloat, Unpack

import numpy as np

from lossproof.backends.tests.probes import Row
from lossproof.calculus.density import expanded
from lossproof.checking import calling, three_classes
from lossproof.checking.answers import Answers
from lossproof.checking.calling import Call, Caller, Given, Malformed
from lossproof.checking.findings import CheckReport, Finding
from lossproof.checking.grading import Grid
from lossproof.checking.trial import Trial
from lossproof.errors import LossproofError
from lossproof.formula.arguments import Assume, Let, Names, Reading, Written
from lossproof.formula.catalogue import SOFTMAX, canonical
from lossproof.formula.reading import Formula, amend, read
from lossproof.formula.relations import among, passes
from lossproof.guard import exact_work
from lossproof.loading import LossLike
from lossproof.program.kernelset import DERIVATIVES
from lossproof.runtime import Kernels


def check(
    loss: LossLike,
    value: Callable | None = None,
    gradient: Callable | None = None,
    hessian: Callable | None = None,
    *,
    objective: Callable | None = None,
    strict: bool = False,
    let: Let = None,
    assume: Assume = None,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
    density: bool = False,
    **parameters: float,
) -> CheckReport:
    """Test functions of `(z, y, **parameters)` against `loss`, a name, formula or derivation.

    `objective` is a booster's function, which returns the gradient and the Hessian. A parameter
    given here keeps that value; the others vary. Wrong calculus fails, and so does NaN or infinity
    where the truth is finite. Lost precision is a remark, unless `strict` is set.
    """
    reading = Reading(
        let=let, assume=assume, scores=scores, labels=labels, prediction=prediction, density=density
    )
    return Checker(loss, parameters, reading).report(value, gradient, hessian, objective, strict)


class Checker:
    """Checks any number of functions against one loss."""

    @exact_work()
    def __init__(self, loss: LossLike, parameters: Mapping[str, float], reading: Reading) -> None:
        self.is_softmax = _is_softmax(loss)
        self.formula = three_classes.formula() if self.is_softmax else formula_of(loss, **reading)
        self.names = [] if self.is_softmax else [s.name for s in self.formula.parameters]
        self.fixed = _fixed(self.formula, self.names, parameters)
        self.sampler, self.answers = Grid(self.formula, self.fixed), Answers(self.formula)

    @exact_work()
    def report(
        self,
        value: Callable | None = None,
        gradient: Callable | None = None,
        hessian: Callable | None = None,
        objective: Callable | None = None,
        strict: bool = False,
    ) -> CheckReport:
        calls = {
            order: calling.plain(function, self.formula, self.names, self.fixed)
            for order, function in enumerate((value, gradient, hessian))
            if function is not None
        }
        if objective is not None:
            if gradient is not None or hessian is not None:
                raise LossproofError("Give either objective, or gradient and hessian.")
            call = calling.several(objective, self.formula.score.name, self.names, self.fixed)
            orders = (0, 1, 2) if self._results(call) == 3 else (1, 2)
            calls = {order: calling.picked(call, order) for order in orders} | calls
        if not calls:
            raise LossproofError("Nothing to check. Give value, gradient, hessian or objective.")
        findings = {DERIVATIVES[n]: self._examine(calls[n], n, strict) for n in sorted(calls)}
        return CheckReport(self._heading(), findings)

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

        def count(z: Given, y: Given, values: Row) -> object:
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
        if found.ok:
            return found
        return dataclasses.replace(found, formula=self.answers.text(order))

    def _heading(self) -> str:
        if self.is_softmax:
            return three_classes.HEADING
        given = [f"{name} = {x}" for name, x in (self.formula.let | self.fixed).items()]
        given += self.formula.assume
        return self.formula.text + (f", with {', '.join(given)}" if given else "")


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
