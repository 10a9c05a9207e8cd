"""CSV, TSV, Excel and Parquet files, as a `DataTable`."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from lossproof.tables import parquet
from lossproof.tables.capacity import require_size
from lossproof.tables.delimited import read_delimited
from lossproof.tables.header import CellGrid
from lossproof.tables.numbers import read_numbers
from lossproof.tables.table import DataTable, Note, ReadOptions, TableError, rows_named
from lossproof.tables.texts import first_line, quoted, tidy
from lossproof.tables.totals import without_totals

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".parq")


def read_table(
    path: Path,
    wanted: Sequence[str],
    options: ReadOptions,
    note: Note,
    as_text: Collection[str] = (),
) -> DataTable:
    """Read the table whose header holds the `wanted` names. Columns `as_text` keep their 007."""
    suffix, grid = path.suffix.lower(), None
    is_text = suffix not in PARQUET + WORKBOOKS
    options.require_use(path.name, is_text=is_text, has_sheets=suffix in WORKBOOKS)
    try:
        if path.is_dir() or (path.is_file() and not path.stat().st_size):
            raise TableError(f"{path.name} is {'a folder' if path.is_dir() else 'empty'}.")
        if is_text:
            grid = read_delimited(path, wanted, options, as_text)
            table = _from_grid(grid, path.name, options, note)
        elif suffix in WORKBOOKS:
            from lossproof.tables.workbook import read_workbook

            table = _from_grid(read_workbook(path, wanted, options, note), path.name, options, note)
        else:
            frame, height, width = parquet.scan(path)
            require_size(path.name, height, width)
            _require_rows(options.skip_rows, path.name, height)
            table = from_frame(frame.collect(), path.name, options)
            if options.skip_rows:
                table = table.filter(~table.rows.is_in(options.skip_rows))
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (*parquet.FAILURES, EOFError, zlib.error) as error:
        raise TableError(f"Cannot read {path}: {first_line(error)}") from None
    for name in wanted:
        table.find(name)  # first, since the wrong header would explain any other fault
    if grid:
        _refuse_long_rows(grid, options.skip_rows)
    if not len(table):
        raise TableError(f"{path.name} has no rows of data below its header.")
    return without_totals(table, note)


def from_frame(
    frame: pl.DataFrame, source: str, options: ReadOptions, first_row: int = 1
) -> DataTable:
    """A table whose columns have types of their own."""
    names, repeated = _name_columns(frame.columns)
    cells = pl.DataFrame(parquet.plain(frame.to_series(i)).alias(n) for i, n in names.items())
    rows = pl.int_range(first_row, first_row + frame.height, eager=True)
    numbers, doubts = read_numbers(cells, rows, options.decimal, None)
    return DataTable(source, cells, numbers, rows, options, doubts, repeated)


def _from_grid(grid: CellGrid, source: str, options: ReadOptions, note: Note) -> DataTable:
    """Name the cells below a header, and leave out empty rows and the header's repeats."""
    header = grid.header
    names, repeated = _name_columns(header.names)
    columns = [pl.nth(i).alias(name) for i, name in names.items()]
    cells = grid.cells.select(columns)
    rows = pl.int_range(header.index + 2, header.index + 2 + cells.height, eager=True)
    _require_rows(options.skip_rows, source, header.index + 1 + cells.height)
    if header.index:
        note(f"Took row {header.index + 1} as the header.")
    for i, column in enumerate(grid.cells):
        may_be_spilled = grid.separator and i > max(names, default=0)
        if i not in names and not may_be_spilled and not _equals(column, "").all():
            note(f"Left out column {i + 1}: it has no name in the header.")

    is_header = _rows_equal(cells, [(header.names[i] or "").strip() for i in names])
    if is_header.any():
        note(f"Left out {rows_named(rows.filter(is_header))}: the header again.")
    keep = ~(is_header | _rows_equal(cells, [""] * len(names)) | rows.is_in(options.skip_rows))
    if not keep.all():
        cells, rows = cells.filter(keep), rows.filter(keep)
    if grid.stored is None:
        numbers, doubts = read_numbers(cells, rows, options.decimal or grid.decimal, grid.separator)
        return DataTable(source, cells, numbers, rows, options, doubts, repeated)
    stored = grid.stored.select(columns).filter(keep)
    written = pl.DataFrame(cells[c.name].set(c.is_not_null(), None) for c in stored)
    numbers, doubts = read_numbers(written, rows, options.decimal, None)
    numbers = pl.DataFrame(c.fill_null(numbers[c.name]) for c in stored)
    return DataTable(
        source, cells, numbers, rows, options, doubts, repeated, "is empty or an error"
    )


def _require_rows(skipped: Collection[int], source: str, last: int) -> None:
    for row in skipped:
        if not 1 <= row <= last:
            raise TableError(f"--skip-row {row} names no row: {source} has rows 1 to {last}.")


def _refuse_long_rows(grid: CellGrid, skipped: Collection[int]) -> None:
    """A cell beyond the last name is often the end of a row that a stray separator has shifted."""
    first = grid.header.index + 2
    named = max(i for i, name in enumerate(grid.header.names) if name and name.strip())
    for beyond in grid.cells.get_columns()[named + 1 :]:
        rows = (~_equals(beyond, "")).arg_true() + first
        for row in rows.filter(~rows.is_in(skipped)).head(1):
            raise TableError(
                f"Row {row} has a cell, {quoted(beyond[row - first])}, beyond the last named "
                f"column. Name that column, or quote the cells that hold {grid.separator!r}."
            )


def _rows_equal(cells: pl.DataFrame, texts: Sequence[str]) -> pl.Series:
    equal = pl.repeat(True, cells.height, eager=True)
    for column, text in zip(cells, texts, strict=True):
        equal &= _equals(column, text)
        if not equal.any():
            break
    return equal


def _equals(column: pl.Series, text: str) -> pl.Series:
    if column.dtype != pl.String or column.null_count() == len(column):
        return column.is_null() & (not text)
    return (column.str.strip_chars() == text).fill_null(not text)


def _name_columns(header: Sequence[str | None]) -> tuple[dict[int, str], frozenset[str]]:
    """The first column of each name by position, and the names that have more columns."""
    names = [tidy(name or "") for name in header]
    names = [re.sub(r"^(\*|\^.*\$)$", r"\1 ", name) for name in names]  # patterns, to polars
    first = {name: i for i, name in reversed(list(enumerate(names))) if name}
    repeated = frozenset(name for name, count in Counter(names).items() if name and count > 1)
    return dict(sorted((i, name) for name, i in first.items())), repeated
