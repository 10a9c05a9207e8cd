"""Delimited text, as a header and the grid of cells below it."""

import codecs
import csv
import gzip
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from lossproof.tables.capacity import (
    MAX_COLUMNS,
    most_unpacked,
    require_bytes,
    require_size,
    require_unpacked,
)
from lossproof.tables.header import SEARCHED_ROWS, CellGrid, Header, find_header
from lossproof.tables.table import ReadOptions, TableError
from lossproof.tables.texts import name_key, quoted

_SEPARATORS = ",;\t|"

csv.field_size_limit(2**31 - 1)  # the most that Windows takes


def read_delimited(
    path: Path, wanted: Sequence[str], options: ReadOptions, as_text: Collection[str]
) -> CellGrid:
    content, encoding = _content(path), options.encoding or "utf-8"
    try:
        if codecs.lookup(encoding).name != "utf-8":
            content = content.decode(encoding).encode()
        return _read(content, path.name, wanted, options, as_text)
    except UnicodeError:
        raise TableError(
            f"{path.name} is not {encoding.upper()} text. Name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16, or save it as CSV UTF-8. A workbook or a "
            "Parquet file needs its usual suffix."
        ) from None
    except LookupError:
        raise TableError(f"There is no text encoding called {quoted(encoding)}.") from None


def _content(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        require_bytes(path)
        return path.read_bytes()
    with gzip.open(path) as file:
        content = file.read(most_unpacked(path) + 1)
    require_unpacked(path, len(content))
    return content


def _read(
    content: bytes, name: str, wanted: Sequence[str], options: ReadOptions, as_text: Collection[str]
) -> CellGrid:
    lines = _lines(content)
    head = list(itertools.islice(lines, 2 * SEARCHED_ROWS))
    separator = options.separator or max(
        _SEPARATORS, key=lambda s: _merit(head, s, wanted, options)
    )
    rows, ends = _first_rows(head, separator)
    header = find_header(rows, wanted, options.skip_rows)
    if header is None:
        raise TableError(f"{name} is empty.")
    require_size(name, content.count(b"\n"), len(header.names))
    skipped, width = ends[header.index], len(header.names) + 1  # to catch rows that are too long

    # To read a long file's numeric columns as floats saves half the time.
    has_points = content.find(b".", len("".join(head[:skipped]))) >= 0
    mark = "." if has_points or separator == "," else ","
    sample, numeric = rows[header.index + 1 :], tuple[int, ...]()
    if (
        len(sample) >= SEARCHED_ROWS / 2
        and options.decimal in (None, mark)
        and not options.date_format
    ):
        numeric = _numeric_columns(header, sample, separator, mark, as_text)

    def split(source: bytes, skip: int, floats: Collection[int] = ()) -> CellGrid:
        cells = pl.read_csv(
            source,
            has_header=False,
            separator=separator,
            skip_lines=skip,
            schema={str(i): pl.Float64 if i in floats else pl.String for i in range(width)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            decimal_comma=mark == ",",
        )
        return CellGrid(header, cells, separator, decimal="," if floats and mark == "," else None)

    # Polars is fast, but reads only strict CSV: no 5" pipe, and no space before a quote.
    has_spaced_quote = b'"' in content and f'{separator} "'.encode() in content
    if lines.newlines in ("\n", "\r\n") and not has_spaced_quote:
        for floats in dict.fromkeys([numeric, ()]):  # stray text may lie further down
            with suppress(pl.exceptions.ComputeError):
                return split(content, skipped, floats)
    return split(_strict(_lines(content), separator, skipped), 0)


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")


def _merit(
    head: list[str], separator: str, wanted: Sequence[str], options: ReadOptions
) -> tuple[int, ...]:
    header = find_header(_first_rows(head, separator)[0], wanted, options.skip_rows)
    return (header.held, header.width > 1, header.fits, header.width) if header else ()


def _first_rows(head: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    for row in itertools.islice(reader, SEARCHED_ROWS):
        rows.append(row[: MAX_COLUMNS + 1])
        ends.append(reader.line_num)
    return rows, ends


def _numeric_columns(
    header: Header, rows: list[list[str]], separator: str, mark: str, as_text: Collection[str]
) -> tuple[int, ...]:
    """Those that start with plain numbers, if their cells show that `mark` is the decimal one."""
    plain = re.compile(rf"-?\d{{1,15}}([{mark}]\d+)?([eE][-+]\d+)?")
    sure = re.compile(rf"[{mark}](?!\d{{3}}$)")  # 1.200 may be 1200
    kept = set(map(name_key, as_text))
    columns = zip(header.names, itertools.zip_longest(*rows, fillvalue=""), strict=False)
    shows_mark = {
        i: any(map(sure.search, cells))
        for i, (name, cells) in enumerate(columns)
        if name and name_key(name) not in kept and any(cells)
        if all(map(plain.fullmatch, filter(None, cells)))
    }
    if mark == ",":  # and the file has no point
        return tuple(shows_mark) if any(shows_mark.values()) else ()
    is_plain_csv = separator == "," and not any("," in "".join(row) for row in rows)
    return tuple(i for i, shows in shows_mark.items() if shows or is_plain_csv)


def _strict(lines: Iterator[str], separator: str, skipped: int) -> bytes:
    """The rows below the `skipped` lines, as strict CSV."""
    below = itertools.islice(lines, skipped, None)
    reader = csv.reader(below, delimiter=separator, skipinitialspace=True, strict=True)
    writer = csv.writer(strict := io.StringIO(), delimiter=separator, lineterminator="\n")
    line = skipped + 1
    try:
        for row in reader:
            writer.writerow(row)
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise TableError(f"Line {line} opens a quote that does not end with its cell.") from None
    return strict.getvalue().encode()
