"""Kernels bound to the values of their parameters, and what a score then means."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossproof.errors import AccuracyError, LossproofError
from lossproof.formats import FLOAT64
from lossproof.program.arrays import Mask, halfway
from lossproof.runtime import Array, Kernels
from lossproof.train.errors import Remedy, TrainingError

_LANDMARKS = (0, 1, 2)  # where weights, quantiles and powers change a loss's nature
_NEARLY_SURE = 1 - 2.0**-13  # above this, 1 - p has under 12 right digits
_HALVINGS = 64  # of the floats between two numbers, which leaves neighbours


class Bound(ABC):
    """A loss with values for its parameters. All that it knows was proved: see `Facts`."""

    def __init__(self, kernels: Kernels, parameters: dict[str, float]) -> None:
        self.kernels, self.parameters, self.facts = kernels, parameters, kernels.facts
        self.convex, self.smooth = kernels.CONVEX is True, bool(kernels.SMOOTH)
        self.predicts = self.facts.predicts is not None
        self.has_probabilities = self.facts.has_probabilities
        self.has_further_labels = len(kernels.LABEL_NAMES) > 1
        self.low, self.high = kernels.score_limits  # of the first score
        self.is_limited = bool(_finite(kernels.score_limits))
        self._kernel: Callable[[str], Callable] = functools.cache(
            functools.partial(kernels.unchecked, **parameters)
        )

    def targets(self, y: NDArray) -> NDArray:
        """The trainer's y as the loss's own labels."""
        return y

    def inside(self, z: Array) -> Array:
        """The scores, with any that are outside the domain moved to its edge."""
        return z.clip(self.low, self.high) if self.is_limited else z

    def predict(self, z: Array) -> Array:
        """What each row's scores stand for."""
        if not self.predicts:
            raise LossproofError(
                f"No prediction is proved for {self.kernels.FORMULA!r}. Say what a score stands "
                "for with prediction=, narrow the domains with assume=, or call predict_scores."
            )
        return self._prediction(z)

    def _prediction(self, z: Array) -> Array:
        return self.kernels.prediction(self.inside(z), **self.parameters)

    @abstractmethod
    def probabilities(self, z: Array) -> Array:
        """A column for each class."""

    @abstractmethod
    def decision(self, z: Array) -> Array:
        """Scores that are greatest for the predicted class. Of two, 0 is the boundary."""

    def classify(self, z: Array) -> NDArray[np.intp]:
        """Each row's most probable class, as a number. Of two, the second wins a tie."""
        decision = self.decision(z)  # the probability rounds to ½ on both sides of the boundary
        if np.isnan(decision).any():
            raise LossproofError("A score is NaN, so its row has no class.")
        return (decision >= 0).astype(np.intp) if decision.ndim == 1 else decision.argmax(axis=1)


