"""A module's arguments, from a column for each symbol."""

from collections.abc import Mapping

import numpy as np

from lossproof.backends.names import identifier
from lossproof.formula.reading import Formula
from lossproof.program.formats import Array


def arguments(
    formula: Formula, kernel: str, columns: Mapping[str, Array]
) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """The scores and any labels, and then the parameters by name, all in the formula's format."""
    typed = {name: x.astype(formula.format.name) for name, x in columns.items()}
    is_labelled = formula.has_label and kernel != "prediction"
    rows = [
        np.stack([typed[s.name] for s in group], -1) if group[1:] else typed[group[0].name]
        for group in (formula.scores, formula.labels)[: 1 + is_labelled]
    ]
    return rows, {identifier(s.name): typed[s.name] for s in formula.parameters}
