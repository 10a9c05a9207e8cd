"""A short way to write a ratio of polynomials: factored, collected, or split by label."""

import functools
from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from lossproof.algebra.ratio import Poly, Ratio, collect, rational
from lossproof.calculus.rational import WrittenRing, primitive
from lossproof.calculus.witness import Points
from lossproof.formula.functions import Atom

BUDGET = 60  # ratios for which several layouts are compared; the rest are only factored
_MAX_COLLECTED = 80  # terms; collecting more takes seconds, and leaves a result too long to read
_MANY_FUNCTIONS = 3  # fewer are laid out as well one at a time

# What each mark adds to a length, where a letter counts 1. Only their order matters much: each is
# tuned so that the catalogue's derivatives come out in the textbook's form.
_LETTER = _CALL = 1.0  # a symbol, or a function's name with its brackets
_DIGITS = 0.8  # a whole number, a little lighter than a letter
_PLUS = _EXPONENT = 0.7  # one more term, or a square
_ONE_MINUS = 0.6  # all that 1 - p costs beyond p, since it reads as one word
_MIRRORED = 0.5  # σ(-z), so that it loses to the more usual 1 - σ(z)
_MINUS = _BAR = _RAISED = 0.3  # a leading sign, a fraction's bar, or the raising of any exponent
_BRACKETS = 0.2  # round a sum that is a factor
_SHIFTS = (0, 1, -1, 2, -2, 3, -3)  # whole powers tried as part of p^γ; two derivatives move it 2
_POWER_SHARE = 1 / 9  # of a term, for each power of a factor: it only breaks ties between shifts
# In a vote on a bracket's sign each term counts 1. A tie goes to a number, then to what moves.
_CONSTANT_VOTE, _MOVING_VOTE = 1.02, 1.01

Factors = dict[str, tuple[Poly, int]]


@functools.lru_cache(maxsize=2**14)
def length(expr: sp.Expr) -> float:
    """About how much a reader has to take in."""
    if expr.is_Rational:
        return _DIGITS + _DIGITS * (expr.q != 1) + _MINUS * (expr.p < 0)
    if expr.is_Atom:
        return _LETTER
    if expr.is_Mul:
        number, rest = expr.as_coeff_mul(rational=True)
        digits = _DIGITS * (abs(number.p) != 1) + _DIGITS * (number.q != 1)
        digits += _MINUS * (number.p < 0)
        return digits + sum(length(factor) + _BRACKETS * factor.is_Add for factor in rest)
    if expr.is_Pow and expr.exp.is_Integer:
        return length(expr.base) + _BAR * (expr.exp.p < 0) + _EXPONENT * (abs(expr.exp) != 1)
    if expr.is_Add and len(expr.args) == 2 and expr.args[0] == 1:
        number, rest = expr.args[1].as_coeff_Mul()
        if number == -1 and (rest.is_Symbol or isinstance(rest, Atom)):
            return length(rest) + _ONE_MINUS
    inside = sum(map(length, expr.args))
    if isinstance(expr, Atom) and (-expr.args[0]).is_Symbol:
        inside += _MIRRORED
    if expr.is_Add:
        return inside + _PLUS * (len(expr.args) - 1)
    return inside + (_RAISED if expr.is_Pow else _CALL)


def times(*factors: sp.Expr) -> sp.Expr:
    """A product in which a number is not spread over a bracket, as SymPy would spread it."""
    parts = [part.as_coeff_Mul(rational=True) for part in factors]
    number, rest = sp.Mul(*(n for n, _ in parts)), sp.Mul(*(r for _, r in parts))
    return sp.Mul(number, rest, evaluate=False) if rest.is_Add and number != 1 else number * rest


