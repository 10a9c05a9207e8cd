"""Graphs for a part of a loss over classes and its derivatives: as they stand, or else planned."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

import sympy as sp

from lossproof.formula.assumptions import Assumed
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.functions import elementary, sigmoid
from lossproof.formula.lexicon import symbol
from lossproof.formula.pieces import Pieces, Split, leaves, split, substitute
from lossproof.formula.printing import as_text
from lossproof.formula.reading import Formula, follow
from lossproof.formula.recipe import CUSTOM, Recipe
from lossproof.formula.relations import among
from lossproof.formula.signature import HIGHEST_ORDER
from lossproof.program import graph
from lossproof.program.conditions import beyond
from lossproof.program.graph import ZERO, Node, node
from lossproof.program.kernelset import Reach
from lossproof.stabilize.classes.reduction import OutsideTheMethod
from lossproof.stabilize.direct import direct

# Verified graphs of a formula and its derivatives, or of an expression alone, and their reach
Plan = Callable[[Formula, sp.Expr | None], tuple[list[Node], dict[str, Reach]]]
Partials = dict[tuple[sp.Symbol, ...], Node]  # by the variables that each is differentiated in

_POSITIVE = Domain(Fraction(0))


@dataclass(frozen=True)
class Probability:
    p: Node
    q: Node  # 1 - p
    log_p: Node
    log_odds: Node


@dataclass
class Forms:
    """`inputs` has each symbol's graph, and `shares` those of each that is a probability."""

    formula: Formula
    plan: Plan
    inputs: dict[sp.Symbol, Node]
    shares: dict[sp.Symbol, Probability] = field(default_factory=dict)
    alarms: list[Node] = field(default_factory=list)  # where plain arithmetic may fail

    def is_plain(self, expr: sp.Expr, variables: Sequence[sp.Symbol]) -> bool:
        """Whether each piece is rational in the variables and the logarithms of probabilities."""
        hidden = expr.xreplace({sp.log(p): sp.Dummy() for p in self.shares})
        return all(x.is_rational_function(*variables) for _, x in leaves(split(hidden)))

    def stable(self, expr: sp.Expr, variables: Sequence[sp.Symbol]) -> Partials:
        return (self.written if self.is_plain(expr, variables) else self.planned)(expr, variables)

    def written(self, expr: sp.Expr, variables: Sequence[sp.Symbol] = ()) -> Partials:
        """A derivative in a probability is one in its logarithm."""

        def differentiated(by: Sequence[sp.Symbol], x: sp.Expr) -> sp.Expr:
            for s in by:
                x = x.diff(s) * (s if s in self.shares else 1)
            return x

        rules = {by: functools.partial(differentiated, by) for by in _orders(variables)}
        return {by: self._by_pieces(split(expr), rule) for by, rule in rules.items()}

    def slope(self, expr: sp.Expr, p: sp.Symbol) -> Node:
        """The derivative in the probability itself."""
        return self._by_pieces(split(expr), lambda x: x.diff(p))

    def planned(self, expr: sp.Expr, variables: Sequence[sp.Symbol]) -> Partials:
        """A derivative in a probability is one in its log odds."""
        formula, nodes = self._as_formula(expr, variables)
        return dict(zip(_orders(variables), self._plan(formula, None, nodes), strict=True))

    def planned_value(self, expr: sp.Expr, variables: Sequence[sp.Symbol]) -> Node:
        formula, nodes = self._as_formula(expr, variables)
        return self._plan(formula, formula.expr, nodes)[0]

    def both_derivatives(self, expr: sp.Expr, p: sp.Symbol) -> Node:
        """The sum of the first two in p's log odds, planned on its own."""
        formula, nodes = self._as_formula(expr, [p])

        def both(pieces: Pieces) -> sp.Expr:
            if isinstance(pieces, Split):
                sides = both(pieces.then), both(pieces.otherwise)
                return sp.Piecewise(*zip(sides, (pieces.condition, True), strict=True))
            first = pieces.diff(formula.score)
            return sp.factor_terms(first + first.diff(formula.score))

        found = both(split(formula.expr))
        return self._plan(formula, found, nodes)[0] if found != 0 else ZERO

    def _plan(
        self, formula: Formula, expr: sp.Expr | None, nodes: Mapping[str, Node]
    ) -> list[Node]:
        graphs, reach = self.plan(formula, expr)
        self.alarms += [beyond(nodes[name], limits) for name, limits in reach.items()]
        inputs = graph.inputs(formula.signature)
        changes = {x: nodes[s.name] for s, x in inputs.items() if s.name in nodes}
        return [graph.substitute(x, changes) for x in graphs]

    def _as_formula(
        self, expr: sp.Expr, variables: Sequence[sp.Symbol]
    ) -> tuple[Formula, dict[str, Node]]:
        """The ordinary formula whose scores are the `variables`, and the graph for each input."""
        symbols = [*variables, *sp.ordered(expr.free_symbols - {*variables})]
        taken = {s.name for s in self.formula.domains}
        fresh = (symbol(name) for i in itertools.count() if (name := f"x_{i}") not in taken)
        names = {s: next(fresh) if s.is_Dummy else s for s in symbols}
        meanings = {s: sigmoid(x) if s in self.shares else x for s, x in names.items()}
        nodes = {
            x.name: self.shares[s].log_odds if s in self.shares else self.inputs[s]
            for s, x in names.items()
        }
        known = {s: _POSITIVE for s in symbols if s.is_positive and s not in self.shares}
        domains = {x: (known | self.formula.domains).get(s, REALS) for s, x in names.items()}
        assumed = Assumed(domains, among(self.formula.relations, domains)).described()
        scores = tuple(names[s].name for s in variables)
        labels = tuple(name for name, x in nodes.items() if x.rowwise and name not in scores)
        text = as_text(substitute(expr, meanings))
        recipe = Recipe(CUSTOM, "", text, (), assumed, scores, labels or (next(fresh).name,))
        return replace(follow(recipe), format=self.formula.format), nodes

    def _by_pieces(self, pieces: Pieces, rule: Callable[[sp.Expr], sp.Expr]) -> Node:
        if not isinstance(pieces, Split):
            return self._graph(rule(pieces))
        test, holds = self._test(pieces.condition)
        then, otherwise = (self._by_pieces(side, rule) for side in (pieces.then, pieces.otherwise))
        sides = (then, otherwise) if holds else (otherwise, then)
        return then if then is otherwise else node("where", test, *sides)

    def _test(self, relation: sp.Rel) -> tuple[Node, bool]:
        """A comparison, and the outcome that means `relation`."""
        gap = self._graph(relation.lhs - relation.rhs)
        if relation.rel_op in ("==", "!="):
            return node("equal", gap, ZERO), relation.rel_op == "=="
        sides = (gap, ZERO) if relation.rel_op in ("<", ">=") else (ZERO, gap)
        return graph.less(*sides), relation.rel_op in ("<", ">")

    def _graph(self, expr: sp.Expr) -> Node:
        """Operation for operation, but that no 1 - p is left to cancel."""
        inputs, rests = dict(self.inputs), dict[sp.Symbol, sp.Dummy]()
        for p in sp.ordered(expr.free_symbols & self.shares.keys()):
            share, log_p, rests[p] = self.shares[p], sp.Dummy(), sp.Dummy()
            inputs |= {p: share.p, rests[p]: share.q, log_p: share.log_p}
            expr = expr.xreplace({sp.log(p): log_p})
        for log in sp.ordered(expr.atoms(sp.log)):
            if log.free_symbols == {self.formula.label} and (x := direct(log.args[0], inputs)):
                is_zero = node("indicator", node("equal", x, ZERO))  # 0 log 0 is 0
                inputs[name := sp.Dummy()] = graph.call("log", graph.add(x, is_zero))
                expr = expr.xreplace({log: name})
        if any(x.exp.is_negative and x.has(sp.Dummy) for x in expr.atoms(sp.Pow)):
            expr = sp.factor(expr)
        constants = {s for s in inputs if not s.is_Dummy} - {self.formula.score}
        expr = _without_ones(sp.factor_terms(expr), rests, constants)
        if (found := direct(expr, inputs)) is None:
            raise OutsideTheMethod("this function of its sums, or of the label alone")
        self._watch(elementary(expr), inputs)
        return found

    def _watch(self, expr: sp.Expr, inputs: Mapping[sp.Symbol, Node]) -> None:
        """A root, a logarithm or a division would magnify what underflow did to its operand."""
        least = graph.const(sp.Rational(self.formula.format.epsilon) ** 2)
        for part in sp.ordered(expr.atoms(sp.Pow, sp.log)):
            is_harmless = part.is_Pow and part.exp.is_Integer and part.exp > 0
            if not is_harmless and (x := direct(part.args[0], inputs)) and x.rowwise:
                self.alarms.append(graph.less(graph.call("abs", x), least))


