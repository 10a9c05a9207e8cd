"""The results as vectors and matrices, for one row and for the cost over m rows.

Each form is lifted from its entries, then checked against explicit small matrices, to 40 digits.
"""

import itertools
import random
from dataclasses import dataclass
from functools import cache

import sympy as sp
from sympy.printing.latex import LatexPrinter

from lossproof.calculus.identities import WrongStep
from lossproof.document import Chain, Step
from lossproof.softmax import slopes
from lossproof.softmax.checking import written_out
from lossproof.softmax.indexed import ANY, contract
from lossproof.softmax.notation import K, ell, j, k, p, total, y, z
from lossproof.softmax.slopes import result

m, d = sp.symbols("m d", integer=True, positive=True)
n, a, f = sp.symbols("n l i", integer=True)  # a row, and two features
J, penalty = sp.symbols("J lambda", real=True)
X, W = sp.MatrixSymbol("X", m, d), sp.MatrixSymbol("W", d, K)
P, Y = sp.MatrixSymbol("P", m, K), sp.MatrixSymbol("Y", m, K)
D = sp.MatrixSymbol("D_jk", m, m)
_X, _W, _P, _Y, _b = map(sp.IndexedBase, "XWPYb")  # their entries
_SMALL = {m: 2, d: 2, K: 3}

SCORE = sp.Sum(_X[n, f] * _W[f, k], (f, 0, d - 1)) + _b[k]


class diag(sp.DiagMatrix):
    def _latex(self, printer: LatexPrinter) -> str:
        return str(printer._print(sp.Function("diag")(sp.Symbol(str(self.args[0])))))

    _unicode = _latex


@dataclass(frozen=True)
class CostForms:
    weight_entry: Chain  # ∂J/∂W[a, j]
    intercept_entry: Chain  # ∂J/∂b[j]
    curvature: sp.Expr  # entry n of the diagonal matrix D_jk
    gradient: sp.MatrixExpr
    hessian_block: sp.MatrixExpr  # for the columns j and k of W
    penalised_gradient: sp.MatrixExpr
    penalised_block: sp.MatrixExpr


def _vector(entry: sp.Expr, index: sp.Symbol) -> sp.MatrixExpr:
    return entry.xreplace({name[index]: sp.MatrixSymbol(name.name, K, 1) for name in (p, y)}).doit()


def _matrix(term: sp.Expr) -> sp.MatrixExpr:
    """A term with δ_jk is a diagonal matrix. Any other is a column in j times a row in k."""
    if term.has(sp.KroneckerDelta(j, k)):
        return diag(_vector(term.subs(k, j), j))
    column, row = term.as_independent(k)
    return _vector(column, j) * _vector(row, k).T


@cache
def row_forms() -> tuple[sp.MatrixExpr, sp.MatrixExpr]:
    """One row's gradient and Hessian in its scores."""
    gradient = _vector(result(slopes.gradient()), j)
    hessian = sp.MatAdd(*map(_matrix, result(slopes.hessian()).args))
    small = {K: _SMALL[K]}
    columns = {
        name: [written_out(name[row], small) for row in range(small[K])] for name in (p, y, z)
    }
    explicit = {
        sp.MatrixSymbol(name.name, K, 1): sp.ImmutableMatrix(columns[name]) for name in (p, y)
    }
    first = sp.Matrix([written_out(ell, small)]).jacobian(columns[z]).T
    _require(gradient, explicit, first)
    _require(hessian, explicit, first.jacobian(columns[z]))
    return gradient, hessian


@cache
def cost_forms() -> CostForms:
    """The derivatives of J, the mean loss, with and without the penalty λ/(2m) |W|²."""
    slope = result(slopes.gradient())
    gradient = X.T * slope.xreplace({p[j]: P, y[j]: Y}).doit() / m
    block = X.T * D * X / m
    shrink = (penalty * _W[a, j] ** 2 / (2 * m)).diff(_W[a, j]) / _W[a, j]
    forms = CostForms(
        _through_scores(_W[a, j], slope),
        _through_scores(_b[j], slope),
        _in_row(result(slopes.hessian())),
        gradient,
        block,
        sp.MatAdd(gradient, shrink * W),
        sp.MatAdd(block, shrink * sp.KroneckerDelta(j, k) * sp.Identity(d)),
    )
    _check(forms)
    return forms


