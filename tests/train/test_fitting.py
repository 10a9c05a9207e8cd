"""Awkward but ordinary inputs. Each fit is compared with one that shares none of its code."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import lossproof as lp


def data(n, p=4, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    z = X @ rng.standard_normal(p) / np.sqrt(p) + shift
    return X, (rng.random(n) < special.expit(z)).astype(int)


def newton_gap(model, X, y):
    """The relative gap that one exact Newton step would close, on standardised columns."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, float)
    w, scale = model.coef_[0], np.where(np.ptp(X, axis=0), X.std(axis=0), 1)
    A = np.c_[np.ones(len(X)), (X - X.mean(axis=0)) / scale]
    z = A[:, 1:] @ (w * scale) + (model.intercept_ + X.mean(axis=0) @ w)
    p, ridge = special.expit(z), np.r_[0, 1 / scale**2] / model.C
    gradient = A.T @ (p - y) + ridge * np.r_[0, w * scale]
    hessian = (A.T * (p * (1 - p))) @ A + np.diag(ridge)
    size = np.sqrt(hessian.diagonal()) + 1e-100
    step = np.linalg.lstsq(hessian / size / size[:, None], gradient / size)[0] / size
    cost = np.logaddexp(0, (1 - 2 * y) * z).sum() + w @ w / 2 / model.C
    return gradient @ step / 2 / cost


def timestamps(X, y):
    return np.c_[X[:, 1:], 1.7e9 + 1e3 * X[:, 0]], y


def scales(X, y):
    return X * [1e-8, 1e-3, 1e3, 1e8], y


def float32_years(X, y):
    return np.c_[X[:, 1:], (2000 + 5 * X[:, 0]).round()].astype(np.float32), y


def rare_dummy(X, y):
    dummy = np.zeros(len(y))
    dummy[[*np.flatnonzero(y)[:3], np.flatnonzero(1 - y)[-1]]] = 1
    return np.c_[X, dummy], y


def sorted_by_label(X, y):
    return X[np.argsort(y)], np.sort(y)


def duplicate_and_constant(X, y):
    return np.c_[X, X[:, 1], np.full(len(y), 0.1)], y


def start_and_end(X, y):
    start = 1.7e9 + 1e7 * X[:, 0]
    return np.c_[start, start + 1e3 * X[:, 1], X[:, 2:]], y


AWKWARD = [timestamps, scales, float32_years, rare_dummy, sorted_by_label]
AWKWARD += [duplicate_and_constant, start_and_end]


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize(
    ("n", "form"), [(300, np.array), (40_000, np.array), (300, sparse.csr_array)]
)
@pytest.mark.parametrize("spoil", AWKWARD)
def test_reaches_the_optimum(spoil, n, form, C):
    X, y = spoil(*data(n))
    assert newton_gap(lp.Classifier(C=C).fit(form(X), y), X, y) < 1e-8


@pytest.mark.parametrize("spoil", [timestamps, scales, float32_years])
def test_units_do_not_change_the_probabilities(spoil):
    X, y = spoil(*data(2000))
    standard = (X - X.mean(axis=0, dtype=float)) / X.std(axis=0, dtype=float)
    ours, plain = (lp.Classifier(C=np.inf).fit(A, y).predict_proba(A) for A in (X, standard))
    assert_allclose(ours, plain, atol=1e-8)


@pytest.mark.parametrize("C", [1, np.inf])
def test_five_positives_in_half_a_million(C):
    X, y = data(500_000, 2)
    y[:] = 0
    y[np.argsort(X[:, 0])[[-9, -700, -5000, -40_000, -200_000]]] = 1
    model = lp.Classifier(C=C).fit(X, y)
    assert newton_gap(model, X, y) < 1e-8 and model.coef_[0, 0] > 1


def test_a_rare_column_gets_its_coefficient_and_not_just_a_low_cost():
    X, y = rare_dummy(*data(100_000, shift=-4))
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-14).fit(X, y)
    assert_allclose(lp.Classifier().fit(X, y).coef_, theirs.coef_, atol=1e-4)


