"""From what the user asks for to the role of each column, and from there to arrays."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.domain import REALS, Domain
from lossproof.runtime import Array
from lossproof.tables.features import (
    Category,
    Date,
    Feature,
    FeatureMap,
    Number,
    polynomial_design,
    require_terms,
)
from lossproof.tables.model import LossSpec
from lossproof.tables.survey import Kind, mostly_differ, survey, suspicion
from lossproof.tables.table import SAMPLE, DataTable, Note, TableError, rows_named
from lossproof.tables.texts import label_reader, listed, quoted

MAX_NUMBERED_CLASSES = 10  # as many as the digits; more whole numbers are taken for a quantity
_ROWS_A_CLASS = 3  # on average, or the numbers repeat too little to be classes
_RARE_ROWS, _RARE_SHARE = 5, 0.02  # a value in fewer rows than either is a poor class
TRIAL_OUTCOMES = ("failure", "success")
_SHARES = Domain.with_limits(0, 1)


class Task(Enum):
    """What the loss wants of the target."""

    CLASSES = auto()
    NUMBERS = auto()
    AS_WRITTEN = auto()  # a formula that takes either: classes for text, 0 and 1, or -1 and 1
    ANY = auto()  # no loss was named: classes also for a few whole numbers


@dataclass(frozen=True)
class Columns:
    """The columns that the user names, in the user's spelling."""

    target: str
    features: tuple[str, ...] | None = None  # None: every other column
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    trials: str | None = None
    offset: str | None = None
    positive: str | None = None
    degree: int = 1
    match_case: bool = False

    @property
    def special(self) -> list[str]:
        return [self.target, *filter(None, (self.weights, self.trials, self.offset))]


class Arrays(NamedTuple):
    """NumPy or Dask arrays. Classes are numbered from 0."""

    X: Array
    y: NDArray
    weight: Array | None = None
    offset: Array | None = None

    def take(self, index: NDArray) -> "Arrays":
        return Arrays._make(None if array is None else array[index] for array in self)


@dataclass(frozen=True)
class ColumnRoles:
    design: FeatureMap
    target: Number | Category
    weights: str | None = None
    trials: str | None = None
    offset: str | None = None
    domain: Domain = REALS  # of a numeric target

    @property
    def classes(self) -> tuple[str, ...]:
        if self.trials:
            return TRIAL_OUTCOMES
        return self.target.levels if isinstance(self.target, Category) else ()

    def rows(self, table: DataTable) -> Arrays:
        X, y = self.design.matrix(table), self.target.values(table)
        if not self.classes and self.domain != REALS:
            inside = pl.Series(self.domain.holds(y.astype(float, copy=False)))
            remedy = f"The loss needs {self.domain.describe(quoted(self.target.name))}."
            table.refuse(~inside, self.target.name, "is outside the loss's domain", remedy)
        offset = Number(self.offset).values(table) if self.offset else None
        weight = _not_negative(table, self.weights) if self.weights else None
        rows = Arrays(X, y, weight, offset)
        if self.trials:
            successes, trials = (_not_negative(table, n) for n in (self.target.name, self.trials))
            is_share = pl.Series((successes > 0) & (successes < 1) & (trials > 1))
            remedy = "With --trials the target counts successes, so multiply it by the trials."
            table.refuse(is_share, self.target.name, "is a share", remedy)
            fault = f"is more than the row's {quoted(self.trials)}"
            table.refuse(pl.Series(successes > trials), self.target.name, fault, "Correct it.")
            # Each row becomes two: its failures and its successes.
            counts = np.column_stack([trials - successes, successes])
            rows = rows.take(np.arange(len(y)).repeat(2))._replace(
                y=np.tile([0, 1], len(y)),
                weight=(counts if weight is None else counts * weight[:, None]).ravel(),
            )
        return rows if rows.weight is None or rows.weight.all() else rows.take(rows.weight > 0)


def choose_features(table: DataTable, columns: Columns, note: Note) -> dict[str, Kind]:
    """The columns to predict from, and what each holds."""
    special = [table.find(name) for name in columns.special]
    if len(set(special)) < len(special):
        raise TableError(f"One column cannot have two roles: {listed(special)}.")
    chosen, declared, ignored = (
        [table.find(name) for name in names]
        for names in (columns.features or (), columns.categorical, columns.ignore)
    )
    if special[0] in chosen:
        raise TableError(f"The target, {quoted(special[0])}, cannot be a feature too.")
    if clash := {*special[1:], *ignored} & {*declared} - {*chosen} | {*special} & {*ignored}:
        raise TableError(f"One column cannot have two roles: {listed(sorted(clash))}.")
    is_chosen = columns.features is not None
    others = [name for name in table.cells.columns if name not in special]
    kinds: dict[str, Kind] = {}
    for name in [*chosen, *(name for name in others if not is_chosen or name in declared)]:
        if name in ignored:
            continue
        kind = Kind.CATEGORY if name in declared else survey(table, name, is_chosen)
        if is_chosen or kind in (Kind.NUMBER, Kind.CATEGORY):
            kinds[name] = kind
            require_terms(len(kinds), "at least ")
        else:
            is_useless = kind in (Kind.EMPTY, Kind.UNUSABLE)
            remedy = "" if is_useless else " To use it, list it in --features."
            note(f"Left out the column {quoted(name)}: it holds {kind}.{remedy}")
        if not is_chosen and name in kinds and (doubt := suspicion(table, name)):
            note(
                f"The column {quoted(name)} {doubt}. To leave it out, use --ignore {quoted(name)}."
            )
    return kinds


