"""A formula's gradient and Hessian, in steps that are each checked against the one before."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import sympy as sp

from lossproof.algebra.box import Box
from lossproof.calculus.kinks import assemble, branches, ordinary
from lossproof.calculus.layout import length, times
from lossproof.calculus.rules import Rules, spelled
from lossproof.calculus.tidy import Tidier
from lossproof.calculus.witness import Points
from lossproof.document import ELL, Chain, Step
from lossproof.formula.domain import REALS
from lossproof.formula.functions import (
    FUNCTIONS,
    Atom,
    Phi,
    elementary,
    phi,
    printed,
    sigmoid,
    softplus,
)
from lossproof.formula.pieces import KINKS
from lossproof.formula.reading import Formula, put_in

ATOMS = {head: printed(head) for head in FUNCTIONS if issubclass(head, Atom)}
MAX_LINE = 160  # the length of a line that is still worth reading
_SIMPLE, _LONG = 6, 22  # lengths: p - y is simple


class WrongStep(AssertionError):
    """A step that does not follow from the one before. This is a fault in lossproof."""


@dataclass(frozen=True)
class Case:
    """One smooth piece of the loss, in the user's names."""

    condition: sp.Basic
    work: tuple[tuple[Chain, ...], ...]  # the chains that lead to its gradient, and to its Hessian

    def slope(self, order: int) -> sp.Expr:
        return self.work[order][-1].steps[-1].result


def at_label(label: sp.Rational | int) -> sp.FunctionClass:
    """The name of the loss for one label."""
    return sp.Function(f"ell_{label}")


class Calculus:
    """`slopes` is (gradient, Hessian) in the user's names, and `in_z` the same without them."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        self.unchecked = 0  # steps that are real at none of the points
        inlined: dict[sp.Symbol, sp.Expr] = {}  # a kink inside a name would be out of sight
        plain: dict[sp.Symbol, sp.Expr] = {}
        for name, value in formula.definitions.items():
            value = value.xreplace(inlined)
            (inlined if value.has(*KINKS) else plain)[name] = value
        self.points = Points(box := Box.around(formula), plain)
        self._tidy = Tidier(self.points)
        self.definitions = {name: self._tidy.recognise(value) for name, value in plain.items()}
        self.names = list(self._tidy.opened)
        self._rules = Rules(formula.score, self.names)
        self.loss = self._tidy.recognise(formula.written.xreplace(inlined))
        self.name_chains: dict[sp.Symbol, Chain] = {}
        for name in self.names:
            steps = self._differentiate(self.definitions[name], f"definition of {spelled(name)}")
            self.name_chains[name] = Chain(self._rules.pending(name), steps)
        self.cases = [self._case(*branch) for branch in branches(self.loss, box, self.names)]
        self.slopes = tuple(
            assemble([(case.condition, case.slope(order)) for case in self.cases])
            for order in (0, 1)
        )

    @functools.cached_property
    def in_z(self) -> tuple[sp.Expr, ...]:
        opened = put_in(self.definitions)
        tidy = Tidier(Points(self.points.box))

        def without_names(expr: sp.Expr) -> sp.Expr:
            """Putting in a number can make much vanish, and a single function little."""
            values = [opened[name] for name in expr.free_symbols & opened.keys()]
            worthwhile = _SIMPLE if all(value.is_Function for value in values) else _LONG
            again = any(value.is_number for value in values) or length(expr) < worthwhile
            return tidy(expr.xreplace(opened)) if values and again else expr.xreplace(opened)

        return tuple(
            assemble(
                [(c.condition.xreplace(opened), without_names(c.slope(n))) for c in self.cases]
            )
            for n in (0, 1)
        )

    @functools.cached_property
    def atoms(self) -> list[sp.FunctionClass]:
        """The named functions that occur anywhere in the derivation."""
        seen = sp.Tuple(self.loss, *self.definitions.values(), *self.slopes)
        implied = {sigmoid: softplus, phi: Phi}
        return [atom for atom in ATOMS if seen.has(atom, implied.get(atom, atom))]

    @property
    def parts(self) -> list[Chain]:
        """The derivatives of the atoms and of the user's names. That of Φ is φ by definition."""
        return [
            *(lemma(a, self.formula.score) for a in self.atoms if a is not Phi),
            *self.name_chains.values(),
        ]

    def chains(self) -> list[tuple[sp.Basic, Chain]]:
        """Every calculation in reading order, each with the condition under which it holds."""
        found = [(sp.true, chain) for chain in self.parts]
        work = ((case.condition, case.work[order]) for order in (0, 1) for case in self.cases)
        return found + [(condition, chain) for condition, chains in work for chain in chains]

    def named(self, expr: sp.Expr) -> sp.Expr:
        """An expression in z, in the user's names if it is long and they shorten it."""
        return min(expr, self._tidy.named(expr), key=length) if length(expr) > _LONG else expr

    def _case(self, condition: sp.Basic, loss: sp.Expr) -> Case:
        loss = self._tidy.recognise(loss)
        if (by_label := self._by_label(loss)) is not None:
            return Case(condition, by_label)
        return Case(condition, tuple((chain,) for chain in self._twice(ELL, loss)))

    def _twice(self, function: sp.FunctionClass, expr: sp.Expr) -> tuple[Chain, Chain]:
        z = self.formula.score
        first = self._differentiate(expr, "definition")
        second = self._differentiate(first[-1].result, "differentiate again")
        return Chain(function(z).diff(z), first), Chain(function(z).diff(z, 2), second)

    def _by_label(self, loss: sp.Expr) -> tuple[tuple[Chain, ...], ...] | None:
        """For y l1 + (1 - y) l0, the work on l1 and l0 apart, unless the whole is simple."""
        y = self.formula.label
        terms = [term.as_independent(y, as_Add=False) for term in sp.Add.make_args(loss)]
        if {weight for _, weight in terms} != {y, 1 - y} or self.formula.expr.count(y) != len(
            terms
        ):
            return None
        losses = {n: loss.xreplace({y: sp.Integer(n)}) for n in (1, 0)}
        one, zero = (self._twice(at_label(n), part) for n, part in losses.items())
        work, whole = [], loss
        for order in (0, 1):
            parts = [chains[order].steps[-1].result for chains in (one, zero)]
            line = times(y, parts[0]) + times(1 - y, parts[1])
            steps = [Step("the results above", line)]
            if length(line) < _LONG and length(short := self._tidy(line)) < length(line):
                steps.append(Step(_simplification(line, short, self.formula.score), short))
            if not order and length(steps[-1].result) < _SIMPLE:
                return None
            self.unchecked += check([Step("", self._rules.pending(whole)), *steps], self.points)
            whole, weighted = steps[-1].result, y * one[order].start + (1 - y) * zero[order].start
            together = Chain(
                ELL(self.formula.score).diff(self.formula.score, order + 1),
                (Step("linearity", weighted), *steps),
            )
            work.append((one[order], zero[order], together))
        return tuple(work)

    def _differentiate(self, expr: sp.Expr, why: str) -> tuple[Step, ...]:
        steps = [Step(why, self._rules.pending(expr)), *_readable(self._rules, expr)]
        line = steps[-1].result
        if used := [name for name in self.name_chains if line.has(self._rules.pending(name))]:
            known = {
                self._rules.pending(name): self.name_chains[name].steps[-1].result for name in used
            }
            line = _joined_powers(line.xreplace(known))
            steps.append(
                Step(
                    f"substitute {spelled(*used, form='d{}/d' + spelled(self.formula.score))}", line
                )
            )
        if length(short := self._tidy(line)) < length(line):
            steps.append(Step(_simplification(line, short, self.formula.score), line := short))
        if length(short := _on_labels(line, self.formula)) < length(line):
            steps.append(Step("the same for every label", short))
        self.unchecked += check(steps, self.points)
        return tuple(steps)

    def public(self, order: int) -> sp.Expr:
        """The derivative of `order` in z, y and the parameters, as ordinary SymPy."""
        return ordinary(self.in_z[order - 1])


