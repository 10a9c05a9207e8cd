"""From a convex loss to its cost over m rows: convexity, and when a minimum exists and is unique."""

from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from lossproof.document import Block, Chain, Section, Step, Table, Text
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.reading import Y, Z
from lossproof.prove import calculus, ranges, shape, wording
from lossproof.prove.box import RELATIONS, Box
from lossproof.prove.convexity import Convexity
from lossproof.prove.shape import Tails
from lossproof.prove.wording import ELL, Parts, equal, listed, relation

_M, _N, _I = sp.symbols("m n i", integer=True, positive=True)
_X, _V, _H = sp.MatrixSymbol("X", _M, _N), sp.MatrixSymbol("v", _N, 1), sp.MatrixSymbol("H", _N, _N)
_U, _SCORES, _T = sp.IndexedBase("u"), sp.IndexedBase("z"), sp.Symbol("t", real=True)


def section(convexity: Convexity) -> Section:
    blocks = [*_convex_cost(convexity), *_existence(convexity), *_uniqueness(convexity)]
    return Section("The minimum of the cost", tuple(blocks))


def _convex_cost(convexity: Convexity) -> Iterator[Block]:
    u = sp.MatrixSymbol("u", _M, 1)
    yield Text(
        "The cost is the mean loss over ", _M, " rows. Let ", _X, " hold the features and a column of ones "
        "for the intercept. A step ", _T * _V, " in the weights moves the scores by ", _T * u, ", where ", equal(u, _X * _V), ".",
    )  # fmt: skip
    if convexity.expr.has(*calculus.KINKS):
        yield Text("Each row's loss is then a convex function of ", _T, ", and so is their mean: the cost is convex.")
        return
    a, d, z = sp.Dummy(real=True), sp.Dummy(real=True), _SCORES[_I]
    bent = ELL(Z + _T * a).diff(_T, 2).replace(sp.Subs, lambda *_: d)  # d is the loss's curvature
    signs = ranges.signs(bent, Box({a: REALS, d: Domain(Fraction(0), low_closed=True)}))
    along = sp.Derivative(ELL(z + _T * _U[_I]), _T, 2)
    term = bent.xreplace({a: _U[_I], d: sp.Derivative(ELL(z), z, 2)})
    steps = (
        Step("the curvature along v, at t = 0", sp.Sum(along, (_I, 1, _M)) / _M),
        Step("chain rule, twice", sp.Sum(term, (_I, 1, _M)) / _M),
        Step("no curvature and no square is negative", sp.S.Zero, RELATIONS[signs]),
    )
    yield Chain(_V.T * _H * _V, steps)
    yield Text("So the Hessian is positive semidefinite and the cost is convex. Every local minimum is global.")


def _existence(convexity: Convexity) -> Iterator[Block]:
    found = shape.tails(convexity.expr, convexity.box) if convexity.box[Z] == REALS else None
    if not found:
        yield Text("Whether a minimum exists was not established.")
        return
    rows = tuple((_describe(tails.case), tails.low, tails.high) for tails in found)
    yield Text("Whether a minimum exists depends on the tails of the loss.")
    yield Table(("case", "z → −∞", "z → ∞"), rows)
    if any(-sp.oo in (tails.low, tails.high) for tails in found):
        yield Text("A tail falls without bound, so the cost may have no minimum.")
    elif all(tails.low == tails.high == sp.oo for tails in found):
        yield Text("Every tail rises without bound, so the cost does too along each direction with ", relation(_X * _V, "!=", 0), ". A minimum exists for all data.")
    else:
        yield from _escapes(found, bool(convexity.strict))


def _escapes(found: list[Tails], strict: bool) -> Iterator[Block]:
    """The directions along which every row that moves runs into a bounded tail."""
    down, up = ([t for t in found if getattr(t, end) != sp.oo] for end in ("low", "high"))
    moves: list[Parts] = [
        [relation(_U[_I], operator, 0), *_when(cases)]
        for operator, cases in ((">", up), ("<", down))
        if cases
    ]
    yield Text(
        "Call ", _V, " an escape if it moves some score, and each row has either ",
        *listed([[equal(_U[_I], 0)], *moves], "or"), ". Along any other direction that moves a score, some row's loss "
        "rises without bound while all are bounded below. So a minimum exists if there is no escape.",
    )  # fmt: skip
    if strict:
        yield Text("Along an escape the cost falls for ever, because a strictly convex loss never reaches a finite limit. Then there is no minimum.")
    if len(found) == 2 and len(up) == len(down) == 1 and up != down and all(t.case.keys() == {Y} and t.case[Y].values for t in found):
        yield Text(
            "An escape is a hyperplane that separates the two classes, with rows on it allowed. So a minimum exists ",
            "exactly when" if strict else "if", " the classes cannot be separated. With an L2 penalty on the weights, "
            "only the intercept can escape, so it is enough that both classes occur.",
        )  # fmt: skip
    else:
        yield Text("With an L2 penalty on the weights, only the intercept can escape.")


def _uniqueness(convexity: Convexity) -> Iterator[Block]:
    if convexity.strict:
        yield Text(
            "The loss is strictly convex, so the cost is too along each ", _V, " with ", relation(_X * _V, "!=", 0),
            ", and it is constant along the others. So a minimum is unique exactly when ", _X,
            " has full column rank. With an L2 penalty it is unique whatever the rank.",
        )  # fmt: skip
    else:
        how = "is not" if convexity.strict is False else "is not shown to be"
        yield Text(f"The loss {how} strictly convex, so a minimum need not be unique, even where ", _X, " has full column rank.")


def _when(cases: list[Tails]) -> Parts:
    if not all(tails.case for tails in cases):
        return []
    return [" with ", *listed((wording.conditions(tails.case) for tails in cases), "or")]


def _describe(case: dict[sp.Symbol, Domain]) -> sp.Basic | str:
    claims = [
        equal(x, wording.number(d.low)) if d.values else sp.Contains(x, wording.interval(wording.number(d.low), wording.number(d.high), (d.low_closed, d.high_closed)), evaluate=False)
        for x, d in case.items()
    ]
    return sp.And(*claims, evaluate=False) if claims else "every row"
