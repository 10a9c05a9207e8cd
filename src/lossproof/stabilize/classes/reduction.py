"""A loss over classes as a function of a few numbers a row, each of which has known derivatives.

Those are the labelled class's probability and score, each logsumexp, and sums over the classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy as sp

from lossproof.formula.pieces import substitute
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K, at_class, logsumexp, softmax, total


class OutsideTheMethod(Exception):
    """Its text completes "The kernels cannot serve ..."."""


@dataclass(frozen=True)
class Chart:
    """The symbols for one softmax."""

    argument: sp.Expr  # in one class's score and label, the parameters, and numbers of the row
    p: sp.Dummy
    label_p: sp.Dummy
    log_sum: sp.Dummy


class Reduction:
    """With class numbers, each of `sums` leaves the labelled class out."""

    def __init__(self, formula: Formula) -> None:
        self.z, self.y, self.is_one_hot = formula.score, formula.label, formula.takes_class_numbers
        self.label_score = sp.Dummy("label_score", real=True)
        self.gap = sp.Dummy("gap", real=True)  # a class's score less the labelled one's
        self.charts: dict[sp.Expr, Chart] = {}
        self.sums: dict[sp.Dummy, sp.Expr] = {}  # each one's term
        self.made: list[Chart | sp.Dummy] = []  # charts and sums, each after those that it holds

    @property
    def per_class(self) -> set[sp.Symbol]:
        return {self.z, self.y, self.gap, *(chart.p for chart in self.charts.values())}

    def of(self, expr: sp.Expr) -> sp.Expr:
        found = self._visit(expr, is_ratio=False)
        for chart in self.charts.values():
            if found.has(chart.log_sum) and (score := self._score_in(chart, is_label=True)):
                terms = sp.Add.make_args(sp.expand_mul(found, deep=False))
                found = sp.Add(*(self._beside(x, chart.log_sum, score) for x in terms))
        return self._simplified(found)

    def _beside(self, term: sp.Expr, log_sum: sp.Symbol, score: sp.Expr) -> sp.Expr:
        """With the labelled class's `score` in terms of `log_sum`, where the two may cancel."""
        _, part = term.as_independent(self.label_score, as_Add=False)
        may_cancel = term.has(log_sum) or part == self.label_score
        return substitute(term, {self.label_score: score}) if may_cancel else term

    def gathered(self, expr: sp.Expr) -> sp.Expr:
        """With sums that cancel above a fraction as one: 1 - 2Σpy/(Σp² + Σy²) has Σ(p - y)²."""
        above, below = expr.as_numer_denom()
        factor, terms = sp.factor_terms(above).as_independent(*self.sums, as_Add=False)
        weights = terms.as_coefficients_dict()
        if below.has(*self.sums) and len(weights) > 1 and weights.keys() <= self.sums.keys():
            joined = sp.factor(terms.xreplace(self.sums))
            return expr if joined.is_Add else factor * self._sum(joined) / below
        return expr

    def _visit(self, expr: sp.Basic, is_ratio: bool) -> sp.Basic:
        """`is_ratio` says that it lies in a logarithm or a divisor, where only ratios may count."""
        is_ratio |= isinstance(expr, sp.log) or bool(expr.is_Pow and expr.exp.is_negative)
        args = [self._visit(arg, is_ratio) for arg in expr.args]
        if isinstance(expr, softmax | logsumexp):
            chart, shift = self._chart(*args)
            return chart.p if isinstance(expr, softmax) else chart.log_sum + shift
        if isinstance(expr, total):
            return self._total(self._in_probabilities(*args) if is_ratio else args[0])
        return substitute(expr, dict(zip(expr.args, args, strict=True)))

    def _chart(self, argument: sp.Expr) -> tuple[Chart, sp.Expr]:
        """That of `argument` less its part that is the same for all classes, and that part."""
        logs = {sp.log(c.p): c.argument - c.log_sum for c in self.charts.values()}
        spread = sp.expand_mul(substitute(argument, logs), deep=False)
        shift, own = spread.as_independent(*self.per_class, as_Add=True)
        if own.has(*(chart.p for chart in self.charts.values())):
            raise OutsideTheMethod("a softmax of the probabilities of another softmax")
        if own not in self.charts:
            p, label_p = (sp.Dummy(name, positive=True) for name in ("p", "label_p"))
            self.charts[own] = Chart(own, p, label_p, sp.Dummy("log_sum", real=True))
            self.made.append(self.charts[own])
        return self.charts[own], shift

    def _in_probabilities(self, term: sp.Expr) -> sp.Expr:
        """With each exp(a) that is a factor of one of its terms as exp(logsumexp(a)) softmax(a)."""
        if term.is_Add or term.is_Mul:
            return term.func(*map(self._in_probabilities, term.args))
        if not (isinstance(term, sp.exp) and term.has(self.z, self.y)):
            return term
        chart, shift = self._chart(*term.args)
        return sp.exp(chart.log_sum + shift) * chart.p

    def _total(self, term: sp.Expr) -> sp.Expr:
        if not self.is_one_hot:
            return self._sum(term)
        own = {chart.p: chart.label_p for chart in self.charts.values()}
        labelled = at_class(term, own | {self.z: self.label_score, self.y: sp.S.One})
        other = at_class(term, {self.y: sp.S.Zero})
        if sp.Tuple(labelled, other).has(sp.zoo, sp.nan):
            raise OutsideTheMethod(
                f"a sum that is undefined where an entry of {self.y} is 0 or 1, as for class "
                f"numbers. For rows of probabilities, assume '{self.y} in (0, 1)'"
            )
        return labelled + self._sum(other)

    def _sum(self, term: sp.Expr) -> sp.Expr:
        if term.has(self.label_score):
            shifted = _free_of(
                substitute(term, {self.z: self.gap + self.label_score}), self.label_score
            )
            term = term if shifted.has(self.label_score) else shifted
        for chart in self.charts.values():
            if term.has(chart.p, chart.log_sum) and (score := self._score_in(chart)):
                shifted = self._simplified(substitute(term, {self.z: score}))
                term = shifted if term.has(chart.p) or not shifted.has(chart.log_sum) else term
        return sp.Add(*self._summed(self._simplified(term)))

    def _summed(self, term: sp.Expr) -> Iterator[sp.Expr]:
        """Factors that are the same for all classes come out, and the probabilities add up to 1."""
        factor, own = sp.factor_terms(term).as_independent(*self.per_class, as_Add=False)
        known = {c.p: 1 - c.label_p * int(self.is_one_hot) for c in self.charts.values()}
        known |= {sp.S.One: K - int(self.is_one_hot)}
        parts = [x.as_independent(*self.per_class, as_Add=False) for x in sp.Add.make_args(own)]
        if all(part in known for _, part in parts):
            yield from (factor * weight * known[part] for weight, part in parts)
        elif factor != 0:
            names = {term: name for name, term in self.sums.items()}
            if (name := names.get(own)) is None:
                name = sp.Dummy("total", real=True, positive=own.is_positive)
                self.sums[name] = own
                self.made.append(name)
            yield factor * name

    def _score_in(self, chart: Chart, is_label: bool = False) -> sp.Expr | None:
        """A class's score from its probability, where the softmax is of a linear function."""
        argument = chart.argument
        if self.is_one_hot:
            argument = at_class(argument, {self.y: sp.Integer(int(is_label))})
        offset, linear = argument.as_independent(self.z, as_Add=True)
        if linear == 0 or (slope := sp.factor_terms(linear) / self.z).has(self.z, self.y, sp.Dummy):
            return None
        return (sp.log(chart.label_p if is_label else chart.p) + chart.log_sum - offset) / slope

    def _simplified(self, expr: sp.Expr) -> sp.Expr:
        """Without any logsumexp that cancels, and with what 0 < p < 1 settles."""
        shares = [p for chart in self.charts.values() for p in (chart.p, chart.label_p)]
        sums = [chart.log_sum for chart in self.charts.values()]
        within = {p: 1 / (1 + sp.Dummy(positive=True)) for p in shares}

        def visit(x: sp.Basic) -> sp.Basic:
            x = substitute(x, {arg: visit(arg) for arg in x.args})
            if isinstance(x, sp.Abs) and x.has(*shares):
                inside = sp.factor(x.args[0].xreplace(within))
                return x.args[0] if inside.is_positive else -x.args[0] if inside.is_negative else x
            if isinstance(x, sp.log) and x.has(*shares):
                return _logarithm_apart(x.args[0], shares)
            if isinstance(x, sp.exp) and x.has(*sums):
                return sp.expand_power_exp(sp.exp(sp.expand_mul(x.args[0])))
            if x.is_Add and x.has(*sums):
                x = sp.factor_terms(x) if any(e.has(*sums) for e in x.atoms(sp.exp)) else x
                for log_sum in sums:
                    x = _free_of(x, log_sum)
            return x

        return visit(expr)


def _free_of(expr: sp.Basic, x: sp.Symbol) -> sp.Basic:
    """With each sum multiplied out in which that cancels x."""
    expr = substitute(expr, {arg: _free_of(arg, x) for arg in expr.args if arg.has(x)})
    if expr.is_Add and expr.has(x) and not (spread := sp.expand_mul(expr)).has(x):
        return spread
    return expr


def _logarithm_apart(x: sp.Expr, shares: list[sp.Dummy]) -> sp.Expr:
    """log(x), with each exponential and each power of a probability taken out of x."""
    taken, left = sp.S.Zero, sp.S.One
    for factor in sp.Mul.make_args(sp.factor(x) if x.is_rational_function(*shares) else x):
        base, exponent = factor.as_base_exp()
        if base is sp.E or base in shares:
            taken += exponent * sp.log(base)
        else:
            left *= factor
    return taken + sp.log(left)
