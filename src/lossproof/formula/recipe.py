"""A loss in plain text, from which it can be read again without change."""

from typing import NamedTuple

CUSTOM = "loss"  # the name of a formula from outside the catalogue
SCORE, LABEL = "z", "y"  # unless the user names others


class Recipe(NamedTuple):
    """Pickles and the cache hold these. So keep the order, and give a new field a default."""

    name: str
    title: str
    text: str
    let: tuple[tuple[str, str], ...] = ()
    assume: tuple[str, ...] = ()
    scores: tuple[str, ...] = (SCORE,)
    labels: tuple[str, ...] = (LABEL,)
    prediction: str | None = None
    density: bool = False  # whether `text` is the label's probability or density, not the loss
