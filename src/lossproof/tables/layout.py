"""Where the header is, among titles and export details, and what separates the cells."""

import csv
import io
import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from lossproof.tables.spelling import name_key

SEARCHED_ROWS = 100
_SEARCHED_CHARACTERS = 2_000_000
_SEPARATORS = ",;\t|"

Row = Sequence[str | None]


@dataclass(frozen=True)
class Header:
    index: int  # of its row
    names: Row
    merit: tuple[int, bool, int]  # wanted names held, whether the rows below fit, width


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> Header | None:
    """The first row that holds the most of the `wanted` names and spans the table."""
    keys = {name_key(name) for name in wanted}
    filled = {i: cells for i, row in enumerate(rows) if (cells := _filled(row))}
    if not filled:
        return None
    usual = statistics.median_high(max(cells) for cells in filled.values())

    def held(i: int) -> int:
        words = (cell for cell in filled[i].values() if cell in wanted or not _is_plain(cell))
        return len(keys.intersection(map(name_key, words)))

    def spans(i: int) -> bool:
        return max(filled[i]) >= usual and len(filled[i]) * 2 > usual - min(filled[i]) + 1

    best = max(filled, key=lambda i: (held(i), spans(i)))
    widths = [len(rows[i]) for i in filled if i >= best]
    fits = statistics.median_high(widths) == widths[0]
    return Header(best, rows[best], (held(best), fits, len(filled[best])))


def find_separator(text: str, wanted: Sequence[str]) -> str:
    """The separator that gives the best header."""

    def merit(separator: str) -> tuple[int, ...]:
        header = find_header(first_rows(text, separator)[0], wanted)
        return (header.merit[0], header.merit[2] > 1, *header.merit[1:]) if header else ()

    return max(_SEPARATORS, key=merit)


def first_rows(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    lines = io.StringIO(text[:_SEARCHED_CHARACTERS])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in itertools.islice(reader, SEARCHED_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # an endless cell, as the wrong separator can give
        pass
    return rows, ends


def _filled(row: Row) -> dict[int, str]:
    return {i: cell for i, cell in enumerate(row) if cell and not cell.isspace()}


def _is_plain(cell: str) -> bool:
    """A quick test for the numbers that make up most of a wide table."""
    return cell.lstrip("-").replace(".", "", 1).isdigit()