def _orders(variables: Sequence[sp.Symbol]) -> list[tuple[sp.Symbol, ...]]:
    """As a signature lists its results."""
    orders = range(HIGHEST_ORDER + 1)
    return [by for n in orders for by in itertools.combinations_with_replacement(variables, n)]


def _without_ones(
    expr: sp.Expr, rests: Mapping[sp.Symbol, sp.Symbol], constants: set[sp.Symbol]
) -> sp.Expr:
    """Each polynomial in p with all its terms of one degree in p and its rest q, by p + q = 1.

    Then no terms cancel as p or q tends to 0: 1 - 2p + p² is q², and p - y is p(1 - y) - qy.
    """

    def inside(x: sp.Expr) -> sp.Expr:
        return _without_ones(x, rests, constants)

    def of_one_degree(factor: sp.Expr) -> sp.Expr:
        if not factor.is_Add or (p := next(filter(factor.has, rests), None)) is None:
            return factor.func(*map(of_one_degree, factor.args)) if factor.args else factor
        rising = sp.Poly(factor, p).all_coeffs()[::-1]
        n = len(rising) - 1
        weights = (
            sp.Add(*(c * math.comb(n - i, k - i) for i, c in enumerate(rising[: k + 1])))
            for k in range(n + 1)
        )
        return sp.Add(*(inside(c) * p**k * rests[p] ** (n - k) for k, c in enumerate(weights)))

    if not expr.has(*rests) or not expr.args:
        return expr
    if not expr.is_Add:
        return expr.func(*map(inside, expr.args))
    allowed = {*rests, *constants}
    own = [x for x in expr.args if x.free_symbols <= allowed and x.is_polynomial(*rests)]
    polynomial = sp.factor(sp.Add(*own)) if own[1:] else sp.Add(*own)
    return sp.Add(of_one_degree(polynomial), *(inside(x) for x in expr.args if x not in own))
