"""Expressions that are affine in the scores, and a formula along a line through them."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import Box, Undecided, exact
from lossproof.formula.domain import REALS
from lossproof.formula.pieces import KINKS
from lossproof.formula.vectors import total
from lossproof.prove.pointwise import fix


def is_affine(expr: sp.Basic, box: Box) -> bool:
    """By its spelling alone."""
    varying = [arg for arg in expr.args if arg.has(*box.scores)]
    if isinstance(expr, sp.Piecewise):
        return all(is_affine(x, box) and not test.has(*box.scores) for x, test in expr.args)
    if expr.is_Add or isinstance(expr, total) or (expr.is_Mul and len(varying) == 1):
        return all(is_affine(arg, box) for arg in varying)
    return not varying


def _mapped(expr: sp.Basic, change: Callable[[sp.Expr], sp.Expr], box: Box) -> sp.Basic:
    """With `change` applied to each largest part that is affine in the scores, and holds one."""
    if not expr.has(*box.scores):
        return expr
    if expr.is_Relational:
        return expr.func(_mapped(expr.lhs - expr.rhs, change, box), 0, evaluate=False)
    if expr.is_Add:
        straight, bent = sp.sift(expr.args, lambda term: is_affine(term, box), binary=True)
        line = sp.Add(*straight)
        line = change(line) if line.has(*box.scores) else line
        return sp.Add(line, *(_mapped(term, change, box) for term in bent))
    if expr.is_Symbol:
        return change(expr)
    args = (_mapped(arg, change, box) for arg in expr.args)
    return expr.func(*args, evaluate=False) if isinstance(expr, KINKS) else expr.func(*args)


def lines_in(expr: sp.Expr, box: Box) -> Iterator[sp.Expr]:
    """The largest affine parts of `expr`, the shortest first."""
    found: list[sp.Expr] = []

    def note(line: sp.Expr) -> sp.Expr:
        found.append(line)
        return line

    _mapped(expr, note, box)
    return sp.ordered(set(found))


def in_line(expr: sp.Expr, line: sp.Expr, w: sp.Symbol, box: Box) -> sp.Expr:
    """`expr` in the symbol `w`, which stands for the affine `line`, and without the scores."""
    scores = [s for s in box.scores if line.has(s)]
    origin = dict.fromkeys(box.scores, sp.S.Zero)

    def rewritten(part: sp.Expr) -> sp.Expr:
        slopes = (symbolic.derivative(each, scores[0]) for each in (part, line))
        ratio = normal.factor(next(slopes) / next(slopes), box)
        rest = part - ratio * line
        is_multiple = all(normal.same(symbolic.derivative(rest, s), sp.S.Zero, box) for s in origin)
        if not is_multiple or any(symbolic.open_conditions(ratio, box)):
            raise Undecided
        return ratio * w + sp.expand_mul(rest.xreplace(origin))

    return _mapped(expr, rewritten, box)


def along(
    expr: sp.Expr,
    values: Mapping[sp.Symbol, Fraction],
    direction: Mapping[sp.Symbol, Fraction],
    box: Box,
) -> tuple[sp.Expr, Box]:
    """`expr` on the line through the point `values`, with its box.

    The first score stands for how many times `direction` has been added to the point.
    """
    t, line = box.score, Box({box.score: REALS})
    fixed = fix(expr, {s: x for s, x in values.items() if s not in direction}, box)
    places = {s: exact(values[s]) + exact(step) * t for s, step in direction.items()}
    return symbolic.substitute(fixed, places, line), line
