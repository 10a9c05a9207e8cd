import numpy as np
import pytest

from lossproof.tables import metrics
from lossproof.tables.assignment import Arrays
from lossproof.tables.design import Design, Factor, Term
from lossproof.tables.features import Number
from lossproof.tables.model import LossSpec, TableModel


def model_of(classes):
    loss = LossSpec("logistic", labels=(0, 1)) if classes == 2 else LossSpec("softmax")
    coefficients = np.array([[0.2, 1.0], [0.0, -0.5], [0.1, 0.0]])[: 1 if classes == 2 else 3]
    design = Design((Number("x"),), (Term("x", (Factor(0),)),))
    return TableModel(loss, "y", tuple("abc"[:classes]), design, coefficients)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_short_cuts_for_many_rows_equal_scikit_learn(classes, monkeypatch):
    random = np.random.default_rng(0)
    X = random.choice([-900.0, -1, 0, 0.5, 2, 900], (500, 1))  # with ties, and sure mistakes
    model, rows = model_of(classes), Arrays(X, random.integers(classes, size=500))
    expected = metrics.measure(model, rows)
    monkeypatch.setattr(metrics, "MANY_ROWS", 0)
    found = metrics.measure(model, rows)
    for name in ("log_loss", "roc_auc"):
        assert found[name] == pytest.approx(expected[name], rel=1e-12)


def test_the_area_is_undefined_on_one_class():
    assert metrics.measure(model_of(2), Arrays(np.ones((3, 1)), np.ones(3, int)))["roc_auc"] is None