class BoundLoss(Bound):
    """A loss of one score. With `labels`, y holds indices into them."""

    def __init__(
        self, kernels: Kernels, parameters: dict[str, float], labels: tuple[float, ...] = ()
    ) -> None:
        super().__init__(kernels := _narrowed(kernels, parameters), parameters)
        self.labels, values = labels, labels or kernels.LABELS
        self.pair: tuple[float, ...] = values if len(values) == 2 else ()  # of y's values
        verified = kernels.program.ranges.get(kernels.SCORE_NAMES[0], ())[:2]
        self.edges = tuple(x for x in _finite(kernels.score_limits) if x not in verified)
        self.label_edges = _finite(kernels.label_limits)

    def targets(self, y: NDArray) -> NDArray:
        if self.labels in ((), (0, 1)) or self.has_further_labels:
            return y
        return np.where(y, float(self.labels[1]), self.labels[0])

    def evaluate(self, outputs: str, z: Array, y: Array) -> tuple[Array, ...]:
        """The kernels `outputs`, such as "value_gradient". Scores outside the domain give NaN."""
        if self.is_limited and len(z) and (z.min() < self.low or z.max() > self.high):
            return tuple(np.full_like(z, np.nan) for _ in outputs.split("_"))
        results = self._kernel(outputs)(z, *label_columns(y.astype(np.float64, copy=False)))
        return results if "_" in outputs else (results,)

    def value(self, z: Array, y: Array) -> Array:
        return self.evaluate("value", z, y)[0]

    def slope(self, z: Array, y: Array) -> Array:
        return self.evaluate("gradient", z, y)[0]

    def curvature(self, z: Array, y: Array) -> Array:
        return self.evaluate("hessian", z, y)[0]

    def escapes(self, y: Array) -> Array:
        """For each label, +1 or −1 if its loss falls for ever in that direction, else 0."""
        directions = np.zeros(np.shape(y))
        for least, greatest, direction in self.facts.escapes:
            directions[(least <= y) & (y <= greatest)] = direction
        for terms, direction in self.facts.edge_escapes:
            edge = sum(c * self.parameters[name] if name else c for c, name in terms)
            directions[y == edge] = direction
        return directions

    @property
    def is_of_residual(self) -> bool:
        """Whether a shift of both z and y, however large, leaves the slope as it is."""
        is_free = not (self.edges or self.pair) and self.kernels.label_limits[0] < 0
        return is_free and self.facts.depends_on == "z - y"

    @property
    def is_in_label_units(self) -> bool:
        """Whether the best score for a label is that label, give or take a constant."""
        return not self.pair and (self.facts.link == "identity" or self.facts.depends_on == "z - y")

    @property
    def has_log_link(self) -> bool:
        """Whether the best score for a label is its logarithm, give or take a constant."""
        is_of_ratio = self.facts.depends_on == "y / exp(z)"
        return not self.pair and (self.facts.link == "log" or is_of_ratio)

    def predict(self, z: Array) -> Array:
        """The y that the score z stands for. Between two labels it is their mean."""
        prediction = super().predict(z)
        if self.facts.predicts != "probability" or self.pair == (0, 1):
            return prediction
        return (1 - prediction) * self.pair[0] + prediction * self.pair[1]

    def to_unit(self, y: Array) -> Array:
        y, (low, high) = y.astype(np.float64, copy=False), self.pair or (0, 1)
        return y if (low, high) == (0, 1) else (y - low) / (high - low)

    def probability(self, z: Array) -> Array:
        """The prediction, with any two labels mapped to 0 and 1."""
        is_share = self.facts.predicts in ("probability", "given") and self.kernels.LABELS
        return self._prediction(z) if is_share else self.to_unit(self.predict(z))

    def probabilities(self, z: Array) -> Array:
        """A column for each class. With a score for each, each was fitted against the rest."""
        p = self.probability(z).clip(0, 1)
        if z.ndim == 2:
            p = np.maximum(p, FLOAT64.smallest_normal)
            p /= p.sum(axis=1, keepdims=True)
            # Where probabilities saturate and tie, the one of the best score leads by a hair.
            rows, best = np.arange(len(z)), self.decision(z).argmax(axis=1)
            rows = rows[p.argmax(axis=1) != best]
            p[rows, best[rows]] = np.nextafter(p[rows].max(axis=1), 1)
            return p
        both = np.empty((len(z), 2))
        both[:, 1] = p
        np.subtract(1, p, out=both[:, 0])
        is_own = self.facts.predicts == "probability" and not self.has_further_labels
        if is_own and len(sure := np.flatnonzero(p > _NEARLY_SURE)):
            low, high = self.at_both_labels("gradient", z[sure])
            with np.errstate(all="ignore"):
                both[sure, 0] = np.where(high == 0, 0, high / (high - low))
        return both

    def decision(self, z: Array) -> Array:
        """The score's distance from the boundary, positive on the greater label's side."""
        shifted = z - self.boundary if self.boundary else z
        return shifted if self.facts.rising else -shifted

    @functools.cached_property
    def boundary(self) -> float:
        """The first score, on the way to the greater label, that favours it as much as the other.

        That favour is proved to be monotone, so a search finds the place for these parameters.
        """
        if self.facts.rising is None:
            raise not_for_classes(self.kernels)
        if self.facts.boundary is not None:
            return self.facts.boundary
        way = 1.0 if self.facts.rising else -1.0
        before, after = np.array([[-1.0], [1.0]])
        while self._favours_greater(way * before)[0] and before > -FLOAT64.largest / 2:
            before *= 2
        while not self._favours_greater(way * after)[0] and after < FLOAT64.largest / 2:
            after *= 2
        return way * bisected(lambda z: ~self._favours_greater(way * z), before, after)[1].item()

    def _favours_greater(self, z: Array) -> Mask:
        if self.has_probabilities or self.facts.predicts in ("mean", "best label"):
            return self.probability(z) >= 0.5
        low, high = self.at_both_labels("value", z)
        return high <= low

    def at_both_labels(self, output: str, z: Array) -> list[Array]:
        """At the lesser label and at the greater."""
        if self.has_further_labels:
            raise LossproofError("A row's class depends on its further labels. Use predict_scores.")
        z = z.clip(self.low, self.high)  # with no edges too, since a score may be infinite
        labels = self.pair or self.facts.implied
        return [self.evaluate(output, z, np.full_like(z, label))[0] for label in labels]


