"""From a formula to one graph for each of its kernels."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import sympy as sp

from lossproof.formula.cases import at_value
from lossproof.formula.pieces import Pieces, Split, leaves, substitute
from lossproof.formula.reading import Formula
from lossproof.oracle.multiple_roots import root_points
from lossproof.oracle.points import Point, admitted, columns_of, draw, is_within
from lossproof.oracle.reference import Oracle, Truth
from lossproof.program import graph
from lossproof.program.arrays import Mask
from lossproof.program.graph import Node
from lossproof.program.kernelset import Reach
from lossproof.program.merge import merge
from lossproof.program.tree import Switch, Tree
from lossproof.stabilize.borders import border_points
from lossproof.stabilize.composing import composition
from lossproof.stabilize.direct import direct
from lossproof.stabilize.narrowing import altogether, narrowed
from lossproof.stabilize.sample import Sample
from lossproof.stabilize.solving import FormSearch
from lossproof.stabilize.variables import Variables

_REVISIONS = 3  # of a plan, each with points from the borders of the last
_POINTS = 1000  # to choose forms by, for each continuous symbol up to three
_REFRESHED = 4  # one part in this many of them, at least, is drawn anew for a narrower range
_FIRST_OWN_SEED = 100  # lower ones are for verification
_MIRROR_POINTS = 60  # only to propose the symmetry: verification covers both labels
_FROM_THE_FORMULA = "the formula has a case here"


@dataclass(frozen=True)
class Plan:
    """The value and its derivatives, each as regions to read and as one graph to run."""

    trees: list[Tree]
    graphs: list[Node]
    inner: list[Tree]  # of the parts that some forms are put together from

    @property
    def every_tree(self) -> list[Tree]:
        return self.trees + self.inner


@dataclass
class NeedsSlack(Exception):
    """No form is right at some usual points. As a rule a score is near 0 there, in an exponent."""

    ranges: Mapping[str, Reach]


class Planner:
    """Plans what `oracle` evaluates. Where it must, it narrows the ranges of its `formula`."""

    def __init__(self, formula: Formula, oracle: Oracle, may_give_up: bool = False) -> None:
        self._may_give_up = may_give_up
        self.mirror = _mirror(formula, oracle) if oracle.orders > 1 else None
        if self.mirror is not None:
            domains = {s: domain for s, domain in formula.domains.items() if s != formula.label}
            lower = at_value(formula.expr, formula.label, formula.label_values[0])
            formula = dataclasses.replace(formula, expr=lower, domains=domains)
            oracle = Oracle(formula)
        self.formula, self.oracle = formula, oracle
        self.variables = Variables.simplest(oracle.expr, formula.signature)
        pieces = _at_fixed_labels(oracle.tree, formula.labels)
        composed = {piece: composition(x, formula.signature) for piece, x in pieces.items()}
        self._composed = {piece: x for piece, x in composed.items() if x and oracle.orders > 1}
        parts: dict[sp.Expr, set[int]] = {}
        for part, wanted in (pair for x in self._composed.values() for pair in x.parts.items()):
            parts[part] = parts.get(part, set()) | wanted
        self._oracles = {x: Oracle(dataclasses.replace(formula, expr=x, gaps=())) for x in parts}
        self._searches = {part: self._search(part, wanted) for part, wanted in parts.items()} | {
            piece: self._search(x, range(oracle.orders))
            for piece, x in pieces.items()
            if piece not in self._composed
        }
        self._tests: dict[sp.Rel, tuple[Node, bool]] = {}
        self._size = _POINTS * min(len(oracle.continuous), 3)
        points = draw(formula, self._size, seed=0)
        self._learn(points)
        if roots := root_points(oracle, points):
            self._learn(admitted(self.formula, columns_of(roots)), beside_root=True)

    def _search(self, piece: sp.Expr, wanted: Collection[int]) -> FormSearch:
        """A piece of the residual alone keeps it, since z - (y + c) would round y + c first."""
        formula, options = self.formula, [self.variables]
        is_shifted = any(self.variables.shifts) and not formula.scores[1:]
        if not is_shifted or self.variables.rewrite(piece).has(*formula.labels):
            options.append(Variables.simplest(piece, formula.signature))
        variables = min(options, key=lambda each: sp.count_ops(each.rewrite(piece)))
        return FormSearch(piece, variables, self.oracle.indices, formula.format, wanted)

    def learn(self, points: list[Point]) -> None:
        """Take points where a plan failed into the sample."""
        if self.mirror is not None:
            z, y = self.formula.score.name, self.formula.label.name
            signs = [1 if point[y] == self.mirror[0] else -1 for point in points]
            points = [
                {name: sign * x if name == z else x for name, x in point.items() if name != y}
                for point, sign in zip(points, signs, strict=True)
            ]
        if points:
            self._learn(admitted(self.formula, columns_of(points)), is_lesson=True)

    def _learn(
        self, points: list[Point], beside_root: bool = False, is_lesson: bool = False
    ) -> None:
        groups: dict[sp.Expr, list[tuple[Point, Truth]]] = {}
        unresolved = []

        def sort(oracle: Oracle, points: list[Point], part: sp.Expr | None = None) -> None:
            for point, truth in zip(points, oracle.over(points), strict=True):
                if truth.balls[0].is_nan():
                    unresolved.append(point)
                else:
                    groups.setdefault(part or truth.piece.expr, []).append((point, truth))

        sort(self.oracle, points)
        for piece, composed in self._composed.items():
            within = [point for point, _ in groups.pop(piece, [])]
            for part in composed.parts:
                sort(self._oracles[part], within, part)
        for piece, pairs in groups.items():
            chosen, truths = [p for p, _ in pairs], [t for _, t in pairs]
            self._searches[piece].add(
                Sample.of(self.formula, chosen, truths, beside_root), is_lesson
            )
        self.narrow(unresolved)

    def narrow(self, failures: list[Point]) -> bool:
        """Leave out what can be of these points, and say whether that was any."""
        is_again = bool(self.formula.ranges)  # each time is dear
        is_wholly = is_again and self.narrow_wholly(failures)
        return is_wholly or self._serve(narrowed(self.formula, failures, boldly=is_again))

    def narrow_wholly(self, failures: list[Point]) -> bool:
        """Of several scores, forms that fail in one far corner fail in others not yet sampled."""
        if not (failures and self.formula.scores[1:]):
            return False
        least = altogether(self.formula)
        return not is_within(least.ranges, columns_of(failures)).all() and self._serve(least)

    def _serve(self, formula: Formula) -> bool:
        if formula is self.formula:
            return False
        self.formula = formula
        for search in self._sampled():
            search.keep(is_within(self.formula.ranges, search.sample.columns()))
        missing = max(self._size - len(self._points()), self._size // _REFRESHED)
        self._learn(draw(self.formula, missing, seed=_FIRST_OWN_SEED + len(self._points())))
        return True

    def _sampled(self) -> list[FormSearch]:
        return [search for search in self._searches.values() if search.is_sampled]

    def _points(self) -> list[Point]:
        points = (point for search in self._sampled() for point in search.sample.points)
        return [*{id(point): point for point in points}.values()]  # parts share them

    def plan(self) -> Plan:
        trees = self._trees()
        for _ in range(_REVISIONS):
            points = self._points()
            known = {tuple(point.values()) for point in points}
            borders = {tuple(p.values()): p for p in border_points(trees, points, self.formula)}
            self._learn([point for values, point in borders.items() if values not in known])
            trees, earlier = self._trees(), trees
            if trees == earlier:
                break
        own, inner = trees[: self.oracle.orders], trees[self.oracle.orders :]
        plan = Plan(own, _merged(own), inner)
        return plan if self.mirror is None else _mirrored(plan, self.mirror, self.formula)

    def _trees(self) -> list[Tree]:
        """Of each result, and then of each part."""
        while self._narrows(FormSearch.explore) or self._narrows(FormSearch.choose):
            pass
        solved = {piece: search.trees() for piece, search in self._searches.items()}
        parts = {part: _merged(solved[part]) for part in self._oracles}
        solved |= {piece: [*x.forms(parts)] for piece, x in self._composed.items()}
        own = [self._assemble(self.oracle.tree, k, solved) for k in range(self.oracle.orders)]
        return own + [tree for part in parts for tree in solved[part]]

    def _narrows(self, stage: Callable[[FormSearch], Mask]) -> bool:
        """Take each piece through `stage`, and leave out what then goes wrong."""
        for search in self._sampled():
            search.is_hasty = bool(self.formula.ranges or self.formula.scores[1:])
            search.may_give_up = self._may_give_up
        wrong = [(search.sample, stage(search)) for search in self._sampled()]
        cliffs = [sample.survey(rows & ~sample.is_usual) for sample, rows in wrong]
        if self._may_give_up and stage is FormSearch.explore:
            usual = ((sample, rows & sample.is_usual) for sample, rows in wrong)
            if any((rows & ~sample.survey(rows)).any() for sample, rows in usual):
                raise NeedsSlack(self.formula.ranges)
        # A cliff that reaches into the usual range is there to stay.
        stays = any((sample.is_on_a_cliff & sample.is_usual).any() for sample, _ in wrong)
        failing = (
            sample.points[rows & ~steep if stays else rows | steep]
            for (sample, rows), steep in zip(wrong, cliffs, strict=True)
        )
        return self.narrow([point for points in failing for point in points])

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
            return Planner(self.formula, Oracle(self.formula, gap)).plan().graphs[0], graph.ZERO
        for r, shifted in self.variables.shifted.items():
            if gap == shifted:
                return self.variables.nodes[r], graph.ZERO
        plain = sp.expand(gap) if gap.count(z) > 1 else gap
        rest, rowwise = plain.as_independent(*scores, *self.formula.labels, as_Add=True)
        left, right = direct(rowwise, inputs), direct(-rest, inputs)
        assert left and right
        return left, right


def _merged(trees: list[Tree]) -> list[Node]:
    graphs: list[Node] = []
    for tree in trees:
        graphs.append(merge(tree, graphs))
    return graphs


def _at_fixed_labels(tree: Pieces, labels: tuple[sp.Symbol, ...]) -> dict[sp.Expr, sp.Expr]:
    """Each piece, and the same with 0 for y if it is only reached where y is 0."""
    found: dict[sp.Expr, sp.Expr] = {}
    for tests, piece in leaves(tree):
        zeros = {y: sp.S.Zero for y in labels if sp.Eq(y, 0) in tests and piece not in found}
        fixed = substitute(piece, zeros)
        found[piece] = piece if fixed.has(sp.nan, sp.zoo) else fixed
    return found


def _mirror(formula: Formula, oracle: Oracle) -> tuple[sp.Rational, ...] | None:
    """The two labels, if swapping them seems only to turn z into -z. Verification covers both."""
    if formula.scores[1:]:
        return None
    z, y, labels = formula.score.name, formula.label.name, formula.label_values
    scores = formula.domains[formula.score]
    if len(labels) != 2 or labels[1] - labels[0] not in (1, 2) or not labels[0].is_Integer:
        return None
    if scores.low != -scores.high or any(tie.has(formula.label) for tie in formula.relations):
        return None
    points = draw(formula, _MIRROR_POINTS, seed=0)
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
        [],
    )
