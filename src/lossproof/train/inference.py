"""Standard errors, tests and intervals at an unpenalised optimum.

By default they are the textbook's, unless these data show that the textbook's would mislead.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from scipy import linalg, special

from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.recipe import Recipe
from lossproof.runtime import Array
from lossproof.train import columns
from lossproof.train.errors import InferenceError, Remedy
from lossproof.train.families import Likelihood, recognise, stated_log_density
from lossproof.train.firth import Firth
from lossproof.train.influence import Influence, products
from lossproof.train.losses import AnyLoss, Loss
from lossproof.train.problem import Penalty, Problem, in_each_score
from lossproof.train.rows import Block, Data, Rows, recentre, total
from lossproof.train.several import ScoresLoss
from lossproof.train.windows import windowed

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

ERRORS = ("observed", "expected", "robust")
STATISTICS = ("estimate", "std_error", "z", "p_value", "lower", "upper")
UPPER_95 = 0.975  # the quantile that ends a 95% interval
_OFF_OPTIMUM = 0.02  # standard errors, too few to change what a table says
_ROUNDING = 1e-12  # of the largest coefficient, which an exact fit allows in place of errors
_FLAT = 1e-6  # of the slope at the estimate: with less left, the cost has stopped falling
_LARGEST_COUNT = 2.0**53  # every float above it is whole
# A 95% interval covers 92.5% if it should be wider by this factor, and 98.5% if narrower by that.
_TOO_NARROW, _TOO_WIDE = 1.1, 0.8
_FAR_TOO_NARROW = 1.3  # and 87% by this
_AMPLE = 100  # degrees of freedom, at which a Hessian is precise without averaging
_SIGNIFICANT = 3  # standard deviations, which chance gives one coefficient in 370
_USE_ROBUST = Remedy("Use errors='robust'.", "Use --errors robust.")


class Fitted(NamedTuple):
    loss: AnyLoss
    coefficients: Array  # one row for each score, intercept first
    held: list[int]  # columns that were not estimated; the intercept is column 0
    firth: bool
    class_weights: Array | None
    # In place of `held`: places in θ that were not estimated, and those that the model lacks.
    places: tuple[tuple[int, ...], tuple[int, ...]] | None = None


class Errors(NamedTuple):
    kind: str
    size: Array
    freedom: Array | float = np.inf  # the degrees of Student's t

    @property
    def width(self) -> Array:
        """Of the 95% interval, which judges the errors whatever the level asked for."""
        return self.size * special.stdtrit(self.freedom, UPPER_95)


class Inference:
    def __init__(self, fitted: Fitted, rows: Data, weights: "Weights") -> None:
        loss, self.estimate = fitted.loss.against_first(fitted.coefficients)
        stride = self.estimate.shape[1]
        held = (fitted.held, [j for j in fitted.held if not j])
        places = fitted.places or (in_each_score(each, loss.width, stride) for each in held)
        self.pinned, self.unused = map(list, places)
        survey = columns.survey(rows.map(_weighted), 0 not in self.pinned)
        self.fitted, self.rows, self.loss, self.weights = fitted, survey.rows, loss, weights
        self.spare = weights.observations - (self.estimate.size - len(self.pinned))
        theta, uncentre = self.estimate.copy(), np.eye(stride)
        recentre(theta, survey.frame.centre)
        uncentre[0, 1:] = -survey.frame.centre
        self.theta = theta.ravel()
        to_coefficients = linalg.block_diag(*[uncentre] * loss.width)
        self.influence = Influence(
            self.rows,
            loss,
            self.theta,
            self.pinned,
            to_coefficients,
            weights.whole,
            fitted.class_weights,
        )
        self.likelihood = recognise(loss.scalar) if loss.scalar else None
        self.is_likelihood = loss.joint or self.likelihood is not None
        self.has_dispersion = self.likelihood is not None and self.likelihood.family.shape is None
        self.is_plain = fitted.class_weights is None and weights.whole
        self.is_model = self.is_likelihood and self.is_plain
        # The user's word for a likelihood. With no family to test it by, errors default to robust.
        recipe = loss.kernels.recipe
        is_stated = recipe.density or recipe.scores[1:] or recipe.labels[1:]
        self.density = loss if is_stated and isinstance(loss, Loss | ScoresLoss) else None
        # Without that word, a formula of several scores is taken as one only where it is asked.
        self.is_declared = recipe.density or (bool(is_stated) and _is_in_catalogue(recipe))

    def dispersion(self) -> float:
        """Pearson's estimate, for a family that has one, and for a row of the mean weight."""
        if not self.likelihood or not self.has_dispersion:
            return 1.0
        if self.spare <= 0:
            raise InferenceError("There are no more rows than coefficients, so no error is left.")
        squares = self.rows.sum(partial(_pearson, self.likelihood, self.theta))[0]
        return float(squares / self.weights.mean / self.spare)

    def log_likelihood(self, dispersion: float) -> float:
        if self.likelihood is None and self.density:
            return float(self.rows.sum(partial(_stated, self.density, self.theta))[0])
        if self.likelihood is None:
            return -Problem(self.rows, self.loss, Penalty()).at(self.theta).cost
        if self.likelihood.family.name == "normal":  # an unknown variance is the most likely
            dispersion *= self.spare / self.weights.observations
        f = partial(_log_density, self.likelihood, self.theta, dispersion)
        return float(self.rows.sum(f)[0])

    def table(self, asked: str | None, level: float, index: "pd.Index") -> "pd.DataFrame":
        import pandas as pd

        dispersion = self.dispersion()
        kind, error, freedom = self._errors(asked, dispersion)
        estimate = self.estimate.ravel().copy()
        estimate[self.pinned] = error[self.pinned] = np.nan
        z, margin = estimate / error, special.stdtrit(freedom, (1 + level) / 2) * error
        p_value = 2 * special.stdtr(freedom, -np.abs(z))
        values = [estimate, error, z, p_value, estimate - margin, estimate + margin]
        shown = np.delete(np.arange(len(z)), self.unused)
        table = pd.DataFrame(np.column_stack(values)[shown], index, list(STATISTICS))
        table.attrs = {"errors": kind, "level": level, "observations": self.weights.observations}
        if np.isfinite(freedom).any():
            table.attrs["degrees_of_freedom"] = np.broadcast_to(freedom, len(z))[shown].tolist()
        if self.is_plain and (self.is_likelihood or self.is_declared):
            table.attrs["log_likelihood"] = self.log_likelihood(dispersion)
        if self.is_model:
            table.attrs["dispersion"] = dispersion
        return table

    def _errors(self, asked: str | None, dispersion: float) -> Errors:
        if asked is None and self.is_declared and self.loss.width > 1 and self.is_plain:
            return self._observed_unless_contradicted()
        if asked == "robust" or (asked is None and not self.is_model):
            return self._robust(asked)
        is_known = self.is_likelihood or (self.density and self.loss.smooth and asked == "observed")
        if not is_known and self.density:
            raise InferenceError(
                f"There are no {asked} standard errors for this density.", _USE_ROBUST
            )
        if not is_known or self.fitted.class_weights is not None:
            cause = "With class weights the cost" if is_known else "This loss"
            raise InferenceError(
                f"{cause} is not a known likelihood, so {asked} standard errors would be invalid.",
                _USE_ROBUST,
            )
        fit, likelihood = self.influence, self.likelihood
        if asked == "expected" and likelihood:
            fit = fit.curved(partial(_information, likelihood, self.theta))
        root = _definite(fit.root())
        scale = dispersion * (likelihood.factor if likelihood else 1)
        scale *= self.weights.mean if self.has_dispersion else 1
        normal = Errors(asked or "observed", fit.unit_errors(root) * np.sqrt(scale))
        self._require_optimum(root, normal.size)
        if asked is None and self._variance_is_contradicted(root, dispersion):
            return self._robust(asked)
        student = normal._replace(freedom=self.spare) if self.has_dispersion else normal
        return student if (student.width > _TOO_NARROW * normal.width).any() else normal

    def _observed_unless_contradicted(self) -> Errors:
        """The sandwich must be wider by enough to matter, and by more than chance makes it."""
        robust = self._robust(None)
        observed = self._errors("observed", 1.0)
        chance = _SIGNIFICANT * self.influence.uncertainty(_definite(self.influence.root()))
        ratio = robust.size / observed.size
        return robust if ((ratio > _TOO_NARROW) & (1 - ratio**-2 > chance)).any() else observed

    def _robust(self, asked: str | None) -> Errors:
        """HC0 where it will do. Otherwise HC2 with Student's t, on an averaged Hessian."""
        loss, fit = self.loss, self.influence
        classifies = loss.joint or bool(loss.scalar and loss.scalar.pair)
        if not (classifies or loss.scalar or loss.smooth):
            raise InferenceError(
                "The loss has a corner and several scores, so there are no standard errors. "
                "Use a smooth loss, or a bootstrap."
            )
        if classifies and not loss.smooth:
            raise InferenceError(
                "The loss has a corner and y only two values, so there are no standard errors. "
                "Use a smooth loss, or a bootstrap."
            )
        if self.spare <= 0:
            raise InferenceError("Robust standard errors need more rows than coefficients.")
        root = fit.root() if loss.smooth else None
        if not loss.scalar or (self.is_likelihood and (asked or classifies)):
            errors = fit.errors(_definite(root))
            self._require_optimum(_definite(root), errors)
            return Errors("robust", errors)
        sandwich = None if root is None else fit.sandwich(root)
        plain = sandwich and Errors("robust", sandwich.plain)
        well_carried = sandwich and (np.delete(sandwich.freedom, self.pinned) > _AMPLE).all()
        if not (self.is_likelihood or well_carried):
            root, sandwich = _definite(windowed(fit))
        root, sandwich = _definite(root), _definite(sandwich)
        careful = Errors("robust", sandwich.corrected, sandwich.freedom)
        known = np.isfinite(sandwich.freedom)
        if not known.any():
            raise InferenceError(
                "Too few distinct rows lie near the fit to give standard errors, as when y "
                "has many ties or the rows are few. Use a smoother loss, or a bootstrap."
            )
        self._require_optimum(root, np.where(known, careful.size, np.inf))
        # Other programs give HC0 for a likelihood with sampling weights, so hold to it longer.
        limit = _FAR_TOO_NARROW if self.is_likelihood and not self.is_model else _TOO_NARROW
        if plain:
            ratio = (careful.width / plain.width)[known]
            if not ((ratio > limit) | (ratio < _TOO_WIDE)).any():
                careful = plain
        return careful._replace(size=np.where(known, careful.size, np.nan))

    def _variance_is_contradicted(self, root: Array, dispersion: float) -> bool:
        """Whether the sandwich differs from some error by enough to matter, and beyond chance.

        It is a weighted mean of the squared Pearson residuals, which the model says is 1.
        """
        likelihood = self.likelihood
        if not likelihood or likelihood.loss.pair:  # the mean of two labels fixes their variance
            return False
        f = partial(_residual_sums, likelihood, self.theta, dispersion, self.influence.spread(root))
        sums, (first, second) = self.rows.sum(f, np.float64)
        n, (mass, squares, seen) = self.weights.observations, sums.T
        ratio = seen / mass / (self.spare / n if self.has_dispersion else 1)
        shares = squares / mass**2 - self.has_dispersion / n
        significant = (ratio - 1) ** 2 > _SIGNIFICANT**2 * (n * second / first**2 - 1) * shares
        # A weighted rate or share may be the mean of that many trials, and so vary less than one.
        averaged = self.weights.given and not self.has_dispersion
        matters = (ratio > _TOO_NARROW**2) | ((ratio < _TOO_WIDE**2) & (not averaged))
        return bool((significant & matters).any())

    def _require_optimum(self, root: Array, errors: Array) -> None:
        """The cost must stop falling within a small share of an error, along Newton's step."""
        kind = Firth if self.fitted.firth else Problem
        problem = kind(self.rows, self.loss, Penalty(), self.pinned)
        gradient = problem.at(self.theta).gradient
        step = -root.T.dot(root.dot(gradient))
        slack = _OFF_OPTIMUM * errors + _ROUNDING * np.abs(self.estimate).max()
        excess = np.nanmax(np.abs(self.influence.to_coefficients.dot(step)) / slack, initial=0)
        if excess <= 1:
            return
        slope = problem.at(self.theta + step / excess).gradient.dot(step)
        if not slope >= _FLAT * gradient.dot(step):
            raise InferenceError(
                "The coefficients are not the optimum for these data.",
                Remedy("Pass the X, y, sample_weight and offset that the model was fitted to."),
            )


