"""An expression as a rational function of a few atoms, each taken in its best form near one point.

Far right, exp(z) is held as 1/t with t = exp(-z), and log(1 + 1/t) as z + log1p(t). The terms that
would cancel in float64 then cancel exactly in the polynomials. Every step is an identity wherever
the signs that it used hold, and each sign or size that it looked at is offered as a `feature`.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from typing import Any

import sympy as sp
from flint import arb, fmpq, fmpq_mpoly_ctx

from lossproof import effort
from lossproof.algebra.ratio import (
    Poly,
    Ratio,
    TooLarge,
    collect,
    fraction,
    generators,
    prime_powers,
    terms,
)
from lossproof.formula.functions import Polygamma, opened
from lossproof.oracle.gammas import polygamma_ball
from lossproof.program import graph
from lossproof.stabilize import series

_POWER_COST = 12  # steps, for one power of one atom's ball
GENERATORS = 40  # atoms in one field, at most
RING = fmpq_mpoly_ctx.get(("g", GENERATORS), "lex")
_DIGITS = 60  # of a constant: enough to see it cancel in float64
_FINEST_UNIT = 4  # exp(z/4) is related to exp(z), and exp(z/5) is not
_HIGHEST_POWER = 12  # of one exponential; past it, exp(1.702 z) and exp(z) stay unrelated


def number(x: int | Fraction) -> Ratio:
    return Ratio(RING.constant(fmpq(x.numerator, x.denominator)))


ZERO, ONE = number(0), number(1)


class Logs(Enum):
    """How the logarithm of a product or a sum is taken apart."""

    SPLIT = auto()  # into its factors, and each sum around its largest term
    NEAR_ONE = auto()  # likewise, unless the whole is close to 1
    WHOLE = auto()  # only exponentials come out


@dataclass(frozen=True)
class Generator:
    kind: str
    arg: Ratio | None
    data: Any  # as `kind` says: a node, an exponent, a series or a depth
    value: arb
    rank: int  # 0 for a constant, 1 for a function of the parameters, 2 if it varies by row


class _Finer(Exception):
    """An exponential needs a finer basis, so the expression must be read again."""


class Field:
    def __init__(self, leaves: Mapping[sp.Symbol, tuple[graph.Node, arb]], logs: Logs) -> None:
        self.leaves, self.logs = leaves, logs
        self._units: dict[Ratio, list[Fraction]] = {}
        self._reset()

    def _reset(self) -> None:
        self.generators: dict[int, Generator] = {}
        self.features: dict[Ratio, None] = {}
        self._known: dict[object, Ratio] = {}
        self._frozen = False

    def read_all(self, exprs: list[sp.Expr]) -> list[Ratio]:
        while True:
            try:
                found = [self.simplest(self.read(expr)) for expr in exprs]
            except _Finer:
                self._reset()
            else:
                self._frozen = True
                return found

    def leaf(self, node: graph.Node, value: arb) -> Ratio:
        rank = 2 if node.rowwise else int(graph.number(node) is None)
        return self._known.get(node) or self._new(node, Generator("leaf", None, node, value, rank))

    def generator(
        self, kind: str, arg: Ratio, function: Callable[[arb], arb], data: Hashable = None
    ) -> Ratio:
        if (key := (kind, arg, data)) not in self._known:
            rank = max(map(self.rank, arg.generators()), default=0)
            self._new(key, Generator(kind, arg, data, function(self.value(arg)), rank))
        return self._known[key]

    def _new(self, key: Hashable, generator: Generator) -> Ratio:
        index = GENERATORS - 1 - len(self.generators)  # newer ones lead in the ring's order
        if index < 0:
            raise TooLarge
        self.generators[index], self._known[key] = generator, Ratio(RING.gen(index))
        return self._known[key]

    def as_generator(self, poly: Poly) -> Generator | None:
        return (
            self.generators[generators(poly)[0]]
            if len(poly) == 1 and poly.total_degree() == 1
            else None
        )

    def arguments(self, kind: str, indices: Iterable[int]) -> dict[int, Ratio]:
        """Of those of these generators that are of this kind."""
        return {i: g.arg for i in indices if (g := self.generators[i]).kind == kind and g.arg}

    def rank(self, index: int) -> int:
        return self.generators[index].rank

    def value(self, x: Ratio | Poly) -> arb:
        if isinstance(x, Ratio):
            return self.value(x.above) / self.value(x.below)
        used = [(i, self.generators[i].value) for i in generators(x)]
        effort.spend(len(x) * (_POWER_COST + _POWER_COST * len(used)))
        parts = (
            math.prod((v ** p[i] for i, v in used if p[i]), start=arb(c)) for p, c in x.terms()
        )
        return sum(parts, arb(0))

    def sign(self, x: Ratio) -> int:
        self.features[x] = None
        return -1 if self.value(x).mid() < 0 else 1

    def reduced(self, x: Ratio) -> Ratio:
        """`x` with the square of each square root replaced by what is under it."""
        return Ratio(self._reduced(x.above), self._reduced(x.below))

    def _reduced(self, poly: Poly) -> Poly:
        for i, root in reversed(self.generators.items()):
            if root.kind == "root" and root.data == Fraction(1, 2) and root.arg:
                poly %= RING.gen(i) ** 2 - root.arg.above
        return poly

    def simplest(self, x: Ratio) -> Ratio:
        """Reduced, but not where that would hide a factorisation."""

        def size(poly: Poly) -> int:
            return sum(len(factor) - 1 for factor, _ in Ratio(poly).factors()[1])

        pairs = ((self._reduced(poly), poly) for poly in (x.above, x.below))
        return Ratio(*(a if a == b else min(a, b, key=size) for a, b in pairs))

    def read(self, expr: sp.Expr) -> Ratio:
        if expr not in self._known:
            self._known[expr] = self._read(expr)
        return self._known[expr]

    def _read(self, expr: sp.Expr) -> Ratio:
        if expr.is_Rational:
            return number(Fraction(expr.p, expr.q))
        if expr.is_Symbol:
            return self.leaf(*self.leaves[expr])
        if expr in (sp.pi, sp.E) or (isinstance(expr, Polygamma) and expr.is_number):
            return self.constant(expr)
        if isinstance(expr, Polygamma):
            return self.polygamma(expr.order, self.simplest(self.read(*expr.args)))
        if expr.is_Function and not hasattr(self, expr.func.__name__):
            return self.read(opened(expr.func, *expr.args))
        if expr.is_Pow:
            whole, rest = expr.exp.as_coeff_Add()
            base = self.read(expr.base)
            base = base if expr.exp.is_Integer else self.reduced(base)
            result = self.power(base, Fraction(whole.p, whole.q))
            return result * self.exp(self.read(rest) * self.log(base)) if rest != 0 else result
        args = [self.read(arg) for arg in expr.args]
        if expr.is_Add:
            return sum(args, ZERO)
        if expr.is_Mul:
            return math.prod(args, start=ONE)
        return getattr(self, type(expr).__name__)(self.simplest(*args))

    def constant(self, value: sp.Expr) -> Ratio:
        return self.leaf(graph.const(value), arb(str(value.evalf(_DIGITS))).mid())

    def exp(self, x: Ratio) -> Ratio:
        """A power of t = exp(u), with u <= 0 at the point."""
        x = self.reduced(x)
        if x.constant() == 0:
            return ONE
        for i in generators(x.above) if x.below.is_constant() else ():
            inner, parts = self.generators[i], collect(x.above, i)
            times = Ratio(parts.get(1, ZERO.above)).constant()
            if inner.kind in ("log", "log1p") and inner.arg and times and max(parts) == 1:
                base = inner.arg + int(inner.kind == "log1p")
                return self.power(base, times) * self.exp(Ratio(parts.get(0, ZERO.above)))
            if inner.kind == "polygamma" and inner.data < 0 and inner.arg and times:
                self.features[inner.arg] = None
                if max(parts) == 1 and self.value(inner.arg) < 1:  # Γ(x) = Γ(x + 1) / x
                    moved = self.polygamma(-1, inner.arg + 1) * times
                    return self.power(inner.arg, -times) * self.exp(moved + parts.get(0, 0))
        size = fraction(x.above.leading_coefficient())
        direction = x / size
        unit = self._unit(direction, abs(size)) * -self.sign(direction)
        self.features[direction * abs(unit)] = None
        return self.generator("exp", direction * unit, arb.exp) ** int(size / unit)

    def _unit(self, direction: Ratio, size: Fraction) -> Fraction:
        units = self._units.setdefault(direction, [])
        for i, unit in enumerate(units):
            multiple = size / unit
            if multiple.numerator <= _HIGHEST_POWER and multiple.denominator == 1:
                return unit
            if (
                multiple.numerator <= _HIGHEST_POWER
                and multiple.denominator <= _FINEST_UNIT
                and not self._frozen
            ):
                units[i] = unit / multiple.denominator
                raise _Finer
        units.append(size)
        return size

    def _exponentials(self, x: Ratio) -> tuple[Ratio, Ratio]:
        """u and the rest, where x = exp(u) * rest."""
        exponent = ZERO
        for i in x.generators():
            if (found := self.generators[i]).kind == "exp" and found.arg:
                k = min(collect(x.above, i)) - min(collect(x.below, i))
                exponent, x = exponent + found.arg * k, x / Ratio(RING.gen(i)) ** k
        return exponent, x

    def power(self, base: Ratio, exponent: Fraction) -> Ratio:
        whole, part = math.floor(exponent), exponent % 1
        if not part:
            return base**whole
        inner, rest = self._exponentials(base)
        result = base**whole * self.exp(inner * part)
        if part == Fraction(1, 2):
            size, factors = rest.factors()
            rest = number(1 if size > 0 else -1)
            result *= self._constant_root(abs(size))
            for factor, k in factors:
                x, found = Ratio(factor), self.as_generator(factor)
                if found and found.kind == "leaf" and found.data.op == "const" and k % 2:
                    result *= x ** (k // 2) * self.generator("root", x, arb.sqrt, part)
                else:
                    result *= (x * (self.sign(x) if k // 2 % 2 else 1)) ** (k // 2)
                    rest *= x ** (k % 2)
        if rest.constant() == 1:
            return result
        ball = arb(fmpq(part.numerator, part.denominator))
        return result * self.generator("root", rest, lambda b: b**ball, part)

    def _constant_root(self, size: Fraction) -> Ratio:
        result = ONE
        for prime, k in prime_powers(size).items():
            root = self.generator("root", number(prime), arb.sqrt, Fraction(1, 2)) if k % 2 else 1
            result *= number(prime) ** (k // 2) * root
        return result

    def largest_term(self, poly: Poly) -> Poly:
        return max(terms(poly), key=lambda term: abs(self.value(term)).mid())

    def log(self, x: Ratio, style: Logs | None = None) -> Ratio:
        style = style or self.logs
        if style != Logs.SPLIT and x.constant() is None:
            self.features[x - 1] = None
            if 0.5 < self.value(x) < 2:
                return self.log1p(x - 1)
        inner, x = self._exponentials(x)
        if style == Logs.WHOLE and x.constant() is None:
            near_one = 0.5 < self.value(x) < 2
            return inner + (self.log1p(x - 1) if near_one else self.generator("log", x, arb.log))
        size, factors = x.factors()
        for prime, k in prime_powers(abs(size)).items():
            inner += self.constant(sp.log(prime)) * k
        return sum((self._log_factor(factor) * k for factor, k in factors), inner)

    def _log_factor(self, factor: Poly) -> Ratio:
        """log |factor|."""
        found, largest = self.as_generator(factor), self.largest_term(factor)
        if found and found.kind == "root" and found.arg:
            return self.log(found.arg) * found.data
        if not found and self.value(rest := Ratio(factor, largest) - 1) > -0.5:
            return self.log(Ratio(largest), Logs.SPLIT) + self.log1p(rest)
        exponent, plain = self._exponentials(Ratio(largest))
        scaled = Ratio(factor, largest) * plain
        return exponent + self.generator("log", scaled * self.sign(scaled), arb.log)

    def log1p(self, x: Ratio) -> Ratio:
        self.features[x] = None
        return self.generator("log1p", x, arb.log1p)

    def atan(self, x: Ratio) -> Ratio:
        self.features[x] = None
        if abs(self.value(x)) > 1:
            return self.constant(sp.pi) * Fraction(self.sign(x), 2) - self.atan(x**-1)
        side = 1 if x.above.leading_coefficient() > 0 else -1
        return self.generator("arctan", x * side, arb.atan) * side

    def _turned(self, x: Ratio, quarters: int) -> Ratio | None:
        """sin(x + quarters pi/2), if x holds a multiple of pi/2, which is better not rounded."""
        if not ((pi := self._known.get(graph.const(sp.pi))) and x.below.is_one()):
            return None
        own = Ratio(x.above.derivative(pi.generators()[0]) * 2).constant()
        if not own or own.denominator != 1:
            return None
        rest, turns = x - pi * (own / 2), int(own) + quarters
        return (self.cos if turns % 2 else self.sin)(rest) * (-1 if turns % 4 > 1 else 1)

    def sin(self, x: Ratio) -> Ratio:
        if turned := self._turned(x, 0):
            return turned
        side = 1 if x.above.leading_coefficient() > 0 else -1
        return self.generator("sin", x * side, arb.sin) * side

    def cos(self, x: Ratio) -> Ratio:
        """By the half angle, its distance from 1 or from -1 is a square."""
        if turned := self._turned(x, 1):
            return turned
        x *= 1 if x.above.leading_coefficient() > 0 else -1
        plain = self.generator("cos", x, arb.cos)
        if self.logs == Logs.SPLIT:
            return plain
        if self.sign(plain) > 0:
            return self.sin(x / 2) ** 2 * -2 + 1
        return self.generator("cos", x / 2, arb.cos) ** 2 * 2 - 1

    def polygamma(self, order: int, x: Ratio) -> Ratio:
        """It stays whole here, since `gammas` takes apart all that a sum holds together."""
        return self.generator("polygamma", x, lambda b: polygamma_ball(order, b).mid(), order)

    def erf(self, x: Ratio) -> Ratio:
        return -self.erfc(x) + 1

    def erfc(self, x: Ratio) -> Ratio:
        side = self.sign(x)
        x *= side
        root_pi = self.power(self.constant(sp.pi), Fraction(1, 2))
        if self.logs != Logs.SPLIT and self.value(x) < 1:
            scaled = self.generator("erf", x, lambda b: b.erf() * arb.const_sqrt_pi() / 2)
            return -scaled * 2 * side / root_pi + 1
        hazard = self.generator("hazard", x, lambda b: b + series.erfc_tail(1, b))
        tail = self.exp(-(x**2)) / (root_pi * hazard)
        return tail if side > 0 else -tail + 2
