"""Other forms of an expression in which its sign may be plain."""

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from lossproof.algebra import normal, ranges, sampling, symbolic
from lossproof.algebra.box import NEGATIVE, NONZERO, ZERO, Box, Undecided, cut, exact, is_finite
from lossproof.formula import functions, relations
from lossproof.formula.domain import REALS, Domain
from lossproof.prove.composition import in_gap
from lossproof.prove.search import samples
from lossproof.prove.search.roots import coefficients, landmarks, real_roots

MAX_DEGREE = 8  # of a regrouping
MAX_DIVISORS = 3  # tried for one sum, the likeliest first
_SHORT = 10**9  # above and below the line, of a number that a printed proof may show
_DIGITS = (1, 3, 8, 24)  # of a bracket round a turning point: the fewest that serve read best
_FINEST = Fraction(1, 4096)  # cell: one that is still undecided is beside a root
_FURTHEST = 256  # start of a tail: one that is still undecided there will stay so
_DIVIDING = 3  # parts that a divisor counts for, so that a tie goes to not dividing
_REPLACED = 2  # symbols tried in turn, which is both sides of a < b
TAIL = 4  # where a tail starts, at the least
_INTEGRALS = functions.heads(lambda row: row.is_integral)
_EXPONENTIAL = {*functions.heads(lambda row: row.definition)} - {*_INTEGRALS, functions.phi}


def signed_factors(expr: sp.Expr, box: Box) -> list[sp.Expr]:
    """Factors of `expr`, each turned so that it looks positive, after a number unless that is 1."""
    (number, _), *powers = normal.factors(expr, box)
    parts = []
    for base, n in powers:
        if samples.seen(base, box) - ZERO == NEGATIVE:
            base, number = -base, number * (-1) ** abs(n)
        parts.append(base**n)
    return parts if number == 1 and parts else [number, *parts]


def gains_by_unfolding(expr: sp.Expr) -> bool:
    """Phi and phi are closed under differentiation, so they stay folded unless in mixed company."""
    normal = expr.atoms(functions.Phi, functions.phi)
    mixed = expr.has(sp.erf, sp.erfc) or any(e.args[0].has(sp.Pow) for e in expr.atoms(sp.exp))
    mixed = mixed or (len(normal) > 1 and not expr.has(functions.Phi))
    return expr.has(*_EXPONENTIAL, sp.erfc) or (bool(normal) and mixed)


def slope(expr: sp.Expr, x: sp.Symbol, box: Box) -> sp.Expr:
    return normal.factor(symbolic.derivative(expr, x), box)


def main_symbol(box: Box) -> sp.Symbol:
    """z, or the symbol that was last brought in to stand for it."""
    return box.score if box.score in box else list(box)[-1]


def _parts(expr: sp.Expr) -> list[sp.Expr]:
    return list(dict.fromkeys(sp.preorder_traversal(expr)))


def renamings(expr: sp.Expr, box: Box) -> Iterator[tuple[sp.Symbol, sp.Expr, sp.Expr]]:
    """A new symbol, its meaning such as z - y, and `expr` with fewer symbols by its use."""
    if len(box) < 2:
        return
    for x, u, gap in gaps(expr, box):
        with contextlib.suppress(Undecided):
            yield u, gap, in_gap(expr, x, u, gap, box)[0]
    u = box.fresh("u", "v", "s")
    inner = [p.args[0] for p in _parts(expr) if p.is_Function or (p.is_Pow and p.base.is_Add)]
    x = main_symbol(box)
    for line in dict.fromkeys(e for e in inner if len(e.free_symbols) > 1 and e.has(x)):
        a = symbolic.derivative(line, x)
        if a == 0 or a.has(x) or any(symbolic.open_conditions(line, box)):
            continue
        if a.could_extract_minus_sign():
            line, a = -line, -a
        wider = box.where(u, ranges.span(line, box))
        b = symbolic.substitute(line, {x: sp.S.Zero}, box)
        renamed = _tidy_arguments(symbolic.substitute(expr, {x: (u - b) / a}, wider), wider)
        if len(_entangled(renamed, u)) < len(_entangled(expr, x)):
            yield u, line, renamed


def gaps(expr: sp.Expr, box: Box) -> Iterator[tuple[sp.Symbol, sp.Symbol, sp.Expr]]:
    """A symbol to replace, and a new one for the gap of its relation: b, u and b - a, if a < b."""
    if not box.relations:
        return
    u, box = box.fresh("u", "v", "s"), box.of(expr)
    counts = Counter(s for tie in box.relations for s in sp.ordered(tie.free_symbols))
    # What else is known of the replaced symbol is lost, so take one of which little is.
    for x in sorted(counts, key=lambda s: (counts[s], box[s] != REALS, s == box.label))[:_REPLACED]:
        yield x, u, relations.gap(next(tie for tie in box.relations if tie.has(x)))


