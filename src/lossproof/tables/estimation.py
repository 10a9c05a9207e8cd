"""The trainer on a dataset: the model, its coefficient table and its metrics."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from lossproof.errors import LossproofError
from lossproof.formats import FLOAT64
from lossproof.program.arrays import Mask
from lossproof.runtime import Array
from lossproof.tables.dataset import Dataset
from lossproof.tables.fitter import Fitted, Fitter, Training
from lossproof.tables.metrics import Figures, measure
from lossproof.tables.model import UNPREDICTED, Covariance, LossSpec, TableModel
from lossproof.tables.table import Note
from lossproof.tables.texts import listed
from lossproof.train.comparing import RatioTest, likelihood_ratio
from lossproof.train.errors import InferenceError
from lossproof.train.inference import STATISTICS, UPPER_95
from lossproof.train.training import Progress

if TYPE_CHECKING:
    import pandas as pd

# Those `attrs` of a summary that a report shows.
FIGURES = (
    *("log_likelihood", "dispersion", "aic", "observations", "clusters", "pearson_dispersion"),
    *("deviance", "residual_freedom", "null_deviance", "null_freedom"),
)
MAX_COVARIED = 1000  # coefficients, whose covariance takes 30 MB of a model file
_NESTED_ROWS, _NESTED_ERROR = 20_000, 1e-6  # that show a term to be a sum of others, and how well


class Inferred(NamedTuple):
    """What comes with the standard errors."""

    errors: str
    figures: dict[str, float]  # those of FIGURES that are known
    is_overdispersed: bool
    degrees_of_freedom: float | Array | None  # of Student's t: for all terms, or for each


@dataclass(frozen=True)
class Fit:
    model: TableModel
    data: Dataset
    training: Training
    blocks: tuple[str, ...]  # the class or score of each row below, where there are several
    shown: Mask  # a row for each score: whether it has the intercept, and each term
    table: dict[str, Array]  # each of STATISTICS, in that shape; NaN where there is none
    inferred: Inferred | None
    test: RatioTest | None  # against a smaller model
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
    roles, design = data.roles, data.roles.design
    fitter = Fitter(roles, loss, training)
    fitted, loss = fitter.fit(design, data.rows, progress), fitter.loss
    progress("Measuring the fit")
    estimator, count = fitted.estimator, len(design.terms)
    weights, identified = np.atleast_2d(estimator.coef_), estimator.identified_[:count]
    coefficients = np.column_stack([estimator.intercept_, weights[:, :count]])
    model = TableModel(loss, roles.target.name, roles.classes, design, coefficients, missing)

    summary = _summary(fitted, training, note)
    shown = _shown(model, summary)
    table, inferred, test = dict.fromkeys(STATISTICS, np.full(shown.shape, np.nan)), None, None
    if summary is None:
        table["estimate"] = np.where(np.append(True, identified), coefficients, np.nan)
    else:
        table, inferred = _inferred(summary, shown, training, note)
        if training.covariance:
            model = replace(model, covariance=_covariance(fitted, model, shown, inferred, training))
    if roles.smaller:
        progress("Fitting the smaller model")
        test = _test(fitter, data, summary, progress)

    is_lost = (np.isnan(table["estimate"]) & shown).any(axis=0)
    if lost := [term for term, is_so in zip(model.terms, is_lost, strict=True) if is_so]:
        note(f"Not estimated, being constant or a sum of earlier terms: {listed(lost)}.")
    if estimator.optimum_ == "local" and not training.firth:
        note("The loss is not proved convex, so this optimum may be only a local one.")
    blocks = loss.scores if loss.scores[1:] else ()
    if not blocks and len(coefficients) > 1:
        blocks = roles.classes[-len(shown) :]
    ratio = "odds_ratio" if fitter.is_logistic and len(shown) < len(roles.classes) else None
    if not roles.classes:
        proved = model.bound.facts
        ratio = "mean_ratio" if (proved.predicts, proved.link) == ("mean", "log") else None
        if not model.bound.predicts:
            note(UNPREDICTED)
    metrics = {n: measure(model, roles.observed(s.measured)) for n, s in data.subsets.items()}
    costs = estimator.cost_history_
    return Fit(model, data, training, blocks, shown, table, inferred, test, ratio, metrics, costs)


def _summary(fitted: Fitted, training: Training, note: Note) -> "pd.DataFrame | None":
    """None where no standard errors are valid, unless some were asked for."""
    if training.is_penalised:
        return None
    try:
        return fitted.summary(training.errors)
    except InferenceError as error:
        if training.errors or fitted.rows.cluster is not None:
            raise
        note(f"No standard errors. {error.in_options}")
        return None


def _shown(model: TableModel, summary: "pd.DataFrame | None") -> Mask:
    """The coefficients that the model has, in the order of the summary's rows."""
    shown = model.design.used(len(model.loss.scores))
    if len(shown) == 1:
        is_against_first = summary is not None and model.loss.joint
        scores = len(model.coefficients) - (is_against_first and model.loss.kernels.facts.shifts)
        return shown.repeat(scores, axis=0)
    # The trainer holds the first intercept at 0 where others do its work, as cuts do.
    shown[0, 0] &= model.coefficients[0, 0] != 0 if summary is None else len(summary) == shown.sum()
    return shown


