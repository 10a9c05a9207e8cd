"""A model's predictions for a table, as a table that is safe to open in a spreadsheet."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from lossproof.runtime import Array
from lossproof.tables.features import Number
from lossproof.tables.model import UNPREDICTED, TableModel
from lossproof.tables.table import DataTable, Note, TableError, rows_named
from lossproof.tables.texts import quoted

# Where a spreadsheet would start a formula. A plain signed number is safe.
_FORMULA = r"^(\s*[-+=@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[-+]\d*[.,]?\d+([eE][-+]?\d+)?\s*$"
_LONGEST_HEADER = 1_000_000  # bytes, so that a file with no line ends is not read whole


def predict_table(
    model: TableModel, table: DataTable, threshold: float | None, keep: Sequence[str], note: Note
) -> pl.DataFrame:
    """A row for each of the table's. With `drop_incomplete`, some may have no prediction."""
    if threshold is not None and not (len(model.classes) == 2 and model.bound.has_probabilities):
        raise TableError("--threshold needs a model with probabilities for two classes.")
    if not (model.classes or model.bound.predicts):
        note(UNPREDICTED)
    kept = [table.text(name) for name in dict.fromkeys(map(table.find, keep))]
    incomplete = table.is_incomplete(model.columns if table.options.drop_incomplete else ())
    if incomplete.any():
        note(f"No prediction for {rows_named(table.rows.filter(incomplete))}: a cell is missing.")
        results = _results(model, table.filter(~incomplete), threshold)
        places = ((~incomplete).cum_sum().cast(pl.Int64) - 1).set(incomplete, None)
        results = [column.gather(places) for column in results]
    else:
        results = _results(model, table, threshold)
    taken = {column.name for column in results}
    kept = [c.alias(f"{c.name} (input)") if c.name in taken else c for c in kept]
    return pl.DataFrame(
        [_as_text(c).alias(_as_text(pl.Series([c.name]))[0]) for c in kept] + results
    )


def is_predictions_file(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(_LONGEST_HEADER).strip()
    return bool(
        re.search(rb'(^|,)("?(probability|score)_.*,class|score,class|prediction)$|^score$', header)
    )


def _results(model: TableModel, table: DataTable, threshold: float | None) -> list[pl.Series]:
    offset = Number(model.offset).values(table) if model.offset else None
    z = model.scores(model.design.matrix(table), offset)
    if not np.isfinite(z).all():
        row = table.rows[int(np.argwhere(~np.isfinite(z))[0, 0])]
        raise TableError(f"Row {row} of {quoted(table.source)} has numbers too large to score.")
    if not model.classes:
        if model.bound.predicts:
            return [pl.Series("prediction", model.bound.predict(z))]
        return [pl.Series("score", z)]
    classifier = model.classifier
    codes = classifier.classify(z)
    if classifier.has_probabilities:
        p = classifier.probabilities(z)
        results = _for_each_class("probability", model.classes, p)
        codes = codes if threshold is None else (p[:, 1] >= threshold).astype(np.intp)
    elif z.ndim == 2:
        results = _for_each_class("score", model.classes, z)
    else:
        results = [pl.Series("score", z)]
    return [*results, _as_text(pl.Series("class", model.classes)).gather(codes)]


def _for_each_class(what: str, classes: Sequence[str], values: Array) -> list[pl.Series]:
    return [pl.Series(f"{what}_{c}", column) for c, column in zip(classes, values.T, strict=True)]


def _as_text(cells: pl.Series) -> pl.Series:
    """With an apostrophe before each cell that a spreadsheet would run."""
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(runs, cells).alias(cells.name)
