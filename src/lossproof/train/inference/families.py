"""The distribution of y, where a loss is proved to be its negative log-likelihood."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from lossproof.facts import Product
from lossproof.formula.recipe import Recipe
from lossproof.runtime import Array
from lossproof.train.bound import BoundLoss, label_columns
from lossproof.train.bound_scores import BoundScores


class Family(NamedTuple):
    """A distribution of y with mean m."""

    name: str
    log_density: Callable[..., Array]  # of y, m and `shape` or the dispersion
    shape: float | None = None  # or a known dispersion; None where one is estimated
    power: int = 0  # the variance is then dispersion · m^power


class Likelihood(NamedTuple):
    """loss(z, y) = −factor · log p(y | mean(z)) + a function of y alone."""

    loss: BoundLoss
    family: Family
    factor: float

    def log_density(self, z: Array, y: Array, dispersion: float) -> Array:
        loss, family = self.loss, self.family
        if family.name != "Bernoulli" or loss.facts.rising is None:
            return family.log_density(
                loss.to_unit(y), loss.probability(z), family.shape or dispersion
            )
        # The kernels are accurate in the tails, where the mean rounds to 0 or 1.
        anchor = np.full_like(z, np.clip(loss.boundary, loss.low, loss.high))
        rise = loss.value(z, y) - loss.value(anchor, y)
        return _bernoulli(loss.to_unit(y), loss.probability(anchor), 1) - rise / self.factor

    def information(self, z: Array) -> Array:
        """The mean of the loss's Hessian over y. It is linear in y, in every such family."""
        mean = self.loss.probability(z)
        if not self.loss.pair:
            return self.loss.curvature(z, mean)
        low, high = self.loss.at_both_labels("hessian", z)
        return np.where(mean < 1, (1 - mean) * low, 0) + np.where(mean > 0, mean * high, 0)


def recognise(loss: BoundLoss) -> Likelihood | None:
    """The likelihood's own `loss` predicts the mean, whatever prediction the user has given."""
    name = loss.facts.family
    if name is None or loss.has_further_labels or (loss.pair and name != "Bernoulli"):
        return None
    if loss.facts.predicts == "given":
        from lossproof.compiling import kernels_of

        kernels = kernels_of(loss.kernels.recipe._replace(prediction=None))
        loss = BoundLoss(kernels, loss.parameters, loss.labels)
    factor, shape = (value_of(each, loss) for each in (loss.facts.factor, loss.facts.shape))
    if not (loss.predicts and factor > 0 and shape > 0):
        return None
    families = {
        "Bernoulli": (_bernoulli, 1.0, 0),
        "Poisson": (_poisson, 1.0, 0),
        "negative binomial": (_negative_binomial, shape, 0),
        "normal": (_normal, None, 0),
        "gamma": (_gamma, None, 2),
        "inverse Gaussian": (_inverse_gaussian, None, 3),
    }
    family = Family(name, *families[name])
    if loss.kernels.recipe.density and family.shape is None:  # a density states its dispersion
        return Likelihood(loss, family._replace(shape=1 / factor), 1.0)
    return Likelihood(loss, family, factor)


def stated_log_density(loss: BoundLoss | BoundScores, losses: Array, y: Array) -> Array:
    """Minus the rows' `losses`. Of a density, with the factor that its loss leaves out."""
    if not loss.kernels.recipe.density:
        return -losses
    dropped = _log_dropped(loss.kernels.recipe, tuple(loss.parameters))
    return dropped(*label_columns(y), *loss.parameters.values()) - losses


@functools.lru_cache(maxsize=64)
def _log_dropped(recipe: Recipe, parameters: tuple[str, ...]) -> Callable[..., Array]:
    import sympy as sp

    from lossproof.calculus.density import expanded, log_dropped
    from lossproof.formula.parse import symbol
    from lossproof.formula.reading import follow

    formula = expanded(follow(recipe))
    inputs = [*formula.labels, *map(symbol, parameters)]
    return sp.lambdify(inputs, log_dropped(formula), "scipy", dummify=True)


def value_of(product: Product, loss: BoundLoss) -> float:
    bases = (loss.parameters[base] if isinstance(base, str) else base for base, _ in product)
    return float(np.prod(np.power(list(bases), [exponent for _, exponent in product])))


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