def _places(shown: Mask, count: int) -> Mask:
    """Which of a summary's `count` rows are shown: all, but for a column that stood in for none."""
    return np.full(count, True) if count == shown.sum() else np.arange(count) % 2 == 0


def _inferred(
    summary: "pd.DataFrame", shown: Mask, training: Training, note: Note
) -> tuple[dict[str, Array], Inferred]:
    attrs, places = summary.attrs, _places(shown, len(summary))
    table = {name: np.full(shown.shape, np.nan) for name in STATISTICS}
    for name, values in table.items():
        values[shown] = summary[name].to_numpy()[places]
    errors, dispersion, freedom = map(attrs.get, ("errors", "dispersion", "degrees_of_freedom"))
    if dispersion not in (None, 1) and errors in ("observed", "expected"):  # Student's t, as in R
        freedom = attrs["residual_freedom"]
        margin = special.stdtrit(freedom, UPPER_95) * table["std_error"]
        table["p_value"] = 2 * special.stdtr(freedom, -np.abs(table["z"]))
        table |= {"lower": table["estimate"] - margin, "upper": table["estimate"] + margin}
    elif freedom:
        freedom = np.array(freedom)[places]
    is_tested = dispersion is not None or ("aic" in attrs and len(shown) > 1)
    if errors == "robust" and is_tested and not training.errors:
        note(
            "The data contradict this likelihood's variance, so the standard errors are robust. "
            "For its own, use --errors observed."
        )
    figures = {name: attrs[name] for name in FIGURES if name in attrs}
    return table, Inferred(attrs["errors"], figures, "overdispersed" in attrs, freedom)


def _covariance(
    fitted: Fitted, model: TableModel, shown: Mask, inferred: Inferred, training: Training
) -> Covariance | None:
    """Where classes are compared with the first, its coefficients count as known."""
    size = model.coefficients.size
    if size > MAX_COVARIED:
        return None
    found = fitted.covariance(training.errors).to_numpy()
    kept, places = _places(shown, len(found)), np.flatnonzero(shown) + size - shown.size
    matrix = np.zeros((size, size))
    matrix[np.ix_(places, places)] = found[np.ix_(kept, kept)]
    if model.coefficients.ravel()[np.isnan(matrix.diagonal())].any():  # estimated, with no error
        return None
    freedom = np.nanmin(
        np.inf if inferred.degrees_of_freedom is None else inferred.degrees_of_freedom
    )
    return Covariance(np.nan_to_num(matrix), float(freedom) if np.isfinite(freedom) else None)


def _test(
    fitter: Fitter, data: Dataset, summary: "pd.DataFrame | None", progress: Progress
) -> RatioTest:
    design, X = data.roles.smaller, data.rows.smaller
    assert design and X is not None
    if summary is None or "log_likelihood" not in summary.attrs:
        raise LossproofError(
            "--against needs a likelihood, with whole weights or none. For one of your own, use "
            "--density."
        )
    _require_nested(data)
    smaller = fitter.fit(design, data.rows._replace(X=X), progress)
    return likelihood_ratio(smaller.summary(None), summary)


def _require_nested(data: Dataset) -> None:
    roles, rows = data.roles, data.training.measured
    if len(rows.y) > _NESTED_ROWS:
        rows = rows.take(np.random.default_rng(0).choice(len(rows.y), _NESTED_ROWS, replace=False))
    assert roles.smaller and rows.smaller is not None
    large, small = (np.c_[np.ones(len(X)), X] for X in (rows.X, rows.smaller))
    large, small = (
        X / np.linalg.norm(X, axis=0).clip(FLOAT64.smallest_normal) for X in (large, small)
    )
    names = np.array(["intercept", *roles.smaller.names])
    for has, needs in zip(
        *(d.used(roles.scores) for d in (roles.design, roles.smaller)), strict=True
    ):
        basis, terms = large[:, has], small[:, needs]
        rest = np.linalg.norm(terms - basis @ np.linalg.lstsq(basis, terms)[0], axis=0)
        if extra := names[needs][rest > _NESTED_ERROR].tolist():
            raise LossproofError(
                f"--against takes a special case of the model, which lacks {listed(extra)}."
            )
