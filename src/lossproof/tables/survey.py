"""What each column of a table is: numbers, categories, dates, identifiers or nothing at all."""

import re
from enum import StrEnum

import polars as pl

from lossproof.tables.dates import all_are_dates, looks_like_dates
from lossproof.tables.table import SAMPLE, DataTable, TableError
from lossproof.tables.texts import quoted

MAX_UNDECLARED_LEVELS = 100  # more may well be names or remarks, so the user is asked
_FEW_LEVELS = 20  # so few different values may be categories, however short the table
_FEWEST_ALIKE = 3  # different cells that must share a unit or a pattern for it to be no chance
# Such as USD 1.50, (25) or ="25", but not Q1.
_NUMBER_IN_TEXT = r"^(\D{0,5}\d+[.,]\d+\D{0,5}|\s*[^\w\s+-]\W{0,4}\d+\W{0,5})$"
_IDENTIFIER_WORDS = {"id", "uuid", "guid"}
_BY_CHANCE = 5  # so few numbers may fit any pattern
_SERIAL_DAYS = (10_000, 80_000)  # as a spreadsheet counts them: 1927 to 2119
_RECENT_SERIAL_DAYS = (36_526, 51_136)  # 2000 to 2039
_COMPACT_DATES = (1900_01_01, 2100_01_01)
_DATE_WORDS = {"date", "dob", "born", "birthdate", "birthday", "datum", "fecha", "timestamp"}
_CODE_WORDS = {"code", "zip", "zipcode", "postcode"}
_COUNTER_NAMES = re.compile(
    r"(.* )?(index|idx|no|nr|num|number|key|code)|row( ?names?)?|obs|case|record|subject|serial"
    r"|unnamed 0|index level 0|"
)


class Kind(StrEnum):
    NUMBER = "numbers"
    CATEGORY = "categories"
    DATE = "dates"
    IDENTIFIER = "identifiers"
    FREE_TEXT = "a different text in most rows"
    EMPTY = "no values"
    UNUSABLE = "neither numbers nor text"


def survey(table: DataTable, name: str, chosen: bool) -> Kind:
    """What a column holds. One that the user has `chosen` is never taken for identifiers."""
    if not (chosen or table.is_usable(name)):
        return Kind.UNUSABLE
    present = ~table.is_missing(name)
    numbers = table.numbers[name]
    if not present.any():
        return Kind.EMPTY
    words = _words(name)
    if not chosen and words and _IDENTIFIER_WORDS & {words[0], words[-1]}:
        return Kind.IDENTIFIER
    if (spelling := table.options.date_format) and all_are_dates(table, name, spelling):
        return Kind.DATE
    is_text = present & numbers.is_null()
    if not is_text.any():
        return _kind_of_numbers(table, name, chosen)

    text = table.text(name).filter(present)
    if looks_like_dates(text.head(SAMPLE)):
        return Kind.DATE
    if is_text.sum() * 2 <= len(text):
        remedy = "Correct it, use --skip-row, or if it marks a missing value, use --missing."
        table.refuse(is_text, name, "is not a number, unlike the rest", f"{remedy} {_else(name)}")
    if unit := _shared_unit(text.head(SAMPLE)):
        faulty = table.text(name).str.contains(unit, literal=True)
        table.refuse(faulty, name, "is a number with a unit", f"Remove the unit. {_else(name)}")
    is_dressed = text.head(SAMPLE).unique().str.contains(_NUMBER_IN_TEXT)
    if _holds_for_most(is_dressed, len(is_dressed)):
        faulty = is_text & table.text(name).str.contains(_NUMBER_IN_TEXT)
        table.refuse(faulty, name, "is not a plain number", f"Correct it. {_else(name)}")
    distinct = text.n_unique()
    is_unique = distinct == len(text) > 2 or mostly_differ(distinct, len(text))
    if is_unique and not chosen:
        return Kind.FREE_TEXT
    table.refuse(present & ~is_text, name, "is a number among text", f"Correct it. {_else(name)}")
    if distinct > MAX_UNDECLARED_LEVELS:
        raise TableError(f"Column {quoted(name)} has {distinct:,} different texts. {_else(name)}")
    return Kind.CATEGORY


