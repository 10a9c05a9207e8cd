"""The kinds of column that a model uses, and the design matrix that they make."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lossproof.runtime import Array
from lossproof.tables.dates import read_days
from lossproof.tables.table import DataTable, Note, TableError, rows_named
from lossproof.tables.texts import (
    SHOWN,
    is_number,
    label_order,
    label_reader,
    listed,
    quoted,
    tidy_label,
)

# Each level is a term, and the fit holds a dense matrix of the terms by the terms.
MAX_LEVELS = 1000
MAX_TERMS = 5000
_MAX_SPELLINGS = 10 * MAX_LEVELS  # that are searched for a yes and a no; each is read in Python
# A level in so few rows, beside one in more than so many, may be a slip. The first few get a note.
RARE_LEVEL, _COMMON_LEVEL, _RARE_NOTES = 2, 10, 3


@dataclass(frozen=True)
class Number:
    name: str
    kind: ClassVar = "number"

    def values(self, table: DataTable) -> Array:
        return table.numeric(self.name).to_numpy()


@dataclass(frozen=True)
class Date:
    name: str
    kind: ClassVar = "date"

    def values(self, table: DataTable) -> Array:
        return read_days(table, self.name).to_numpy()


@dataclass(frozen=True)
class Category:
    """As a feature, it has a term for each level but the first."""

    name: str
    levels: tuple[str, ...]
    match_case: bool = False
    kind: ClassVar = "category"

    @classmethod
    def learn(cls, table: DataTable, name: str, match_case: bool, note: Note) -> "Category":
        """The levels of a column, in order, each in its commonest spelling."""
        table.refuse_missing(name)
        counts = table.column(name).alias("label").value_counts().cast({"label": pl.String})
        key = label_reader(counts["label"].head(_MAX_SPELLINGS), match_case)
        spellings: dict[str, Counter[str]] = {}
        for text, count in counts.sort("label").iter_rows():
            spellings.setdefault(key(text), Counter())[tidy_label(text)] += count
            if len(spellings) > MAX_LEVELS:
                raise TableError(f"Column {quoted(name)} has more than {MAX_LEVELS:,} categories.")
        levels, merged = [], []
        for counter in spellings.values():
            level, *others = (text for text, _ in counter.most_common())
            levels.append(level)
            merged += [f"{listed(others)} as {quoted(level)}"] if others else []
        if merged:
            read = "; ".join(merged[:SHOWN]) + "; and more" * (len(merged) > SHOWN)
            note(f"In {quoted(name)}, read {read}. To keep them apart, use --match-case.")
        found = cls(name, tuple(sorted(levels, key=label_order)), match_case)
        sizes = [counter.total() for counter in spellings.values()]
        rare = [level for level, size in zip(levels, sizes, strict=True) if size <= RARE_LEVEL]
        for level in rare[:_RARE_NOTES] if max(sizes) > _COMMON_LEVEL else ():
            rows = table.rows.filter(found.values(table) == found.levels.index(level))
            doubt = "" if is_number(level) else " Is it misspelt?"
            note(f"In {quoted(name)}, {quoted(level)} is only in {rows_named(rows)}.{doubt}")
        return found

    def values(self, table: DataTable) -> NDArray[np.intp]:
        """Each row's place among the levels."""
        table.refuse_missing(self.name)
        key = label_reader(self.levels, self.match_case)
        places = {key(level): i for i, level in enumerate(self.levels)}
        column = table.column(self.name)
        distinct = column.unique()
        known = [places.get(key(text), -1) for text in distinct.cast(pl.String)]
        codes = column.replace_strict(distinct, pl.Series(known, dtype=pl.Int64)).cast(pl.Int64)
        remedy = f"The model knows {listed(self.levels)}."
        table.refuse(codes < 0, self.name, "is a category that the fit never saw", remedy)
        return codes.to_numpy()


Feature = Number | Date | Category


@dataclass(frozen=True)
class FeatureMap:
    features: tuple[Feature, ...]
    products: tuple[tuple[str, ...], ...] = ()  # the factors of each polynomial term

    @property
    def terms(self) -> list[str]:
        names: list[str] = []
        for feature in self.features:
            if isinstance(feature, Category):
                names += (f"{feature.name}[{level}]" for level in feature.levels[1:])
            else:
                names.append(feature.name)
        for factors in self.products:
            powers = Counter(factors).items()
            names.append("*".join(f"{name}^{n}" if n > 1 else name for name, n in powers))
        return names

    def matrix(self, table: DataTable) -> Array:
        if table.options.date_format and Date not in map(type, self.features):
            raise TableError("--date-format is for dates listed in --features, and there are none.")
        X = self.expand((feature.values(table) for feature in self.features), len(table))
        for j, factors in enumerate(self.products, X.shape[1] - len(self.products)):
            remedy = "Rescale the column, or lower --degree."
            overflows = pl.Series(~np.isfinite(X[:, j]))
            table.refuse(overflows, factors[0], "is too large for its polynomial terms", remedy)
        return X

    def expand(self, values: Iterable[NDArray], rows: int) -> Array:
        """The matrix for each feature's `values`, with no column for the intercept."""
        X = np.empty((rows, len(self.terms)), order="F")
        free, by_name = iter(X.T), {}
        for feature, column in zip(self.features, values, strict=True):
            if isinstance(feature, Category):
                for code in range(1, len(feature.levels)):
                    next(free)[:] = column == code
            else:
                by_name[feature.name] = next(free)
                by_name[feature.name][:] = column
        with np.errstate(over="ignore", invalid="ignore"):
            for factors in self.products:
                next(free)[:] = math.prod(by_name[name] for name in factors)
        return X


def polynomial_design(table: DataTable, features: tuple[Feature, ...], degree: int) -> FeatureMap:
    """The features, then every product of two to `degree` numeric ones."""
    numeric = [f for f in features if degree > 1 and not isinstance(f, Category)]
    higher = math.comb(len(numeric) + degree, degree) - len(numeric) - 1
    require_terms(len(FeatureMap(features).terms) + higher)
    # A column of two values gains nothing from being squared.
    two_valued = {f.name for f in numeric if pl.Series(f.values(table)).n_unique() <= 2}
    products = tuple(
        factors
        for size in range(2, degree + 1)
        for factors in itertools.combinations_with_replacement([f.name for f in numeric], size)
        if all(factors.count(name) < 2 for name in two_valued)
    )
    if degree > 1 and not products:
        raise TableError("--degree multiplies numeric features, and there are none to multiply.")
    return FeatureMap(features, products)


def require_terms(count: int, qualifier: str = "") -> None:
    if count > MAX_TERMS:
        raise TableError(
            f"The model would have {qualifier}{count:,} terms, and the limit is {MAX_TERMS:,}. "
            "Choose fewer columns with --features, or a lower --degree."
        )
