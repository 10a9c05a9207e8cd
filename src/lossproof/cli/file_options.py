"""The options that say how to read a data file, which `fit` and `predict` share."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from lossproof.cli.options import Text, Texts, flag, option, require

if TYPE_CHECKING:
    from lossproof.tables.table import ReadOptions


def refuse_blanks(context: typer.Context) -> None:
    """An unset shell variable leaves an empty value, which must not pass for no option."""
    for each in context.command.params:
        value = context.params.get(each.name or "")
        is_blank = value == "" or (each.name == "target" and "" in (value or ()))
        require(not is_blank, f"{each.opts[0]} is given an empty value.")


def read_options(
    drop_incomplete: Annotated[
        bool, flag("--drop-incomplete", "Pass over rows with a missing cell.")
    ] = False,
    encoding: Annotated[Text, option("NAME", "If not UTF-8, such as cp1252.")] = None,
    separator: Annotated[Text, option("CHAR", "Between cells, if not , ; | or tab.")] = None,
    decimal: Annotated[Text, option("MARK", "The decimal mark, if no cell shows it.")] = None,
    date_format: Annotated[Text, option("FORMAT", "Of dates, such as %d/%m/%Y.")] = None,
    sheet: Annotated[Text, option("NAME", "The workbook's sheet to read.")] = None,
    skip_row: Annotated[
        list[int] | None, option("N", "Leave out row N, as a spreadsheet counts. Repeatable.")
    ] = None,
    missing: Annotated[Texts, option("TEXT", "Marks a missing cell, in place of NA.")] = None,
) -> "ReadOptions":
    from lossproof.tables.table import MISSING, ReadOptions

    separator = "\t" if separator in ("tab", r"\t") else separator
    is_usable = separator is None or (len(separator.encode()) == 1 and separator not in '"\r\n')
    require(is_usable, "--separator takes one ASCII character, or the word tab.")
    require(decimal in (None, ".", ","), "--decimal takes a point or a comma.")
    skipped, markers = tuple(skip_row or ()), tuple(missing or MISSING)
    return ReadOptions(
        encoding, separator, decimal, date_format, sheet, skipped, markers, drop_incomplete
    )


def column_names(options: Texts) -> tuple[str, ...]:
    """Names from repeated options, each a list with commas. Quotes keep a comma in a name."""
    rows = csv.reader((text.replace("\n", " ") for text in options or ()), skipinitialspace=True)
    return tuple(name for row in rows for name in row if name)


@contextmanager
def noting() -> Iterator[list[str]]:
    """Collects notes and prints them at the end, also before an error that they may explain."""
    notes: list[str] = []
    try:
        yield notes
    finally:
        for note in notes:
            typer.echo(f"Note: {note}", err=True)