def _tidy_arguments(expr: sp.Expr, box: Box) -> sp.Expr:
    if not expr.has(sp.Function):
        return normal.factor(expr, box)
    args = [_tidy_arguments(arg, box) for arg in expr.args]
    if expr.is_Function and (line := normal.factor(args[0], box)).as_coeff_Mul()[1].is_Symbol:
        return expr.func(line)
    return expr.func(*args)


def _entangled(expr: sp.Expr, x: sp.Symbol) -> set[sp.Symbol]:
    """The symbols that share a function or a power with `x`."""
    inner = (p for p in _parts(expr) if (p.is_Function or p.is_Pow) and p.has(x))
    return set().union(*(p.free_symbols for p in inner))


def regroupings(expr: sp.Expr, box: Box, by_score: bool) -> Iterator[list[sp.Expr]]:
    """`expr` as sums: by powers of the distance of one part from its bounds, or with a square.

    The part depends on the main symbol if `by_score`, and does not otherwise.
    """
    factors = (f for term in expr.args for f in sp.Mul.make_args(term))
    bases = {f.base if f.is_Pow and f.exp.is_Integer else f for f in factors if not f.is_number}
    bases = {base for base in bases if base.has(main_symbol(box)) == by_score}
    for part in sorted(bases, key=lambda b: (symbolic.size(b), sp.default_sort_key(b))):
        by_power = coefficients(expr, part)
        if not 0 < max(by_power) <= MAX_DEGREE:
            continue
        values = ranges.span(part, box)
        low, high = (exact(end) if is_short(end) else None for end in (values.low, values.high))
        if low is not None and high is not None and low != high:
            yield _in_distances(by_power, (part - low, high - part), (high, low), high - low)
        for end, side in ((low, 1), (high, -1)):
            if end is not None:
                yield _in_distances(by_power, (side * (part - end), sp.S.One), (side, end), None)
        if max(by_power) == 2 and 1 in by_power:
            c, b, a = (by_power.get(n, sp.S.Zero) for n in range(3))
            with contextlib.suppress(Undecided):
                yield [(2 * a * part + b) ** 2 / (4 * a), normal.factor(c - b**2 / (4 * a), box)]


def is_short(end: Fraction | float) -> bool:
    return is_finite(end) and max(map(abs, end.as_integer_ratio())) < _SHORT


def _in_distances(
    by_power: dict[int, sp.Expr],
    distances: tuple[sp.Expr, sp.Expr],
    weights: tuple[sp.Expr, sp.Expr],
    width: sp.Expr | None,
) -> list[sp.Expr]:
    """The polynomial in u and v, where the part is (a u + b v) / width and u + v is width.

    Without a width, v is 1 and the part is a u + b.
    """
    (u, v), (a, b), degree = distances, weights, max(by_power)
    parts = []
    for k in range(degree + 1):
        total = []
        for n, c in by_power.items():
            spare = degree - n if width else 0
            ways = (
                math.comb(n, j) * math.comb(spare, k - j) * a**j * b ** (n - j)
                for j in range(min(n, k) + 1)
            )
            share = sum(ways) / (width**degree if width else sp.S.One)
            total += [share * term for term in sp.Add.make_args(c)]
        parts.append(sp.Add(*total) * u**k * v ** (degree - k))
    return [part for part in parts if part != 0]


def root_terms(expr: sp.Expr) -> list[sp.Expr]:
    """The terms of `expr` that hold one square root, added up, and the others."""
    factors = (f for term in expr.args for f in sp.Mul.make_args(term))
    found = [f for f in factors if f.is_Pow and f.exp == sp.S.Half and not f.is_number]
    by_power = coefficients(expr, max(found, key=symbolic.size)) if found else {}
    return [expr - by_power[0], by_power[0]] if 0 in by_power else []


