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
from lossproof.tables.model import UNPREDICTED, LossSpec, TableModel
from lossproof.tables.roles import Arrays
from lossproof.tables.table import Note
from lossproof.tables.texts import listed
from lossproof.train.choosing import choose, multinomial
from lossproof.train.errors import ConvergenceError, InferenceError, SeparationError
from lossproof.train.estimators import Classifier, Regressor

STATISTICS = ("estimate", "std_error", "z", "p_value", "lower", "upper")
_AS_OPTIONS = "On the command line, C is --C and errors= is --errors."  # the trainer's words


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
    loss, is_logistic = _settled(loss, data)
    estimator = _estimator(loss, training, len(roles.classes), is_logistic)
    terms, rows = roles.design.terms, data.rows
    if not terms:  # an estimator needs a column, and gives one of zeros no weight
        rows = rows._replace(X=np.zeros_like(rows.y, dtype=float)[:, None])
    try:
        estimator.fit(*rows, progress=progress)
    except SeparationError as error:
        raise _separation(error, data, is_logistic) from None
    except ConvergenceError as error:
        raise ConvergenceError(f"{error} {_AS_OPTIONS}") from None
    progress("Measuring the fit")
    table, facts = _infer(estimator, rows, len(terms), training, note)

    weights, identified = np.atleast_2d(estimator.coef_), estimator.identified_[: len(terms)]
    coefficients = np.column_stack([estimator.intercept_, weights[:, : len(terms)]])
    model = TableModel(
        loss, roles.target.name, roles.classes, roles.design, coefficients, roles.offset, missing
    )
    if lost := [term for term, is_kept in zip(terms, identified, strict=True) if not is_kept]:
        note(f"Not estimated, being constant or a sum of earlier terms: {listed(lost)}.")
    if estimator.optimum_ == "local" and not training.firth:
        note("The loss is not proved convex, so this optimum may be only a local one.")
    if not table:
        table = dict.fromkeys(STATISTICS, np.full(coefficients.shape, np.nan))
        table["estimate"] = np.where(np.append(True, identified), coefficients, np.nan)

    scores = len(table["estimate"])
    scored = roles.classes[-scores:] if len(roles.classes) > 2 else ()
    has_odds = is_logistic and scores < len(roles.classes)
    ratio = "odds_ratio" if has_odds else None
    if not roles.classes:
        proved = model.bound.facts
        ratio = "mean_ratio" if (proved.predicts, proved.link) == ("mean", "log") else None
        if not model.bound.predicts:
            note(UNPREDICTED)
    subsets = {"training": data.training, "held_out": data.held_out}
    metrics = {name: measure(model, s.measured) for name, s in subsets.items() if s}
    return Fit(model, data, training, scored, table, facts, ratio, metrics, estimator.cost_history_)


def _settled(loss: LossSpec | None, data: Dataset) -> tuple[LossSpec, bool]:
    """The loss with all that the trainer assumes of it, and whether it is the logistic one."""
    classes = len(data.roles.classes)
    loss = loss or LossSpec("logistic" if classes else "squared")
    if loss.parameters.keys() != set(loss.parameter_names):
        wanted = " ".join(f"--set {name}=NUMBER" for name in loss.parameter_names)
        raise LossproofError(f"This loss takes {wanted or 'no --set'}.")
    chosen = choose(
        loss.formula, parameters=loss.parameters, classify=classes > 0, **loss.arguments
    )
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


def _estimator(
    loss: LossSpec, training: Training, classes: int, is_logistic: bool
) -> Classifier | Regressor:
    shared: dict[str, Any] = loss.arguments | {"loss_params": loss.parameters}
    shared |= {"C": training.C, "l1_ratio": training.l1_ratio}
    if training.firth and (training.is_penalised or classes != 2 or not is_logistic):
        raise LossproofError("--firth needs the logistic loss, two classes and no --C.")
    if classes:
        class_weight = "balanced" if training.balanced else None
        return Classifier(loss.formula, class_weight=class_weight, firth=training.firth, **shared)
    if training.balanced:
        raise LossproofError("--balanced is for a target of classes.")
    return Regressor(loss.formula, **shared)


def _infer(
    estimator: Classifier | Regressor, rows: Arrays, terms: int, training: Training, note: Note
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The coefficient table and the facts that go with it. Both are empty where none is valid."""
    if training.is_penalised and not training.errors:
        return {}, {}
    try:
        summary = estimator.summary(*rows, errors=training.errors)
    except InferenceError as error:
        if training.errors:
            raise InferenceError(f"{error} {_AS_OPTIONS}") from None
        note(f"No standard errors. {error}")
        return {}, {}
    stride = rows.X.shape[1] + 1
    table = {
        name: summary[name].to_numpy().reshape(-1, stride)[:, : terms + 1] for name in STATISTICS
    }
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
    elif freedom := summary.attrs.get("degrees_of_freedom"):  # one for each term
        facts["degrees_of_freedom"] = np.reshape(freedom, (-1, stride))[:, : terms + 1].ravel()
    if facts["errors"] == "robust" and facts["dispersion"] is not None and not training.errors:
        note(
            "The data contradict this likelihood's variance, so the standard errors are robust. "
            "For its own, use --errors observed."
        )
    return table, facts


def _separation(error: SeparationError, data: Dataset, is_logistic: bool) -> LossproofError:
    terms = data.roles.design.terms
    if not (error.indices and terms):
        return error
    firth = ", use --firth" if is_logistic and len(data.roles.classes) == 2 else ""
    return LossproofError(
        f"No optimum exists, because of separation by {listed(terms[j] for j in error.indices)}: "
        "some rows are fitted ever better as the coefficients run to infinity. "
        f"Add a penalty such as --C 1{firth}, or leave out those columns with --ignore."
    )
