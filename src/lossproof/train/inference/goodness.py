"""How well a likelihood fits: its logarithm, its dispersion and its deviances."""

from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from scipy import special

from lossproof.formula.catalogue import CATALOGUE
from lossproof.runtime import Array
from lossproof.train.bound import bisected, label_columns
from lossproof.train.errors import InferenceError
from lossproof.train.inference.families import Likelihood, recognise, stated_log_density
from lossproof.train.inference.weights import Weights
from lossproof.train.losses import Loss, Softmax
from lossproof.train.rows import Block, Data
from lossproof.train.several import ScoresLoss
from lossproof.train.solvers import stages
from lossproof.train.solvers.descent import NotFinite, descend
from lossproof.train.solvers.problem import Penalty, Problem
from lossproof.train.sums import AnyLoss

_NULL_TOL, _NULL_STEPS = 1e-12, 100  # of the fit with an intercept alone


class Goodness:
    """Of the fit θ on centred rows, with `spare` degrees of freedom left."""

    def __init__(
        self, rows: Data, loss: AnyLoss, theta: Array, weights: Weights, spare: float
    ) -> None:
        self.rows, self.loss, self.theta = rows, loss, theta
        self.weights, self.spare = weights, spare
        self.likelihood = recognise(loss.scalar) if loss.scalar else None
        self.is_proved = self.likelihood is not None or isinstance(loss, Softmax)
        self.has_dispersion = self.likelihood is not None and self.likelihood.family.shape is None
        # With no family to test it by, only the user's word makes a formula a likelihood. Of
        # several scores or labels, asking for its logarithm or its observed errors is that word.
        recipe = loss.kernels.recipe
        is_several = bool(recipe.scores[1:] or recipe.labels[1:])
        is_named = recipe.name in CATALOGUE and dict(recipe.let) == CATALOGUE[recipe.name].let
        self.is_declared = recipe.density or (is_several and is_named)
        self.is_stated = recipe.density or is_several

    @cached_property
    def pearson(self) -> float:
        """The squared Pearson residuals over the degrees of freedom."""
        assert self.likelihood
        if self.spare <= 0:
            raise InferenceError("There are no more rows than coefficients, so no error is left.")
        return float(self.rows.sum(partial(_pearson, self.likelihood, self.theta))[0] / self.spare)

    @property
    def dispersion(self) -> float:
        """Pearson's estimate, for a family that has one, and for a row of the mean weight."""
        return self.pearson / self.weights.mean if self.has_dispersion else 1.0

    @cached_property
    def log_likelihood(self) -> float:
        if not (self.is_proved or self.is_stated):
            raise InferenceError("This loss is not a known likelihood.")
        if self.likelihood is None and isinstance(self.loss, Loss | ScoresLoss):
            return float(self.rows.sum(partial(_stated, self.loss, self.theta))[0])
        if self.likelihood is None:
            return -self._cost
        dispersion = self.dispersion
        if self.likelihood.family.name == "normal":  # an unknown variance is the most likely
            dispersion *= self.spare / self.weights.observations
        f = partial(_log_density, self.likelihood, self.theta, dispersion, self.weights.trials)
        return float(self.rows.sum(f)[0])

    def figures(self, estimated: int, has_intercept: bool) -> dict[str, float]:
        """What stands below a table of coefficients."""
        parameters = estimated + self.has_dispersion
        found = {
            "log_likelihood": self.log_likelihood,
            "parameters": parameters,
            "aic": 2 * (parameters - self.log_likelihood),
        }
        if (deviance := self._deviance()) is not None:
            found |= {"deviance": deviance, "residual_freedom": self.spare}
            if (gain := self._gain(has_intercept)) is not None:
                freedom = self.weights.observations - has_intercept * self.loss.width
                found |= {"null_deviance": deviance + gain, "null_freedom": freedom}
        if self.is_of_counts and self.spare > 0:
            found["pearson_dispersion"] = self.pearson
        return found

    @property
    def fingerprint(self) -> str:
        """Of the labels and weights, in any order: two fits can be compared only if it is one."""
        return " ".join(f"{x:.9g}" for x in np.ravel(self.rows.sum(_moments)))

    @property
    def is_of_counts(self) -> bool:
        """Whether the mean fixes a variance that the data are free to contradict."""
        name = self.likelihood.family.name if self.likelihood else None
        return self.weights.trials or name in ("Poisson", "negative binomial")

    @cached_property
    def _cost(self) -> float:
        return Problem(self.rows, self.loss, Penalty()).at(self.theta).cost

    @property
    def _factor(self) -> float:
        return self.likelihood.factor if self.likelihood else 1.0

    def _deviance(self) -> float | None:
        if self.loss.joint:
            return 2 * self._cost
        if self.likelihood:
            return float(self.rows.sum(partial(_deviance, self.likelihood, self.theta))[0])
        if self.loss.scalar and self.loss.convex:
            return float(self.rows.sum(partial(_searched, self.loss.scalar, self.theta))[0])
        return None

    def _gain(self, has_intercept: bool) -> float | None:
        """In deviance, over a fit with the offsets and any intercept alone."""
        pinned = [j for j in range(2 * self.loss.width) if j % 2 or not has_intercept]
        null = Problem(self.rows.bare, self.loss, Penalty(), pinned)
        theta = np.zeros(null.size)
        theta[::2] = self.theta.reshape(self.loss.width, -1)[:, 0]
        with suppress(NotFinite):
            result = descend(null, theta, [stages.exact(null, _NULL_TOL)], _NULL_STEPS)
            if result.converged:
                return 2 * (null.at(result.theta).cost - self._cost) / self._factor
        return None


