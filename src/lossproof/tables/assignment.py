"""From what the user asks for to the role of each column, and from there to arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossproof.program.arrays import Array
from lossproof.tables.design import Design, require_dates, require_terms
from lossproof.tables.features import Number
from lossproof.tables.model import LossSpec
from lossproof.tables.model_formula import Predictor
from lossproof.tables.request import Columns, Formulas
from lossproof.tables.survey import Kind, survey, suspicion
from lossproof.tables.table import DataTable, Note, TableError, rows_named
from lossproof.tables.targets import Target, not_negative, target_of
from lossproof.tables.terms import Reader, design_of
from lossproof.tables.texts import label_key, listed, quoted
from lossproof.tables.variables import Variable


class Arrays(NamedTuple):
    """NumPy or Dask arrays."""

    X: Array
    y: NDArray  # as `Target.values` gives it
    weight: Array | None = None
    offset: Array | None = None
    cluster: NDArray | None = None
    smaller: Array | None = None  # the X of a model to test against

    def take(self, index: NDArray) -> "Arrays":
        return Arrays._make(None if array is None else array[index] for array in self)

    def by_trial(self) -> "Arrays":
        """Of counts. Each row becomes two: its failures and its successes."""
        counts = self.y if self.weight is None else self.y * self.weight[:, None]
        twice = Arrays._make(
            None if array is None else np.concatenate([array] * 2) for array in self
        )
        y = np.concatenate([np.full_like(counts[:, 0], k, dtype=np.intp) for k in (0, 1)])
        return twice._replace(y=y, weight=np.concatenate([counts[:, 0], counts[:, 1]]))

    def as_shares(self) -> "Arrays":
        """Of counts with no weights: the share of successes, weighted by the trials."""
        trials = self.y.sum(axis=1)
        return self._replace(y=self.y[:, 1] / trials, weight=trials)


@dataclass(frozen=True)
class ColumnRoles:
    design: Design
    target: Target
    weights: str | None = None
    cluster: str | None = None
    scores: int = 1
    smaller: Design | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes

    def rows(self, table: DataTable) -> Arrays:
        """Those that have any weight."""
        rows = Arrays(
            self.design.matrix(table),
            self.target.values(table),
            not_negative(table, Number(self.weights)) if self.weights else None,
            self.design.offset(table, self.scores),
            _clusters(table, self.cluster) if self.cluster else None,
            self.smaller.matrix(table) if self.smaller else None,
        )
        counts = np.full(len(table), True) if rows.weight is None else rows.weight > 0
        counts &= rows.y.any(axis=1) if self.target.trials else True
        return rows if counts.all() else rows.take(counts)

    def observed(self, rows: Arrays) -> Arrays:
        """With one class a row, if there are classes. Of a row of shares it is the greatest's."""
        if self.target.trials:
            return (trials := rows.by_trial()).take(np.flatnonzero(np.asarray(trials.weight)))
        return rows._replace(y=rows.y.argmax(axis=1)) if self.classes and rows.y.ndim > 1 else rows


def choose_features(table: DataTable, columns: Columns, note: Note) -> dict[str, Kind]:
    """The columns to predict from, and what each holds."""
    named = table.find_all(name for variable in columns.variables for name in variable.columns)
    declared = table.find_all(columns.categorical)
    chosen = named | table.find_all(columns.special)
    both = (_predictors(table, columns, each) for each in (columns.model, columns.against))
    variables = [v for predictors in both for p in predictors for v in p.variables]
    _require_one_role(table, columns, named, variables)
    uses = [(table.find(name), is_label) for v in variables for name, is_label in v.columns.items()]
    undeclared = {name for name, is_label in uses if not is_label} - declared
    kinds: dict[str, Kind] = {}
    for name in dict(uses):
        kind = survey(table, name, name in chosen) if name in undeclared else Kind.CATEGORY
        if name in chosen or kind in (Kind.NUMBER, Kind.CATEGORY):
            kinds[name] = kind
            require_terms(len(kinds), "at least ")
            if doubt := suspicion(table, name, kind, name in chosen):
                note(f"The column {quoted(name)} {doubt}")
        else:
            how = "name it in --model" if columns.model[0] else "list it in --features"
            remedy = "" if kind in (Kind.EMPTY, Kind.UNUSABLE) else f" To use it, {how}."
            note(f"Left out the column {quoted(name)}: it holds {kind}.{remedy}")
    return kinds


