"""Polynomials whose variables stand for powers, such as exp(z/2) or sqrt(1 + z^2)."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import sympy as sp
from flint import fmpq, fmpq_mpoly_ctx

from lossproof.algebra.box import Undecided
from lossproof.algebra.ratio import MAX_DEGREE, Poly, Ratio, TooLarge, rational
from lossproof.algebra.symbolic import bounded, size
from lossproof.formula import sizes

_MAX_TERMS = 400  # more would take long to turn back into SymPy, and longer to read
_MAX_EXPONENT = 10**9  # of a variable, which FLINT holds in a word


@dataclass(frozen=True)
class Power:
    """`base ** (unit * multiple)`. Powers with one base and unit share a variable of the ring."""

    base: sp.Expr
    unit: sp.Expr = sp.S.One
    multiple: Fraction = Fraction(1)


class Joined(NamedTuple):
    """The sum or the product of `parts`, to a whole power."""

    join: Callable[[Ratio, Ratio], Ratio]
    parts: tuple["Parts", ...]
    exponent: int = 1


Parts: TypeAlias = sp.Rational | Power | Joined


def added(*parts: Parts) -> Joined:
    return Joined(Ratio.__add__, parts)


def multiplied(*parts: Parts, exponent: int = 1) -> Joined:
    return Joined(Ratio.__mul__, parts or (sp.S.One,), exponent)


def is_compound(base: sp.Expr) -> bool:
    return base.is_Add or base.is_Mul or base.is_Pow or base.is_Rational


class Ring:
    """One variable for each family of powers in `parts`.

    Given `read`, which takes an expression apart, it also knows that sqrt(f)^2 is f, and that
    sin^2 + cos^2 is 1.
    """

    def __init__(self, parts: Parts, read: Callable[[sp.Expr], Parts] | None = None) -> None:
        self._read = read
        families: dict[tuple[sp.Expr, sp.Expr], set[Fraction]] = defaultdict(set)
        for power in self._powers(parts):
            families[power.base, power.unit].add(power.multiple)
        steps = {key: self._step(Power(*key), multiples) for key, multiples in families.items()}
        # A root must come before what is under it.
        order = sorted(steps, key=lambda key: (read and -size(key[0]), sp.default_sort_key(key)))
        self._steps = {key: steps[key] for key in order}
        self.powers = [(base, unit * sp.Rational(steps[base, unit])) for base, unit in order]
        self.context = fmpq_mpoly_ctx.get(("x", max(len(order), 1)), "lex")
        self._variables = dict(zip(order, self.context.gens(), strict=False))
        self._relations: list[Poly] = []  # r^n - f for each root r of a sum or a number f
        for base, unit in reversed(order):
            if read and self._is_root(Power(base, unit)):
                under, n = self.ratio(read(base)), steps[base, unit].denominator
                if under.below.is_one() and n <= MAX_DEGREE:
                    self._relations.insert(0, self._variables[base, unit] ** n - under.above)
            if read and isinstance(base, sp.sin) and (sp.cos(*base.args), unit) in steps:
                pair = (base, unit), (sp.cos(*base.args), unit)
                if all(unit * steps[key] == 1 for key in pair):
                    sine, cosine = (self._variables[key] for key in pair)
                    self._relations.insert(0, sine**2 + cosine**2 - 1)

    def _step(self, family: Power, multiples: set[Fraction]) -> Fraction:
        """The multiple that the family's variable stands for."""
        if len(multiples) == 1 and not self._read:
            return min(multiples)  # as it was written, be it exp(-z)
        above = 1 if self._is_root(family) else math.gcd(*(m.numerator for m in multiples))
        return Fraction(above, math.lcm(*(m.denominator for m in multiples)))

    def _is_root(self, power: Power) -> bool:
        return bool(self._read and power.unit == 1 and is_compound(power.base))

    def _powers(self, parts: Parts) -> Iterator[Power]:
        if isinstance(parts, Power):
            yield parts
            if self._read and self._is_root(parts):
                yield from self._powers(self._read(parts.base))
        elif isinstance(parts, Joined):
            for part in parts.parts:
                yield from self._powers(part)

    def ratio(self, parts: Parts) -> Ratio:
        if isinstance(parts, Power):
            key = parts.base, parts.unit
            base, n = Ratio(self._variables[key]), int(parts.multiple / self._steps[key])
        elif isinstance(parts, Joined):
            join, n = parts.join, parts.exponent
            base = functools.reduce(
                lambda a, b: self._reduced(join(a, b)), map(self.ratio, parts.parts)
            )
        else:
            return Ratio(self.context.constant(fmpq(parts.p, parts.q)))
        if abs(n) > _MAX_EXPONENT:
            raise TooLarge
        return base if n == 1 else self._reduced(base**n)

    def _reduced(self, x: Ratio) -> Ratio:
        """Only above the line: below it, a root keeps showing that the denominator is positive."""
        above = functools.reduce(Poly.__mod__, self._relations, x.above)
        x = x if above == x.above else Ratio(above, x.below)
        if max(len(x.above), len(x.below)) > _MAX_TERMS:
            raise TooLarge
        return x

    def terms(self, polynomial: Poly) -> Iterator[sp.Expr]:
        for degrees, number in polynomial.terms():
            pairs = zip(self.powers, degrees, strict=False)
            powers = [(base, step * int(n)) for (base, step), n in pairs if n]
            if any(sizes.power_problem(base, exponent) for base, exponent in powers):
                raise Undecided
            yield bounded(sp.Mul(rational(number), *(base**n for base, n in powers)))

    def expression(self, polynomial: Poly) -> sp.Expr:
        """`polynomial` as a plain sum of terms."""
        return bounded(sp.Add(*self.terms(polynomial)))
