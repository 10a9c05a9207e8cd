"""The proof of convexity: the Hessian's quadratic form is a weighted sum of squares."""

from dataclasses import dataclass
from functools import cache

import sympy as sp

from lossproof.document import Chain, Step
from lossproof.softmax import derivatives
from lossproof.softmax.checking import WrongStep, checked
from lossproof.softmax.derivatives import known_sums, result
from lossproof.softmax.indexed import contract
from lossproof.softmax.notation import j, k, mu, total, v


@dataclass(frozen=True)
class Proof:
    curvature: Chain  # from v'Hv to a sum of squares, and on to >= 0
    along_ones: Chain  # H times a vector of ones

    @property
    def convex(self) -> bool:
        return self.curvature.steps[-1] == Step(_SQUARES, sp.S.Zero, ">=")

    @property
    def strict(self) -> bool:
        return result(self.along_ones) != 0


_SQUARES = "positive weights times squares"


@cache
def prove() -> Proof:
    hessian = result(derivatives.hessian())
    form = total(total(v[j] * hessian * v[k]), j)
    moments = contract(form, known_sums())
    squares = _completed_square(moments)
    chain = checked(
        form,
        Step("contract the delta", contract(form)),
        Step("definition of μ", moments),
        Step("complete the square; p adds up to 1", squares),
    )
    if not squares.function.is_nonnegative:
        raise WrongStep(f"The terms of {squares} have no known sign.")
    row = total(hessian)
    along_ones = checked(
        row,
        Step("contract the delta", contract(row)),
        Step("p adds up to 1", contract(row, known_sums())),
    )
    return Proof(Chain(form, (*chain.steps, Step(_SQUARES, sp.S.Zero, ">="))), along_ones)


def _completed_square(moments: sp.Expr) -> sp.Sum:
    """Solve Σ w (v − a μ)² = `moments` for a, where w is the weight that v² has there."""
    (second_moment,) = moments.atoms(sp.Sum)
    weight = moments.coeff(second_moment) * second_moment.function.coeff(v[k], 2)
    a = sp.Dummy(real=True)
    ansatz = total(weight * (v[k] - a * mu) ** 2)
    root, *_ = sp.solve(sp.expand(contract(ansatz, known_sums()) - moments), a)
    return ansatz.xreplace({a: root})
