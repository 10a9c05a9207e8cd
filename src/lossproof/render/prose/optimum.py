"""From a convex loss to its cost: convexity, and when a minimum exists and is unique."""

from collections.abc import Iterator

import sympy as sp

from lossproof.algebra.box import NONNEGATIVE
from lossproof.calculus.lettering import Namer, spelled
from lossproof.document import ELL, Block, Chain, Step, Table
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.pieces import KINKS
from lossproof.formula.reading import Formula
from lossproof.prove.convexity import Convexity, Verdict
from lossproof.prove.evidence import Proof
from lossproof.prove.search.shape import Tails, tails
from lossproof.render.prose import wording
from lossproof.render.prose.wording import Parts, equal, listed, member, phrase, relation, say

_MAX_SPELLED_OUT = 2  # cases; with more, the sentence cannot be followed


class _Model:
    """The notation of the linear model. It avoids every name that the formula uses."""

    def __init__(self, formula: Formula) -> None:
        fresh = Namer(formula)
        self.score, self.label = formula.score, formula.label
        self.m, self.i, self.t = fresh("m", "M"), fresh("i", "s"), fresh("t", "tau")
        n = sp.Dummy()
        self.X = sp.MatrixSymbol(fresh("X", "A").name, self.m, n)
        self.H = sp.MatrixSymbol(fresh("H").name, n, n)
        self.v = sp.MatrixSymbol(fresh("v", "nu").name, n, 1)
        self.u = sp.MatrixSymbol(fresh("u", "eta").name, self.m, 1)
        self.u_i, self.z_i = (sp.IndexedBase(x.name)[self.i] for x in (self.u, self.score))
        self.moves = relation(self.X * self.v, "!=", 0)

    def mean(self, term: sp.Expr) -> sp.Expr:
        return sp.Sum(term, (self.i, 1, self.m)) / self.m


def minimum(formula: Formula, convexity: Convexity) -> Iterator[Block]:
    if convexity.verdict is not Verdict.CONVEX or not formula.has_label:
        return
    if formula.scores[1:] or formula.over_classes:
        yield from _of_several(convexity)
        return
    model = _Model(formula)
    yield from (*_convex_cost(convexity, model), *_existence(convexity, model))
    yield _uniqueness(convexity, model)


def _of_several(convexity: Convexity) -> Iterator[Block]:
    yield say(
        "The scores are linear in the weights, so each row's loss is convex in the weights, and so "
        "is their mean, the cost. Every local minimum is global."
    )
    if convexity.strict:
        yield say(
            "The loss is strictly convex, so there is at most one minimum if the features, with "
            "the column of ones, are independent."
        )


def _convex_cost(convexity: Convexity, model: _Model) -> Iterator[Block]:
    t, u, v, u_i, z_i = model.t, model.u, model.v, model.u_i, model.z_i
    template = (
        "The cost is the mean loss over {} rows. Let {} hold the features and a column of ones for "
        "the intercept. A step {} in the weights moves the scores by {}, where {}."
    )
    yield say(template, model.m, model.X, t * v, t * u, equal(u, model.X * v))
    if not _is_twice_differentiable(convexity):
        yield say("Each row's loss is convex in {}, and so is their mean: the cost is convex.", t)
        return
    yield say("The Hessian {} of the cost gives its curvature along {}:", model.H, v)
    steps = (
        Step(f"at {spelled(t)} = 0", model.mean(sp.Derivative(ELL(z_i + t * u_i), t, 2))),
        Step("chain rule, twice", model.mean(u_i**2 * sp.Derivative(ELL(z_i), z_i, 2))),
        wording.conclusion("each term is a square times ℓ″, which is at least 0", NONNEGATIVE),
    )
    yield Chain(v.T * model.H * v, steps)
    yield say(
        "So the Hessian is positive semidefinite and the cost is convex. "
        "Every local minimum is global."
    )


