"""How well a model predicts some rows, by scikit-learn's measures."""

import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import metrics

from lossproof.formats import FLOAT64
from lossproof.program.arrays import Array
from lossproof.tables.assignment import Arrays
from lossproof.tables.model import TableModel

Figures = dict[str, float | list[list[float]] | None]  # by name; None for one that is undefined

# Past this, scikit-learn's log loss and ROC AUC take longer than the fit, so we take a short cut.
MANY_ROWS = 100_000
_DEVIANCE_POWERS = {"Poisson": 1, "gamma": 2}


def measure(model: TableModel, rows: Arrays) -> Figures:
    z = model.scores(rows.X, rows.offset)
    with warnings.catch_warnings(action="ignore"):  # of what is undefined
        found = (_of_classes if model.classes else _of_numbers)(model, z, rows.y, rows.weight)
    return finite_or_none(found)


def finite_or_none(figures: Mapping[str, ArrayLike]) -> Figures:
    """As plain Python, since JSON has no NaN."""
    return {name: np.ma.array(x, mask=~np.isfinite(x)).tolist() for name, x in figures.items()}


def _of_classes(
    model: TableModel, z: Array, y: NDArray, weight: Array | None
) -> Mapping[str, ArrayLike]:
    count, classifier = len(model.classes), model.classifier
    classes = np.arange(count)
    # Each pair of a true and a predicted class goes in once, weighted by how often it occurs.
    pairs = np.divmod(np.arange(count**2), count)
    often = np.bincount(y * count + classifier.classify(z), weight, count**2)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        *pairs, sample_weight=often, average="binary" if count == 2 else "macro", zero_division=0
    )
    found = {"accuracy": metrics.accuracy_score(*pairs, sample_weight=often)}
    found |= {"precision": precision, "recall": recall, "f1": f1, "log_loss": np.nan}
    ranked = classifier.decision(z)
    if classifier.has_probabilities:
        p = classifier.probabilities(z)
        found["log_loss"] = _log_loss(y, p, weight)
        ranked = p if count > 2 else ranked if ranked.ndim == 1 else p[:, 1]
    if count == 2:
        found["roc_auc"] = _area(y == 1, ranked, weight)
    else:
        found["roc_auc"] = np.nanmean([_area(y == k, ranked[:, k], weight) for k in classes])
    found["confusion_matrix"] = metrics.confusion_matrix(*pairs, sample_weight=often)
    return found


def _area(is_positive: NDArray, scores: Array, weight: Array | None) -> float:
    if weight is not None or len(scores) <= MANY_ROWS:
        return metrics.roc_auc_score(is_positive, scores, sample_weight=weight)
    positive, negative = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    below = negative.searchsorted(positive, "left") + negative.searchsorted(positive, "right")
    return below.mean() / (2 * len(negative))


def _log_loss(y: NDArray, p: Array, weight: Array | None) -> float:
    if len(y) <= MANY_ROWS:
        return metrics.log_loss(y, p, sample_weight=weight, labels=np.arange(p.shape[1]))
    least = FLOAT64.epsilon  # as scikit-learn clips them
    return -np.average(np.log(p[np.arange(len(y)), y].clip(least, 1 - least)), weights=weight)


def _of_numbers(
    model: TableModel, z: Array, y: Array, weight: Array | None
) -> Mapping[str, ArrayLike]:
    loss = model.bound
    mean_loss = {"mean_loss": np.average(loss.value(z.T, y), weights=weight)}
    if not loss.predicts or y.ndim > 1:  # a censored time is not what a prediction aims at
        return mean_loss
    predicted = loss.predict(z)
    if not (np.isfinite(predicted).all() and (loss.inside(z) == z).all()):
        return dict.fromkeys(["rmse", "mae", "r2", "mean_loss"], np.nan)
    found = {
        "rmse": metrics.root_mean_squared_error(y, predicted, sample_weight=weight),
        "mae": metrics.mean_absolute_error(y, predicted, sample_weight=weight),
        "r2": metrics.r2_score(y, predicted, sample_weight=weight),
    }
    power = _DEVIANCE_POWERS.get(loss.facts.family or "")
    if power and loss.facts.predicts == "mean" and predicted.all():
        deviance = metrics.mean_tweedie_deviance
        found["mean_deviance"] = deviance(y, predicted, sample_weight=weight, power=power)
    return found | mean_loss
