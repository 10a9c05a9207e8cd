"""What the targets stand for: classes, numbers, counts of successes, or a loss's several labels."""

from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.domain import REALS, Domain
from lossproof.program.arrays import Array
from lossproof.tables.features import Category, Feature, Number, Transform
from lossproof.tables.model import LossSpec
from lossproof.tables.request import Columns
from lossproof.tables.survey import Kind, mostly_differ, survey
from lossproof.tables.table import SAMPLE, DataTable, Note, TableError
from lossproof.tables.terms import Reader
from lossproof.tables.texts import is_number, listed, quoted
from lossproof.tables.variables import Use, Variable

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
class Target:
    features: tuple[Feature, ...]  # one for each label, or for each class
    classes: tuple[str, ...] = ()
    domains: tuple[Domain, ...] = ()  # of the features, where they are numbers
    trials: Feature | None = None  # of which the one feature counts the successes
    has_failures: bool = False  # whether `trials` counts only the failures
    is_ordered: bool = False

    @property
    def name(self) -> str:
        return ", ".join(feature.name for feature in self.features)

    def values(self, table: DataTable) -> NDArray:
        """Classes are numbered from 0. Trials have two columns: the failures and the successes."""
        if self.trials:
            return self._counts(table, self.trials)
        found = [feature.values(table) for feature in self.features]
        for feature, y, domain in zip(self.features, found, self.domains, strict=False):
            if domain != REALS:
                remedy = f"The loss needs {domain.describe(quoted(feature.name))}."
                outside = ~domain.holds(y.astype(float, copy=False))
                feature.refuse(table, outside, "is outside the loss's domain", remedy)
        if found[1:]:
            return np.column_stack(found).astype(float, copy=False)
        return found[0].astype(np.intp if self.classes else float, copy=False)

    def _counts(self, table: DataTable, trials: Feature) -> Array:
        successes, others = (not_negative(table, each) for each in (*self.features, trials))
        failures = others if self.has_failures else others - successes
        is_share = (successes > 0) & (successes < 1) & (successes + failures > 1)
        remedy = "With trials the target counts successes, so multiply it by the trials."
        self.features[0].refuse(table, is_share, "is a share", remedy)
        fault = f"is more than the row's {quoted(trials.name)}"
        self.features[0].refuse(table, failures < 0, fault, "Correct it.")
        return np.column_stack([failures, successes])


def not_negative(table: DataTable, feature: Feature) -> Array:
    numbers = feature.values(table)
    feature.refuse(table, numbers < 0, "is negative", "Weights and counts are zero or more.")
    return np.asarray(numbers, float)


def target_of(columns: Columns, loss: LossSpec | None, reader: Reader) -> Target:
    table, (first, *further) = reader.table, columns.targets
    if any(not v.is_column and v.use is not Use.TRANSFORM for v in columns.targets):
        raise TableError("A target is a column, or arithmetic on columns such as log(y).")
    if further:
        assert loss
        return _several(columns, loss, reader)
    task, domain = _wanted(loss)
    feature = reader.number(first)
    name = feature.name
    declared = first.use is Use.CATEGORY or name in map(table.find, columns.categorical)
    trials = columns.failures or (Variable(columns.trials) if columns.trials else None)
    if trials and (task is Task.NUMBERS or (loss and loss.scores[1:])):
        raise TableError("Counts of successes need a loss for two classes, such as logistic.")
    if declared and (trials or task is Task.NUMBERS):
        raise TableError(f"This fit takes {quoted(name)} as numbers, so it is not --categorical.")
    if isinstance(feature, Transform) or trials:
        has_classes = False
    else:
        has_classes = declared or _has_classes(table, name, task, columns, reader.note)
    if has_classes:
        is_ordered = bool(loss.scores[1:]) if loss else first.contrasts == "poly"
        found = _classes(table, reader.category(first), columns)
        if (
            is_ordered
            and found.levels[2:]
            and not (first.levels or all(map(is_number, found.levels)))
        ):
            raise TableError(
                f"The order of {listed(found.levels)} matters to this model. Give it from the "
                "least to the greatest, as in --order low,medium,high."
            )
        return Target((found,), found.levels, is_ordered=is_ordered)
    if columns.positive is not None:
        raise TableError("--positive is for a target of two classes.")
    if trials:
        return Target((feature,), TRIAL_OUTCOMES, (), reader.number(trials), bool(columns.failures))
    if isinstance(feature, Transform) and task is not Task.NUMBERS:
        if np.isin(feature.values(table), (0, 1)).all():
            return Target((feature,), ("0", "1"), (Domain.of(map(Fraction, (0, 1))),))
        if task is Task.CLASSES:
            raise TableError(f"{name} gives no classes. For counts, write cbind(k, n - k).")
    return Target((feature,), domains=(domain,))