def label_columns(y: Array) -> Array | tuple[Array]:
    """An array for each label. The first is the response."""
    return y.T if y.ndim > 1 else (y,)


def bisected(is_before: Callable[[Array], Mask], low: Array, high: Array) -> tuple[Array, Array]:
    """The two neighbouring floats, within each pair of these, at which `is_before` ends."""
    for _ in range(_HALVINGS):
        before = is_before(middle := halfway(low, high))
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return low, high


def require_trainable(kernels: Kernels, parameters: dict[str, float], remedy: str = "") -> None:
    """The loss needs a label, and a value in its domain for each parameter."""
    if not kernels.HAS_LABEL:
        label = kernels.recipe.labels[0]
        raise LossproofError(
            f"{kernels.FORMULA!r} has no label {label}, so there is nothing to fit."
        )
    if set(parameters) != set(kernels.PARAMETERS):
        wanted, given = (", ".join(names) for names in (kernels.PARAMETERS, parameters))
        raise LossproofError(
            f"The loss needs the parameters [{wanted}], but was given [{given}]. {remedy}".strip()
        )
    is_of_rows = kernels.OVER_CLASSES and not kernels.TAKES_CLASS_NUMBERS
    count = 2 if is_of_rows else len(kernels.LABEL_NAMES)
    check_domains(kernels, np.empty((0, count) if count > 1 else 0), parameters)


def check_domains(kernels: Kernels, y: ArrayLike, parameters: dict[str, float]) -> None:
    try:
        kernels.check(y, **parameters)
    except ValueError as error:
        raise LossproofError(str(error)) from None


def not_for_classes(kernels: Kernels) -> TrainingError:
    how, keyword = (
        ("Give the probability with", "prediction")
        if kernels.LABELS
        else ("Declare them in", "assume")
    )
    return TrainingError(
        f"{kernels.FORMULA!r} is not a loss for two classes, as far as can be proved: it needs two "
        "labels, one favoured by low scores and the other by high ones.",
        Remedy(f"{how} {keyword}=, or use Regressor.", f"{how} --{keyword}, or change --loss."),
    )


def _finite(limits: tuple[float, float]) -> tuple[float, ...]:
    return tuple(limit for limit in limits if abs(limit) < FLOAT64.largest)


def _narrowed(kernels: Kernels, parameters: dict[str, float]) -> Kernels:
    """Kernels for parameters like these. What fails for tau = -1 may be proved for 0 < tau < 1."""

    def sides(marks: tuple[int, ...]) -> list[str]:
        return [
            f"{name} {'<' if value < mark else '>' if value > mark else '='} {mark}"
            for name, value in parameters.items()
            for mark in marks
            if kernels.LIMITS[name][0] < mark < kernels.LIMITS[name][1]
        ]

    if kernels.facts.predicts is None:
        choices = [sides((0,)), sides(_LANDMARKS)]
    else:  # a sign can still turn the link round, as in sigmoid(b z)
        choices = [] if kernels.facts.link else [sides((0,))]
    if not any(choices):
        return kernels
    from lossproof.derivation import derive

    narrower = [derive(kernels, assume=[*kernels.ASSUME, *choice]) for choice in choices]
    best = next((each for each in narrower if each.prediction is not None), narrower[0])
    try:
        return best.compile()
    except AccuracyError:
        return kernels
