"""The loss that belongs to a probability or a density: minus its logarithm, expanded.

Each rule holds wherever the density is positive. A logarithm is split only over factors whose
signs are proved, and a power with a symbol in its exponent has a base that is not negative.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import NONNEGATIVE, POSITIVE, SIGNS, Box, Signs, cut, fraction
from lossproof.algebra.logarithms import expand_logs
from lossproof.algebra.sampling import points_in
from lossproof.errors import FormulaError
from lossproof.formula import gaps
from lossproof.formula.functions import PARTIAL, elementary, in_factorials, lgamma, phi
from lossproof.formula.pieces import substitute
from lossproof.formula.reading import Formula, put_in, without_binomials
from lossproof.guard import exact_work

_COUNTING = (sp.factorial, sp.gamma, sp.binomial, lgamma)


class _Case(NamedTuple):
    """Where `condition` is the first to hold, the density is `kept` times `dropped`."""

    kept: sp.Expr
    dropped: sp.Expr
    condition: sp.Basic


def expanded(formula: Formula) -> Formula:
    """`formula` as it was read, with the logarithm taken apart if it is that of a density."""
    if formula.density is None:
        return formula
    with exact_work():
        loss = _negative_log(dataclasses.replace(formula, written=formula.density))
        return without_binomials(loss)


def _negative_log(density: Formula) -> Formula:
    if not density.has_label:
        raise FormulaError(
            f"A density is a function of the label, but {density.label} does not occur in it. "
            "If the label has another name, give it with labels= or --label."
        )
    reader = _Density(density)
    cases = reader.cases()
    reader.require_nonnegative(sp.Piecewise(*((c.kept, c.condition) for c in cases)))
    written = sp.Piecewise(*((reader.loss(c.kept), c.condition) for c in cases))
    expr = _exponentials_apart(reader.meaning(written), density.scores)
    for score in density.scores:
        if not (expr.has(score) and expr.has(density.label)):
            raise FormulaError(
                f"No factor of the density ties the label {density.label} to the score {score}, "
                "so there is nothing to fit."
            )
    used = set(written.free_symbols)
    for name, value in reversed(density.definitions.items()):
        used |= value.free_symbols if name in used else set()
    unused = put_in({s: value for s, value in density.definitions.items() if s not in used})
    dropped = sp.Piecewise(*((c.dropped, c.condition) for c in cases))
    waived = {need for x in reader.meaning(dropped).atoms(lgamma) for need in gaps.needs(x)}
    needs = [*density.gaps, *gaps.needs(reader.meaning(density.written))]
    return dataclasses.replace(
        density,
        written=written,
        definitions={s: value for s, value in density.definitions.items() if s in used},
        expr=expr,
        gaps=gaps.lost((x for x in needs if x not in waived and reader.may_fail(x)), expr),
        density=substitute(density.written, unused),
        dropped=substitute(dropped, unused),
    )


def log_dropped(formula: Formula) -> sp.Expr:
    """In lgamma, since the factor itself soon leaves float64."""

    def log(factor: sp.Expr) -> sp.Expr:
        if isinstance(factor, sp.Piecewise):
            return sp.Piecewise(*((log(value), test) for value, test in factor.args))
        return expand_logs(sp.log(factor), lambda _: True, lambda _: False)

    factor = in_factorials(substitute(formula.dropped, formula.meanings))
    return log(elementary(elementary(factor, PARTIAL)))


class _Density:
    """Works in the user's names, and asks what they stand for only to learn a sign."""

    def __init__(self, formula: Formula) -> None:
        self.formula, self.box, self.meanings = formula, Box.around(formula), formula.meanings

    def meaning(self, expr: sp.Expr) -> sp.Expr:
        return elementary(in_factorials(substitute(expr, self.meanings)), PARTIAL)

    def signs(self, expr: sp.Expr) -> Signs:
        return ranges.signs(self.meaning(expr), self.box)

    def cases(self) -> list[_Case]:
        hiding: dict[sp.Symbol, sp.Expr] = {}
        for name, value in self.formula.definitions.items():
            if (value := substitute(value, hiding)).has(*_COUNTING):
                hiding[name] = value
        found = []
        for value, condition in self._branches(substitute(self.formula.written, hiding), sp.true):
            if value == 0:
                raise FormulaError(
                    f"The density is 0 where {condition}, so the loss is infinite there. Write "
                    "the part where it is positive, and give that range with assume= or --assume."
                )
            found.append(_Case(*self._factored(value), condition))
        if len({case.dropped for case in found}) > 1 and any(
            self.meaning(case.condition).has(*self.formula.scores) for case in found
        ):  # a score decides which factor applies, so none is a constant
            found = [_Case(c.kept * c.dropped, sp.S.One, c.condition) for c in found]
        return [*found[:-1], found[-1]._replace(condition=sp.true)]

    def _branches(self, expr: sp.Expr, within: sp.Basic) -> Iterator[tuple[sp.Expr, sp.Basic]]:
        """`expr` with its cases and indicators taken outside, less those that cannot occur."""
        if (choice := _first_choice(expr)) is None:
            yield expr, within
            return
        for value, test in choice.args:
            if self._is_possible(here := within & test):
                branch = substitute(expr, {choice: value})
                yield from self._branches(substitute(branch, self._fixed_by(test)), here)
            within &= ~test

    def _fixed_by(self, test: sp.Basic) -> dict[sp.Symbol, sp.Expr]:
        """For y = 0, the label and each name that depends on it."""
        y = self.formula.label
        if not (isinstance(test, sp.Eq) and test.lhs == y and test.rhs.is_number):
            return {}
        moving = {s: v for s, v in self.formula.definitions.items() if self.meanings[s].has(y)}
        return put_in({y: test.rhs} | moving)

    def _is_possible(self, condition: sp.Basic) -> bool:
        y, condition = self.formula.label, self.meaning(condition)
        marks = map(fraction, condition.atoms(sp.Rational))
        return any(_may_hold(condition, self.box.where(y, c)) for c in cut(self.box[y], marks))

    def _factored(self, expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """What stays of `expr`, and the factor without a score that only counts or normalises."""
        if not expr.has(*_COUNTING):
            return expr, sp.S.One
        kept: list[sp.Expr] = []
        dropped: list[sp.Expr] = []
        for factor in _factors(expr):
            meaning = self.meaning(factor)
            if not factor.has(*_COUNTING):
                kept.append(factor)
            elif not meaning.has(*_COUNTING):  # such as Γ(ν/2), with ν defined as a number
                kept.append(meaning)
            else:
                (kept if meaning.has(*self.formula.scores) else dropped).append(factor)
        return sp.Mul(*kept), sp.Mul(*dropped)

    def require_nonnegative(self, kept: sp.Expr) -> None:
        """A point proves a density wrong. Finding none proves nothing, and no rule relies on it."""
        expr = self.meaning(kept)
        if ranges.signs(expr, self.box) <= NONNEGATIVE:
            return
        for point in points_in(self.box):
            if ranges.evaluate(expr, point) < 0:
                place = ", ".join(f"{x} = {value}" for x, value in point.items())
                raise FormulaError(
                    f"A probability or density is never negative, but this one is at {place}. "
                    "Say which values are allowed with assume= or --assume, as in 's > 0'."
                )

    def may_fail(self, need: sp.Expr) -> bool:
        """Whether a root, quotient or logarithm may lack a value. Cases keep their own."""
        if need.has(sp.Piecewise, *_COUNTING):
            return False
        return self.signs(need.args[0]) != POSITIVE

    def loss(self, product: sp.Expr) -> sp.Expr:
        product = self._opened(in_factorials(product))
        number, rest = product.as_independent(*product.free_symbols, as_Add=False)
        bases = {power.base for power in rest.atoms(sp.Pow) if not power.exp.is_Integer}
        log = expand_logs(
            sp.log(sp.sign(number) * rest),
            lambda _: True,
            lambda base: base in bases or self.signs(base) <= NONNEGATIVE,
        )
        return _collected(-log - _log_of_number(abs(number)), self.formula.scores)

    def _opened(self, product: sp.Expr) -> sp.Expr:
        """With each factor written out that hides an exponential or a power of the label."""
        factors = []
        for factor in sp.Mul.make_args(product):
            base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
            value = self.formula.definitions.get(base, base)
            if isinstance(base, phi):
                base = phi.definition(*base.args)
            elif isinstance(base, sp.Abs) and self.signs(base.args[0]) <= NONNEGATIVE:
                base = base.args[0]  # SymPy's root of a square
            elif value != base and self.meaning(base).has(self.formula.label) and _grows(value):
                base = self._opened(value)
            factors.append(base**exponent)
        return sp.Mul(*factors)


def _collected(total: sp.Expr, scores: tuple[sp.Symbol, ...]) -> sp.Expr:
    """With one term for each logarithm, and one for each score."""
    multiples: dict[sp.Expr, list[sp.Expr]] = {}
    for term in sp.Add.make_args(total):
        factors = sp.Mul.make_args(term)
        unit = next((f for f in factors if f in scores or isinstance(f, sp.log)), term)
        multiples.setdefault(unit, []).append(term)
    return sp.Add(
        *(
            terms[0] if len(terms) == 1 else unit * sp.Add(*(term / unit for term in terms))
            for unit, terms in multiples.items()
        )
    )


def _exponentials_apart(expr: sp.Expr, scores: tuple[sp.Symbol, ...]) -> sp.Expr:
    """(y e^-z)^k as y^k e^(-kz), for which the stabiliser finds accurate forms."""

    def apart(power: sp.Pow) -> sp.Expr:
        rest, growth = power.base.as_independent(*scores, as_Add=False)
        is_split = isinstance(growth, sp.exp)
        return rest**power.exp * sp.exp(power.exp * growth.exp) if is_split else power

    return expr.replace(lambda e: e.is_Pow and e.base.is_Mul, apart)


def _first_choice(expr: sp.Expr) -> sp.Piecewise | None:
    """Of those that are terms or factors. One in an exponent is better left there."""
    if isinstance(expr, sp.Piecewise):
        return expr
    parts = expr.args if expr.is_Add or expr.is_Mul else expr.args[:1] if expr.is_Pow else ()
    return next((c for c in map(_first_choice, parts) if c is not None), None)


def _may_hold(condition: sp.Basic, box: Box) -> bool:
    settled = {}
    for test in condition.atoms(sp.Rel):
        signs, wanted = ranges.signs(test.lhs - test.rhs, box), SIGNS[test.rel_op]
        if signs <= wanted or not signs & wanted:
            settled[test] = sp.S(signs <= wanted)
    return condition.xreplace(settled) != sp.false


def _factors(expr: sp.Expr) -> Iterator[sp.Expr]:
    """With what the terms of a mixture share taken out, and exp(a - lgamma(b)) taken apart."""
    for factor in sp.Mul.make_args(expr):
        if factor.is_Add and factor.has(*_COUNTING):
            shared = sp.Mul(*set.intersection(*(set(_factors(t)) for t in factor.args)))
            yield from (*sp.Mul.make_args(shared), sp.Add(*(t / shared for t in factor.args)))
        elif isinstance(factor, sp.exp):
            yield from map(sp.exp, factor.exp.as_independent(*_COUNTING, as_Add=True))
        else:
            yield factor


def _grows(product: sp.Expr) -> bool:
    return any(
        isinstance(f, sp.exp | phi) or (f.is_Pow and not f.exp.is_Rational)
        for f in sp.Mul.make_args(product)
    )


def _log_of_number(number: sp.Expr) -> sp.Expr:
    """log(2π)/2 for √(2π), which SymPy holds as √2 √π."""
    exponents = [f.as_base_exp()[1] for f in sp.Mul.make_args(number)]
    root = sp.lcm_list([n.q for n in exponents if n.is_Rational])
    above, below = sp.fraction(number**root)
    return (sp.log(above) - sp.log(below)) / root
