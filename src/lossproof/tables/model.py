"""A fitted model, as all that it takes to predict from a table."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lossproof.errors import LossproofError
from lossproof.formula.catalogue import SOFTMAX, canonical
from lossproof.formula.domain import REALS, Domain, read_domains
from lossproof.formula.recipe import LABEL
from lossproof.loading import kernels_for
from lossproof.runtime import Array, Kernels
from lossproof.tables.features import FeatureMap
from lossproof.tables.table import MISSING

if TYPE_CHECKING:
    from lossproof.formula.reading import Formula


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

    @property
    def arguments(self) -> dict[str, Any]:
        """What goes with the formula, wherever a loss is accepted."""
        names = {"scores": self.score, "labels": self.label, "prediction": self.prediction}
        return {"let": self.let, "assume": self.assume, **names}

    @cached_property
    def kernels(self) -> Kernels:
        return kernels_for(self.formula, **self.arguments)

    @property
    def domain(self) -> Domain:
        """The label's."""
        if formula := self._read:
            return formula.domains.get(formula.label, REALS)
        return read_domains(self.kernels.ASSUME).get(LABEL, REALS)

    @property
    def parameter_names(self) -> list[str]:
        return [s.name for s in self._read.parameters] if self._read else [*self.kernels.PARAMETERS]

    @cached_property
    def _read(self) -> "Formula | None":
        """Reading is quicker than compiling. A plain name needs neither, nor SymPy."""
        if canonical(self.formula) and not any(self.arguments.values()):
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
    def has_prediction(self) -> bool:
        """False for a loss, such as the hinge, that gives scores but no probabilities."""
        return hasattr(self.loss.kernels.module, "prediction")

    def scores(self, X: Array, offset: Array | None = None) -> Array:
        """One for each row, or with more than two classes, for each row and class."""
        with np.errstate(over="ignore", invalid="ignore"):
            z = (self.coefficients[:, 1:] @ X.T + self.coefficients[:, :1]).T
            z = z if offset is None else z + offset[:, None]
        return z[:, 0] if len(self.coefficients) == 1 else z

    def predict(self, z: Array) -> Array:
        """The y that each score stands for; with two labels, the greater's probability."""
        if not self.has_prediction:
            return z
        kernels = self.loss.kernels
        return kernels.prediction(z.clip(*kernels.LIMITS["z"]), **self.loss.parameters)

    def probabilities(self, z: Array) -> Array:
        """A column for each class."""
        if self.loss.formula == SOFTMAX:
            return self.predict(z)
        low, high = (0, 1) if self.loss.kernels.LABELS else self.loss.labels
        p = self.predict(z) if (low, high) == (0, 1) else (self.predict(z) - low) / (high - low)
        if p.ndim == 1:
            both = np.empty((2, len(p)))
            np.subtract(1, p.clip(0, 1, out=both[1]), out=both[0])
            return both.T
        p = p.clip(np.finfo(float).tiny, 1)  # each class was fitted against the rest
        return p / p.sum(axis=1, keepdims=True)

    def classify(self, z: Array, threshold: float | None = None) -> NDArray[np.intp]:
        """Each row's class number: by the score, or by the probability and a `threshold`."""
        if threshold is None:
            return z.argmax(axis=1) if z.ndim == 2 else (z >= 0).astype(np.intp)
        if len(self.classes) != 2 or not self.has_prediction:
            raise LossproofError("--threshold needs a model with probabilities for two classes.")
        return (self.probabilities(z)[:, 1] >= threshold).astype(np.intp)
