"""Corners in a loss over classes, as in the hinge. No one score crosses them all.

So the formula's own corners are rounded, and the optimum is followed as they sharpen.
"""

import functools

import numpy as np

from lossproof.errors import LossproofError
from lossproof.formula.recipe import Recipe
from lossproof.runtime import Array, Kernels
from lossproof.train.over_classes import ClassLoss
from lossproof.train.solvers import stages
from lossproof.train.solvers.descent import Descent, Watch, descend
from lossproof.train.solvers.problem import Problem

_WIDTH = "corner_width"  # the parameter that the rounded formula gains
_SHRINK = 5  # from one width to the next; tuned for speed
_STEPS = 500  # for one width
_CLOSE_ENOUGH = 1e3  # times `tol`: a width that will do where rounding defeats a narrower one


def descend_rounded(
    problem: Problem, loss: ClassLoss, theta: Array, tol: float, watch: Watch
) -> Descent:
    """The cost of a row ends within about `tol` of its least."""
    kernels, width, reached = _rounded(loss.kernels.recipe), 1.0, np.inf
    trend = np.zeros_like(theta)
    while True:
        rounded = ClassLoss(kernels, loss.basis, loss.parameters | {_WIDTH: width})
        rounded.convex = loss.convex
        inner = Problem(problem.rows, rounded, problem.penalty, problem.pinned)
        ladder = stages.ladder(inner, None, max(tol, width**2 / _CLOSE_ENOUGH), tol)
        result = descend(inner, theta + trend, ladder, _STEPS)
        if result.converged:
            trend = (result.theta - theta) / _SHRINK if reached < np.inf else trend
            theta, reached = result.theta, width
        watch(point := problem.at(theta))
        if width <= tol or not result.converged:
            return Descent(theta, reached <= _CLOSE_ENOUGH * tol, point, result.steps)
        width /= _SHRINK


@functools.lru_cache(maxsize=16)
def _rounded(recipe: Recipe) -> Kernels:
    """With |x| as √(x² + width²), and max and min by way of |x|."""
    import sympy as sp

    from lossproof.compiling import kernels_of
    from lossproof.formula.parse import symbol
    from lossproof.formula.printing import as_text
    from lossproof.formula.reading import follow

    def size(x: sp.Expr) -> sp.Expr:
        return sp.sqrt(x**2 + symbol(_WIDTH) ** 2)

    def extreme(side: int, *args: sp.Expr) -> sp.Expr:
        return functools.reduce(lambda a, b: (a + b + side * size(a - b)) / 2, args)

    loss = follow(recipe).expr.replace(sp.Abs, size)
    for head, side in ((sp.Max, 1), (sp.Min, -1)):
        loss = loss.replace(head, functools.partial(extreme, side))
    if not loss.has(symbol(_WIDTH)):
        raise LossproofError(
            "This loss over classes has a corner or a jump in a `where`. To fit it, write that "
            "with max, min or abs."
        )
    assume = (*recipe.assume, f"{_WIDTH} in [1e-15, 1]")
    return kernels_of(recipe._replace(text=as_text(loss), let=(), assume=assume, prediction=None))
