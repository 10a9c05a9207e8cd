"""Two checks of every step: for a symbolic K, and written out in full for small K.

The second uses nothing of `indexed`, only the definitions and SymPy's ordinary derivative.
"""

import dataclasses
import itertools
from collections.abc import Mapping

import sympy as sp
from sympy.codegen.cfunctions import log1p

from lossproof.calculus.identities import WrongStep
from lossproof.document import Chain, Step
from lossproof.softmax.indexed import cases, opened
from lossproof.softmax.notation import K, c, definition, i, is_defined, j, k, u, y

SMALL = (2, 3)


def checked(start: sp.Expr, *steps: Step) -> Chain:
    """The chain of `steps`, once each is shown to equal the one before."""
    before = start
    for step in steps:
        if not (equal(before, step.result) and equal_written_out(before, step.result)):
            raise WrongStep(f"{before} does not equal {step.result} ({step.rule}).")
        before = step.result
    return Chain(start, tuple(dataclasses.replace(step, status="proved") for step in steps))


def equal(left: sp.Expr, right: sp.Expr) -> bool:
    """Whether the two are equal for every number of classes."""
    return _zero_in_each_case(opened(left) - opened(right))


def _zero_in_each_case(expr: sp.Expr) -> bool:
    for delta in expr.atoms(sp.KroneckerDelta):
        return all(map(_zero_in_each_case, cases(expr, *delta.args)))
    return is_zero(expr)


def equal_written_out(left: sp.Expr, right: sp.Expr) -> bool:
    """Whether the two are equal for each small K, whichever classes the free indices are."""
    free = [index for index in (i, j, k, u, c) if index in left.free_symbols | right.free_symbols]
    places = (
        {K: size, **dict(zip(free, classes, strict=True))}
        for size in SMALL
        for classes in itertools.product(range(size), repeat=len(free))
    )
    return all(is_zero(written_out(left, at) - written_out(right, at)) for at in places)


def written_out(expr: sp.Expr, at: Mapping[sp.Symbol, int]) -> sp.Expr:
    """`expr` in plain symbols z0, z1, ..., for the K and the classes given by `at`."""
    if expr in at:
        return sp.Integer(at[expr])
    if is_defined(expr):
        return written_out(definition(expr), at)
    if isinstance(expr, sp.Indexed):
        place = written_out(expr.indices[0], at)
        if expr.base == y and place == 0:  # a label adds up to 1
            return 1 - sp.Add(*(written_out(y[other], at) for other in range(1, at[K])))
        return sp.Symbol(f"{expr.base}{place}", real=True)
    if isinstance(expr, sp.Sum):
        terms = itertools.product(range(at[K]), repeat=len(expr.variables))
        places = ({**at, **dict(zip(expr.variables, term, strict=True))} for term in terms)
        return sp.Add(*(written_out(expr.function, place) for place in places))
    if isinstance(expr, sp.Derivative):
        return written_out(expr.expr, at).diff(*(written_out(x, at) for x in expr.variables))
    return expr.func(*(written_out(arg, at) for arg in expr.args)) if expr.args else expr


def is_zero(expr: sp.Expr) -> bool:
    """Whether `expr` cancels as a rational function of its exponentials, logarithms and sums."""
    expr = expr.replace(log1p, lambda x: sp.log(1 + x))
    expr = expr.xreplace({whole: sp.Dummy(real=True) for whole in expr.atoms(sp.Sum)})
    expr = expr.replace(sp.exp, lambda x: sp.expand_power_exp(sp.exp(x)))
    expr = expr.replace(sp.log, lambda x: sp.expand_log(sp.log(sp.factor(x))))
    return expr == 0 or sp.sfield(expr)[1] == 0
