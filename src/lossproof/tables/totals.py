"""Rows that sum up other rows."""

import numpy as np
import polars as pl

from lossproof.program.arrays import Array
from lossproof.tables.table import DataTable, Note, rows_named

_TOTAL = (
    r"(?i)^\W*((sub-?|grand )?totals?|totale|totaal|summe|gesamt|итого|合计|合計)\b|\btotal\W*$"
)
_SUMMARY = r"(?i)^\W*(sum|mean|average|avg|median|count|all|overall)\W*$"
_MAX_MARKED = 1000  # subtotals that are tested, since each takes a sum over the rows above
_LAST_ROWS = 4  # where a mean or a count may stand
_ROUNDING, _MEAN_ROUNDING = 1e-3, 1e-2  # relative: a total may show few digits, and a mean fewer
_FEWEST_ROWS = 3  # two to add up, and their total
_FEWEST_UNLABELLED_TERMS = 4  # fewer often add up to the next number by chance


def without_totals(table: DataTable, note: Note) -> DataTable:
    """Leave out the rows whose numbers show them to be totals. Refuse one that only says so."""
    if len(table) < _FEWEST_ROWS:
        return table
    labels, numeric = _labels(table), table.mostly_numbers
    if not numeric and not labels:
        return table
    if _starts_with_totals(table, numeric):
        note(f"Left out row {table.rows[0]}: totals of the rows below.")
        return without_totals(table.filter(table.rows != table.rows[0]), note)
    totals: list[int] = []
    for at in sorted({*labels, len(table) - 1}):
        if _adds_up(numeric, at, totals, labelled=at in labels):
            totals.append(at)
    for at, name in labels.items():
        text = table.text(name)
        is_last = at >= len(table) - _LAST_ROWS
        if at not in totals and is_last and _stands_out(text, at, numeric):
            remedy = f"Leave the row out with --skip-row {table.rows[at]}, or reword the cell."
            is_here = table.rows == table.rows[at]
            table.refuse(is_here, name, "marks what looks like a row of totals", remedy)
    if not totals:
        return table
    note(f"Left out {rows_named(table.rows.gather(totals))}: totals of the rows above.")
    return table.filter(~table.rows.is_in(table.rows.gather(totals).to_list()))


def _starts_with_totals(table: DataTable, numeric: list[pl.Series]) -> bool:
    first = pl.Series(
        [cell for cell in table.cells.row(0) if isinstance(cell, str)], dtype=pl.String
    )
    if not first.str.contains(_TOTAL).any():
        return False
    return _adds_up([column.reverse() for column in numeric], len(table) - 1, [], labelled=True)


def _labels(table: DataTable) -> dict[int, str]:
    """Rows that have a cell such as "Total", each with that cell's column."""
    labels: dict[int, str] = {}
    start = max(len(table) - _LAST_ROWS, 0)
    for text in table.cells:
        if text.dtype == pl.String and table.numbers[text.name].null_count() > text.null_count():
            # Subtotals come with a last one, so the last rows say whether to search the others.
            last = text.tail(_LAST_ROWS)
            if last.str.contains(_TOTAL).any():
                found = text.str.contains(_TOTAL).arg_true().tail(_MAX_MARKED)
                labels |= dict.fromkeys(found, text.name)
            labels |= dict.fromkeys(last.str.contains(_SUMMARY).arg_true() + start, text.name)
    return {at: name for at, name in labels.items() if name not in table.repeated}


def _stands_out(text: pl.Series, at: int, numeric: list[pl.Series]) -> bool:
    """Whether a label is no ordinary category, such as a "total" knee replacement."""
    if (text.str.strip_chars().str.to_lowercase() == text[at].strip().lower()).sum() > 1:
        return False
    if text[at : at + 1].str.contains(_TOTAL)[0] or text.n_unique() * 2 > len(text):
        return True
    present = [column for column in numeric if column[at] is not None]
    means = sum(_compare(c[at], c[:at].to_numpy(), labelled=True)[1] for c in present)
    return means * 2 > len(present)


def _adds_up(columns: list[pl.Series], at: int, totals: list[int], labelled: bool) -> bool:
    """Whether row `at` holds the sums or means of all rows above, or of those since a total."""
    present = [column for column in columns if column[at] is not None]
    for start in {0, totals[-1] + 1 if totals else 0}:
        sums = means = 0
        for column in present:
            above = column[start:at].to_numpy()
            above = np.delete(above, [i - start for i in totals if i >= start]) if totals else above
            is_sum, is_mean = _compare(column[at], above, labelled)
            if not (is_sum or is_mean or labelled):
                return False
            sums, means = sums + is_sum, means + (is_mean and not is_sum)
        if sums >= (1 if labelled else 2) and (sums + means) * 2 > len(present):
            return True
    return False


def _compare(value: float, above: Array, labelled: bool) -> tuple[bool, bool]:
    """Whether `value` is the sum of `above`, and whether it is their mean."""
    above = above[np.isfinite(above)]
    if not len(above):
        return False, False
    total = float(above.sum())
    by_chance = np.count_nonzero(above) < (1 if labelled else _FEWEST_UNLABELLED_TERMS)
    is_sum = abs(value - total) <= _ROUNDING * abs(value)
    is_mean = abs(value - total / len(above)) <= _MEAN_ROUNDING * abs(value)
    return is_sum and not by_chance, is_sum or is_mean
