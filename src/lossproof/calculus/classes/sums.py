"""What can be done with a sum over the classes: contract a delta, or know its value."""

import itertools
from collections.abc import Callable, Iterable

import sympy as sp

from lossproof.calculus.classes.notation import Notation
from lossproof.calculus.layout import times
from lossproof.calculus.lettering import spelled
from lossproof.formula.vectors import K, at_class, total

TRUE_CLASS = "only the true class counts"
_LETTERS = "ABCEFH"  # for the sums that are left in a result


def spread(expr: sp.Expr, is_wanted: Callable[[sp.Expr], object]) -> list[sp.Expr]:
    """The terms of `expr`, once each wanted bracket is multiplied out."""
    if expr.is_Add and is_wanted(expr):
        return [term for arg in expr.args for term in spread(arg, is_wanted)]
    if expr.is_Mul:
        choices = itertools.product(*(spread(factor, is_wanted) for factor in expr.args))
        return [times(*factors) for factors in choices]
    return [expr]


class Sums:
    """`named` are the sums that got a name here."""

    def __init__(self, notation: Notation, tidy: Callable[[sp.Expr], sp.Expr]) -> None:
        self._notation, self._tidy = notation, tidy
        self.named: list[sp.Symbol] = []

    def contracted(self, expr: sp.Expr, index: sp.Symbol) -> sp.Expr:
        """With the term picked that a delta picks, and what belongs to `index` taken outside."""
        n = self._notation

        def contract(summand: sp.Expr) -> sp.Expr:
            if not n.of_class(summand, index):
                return total(summand)
            terms = spread(summand, lambda part: n.of_class(part, index))
            picked, others = sp.sift(terms, lambda term: term.has(n.units[index]), binary=True)
            return sp.Add(*(n.at(term, index) for term in picked), self._gathered(others))

        return expr.replace(total, contract)

    def apart(self, expr: sp.Expr) -> sp.Expr:
        """With the factors that all classes share outside each sum."""
        return expr.replace(total, lambda summand: self._gathered([summand]))

    def at_true_class(self, expr: sp.Expr) -> sp.Expr:
        """With its one term for each sum that a class number weights."""
        n = self._notation

        def pick(summand: sp.Expr) -> sp.Expr:
            return n.at(summand, n.c) if self.is_weighted(summand) else total(summand)

        return expr.replace(total, pick)

    def is_weighted(self, summand: sp.Expr) -> bool:
        n = self._notation
        return n.is_one_hot and at_class(summand, {n.y: sp.S.Zero}) == 0

    def evaluated(self, expr: sp.Expr) -> tuple[sp.Expr, str]:
        """With the parts of sums put in whose values are known, and the rule that says why."""
        reasons: dict[str, None] = {}

        def evaluate(summand: sp.Expr) -> sp.Expr:
            if self.is_weighted(summand) and not self._value(summand):
                reasons[TRUE_CLASS] = None
                return self._notation.at(summand, self._notation.c)
            known, rest = [], []
            for term in [summand] if self._value(summand) else spread(summand, self._is_per_class):
                weight, part = self._split(term)
                if found := self._value(part):
                    known.append(weight * found[0])
                    reasons[found[1]] = None
                else:
                    rest.append(term)
            return sp.Add(*known, self._gathered(rest)) if known else total(summand)

        return expr.replace(total, evaluate), "; ".join(sorted(filter(None, reasons)))

    def with_names(self, expr: sp.Expr) -> sp.Expr:
        """With a name for each sum but the plainest."""
        n = self._notation

        def name(summand: sp.Expr) -> sp.Expr:
            if summand.is_Symbol:
                return total(summand)
            if found := self._value(summand):
                return found[0]
            self.named.append(n.fresh(*_LETTERS))
            n.define(self.named[-1], total(summand))
            return self.named[-1]

        return expr.replace(total, name)

    def _value(self, summand: sp.Expr) -> tuple[sp.Expr, str] | None:
        """The sum of `summand`, and why."""
        n = self._notation
        if summand == 1:
            return K, f"there are {K} terms"
        if summand in n.shares or (n.is_one_hot and summand == n.y):
            return sp.S.One, f"{spelled(summand)} adds up to 1"
        for name in (name for name, value in n.names.items() if value == total(summand)):
            if name not in n.entries or name in n.own_names.values():
                return name, _defined(name)
        if summand in n.names:
            value = self._tidy(self.evaluated(total(n.names[summand]))[0])
            why = f"{spelled(summand)} adds up to 1" if value == 1 else _defined(summand)
            return None if value.has(total) else (value, why)
        return None

    def _gathered(self, terms: Iterable[sp.Expr]) -> sp.Expr:
        """Their sum over the classes, as one sum for each factor that moves and that all share."""
        n, groups = self._notation, dict[sp.Expr, sp.Expr]()
        for weight, part in map(self._split, terms):
            fixed, shared = weight.as_independent(*n.moving, *n.entries, as_Add=False)
            groups[shared] = groups.get(shared, 0) + times(fixed, part)
        found = []
        for shared, summand in groups.items():
            weight, part = self._split(self._tidy(summand))
            signs, factors = zip(*map(n.turned, sp.Mul.make_args(part)), strict=True)
            found.append(times(shared, weight, sp.Mul(*signs), total(sp.Mul(*factors))))
        return sp.Add(*found)

    def _split(self, term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """The factors that all classes share, and the others."""
        own, shared = sp.sift(sp.Mul.make_args(term), self._is_per_class, binary=True)
        return times(*shared), sp.Mul(*own)

    def _is_per_class(self, expr: sp.Expr) -> bool:
        return self._notation.is_per_class(expr)


def _defined(name: sp.Symbol) -> str:
    return f"definition of {spelled(name)}"
