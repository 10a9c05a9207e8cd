"""What the rules that build one convex function from others ask for."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import sympy as sp

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import NEGATIVE, NONNEGATIVE, POSITIVE, Box, Undecided, exact
from lossproof.formula import functions
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.pieces import KINKS, substitute
from lossproof.formula.vectors import OverClasses, logsumexp, softmax, total
from lossproof.prove import classes, lines
from lossproof.prove.evidence import Proof, Reason

Operands = tuple[sp.Expr, ...]


def _maximum(expr: sp.Expr, box: Box) -> Operands:
    if isinstance(expr, sp.Abs):
        return expr.args[0], -expr.args[0]
    return expr.args if isinstance(expr, sp.Max) else ()


def _outer(expr: sp.Expr, box: Box) -> Operands:
    if expr.is_Pow and _is_constant(expr.exp, box):
        rises = ranges.span(expr.base, box).low >= 0 and ranges.span(expr.exp, box).low >= 1
        return (expr.base,) if rises else ()
    return expr.args if isinstance(expr, sp.exp | functions.softplus) else ()


def _branches(expr: sp.Expr, box: Box) -> Operands:
    if not isinstance(expr, sp.Piecewise):
        return ()
    sides = (side for _, test in expr.args for r in test.atoms(sp.Rel) for side in r.args)
    values = (value for x, _ in expr.args for value in _branches(x, box) or (x,))
    return tuple(values) if all(_is_constant(side, box) for side in sides) else ()


def _window(expr: sp.Expr, box: Box) -> Operands:
    free = (z for z in box.scores if box[z] == REALS and expr.has(z))
    if isinstance(-expr, sp.log) and not expr.has(OverClasses) and (z := next(free, None)):
        return (-sp.log(_integrand((-expr).args[0], z, box)),)
    return ()


def _softmax(expr: sp.Expr, box: Box) -> Operands:
    if isinstance(-expr, sp.log) and isinstance(share := (-expr).args[0], softmax):
        return logsumexp(share.args[0]), -share.args[0]
    return ()


def _logarithm(expr: sp.Expr, box: Box) -> Operands:
    sign, log = expr.as_coeff_Mul()
    if not (isinstance(log, sp.log) and (log.args[0].is_Mul or log.args[0].is_Pow)):
        return ()
    powers = _powers(log.args[0])
    if any(ranges.signs(base, box) != POSITIVE for base, _ in powers):
        return ()
    return (sp.Add(*(sign * n * sp.log(base) for base, n in powers)),)


def _powers(product: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    return [factor.as_base_exp() for factor in sp.Mul.make_args(product)]


def _log_sum(expr: sp.Expr, box: Box) -> Operands:
    """The logarithm of each term. One that has none, being 0 for all scores, adds nothing."""
    if not (isinstance(expr, sp.log) and isinstance(expr.args[0], sp.Add | total)):
        return expr.args if isinstance(expr, logsumexp) else ()
    terms = [_powers(term) for term in _weighed(expr.args[0], box)]
    for base, n in itertools.chain(*terms):
        if not ranges.signs(base, box) <= (NONNEGATIVE if n.is_positive else POSITIVE):
            return ()
    return tuple(sp.Add(*(n * sp.log(base) for base, n in powers)) for powers in terms)


def _norm(expr: sp.Expr, box: Box) -> Operands:
    """The sizes |g| in (c + the sum of c |g|^p)^q, with p >= 1 and p q >= 1."""
    if not (expr.is_Pow and isinstance(expr.base, sp.Add | total) and _is_constant(expr.exp, box)):
        return ()
    powers = [term.as_base_exp() for term in _weighed(expr.base, box)]
    if len({p for _, p in powers}) != 1 or not _is_constant(p := powers[0][1], box):
        return ()
    if ranges.span(p, box).low < 1 or ranges.span(p * expr.exp, box).low < 1:
        return ()
    if not p.is_even and any(ranges.span(base, box).low < 0 for base, _ in powers):
        return ()
    return tuple(
        g if ranges.span(g, box).low >= 0 else sp.Abs(g, evaluate=False) for g, _ in powers
    )


def _beta(expr: sp.Expr, box: Box) -> Operands:
    """The rest of a sum that holds lgamma(a) + lgamma(b) + ... - lgamma(a + b + ...).

    That is the log of an integral of exponentials of a, b, ..., so convex by Hölder's inequality.
    A term whose argument is constant may be missing.
    """
    weights: dict[sp.Expr, sp.Expr] = defaultdict(int)
    for term in sp.Add.make_args(expr):
        weight, call = term.as_independent(*box.scores, as_Add=False)
        if isinstance(call, functions.lgamma) and lines.is_affine(call.args[0], box):
            weights[call.args[0]] += weight
    for whole, weight in weights.items():
        shares = [x for x, other in weights.items() if other == -weight]
        if shares and ranges.signs(-weight, box) <= NONNEGATIVE:
            missing = normal.factor(whole - sp.Add(*shares), box)
            are_positive = all(ranges.signs(x, box) == POSITIVE for x in shares)
            if are_positive and _is_constant(missing, box) and ranges.span(missing, box).low >= 0:
                logs = (-weight * functions.lgamma(x) for x in shares)
                return (expr - weight * functions.lgamma(whole) - sp.Add(*logs),)
    return ()


def _weighed(expr: sp.Expr, box: Box) -> Iterator[sp.Expr]:
    """The terms of a sum that hold a score, without their weights, which may not be negative."""
    weight, rest = expr.as_independent(*box.scores, as_Add=False)
    if not ranges.signs(weight, box) <= NONNEGATIVE:
        raise Undecided
    if isinstance(rest, sp.Add | total):
        yield from (term for arg in rest.args for term in _weighed(arg, box))
    elif rest != 1:
        yield rest


# Each gives the parts whose convexity makes an expression convex. Where the rule does not apply,
# it gives none or raises `Undecided`.
RULES: dict[Reason, Callable[[sp.Expr, Box], Operands]] = {
    Reason.MAXIMUM: _maximum,
    Reason.OUTER: _outer,
    Reason.BRANCHES: _branches,
    Reason.WINDOW: _window,
    Reason.SOFTMAX: _softmax,
    Reason.LOGARITHM: _logarithm,
    Reason.LOG_SUM: _log_sum,
    Reason.NORM: _norm,
    Reason.BETA: _beta,
    Reason.TOTAL: classes.summands,
    Reason.LABELLED: classes.of_labelled_class,
}
_LOSE_STRICTNESS = {Reason.LOG_SUM, Reason.NORM, Reason.LABELLED}  # each may ignore a part


def is_strict(reason: Reason, parts: Iterable[Proof]) -> bool:
    """Whether one of the `RULES` gives a strictly convex function of these."""
    return reason not in _LOSE_STRICTNESS and all(part.strict for part in parts)


def through(expr: sp.Expr, inner: sp.Expr, w: sp.Symbol, box: Box) -> tuple[sp.Expr, Box]:
    """`expr` as a function of `w` alone, which stands for `inner`. Then w's box.

    For a softmax p of affine scores, `w` stands for log((1 - p)/p), which is a log-sum-exp.
    """
    if (w in box and not (w == inner and w in box.scores)) or not inner.has(*box.scores):
        raise Undecided
    values = ranges.span(inner, box)
    if isinstance(inner, softmax) and lines.is_affine(inner.args[0], box):
        outer, values = substitute(expr, {inner: functions.sigmoid(-w)}), REALS
    elif isinstance(inner, softmax):
        raise Undecided
    elif lines.is_affine(inner, box) and w != inner:
        outer = lines.in_line(expr, inner, w, box)
    else:
        outer = substitute(expr, {inner: w})
    if outer.has(OverClasses, *(s for s in box.scores if s != w)):
        raise Undecided
    others = {s: domain for s, domain in box.items() if s not in box.scores}
    return outer, Box({w: values} | others, w, box.label, box.relations)


def _integrand(difference: sp.Expr, z: sp.Symbol, box: Box) -> sp.Expr:
    """g, where `difference` is G(z + h) - G(z): the integral of g over a window.

    By Prekopa's theorem, that is log-concave if g is, and h is affine in the other scores.
    """
    if not difference.is_Add or len(difference.args) != 2 or difference.has(*KINKS):
        raise Undecided
    upper, lower = difference.args[0], -difference.args[1]
    if any(symbolic.open_conditions(difference, box)):
        raise Undecided
    for a, b in itertools.product(_lines(upper, z), _lines(lower, z)):
        width = normal.factor((a - b) / symbolic.derivative(b, z), box)
        signs = ranges.signs(width, box)
        if (
            signs in (POSITIVE, NEGATIVE)
            and _is_constant(width, box.in_score(z))
            and lines.is_affine(width, box)
            and normal.same(lower.xreplace({z: z + width}), upper, box)
        ):
            return min(signs) * symbolic.derivative(lower, z)
    raise Undecided


def _lines(expr: sp.Expr, z: sp.Symbol) -> list[sp.Expr]:
    """The largest parts of `expr` that are linear in z."""
    if expr.has(z) and not (slope := symbolic.derivative(expr, z)).has(z):
        return [expr] if slope != 0 else []
    return [line for arg in expr.args for line in _lines(arg, z)][:2]


def _is_constant(expr: sp.Expr, box: Box) -> bool:
    return not expr.has(*box.scores) and not any(symbolic.open_conditions(expr, box))


def restrict(expr: sp.Expr, x: sp.Symbol, domain: Domain, box: Box) -> sp.Expr | None:
    """`expr` with a label or parameter `x` in `domain`, or None if it then has no value at all."""
    if not classes.can_split(expr, x, box):
        raise Undecided
    box = box.where(x, domain)
    if domain.values:
        try:
            return symbolic.substitute(expr, {x: exact(domain.low)}, box)
        except symbolic.Undefined:
            return None
    return None if _is_void(expr, box) else expr


def in_gap(
    expr: sp.Expr, x: sp.Symbol, u: sp.Symbol, gap: sp.Expr, box: Box
) -> tuple[sp.Expr, Box]:
    """`expr` with the new symbol `u`, which stands for `gap`, in place of `x`. Then u's box."""
    slope = gap.coeff(x)
    if expr.has(OverClasses) and gap.has(box.label):  # it would differ from class to class
        raise Undecided
    if u in box or gap.has(*box.scores) or not (slope.is_Rational and slope):
        raise Undecided
    if (solved := x + (u - gap) / slope).has(x) or any(symbolic.open_conditions(gap, box)):
        raise Undecided
    wider = box.where(u, ranges.span(gap, box))
    return symbolic.substitute(expr, {x: solved}, wider), wider


def interior(expr: sp.Expr, box: Box) -> Box:
    """`box` without the scores' ends, to which a continuous `expr` carries its convexity."""
    inside = box
    for z in box.scores:
        inside = inside.where(z, Domain(box[z].low, box[z].high))
    tests = (test for cases in expr.atoms(sp.Piecewise) for _, test in cases.args)
    exponents = (p.exp for p in expr.atoms(sp.Pow) if 0 in ranges.signs(p.base, box))  # as in 0^0
    if inside != box and any(part.has(*box.scores) for part in (*tests, *exponents)):
        raise Undecided
    return inside


def _is_void(expr: sp.Basic, box: Box) -> bool:
    if isinstance(expr, sp.Piecewise):
        return False
    is_root = expr.is_Pow and expr.exp.is_Rational and not expr.exp.is_Integer
    needs_positive = is_root or isinstance(expr, functions.OF_POSITIVES)
    if needs_positive and ranges.signs(expr.args[0], box) == NEGATIVE:
        return True
    return any(_is_void(arg, box) for arg in expr.args)
