"""Which negative log-likelihood a loss is, whatever its link and its terms in the label alone.

With the mean m and the variance function V, such a loss has the slope m' (m - y) / V(m).
"""

import contextlib

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import Box, Undecided
from lossproof.facts import Facts, Product

_VARIANCES = {
    "Bernoulli": lambda m: m * (1 - m),
    "normal": lambda m: sp.S.One,
    "Poisson": lambda m: m,
    "gamma": lambda m: m**2,
    "inverse Gaussian": lambda m: m**3,
}


def likelihood(slope: sp.Expr, y: sp.Symbol, mean: sp.Expr, box: Box) -> Facts:
    """Of a loss whose `slope` is linear in y, and 0 where y is `mean`."""
    z = box.score
    with contextlib.suppress(Undecided):
        rise = symbolic.derivative(mean, z)
        spread = normal.factor(normal.unfold(-rise / symbolic.derivative(slope, y)), box)
        for family, variance in _VARIANCES.items():
            if factor := _constant(variance(mean) / spread, y, box):
                return Facts(family=family, factor=factor)
        # The negative binomial's variance is m + m^2 / r, so `spread` is a m + b m^2.
        b = symbolic.derivative(spread / mean, z) / rise
        a = spread / mean - b * mean
        if (factor := _constant(1 / a, y, box)) and (shape := _constant(a / b, y, box)):
            return Facts(family="negative binomial", factor=factor, shape=shape)
    return Facts()


def _constant(expr: sp.Expr, y: sp.Symbol, box: Box) -> Product:
    """`expr` as a product of a number and powers of parameters, if it is one."""
    with contextlib.suppress(Undecided):
        product = normal.factor(normal.unfold(expr), box)
        number, rest = product.as_independent(*box, as_Add=False)
        powers = [] if rest == 1 else [f.as_base_exp() for f in sp.Mul.make_args(rest)]
        plain = all(base.is_Symbol and n.is_Rational for base, n in powers)
        if plain and number.is_positive and not product.has(box.score, y):
            return ((float(number), 1.0), *((base.name, float(n)) for base, n in powers))
    return ()
