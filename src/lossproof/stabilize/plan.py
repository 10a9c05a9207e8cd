"""From a formula to one graph for each of its kernels."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
import sympy as sp

from lossproof.formula.cases import at_value
from lossproof.formula.pieces import Pieces, Split, leaves
from lossproof.formula.reading import Formula
from lossproof.oracle.multiple_roots import root_points
from lossproof.oracle.points import Point, draw
from lossproof.oracle.reference import Oracle
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.merge import merge
from lossproof.program.tree import Switch, Tree
from lossproof.stabilize.borders import border_points
from lossproof.stabilize.candidates import Variables, direct
from lossproof.stabilize.solving import FormSearch, Sample

_REVISIONS = 3  # of a plan, each with points from the borders of the last
_POINTS = 1000  # to choose forms by, for each continuous symbol up to three
_MIRROR_POINTS = 60  # only to propose the symmetry: verification covers both labels
_NOT_A_NUMBER = graph.call("sqrt", graph.const(-1))
_FROM_THE_FORMULA = "the formula has a case here"


@dataclass(frozen=True)
class Plan:
    """The value and its derivatives, each as regions to read and as one graph to run."""

    trees: list[Tree]
    graphs: list[Node]


class Planner:
    """Plans `formula` and two derivatives, or else `expr` alone on the same domains."""

    def __init__(self, formula: Formula, expr: sp.Expr | None = None) -> None:
        self.mirror = _mirror(formula) if expr is None else None
        if self.mirror is not None:
            domains = {s: domain for s, domain in formula.domains.items() if s != formula.label}
            lower = at_value(formula.expr, formula.label, formula.label_values[0])
            formula = dataclasses.replace(formula, expr=lower, domains=domains)
        self.formula, self.oracle = formula, Oracle(formula, expr)
        self.variables = Variables.simplest(
            formula.expr if expr is None else expr, formula.signature
        )
        self.rows: dict[sp.Expr, list[tuple[Point, tuple[float, ...], tuple[float, ...]]]] = {}
        self._searches: dict[sp.Expr, FormSearch] = {}
        self._tests: dict[sp.Rel, tuple[Node, bool]] = {}
        free = len(self.oracle.continuous)
        points = draw(formula, _POINTS * min(free, 3), seed=0)
        self._roots = root_points(self.oracle, points)
        self._learn(points + self._roots)

    def learn(self, points: list[Point]) -> None:
        """Take points where a plan failed into the sample."""
        if self.mirror is not None:
            z, y = self.formula.score.name, self.formula.label.name
            signs = [1 if point[y] == self.mirror[0] else -1 for point in points]
            points = [
                point | {z: sign * point[z]} for point, sign in zip(points, signs, strict=True)
            ]
        self._learn(points)

    def _learn(self, points: list[Point]) -> None:
        for point in points:
            truth = self.oracle.at(point)
            if not math.isnan(truth.values[0]):
                # Beside a root, the bound may allow 0 for a value beyond float64. Any form will do.
                values = tuple(
                    math.nan if math.isinf(x) and abs(ball) < allowed else x
                    for x, ball, allowed in zip(
                        truth.values, truth.balls, truth.allowances, strict=True
                    )
                )
                row = point, values, truth.tolerances()
                self.rows.setdefault(truth.piece.expr, []).append(row)

    def plan(self) -> Plan:
        trees = self._trees()
        for _ in range(_REVISIONS):
            points = [point for rows in self.rows.values() for point, _, _ in rows]
            self._learn(border_points(trees, points, self.formula))
            trees, earlier = self._trees(), trees
            if trees == earlier:
                break
        graphs: list[Node] = []
        for tree in trees:
            graphs.append(merge(tree, graphs))
        plan = Plan(trees, graphs)
        return plan if self.mirror is None else _mirrored(plan, self.mirror, self.formula)

    def _trees(self) -> list[Tree]:
        pieces = dict.fromkeys(piece for _, piece in leaves(self.oracle.tree))
        solved = {piece: self._solve(piece) for piece in pieces}
        return [self._assemble(self.oracle.tree, k, solved) for k in range(self.oracle.orders)]

    def _solve(self, piece: sp.Expr) -> list[Tree]:
        if piece not in self._searches:
            shared = all(s.free_symbols <= piece.free_symbols for s in self.variables.shifts)
            variables = (
                self.variables if shared else Variables.simplest(piece, self.formula.signature)
            )
            self._searches[piece] = FormSearch(piece, variables, self.oracle.indices)
        if piece not in self.rows:  # as a rule, because its conditions contradict each other
            written = self._searches[piece].candidates.as_written().forms
            return [form or _NOT_A_NUMBER for form in written]
        points, truth, tolerance = zip(*self.rows[piece], strict=True)
        columns = {s.name: np.array([p[s.name] for p in points]) for s in self.formula.domains}
        beside_root = np.array([point in self._roots for point in points])
        return self._searches[piece].trees(
            Sample(
                columns,
                np.transpose(truth),
                np.transpose(tolerance),
                beside_root,
                self.formula.format,
            )
        )

    def _assemble(self, pieces: Pieces, order: int, solved: dict[sp.Expr, list[Tree]]) -> Tree:
        if not isinstance(pieces, Split):
            return solved[pieces][order]
        if pieces.condition not in self._tests:
            self._tests[pieces.condition] = self._test(pieces.condition)
        test, holds = self._tests[pieces.condition]
        sides = [self._assemble(side, order, solved) for side in (pieces.then, pieces.otherwise)]
        then, otherwise = sides if holds else sides[::-1]
        return then if then == otherwise else Switch(test, then, otherwise, _FROM_THE_FORMULA)

    def _test(self, relation: sp.Rel) -> tuple[Node, bool]:
        """A comparison, and the outcome that means `relation`."""
        gap = relation.lhs - relation.rhs
        if relation.rel_op in (">", "<="):
            gap = -gap
        left, right = self._sides(gap)
        if relation.rel_op in ("==", "!="):
            return graph.node("equal", left, right), relation.rel_op == "=="
        return graph.less(left, right), relation.rel_op in ("<", ">")

    def _sides(self, gap: sp.Expr) -> tuple[Node, Node]:
        """a and b with a - b = gap. In z - y - delta, it is z - y that must be formed first."""
        scores, inputs = self.formula.scores, graph.inputs(self.formula.signature)
        z = next(filter(gap.has, scores), scores[0])
        if gap.diff(z).could_extract_minus_sign():
            return self._sides(-gap)[::-1]
        if not gap.is_polynomial() or gap.diff(z).has(z):
            return Planner(self.formula, gap).plan().graphs[0], graph.ZERO
        for r, shifted in self.variables.shifted.items():
            if gap == shifted:
                return self.variables.nodes[r], graph.ZERO
        plain = sp.expand(gap) if gap.count(z) > 1 else gap
        rest, rowwise = plain.as_independent(*scores, *self.formula.labels, as_Add=True)
        left, right = direct(rowwise, inputs), direct(-rest, inputs)
        assert left and right
        return left, right


def _mirror(formula: Formula) -> tuple[sp.Rational, ...] | None:
    """The two labels, if swapping them seems only to turn z into -z. Verification covers both."""
    if formula.scores[1:]:
        return None
    z, y, labels = formula.score.name, formula.label.name, formula.label_values
    scores = formula.domains[formula.score]
    if len(labels) != 2 or labels[1] - labels[0] not in (1, 2) or not labels[0].is_Integer:
        return None
    if scores.low != -scores.high or any(tie.has(formula.label) for tie in formula.relations):
        return None
    oracle, points = Oracle(formula), draw(formula, _MIRROR_POINTS, seed=0)
    for point in [points[0] | {z: float(whole)} for whole in range(-2, 3)] + points:
        value, gradient, hessian = oracle.at(point | {y: labels[0]}).values
        if oracle.at(point | {z: -point[z], y: labels[1]}).values != (value, -gradient, hessian):
            return None
    return labels


def _mirrored(plan: Plan, labels: tuple[sp.Rational, ...], formula: Formula) -> Plan:
    """The plan for the lower label, extended to both by flipping the score's sign."""
    (low, high), inputs = labels, graph.inputs(formula.signature)
    slope, middle = graph.const(2 / (high - low)), graph.const((low + high) / (high - low))
    sign = graph.sub(middle, graph.product([slope, inputs[formula.label]]))
    z = inputs[formula.score]
    changes = {z: graph.product([sign, z]), graph.call("abs", z): graph.call("abs", z)}

    def flip(tree: Tree, order: int) -> Tree:
        if isinstance(tree, Switch):
            sides = flip(tree.then, order), flip(tree.otherwise, order)
            return Switch(graph.substitute(tree.condition, changes), *sides, tree.reason)
        return flipped(tree, order)

    def flipped(form: Node, order: int) -> Node:
        return graph.product([graph.substitute(form, changes), *[sign] * (order % 2)])

    return Plan(
        [flip(tree, order) for order, tree in enumerate(plan.trees)],
        [flipped(form, order) for order, form in enumerate(plan.graphs)],
    )