class Layout:
    def __init__(self, ring: WrittenRing, points: Points) -> None:
        self.ring, self.points = ring, points
        self._known: dict[tuple[str, str], sp.Expr] = {}
        self._budget = BUDGET

    def best(self, ratio: Ratio) -> sp.Expr:
        key = (str(ratio.above), str(ratio.below))
        if key not in self._known:
            layouts = (self._product(ratio), *self._sums(ratio), *self._by_functions(ratio))
            self._known[key] = min(layouts, key=length)
        return self._known[key]

    def _sum(self, polynomial: Poly) -> sp.Expr:
        """A polynomial that has no factors."""
        key = (str(polynomial), "")
        if key not in self._known:
            layouts = (self.ring.expression(polynomial), *self._sums(Ratio(polynomial)))
            self._known[key] = min(layouts, key=length)
        return self._known[key]

    def _sums(self, ratio: Ratio) -> Iterator[sp.Expr]:
        """`ratio` collected by each generator in turn."""
        top, bottom = ratio.above, ratio.below
        if len(top) < (3 if bottom.is_one() else 2) or len(top) > _MAX_COLLECTED:
            return
        self._budget -= 1
        degrees = top.degrees()
        usable = [i for i, n in enumerate(degrees) if n > 0]
        splits = {i: collect(top, i) for i in usable}
        for i in sorted(usable, key=lambda i: (len(splits[i]), -length(self.ring.generators[i]))):
            if self._budget < 0:
                return
            by_power, x = splits[i], self.ring.context.gen(i)
            if len(by_power) == 1 or len(collect(bottom, i)) > 1:
                continue
            if (y := self.ring.generators[i]) in self.points.labels and sorted(by_power) == [0, 1]:
                one, zero = (Ratio(p, bottom) for p in (by_power[0] + by_power[1], by_power[0]))
                yield times(y, self.best(one)) + times(1 - y, self.best(zero))
            yield sp.Add(*(self.best(Ratio(p * x**n, bottom)) for n, p in by_power.items()))

    def _by_functions(self, ratio: Ratio) -> Iterator[sp.Expr]:
        """Logarithms and the like, gathered by their multiples: r(ψ(r) - ψ(y + r)) + r²(...)."""
        generators, top = self.ring.generators, ratio.above
        places = [i for i, g in enumerate(generators) if g.is_Function and top.degrees()[i] > 0]
        if len(places) < _MANY_FUNCTIONS or len(top) > _MAX_COLLECTED:
            return
        terms = {sp.S.One: top}
        for i in places:
            split = ((f, collect(p, i)) for f, p in terms.items())
            terms = {f * generators[i] ** n: p for f, parts in split for n, p in parts.items()}
        groups: dict[sp.Expr, sp.Expr] = {}
        for function, polynomial in terms.items():
            number, multiple = primitive(self._product(Ratio(polynomial, ratio.below)))
            groups[multiple] = groups.get(multiple, 0) + number * function
        shared = functools.reduce(_common, groups)
        yield times(shared, sp.Add(*(times(m / shared, total) for m, total in groups.items())))

    def _product(self, ratio: Ratio) -> sp.Expr:
        if ratio.above.is_zero():
            return sp.S.Zero
        number, factors = _factors(ratio)
        written = []
        for base, exponent in self._open_powers(factors).items():
            base_number, base_factors = _factors(self.ring.convert(base))
            shifts = {n: _divided(factors, base_factors, n) for n in _SHIFTS}
            n = min(shifts, key=lambda n: _weight(shifts[n]))
            number, factors = number / base_number**n, shifts[n]
            written.append(base ** (exponent + n))
        free = []  # brackets that can take in a minus sign; 1 - p cannot
        for polynomial, n in _paired(list(factors.values())):
            if len(polynomial) > 1:
                sign = self.points.sign(self.ring.expression(polynomial))
                either_way = not sign or (n == 1 and len(polynomial) > 2)
                sign = sign or self._usual_sign(polynomial)
                number, polynomial = number * sign ** abs(n), polynomial * sign
                free += [(len(written), polynomial, n)] * (either_way and n % 2)
            written.append(self._sum(polynomial) ** n)
        layouts = [times(rational(number), *written)]
        if len(growth := [f for f in written if isinstance(f, sp.exp)]) > 1:
            joined = sp.exp(sp.expand_mul(sp.Add(*(f.exp for f in growth))))
            if not joined.as_base_exp()[1].has(sp.exp):
                others = [f for f in written if f not in growth]
                layouts.append(times(rational(number), joined, *others))
        for place, polynomial, n in free:
            turned = self._sum(-polynomial) ** n
            others = written[:place] + written[place + 1 :]
            layouts.append(times(-rational(number), turned, *others))
        return min(layouts, key=length)

    def _open_powers(self, factors: Factors) -> dict[sp.Expr, sp.Expr]:
        """Take the roots and symbolic powers out of `factors`, as the exponent of each base."""
        found: dict[sp.Expr, sp.Expr] = {}
        for x, (base, exponent) in zip(self.ring.context.gens(), self.ring.powers, strict=False):
            if exponent != 1 and not base.is_number and str(x) in factors:
                found[base] = found.get(base, 0) + exponent * factors.pop(str(x))[1]
        return found

    def _usual_sign(self, polynomial: Poly) -> int:
        """1 for p - y, z - y and 1 - 2p, and -1 for their negatives."""

        def weight(powers: tuple[int, ...]) -> float:
            parts = [g for g, n in zip(self.ring.generators, powers, strict=False) if n]
            moves = any(g.has(*self.points.scores, *self.points.names) for g in parts)
            return _CONSTANT_VOTE if not parts else _MOVING_VOTE if moves else 1.0

        votes = sum(weight(powers) * (1 if c > 0 else -1) for powers, c in polynomial.terms())
        return -1 if votes < 0 else 1


def _common(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """The factors that stand above the bar in both."""
    first, second = (x.as_powers_dict() for x in (a, b))
    whole = (x for x, n in first.items() if sp.S(n).is_Integer and sp.S(second[x]).is_Integer)
    return sp.Mul(*(x ** max(min(first[x], second[x]), 0) for x in whole))


def _factors(ratio: Ratio) -> tuple[Fraction, Factors]:
    number, found = ratio.factors()
    return number, {str(p): (p, n) for p, n in found}


def _weight(factors: Factors) -> float:
    return sum(len(p) + abs(n) * _POWER_SHARE for p, n in factors.values())


def _paired(factors: list[tuple[Poly, int]]) -> Iterator[tuple[Poly, int]]:
    """The factors, with a² - b² for (a - b)(a + b)."""
    while factors:
        p, n = factors.pop()
        for q, k in factors:
            if k == n and len(p * q) == 2 <= min(len(p), len(q)):
                factors.remove((q, k))
                p = p * q
                break
        yield p, n


def _divided(factors: Factors, by: Factors, power: int) -> Factors:
    result = dict(factors)
    for key, (p, n) in by.items():
        result[key] = (p, result.get(key, (p, 0))[1] - power * n)
    return {key: (p, n) for key, (p, n) in result.items() if n}
