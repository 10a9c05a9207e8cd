"""Pictures of a fitted model. Each draws on `ax`, or on a new figure, and returns the axes.

A `model` is anything with scikit-learn's `predict` and, if it classifies, `classes_`.
"""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypedDict, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from lossproof.errors import LossproofError

_MAX_POINTS = 2000
_MARKERS = "o^sDvP"


class _Line(TypedDict):
    color: str
    linestyle: str
    linewidth: float


_GUIDE = _Line(color="0.45", linestyle="--", linewidth=1)


class Predictor(Protocol):
    def predict(self, X: NDArray, /) -> NDArray: ...


class Classifying(Predictor, Protocol):
    classes_: NDArray

    def predict_proba(self, X: NDArray, /) -> NDArray:
        """Needed only for more than two classes along one feature."""


def fitted_curve(
    model: Predictor, X: ArrayLike, y: ArrayLike, names: Sequence[str] = (), ax: Axes | None = None
) -> Axes:
    """The rows and the prediction along one feature. `names` are the feature's and the target's."""
    points, y, names = _points(X, 1), np.asarray(y), names or [*_names(X, 1), _target_name(y)]
    ax = _axes(ax, "Fitted curve", *names)
    x, shown = points[:, 0], _sample(len(y))
    grid = _like(X, _span(x, 400)[:, None])
    along = np.asarray(grid)[:, 0]
    classes = list(getattr(model, "classes_", ()))
    if not classes:
        ax.scatter(x[shown], y[shown], s=14, color="0.5", alpha=0.6, linewidths=0)
        ax.plot(along, model.predict(grid), color=_colour(0), linewidth=2)
        return ax
    model, has_probability = cast(Classifying, model), hasattr(model, "predict_proba")
    if len(classes) > 2:
        for k, (label, curve) in enumerate(zip(classes, model.predict_proba(grid).T, strict=True)):
            ax.plot(along, curve, color=_colour(k), linewidth=2, label=_plain(label))
            at = x[shown][y[shown] == label]
            ax.plot(at, np.full(len(at), -0.04 * (k + 1)), "|", color=_colour(k), alpha=0.5)
        ax.set_yticks(np.linspace(0, 1, 6))
        ax.set_ylabel(_plain(f"Probability of each {names[1]}"))
    else:
        for k, label in enumerate(classes):
            at = x[shown][y[shown] == label]
            _scatter(ax, at, np.full(len(at), k), k, label)
        positive = model.predict(grid) == classes[1]
        curve = model.predict_proba(grid)[:, 1] if has_probability else positive
        ax.plot(along, curve, color="black", linewidth=2)
        for at in np.flatnonzero(np.diff(positive)):
            ax.axvline(along[at : at + 2].mean(), **_GUIDE)
        what = "Probability that" if has_probability else "Whether"
        ax.set_ylabel(_plain(f"{what} {names[1]} is {classes[1]}"))
    return _legend(ax)


