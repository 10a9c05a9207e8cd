"""Dates in any usual spelling, as days since 1970."""

import polars as pl

from lossproof.tables.table import DataTable, TableError
from lossproof.tables.texts import first_line

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_LOOKS_LIKE_DATE = (
    rf"(?i)^\s*(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})([ T,].*)?$"
)
_DAYS = (
    *(mark.join(order) for mark in "-/." for order in (["%Y", "%m", "%d"], ["%d", "%m", "%Y"])),
    *("%m/%d/%Y", "%m-%d-%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%Y%m%d"),
)
_TIMES = ("", " %H:%M:%S%.f", " %H:%M", "T%H:%M:%S%.f", "T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z")
_STORED = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f")  # how a workbook's and Parquet's own dates read
MICROSECONDS_A_DAY = 86_400e6
_TRIED = 5  # cells on which each spelling is tried first, since most fail at once
_FIRST_YEAR = 1000  # %Y would take 24 as the year 24


def looks_like_dates(text: pl.Series) -> bool:
    return text.str.contains(_LOOKS_LIKE_DATE).sum() * 2 > text.count()


def all_are_dates(table: DataTable, name: str, spelling: str) -> bool:
    text = _spelled(table, name).filter(~table.is_missing(name))
    return not (_days(text.head(_TRIED), spelling).has_nulls() or _days(text, spelling).has_nulls())


def read_days(table: DataTable, name: str) -> pl.Series:
    """The one reading under which every cell is a date."""
    table.refuse_missing(name)
    text = _spelled(table, name)
    given = table.options.date_format
    spellings = [given, *_STORED] if given else [day + time for day in _DAYS for time in _TIMES]
    likely = [spelling for spelling in spellings if _days(text.head(_TRIED), spelling).count()]
    tried = likely[: 1 if given else None] or spellings[:1]
    readings = sorted((_days(text, spelling) for spelling in tried), key=pl.Series.null_count)
    remedy = "Give the spelling with --date-format, such as %d/%m/%Y."
    is_serial = readings[0].is_null() & table.numbers[table.find(name)].is_not_null()
    table.refuse(is_serial, name, "is a number, not a date", "Format the column as dates.")
    table.refuse(readings[0].is_null(), name, "cannot be read as a date", remedy)
    for other in readings[1:]:
        if not other.has_nulls():
            table.refuse(other != readings[0], name, "may be day first or month first", remedy)
    return readings[0]


def _spelled(table: DataTable, name: str) -> pl.Series:
    text = table.text(name).str.strip_chars()
    return text.str.strip_suffix(".0") if table.column(name).dtype.is_float() else text


def _days(text: pl.Series, spelling: str) -> pl.Series:
    try:
        moments = text.str.to_datetime(spelling, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        reason = first_line(error)
        raise TableError(f"--date-format {spelling} cannot be used: {reason}") from None
    too_early = (moments.dt.year() < _FIRST_YEAR).fill_null(False)
    return (moments.dt.epoch("us") / MICROSECONDS_A_DAY).set(too_early, None)
