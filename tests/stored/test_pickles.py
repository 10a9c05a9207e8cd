"""What each release pickled still opens, and gives what it gave then. Folders name the commits."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

HERE = Path(__file__).parent
RESULTS = {
    f"{path.parent.name}/{name}": results
    for path in sorted(HERE.glob("*/results.json"))
    for name, results in json.loads(path.read_text()).items()
}
SUMMARIES = json.loads((HERE / "7efd433" / "summaries.json").read_text())
# With no prediction to give, `predict` then returned the score.
GAVE_SCORES = ("943d6dd/regressor_without_prediction", "943d6dd/regressor_run_together")

ROWS = np.array([[0.5, -1.0], [-2.0, 0.25], [0.0, 3.0], [1.5, -0.5]])
LABELS = [1.0, 0.0, 1.0, 0.0]
CLASS_SCORES = np.array([[0.0, 1.0, -2.0], [3.0, 0.5, 0.25], [-1.0, -1.0, 4.0], [0.0, 0.0, 0.0]])


def stored(*kinds):
    names = [name for name in RESULTS if any(f"/{kind}" in name for kind in kinds)]
    return pytest.mark.parametrize("name", names)


@pytest.fixture(params=["as stored", "stored again"])
def thing(request, name):
    opened = pickle.loads((HERE / f"{name}.pickle").read_bytes())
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


@pytest.mark.parametrize(
    "name", [f"7efd433/{name}" for name in SUMMARIES if "7efd433/" + name in RESULTS]
)
def test_an_estimator_has_the_same_summary(name, thing):
    expected, X = SUMMARIES[Path(name).name], np.array(SUMMARIES["X"])
    X = X[:, :1] * [1, 2] if name.endswith("repeated") else X
    table = thing.summary(X, SUMMARIES[expected["y"]])
    assert [" ".join(np.ravel(term)) for term in table.index] == expected["terms"]
    np.testing.assert_allclose(table.std_error, expected["std_error"], rtol=1e-9)


@stored("objective")
def test_an_objective_gives_the_same(name, thing):
    scores = CLASS_SCORES if name.endswith("softmax") else np.array([-1.5, 0.25, 3.0, 0.5])
    scores = ROWS if name.endswith("scores") else scores
    assert_same(thing.metric(LABELS, scores), RESULTS[name]["metric"])
    assert_same(thing(LABELS, scores)[0], RESULTS[name]["gradient"])
    assert_same(thing.predict(scores), RESULTS[name]["predict"])


@stored("derivation", "kernels")
def test_kernels_give_the_same(name, thing):
    kernels = thing.compile() if "/derivation" in name else thing
    scores = CLASS_SCORES if name.endswith("softmax") else [-40.0, -1.5, 0.25, 3.0]
    for kernel in ("value", "gradient", "hessian"):
        found = getattr(kernels, kernel)(scores, LABELS, **RESULTS[name]["parameters"])
        assert_same(found, RESULTS[name][kernel])


@stored("classifier", "regressor")
def test_an_estimator_shows_clones_and_fits_again(name, thing):
    assert thing.get_params()["prediction"] is None and "prediction" not in repr(thing)
    X, y = np.array(SUMMARIES["X"]), SUMMARIES["three"]
    X, y = (ROWS, LABELS) if name.startswith("943d6dd") else (X, y)
    twin = clone(thing).set_params(C=1.0).fit(X, y)
    assert_same(thing.set_params(C=1.0).fit(X, y).coef_, twin.coef_)
