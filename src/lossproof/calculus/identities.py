"""Exact proofs that one line of a calculation equals the next. Points are the second witness."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType

import sympy as sp

from lossproof.algebra import local, normal, symbolic
from lossproof.algebra.box import Box, Undecided
from lossproof.algebra.cells import Cell, explore
from lossproof.calculus.witness import Points
from lossproof.document import Chain, Status
from lossproof.formula.domain import Domain
from lossproof.formula.functions import elementary, in_factorials, lgamma
from lossproof.formula.pieces import KINKS, substitute

Meanings = Mapping[sp.Expr, sp.Expr]  # of names, and of functions such as ℓ(z)

_NONE: Meanings = MappingProxyType({})
_BUDGET = 10_000  # for one identity: enough for some ten kinks, and about a second's work
_COUNTS = (sp.factorial, sp.gamma, sp.binomial)  # a density's constants, which are positive


class WrongStep(AssertionError):
    """A step that does not follow from the one before. This is a fault in lossproof."""


def justified(
    chain: Chain, points: Points, meanings: Meanings = _NONE, where: sp.Basic = sp.true
) -> Chain:
    """`chain` with the status of each step, where `where` holds. A refuted step raises."""
    slopes = sp.ordered(_opened(chain.start, meanings).atoms(sp.Derivative))
    score = next((slope.variables[-1] for slope in slopes), points.box.score)
    names, box = {**points.names, **meanings}, along(points.box, score)

    def proves(a: sp.Expr, b: sp.Expr, is_real: bool) -> bool:
        is_equal = equal(a, b, box, names, where)
        return is_equal and (is_real or _is_ever_real(_opened(b, names), box))

    return graded(chain, points, proves, meanings, where)


def graded(
    chain: Chain,
    points: Points,
    proves: Callable[[sp.Expr, sp.Expr, bool], bool],
    meanings: Meanings = _NONE,
    where: sp.Basic = sp.true,
) -> Chain:
    """As `justified`. `proves` takes two lines, and whether they were real at some point."""
    steps, before = [], _opened(chain.start, meanings)
    for step in chain.steps:
        after = _opened(step.result, meanings)
        agrees = points.agree(before, after, where)
        if agrees is False:
            raise WrongStep(f"{step.rule}: {before} is not {step.result}")
        # No point may fall on a narrow piece, whose formula most often holds beyond it.
        status: Status = "checked" if agrees or points.agree(before, after) else "unchecked"
        if proves(before, after, status == "checked"):
            status = "proved"
        steps.append(dataclasses.replace(step, status=status))
        before = after
    return Chain(chain.start, tuple(steps))


def along(box: Box, score: sp.Symbol) -> Box:
    """`box`, with derivatives taken in `score`."""
    return Box(box, score, box.label, box.relations)


def equal(
    a: sp.Expr, b: sp.Expr, box: Box, names: Meanings = _NONE, where: sp.Basic = sp.true
) -> bool:
    """Whether a = b is proved, wherever both are smooth in the score and `where` holds.

    A logarithm, a root or a power is taken apart only where the signs allow it on the box.
    """
    if a == b:
        return True
    try:
        (a, b, where), box = _without_counts(_opened(sp.Tuple(a, b, where), names), box)
        is_smooth = not (a.has(*KINKS, sp.sign) or b.has(*KINKS, sp.sign))
        if is_smooth and normal.same(_carried_out(a), _carried_out(b), box):
            return True
    except (Undecided, TypeError):  # SymPy's word for comparing what is not real
        return False
    return equal_on(a, b, [Cell.whole(box)], where=sp.And(local.conditions(box), where))


def equal_on(
    a: sp.Expr,
    b: sp.Expr,
    cells: Iterable[Cell],
    names: Meanings = _NONE,
    where: sp.Basic = sp.true,
) -> bool:
    """As `equal`, on parts of a box."""
    task = functools.partial(_equal_on, _opened(a, names), _opened(b, names), where)
    return all(holds for _, holds in explore(task, cells, _BUDGET))


class _Border(Exception):
    """Each point of the cell is an isolated zero, as where two pieces meet."""


class _OffBorders(local.Beside):
    def sign(self, expr: sp.Expr) -> int:
        self.is_at_a_border = False
        if (sign := super().sign(expr)) and self.is_at_a_border:
            raise _Border
        return sign


def _equal_on(a: sp.Expr, b: sp.Expr, inside: sp.Basic, cell: Cell) -> bool:
    """Borders are left out. Elsewhere `b` must have a value if `a` has one."""
    beside, left = _OffBorders(cell, 1), None
    try:
        if not beside.holds(inside):
            return True
        left = beside(a)
        return cell.same(beside.limit(left), beside.limit(beside(b)))
    except _Border:
        return True
    except symbolic.Undefined:
        return left is None


def _is_ever_real(expr: sp.Expr, box: Box) -> bool:
    """What has no value equals anything, and that is no proof."""
    values = explore(lambda cell: local.Beside(cell, 1)(expr), [Cell.whole(box)], _BUDGET)
    return any(value is not None for _, value in values)


def _opened(expr: sp.Basic, names: Meanings) -> sp.Basic:
    """With the names put in, through any depth. Derivatives stay as they are, not carried out."""
    if expr in names:
        return _opened(names[expr], names)
    if not expr.args or not names:
        return expr
    if isinstance(expr, sp.Derivative):
        return sp.Expr.__new__(sp.Derivative, _opened(expr.expr, names), *expr.variable_count)
    return substitute(expr, {arg: _opened(arg, names) for arg in expr.args})


def _without_counts(expr: sp.Basic, box: Box) -> tuple[sp.Basic, Box]:
    """Each factorial, or the like, that does not move with the score as a positive unknown."""
    expr = expr.replace(lgamma, lambda x: sp.log(sp.gamma(x)))
    moving = {box.score, *(x for slope in expr.atoms(sp.Derivative) for x in slope.variables)}
    counts = {
        c: sp.Dummy(real=True) for c in expr.atoms(*_COUNTS) if c.free_symbols.isdisjoint(moving)
    }
    for unknown in counts.values():
        box = box.where(unknown, Domain(low=0))
    return elementary(in_factorials(_opened(expr, counts)), _COUNTS), box


@functools.lru_cache(maxsize=1024)
def _carried_out(expr: sp.Expr) -> sp.Expr:
    if isinstance(expr, sp.Derivative):
        return functools.reduce(symbolic.derivative, expr.variables, _carried_out(expr.expr))
    return expr.func(*map(_carried_out, expr.args)) if expr.has(sp.Derivative) else expr
