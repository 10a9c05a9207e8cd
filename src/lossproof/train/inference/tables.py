"""Standard errors, tests and intervals at an unpenalised optimum.

By default they are the textbook's, unless these data show that the textbook's would mislead.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from scipy import linalg, special

from lossproof.runtime import Array
from lossproof.train.designs import Indices
from lossproof.train.errors import InferenceError, Remedy
from lossproof.train.inference.clusters import moves
from lossproof.train.inference.families import Likelihood
from lossproof.train.inference.goodness import Goodness, squared_residuals
from lossproof.train.inference.influence import Influence, products
from lossproof.train.inference.weights import Weights, counted
from lossproof.train.inference.windows import windowed
from lossproof.train.rows import Block, Data, recentre
from lossproof.train.solvers import columns, whitening
from lossproof.train.solvers.firth import Firth
from lossproof.train.solvers.problem import Penalty, Problem
from lossproof.train.sums import AnyLoss

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

ERRORS = ("observed", "expected", "robust")
STATISTICS = ("estimate", "std_error", "z", "p_value", "lower", "upper")
UPPER_95 = 0.975  # the quantile that ends a 95% interval
_OFF_OPTIMUM = 0.02  # standard errors, too few to change what a table says
_ROUNDING = 1e-12  # of the largest coefficient, which an exact fit allows in place of errors
_FLAT = 1e-6  # of the slope at the estimate: with less left, the cost has stopped falling
# A 95% interval covers 92.5% if it should be wider by this factor, and 98.5% if narrower by that.
_TOO_NARROW, _TOO_WIDE = 1.1, 0.8
_FAR_TOO_NARROW = 1.3  # and 87% by this
_AMPLE = 100  # degrees of freedom, at which a Hessian is precise without averaging
_SIGNIFICANT = 3  # standard deviations, which chance gives one coefficient in 370
_USE_ROBUST = Remedy("Use errors='robust'.", "Use --errors robust.")


class Fitted(NamedTuple):
    loss: AnyLoss
    coefficients: Array  # one row for each score, intercept first
    unused: tuple[int, ...]  # places in θ that the model does not have
    pinned: tuple[int, ...]  # and all that were not estimated
    firth: bool
    class_weights: Array | None


class Errors(NamedTuple):
    kind: str
    size: Array
    products: Callable[[], Array]  # the covariance, but for a factor on each coefficient
    freedom: Array | float = np.inf  # the degrees of Student's t

    @property
    def width(self) -> Array:
        """Of the 95% interval, which judges the errors whatever the level asked for."""
        return self.size * special.stdtrit(self.freedom, UPPER_95)


class Inference:
    def __init__(self, fitted: Fitted, rows: Data, weights: Weights) -> None:
        loss, self.estimate = fitted.loss.against_first(fitted.coefficients)
        stride, size = self.estimate.shape[1], self.estimate.size
        self.pinned = [j for j in fitted.pinned if j < size]  # the classes' are all alike
        self.shown = np.setdiff1d(np.arange(size), fitted.unused)
        is_centred = 0 not in self.pinned or loss.shift is not None
        self.survey = survey = columns.survey(rows.map(counted), is_centred)
        self.fitted, self.rows, self.loss, self.weights = fitted, survey.rows, loss, weights
        self.spare = weights.observations - (self.estimate.size - len(self.pinned))
        theta, uncentre = self.estimate.copy(), np.eye(stride)
        recentre(theta, survey.frame.centre)
        loss.anchor(theta)
        uncentre[0, 1:] = -survey.frame.centre
        self.theta = theta.ravel()
        to_coefficients = linalg.block_diag(*[uncentre] * loss.width)
        if loss.shift is not None:  # as `anchor` does
            to_coefficients[stride::stride] -= np.outer(loss.shift[1:], to_coefficients[0])
        self.influence = Influence(
            self.rows,
            loss,
            self.theta,
            self.pinned,
            to_coefficients,
            weights.whole and not weights.trials,
            fitted.class_weights,
        )
        self.goodness = fit = Goodness(self.rows, loss, self.theta, weights, self.spare)
        self.likelihood, self.is_likelihood = fit.likelihood, fit.is_proved
        self.has_dispersion = fit.has_dispersion
        self.is_plain = fitted.class_weights is None and weights.whole
        self.is_model = self.is_likelihood and self.is_plain

    def table(
        self, asked: str | None, clusters: Indices | None, level: float, index: "pd.Index"
    ) -> "pd.DataFrame":
        import pandas as pd

        kind, error, _, freedom = self._chosen(asked, clusters)
        estimate = self.estimate.ravel().copy()
        estimate[self.pinned] = error[self.pinned] = np.nan
        z, margin = estimate / error, special.stdtrit(freedom, (1 + level) / 2) * error
        p_value = 2 * special.stdtr(freedom, -np.abs(z))
        values = [estimate, error, z, p_value, estimate - margin, estimate + margin]
        shown = self.shown
        table = pd.DataFrame(np.column_stack(values)[shown], index, list(STATISTICS))
        table.attrs = {"errors": kind, "level": level, "observations": self.weights.observations}
        if np.isfinite(freedom).any():
            table.attrs["degrees_of_freedom"] = np.broadcast_to(freedom, len(z))[shown].tolist()
        if clusters is not None:
            table.attrs["clusters"] = int(clusters.max() + 1)
        if self.is_plain and (self.is_likelihood or self.goodness.is_declared):
            estimated = len(z) - len(self.pinned)
            table.attrs |= self.goodness.figures(estimated, 0 not in self.pinned)
            table.attrs["labels"] = self.goodness.fingerprint
        if self.is_model:
            table.attrs["dispersion"] = self.goodness.dispersion
            if self._is_overdispersed():
                table.attrs["overdispersed"] = True
        return table

    def covariance(
        self, asked: str | None, clusters: Indices | None, index: "pd.Index"
    ) -> "pd.DataFrame":
        """With the very errors of `table` on its diagonal."""
        import pandas as pd

        kind, error, products, freedom = self._chosen(asked, clusters)
        error[self.pinned], matrix = np.nan, products()
        factors = error / np.sqrt(matrix.diagonal())
        shown = self.shown
        table = pd.DataFrame((matrix * factors * factors[:, None])[shown][:, shown], index, index)
        table.attrs = {"errors": kind, "degrees_of_freedom": float(np.nanmin(freedom))}
        return table

    def _chosen(self, asked: str | None, clusters: Indices | None) -> Errors:
        if clusters is None:
            return self._errors(asked, self.goodness.dispersion)
        if not self.loss.smooth:
            raise InferenceError("The loss has a corner, so it has no clustered errors.")
        root = _definite(self.influence.root())
        moved = moves(self.influence, root, clusters)
        normal = Errors("clustered", whitening.lengths(moved), lambda: moved.T.dot(moved))
        self._require_optimum(root, normal.size)
        return _student_if_wider(normal, len(moved) - 1)

    def _is_overdispersed(self) -> bool:
        """Whether counts vary so much more than their means allow that intervals would mislead."""
        if not (self.goodness.is_of_counts and self.spare > 0):
            return False
        pearson = self.goodness.pearson
        is_rare = special.chdtrc(self.spare, pearson * self.spare) < special.ndtr(-_SIGNIFICANT)
        return bool(is_rare and pearson > _FAR_TOO_NARROW**2)

    def _errors(self, asked: str | None, dispersion: float) -> Errors:
        if asked is None and self.goodness.is_declared and self.loss.width > 1 and self.is_plain:
            return self._observed_unless_contradicted()
        if asked == "robust" or (asked is None and not self.is_model):
            return self._robust(asked)
        is_stated = self.goodness.is_stated
        is_known = self.is_likelihood or (is_stated and self.loss.smooth and asked == "observed")
        if not is_known and is_stated:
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
        size = fit.unit_errors(root) * np.sqrt(scale)
        normal = Errors(asked or "observed", size, partial(fit.unit_covariance, root))
        self._require_optimum(root, normal.size)
        if asked is None and self._variance_is_contradicted(root, dispersion):
            return self._robust(asked)
        return _student_if_wider(normal, self.spare) if self.has_dispersion else normal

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
            return Errors("robust", errors, partial(fit.covariance, _definite(root)))
        sandwich = None if root is None else fit.sandwich(root)
        plain = sandwich and Errors(
            "robust", sandwich.plain, partial(fit.covariance, _definite(root))
        )
        well_carried = sandwich and (np.delete(sandwich.freedom, self.pinned) > _AMPLE).all()
        if not (self.is_likelihood or well_carried):
            root, sandwich = _definite(windowed(fit, self.survey.glimpsed()))
        root, sandwich = _definite(root), _definite(sandwich)
        careful = Errors(
            "robust", sandwich.corrected, partial(fit.covariance, root), sandwich.freedom
        )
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
        if self.weights.trials:
            return self._is_overdispersed()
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


def _student_if_wider(normal: Errors, freedom: float) -> Errors:
    student = normal._replace(freedom=freedom)
    return student if (student.width > _TOO_NARROW * normal.width).any() else normal


def _definite(found: T | None) -> T:
    if found is None:
        raise InferenceError(
            "The Hessian is not positive definite on these rows, so they do not determine "
            "the coefficients.",
            Remedy("Pass the data that the model was fitted to."),
        )
    return found


def _residual_sums(
    likelihood: Likelihood, theta: Array, dispersion: float, spread: Array, block: Block
) -> tuple[Array, Array]:
    """For each coefficient Σw, Σw² and Σwu, where w is a row's part of its variance; Σu and Σu²."""
    u = squared_residuals(likelihood, theta, block) / dispersion
    copies = block.weights()
    information = _information(likelihood, theta, block)
    parts = (np.square(a) * information for a in products(block.design, spread))
    sums = [np.array([w, w * w, w * u]).dot(copies).T for w in parts]
    return np.concatenate(sums), np.array([u, u * u]).dot(copies)


def _information(likelihood: Likelihood, theta: Array, block: Block) -> Array:
    return likelihood.information(block.scores(theta))
