"""The ways to compute one smooth piece and its derivatives."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import sympy as sp

from lossproof.algebra.box import Undecided
from lossproof.formats import FLOAT64, Format
from lossproof.formula.functions import Polygamma
from lossproof.formula.pieces import substitute
from lossproof.formula.signature import Index
from lossproof.guard import working_precision
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.stabilize.arrange import Arranger
from lossproof.stabilize.asymptotic import AsymptoticField
from lossproof.stabilize.field import Field, Logs
from lossproof.stabilize.intervals import Intervals
from lossproof.stabilize.mixtures import mixture_offers
from lossproof.stabilize.variables import GUIDE_PRECISION, Offer, Variables

PLAIN_OFFERS = 5  # those without repairs, which take a tenth of the time and come first
_FEW_SCORES = 2  # for which rewriting finds shorter forms for a plain tail than the chain rule does

Sums = list[list[sp.Expr]]  # for each result, terms that are rewritten apart; none if unwanted
Ways = Iterator[tuple[Sums, Arranger]]
Point = Mapping[sp.Symbol, float]


class Candidates:
    def __init__(
        self,
        expr: sp.Expr,
        indices: Sequence[Index],
        variables: Variables,
        format: Format = FLOAT64,
    ) -> None:
        self.variables, self._expr, self._indices, self._format = variables, expr, indices, format
        self._derivatives = functools.cache(lambda v, of=expr: v.derivatives(of, indices))
        self._intervals = Intervals.of(expr, variables.signature)
        inside = set().union(*(f.free_symbols for f in expr.atoms(Polygamma)))
        self._counts = sorted(inside - {*variables.signature.scores}, key=str)
        self.work = 0

    @functools.cached_property
    def ready_made(self) -> list[Offer]:
        """Forms that should hold everywhere, where the piece is of a kind that has them."""
        scores = [*filter(self._expr.has, self.variables.signature.scores)]
        is_hard = any(x.family == "normal" or x.high is not None for x in self._intervals.found)
        own = self._of_intervals if is_hard or len(scores) > _FEW_SCORES else []
        if offers := [*self._beside_intervals(own, self._of_the_rest())]:
            return offers
        return [*mixture_offers(self._expr, self.variables, self._indices, self._format)]

    def _beside_intervals(self, own: list[Node], of_rest: Iterable[Offer]) -> Iterator[Offer]:
        """Their `own` forms, plus these of what else the piece holds."""
        for offer in of_rest if own else ():
            pairs = zip(own, offer.forms, strict=True)
            yield Offer([rest and graph.add(form, rest) for form, rest in pairs], offer.features)

    def _of_the_rest(self, more: Iterable[Offer] = ()) -> Iterator[Offer]:
        yield self._rest.as_written()
        yield from itertools.islice(more, PLAIN_OFFERS * (self._intervals.rest != 0))

    @functools.cached_property
    def _of_intervals(self) -> list[Node]:
        with contextlib.suppress(Undecided):
            return self._intervals.forms(self._indices) if self._intervals.found else []
        return []

    @functools.cached_property
    def _factored(self) -> list[Offer]:
        with contextlib.suppress(Undecided):
            if len(self._intervals.found) == 1:  # each further one multiplies the regions
                return [Offer([*self._intervals.factored_forms(self._indices)], [])]
        return []

    @functools.cached_property
    def _rest(self) -> "Candidates":
        return Candidates(self._intervals.rest, self._indices, self.variables, self._format)

    def as_written(self) -> Offer:
        variables, exprs = self.variables, self._derivatives(self.variables)
        forms = [variables.direct(_joined_powers(_with_tanh(e))) for e in exprs]
        powers = [x for x in graph.walk(filter(None, forms)) if x.op == "power"]
        counts = filter(None, (variables.direct(s - k) for s in self._counts for k in (0, 1)))
        return Offer(forms, [*variables.nodes.values(), *(x.args[0] for x in powers), *counts])

    def asymptotic(self, point: Point) -> Offer:
        variables, exprs = self.variables, self._derivatives(self.variables)
        field = AsymptoticField(variables.leaves(point), Logs.SPLIT)
        return self._rewritten([[e] for e in exprs], Arranger(field, 0))

    def near(self, point: Point, wanted: Callable[[int], bool]) -> Iterator[Offer]:
        """Forms made for `point`, the plainest first, of each derivative that is still `wanted`.

        The plain ones are cheap, so a derivative that was wanted at first gets them all.
        """
        orders, found = range(len(self._indices)), self._intervals.found
        at_first = [*filter(wanted, orders)] or [*orders]

        def rewritten(ways: Ways) -> Iterator[Offer]:
            for sums, arranger in ways:
                asked = [*filter(wanted, orders)] if arranger.effort else at_first
                yield self._rewritten([sums[k] if k in asked else [] for k in orders], arranger)

        offers = rewritten(self._ways(point))
        yield from () if self.ready_made else itertools.islice(offers, PLAIN_OFFERS)
        if found:
            rest = self._of_the_rest(self._rest.near(point, wanted))
            yield from self._beside_intervals(self._of_intervals, rest)
            yield from self._factored
        is_past_rewriting = any(x.family == "normal" and x.high is not None for x in found)
        if not is_past_rewriting:
            yield from offers

    def _ways(self, point: Point) -> Ways:
        scores = self.variables.signature.scores  # a shift by them is not worth undoing
        is_shifted = any(shift != 0 and not shift.has(*scores) for shift in self.variables.shifts)
        for variables in (self.variables, *[Variables(self.variables.signature)] * is_shifted):
            exprs, leaves = self._derivatives(variables), variables.leaves(point)
            whole = [[e] for e in exprs]
            # Gammas have ways of their own, and repairs cost them dearly.
            others = [[] if e.has(Polygamma) else [e] for e in exprs]
            for sums, repairs in ((whole, 0), (others, 2)):
                for logs in Logs:
                    arranger = Arranger(Field(leaves, logs), repairs)
                    yield whole if logs == Logs.NEAR_ONE else sums, arranger
                yield sums, Arranger(Field(leaves, Logs.NEAR_ONE), repairs, apart=True)
                yield others, Arranger(AsymptoticField(leaves, Logs.SPLIT), repairs)
                if not repairs:
                    yield from self._ways_at_a_count(point, variables)
            if any(e.is_Add for e in exprs):
                termwise = [[t for e in terms for t in sp.Add.make_args(e)] for terms in others]
                yield termwise, Arranger(Field(leaves, Logs.NEAR_ONE), 2)
            for pick in (0, -1):
                if (related := [_over_one_exponential(e, pick) for e in exprs]) != exprs:
                    yield [[e] for e in related], Arranger(Field(leaves, Logs.NEAR_ONE), 0)

    def _ways_at_a_count(self, point: Point, variables: Variables) -> Ways:
        """With one trial or none, gammas cancel exactly: a beta-binomial is then a Bernoulli."""
        if fixed := {s: sp.Integer(int(point[s])) for s in self._counts if point[s] in (0, 1)}:
            exprs = (substitute(e, fixed) for e in self._derivatives(variables))
            sums = [[] if e.has(sp.nan, sp.zoo) else [e] for e in exprs]
            yield sums, Arranger(Field(variables.leaves(point), Logs.SPLIT), 0)

    def _rewritten(self, sums: Sums, arranger: Arranger) -> Offer:
        offer, field = Offer([None] * len(sums), []), arranger.field
        with working_precision(GUIDE_PRECISION), contextlib.suppress(Undecided):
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
