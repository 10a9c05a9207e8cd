"""From the variables that a model names to its features and terms, given the table."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from msgspec.structs import astuple, replace

from lossproof.errors import FormulaError
from lossproof.tables.design import Design, Factor, Offset, Term, product_name, require_terms
from lossproof.tables.features import Category, Date, Feature, Indicator, Input, Number, Transform
from lossproof.tables.model_formula import Predictor, contrast_columns, full_rank
from lossproof.tables.survey import Kind, survey
from lossproof.tables.table import DataTable, Note, TableError
from lossproof.tables.texts import first_line, listed, quoted
from lossproof.tables.variables import ATOM, KEYWORDS, NEGATED, Use, Variable, unquoted

Coded = list[tuple[str, Feature, int | None, tuple[float, ...]]]  # a variable's own terms


class Reader:
    """Gives each variable its feature. A column's categories are learned once."""

    def __init__(
        self, table: DataTable, kinds: Mapping[str, Kind], match_case: bool, note: Note
    ) -> None:
        self.table, self.kinds, self.note = table, kinds, note
        self.learned = functools.cache(lambda name: Category.learn(table, name, match_case, note))

    def is_categorical(self, variable: Variable) -> bool:
        holds_them = variable.use is Use.COLUMN and self.kinds[variable.source] is Kind.CATEGORY
        return holds_them or variable.use is Use.CATEGORY

    def category(self, variable: Variable) -> Category:
        found = self.learned(self.table.find(variable.source))
        if variable.levels:
            found = found.starting_with(variable.levels)
            if others := found.levels[len({*map(found.place, variable.levels)}) :]:
                raise TableError(f"The order of {quoted(found.name)} lacks {listed(others)}.")
        return found if variable.baseline is None else found.starting_with([variable.baseline])

    def indicator(self, name: str, level: str) -> Indicator:
        return Indicator(*astuple(self.learned(self.table.find(name)).starting_with([level])))

    def number(self, variable: Variable) -> Number | Date | Transform:
        if not variable.is_column:
            return self._transform(variable.source)
        name = self.table.find(variable.source)
        return Date(name) if self.kinds.get(name) is Kind.DATE else Number(name)

    def coded(self, variable: Variable, is_reduced: bool) -> Coded:
        """A reduced category leaves out what earlier terms already span."""
        if variable.is_standardised:
            return [(each.name, each, None, ()) for each in self._standardised(variable)]
        if not self.is_categorical(variable):
            return [((number := self.number(variable)).name, number, None, ())]
        found = self.category(variable)
        if is_reduced and variable.contrasts != "treatment":
            columns = contrast_columns(variable.contrasts, found.name, found.levels)
            return [(name, found, None, contrast) for name, contrast in columns.items()]
        levels = list(enumerate(found.levels))[is_reduced:]
        return [(found.term(level), found, k, ()) for k, level in levels]

    def _operand(self, column: str) -> Input:
        """In arithmetic a date counts days, and a yes and a no are 1 and 0."""
        name = self.table.find(column)
        kind = self.kinds.get(name) or survey(self.table, name, chosen=True)
        if kind is Kind.CATEGORY and len((found := self.learned(name)).levels) == 2 and found.yes:
            return self.indicator(name, found.yes)
        return Date(name) if kind is Kind.DATE else Number(name)

    def _transform(self, text: str) -> Number | Date | Transform:
        from lossproof.tables import arithmetic

        inputs: dict[Input, str] = {}

        def respelled(atom: re.Match[str]) -> str:
            if atom["call"]:
                return arithmetic.function_named(atom["name"]) + "("
            if atom["name"] in KEYWORDS:
                return atom["name"].removeprefix("np.")
            column, level = unquoted(atom["name"]), atom["level"]
            found = self.indicator(column, unquoted(level)) if level else self._operand(column)
            name = inputs.setdefault(found, f"x_{len(inputs)}")
            return f"{name} {atom['test']} 1" if level else name

        try:
            formula = ATOM.sub(respelled, NEGATED.sub(r"(\1 == 0)", text))
            if formula == "x_0" and isinstance(only := next(iter(inputs)), Number | Date):
                return only
            transform = Transform(" ".join(text.split()), arithmetic.spelled(formula), (*inputs,))
            transform.check()
        except FormulaError as error:
            raise TableError(f"Cannot work out {quoted(text)}. {first_line(error)}") from None
        return transform

    def _standardised(self, variable: Variable) -> list[Transform]:
        """As in R. The constants that these rows give are written into the formula."""
        plain, degree = self._transform(variable.source), variable.degree
        x, name = plain.values(self.table), f"{variable.use.name.lower()}({plain.name}"
        if len(np.unique(x)) <= degree:
            raise TableError(f"{name}) needs at least {degree + 1} different values.")
        inner = plain if isinstance(plain, Transform) else Transform("", "x_0", (plain,))
        centre, spread = x.mean(), 1 if variable.use is Use.CENTER else x.std(ddof=1)
        unit = f"((({inner.formula}) - ({centre:.17g}))/{spread:.17g})"
        if variable.use is not Use.POLY:
            return [replace(inner, name=f"{name})", formula=unit)]
        R = np.linalg.qr(np.vander((x - centre) / spread, degree + 1, increasing=True)).R
        sums = (
            " + ".join(f"({c:.17g})*{unit}^{j}" for j, c in enumerate(column) if c)
            for column in (np.linalg.inv(R) * np.sign(R.diagonal())).T[1:]
        )
        return [
            replace(inner, name=f"{name}, {degree})[{k}]", formula=formula)
            for k, formula in enumerate(sums, 1)
        ]


