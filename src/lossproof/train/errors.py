"""Why a fit or its summary was refused."""

from collections.abc import Sequence
from typing import NamedTuple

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
