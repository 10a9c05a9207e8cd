"""95% intervals cover the truth about 95 times in 100, whatever the loss and the noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from threadpoolctl import threadpool_limits

import lossproof as lp

QUANTILE = "(y-z)*where(y<z, tau-1, tau)"
EXPECTILE = "(y-z)^2*where(y<z, 1-tau, tau)"
TRUTH = np.array([1.0, 2.0, 0.0])
ROWS, FITS = 300, 80
NORMAL, HEAVY = stats.norm(), stats.t(3)


@pytest.fixture(autouse=True)
def one_thread():
    """Thousands of tiny fits gain nothing from more, and other tests run beside them."""
    with threadpool_limits(1):
        yield


def regressor(loss, **parameters):
    return lp.Regressor(loss, np.inf, loss_params=parameters)


def assert_covers(model, draw, truth):
    """`draw` gives y for an X. Each fit has three intervals."""
    rng, hits = np.random.default_rng(0), []
    for _ in range(FITS):
        X = rng.standard_normal((ROWS, 2))
        y = draw(rng, X)
        table = model.fit(X, y).summary(X, y)
        hits.append((table.lower <= truth) & (truth <= table.upper))
    assert 0.90 <= np.mean(hits) <= 0.99


def line(size, noise=NORMAL, uneven=False, zero=0.0):
    def draw(rng, X):
        errors = (noise.ppf(rng.random(len(X))) - zero) * (0.5 + abs(X[:, 0]) if uneven else 1)
        return size * (TRUTH[0] + X @ TRUTH[1:] + errors)

    return draw


@pytest.mark.parametrize(
    ("model", "size", "noise", "uneven"),
    [
        (regressor("squared"), 1e-3, HEAVY, False),
        (regressor("squared"), 1e6, NORMAL, True),
        (regressor("huber", delta=1.35), 1e-3, NORMAL, True),
        (regressor("huber", delta=1.35), 10, HEAVY, True),
        (regressor("huber", delta=1.35), 1e6, NORMAL, False),
        (regressor("pseudo_huber", delta=1), 1e3, HEAVY, False),
        (regressor("log_cosh"), 3e4, NORMAL, True),
        (regressor("abs(z-y)"), 1e-3, HEAVY, True),
    ],
    ids=lambda value: getattr(value, "loss", None),
)
def test_a_loss_of_the_residual(model, size, noise, uneven):
    assert_covers(model, line(size, noise, uneven), size * TRUTH)


def test_a_quantile_in_the_tail():
    draw = line(1e6, uneven=True, zero=NORMAL.ppf(0.1))
    assert_covers(regressor(QUANTILE, tau=0.1), draw, 1e6 * TRUTH)


def test_an_expectile():
    zero = optimize.brentq(lambda m: 0.8 * (NORMAL.pdf(m) - m * NORMAL.sf(m)) - 0.1 * m, 0, 5)
    assert_covers(regressor(EXPECTILE, tau=0.9), line(1, uneven=True, zero=zero), TRUTH)


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (regressor("poisson"), lambda rng, mean: rng.poisson(mean)),
        (regressor("poisson"), lambda rng, mean: rng.negative_binomial(1, 1 / (1 + mean))),
        (regressor("poisson"), lambda rng, mean: rng.poisson(1e6 * mean) / 1e6),
        (regressor("negative_binomial", r=50), lambda rng, mean: mean * rng.exponential(size=ROWS)),
        (regressor("gamma"), lambda rng, mean: rng.gamma(mean**2 / 4, 4 / mean)),
    ],
    ids=["Poisson", "overdispersed", "underdispersed", "a wrong r", "a constant variance"],
)
def test_a_likelihood_whether_or_not_its_variance_is_right(model, draw):
    truth = np.array([2, 0.5, 0])
    assert_covers(model, lambda rng, X: draw(rng, np.exp(2 + 0.5 * X[:, 0])), truth)


@pytest.mark.parametrize("model", [regressor("huber", delta=1.35), regressor("log_cosh")])
def test_when_few_rows_carry_the_hessian_the_error_is_the_medians(model):
    rng, errors = np.random.default_rng(0), []
    for _ in range(20):
        X, y = rng.standard_normal((300, 1)), 30_000 * rng.standard_normal(300)
        errors.append(model.fit(X, y).summary(X, y).std_error["x0"])
    assert np.mean(errors) == pytest.approx(30_000 * np.sqrt(np.pi / 2 / 300), rel=0.15)


def test_a_quantiles_errors_tend_to_the_asymptotic_ones():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20_000, 1)), rng.standard_normal(20_000)
    table = regressor(QUANTILE, tau=0.75).fit(X, y).summary(X, y)
    expected = np.sqrt(0.75 * 0.25 / len(y)) / NORMAL.pdf(NORMAL.ppf(0.75))
    assert_allclose(table.std_error, expected, rtol=0.12)


def test_a_medians_errors_ignore_units_a_wild_row_and_the_form_of_x():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 2))
    y = np.append(100, line(1)(rng, X[1:]))
    wild = np.append(1e12, y[1:])
    errors = [
        regressor("abs(z-y)").fit(A, b).summary(A, b).std_error / unit
        for A, b, unit in ((X, y, 1), (X, 1e6 * y, 1e6), (X, wild, 1), (sparse.csr_array(X), y, 1))
    ]
    assert_allclose(errors[1:], [errors[0]] * 3, rtol=0.02)


def test_a_median_of_ties_is_refused():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 2)), rng.poisson(2, 300)
    with pytest.raises(lp.InferenceError, match="ties"):
        regressor("abs(z-y)").fit(X, y).summary(X, y)


@pytest.mark.parametrize("model", [regressor("huber", delta=1), regressor("abs(z-y)")])
def test_a_coefficient_that_one_row_decides_has_no_robust_error(model):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(300), np.arange(300) == 0])
    y = rng.standard_normal(300)
    table = model.fit(X, y).summary(X, y)
    assert table.std_error.isna().tolist() == [False, False, True]
    assert table.estimate.notna().all()
