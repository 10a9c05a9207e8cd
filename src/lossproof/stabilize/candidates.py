"""The ways to compute one smooth piece and its derivatives."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import sympy as sp
from flint import arb

from lossproof import effort
from lossproof.algebra.box import Undecided
from lossproof.formula.functions import FUNCTIONS, Polygamma, elementary, opened
from lossproof.formula.pieces import KINKS, substitute
from lossproof.formula.signature import Index, Signature
from lossproof.guard import working_precision
from lossproof.oracle.balls import enclose
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.meaning import OPERATIONS_FOR
from lossproof.stabilize.arrange import Arranger
from lossproof.stabilize.asymptotic import AsymptoticField
from lossproof.stabilize.field import Field, Logs
from lossproof.stabilize.intervals import (
    MomentField,
    TailMoment,
    Whole,
    by_moments,
    in_a_tail,
    in_factors,
)

_GUIDE_PRECISION = 3000  # bits: enough to see how much cancels at 1e-300
_PART_COST = 40  # steps, to make one part of a derivative and to go over it later

Sums = list[list[sp.Expr]]  # for each result, terms that are rewritten apart; none if unwanted
Ways = Iterator[tuple[Sums, Arranger]]


@dataclass(frozen=True)
class Offer:
    """A form for each derivative, and the quantities on which their merit may turn."""

    forms: list[Node | None]
    features: list[Node]


@functools.cache
def _residual(place: int) -> sp.Dummy:
    return sp.Dummy("r", real=True, dummy_index=place)


@dataclass(frozen=True)
class Variables:
    """Each score, perhaps shifted: a loss of z - y is rewritten in that one variable."""

    signature: Signature
    shifts: tuple[sp.Expr, ...] = ()  # of the first scores; each may hold the scores after its own

    @classmethod
    def simplest(cls, expr: sp.Expr, signature: Signature) -> "Variables":
        best = cls(signature)
        for place in range(len(signature.scores)):
            r, shifts = _residual(place), {sp.S.Zero}
            for part in best.rewrite(expr).atoms(sp.Add):
                rest, linear = part.as_independent(r, as_Add=True)
                if linear != 0 and (slope := linear / r).is_Rational and not rest.has(*KINKS):
                    shifts |= {rest / slope, *(term / slope for term in sp.Add.make_args(rest))}
            later = {_residual(i): z for i, z in enumerate(signature.scores) if i > place}
            named = sp.ordered((s.xreplace(later) for s in shifts), sp.default_sort_key)
            options = [
                cls(signature, (*best.shifts, s))
                for s in named
                if direct(s, graph.inputs(signature))
            ]
            best = min(options, key=lambda v: (sp.count_ops(v.rewrite(expr)), v.shifts[-1] != 0))
        return best

    @property
    def shifted(self) -> dict[sp.Dummy, sp.Expr]:
        """What each variable stands for."""
        pairs = itertools.zip_longest(self.signature.scores, self.shifts, fillvalue=0)
        return {_residual(place): z + shift for place, (z, shift) in enumerate(pairs)}

    def rewrite(self, expr: sp.Basic) -> sp.Basic:
        for z, (r, shifted) in zip(self.signature.scores, self.shifted.items(), strict=True):
            expr = substitute(expr, {z: r - (shifted - z)})
        return expr

    @property
    def nodes(self) -> dict[sp.Dummy, Node]:
        inputs = graph.inputs(self.signature)
        return {r: x for r, shifted in self.shifted.items() if (x := direct(shifted, inputs))}

    def direct(self, expr: sp.Expr) -> Node | None:
        return direct(expr, graph.inputs(self.signature) | self.nodes)

    def derivatives(self, expr: sp.Expr, indices: Sequence[Index]) -> list[sp.Expr]:
        @functools.cache
        def derivative(scores: tuple[sp.Symbol, ...]) -> sp.Expr:
            if not scores:
                return self.rewrite(expr)
            lower = derivative(scores[:-1])
            rates = {r: x.diff(scores[-1]) for r, x in self.shifted.items() if lower.has(r)}
            effort.spend(_PART_COST * sum(_sizes(lower, r)[1] for r in rates if rates[r] != 0))
            return sp.Add(*(self.rewrite(k) * lower.diff(r) for r, k in rates.items() if k != 0))

        return [derivative(self.signature.variables(index)) for index in indices]

    def leaves(self, point: Mapping[sp.Symbol, float]) -> dict[sp.Symbol, tuple[Node, arb]]:
        balls, inputs = {s: arb(x) for s, x in point.items()}, graph.inputs(self.signature)
        return {s: (inputs[s], x) for s, x in balls.items()} | {
            r: (x, enclose(self.shifted[r], balls, _GUIDE_PRECISION)) for r, x in self.nodes.items()
        }


@functools.lru_cache(maxsize=4096)
def _sizes(expr: sp.Expr, x: sp.Symbol) -> tuple[int, int]:
    """How many parts `expr` has, and about how many its derivative in `x` will."""
    parts = [_sizes(arg, x) for arg in expr.args]
    size, slopes = 1 + sum(n for n, _ in parts), [n for _, n in parts if n]
    return size, int(expr == x) + sum(slopes) + (0 if expr.is_Add else size * len(slopes))


def direct(expr: sp.Expr, leaves: Mapping[sp.Symbol, Node]) -> Node | None:
    """`expr` operation for operation, unless it uses a function that NumPy lacks."""

    @functools.cache
    def visit(e: sp.Expr) -> Node:
        if e.is_number:
            return graph.const(e)
        if e.is_Symbol:
            return leaves[e]
        if e.is_Add:
            return graph.total(map(visit, e.args))
        if e.is_Mul:
            below = [f for f in e.args if f.is_Pow and f.exp.is_Rational and f.exp < 0]
            return graph.product(
                (visit(f) for f in e.args if f not in below), (visit(1 / f) for f in below)
            )
        if e.is_Pow and e.exp.is_Rational:
            return graph.power(visit(e.base), e.exp)
        if e.is_Pow:
            return graph.node("power", visit(e.base), visit(e.exp))
        if isinstance(e, sp.log) and sp.S.One in sp.Add.make_args(e.args[0]):
            return graph.call("log1p", visit(e.args[0] - 1))
        if e.func not in OPERATIONS_FOR and FUNCTIONS[e.func].definition:
            return visit(opened(e.func, *e.args))
        return graph.call(OPERATIONS_FOR[e.func], visit(e.args[0]))

    with contextlib.suppress(KeyError):
        return visit(elementary(expr))
    return None


class Candidates:
    def __init__(self, expr: sp.Expr, indices: Sequence[Index], variables: Variables) -> None:
        self.variables = variables
        self._derivatives = functools.cache(lambda v, of=expr: v.derivatives(of, indices))
        self._expr, self._integrated, self._factored = expr, by_moments(expr), in_factors(expr)
        self._indices, self._is_interval = indices, self._integrated != expr
        inside = set().union(*(f.free_symbols for f in expr.atoms(Polygamma)))
        self._counts = sorted(inside - {*variables.signature.scores}, key=str)
        self.work = 0

    def as_written(self) -> Offer:
        variables, exprs = self.variables, self._derivatives(self.variables)
        forms = [variables.direct(_joined_powers(_with_tanh(e))) for e in exprs]
        powers = [x for x in graph.walk(filter(None, forms)) if x.op == "power"]
        counts = filter(None, (variables.direct(s - k) for s in self._counts for k in (0, 1)))
        return Offer(forms, [*variables.nodes.values(), *(x.args[0] for x in powers), *counts])

    def asymptotic(self, point: Mapping[sp.Symbol, float]) -> Offer:
        variables, exprs = self.variables, self._derivatives(self.variables)
        field = AsymptoticField(variables.leaves(point), Logs.SPLIT)
        return self._rewritten([[e] for e in exprs], Arranger(field, 0))

    def near(
        self, point: Mapping[sp.Symbol, float], wanted: Callable[[int], bool]
    ) -> Iterator[Offer]:
        """Forms made for `point`, the plainest first, of each derivative that is still `wanted`.

        The plain ones are cheap, so a derivative that was wanted at first gets them all.
        """
        orders = range(len(self._derivatives(self.variables)))
        at_first = [*filter(wanted, orders)] or [*orders]
        for sums, arranger in self._ways(point):
            asked = [*filter(wanted, orders)] if arranger.effort or self._is_interval else at_first
            yield self._rewritten([sums[k] if k in asked else [] for k in orders], arranger)

    def _ways(self, point: Mapping[sp.Symbol, float]) -> Ways:
        yield from self._ways_for_an_interval(point)
        scores = self.variables.signature.scores  # a shift by them is not worth undoing
        is_shifted = any(shift != 0 and not shift.has(*scores) for shift in self.variables.shifts)
        for variables in (self.variables, *[Variables(self.variables.signature)] * is_shifted):
            exprs, leaves = self._derivatives(variables), variables.leaves(point)
            whole = [[e] for e in exprs]
            # Gammas and normal intervals have ways of their own, and repairs cost them dearly.
            others = [[] if e.has(Polygamma) or self._is_interval else [e] for e in exprs]
            for sums, repairs in ((whole, 0), (others, 2)):
                for logs in Logs:
                    arranger = Arranger(Field(leaves, logs), repairs)
                    yield whole if logs == Logs.NEAR_ONE else sums, arranger
                yield sums, Arranger(Field(leaves, Logs.NEAR_ONE), repairs, apart=True)
                yield others, Arranger(AsymptoticField(leaves, Logs.SPLIT), repairs)
                if not (repairs or self._is_interval):
                    yield from self._ways_in_a_tail(point, variables)
                    yield from self._ways_at_a_count(point, variables)
            if any(e.is_Add for e in exprs):
                termwise = [[t for e in terms for t in sp.Add.make_args(e)] for terms in others]
                yield termwise, Arranger(Field(leaves, Logs.NEAR_ONE), 2)
            for pick in (0, -1):
                if (related := [_over_one_exponential(e, pick) for e in exprs]) != exprs:
                    yield [[e] for e in related], Arranger(Field(leaves, Logs.NEAR_ONE), 0)

    def _ways_for_an_interval(self, point: Mapping[sp.Symbol, float]) -> Ways:
        derivatives = functools.partial(self._derivatives, self.variables)
        if self._is_interval:
            field = MomentField(self.variables.leaves(point), Logs.SPLIT)
            yield [[e] for e in derivatives(self._integrated)], Arranger(field, 0)
            yield from self._ways_in_a_tail(point, self.variables)
        for repairs, expr in itertools.product((0, 2), self._factored):
            columns = zip(*map(derivatives, sp.Add.make_args(expr)), strict=True)
            sums = [
                [*terms] if any(k) else [] for terms, k in zip(columns, self._indices, strict=True)
            ]
            yield sums, Arranger(Field(self.variables.leaves(point), Logs.NEAR_ONE), repairs)

    def _ways_in_a_tail(self, point: Mapping[sp.Symbol, float], variables: Variables) -> Ways:
        if (tails := in_a_tail(self._expr, point)) != self._expr:
            parts = tails.as_independent(TailMoment, Whole, as_Add=True)
            columns = zip(*(self._derivatives(variables, x) for x in parts), strict=True)
            field = MomentField(variables.leaves(point), Logs.SPLIT)
            yield [*map(list, columns)], Arranger(field, 0)

    def _ways_at_a_count(self, point: Mapping[sp.Symbol, float], variables: Variables) -> Ways:
        """With one trial or none, gammas cancel exactly: a beta-binomial is then a Bernoulli."""
        if fixed := {s: sp.Integer(int(point[s])) for s in self._counts if point[s] in (0, 1)}:
            exprs = (substitute(e, fixed) for e in self._derivatives(variables))
            sums = [[] if e.has(sp.nan, sp.zoo) else [e] for e in exprs]
            yield sums, Arranger(Field(variables.leaves(point), Logs.SPLIT), 0)

    def _rewritten(self, sums: Sums, arranger: Arranger) -> Offer:
        offer, field = Offer([None] * len(sums), []), arranger.field
        with working_precision(_GUIDE_PRECISION), contextlib.suppress(Undecided):
            ratios = iter(field.read_all([term for terms in sums for term in terms]))
            for order, terms in enumerate(sums):
                parts = [next(ratios) for _ in terms]
                with contextlib.suppress(Undecided):
                    offer.forms[order] = graph.total(map(arranger.node, parts)) if parts else None
                self.work, arranger.work = self.work + arranger.work, 0
            offer.features.extend(arranger.arrange(x, 0).node for x in list(field.features))
        self.work += arranger.work
        return offer


def _over_one_exponential(expr: sp.Expr, pick: int) -> sp.Expr:
    """exp((2-p) z) as exp((1-p) z) exp(z), so that a sum of the two has a common factor.

    Apart, each may be so far beyond float64 that even wide numbers cannot tell which is greater.
    """
    scaled = [e.exp for e in sp.ordered(expr.atoms(sp.exp)) if len(e.free_symbols) > 1]
    changes = {}
    for u in scaled:
        rest = sp.expand(u - scaled[pick])
        if rest.atoms(sp.Dummy) and rest.free_symbols < u.free_symbols:
            changes[sp.exp(u)] = sp.Mul(sp.exp(scaled[pick]), sp.exp(rest))
    return expr.xreplace(changes)


def _with_tanh(expr: sp.Expr) -> sp.Expr:
    """sinh / cosh as tanh, which is one operation."""
    return expr.replace(sp.sinh, lambda x: sp.tanh(x) * sp.cosh(x)) if expr.has(sp.cosh) else expr


def _joined_powers(expr: sp.Expr) -> sp.Expr:
    """x^p / x as x^(p - 1), which holds at x = 0 too."""
    powers = [p for p in sp.ordered(expr.atoms(sp.Pow)) if not p.exp.is_number]
    if not powers:
        return expr
    for power in powers:  # in (k x)^p / x too
        for x in (x for x in power.base.args if power.base.is_Mul and (x.is_Dummy or x.is_Add)):
            base = sp.Dummy(real=True)
            named = expr.xreplace({power: base**power.exp, x: base * x / power.base})
            return _joined_powers(named).xreplace({base: power.base})
    return sp.powsimp(sp.factor_terms(expr), combine="exp", deep=True)
