"""A model's terms, and the matrix that they make of a table. Each is a product of features."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from lossproof.program.arrays import Array, Mask
from lossproof.tables.features import Date, Feature, Input
from lossproof.tables.table import DataTable, TableError

MAX_TERMS = 5000  # the fit holds a dense matrix of the terms by the terms

# A model file is held to these as it is read.
Place = Annotated[int, Meta(ge=0)]
Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class Factor(Struct, frozen=True, omit_defaults=True):
    feature: Place  # in the design
    level: Place | None = None  # of a category: the one at which this is 1
    contrast: tuple[Finite, ...] = ()  # or its value at each

    def of(self, values: NDArray) -> NDArray:
        if self.level is not None:
            return values == self.level
        return np.take(self.contrast, values) if self.contrast else values


class Term(Struct, frozen=True):
    name: str
    factors: Annotated[tuple[Factor, ...], Meta(min_length=1)]
    scores: tuple[Place, ...] = (0,)  # those that have it. Each class has what the first has.


class Offset(Struct, frozen=True):
    feature: Feature
    score: Place


class Design(Struct, frozen=True):
    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    offsets: tuple[Offset, ...] = ()
    intercept: bool = True  # of the first score; the others always have one

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    @property
    def all_features(self) -> list[Feature]:
        return [*self.features, *(offset.feature for offset in self.offsets)]

    @property
    def inputs(self) -> list[Input]:
        return [each for feature in self.all_features for each in feature.inputs]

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
        for offset in self.offsets:
            total[:, offset.score] += offset.feature.values(table)
        return total if scores > 1 else total[:, 0]


def require_dates(date_format: str | None, features: Iterable[Feature]) -> None:
    if date_format and not any(type(x) is Date for feature in features for x in feature.inputs):
        raise TableError("--date-format is for dates that the model uses, and there are none.")


def product_name(factors: Iterable[str]) -> str:
    """Such as a^2*b."""
    return "*".join(f"{name}^{n}" if n > 1 else name for name, n in Counter(factors).items())


def require_terms(count: int, qualifier: str = "") -> None:
    if count > MAX_TERMS:
        raise TableError(
            f"The model would have {qualifier}{count:,} terms, and the limit is {MAX_TERMS:,}. "
            "Choose fewer columns with --features, fewer interactions, or a lower --degree."
        )
