"""A box cut into cells, on each of which every sign that a calculation asks for is constant.

A calculation asks its cell for signs. Where one is not constant, the cell forks, and `explore` runs
the calculation again on each part. A part is a box again, in new coordinates: where z > y, the
score is y + z for a new z > 0. So the interval arithmetic and the normal form see what is known.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NoReturn, TypeVar

import sympy as sp
from flint import arb

from lossproof.algebra import normal, ranges, sampling, symbolic
from lossproof.algebra.box import (
    ANY,
    NEGATIVE,
    NONZERO,
    POSITIVE,
    ZERO,
    Box,
    Signs,
    Undecided,
    exact,
    fraction,
    is_finite,
)
from lossproof.formula.domain import Domain
from lossproof.formula.functions import EVEN, FUNCTIONS, heads, undone
from lossproof.formula.linear import is_feasible

Result = TypeVar("Result")

_PRECISIONS = (ranges.PRECISION, 4096)  # the second tells apart the longest numbers that are read
_SHARP = 60  # bits, a few more than a float has
_RUN = 20  # what each run of a calculation costs beside its signs, in parts of expressions
_MOST_FORKS = 40  # on the way to one cell. Huber's loss takes two.
_INTEGRALS = heads(lambda row: row.is_integral)
_RAY, _SHARE = Domain(Fraction(0)), Domain(Fraction(0), Fraction(1))


class Fork(Exception):
    """The cell must be taken in these parts, which cover it."""

    def __init__(self, parts: Iterable["Cell"]) -> None:
        self.parts = list(parts)


@dataclass
class Allowance:
    """The work that is left, in parts of expressions, so that no outcome depends on the machine."""

    left: int = 0

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise Undecided


@dataclass(frozen=True, eq=False)
class Cell:
    """The points `place`, as its symbols range over `box` and keep the signs in `facts`."""

    box: Box
    place: Mapping[sp.Symbol, sp.Expr]
    facts: tuple[tuple[sp.Expr, int], ...] = ()  # what could not be solved; they may hold nowhere
    choices: Mapping[sp.Basic, int] = field(default_factory=dict)
    depth: int = 0
    allowance: Allowance = field(default_factory=Allowance)  # shared by all that `explore` takes

    @classmethod
    def whole(cls, box: Box) -> "Cell":
        return cls(Box(box, box.score, box.label), {x: x for x in box})

    @classmethod
    def point(cls, place: Mapping[sp.Symbol, sp.Expr], box: Box) -> "Cell":
        return cls(Box({}, box.score, box.label), place)

    @property
    def is_empty(self) -> bool:
        """Whether the facts are plainly false, alone or together."""
        if any(sign not in ranges.signs(fact, self.box) for fact, sign in self.facts):
            return True
        bounds = (
            (s * x, bool(sign)) for x, sign in self.facts for s in ([sign] if sign else (1, -1))
        )
        return bool(self.facts[1:]) and not is_feasible(bounds)

    @property
    def has_an_equation(self) -> bool:
        return any(not sign for _, sign in self.facts)

    def sign(self, expr: sp.Expr) -> int:
        """Of an expression that is smooth on the cell."""
        self.allowance.spend(symbolic.size(expr))
        if len(possible := ranges.signs(expr, self.box)) == 1:
            return min(possible)
        if expr.is_number:
            return ranges.sign_of(number_ball(expr)) or 0
        if expr.is_Mul:
            return math.prod(map(self.sign, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return self.sign(expr.base) ** abs(expr.exp.p)
        if expr.is_Pow:  # only (-1)^n, for a whole n, has a base that is not positive
            return self._supposed(expr, NONZERO) if expr.base.is_negative else 1
        self.fork_on_values(expr)
        (number, _), *factors = normal.factors(expr, self.box)
        signs = (self._factor_sign(base) ** abs(n) for base, n in factors)
        return math.prod(signs, start=int(sp.sign(number)))

    def same(self, a: sp.Expr, b: sp.Expr) -> bool:
        """Whether two smooth expressions are shown to be equal on the cell."""
        if normal.same(a, b, self.box):
            return True
        self.fork_on_values(sp.Tuple(a, b))
        x, gap = self.box.score, a - b
        if self.has_an_equation:
            factors = (normal.factors(form, self.box) for form in (gap, normal.unfold(gap)))
            return any(
                n > 0 and self._known(base) == 0 for found in factors for base, n in found[1:]
            )
        # Logarithms and arctangents have laws that the normal form lacks, but their slopes do not.
        if (
            self.facts
            or self.choices
            or not (gap.has(x) and gap.has(*_INTEGRALS) and self.box[x].is_interval)
        ):
            return False
        if not normal.same(symbolic.derivative(gap, x), sp.S.Zero, self.box):
            return False
        start = {x: exact(sampling.values_in(self.box[x])[0])}
        return normal.same(symbolic.substitute(gap, start, self.box), sp.S.Zero, self.box)

    def is_whole(self, expr: sp.Expr) -> bool:
        self.fork_on_values(expr)
        if expr.is_Rational:
            return bool(expr.is_Integer)
        if expr.is_number and not ranges.evaluate(expr, {}).contains_integer():
            return False
        number, rest = expr.as_coeff_Add(rational=True)
        return bool(self.choice(rest + number % 1, (False, True)))

    def fork_on_values(self, expr: sp.Basic) -> None:
        """Take a symbol of `expr` value by value, if one has finitely many."""
        for x, domain in self.box.of(expr).items():
            if domain.values:
                raise Fork(self._moved(x, exact(value)) for value in domain.values)

    def _factor_sign(self, factor: sp.Expr) -> int:
        if factor.is_Pow or factor.is_Mul or factor.is_number:
            return self.sign(factor)
        if len(possible := ranges.signs(factor, self.box)) == 1:
            return min(possible)
        if (known := self._known(factor)) is not None:
            return known
        # The score first, so that the others keep their coordinates. A fact should keep its own.
        in_facts = sp.Tuple(*(fact for fact, _ in self.facts)).free_symbols
        for x in sorted(filter(factor.has, self.box), key=in_facts.__contains__):
            if x in in_facts and symbolic.derivative(factor, x).has(x):
                continue  # a root in a fact would make it ever longer
            if (found := self._solved(factor, x)) is not None:
                return found
        for root in sp.ordered(p for p in factor.atoms(sp.Pow) if p.exp == sp.S.Half):
            a, b = factor.coeff(root, 0), factor.coeff(root)
            if b != 0 and sp.expand_mul(a + b * root) == factor and not (a + b).has(root):
                left, right = self.sign(a), self.sign(b)  # the greater square decides
                if left * right >= 0:
                    return left or right
                return left * self.sign(a**2 - b**2 * root.base)
        with contextlib.suppress(Undecided):
            opened = normal.unfold(factor)
            if opened != factor and normal.factor(opened, self.box) != factor:
                return self.sign(opened)
        return self._supposed(factor, possible)

    def _known(self, factor: sp.Expr) -> int | None:
        """Its sign, if it is a fact's expression times something of a plain sign."""
        for known, sign in self.facts:
            if known.free_symbols >= factor.free_symbols and known != 0:
                with contextlib.suppress(Undecided):
                    rest = normal.factor(known / factor, self.box)
                    sides = ranges.signs(rest, self.box)
                    if sides in (POSITIVE, NEGATIVE) and not any(
                        symbolic.open_conditions(rest, self.box)
                    ):
                        return sign * min(sides)
        return None

    def _supposed(self, factor: sp.Expr, possible: Signs) -> int:
        if (known := self._known(factor)) is not None:
            return known
        zeros = (known for known, sign in self.facts if not sign)
        if any(_have_no_common_root(factor, zero) for zero in zeros):
            possible -= ZERO
        raise Fork(
            replace(self, facts=(*self.facts, (factor, sign)), depth=self.depth + 1)
            for sign in sorted(possible)
        )

    def choice(self, question: sp.Basic, answers: Iterable[int]) -> int:
        """Where nothing decides a question, each answer gets a cell."""
        if question not in self.choices:
            raise Fork(
                replace(self, choices={**self.choices, question: answer}, depth=self.depth + 1)
                for answer in answers
            )
        return self.choices[question]

    def _solved(self, total: sp.Expr, x: sp.Symbol) -> int | None:
        """The sign of `total`, if it is linear in x or in one part that holds x, or quadratic."""
        by_part: dict[sp.Expr, sp.Expr] = {}
        for term in sp.Add.make_args(total):
            coefficient, part = term.as_independent(x, as_Add=False)
            by_part[part] = by_part.get(part, sp.S.Zero) + coefficient
        rest = by_part.pop(sp.S.One, sp.S.Zero)
        if by_part.keys() == {x, x**2}:
            return self._quadratic(x, by_part[x**2], by_part[x], rest)
        (part, slope), *others = by_part.items()
        if others or not (part == x or _can_undo(part, x)):
            return None
        if not (side := self.sign(slope)):
            return self.sign(rest)
        return side * self._compared(part, -rest / slope, x)

    def _quadratic(self, x: sp.Symbol, a: sp.Expr, b: sp.Expr, c: sp.Expr) -> int:
        if not (side := self.sign(a)):
            return self.sign(b * x + c)
        if (crosses := self.sign(square := b**2 - 4 * a * c)) < 0:
            return side
        root = self.power(square, sp.S.Half) if crosses else sp.S.Zero
        return side * math.prod(self._beside(x, (s * root - b) / (2 * a)) for s in (1, -1))

    def power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        """Of a positive base. SymPy writes the root of a square as an absolute value."""
        result = symbolic.power(base, exponent, self.box)
        return result.replace(sp.Abs, lambda u: self.sign(u) * u) if result.has(sp.Abs) else result

    def _compared(self, part: sp.Expr, value: sp.Expr, x: sp.Symbol) -> int:
        """The sign of part - value, where `value` does not hold x."""
        if part == x:
            return self._beside(x, value)
        inner = part.args[0]
        if part.is_Pow:
            side = self.sign(inner) if part.exp.is_Integer else 1
            own = side ** abs(part.exp.p) if part.exp.is_Integer else 1
            if own * (other := self.sign(value)) <= 0:
                return own or -other
            if not (direction := self.sign(part.exp)):
                return self.sign(1 - value)
            return own * direction * self.sign(side * inner - self.power(own * value, 1 / part.exp))
        row = FUNCTIONS[part.func]
        for end, side in ((row.values.low, 1), (row.values.high, -1)):
            if is_finite(end) and side * self.sign(value - exact(end)) <= 0:
                return side
        if (argument := undone(part.func, value)) is None:
            return self._supposed(part - value, ANY)
        return row.direction * self.sign(inner - argument)

    def _beside(self, x: sp.Symbol, root: sp.Expr) -> int:
        """The sign of x - root."""
        domain = self.box[x]
        if len(possible := ranges.signs(x - root, self.box)) == 1:
            return min(possible)
        if root.is_Rational:
            self._cut(x, domain, fraction(root))
        ends = {-1: domain.low, 1: domain.high}
        for end in (end for end in ends.values() if end in domain):
            # Of whole numbers, what is left would have a closed end again.
            self._cut(x, domain.hull, end)
        for side, end in ends.items():
            if is_finite(end) and side * self.sign(root - exact(end)) >= 0:
                return -side
        around = (
            self._moved(x, root + (exact(end) - root) * x, _SHARE)
            if is_finite(end)
            else self._moved(x, root + side * x, _RAY)
            for side, end in ends.items()
        )
        raise Fork([*around, self._moved(x, root)])

    def _cut(self, x: sp.Symbol, domain: Domain, point: Fraction | float) -> NoReturn:
        sides = Domain(high=point), Domain(low=point), Domain.of([Fraction(point)])
        parts = filter(None, map(domain.intersect, sides))
        raise Fork(
            self._moved(x, exact(part.low)) if part.low == part.high else self._moved(x, x, part)
            for part in parts
        )

    def _moved(self, x: sp.Symbol, value: sp.Expr, domain: Domain | None = None) -> "Cell":
        """With `value` for x. Any x in `value` is a new coordinate, which ranges over `domain`."""
        domains = {s: d for s, d in {**self.box, x: domain}.items() if d}
        return Cell(
            Box(domains, self.box.score, self.box.label),
            {s: place.xreplace({x: value}) for s, place in self.place.items()},
            tuple((known.xreplace({x: value}), sign) for known, sign in self.facts),
            {question.xreplace({x: value}): answer for question, answer in self.choices.items()},
            self.depth + 1,
            self.allowance,
        )


