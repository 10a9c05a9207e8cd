"""The part that each symbol of a formula plays."""

import itertools
from dataclasses import dataclass

import sympy as sp

Index = tuple[int, ...]  # of a result: how often it is differentiated in each score
HIGHEST_ORDER = 2  # the Hessian


@dataclass(frozen=True)
class Signature:
    """Derivatives are in the scores. Scores and labels vary by row, and parameters do not."""

    scores: tuple[sp.Symbol, ...]
    labels: tuple[sp.Symbol, ...]  # named even where the formula does not use them
    parameters: tuple[sp.Symbol, ...]
    over_classes: bool = False  # then the one score and the label have an entry for each class

    @property
    def indices(self) -> tuple[Index, ...]:
        """The value, then each entry of the gradient, then the Hessian's upper triangle."""
        places = range(len(self.scores))
        return tuple(
            tuple(map(chosen.count, places))
            for order in range(HIGHEST_ORDER + 1)
            for chosen in itertools.combinations_with_replacement(places, order)
        )

    def variables(self, index: Index) -> tuple[sp.Symbol, ...]:
        """The scores to differentiate in, one after another, to reach the result `index`."""
        return tuple(s for s, times in zip(self.scores, index, strict=True) for _ in range(times))
