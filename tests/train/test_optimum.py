"""The coefficients are right, whatever one row or a constant adds to the cost."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from sklearn.linear_model import QuantileRegressor
from sklearn.svm import SVC
from threadpoolctl import threadpool_info, threadpool_limits

import lossproof as lp
from lossproof.train import threads
from lossproof.train.solvers import separation

HINGE, ABSOLUTE, FILL = "max(0, 1-y*z)", "abs(z-y)", 9.97e36
ROBUST = [("huber", {"delta": 1}), ("log_cosh", None), (ABSOLUTE, None)]


def data(n=200, p=2, seed=0):
    """X, a noisy line, and classes that follow it."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    z = X[:, 0] - X[:, 1] / 2
    return X, z + 3 + rng.standard_t(3, n), z + rng.logistic(size=n)


def theta(model):
    return np.c_[np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)]


def assert_same(ours, theirs, atol=1e-6):
    assert ours.optimum_ == theirs.optimum_ != "not reached"
    assert_allclose(theta(ours), theta(theirs), atol=atol)


def chunked(X):
    return da.from_array(X, (100, -1))


@pytest.mark.parametrize(("size", "columns"), [(1e12, 1), (1e12, None), (FILL, None)])
@pytest.mark.parametrize(
    ("settings", "classes"),
    [
        ({}, 2),
        ({"C": np.inf}, 2),
        ({"l1_ratio": 1}, 2),
        ({"loss": "probit"}, 2),
        ({"loss": HINGE}, 2),
        ({"C": np.inf}, 3),
    ],
)
def test_a_far_row_that_costs_nothing_changes_nothing(settings, classes, size, columns):
    X, _, latent = data()
    y = np.digitize(latent, [0] if classes == 2 else [-1, 1])
    plain, row = lp.Classifier(**settings).fit(X, y), np.array([[1.0, 0.3]])
    row[:, :columns] *= size
    assert_same(lp.Classifier(**settings).fit(np.r_[row, X], np.r_[plain.predict(row), y]), plain)


@pytest.mark.parametrize(
    ("n", "p", "form", "l1_ratio"),
    [
        (40_000, 5, np.array, 0),
        (2000, 300, np.array, 0),
        (40, 200, np.array, 0),
        (40, 200, np.array, 1),
        (300, 5, sparse.csr_array, 1),
        (200, 2, chunked, 0),
    ],
)
def test_nor_does_it_for_any_solver(n, p, form, l1_ratio):
    X, _, latent = data(n, p)
    model, row = lp.Classifier(l1_ratio=l1_ratio), 1e12 * np.eye(1, p)
    plain = lp.Classifier(l1_ratio=l1_ratio).fit(X, latent > 0)
    assert_same(model.fit(form(np.r_[row, X]), np.r_[True, latent > 0]), plain, atol=5e-4)


def test_a_far_row_with_the_wrong_label_holds_its_weight_at_zero():
    X, _, latent = data()
    ours = lp.Classifier().fit(np.r_[X, [[1e12, 0]]], np.r_[latent > 0, False])
    without = lp.Classifier().fit(X[:, 1:], latent > 0)
    assert_allclose(theta(ours), np.insert(theta(without), 1, 0, axis=1), atol=1e-6)


@pytest.mark.parametrize("far", [1e12, -1e15, FILL])
@pytest.mark.parametrize(("loss", "parameters"), ROBUST)
def test_a_robust_loss_does_not_care_how_far_an_outlier_is(loss, parameters, far):
    X, y, _ = data()
    models = [lp.Regressor(loss, loss_params=parameters) for _ in range(2)]
    assert_same(
        *(m.fit(X, np.r_[v, y[1:]]) for m, v in zip(models, (far, np.sign(far) * 1e3), strict=True))
    )


@pytest.mark.parametrize("n", [200, 300_000])
def test_nor_does_the_logistic_loss_how_far_an_offset_is(n):
    X, _, latent = data(n)
    offsets = (np.r_[np.sign(-latent[0]) * size, np.zeros(n - 1)] for size in (1e12, 1e3))
    assert_same(*(lp.Classifier().fit(X, latent > 0, offset=each) for each in offsets), atol=1e-4)


def test_rows_of_no_weight_may_hold_anything():
    X, y, _ = data()
    junk = np.r_[X, [[1e100, 1]] * 900], np.r_[abs(y), [1e300] * 900], np.arange(1100) < 200
    assert_same(lp.Regressor("poisson").fit(*junk), lp.Regressor("poisson").fit(X, abs(y)))


