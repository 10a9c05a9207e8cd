"""Checks that an expression has a sign, rule by rule."""

import functools

import sympy as sp

from lossproof.algebra import ranges, symbolic
from lossproof.algebra.box import (
    NONNEGATIVE,
    NONZERO,
    SHARES,
    ZERO,
    Box,
    Signs,
    cut,
    exact,
    is_finite,
    plus,
    raised,
    times,
)
from lossproof.formula.functions import FUNCTIONS, POLYGAMMAS, WITH_A_ROOT
from lossproof.formula.pieces import KINKS
from lossproof.formula.vectors import OverClasses
from lossproof.prove.checker.basics import (
    Rejected,
    finite_limit,
    inner_point,
    require,
    require_cover,
    require_equal,
    slope,
)
from lossproof.prove.evidence import Rule, Sign


def check_sign(proof: Sign, expr: sp.Expr, box: Box) -> Signs:
    """The signs that `proof` shows for `expr`, which the caller knows to be smooth on `box`."""
    signs = _shown(proof, box.of(proof.expr))
    require_equal(proof.expr, expr, box)
    return signs


def require_sign(proof: Sign | None, expr: sp.Expr, signs: Signs, box: Box) -> None:
    shown = check_sign(require(proof, "a proof is missing"), expr, box)
    require(shown <= signs, "an expression lacks the sign that it needs")


@functools.lru_cache(maxsize=4096)
def _shown(proof: Sign, box: Box) -> Signs:
    require(proof.expr.free_symbols <= box.keys(), "a symbol has no domain")
    require(not proof.expr.has(OverClasses), "a sign is of one class's entry only")
    needs = list(symbolic.open_conditions(proof.expr, box))
    require(len(needs) == len(proof.guards), "an expression is not shown to be smooth")
    for guard, (part, signs) in zip(proof.guards, needs, strict=True):
        require_sign(guard, part, signs, box)
    require(proof.rule is Rule.RANGE or not proof.expr.has(*KINKS), "a kink")
    require(_follows(proof, box) <= proof.signs, f"a sign does not follow by {proof.rule}")
    return proof.signs


def _follows(proof: Sign, box: Box) -> Signs:
    expr, x, premises = proof.expr, proof.symbol, proof.premises
    match proof.rule, premises:
        case Rule.RANGE, ():
            return ranges.signs(expr, box)
        case Rule.PRODUCT | Rule.SUM, (_, *_):
            build, combine = (sp.Mul, times) if proof.rule is Rule.PRODUCT else (sp.Add, plus)
            signs = functools.reduce(combine, (_shown(p, box.of(p.expr)) for p in premises))
            require_equal(build(*(p.expr for p in premises)), expr, box)
            return signs
        case Rule.POWER, (base,) if expr.is_Pow:
            return raised(check_sign(base, expr.base, box), expr.exp)
        case Rule.ARGUMENT, (inner,) if expr.func in WITH_A_ROOT:
            return check_sign(inner, expr.args[0] - FUNCTIONS[expr.func].root, box)
        case Rule.DOMINANT, (lead, excess):
            signs = _shown(lead, box.of(lead.expr))
            require_sign(excess, lead.expr**2 - (expr - lead.expr) ** 2, NONNEGATIVE, box)
            return signs | (excess.signs & ZERO)
        case Rule.RENAME, (inner,) if x not in box and proof.meaning is not None:
            meaning = proof.meaning
            require(meaning.free_symbols <= box.keys(), "a symbol has no domain")
            require(not any(symbolic.open_conditions(meaning, box)), "a new symbol is undefined")
            signs = _shown(inner, box.where(x, ranges.span(meaning, box)).of(inner.expr))
            require_equal(inner.expr.xreplace({x: meaning}), expr, box)
            return signs
        case Rule.BOUNDS, (inner,) if x not in box and isinstance(proof.meaning, POLYGAMMAS[1:]):
            require(proof.bound in symbolic.between_bounds(proof.meaning, x), "an unknown bound")
            bounded = expr.xreplace({proof.meaning: proof.bound})
            return check_sign(inner, bounded, box.where(x, SHARES))
        case Rule.SPLIT, _ if x in box and len(premises) == len(proof.domains):
            require_cover(proof.domains, box[x])
            for domain in proof.domains:
                require_cover(cut(box[x], ()), domain)
            cases = (expr.xreplace({x: exact(d.low)} if d.values else {}) for d in proof.domains)
            boxes = (box.where(x, d) for d in proof.domains)
            return frozenset().union(*map(check_sign, premises, cases, boxes))
        case Rule.MONOTONE, (change, anchor) if x in box and abs(proof.side) == 1:
            end = box[x].low if proof.side > 0 else box[x].high
            rate = check_sign(change, slope(expr, x), box)
            require(box.can_slide(x) and not rate >= NONZERO, "a function is not monotone")
            start = check_sign(anchor, finite_limit(expr, x, exact(end), proof.side, box), box)
            distance = frozenset({proof.side, 0} if end in box[x] else {proof.side})
            return plus(start, times(rate, distance))
        case Rule.ROOTS, () if box.keys() == {x} and expr.is_polynomial(x) and not box[x].values:
            polynomial, domain = sp.Poly(expr, x), box[x]
            require(polynomial.domain.is_QQ or polynomial.domain.is_ZZ, "not a rational polynomial")
            ends = (exact(end) if is_finite(end) else None for end in (domain.low, domain.high))
            require(not polynomial.count_roots(*ends), "a polynomial has a root")
            return frozenset({int(sp.sign(polynomial.eval(exact(inner_point(box)[x]))))})
    raise Rejected(f"the step '{proof.rule}' is malformed")
