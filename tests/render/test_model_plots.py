import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import lossproof as lp
from lossproof.render import model_plots


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_curve_is_the_models_probability_and_labels_stay_text(ax):
    X = pd.DataFrame({"$x^$": [1.0, 2, 3, 4, 5, 6]})
    model = lp.Classifier().fit(X, y := np.array(["_a", "_a", "b", "_a", "b", "b"]))
    x, p = model_plots.fitted_curve(model, X, y, ax=ax).lines[0].get_data()
    assert p == pytest.approx(1 / (1 + np.exp(-model.coef_[0, 0] * x - model.intercept_[0])))
    assert [text.get_text().strip() for text in ax.get_legend().texts] == ["_a", "b"]
    ax.figure.savefig(io.BytesIO())  # raises if the name is set as maths


def test_a_polynomial_boundary_is_curved(ax):
    X = np.random.default_rng(0).uniform(-2, 2, (1000, 2))
    y = np.hypot(*X.T) < 1
    model = make_pipeline(PolynomialFeatures(2), lp.Classifier(C=100)).fit(X, y)
    model_plots.decision_boundary(model, X, y, ax=ax)
    outline = next(c for c in ax.collections if not getattr(c, "filled", True))
    assert np.hypot(*outline.get_paths()[0].vertices.T) == pytest.approx(1, abs=0.06)


def test_true_probabilities_lie_on_the_diagonal(ax):
    random = np.random.default_rng(0)
    p = random.random(20_000)
    y, both = (random.random(len(p)) < p).astype(int), np.column_stack([1 - p, p])
    predicted, observed = model_plots.calibration(y, both, [0, 1], ax=ax).lines[1].get_data()
    assert len(predicted) == 10
    assert observed == pytest.approx(predicted, abs=0.04)
    curve = model_plots.roc(y, both, [0, 1], ax=Figure().subplots()).lines[1]
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(roc_auc_score(y, p))


def test_the_wrong_number_of_features_is_named(ax):
    with pytest.raises(lp.LossproofError, match=r"\(n, 2\)"):
        model_plots.decision_boundary(None, np.ones((4, 3)), np.ones(4), ax=ax)
