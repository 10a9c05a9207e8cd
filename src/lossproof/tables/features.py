"""The ways in which a model reads a table's columns. The model file holds them as they are."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
import polars as pl
from msgspec import Meta, Struct, ValidationError
from msgspec.structs import replace
from numpy.typing import NDArray

from lossproof.program.arrays import Array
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

MAX_LEVELS = 1000  # each is a term, and the fit holds a dense matrix of the terms by the terms
_MAX_SPELLINGS = 10 * MAX_LEVELS  # that are searched for a yes and a no; each is read in Python
# A level in so few rows, beside one in more than so many, may be a slip. The first few get a note.
RARE_LEVEL, _COMMON_LEVEL, _RARE_NOTES = 2, 10, 3


class _Column(Struct, frozen=True, tag_field="kind"):
    name: str

    @property
    def inputs(self) -> tuple[Self]:
        return (self,)

    def check(self) -> None:
        """Refuse one that no fit would have made, as a damaged model file may hold."""

    def refuse(self, table: DataTable, faulty: NDArray, fault: str, remedy: str) -> None:
        table.refuse(pl.Series(faulty), self.name, fault, remedy)


class Number(_Column, frozen=True, tag="number"):
    def values(self, table: DataTable) -> Array:
        return table.numeric(self.name).to_numpy()


class Date(_Column, frozen=True, tag="date"):
    def values(self, table: DataTable) -> Array:
        return read_days(table, self.name).to_numpy()


class Category(_Column, frozen=True, tag="category"):
    levels: tuple[str, ...]
    match_case: bool = False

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
        key = label_reader(self.levels, self.match_case)
        places = {key(level): i for i, level in enumerate(self.levels)}
        codes = table.coded(self.name, lambda text: places.get(key(text), -1))
        remedy = f"The model knows {listed(self.levels)}."
        table.refuse(codes < 0, self.name, "is a category that the fit never saw", remedy)
        return codes.to_numpy()

    def check(self) -> None:
        distinct = set(map(label_reader(self.levels, self.match_case), self.levels))
        if len(distinct) < max(len(self.levels), 1 if isinstance(self, Indicator) else 2):
            raise ValidationError(f'the "levels" of {self.name!r} repeat, or are too few.')

    def place(self, level: str) -> int:
        """Of a level in the user's spelling."""
        key = label_reader(self.levels, self.match_case)
        if key(level) not in (keys := list(map(key, self.levels))):
            raise TableError(
                f"Column {quoted(self.name)} has no {quoted(level)}, only {listed(self.levels)}."
            )
        return keys.index(key(level))

    @property
    def yes(self) -> str | None:
        """The level that says so, as Y or TRUE does."""
        key = label_reader(self.levels, match_case=False)
        return next((level for level in self.levels if key(level) == "yes"), None)

    def term(self, level: str) -> str:
        return f"{self.name}[{level}]"

    def starting_with(self, levels: Sequence[str]) -> "Category":
        first = [self.levels[self.place(level)] for level in levels]
        return replace(self, levels=tuple(dict.fromkeys([*first, *self.levels])))


class Indicator(Category, frozen=True, tag="indicator"):
    """1 for the first level, and 0 for the others."""

    def values(self, table: DataTable) -> NDArray[np.intp]:
        return (super().values(table) == 0).astype(np.intp)


Input = Number | Date | Category | Indicator


class Transform(Struct, frozen=True, tag_field="kind", tag="transform"):
    name: str
    formula: str  # in x_0, x_1 and so on
    inputs: Annotated[tuple[Input, ...], Meta(min_length=1)]

    def of(self, inputs: Sequence[NDArray]) -> Array:
        from lossproof.tables.arithmetic import evaluate  # which needs SymPy

        return evaluate(self.formula, [values.astype(float, copy=False) for values in inputs])

    def check(self) -> None:
        for each in self.inputs:
            each.check()
        self.of([np.empty(0)] * len(self.inputs))  # which reads the formula

    def values(self, table: DataTable) -> Array:
        found = self.of([each.values(table) for each in self.inputs])
        remedy = "Correct the cell, or change the formula."
        self.refuse(table, ~np.isfinite(found), "is no finite number", remedy)
        return found

    def refuse(self, table: DataTable, faulty: NDArray, fault: str, remedy: str) -> None:
        self.inputs[0].refuse(table, faulty, f"gives a value of {self.name} that {fault}", remedy)


Feature = Input | Transform
