import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

import lossproof as lp


def data(n=200, p=4, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    z = X @ rng.standard_normal((p, classes)) / np.sqrt(p)
    return X, (z + rng.gumbel(size=z.shape)).argmax(axis=1)


def reference(**settings):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12, **settings)


def assert_same_model(ours, theirs, atol=1e-7):
    assert_allclose(ours.coef_, theirs.coef_, atol=atol)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=atol)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        *map(lp.Classifier, ("logistic", "probit", "cloglog", "exponential", "squared_sigmoid")),
        lp.Classifier("focal", loss_params={"gamma": 2}),
        lp.Regressor(),
        lp.Regressor("poisson"),
    ],
    ids=repr,
)
def test_passes_scikit_learns_checks(model):
    check_estimator(model)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": 0.03},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3}},
        {"C": np.inf},
    ],
    ids=str,
)
def test_has_the_optimum_of_logistic_regression(classes, settings):
    X, y = data(classes=classes)
    weight = np.random.default_rng(1).integers(0, 4, len(y))
    ours = lp.Classifier(**settings).fit(X, y, weight)
    theirs = reference(**settings).fit(X, y, weight)
    assert_same_model(ours, theirs)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.optimum_ == "global"


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.4, 1])
def test_l1_gives_sagas_optimum_with_exact_zeros(classes, l1_ratio):
    X, y = data(p=8, classes=classes)
    ours = lp.Classifier(C=0.05, l1_ratio=l1_ratio).fit(X, y)
    theirs = LogisticRegression(C=0.05, l1_ratio=l1_ratio, solver="saga", tol=1e-11, max_iter=9999)
    assert_same_model(ours, theirs.fit(X, y), atol=1e-6)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert (ours.coef_ == 0).any()


def test_squared_error_is_ridge_and_the_elastic_net():
    X, _ = data()
    y = X @ [1, -2, 0, 0.01] + 5 + np.random.default_rng(1).standard_normal(len(X))
    assert_same_model(lp.Regressor(C=0.1).fit(X, y), Ridge(alpha=10).fit(X, y))
    net = ElasticNet(alpha=1 / (0.02 * len(X)), l1_ratio=0.7, tol=1e-12)
    assert_same_model(lp.Regressor(C=0.02, l1_ratio=0.7).fit(X, y), net.fit(X, y))


@pytest.mark.parametrize("n", [200, 40_000])
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        sparse.csr_matrix,
        sparse.coo_array,
        pd.DataFrame,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X.astype(int),
        np.float32,
    ],
)
def test_every_form_of_x_gives_the_same_fit(n, form):
    X, y = data(n)
    X = X.round()
    ours, theirs = lp.Classifier(tol=1e-13).fit(form(X), y), reference().fit(X, y)
    assert_same_model(ours, theirs, atol=1e-6)
    assert_allclose(ours.predict_proba(form(X)), theirs.predict_proba(X), atol=1e-6)


def test_text_labels_and_column_names():
    X, y = data(classes=3)
    frame, names = pd.DataFrame(X, columns=list("abcd")), np.array(["z", "x", "y"])
    model = lp.Classifier().fit(frame, pd.Series(names[y], dtype="category"))
    assert_array_equal(model.predict(frame), names[lp.Classifier().fit(X, y).predict(X)])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("bacd")])


def test_an_offset_is_a_column_with_coefficient_one():
    X, _ = data()
    exposure = np.random.default_rng(1).uniform(1, 1e4, len(X))
    y = np.random.default_rng(2).poisson(exposure * np.exp(X[:, 0] - 5))
    model = lp.Regressor("poisson").fit(X, y, offset=np.log(exposure))
    rates = lp.Regressor("poisson").fit(X, y / exposure, sample_weight=exposure)
    assert_same_model(model, rates)
    assert_allclose(model.predict(X, np.log(exposure)), exposure * rates.predict(X))


def test_predictions_use_the_derived_link_and_classes_the_sign():
    X, y = data()
    model = lp.Classifier("probit").fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], special.ndtr(model.decision_function(X)))
    model.coef_[:], model.intercept_[:] = 1, 0
    edge = np.array([[-1e-17, 0, 0, 0], [0, 0, 0, 0]])
    assert model.predict_proba(edge)[:, 1].tolist() == [0.5, 0.5]
    assert model.predict(edge).tolist() == [0, 1]


def test_other_losses_fit_each_class_against_the_rest():
    X, y = load_iris(return_X_y=True)
    ours, theirs = lp.Classifier("probit"), OneVsRestClassifier(lp.Classifier("probit"))
    assert_allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-12)


def test_a_regression_loss_classifies_with_labels_of_either_sign():
    X, y = data()
    ours, theirs = lp.Classifier("squared").fit(X, y), RidgeClassifier().fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("formula", ["log(1+exp(z)) - y*z", "log(1+exp(-y*z))"])
def test_a_bare_formula_gets_the_labels_that_it_was_written_for(formula):
    for classes in (2, 3):
        X, y = data(classes=classes)
        model = pickle.loads(pickle.dumps(lp.Classifier(formula).fit(X, y)))
        assert_allclose(model.predict_proba(X), reference().fit(X, y).predict_proba(X), atol=1e-7)


