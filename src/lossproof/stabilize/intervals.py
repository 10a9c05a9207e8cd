"""The probability of an interval, F(b) - F(a), which cancels wholly as the interval narrows.

Where F is rational in an exponential, the difference has a factor that holds only the interval's
width. Where F is the normal distribution, a narrow interval is an integral of the density, by
Gauss's rule. Its derivatives are then moments about the middle of the interval. In a tail they are
moments about the interval's inner end.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping

import sympy as sp
from flint import arb

from lossproof.algebra.box import Undecided
from lossproof.algebra.ratio import Ratio
from lossproof.formula.functions import Phi, elementary
from lossproof.oracle.balls import enclose
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.stabilize.field import Field
from lossproof.stabilize.series import erfc_tail

_NODES = 14  # of the rule, which then serves these sizes of tilt and bend to an ulp
_MOST_TILT, _MOST_BEND = 4, 1
_DIGITS = 25  # of a node or a weight


class Moment(sp.Function):
    """The mean of s^k exp(-tilt s - bend s^2) over -1 < s < 1, of the arguments k, tilt, bend."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        k, *others = self.args
        return -Moment(k + argindex - 1, *others)


class TailMoment(sp.Function):
    """The integral of s^k exp(-2 x s - s^2) over s > 0, of the arguments k and x."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -2 * TailMoment(self.args[0] + 1, self.args[1])


class Whole(sp.Function):
    """Its argument, which stays one atom, so that no product with it is multiplied out."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.One


class MomentField(Field):
    def _read(self, expr: sp.Expr) -> Ratio:
        if isinstance(expr, Whole):
            return self.generator("whole", self.read(*expr.args), lambda ball: ball)
        if isinstance(expr, TailMoment):
            k, x = int(expr.args[0]), self.simplest(self.read(expr.args[1]))
            self.features[x] = None
            return self.generator("tail_moment", x, functools.partial(_tail_moment_ball, k), k)
        if not isinstance(expr, Moment):
            return super()._read(expr)
        tilt, bend = (self.simplest(self.read(arg)) for arg in expr.args[1:])
        self.features[tilt] = self.features[bend] = None
        if not (abs(self.value(tilt)) < _MOST_TILT and self.value(bend) < _MOST_BEND):
            raise Undecided
        k = int(expr.args[0])
        ball = functools.partial(_moment_ball, k, self.value(bend))
        return self.generator("moment", tilt, ball, (k, bend))


def in_factors(expr: sp.Expr) -> list[sp.Expr]:
    """Ways to spell each log(f(b) - f(a)) as a sum. They ignore signs, so only derivatives hold.

    The second is in sinh and cosh, for a narrow interval about the middle of the distribution.
    """

    plain = expr.replace(sp.log, lambda x: _log_in_factors(x) if x.is_Add else sp.log(x))
    return [] if plain == expr else [plain, plain.replace(sp.log, _centred)]


def _centred(x: sp.Expr) -> sp.Expr:
    """log(1 + exp(u)) as u/2 + log(exp(-u/2) + exp(u/2)), and likewise for a difference."""
    constant, power = x.as_coeff_Add()
    if not (constant and isinstance(power, sp.exp)):
        return sp.log(x)
    return power.exp / 2 + sp.log(constant * sp.exp(-power.exp / 2) + sp.exp(power.exp / 2))


def _log_in_factors(total: sp.Expr) -> sp.Expr:
    t, ratio = sp.Dummy(), sp.Dummy()
    for weight, *ends in _twins(total):
        powers = [_outer_exponentials(elementary(end)) for end in ends[:: 1 if weight > 0 else -1]]
        if any(len(found) != 1 for found in powers):
            continue
        (first,), (second,) = powers
        plain = elementary(total).xreplace({first: t, second: t * ratio})
        if plain.free_symbols == {t, ratio}:
            shown = {t: first, ratio: sp.exp(sp.factor(second.exp - first.exp))}
            _, factors = sp.factor(plain).as_independent(t, ratio, as_Add=False)
            logs = (k * sp.log(x.xreplace(shown)) for x, k in factors.as_powers_dict().items())
            return sp.Add(*logs)
    return sp.log(total)


def _outer_exponentials(expr: sp.Expr) -> set[sp.Expr]:
    return {expr} if isinstance(expr, sp.exp) else set().union(*map(_outer_exponentials, expr.args))


def by_moments(expr: sp.Expr) -> sp.Expr:
    """With each difference of two error functions as the integral between their arguments."""

    def integrated(total: sp.Expr) -> sp.Expr:
        for weight, upper, lower in _twins(total):
            if isinstance(upper, sp.erf):
                middle, half = (sp.factor((upper.args[0] + s * lower.args[0]) / 2) for s in (1, -1))
                mean = sp.exp(-(middle**2)) * Moment(0, 2 * middle * half, half**2)
                return total + weight * (lower - upper + 4 * half * mean / sp.sqrt(sp.pi))
        return total

    found = _in_erf(expr).replace(lambda e: e.is_Add, integrated)
    return found if found.has(Moment) else expr


