"""Standard errors, tests and intervals at an unpenalised optimum. Weights count as frequencies."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import linalg, special

from lossproof.runtime import Array
from lossproof.train import columns
from lossproof.train.curvature import cholesky
from lossproof.train.errors import InferenceError
from lossproof.train.families import Likelihood, recognise
from lossproof.train.firth import Firth
from lossproof.train.losses import AnyLoss, Loss, Softmax
from lossproof.train.problem import Penalty, Problem
from lossproof.train.rows import Block, Data

if TYPE_CHECKING:
    import pandas as pd

ERRORS = ("observed", "expected", "robust")
_OFF_OPTIMUM = 0.02  # standard errors


class Fitted(NamedTuple):
    loss: AnyLoss
    coefficients: Array  # one row for each score, intercept first
    held: list[int]  # columns that were not estimated; the intercept is column 0
    firth: bool
    class_weights: Array | None


class Inference:
    def __init__(self, fitted: Fitted, rows: Data, weight: float) -> None:
        loss, self.estimate = fitted.loss, fitted.coefficients
        if isinstance(loss, Softmax):  # each class against the first
            loss = Softmax(loss.kernels, np.eye(len(self.estimate))[1:])
            self.estimate = self.estimate[1:] - self.estimate[0]
        survey = columns.survey(rows, 0 not in fitted.held)
        self.fitted, self.rows, self.loss, self.weight = fitted, survey.rows, loss, weight
        stride = self.estimate.shape[1]
        self.pinned = [k * stride + j for k in range(loss.width) for j in fitted.held]
        self.spare = weight - (self.estimate.size - len(self.pinned))  # degrees of freedom
        self.centre, theta = survey.frame.centre, self.estimate.copy()
        theta[:, 0] += theta[:, 1:].dot(self.centre)
        self.theta = theta.ravel()
        self.likelihood = recognise(loss) if isinstance(loss, Loss) else None
        self.is_likelihood = isinstance(loss, Softmax) or self.likelihood is not None

    def dispersion(self) -> float:
        """Pearson's estimate, for a family that has one."""
        if self.likelihood is None or self.likelihood.family.shape is not None:
            return 1.0
        if self.spare <= 0:
            raise InferenceError("There are no more rows than coefficients, so no error is left.")
        return self.rows.sum(partial(_pearson, self.likelihood, self.theta))[0] / self.spare

    def log_likelihood(self, dispersion: float) -> float:
        if self.likelihood is None:
            return -Problem(self.rows, self.loss, Penalty()).at(self.theta).cost
        if self.likelihood.family.name == "normal":  # at the variance that maximises it
            dispersion *= self.spare / self.weight
        f = partial(_log_density, self.likelihood, self.theta, dispersion)
        return float(self.rows.sum(f)[0])

    def table(self, errors: str | None, level: float, index: Any) -> "pd.DataFrame":
        import pandas as pd

        errors, dispersion = self._valid(errors), self.dispersion()
        error = self._standard_errors(errors, dispersion)
        estimate = self.estimate.ravel().copy()
        estimate[self.pinned] = error[self.pinned] = np.nan
        z, margin = estimate / error, special.ndtri((1 + level) / 2) * error
        p_value = 2 * special.ndtr(-np.abs(z))
        values = np.column_stack(
            [estimate, error, z, p_value, estimate - margin, estimate + margin]
        )
        if 0 in self.fitted.held:
            values = np.delete(values, np.s_[:: self.estimate.shape[1]], axis=0)
        table = pd.DataFrame(
            values, index, ["estimate", "std_error", "z", "p_value", "lower", "upper"]
        )
        table.attrs = {"errors": errors, "level": level, "observations": self.weight}
        if self.is_likelihood and self.fitted.class_weights is None:
            table.attrs["log_likelihood"] = self.log_likelihood(dispersion)
            table.attrs["dispersion"] = float(dispersion)
        return table

    def _valid(self, errors: str | None) -> str:
        if not self.loss.smooth:
            raise InferenceError(
                "The loss has a corner, so its Hessian gives no standard errors. Use a bootstrap."
            )
        modelled = self.is_likelihood and self.fitted.class_weights is None
        if errors not in (None, "robust") and not modelled:
            cause = "With class weights the cost" if self.is_likelihood else "This loss"
            raise InferenceError(
                f"{cause} is not a known likelihood, so {errors} standard errors would be "
                "invalid. Use errors='robust'."
            )
        if errors == "robust" or not modelled:
            if self.spare <= 0:
                raise InferenceError("Robust standard errors need more rows than coefficients.")
            return "robust"
        return errors or "observed"

    def _standard_errors(self, errors: str, dispersion: float) -> Array:
        kind = Firth if self.fitted.firth else Problem
        objective = kind(self.rows, self.loss, Penalty(), self.pinned)
        point = objective.at(self.theta, with_hessian=True)
        hessian, likelihood = point.hessian, self.likelihood
        if errors == "expected" and likelihood:
            f = partial(_information, likelihood, self.theta)
            hessian = objective.completed(self.rows.sum(f, np.float64)[0])
        assert hessian is not None
        factor = cholesky(hessian, least_pivot=1e-14)
        if factor is None:
            raise InferenceError(
                "The Hessian is not positive definite on these rows, so they do not determine "
                "the coefficients. Pass the data that the model was fitted to."
            )
        inverse = linalg.cho_solve((factor, True), np.eye(len(factor)), check_finite=False)
        inverse[self.pinned] = inverse[:, self.pinned] = 0
        if errors == "robust":
            f = partial(_score_products, self.loss, self.theta, self.fitted.class_weights)
            covariance = inverse.dot(self.rows.sum(f, np.float64)[0]).dot(inverse)
        else:
            covariance = inverse * dispersion * (likelihood.factor if likelihood else 1)
        slack = _OFF_OPTIMUM * np.sqrt(covariance.diagonal()) + 1e-12 * np.abs(self.theta).max()
        if not (np.abs(inverse.dot(point.gradient)) <= slack).all():
            raise InferenceError(
                "The coefficients are not the optimum for these data. Pass the X, y, "
                "sample_weight and offset that the model was fitted to."
            )
        variance, stride = covariance.diagonal().copy(), self.estimate.shape[1]
        uncentre = np.append(1, -self.centre)
        for k in range(0, len(variance), stride):
            variance[k] = uncentre.dot(covariance[k : k + stride, k : k + stride]).dot(uncentre)
        return np.sqrt(variance)


def _pearson(likelihood: Likelihood, theta: Array, block: Block) -> tuple[float]:
    mean, y = likelihood.loss.predict(block.scores(theta)), likelihood.loss.targets(block.y)
    return (block.weighted((y - mean) ** 2 / mean**likelihood.family.power).sum(),)


def _log_density(
    likelihood: Likelihood, theta: Array, dispersion: float, block: Block
) -> tuple[float]:
    z, y = block.scores(theta), likelihood.loss.targets(block.y)
    return (block.weighted(likelihood.log_density(z, y, dispersion)).sum(),)


def _information(likelihood: Likelihood, theta: Array, block: Block) -> tuple[Array]:
    return (block.design.gram(block.weighted(likelihood.information(block.scores(theta)))),)


def _score_products(
    loss: AnyLoss, theta: Array, class_weights: Array | None, block: Block
) -> tuple[Array]:
    """The sandwich's filling. A class weight scales a row's score; a sample weight repeats it."""
    scale = 1 if class_weights is None else class_weights[block.y]
    return (loss.gradient_products(theta, scale, block),)