def complete_rows(table: DataTable, names: list[str], note: Note) -> DataTable:
    """Without the rows that miss a cell in these columns, if the user asked for that."""
    if not table.options.drop_incomplete:
        return table
    incomplete = table.is_incomplete(names)
    if incomplete.any():
        rows = rows_named(table.rows.filter(incomplete))
        gapped = (table.find(name) for name in names if table.is_missing(name).any())
        note(f"Left out {rows}: a cell is missing in {listed(gapped)}.")
    return table.filter(~incomplete)


def assign_roles(
    table: DataTable, columns: Columns, kinds: dict[str, Kind], loss: LossSpec | None, note: Note
) -> ColumnRoles:
    if not len(table):
        raise TableError(f"Every row of {table.source} has a missing cell.")
    features: list[Feature] = []
    for name, kind in kinds.items():
        if kind is not Kind.CATEGORY:
            features.append(Date(name) if kind is Kind.DATE else Number(name))
        elif len((found := Category.learn(table, name, columns.match_case, note)).levels) > 1:
            features.append(found)
        else:
            note(f"Left out the column {quoted(name)}: it holds one value.")
    name = table.find(columns.target)
    if not features and columns.features != ():
        raise TableError(f"{table.source} has no column left to predict {quoted(name)} from.")
    design = polynomial_design(table, tuple(features), columns.degree)

    task, domain = _wanted(loss)
    declared = name in map(table.find, columns.categorical)
    if columns.trials and task is Task.NUMBERS:
        raise TableError("--trials needs a loss for two classes, such as logistic or probit.")
    if declared and (columns.trials or task is Task.NUMBERS):
        raise TableError(f"This fit takes {quoted(name)} as numbers, so it is not --categorical.")
    if not columns.trials and (declared or _has_classes(table, name, task, columns, note)):
        target: Number | Category = _classes(table, name, columns, note)
    elif columns.positive is None:
        target = Number(name)
    else:
        raise TableError("--positive is for a target of two classes.")
    named = (columns.weights, columns.trials, columns.offset)
    weights, trials, offset = (name and table.find(name) for name in named)
    return ColumnRoles(design, target, weights, trials, offset, domain)


def _wanted(loss: LossSpec | None) -> tuple[Task, Domain]:
    if loss is None:
        return Task.ANY, REALS
    if loss.joint or len(loss.domain.values) == 2:
        return Task.CLASSES, REALS
    is_open = loss.domain == _SHARES or (loss.domain == REALS and loss.formula not in CATALOGUE)
    return Task.AS_WRITTEN if is_open else Task.NUMBERS, loss.domain


def _has_classes(table: DataTable, name: str, task: Task, columns: Columns, note: Note) -> bool:
    if task is Task.NUMBERS:
        if not table.numbers[name].count():
            remedy = "This loss predicts a number. For classes, use one such as logistic."
            table.refuse(~table.is_missing(name), name, "is not a number", remedy)
        return False
    table.refuse_missing(name)
    if survey(table, name, chosen=True) is Kind.CATEGORY:
        return True
    numbers = table.numeric(name)
    is_many = numbers.head(SAMPLE).n_unique() > MAX_NUMBERED_CLASSES
    distinct = set() if is_many else set(numbers.unique().head(MAX_NUMBERED_CLASSES + 1))
    if task is Task.CLASSES:
        remedy = "For proportions, give the counts and --trials; for classes, --categorical."
        if len(distinct) != 2:
            table.refuse(numbers != numbers.round(), name, "is no class number", remedy)
        return True
    if task is Task.AS_WRITTEN:
        return distinct in ({0, 1}, {-1, 1})
    if len(distinct) <= 2 and not is_many:
        return True
    is_few = 0 < len(distinct) <= min(MAX_NUMBERED_CLASSES, len(numbers) / _ROWS_A_CLASS)
    if not (is_few or columns.offset) or (numbers != numbers.round()).any():
        return False
    if (numbers >= 0).all() and (columns.offset or _has_rare_value(numbers)):
        classes = "" if columns.offset else ", --loss softmax for classes"
        raise TableError(
            f"Column {quoted(name)} may hold counts. Say which loss is meant: --loss poisson for "
            f"counts{classes}, or --loss squared for a quantity."
        )
    if is_few and not columns.offset:
        note(
            f"Took the {len(distinct)} whole numbers in {quoted(name)} as classes. For a quantity "
            "or a count, use --loss squared or --loss poisson."
        )
    return is_few and not columns.offset


def _has_rare_value(numbers: pl.Series) -> bool:
    """As counts have, since they thin out towards their greatest."""
    sizes = numbers.unique_counts().to_numpy()
    return sizes.min() < min(max(_RARE_ROWS, _RARE_SHARE * len(numbers)), sizes.max() / 2)


def _classes(table: DataTable, name: str, columns: Columns, note: Note) -> Category:
    found = Category.learn(table, name, columns.match_case, note)
    if len(found.levels) < 2:
        raise TableError(f"Column {quoted(name)} holds one class, {listed(found.levels)}.")
    if mostly_differ(len(found.levels), len(table)):
        raise TableError(f"Column {quoted(name)} differs in most rows, so it holds no classes.")
    if columns.positive is None:
        return found
    key = label_reader(found.levels, columns.match_case)
    keys, positive = list(map(key, found.levels)), key(columns.positive)
    if len(keys) > 2 or positive not in keys:
        raise TableError(
            f"--positive takes one of two classes, and {quoted(name)} has {listed(found.levels)}."
        )
    levels = found.levels if positive == keys[1] else found.levels[::-1]
    return Category(name, levels, columns.match_case)


def _not_negative(table: DataTable, name: str) -> Array:
    numbers = table.numeric(name)
    table.refuse(numbers < 0, name, "is negative", "Weights and counts are zero or more.")
    return numbers.to_numpy()
