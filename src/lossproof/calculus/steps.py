"""A formula's gradient and Hessian, in steps that are each proved equal to the one before."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import sympy as sp

from lossproof.calculus.identities import Meanings, justified
from lossproof.calculus.kinks import assemble, branches, interior, ordinary
from lossproof.calculus.layout import length, times
from lossproof.calculus.lettering import Namer, in_unicode, spelled
from lossproof.calculus.smooth import ATOMS, DERIVED, Smooth, lemma, simplification
from lossproof.calculus.tidy import Tidier, across_labels
from lossproof.calculus.witness import Points
from lossproof.document import ELL, Chain, Step
from lossproof.formula.functions import Phi, phi, sigmoid, softplus
from lossproof.formula.pieces import KINKS, substitute
from lossproof.formula.reading import Formula, put_in

_SIMPLE, _LONG = 6, 22  # lengths: p - y is simple, and half a printed line is long
_TOGETHER = sp.Function("together")  # holds the loss and its names, to cut them at the same kinks


Entry = tuple[sp.Symbol, ...]  # of the gradient or the Hessian: the scores to differentiate in
Work = dict[Entry, tuple[Chain, ...]]  # the chains that lead to each entry


@dataclass(frozen=True)
class Case:
    """One smooth piece of the loss, in the user's names."""

    condition: sp.Basic
    inside: sp.Basic  # where its derivatives are the loss's, whatever its neighbours are
    smooth: Smooth  # what the names mean on it
    work: Work
    expansion: Chain | None = None  # of its logarithms
    flag: sp.Symbol | None = None  # the label whose values 1 and 0 are taken one at a time
    parts: tuple[Chain, ...] = ()  # the derivatives of names that mean another thing in each piece

    def slope(self, entry: Entry) -> sp.Expr:
        return self.work[entry][-1].steps[-1].result


def at_label(label: sp.Rational | int) -> sp.FunctionClass:
    """The name of the loss for one label."""
    return sp.Function(f"ell_{label}")


