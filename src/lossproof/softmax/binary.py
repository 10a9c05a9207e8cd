"""With two classes, softmax cross-entropy is the catalogue's logistic loss."""

from functools import cache

import sympy as sp

from lossproof.calculus.identities import WrongStep
from lossproof.document import Chain, Step
from lossproof.formula.functions import elementary
from lossproof.formula.reading import read
from lossproof.softmax.checking import is_zero, written_out
from lossproof.softmax.notation import K, S, definition, ell, p, y, z

_TWO = {K: 2}
_LOGISTIC = read("logistic")


@cache
def two_classes() -> tuple[Chain, Chain]:
    """p₁ and the loss, in the score z = z₁ − z₀ and the label y = y₁."""
    (link,) = _LOGISTIC.definitions.values()
    ratio = definition(p[1]).subs(S, definition(S).subs(_TWO).doit())
    reduced = 1 / sp.expand(1 / ratio.subs(z[1], z[0] + _LOGISTIC.score))
    terms = definition(ell).subs(_TWO).doit()
    one_class = terms.subs({y[0]: 1 - _LOGISTIC.label, y[1]: _LOGISTIC.label, p[0]: 1 - p[1]})
    return (
        _checked(
            p[1],
            Step("definition of p", ratio),
            Step("divide above and below by the numerator", reduced),
            Step("the sigmoid", link),
        ),
        _checked(
            ell,
            Step("write out the sum", terms),
            Step("y and p each add up to 1", one_class),
            Step("the logistic loss", _LOGISTIC.expr),
        ),
    )


def _checked(start: sp.Expr, *steps: Step) -> Chain:
    first, second, label = (written_out(name, _TWO) for name in (z[0], z[1], y[1]))
    for step in steps:
        gap = written_out(start - elementary(step.result), _TWO)
        if not is_zero(gap.subs({second: first + _LOGISTIC.score, label: _LOGISTIC.label})):
            raise WrongStep(f"With two classes, {start} does not equal {step.result}.")
    return Chain(start, steps)