def design_of(predictors: Sequence[Predictor], reader: Reader, degree: int = 1) -> Design:
    """With a predictor for each score. `degree` adds products of the first's numeric features."""
    features: dict[Feature, int] = {}
    terms: dict[tuple[Factor, ...], Term] = {}

    def add(name: str, parts: Coded, score: int) -> None:
        factors = tuple(
            Factor(features.setdefault(f, len(features)), level, code)
            for _, f, level, code in parts
        )
        known = terms.setdefault(factors, Term(name, factors, ()))
        terms[factors] = replace(known, scores=tuple({*known.scores, score}))

    for score, predictor in enumerate(predictors):
        for product in _coded(predictor, reader):
            require_terms(len(terms) + math.prod(map(len, product)), "at least ")
            for parts in itertools.product(*product[::-1]):  # the first varies fastest, as in R
                add(":".join(name for name, *_ in parts[::-1]), [*parts[::-1]], score)
        if degree > 1 and not score:
            for name, powers in _powers([*features], degree, len(terms), reader.table):
                add(name, powers, score)
    offsets = (Offset(reader.number(v), k) for k, p in enumerate(predictors) for v in p.offsets)
    return Design((*features,), (*terms.values(),), (*offsets,), predictors[0].intercept)


def _coded(predictor: Predictor, reader: Reader) -> Iterator[list[Coded]]:
    categories = set(filter(reader.is_categorical, predictor.variables))
    # Beside an intercept, each category that stands alone loses a level.
    scoped = [[(variable, True) for variable in product] for product in predictor.products]
    is_crossed = any(p[1:] and categories.intersection(p) for p in predictor.products)
    if is_crossed or (categories and not predictor.intercept):
        scoped = full_rank(predictor, categories)
    coded = functools.cache(reader.coded)
    return ([coded(*each) for each in product] for product in scoped)


def _powers(
    features: list[Feature], degree: int, terms: int, table: DataTable
) -> list[tuple[str, Coded]]:
    """Every product of two to `degree` numeric features."""
    numeric = [f for f in features if not isinstance(f, Category)]
    require_terms(terms + math.comb(len(numeric) + degree, degree) - len(numeric) - 1)
    # A column of two values gains nothing from being squared.
    two_valued = [f for f in numeric if pl.Series(f.values(table)).n_unique() <= 2]
    found: list[tuple[str, Coded]] = []
    for size in range(2, degree + 1):
        for factors in itertools.combinations_with_replacement(numeric, size):
            if all(factors.count(f) < 2 for f in two_valued):
                name = product_name(f.name for f in factors)
                found.append((name, [(f.name, f, None, ()) for f in factors]))
    if not found:
        raise TableError("--degree multiplies numeric features, and there are none to multiply.")
    return found
