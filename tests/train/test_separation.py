import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import lossproof as lp
from lossproof.train.errors import SeparationError
from lossproof.train.solvers import separation


def data(n, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n, 4)), columns=list("abcd"))
    return X, (X.to_numpy()[:, :classes] + rng.gumbel(size=(n, classes))).argmax(axis=1)


def blamed(X, y, loss="logistic", kind=lp.Classifier, **fit):
    with pytest.raises(SeparationError, match="separation") as caught:
        kind(loss, C=np.inf).fit(X, y, **fit)
    return caught.value.columns


def dummy(rows, n):
    return np.isin(np.arange(n), rows) * 1.0


@pytest.mark.parametrize(
    "loss", ["logistic", "probit", "cloglog", "exponential", "squared_sigmoid"]
)
def test_quasi_separation(loss):
    X = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 1]})
    assert blamed(X, [0, 1, 0, 1, 1, 1, 1], loss) == ("x",)


@pytest.mark.parametrize("n", [100, 50_000])
def test_names_only_the_columns_at_fault(n):
    X, y = data(n)
    assert blamed(X, X.b > 0.3) == ("b",)
    assert blamed(X * [1e8, 1, 1e-8, 1], X.a + X.c > 0) == ("a", "c")
    X = X.assign(u=dummy(np.flatnonzero(y)[:4], n), v=dummy(np.flatnonzero(1 - y)[:2], n))
    assert blamed(X, y) == ("u", "v")
    assert blamed(sparse.csr_array(X.to_numpy()), y) == ("x4", "x5")


def test_one_class_of_several():
    X, y = data(300, classes=3)
    assert blamed(X.assign(u=dummy(np.flatnonzero(y != 1)[:20], 300)), y) == ("u",)


def test_counts_that_are_all_zero_in_a_group_or_overall():
    X, y = data(200, classes=4)
    X = X.assign(u=dummy(np.flatnonzero(y == 0)[:5], 200))
    assert blamed(X, y, "poisson", lp.Regressor) == ("u",)
    with pytest.raises(SeparationError, match="intercept"):
        lp.Regressor("poisson").fit(X, 0 * y)


def test_rows_of_no_weight_do_not_hide_it():
    X, y = [[0], [1], [2], [3], [4]], [0, 0, 1, 1, 0]
    assert blamed(X, y, sample_weight=[1, 1, 1, 1, 0]) == ("x0",)


def test_more_columns_than_rows():
    X = np.random.default_rng(0).standard_normal((30, 100))
    assert blamed(X, np.arange(30) % 2)


def test_agrees_with_the_whole_linear_programme():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(40):
        X, y = rng.integers(0, 3, (12, 3)), np.arange(12) % 2
        A = np.c_[np.ones(12), X] * (2 * y - 1)[:, None]
        separated = -optimize.linprog(-A.sum(axis=0), -A, np.zeros(12), bounds=(-1, 1)).fun > 1e-7
        verdicts.add(separated)
        if separated:
            assert blamed(X, y)
        else:
            assert lp.Classifier(C=np.inf).fit(X, y).optimum_ == "global"
    assert verdicts == {True, False}


def test_one_overlapping_row_is_enough_for_an_optimum():
    x = np.append(np.linspace(-1, 1, 1000), 0.002)[:, None]
    assert lp.Classifier(C=np.inf).fit(x, np.append(x[:-1] > 0, False)).coef_[0, 0] > 100


def test_a_loss_that_reaches_its_floor_has_an_optimum():
    X, _ = data(50)
    model = lp.Classifier("max(0, 1-y*z)", C=np.inf).fit(X, X.a > 0)
    assert model.score(X, X.a > 0) == 1


def test_an_ordinary_fit_runs_no_linear_programme(monkeypatch):
    monkeypatch.delattr(separation, "linprog")
    for n in (200, 50_000):
        assert lp.Classifier(C=np.inf).fit(*data(n)).optimum_ == "global"


def test_the_error_survives_a_pickle_and_its_remedies_work():
    X, y = pd.DataFrame({"grams": [85.5, 450]}), [0, 1]
    with pytest.raises(ValueError, match=r"'grams'.*finite C.*firth=True") as caught:
        lp.Classifier(C=np.inf).fit(X, y)
    assert pickle.loads(pickle.dumps(caught.value)).columns == ("grams",)
    for model in (lp.Classifier(), lp.Classifier(C=np.inf, firth=True)):
        assert model.fit(X, y).predict(X).tolist() == y
