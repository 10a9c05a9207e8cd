"""A loss of several scores that each have a meaning of their own, such as a mean and a scale."""

import functools
import itertools
from collections.abc import Callable
from typing import Self

import numpy as np

from lossproof.errors import LossproofError
from lossproof.runtime import Array, Kernels
from lossproof.train.bound import Meaning, label_columns, no_prediction
from lossproof.train.joint import Column, JointLoss
from lossproof.train.rows import Block
from lossproof.train.sweeping import swept

_WHOLE = 1e-9  # within which the probabilities of a row's classes must add up to 1


class BoundScores(Meaning):
    """Kernels of several scores, bound to the values of their parameters."""

    def __init__(self, kernels: Kernels, parameters: dict[str, float]) -> None:
        self.kernels, self.parameters, self.facts = kernels, parameters, kernels.facts
        self.names = kernels.SCORE_NAMES
        self.convex, self.smooth = kernels.CONVEX is True, bool(kernels.SMOOTH)
        self.lows, self.highs = np.array([kernels.LIMITS[name] for name in self.names]).T[..., None]
        self._safe = min(-self.lows.max(), self.highs.min())  # any smaller score is inside
        self._kernel: Callable[[str], Callable] = functools.cache(
            functools.partial(kernels.unchecked, **parameters)
        )
        count = len(self.names)
        self.terms = np.zeros((count, count), np.intp)  # which distinct term each Hessian entry is
        self.terms[np.triu_indices(count)] = range(count * (count + 1) // 2)
        self.terms = np.maximum(self.terms, self.terms.T)

    def evaluate(self, outputs: str, z: Array, y: Array) -> list[Array]:
        """The kernels `outputs`, with the rows last. A Hessian comes as its distinct `terms`.

        Rows whose scores are outside the domain give NaN.
        """
        results = np.array(self._kernel(outputs)(*z, *label_columns(y)), ndmin=2)
        if not np.abs(z).max(initial=0) < self._safe:
            results[:, ((z < self.lows) | (z > self.highs)).any(axis=0)] = np.nan
        return [results[part] for part in _parts(outputs, len(z))]

    def value(self, z: Array, y: Array) -> Array:
        return self.evaluate("value", z, y)[0]

    @property
    def predicts(self) -> bool:
        return self.facts.predicts is not None

    def predict(self, z: Array) -> Array:
        """The y that a row of scores stands for."""
        if not self.predicts:
            raise no_prediction(self.kernels)
        return self.kernels.prediction(self.inside(z.T).T, **self.parameters)

    def inside(self, z: Array) -> Array:
        return z.clip(self.lows, self.highs)

    @property
    def has_probabilities(self) -> bool:
        return len(self.kernels.LABEL_NAMES) == 1

    def probabilities(self, z: Array) -> Array:
        """Those for which the loss is the negative log-likelihood, if it is one at these scores."""
        p = np.exp(self.decision(z))
        if not (np.abs(p.sum(axis=1) - 1) < _WHOLE).all():
            raise LossproofError(
                "exp(-loss) does not add up to 1 over the classes, so this loss gives no "
                "probabilities. Write it as a negative log-likelihood, with its constants."
            )
        return p

    def decision(self, z: Array) -> Array:
        """Minus the loss that each class would have."""
        if not self.has_probabilities:
            raise LossproofError("A row's class depends on its further labels. Use predict_scores.")
        z = self.inside(z.T)
        return -np.column_stack(
            [self.value(z, np.full(z.shape[1], y)) for y in self.kernels.LABELS]
        )


@functools.cache
def _parts(outputs: str, scores: int) -> list[int | slice]:
    """Where each kernel's results lie among all that were asked for."""
    counts = {"value": 1, "gradient": scores, "hessian": scores * (scores + 1) // 2}
    names = outputs.split("_")
    ends = itertools.pairwise(itertools.accumulate(map(counts.__getitem__, names), initial=0))
    return [a if name == "value" else slice(a, b) for name, (a, b) in zip(names, ends, strict=True)]


class ScoresLoss(BoundScores, JointLoss):
    """Each score has a coefficient vector of its own."""

    joint = shifts = False
    edges = ()  # a score that would cross one stops short, since no barrier leads it there

    def __init__(
        self,
        kernels: Kernels,
        parameters: dict[str, float],
        spans: tuple[bool, ...] = (),
        idle: Array | None = None,
    ) -> None:
        """`idle` holds scores that lie in the domain, for the rows that do not count."""
        super().__init__(kernels, parameters)
        self.width = len(self.names)
        self.basis, self.spans = np.eye(self.width), spans or (True,) * self.width
        self.low, self.high = kernels.score_limits
        self.idle = np.zeros((self.width, 1)) if idle is None else idle

    def __reduce__(self) -> tuple:
        """Stored pickles name this class."""
        return ScoresLoss, (self.kernels, self.parameters, self.spans, self.idle)

    def placed(self, spans: tuple[bool, ...], idle: Array) -> Self:
        """The same loss with these. It keeps the kernels that are bound already."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), spans=spans, idle=idle)
        return twin

    def coefficients(self, theta: Array) -> Array:
        return theta.reshape(self.width, -1)

    def against_first(self, coefficients: Array) -> tuple[Self, Array]:
        return self, coefficients

    def at(self, outputs: str, theta: Array, block: Block) -> tuple[Array, ...]:
        z = block.scores(self.coefficients(theta), self.idle)
        return tuple(self.evaluate(outputs, z, block.y))

    def along(self, theta: Array, block: Block) -> tuple[Array, Array]:
        """The first score, and a column for each of the other scores and the labels."""
        z = block.scores(self.coefficients(theta), self.idle)
        return z[0], np.column_stack([z[1:].T, block.y])

    def slope(self, first: Array, rest: Array) -> Array:
        """In the first score, at what `along` gives."""
        z, y = np.split(np.vstack([first, rest.T]), [self.width])
        return self.evaluate("gradient", z, y.T)[0][0]

    def swept(self, theta: Array, block: Block) -> tuple[float, Array] | None:
        coefficients = self.coefficients(theta)
        return swept(self.kernels, self.parameters, coefficients, self.spans, block.y, block)

    def local(self, theta: Array, block: Block, with_hessian: bool) -> tuple[Array, Array, Column]:
        value, g, *h = self.at("value_gradient" + "_hessian" * with_hessian, theta, block)
        return value, g, lambda k: h[0][self.terms[k]]

    def derivatives(self, theta: Array, block: Block) -> tuple[Array, Array]:
        _, g, h = self.at("value_gradient_hessian", theta, block)
        return g, h[self.terms.diagonal()]

    def diagonal(self, theta: Array, block: Block) -> tuple[Array]:
        h = block.weighted(np.abs(self.derivatives(theta, block)[1]))
        return (block.design.squares(h).ravel(),)