class Weights(NamedTuple):
    """The sample weights. If all are whole they repeat rows, and otherwise they only weigh them."""

    given: bool
    whole: bool
    observations: float
    mean: float  # of an observation

    @classmethod
    def of(cls, rows: Data) -> "Weights":
        given, broken, count, weight = total(rows.labels.each(_weight_sums))
        observations = float(count if broken else weight)
        return cls(bool(given), not broken, observations, weight / observations)


def _weighted(rows: Rows) -> Rows:
    """Without the rows of no weight, whose values may be anything. No chunk is left empty."""
    if rows.weight is None or rows.weight.all() or not rows.weight.any():
        return rows
    return rows.take(np.flatnonzero(rows.weight))


def _weight_sums(rows: Rows) -> tuple[float, float, float, float]:
    w = np.ones(len(rows.y)) if rows.weight is None else rows.weight
    broken = (w != w.round()) | (w > _LARGEST_COUNT)
    return (w > 1).sum(), broken.sum(), (w > 0).sum(), w.sum()


def _definite(found: T | None) -> T:
    if found is None:
        raise InferenceError(
            "The Hessian is not positive definite on these rows, so they do not determine "
            "the coefficients.",
            Remedy("Pass the data that the model was fitted to."),
        )
    return found


def _pearson(likelihood: Likelihood, theta: Array, block: Block) -> tuple[float]:
    return (block.weighted(_squared_residuals(likelihood, theta, block)).sum(),)


