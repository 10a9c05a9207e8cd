"""A table as it was read: each cell's text, its number if it has one, and where it came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from lossproof.errors import LossproofError
from lossproof.tables.texts import joined, listed, name_key, quoted, suggestion, tidy_label

Note = Callable[[str], None]  # told of every choice that is made for the user

MISSING = ("NA", "N/A", "#N/A", "NaN", "<NA>", "null", "?", ".")
SAMPLE = 1000  # a column's first cells, which usually spare a look at the rest
_SHOWN_ROWS, _SHOWN_CELLS = 8, 4  # in a message, which should stay about a line long


class TableError(LossproofError):
    """A data file, or a cell in one, that cannot be used."""


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot say about itself. None means that it is worked out or not needed."""

    encoding: str | None = None  # UTF-8
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    skip_rows: tuple[int, ...] = ()
    missing: tuple[str, ...] = MISSING
    drop_incomplete: bool = False

    def require_use(self, source: str, *, is_text: bool = False, has_sheets: bool = False) -> None:
        """Refuse an option that this kind of file has no use for."""
        if self.sheet and not has_sheets:
            raise TableError(f"--sheet is for a workbook, and {source} is not one.")
        if (self.separator or self.encoding) and not is_text:
            raise TableError(f"--separator and --encoding are for text files, unlike {source}.")


@dataclass(frozen=True)
class DataTable:
    source: str
    cells: pl.DataFrame  # text, but for columns that were read with a type
    numbers: pl.DataFrame  # the same shape in float64; null where a cell is no number
    rows: pl.Series  # each row's number, as a spreadsheet shows it
    options: ReadOptions
    doubts: Mapping[str, str] = field(default_factory=dict)  # why a column's numbers are unsure
    repeated: frozenset[str] = frozenset()  # names that head more than one column
    blank: str = "is empty"  # what a cell with no text is
    _missing: dict[str, pl.Series] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.cells.columns)

    @cached_property
    def mostly_numbers(self) -> list[pl.Series]:
        """The numbers of each column in which most cells are numbers."""
        return [column for column in self.numbers if column.count() * 2 > len(self)]

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: pl.Series) -> "DataTable":
        cells, numbers = self.cells.filter(keep), self.numbers.filter(keep)
        return replace(self, cells=cells, numbers=numbers, rows=self.rows.filter(keep))

    def find(self, name: str) -> str:
        """The column called `name`, give or take spaces and letter case."""
        if name in self._names:
            return name
        columns = self.cells.columns
        found = [column for column in columns if name_key(column) == name_key(name)]
        if len(found) > 1:
            raise TableError(f"{quoted(name)} could be any of the columns {listed(found)}.")
        if not found:
            raise TableError(
                f"{self.source} has no column {quoted(name)}.{suggestion(name, columns)} "
                f"Its columns are {listed(columns)}."
            )
        return found[0]

    def find_all(self, names: Iterable[str]) -> set[str]:
        return set(map(self.find, names))

    def is_usable(self, name: str) -> bool:
        kind = self.cells[self._only(name)].dtype
        return not (kind.is_nested() or kind in (pl.Binary, pl.Duration))

    def column(self, name: str) -> pl.Series:
        column = self.cells[self._only(name)]
        if not self.is_usable(name):
            raise TableError(f"Column {quoted(name)} holds {column.dtype}, not numbers or text.")
        return column

    def text(self, name: str) -> pl.Series:
        return self.column(name).cast(pl.String)

    def is_missing(self, name: str) -> pl.Series:
        name = self._only(name)
        if name not in self._missing:
            self._missing[name] = self._find_missing(name)
        return self._missing[name]

    def _find_missing(self, name: str) -> pl.Series:
        markers = ["", *(marker.strip().lower() for marker in self.options.missing)]
        codes = pl.Series(markers).cast(pl.Float64, strict=False).drop_nulls().drop_nans()
        numbers = self.numbers[name]
        coded = numbers.is_in(codes.to_list()).fill_null(False) if len(codes) else False
        if not numbers.has_nulls() or self.cells[name].dtype.is_numeric():
            return numbers.is_null() | coded
        text = self.text(name)
        distinct = text.filter(numbers.is_null()).unique()
        spelled = distinct.filter(distinct.str.strip_chars().str.to_lowercase().is_in(markers))
        return (
            text.is_in(spelled.to_list()).fill_null(True) if len(spelled) else text.is_null()
        ) | coded

    def is_incomplete(self, names: Iterable[str]) -> pl.Series:
        incomplete = pl.repeat(False, len(self), eager=True)
        for name in names:
            incomplete |= self.is_missing(name)
        return incomplete

    def numeric(self, name: str) -> pl.Series:
        """The column as finite numbers."""
        name = self._only(name)
        self.refuse_missing(name)
        if name in self.doubts:
            raise TableError(self.doubts[name])
        numbers = self.numbers[name]
        self.refuse(numbers.is_null(), name, "is not a number", "Correct it.")
        self.refuse(numbers.is_infinite(), name, "is not a finite number", "Correct it.")
        return numbers

    def coded(self, name: str, code: Callable[[str], int]) -> pl.Series:
        """The `code` of each cell, which is worked out once for each different one."""
        self.refuse_missing(name)
        distinct = (column := self.column(name)).unique()
        codes = pl.Series([*map(code, distinct.cast(pl.String))], dtype=pl.Int64)
        return column.replace_strict(distinct, codes).cast(pl.Int64)

    def refuse_missing(self, name: str) -> None:
        remedy = "Fill it in, or leave such rows out with --drop-incomplete."
        self.refuse(self.is_missing(name), name, "marks a missing value", remedy)

    def refuse(self, faulty: pl.Series, name: str, fault: str, remedy: str) -> None:
        """Raise an error that names the first of the `faulty` cells, if there is one."""
        if not faulty.any():
            return
        places = faulty.arg_true()
        name = self.find(name)
        row = self.filter(self.rows == self.rows[places[0]])
        cell = (row.text(name)[0] or "").strip()
        cell = tidy_label(cell) if row.cells[name].dtype.is_float() else cell
        what = f"{quoted(cell)} {fault}" if cell else f"the cell {self.blank}"
        numeric = self.mostly_numbers
        if len(numeric) > 1 and all(column[places[0]] is None for column in numeric):
            filled = [text for text in row.cells.row(0) if text is not None and str(text).strip()]
            remedy += (
                f" The row has no numbers, only {listed(map(str, filled), _SHOWN_CELLS)}. If it is "
                f"a footnote or a row of units, leave it out with --skip-row {row.rows[0]}."
            )
        others = f" (the first of {len(places):,} such cells)" if len(places) > 1 else ""
        raise TableError(
            f"Row {self.rows[places[0]]}, column {quoted(name)}: {what}{others}. {remedy}"
        )

    def _only(self, name: str) -> str:
        name = self.find(name)
        if name in self.repeated:
            raise TableError(
                f"{self.source} has more than one column called {quoted(name)}. Rename them."
            )
        return name


def rows_named(rows: pl.Series) -> str:
    """Such as "row 4" or "rows 4, 9"."""
    numbers = joined(map(str, rows.head(_SHOWN_ROWS)), len(rows) - _SHOWN_ROWS)
    return f"row{'s' * (len(rows) > 1)} {numbers}"