def _have_no_common_root(a: sp.Expr, b: sp.Expr) -> bool:
    symbols = a.free_symbols | b.free_symbols
    if len(symbols) != 1 or not all(p.is_polynomial(*symbols) for p in (a, b)):
        return False
    first, second = (sp.Poly(p, *symbols) for p in (a, b))
    return (
        all(p.domain.is_QQ or p.domain.is_ZZ for p in (first, second))
        and first.gcd(second).is_ground
    )


def _can_undo(part: sp.Expr, x: sp.Symbol) -> bool:
    if part.is_Pow:
        return not part.exp.has(x)
    row = FUNCTIONS.get(part.func)
    return bool(row and row.direction and row.mirror != EVEN)


@functools.lru_cache(maxsize=4096)
def number_ball(number: sp.Expr) -> arb:
    """Exactly zero, or as sharp as a float."""
    for precision in _PRECISIONS:
        ball = ranges.evaluate(number, {}, precision)
        if ball.is_zero() or (ball.is_finite() and ball.rel_accuracy_bits() > _SHARP):
            return ball
        number = normal.factor(normal.unfold(number), Box({}))  # in which large terms cancel
    raise Undecided


def explore(
    task: Callable[[Cell], Result], cells: Iterable[Cell], budget: int
) -> Iterator[tuple[Cell, Result | None]]:
    """Cells that cover `cells`, each with what `task` gives there, or None if that is undecided.

    `budget` is the allowance for all of them together.
    """
    allowance = Allowance(budget)
    waiting = [replace(cell, allowance=allowance) for cell in cells][::-1]
    while waiting:
        cell, result = waiting.pop(), None
        if allowance.left > 0 and cell.depth <= _MOST_FORKS:
            try:
                allowance.spend(_RUN)
                result = task(cell)
            except Fork as fork:
                waiting += [part for part in fork.parts[::-1] if not part.is_empty]
                continue
            except (Undecided, RecursionError):
                pass
        yield cell, result
