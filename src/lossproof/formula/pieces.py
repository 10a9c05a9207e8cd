"""A formula with abs, max, min or where, as a tree of conditions with smooth leaves."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import sympy as sp
from sympy.core.relational import Relational

from lossproof.errors import FormulaError
from lossproof.formula.linear import is_feasible

MAX_PIECES = 64
_SMALL_DEGREE = 4  # up to which a polynomial is quick to multiply out and to factor
_CORNERS = (sp.Abs, sp.Max, sp.Min)
_SIGNS = {sp.Lt: {-1}, sp.Le: {-1, 0}, sp.Gt: {1}, sp.Ge: {0, 1}, sp.Eq: {0}, sp.Ne: {-1, 1}}
KINKS = (*_CORNERS, sp.Piecewise)


@dataclass(frozen=True)
class Split:
    """`then` where `condition` holds, else `otherwise`. Both sides of the condition are smooth."""

    condition: Relational
    then: "Pieces"
    otherwise: "Pieces"


Pieces: TypeAlias = Split | sp.Expr
Known: TypeAlias = dict[Relational, sp.Basic]  # true or false, for each comparison with 0


@functools.lru_cache(maxsize=256)
def split(expr: sp.Expr) -> Pieces:
    """Kinks that meet at one place all take the same side there, so a smooth sum stays smooth."""
    count = 0

    def descend(part: sp.Expr, known: Known) -> Pieces:
        nonlocal count
        while (kink := _innermost(part)) is not None:
            branch = _branch(kink, known)
            if isinstance(branch, Relational) and (implied := _implied(branch, known)):
                known = known | implied
                continue
            if isinstance(branch, Relational):
                branch = _branch(kink, known | _beside_the_tie(kink, branch, known))
            if isinstance(branch, Relational):
                count += 1
                if count >= MAX_PIECES:
                    raise FormulaError(f"The formula has more than {MAX_PIECES} pieces.")
                then = descend(part, known | _facts(branch))
                otherwise = descend(part, known | _facts(branch.negated))
                return then if then == otherwise else Split(branch, then, otherwise)
            part = substitute(part, {kink: branch})
        return part

    return descend(expr, {})


def leaves(pieces: Pieces) -> Iterator[tuple[tuple[Relational, ...], sp.Expr]]:
    """Each smooth piece with the conditions that lead to it, which may hold nowhere."""
    if not isinstance(pieces, Split):
        yield (), pieces
        return
    for condition, side in (
        (pieces.condition, pieces.then),
        (pieces.condition.negated, pieces.otherwise),
    ):
        for conditions, leaf in leaves(side):
            yield (condition, *conditions), leaf


def substitute(expr: sp.Basic, changes: Mapping[sp.Basic, sp.Basic]) -> sp.Basic:
    """xreplace, but kinks stay as they are: SymPy would rewrite abs(exp(sqrt(z))) for complex z."""
    if expr in changes:
        return changes[expr]
    args = tuple(substitute(arg, changes) for arg in expr.args)
    if args == expr.args:
        return expr
    is_kink = isinstance(expr, _CORNERS) and not all(arg.is_Rational for arg in args)
    return expr.func(*args, evaluate=False) if is_kink else expr.func(*args)


def _innermost(expr: sp.Basic) -> sp.Expr | None:
    """The next kink to resolve: one whose own test has no kink in it."""
    if isinstance(expr, sp.Piecewise):
        inner = _innermost(expr.args[0].cond)
        return expr if inner is None else inner
    for arg in expr.args:
        if (inner := _innermost(arg)) is not None:
            return inner
    return expr if isinstance(expr, _CORNERS) else None


def _branch(kink: sp.Expr, known: Known) -> sp.Basic:
    """What `kink` is, given what is known, or else the relation to decide first."""
    if isinstance(kink, sp.Piecewise):
        (then, test), otherwise = kink.args[0], sp.Piecewise(*kink.args[1:])
    elif isinstance(kink, sp.Abs):
        then, otherwise, test = kink.args[0], -kink.args[0], sp.Ge(kink.args[0], 0)
    else:
        then, otherwise = kink.args[0], kink.func(*kink.args[1:], evaluate=False)
        rival = kink.args[1]
        test = sp.Ge(then, rival) if isinstance(kink, sp.Max) else sp.Le(then, rival)
        then = kink.func(then, *kink.args[2:], evaluate=False)
    if isinstance(kink, _CORNERS) and test.is_Relational:
        test = _past_a_shared_root(test, known)
    relations = sorted(test.atoms(Relational), key=sp.default_sort_key)
    test = test.xreplace({r: known[_key(r)] for r in relations if _key(r) in known})
    if test in (sp.true, sp.false):
        return then if test else otherwise
    return next(r for r in relations if _key(r) not in known)


def _past_a_shared_root(test: Relational, known: Known) -> sp.Basic:
    """A corner's test, put so that it takes the side that an earlier one took at a shared root.

    With z >= 0 known, y z >= z must become y >= 1. Else z = 0 would be a piece of its own, with a
    slope that is neither side's.
    """
    for earlier, holds in known.items():
        has_side = isinstance(earlier, sp.Ge) and holds and known.get(earlier.strict, True)
        if has_side and (cofactors := _cofactors(test.gts - test.lts, earlier.lhs)):
            ours, theirs = cofactors
            vanishes = sp.false if earlier.strict in known else sp.Eq(theirs, 0)
            if vanishes.is_Relational and _key(vanishes) not in known:
                return vanishes  # to be decided first
            if not (vanishes.is_Relational and known[_key(vanishes)]):
                return sp.Ge(ours * theirs, 0)
    return test


@functools.lru_cache(maxsize=1024)
def _cofactors(a: sp.Expr, b: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """What two small polynomials have beside their common factor, unless that is only a number."""
    if not all(p.is_polynomial() and _degree(p) <= _SMALL_DEGREE for p in (a, b)):
        return None
    common, ours, theirs = sp.cofactors(a, b)
    return None if common.is_number or (ours * theirs).is_number else (ours, theirs)


def _degree(polynomial: sp.Expr) -> int:
    """At most. It is found without multiplying out."""
    if polynomial.is_Pow and polynomial.exp.is_Integer:
        return int(polynomial.exp) * _degree(polynomial.base)
    degrees = [_degree(arg) for arg in polynomial.args] or [int(polynomial.is_Symbol)]
    return sum(degrees) if polynomial.is_Mul else max(degrees)


def _beside_the_tie(kink: sp.Expr, relation: Relational, known: Known) -> Known:
    """If only a tie is left to decide and `kink` is continuous there, the facts beside it."""
    gap = _key(relation).lhs
    sides = [side for side in (gap, -gap) if known.get(sp.Ge(side, 0, evaluate=False)) == sp.true]
    if len(sides) != 1:
        return {}
    beside = _facts(sp.Gt(sides[0], 0, evaluate=False))
    if isinstance(kink, sp.Piecewise):
        branches = [
            _branch(kink, known | facts)
            for facts in (beside, _facts(sp.Eq(gap, 0, evaluate=False)))
        ]
        ties = [
            {x: place} for x in sp.ordered(gap.free_symbols) if (place := root(gap, x)) is not None
        ]
        if not ties or any(isinstance(b, Relational) for b in branches):
            return {}
        if sp.expand(substitute(branches[0] - branches[1], ties[-1])) != 0:
            return {}
    return beside


def root(gap: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The x at which `gap` is zero, if it is linear in x with a numeric slope."""
    rest, linear = sp.expand_mul(gap).as_independent(x, as_Add=True)
    return -rest * x / linear if linear != 0 and (linear / x).is_number else None


