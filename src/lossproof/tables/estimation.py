"""The trainer on a dataset: the model, its coefficient table and its metrics."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from lossproof.errors import LossproofError
from lossproof.formats import FLOAT64
from lossproof.program.arrays import Array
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

OWN_ERRORS = ("observed", "expected")  # that rest on the likelihood's variance
MAX_COVARIED = 1000  # coefficients, whose covariance takes 30 MB of a model file
_NESTED_ROWS, _NESTED_ERROR = 20_000, 1e-6  # that show a term to be a sum of others, and how well


@dataclass(frozen=True)
class Fit:
    model: TableModel
    data: Dataset
    training: Training
    # As a summary, with no `attrs` where it has no standard errors. Its index gives the row and
    # the column of each of the model's coefficients that it has.
    table: pd.DataFrame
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
    progress: Progress,
) -> Fit:
    roles, design = data.roles, data.roles.design
    fitter = Fitter(roles, loss, training)
    fitted = fitter.fit(design, data.rows, progress)
    progress("Measuring the fit")
    estimator = fitted.estimator
    weights = np.atleast_2d(estimator.coef_)[:, : len(design.terms)]
    coefficients = np.column_stack([estimator.intercept_, weights])
    model = TableModel(fitter.loss, roles.target.name, roles.classes, design, coefficients, missing)

    summary, test = _summary(fitted, training, note), None
    table = _estimates(model, fitted) if summary is None else _inferred(model, summary)
    is_tested = "dispersion" in table.attrs or ("aic" in table.attrs and len(coefficients) > 1)
    if is_tested and table.attrs["errors"] == "robust" and not training.errors:
        note(
            "The data contradict this likelihood's variance, so the standard errors are robust. "
            "For its own, use --errors observed."
        )
    if training.covariance and summary is not None and coefficients.size <= MAX_COVARIED:
        covariance = _covariance(model, fitted.covariance(training.errors), table)
        model = replace(model, covariance=covariance)
    if roles.smaller:
        progress("Fitting the smaller model")
        test = _test(fitter, data, summary, progress)

    if lost := sorted({term for _, term in table.index[table.estimate.isna()]}):
        names = listed(model.terms[term] for term in lost)
        note(f"Not estimated, being constant or a sum of earlier terms: {names}.")
    if estimator.optimum_ == "local" and not training.firth:
        note("The loss is not proved convex, so this optimum may be only a local one.")
    if roles.classes:
        has_baseline = len(table.index.unique(0)) < len(roles.classes)
        ratio = "odds_ratio" if fitter.is_logistic and has_baseline else None
    else:
        proved = model.bound.facts
        ratio = "mean_ratio" if (proved.predicts, proved.link) == ("mean", "log") else None
        if not model.bound.predicts:
            note(UNPREDICTED)
    metrics = {n: measure(model, roles.observed(s.measured)) for n, s in data.subsets.items()}
    return Fit(model, data, training, table, test, ratio, metrics, estimator.cost_history_)


def _summary(fitted: Fitted, training: Training, note: Note) -> pd.DataFrame | None:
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


def _estimates(model: TableModel, fitted: Fitted) -> pd.DataFrame:
    coefficients, scores = model.coefficients, len(model.loss.scores)
    shown = np.broadcast_to(model.design.used(scores), coefficients.shape).copy()
    # The trainer holds the first intercept at 0 where others do its work, as cuts do.
    shown[0, 0] &= scores == 1 or coefficients[0, 0] != 0
    identified = np.append(True, fitted.estimator.identified_)[: len(model.terms)]
    estimates = {"estimate": np.where(identified, coefficients, np.nan)[shown]}
    return pd.DataFrame(estimates, pd.MultiIndex.from_arrays(shown.nonzero()), STATISTICS, float)


def _places(model: TableModel, index: pd.Index) -> pd.MultiIndex:
    """A summary names its rows by the score or the class's number, and by x0, x1 and so on."""
    scores, blocks = model.loss.scores, index.get_level_values(0)
    rows = blocks.map(scores.index) if scores[1:] else blocks if index.nlevels > 1 else 0
    terms = [0 if name == "intercept" else int(name[1:]) + 1 for name in index.get_level_values(-1)]
    return pd.MultiIndex.from_arrays(np.broadcast_arrays(rows, terms))


def _inferred(model: TableModel, summary: pd.DataFrame) -> pd.DataFrame:
    places = _places(model, summary.index)
    is_own = places.get_level_values(1) < len(model.terms)  # unlike a column that stood in for none
    table = summary.set_axis(places)[is_own].copy()
    attrs = table.attrs
    if attrs.get("dispersion", 1) != 1 and attrs["errors"] in OWN_ERRORS:  # Student's t, as in R
        attrs["degrees_of_freedom"] = freedom = attrs["residual_freedom"]
        margin = special.stdtrit(freedom, UPPER_95) * table.std_error
        table["p_value"] = 2 * special.stdtr(freedom, -table.z.abs())
        table["lower"], table["upper"] = table.estimate - margin, table.estimate + margin
    elif "degrees_of_freedom" in attrs:
        attrs["degrees_of_freedom"] = np.array(attrs["degrees_of_freedom"])[is_own].tolist()
    return table


def _covariance(model: TableModel, found: pd.DataFrame, table: pd.DataFrame) -> Covariance | None:
    """Where classes are compared with the first, its coefficients count as known."""
    places = _places(model, found.index)
    every = pd.MultiIndex.from_tuples(np.ndindex(model.coefficients.shape))
    placed = pd.DataFrame(found.to_numpy(), places, places)
    matrix = placed.reindex(index=every, columns=every, fill_value=0).to_numpy()
    if model.coefficients.ravel()[np.isnan(matrix.diagonal())].any():  # estimated, with no error
        return None
    freedom = np.nanmin(table.attrs.get("degrees_of_freedom", np.inf))
    return Covariance(np.nan_to_num(matrix), float(freedom) if np.isfinite(freedom) else None)


def _test(
    fitter: Fitter, data: Dataset, summary: pd.DataFrame | None, progress: Progress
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
    used = (design.used(roles.scores) for design in (roles.design, roles.smaller))
    for has, needs in zip(*used, strict=True):
        basis, terms = large[:, has], small[:, needs]
        rest = np.linalg.norm(terms - basis @ np.linalg.lstsq(basis, terms)[0], axis=0)
        if extra := names[needs][rest > _NESTED_ERROR].tolist():
            raise LossproofError(
                f"--against takes a special case of the model, which lacks {listed(extra)}."
            )
