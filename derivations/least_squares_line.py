"""One far, correctly labelled point moves a least-squares line's threshold. Logistic stays put."""

import matplotlib.figure
import numpy as np

import lossproof as lp
from lossproof.document import Figure, Section, Table, Text
from lossproof.render.plots import png
from lossproof.render.script import publish

SIZES = [2, 4, 5, 7, 8, 10, 11, 12, 13, 15]
LABELS = [0, 0, 0, 0, 0, 1, 0, 1, 1, 1]
FAR = 100
TABLES = {"ten tumours": (SIZES, LABELS), f"and one of {FAR} mm": ([*SIZES, FAR], [*LABELS, 1])}

figure = matplotlib.figure.Figure(figsize=(8.4, 3.2), layout="constrained")
left, right = figure.subplots(1, 2, sharey=True)
grid = np.linspace(-2, FAR + 4, 500)[:, None]
rows = {"least squares": [], "logistic": []}
for (name, (sizes, y)), style in zip(TABLES.items(), ["-", "--"], strict=True):
    X = np.array(sizes, dtype=float)[:, None]
    line = lp.Regressor("squared", C=np.inf).fit(X, y)
    curve = lp.Classifier("logistic", C=np.inf).fit(X, y)
    models = {
        "least squares": (left, (0.5 - line.intercept_) / line.coef_[0], line.predict),
        "logistic": (
            right,
            -curve.intercept_[0] / curve.coef_[0, 0],
            lambda X, curve=curve: curve.predict_proba(X)[:, 1],
        ),
    }
    for model, (axes, threshold, output) in models.items():
        wrong = np.count_nonzero((output(X) >= 0.5) != y)
        extent = f"{output(X).min():.2f} to {output(X).max():.2f}".replace("-", "−")
        rows[model].append((model, name, f"{threshold:.2f} mm", extent, str(wrong)))
        axes.plot(grid, output(grid), style, linewidth=2, label=name)
for axes, model in zip((left, right), rows, strict=True):
    axes.axhline(0.5, color="0.6", linewidth=0.8)
    axes.plot([*SIZES, FAR], [*LABELS, 1], "o", color="black", markersize=4)
    axes.set(title=model, xlabel="size (mm)", ylim=(-0.25, 1.35))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
left.set_ylabel("output")

experiment = (
    Text(
        f"Ten made-up tumours have the sizes {', '.join(map(str, SIZES))} mm and the labels "
        f"{', '.join(map(str, LABELS))}, where 1 is malignant. We fit a model and predict 1 if "
        f"its output is at least 0.5. Then we add a malignant tumour of {FAR} mm, which either "
        "model already gets right, and fit again."
    ),
    Table(
        ("model", "rows", "threshold", "outputs", "wrong"),
        (*rows["least squares"], *rows["logistic"]),
    ),
    Figure("least_squares_line.png", "Both models, without and with the far tumour."),
)
reason = (
    Text(
        "Squared error charges for an output far above 1, although with the label 1 that is "
        "on the right side. The line tilts to lower that charge, and its threshold moves past "
        "malignant tumours. Its outputs also leave the interval from 0 to 1, so they are not "
        "probabilities."
    ),
    Text(
        "The logistic loss tends to zero for a row that is right and sure, and so does its slope. "
        "The far tumour does not pull, and the two curves lie on top of each other."
    ),
)
publish(
    __file__,
    "Why a least-squares line is a poor classifier",
    [Section("One far point", experiment), Section("The reason", reason)],
    {"least_squares_line.png": png(figure)},
)
