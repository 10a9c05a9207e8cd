"""A loss as the trainer sees it: sums over a block, and what its kernels tell about its shape."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lossproof.errors import LossproofError
from lossproof.loading import load
from lossproof.runtime import Array, Kernels
from lossproof.train.rows import Block

_FAR = np.geomspace(16, 1e18, 57)[1:]
_NEAR = np.linspace(-16, 16, 257)
_SCORES = np.concatenate([-_FAR[::-1], _NEAR, _FAR])
_UNDERFLOW = 1e-100


class Loss:
    """A loss of one score. With `labels`, y holds indices into them."""

    width = 1  # coefficient vectors

    def __init__(
        self, kernels: Kernels, parameters: dict[str, float], labels: tuple[float, ...] = ()
    ) -> None:
        self.kernels, self.parameters, self.labels = kernels, parameters, labels
        self.convex, self.smooth = kernels.CONVEX is True, bool(kernels.SMOOTH)
        self.low, self.high = kernels.LIMITS["z"]
        self._bounded = max(self.low, -self.high) > -np.finfo(float).max
        self._kernel = functools.cache(lambda name: kernels.unchecked(name, **parameters))
        self._near, self._grid = (np.unique(z.clip(self.low, self.high)) for z in (_NEAR, _SCORES))
        self._at_labels = functools.lru_cache(maxsize=1024)(self._evaluate_labels)

    def __reduce__(self) -> tuple:
        text, let, assume = self.kernels.__reduce__()[1]
        items = (tuple(mapping.items()) for mapping in (let or {}, self.parameters))
        return _restored, (text, assume, *items, self.labels)

    def targets(self, y: Any) -> Array:
        """y as the kernels take it."""
        y = y.astype(np.float64, copy=False)
        if self.labels in ((), (0, 1)):
            return y
        return np.where(y, self.labels[1], self.labels[0])

    def evaluate(self, outputs: str, z: Array, y: Array) -> Any:
        """The kernels `outputs`. A score outside its domain gives NaN."""
        if self._bounded and len(z) and (z.min() < self.low or z.max() > self.high):
            nothing = [np.full_like(z, np.nan) for _ in outputs.split("_")]
            return nothing if len(nothing) > 1 else nothing[0]
        return self._kernel(outputs)(z, y)

    def at(self, outputs: str, theta: Array, block: Block) -> Any:
        if self.labels and not theta[-1] and block.offset is None and not theta[1:].any():
            results = self._at_labels(outputs, theta[0]).take(block.y, axis=-1)  # as at the start
            return results if results.ndim == 1 else tuple(results)
        return self.evaluate(outputs, block.scores(theta), self.targets(block.y))

    def _evaluate_labels(self, outputs: str, z: float) -> Array:
        return np.array(self.evaluate(outputs, np.full(2, z), np.array(self.labels, float)))

    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        """The block's cost and gradient, and its Hessian if asked."""
        outputs = "value_gradient_hessian" if with_hessian else "value_gradient"
        value, g, *h = self.at(outputs, theta, block)
        cost = value.sum() if block.weight is None else value.dot(block.weight)
        gradient = block.design.pull(block.weighted(g))
        return (cost, gradient, block.design.gram(block.weighted(h[0]))) if h else (cost, gradient)

    def hessian(self, theta: Array, block: Block) -> tuple[Array]:
        return (block.design.gram(block.weighted(self.at("hessian", theta, block))),)

    def diagonal(self, theta: Array, block: Block) -> tuple[Array]:
        return (block.design.squares(block.weighted(np.abs(self.at("hessian", theta, block)))),)

    def coefficients(self, theta: Array) -> Array:
        """One row for each score, intercept first."""
        return theta[None]

    def intercept(self, level: Any) -> Any:
        """A good constant score, given each class's weight or the mean of y."""
        if self.labels:
            return self._grid[level.dot(self._label_costs).argmin()]
        for grid in (self._near, self._grid):  # far scores overflow, which is slow
            z = np.append(grid, min(max(level, self.low), self.high))
            cost = self.evaluate("value", z, np.full(len(z), level))
            best = np.fmin(cost, np.inf).argmin()
            if best not in (0, len(grid) - 1):
                break
        return z[best]

    @functools.cached_property
    def _label_costs(self) -> Array:
        z = self._grid
        costs = np.array([self.evaluate("value", z, np.full_like(z, y)) for y in self.labels])
        return costs + 1e-12 * np.abs(z)  # of equal scores, the nearest to zero

    def escapes(self, y: Array) -> Array:
        """For each label, +1 or −1 if its loss falls for ever in that direction, else 0."""
        labels, inverse = np.unique(y, return_inverse=True)
        rises, falls = np.zeros((2, len(labels)), bool)
        points = (-1e300, -1e3, -30, -3, 0, 3, 30, 1e3, 1e300, labels - 0.5, labels + 0.5)
        for point in points:
            z = np.clip(point + np.zeros_like(labels), self.low, self.high)
            g = self.evaluate("gradient", z, labels)
            rises |= g > 0
            falls |= g < 0
        directions = (falls & ~rises) * (self.high > 1e300) * 1.0
        directions -= (rises & ~falls) * (self.low < -1e300)
        for direction in (-1.0, 1.0):
            chosen = directions == direction
            if chosen.any() and self._bottoms_out(labels[chosen][:1], direction):
                directions[chosen] = 0
        return directions[inverse]

    def _bottoms_out(self, label: Array, direction: float) -> bool:
        """Whether the slope ends at a corner, as a hinge's does, and not by underflow."""
        z = (direction * self._grid)[:: int(direction)]
        for _ in range(12):
            slope = self.evaluate("gradient", direction * z, np.full_like(z, label[0]))
            last = np.flatnonzero(slope)[-1:]
            if not len(last) or last[0] == len(z) - 1 or abs(slope[last[0]]) < _UNDERFLOW:
                return False
            z = np.linspace(z[last[0]], z[last[0] + 1], 33)
        return True

    @property
    def predicts(self) -> bool:
        return hasattr(self.kernels, "prediction")

    def predict(self, z: Array) -> Array:
        """The y that the score z stands for, or z itself where no link was derived."""
        if not self.predicts:
            return z
        inside = z.clip(self.low, self.high) if self._bounded else z
        return self.kernels.prediction(inside, **self.parameters)

    def probability(self, z: Array) -> Array:
        """The prediction, with any two labels mapped to 0 and 1."""
        prediction = self.predict(z)  # which is a probability if the loss declares the labels
        return prediction if self.kernels.LABELS else self.to_unit(prediction)

    def to_unit(self, y: Array) -> Array:
        low, high = self.pair or (0, 1)
        return y if (low, high) == (0, 1) else (y - low) / (high - low)

    @property
    def pair(self) -> tuple[float, ...]:
        """The two values of y, if there are two."""
        labels = self.labels or self.kernels.LABELS
        return labels if len(labels) == 2 else ()

    @property
    def is_of_residual(self) -> bool:
        """Whether it depends on z − y alone."""
        if self._bounded or self.pair or self.kernels.LIMITS["y"][0] >= 0:
            return False
        z, y = np.array([-2.0, -0.25, 0.5, 3]), np.zeros(4)
        return np.allclose(self.evaluate("value", z, y), self.evaluate("value", z + 1, y + 1))


