"""A fitted model, as all that it takes to predict from a table."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lossproof.formula.arguments import Reading, declarations
from lossproof.formula.catalogue import CATALOGUE, SOFTMAX
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.spelling import NAME
from lossproof.loading import kernels_for
from lossproof.runtime import Array, Kernels
from lossproof.tables.features import FeatureMap
from lossproof.tables.table import MISSING
from lossproof.train.bound import BoundLoss, Meaning
from lossproof.train.over_classes import BoundClasses

if TYPE_CHECKING:
    from lossproof.formula.reading import Formula

UNPREDICTED = (
    "No prediction is proved for this loss, so the model gives only scores. "
    "To say what a score stands for, fit with --prediction."
)


@dataclass(frozen=True)
class LossSpec:
    """A catalogue name or a formula, and the values of its parameters."""

    formula: str
    let: dict[str, str] = field(default_factory=dict)
    assume: tuple[str, ...] = ()
    parameters: dict[str, float] = field(default_factory=dict)
    labels: tuple[float, ...] = ()  # the y of the negative and the positive class
    score: str | None = None
    label: str | None = None
    prediction: str | None = None
    density: bool = False

    @property
    def arguments(self) -> Reading:
        """What goes with the formula, wherever a loss is accepted."""
        # A name with a value, such as yz, is no product. The catalogue declares its own.
        entry = CATALOGUE.get(self.formula)
        own = NAME.findall(" ".join(entry.assume)) if entry else ()
        whole = declarations([self.formula, *self.let.values()], self.parameters.keys() - own)
        return Reading(
            let=self.let,
            assume=(*self.assume, *sorted(whole)),
            scores=self.score,
            labels=self.label,
            prediction=self.prediction,
            density=self.density,
        )

    @property
    def joint(self) -> bool:
        """Whether it is one loss of a score for each class."""
        return self.formula == SOFTMAX

    @property
    def title(self) -> str:
        entry = CATALOGUE.get(self.formula)
        name = "Softmax" if self.joint else entry.title if entry else self.formula
        return f"The density {name}" if self.density else name

    @cached_property
    def kernels(self) -> Kernels:
        return kernels_for(self.formula, **self.arguments)

    @property
    def domain(self) -> Domain:
        """The label's."""
        if formula := self._read:
            return formula.domains.get(formula.label, REALS)
        if labels := self.kernels.LABELS:
            return Domain.of(map(Fraction, labels))
        return Domain.with_limits(*self.kernels.label_limits) if self.kernels.HAS_LABEL else REALS

    @property
    def parameter_names(self) -> list[str]:
        return [s.name for s in self._read.parameters] if self._read else [*self.kernels.PARAMETERS]

    @cached_property
    def _read(self) -> "Formula | None":
        """Reading is quicker than compiling. A plain name needs neither, nor SymPy."""
        is_plain = self.formula in CATALOGUE and not any(self.arguments.values())
        if is_plain or self.joint:
            return None
        from lossproof.formula.reading import read

        return read(self.formula, **self.arguments)


@dataclass(frozen=True)
class TableModel:
    loss: LossSpec
    target: str
    classes: tuple[str, ...]  # of two, the second is the positive one; none for a regression
    design: FeatureMap
    coefficients: Array  # a row for each score: the intercept, then one for each term
    offset: str | None = None
    missing: tuple[str, ...] = MISSING

    @property
    def columns(self) -> list[str]:
        return [*(f.name for f in self.design.features), *filter(None, [self.offset])]

    @property
    def terms(self) -> list[str]:
        """A name for each column of the coefficients."""
        return ["intercept", *self.design.terms]

    @cached_property
    def bound(self) -> BoundLoss:
        """What one score means."""
        return BoundLoss(self.loss.kernels, self.loss.parameters, self.loss.labels)

    @cached_property
    def classifier(self) -> Meaning:
        """What a row's scores say of its class."""
        return (
            BoundClasses(self.loss.kernels, self.loss.parameters) if self.loss.joint else self.bound
        )

    def scores(self, X: Array, offset: Array | None = None) -> Array:
        """One for each row, or with more than two classes, for each row and class."""
        with np.errstate(over="ignore", invalid="ignore"):
            z = (self.coefficients[:, 1:] @ X.T + self.coefficients[:, :1]).T
            z = z if offset is None else z + offset[:, None]
        return z[:, 0] if len(self.coefficients) == 1 else z
