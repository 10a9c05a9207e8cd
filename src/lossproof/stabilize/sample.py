"""The points that forms are chosen by, with the truth at each."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lossproof.formula.reading import Formula
from lossproof.oracle.points import Columns, Point, columns_of, is_within
from lossproof.oracle.reference import Truth, allow, rounded
from lossproof.program.arrays import Array, Mask, nearest
from lossproof.stabilize.narrowing import is_usual

_EVERYDAY = (-65.0, 65.0, 1e-4)


def is_everyday(columns: Columns) -> Mask:
    return is_within(dict.fromkeys(columns, _EVERYDAY), columns)


@dataclasses.dataclass(frozen=True)
class Sample:
    """The last axis of each array has an entry for each point."""

    points: NDArray[np.object_]
    truths: NDArray[np.object_]
    values: Array  # of each result, and NaN where any form will do
    tolerances: Array
    is_beside_root: Mask  # a multiple one
    is_usual: Mask  # so that no narrowing can leave it out
    is_everyday: Mask  # so that it should need no wide numbers
    has_guided: Mask  # forms were made for it
    is_surveyed: Mask  # for a cliff
    is_on_a_cliff: Mask

    @classmethod
    def of(
        cls, formula: Formula, points: list[Point], truths: list[Truth], beside_root: bool
    ) -> Self:
        allow(truths)
        values = nearest(rounded([truth.balls for truth in truths]), formula.format)
        tolerances = rounded([truth.allowances for truth in truths])
        # The bound may allow any number for a value beyond the format, but no other infinity.
        for order, row in np.argwhere(np.isinf(values)).tolist():
            if abs(truths[row].balls[order]) < truths[row].allowances[order]:
                values[order, row] = np.copysign(formula.format.largest, values[order, row])
        return cls(
            np.fromiter(points, object),
            np.fromiter(truths, object),
            values,
            tolerances,
            np.full(len(points), beside_root),
            is_usual(formula, points),
            is_everyday(columns_of(points)),
            *np.zeros((3, len(points)), dtype=bool),
        )

    def __add__(self, other: "Sample") -> "Sample":
        return self._changed(lambda name, x: np.concatenate([x, getattr(other, name)], axis=-1))

    def __getitem__(self, rows: Mask) -> "Sample":
        return self._changed(lambda _, x: x[..., rows])

    def _changed(self, change: Callable[[str, np.ndarray], np.ndarray]) -> "Sample":
        return Sample(**{name: change(name, x) for name, x in vars(self).items()})

    def columns(self) -> Columns:
        return columns_of(self.points.tolist())

    def survey(self, rows: Mask) -> Mask:
        """Give up those of `rows` that lie on a cliff, where no form is right but by luck."""
        rows = rows & ~self.is_surveyed & ~self.is_beside_root
        self.is_surveyed[rows] = True
        self.is_on_a_cliff[rows] = [truth.is_on_a_cliff() for truth in self.truths[rows]]
        self.values[:, self.is_on_a_cliff] = np.nan
        return self.is_on_a_cliff