def test_the_score_and_label_can_be_named_and_the_prediction_given():
    X, y = data()
    named = {"scores": ["eta"], "labels": ["k"], "assume": "k >= 0", "prediction": "2*exp(eta)"}
    ours, theirs = lp.Regressor("exp(eta) - k*eta", **named), lp.Regressor("poisson").fit(X, y)
    assert_allclose(ours.fit(X, y).predict_scores(X, y), X @ theirs.coef_ + theirs.intercept_ + y)
    assert_allclose(ours.predict(X), 2 * theirs.predict(X))


def test_works_in_a_search_over_a_pipeline():
    X, y = data()
    pipeline = make_pipeline(StandardScaler(), lp.Classifier("focal"))
    grid = {"classifier__loss_params": [{"gamma": 0.5}, {"gamma": 2}], "classifier__C": [1e-6, 1]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_["classifier__C"] == 1
    assert search.best_estimator_[-1].optimum_ == "local"


def test_gradient_descent_takes_the_textbooks_steps():
    X, y = data()
    settings = {"solver": "gradient_descent", "learning_rate": 0.3, "max_iter": 50}
    model = lp.Classifier(C=np.inf, **settings).fit(X, y)
    w, b = np.zeros(4), 0.0
    for _ in range(50):
        error = special.expit(X @ w + b) - y
        w, b = w - 0.3 * error @ X / len(X), b - 0.3 * error.mean()
    assert_allclose([*model.coef_[0], *model.intercept_], [*w, b])
    assert model.cost_history_[0] == pytest.approx(np.log(2))
    assert len(model.cost_history_) == 51 and (np.diff(model.cost_history_) < 0).all()
    assert model.optimum_ == "not reached"


def test_gradient_descent_finds_its_own_rate_and_reports_a_bad_one():
    X, y = data()
    settings = {"C": 0.1, "l1_ratio": 0.5}
    model = lp.Classifier(solver="gradient_descent", max_iter=200, **settings).fit(X, y)
    assert_same_model(model, lp.Classifier(**settings).fit(X, y), atol=1e-6)
    with pytest.raises(lp.LossproofError, match="diverged"):
        lp.Regressor(solver="gradient_descent", learning_rate=100).fit(X, y)


def test_progress_and_a_limit_on_iterations():
    messages = []
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = lp.Classifier(max_iter=2).fit(*data(), progress=messages.append)
    assert (len(messages), model.n_iter_, model.optimum_) == (2, 2, "not reached")


X, Y = data()


def spoiled(array, value):
    array = array.astype(float)
    array.flat[-3] = value
    return array


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (lp.Classifier(), (spoiled(X, np.nan), Y), "NaN, in column 1"),
        (lp.Classifier(C=np.inf), (spoiled(X, np.inf), Y), "infinity, in column 1"),
        (lp.Classifier(), (sparse.csr_array(spoiled(X, np.nan)), Y), "NaN, in column 1"),
        (lp.Classifier(), (X, spoiled(Y, np.nan)), "y contains NaN"),
        (lp.Regressor(), (X, spoiled(Y, np.inf)), "y contains NaN or infinity"),
        (lp.Classifier(), (pd.DataFrame({"day": Y.astype("M8[s]")}), Y), "'day'] do not hold"),
        (lp.Classifier(), (X, 0 * Y), "one class"),
        (lp.Classifier(), (X, Y, Y), "class 0 has zero weight"),
        (lp.Classifier(class_weight={1: 0}), (X, Y), "class 1 has zero weight"),
        (lp.Classifier(), (X, Y, Y - 0.5), "negative"),
        (lp.Classifier(), (X, Y, None, Y[1:]), "offset has shape"),
        (lp.Regressor("poisson"), (X, Y - 1), "domain"),
        (lp.Regressor("logistic"), (X, Y + 1), "domain"),
        (lp.Regressor("huber"), (X, Y), "loss_params={'delta'"),
        (lp.Regressor("huber", loss_params={"delta": -1}), (X, Y), "domain"),
        (lp.Regressor("softplus"), (X, Y), "no label"),
        (lp.Regressor("softmax"), (X, Y), "Use Classifier"),
        (lp.Classifier("poisson"), (X, Y), "not a loss for two classes"),
        (lp.Classifier(C=0), (X, Y), "C must be positive"),
        (lp.Classifier(l1_ratio=2), (X, Y), "l1_ratio"),
        (lp.Classifier(firth=True), (X, Y), "C=np.inf"),
        (lp.Classifier("probit", np.inf, firth=True), (X, Y), "logistic"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(lp.LossproofError, match=message):
        model.fit(*arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("row", [0, 12_345, -1])
def test_nan_is_found_anywhere_in_large_data(row):
    X, y = data(40_000)
    model = lp.Classifier().fit(X, y)
    X[row, 2] = np.nan
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(ValueError, match="NaN, in column 2"):
            call()


def test_leaves_arrays_and_thread_settings_as_found():
    X, y = data(40_000)
    weight = np.ones(len(y))
    for array in (X, y, weight):
        array.flags.writeable = False
    with threadpool_limits(3), warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
        warnings.simplefilter("error")
        before = threadpool_info()
        models = list(pool.map(lambda _: lp.Classifier().fit(X, y, weight, weight), range(4)))
        assert threadpool_info() == before
    assert_array_equal(models[0].coef_, models[3].coef_)
