"""Why a fit or its summary was refused."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from lossproof.errors import LossproofError

_SHOWN = 10  # columns in a message, which is about a line of them


class Remedy(NamedTuple):
    """One piece of advice, in the words of each interface."""

    in_python: str = ""
    in_options: str = ""


class TrainingError(LossproofError):
    """A cause that reads the same everywhere, and a remedy that may not."""

    def __init__(self, cause: str, remedy: Remedy | None = None) -> None:
        self.cause, self.remedy = cause, remedy or Remedy()
        super().__init__(f"{cause} {self.remedy.in_python}".strip())

    @property
    def in_options(self) -> str:
        """The message for the command line."""
        return f"{self.cause} {self.remedy.in_options}".strip()


class ConvergenceError(TrainingError):
    """The solver stopped short of an optimum."""


class InferenceError(TrainingError):
    """Standard errors would be invalid."""


class SeparationError(LossproofError):
    """No optimum exists. `columns` names the columns at fault, and `indices` numbers them."""

    def __init__(self, indices: Sequence[int], names: Sequence[str] | None = None) -> None:
        super().__init__(indices, names)
        self.indices = tuple(map(int, indices))
        self.columns = tuple(f"x{j}" if names is None else str(names[j]) for j in self.indices)

    def named(self, names: Sequence[str] | None) -> Self:
        return type(self)(self.indices, names, *self.args[2:])

    @property
    def cause(self) -> str:
        shown = ", ".join(map(repr, self.columns[:_SHOWN]))
        if len(self.columns) > _SHOWN:
            shown += f" and {len(self.columns) - _SHOWN} more columns"
        return (
            f"No optimum exists, because of separation by {shown}: some rows are fitted ever "
            "better as the coefficients run to infinity."
        )

    def __str__(self) -> str:
        if not self.columns:
            return (
                "No optimum exists, because of separation: the cost keeps falling as the intercept "
                "runs to infinity. Check that the labels vary and that the loss has a minimum."
            )
        return (
            f"{self.cause} Add a penalty (a finite C), use firth=True with the logistic loss, "
            "or drop or merge those columns."
        )


class RunawayError(SeparationError):
    """The optimum is at infinity. `scores` says for each score that runs off which way it goes."""

    def __init__(
        self, indices: Sequence[int], names: Sequence[str] | None, scores: Mapping[str, int]
    ) -> None:
        super().__init__(indices, names)
        self.args, self.scores = (indices, names, scores), scores

    @property
    def cause(self) -> str:
        if self.columns:
            return f"{super().cause} They are those of {' and '.join(self.scores)}."
        ends = (
            f"{name} runs to {'-' if way < 0 else '+'}infinity" for name, way in self.scores.items()
        )
        return (
            f"No optimum exists: the loss keeps falling as {' and '.join(ends)}. These data suit "
            "the simpler model at that limit, such as one with no overdispersion, no excess zeros "
            "or no noise."
        )

    def __str__(self) -> str:
        if self.columns:
            return f"{self.cause} Add a penalty (a finite C), or drop or merge those columns."
        return f"{self.cause} Fit that model, or make the score a parameter."