def weights(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """The leading coefficient of each log, atan or error function in a sum."""
    integrals = (part for part in _parts(expr) if isinstance(part, _INTEGRALS) and part.has(x))
    found = (coefficients(expr, part) for part in integrals)
    return [by_power[max(by_power)] for by_power in found if max(by_power)]


@functools.lru_cache(maxsize=1024)
def quotients(expr: sp.Expr, x: sp.Symbol, box: Box) -> list[tuple[sp.Expr, sp.Expr]]:
    """Divisors of a sum, each with its quotient, by how simple that one's derivative in `x` is."""
    divisors = [sp.S.One, *weights(expr, x)]
    for term in expr.args:
        growing = (
            f for f in sp.Mul.make_args(term) if isinstance(f, sp.exp | sp.Pow | functions.phi)
        )
        divisors.append(sp.Mul(*(f for f in growing if f.has(x) and not _is_whole_power(f))))
    ranked = []
    for divisor in list(dict.fromkeys(divisors))[: 2 * MAX_DIVISORS]:
        seen = samples.seen(divisor, box)
        if len(seen) == 1 and 0 not in seen and (divisor == 1 or divisor.has(x)):
            with contextlib.suppress(Undecided):
                quotient = _quotient(expr, min(seen) * divisor, x, box)
                change = slope(quotient, x, box)
                ranked.append((_difficulty(change, x, box, divisor), min(seen) * divisor, quotient))
    ranked.sort(key=lambda entry: entry[0])
    return [(divisor, quotient) for _, divisor, quotient in ranked[:MAX_DIVISORS]]


def _is_whole_power(expr: sp.Expr) -> bool:
    return bool(expr.is_Pow and expr.exp.is_Integer and not isinstance(expr.base, functions.phi))


def _quotient(expr: sp.Expr, divisor: sp.Expr, x: sp.Symbol, box: Box) -> sp.Expr:
    if not divisor.is_Add:
        return sp.Add(*(term / divisor for term in expr.args))
    groups: dict[sp.Expr, sp.Expr] = {}
    for term in expr.args:
        integrals = sp.Mul(*(f for f in sp.Mul.make_args(term) if f.has(*_INTEGRALS) and f.has(x)))
        groups[integrals] = groups.get(integrals, 0) + term / integrals
    return sp.Add(*(key * normal.factor(c / divisor, box) for key, c in groups.items()))


def _difficulty(expr: sp.Expr, x: sp.Symbol, box: Box, divisor: sp.Expr) -> tuple[int, int]:
    hard = [f for f in sp.Mul.make_args(expr) if ranges.signs(f, box) >= NONZERO]
    integrals = {p for f in hard for p in f.atoms(*_INTEGRALS) if p.has(x)}
    penalty = 2 if samples.seen(expr, box) >= NONZERO else 1
    return len(integrals), penalty * sum(map(symbolic.size, hard)) + _DIVIDING * (divisor != 1)


def between_turns(expr: sp.Expr, slope: sp.Expr, x: sp.Symbol, box: Box) -> list[Domain]:
    """The domain of `x`, cut where `slope` changes sign: at a point, or round a short interval
    on which interval arithmetic gives `expr` one sign."""
    domain = box[x]
    turning = sp.Mul(*(f for f in sp.Mul.make_args(slope) if samples.seen(f, box) >= NONZERO))
    if turning.free_symbols != {x}:
        raise Undecided
    points = {*sampling.values_in(domain), *_either_side(turning, x, box)}
    for digits in _DIGITS:
        found = samples.crossings(turning, x, (p for p in points if p in domain), digits)
        brackets = [Domain(low, high, True, True) for low, high in found if low < high]
        if all(len(ranges.signs(expr, box.where(x, bracket))) == 1 for bracket in brackets):
            parts = cut(domain, (end for pair in found for end in pair))
            outside = [p for p in parts if not any(b.intersect(p) for b in brackets)]
            return sorted(outside + brackets, key=lambda part: (part.low, part.high))
    raise Undecided


def _either_side(expr: sp.Expr, x: sp.Symbol, box: Box) -> Iterator[Fraction]:
    """Points that part roots which lie close together, where those can be found."""
    marks = list(landmarks(expr, x, box))
    for part in sp.Mul.make_args(expr):
        marks += [Fraction(ranges.ends(root)[0]) for root in real_roots(part, x) or ()]
    marks.sort()
    yield from (
        samples.simplest((2 * a + b) / 3, (a + 2 * b) / 3)
        for a, b in itertools.pairwise(marks)
        if a < b
    )
    yield from (Fraction(round(m) + side) for m in marks for side in (-1, 1))


def shares(expr: sp.Expr, box: Box) -> list[sp.Expr]:
    """A sum whose terms with a bound hand part of their margin to each term without one."""
    side = -1 if -1 in samples.seen(expr, box) else 1
    loose = [t for t in sp.Add.make_args(expr) if not is_finite(ranges.span(side * t, box).low)]
    rest = expr - sp.Add(*loose)
    margin = ranges.span(side * rest, box).low
    if not loose or not 0 < margin < math.inf:
        raise Undecided
    share = side * exact(samples.simplest(Fraction(margin) / 4, Fraction(margin) / 2)) / len(loose)
    return [rest - share * len(loose), *(term + share for term in loose)]


def is_tail(domain: Domain) -> bool:
    return (domain.high == math.inf and domain.low >= TAIL) or (
        domain.low == -math.inf and domain.high <= -TAIL
    )


def halves(domain: Domain) -> list[Domain]:
    low, high = domain.low, domain.high
    if is_finite(low) and is_finite(high):
        middle = (low + high) / 2
    elif low < 0 < high:
        middle = Fraction(0)
    else:
        middle = Fraction(max(TAIL, 4 * low) if is_finite(low) else min(-TAIL, 4 * high))
    too_fine = is_finite(low) and is_finite(high) and high < low + _FINEST
    if too_fine or (is_tail(domain) and not -_FURTHEST <= middle <= _FURTHEST):
        raise Undecided
    return [
        Domain(low, middle, domain.low_closed, True),
        Domain(middle, high, False, domain.high_closed),
    ]
