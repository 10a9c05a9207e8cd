"""Parquet files, with each column in a type that the rest of the package knows."""

import json
import os
from pathlib import Path

import polars as pl

from lossproof.tables.table import TableError
from lossproof.tables.texts import quoted

# Polars otherwise refuses a whole file for one time zone such as +05:30.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def scan(path: Path, named_folders: bool = False) -> tuple[pl.LazyFrame, int, int]:
    """The file, its height and its width. A folder named like region=north may give a column."""
    frame = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=named_folders)
    return frame, frame.select(pl.len()).collect().item(), len(frame.collect_schema())


def plain(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if isinstance(kind, pl.Extension):
        stored = column.ext.storage()
        is_period = kind.ext_name() == "pandas.period"
        return _first_days(stored, kind.ext_metadata() or "") if is_period else plain(stored)
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        return column.to_physical().cast(pl.Datetime(kind.time_unit, "UTC"))
    return column.cast(pl.String) if kind in (pl.Categorical, pl.Enum) else column


def _first_days(ordinals: pl.Series, metadata: str) -> pl.Series:
    """When each period starts. Its ordinal would pass for a measurement."""
    import pandas as pd

    try:
        unit = json.loads(metadata)["freq"]
        periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(0).to_numpy(), freq=unit)
        starts = periods.start_time.to_numpy("datetime64[us]")
    except (KeyError, ValueError):
        raise TableError(
            f"Column {quoted(ordinals.name)} holds periods that cannot be read. Save it as dates."
        ) from None
    return pl.Series(ordinals.name, starts).set(ordinals.is_null(), None)