def _require_one_role(
    table: DataTable, columns: Columns, named: set[str], variables: list[Variable]
) -> None:
    """`named` holds the columns that the features name, and `variables` those of all scores."""
    special, ignored = [*map(table.find, columns.special)], table.find_all(columns.ignore)
    numeric = {*special[len(columns.responses) :]} - named  # such as the weights
    clash = {name for name in special if special.count(name) > 1 or name in ignored}
    if clash := clash | (numeric & table.find_all(columns.categorical)):
        raise TableError(f"One column cannot have two roles: {listed(sorted(clash))}.")
    if columns.model[0] and (clash := named & ignored):
        raise TableError(f"--model names {listed(sorted(clash))}, which --ignore leaves out.")
    targets = table.find_all(v.source for v in columns.targets if v.is_column)
    if clash := targets & {v.source for v in variables if v.is_column}:
        raise TableError(f"The target, {listed(sorted(clash))}, cannot be a feature too.")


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
    reader, usable = Reader(table, kinds, columns.match_case, note), set(kinds)
    for name, kind in kinds.items():
        if kind is Kind.CATEGORY and len(reader.learned(name).levels) < 2:
            note(f"Left out the column {quoted(name)}: it holds one value.")
            usable.remove(name)

    def design(formulas: Formulas, degree: int) -> Design:
        predictors = []
        for whole in _predictors(table, columns, formulas):
            kept = (p for p in whole.products if all(v.source in usable for v in p if v.is_column))
            predictors.append(whole._replace(products=tuple(kept)))
        if not all(predictor.intercept for predictor in predictors[1:]):
            raise TableError("Only the first score can do without an intercept.")
        if not (predictors[0].intercept or predictors[0].products):
            raise TableError("The model has neither an intercept nor a term.")
        return design_of(predictors, reader, degree)

    found = design(columns.model, columns.degree)
    if not (found.terms or columns.features == () or columns.model[0]):
        names = listed(map(table.find, columns.responses))
        raise TableError(f"{table.source} has no column left to predict {names} from.")
    smaller = design(columns.against, 1) if columns.against else None
    if smaller and not set(smaller.offsets) <= set(found.offsets):
        raise TableError("The model in --against has the offsets of the larger one, and no others.")
    weights, cluster = (name and table.find(name) for name in (columns.weights, columns.cluster))
    target = target_of(columns, loss, reader)
    require_dates(table.options.date_format, [*found.all_features, *target.features])
    return ColumnRoles(found, target, weights, cluster, len(columns.model), smaller)


def _predictors(table: DataTable, columns: Columns, formulas: Formulas) -> list[Predictor]:
    """One for each score. With no formula the first has the features, and the others none."""
    if not formulas:
        return []
    ignored, declared = map(table.find_all, (columns.ignore, columns.categorical))
    taken = ignored | table.find_all(columns.special)
    others = [name for name in table.cells.columns if name not in taken]
    first, *further = (f.predictor(table, others) if f else Predictor() for f in formulas)
    if not formulas[0]:
        if columns.features is not None:
            others = [*map(table.find, columns.features), *(x for x in others if x in declared)]
        names = (name for name in dict.fromkeys(others) if name not in ignored)
        first = Predictor(tuple((Variable(name),) for name in names))
    offset = [Variable(table.find(columns.offset))] if columns.offset else []
    return [first._replace(offsets=(*first.offsets, *offset)), *further]


def _clusters(table: DataTable, name: str) -> NDArray:
    keys = dict[str, int]()
    codes = table.coded(name, lambda text: keys.setdefault(label_key(text, True), len(keys)))
    return codes.to_numpy()
