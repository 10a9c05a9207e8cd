"""From the scores of a row to a linear model's cost over m rows.

The chain rule gives each entry as a sum over the rows, whatever the loss, and a matrix product is
such a sum by definition. So all that a particular loss brings is its two derivatives in the scores.
"""

from typing import NamedTuple

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import POSITIVE
from lossproof.calculus.kinks import bends_in
from lossproof.calculus.layout import length
from lossproof.calculus.lettering import Namer
from lossproof.calculus.rules import partial
from lossproof.calculus.steps import Calculus, Entry
from lossproof.document import Chain, Nabla, Step
from lossproof.formula.domain import REALS
from lossproof.formula.vectors import K

MAX_SHOWN = 24  # the length of a result that is written out again for row i


class Column(sp.MatrixExpr):
    """Column(entry, m) holds `entry` for each of m rows."""

    shape = property(lambda self: (self.args[1], sp.S.One))


class Diagonal(sp.MatrixExpr):
    """Diagonal(entry, m) holds `entry` for each of m rows on its diagonal."""

    shape = property(lambda self: (self.args[1], self.args[1]))


class Part(sp.MatrixExpr):
    """Part(D, a, b) is the matrix of the kind of D that belongs to the scores a and b."""

    shape = property(lambda self: self.args[0].shape)


class Squares(NamedTuple):
    """A loss whose slope is `scale` (z - `target`), where neither depends on the score z."""

    scale: sp.Expr
    target: sp.Expr