def mostly_differ(distinct: int, rows: int) -> bool:
    """Whether so many different values are too many to be categories."""
    return distinct > max(_FEW_LEVELS, rows / 2)


def suspicion(table: DataTable, name: str, kind: Kind, chosen: bool) -> str | None:
    """Why a feature may not be what it is taken for, and the remedy."""
    numbers = table.numbers[name].drop_nulls()
    if chosen:
        is_days = kind is Kind.NUMBER and _may_be_days(numbers, _words(name))
        return "is taken as numbers. If it holds dates, format it as dates." if is_days else None
    remedy = f"To leave it out, use --ignore {quoted(name)}."
    if table.is_missing(name).sum() * 2 > len(table):
        return f"is missing in most rows. {remedy}"
    if len(numbers) > _BY_CHANCE and (numbers.head(SAMPLE).diff() == 1).all():
        return f"goes up by one in each row, so may only number the rows. {remedy}"
    return None


def _kind_of_numbers(table: DataTable, name: str, chosen: bool) -> Kind:
    """Numbers are something else where the name and the values both say so. Ask if one does."""
    numbers, words = table.numbers[name].drop_nulls(), _words(name)
    is_dated, is_long = bool(_DATE_WORDS & set(words)), len(numbers) > _BY_CHANCE
    is_compact = (is_dated or is_long) and _within(numbers, _COMPACT_DATES)
    if is_compact and all_are_dates(table, name, "%Y%m%d"):
        return Kind.DATE
    if chosen:
        return Kind.NUMBER
    if (is_days := _may_be_days(numbers, words)) and is_dated:
        return Kind.DATE
    is_counter = bool(_COUNTER_NAMES.fullmatch(" ".join(words)))
    is_code = bool(_CODE_WORDS & set(words)) and "of" not in words  # not "lines of code"
    is_whole = (is_counter or is_code) and (numbers == numbers.round()).all()
    if is_whole and is_counter and numbers.is_unique().all():
        return Kind.IDENTIFIER
    is_code = is_code and is_whole and is_long and numbers.n_unique() > 2
    if is_code or is_days:
        what = "codes" if is_code else "dates written as numbers"
        raise TableError(
            f"Column {quoted(name)} may hold {what}, such as {numbers[0]:.12g}. To use it as a "
            f"number, list it and the other features in --features. {_else(name)}"
        )
    return Kind.NUMBER


def _may_be_days(numbers: pl.Series, words: list[str]) -> bool:
    """As a spreadsheet counts them. `words` are those of the column's name."""
    if _DATE_WORDS & set(words):
        return _within(numbers, _SERIAL_DAYS)
    return len(numbers) > _BY_CHANCE and _within(numbers, _RECENT_SERIAL_DAYS)


def _within(numbers: pl.Series, limits: tuple[int, int]) -> bool:
    return limits[0] <= numbers[0] <= limits[1] and numbers.is_between(*limits).all()


def _shared_unit(text: pl.Series) -> str | None:
    """Such as "kg", where most different cells are a number and that."""
    cells = text.unique()
    units = cells.str.extract(r"^\s*[-+<>~]?\d[\d.,]*\s*([^\d.,\s]\D{0,11})$").drop_nulls()
    if len(units) < _FEWEST_ALIKE:
        return None
    unit = units.mode().sort()[0]
    return unit if _holds_for_most(units == unit, len(cells)) else None


def _holds_for_most(holds: pl.Series, cells: int) -> bool:
    count = holds.sum()
    return count >= _FEWEST_ALIKE and count > cells / 2


def _words(name: str) -> list[str]:
    name = name.replace("#", " number ")
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _else(name: str) -> str:
    return (
        f"If the column holds categories, use --categorical {quoted(name)}; "
        f"to leave it out, --ignore {quoted(name)}."
    )
