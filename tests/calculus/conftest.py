import functools
import operator

import mpmath
import numpy as np
import pytest
import sympy as sp

from lossproof.calculus.lift import Column, Diagonal
from lossproof.document import ELL, Chain
from lossproof.formula.functions import elementary


class SmallModel:
    """Four rows on which a document's matrices are worked out. Every parameter is 0.75."""

    X = np.array([[1, 0.5, -1], [1, -2, 0.25], [1, 1, 3], [1, 0.125, 2]])
    WEIGHTS = np.array([[0.25], [0.5], [-0.125]])
    STRENGTH = 0.625

    def __init__(self, lift, sections, labels):
        self.lift, self.formula, self.labels = lift, lift.calculus.formula, labels
        chains = (b for section in sections for b in section.blocks if isinstance(b, Chain))
        self.shown = {chain.start: chain.steps[-1].result for chain in chains}
        self.numbers = dict.fromkeys(self.formula.parameters, sp.Rational(3, 4))
        self.numbers |= {lift.m: len(labels), lift.strength: self.STRENGTH}

    def function(self, entry):
        """Of a row's score and label."""
        f = self.formula
        entry = entry.xreplace({row: name for name, row in self.lift.by_row.items()})
        loss = elementary(f.expr.xreplace(self.numbers)).rewrite(sp.Piecewise)
        entry = entry.xreplace({ELL(f.score): loss}).xreplace(f.meanings).xreplace(self.numbers)
        return sp.lambdify((f.score, f.label), elementary(entry).doit(), "mpmath")

    def rows(self, entry):
        scores = (self.X @ self.WEIGHTS).ravel()
        return np.array([[*map(self.function(entry), scores, self.labels)]], float).T

    def slopes(self, strength, at=WEIGHTS):
        """Of the penalised cost, by finite differences in 40 digits."""
        loss = self.function(ELL(self.formula.score))

        def cost(*w):
            losses = (loss(mpmath.fdot(x, w), y) for x, y in zip(self.X, self.labels, strict=True))
            return (sum(losses) + strength * mpmath.fdot(w[1:], w[1:]) / 2) / len(self.X)

        with mpmath.workdps(40):
            units, w = np.eye(3, dtype=int), at.ravel().tolist()
            gradient = [[mpmath.diff(cost, w, j.tolist())] for j in units]
            hessian = [[mpmath.diff(cost, w, (j + k).tolist()) for k in units] for j in units]
        return np.array(gradient, float), np.array(hessian, float)

    def value(self, form):
        lift = self.lift
        known = {lift.X: self.X, lift.weights: self.WEIGHTS, lift.penalised: np.diag([0, 1, 1])}
        if form in known:
            return known[form]
        if form == lift.g:
            return self.rows(ELL(self.formula.score).diff(self.formula.score))
        if isinstance(form, sp.MatrixSymbol):
            entry = self.shown.get(sp.IndexedBase(form.name)[lift.i])
            return self.value(self.shown[form]) if entry is None else self.rows(entry)
        if isinstance(form, Column | Diagonal):
            rows = self.rows(form.args[0])
            return rows if isinstance(form, Column) else np.diagflat(rows)
        if isinstance(form, sp.Transpose | sp.Inverse):
            turn = np.transpose if isinstance(form, sp.Transpose) else np.linalg.inv
            return turn(self.value(form.arg))
        if isinstance(form, sp.MatAdd | sp.MatMul):
            join = operator.add if isinstance(form, sp.MatAdd) else np.dot
            return functools.reduce(join, map(self.value, form.args))
        return float(form.xreplace(self.numbers))


@pytest.fixture
def small_model():
    return SmallModel