def test_marks_the_columns_that_repeat_others():
    X, y = data(300)
    level = np.eye(3)[np.arange(300) % 3]
    model = lp.Classifier(C=np.inf).fit(np.c_[X, 3 * X[:, 1] + 1, np.ones(300), level], y)
    assert model.identified_.tolist() == [True] * 4 + [False, False, True, True, False]
    reduced = lp.Classifier(C=np.inf).fit(np.c_[X, level[:, :2]], y)
    assert_allclose(model.coef_[:, model.identified_], reduced.coef_)
    assert not model.coef_[:, ~model.identified_].any()


@pytest.mark.parametrize("shape", [(40, 400), (3000, 400)])
@pytest.mark.parametrize("mixed", [False, True])
def test_wide_data(shape, mixed):
    X, y = data(*shape)
    if mixed:
        X = (X + 3 * X[:, :1] + 1) * np.geomspace(1e-2, 1e3, X.shape[1])
    assert newton_gap(lp.Classifier().fit(X, y), X, y) < 1e-8


@pytest.mark.parametrize("rows", [np.arange(30), np.arange(40) % 30], ids=["distinct", "repeated"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_more_columns_than_rows_in_any_units(rows, l1_ratio):
    X, _ = data(30, 300)
    X, y = (X * np.geomspace(1e-4, 1e3, 300))[rows], 5 + np.sin(np.arange(len(rows)))
    model = lp.Regressor(l1_ratio=l1_ratio).fit(X, y)
    w, error = model.coef_, model.predict(X) - y
    gradient = error @ X + (1 - l1_ratio) * w
    assert_allclose(gradient[w != 0], -l1_ratio * np.sign(w[w != 0]), atol=1e-6)
    assert (np.abs(gradient[w == 0]) <= l1_ratio + 1e-6).all() and abs(error.sum()) < 1e-9


def test_a_narrow_valley_is_not_missed_in_wide_data():
    X, y = data(4000, 400)
    X[:, :2] = np.c_[1e7 * X[:, 0], 1e7 * X[:, 0] + 10 * X[:, 1]]
    assert newton_gap(lp.Classifier().fit(X, y), X, y) < 1e-8


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_wide_sparse_data_meet_the_optimality_conditions(l1_ratio):
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 30_000), density=1e-3, format="csr", rng=rng)
    y = (X @ rng.standard_normal(30_000) > 0).astype(int)
    tracemalloc.start()
    model = lp.Classifier(C=2, l1_ratio=l1_ratio).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 30_000 * 8 / 20
    w, error = model.coef_[0], model.predict_proba(X)[:, 1] - y
    gradient = 2 * error @ X + (1 - l1_ratio) * w
    assert_allclose(gradient[w != 0], -l1_ratio * np.sign(w[w != 0]), atol=2e-3)
    assert (np.abs(gradient[w == 0]) <= l1_ratio + 2e-3).all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_real_data_meet_the_optimality_conditions(load, l1_ratio):
    X, y = load(return_X_y=True)
    X, y = X[y < 4], y[y < 4]
    model = lp.Classifier(l1_ratio=l1_ratio).fit(X, y)
    w, error = model.coef_, model.predict_proba(X) - np.eye(y.max() + 1)[y]
    gradient = error.T[-len(w) :] @ X + (1 - l1_ratio) * w
    assert_allclose(gradient[w != 0], -l1_ratio * np.sign(w[w != 0]), atol=2e-3)
    assert (np.abs(gradient[w == 0]) <= l1_ratio + 2e-3).all()


def test_many_classes_on_many_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 20))
    y = (X[:, :8] + rng.gumbel(size=(8000, 8))).argmax(axis=1)
    X = (X + X[:, :1]) * np.geomspace(0.1, 100, 20)
    with threadpool_limits(1):
        theirs = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert_allclose(lp.Classifier().fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=5e-4)


@pytest.mark.parametrize("level", [-3, 0, 20])
def test_counts_of_any_size(level):
    X, _ = data(2000)
    y = np.random.default_rng(1).poisson(np.exp(level + X[:, 0]))
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-12, maxiter=30)
    model = lp.Regressor("poisson", np.inf).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], theirs.params, atol=1e-7)


def regression(n=150):
    X, _ = data(n)
    return X, X @ [1, -2, 0, 0.1] + 3 + np.random.default_rng(1).standard_t(2, n)


