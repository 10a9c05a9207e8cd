"""A workbook's sheet, as a header and the grid of cells below it."""

import math
import re
import zipfile
from collections.abc import Sequence
from functools import cache, reduce
from pathlib import Path

import fastexcel
import polars as pl

from lossproof.tables.capacity import MAX_CELLS, require_size, require_unpacked
from lossproof.tables.dates import MICROSECONDS_A_DAY
from lossproof.tables.header import SEARCHED_ROWS, CellGrid, find_header
from lossproof.tables.table import Note, ReadOptions, TableError
from lossproof.tables.texts import first_line, listed, name_key, quoted

_STATED_END = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*><[^/]')
_PREAMBLE = 4000  # bytes of a sheet's XML, within which it states its end
_MAY_BE_A_DURATION = r"^1[89]\d\d-\d\d-\d\d "  # as text, one is a moment counted from 1900


def read_workbook(path: Path, wanted: Sequence[str], options: ReadOptions, note: Note) -> CellGrid:
    """With no sheet named, the first visible one with the most `wanted` names, or the widest."""
    content = path.read_bytes()
    try:
        if content.startswith(b"PK"):  # all but the old .xls
            _require_extent(path)
        return _read(fastexcel.read_excel(content), path.name, wanted, options, note)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError) as error:
        raise TableError(f"Cannot read {path} as a workbook: {first_line(error)}") from None


def _require_extent(path: Path) -> None:
    """The reader holds every cell up to a sheet's last, and ends the process if it cannot."""
    with zipfile.ZipFile(path) as packed:
        require_unpacked(path, sum(member.file_size for member in packed.infolist()))
        for member in packed.infolist():
            with packed.open(member) as file:
                stated = _extent(_STATED_END.findall(file.read(_PREAMBLE)))
            if math.prod(stated) > MAX_CELLS:  # perhaps only of formatted cells
                filled = _extent(_FILLED_CELL.findall(packed.read(member)))
                require_size(f"Up to its furthest cell, a sheet of {path.name}", *filled)


def _extent(cells: list[tuple[bytes, bytes]]) -> tuple[int, int]:
    """The height and the width that hold cells such as (b"AB", b"12")."""
    columns = (reduce(lambda n, letter: 26 * n + letter - ord("@"), name, 0) for name, _ in cells)
    return max((int(row) for _, row in cells), default=0), max(columns, default=0)


def _read(
    book: fastexcel.ExcelReader,
    source: str,
    wanted: Sequence[str],
    options: ReadOptions,
    note: Note,
) -> CellGrid:
    def load(name: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    names = [name for name in book.sheet_names if name_key(name) == name_key(options.sheet or name)]
    if not names:
        raise TableError(f"{source} has no such sheet, only {listed(book.sheet_names)}.")
    sheets = {name: load(name, "string") for name in names}
    hidden = [name for name in names if sheets[name].visible != "visible" and not options.sheet]
    if hidden:
        note(f"Passed over what is hidden: {listed(hidden)}. To read it, name it with --sheet.")
    texts = {name: sheets[name].to_polars() for name in names if name not in hidden}
    headers = {
        name: header
        for name, text in texts.items()
        if (header := find_header(text.head(SEARCHED_ROWS).rows(), wanted, options.skip_rows))
    }
    if not headers:
        raise TableError(f"{source} is empty.")
    name = max(headers, key=lambda name: headers[name].held)
    if not headers[name].held:  # a name is misspelt, and the error should list the data's columns
        name = max(headers, key=lambda name: headers[name].width)
    if len(headers) > 1:
        note(f"Read the sheet {quoted(name)}. Choose among {listed(headers)} with --sheet.")

    # As text, a number is rounded to nine decimals. As floats, TRUE and the text "1.200" would
    # pass for numbers, but only a true number can be read in all three ways.
    typed = load(name, "float").to_polars(), load(name, "boolean").to_polars()
    stored = pl.DataFrame(
        floats.set(truths.is_null() | text.cast(pl.Float64, strict=False).is_null(), None)
        for text, floats, truths in zip(texts[name], *typed, strict=True)
    )
    below = headers[name].index + 1
    cells, stored = texts[name][below:], stored[below:]
    if columns := _durations(book, name, cells, below):
        is_duration = cells.select(pl.col(columns).str.contains(_MAY_BE_A_DURATION))
        spans = load(name, "duration").to_polars()[below:]
        for column, is_one in is_duration.to_dict().items():
            days = spans[column].dt.total_microseconds() / MICROSECONDS_A_DAY
            cells = cells.with_columns(days.cast(pl.String).zip_with(is_one, cells[column]))
            stored = stored.with_columns(days.zip_with(is_one, stored[column]))
    return CellGrid(headers[name], cells, stored=stored)


def _durations(
    book: fastexcel.ExcelReader, sheet: str, cells: pl.DataFrame, skipped: int
) -> list[str]:
    """The columns whose first such moment is formatted as a duration, as [h]:mm is."""

    @cache
    def kinds(row: int) -> pl.Schema:
        return book.load_sheet(sheet, header_row=None, skip_rows=row, n_rows=1).to_polars().schema

    rows = {x.name: x.str.contains(_MAY_BE_A_DURATION).arg_true() for x in cells}
    return [x for x, at in rows.items() if len(at) and kinds(skipped + at[0])[x] == pl.Duration]