class Lift:
    """The linear model, in names that the formula leaves free. Column 0 of X holds ones.

    Each of several scores has weights of its own, and the Hessian a block for each pair.
    """

    def __init__(self, calculus: Calculus) -> None:
        self.calculus = calculus
        formula = calculus.formula
        self.has_kinks = bool(bends_in(formula))
        self.free = Namer(formula, calculus.definitions).name
        self.m, self.n = (sp.Symbol(self.free(*names), positive=True) for names in ("mM", "nN"))
        self.i, self.j, self.k = (
            sp.Symbol(self.free(*names), integer=True) for names in ("is", "jt", "kl")
        )
        self.b, self.J = sp.Symbol(self.free("b", "b_0"), real=True), sp.Symbol(self.free("J", "C"))
        self.strength = sp.Symbol(self.free("lambda", "kappa"), positive=True)
        self.x, self.w = (sp.IndexedBase(self.free(*names), real=True) for names in ("xa", "wv"))
        self.X = sp.MatrixSymbol(self.free("X", "A"), self.m, self.n + 1)
        self.D = sp.MatrixSymbol(self.free("D", "G"), self.m, self.m)
        self.g = sp.MatrixSymbol(self.free("g", "r"), self.m, 1)
        self.weights = sp.MatrixSymbol(self.w.name, self.n + 1, 1)
        self.penalised = sp.MatrixSymbol(self.free("I_0", "R"), self.n + 1, self.n + 1)
        rows = (*formula.scores, *formula.signature.labels)
        rows += tuple(name for name, value in formula.meanings.items() if value.has(*rows))
        self.by_row = {s: sp.IndexedBase(s.name, real=True)[self.i] for s in rows}
        self._constants = {K, *formula.parameters, *formula.definitions} - self.by_row.keys()
        self.features = Part(sp.MatrixSymbol(self.x.name, self.n + 1, 1), self.i)
        self.z = self.by_row[formula.scores[0]]
        self.loss = self.in_row(calculus.name_of())
        self.linear = sp.Sum(self.x[self.i, self.k] * self.w[self.k], (self.k, 0, self.n))
        self.cost = self.mean(self.loss)

    def total(self, term: sp.Expr) -> sp.Expr:
        return sp.Sum(term, (self.i, 1, self.m))

    def mean(self, term: sp.Expr) -> sp.Expr:
        return self.total(term) / self.m

    def in_row(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self.by_row)

    def part(self, matrix: sp.MatrixSymbol, entry: Entry) -> sp.MatrixExpr:
        """The matrix of that kind which belongs to these scores."""
        subscripts = map(self.calculus.subscript, entry)
        return Part(matrix, *subscripts) if self.calculus.has_blocks else matrix

    def shown(self, entry: Entry) -> sp.Expr:
        """The loss's derivative: written out if it is short, and otherwise by name."""
        found = self.calculus.slopes[entry]
        return found if is_short(found) else self.calculus.name_of(entry)

    def by_weights(self, cost: sp.Expr, entry: Entry) -> sp.Expr:
        """The derivative of `cost` in the weights of these scores."""
        if not self.calculus.has_blocks:
            return Nabla(cost, len(entry))
        return partial(cost, *(self.w[self.calculus.subscript(z)] for z in entry))

    def summed(self, slope: sp.Expr, factor: sp.Expr) -> sp.MatrixExpr:
        """`factor` times the sum over the rows of `slope` times the row's features."""
        constant, rest = slope.as_independent(*slope.free_symbols - self._constants, as_Add=False)
        constant, rest = (1, slope) if constant == -1 else (constant, rest)
        return matrix_product(factor * constant, self.X.T, Column(rest, self.m))

    def block(self, entry: Entry, factor: sp.Expr) -> sp.MatrixExpr:
        """Of the derivative of `factor` times the sum of the losses."""
        X, slope = self.X, self.calculus.slopes[entry]
        if slope == 0:
            return sp.ZeroMatrix(self.n + 1, self.n + 1)
        if entry[1:] and slope.free_symbols <= self._constants:
            return matrix_product(factor * slope, X.T, X)
        if entry[1:]:
            return matrix_product(factor, X.T, self.part(self.D, entry), X)
        if is_short(slope):
            return self.summed(slope, factor)
        return matrix_product(factor, X.T, self.part(self.g, entry))

    def penalised_block(self, entry: Entry) -> sp.MatrixExpr:
        """With the penalty on the weights of every score. It adds nothing to a mixed block."""
        same = self.calculus.same(*entry) if entry[1:] else sp.S.One
        weights = [] if entry[1:] else [self.part(self.weights, entry)]
        extra = sp.MatMul(same * self.strength / self.m, self.penalised, *weights)
        plain = self.block(entry, 1 / self.m)
        return extra if plain.is_ZeroMatrix else sp.MatAdd(plain, extra)

    def through_scores(self, entry: Entry) -> Chain:
        """The derivative of the cost in the weights of one score or of two."""
        features = sp.MatMul(self.features, *[self.features.T] * (len(entry) - 1))
        term = sp.Mul(self.in_row(self.calculus.name_of(entry)), features, evaluate=False)
        steps = (
            Step("chain rule", self.mean(sp.UnevaluatedExpr(term))),
            Step("a matrix product", self.block(entry, 1 / self.m)),
        )
        return Chain(self.by_weights(self.J, entry), steps)

    def through_the_score(self, *weights: sp.Indexed) -> Chain:
        """The derivative of the cost in one weight or in two, where a row has one score."""
        entry = self.calculus.scores * len(weights)
        slope, shown = map(self.in_row, (self.calculus.name_of(entry), self.shown(entry)))
        inner = sp.Mul(*(sp.Derivative(self.z, w) for w in weights))
        columns = sp.Mul(*(self.x[self.i, w.indices[0]] for w in weights))
        steps = [
            Step("chain rule", self.mean(slope * inner)),
            Step("the score is linear", self.mean(slope * columns)),
        ]
        if shown != slope:
            rule = "the Hessian" if entry[1:] else "the gradient"
            steps.append(Step(rule, self.mean(shown * columns) if shown != 0 else shown))
        return Chain(sp.Derivative(self.J, *weights), tuple(steps))

    def squares(self) -> Squares | None:
        """None unless the cost is that of least squares."""
        calculus, z = self.calculus, self.calculus.scores[0]
        if calculus.has_blocks or self.has_kinks or calculus.formula.domains[z] != REALS:
            return None
        slope, scale = calculus.in_scores.values()
        if scale.has(*self.by_row) or ranges.signs(scale, calculus.points.box) != POSITIVE:
            return None
        target = sp.expand_mul(z - slope / scale)
        return None if target.has(z) or not is_short(target) else Squares(scale, target)


def is_short(expr: sp.Expr) -> bool:
    return length(expr) <= MAX_SHOWN and not expr.has(sp.Piecewise)


def matrix_product(number: sp.Expr, *matrices: sp.MatrixExpr) -> sp.MatrixExpr:
    return sp.MatMul(*[number] * (number != 1), *matrices)
