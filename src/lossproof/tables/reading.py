"""CSV, TSV, Excel and Parquet files, as a `Table`."""

import csv
import gzip
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from lossproof.tables.layout import SEARCHED_ROWS, Header, find_header, find_separator, first_rows
from lossproof.tables.numbers import read_numbers
from lossproof.tables.spelling import listed, name_key, quoted, tidy
from lossproof.tables.table import Note, ReadOptions, Table, TableError, rows_named
from lossproof.tables.totals import without_totals

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".parq")


def read_table(path: Path, wanted: Sequence[str], options: ReadOptions, note: Note) -> Table:
    """Read the table whose header holds the `wanted` names."""
    suffix = path.suffix.lower()
    try:
        if suffix in PARQUET:
            with path.open("rb") as file:
                table = from_frame(pl.read_parquet(file), path.name, options)
        elif suffix in WORKBOOKS:
            table = _read_workbook(path, wanted, options, note)
        else:
            table = _read_text(path, wanted, options, note)
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (pl.exceptions.PolarsError, EOFError) as error:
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
    written, doubts = read_numbers(cells.select(pl.col(pl.String)), rows, options.decimal, None)
    none = pl.Series(dtype=pl.Float64).extend_constant(None, frame.height)
    numbers = {
        column.name: column.cast(pl.Float64).fill_nan(None)
        if column.dtype.is_numeric()
        else written.get_column(column.name, default=none)
        for column in cells
    }
    return Table(source, cells, pl.DataFrame(numbers), rows, options, doubts, repeated)


def _read_text(path: Path, wanted: Sequence[str], options: ReadOptions, note: Note) -> Table:
    text = _decode(path, options.encoding)
    separator = options.separator or find_separator(text, wanted)
    rows, ends = first_rows(text, separator)
    header = find_header(rows, wanted)
    if header is None:
        raise TableError(f"{path.name} is empty.")
    # One column more than the header has, to catch the rows that are too long.
    grid = _split(text, separator, ends[header.index], len(header.names) + 1)
    named = max(i for i, name in enumerate(header.names) if name and name.strip())
    table = _from_grid(grid, header, path.name, options, note, separator)
    for name in wanted:
        table.find(name)  # the wrong header would explain what follows
    for beyond in grid.get_columns()[named + 1 :]:
        places = (beyond.str.strip_chars() != "").arg_true()
        for at in places.filter(~(places + header.index + 2).is_in(options.skip_rows)).head(1):
            raise TableError(
                f"Row {at + header.index + 2} has a cell, {quoted(beyond[at])}, beyond the last "
                f"named column. Name that column, or quote the cells that hold {separator!r}."
            )
    return table


def _decode(path: Path, encoding: str) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            return file.read().removeprefix("\ufeff")
    except UnicodeError:
        raise TableError(
            f"{path.name} is not {encoding.upper()} text. Name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16, or save it as CSV UTF-8."
        ) from None
    except LookupError:
        raise TableError(f"There is no text encoding called {quoted(encoding)}.") from None


def _split(text: str, separator: str, skipped_lines: int, width: int) -> pl.DataFrame:
    """The cells below the first `skipped_lines`, as text."""

    def split(source: str, skip: int) -> pl.DataFrame:
        return pl.read_csv(
            source.encode(),
            has_header=False,
            separator=separator,
            skip_lines=skip,
            schema=dict.fromkeys(map(str, range(width)), pl.String),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )

    try:
        if '"' not in text or f'{separator} "' not in text:
            return split(text, skipped_lines)
    except pl.exceptions.ComputeError:
        pass
    return split(_requote(text, separator, skipped_lines), 0)


def _requote(text: str, separator: str, skipped_lines: int) -> str:
    """Polars reads only strict CSV, which has no 5" pipe and no space before a quote."""
    lines, strict = io.StringIO(text), io.StringIO()
    for _ in range(skipped_lines):
        lines.readline()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    writer = csv.writer(strict, delimiter=separator, lineterminator="\n")
    line = skipped_lines + 1
    try:
        for row in reader:
            writer.writerow(row)
            line = skipped_lines + reader.line_num + 1
    except csv.Error:
        raise TableError(f"Line {line} opens a quote that does not end with its cell.") from None
    return strict.getvalue()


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
        sheet = max(headers, key=lambda name: headers[name].merit[0])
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
    if unnamed := [i for i in unnamed if (grid[:, int(i) - 1].str.strip_chars() != "").any()]:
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
        equal &= (column.str.strip_chars() == text).fill_null(not text)
        if not equal.any():
            break
    return equal


def _name_columns(header: Sequence[str | None]) -> tuple[dict[int, str], frozenset[str]]:
    """The first column of each name by position, and the names that have more columns."""
    names = [tidy(name or "") for name in header]
    first = {name: i for i, name in reversed(list(enumerate(names))) if name}
    repeated = frozenset(name for name, count in Counter(names).items() if name and count > 1)
    return dict(sorted((i, name) for name, i in first.items())), repeated
