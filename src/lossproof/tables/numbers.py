"""Numbers as people write them: 1,234.5, 1.234,5, 1 234, $12 and 45%."""

import polars as pl

from lossproof.tables.table import SAMPLE
from lossproof.tables.texts import quoted


def read_numbers(
    cells: pl.DataFrame, rows: pl.Series, decimal: str | None, separator: str | None
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Each cell's number or null, and a message for each column that can be read in two ways.

    A column's decimal mark is the one that its own cells show, or else the other columns' cells.
    """
    typed = [column for column in cells if column.dtype != pl.String]
    columns = cells.select(pl.col(pl.String)).cast(pl.Float64, strict=False).to_dict()
    unusual = [name for name in columns if columns[name].null_count() > cells[name].null_count()]
    marks = {name: decimal or _shown_mark(cells[name]) for name in unusual}
    points_are_decimal = separator != ";" and decimal != "," and "," not in marks.values()
    if not points_are_decimal or None in marks.values():
        marks |= {
            n: decimal or _shown_mark(cells[n], columns[n]) for n in columns if n not in marks
        }
    shown = {mark for mark in marks.values() if mark}
    if any(column.dtype.is_float() and (column % 1).max() for column in typed if marks):
        shown.add(".")
    doubts = {}
    for name, mark in marks.items():
        text = cells[name]
        if name not in unusual and (points_are_decimal or mark == "." or not _has_points(text)):
            continue
        if mark is None and len(shown) == 1 and shown != {separator}:
            (mark,) = shown
        columns[name] = _read(text, mark or ".")
        if mark is None and (differ := columns[name] != _read(text, ",")).any():
            at = differ.arg_true()[0]
            if "," in text[at] or not points_are_decimal:
                doubts[name] = (
                    f"Row {rows[at]}, column {quoted(name)}: the mark in {quoted(text[at])} may be "
                    "decimal or may group thousands. Say which mark is decimal, with --decimal . "
                    "or --decimal ,"
                )
    for column in typed:
        is_numeric = column.dtype.is_numeric()
        columns[column.name] = column if is_numeric else pl.repeat(None, len(rows), eager=True)
    numbers = pl.DataFrame({name: columns[name] for name in cells.columns}).cast(pl.Float64)
    has_nan = any(column.is_nan().any() for column in numbers)  # to fill is to copy
    return numbers.fill_nan(None) if has_nan else numbers, doubts


def _shown_mark(text: pl.Series, plain: pl.Series | None = None) -> str | None:
    """The decimal mark under which more of a numeric column can be read; None if it is a tie."""
    for part in (text.head(SAMPLE), text):
        if plain is not None and not _has_points(part):
            continue
        point, comma = (_read(part, mark).count() for mark in ".,")
        if max(point, comma) * 2 < part.count():
            return None
        if point != comma:
            return "." if point > comma else ","
    return None


def _has_points(text: pl.Series) -> bool:
    return text.str.contains(".", literal=True).any()


def _read(text: pl.Series, mark: str) -> pl.Series:
    if mark == ".":
        pointed = text
    elif _has_points(text):
        pointed = text.str.replace_many([",", "."], [".", ","])
    else:
        pointed = text.str.replace_all(",", ".", literal=True)  # the same, and much faster
    numbers = pointed.cast(pl.Float64, strict=False)
    rest = numbers.is_null().arg_true()
    rest = rest.filter(pointed.gather(rest).str.contains(r"^\W{0,12}\d"))
    if len(rest):
        dressed = pointed.gather(rest)
        # A percentage among bare numbers could be on either scale.
        percent = dressed.str.contains("%", literal=True).sum() > numbers.count()
        if percent:
            numbers = numbers.clear(len(numbers))
        numbers = numbers.scatter(rest, _undress(dressed, percent))
    return numbers


def _undress(text: pl.Series, percent: bool) -> pl.Series:
    """Numbers with a decimal point, from among spaces, groups of thousands and one unit."""
    bare = text.str.strip_chars().cast(pl.Float64, strict=False)
    if not bare.has_nulls():
        return bare
    text = text.str.normalize("NFKC").str.replace("−", "-", literal=True)
    if unit := "%" if percent else text.str.extract(r"(\p{Sc})").drop_nulls().first():
        has_unit = text.str.contains(str(unit), literal=True)
        text = text.str.replace(str(unit), "", literal=True)
    text = text.str.strip_chars()
    grouped = text.str.contains(r"^[-+]?[1-9]\d{0,2}((,\d\d)*,\d{3}|([, '’]\d{3})+)(\.\d*)?$")
    text = text.str.replace_all(r"[, '’]", "").zip_with(grouped, text)
    numbers = text.cast(pl.Float64, strict=False)
    return (numbers / 100).set(~has_unit, None) if percent else numbers
