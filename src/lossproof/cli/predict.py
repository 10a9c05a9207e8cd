"""`lossproof predict`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from lossproof.cli import file_options as files
from lossproof.cli.options import require
from lossproof.cli.progress import progress

_LEVEL = 0.95


def predict(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `lossproof fit --out`.")],
    data: files.DataFile,
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="The least probability of a positive class.")
    ] = None,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add each prediction's confidence interval.")
    ] = False,
    level: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of the intervals. Default: 0.95.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Copy these to the output.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here, not stdout.")
    ] = None,
    drop_incomplete: Annotated[
        bool, typer.Option("--drop-incomplete", help="Give rows with a missing cell no prediction.")
    ] = False,
    encoding: files.Encoding = None,
    separator: files.Separator = None,
    decimal: files.Decimal = None,
    date_format: files.DateFormat = None,
    sheet: files.Sheet = None,
    skip_row: files.SkipRow = None,
    missing: files.Missing = None,
) -> None:
    """Write a model's predictions, or probabilities and classes, for each row of a file, as CSV."""
    from lossproof.tables import model_file
    from lossproof.tables.output import check_output, replacing
    from lossproof.tables.predicting import is_predictions_file, predict_table
    from lossproof.tables.sources import PARQUET, WORKBOOKS, read_table

    files.refuse_blanks(context)
    require(threshold is None or 0 <= threshold <= 1, "--threshold is a probability, from 0 to 1.")
    require(level is None or 0 < level < 1, "--level is a share below 1, such as 0.9.")
    level = level or (_LEVEL if intervals else None)
    if out:
        misleads = out.suffix.lower() in (*WORKBOOKS, *PARQUET, ".tsv", ".json", ".gz")
        require(not misleads, f"Predictions are CSV, so name the file {out.stem}.csv.")
        check_output(out, lambda path: is_predictions_file(path) and not path.samefile(data))
    with files.noting() as notes, progress(f"Reading {data.name}"):
        fitted = model_file.load(model)
        missing = missing or list(fitted.missing)
        options = files.read_options(
            encoding, separator, decimal, date_format, sheet, skip_row, missing, drop_incomplete
        )
        kept = files.column_names(keep)
        table = read_table(data, fitted.columns, options, notes.append, as_text=kept)
        results = predict_table(fitted, table, threshold, kept, notes.append, level)
    if out:
        with replacing(out) as file:
            results.write_csv(file)
    else:
        text = io.BytesIO()  # polars would turn a closed pipe into an error message
        results.write_csv(text)
        sys.stdout.buffer.write(text.getbuffer())
