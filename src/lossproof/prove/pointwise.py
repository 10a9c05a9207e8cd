"""A formula at one exact point: which piece holds there, and whether it has a value."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping
from fractions import Fraction

import sympy as sp
from flint import arb

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import Box, Signs, Undecided, exact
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


def smooth_piece(expr: sp.Expr, x: sp.Symbol, z: Fraction, precision: int) -> sp.Expr:
    """The smooth expression that `expr` equals on a whole interval round `z`."""

    def smooth(part: sp.Expr) -> sp.Expr:
        for inner, signs in symbolic.conditions(part):
            if sign_of(evaluate(inner, {x: z}, precision)) not in signs:
                raise Undecided
        return part

    def signs_of(fork: Split) -> Signs:
        sign = sign_of(evaluate(gap := smooth(partition.gap(fork)), {x: z}, precision))
        if sign is None or (sign == 0 and gap.has(x)):
            raise Undecided
        return frozenset({sign})

    return smooth(partition.leaf(expr, signs_of))


@functools.lru_cache(maxsize=256)
def hessian(leaf: sp.Expr, scores: tuple[sp.Symbol, ...]) -> Callable[[Mapping], list[arb]]:
    """The value of a smooth piece and then its Hessian row by row, by automatic differentiation."""
    tape = Tape()
    value = tape.record(leaf)
    pairs = (sorted(pair, key=scores.index) for pair in itertools.product(scores, repeat=2))
    return tape.program([value, *(tape.slope(tape.slope(value, a), b) for a, b in pairs)])


def curvature(leaf: sp.Expr, x: sp.Symbol, z: Fraction, precision: int) -> arb:
    with working_precision(precision):
        return hessian(leaf, (x,))({x.name: ball(z)})[1]


def is_sharp(number: arb) -> bool:
    return number.is_finite() and number.rel_accuracy_bits() > 40


def value(expr: sp.Expr, x: sp.Symbol, z: Fraction, precision: int) -> arb:
    """`expr` at `x = z`, which may be a kink or a jump."""
    with contextlib.suppress(Undecided):
        return evaluate(smooth_piece(expr, x, z, precision), {x: z}, precision)
    at = functools.partial(value_at, x=x, point=exact(z), box=_NUMBERS)
    piece = partition.leaf(expr, lambda fork: normal.evident(at(partition.gap(fork)), _NUMBERS))
    return enclose(at(piece), {}, precision)