def in_a_tail(expr: sp.Expr, point: Mapping[sp.Symbol, float]) -> sp.Expr:
    """With the logarithm of each tail's probability as minus a square, plus what varies slowly.

    The probability of an interval that reaches into both tails is large, and is kept whole.
    """
    balls = {s: arb(x) for s, x in point.items()}

    def apart(total: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """x and the rest, where `total` is exp(-x^2) times that."""
        weights = {f: w for f, w in total.as_coefficients_dict().items() if isinstance(f, sp.erf)}
        values = {f: enclose(f.args[0], balls).mid() for f in sp.ordered(weights)}
        sides = {f: -1 if value < 0 else 1 for f, value in values.items()}
        if not sides or total.xreplace(sides) != 0:
            return sp.S.Zero, Whole(total) if len(sides) > 1 else total
        inner, terms = min(values, key=lambda f: abs(values[f])).args[0], []
        for f, side in sides.items():
            decay = sp.exp(sp.factor(inner**2 - f.args[0] ** 2))
            terms.append(-side * weights[f] * decay * TailMoment(0, side * f.args[0]))
        return inner, 2 * sp.Add(*terms) / sp.sqrt(sp.pi)

    def logarithm(product: sp.Expr) -> sp.Expr:
        parts = [(*apart(base), k) for base, k in product.as_powers_dict().items()]
        if not any(rest.has(TailMoment, Whole) for _, rest, _ in parts):
            return sp.log(product)
        others = sp.log(sp.Mul(*(rest**k for x, rest, k in parts if x == 0)))
        return sp.Add(others, *(k * sp.log(rest) - k * x**2 for x, rest, k in parts if x != 0))

    found = _in_erf(expr).replace(sp.log, logarithm)
    return found if found.has(TailMoment, Whole) else expr


@functools.lru_cache(maxsize=16)
def _in_erf(expr: sp.Expr) -> sp.Expr:
    if not expr.has(Phi, sp.erfc):
        return expr
    return elementary(expr).replace(sp.erfc, lambda x: 1 - sp.erf(x))


def _twins(total: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr, sp.Expr]]:
    """Each weight, f(b) and f(a) for which weight * (f(b) - f(a)) is among the terms."""
    calls = [(f, w) for f, w in total.as_coefficients_dict().items() if f.is_Function or f.is_Pow]
    for (f, weight), (g, other) in itertools.combinations(calls, 2):
        if f.func is g.func and weight == -other:
            yield weight, f, g
        elif f.func is g.func is sp.erf and weight == other:  # SymPy has moved a sign out of one
            yield weight, f, sp.erf(-g.args[0], evaluate=False)


@functools.cache
def _rule() -> list[tuple[sp.Rational, sp.Rational]]:
    """Its positive nodes, and their weights."""
    pairs = (arb.legendre_p_root(_NODES, i, weight=True) for i in range(_NODES // 2))
    return [tuple(sp.Rational(x.str(_DIGITS, radius=False)) for x in pair) for pair in pairs]


def _tail_moment_ball(k: int, x: arb) -> arb:
    tails = [erfc_tail(depth, x) for depth in range(1, k + 2)]
    return math.prod(tails[:k], start=1 / (x + tails[0]) / 2)


def _moment_ball(k: int, bend: arb, tilt: arb) -> arb:
    nodes = ((arb(float(s)) * side, float(w)) for s, w in _rule() for side in (1, -1))
    return sum((s**k * (-tilt * s - bend * s * s).exp() * w / 2 for s, w in nodes), arb(0))


def moment(k: int, tilt: Node, bend: Node) -> Node:
    """Nodes that mirror each other are taken together, so an odd moment keeps its digits at 0."""
    terms = []
    for s, weight in _rule():
        rise = graph.call("expm1", graph.product([graph.const(s), graph.call("abs", tilt)]))
        grown = graph.add(rise, graph.ONE)
        first = rise if k % 2 else grown  # to make twice the sinh, or twice the cosh
        both = graph.add(first, graph.product([rise if k % 2 else graph.ONE], [grown]))
        bell = graph.call("exp", graph.product([graph.const(-(s**2)), bend]))
        terms.append(graph.product([graph.const(weight * s**k / 2), graph.product([bell, both])]))
    total = graph.total(terms)
    if k % 2:
        return graph.node("where", graph.less(tilt, graph.ZERO), total, graph.neg(total))
    return total
