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

from lossproof.program.arrays import Array
from lossproof.render import model_plots
from lossproof.tables.estimation import Fit
from lossproof.tables.features import Category, Feature, Transform
from lossproof.tables.model import TableModel

Panel = Callable[..., Axes]

_WIDTH, _HEIGHT, _DPI = 5.2, 4, 130  # of a panel, in inches: two side by side fit a screen


class _OnFeatures:
    """A model of the numeric features `axes`, with the methods of a scikit-learn estimator."""

    def __init__(self, model: TableModel, axes: list[Feature], X: Array) -> None:
        self.model, self.axes, self.classes_ = model, axes, np.array(model.classes)
        self.limits = X.min(axis=0), X.max(axis=0)
        if model.classes and model.classifier.has_probabilities:
            self.predict_proba = lambda X: model.classifier.probabilities(self._scores(X))

    def predict(self, X: Array) -> NDArray:
        model, z = self.model, self._scores(X)
        return (
            self.classes_[model.classifier.classify(z)] if model.classes else model.bound.predict(z)
        )

    def _scores(self, X: Array) -> Array:
        given, design = dict(zip(self.axes, X.T, strict=True)), self.model.design
        inside = dict(zip(self.axes, X.clip(*self.limits).T, strict=True))
        for feature in design.features:
            if feature not in given and isinstance(feature, Transform):
                # A picture's margin may lie where a transform has no value.
                own, edge = (feature.of([at[x] for x in feature.inputs]) for at in (given, inside))
                given[feature] = np.where(np.isfinite(own), own, edge)
        return self.model.scores(design.expand([given[f] for f in design.features], len(X)))


def draw(fit: Fit, file: BinaryIO, kind: str) -> None:
    """Write the sheet in the format `kind`, such as "png"."""
    panels: list[Panel] = [partial(model_plots.cost_by_iteration, fit.costs)]
    if fit.model.classes or (fit.model.bound.predicts and fit.data.rows.y.ndim == 1):
        panels = [*_of_features(fit), *panels, *_of_predictions(fit)]
    across = 2 if len(panels) == 4 else len(panels)
    down = math.ceil(len(panels) / across)
    figure = Figure(figsize=(_WIDTH * across, _HEIGHT * down), dpi=_DPI, layout="constrained")
    for i, panel in enumerate(panels, 1):
        panel(ax=figure.add_subplot(down, across, i))
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(file, format=kind)


def _of_features(fit: Fit) -> list[Panel]:
    model, rows = fit.model, fit.data.roles.observed(fit.data.training.measured)
    design, features = model.design, model.design.features
    axes = [f for f in features if not (isinstance(f, Transform) and {*f.inputs} <= {*features})]
    alone = {
        features[t.factors[0].feature]: j for j, t in enumerate(design.terms) if not t.factors[1:]
    }
    columns = [each.name for feature in axes for each in feature.inputs]
    are_free = len(set(columns)) == len(columns) and alone.keys() >= set(axes)
    if design.offsets or not (axes and are_free) or any(isinstance(f, Category) for f in features):
        return []
    names, X = [feature.name for feature in axes], rows.X[:, [alone[f] for f in axes]]
    y = np.array(model.classes)[rows.y] if model.classes else rows.y
    given = _OnFeatures(model, axes, X), X, y
    if len(names) == 1:
        return [partial(model_plots.fitted_curve, *given, [*names, model.target])]
    if len(names) == 2 and model.classes:
        return [partial(model_plots.decision_boundary, *given, names)]
    return []


def _of_predictions(fit: Fit) -> list[Panel]:
    model, rows = (
        fit.model,
        fit.data.roles.observed((fit.data.held_out or fit.data.training).measured),
    )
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
