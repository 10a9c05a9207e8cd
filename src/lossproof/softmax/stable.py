"""Rewrites the derived formulas into forms that neither overflow nor cancel."""

from collections.abc import Callable
from functools import cache

import sympy as sp
from sympy.codegen.cfunctions import log1p

from lossproof.document import Chain, Step
from lossproof.softmax import slopes
from lossproof.softmax.checking import checked
from lossproof.softmax.indexed import ANY, at_label, cases
from lossproof.softmax.notation import M, S, T, c, definition, ell, j, k, p, q, r, t, z
from lossproof.softmax.slopes import result


def shift(expr: sp.Expr) -> sp.Expr:
    """Write p and q through the exponentials of shifted scores."""
    scale = sp.simplify(sp.exp(z[k]) / definition(t[k]))
    shifted = definition(p[k]).subs({sp.exp(z[k]): scale * t[k], S: scale * T})
    expr = expr.replace(q[ANY], lambda index: definition(q[index]))
    return expr.replace(p[ANY], lambda index: shifted.xreplace({k: index}))


def sum_of_others(expr: sp.Expr) -> sp.Expr:
    """In each factor that cancels, write p as 1 − q, if that gives the factor a known sign."""

    def rewritten(factor: sp.Expr) -> sp.Expr:
        other = sp.expand(factor.replace(p[ANY], lambda index: 1 - q[index]))
        return other if _has_sign(other) and not _has_sign(factor) else factor

    return sp.Mul(*map(rewritten, sp.Mul.make_args(sp.factor(expr))))


def near_one(expr: sp.Expr) -> sp.Expr:
    """Use log1p for a logarithm whose argument, or its reciprocal, is 1 plus a positive part."""

    def rewritten(x: sp.Expr) -> sp.Expr:
        for term in x.atoms(sp.Indexed):
            for sign in (1, -1):
                excess = sp.cancel(x.subs(T, term + r[term.indices]) ** sign - 1)
                if excess.is_positive:
                    return sign * log1p(excess)
        return sp.log(x)

    return expr.replace(sp.log, rewritten)


def in_logarithms(expr: sp.Expr) -> sp.Expr:
    """Cancel a logarithm against the exponential inside it, which may have underflowed."""
    return sp.expand_log(expr).replace(sp.log(t[ANY]), lambda index: z[index] - M)


RULES: dict[Callable[[sp.Expr], sp.Expr], str] = {
    shift: "shift the scores by M",
    sum_of_others: "1 − p is the sum of the others",
    near_one: "log1p of the excess over 1",
    in_logarithms: "cancel log and exp",
}


def _has_sign(expr: sp.Expr) -> bool:
    return bool(expr.is_positive or expr.is_negative)


def _rewrite(start: sp.Expr, *rules: Callable[[sp.Expr], sp.Expr]) -> Chain:
    steps, expr = [], start
    for rule in rules:
        if (rewritten := rule(expr)) != expr:
            steps.append(Step(RULES[rule], expr := rewritten))
    return checked(start, *steps)


@cache
def forms() -> dict[str, Chain]:
    """Each case of each kernel, from its derived formula to the form that is computed."""
    value = at_label(definition(ell))
    labelled, other = cases(at_label(result(slopes.gradient())), c, j)
    diagonal, off_diagonal = cases(result(slopes.hessian()), j, k)
    return {
        "probability": _rewrite(p[j], shift),
        "value": _rewrite(value, shift, near_one),
        "value_far": _rewrite(value, shift, in_logarithms),
        "gradient_at_label": _rewrite(labelled, sum_of_others, shift),
        "gradient_off_label": _rewrite(other, sum_of_others, shift),
        "hessian_diagonal": _rewrite(diagonal, sum_of_others),
        "hessian_off_diagonal": _rewrite(off_diagonal, sum_of_others),
        "hessian_product": slopes.hessian_product(),
    }
