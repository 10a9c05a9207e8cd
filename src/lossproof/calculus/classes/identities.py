"""Exact proofs of a step for every number of classes, which use no rule for deltas.

The classes that a line names are equal or not, and each way is taken in turn. A sum is written out
for those classes, and the sum over all others is an unknown. What is left is ordinary algebra.
"""

import functools
from collections.abc import Iterator, Mapping

import sympy as sp

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import POSITIVE, Box, Undecided
from lossproof.calculus.classes.notation import Indicator, Notation, pieces_of
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.functions import PARTIAL, opened
from lossproof.formula.vectors import K, total

_OWN = sp.Dummy("own")  # the class of a line that has an entry for each
_OTHER = -1  # the place of any class that the line does not name


class ClassProver:
    def __init__(self, notation: Notation, box: Box) -> None:
        self._notation, self._box = notation, box
        self._ways: dict[tuple[tuple[sp.Symbol, int], ...], _Way] = {}

    def equal(self, a: sp.Expr, b: sp.Expr) -> bool:
        """Whether a = b is proved, wherever both are smooth."""
        n, both = self._notation, sp.Tuple(a, b)
        named = [i for i in (n.j, n.k) if n.of_class(both, i)]
        named += [n.c] * n.is_one_hot + [_OWN] * n.is_per_class(both)
        ways = (self._way(tuple(zip(named, at, strict=True))) for at in _partitions(len(named)))
        try:
            return a == b or all(way.equal(a, b) for way in ways)
        except Undecided:
            return False

    def _way(self, places: tuple[tuple[sp.Symbol, int], ...]) -> "_Way":
        if places not in self._ways:
            self._ways[places] = _Way(self._notation, self._box, dict(places))
        return self._ways[places]


def _partitions(count: int) -> Iterator[tuple[int, ...]]:
    """Each way for so many classes to be equal or not, as a place for each."""
    if not count:
        yield ()
        return
    for first in _partitions(count - 1):
        yield from ((*first, place) for place in range(len({*first}) + 1))