@pytest.mark.parametrize("loss", [ABSOLUTE, "log(cosh(z-y))"])
def test_a_constant_in_the_loss_changes_nothing(loss):
    X, y, _ = data()
    assert_same(lp.Regressor(f"{loss} + 1e15").fit(X, y), lp.Regressor(loss).fit(X, y))


@pytest.mark.parametrize(("loss", "parameters"), [*ROBUST, ("squared", None)])
def test_a_shift_of_y_moves_only_the_intercept(loss, parameters):
    X, y, _ = data()
    shifted, plain = (lp.Regressor(loss, loss_params=parameters).fit(X, y + s) for s in (1e9, 0))
    assert_allclose(theta(shifted) - [1e9, 0, 0], theta(plain), atol=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e100])
@pytest.mark.parametrize("loss", ["gamma", "log_cosh", ABSOLUTE])
def test_the_unit_of_a_column_changes_only_its_weight(loss, unit):
    X, y, _ = data()
    scaled, plain = (lp.Regressor(loss, np.inf).fit(X * [u, 1], abs(y)) for u in (unit, 1))
    assert_allclose(theta(scaled) * [1, unit, 1], theta(plain), atol=1e-6)


@pytest.mark.parametrize("means", [(1e12, 3, 20), (3, 1e12, 20), (3, 1e15, 20)])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_group_of_huge_counts_hides_no_other(means, spread):
    rng, group = np.random.default_rng(0), np.arange(150) % 3
    y = rng.poisson(np.take(means, group) * (1 + spread * rng.random(150)))
    X = np.eye(3)[group, 1:]
    predicted = lp.Regressor("poisson", np.inf).fit(X, y).predict(X[:3])
    assert_allclose(predicted, y.reshape(-1, 3).mean(axis=0), rtol=1e-7)


