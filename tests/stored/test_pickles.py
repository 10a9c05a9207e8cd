"""What the release at commit 943d6dd pickled still opens, and gives what it gave then."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

FOLDER = Path(__file__).with_name("943d6dd")
RESULTS = json.loads((FOLDER / "results.json").read_text())
# With no prediction to give, `predict` then returned the score.
GAVE_SCORES = ("regressor_without_prediction", "regressor_run_together")

ROWS = np.array([[0.5, -1.0], [-2.0, 0.25], [0.0, 3.0], [1.5, -0.5]])
LABELS = [1.0, 0.0, 1.0, 0.0]
CLASS_SCORES = np.array([[0.0, 1.0, -2.0], [3.0, 0.5, 0.25], [-1.0, -1.0, 4.0], [0.0, 0.0, 0.0]])


def stored(*kinds):
    return pytest.mark.parametrize("name", [name for name in RESULTS if name.startswith(kinds)])


@pytest.fixture(params=["as stored", "stored again"])
def thing(request, name):
    opened = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    return opened if request.param == "as stored" else pickle.loads(pickle.dumps(opened))


def assert_same(found, expected):
    if np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-13)
    else:
        assert list(found) == expected


@stored("classifier", "regressor")
def test_an_estimator_predicts_the_same(name, thing):
    rows = pd.DataFrame(ROWS, columns=["age", "dose"]) if name.endswith("named") else ROWS
    for method, expected in RESULTS[name].items():
        method = "predict_scores" if name in GAVE_SCORES else method
        assert_same(getattr(thing, method)(rows), expected)


@stored("objective")
def test_an_objective_gives_the_same(name, thing):
    scores = CLASS_SCORES if name.endswith("softmax") else np.array([-1.5, 0.25, 3.0, 0.5])
    assert_same(thing.metric(LABELS, scores), RESULTS[name]["metric"])
    assert_same(thing(LABELS, scores)[0], RESULTS[name]["gradient"])
    assert_same(thing.predict(scores), RESULTS[name]["predict"])


@stored("derivation", "kernels")
def test_kernels_give_the_same(name, thing):
    kernels = thing.compile() if name.startswith("derivation") else thing
    scores = CLASS_SCORES if name.endswith("softmax") else [-40.0, -1.5, 0.25, 3.0]
    for kernel in ("value", "gradient", "hessian"):
        found = getattr(kernels, kernel)(scores, LABELS, **RESULTS[name]["parameters"])
        assert_same(found, RESULTS[name][kernel])


@stored("classifier", "regressor")
def test_an_estimator_shows_clones_and_fits_again(name, thing):
    assert thing.get_params()["prediction"] is None and "prediction" not in repr(thing)
    twin = clone(thing).set_params(C=1.0).fit(ROWS, LABELS)
    assert_same(thing.set_params(C=1.0).fit(ROWS, LABELS).coef_, twin.coef_)
