"""Why a fit or its summary was refused."""

from collections.abc import Sequence

from lossproof.errors import LossproofError

_SHOWN = 10


class ConvergenceError(LossproofError):
    """The solver stopped short of an optimum."""


class InferenceError(LossproofError):
    """Standard errors would be invalid."""


class SeparationError(LossproofError):
    """No optimum exists. `columns` names the columns at fault, and `indices` numbers them."""

    def __init__(self, indices: Sequence[int], names: Sequence[str] | None = None) -> None:
        super().__init__(indices, names)
        self.indices = tuple(map(int, indices))
        self.columns = tuple(f"x{j}" if names is None else str(names[j]) for j in self.indices)

    def __str__(self) -> str:
        if not self.columns:
            return (
                "No optimum exists, because of separation: the cost keeps falling as the "
                "intercept runs to infinity. Check that y varies and that the loss has a minimum."
            )
        shown = ", ".join(map(repr, self.columns[:_SHOWN]))
        if len(self.columns) > _SHOWN:
            shown += f" and {len(self.columns) - _SHOWN} more columns"
        return (
            f"No optimum exists, because of separation by {shown}: some rows are fitted ever "
            "better as the coefficients run to infinity. Add a penalty (a finite C), use "
            "firth=True with the logistic loss, or drop or merge those columns."
        )
