"""The losses whose labels alone say where a fit should start, and which way scores can run off."""

import functools

import numpy as np

from lossproof.loading import load
from lossproof.runtime import Array, Kernels
from lossproof.train.bound import BoundLoss, label_columns
from lossproof.train.over_classes import ClassLoss, Column
from lossproof.train.rows import IDLE, Block
from lossproof.train.sums import AnyLoss

# Among these a fit's start is sought. Where rounding makes their costs equal, the first wins.
_NEAR = np.array(sorted(np.linspace(-16, 16, 257), key=abs))  # an eighth apart
_FAR = np.geomspace(16, 1e18, 57)[1:]  # each about twice the last
_SCORES = np.concatenate([_NEAR, np.outer(_FAR, [-1, 1]).ravel()])
_TILT = 1e-12  # of |z|, added to their costs so that a flat stretch is best where it begins


class Loss(BoundLoss, AnyLoss):
    """A loss of one score."""

    basis, width, spans, sweeps = np.ones((1, 1)), 1, (True,), True

    def __init__(
        self, kernels: Kernels, parameters: dict[str, float], labels: tuple[float, ...] = ()
    ) -> None:
        super().__init__(kernels, parameters, labels)
        low, high = self.low, self.high
        inward = min(max(1, min(abs(low), abs(high))), high / 2 - low / 2)
        self.idle = IDLE if low < IDLE < high else low + inward if low >= IDLE else high - inward
        self._near, self._grid = (
            np.append(z[(low < z) & (z < high)], self.idle) for z in (_NEAR, _SCORES)
        )

    def __reduce__(self) -> tuple:
        return _remade, (self.kernels, tuple(self.parameters.items()), self.labels)

    @property
    def scalar(self) -> "Loss":
        return self

    def at(self, outputs: str, theta: Array, block: Block) -> tuple[Array, ...]:
        return self.evaluate(outputs, *self.along(theta, block))

    def along(self, theta: Array, block: Block) -> tuple[Array, Array]:
        """The scores and the labels, as the kernels take them."""
        return block.scores(theta, self.idle), self.targets(block.y)

    def derivatives(self, theta: Array, block: Block) -> tuple[Array, Array]:
        g, h = self.at("gradient_hessian", theta, block)
        return g, h

    def sums(self, theta: Array, with_hessian: bool, block: Block) -> tuple:
        if found := self.swept(theta, with_hessian, block):
            return found
        outputs = "value_gradient_hessian" if with_hessian else "value_gradient"
        value, g, *h = self.at(outputs, theta, block)
        cost = block.weighted(value).sum()
        gradient = block.design.pull(block.weighted(g))
        return (cost, gradient, block.design.gram(block.weighted(h[0]))) if h else (cost, gradient)

    def hessian(self, theta: Array, block: Block) -> tuple[Array]:
        return (block.design.gram(block.weighted(self.derivatives(theta, block)[1])),)

    def margins(self, block: Block) -> Array:
        """S, such that row i's loss never rises along a move Δz with all Σₖ S[c, k, i] Δzₖ ≥ 0.

        A score that cannot escape must neither rise nor fall.
        """
        escapes = self.escapes(label_columns(self.targets(block.y))[0])
        return np.array([np.where(escapes, escapes, 1), np.where(escapes, 0, -1)])[:, None] * 1.0

    def intercept(self, level: Array) -> Array:
        """A good constant score, given each class's weight or a typical y."""
        if self.labels:
            return self._grid[level.dot(self._label_costs).argmin()]
        if self.kernels.LABELS:  # y may be nothing else, so take the mix of two with this mean
            low, high = min(self.kernels.LABELS), max(self.kernels.LABELS)
            return self._grid[np.dot([high - level, level - low], self._label_costs).argmin()]
        is_log = self.facts.link == "log" and level > 0
        if (is_log or self.facts.link == "identity") and self.facts.predicts == "mean":
            own = np.log(level) if is_log else level
            if self.low < own < self.high:
                return own
        for grid in (self._near, self._grid):  # far scores overflow, which is slow
            z = np.append(grid, level if self.low < level < self.high else self.idle)
            best = np.fmin(self.value(z, np.full(len(z), level)), np.inf).argmin()
            if best == len(grid) or abs(z[best]) < _NEAR[-1]:
                break
        return z[best]

    @functools.cached_property
    def _label_costs(self) -> Array:
        z, labels = self._grid, self.kernels.LABELS
        ends = self.labels or (min(labels), max(labels))
        costs = np.array([self.value(z, np.full_like(z, y)) for y in ends])
        return np.nan_to_num(costs + _TILT * np.abs(z), nan=np.inf)


@functools.lru_cache(maxsize=64)  # a Dask worker unpickles the loss for every chunk of every pass
def _remade(kernels: Kernels, parameters: tuple, labels: tuple) -> Loss:
    """Stored pickles name this function."""
    return Loss(kernels, dict(parameters), labels)


def _restored(text: str, assume: tuple, let: tuple, parameters: tuple, labels: tuple) -> Loss:
    """Opens a pickle of release 0.1.0."""
    return _remade(load(text, dict(let), assume), parameters, labels)


class Softmax(ClassLoss):
    """Cross-entropy over classes. Stored pickles name this class."""

    def local(self, theta: Array, block: Block, with_hessian: bool) -> tuple[Array, Array, Column]:
        """Its Hessian's product keeps its digits where one class is all but sure."""
        value, g, *p = self.at("value_gradient" + "_prediction" * with_hessian, theta, block)
        product = self.kernels.module.hessian_product
        return value, g.T, lambda k: self.basis.dot(product(p[0], self.basis[k]).T)

    def margins(self, block: Block) -> Array:
        """The row's own class must keep up with each class."""
        return self.basis[:, block.y.astype(np.intp)] - self.basis.T[:, :, None]

    def intercept(self, level: Array) -> Array:
        return self.basis.dot(np.log(level))


KnownLoss = Loss | Softmax