@functools.lru_cache(maxsize=64)
def _restored(text: str, assume: Any, let: tuple, parameters: tuple, labels: tuple) -> Loss:
    """Remembered, since a worker unpickles the loss for every chunk of every pass."""
    return Loss(load(text, dict(let), assume), dict(parameters), labels)


class Softmax:
    """A loss of K scores, of which only the differences matter.

    The coefficients are fitted in `basis`. K − 1 orthonormal contrasts leave no flat direction and
    keep the L2 penalty as it is; the L1 penalty needs the classes' own coefficients.
    """

    convex = smooth = predicts = True

    def __init__(self, kernels: Kernels, basis: Array) -> None:
        self.kernels, self.basis, self.width = kernels, basis, len(basis)
        self._kernel: Callable[[str], Any] = functools.cache(kernels.unchecked)

    def __reduce__(self) -> tuple:
        return Softmax, (self.kernels, self.basis)

    def coefficients(self, theta: Array) -> Array:
        return self.basis.T.dot(theta.reshape(self.width, -1))

    def at(self, outputs: str, theta: Array, block: Block) -> Any:
        z = block.scores(self.coefficients(theta)).T
        return self._kernel(outputs)(z, block.y.astype(np.intp, copy=False))

    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        outputs = "value_gradient_prediction" if with_hessian else "value_gradient"
        value, g, *p = self.at(outputs, theta, block)
        gradient = self.basis.dot(block.design.pull(block.weighted(g.T))).ravel()
        cost = block.weighted(value).sum()
        if not p:
            return cost, gradient
        return cost, gradient, self.gram(functools.partial(self._column, p[0]), block)

    def hessian(self, theta: Array, block: Block) -> tuple[Array]:
        return (self.sums(theta, True, block)[2],)

    def coupling(self, theta: Array, block: Block) -> tuple[Array]:
        """The Hessian in the intercepts alone."""
        p = self.at("value_gradient_prediction", theta, block)[2]
        columns = (block.weighted(self._column(p, k)).sum(axis=1) for k in range(self.width))
        return (np.array(list(columns)),)

    def _column(self, p: Array, k: int) -> Array:
        """Column k of each row's Hessian, from the predictions."""
        return self.basis.dot(self.kernels.hessian_product(p, self.basis[k]).T)

    def gram(self, column: Callable[[int], Array], block: Block) -> Array:
        """Σ Mᵢ ⊗ xᵢxᵢᵀ over the rows, where `column(k)` holds column k of each symmetric Mᵢ."""
        design = block.design.packed(getattr(block.design, "dtype", np.float64))
        gram = np.empty((self.width, design.stride) * 2)
        for k in range(self.width):
            for j, h in enumerate(block.weighted(column(k)[: k + 1])):
                gram[j, :, k] = gram[k, :, j] = design.gram(h)
        return gram.reshape(self.width * design.stride, -1)

    def diagonal(self, theta: Array, block: Block) -> tuple[Array]:
        h = block.weighted(self.at("gradient_diagonal", theta, block)[1].T)
        return (np.square(self.basis).dot(block.design.squares(h)).ravel(),)

    def intercept(self, level: Array) -> Array:
        return self.basis.dot(np.log(level))

    def predict(self, z: Array) -> Array:
        return self.kernels.prediction(z)


AnyLoss = Loss | Softmax


def class_labels(loss: Loss) -> tuple[float, float]:
    """The values of y for two classes, such that the sign of the score tells them apart."""
    kernels = loss.kernels
    least, greatest = kernels.LIMITS["y"]
    pairs = [kernels.LABELS] if kernels.LABELS else [(0.0, 1.0), (-1.0, 1.0)]
    for pair in pairs:
        if len(pair) == 2 and least <= pair[0] and pair[1] <= greatest:
            z, y = np.array([-0.5, 0.5, 0.5, -0.5]), np.repeat(pair, 2).astype(float)
            right, wrong = loss.evaluate("value", z, y).reshape(2, 2).T
            if (right < wrong * (1 - 1e-9 * np.sign(wrong))).all():
                return pair
    raise LossproofError(
        f"{kernels.FORMULA!r} is not a loss for two classes: it must favour z < 0 for the lower "
        "label and z > 0 for the higher. Declare them, as in assume=['y in {0, 1}'], or use "
        "Regressor."
    )
