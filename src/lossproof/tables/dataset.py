"""A file's rows as arrays, divided into those to fit and those held out."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from lossproof.tables.assignment import (
    Arrays,
    ColumnRoles,
    assign_roles,
    choose_features,
    complete_rows,
)
from lossproof.tables.model import LossSpec
from lossproof.tables.request import Columns
from lossproof.tables.sources import read_table
from lossproof.tables.table import DataTable, Note, ReadOptions, TableError
from lossproof.tables.texts import listed


class Holdout(NamedTuple):
    share: float = 0.0
    seed: int = 0


class Subset(NamedTuple):
    """The training or the held-out rows."""

    size: int  # of the table's rows
    measured: Arrays  # in memory
    measured_size: int  # fewer than `size` if they are a sample


@dataclass(frozen=True)
class Dataset:
    roles: ColumnRoles
    rows: Arrays  # to fit
    training: Subset
    held_out: Subset | None

    def __post_init__(self) -> None:
        if not len(self.training.measured.y):
            raise TableError("No row with any weight is left to fit.")
        if self.held_out and not len(self.held_out.measured.y):
            raise TableError("No row with any weight is held out. Raise --holdout.")
        if absent := self._absent_classes():
            raise TableError(f"Each class needs rows with weight, but {listed(absent)} has none.")

    def _absent_classes(self) -> list[str]:
        classes = self.roles.classes
        measured = self.roles.observed(self.training.measured)
        if not classes or np.bincount(measured.y, minlength=len(classes)).all():
            return []
        y = self.rows.y  # those measured may be only a sample
        present = np.flatnonzero(np.asarray(y.any(axis=0))) if y.ndim > 1 else np.unique(y)
        return np.delete(classes, np.asarray(present)).tolist()

    @property
    def subsets(self) -> dict[str, Subset]:
        return {"training": self.training} | ({"held_out": self.held_out} if self.held_out else {})


def read_dataset(
    path: Path,
    columns: Columns,
    options: ReadOptions,
    loss: LossSpec | None,
    holdout: Holdout,
    note: Note,
) -> Dataset:
    table = read_table(path, columns.named, options, note)
    kinds = choose_features(table, columns, note)
    table = complete_rows(table, [*columns.special, *kinds], note)
    roles = assign_roles(table, columns, kinds, loss, note)
    subsets = [Subset(len(t), roles.rows(t), len(t)) for t in split(roles, table, holdout)]
    return Dataset(roles, subsets[0].measured, subsets[0], subsets[1] if holdout.share else None)


def split(roles: ColumnRoles, table: DataTable, holdout: Holdout) -> list[DataTable]:
    """The training rows, then any held out: the same random share of each class."""
    if not holdout.share:
        return [table]
    random = np.random.default_rng(holdout.seed)
    is_held = np.zeros(len(table), bool)
    y = roles.target.values(table)
    groups = y if roles.classes and y.ndim == 1 else is_held.copy()
    for group in np.flatnonzero(np.bincount(groups)):
        members = np.flatnonzero(groups == group)
        count = min(round(holdout.share * len(members)), len(members) - 1)
        is_held[random.choice(members, count, replace=False)] = True
    return [table.filter(pl.Series(~is_held)), table.filter(pl.Series(is_held))]