@pytest.mark.parametrize("l1", [0, 20])
def test_a_kinked_loss_reaches_the_linear_programmes_optimum(l1):
    X, y = regression()
    theirs = QuantileRegressor(alpha=l1 / 2 / len(y)).fit(X, y)
    ours = lp.Regressor("abs(z-y)", 1 / l1 if l1 else np.inf, 1).fit(X, y)
    costs = [np.abs(m.predict(X) - y).sum() + l1 * np.abs(m.coef_).sum() for m in (ours, theirs)]
    assert costs[0] == pytest.approx(costs[1], rel=1e-8)
    assert (ours.coef_ == 0).tolist() == (theirs.coef_ == 0).tolist()


def test_the_hinge_gives_a_support_vector_machine():
    X, y = data(200)
    ours, theirs = (
        lp.Classifier("max(0, 1-y*z)").fit(X, y),
        SVC(kernel="linear", tol=1e-9).fit(X, y),
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert ours.optimum_ == "global"


@pytest.mark.parametrize(("loss", "parameters"), [("huber", {"delta": 1}), ("log_cosh", None)])
def test_a_robust_loss_on_large_targets_is_the_median(loss, parameters):
    X, y = regression()
    ours = lp.Regressor(loss, np.inf, loss_params=parameters).fit(X, 1e7 * y)
    assert_allclose(ours.coef_ / 1e7, QuantileRegressor(alpha=0).fit(X, y).coef_, atol=1e-5)


def test_a_loss_that_is_not_convex_descends_to_a_minimum_and_says_that_it_is_local():
    X, y = np.array([[1.0], [1], [1], [20]]), [0, 0, 1, 1]
    model = lp.Classifier("squared_sigmoid", np.inf, fit_intercept=False).fit(X, y)
    assert model.coef_[0, 0] == pytest.approx(0.115918, abs=1e-6)
    assert model.optimum_ == "local" and (np.diff(model.cost_history_) <= 1e-15).all()


def test_scores_stay_in_the_domain_of_the_loss():
    X = np.random.default_rng(0).random((200, 1))
    y = np.random.default_rng(1).poisson(0.5 + 20 * X[:, 0])
    model = lp.Regressor("z - y*log(z)", np.inf, assume=["z > 0", "y >= 0"]).fit(X, y)
    A = sm.add_constant(X)
    theirs = optimize.root(lambda theta: (1 - y / (A @ theta)) @ A, [0.5, 20], tol=1e-13)
    assert_allclose([model.intercept_, *model.coef_], theirs.x, rtol=1e-7)


def test_a_mapped_file_is_read_without_a_copy(tmp_path):
    X, y = data(200_000, 64)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    model = lp.Classifier().fit(mapped, y)
    model.predict(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_allclose(model.coef_, lp.Classifier().fit(X, y).coef_)


def test_a_catalogue_loss_needs_no_sympy():
    code = (
        "import sys, lossproof as lp; X, y = [[0], [1], [2], [3]], [0, 1, 0, 1];"
        "lp.Classifier('probit', float('inf')).fit(X, y).summary(X, y);"
        "assert not {'sympy', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_bounded_loss_finds_the_line_among_far_outliers():
    X, y = regression(500)
    y = 10 * y + 5000 * (np.arange(500) < 50)
    model = lp.Regressor("1 - exp(-(z-y)^2/200)", np.inf).fit(X, y)
    assert_allclose(model.coef_, [10, -20, 0, 1], atol=2)


@pytest.mark.parametrize("loss", ["squared", "abs(z-y)"])
def test_a_perfect_fit(loss):
    X, _ = data(100)
    assert_allclose(lp.Regressor(loss, np.inf).fit(X, X @ [1, 2, 3, 4] + 5).coef_, [1, 2, 3, 4])


@pytest.mark.parametrize("C", [1, np.inf])
def test_refuses_a_loss_with_no_floor_and_a_column_that_overflows(C):
    X, y = regression()
    with pytest.raises(lp.LossproofError, match="without bound"):
        lp.Regressor("y*z", C).fit(X, y)
    with pytest.raises(lp.LossproofError, match="overflow"):
        lp.Regressor(C=C).fit(X * [1, 1e200, 1, 1], y)
