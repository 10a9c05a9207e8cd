"""A model's terms, and the matrix that they make of a table. Each is a product of features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossproof.program.arrays import Mask
from lossproof.runtime import Array
from lossproof.tables.features import Date, Feature, Input, Transform
from lossproof.tables.table import DataTable, TableError

MAX_TERMS = 5000  # the fit holds a dense matrix of the terms by the terms


class Factor(NamedTuple):
    feature: int  # its place in the design
    level: int | None = None  # of a category: the one at which this is 1
    contrast: tuple[float, ...] = ()  # or its value at each

    def of(self, values: NDArray) -> NDArray:
        if self.level is not None:
            return values == self.level
        return np.take(self.contrast, values) if self.contrast else values


class Term(NamedTuple):
    name: str
    factors: tuple[Factor, ...]
    scores: tuple[int, ...] = (0,)  # those that have it. Of classes, each has what the first has.


class Offset(NamedTuple):
    feature: Feature
    score: int = 0


@dataclass(frozen=True)
class Design:
    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    offsets: tuple[Offset, ...] = ()
    intercept: bool = True  # of the first score; the others always have one

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    @property
    def inputs(self) -> list[Input]:
        every = (*self.features, *(offset.feature for offset in self.offsets))
        return [i for f in every for i in (f.inputs if isinstance(f, Transform) else [f])]

    def used(self, scores: int) -> Mask:
        """A row for each score: whether it has an intercept, and each term."""
        return np.array(
            [[self.intercept or k > 0, *(k in t.scores for t in self.terms)] for k in range(scores)]
        )

    def matrix(self, table: DataTable) -> Array:
        X = self.expand([feature.values(table) for feature in self.features], len(table))
        for term, column in zip(self.terms, X.T, strict=True):
            if term.factors[1:]:
                fault, remedy = f"is too large for the term {term.name}", "Rescale the column."
                first = self.features[term.factors[0].feature]
                first.refuse(table, ~np.isfinite(column), fault, remedy)
        return X

    def expand(self, values: Sequence[NDArray], rows: int) -> Array:
        """The matrix for each feature's `values`, with no column for the intercept."""
        X = np.empty((rows, len(self.terms)), order="F")
        with np.errstate(over="ignore", invalid="ignore"):
            for term, column in zip(self.terms, X.T, strict=True):
                column[:], *others = (factor.of(values[factor.feature]) for factor in term.factors)
                for other in others:
                    column *= other
        return X

    def offset(self, table: DataTable, scores: int) -> Array | None:
        """One for each row, or with several scores, for each row and score."""
        if not self.offsets:
            return None
        total = np.zeros((len(table), scores))
        for feature, score in self.offsets:
            total[:, score] += feature.values(table)
        return total if scores > 1 else total[:, 0]

    def require_use(self, date_format: str | None) -> None:
        if date_format and Date not in map(type, self.inputs):
            raise TableError("--date-format is for dates among the features, and there are none.")


def require_terms(count: int, qualifier: str = "") -> None:
    if count > MAX_TERMS:
        raise TableError(
            f"The model would have {qualifier}{count:,} terms, and the limit is {MAX_TERMS:,}. "
            "Choose fewer columns with --features, fewer interactions, or a lower --degree."
        )
