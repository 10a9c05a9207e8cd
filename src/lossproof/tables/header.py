"""Where the header is, among titles and export details."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from lossproof.tables.texts import name_key

SEARCHED_ROWS = 100  # room for a long preamble, and for enough rows below it to show their width

Cells = Sequence[str | None]


@dataclass(frozen=True)
class Header:
    index: int  # of its row
    names: Cells
    held: int  # how many of the wanted names
    fits: bool  # whether most rows below have as many cells
    width: int  # named columns


@dataclass(frozen=True)
class CellGrid:
    header: Header
    cells: pl.DataFrame  # below the header
    separator: str | None = None  # of delimited text
    decimal: str | None = None  # if it is known to hold for every column
    stored: pl.DataFrame | None = None  # the numbers that a workbook holds as numbers


def find_header(
    rows: Sequence[Cells], wanted: Sequence[str], skipped: Collection[int]
) -> Header | None:
    """The first row that holds the most of the `wanted` names and spans the table."""
    keys = {name_key(name) for name in wanted}
    candidates = (i for i in range(len(rows)) if i + 1 not in skipped)  # which count from 1
    filled = {i: cells for i in candidates if (cells := _filled(rows[i]))}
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
    return Header(best, rows[best], held(best), fits, len(filled[best]))


def _filled(row: Cells) -> dict[int, str]:
    return {i: cell for i, cell in enumerate(row) if cell and not cell.isspace()}


def _is_plain(cell: str) -> bool:
    """A quick test for the numbers that make up most of a wide table."""
    return cell.lstrip("-").replace(".", "", 1).isdigit()
