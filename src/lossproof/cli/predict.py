"""`lossproof predict`."""

import io
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lossproof.cli import file_options as files
from lossproof.cli.options import Texts, flag, option, require, sharing
from lossproof.cli.progress import progress

if TYPE_CHECKING:
    from lossproof.tables.table import ReadOptions

_LEVEL = 0.95


@sharing(options=files.read_options)
def predict(
    *,
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `lossproof fit --out`.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="CSV, TSV, Excel or Parquet.")],
    threshold: Annotated[
        float | None, option("P", "The least probability of a positive class.")
    ] = None,
    intervals: Annotated[bool, flag("--intervals", "Add confidence intervals.")] = False,
    level: Annotated[float | None, option("SHARE", "Of the intervals. Default: 0.95.")] = None,
    keep: Annotated[Texts, option("COLUMNS", "Copy these to the output.")] = None,
    out: Annotated[Path | None, option("FILE", "Write here, not stdout.")] = None,
    options: "ReadOptions",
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
        if not context.params["missing"]:
            options = replace(options, missing=fitted.missing)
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
