"""Three classes: a score for each, softmax for the probabilities, and the largest score wins."""

import matplotlib.figure
import numpy as np

import lossproof as lp
from lossproof.document import Figure, Section, Table, Text
from lossproof.render import model_plots
from lossproof.render.plots import png
from lossproof.render.script import publish

CENTRES = {"apple": (7.5, 7.0), "lemon": (6.0, 8.2), "mandarin": (5.8, 5.6)}
NAMES = ["width (cm)", "height (cm)"]
SPREAD, EACH = 0.7, 60
NEW = np.array([[8, 7], [5.5, 8.5], [5.5, 5], [6.1, 6.9]])

y = np.repeat(list(CENTRES), EACH)
X = np.random.default_rng(0).normal([CENTRES[name] for name in y], SPREAD)
model = lp.Classifier(C=np.inf).fit(X, y)

figure = matplotlib.figure.Figure(figsize=(8.4, 3.5), layout="constrained")
left, right = figure.subplots(1, 2)
model_plots.decision_boundary(model, X, y, NAMES, left)
model_plots.roc(y, model.predict_proba(X), model.classes_, ax=right)


def cells(numbers, form):
    return tuple(format(number, form).replace("-", "−") for number in numbers)


fit = (
    Text(
        f"We draw {EACH} made-up fruits of each kind, with a normal spread of {SPREAD} cm about "
        "its typical width and height. Each class gets a linear score. Softmax raises e to each "
        "score and divides by the sum, which gives three probabilities that add up to 1."
    ),
    Text(
        "Adding one function to all three scores changes no probability, so only differences "
        "between the rows of this table matter. Each column is shifted to add up to 0."
    ),
    Table(
        ("class", "intercept", "width", "height"),
        tuple(
            (name, *cells([b, *w], ".2f"))
            for name, b, w in zip(model.classes_, model.intercept_, model.coef_, strict=True)
        ),
    ),
)
results = zip(NEW, model.predict_proba(NEW), model.predict(NEW), strict=True)
predictions = (
    Table(
        ("width", "height", *model.classes_, "class"),
        tuple((*cells(x, "g"), *cells(p, ".3f"), name) for x, p, name in results),
    ),
    Text(
        "The class with the largest score wins, even with a probability under 1/2, as in the last "
        "row. Two scores are equal along a line, so the regions have straight edges, which meet "
        f"where all three are equal. The model is right on {model.score(X, y):.1%} of its own rows."
    ),
    Figure("three_classes.png", "The three regions, and each class against the other two."),
)
publish(
    __file__,
    "Three classes",
    [Section("A score for each class", fit), Section("Predictions", predictions)],
    {"three_classes.png": png(figure)},
)
