"""The proof of convexity: the Hessian's quadratic form is a weighted sum of squares."""

from dataclasses import dataclass, field
from functools import cache

import sympy as sp

from lossproof.calculus.identities import WrongStep
from lossproof.document import Chain, Step
from lossproof.json_types import Json
from lossproof.prove.checker import Rejected
from lossproof.prove.convexity import Verdict
from lossproof.prove.evidence import as_json
from lossproof.softmax import slopes
from lossproof.softmax.checking import checked
from lossproof.softmax.indexed import contract
from lossproof.softmax.notation import j, k, mu, total, v
from lossproof.softmax.slopes import known_sums, result


@dataclass(frozen=True)
class Convexity:
    """The verdict for every K and label, with the attributes that any loss's has."""

    proof: Chain = field(repr=False)  # from v'Hv to a sum of squares, and on to >= 0
    flat: Chain = field(repr=False)  # H times a vector of ones is 0, so it is not strict
    verdict: Verdict = Verdict.CONVEX
    strict: bool = False
    witness = obstacle = None
    regions = ()

    def check(self) -> None:
        """Raises `Rejected` unless the evidence shows the verdict."""
        *equalities, last = self.proof.steps
        try:
            squares = result(checked(self.proof.start, *equalities))
            along_ones = result(checked(self.flat.start, *self.flat.steps))
        except WrongStep as error:
            raise Rejected(str(error)) from None
        if (self.proof.start, self.flat.start) != _forms():
            raise Rejected("the evidence is not about the Hessian")
        if not (isinstance(squares, sp.Sum) and squares.function.is_nonnegative):
            raise Rejected(f"the terms of {squares} have no known sign")
        shown = (last.relation, last.result, along_ones, self.verdict, self.strict)
        if shown != (">=", 0, 0, Verdict.CONVEX, False):
            raise Rejected("the evidence does not show the verdict")

    def to_json(self) -> Json:
        names = ("verdict", "strict", "proof", "flat")
        return {name: as_json(getattr(self, name)) for name in names}


def _forms() -> tuple[sp.Expr, sp.Expr]:
    """v'Hv, and entry j of H times a vector of ones."""
    hessian = result(slopes.hessian())
    return total(total(v[j] * hessian * v[k]), j), total(hessian)


@cache
def decide() -> Convexity:
    """No verdict is given until its evidence has been checked."""
    form, row = _forms()
    moments = contract(form, known_sums())
    proof = (
        Step("contract the delta", contract(form)),
        Step("definition of μ", moments),
        Step("complete the square; p adds up to 1", _completed_square(moments)),
        Step("positive weights times squares", sp.S.Zero, ">="),
    )
    flat = (
        Step("contract the delta", contract(row)),
        Step("p adds up to 1", contract(row, known_sums())),
    )
    convexity = Convexity(Chain(form, proof), Chain(row, flat))
    convexity.check()
    return convexity


def _completed_square(moments: sp.Expr) -> sp.Sum:
    """Solve Σ w (v − a μ)² = `moments` for a, where w is the weight that v² has there."""
    (second_moment,) = moments.atoms(sp.Sum)
    weight = moments.coeff(second_moment) * second_moment.function.coeff(v[k], 2)
    a = sp.Dummy(real=True)
    ansatz = total(weight * (v[k] - a * mu) ** 2)
    root, *_ = sp.solve(sp.expand(contract(ansatz, known_sums()) - moments), a)
    return ansatz.xreplace({a: root})
