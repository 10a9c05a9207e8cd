"""Every picture that suits a fit, on one sheet."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from lossproof.render import model_plots
from lossproof.runtime import Array
from lossproof.tables.estimation import Fit
from lossproof.tables.features import Category
from lossproof.tables.model import TableModel

Panel = Callable[..., Axes]

_WIDTH, _HEIGHT, _DPI = 5.2, 4, 130  # of a panel, in inches: two side by side fit a screen


class _OnFeatures:
    """A model of numeric features, with the methods of a scikit-learn estimator."""

    def __init__(self, model: TableModel) -> None:
        self.model, self.classes_ = model, np.array(model.classes)
        if model.classes and model.classifier.has_probabilities:
            self.predict_proba = lambda X: model.classifier.probabilities(self._scores(X))

    def predict(self, X: Array) -> NDArray:
        model, z = self.model, self._scores(X)
        return (
            self.classes_[model.classifier.classify(z)] if model.classes else model.bound.predict(z)
        )

    def _scores(self, X: Array) -> Array:
        return self.model.scores(self.model.design.expand(X.T, len(X)))


def draw(fit: Fit, file: BinaryIO, kind: str) -> None:
    """Write the sheet in the format `kind`, such as "png"."""
    panels: list[Panel] = [partial(model_plots.cost_by_iteration, fit.costs)]
    if fit.model.classes or fit.model.bound.predicts:
        panels = [*_of_features(fit), *panels, *_of_predictions(fit)]
    across = 2 if len(panels) == 4 else len(panels)
    down = math.ceil(len(panels) / across)
    figure = Figure(figsize=(_WIDTH * across, _HEIGHT * down), dpi=_DPI, layout="constrained")
    for i, panel in enumerate(panels, 1):
        panel(ax=figure.add_subplot(down, across, i))
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(file, format=kind)


def _of_features(fit: Fit) -> list[Panel]:
    model, rows = fit.model, fit.data.training.measured
    features = model.design.features
    if model.offset or any(isinstance(feature, Category) for feature in features):
        return []
    names = [feature.name for feature in features]
    y = np.array(model.classes)[rows.y] if model.classes else rows.y
    given = _OnFeatures(model), rows.X[:, : len(names)], y
    if len(names) == 1:
        return [partial(model_plots.fitted_curve, *given, [*names, model.target])]
    if len(names) == 2 and model.classes:
        return [partial(model_plots.decision_boundary, *given, names)]
    return []


def _of_predictions(fit: Fit) -> list[Panel]:
    model, rows = fit.model, (fit.data.held_out or fit.data.training).measured
    z = model.scores(rows.X, rows.offset)
    if not model.classes:
        panels = [partial(model_plots.observed_against_predicted, rows.y, model.bound.predict(z))]
    else:
        y, given = np.array(model.classes)[rows.y], (model.classes, rows.weight)
        if model.classifier.has_probabilities:
            p = model.classifier.probabilities(z)
            panels = [partial(f, y, p, *given) for f in (model_plots.roc, model_plots.calibration)]
        else:
            z = model.classifier.decision(z)
            panels = [partial(model_plots.roc, y, z if z.ndim == 2 else np.c_[-z, z], *given)]

    def titled(panel: Panel, ax: Axes) -> Axes:
        where = "held-out" if fit.data.held_out else "training"
        ax.set_title(f"{panel(ax=ax).get_title()}, on the {where} rows")
        return ax

    return [partial(titled, panel) for panel in panels]