def _squared_residuals(likelihood: Likelihood, theta: Array, block: Block) -> Array:
    """(y − mean)² over the variance, less its dispersion. The slope holds y − mean accurately."""
    z, loss = block.scores(theta), likelihood.loss
    g = loss.slope(z, loss.targets(block.y))
    return np.where(g, g * g / (likelihood.information(z) * likelihood.factor), 0)


def _residual_sums(
    likelihood: Likelihood, theta: Array, dispersion: float, spread: Array, block: Block
) -> tuple[Array, Array]:
    """For each coefficient Σw, Σw² and Σwu, where w is a row's part of its variance; Σu and Σu²."""
    u = _squared_residuals(likelihood, theta, block) / dispersion
    copies = block.weights()
    information = _information(likelihood, theta, block)
    parts = (np.square(a) * information for a in products(block.design, spread))
    sums = [np.array([w, w * w, w * u]).dot(copies).T for w in parts]
    return np.concatenate(sums), np.array([u, u * u]).dot(copies)


def _log_density(
    likelihood: Likelihood, theta: Array, dispersion: float, block: Block
) -> tuple[float]:
    z, y = block.scores(theta), likelihood.loss.targets(block.y)
    return (block.weighted(likelihood.log_density(z, y, dispersion)).sum(),)


def _stated(loss: Loss | ScoresLoss, theta: Array, block: Block) -> tuple[float]:
    y = loss.scalar.targets(block.y) if loss.scalar else block.y
    return (block.weighted(stated_log_density(loss, *loss.at("value", theta, block), y)).sum(),)


def _is_in_catalogue(recipe: Recipe) -> bool:
    """Its losses of several scores or labels are likelihoods, with their constants."""
    return recipe.name in CATALOGUE and recipe.let == CATALOGUE[recipe.name].recipe("").let


def _information(likelihood: Likelihood, theta: Array, block: Block) -> Array:
    return likelihood.information(block.scores(theta))