def _implied(relation: Relational, known: Known) -> Known:
    """What the comparisons so far settle about the two sides of `relation`: z > 2 means z > 1."""
    given = [r for r, truth in known.items() if truth and isinstance(r, sp.Gt | sp.Ge)]
    gap = _key(relation).lhs
    tests = {1: [(gap, True)], 0: [(gap, False), (-gap, False)], -1: [(-gap, True)]}
    bounds = [(r.lhs, isinstance(r, sp.Gt)) for r in given]
    possible = {sign for sign, test in tests.items() if is_feasible(bounds + test)}
    return {r: truth for r, truth in _settled(gap, possible).items() if r not in known}


def _key(relation: Relational) -> Relational:
    gap = (relation.lhs - relation.rhs).primitive()[1]
    return relation.func(gap, 0, evaluate=False)


def _facts(relation: Relational) -> Known:
    """Every comparison of the same two sides that `relation` settles."""
    return _settled(_key(relation).lhs, _SIGNS[relation.func])


def _settled(gap: sp.Expr, possible: set[int]) -> Known:
    return {
        kind(side * gap, 0, evaluate=False): sp.sympify(seen <= allowed)
        for side, seen in ((1, possible), (-1, {-s for s in possible}))
        for kind, allowed in _SIGNS.items()
        if seen <= allowed or not seen & allowed
    }
