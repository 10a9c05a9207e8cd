"""A sum of logarithms with large coefficients, as a few logarithms of ratios.

In a log-likelihood, terms such as y log y cancel. Gathered by their coefficients, they become
y log(y/mu) and the like, each no larger than what rounding y itself would change. What still
cancels is a ratio's first order, and that comes out exactly. These forms hold for every ratio.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction

import sympy as sp
from flint import arb, fmpq_mat

from lossproof.algebra.ratio import Ratio, fraction, prime_powers
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.stabilize import series
from lossproof.stabilize.field import ONE, ZERO, Field, number

Arrange = Callable[[Ratio], Node]
Logarithms = list[tuple[Ratio, Ratio]]  # each a coefficient, and what the logarithm is of

VERY_CLOSE = 1 / 32  # a relative gap
_NEAR = 0.5  # of (x - 1)/(x + 1), up to which x - 1 - log x is a series
_HIGHEST_POWER = 6  # of one factor of a ratio
_LONGEST_RATIO = 40  # terms
_COMPARED = 9  # ways to take first orders out, which are worked out to see which is shortest
_FEW = 3  # logarithms
_ROUNDED = 0.25  # of its weight: the size that a logarithm near 0 counts for at least
_TOLERATED = 3  # times the least size of the terms, which the plain form may have


def gathered(field: Field, logs: Logarithms, rest: Ratio | None, arrange: Arrange) -> Node:
    """The sum of the `logs` and of any `rest`, which their first orders may cancel."""
    groups = list(_groups(field, logs))
    ways = (0,) * len(groups) if rest is None else _first_orders(field, groups, rest)
    rest = rest or ZERO
    terms = []
    for (weight, x), way in zip(groups, ways, strict=True):
        rest += weight * way * (x**way - 1)  # log x = (x - 1) - deviance(x), and likewise for 1/x
    for (weight, x), way in zip(groups, ways, strict=True):
        if not way:
            terms.append(graph.product([arrange(weight), _logarithm(field, x, arrange)]))
            continue
        weight, x = weight * -way, x**way
        factor = _deviance_over_square(field, x, arrange)
        if len(share := rest / (weight * (x - 1) ** 2)) < len(rest):  # then x - 1 is rounded once
            factor, rest = graph.add(factor, arrange(share)), ZERO
        terms.append(graph.product([arrange(weight), *[arrange(x - 1)] * 2, factor]))
    return graph.total([*terms, arrange(rest)])


def _groups(field: Field, logs: Logarithms) -> Iterator[tuple[Ratio, Ratio]]:
    """In a basis of the smallest coefficients, so that y + r is split and n - y is not."""
    by_factor: dict[Ratio, Ratio] = defaultdict(lambda: ZERO)
    for weight, x in logs:
        size, factors = x.factors()
        for prime, k in prime_powers(abs(size)).items():
            by_factor[number(prime)] += weight * k
        for factor, k in factors:
            by_factor[Ratio(factor) * (-1 if field.value(factor) < 0 else 1)] += weight * k
    by_factor = {x: weight for x, weight in by_factor.items() if weight != ZERO}
    simple = dict.fromkeys(_without_constant(weight) for weight, _ in logs)
    mixed = sum(map(_has_both_signs, simple))  # past one, n - y is there, and b - y would be no use
    for a, b in itertools.combinations([*simple], 2):  # the y of y + r and r
        for x in (a - b, a + b):
            is_part = len(x.above) == 1 or len(x) < max(len(a), len(b))
            if is_part and (mixed == 1 or not _has_both_signs(x)):
                simple[x] = None
    basis = [ONE, *sorted(simple, key=lambda x: (abs(field.value(x)).mid(), -len(x)))]
    table, rank = _coordinates([*basis, *by_factor.values(), *(w for w, _ in logs)]).rref()
    for row in table.tolist()[:rank]:
        weight = basis[next(i for i, k in enumerate(row) if k)]
        ks = [*map(fraction, row[len(basis) :])]
        powers = {x: k for x, k in zip(by_factor, ks, strict=False) if k}
        unit = _common_measure(list(powers.values()))
        whole = {x: int(k / unit) for x, k in powers.items()}
        if _is_too_long(whole):
            own = [(k, x) for (_, x), k in zip(logs, ks[len(by_factor) :], strict=True) if k]
            yield from ((weight * k, x) for k, x in _in_pairs(field, own))
        elif powers:
            yield weight * unit, math.prod((x**k for x, k in whole.items()), start=ONE)


def _is_too_long(powers: dict[Ratio, int]) -> bool:
    if any(abs(k) > _HIGHEST_POWER for k in powers.values()):
        return True
    sides = ([len(x.above) ** abs(k) for x, k in powers.items() if k * s > 0] for s in (1, -1))
    return sum(map(math.prod, sides)) > _LONGEST_RATIO


def unlikeness(field: Field, a: Ratio, b: Ratio, close: float = VERY_CLOSE) -> tuple[int, arb]:
    """Of two numbers that are far apart here, the plainer difference is likelier to be small."""
    gap = abs((field.value(a) / field.value(b)).log()).mid()
    return len(a - b) if gap > close else 0, gap


def _in_pairs(field: Field, logs: list[tuple[Fraction, Ratio]]) -> Iterator[tuple[Fraction, Ratio]]:
    """Where one ratio of them all is too long: those of opposite weights, the most alike first."""
    pairs = [(a, b) for a, b in itertools.combinations(logs, 2) if a[0] == -b[0]]
    single = [*logs]
    for a, b in sorted(pairs, key=lambda pair: unlikeness(field, pair[0][1], pair[1][1])):
        if a in single and b in single:
            single.remove(a)
            single.remove(b)
            yield a[0], a[1] / b[1]
    yield from single


def _has_both_signs(x: Ratio) -> bool:
    return len({c > 0 for c in x.above.coeffs()}) > 1


def _common_measure(numbers: list[Fraction]) -> Fraction:
    return Fraction(
        math.gcd(*(k.numerator for k in numbers)), math.lcm(*(k.denominator for k in numbers))
    )


def _without_constant(x: Ratio) -> Ratio:
    lead = x.below.monoms()[0]
    return min(x, x - fraction(x.above[lead]), key=len)


def _coordinates(columns: list[Ratio]) -> fmpq_mat:
    """Over one denominator, with a row for each monomial."""
    common = functools.reduce(lambda a, b: a * (b / a.gcd(b)), (x.below for x in columns))
    polys = [x.above * (common / x.below) for x in columns]
    monomials = dict.fromkeys(m for poly in polys for m in poly.monoms())
    return fmpq_mat([[poly[m] for poly in polys] for m in monomials])


def _first_orders(field: Field, groups: Logarithms, rest: Ratio) -> tuple[int, ...]:
    """For each ratio x, 1 to take x - 1 out of its logarithm, -1 for 1 - 1/x, or else 0."""
    options: list[dict[int, tuple[arb, arb]]] = []  # what stays a term, and what joins the rest
    for weight, ratio in groups:
        w, x = field.value(weight), field.value(ratio)
        ways = (1, -1) if abs(x - 1) < _NEAR * (x + 1) and _may_be_large(weight, groups) else ()
        firsts = {0: arb(0)} | {way: w * way * (x**way - 1) for way in ways}
        option = {way: (abs(w * x.log() - out), out) for way, out in firsts.items()}
        if ways and (groups[1:] or rest != ZERO):  # the rounding of x - 1 shows in a large weight
            option[0] = option[0][0] + abs(w) * _ROUNDED * (weight.constant() is None), firsts[0]
        options.append(option)
    sizes, value = {}, field.value(rest)
    for chosen in itertools.product(*options):
        parts = [option[way] for option, way in zip(options, chosen, strict=True)]
        sizes[chosen] = sum((p[0] for p in parts), abs(sum((p[1] for p in parts), value))).mid()
    least = min(sizes.values())

    def length(chosen: tuple[int, ...]) -> tuple[int, int]:
        firsts = (w * way * (x**way - 1) for (w, x), way in zip(groups, chosen, strict=True) if way)
        return len(sum(firsts, rest)), sum(map(abs, chosen))

    good = [chosen for chosen, size in sizes.items() if not size > _TOLERATED * least]
    if rest == ZERO and not any(good[0]):
        return good[0]
    return min([good[0], *sorted(good, key=sizes.__getitem__)[:_COMPARED]], key=length)


def _may_be_large(weight: Ratio, groups: Logarithms) -> bool:
    """Among many logarithms, those of a fixed weight are left whole, to keep the choices few."""
    return weight.constant() is None or len(groups) <= _FEW


def _logarithm(field: Field, x: Ratio, arrange: Arrange) -> Node:
    are_exponentials = [field.generators[i].kind == "exp" for i in x.generators()]
    if len(x) == 2 and all(are_exponentials):
        return arrange(field.log(x))
    is_whole = x.above.is_constant() or x.below.is_constant()
    if is_whole and len(x - 1) > len(x) and not any(are_exponentials):
        return graph.call("log", arrange(x))  # nothing cancels in x - 1 but by chance
    return _log_of_ratio(field, x, arrange)


def _log_of_ratio(field: Field, x: Ratio, arrange: Arrange) -> Node:
    """log(a/b) = ±log1p(|a - b| / min(a, b)), which keeps its digits for any a and b."""
    a, b = (side * (-1 if field.value(x.below) < 0 else 1) for side in (x.above, x.below))
    for way in (1, -1):
        if all(c * way > 0 for c in (a - b).coeffs()):
            return graph.product([graph.const(way), graph.call("log1p", arrange(x**way - 1))])
    above, below, gap = (arrange(Ratio(side)) for side in (a, b, a - b))
    is_less = graph.less(gap, graph.ZERO)
    least = graph.node("where", is_less, above, below)
    size = graph.call("log1p", graph.product([graph.call("abs", gap)], [least]))
    return graph.node("where", is_less, graph.neg(size), size)


def _deviance_over_square(field: Field, x: Ratio, arrange: Arrange) -> Node:
    """(x - 1 - log x) / (x - 1)^2. Near 1 it rests on log x = 2 atanh((x - 1) / (x + 1))."""
    excess, two = arrange(x - 1), graph.const(2)
    total = graph.add(excess, two)
    s = graph.product([excess], [total])
    square = graph.product([s, s])
    tail = graph.product([two, s, graph.call("series", square, series.atanh_remainder(_NEAR))])
    near = graph.product([graph.sub(graph.ONE, graph.product([tail], [total]))], [total])
    far = graph.product([graph.sub(excess, _log_of_ratio(field, x, arrange))], [excess, excess])
    return graph.node("where", graph.less(square, graph.const(sp.Rational(_NEAR**2))), near, far)
