"""Logarithms of probabilities of intervals, as in censored, truncated and ordered models.

F(b) - F(a) cancels as the interval narrows, and its derivatives cancel in each tail. The forms of
`distributions` hold everywhere, and the chain rule takes them to any scores.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy as sp

from lossproof.algebra.box import Undecided
from lossproof.formula.functions import elementary, phi, softplus
from lossproof.formula.signature import Index, Signature
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.terms import Term, greater, where
from lossproof.stabilize.direct import direct
from lossproof.stabilize.distributions import (
    Ends,
    Jet,
    Region,
    accrued,
    extreme,
    extreme_tail,
    logistic,
    logistic_tail,
    normal,
    normal_tail,
)
from lossproof.stabilize.recognising import (
    Interval,
    Scores,
    is_plain,
    of_ratios,
    probability,
    since_entry,
    terms_of,
)

Plain = Callable[[sp.Expr, Scores], Term]  # a derivative of terms that hold no interval


@dataclass(frozen=True)
class Intervals:
    """An expression as the sum of some intervals, of `plain` terms, and of a `rest`."""

    found: list[Interval]
    plain: sp.Expr
    rest: sp.Expr
    signature: Signature

    @classmethod
    def of(cls, expr: sp.Expr, signature: Signature) -> "Intervals":
        found, plain, rest, scores = [], sp.S.Zero, sp.S.Zero, signature.scores
        for weight, term in terms_of(elementary(expr, (softplus, phi)), scores):
            inside = term.args[0] if term.func is sp.log else sp.S.One
            if known := probability(inside, weight, scores):
                found.append(known[0])
                plain += known[0].weight * known[1]
                continue
            if is_plain(term, scores) and direct(weight * term, graph.inputs(signature)):
                plain += weight * term
            else:
                rest += weight * term
        for pair in itertools.permutations(sp.Add.make_args(plain), 2):
            if since := since_entry(*pair, scores):
                plain -= sum(pair)
                less = sp.expand(plain + since.weight * since.low)
                if sp.count_ops(less) < sp.count_ops(plain):
                    since, plain = since._replace(family="event"), less
                return cls([*found, since], plain, rest, signature)
        return cls(found, plain, rest, signature)

    def forms(self, indices: Sequence[Index]) -> list[Node]:
        """Of all but the rest. Raises Undecided where a part has no graph."""
        may_cancel = len(_squares(self.plain)) + sum(x.family == "normal" for x in self.found) > 1
        is_deep = may_cancel and len(self.signature.scores) > 1
        chains = [_Chain(interval, self._term, is_deep) for interval in self.found]
        return self._forms(indices, chains, self._with_squares_joined)

    def factored_forms(self, indices: Sequence[Index]) -> list[Node]:
        """Of the rest too. For terms that cancel only when multiplied out, as in an ex-Gaussian."""
        if any(f.func not in (sp.exp, sp.log) for f in self.rest.atoms(sp.Function)):
            raise Undecided

        @functools.cache
        def factored(expr: sp.Expr) -> Term:
            return self._term(sp.factor(expr))

        def plain(total: sp.Expr, by: Scores) -> Term:
            terms = sp.Add.make_args(total + self.rest)
            logs, others = (sp.Add(*x) for x in sp.sift(terms, lambda x: x.has(sp.log), True))
            if not by:
                return self._term(_in_one_logarithm(_in_ratios(logs))) + factored(others)
            return factored(_in_ratios(logs).diff(*by)) + factored(others.diff(*by))

        return self._forms(indices, [_Chain(x, factored, True) for x in self.found], plain)

    def _forms(self, indices: Sequence[Index], chains: list["_Chain"], plain: Plain) -> list[Node]:
        def with_leads(total: sp.Expr, chains: list[_Chain], by: Scores) -> Term:
            """In each region, what the jets leave out is added exactly to the plain terms."""
            if not chains:
                return plain(total, by)
            return chains[0].with_lead(lambda lead: with_leads(total + lead, chains[1:], by))

        return [
            sum((c.derivative(by) for c in chains), with_leads(self.plain, chains, by)).node
            for by in map(self.signature.variables, indices)
        ]

    def _with_squares_joined(self, total: sp.Expr, by: Scores) -> Term:
        squares = _squares(total)
        curved, flat = sp.Add(*squares), total - sp.Add(*squares)
        flat = sp.expand_log(flat, force=True).diff(*by) if by else _in_one_logarithm(flat)
        curved = curved.diff(*by) if by else curved
        return self._term(sp.factor(curved) if squares[1:] else curved) + self._term(flat)

    def _term(self, expr: sp.Expr) -> Term:
        if (found := direct(expr, graph.inputs(self.signature))) is None:
            raise Undecided
        return Term(found)


class _Chain:
    """From one interval's derivatives in its place and its width, to those in the scores."""

    def __init__(self, interval: Interval, term: Callable[[sp.Expr], Term], is_deep: bool) -> None:
        (self.weight, family, low, high), self.term = interval, term
        self.width, self.is_mirrored, self.places = sp.S.One, None, [[low]]
        if family == "extreme" and high is None:
            self.regions = extreme_tail(term(sp.exp(low)))
        elif family == "extreme":
            middle, self.width = sp.factor((low + high) / 2), of_ratios(sp.factor(low - high))
            self.places = [[low], [middle]]
            self.regions = extreme(sp.exp(high), *map(term, (low, sp.exp(low), middle, self.width)))
        elif family in ("accrued", "event"):
            self.width = of_ratios(sp.factor(low - high))
            self.regions = accrued(term(low), term(self.width), family == "event")
        elif high is None:
            a = term(low)
            self.regions = normal_tail(a, is_deep) if family == "normal" else logistic_tail(a)
        else:
            middle, self.width = sp.factor((low + high) / 2), of_ratios(sp.factor(high - low))
            self.places = [[low, -high], [middle, -middle]]
            self.is_mirrored, ends = self._ends(low, high, middle)
            self.regions = normal(ends, is_deep) if family == "normal" else logistic(ends)
        self.jet = Jet(*(self._by_region(lambda r, k=k: r.jet[k]) for k in range(len(Jet._fields))))  # type: ignore[misc]

    def _ends(self, low: sp.Expr, high: sp.Expr, middle: sp.Expr) -> tuple[Node, Ends]:
        """All from one number and the width, so that rounding leaves them an interval."""
        w, lower, upper = self.term(self.width), _parts(low), _parts(high)
        if lower - upper == {-x for x in upper - lower}:  # as y - 1/2 and y + 1/2 are
            m = self.term(middle)
            return m < 0, Ends(abs(m) - w / 2, abs(m) + w / 2, abs(m), w)
        a = self.term(low)
        b = a + w if lower < upper else self.term(high)
        inner = greater(greater(a, -b), -w / 2)
        return a < -b, Ends(inner, inner + w, inner + w / 2, w)

    def derivative(self, by: Scores) -> Term:
        jet = self.jet
        total = jet.p * self._place(by) + jet.w * self._log_width(by) if by else jet.value
        if by[1:]:
            (p, w), (q, v) = ((self._place((x,)), self._log_width((x,))) for x in by)
            total += jet.pp * (p * q) + jet.pw * (p * v + q * w) + jet.ww * (w * v)
        return total * self.term(self.weight)

    def with_lead(self, form: Callable[[sp.Expr], Term]) -> Term:
        return self._by_place(lambda r, place: form(self.weight * r.lead(place, self.width)))

    def _place(self, by: Scores) -> Term:
        return self._by_place(lambda _, place: self.term(place.diff(*by)))

    def _log_width(self, by: Scores) -> Term:
        return self.term(sp.expand_log(sp.log(self.width), force=True).diff(*by))

    def _by_place(self, form: Callable[[Region, sp.Expr], Term]) -> Term:
        def mirrored(region: Region) -> Term:
            first, *second = (form(region, place) for place in self.places[region.by_middle])
            return where(self.is_mirrored, second[0], first) if self.is_mirrored else first

        return self._by_region(mirrored)

    def _by_region(self, form: Callable[[Region], Term]) -> Term:
        found = form(self.regions[-1])
        for region in reversed(self.regions):
            found = where(region.test, form(region), found) if region.test else found
        return found


