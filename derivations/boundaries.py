"""The boundary is z = 0: a line in the features, and a circle or an ellipse in their squares."""

import matplotlib.figure
import numpy as np
import sympy as sp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import lossproof as lp
from lossproof.document import Figure, Section, Table, Text
from lossproof.render import model_plots
from lossproof.render.plots import png
from lossproof.render.script import publish

ROWS = 400
x1, x2 = sp.symbols("x_1 x_2")
SHAPES = {  # the power of the features, and the true b and w
    "line": (1, -3, (3, 3)),
    "circle": (2, -6, (3, 3)),
    "ellipse": (2, -6, (2, 8)),
}

random = np.random.default_rng(0)
figure = matplotlib.figure.Figure(figsize=(8.4, 3.1), layout="constrained")
rows = []
for axes, (shape, (power, b, w)) in zip(figure.subplots(1, 3), SHAPES.items(), strict=True):
    X = random.uniform(-2.2, 2.2, (ROWS, 2))
    y = (random.logistic(size=ROWS) < X**power @ w + b).astype(int)
    powers = FunctionTransformer(lambda X, power=power: X**power)
    model = make_pipeline(powers, lp.Classifier(C=np.inf)).fit(X, y)
    plain = lp.Classifier(C=np.inf).fit(X, y)
    model_plots.decision_boundary(model, X, y, ax=axes).set(title=shape, aspect="equal")
    axes.legend(loc="lower left", fontsize="small", framealpha=1)

    true = sp.Eq(sp.Rational(w[0], -b) * x1**power + sp.Rational(w[1], -b) * x2**power, 1)
    fitted = " and ".join(f"{c:.2f}" for c in model[-1].coef_[0] / -model[-1].intercept_[0])
    rows.append((shape, true, fitted, f"{model.score(X, y):.1%}", f"{plain.score(X, y):.1%}"))

b, w1, w2 = sp.symbols("b w_1 w_2")
theory = (
    Text(
        "A row is in class 1 when its score z is at least 0, so the boundary is z = 0. ",
        *("On the features themselves that is the line ", sp.Eq(w1 * x1 + w2 * x2 + b, 0), ". "),
        *("On their squares it is ", sp.Eq(w1 * x1**2 + w2 * x2**2 + b, 0), ". "),
        "If both weights have the sign opposite to b, this is an ellipse, and a circle when they "
        "are equal. The score is still linear in w, so the cost is still convex.",
    ),
)
experiment = (
    Text(
        f"For each shape we draw {ROWS} points, and draw each label with the probability that the "
        "true score gives. The fitted boundary is scaled to have 1 on its right side too. The "
        "last column is the accuracy of the best straight line."
    ),
    Table(("shape", "true boundary", "fitted factors", "accuracy", "with a line"), tuple(rows)),
    Figure("boundaries.png", "The fitted boundaries."),
)
publish(
    __file__,
    "Straight and curved boundaries",
    [Section("The boundary", theory), Section("Three fits", experiment)],
    {"boundaries.png": png(figure)},
)
