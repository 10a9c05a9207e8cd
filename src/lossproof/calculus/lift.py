"""From one score to a linear model's cost over m rows, checked on a small explicit data set."""

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import sympy as sp
from flint import arb, arb_mat

from lossproof.calculus.identities import WrongStep
from lossproof.calculus.layout import length
from lossproof.calculus.steps import Calculus
from lossproof.calculus.witness import Point, close
from lossproof.document import ELL, Block, Chain, Nabla, Section, Step, Text
from lossproof.formula.functions import Atom

_ROWS, _COLUMNS = 3, 2
_MAX_SHOWN = 16  # the length of a derivative that is written out again for row i


class Lift:
    """The notation of the linear model. It avoids every name that the formula uses."""

    def __init__(self, calculus: Calculus) -> None:
        self.calculus = calculus
        formula = calculus.formula
        self.score, self.label = formula.score, formula.label
        taken = {symbol.name for symbol in (formula.label, *formula.domains, *formula.definitions)}

        def free(*choices: str) -> str:
            spare = (f"{choices[0]}{n}" for n in itertools.count())
            name = next(name for name in itertools.chain(choices, spare) if name not in taken)
            taken.add(name)
            return name

        self.m, self.n = (sp.Symbol(free(*names), positive=True) for names in ("mM", "nN"))
        self.i, self.j, self.k = (sp.Symbol(free(*s), integer=True) for s in ("is", "jt", "kl"))
        self.b, self.J = sp.Symbol(free("b", "b_0"), real=True), sp.Symbol(free("J", "C"))
        self.strength = sp.Symbol(free("lambda", "kappa"), positive=True)
        self.x, self.w = (sp.IndexedBase(free(*names), real=True) for names in ("xa", "wv"))
        self.X = sp.MatrixSymbol(free("X", "A"), self.m, self.n)
        self.D = sp.MatrixSymbol(free("D", "W"), self.m, self.m)
        self.g = sp.MatrixSymbol(free("g", "r"), self.m, 1)
        self.weights = sp.MatrixSymbol(self.w.name, self.n, 1)
        varying = (self.score, self.label, *(n for n in formula.definitions if self._varies(n)))
        self.by_row = {s: sp.IndexedBase(s.name, real=True)[self.i] for s in varying}
        self.z = self.by_row[self.score]
        self.linear = self.b + self._sum(self.x[self.i, self.k] * self.w[self.k], self.k, self.n)
        self.cost = self._mean(ELL(self.z))
        self.vectors: dict[sp.MatrixSymbol, sp.Expr] = {}  # each with its entry for a row
        self.curvature = sp.Derivative(ELL(self.z), (self.z, 2))
        if (shown := self._shown(2)) is not None:
            self.curvature = shown.xreplace(self.by_row)
        self.example = _SmallData.of(self)

    def _varies(self, name: sp.Symbol) -> bool:
        definitions = self.calculus.formula.definitions
        return name in (self.score, self.label) or any(
            map(self._varies, definitions.get(name, sp.S.One).free_symbols)
        )

    def _sum(self, term: sp.Expr, index: sp.Symbol, last: sp.Symbol) -> sp.Expr:
        return sp.Sum(term, (index, 1, last))

    def _mean(self, term: sp.Expr) -> sp.Expr:
        return self._sum(term, self.i, self.m) / self.m

    def _shown(self, order: int) -> sp.Expr | None:
        """A derivative as it is repeated here: in z if that is short, else in the user's names."""
        in_z, named = self.calculus.in_z[order - 1], self.calculus.slopes[order - 1]
        best = in_z if length(in_z) <= length(named) + 2.5 else named
        return None if length(best) > _MAX_SHOWN or best.has(sp.Piecewise) else best

    def _chain(self, *variables: sp.Expr) -> Chain:
        slope = sp.Derivative(ELL(self.z), (self.z, len(variables)))
        inner = sp.Mul(*(sp.Derivative(self.z, v) for v in variables))
        columns = sp.Mul(*(self.x[self.i, v.indices[0]] for v in variables if v != self.b))
        steps = [
            Step("chain rule", self._mean(slope * inner)),
            Step("the score is linear", self._mean(slope * columns)),
        ]
        if (shown := self._shown(len(variables))) is not None:
            rule = "the gradient" if len(variables) == 1 else "the Hessian"
            steps.append(Step(rule, self._mean(shown.xreplace(self.by_row) * columns)))
        start = sp.Derivative(self.J, *variables)
        self.example.check(start, *(step.result for step in steps))
        return Chain(start, tuple(steps))

    def _residuals(self) -> sp.MatrixExpr:
        """The vector of the rows' gradients. One such as σ(z) - y is written out."""
        terms = [term.as_coeff_Mul() for term in sp.Add.make_args(self._shown(1) or sp.S.NaN)]
        if not all(
            t in self.by_row or (isinstance(t, Atom) and t.args == (self.score,)) for _, t in terms
        ):
            self.vectors[self.g] = sp.Derivative(ELL(self.z), self.z)
            return self.g
        total = sp.ZeroMatrix(self.m, 1)
        for number, term in sorted(terms, key=lambda pair: -pair[0]):
            vector = sp.MatrixSymbol(getattr(term, "name", type(term).__name__), self.m, 1)
            self.vectors[vector] = term.xreplace(self.by_row)
            total += number * vector
        return total

    def section(self) -> Section:
        return Section("The cost over the rows of a data set", tuple(self._blocks()))

    def _blocks(self) -> Iterator[Block]:
        w, j, k, m, X, strength = self.w, self.j, self.k, self.m, self.X, self.strength
        yield Text(
            *("A linear model gives row ", self.i, " the score ", self.z, " from its ", self.n),
            *(" features. The cost is the mean loss over the ", m, " rows."),
        )
        yield Chain(self.z, (Step("", self.linear),))
        yield Chain(self.J, (Step("", self.cost),))
        yield from (self._chain(w[j]), self._chain(self.b), self._chain(w[j], w[k]))
        residuals = self._residuals()
        listed = [(", the ", entry, " in the vector ", v) for v, entry in self.vectors.items()]
        yield Text(
            *("Collect the ", self.x[self.i, j], " in the matrix ", X, *itertools.chain(*listed)),
            *(", and the ", self.curvature, " in the diagonal matrix ", self.D),
            *(". Then the gradient and the Hessian in ", self.weights, " are"),
        )
        gradient = sp.MatMul(1 / m, X.T, residuals)
        hessian = sp.MatMul(1 / m, X.T, self.D, X)
        yield from self._matrix_forms(self.J, gradient, hessian, self.J)
        penalty = strength / (2 * m) * self._sum(w[k] ** 2, k, self.n)
        penalised = sp.Symbol(f"{self.J}_{strength}")
        yield Text(
            *("The intercept ", self.b, " is the weight of a column of ones. An L2 penalty "),
            "leaves it alone, and adds one term to each form:",
        )
        yield Chain(penalised, (Step("", self.cost + penalty),))
        yield from self._matrix_forms(
            penalised,
            sp.MatAdd(gradient, sp.MatMul(strength / m, self.weights)),
            sp.MatAdd(hessian, sp.MatMul(strength / m, sp.Identity(self.n))),
            self.J + penalty,
        )
        if self.example.checked:
            yield Text(
                "Each line was checked against finite differences of the cost, on a data set of "
                f"{_ROWS} rows and {_COLUMNS} features."
            )

    def _matrix_forms(
        self, name: sp.Symbol, gradient: sp.MatrixExpr, hessian: sp.MatrixExpr, cost: sp.Expr
    ) -> Iterator[Chain]:
        first, second = self.w[self.j], self.w[self.k]
        self.example.check(sp.Derivative(cost, first), gradient)
        self.example.check(sp.Derivative(cost, first, second), hessian)
        yield Chain(Nabla(name, 1), (Step("", gradient),))
        yield Chain(Nabla(name, 2), (Step("", hessian),))