def _in_row(expr: sp.Expr) -> sp.Expr:
    return expr.replace(p[ANY], lambda index: _P[n, index]).replace(
        y[ANY], lambda index: _Y[n, index]
    )


def _mean(expr: sp.Expr) -> sp.Expr:
    return sp.Sum(expr, (n, 0, m - 1)) / m


def _through_scores(weight: sp.Expr, slope: sp.Expr) -> Chain:
    inner = SCORE.replace(sp.Sum, lambda term, _: contract(total(term.diff(weight), f)))
    inner = inner.xreplace({_b[k]: _b[k].diff(weight)})
    chained = total(_in_row(slope.subs(j, k)) * inner)
    contracted = sp.factor(contract(chained))
    steps = Step("chain rule", _mean(chained)), Step("contract the delta", _mean(contracted))
    return Chain(sp.Derivative(J, weight), steps)


def _check(forms: CostForms) -> None:
    """Compare each form with SymPy's ordinary derivatives of a small cost, written out."""
    rows, features, classes = (range(_SMALL[size]) for size in (m, d, K))

    def in_row(expr: sp.Expr, row: int) -> sp.Expr:
        names = {written_out(z[place], _SMALL): SCORE.subs({n: row, k: place}) for place in classes}
        names |= {written_out(y[place], _SMALL): _Y[row, place] for place in classes[1:]}
        return written_out(expr, _SMALL).xreplace(names).subs(_SMALL).doit()

    entries = {
        entry[row, place]: in_row(name[place], row)
        for entry, name in ((_P, p), (_Y, y))
        for row, place in itertools.product(rows, classes)
    }
    explicit = {
        matrix: sp.ImmutableMatrix(
            *(_SMALL[size] for size in matrix.shape),
            lambda *at, entry=entry: entries.get(entry[at], entry[at]),
        )
        for matrix, entry in ((X, _X), (W, _W), (P, _P), (Y, _Y))
    }
    weights = explicit[W]
    cost = sum(in_row(ell, row) for row in rows) / len(rows)
    cost += penalty * sum(weight**2 for weight in weights) / (2 * len(rows))
    by_weight = weights.applyfunc(cost.diff)
    _require(forms.penalised_gradient, explicit, by_weight)
    _require(forms.gradient, explicit, by_weight.subs(penalty, 0))
    for chain in (forms.weight_entry, forms.intercept_entry):
        at = {a: features[-1], j: classes[-1]}
        true = cost.subs(penalty, 0).diff(*chain.start.xreplace(at).variables)
        for step in chain.steps:
            entry = step.result.subs(at | _SMALL).doit().xreplace(entries)
            _require(sp.ImmutableMatrix([entry]), {}, sp.Matrix([true]))
    for first, second in ((0, 0), (1, 2)):
        at = {j: sp.Integer(first), k: sp.Integer(second)}
        curvatures = (forms.curvature.subs({**at, n: row}).xreplace(entries) for row in rows)
        known = explicit | at | {D: sp.ImmutableMatrix.diag(*curvatures)}
        true = by_weight[:, first].jacobian(weights[:, second])
        _require(forms.penalised_block, known, true)
        _require(forms.hessian_block, known, true.subs(penalty, 0))


def _require(form: sp.MatrixExpr, explicit: dict, true: sp.Matrix) -> None:
    plain = form.xreplace({name: _at_point(value) for name, value in explicit.items()} | _SMALL)
    plain = plain.replace(diag, lambda vector: sp.ImmutableMatrix.diag(*vector))
    gap = sp.Matrix(_at_point(plain).doit()) - _at_point(true)
    if not all(abs(entry) < 1e-40 for entry in gap):
        raise WrongStep(f"{form} does not agree with explicit small matrices.")


def _at_point(expr: sp.Basic) -> sp.Basic:
    """Give each entry and symbol an arbitrary 50-digit value, which depends only on its name."""
    names = expr.atoms(sp.Indexed, sp.Symbol)
    return expr.xreplace({x: sp.Float(random.Random(str(x)).uniform(-1, 1), 50) for x in names})
