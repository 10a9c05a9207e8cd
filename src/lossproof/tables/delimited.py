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

from lossproof.tables.header import SEARCHED_ROWS, Grid, Header, find_header
from lossproof.tables.spelling import name_key, quoted
from lossproof.tables.table import ReadOptions, TableError

_SEPARATORS = ",;\t|"


def read_delimited(
    path: Path, wanted: Sequence[str], options: ReadOptions, as_text: Collection[str]
) -> Grid:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read()
    try:
        if codecs.lookup(options.encoding).name != "utf-8":
            content = content.decode(options.encoding).encode()
        return _read(content, path.name, wanted, options, as_text)
    except UnicodeError:
        raise TableError(
            f"{path.name} is not {options.encoding.upper()} text. Name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16, or save it as CSV UTF-8. A workbook or a "
            "Parquet file needs its usual suffix."
        ) from None
    except LookupError:
        raise TableError(f"There is no text encoding called {quoted(options.encoding)}.") from None


def _read(
    content: bytes, name: str, wanted: Sequence[str], options: ReadOptions, as_text: Collection[str]
) -> Grid:
    lines = _lines(content)
    head = list(itertools.islice(lines, 2 * SEARCHED_ROWS))
    separator = options.separator or max(_SEPARATORS, key=lambda s: _merit(head, s, wanted))
    rows, ends = _first_rows(head, separator)
    header = find_header(rows, wanted)
    if header is None:
        raise TableError(f"{name} is empty.")
    skipped, width = ends[header.index], len(header.names) + 1  # to catch rows that are too long

    # To read a long file's numeric columns as floats saves half the time.
    has_points = content.find(b".", len("".join(head[:skipped]))) >= 0
    mark = "." if has_points or separator == "," else ","
    sample, numeric = rows[header.index + 1 :], tuple[int, ...]()
    if len(sample) >= SEARCHED_ROWS / 2 and options.decimal in (None, mark):
        numeric = _numeric_columns(header, sample, separator, mark, as_text)

    def split(source: bytes, skip: int, floats: Collection[int] = ()) -> Grid:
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
        return Grid(header, cells, separator, decimal="," if floats and mark == "," else None)

    # Polars is fast, but reads only strict CSV: no 5" pipe, and no space before a quote.
    has_spaced_quote = b'"' in content and f'{separator} "'.encode() in content
    if lines.newlines in ("\n", "\r\n") and not has_spaced_quote:
        for floats in dict.fromkeys([numeric, ()]):  # stray text may lie further down
            with suppress(pl.exceptions.ComputeError):
                return split(content, skipped, floats)
    return split(_strict(_lines(content), separator, skipped), 0)


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")


def _merit(head: list[str], separator: str, wanted: Sequence[str]) -> tuple[int, ...]:
    header = find_header(_first_rows(head, separator)[0], wanted)
    return (header.held, header.width > 1, header.fits, header.width) if header else ()


def _first_rows(head: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):  # an endless cell, as the wrong separator can give
        for row in itertools.islice(reader, SEARCHED_ROWS):
            rows.append(row)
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
