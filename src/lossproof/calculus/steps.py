"""A formula's gradient and Hessian, in steps that are each proved equal to the one before."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import sympy as sp

from lossproof.algebra.box import Box
from lossproof.calculus.identities import justified
from lossproof.calculus.kinks import assemble, branches, interior, ordinary
from lossproof.calculus.layout import length, times
from lossproof.calculus.smooth import ATOMS, DERIVED, Smooth, lemma, simplification
from lossproof.calculus.tidy import Tidier, across_labels
from lossproof.calculus.witness import Points
from lossproof.document import ELL, Chain, Step
from lossproof.formula.functions import Phi, phi, sigmoid, softplus
from lossproof.formula.pieces import KINKS, substitute
from lossproof.formula.reading import Formula, put_in

_SIMPLE, _LONG = 6, 22  # lengths: p - y is simple, and half a printed line is long
_TOGETHER = sp.Function("together")  # holds the loss and its names, to cut them at the same kinks


@dataclass(frozen=True)
class Case:
    """One smooth piece of the loss, in the user's names."""

    condition: sp.Basic
    smooth: Smooth  # what the names mean on it
    expansion: Chain | None  # of its logarithms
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
        self.points = Points(box := Box.around(formula), formula.definitions)
        moving = [n for n, value in put_in(formula.definitions).items() if value.has(box.score)]
        self.names, self._kinked = moving, _kinked(formula.definitions, moving)
        plain = {n: value for n, value in formula.definitions.items() if n not in self._kinked}
        self._shared = Smooth(box, plain)
        self._tidy = self._shared.tidy if not self._kinked else Tidier(self.points)
        self.definitions = {n: self._tidy.recognise(x) for n, x in formula.definitions.items()}
        self.loss = self._tidy.recognise(formula.written)
        self.cases = [self._case(*piece) for piece in self._pieces()]
        self._own = [self._justified_names(case) for case in self.cases]
        self.slopes = tuple(self._whole([case.slope(n) for case in self.cases]) for n in (0, 1))

    @functools.cached_property
    def in_z(self) -> tuple[sp.Expr, ...]:
        tidy = Tidier(Points(self.points.box))

        def without_names(case: Case, order: int) -> tuple[sp.Basic, sp.Expr]:
            """Putting in a number can make much vanish, and a single function little."""
            opened, expr = put_in(case.smooth.definitions), case.slope(order)
            values = [opened[name] for name in expr.free_symbols & opened.keys()]
            worthwhile = _SIMPLE if all(value.is_Function for value in values) else _LONG
            again = any(value.is_number for value in values) or length(expr) < worthwhile
            plain = expr.xreplace(opened)
            return case.condition.xreplace(opened), tidy(plain) if values and again else plain

        return tuple(assemble([without_names(case, n) for case in self.cases]) for n in (0, 1))

    @functools.cached_property
    def atoms(self) -> list[sp.FunctionClass]:
        """The named functions that occur anywhere in the derivation."""
        seen = sp.Tuple(self.loss, *self.definitions.values(), *self.slopes)
        implied = {sigmoid: softplus, phi: Phi}
        return [atom for atom in ATOMS if seen.has(atom, implied.get(atom, atom))]

    def parts(self, order: int) -> list[Chain]:
        """The derivatives of functions and of names that the gradient (0) or Hessian first uses."""
        if order and (earlier := self.parts(0)):
            return [chain for chain in self._parts_up_to(order) if chain not in earlier]
        return self._parts_up_to(order)

    def own_parts(self, case: Case) -> list[Chain]:
        """The derivatives of the names that have another meaning in each piece."""
        chains = self._own[self.cases.index(case)]
        return [chain for name, chain in chains.items() if name in self._kinked]

    def chains(self) -> Iterator[tuple[sp.Basic, Chain]]:
        """Every calculation in reading order, each with the condition under which it holds."""
        for order in (0, 1):
            yield from ((sp.true, chain) for chain in self.parts(order))
            for case in self.cases:
                first = [] if order else [*self.own_parts(case), *filter(None, [case.expansion])]
                yield from ((self.inside(case), chain) for chain in (*first, *case.work[order]))

    def inside(self, case: Case) -> sp.Basic:
        """Where a piece's derivatives are the loss's, whatever its neighbours are."""
        return interior(case.condition, self._moving)

    def named(self, expr: sp.Expr) -> sp.Expr:
        """An expression in z, in the user's names if they shorten it."""
        return min(expr, self._tidy.named(expr), key=length)

    def public(self, order: int) -> sp.Expr:
        """The derivative of `order` in z, y and the parameters, as ordinary SymPy."""
        return ordinary(self.in_z[order - 1])

    def _parts_up_to(self, order: int) -> list[Chain]:
        names = {n: chain for own in reversed(self._own) for n, chain in own.items()}
        shared = [names[n] for n in self.names if n in names and n not in self._kinked]
        work = [chain for case in self.cases for done in case.work[: order + 1] for chain in done]
        lines = [s.result for chain in (*names.values(), *work) for s in chain.steps]
        pending = {d.expr for line in lines for d in line.atoms(sp.Derivative)}
        heads = {f.func for x in pending for f in x.atoms(sp.Function) if f.has(*self._moving)}
        return [*(lemma(head, self.formula.score) for head in DERIVED if head in heads), *shared]

    @property
    def _moving(self) -> tuple[sp.Symbol, ...]:
        return self.formula.score, *self.names

    def _pieces(self) -> Iterator[tuple[sp.Basic, sp.Expr, Smooth]]:
        """Inside a kink, a name's own kink would be out of sight, so it is written out."""
        written_out = put_in({name: self.definitions[name] for name in self._kinked})

        def exposed(expr: sp.Expr) -> sp.Expr:
            return substitute(expr, {k: substitute(k, written_out) for k in expr.atoms(*KINKS)})

        whole = _TOGETHER(*map(exposed, (self.loss, *map(self.definitions.get, self._kinked))))
        for condition, piece in branches(whole, self.points.box, self.names):
            loss, *values = piece.args
            here = self.definitions | dict(zip(self._kinked, values, strict=True))
            smooth = Smooth(self.points.box, here, self._shared) if values else self._shared
            yield condition, loss, smooth

    def _whole(self, values: list[sp.Expr]) -> sp.Expr:
        """One expression for all pieces. Two labels' that differ by a factor share one line."""
        y, conditions = self.formula.label, [case.condition for case in self.cases]
        labels = self.formula.label_values
        if len(values) == len(labels) == 2 and all(c.free_symbols == {y} for c in conditions):
            in_order = values if conditions[0].subs(y, labels[0]) else values[::-1]
            if (line := across_labels(y, dict(zip(labels, in_order, strict=True)))) is not None:
                return line
        return assemble(list(zip(conditions, values, strict=True)))

    def _case(self, condition: sp.Basic, loss: sp.Expr, smooth: Smooth) -> Case:
        loss, expansion = smooth.tidy.recognise(loss), None
        if steps := smooth.expansion(loss):
            chain = Chain(ELL(self.formula.score), (Step("", loss), *steps))
            expansion = self.justified(chain, condition)
            loss = steps[-1].result
        work = self._by_label(loss, smooth) or [(c,) for c in self._twice(ELL, loss, smooth)]
        proved = (tuple(self.justified(chain, condition) for chain in chains) for chains in work)
        return Case(condition, smooth, expansion, tuple(proved))

    def justified(self, chain: Chain, where: sp.Basic) -> Chain:
        """The loss and the names mean what the user wrote, not what was made of them since."""
        z, y, loss = self.formula.score, self.formula.label, self.formula.written
        named = sp.Tuple(chain.start, chain.steps[0].result)
        used = (n for n in (0, 1) if named.has(at_label(n)))
        meanings = {at_label(n)(z): substitute(loss, {y: sp.Integer(n)}) for n in used}
        return justified(chain, self.points, {ELL(z): loss, **meanings}, where)

    def _justified_names(self, case: Case) -> dict[sp.Symbol, Chain]:
        return {
            name: self.justified(chain, case.condition if name in self._kinked else sp.true)
            for name, chain in case.smooth.name_chains.items()
        }

    @property
    def unchecked(self) -> int:
        """How many steps are not proved, and are real at none of the points."""
        return sum(step.status == "unchecked" for _, chain in self.chains() for step in chain.steps)

    def _twice(self, function: sp.FunctionClass, expr: sp.Expr, smooth: Smooth) -> list[Chain]:
        z = self.formula.score
        first = smooth.differentiate(expr, "definition")
        second = smooth.differentiate(first[-1].result, "differentiate again")
        both = enumerate((first, second), 1)
        return [Chain(function(z).diff(z, n), tuple(steps)) for n, steps in both]

    def _by_label(self, loss: sp.Expr, smooth: Smooth) -> list[tuple[Chain, ...]] | None:
        """For y l1 + (1 - y) l0, the work on l1 and l0 apart, unless their slopes merge."""
        y, z = self.formula.label, self.formula.score
        weights = [term.as_independent(y, as_Add=False)[1] for term in sp.Add.make_args(loss)]
        elsewhere = any(value.has(y) for value in self.definitions.values())
        if {*weights} != {y, 1 - y} or elsewhere:
            return None
        direct = smooth.differentiate(loss, "")[-1].result
        if _is_residual(direct, y, self._moving):
            return None
        losses = {n: loss.xreplace({y: sp.Integer(n)}) for n in (1, 0)}
        one, zero = (self._twice(at_label(n), part, smooth) for n, part in losses.items())
        work: list[tuple[Chain, ...]] = []
        for order in (0, 1):
            parts = [chains[order].steps[-1].result for chains in (one, zero)]
            line = times(y, parts[0]) + times(1 - y, parts[1])
            steps = [Step("the results above", line)]
            if length(line) < _LONG and length(short := smooth.tidy(line)) < length(line):
                steps.append(Step(simplification(line, short, z), short))
            weighted = y * one[order].start + (1 - y) * zero[order].start
            together = Chain(ELL(z).diff(z, order + 1), (Step("linearity", weighted), *steps))
            work.append((one[order], zero[order], together))
        return work


def _kinked(definitions: dict[sp.Symbol, sp.Expr], moving: list[sp.Symbol]) -> list[sp.Symbol]:
    """The names that vary with the score and hold a kink, at any depth."""
    found: list[sp.Symbol] = []
    for name in moving:
        found += [name] * definitions[name].has(*KINKS, *found)
    return found


def _is_residual(slope: sp.Expr, y: sp.Symbol, names: Iterable[sp.Symbol]) -> bool:
    """Whether it is simple, or is like p - y times factors with no fraction, as in a network."""
    rest, with_label = slope.as_independent(y, as_Add=False)
    has_fraction = sp.denom(rest).has(*names)
    return length(slope) < _SIMPLE or (length(with_label) < _SIMPLE and not has_fraction)
