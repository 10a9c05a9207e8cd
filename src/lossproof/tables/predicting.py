"""A model's predictions for a table, as a table that is safe to open in a spreadsheet."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from lossproof.program.arrays import Array
from lossproof.tables.design import require_dates
from lossproof.tables.model import UNPREDICTED, TableModel
from lossproof.tables.table import DataTable, Note, TableError, rows_named
from lossproof.tables.texts import quoted
from lossproof.train.bound import Bound

# Where a spreadsheet would start a formula. A plain signed number is safe.
_FORMULA = r"^(\s*[-+=@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[-+]\d*[.,]?\d+([eE][-+]?\d+)?\s*$"
_OUR_HEADER = re.compile(
    rb'(^|,)("?(probability|score)_.*,class|score,class|prediction(,lower,upper)?)$|^score$'
)
_ENDS = ("lower", "upper")
_LONGEST_HEADER = 1_000_000  # bytes, so that a file with no line ends is not read whole


def predict_table(
    model: TableModel,
    table: DataTable,
    threshold: float | None,
    keep: Sequence[str],
    note: Note,
    level: float | None = None,
) -> pl.DataFrame:
    """A row for each of the table's, with confidence intervals if they have a `level`.

    With `drop_incomplete`, some may have no prediction.
    """
    has_probabilities = bool(model.classes) and model.classifier.has_probabilities
    if threshold is not None and not (len(model.classes) == 2 and has_probabilities):
        raise TableError("--threshold needs a model with probabilities for two classes.")
    if level and not (has_probabilities if model.classes else model.bound.predicts):
        raise TableError("--intervals needs a model with probabilities or a prediction.")
    if level and not model.covariance:
        raise TableError(
            "--intervals needs the covariance, which this model file lacks. Fit again with no "
            "penalty, and so that each of at most 1,000 coefficients has a standard error."
        )
    require_dates(table.options.date_format, model.design.all_features)
    if not (model.classes or model.bound.predicts):
        note(UNPREDICTED)
    kept = [table.text(name) for name in dict.fromkeys(map(table.find, keep))]
    incomplete = table.is_incomplete(model.columns if table.options.drop_incomplete else ())
    if incomplete.any():
        note(f"No prediction for {rows_named(table.rows.filter(incomplete))}: a cell is missing.")
        results = _results(model, table.filter(~incomplete), threshold, level)
        places = ((~incomplete).cum_sum().cast(pl.Int64) - 1).set(incomplete, None)
        results = [column.gather(places) for column in results]
    else:
        results = _results(model, table, threshold, level)
    taken = {column.name for column in results}
    kept = [c.alias(f"{c.name} (input)") if c.name in taken else c for c in kept]
    return pl.DataFrame(
        [_as_text(c).alias(_as_text(pl.Series([c.name]))[0]) for c in kept] + results
    )


def is_predictions_file(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(_LONGEST_HEADER).strip()
    return bool(_OUR_HEADER.search(header))


def _results(
    model: TableModel, table: DataTable, threshold: float | None, level: float | None
) -> list[pl.Series]:
    X, names = model.design.matrix(table), model.loss.scores
    z = model.scores(X, model.design.offset(table, len(names)))
    if not np.isfinite(z).all():
        row = table.rows[int(np.argwhere(~np.isfinite(z))[0, 0])]
        raise TableError(f"Row {row} of {quoted(table.source)} has numbers too large to score.")
    if not model.classes:
        scores = _for_each("score", names, z) if names[1:] else []
        if not model.bound.predicts:
            return scores or [pl.Series("score", z)]
        ends = _intervals(model, X, z, level, {"": model.bound.predict}) if level else []
        return [*scores, pl.Series("prediction", model.bound.predict(z)), *ends]
    classifier = model.classifier
    codes = classifier.classify(z)
    if classifier.has_probabilities:
        p = classifier.probabilities(z)
        results = _for_each("probability", model.classes, p)
        codes = codes if threshold is None else (p[:, 1] >= threshold).astype(np.intp)
        if level:
            shown = list(enumerate(model.classes))[len(model.classes) == 2 :]
            each = {f"_{name}": partial(_probability, classifier, k) for k, name in shown}
            results += _intervals(model, X, z, level, each)
    elif z.ndim == 2:
        results = _for_each("score", model.classes, z)
    else:
        results = [pl.Series("score", z)]
    return [*results, _as_text(pl.Series("class", model.classes)).gather(codes)]


def _probability(classifier: Bound, k: int, z: Array) -> Array:
    return classifier.probabilities(z)[:, k]


def _intervals(
    model: TableModel, X: Array, z: Array, level: float, predictions: Mapping[str, Callable]
) -> list[pl.Series]:
    """The ends of each of the `predictions`, whose keys end the columns' names."""
    from scipy import special

    from lossproof.train import intervals

    assert model.covariance
    matrix, freedom = model.covariance
    spread = intervals.score_covariances(X, matrix, len(model.coefficients))
    reach = special.stdtrit(freedom or np.inf, (1 + level) / 2)
    return [
        pl.Series(end + suffix, values)
        for suffix, predict in predictions.items()
        for end, values in zip(_ENDS, intervals.ends(predict, z, spread, reach), strict=True)
    ]


def _for_each(what: str, names: Sequence[str], values: Array) -> list[pl.Series]:
    return [pl.Series(f"{what}_{c}", column) for c, column in zip(names, values.T, strict=True)]


def _as_text(cells: pl.Series) -> pl.Series:
    """With an apostrophe before each cell that a spreadsheet would run."""
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(runs, cells).alias(cells.name)
