"""Identities for a sum whose terms still cancel at the point. Each yields other spellings of it."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction

from flint import arb

from lossproof.algebra.ratio import Poly, Ratio, collect, fraction, generators, substitute, terms
from lossproof.formula.rows import Taylor
from lossproof.stabilize import series
from lossproof.stabilize.field import ONE, RING, ZERO, Field, Logs

_ORDERS = range(1, 7)  # how many leading powers may cancel


def difference_of_exponentials(field: Field, poly: Poly) -> Ratio | None:
    """exp(a) - exp(b) = exp(b) expm1(a - b), which is never worse."""
    if len(poly) != 2 or sum(poly.coeffs()) != 0:
        return None
    if any(field.generators[i].kind != "exp" for i in generators(poly)):
        return None
    large = field.largest_term(poly)
    exponent = field.log(Ratio(large - poly, large), Logs.SPLIT)
    return -field.generator("expm1", exponent, arb.expm1) * large


def about_a_double_root(field: Field, poly: Poly) -> Ratio | None:
    """Three powers whose sum vanishes with its slope, as in Tweedie's deviance.

    That is a multiple of exp's second divided difference. Here y is exp(log y), as in y^p.
    """
    exponents = field.arguments("exp", generators(poly))
    inside = {i for u in exponents.values() for i in u.generators()}
    for base in (x for x in field.arguments("log", inside).values() if len(x) == 2):
        exponents |= {i: field.log(Ratio(RING.gen(i)), Logs.SPLIT) for i in base.generators()}
    weights: dict[Ratio, Ratio] = {}
    for powers, c in poly.terms() if inside else ():
        u = sum((x * int(powers[i]) for i, x in exponents.items()), ZERO)
        plain = RING.term(c, [0 if i in exponents else k for i, k in enumerate(powers)])
        weights[u] = weights.get(u, ZERO) + plain
    moments = (sum((c * u**k for u, c in weights.items()), ZERO) for k in (0, 1))
    if len(weights) != 3 or any(moment != ZERO for moment in moments):
        return None
    first, *others = points = tuple(weights)
    factor = math.prod((first - u for u in others), start=weights[first])
    size, data = field.value(factor), (points, tuple(map(field.exp, points)))
    return factor * field.generator("bend_of_exp", Ratio(poly), lambda total: total / size, data)


def joined_arctangents(field: Field, poly: Poly) -> Iterator[Ratio]:
    """atan a + k atan b = atan((a + k b) / (1 - k a b)) for k = ±1, as |a| and |b| are below 1."""
    args = field.arguments("arctan", generators(poly))
    for (i, a), (j, b) in itertools.combinations(args.items(), 2):
        if (k := Ratio(poly.derivative(j), poly.derivative(i)).constant()) in (1, -1) and k:
            yield substitute(poly, {i: field.atan((a + b * k) / (ONE - a * b * k)), j: ZERO})


def conjugates(field: Field, poly: Poly) -> Iterator[Ratio]:
    """a + b sqrt(c) = (a^2 - b^2 c) / (a - b sqrt(c))."""
    for i in generators(poly):
        root, parts = field.generators[i], collect(poly, i)
        if (
            root.kind == "root"
            and root.data == Fraction(1, 2)
            and set(parts) == {0, 1}
            and field.rank(i)
        ):
            conjugate = parts[0] - parts[1] * RING.gen(i)
            yield field.reduced(Ratio(poly * conjugate)) / conjugate


def joined_logarithms(field: Field, poly: Poly) -> Iterator[Ratio]:
    """log a + k log b = log(a b^k)."""
    logs = _logarithms(field, poly)
    for i, j in itertools.permutations(logs, 2):
        k = Ratio(poly.derivative(j), poly.derivative(i)).constant()
        if k is not None and k.denominator == 1:
            joined = field.log(logs[i] * logs[j] ** int(k), Logs.WHOLE)
            yield substitute(poly, {i: joined, j: ZERO})


def logarithms_of_ratios(field: Field, poly: Poly) -> Iterator[Ratio]:
    """y log y - y z = y log(y / exp(z)), for each factor such as y: a deviance, multiplied out."""
    logs = {i: (arg, Fraction(1)) for i, arg in _logarithms(field, poly).items()}
    for i, exp in list(field.generators.items()) if logs else ():
        for j in exp.arg.generators() if exp.kind == "exp" and exp.arg else ():
            if exp.arg and (weight := (Ratio(RING.gen(j)) / exp.arg).constant()):
                logs.setdefault(j, (Ratio(RING.gen(i)), weight))
    groups: dict[Ratio, list[tuple[Poly, Ratio, Fraction]]] = {}
    for term in terms(poly):
        if len(found := [i for i in generators(term) if i in logs]) == 1:
            (arg, weight), size = logs[found[0]], fraction(term.leading_coefficient())
            factor = Ratio(term, RING.gen(found[0])) / size
            groups.setdefault(factor, []).append((term, arg, size * weight))
    result = Ratio(poly)
    for factor, group in groups.items():
        unit = min(abs(k) for _, _, k in group)
        if len(group) > 1 and all(abs(k / unit) in _ORDERS for _, _, k in group):
            ratio = math.prod((arg ** int(k / unit) for _, arg, k in group), start=ONE)
            result += factor * unit * field.log(ratio, Logs.NEAR_ONE)
            result -= sum(term for term, _, _ in group)
    yield result


def _logarithms(field: Field, poly: Poly) -> dict[int, Ratio]:
    """What each logarithm in `poly` is of."""
    return {
        i: g.arg + int(g.kind == "log1p")
        for i in generators(poly)
        if (g := field.generators[i]).kind in ("log", "log1p") and g.arg
    }


def leading_terms(field: Field, poly: Poly) -> Iterator[Ratio]:
    """f(x) = its first Taylor terms + a remainder: for one atom, for all, then for nested ones."""
    for order in _ORDERS:
        expansion = _LeadingTerms(field, order)
        single = {i: e for i in generators(poly) if (e := expansion.outer(i)) is not None}
        for i in single if order <= 3 else ():
            yield field.reduced(substitute(poly, {i: single[i]}))
        if len(single) > 1 or order > 3:
            yield field.reduced(substitute(poly, single))
        yield expansion.deep(Ratio(poly))


def squared_sines(field: Field, poly: Poly) -> Iterator[Ratio]:
    """sin(x)^2 = 1 - cos(x)^2."""
    for i in generators(poly):
        if (sine := field.generators[i]).kind == "sin" and sine.arg and poly.degrees()[i] > 1:
            yield Ratio(poly % (RING.gen(i) ** 2 + (field.cos(sine.arg) ** 2).above - 1))


def squared_roots(field: Field, poly: Poly) -> Iterator[Ratio]:
    """sqrt(c)^2 = c."""
    yield field.reduced(Ratio(poly))


REPAIRS: tuple[Callable[[Field, Poly], Iterator[Ratio]], ...] = (
    squared_roots,
    squared_sines,
    conjugates,
    logarithms_of_ratios,
    joined_logarithms,
    joined_arctangents,
    leading_terms,
)


class _LeadingTerms:
    def __init__(self, field: Field, order: int) -> None:
        self.field, self.order = field, order
        self._deep: dict[int, Ratio] = {}

    def outer(self, index: int, arg: Ratio | None = None) -> Ratio | None:
        """One generator expanded, if it is near enough its limit. `arg` respells its argument."""
        field, found = self.field, self.field.generators[index]
        if found.arg is None or found.arg.constant() is not None:
            return None
        arg = arg or found.arg
        match found.kind:
            case "exp":
                return self.taylor(series.EXP, arg, found.arg)
            case "log1p" | "arctan" | "erf" | "sin":
                return self.taylor(getattr(series, found.kind.upper()), arg, found.arg)
            case "log":
                return self.taylor(series.LOG1P, arg - 1, found.arg - 1)
            case "root":
                lead = Ratio(field.largest_term(arg.above), field.largest_term(arg.below))
                rest = arg / lead - 1
                if rest.constant() is None and (
                    sum_ := self.taylor(series.binomial(found.data), rest, rest)
                ):
                    return field.power(lead, found.data) * sum_
            case "hazard" if self.order <= 4:
                tail = functools.partial(series.erfc_tail, self.order)
                result = arg + field.generator("tail", found.arg, tail, self.order)
                for n in range(self.order - 1, 0, -1):
                    result = arg + result**-1 * Fraction(n, 2)
                return result
        return None

    def taylor(self, taylor: Taylor, x: Ratio, plain_x: Ratio) -> Ratio | None:
        size = abs(self.field.value(plain_x))
        radius = next((r for r in taylor.radii if size <= r), None)
        if radius is None:
            return None
        self.field.features[plain_x] = None
        if taylor is series.EXP and self.order == 1 and x is plain_x:
            return self.field.generator("expm1", x, arb.expm1) + 1
        skipped = sum(taylor.power(j) < self.order for j in range(self.order))
        remainder = remainder_of(self.field, taylor, plain_x, skipped, radius)
        lead = (x ** taylor.power(j) * taylor.coefficient(j) for j in range(skipped))
        return sum(lead, x ** taylor.power(skipped) * remainder)

    def shallow(self, x: Ratio) -> Ratio:
        return self._each(
            x, lambda i: self.outer(i) if self.field.generators[i].kind == "log1p" else None
        )

    def deep(self, x: Ratio) -> Ratio:
        return self._each(x, self._nested)

    def _each(self, x: Ratio, expand: Callable[[int], Ratio | None]) -> Ratio:
        changes = {i: e for i in x.generators() if (e := expand(i)) is not None}
        return self.field.reduced(substitute(x.above, changes) / substitute(x.below, changes))

    def _nested(self, index: int) -> Ratio | None:
        found = self.field.generators[index]
        if found.arg is None:
            return None
        if index not in self._deep:
            arg = self.deep(found.arg)
            result = self.outer(index, arg)
            if result is None and arg != found.arg and found.kind in ("log", "log1p"):
                result = self.shallow(self.field.log(arg + int(found.kind == "log1p"), Logs.SPLIT))
            self._deep[index] = result or Ratio(RING.gen(index))
        return self._deep[index]


def remainder_of(field: Field, taylor: Taylor, x: Ratio, skipped: int, radius: float) -> Ratio:
    remainder = series.remainder(taylor, skipped, radius)

    def value(ball: arb) -> arb:
        exact = map(taylor.coefficient, range(skipped, skipped + len(remainder.coefficients)))
        return functools.reduce(
            lambda rest, c: rest * ball + arb(c.numerator) / c.denominator,
            reversed(list(exact)),
            arb(0),
        )

    return field.generator("series", field.reduced(x**taylor.step), value, remainder)