def squared_residuals(likelihood: Likelihood, theta: Array, block: Block) -> Array:
    """(y − mean)² over the variance, less its dispersion. The slope holds y − mean accurately."""
    z, loss = block.scores(theta), likelihood.loss
    g = loss.slope(z, loss.targets(block.y))
    return np.where(g, g * g / (likelihood.information(z) * likelihood.factor), 0)


def _pearson(likelihood: Likelihood, theta: Array, block: Block) -> tuple[float]:
    return (block.weighted(squared_residuals(likelihood, theta, block)).sum(),)


def _log_density(
    likelihood: Likelihood, theta: Array, dispersion: float, trials: bool, block: Block
) -> tuple[float]:
    z, y = block.scores(theta), likelihood.loss.targets(block.y)
    found = block.weighted(likelihood.log_density(z, y, dispersion)).sum()
    if trials:  # the number of ways to get that many successes
        n = block.weights()
        found -= (np.log1p(n) + special.betaln(n * y + 1, n * (1 - y) + 1)).sum()
    return (found,)


def _stated(loss: Loss | ScoresLoss, theta: Array, block: Block) -> tuple[float]:
    y = loss.targets(block.y).astype(np.float64, copy=False)
    (losses,) = loss.at("value", theta, block)
    return (block.weighted(stated_log_density(loss, losses, y)).sum(),)


def _deviance(likelihood: Likelihood, theta: Array, block: Block) -> tuple[float]:
    z, y, family = block.scores(theta), likelihood.loss.targets(block.y), likelihood.family
    mean = likelihood.loss.to_unit(y)
    if family.name == "normal":  # the densities' constants would swamp small residuals
        squares = np.square(mean - likelihood.loss.probability(z)) / (family.shape or 1)
        return (block.weighted(squares).sum(),)
    best = family.log_density(mean, mean, family.shape or 1)
    return (2 * block.weighted(best - likelihood.log_density(z, y, 1)).sum(),)


def _searched(loss: Loss, theta: Array, block: Block) -> tuple[float]:
    """The deviance of a convex loss. Each row's best score is found by bisection over floats."""
    z, y = loss.along(theta, block)
    ends = np.full(len(z), loss.low), np.full(len(z), loss.high)
    low, high = bisected(lambda middle: loss.slope(middle, y) < 0, *ends)
    least = np.fmin(loss.value(low, y), loss.value(high, y))
    return (2 * block.weighted(loss.value(z, y) - least).sum(),)


def _moments(block: Block) -> tuple[Array]:
    y, weights = label_columns(block.y)[0].astype(float), block.weights()
    return (np.array([weights.sum(), weights.dot(np.abs(y)), weights.dot(y * y)]),)
