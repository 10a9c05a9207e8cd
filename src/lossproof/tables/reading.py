"""CSV, TSV, Excel and Parquet files, as a `Table`."""

import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from lossproof.tables.delimited import Grid, read_delimited
from lossproof.tables.layout import SEARCHED_ROWS, Header, find_header
from lossproof.tables.numbers import read_numbers
from lossproof.tables.spelling import listed, name_key, quoted, tidy
from lossproof.tables.table import Note, ReadOptions, Table, TableError, rows_named
from lossproof.tables.totals import without_totals

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".parq")


def read_table(
    path: Path,
    wanted: Sequence[str],
    options: ReadOptions,
    note: Note,
    as_text: Collection[str] = (),
) -> Table:
    """Read the table whose header holds the `wanted` names. Columns `as_text` keep their 007."""
    suffix = path.suffix.lower()
    try:
        if suffix in PARQUET:
            with path.open("rb") as file:
                table = from_frame(pl.read_parquet(file), path.name, options)
        elif suffix in WORKBOOKS:
            table = _read_workbook(path, wanted, options, note)
        else:
            grid = read_delimited(path, wanted, options, as_text)
            table = _from_text(grid, path.name, wanted, options, note)
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (pl.exceptions.PolarsError, EOFError, zlib.error) as error:
        raise TableError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    if options.skip_rows:
        table = table.filter(~table.rows.is_in(options.skip_rows))
    if not len(table):
        raise TableError(f"{path.name} has no rows of data below its header.")
    return without_totals(table, note)


def from_frame(frame: pl.DataFrame, source: str, options: ReadOptions, first_row: int = 1) -> Table:
    """A table whose columns have types of their own."""
    names, repeated = _name_columns(frame.columns)
    cells = frame.select(pl.nth(i).alias(name) for i, name in names.items())
    cells = cells.cast({pl.Categorical: pl.String, pl.Enum: pl.String})
    rows = pl.int_range(first_row, first_row + frame.height, eager=True)
    numbers, doubts = read_numbers(cells, rows, options.decimal, None)
    return Table(source, cells, numbers, rows, options, doubts, repeated)


def _from_text(
    grid: Grid, source: str, wanted: Sequence[str], options: ReadOptions, note: Note
) -> Table:
    header, cells, separator = grid
    table = _from_grid(cells, header, source, options, note, separator)
    for name in wanted:
        table.find(name)  # the wrong header would explain what follows
    named = max(i for i, name in enumerate(header.names) if name and name.strip())
    for beyond in cells.get_columns()[named + 1 :]:
        rows = (~_equals(beyond, "")).arg_true() + header.index + 2
        for row in rows.filter(~rows.is_in(options.skip_rows)).head(1):
            raise TableError(
                f"Row {row} has a cell, {quoted(beyond[row - header.index - 2])}, beyond the last "
                f"named column. Name that column, or quote the cells that hold {separator!r}."
            )
    return table


def _read_workbook(path: Path, wanted: Sequence[str], options: ReadOptions, note: Note) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [n for n in book.sheet_names if name_key(n) == name_key(options.sheet or n)]
        if not sheets:
            raise TableError(f"{path.name} has no such sheet, only {listed(book.sheet_names)}.")
        grids = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in sheets
        }
        headers = {
            name: header
            for name, grid in grids.items()
            if (header := find_header(grid.head(SEARCHED_ROWS).rows(), wanted))
        }
        if not headers:
            raise TableError(f"{path.name} is empty.")
        sheet = max(headers, key=lambda name: headers[name].held)
        exact = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise TableError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    if len(headers) > 1:
        note(f"Read the sheet {quoted(sheet)}. Choose among {listed(headers)} with --sheet.")
    below = headers[sheet].index + 1
    grid = grids[sheet][below:]
    # As text, a number is rounded to nine decimals; as a float, TRUE is 1.
    is_number = (pl.col(name).cast(pl.Float64, strict=False).is_not_null() for name in grid.columns)
    exact = grid.select(
        pl.when(test).then(column[below:]) for test, column in zip(is_number, exact, strict=True)
    )
    return _from_grid(grid, headers[sheet], path.name, options, note, exact=exact)


def _from_grid(
    grid: pl.DataFrame,
    header: Header,
    source: str,
    options: ReadOptions,
    note: Note,
    separator: str | None = None,
    exact: pl.DataFrame | None = None,
) -> Table:
    """Name the text below a header, and leave out empty rows and the header's repeats."""
    names, repeated = _name_columns(header.names)
    columns = [pl.nth(i).alias(name) for i, name in names.items()]
    cells = grid.select(columns)
    rows = pl.int_range(header.index + 2, header.index + 2 + grid.height, eager=True)
    if header.index:
        note(f"Took row {header.index + 1} as the header.")
    unnamed = [str(i + 1) for i in range(len(header.names)) if i not in names]
    if unnamed := [i for i in unnamed if not _equals(grid[:, int(i) - 1], "").all()]:
        note(f"Left out column {', '.join(unnamed)}: no name in the header.")

    is_header = _rows_equal(cells, [(header.names[i] or "").strip() for i in names])
    if is_header.any():
        note(f"Left out {rows_named(rows.filter(is_header))}: the header again.")
    keep = ~(is_header | _rows_equal(cells, [""] * len(names)))
    if not keep.all():
        cells, rows = cells.filter(keep), rows.filter(keep)
    if exact is None:
        numbers, doubts = read_numbers(cells, rows, options.decimal, separator)
    else:
        exact = exact.select(columns).filter(keep)
        written = cells.select(pl.when(c.is_null()).then(c.name).alias(c.name) for c in exact)
        numbers, doubts = read_numbers(written, rows, options.decimal, separator)
        numbers = pl.DataFrame([c.fill_nan(None).fill_null(numbers[c.name]) for c in exact])
    return Table(source, cells, numbers, rows, options, doubts, repeated)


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
    first = {name: i for i, name in reversed(list(enumerate(names))) if name}
    repeated = frozenset(name for name, count in Counter(names).items() if name and count > 1)
    return dict(sorted((i, name) for name, i in first.items())), repeated