def _is_twice_differentiable(convexity: Convexity) -> bool:
    """Whether each case was proved in one piece, with no end of the domain in it."""

    def is_whole(proof: Proof) -> bool:
        return not proof.joins and all(is_whole(part) for part in proof.parts if part)

    proof = convexity.proof
    return bool(proof and is_whole(proof) and not proof.expr.has(*KINKS))


def _existence(convexity: Convexity, model: _Model) -> Iterator[Block]:
    found = tails(convexity.expr, convexity.box) if convexity.box.score_domain == REALS else None
    if not found:
        yield say("Whether a minimum exists was not established.")
        return
    if found[1:] and not _are_two_labels(found, model):  # "The two cases" has their table
        rows = tuple((_describe(case.domains), case.low, case.high) for case in found)
        yield say("Whether a minimum exists depends on the limits of the loss:")
        yield Table(("case", *(wording.towards(model.score, end) for end in (-sp.oo, sp.oo))), rows)
    if any(-sp.oo in (case.low, case.high) for case in found):
        yield say("The loss can fall without bound, so the cost may have no minimum.")
    elif all(case.low == case.high == sp.oo for case in found):
        template = (
            "The loss grows without bound both ways, and so does the cost along each {} with {}. "
            "A minimum exists for all data."
        )
        yield say(template, model.v, model.moves)
    else:
        yield from _bounded_tails(found, bool(convexity.strict), model)


def _bounded_tails(found: list[Tails], strict: bool, model: _Model) -> Iterator[Block]:
    """The directions along which every row that moves runs into a bounded tail."""
    down = [case for case in found if case.low != sp.oo]
    up = [case for case in found if case.high != sp.oo]
    ways = ((">", up), ("<", down))
    moves = [_move(relation(model.u_i, operator, 0), cases) for operator, cases in ways if cases]
    template = (
        "Along a direction {} with {}, some row's loss rises without bound while all are bounded "
        "below, unless each score that moves goes towards a finite limit of its loss: {}. So a "
        "minimum exists if no direction moves the scores only in that way."
    )
    if strict:
        template += (
            " If one does, there is no minimum: a strictly convex loss never reaches a finite "
            "limit, so the cost keeps falling along it."
        )
    is_short = len(found) <= _MAX_SPELLED_OUT
    ways_out = listed(moves, "or") if is_short else ["the table has them"]
    yield say(template, model.v, model.moves, ways_out)
    penalty = "With an L2 penalty on the weights, only the intercept can grow without bound"
    if _are_two_labels(found, model) and len(up) == len(down) == 1 and up != down:
        template = (
            "Such a direction gives a hyperplane that separates the two classes, with rows on it "
            "allowed. So a minimum exists {} the classes cannot be separated. {}, so it is enough "
            "that both classes occur."
        )
        yield say(template, "exactly when" if strict else "if", penalty)
    else:
        yield say("{}.", penalty)


def _are_two_labels(found: list[Tails], model: _Model) -> bool:
    y = model.label
    return len(found) == 2 and all(c.domains.keys() == {y} and c.domains[y].values for c in found)


def _move(move: sp.Basic, cases: list[Tails]) -> Parts:
    if not all(case.domains for case in cases):
        return [move]
    return phrase("{} with {}", move, listed((wording.conditions(c.domains) for c in cases), "or"))


def _uniqueness(convexity: Convexity, model: _Model) -> Block:
    if convexity.strict:
        template = (
            "The loss is strictly convex, so the cost is too along each {} with {}, and it is "
            "constant along the others. So a minimum is unique exactly when {} has full column "
            "rank. With an L2 penalty it is unique whatever the rank."
        )
        return say(template, model.v, model.moves, model.X)
    template = (
        "The loss {} strictly convex, so a minimum need not be unique, even where {} has full "
        "column rank."
    )
    return say(template, "is not" if convexity.strict is False else "is not shown to be", model.X)


def _describe(domains: dict[sp.Symbol, Domain]) -> sp.Basic | str:
    claims = [equal(x, d.low) if d.values else member(x, d) for x, d in domains.items()]
    return sp.And(*claims, evaluate=False) if claims else "every row"