def _several(columns: Columns, loss: LossSpec, reader: Reader) -> Target:
    if columns.trials:
        raise TableError("--trials is for one target.")
    domains = tuple(loss.domains.values())
    if loss.joint:
        shares = tuple(map(reader.number, columns.targets))
        return Target(shares, tuple(f.name for f in shares), domains * len(shares))
    features = tuple(
        _flag(variable, columns.positive, reader)
        if variable.is_column and (domain.low, domain.high) == (0, 1) and domain.low_closed
        else reader.number(variable)
        for variable, domain in zip(columns.targets, domains, strict=True)
    )
    if columns.positive and not any(isinstance(feature, Category) for feature in features):
        raise TableError("--positive is for a target of two classes.")
    return Target(features, domains=domains)


def _flag(variable: Variable, positive: str | None, reader: Reader) -> Feature:
    """A label from 0 to 1, such as an event. It may be a yes and a no, or as in R, 1 and 2."""
    table, name = reader.table, reader.table.find(variable.source)
    if positive is None and table.numbers[name].count():
        if set(table.numeric(name).unique().head(3)) != {1, 2}:
            return Number(name)
        positive = "2"
    found = reader.category(variable)
    if (positive := positive or found.yes) is None:
        raise TableError(
            f"Column {quoted(name)} has {listed(found.levels)}. Say which stands for 1, such as "
            "an event that was seen, with --positive."
        )
    flag = reader.indicator(name, positive)
    reader.note(f"In {quoted(name)}, took {quoted(flag.levels[0])} for 1 and the rest for 0.")
    return flag


def _wanted(loss: LossSpec | None) -> tuple[Task, Domain]:
    if loss is None:
        return Task.ANY, REALS
    domain = loss.domain
    if loss.joint or len(domain.values) == 2 or (domain.values and loss.scores[1:]):
        return Task.CLASSES, REALS
    is_open = domain == _SHARES or (domain == REALS and loss.formula not in CATALOGUE)
    return Task.AS_WRITTEN if is_open and not loss.scores[1:] else Task.NUMBERS, domain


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
    if (numbers != numbers.round()).any():
        return False
    if (numbers >= 0).all() and (columns.offset or (is_few and _has_rare_value(numbers))):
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
    elif numbers.min() == 0:
        note(f"Took {quoted(name)} as a quantity. For counts, use --loss poisson.")
    return is_few and not columns.offset


def _has_rare_value(numbers: pl.Series) -> bool:
    """As counts have, since they thin out towards their greatest."""
    sizes = numbers.unique_counts().to_numpy()
    return sizes.min() < min(max(_RARE_ROWS, _RARE_SHARE * len(numbers)), sizes.max() / 2)


def _classes(table: DataTable, found: Category, columns: Columns) -> Category:
    name = found.name
    if len(found.levels) < 2:
        raise TableError(f"Column {quoted(name)} holds one class, {listed(found.levels)}.")
    if mostly_differ(len(found.levels), len(table)):
        raise TableError(f"Column {quoted(name)} differs in most rows, so it holds no classes.")
    if columns.positive is None:
        return found
    if found.levels[2:]:
        raise TableError(
            f"--positive takes one of two classes, and {quoted(name)} has {listed(found.levels)}."
        )
    return found.starting_with([found.levels[1 - found.place(columns.positive)]])
