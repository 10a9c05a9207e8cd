"""The estimator that a loss and a dataset call for."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lossproof.errors import LossproofError
from lossproof.formula.catalogue import CATALOGUE
from lossproof.tables.assignment import Arrays, ColumnRoles
from lossproof.tables.design import Design
from lossproof.tables.model import LossSpec
from lossproof.tables.ordered import ordered_logit
from lossproof.train.base import LEAST_C
from lossproof.train.choosing import choose, multinomial
from lossproof.train.errors import RunawayError, SeparationError
from lossproof.train.estimators import Classifier, Regressor
from lossproof.train.losses import Loss
from lossproof.train.training import Progress

_BINOMIAL = ("logistic", "probit", "cloglog")  # losses that hold for a share as they are written


@dataclass(frozen=True)
class Training:
    C: float = math.inf
    l1_ratio: float = 0.0
    balanced: bool = False
    firth: bool = False
    errors: str | None = None
    covariance: bool = False  # whether to keep it in the model

    @property
    def is_penalised(self) -> bool:
        return math.isfinite(self.C)


@dataclass(frozen=True)
class Fitted:
    estimator: Classifier | Regressor
    rows: Arrays  # as it took them

    def summary(self, errors: str | None) -> pd.DataFrame:
        return self.estimator.summary(*self.rows[:4], errors=errors, clusters=self.rows.cluster)

    def covariance(self, errors: str | None) -> pd.DataFrame:
        return self.estimator.covariance(*self.rows[:4], errors=errors, clusters=self.rows.cluster)


class Fitter:
    """With no `loss`, the logistic loss for classes and squared error for numbers."""

    def __init__(self, roles: ColumnRoles, loss: LossSpec | None, training: Training) -> None:
        self.roles, self.training, classes = roles, training, len(roles.classes)
        if not loss and roles.target.is_ordered and classes > 2:
            loss = ordered_logit(classes)
        self.loss, self.is_logistic = _settled(loss, classes)
        if roles.design.offsets and (self.loss.joint or (classes > 2 and not self.loss.scores[1:])):
            raise LossproofError("--offset needs one score, so two classes at most.")
        if roles.target.features[1:] and self.loss.kernels.TAKES_CLASS_NUMBERS:
            raise LossproofError("This loss takes one column of classes, and not one for each.")
        if training.C <= LEAST_C:
            raise LossproofError(f"--C must be above {LEAST_C:g}.")
        if training.firth and (training.is_penalised or classes != 2 or not self.is_logistic):
            raise LossproofError("--firth needs the logistic loss, two classes and no --C.")
        if training.balanced and (not classes or roles.target.features[1:]):
            raise LossproofError("--balanced is for a target of classes.")
        is_plain = not (
            roles.weights or training.is_penalised or training.balanced or training.firth
        )
        self.is_grouped = bool(roles.target.trials) and is_plain and self.loss.formula in _BINOMIAL

    def fit(self, design: Design, rows: Arrays, progress: Progress) -> Fitted:
        if self.roles.target.trials:
            rows = rows.as_shares() if self.is_grouped else rows.by_trial()
        if not design.terms:  # an estimator needs a column, and gives one of zeros no weight
            first = rows.y[:, 0] if rows.y.ndim > 1 else rows.y
            rows = rows._replace(X=np.zeros_like(first, dtype=float)[:, None])
        estimator = self._estimator(design)
        try:
            return Fitted(estimator.fit(*rows[:4], progress=progress), rows)
        except SeparationError as error:
            raise self._in_options(error, design.names) from None

    def _estimator(self, design: Design) -> Classifier | Regressor:
        loss, training, scores = self.loss, self.training, self.loss.scores
        model: Classifier | Regressor = Regressor()
        if self.is_grouped:
            loss = replace(loss, assume=(*loss.assume, "y in [0, 1]"))
        elif self.roles.classes:
            class_weight = "balanced" if training.balanced else None
            model = Classifier(class_weight=class_weight, firth=training.firth)
        places = (np.flatnonzero(used[1:]).tolist() for used in design.used(len(scores)))
        return model.set_params(
            loss=loss.formula,
            loss_params=loss.parameters,
            **loss.arguments,
            C=training.C,
            l1_ratio=training.l1_ratio,
            fit_intercept=design.intercept,
            columns=dict(zip(scores, places, strict=True)) if scores[1:] else None,
        )

    def _in_options(self, error: SeparationError, terms: list[str]) -> LossproofError:
        if error.indices and terms:
            firth = ", use --firth" if self.is_logistic and len(self.roles.classes) == 2 else ""
            return LossproofError(
                f"{error.named(terms).cause} Add a penalty such as --C 1{firth}, or leave those "
                "columns out of --model, or with --ignore."
            )
        if isinstance(error, RunawayError):
            return LossproofError(f"{error.cause} Fit that model with another --loss.")
        return error


def _settled(loss: LossSpec | None, classes: int) -> tuple[LossSpec, bool]:
    """The loss with all that the trainer assumes of it, and whether it is the logistic one."""
    loss = loss or LossSpec("logistic" if classes else "squared")
    if loss.parameters.keys() != set(loss.parameter_names):
        wanted = " ".join(f"--set {name}=NUMBER" for name in loss.parameter_names)
        raise LossproofError(f"This loss takes {wanted or 'no --set'}.")
    if loss.scores[1:] and classes not in (0, values := len(loss.domain.values)):
        raise LossproofError(f"The target has {classes} classes, and this loss {values}.")
    chosen = choose(
        loss.formula, parameters=loss.parameters, classify=classes > 0, **loss.arguments
    )
    if not isinstance(chosen, Loss):
        return loss, False
    softmax = multinomial(chosen, classes) if classes else None
    if softmax and classes > 2:
        return LossSpec(softmax.kernels.NAME), True
    if loss.joint:
        loss = LossSpec(chosen.kernels.NAME)
    if loss.formula not in CATALOGUE:
        loss = replace(loss, assume=tuple(chosen.kernels.ASSUME))
    return replace(loss, labels=tuple(map(float, chosen.labels))), bool(softmax)