@functools.lru_cache(maxsize=256)
def _indexed(base: sp.IndexedBase, *indices: int) -> sp.Indexed:
    return base[indices]


class _SmallData(Point):
    """A data set on which sums, indexed names and matrices can be evaluated."""

    lift: Lift
    base: Point
    entries: dict[int, Point]  # by j, for k = 1: one on the Hessian's diagonal and one off it
    checked = True

    @classmethod
    def of(cls, lift: Lift) -> "_SmallData":
        z, y = lift.score, lift.label
        points, loss = lift.calculus.points, lift.calculus.formula.expr
        base = next((p for p in points if p(loss).is_finite()), next(iter(points)))
        rows = (base.moved({z: p(z), y: p(y)}) for p in points)
        usable = itertools.chain((row for row in rows if row(loss).is_finite()), [base] * _ROWS)
        values: dict[sp.Expr, float | arb] = {lift.m: _ROWS, lift.n: _COLUMNS, lift.b: 0.25}
        values |= {lift.w[1]: 1, lift.w[2]: 0.5, lift.strength: 0.75}
        for i, row in enumerate(itertools.islice(usable, _ROWS), 1):
            values |= {lift.x[i, 1]: row(z - i - sp.Rational(1, 4)), lift.x[i, 2]: 2 * i}
            values[lift.by_row[y].base[i]] = row(y)
        example = cls(dict(base.values) | {s: arb(v) for s, v in values.items()}, {})
        example.lift, example.base = lift, base
        example.entries = {j: example.moved({lift.j: arb(j), lift.k: arb(1)}) for j in (1, 2)}
        return example

    def check(self, *lines: sp.Expr) -> None:
        """Raise unless all lines are equal. A matrix stands for its entry (j, k)."""
        for j, at in self.entries.items():
            balls = (at(line) for line in lines)
            found = [b[j - 1, 0] if isinstance(b, arb_mat) else b for b in balls]
            verdicts = [close(a, b) for a, b in itertools.pairwise(found)]
            if False in verdicts:
                raise WrongStep(f"These differ on the example: {lines}")
            self.checked &= all(verdicts)

    def _at(self, index: sp.Symbol, last: sp.Symbol) -> Iterator["Point"]:
        return (self.moved({index: arb(n + 1)}) for n in range(self._whole(last)))

    def _whole(self, index: sp.Expr) -> int:
        return round(float(self._ball(index)))

    def _entry(self, x: sp.Expr) -> sp.Expr:
        return _indexed(x.base, *map(self._whole, x.indices)) if x.is_Indexed else x

    def _row(self) -> Point:
        return self.base.moved(
            {s: self._ball(self.lift.by_row[s]) for s in (self.lift.score, self.lift.label)}
        )

    def _slope(self, expr: sp.Expr, x: sp.Expr, *later: sp.Expr) -> arb:
        return super()._slope(expr, x if x == self.lift.z else self._entry(x), *later)

    def _work_out(self, expr: sp.Expr) -> Any:  # a ball, or a matrix of balls
        lift = self.lift
        if expr in (lift.J, lift.z):
            return self._ball(lift.cost if expr == lift.J else lift.linear)
        if isinstance(expr, sp.MatrixExpr):
            return self._matrix(expr)
        if isinstance(expr, sp.Sum):
            index, _, last = expr.limits[0]
            return sum(point(expr.function) for point in self._at(index, last))
        if isinstance(expr, ELL):
            return self._row()(lift.calculus.formula.expr)
        if expr.is_Indexed and (entry := self._entry(expr)) in self.values:
            return self.values[entry]
        if expr.is_Indexed:
            return self._row()(sp.Symbol(expr.base.name, real=True))
        return self.base(expr) if expr.is_Symbol else super()._work_out(expr)

    def _matrix(self, expr: sp.MatrixExpr) -> Any:
        lift, columns = self.lift, range(1, _COLUMNS + 1)
        if isinstance(expr, sp.MatAdd | sp.MatMul):
            join = operator.add if isinstance(expr, sp.MatAdd) else operator.mul
            return functools.reduce(join, map(self._ball, expr.args))
        if isinstance(expr, sp.Transpose):
            return self._matrix(expr.arg).transpose()
        if isinstance(expr, sp.Identity):
            return arb_mat([[int(j == k) for k in columns] for j in columns])
        if expr == lift.weights:
            return arb_mat([[self.values[lift.w[j]]] for j in columns])
        rows = list(self._at(lift.i, lift.m))
        if expr == lift.X:
            return arb_mat([[row(lift.x[lift.i, j]) for j in columns] for row in rows])
        if expr == lift.D:
            diagonal = [row(lift.curvature) for row in rows]
            return arb_mat([[d * (r == c) for c in range(_ROWS)] for r, d in enumerate(diagonal)])
        return arb_mat([[row(lift.vectors[expr])] for row in rows])
