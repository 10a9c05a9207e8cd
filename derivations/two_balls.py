"""A tennis ball and a football: gradient descent on two rows, which have no optimum."""

import matplotlib.figure
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lossproof as lp
from lossproof.document import Figure, Section, Table, Text
from lossproof.render import model_plots
from lossproof.render.plots import png
from lossproof.render.script import publish
from lossproof.train.errors import SeparationError

NAMES = ["weight (g)", "circumference (in)"]
X, y = np.array([[85.5, 8.25], [450, 22]]), np.array(["tennis ball", "football"])
NEW = np.array([[50, 15.5]])
QUOTED = (9.7, 2.09, -0.47)


def descent(steps):
    return lp.Classifier(C=np.inf, solver="gradient_descent", learning_rate=1, max_iter=steps)


def row(name, classifier):
    model = make_pipeline(StandardScaler(), classifier).fit(X, y)
    length, cost = np.linalg.norm(classifier.coef_), classifier.cost_history_[-1]
    sure = model.predict_proba(NEW).max()
    return name, f"{length:.3f}", f"{cost:.5f}", f"{model.predict(NEW)[0]}, {sure:.4f}"


header = ("fit", "length of w", "cost", "the new ball, and its probability")
steps = Table(header, tuple(row(f"{n} steps", descent(n)) for n in (10, 100, 1000)))
penalised = Table(header, tuple(row(f"C = {C}", lp.Classifier(C=C)) for C in (1, 100)))
try:
    lp.Classifier(C=np.inf).fit(X, y)
except SeparationError as error:
    refusal = type(error).__name__

figure = matplotlib.figure.Figure(figsize=(8.4, 3.3), layout="constrained")
left, right = figure.subplots(1, 2)
model = make_pipeline(StandardScaler(), descent(100)).fit(X, y)
model_plots.decision_boundary(model, np.vstack([X, NEW]), [*y, "new"], NAMES, left)
left.plot(*NEW.T, "*", color="black", markersize=11, label="new ball")
left.legend(loc="lower center", fontsize="small")
model_plots.cost_by_iteration(model[-1].cost_history_, right).set_yscale("log")

by_descent = (
    Text(
        "A tennis ball weighs 85.5 grams and measures 8.25 inches round; a football, 450 and 22. "
        "What is a new ball of 50 grams and 15.5 inches? We standardise both features, start "
        "from w = 0 and b = 0, and take steps of size 1 down the mean logistic loss."
    ),
    steps,
    Figure("two_balls.png", "The boundary after 100 steps, and the cost on the way."),
)
no_optimum = (
    Text(
        "The steps never settle. A line separates the two rows, so doubling w and b keeps the "
        "boundary and makes both rows surer. The cost then falls towards 0, which no finite w "
        "reaches. The probability of the new ball only tells how long we ran. Asked for the "
        f"optimum with no penalty, lossproof raises {refusal}."
    ),
    Text("A penalty on the length of w gives the cost a minimum:"),
    penalised,
)
scores = {
    order: QUOTED[0] + columns @ QUOTED[1:]
    for order, columns in {"weight, circumference": X, "circumference, weight": X[:, ::-1]}.items()
}
quoted = (
    Text(
        "The coefficients (9.7, 2.09, −0.47), intercept first, are sometimes given as the answer. "
        "In either order of the features, both balls get scores of the same sign, so these "
        "coefficients do not tell them apart."
    ),
    Table(
        ("order", "z of the tennis ball", "z of the football"),
        tuple((order, *(f"{s:.2f}".replace("-", "−") for s in z)) for order, z in scores.items()),
    ),
)
sections = {
    "Gradient descent": by_descent,
    "Why there is no optimum": no_optimum,
    "A quoted answer": quoted,
}
publish(
    __file__,
    "Two balls",
    [Section(*section) for section in sections.items()],
    {"two_balls.png": png(figure)},
)