class Calculus:
    """`slopes` holds each entry in the user's names, and `in_scores` the same without them.

    The Hessian is symmetric, so only its upper triangle is there.
    """

    def __init__(self, formula: Formula) -> None:
        self.formula, self.scores, self.points = formula, formula.scores, Points.around(formula)
        opened = put_in(formula.definitions)
        self.names = [name for name, value in opened.items() if value.has(*self.scores)]
        self._moving = *self.scores, *self.names
        self._kinked = _kinked(formula.definitions, self.names)
        plain = {n: value for n, value in formula.definitions.items() if n not in self._kinked}
        self._shared = Smooth(self.points.named(plain))
        self.tidy = self._shared.tidy if not self._kinked else Tidier(self.points)
        self.definitions = {n: self.tidy.recognise(x) for n, x in formula.definitions.items()}
        self.loss = self.tidy.recognise(formula.written)
        self.cases = [self._case(*piece) for piece in self._pieces()]
        named = self._shared.name_chains.values()
        self._parts = {1: [self.justified(chain, sp.true) for chain in named], 2: []}
        self.slopes = {
            entry: self._whole([case.slope(entry) for case in self.cases])
            for entry in self.entries(1, 2)
        }

    @property
    def has_blocks(self) -> bool:
        """Whether a row has more than one score."""
        return self.formula.over_classes or bool(self.scores[1:])

    @property
    def meanings(self) -> dict[sp.Expr, sp.Expr]:
        """What each name in the steps stands for."""
        return self.formula.meanings

    def entries(self, *orders: int) -> list[Entry]:
        """Of the gradient (`order` 1) or the Hessian."""
        return [e for n in orders for e in itertools.combinations_with_replacement(self.scores, n)]

    def name_of(self, entry: Entry = (), function: sp.FunctionClass = ELL) -> sp.Expr:
        """Such as ℓ(z) or ℓ″(z)."""
        return function(*self.scores).diff(*entry) if entry else function(*self.scores)

    def subscript(self, score: sp.Expr) -> sp.Expr:
        """What marks the weights, or the like, that belong to `score`."""
        return score

    def same(self, a: sp.Expr, b: sp.Expr) -> sp.Expr:
        """1 if the two are the same score, and else 0."""
        return sp.Integer(a == b)

    def arranged(self, values: Mapping[Entry, sp.Expr], order: int) -> sp.Expr:
        """The one entry of that order, or for several scores a column or a square matrix."""
        if not self.scores[1:]:
            return values[self.scores * order]
        if order == 1:
            return sp.ImmutableMatrix([values[entry] for entry in self.entries(1)])
        whole = {**values, **{entry[::-1]: value for entry, value in values.items()}}
        return sp.ImmutableMatrix([[whole[a, b] for b in self.scores] for a in self.scores])

    @functools.cached_property
    def in_scores(self) -> dict[Entry, sp.Expr]:
        tidy = Tidier(self.points.named({}))

        def without_names(case: Case, entry: Entry) -> tuple[sp.Basic, sp.Expr]:
            """Putting in a number can make much vanish, and a single function little."""
            opened, expr = put_in(case.smooth.definitions), case.slope(entry)
            values = [opened[name] for name in expr.free_symbols & opened.keys()]
            worthwhile = _SIMPLE if all(value.is_Function for value in values) else _LONG
            again = any(value.is_number for value in values) or length(expr) < worthwhile
            plain = expr.xreplace(opened)
            return case.condition.xreplace(opened), tidy(plain) if values and again else plain

        return {e: assemble([without_names(case, e) for case in self.cases]) for e in self.slopes}

    @functools.cached_property
    def atoms(self) -> list[sp.FunctionClass]:
        """The named functions that occur anywhere in the derivation."""
        seen = sp.Tuple(self.loss, *self.definitions.values(), *self.slopes.values())
        implied = {sigmoid: softplus, phi: Phi}
        return [atom for atom in ATOMS if seen.has(atom, implied.get(atom, atom))]

    @functools.cached_property
    def argument(self) -> sp.Symbol:
        """The variable in which a function is defined: the score, if there is only one."""
        return Namer(self.formula)("x", "t", "z") if self.has_blocks else self.scores[0]

    def parts(self, order: int) -> list[Chain]:
        """The derivatives of functions and of names that the gradient (1) or Hessian first uses."""
        chains = [*self._parts[order], *(c for x in self.cases for c in self._of_case(x, order))]
        lines = sp.Tuple(*(step.result for chain in chains for step in chain.steps))
        pending = sp.Tuple(*(slope.expr for slope in lines.atoms(sp.Derivative)))
        heads = {call.func for call in pending.atoms(sp.Function) if call.has(*self._moving)}
        lemmas = (lemma(head, self.argument) for head in DERIVED if head in heads)
        earlier = self.parts(1) if order > 1 else []
        return [*(chain for chain in lemmas if chain not in earlier), *self._parts[order]]

    def chains(self) -> Iterator[tuple[sp.Basic, Chain]]:
        """Every calculation in reading order, each with the condition under which it holds."""
        for order in (1, 2):
            yield from ((sp.true, chain) for chain in self.parts(order))
            for case in self.cases:
                yield from ((case.inside, chain) for chain in self._of_case(case, order))

    def _of_case(self, case: Case, order: int) -> list[Chain]:
        first = [*case.parts, *filter(None, [case.expansion])] if order == 1 else []
        return [*first, *(chain for entry in self.entries(order) for chain in case.work[entry])]

    def named(self, expr: sp.Expr) -> sp.Expr:
        """An expression in the scores, in the user's names if they shorten it."""
        return min(expr, self.tidy.named(expr), key=length)

    def result(self, order: int) -> sp.Expr:
        """The gradient (1) or the Hessian, in the user's names."""
        return self.arranged(self.slopes, order)

    def public(self, order: int) -> sp.Expr:
        """The derivative of `order` in the scores, labels and parameters, as ordinary SymPy."""
        return self.arranged({e: ordinary(self.in_scores[e]) for e in self.entries(order)}, order)

    def _pieces(self) -> Iterator[tuple[sp.Basic, sp.Expr, Smooth]]:
        """Inside a kink, a name's own kink would be out of sight, so it is written out."""
        written_out = put_in({name: self.definitions[name] for name in self._kinked})

        def exposed(expr: sp.Expr) -> sp.Expr:
            return substitute(expr, {k: substitute(k, written_out) for k in expr.atoms(*KINKS)})

        whole = _TOGETHER(*map(exposed, (self.loss, *map(self.definitions.get, self._kinked))))
        for condition, piece in branches(whole, self.points.box, self._moving):
            loss, *values = piece.args
            here = self.definitions | dict(zip(self._kinked, values, strict=True))
            smooth = Smooth(self.points.named(here), self._shared) if values else self._shared
            yield condition, loss, smooth

    def _whole(self, values: list[sp.Expr]) -> sp.Expr:
        """One expression for all pieces. Two labels' that differ by a factor share one line."""
        conditions = [case.condition for case in self.cases]
        for y in self.formula.labels:
            labels = tuple(map(sp.Rational, self.formula.domains[y].values))
            if len(values) == len(labels) == 2 and all(c.free_symbols == {y} for c in conditions):
                in_order = values if conditions[0].subs(y, labels[0]) else values[::-1]
                if (line := across_labels(y, dict(zip(labels, in_order, strict=True)))) is not None:
                    return line
        return assemble(list(zip(conditions, values, strict=True)))

    def _case(self, condition: sp.Basic, loss: sp.Expr, smooth: Smooth) -> Case:
        loss, expansion = smooth.tidy.recognise(loss), None
        if steps := smooth.expansion(loss):
            expansion = self.justified(Chain(self.name_of(), (Step("", loss), *steps)), condition)
            loss = steps[-1].result
        flag = next((y for y in self.formula.labels if self._is_flag(y, loss, smooth)), None)
        meanings = {}
        work: Work
        if flag is None:
            work = {entry: (chain,) for entry, chain in self._entries(ELL, loss, smooth).items()}
        else:
            work = self._by_label(flag, loss, smooth)
            for n in (sp.S.Zero, sp.S.One):
                meanings[at_label(n)(*self.scores)] = substitute(self.formula.written, {flag: n})
        own = (chain for slope, chain in smooth.name_chains.items() if slope.expr in self._kinked)
        parts = tuple(self.justified(chain, condition) for chain in own)
        work, inside = self._proved(work, condition, meanings), interior(condition, self._moving)
        return Case(condition, inside, smooth, work, expansion, flag, parts)

    def justified(self, chain: Chain, where: sp.Basic, meanings: Meanings | None = None) -> Chain:
        """The loss and the names mean what the user wrote, not what was made of them since."""
        known = {self.name_of(): self.formula.written, **(meanings or {})}
        return justified(chain, self.points, known, where)

    def _proved(self, work: Work, where: sp.Basic, meanings: Meanings) -> Work:
        """Kinks are followed along one score, so a mixed term rests on the proved gradient."""
        done: Work = {}
        for entry, chains in work.items():
            earlier = (s for e in done if len(e) == 1 for chain in done[e] for s in chain.steps)
            rests = len({*entry}) > 1 and all(step.status == "proved" for step in earlier)
            results = {chain.start: chain.steps[-1].result for chain in chains}
            known = (results | {c.start: c.steps[0].result} if rests else {} for c in chains)
            pairs = zip(chains, known, strict=True)
            done[entry] = tuple(self.justified(c, where, {**meanings, **k}) for c, k in pairs)
        return done

    @property
    def unchecked(self) -> int:
        """How many steps are not proved, and are real at none of the points."""
        return sum(step.status == "unchecked" for _, chain in self.chains() for step in chain.steps)

    def _entries(
        self, function: sp.FunctionClass, expr: sp.Expr, smooth: Smooth
    ) -> dict[Entry, Chain]:
        """A mixed term comes from the entry of the gradient that leaves less to differentiate."""
        work = {(z,): smooth.differentiate(expr, z, "definition") for z in self.scores}

        def effort(way: Entry) -> tuple[bool, float]:
            slope = work[way[:1]][-1].result
            return smooth.rules[way[1]].moves(slope), length(slope)

        for entry in self.entries(2):
            first, second = min(entry, entry[::-1], key=effort)
            known = f"∂{in_unicode(function.__name__)}/∂{spelled(first)}"
            why = f"differentiate {known if self.scores[1:] else 'again'}"
            work[entry] = smooth.differentiate(work[first,][-1].result, second, why)
        return {e: Chain(self.name_of(e, function), tuple(steps)) for e, steps in work.items()}

    def _is_flag(self, y: sp.Symbol, loss: sp.Expr, smooth: Smooth) -> bool:
        """Whether the loss is y l1 + (1 - y) l0, and the slopes of l1 and l0 do not merge."""
        weights = [term.as_independent(y, as_Add=False)[1] for term in sp.Add.make_args(loss)]
        if {*weights} != {y, 1 - y} or any(value.has(y) for value in self.definitions.values()):
            return False
        slopes = (smooth.differentiate(loss, z, "")[-1].result for z in self.scores)
        return not all(_is_residual(slope, y, self._moving) for slope in slopes)

    def _by_label(self, y: sp.Symbol, loss: sp.Expr, smooth: Smooth) -> Work:
        losses = {n: loss.xreplace({y: sp.Integer(n)}) for n in (1, 0)}
        ones, zeros = (self._entries(at_label(n), part, smooth) for n, part in losses.items())
        work: Work = {}
        for entry in ones:
            one, zero = ones[entry], zeros[entry]
            line = times(y, one.steps[-1].result) + times(1 - y, zero.steps[-1].result)
            steps = [Step("linearity", y * one.start + (1 - y) * zero.start)]
            steps.append(Step("the results above", line))
            if length(line) < _LONG and length(short := smooth.tidy(line)) < length(line):
                steps.append(Step(simplification(line, short, self.definitions), short))
            work[entry] = one, zero, Chain(self.name_of(entry), tuple(steps))
        return work


def _kinked(definitions: dict[sp.Symbol, sp.Expr], moving: list[sp.Symbol]) -> list[sp.Symbol]:
    """The names that vary with a score and hold a kink, at any depth."""
    found: list[sp.Symbol] = []
    for name in moving:
        found += [name] * definitions[name].has(*KINKS, *found)
    return found


def _is_residual(slope: sp.Expr, y: sp.Symbol, names: Iterable[sp.Symbol]) -> bool:
    """Whether it is simple, or is like p - y times factors with no fraction, as in a network."""
    rest, with_label = slope.as_independent(y, as_Add=False)
    has_fraction = sp.denom(rest).has(*names)
    return length(slope) < _SIMPLE or (length(with_label) < _SIMPLE and not has_fraction)