@pytest.mark.parametrize("unit", [1e6, 1e12])
@pytest.mark.parametrize("loss", [HINGE, f"{HINGE}^2"])
def test_a_hinge_finds_the_widest_margin_in_any_unit(loss, unit):
    X, _, _ = data(40)
    y = X[:, 0] > X[:, 1]
    ours, hard = lp.Classifier(loss).fit(X * unit, y), SVC(C=1e6, kernel="linear", tol=1e-9)
    assert (ours.decision_function(X * unit) * (2 * y - 1)).min() == pytest.approx(1, abs=1e-8)
    assert_allclose(ours.coef_ * unit, hard.fit(X, y).coef_, rtol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_a_linear_programme_among_outliers(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = data(rng.integers(20, 200), rng.integers(2, 6), seed)
    X[0, 0], y[1:4] = 10.0 ** rng.integers(7), rng.normal(0, 1e6, 3)
    weight = rng.exponential(size=len(y))
    theirs = QuantileRegressor(alpha=0).fit(X, y, weight)
    assert_allclose(
        theta(lp.Regressor(ABSOLUTE, np.inf).fit(X, y, weight)), theta(theirs), atol=1e-7
    )


@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_bisection_among_outliers(seed):
    """Nested root finding on the slopes, which no size of a term can mislead."""
    rng = np.random.default_rng(seed)
    X, y, latent = data(60, seed=seed)
    x = np.r_[rng.normal(0, 10.0 ** rng.integers(3, 12)), X[1:, 0]]
    if seed % 2:
        model, y, slope = lp.Classifier(), latent > 0, lambda z: special.expit(z) - y
    else:
        y[1] = 1e15
        model, slope = lp.Regressor("log_cosh"), lambda z: np.tanh(z - y)

    def intercept(w):
        return optimize.brentq(lambda b: slope(b + w * x).sum(), -99, 99, xtol=1e-14)

    w = optimize.brentq(
        lambda w: slope(intercept(w) + w * x) @ x + w, -9, 9, xtol=1e-25, maxiter=500
    )
    assert_allclose(theta(model.fit(x[:, None], y)), [[intercept(w), w]], rtol=1e-5)


def start_and_end(duration):
    rng = np.random.default_rng(0)
    start = (1.7e9 + 3e7 * rng.random(300)).round()
    end = start + duration * rng.random(300)
    share = (end - start) / duration
    return np.c_[start, end], np.c_[start / 3e7, share], 2 * share + rng.normal(0, 0.05, 300)


@pytest.mark.parametrize("duration", [30, 0.1])
@pytest.mark.parametrize(
    "settings", [{}, {"loss": ABSOLUTE}, {"C": 1e12}, {"C": 1e12, "l1_ratio": 1}]
)
def test_the_difference_of_two_unix_times_is_a_column(settings, duration):
    X, tidy, y = start_and_end(duration)
    ours, theirs = (lp.Regressor(**{"C": np.inf, **settings}).fit(A, y) for A in (X, tidy))
    assert ours.identified_.all() and ours.score(X, y) > 0.99
    assert_allclose(ours.predict(X), theirs.predict(tidy), atol=1e-3)


@pytest.mark.parametrize(("cuts", "firth"), [([1], True), ([0.5, 1.5], False)])
def test_and_so_it_is_for_classes(cuts, firth):
    X, tidy, y = start_and_end(30)
    y = np.digitize(y + np.random.default_rng(1).logistic(size=300), cuts)
    models = ((lp.Classifier(C=np.inf, firth=firth).fit(A, y), A) for A in (X, tidy))
    assert_allclose(*(model.predict_proba(A) for model, A in models), atol=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_column_that_differs_from_others_only_by_rounding_is_marked(form):
    X, _, y = start_and_end(30)
    X = np.c_[X, X[:, 0] / 3 + 0.1 * X[:, 1], X[:, 1] - X[:, 0]]
    assert lp.Regressor(C=np.inf).fit(form(X), y).identified_.tolist() == [True, True, False, False]


@pytest.mark.parametrize(("loss", "power"), [("(z^2-y)^2", 2), ("(z^4-y)^2", 4)])
def test_a_maximum_is_not_a_result(loss, power):
    X, _, _ = data()
    model = lp.Regressor(loss, np.inf, fit_intercept=False).fit(X, (X @ [2, -3]) ** power)
    assert_allclose(model.coef_ * np.sign(model.coef_[0]), [2, -3])


def test_an_optimum_on_the_edge_of_the_domain_is_reached():
    model = lp.Regressor("z - y*log(z)", np.inf, assume=["z > 0", "y >= 0"])
    assert_allclose(theta(model.fit(np.arange(5.0)[:, None], [3, 2, 1, 0, 0])), [[2.4, -0.6]])


def test_firths_fit_is_not_held_by_a_far_row():
    X, _, latent = data(2000)
    ours, plain = (lp.Classifier(C=np.inf, firth=True) for _ in range(2))
    assert_same(ours.fit(np.r_[X, [[1e12, 0]]], np.r_[latent > 0, True]), plain.fit(X, latent > 0))


def test_a_regressor_with_two_labels_starts_between_them():
    X, _, latent = data()
    ours = lp.Regressor("logistic").fit(X, latent > -1)
    assert_same(ours, lp.Classifier().fit(X, latent > -1))


def test_a_perfect_fit_of_a_quantile():
    X, _, _ = data()
    model = lp.Regressor("max(0.3*(y-z), 0.7*(z-y))", np.inf).fit(X, X @ [1, 2])
    assert_allclose(theta(model), [[0, 1, 2]], atol=1e-12)


def test_a_programme_that_fails_decides_nothing(monkeypatch):
    failure = SimpleNamespace(success=False, status=4)
    monkeypatch.setattr(separation, "linprog", lambda *args, **kwargs: failure)
    with pytest.raises(lp.ConvergenceError, match="Could not decide"):
        lp.Classifier(C=np.inf).fit([[0], [0], [0], [1], [1]], [0, 1, 0, 1, 1])


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_blas_gets_its_threads_back_after_fits_that_overlap_and_in_a_forked_child():
    X, _, latent = data(2000, 20)
    found, inside, done = blas_threads(), threading.Event(), threading.Event()

    def pause(message):
        inside.set()
        done.wait(60)

    def fork_and_outlast_the_first(message):
        if not done.is_set():
            assert blas_threads() == {1}
            if not (child := os.fork()):
                os._exit(blas_threads() != found)
            done.set()
            assert os.waitpid(child, 0)[1] == 0 and first.result(60)

    with ThreadPoolExecutor(1) as pool:  # whose thread lives on after its fit
        first = pool.submit(lp.Classifier().fit, X, latent > 0, progress=pause)
        inside.wait(60)
        lp.Classifier().fit(X, latent > 0, progress=fork_and_outlast_the_first)
        assert blas_threads() == found


def test_threads_stay_within_the_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0}, raising=False)
    with threadpool_limits(2), threads.borrowed() as count:
        assert count == 1
