"""The steps that differentiate an expression over classes in the score of one class."""

from collections.abc import Iterator

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import NONNEGATIVE, Box
from lossproof.calculus.bases import in_terms_of
from lossproof.calculus.classes.arranging import arranged
from lossproof.calculus.classes.notation import Indicator, Notation, pieces_of
from lossproof.calculus.classes.softmaxes import Softmax
from lossproof.calculus.classes.sums import TRUE_CLASS, Sums, spread
from lossproof.calculus.classes.witness import Rows
from lossproof.calculus.layout import length, times
from lossproof.calculus.lettering import spelled
from lossproof.calculus.rules import Rules, Slope
from lossproof.calculus.smooth import Smooth, simplification
from lossproof.calculus.tidy import Tidier
from lossproof.document import Chain, Step
from lossproof.formula.domain import Domain
from lossproof.formula.vectors import at_class, total


class ClassRules(Rules):
    """Differentiates in the score of the class `index`."""

    def __init__(self, notation: Notation, index: sp.Symbol) -> None:
        super().__init__(notation.entry(notation.z, index))
        self._notation, self._unit, self.moving = notation, notation.units[index], notation.moving

    def _linear(self, expr: sp.Expr, slope: Slope) -> sp.Expr:
        n = self._notation
        vector, index = n.entries.get(expr, (expr, None))
        if vector == n.z:
            return n.entry(self._unit, index) if index else self._unit
        if isinstance(expr, total) and self.moves(expr):
            return total(self._linear(expr.args[0], slope))
        return sp.S.Zero if isinstance(expr, Indicator) else super()._linear(expr, slope)

    def _rule(self, expr: sp.Expr, slope: Slope) -> tuple[str, sp.Expr]:
        if not isinstance(expr, sp.Piecewise | sp.Max | sp.Min):
            return super()._rule(expr, slope)
        terms = (self._plain(weight) * slope(value) for weight, value in pieces_of(expr))
        return "the slope of the piece that applies", sp.Add(*terms)

    def _plain(self, weight: sp.Expr) -> sp.Expr:
        """[y = 1] is y."""
        y = self._notation.y
        if not (self._notation.is_one_hot and weight.free_symbols == {y}) or weight.has(total):
            return weight
        one, zero = (at_class(weight, {y: sp.Integer(n)}) for n in (1, 0))
        return (y * one + (1 - y) * zero).replace(Indicator, lambda test: sp.Integer(bool(test)))


class ClassSmooth(Smooth):
    """A name is differentiated once, in the score of j. Its other slopes are cases of that."""

    def __init__(self, notation: Notation, softmaxes: list[Softmax], box: Box) -> None:
        self._notation, self._softmaxes, self._box = notation, softmaxes, box
        self.points, self.definitions = Rows(box, notation), notation.names
        self.tidy = Tidier(self.points)
        self.sums = Sums(notation, self.tidy)
        self.rules = {
            r.score: r for r in (ClassRules(notation, i) for i in (notation.j, notation.k))
        }
        self._shared, self._name_chains = None, {}
        self.is_pinned = False  # whether a sum that the label weights is taken as its one term

    @property
    def name_chains(self) -> dict[sp.Derivative, Chain]:
        return self._name_chains

    def expansion(self, expr: sp.Expr) -> list[Step]:
        pinned = self.sums.at_true_class(expr) if self.is_pinned else expr
        first = [Step(TRUE_CLASS, pinned)] * (pinned != expr)
        return [*first, *super().expansion(pinned)]

    def _is_nonnegative(self, expr: sp.Expr) -> bool:
        n, box = self._notation, self._box
        for name in (name for one in self._softmaxes for name in (one.share, one.denominator)):
            box = box.where(name, Domain(0))
        plain = expr.xreplace({s: vector for s, (vector, _) in n.entries.items() if s == expr})
        is_known = plain.free_symbols <= box.keys() and not plain.has(total)
        return is_known and ranges.signs(plain, box) <= NONNEGATIVE

    def _slope(self, name: sp.Symbol, z: sp.Symbol) -> sp.Expr:
        n, first = self._notation, next(iter(self.rules))
        vector, index = n.entries.get(name, (name, None))
        found = super()._slope(vector, first)
        if index == n.c:
            found, slope = self.tidy(n.at(found, n.c)), self.rules[first].pending(name)
            self._name_chains[slope] = Chain(slope, (Step("the true class's entry", found),))
        found = found if z == first else n.renamed(found, n.j, n.k)
        return n.at(found, n.j) if index == n.j else found

    def _simplified(self, line: sp.Expr, z: sp.Symbol, own: sp.Symbol | None) -> Iterator[Step]:
        n, sums = self._notation, self.sums
        if (found := _absorbed(line)) != line:
            yield Step("where the test fails, the product is 0 anyway", line := found)
        if (found := sums.contracted(line, n.entries[z][1])) != line:
            yield Step("contract the delta", line := found)
        for one in self._softmaxes:
            if length(self.tidy(found := self._in_shares(line, one))) < length(self.tidy(line)):
                yield Step(f"definition of {spelled(one.share)}", line := found)
        found, why = sums.evaluated(line)
        if found != line:
            yield Step(why, line := found)
        if names := sorted(
            (found := sums.with_names(line)).free_symbols - line.free_symbols, key=str
        ):
            yield Step(f"definition of {spelled(*names)}", line := found)
        if (found := arranged(line, n, self.tidy)) != line:
            yield Step(simplification(line, found, ()), found)

    def _in_shares(self, expr: sp.Expr, one: Softmax) -> sp.Expr:
        """With p S for each exponential of the softmax p."""
        n, pair = self._notation, sp.Tuple(sp.exp(one.exponent), one.share * one.denominator)
        for power, value in (pair, *(n.at(pair, index) for index in n.units)):
            expr = in_terms_of(expr, power, value)
        inside = expr.replace(total, lambda summand: total(in_terms_of(summand, *pair)))
        return sp.Add(*spread(self.sums.apart(inside), lambda part: part.has(one.denominator)))


def _absorbed(expr: sp.Expr) -> sp.Expr:
    """[u > 0] max(0, u) is max(0, u)."""

    def absorb(*factors: sp.Expr) -> sp.Expr:
        hinges = (f.as_base_exp()[0] for f in factors)
        pieces = (pieces_of(x) for x in hinges if isinstance(x, sp.Max | sp.Min) and 0 in x.args)
        implied = {weight for (weight, _), (_, rest) in pieces if rest == 0}
        return times(*(factor for factor in factors if factor not in implied))

    return expr.replace(sp.Mul, absorb) if expr.has(Indicator) else expr
