"""Expressions as ratios of polynomials in their parts, which stay as they were written."""

from collections.abc import Callable
from fractions import Fraction

import sympy as sp

from lossproof.algebra.box import Undecided
from lossproof.algebra.ratio import MAX_DEGREE, Ratio, TooLarge, collect
from lossproof.algebra.ring import Parts, Power, Ring, added, multiplied


def primitive(expr: sp.Expr) -> tuple[sp.Rational, sp.Expr]:
    """(c, m) with expr = c m, and the same m for every rational multiple of expr."""
    number, rest = expr.as_coeff_Mul(rational=True)
    if not rest.is_Add:
        return number, rest
    content, rest = rest.primitive()
    lead = max(rest.args, key=lambda term: sp.default_sort_key(term.as_coeff_Mul()[1]))
    if lead.as_coeff_Mul()[0] < 0:
        content, rest = -content, -rest
    return number * content, rest


class WrittenRing(Ring):
    """The ring of `generators`, in which `expr` is `whole`.

    Powers of one base share a generator: exp(2z) is exp(z) squared, and p^(γ-1) is p^γ over p.
    A sum for which `sealed` is true is one generator, and is never multiplied out.
    """

    def __init__(self, expr: sp.Expr, sealed: Callable[[sp.Expr], bool] = lambda _: False) -> None:
        self._sealed = sealed
        super().__init__(parts := self._parts(expr))
        self.generators = [base**exponent for base, exponent in self.powers]
        self.whole = self.ratio(parts)
        if max(self.whole.above.total_degree(), self.whole.below.total_degree()) > MAX_DEGREE:
            raise TooLarge

    def convert(self, part: sp.Expr) -> Ratio:
        return self.ratio(self._parts(part))

    def _parts(self, expr: sp.Expr) -> Parts:
        if expr.is_Rational:
            return expr
        if expr.is_Add and self._sealed(expr):
            number, rest = primitive(expr)
            return multiplied(number, Power(rest))
        if expr.is_Add or expr.is_Mul:
            return (added if expr.is_Add else multiplied)(*map(self._parts, expr.args))
        if isinstance(expr, sp.exp):
            return _power(sp.E, expr.exp)
        if not expr.is_Pow:
            return Power(expr)
        number, rest = expr.exp.as_coeff_Add(rational=True)
        whole = multiplied(self._parts(expr.base), exponent=number.p // number.q)
        exponents = (term for term in (*sp.Add.make_args(rest), number % 1) if term != 0)
        return multiplied(whole, *(_power(expr.base, term) for term in exponents))


def _power(base: sp.Expr, exponent: sp.Expr) -> Power:
    multiple, unit = primitive(exponent)
    if unit == 1:  # a root's variable must differ from that of its base
        multiple, unit = 2 * multiple, sp.S.Half
    return Power(base, unit, Fraction(multiple.p, multiple.q))


def roots(expr: sp.Expr, x: sp.Symbol) -> list[tuple[sp.Expr, sp.Expr]]:
    """Each (part, value) where a part of `expr` that holds x taking that value makes a factor 0."""
    try:
        ring = WrittenRing(expr)
    except Undecided:
        return []
    found = []
    for factor, _ in Ratio(ring.whole.above).factors()[1]:
        parts = [i for i, g in enumerate(ring.generators) if factor.degrees()[i] and g.has(x)]
        if len(parts) == 1 and len(by_power := collect(factor, parts[0])) == 2:
            value = -ring.expression(by_power[0]) / ring.expression(by_power[n := max(by_power)])
            found.append((ring.generators[parts[0]] ** n, value))
    return found
