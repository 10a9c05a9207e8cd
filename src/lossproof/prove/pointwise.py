"""A formula at one exact point: which piece holds there, and whether it has a value."""

import functools
from collections.abc import Callable, Mapping
from fractions import Fraction

import sympy as sp
from flint import arb

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import Box, Undecided, exact
from lossproof.algebra.limits import value_at
from lossproof.algebra.ranges import ball, evaluate, sign_of
from lossproof.formula import sizes
from lossproof.formula.pieces import Split
from lossproof.guard import working_precision
from lossproof.oracle.balls import Tape, enclose
from lossproof.prove import partition

_NUMBERS = Box({})


def fix(expr: sp.Expr, values: Mapping[sp.Symbol, Fraction], box: Box) -> sp.Expr:
    """`expr` as a function of z alone."""
    for symbol, value in values.items():
        expr = symbolic.substitute(expr, {symbol: exact(value)}, box)
    if any(p.exp.is_Integer and abs(p.exp) > sizes.MAX_POWER for p in expr.atoms(sp.Pow)):
        raise Undecided
    return expr


def _sign(expr: sp.Expr, x: sp.Symbol, z: Fraction, precision: int) -> int | None:
    return sign_of(evaluate(expr, {x: z}, precision))


def _is_smooth(leaf: sp.Expr, x: sp.Symbol, z: Fraction, precision: int) -> bool:
    return all(_sign(part, x, z, precision) in signs for part, signs in symbolic.conditions(leaf))


def smooth_piece(expr: sp.Expr, x: sp.Symbol, z: Fraction, precision: int) -> sp.Expr:
    """The smooth expression that `expr` equals on a whole interval round `z`."""
    tree = partition.tree_of(expr)
    while isinstance(tree, Split):
        gap = partition.gap(tree)
        sign = _sign(gap, x, z, precision) if _is_smooth(gap, x, z, precision) else None
        if sign is None or (sign == 0 and gap.has(x)):
            raise Undecided
        tree = partition.branch(tree, frozenset({sign}))
    if not _is_smooth(tree, x, z, precision):
        raise Undecided
    return tree


@functools.lru_cache(maxsize=256)
def _second_derivative(leaf: sp.Expr, x: sp.Symbol) -> Callable[[Mapping[str, arb]], list[arb]]:
    tape = Tape()
    return tape.program([tape.slope(tape.slope(tape.record(leaf), x), x)])


def curvature(leaf: sp.Expr, x: sp.Symbol, z: Fraction, precision: int) -> arb:
    """The second derivative of a smooth piece, by automatic differentiation."""
    with working_precision(precision):
        return _second_derivative(leaf, x)({x.name: ball(z)})[0]


def is_sharp(number: arb) -> bool:
    return number.is_finite() and number.rel_accuracy_bits() > 40


def value(expr: sp.Expr, x: sp.Symbol, z: Fraction, precision: int) -> arb:
    """`expr` at `x = z`, which may be a kink or a jump."""
    try:
        return evaluate(smooth_piece(expr, x, z, precision), {x: z}, precision)
    except Undecided:
        tree = partition.tree_of(expr)
    while isinstance(tree, Split):
        gap = value_at(partition.gap(tree), x, exact(z), _NUMBERS)
        tree = partition.branch(tree, normal.evident(gap, _NUMBERS))
    return enclose(value_at(tree, x, exact(z), _NUMBERS), {}, precision)
