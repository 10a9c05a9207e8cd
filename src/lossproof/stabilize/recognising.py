"""Intervals among the terms of a loss, however their probabilities are spelled."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import sympy as sp

from lossproof.formula.functions import Phi, sigmoid

Scores = tuple[sp.Symbol, ...]  # to differentiate in, one after another
Family = Literal["normal", "logistic", "extreme", "accrued", "event"]

# Each as a + b (F(c x) - 1/2), with F the normal distribution function.
_NORMAL = {Phi: (sp.S.Half, 1, 1), sp.erf: (0, 2, sp.sqrt(2)), sp.erfc: (1, -2, sp.sqrt(2))}


class Interval(NamedTuple):
    """weight * log(F(high) - F(low)). In a tail `high` is None.

    The extreme value distribution, 1 - exp(-exp(x)), has its ends the other way round.
    "accrued" is weight * (exp(low) - exp(high)), the hazard since a delayed entry, and "event" is
    that less weight * low.
    """

    weight: sp.Expr
    family: Family
    low: sp.Expr
    high: sp.Expr | None


def probability(total: sp.Expr, weight: sp.Expr, scores: Scores) -> tuple[Interval, sp.Expr] | None:
    """If `total` is c times the probability of an interval: that interval, and log c."""
    return _symmetric(total, weight, scores) or _of_hazards(total, weight, scores)


def of_ratios(width: sp.Expr) -> sp.Expr:
    """log(b) - log(a) as log(1 + (b - a)/a), which keeps its digits. The width is positive."""
    sign, factors = width.as_coeff_mul()
    for factor in factors:
        logs = {k: f.args[0] for f, k in factor.as_coefficients_dict().items() if f.func is sp.log}
        if len(factor.args) == 2 and logs.keys() == {1, -1}:
            a, b = (logs[-1], logs[1])[:: sp.sign(sign)]
            return width / factor * sp.sign(sign) * sp.log(1 + (b - a) / a)
    return width


def is_plain(expr: sp.Expr, scores: Scores) -> bool:
    """Whether the scores are in no function but exp, as in a normal density's logarithm."""
    return all(f.func is sp.exp or not f.has(*scores) for f in expr.atoms(sp.Function))


def terms_of(expr: sp.Expr, scores: Scores) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each with a weight that is free of the scores. Logarithms of products are taken apart."""
    for term in sp.Add.make_args(expr):
        weight, product = term.as_independent(*scores, as_Add=False)
        part = sp.expand_log(product, deep=False, force=True) if product.func is sp.log else product
        is_whole = part == product and not part.is_Add
        inner = [(sp.S.One, part)] if is_whole else terms_of(part, scores)
        yield from ((weight * more, x) for more, x in inner)


def _of_hazards(total: sp.Expr, weight: sp.Expr, scores: Scores) -> tuple[Interval, sp.Expr] | None:
    """If `total` is exp(-A) - exp(-B), as of a Weibull's or a Gumbel's: its interval, and 0."""
    terms = {k: f for f, k in total.as_coefficients_dict().items()}
    if len(total.args) != 2 or terms.keys() != {1, -1}:
        return None
    lower, upper = (_hazard(terms[k], scores) for k in (1, -1))
    if lower is None or not upper:
        return None
    ends = (sp.factor(logarithm(x)) for x in (upper, lower) if x != 0)
    return Interval(weight, "extreme", next(ends), next(ends, None)), sp.S.Zero


def logarithm(x: sp.Expr) -> sp.Expr:
    """Taken apart, but for the ratio in a factor such as log(b/a)."""
    logs, others = sp.sift(sp.Mul.make_args(x), lambda f: f.func is sp.log, binary=True)
    return sp.Add(sp.expand_log(sp.log(sp.Mul(*others)), force=True), *map(sp.log, logs))


def _hazard(survival: sp.Expr, scores: Scores) -> sp.Expr | None:
    """Minus its logarithm, if that is 0 or has the scores in an exponent."""
    if survival == 1:
        return sp.S.Zero
    base, exponent = survival.as_base_exp()
    hazard = -exponent if base is sp.E else exponent * sp.log(1 / base)
    exponents = sp.Tuple(*(factor.as_base_exp()[1] for factor in sp.Mul.make_args(hazard)))
    is_one = hazard.as_coeff_Mul()[0] > 0 and exponents.has(*scores) and not base.has(*scores)
    return hazard if is_one else None


def since_entry(upper: sp.Expr, lower: sp.Expr, scores: Scores) -> Interval | None:
    """If they add up to c (f(t) - f(a)), for a power f whose exponent holds a score."""
    (c, f), (opposite, g) = upper.as_coeff_Mul(), lower.as_coeff_Mul()
    are_powers = all(x.func in (sp.exp, sp.Pow) for term in (f, g) for x in sp.Mul.make_args(term))
    if c < 0 or c != -opposite or not are_powers:
        return None
    ends = [sp.factor(logarithm(x)) for x in (f, g)]
    width = sp.factor(ends[0] - ends[1])
    return Interval(c, "accrued", *ends) if of_ratios(width) != width else None


def _symmetric(total: sp.Expr, weight: sp.Expr, scores: Scores) -> tuple[Interval, sp.Expr] | None:
    """If `total` or its inverse is c times a probability: its interval, and log c."""
    for power in (1, -1):
        constant, varying = (total**power).as_independent(*scores, as_Add=True)
        parts = [_distribution(term) for term in sp.Add.make_args(varying)]
        if len(parts) > 2 or None in parts:
            continue
        kinds, offsets, sizes, points = zip(*parts, strict=True)  # type: ignore[misc]
        size, ends = abs(sizes[0]), [x * sp.sign(b) for b, x in zip(sizes, points, strict=True)]
        is_whole = sp.Add(constant, *offsets) == (0 if ends[1:] else size / 2)
        if is_whole and len({*kinds}) == 1 and abs(sizes[-1]) == size:
            return Interval(weight * power, kinds[0], -ends[0], (*ends, None)[1]), sp.log(size)
    return None


def _distribution(term: sp.Expr) -> tuple[Family, sp.Expr, sp.Expr, sp.Expr] | None:
    """If `term` is a + b (F(x) - 1/2) for numbers a and b: the family of F, a, b and x."""
    factor, call = term.as_coeff_Mul()
    if call.func in _NORMAL:
        a, b, c = _NORMAL[call.func]
        return "normal", factor * a, factor * b, c * call.args[0]
    if call.func is sigmoid:
        return "logistic", factor / 2, factor, call.args[0]
    if call.func is sp.tanh:
        return "logistic", sp.S.Zero, 2 * factor, 2 * call.args[0]
    if len(powers := _outer_exponentials(term)) != 1:
        return None
    t = sp.Dummy()
    plain = term.xreplace(dict.fromkeys(powers, t))
    if plain.free_symbols == {t} and (b := sp.cancel(plain.diff(t) * (1 + t) ** 2)).is_Rational:
        (power,) = powers
        place = power.exp if power.func is sp.exp else sp.factor(logarithm(power))
        return "logistic", plain.xreplace({t: 1}), b, place
    return None


def _outer_exponentials(expr: sp.Expr) -> set[sp.Expr]:
    """Also powers such as (t/s)^k, which is how a log-logistic is printed."""
    is_one = not any(x.as_base_exp()[1].is_number for x in sp.Mul.make_args(expr))
    return {expr} if is_one else set().union(*map(_outer_exponentials, expr.args))
