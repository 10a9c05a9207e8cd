"""From the classes of one row to a linear model's cost, with a column of weights for each class."""

import sympy as sp

from lossproof.calculus.classes.notation import rebuilt
from lossproof.calculus.classes.steps import ClassCalculus
from lossproof.calculus.lift import Column, Lift, is_short, matrix_product
from lossproof.formula.vectors import K, total


class ClassLift(Lift):
    """`matrices` hold a row of entries for each row of the data, by the name of that vector."""

    def __init__(self, calculus: ClassCalculus) -> None:
        super().__init__(calculus)
        n = calculus.notation
        self.W = sp.MatrixSymbol(self.free("W", "V"), self.n + 1, K)
        slope = n.rid_of(calculus.results[1], n.j)
        used = [*sp.ordered(slope.free_symbols & n.vectors)]
        shared = slope.free_symbols & n.names.keys() - n.vectors
        if shared or slope.has(total) or not is_short(slope):
            used, slope = [calculus.name_of((n.z,))], calculus.name_of((n.z,))
        names = (x.name.capitalize() if x.is_Symbol else "G" for x in used)
        self.matrices = {x: sp.Symbol(self.free(name)) for x, name in zip(used, names, strict=True)}
        self._slope = rebuilt(slope, self.matrices)

    def in_row(self, expr: sp.Expr) -> sp.Expr:
        entries = {x: x.base[self.i, *x.indices] for x in expr.atoms(sp.Indexed)}
        return rebuilt(expr, entries) if entries else super().in_row(expr)

    def whole_gradient(self) -> sp.MatrixExpr:
        """The gradients in each class's weights, side by side."""
        number, rest = self._slope.as_independent(*self.matrices.values(), as_Add=False)
        return matrix_product(number / self.m, self.X.T, Column(rest, self.m))