class _Way:
    """Lines in plain symbols, where the named classes have these `places`."""

    def __init__(self, notation: Notation, box: Box, places: Mapping[sp.Symbol, int]) -> None:
        self._notation, self._places, self._count = notation, places, len({*places.values()})
        self._box, self._domains = box, dict(box)
        self._symbols: dict[sp.Basic, sp.Dummy] = {}  # of entries, indicators and unknown sums
        self._summands: dict[sp.Dummy, sp.Expr] = {}
        self._of_others: set[sp.Dummy] = set()
        self._indicators: set[sp.Dummy] = set()
        self._plain = functools.cache(self._work_out)
        self._reduced = functools.cache(self._reduce)

    def equal(self, a: sp.Expr, b: sp.Expr) -> bool:
        left, right = (self._plain(x, self._places.get(_OWN, _OTHER)) for x in (a, b))
        if left == right or self._is_zero(self._reduced(left - right)):
            return True
        return self._is_zero(left - right) or self._is_zero(
            self._reduced(self._joined(left, right))
        )

    def _is_zero(self, gap: sp.Expr) -> bool:
        if gap.has(*self._indicators):
            gap = sp.Add(*self._terms(gap))
        return normal.same(gap, sp.S.Zero, self._whole_box())

    def _work_out(self, expr: sp.Basic, place: int) -> sp.Basic:
        n = self._notation
        if expr in n.entries:
            vector, index = n.entries[expr]
            return self._plain(vector, self._places[index])
        if expr in n.names:
            return self._plain(n.names[expr], place if expr in n.vectors else _OTHER)
        for index in (i for i, unit in n.units.items() if unit == expr):
            return sp.Integer(self._places[index] == place)
        if expr in n.vectors:
            return self._symbol(sp.Tuple(expr, place), self._box.get(expr, REALS), place == _OTHER)
        if isinstance(expr, total):
            terms = (self._plain(expr.args[0], at) for at in range(self._count))
            return sp.Add(*terms, self._over_others(self._plain(expr.args[0], _OTHER)))
        if isinstance(expr, sp.Derivative):
            scores = (self._plain(score, place) for score in expr.variables)
            return functools.reduce(self._derivative, scores, self._plain(expr.expr, place))
        if (other := _respelled(expr)) is not None:
            return self._plain(other, place)
        args = [self._plain(arg, place) for arg in expr.args]
        if isinstance(expr, Indicator):
            return self._indicator(*args)
        if isinstance(expr, sp.Abs | sp.sign):
            way = -1 if args[0].could_extract_minus_sign() else 1
            side = way * (2 * self._indicator(sp.Gt(way * args[0], 0, evaluate=False)) - 1)
            return side * args[0] if isinstance(expr, sp.Abs) else side
        if expr.is_Mul and sp.S.Zero in args:  # 0 log 0 is 0
            return sp.S.Zero
        return expr.func(*args) if args else expr

    def _symbol(self, key: sp.Basic, domain: Domain, is_of_others: bool) -> sp.Dummy:
        if key not in self._symbols:
            self._domains[self._symbols.setdefault(key, sp.Dummy(real=True))] = domain
            self._of_others |= {self._symbols[key]} if is_of_others else set()
        return self._symbols[key]

    def _indicator(self, test: sp.Basic) -> sp.Expr:
        """Off its border it is a constant."""
        if test in (sp.true, sp.false):
            return sp.Integer(bool(test))
        self._indicators.add(found := self._symbol(test, REALS, test.has(*self._of_others)))
        return found

    def _over_others(self, summand: sp.Expr) -> sp.Expr:
        if not summand.has(*self._of_others):
            return (K - self._count) * summand
        whole = self._unknown(total(summand), summand)
        self._summands[whole] = summand
        return whole

    def _unknown(self, key: sp.Basic, summand: sp.Expr) -> sp.Dummy:
        """An identity for positive sums holds by continuity where no other class is left."""
        is_positive = ranges.signs(summand, self._whole_box()) == POSITIVE
        return self._symbol(key, Domain(0) if is_positive else REALS, False)

    def _derivative(self, expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
        """The other classes' terms depend on a named score through the sums inside them."""
        through = (
            symbolic.derivative(expr, whole) * self._over_others(self._derivative(summand, x))
            for whole, summand in list(self._summands.items())
            if expr.has(whole)
        )
        return sp.Add(symbolic.derivative(expr, x), *through)

    def _reduce(self, expr: sp.Expr) -> sp.Expr:
        """With each unknown sum as a combination of the sums of single products."""
        sums = sp.ordered(expr.free_symbols & self._summands.keys())
        return expr.xreplace({s: self._spread(self._reduced(self._summands[s])) for s in sums})

    def _spread(self, summand: sp.Expr) -> sp.Expr:
        parts = (t.as_independent(*self._of_others, as_Add=False) for t in self._terms(summand))
        return sp.Add(*(shared * self._of_a_product(own) for shared, own in parts))

    def _of_a_product(self, own: sp.Expr) -> sp.Expr:
        """As the sum over all classes less the named terms, which keeps denominators short."""
        entries = [
            key for key, s in self._symbols.items() if isinstance(key, sp.Tuple) and own.has(s)
        ]
        if not entries or own.has(*self._indicators):
            return self._over_others(own)
        named = (
            own.xreplace({self._symbols[key]: self._plain(key[0], place) for key in entries})
            for place in range(self._count)
        )
        return self._unknown(sp.Sum(own, (_OWN, 1, K)), own) - sp.Add(*named)

    def _terms(self, expr: sp.Expr) -> list[sp.Expr]:
        """Multiplied out. An indicator is its own square."""
        terms, below = normal.terms(normal.unfold(expr), self._whole_box())
        powers = (p for term in terms for p in term.atoms(sp.Pow) if p.base in self._indicators)
        bases = {power: power.base for power in powers}
        return [term.xreplace(bases) / below for term in terms]

    def _joined(self, a: sp.Expr, b: sp.Expr) -> sp.Expr:
        """a - b, with one sum for those that only one side has, if it is linear in them."""
        gap, sums = a - b, [*sp.ordered((a.free_symbols ^ b.free_symbols) & self._summands.keys())]
        weights = [symbolic.derivative(gap, whole) for whole in sums]
        if any(weight.has(*sums, *self._of_others) for weight in weights):
            raise Undecided
        summand = sp.Add(*(w * self._summands[s] for w, s in zip(weights, sums, strict=True)))
        return gap.xreplace(dict.fromkeys(sums, sp.S.Zero)) + self._over_others(summand)

    def _whole_box(self) -> Box:
        return Box(self._domains, relations=self._box.relations)


def _respelled(expr: sp.Basic) -> sp.Expr | None:
    """A kink in indicators, or a function by its definition."""
    if isinstance(expr, sp.Piecewise | sp.Max | sp.Min):
        return sp.Add(*(weight * value for weight, value in pieces_of(expr)))
    return opened(expr.func, *expr.args) if isinstance(expr, PARTIAL) else None
