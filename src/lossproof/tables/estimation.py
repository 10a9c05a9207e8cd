"""The trainer on a dataset: the model, its coefficient table and its metrics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from lossproof.errors import LossproofError
from lossproof.formula.catalogue import CATALOGUE, SOFTMAX
from lossproof.runtime import Array
from lossproof.tables.dataset import Dataset
from lossproof.tables.metrics import measure
from lossproof.tables.model import LossSpec, TableModel
from lossproof.tables.spelling import listed
from lossproof.tables.table import Note
from lossproof.train.choosing import choose, multinomial
from lossproof.train.errors import InferenceError, SeparationError
from lossproof.train.estimators import Classifier, Regressor

STATISTICS = ("estimate", "std_error", "z", "p_value", "lower", "upper")

# The trainer's messages name its Python arguments.
_OPTIONS = {
    "firth=True": "--firth",
    "and C=np.inf": "and no --C",
    "errors='robust'": "--errors robust",
    "a smaller C": "a penalty, such as --C 1, or a smaller one",
}


@dataclass(frozen=True)
class Training:
    C: float = math.inf
    l1_ratio: float = 0.0
    balanced: bool = False
    firth: bool = False
    errors: str | None = None

    @property
    def is_penalised(self) -> bool:
        return math.isfinite(self.C)


@dataclass(frozen=True)
class Fit:
    model: TableModel
    data: Dataset
    training: Training
    scored_classes: tuple[str, ...]  # with more than two classes, the one of each row below
    table: dict[str, Array]  # each of STATISTICS: a row for each score; NaN where there is none
    facts: dict[str, Any]  # of the whole fit
    ratio: str | None  # what exp(estimate) is, if it is anything
    metrics: dict[str, dict[str, Any]]  # for "training" and "held_out"
    costs: Array


def fit(
    data: Dataset,
    loss: LossSpec | None,
    training: Training,
    missing: tuple[str, ...],
    note: Note,
    progress: Callable[[str], None] = lambda _: None,
) -> Fit:
    """With no `loss`, the logistic loss for classes and squared error for numbers."""
    roles = data.roles
    try:
        loss, is_logistic = _settled(loss, len(roles.classes), data)
        estimator = _estimator(loss, training, bool(roles.classes))
        estimator.fit(*data.rows, progress=progress)
        progress("Measuring the fit")
        table, facts = _infer(estimator, data, training, note)
    except SeparationError as error:
        raise _separation(error, data, is_logistic) from None
    except LossproofError as error:
        raise LossproofError(_in_options(error)) from None

    coefficients = np.column_stack([estimator.intercept_, np.atleast_2d(estimator.coef_)])
    model = TableModel(
        loss, roles.target.name, roles.classes, roles.design, coefficients, roles.offset, missing
    )
    if not estimator.identified_.all():
        terms = np.array(roles.design.terms)[~estimator.identified_].tolist()
        note(f"Not estimated, being constant or a sum of earlier terms: {listed(terms)}.")
    if estimator.optimum_ == "local" and not training.firth:
        note("The loss is not proved convex, so this optimum may be only a local one.")
    if not table:
        table = dict.fromkeys(STATISTICS, np.full(coefficients.shape, np.nan))
        table["estimate"] = np.where(np.append(True, estimator.identified_), coefficients, np.nan)

    scores = len(table["estimate"])
    scored = roles.classes[-scores:] if len(roles.classes) > 2 else ()
    has_odds = is_logistic and scores < len(roles.classes)
    ratio = "odds_ratio" if has_odds else "mean_ratio" if _has_log_link(model) else None
    subsets = {"training": data.training, "held_out": data.held_out}
    metrics = {name: measure(model, s.measured) for name, s in subsets.items() if s}
    return Fit(model, data, training, scored, table, facts, ratio, metrics, estimator.cost_history_)


def _settled(loss: LossSpec | None, classes: int, data: Dataset) -> tuple[LossSpec, bool]:
    """The loss with all that the trainer assumes of it, and whether it is the logistic one."""
    loss = loss or LossSpec("logistic" if classes else "squared")
    try:
        chosen = choose(loss.formula, loss.let, loss.assume, loss.parameters, bool(classes))
    except LossproofError as error:
        raise (_wrong_parameters(loss) if "loss_params" in str(error) else error) from None
    is_logistic = bool(classes and multinomial(chosen, classes))
    if classes > 2 and data.roles.offset:
        raise LossproofError("--offset needs one score, so two classes at most.")
    if is_logistic and classes > 2:
        return LossSpec(SOFTMAX), True
    if loss.formula == SOFTMAX:
        loss = LossSpec("logistic")
    if loss.formula not in CATALOGUE:
        loss = replace(loss, assume=tuple(chosen.kernels.ASSUME))
    return replace(loss, labels=tuple(map(float, chosen.labels))), is_logistic


def _wrong_parameters(loss: LossSpec) -> LossproofError:
    wanted = " ".join(f"--set {name}=NUMBER" for name in loss.kernels.PARAMETERS)
    return LossproofError(f"This loss takes {wanted or 'no --set'}.")


def _estimator(loss: LossSpec, training: Training, classify: bool) -> Classifier | Regressor:
    shared: dict[str, Any] = {
        "loss_params": loss.parameters,
        "let": loss.let,
        "assume": loss.assume,
    }
    shared |= {"C": training.C, "l1_ratio": training.l1_ratio}
    if classify:
        class_weight = "balanced" if training.balanced else None
        return Classifier(loss.formula, class_weight=class_weight, firth=training.firth, **shared)
    if training.balanced or training.firth:
        raise LossproofError("--balanced and --firth are for a target of classes.")
    return Regressor(loss.formula, **shared)


def _infer(
    estimator: Classifier | Regressor, data: Dataset, training: Training, note: Note
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The coefficient table and the facts that go with it. Both are empty where none is valid."""
    if training.is_penalised and not training.errors:
        return {}, {}
    try:
        summary = estimator.summary(*data.rows, errors=training.errors)
    except InferenceError as error:
        if training.errors:
            raise
        note(f"No standard errors. {_in_options(error)}")
        return {}, {}
    stride = len(data.roles.design.terms) + 1
    table = {name: summary[name].to_numpy().reshape(-1, stride) for name in STATISTICS}
    facts = {key: summary.attrs.get(key) for key in ("errors", "log_likelihood", "dispersion")}
    estimated = int(np.isfinite(table["estimate"]).sum())
    has_dispersion = facts["dispersion"] not in (None, 1)
    if facts["log_likelihood"] is not None:
        facts["aic"] = 2 * (estimated + has_dispersion - facts["log_likelihood"])
    if has_dispersion and facts["errors"] != "robust":  # Student's t, as in R
        facts["degrees_of_freedom"] = freedom = summary.attrs["observations"] - estimated
        margin = special.stdtrit(freedom, 0.975) * table["std_error"]
        table["p_value"] = 2 * special.stdtr(freedom, -np.abs(table["z"]))
        table |= {"lower": table["estimate"] - margin, "upper": table["estimate"] + margin}
    return table, facts


def _has_log_link(model: TableModel) -> bool:
    if model.classes or model.loss.kernels.LIMITS["z"][0] > -1:
        return False
    z = np.array([-1, 0.5, 2]).clip(*model.loss.kernels.LIMITS["z"])
    return np.allclose(model.predict(z), np.exp(z), rtol=1e-12)


def _separation(error: SeparationError, data: Dataset, is_logistic: bool) -> LossproofError:
    if not error.indices:
        return LossproofError(str(error))
    terms = data.roles.design.terms
    firth = ", use --firth" if is_logistic and len(data.roles.classes) == 2 else ""
    return LossproofError(
        f"No optimum exists, because of separation by {listed(terms[j] for j in error.indices)}: "
        "some rows are fitted ever better as the coefficients run to infinity. "
        f"Add a penalty such as --C 1{firth}, or leave out those columns with --ignore."
    )


def _in_options(error: LossproofError) -> str:
    message = str(error)
    for argument, option in _OPTIONS.items():
        message = message.replace(argument, option)
    return message
