"""Whether a loss is a negative log-likelihood, judged by its values and not by its name."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from lossproof.runtime import Array
from lossproof.train.bound import BoundLoss


class Family(NamedTuple):
    """A distribution of y with mean m."""

    name: str
    log_density: Callable[..., Array]  # of y, m and `shape` or the dispersion
    support: tuple[float, float]
    shape: float | None = None  # None where a dispersion is estimated instead
    power: int = 0  # the variance is then dispersion · m^power


class Likelihood(NamedTuple):
    """loss(z, y) = −factor · log p(y | mean(z)) + a function of y alone."""

    loss: BoundLoss
    family: Family
    factor: float

    def log_density(self, z: Array, y: Array, dispersion: float) -> Array:
        family = self.family
        if family.shape is None:
            return family.log_density(self.loss.to_unit(y), self.loss.probability(z), dispersion)
        # The kernels are accurate in the tails, where the mean rounds to 0 or 1.
        anchor = np.full_like(z, _scores(self.loss)[0])
        rise = self.loss.evaluate("value", z, y) - self.loss.evaluate("value", anchor, y)
        at_anchor = family.log_density(
            self.loss.to_unit(y), self.loss.probability(anchor), family.shape
        )
        return at_anchor - rise / self.factor

    def information(self, z: Array) -> Array:
        """The mean of the loss's Hessian over y. It is linear in y, in every such family."""
        labels, mean = self.loss.pair, self.loss.probability(z)
        if not labels:
            return self.loss.evaluate("hessian", z, mean)
        low, high = (self.loss.evaluate("hessian", z, np.full_like(z, y)) for y in labels)
        return np.where(mean < 1, (1 - mean) * low, 0) + np.where(mean > 0, mean * high, 0)


def recognise(loss: BoundLoss) -> Likelihood | None:
    if not loss.predicts:
        return None
    labels, scores = loss.pair, _scores(loss)
    values = np.array(labels or loss.kernels.LABELS or (0, 0.25, 0.75, 1, 2, 3, 7, 30, -2.5), float)
    least, greatest = loss.kernels.label_limits
    values = values[(least <= values) & (values <= greatest)]
    for family in _families(loss):
        unit = loss.to_unit(values)
        inside = values[(family.support[0] <= unit) & (unit <= family.support[1])]
        if len(inside) < 2 or (labels and family.name != "Bernoulli"):
            continue
        z, y = (grid.ravel() for grid in np.meshgrid(scores, inside, indexing="ij"))
        mean = loss.probability(z)
        costs = (
            loss.evaluate("value", z, y),
            -family.log_density(loss.to_unit(y), mean, family.shape or 1),
        )
        ours, theirs = (np.diff(cost.reshape(len(scores), -1), axis=0).ravel() for cost in costs)
        factor = ours.dot(theirs) / theirs.dot(theirs)
        if factor > 0 and np.allclose(ours, factor * theirs, 1e-8, 1e-10 * np.abs(ours).max()):
            return Likelihood(loss, family, factor)
    return None


def _scores(loss: BoundLoss) -> Array:
    """A few moderate scores in the loss's domain."""
    shares = np.array([0.5, 0.03, 0.3, 0.61, 0.77, 0.97])
    low = max(loss.low, min(-2.0, loss.high - 4))
    return low + shares * (min(loss.high, low + 4) - low)


def _families(loss: BoundLoss) -> Iterator[Family]:
    positive, counts = (math.ulp(0), math.inf), (0, math.inf)
    yield Family("Bernoulli", _bernoulli, (0, 1), shape=1)
    yield Family("Poisson", _poisson, counts, shape=1)
    yield Family("normal", _normal, (-math.inf, math.inf))
    yield Family("gamma", _gamma, positive, power=2)
    yield Family("inverse Gaussian", _inverse_gaussian, positive, power=3)
    given = [value for value in loss.parameters.values() if value > 0]
    for r in (*given, *(1 / value for value in given), 1.0):
        yield Family("negative binomial", _negative_binomial, counts, shape=r)


def _bernoulli(y: Array, m: Array, _: float) -> Array:
    return special.xlogy(y, m) + special.xlog1py(1 - y, -m)


def _poisson(y: Array, m: Array, _: float) -> Array:
    return special.xlogy(y, m) - m - special.gammaln(y + 1)


def _normal(y: Array, m: Array, dispersion: float) -> Array:
    return -((y - m) ** 2 / dispersion + np.log(2 * np.pi * dispersion)) / 2


def _gamma(y: Array, m: Array, dispersion: float) -> Array:
    ratio = y / (m * dispersion)
    return np.log(ratio) / dispersion - ratio - np.log(y) - special.gammaln(1 / dispersion)


def _inverse_gaussian(y: Array, m: Array, dispersion: float) -> Array:
    return -((y / m - 1) ** 2 / (y * dispersion) + np.log(2 * np.pi * dispersion * y**3)) / 2


def _negative_binomial(y: Array, m: Array, r: float) -> Array:
    ways = special.gammaln(y + r) - special.gammaln(r) - special.gammaln(y + 1)
    return ways + special.xlogy(y, m / (m + r)) - r * np.log1p(m / r)
