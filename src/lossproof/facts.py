"""What is proved of a loss when it is compiled. A default means that nothing was proved."""

from dataclasses import dataclass
from typing import Literal

Predicted = Literal["probability", "mean", "best label", "given"]


@dataclass(frozen=True)
class Facts:
    """A generated module stores the fields that are not at their default, as `FACTS`.

    So a field is a Python literal: None, a bool, a number, a string, or a tuple of those.
    """

    predicts: Predicted | None = None  # what the module's `prediction` is
    rising: bool | None = None  # of two labels, whether a greater score favours the greater
    boundary: float | None = None  # the score at which two labels are equally favoured
