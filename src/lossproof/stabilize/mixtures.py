"""A mixture, log(w₁p₁ + w₂p₂ + ...), in terms of each part's share of the sum.

Multiplied out, its derivatives need a form for each order of the parts' sizes. With the shares
rᵢ = wᵢpᵢ / Σ wⱼpⱼ, the gradient is a mean of the parts' own and the Hessian adds their covariance,
and those forms hold everywhere.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from lossproof.algebra.box import Undecided
from lossproof.formats import Format
from lossproof.formula.functions import elementary
from lossproof.formula.signature import Index, Signature
from lossproof.program import graph
from lossproof.program.graph import ONE, ZERO, Node, product, total
from lossproof.stabilize.compensating import sharpened
from lossproof.stabilize.recognising import Scores
from lossproof.stabilize.variables import Offer, Variables

Own = Callable[[sp.Expr, Scores], Node]  # a derivative of something that holds no mixture
_HALF = graph.const(sp.S.Half)


class Mixed(NamedTuple):
    """rest + factor log(Σ weights exp(logs)), with weights that add up to 1."""

    rest: sp.Expr
    factor: sp.Expr
    weights: list[sp.Expr]
    logs: list[sp.Expr]


def mixture_offers(
    expr: sp.Expr, variables: Variables, indices: Sequence[Index], format: Format
) -> Iterator[Offer]:
    """If `expr` holds a mixture: with its parts compared plainly, and to twice the digits."""
    signature = variables.signature

    @functools.cache
    def own(expr: sp.Expr, scores: Scores) -> Node:
        """Two normal parts of one scale differ by a product, where their squares would cancel."""
        factored = sp.factor(functools.reduce(sp.diff, scores, expr))
        if factored.is_Mul and sum(x.is_Add for x in factored.args) > 1:
            return variables.plainly(factored, ())
        return variables.plainly(expr, scores)

    for mixed in mixed_in(expr, signature.labels):
        for compare in (lambda x: x, functools.partial(sharpened, format=format)):
            try:
                mixture = Mixture(mixed, signature, own, compare)
                forms: list[Node | None] = [mixture.whole(signature.variables(x)) for x in indices]
            except Undecided:
                break
            yield Offer(forms, list(mixture.gaps.values()))


def mixed_in(expr: sp.Expr, labels: Scores, with_atom: bool = False) -> Iterator[Mixed]:
    """`with_atom`, one part may be a weight alone, as that of the excess zeros or the cured."""
    for term in sp.Add.make_args(expr):
        factor, log = term.as_coeff_Mul()
        if not isinstance(log, sp.log):
            continue
        parts, shaping = _parts(log.args[0], labels)
        if with_atom and not parts[1:]:
            parts, shaping = _beside_an_atom(log.args[0])
        if parts[1:]:
            weights, logs = zip(*(_weight_and_log(x, shaping, labels) for x in parts), strict=True)
            rest = expr - term + factor * sp.log(whole := sp.factor(sp.Add(*weights)))
            yield Mixed(rest, factor, [sp.factor(weight / whole) for weight in weights], [*logs])


def _parts(inside: sp.Expr, labels: Scores) -> tuple[list[sp.Expr], set[sp.Symbol]]:
    """The terms of a sum, if each is positive as written and holds a label, and their symbols."""
    common, varying = inside.as_independent(*labels, as_Add=False)
    terms = sp.Add.make_args(varying)
    is_mixture = all(term.has(*labels) and term.as_coeff_Mul()[0] > 0 for term in terms)
    parts = [elementary(common * term) for term in terms]
    factors = [factor for part in parts for factor in sp.Mul.make_args(part)]
    shaping = set().union(*(factor.free_symbols for factor in factors if factor.has(*labels)))
    return parts if is_mixture and all(part.has(sp.exp) for part in parts) else [], shaping


def _beside_an_atom(inside: sp.Expr) -> tuple[list[sp.Expr], set[sp.Symbol]]:
    """The same for w + (1 - w) p, where w is free of all that shapes p."""
    every = inside.free_symbols
    shaped, others = sp.sift(sp.Add.make_args(inside), lambda x: x.free_symbols == every, True)
    atom, part = (elementary(sp.Add(*terms)) for terms in (others, shaped))
    shaping = every - atom.free_symbols
    part = sp.factor_terms(part)
    weight, chance = part.as_independent(*shaping, as_Add=False)
    are_weights = all(sp.factor(x).is_positive for x in (atom, weight))
    are_powers = not any(x.as_base_exp()[1].is_number for x in sp.Mul.make_args(chance))
    return [atom, part] if are_weights and are_powers else [], shaping


def _weight_and_log(
    part: sp.Expr, shaping: set[sp.Symbol], labels: Scores
) -> tuple[sp.Expr, sp.Expr]:
    weight, density = part.as_independent(*shaping, as_Add=False)
    number, weight = weight.as_independent(*weight.free_symbols or labels, as_Add=False)
    return weight, sp.expand_log(sp.log(density), force=True) + sp.log(number)


class Mixture:
    def __init__(
        self,
        mixed: Mixed,
        signature: Signature,
        own: Own,
        compare: Callable[[Node], Node] = lambda x: x,
    ) -> None:
        self.rest, self.factor, self.weights, self.logs = _, _, weights, logs = mixed
        self.own, self._plainly = own, Variables(signature).plainly
        self.parts = range(len(logs))
        self.pairs = list(itertools.combinations(self.parts, 2))
        self.w = [self._factored(weight) for weight in weights]
        self.gaps = {(i, j): compare(self.own(logs[i] - logs[j], ())) for i, j in self.pairs}
        gaps = self.gaps | {(j, i): graph.neg(x) for (i, j), x in self.gaps.items()}
        self.behind = [  # the log of each density over the greatest
            _extreme("min", [ZERO, *(gaps[i, j] for j in self.parts if j != i)]) for i in self.parts
        ]
        self.p = [graph.call("exp", x) for x in self.behind]
        terms = [product(pair) for pair in zip(self.w, self.p, strict=True)]
        self.sum = total(terms)
        self.r = [product([term], [self.sum]) for term in terms]

    def whole(self, scores: Scores) -> Node:
        """A derivative, with the factor and the rest."""
        own = product([graph.const(self.factor), self._derivative(scores)])
        return graph.add(own, self.own(self.rest, scores))

    def _derivative(self, scores: Scores) -> Node:
        if not scores:
            return self._value()
        of_weights = [self._is_weight(score) for score in scores]
        if all(of_weights):
            return self._in_weights(scores)
        means = () if any(of_weights) else zip(self.r, self.logs, strict=True)
        mean = total(product([share, self.own(log, scores)]) for share, log in means)
        spread = (
            product([self.r[i], self.r[j], *(self._apart(i, j, (x,)) for x in scores)])
            for i, j in self.pairs
        )
        if not scores[1:]:
            return mean
        whole = total([mean, *spread])
        return whole if self.logs[0] or any(of_weights) else self._if_rare(scores, whole)

    def _if_rare(self, scores: Scores, otherwise: Node) -> Node:
        """Beside an atom, a small share has the curvature of its chance, which may well vanish."""
        (_, log), (_, weight), (_, share) = self.logs, self.w, self.r
        bend = product([weight, self.own(sp.exp(log), scores), self.p[0]], [self.sum])
        rare = graph.sub(bend, product([share, share, *(self.own(log, (x,)) for x in scores)]))
        return graph.node("where", graph.less(share, _HALF), rare, otherwise)

    def _value(self) -> Node:
        greatest = _extreme("max", [self.own(log, ()) for log in self.logs])
        drops = (graph.call("expm1", x) for x in self.behind)
        near = graph.call("log1p", total(map(product, zip(self.w, drops, strict=True))))
        far = graph.call("log", self.sum)
        return graph.add(greatest, graph.node("where", graph.less(self.sum, _HALF), far, near))

    def _in_weights(self, scores: Scores) -> Node:
        """The weights add up to 1, so all is 0 where the shares equal them. Take that out."""
        moved = {pair: self._moved(*pair) for pair in self.pairs}
        terms = [product([self._apart(i, j, scores), x]) for (i, j), x in moved.items()]
        moved |= {(j, i): graph.neg(x) for (i, j), x in moved.items()}
        gains = [total(moved[i, j] for j in self.parts if j != i) for i in self.parts]
        is_near = graph.less(graph.neg(ONE), _extreme("min", self.behind))
        for i, j in self.pairs if scores[1:] else ():
            others = total(gains[k] for k in self.parts if k not in (i, j))
            ahead = graph.add(gains[j], self._heavier(j, i))  # rⱼ - wᵢ
            small = graph.sub(product([gains[i], ahead]), product([self.w[i], others]))
            large = graph.sub(product([self.r[i], self.r[j]]), product([self.w[i], self.w[j]]))
            change = graph.node("where", is_near, small, large)
            terms.append(product([change, *(self._apart(i, j, (x,)) for x in scores)]))
        return total(terms)

    def _moved(self, i: int, j: int) -> Node:
        """rᵢ wⱼ - wᵢ rⱼ."""
        gap = self.gaps[i, j]
        drop = graph.call("expm1", graph.neg(graph.call("abs", gap)))
        greater = graph.node("where", graph.less(gap, ZERO), self.p[j], graph.neg(self.p[i]))
        return product([self.w[i], self.w[j], greater, drop], [self.sum])

    def _heavier(self, i: int, j: int) -> Node:
        """wᵢ - wⱼ."""
        odds = sp.expand_log(sp.log(sp.factor(self.weights[i] / self.weights[j])), force=True)
        return product([self.w[j], graph.call("expm1", self._factored(odds))])

    def _apart(self, i: int, j: int, scores: Scores) -> Node:
        """A derivative of the logarithm of one part over another."""
        if self._is_weight(scores[0]):
            return self._factored(sp.log(self.weights[i] / self.weights[j]).diff(*scores))
        return self.own(self.logs[i] - self.logs[j], scores)

    def _is_weight(self, score: sp.Symbol) -> bool:
        return any(weight.has(score) for weight in self.weights)

    def _factored(self, expr: sp.Expr) -> Node:
        return self._plainly(sp.factor(expr), ())


def _extreme(op: str, options: list[Node]) -> Node:
    return functools.reduce(functools.partial(graph.node, op), options)
