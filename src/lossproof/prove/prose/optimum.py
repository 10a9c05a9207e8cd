"""From a convex loss to its cost: convexity, and when a minimum exists and is unique."""

from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from lossproof.document import Block, Chain, Section, Step, Table
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.reading import Y, Z
from lossproof.prove import calculus, ranges
from lossproof.prove.box import Box
from lossproof.prove.convexity import Convexity
from lossproof.prove.prose import wording
from lossproof.prove.prose.wording import ELL, Parts, equal, listed, number, phrase, relation, say
from lossproof.prove.search.shape import Tails, tails

_M, _N, _I = sp.symbols("m n i", integer=True, positive=True)
_X, _H = sp.MatrixSymbol("X", _M, _N), sp.MatrixSymbol("H", _N, _N)
_V, _T = sp.MatrixSymbol("v", _N, 1), sp.Symbol("t", real=True)
_U_I, _Z_I = sp.IndexedBase("u")[_I], sp.IndexedBase("z")[_I]
_MOVES = relation(_X * _V, "!=", 0)


def section(convexity: Convexity) -> Section:
    blocks = (*_convex_cost(convexity), *_existence(convexity), _uniqueness(convexity))
    return Section("The minimum of the cost", blocks)


def _convex_cost(convexity: Convexity) -> Iterator[Block]:
    u = sp.MatrixSymbol("u", _M, 1)
    template = (
        "The cost is the mean loss over {} rows. Let {} hold the features and a column of ones for "
        "the intercept. A step {} in the weights moves the scores by {}, where {}."
    )
    yield say(template, _M, _X, _T * _V, _T * u, equal(u, _X * _V))
    if convexity.expr.has(*calculus.KINKS):
        yield say("Each row's loss is convex in {}, and so is their mean: the cost is convex.", _T)
        return
    move, curvature = sp.Dummy(real=True), sp.Dummy(real=True)
    bent = ELL(Z + _T * move).diff(_T, 2).replace(sp.Subs, lambda *_: curvature)
    signs = ranges.signs(bent, Box({move: REALS, curvature: Domain(Fraction(0), low_closed=True)}))
    along = sp.Derivative(ELL(_Z_I + _T * _U_I), _T, 2)
    term = bent.xreplace({move: _U_I, curvature: sp.Derivative(ELL(_Z_I), _Z_I, 2)})
    steps = (
        Step("the curvature along v, at t = 0", sp.Sum(along, (_I, 1, _M)) / _M),
        Step("chain rule, twice", sp.Sum(term, (_I, 1, _M)) / _M),
        wording.conclusion("no curvature and no square is negative", signs),
    )
    yield Chain(_V.T * _H * _V, steps)
    yield say(
        "So the Hessian is positive semidefinite and the cost is convex. "
        "Every local minimum is global."
    )


def _existence(convexity: Convexity) -> Iterator[Block]:
    found = tails(convexity.expr, convexity.box) if convexity.box[Z] == REALS else None
    if not found:
        yield say("Whether a minimum exists was not established.")
        return
    rows = tuple((_describe(case.domains), case.low, case.high) for case in found)
    yield say("Whether a minimum exists depends on the tails of the loss.")
    yield Table(("case", wording.towards(-sp.oo), wording.towards(sp.oo)), rows)
    if any(-sp.oo in (case.low, case.high) for case in found):
        yield say("A tail falls without bound, so the cost may have no minimum.")
    elif all(case.low == case.high == sp.oo for case in found):
        template = "Every tail rises without bound, so the cost does too along each {} with {}."
        yield say(template + " A minimum exists for all data.", _V, _MOVES)
    else:
        yield from _escapes(found, bool(convexity.strict))


def _escapes(found: list[Tails], strict: bool) -> Iterator[Block]:
    """The directions along which every row that moves runs into a bounded tail."""
    down = [case for case in found if case.low != sp.oo]
    up = [case for case in found if case.high != sp.oo]
    moves = [_move(operator, cases) for operator, cases in ((">", up), ("<", down)) if cases]
    template = (
        "Call {} an escape if {} and each row has {}. Along any other direction that moves a "
        "score, some row's loss rises without bound while all are bounded below. So a minimum "
        "exists if there is no escape."
    )
    if strict:
        template += (
            " A strictly convex loss never reaches a finite limit, so along an escape the cost "
            "falls for ever, and there is no minimum."
        )
    yield say(template, _V, _MOVES, listed([[equal(_U_I, 0)], *moves], "or"))
    penalty = "With an L2 penalty on the weights, only the intercept can escape"
    classes = [case for case in found if case.domains.keys() == {Y} and case.domains[Y].values]
    if len(found) == len(classes) == 2 and len(up) == len(down) == 1 and up != down:
        template = (
            "An escape is a hyperplane that separates the two classes, with rows on it allowed. "
            "So a minimum exists {} the classes cannot be separated. {}, so it is enough that "
            "both classes occur."
        )
        yield say(template, "exactly when" if strict else "if", penalty)
    else:
        yield say("{}.", penalty)


def _move(operator: str, cases: list[Tails]) -> Parts:
    move = relation(_U_I, operator, 0)
    if not all(case.domains for case in cases):
        return [move]
    return phrase("{} with {}", move, listed((wording.conditions(c.domains) for c in cases), "or"))


def _uniqueness(convexity: Convexity) -> Block:
    if convexity.strict:
        template = (
            "The loss is strictly convex, so the cost is too along each {} with {}, and it is "
            "constant along the others. So a minimum is unique exactly when {} has full column "
            "rank. With an L2 penalty it is unique whatever the rank."
        )
        return say(template, _V, _MOVES, _X)
    template = (
        "The loss {} strictly convex, so a minimum need not be unique, even where {} has full "
        "column rank."
    )
    return say(template, "is not" if convexity.strict is False else "is not shown to be", _X)


def _describe(domains: dict[sp.Symbol, Domain]) -> sp.Basic | str:
    claims = []
    for x, d in domains.items():
        values = wording.interval(number(d.low), number(d.high), (d.low_closed, d.high_closed))
        claims.append(
            equal(x, values.start) if d.values else sp.Contains(x, values, evaluate=False)
        )
    return sp.And(*claims, evaluate=False) if claims else "every row"