def _squares(total: sp.Expr) -> list[sp.Expr]:
    terms = (x for x in sp.Add.make_args(total) if x.as_coeff_Mul()[1].func is not sp.log)
    return [x for x in terms if any(p.exp == 2 for p in x.atoms(sp.Pow))]


def _parts(expr: sp.Expr) -> set[sp.Expr]:
    return {*sp.Add.make_args(sp.expand_mul(expr))}


def _in_one_logarithm(total: sp.Expr) -> sp.Expr:
    """log(a) - log(b) as log(a/b), but for the exponentials in it."""
    weights = total.as_coefficients_dict()
    logs = {
        f: k for f, k in weights.items() if f.func is sp.log and f.free_symbols and k.is_Integer
    }
    factors = sp.Mul.make_args(sp.Mul(*(f.args[0] ** k for f, k in logs.items())))
    powers, others = sp.sift(factors, lambda x: x.func is sp.exp, binary=True)
    rest = total - sp.Add(*(k * f for f, k in logs.items()))
    return sp.Add(sp.expand_log(rest), sp.log(sp.Mul(*others)), *(x.exp for x in powers))


def _in_ratios(total: sp.Expr) -> sp.Expr:
    """k log(a) - k log(b) as k log(a/b), for a k that is no number."""
    terms = sp.Add.make_args(sp.expand_mul(total, deep=False))
    logs = [x.as_independent(sp.log, as_Add=False) for x in terms]
    for (k, a), (j, b) in itertools.combinations(logs, 2):
        if k == -j and k.free_symbols and a.func is b.func is sp.log:
            return _in_ratios(sp.Add(*terms, -k * a, -j * b, k * sp.log(a.args[0] / b.args[0])))
    return total