@functools.cache
def lemma(atom: sp.FunctionClass, z: sp.Symbol) -> Chain:
    """An atom's derivative, from its definition."""
    name, definition = sp.Symbol("atom", real=True), atom.definition(z)
    points, rules = Points(Box({z: REALS}), {name: definition}), Rules(z)
    steps = [
        Step(f"definition of {ATOMS[atom]}", rules.pending(definition)),
        *rules.steps(definition),
    ]
    result = Tidier(points)(steps[-1].result).xreplace({name: atom(z)})
    if elementary(result) != steps[-1].result:
        steps.append(Step("rearrange", elementary(result)))
    steps.append(Step(_simplification(definition, result, z), result))
    check(steps, points)
    return Chain(rules.pending(atom(z)), tuple(steps))


def check(steps: list[Step], points: Points) -> int:
    """Raise if a step differs from the one before. Return how many could not be evaluated."""
    unchecked = 0
    for before, step in itertools.pairwise(steps):
        verdict = points.agree(before.result, step.result)
        if verdict is False:
            raise WrongStep(f"{step.rule}: {before.result} is not {step.result}")
        unchecked += verdict is None
    return unchecked


def _readable(rules: Rules, expr: sp.Expr) -> Iterable[Step]:
    """A line for each layer of rules, until lines grow too long. Then one for all the rest."""
    for step in rules.steps(expr):
        if length(step.result) > MAX_LINE:
            yield Step("sum, product and chain rules", rules.slope(expr))
            return
        yield step


def _joined_powers(expr: sp.Expr) -> sp.Expr:
    """p p^(γ - 1) as p^γ, which SymPy leaves apart."""

    def join(product: sp.Expr) -> sp.Expr:
        exponents: dict[sp.Expr, sp.Expr] = {}
        for factor in product.args:
            base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
            exponents[base] = exponents.get(base, 0) + exponent
        return times(*(base**exponent for base, exponent in exponents.items()))

    return expr.replace(lambda e: e.is_Mul, join) if length(expr) < MAX_LINE else expr


def _simplification(before: sp.Expr, after: sp.Expr, z: sp.Symbol) -> str:
    new = [name for atom, name in ATOMS.items() if after.has(atom) and not before.has(atom)]
    new += sorted(spelled(s) for s in after.free_symbols - before.free_symbols - {z})
    if new:
        return f"definition of {' and '.join(new)}"
    return "collect terms" if after.is_Add else "factor" if before.is_Add else "simplify"


def _on_labels(expr: sp.Expr, formula: Formula) -> sp.Expr:
    """`expr` without the factors that every label makes the same number, such as y² for y = ±1."""

    def constant(power: sp.Expr) -> sp.Expr:
        values = {power.xreplace({formula.label: y}) for y in formula.label_values}
        return values.pop() if len(values) == 1 else power

    powers = [p for p in expr.atoms(sp.Pow) if p.free_symbols == {formula.label}]
    return times(expr.xreplace({power: constant(power) for power in powers}))
