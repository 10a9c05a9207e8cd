"""The trainer on a dataset: the model, its coefficient table and its metrics."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from lossproof.errors import LossproofError
from lossproof.formula.catalogue import CATALOGUE, SOFTMAX
from lossproof.runtime import Array
from lossproof.tables.assignment import Arrays
from lossproof.tables.dataset import Dataset
from lossproof.tables.metrics import Figures, measure
from lossproof.tables.model import UNPREDICTED, LossSpec, TableModel
from lossproof.tables.table import Note
from lossproof.tables.texts import listed
from lossproof.train.base import LEAST_C
from lossproof.train.choosing import choose, multinomial
from lossproof.train.errors import InferenceError, SeparationError
from lossproof.train.estimators import Classifier, Regressor
from lossproof.train.inference import STATISTICS, UPPER_95
from lossproof.train.losses import Loss
from lossproof.train.training import Progress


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


class Inferred(NamedTuple):
    """What comes with the standard errors. The JSON has a key for each that is known."""

    errors: str
    log_likelihood: float | None
    dispersion: float | None
    aic: float | None
    degrees_of_freedom: float | Array | None  # of Student's t: for all terms, or for each


@dataclass(frozen=True)
class Fit:
    model: TableModel
    data: Dataset
    training: Training
    scored_classes: tuple[str, ...]  # with more than two classes, the one of each row below
    table: dict[str, Array]  # each of STATISTICS: a row for each score; NaN where there is none
    inferred: Inferred | None
    ratio: str | None  # what exp(estimate) is, if it is anything
    metrics: dict[str, Figures]  # for each of the data's subsets
    costs: Array


def fit(
    data: Dataset,
    loss: LossSpec | None,
    training: Training,
    missing: tuple[str, ...],
    note: Note,
    progress: Progress = lambda _: None,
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
    progress("Measuring the fit")
    table, inferred = _infer(estimator, rows, len(terms), training, note)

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
    metrics = {name: measure(model, subset.measured) for name, subset in data.subsets.items()}
    costs = estimator.cost_history_
    return Fit(model, data, training, scored, table, inferred, ratio, metrics, costs)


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
    if not isinstance(chosen, Loss) or chosen.has_further_labels:
        raise LossproofError("A loss of several scores or labels is fitted in Python only.")
    is_logistic = bool(classes and multinomial(chosen, classes))
    if classes > 2 and data.roles.offset:
        raise LossproofError("--offset needs one score, so two classes at most.")
    if is_logistic and classes > 2:
        return LossSpec(SOFTMAX), True
    if loss.joint:
        loss = LossSpec("logistic")
    if loss.formula not in CATALOGUE:
        loss = replace(loss, assume=tuple(chosen.kernels.ASSUME))
    return replace(loss, labels=tuple(map(float, chosen.labels))), is_logistic


def _estimator(
    loss: LossSpec, training: Training, classes: int, is_logistic: bool
) -> Classifier | Regressor:
    if training.C <= LEAST_C:
        raise LossproofError(f"--C must be above {LEAST_C:g}.")
    if training.firth and (training.is_penalised or classes != 2 or not is_logistic):
        raise LossproofError("--firth needs the logistic loss, two classes and no --C.")
    if training.balanced and not classes:
        raise LossproofError("--balanced is for a target of classes.")
    class_weight = "balanced" if training.balanced else None
    model = Classifier(class_weight=class_weight, firth=training.firth) if classes else Regressor()
    penalty = {"C": training.C, "l1_ratio": training.l1_ratio}
    return model.set_params(
        loss=loss.formula, loss_params=loss.parameters, **loss.arguments, **penalty
    )


def _infer(
    estimator: Classifier | Regressor, rows: Arrays, terms: int, training: Training, note: Note
) -> tuple[dict[str, Array], Inferred | None]:
    """The coefficient table, which is empty where none is valid, and what goes with it."""
    if training.is_penalised and not training.errors:
        return {}, None
    try:
        summary = estimator.summary(*rows, errors=training.errors)
    except InferenceError as error:
        if training.errors:
            raise
        note(f"No standard errors. {error.in_options}")
        return {}, None
    stride = rows.X.shape[1] + 1
    table = {
        name: summary[name].to_numpy().reshape(-1, stride)[:, : terms + 1] for name in STATISTICS
    }
    errors, log_likelihood, dispersion, freedom = map(
        summary.attrs.get, ("errors", "log_likelihood", "dispersion", "degrees_of_freedom")
    )
    estimated = int(np.isfinite(table["estimate"]).sum())
    has_dispersion = dispersion not in (None, 1)
    aic = None if log_likelihood is None else 2 * (estimated + has_dispersion - log_likelihood)
    if has_dispersion and errors != "robust":  # Student's t, as in R
        freedom = summary.attrs["observations"] - estimated
        margin = special.stdtrit(freedom, UPPER_95) * table["std_error"]
        table["p_value"] = 2 * special.stdtr(freedom, -np.abs(table["z"]))
        table |= {"lower": table["estimate"] - margin, "upper": table["estimate"] + margin}
    elif freedom:
        freedom = np.reshape(freedom, (-1, stride))[:, : terms + 1].ravel()
    if errors == "robust" and dispersion is not None and not training.errors:
        note(
            "The data contradict this likelihood's variance, so the standard errors are robust. "
            "For its own, use --errors observed."
        )
    return table, Inferred(errors, log_likelihood, dispersion, aic, freedom)


def _separation(error: SeparationError, data: Dataset, is_logistic: bool) -> LossproofError:
    terms = data.roles.design.terms
    if not (error.indices and terms):
        return error
    firth = ", use --firth" if is_logistic and len(data.roles.classes) == 2 else ""
    return LossproofError(
        f"{SeparationError(error.indices, terms).cause} Add a penalty such as --C 1{firth}, "
        "or leave out those columns with --ignore."
    )
