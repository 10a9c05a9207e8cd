"""What each column of a table is: numbers, categories, dates, identifiers or nothing at all."""

import re
from enum import StrEnum

import polars as pl

from lossproof.tables.dates import looks_like_dates
from lossproof.tables.spelling import quoted
from lossproof.tables.table import DataTable, TableError

MAX_UNDECLARED_LEVELS = 100
_SAMPLE = 1000
# Such as USD 1.50, (25) or ="25", but not Q1.
_NUMBER_IN_TEXT = r"^(\D{0,5}\d+[.,]\d+\D{0,5}|\s*[^\w\s+-]\W{0,4}\d+\W{0,5})$"
_IDENTIFIER_WORDS = {"id", "uuid", "guid"}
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


def survey(table: DataTable, name: str, chosen: bool) -> Kind:
    """What a column holds. One that the user has `chosen` is never taken for identifiers."""
    present = ~table.is_missing(name)
    numbers = table.numbers[name]
    if not present.any():
        return Kind.EMPTY
    words = _words(name)
    if not chosen and words and _IDENTIFIER_WORDS & {words[0], words[-1]}:
        return Kind.IDENTIFIER
    is_text = present & numbers.is_null()
    if not is_text.any():
        return Kind.NUMBER if chosen else _kind_of_numbers(numbers.drop_nulls(), words)

    text = table.text(name).filter(present)
    if looks_like_dates(text.head(_SAMPLE)):
        return Kind.DATE
    if is_text.sum() * 2 <= len(text):
        remedy = "Correct it, use --skip-row, or if it marks a missing value, use --missing."
        table.refuse(is_text, name, "is not a number, unlike the rest", f"{remedy} {_else(name)}")
    if unit := _shared_unit(text.head(_SAMPLE)):
        faulty = table.text(name).str.contains(unit, literal=True)
        table.refuse(faulty, name, "is a number with a unit", f"Remove the unit. {_else(name)}")
    is_dressed = text.head(_SAMPLE).unique().str.contains(_NUMBER_IN_TEXT)
    if is_dressed.sum() > max(2, len(is_dressed) / 2):
        faulty = is_text & table.text(name).str.contains(_NUMBER_IN_TEXT)
        table.refuse(faulty, name, "is not a plain number", f"Correct it. {_else(name)}")
    distinct = text.n_unique()
    is_unique = distinct == len(text) > 2 or distinct > max(20, len(text) / 2)
    if is_unique and not chosen:
        return Kind.FREE_TEXT
    table.refuse(present & ~is_text, name, "is a number among text", f"Correct it. {_else(name)}")
    if distinct > MAX_UNDECLARED_LEVELS:
        raise TableError(f"Column {quoted(name)} has {distinct:,} different texts. {_else(name)}")
    return Kind.CATEGORY


def suspicion(table: DataTable, name: str, kind: Kind) -> str | None:
    """Why a column of numbers or categories may be unfit to be a feature."""
    if table.is_missing(name).sum() * 2 > len(table):
        return "is missing in most rows"
    first = table.numbers[name].head(_SAMPLE).drop_nulls()
    if kind is not Kind.NUMBER or len(first) <= 5 or (first != first.round()).any():
        return None
    if _CODE_WORDS & set(_words(name)):
        return "is used as a number, but may hold codes, which need --categorical"
    if (first.diff() == 1).all():
        return "goes up by one in each row, so may only number the rows"
    if first.is_between(36_526, 51_136).all() or first.is_between(1900_01_01, 2100_01_01).all():
        return "may hold dates written as numbers"  # a spreadsheet's days of 2000 to 2039
    return None


def _kind_of_numbers(numbers: pl.Series, words: list[str]) -> Kind:
    """Numbers are something else only where the name and the values both say so."""
    if {"date", "dob"} & set(words):
        is_serial_day = numbers.is_between(10_000, 80_000)
        is_compact_date = numbers.is_between(1900_01_01, 2100_01_01)
        if (is_serial_day | is_compact_date).all():
            return Kind.DATE
    is_counter = _COUNTER_NAMES.fullmatch(" ".join(words)) and (numbers == numbers.round()).all()
    return Kind.IDENTIFIER if is_counter and numbers.is_unique().all() else Kind.NUMBER


def _shared_unit(text: pl.Series) -> str | None:
    """Such as "kg", where most different cells are a number and that."""
    cells = text.unique()
    units = cells.str.extract(r"^\s*[-+<>~]?\d[\d.,]*\s*([^\d.,\s]\D{0,11})$").drop_nulls()
    if len(units) < 3:
        return None
    unit = units.mode().sort()[0]
    return unit if (units == unit).sum() > max(2, len(cells) / 2) else None


def _words(name: str) -> list[str]:
    name = name.replace("#", " number ")
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _else(name: str) -> str:
    return (
        f"If the column holds categories, use --categorical {quoted(name)}; "
        f"to leave it out, --ignore {quoted(name)}."
    )
