"""A piece put together from parts, each of which is planned as a formula of its own.

A zero-inflated or truncated negative binomial is too much to rewrite at once. But it is a plain
function of log P(0), and that has stable forms. The chain rule joins the two.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping

import sympy as sp

from lossproof.algebra.box import Undecided
from lossproof.formula.functions import elementary
from lossproof.formula.signature import Signature
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.terms import Term, where
from lossproof.stabilize.distributions import extreme_tail
from lossproof.stabilize.mixtures import Mixture, Own, mixed_in
from lossproof.stabilize.recognising import Scores, is_plain, logarithm, probability, terms_of
from lossproof.stabilize.variables import Variables

Rule = Callable[[Own], Callable[[Scores], Node]]  # from its parts' derivatives to the piece's


class Composition:
    def __init__(self, rule: Rule, signature: Signature) -> None:
        self._rule, self._variables = rule, Variables(signature)
        self._orders = list(map(signature.variables, signature.indices))
        self.parts: dict[sp.Expr, set[int]] = {}  # and which results of each are needed
        self._forms(self._noted)

    def _noted(self, part: sp.Expr, by: Scores) -> Node:
        self.parts.setdefault(part, set()).add(self._orders.index(by))
        return graph.ONE

    def forms(self, planned: Mapping[sp.Expr, list[Node]]) -> list[Node]:
        """From those of each part."""
        return self._forms(lambda part, by: planned[part][self._orders.index(by)])

    def _forms(self, planned: Own) -> list[Node]:
        def own(expr: sp.Expr, by: Scores) -> Node:
            scores = self._variables.signature.scores
            if not all(map(expr.has, by)):
                return graph.ZERO
            if not _needs_care(expr, scores):
                return self._variables.plainly(expr, by)
            if (sums := _unrelated(expr, scores))[1:]:
                return graph.total(own(x, by) for x in sums)
            if expr.could_extract_minus_sign():
                return graph.neg(planned(-expr, by))
            return planned(expr, by)

        return list(map(self._rule(own), self._orders))


def composition(piece: sp.Expr, signature: Signature) -> Composition | None:
    """Only where rewriting the whole has little hope."""
    with contextlib.suppress(Undecided):
        if signature.scores[1:] and (
            rule := _of_a_mixture(piece, signature) or _of_a_difference(piece, signature.scores)
        ):
            return Composition(rule, signature)
    return None


def _needs_care(expr: sp.Expr, scores: Scores) -> bool:
    return any(map(expr.has, scores)) and not (expr.is_polynomial(*scores))


def _unrelated(expr: sp.Expr, scores: Scores) -> list[sp.Expr]:
    """Sums that share no score, as a hurdle's two models. The first has the constants."""
    for score in scores:
        others, own = expr.as_independent(score, as_Add=True)
        if own != 0 and others.has(*scores) and not own.has(*{*scores} - {score}):
            return [others, own]
    return [expr]


def _is_intricate(expr: sp.Expr, scores: Scores) -> bool:
    return sum(map(expr.has, scores)) > 1 and not is_plain(expr, scores)


def _of_a_mixture(piece: sp.Expr, signature: Signature) -> Rule | None:
    for mixed in mixed_in(piece, signature.labels, with_atom=True):
        scores = signature.scores
        if any(_is_intricate(log, scores) for log in mixed.logs) or (
            len(scores) > 2 and not all(mixed.logs)
        ):
            return lambda own: Mixture(mixed, signature, own).whole
    return None


def _of_a_difference(piece: sp.Expr, scores: Scores) -> Rule | None:
    """log(S₁ - S₂) = log S₁ + log(1 - exp(-H)), for the hazard H between two chances to survive."""
    terms = list(terms_of(piece, scores))
    for weight, term in terms:
        inside = term.args[0] if term.func is sp.log else sp.S.One
        ends = {k: logarithm(elementary(f)) for f, k in inside.as_coefficients_dict().items()}
        if len(inside.args) != 2 or ends.keys() != {1, -1}:
            continue
        hazard, known = ends[1] - ends[-1], probability(inside, weight, scores)
        if _is_intricate(known[0].low if known else hazard, scores):
            rest = sp.Add(*(k * (ends[1] if x is term else x) for k, x in terms))
            return lambda own: functools.partial(_with_an_event, rest, weight, hazard, own)
    return None


def _with_an_event(rest: sp.Expr, weight: sp.Expr, hazard: sp.Expr, own: Own, by: Scores) -> Node:
    """rest + weight log(1 - exp(-hazard)). Its derivatives go through the hazard's logarithm."""
    factors = sp.Mul.make_args(sp.factor_terms(hazard))
    scale, shape = sp.sift(factors, lambda x: x.func is sp.exp, binary=True)
    place = sp.Add(*(x.exp for x in scale), sp.log(sp.expand_mul(sp.Mul(*shape))))
    small, large = extreme_tail(size := Term(own(hazard, ())))
    assert small.test
    if by:
        event = large.jet.p * Term(own(place, by))
    else:
        event = where(small.test, size.apply("log") + small.jet.value, large.jet.value)
    if by[1:]:
        event += large.jet.pp * (Term(own(place, by[:1])) * Term(own(place, by[1:])))
    return (Term(own(rest, by)) + Term(own(weight, ())) * event).node
