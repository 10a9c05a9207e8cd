"""A fitted model, as all that it takes to predict from a table."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from lossproof.formula.arguments import Reading, declarations
from lossproof.formula.catalogue import CATALOGUE, canonical
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.spelling import NAME
from lossproof.loading import kernels_for
from lossproof.runtime import Array, Kernels
from lossproof.tables.design import Design
from lossproof.tables.table import MISSING
from lossproof.train.bound import Bound, BoundLoss
from lossproof.train.bound_scores import BoundClasses, BoundScores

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
    score_names: tuple[str, ...] = ()  # where the user gives them
    label_names: tuple[str, ...] = ()
    prediction: str | None = None
    density: bool = False

    @classmethod
    def given(cls, loss: str, parameters: dict[str, float], reading: Reading) -> Self:
        prediction = reading["prediction"]
        return cls(
            canonical(loss) or loss.strip(),
            {name: str(value) for name, value in (reading["let"] or {}).items()},
            tuple(reading["assume"] or ()),
            parameters,
            score_names=tuple(reading["scores"] or ()),
            label_names=tuple(reading["labels"] or ()),
            prediction=None if prediction is None else str(prediction),
            density=reading["density"],
        )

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
            scores=self.score_names or None,
            labels=self.label_names or None,
            prediction=self.prediction,
            density=self.density,
        )

    @property
    def joint(self) -> bool:
        """Whether it is one loss of a score for each class."""
        return self._read.over_classes if self._read else self.kernels.OVER_CLASSES

    @property
    def scores(self) -> tuple[str, ...]:
        return (self._read or self.kernels).recipe.scores

    @property
    def title(self) -> str:
        entry = CATALOGUE.get(self.formula)
        name = entry.title if entry else self.formula
        return f"The density {name}" if self.density else name

    @cached_property
    def kernels(self) -> Kernels:
        return kernels_for(self.formula, **self.arguments)

    @property
    def domains(self) -> dict[str, Domain]:
        """Of each label, the response first."""
        if formula := self._read:
            labels = formula.labels or [formula.label]
            return {label.name: formula.domains.get(label, REALS) for label in labels}
        names, limits = self.kernels.recipe.labels, self.kernels.LIMITS
        found = {n: Domain.with_limits(*limits[n]) if n in limits else REALS for n in names}
        if values := self.kernels.LABELS:
            found[names[0]] = Domain.of(map(Fraction, values))
        return found

    @property
    def domain(self) -> Domain:
        """The response's."""
        return next(iter(self.domains.values()))

    @property
    def parameter_names(self) -> list[str]:
        return [s.name for s in self._read.parameters] if self._read else [*self.kernels.PARAMETERS]

    @cached_property
    def _read(self) -> "Formula | None":
        """Reading is quicker than compiling. A plain name needs neither, nor SymPy."""
        if self.formula in CATALOGUE and not any(self.arguments.values()):
            return None
        from lossproof.formula.reading import read

        return read(self.formula, **self.arguments)


class Covariance(NamedTuple):
    matrix: Array  # of all the coefficients, score by score; 0 for one that was not estimated
    freedom: float | None  # of Student's t


@dataclass(frozen=True)
class TableModel:
    loss: LossSpec
    target: str
    classes: tuple[str, ...]  # of two, the second is the positive one; none for a regression
    design: Design
    coefficients: Array  # a row for each score: the intercept, then one for each term
    missing: tuple[str, ...] = MISSING
    covariance: Covariance | None = None

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(feature.name for feature in self.design.inputs)]

    @property
    def terms(self) -> list[str]:
        """A name for each column of the coefficients."""
        return ["intercept", *self.design.names]

    @property
    def blocks(self) -> tuple[str, ...]:
        """A name for each row of the coefficients, where there are several."""
        if len(self.coefficients) == 1:
            return ()
        return self.loss.scores if self.loss.scores[1:] else self.classes

    @cached_property
    def bound(self) -> BoundLoss | BoundScores:
        """What a row's scores mean, unless the loss is one over classes."""
        loss = self.loss
        if loss.scores[1:]:
            return BoundScores(loss.kernels, loss.parameters)
        return BoundLoss(loss.kernels, loss.parameters, loss.labels)

    @cached_property
    def classifier(self) -> Bound:
        """What a row's scores say of its class."""
        return (
            BoundClasses(self.loss.kernels, self.loss.parameters) if self.loss.joint else self.bound
        )

    def scores(self, X: Array, offset: Array | None = None) -> Array:
        """One for each row, or a column for each of several scores or classes."""
        with np.errstate(over="ignore", invalid="ignore"):
            z = (self.coefficients[:, 1:] @ X.T + self.coefficients[:, :1]).T
            if offset is not None:
                z[:, : offset.shape[1] if offset.ndim > 1 else 1] += np.c_[offset]
        return z[:, 0] if len(self.coefficients) == 1 else z
