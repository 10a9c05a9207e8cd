"""The textbook formula and the names used around it. All else in this package follows from it."""

import sympy as sp

K = sp.Symbol("K", integer=True, positive=True)
i, j, k, u, c = sp.symbols("i j k u c", integer=True)  # classes; c is the labelled one
z, v = (sp.IndexedBase(name, real=True) for name in "zv")
y = sp.IndexedBase("y", nonnegative=True)
p, q, t, r = (sp.IndexedBase(name, positive=True) for name in "pqtr")
S, T = sp.symbols("S T", positive=True)
ell, mu, M = sp.symbols("ell mu M", real=True)


def total(summand: sp.Expr, index: sp.Symbol = k) -> sp.Expr:
    """The sum over all classes."""
    return sp.Sum(summand, (index, 0, K - 1))


# An indexed name is defined at k.
DEFINITIONS = {
    ell: -total(y[k] * sp.log(p[k])),
    p: sp.exp(z[k]) / S,
    S: total(sp.exp(z[i]), i),
    # For the convexity proof: the mean of a direction v.
    mu: total(p[i] * v[i], i),
    # For the code: the terms after a shift by M, their sum, and the other classes' share.
    t: sp.exp(z[k] - M),
    T: total(t[i], i),
    r: T - t[k],
    q: r[k] / T,
}


def is_defined(expr: sp.Expr) -> bool:
    return (expr.base if isinstance(expr, sp.Indexed) else expr) in DEFINITIONS


def definition(name: sp.Expr) -> sp.Expr:
    """What `name`, such as S or p[j], stands for."""
    if isinstance(name, sp.Indexed):
        return DEFINITIONS[name.base].xreplace({k: name.indices[0]})
    return DEFINITIONS[name]


def slope(expr: sp.Expr, *indices: sp.Symbol) -> sp.Expr:
    """The derivative of `expr` in the scores at `indices`, left unevaluated."""
    return sp.Derivative(expr, *(z[index] for index in indices))
