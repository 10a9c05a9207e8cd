"""The derivatives of the softmax and of its cross-entropy, step by step."""

from functools import cache

import sympy as sp

from lossproof.document import Chain, Step
from lossproof.softmax.checking import checked
from lossproof.softmax.indexed import GIVEN_SUMS, contract, differentiate, in_probabilities
from lossproof.softmax.notation import (
    S,
    definition,
    ell,
    j,
    k,
    mu,
    p,
    slope,
    total,
    u,
    v,
    y,
)


def result(chain: Chain) -> sp.Expr:
    return chain.steps[-1].result if chain.steps else chain.start


@cache
def sum_of_probabilities() -> Chain:
    defined = total(definition(p[k]))
    return checked(
        total(p[k]), Step("definition of p", defined), Step("definition of S", contract(defined))
    )


def known_sums() -> dict[sp.Expr, sp.Expr]:
    return {**GIVEN_SUMS, p[k]: result(sum_of_probabilities()), p[k] * v[k]: mu}


@cache
def denominator_slope() -> Chain:
    by_term = differentiate(definition(S), j)
    return checked(
        slope(S, j), Step("sum rule", by_term), Step("contract the delta", contract(by_term))
    )


@cache
def softmax_slope() -> Chain:
    quotient = differentiate(definition(p[k]), j)
    folded = in_probabilities(quotient)
    return checked(
        slope(p[k], j),
        Step("quotient rule", quotient),
        Step("definition of p", folded),
        Step("factor", sp.collect(folded, p[k])),
    )


@cache
def log_sum_exp() -> Chain:
    """The loss in the scores."""
    split = definition(ell).replace(sp.log, lambda x: sp.expand_log(sp.log(definition(x))))
    return checked(
        ell, Step("logarithm of a quotient", split), Step("y adds up to 1", contract(split))
    )


@cache
def gradient() -> Chain:
    chained = definition(ell).replace(
        lambda e: isinstance(e, sp.Sum), lambda e: total(e.function.diff(p[k]) * slope(p[k], j))
    )
    known = chained.xreplace({slope(p[k], j): result(softmax_slope())})
    return checked(
        slope(ell, j),
        Step("chain rule", chained),
        Step("derivative of the softmax", known),
        Step("contract the delta", contract(known, {})),
        Step("y adds up to 1", contract(known)),
    )


def prediction() -> sp.Expr:
    """The y[j] at which the gradient vanishes."""
    (label,) = sp.solve(result(gradient()), y[j])
    return label


@cache
def hessian() -> Chain:
    first = result(gradient())
    return checked(
        sp.Derivative(slope(ell, j), *slope(ell, k).variables),
        Step("the gradient", slope(first, k)),
        Step("derivative of the softmax", in_probabilities(differentiate(first, k))),
    )


@cache
def hessian_product() -> Chain:
    """Entry j of the Hessian times a direction v."""
    product = total(result(hessian()) * v[k])
    return checked(
        product,
        Step("contract the delta", contract(product)),
        Step("definition of μ", sp.collect(contract(product, known_sums()), p[j])),
    )


@cache
def third_derivative() -> sp.Expr:
    """The Hessian's slope in z[u], which the error bound needs."""
    second = result(hessian())
    step = Step("chain rule", in_probabilities(differentiate(second, u)))
    return result(checked(slope(second, u), step))
