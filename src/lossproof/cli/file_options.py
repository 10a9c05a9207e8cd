"""The options that say how to read a data file, which `fit` and `predict` share."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lossproof.cli.options import require

if TYPE_CHECKING:
    from lossproof.tables.table import ReadOptions

DataFile = Annotated[
    Path, typer.Argument(metavar="DATA", help="A CSV, TSV, Excel or Parquet file with a header.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="If not UTF-8, such as cp1252.")]
Separator = Annotated[
    str | None, typer.Option(metavar="CHAR", help="Between cells. Found if one of , ; | or tab.")
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, if the cells do not show it.")
]
DateFormat = Annotated[
    str | None, typer.Option(metavar="FORMAT", help="How dates are spelled, such as %d/%m/%Y.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet to read.")]
SkipRow = Annotated[
    list[int] | None,
    typer.Option(metavar="N", help="Leave out row N, as a spreadsheet counts. Repeatable."),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="What marks a missing cell, in place of NA and the like."),
]


def refuse_blanks(context: typer.Context) -> None:
    """An unset shell variable leaves an empty value, which must not pass for no option."""
    for option in context.command.params:
        value = context.params.get(option.name or "")
        is_blank = value == "" or (option.name == "target" and "" in (value or ()))
        require(not is_blank, f"{option.opts[0]} is given an empty value.")


def read_options(
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    date_format: str | None,
    sheet: str | None,
    skip_row: list[int] | None,
    missing: list[str] | None,
    drop_incomplete: bool,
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


def column_names(options: list[str] | None) -> tuple[str, ...]:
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
