"""What is proved of a loss when it is compiled. A default means that nothing was proved."""

from dataclasses import dataclass
from typing import Literal

Predicted = Literal["probability", "mean", "best label", "given"]
Link = Literal["identity", "log", "logit"]
Argument = Literal["z - y", "y / exp(z)"]
Product = tuple[tuple[str | float, float], ...]  # numbers and parameters, each with its exponent


@dataclass(frozen=True)
class Facts:
    """Each holds for every score, label and parameter at which the loss has a value.

    A generated module stores the fields that are not at their default, as `FACTS`. So a field is
    a Python literal: None, a bool, a number, a string, or a tuple of those.

    Of several scores only `predicts` and `link` are established, and the link is to the first.
    """

    predicts: Predicted | None = None  # what the module's `prediction` is
    link: Link | None = None  # from the derived prediction to z
    depends_on: Argument | None = None  # all that the slope depends on

    # The loss is `factor` times a negative log-likelihood, plus terms without the score.
    family: str | None = None
    factor: Product = ()
    shape: Product = ()  # the negative binomial's

    # Labels from, to, and the direction of the score in which their loss falls for ever.
    escapes: tuple[tuple[float, float, int], ...] = ()
    # Likewise for a label on the edge of a relation, as y = n is: a sum of multiples of parameters.
    edge_escapes: tuple[tuple[tuple[tuple[float, str | None], ...], int], ...] = ()

    # As a classifier, with the two labels that are declared or else with `implied`.
    implied: tuple[float, ...] = ()
    rising: bool | None = None  # whether a greater score favours the greater label
    boundary: float | None = None  # the score that favours neither, if it is a fixed float
    has_probabilities: bool = False  # whether the prediction gives the greater label's

    shifts: bool = False  # over classes: whether adding one number to all scores changes nothing