def decision_boundary(
    model: Classifying,
    X: ArrayLike,
    y: ArrayLike,
    names: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """The rows, and the region of each class over two features, which have these `names`."""
    points, y = _points(X, 2), np.asarray(y)
    ax = _axes(ax, "Decision boundary", *(names or _names(X, 2)))
    across, up = np.meshgrid(_span(points[:, 0], 500), _span(points[:, 1], 500))
    chosen = model.predict(_like(X, np.column_stack([across.ravel(), up.ravel()])))
    shown = _sample(len(y))
    for k, label in enumerate(cast(Classifying, model).classes_):
        region = (chosen == label).reshape(across.shape).astype(float)
        if region.any():
            fill = ListedColormap([_colour(k)])
            ax.contourf(across, up, region, levels=[0.5, 1.5], cmap=fill, alpha=0.13)
        if region.any() and not region.all():
            ax.contour(across, up, region, levels=[0.5], colors="black", linewidths=1.2)
        own = points[shown][y[shown] == label]
        _scatter(ax, own[:, 0], own[:, 1], k, label)
    return _legend(ax)


def cost_by_iteration(costs: ArrayLike, ax: Axes | None = None) -> Axes:
    costs = np.asarray(costs)
    ax = _axes(ax, "Cost by iteration", "Iteration", "Cost")
    ax.plot(costs, marker="o" if len(costs) <= 40 else "", markersize=4, color=_colour(0))
    ax.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
    return ax


def roc(
    y: ArrayLike,
    scores: ArrayLike,
    classes: Sequence[object],
    weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve. `scores` has a column for each of the `classes`, as from `predict_proba`."""
    from sklearn.metrics import auc, roc_curve

    ax = _axes(ax, "ROC curve", "False positive rate", "True positive rate")
    ax.plot([0, 1], [0, 1], **_GUIDE)
    for k, is_class, score in _against_the_rest(y, scores, classes):
        false, true, _ = roc_curve(is_class, score, sample_weight=weight)
        label = _plain(f"{classes[k]} (area {auc(false, true):.3f})")
        ax.plot(false, true, color=_colour(k), linewidth=2, label=label)
    return _legend(ax, "lower right")


def calibration(
    y: ArrayLike,
    probabilities: ArrayLike,
    classes: Sequence[object],
    weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often a class occurs against its mean probability, in up to ten groups of like size."""
    ax = _axes(ax, "Calibration", "Predicted probability", "Observed share")
    ax.plot([0, 1], [0, 1], **_GUIDE)
    for k, is_class, p in _against_the_rest(y, probabilities, classes):
        w = np.ones(len(p)) if weight is None else np.asarray(weight)
        # scikit-learn's calibration_curve takes no weights.
        cuts = np.linspace(0, 1, int(np.clip(max(len(p), w.sum()) // 15, 3, 10)) + 1)[1:-1]
        group = np.searchsorted(np.quantile(p, cuts, weights=w, method="inverted_cdf"), p)
        total, predicted, observed = (np.bincount(group, w * v) for v in (1, p, is_class))
        means = (sums[total > 0] / total[total > 0] for sums in (predicted, observed))
        ax.plot(*means, "o-", color=_colour(k), label=_plain(classes[k]))
    return _legend(ax, "lower right")


def observed_against_predicted(y: ArrayLike, predicted: ArrayLike, ax: Axes | None = None) -> Axes:
    y, predicted = np.asarray(y), np.asarray(predicted)
    ax = _axes(ax, "Observed against predicted", "Predicted", "Observed")
    shown = _sample(len(y))
    ax.scatter(predicted[shown], y[shown], s=14, color=_colour(0), alpha=0.6, linewidths=0)
    ends = [predicted[shown].min(), predicted[shown].max()]
    ax.plot(ends, ends, **_GUIDE)
    return ax


def _against_the_rest(
    y: ArrayLike, scores: ArrayLike, classes: Sequence[object]
) -> list[tuple[int, NDArray, NDArray]]:
    """Of two classes the second, and of more, each that occurs beside others."""
    y, scores = np.asarray(y), np.asarray(scores)
    shown = [1] if len(classes) == 2 else range(len(classes))
    found = [(k, y == classes[k], scores[:, k]) for k in shown]
    return [each for each in found if each[1].any() and not each[1].all()]


def _axes(ax: Axes | None, title: str, across: str, up: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(title=title, xlabel=_plain(across), ylabel=_plain(up))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _scatter(ax: Axes, across: NDArray, up: NDArray, k: int, label: object) -> None:
    size = 60 if len(up) < 10 else 22 if len(up) < 300 else 9
    colour, marker, name = _colour(k), _MARKERS[k % len(_MARKERS)], _plain(label)
    ax.scatter(
        across,
        up,
        size,
        color=colour,
        marker=marker,
        alpha=0.7,
        linewidths=0,
        label=name,
        zorder=2.5,
    )


def _legend(ax: Axes, place: Literal["best", "lower right"] = "best") -> Axes:
    if 0 < len(ax.get_legend_handles_labels()[0]) <= 10:
        ax.legend(loc=place, fontsize="small", framealpha=1)
    return ax


def _colour(k: int) -> tuple[float, ...]:
    return colormaps["tab10"](k % 10)


def _plain(text: object) -> str:
    """Matplotlib would take $x$ for maths, and leave _x out of a legend."""
    text = str(text).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def _points(X: ArrayLike, features: int) -> NDArray[np.float64]:
    points = np.asarray(X, dtype=np.float64)
    if points.ndim != 2 or points.shape[1] != features:
        raise LossproofError(f"This picture needs X of shape (n, {features}), not {points.shape}.")
    return points


def _names(X: object, features: int) -> list[str]:
    return list(getattr(X, "columns", ["x"] if features == 1 else ["x₁", "x₂"]))


def _target_name(y: object) -> str:
    return getattr(y, "name", None) or "y"


def _like(X: object, grid: NDArray) -> NDArray:
    """A model that was fitted on a data frame wants its column names."""
    if not hasattr(X, "columns"):
        return grid
    frame = cast(Callable[[dict], NDArray], type(X))
    return frame(dict(zip(X.columns, grid.T, strict=True)))


def _span(x: NDArray, count: int) -> NDArray[np.float64]:
    margin = 0.06 * (np.ptp(x) or 1)
    return np.linspace(x.min() - margin, x.max() + margin, count)


def _sample(rows: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).choice(rows, min(rows, _MAX_POINTS), replace=False)
