import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special

import lossproof as lp
from lossproof.train.errors import InferenceError

SPECTOR = sm.datasets.spector.load_pandas()
X, Y = SPECTOR.exog, SPECTOR.endog
A = sm.add_constant(X)
COUNTS = np.random.default_rng(0).poisson(np.exp(X.GPA / 2))
LINKS = sm.families.links


def assert_matches(table, result):
    interval = np.asarray(result.conf_int()).T
    columns = [result.params, result.bse, result.tvalues, result.pvalues, *interval]
    assert_allclose(table, np.column_stack(columns), rtol=2e-6)


@pytest.mark.parametrize("errors", [None, "expected", "robust"])
@pytest.mark.parametrize(
    ("model", "family", "y"),
    [
        (lp.Classifier("logistic"), sm.families.Binomial(), Y),
        (lp.Classifier("probit"), sm.families.Binomial(LINKS.Probit()), Y),
        (lp.Classifier("cloglog"), sm.families.Binomial(LINKS.CLogLog()), Y),
        (lp.Regressor("poisson"), sm.families.Poisson(), COUNTS),
        (lp.Regressor("gamma"), sm.families.Gamma(LINKS.Log()), COUNTS + 0.5),
        (lp.Regressor("squared"), sm.families.Gaussian(), COUNTS),
        (
            lp.Regressor("negative_binomial", loss_params={"r": 4}),
            sm.families.NegativeBinomial(alpha=1 / 4),
            COUNTS,
        ),
    ],
    ids=lambda value: getattr(value, "loss", ""),
)
def test_matches_statsmodels(model, family, y, errors):
    glm = sm.GLM(y, A, family)
    expected = glm.fit(tol=1e-14, tol_criterion="params", maxiter=200)
    covariance = "HC0" if errors == "robust" else "nonrobust"
    observed = glm.fit(expected.params, method="newton", max_start_irls=0, cov_type=covariance)
    table = model.set_params(C=np.inf).fit(X, y).summary(X, y, errors=errors)
    assert_matches(table, expected if errors == "expected" else observed)
    assert table.index.tolist() == ["intercept", "GPA", "TUCE", "PSI"]
    assert table.columns.tolist() == ["estimate", "std_error", "z", "p_value", "lower", "upper"]
    assert table.attrs["errors"] == (errors or "observed")
    assert (
        table.attrs["log_likelihood"] == model.log_likelihood(X, y) == pytest.approx(expected.llf)
    )


@pytest.mark.parametrize("errors", ["observed", "robust"])
def test_softmax_compares_each_class_with_the_first(errors):
    anes = sm.datasets.anes96.load_pandas()
    X, y = anes.exog, anes.endog
    covariance = "HC0" if errors == "robust" else "nonrobust"
    theirs = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, cov_type=covariance)
    table = lp.Classifier(C=np.inf).fit(X, y).summary(X, y, errors=errors)
    assert_allclose(table.estimate, theirs.params.T.stack(), rtol=1e-6)
    assert_allclose(table.std_error, theirs.bse.T.stack(), rtol=1e-6)
    assert table.index[0] == (1, "intercept")
    assert table.attrs["log_likelihood"] == pytest.approx(theirs.llf)


def test_a_likelihood_is_known_by_its_values():
    ours = lp.Regressor("3*(y-z)^2 + y", np.inf).fit(X, COUNTS).summary(X, COUNTS)
    assert_matches(ours, sm.OLS(COUNTS, A).fit(use_t=False))


@pytest.mark.parametrize("errors", ["observed", "expected", "robust"])
def test_weights_count_as_repeated_rows(errors):
    weight = np.arange(len(Y)) % 4
    rows = np.repeat(np.arange(len(Y)), weight)
    tables = [
        lp.Classifier("probit", np.inf).fit(*data).summary(*data, errors=errors)
        for data in ((X, Y, weight), (X.iloc[rows], Y[rows]))
    ]
    assert_allclose(*tables, rtol=1e-6)


def test_sparse_input_an_offset_no_intercept_and_another_level():
    offset, S = np.linspace(0, 1, len(Y)), sparse.csr_array(X.to_numpy())
    model = lp.Regressor("poisson", np.inf, fit_intercept=False).fit(S, COUNTS, offset=offset)
    theirs = sm.Poisson(COUNTS, X, offset=offset).fit(disp=0)
    table = model.summary(S, COUNTS, offset=offset, level=0.5)
    assert_allclose(table[["lower", "upper"]], theirs.conf_int(0.5), rtol=1e-6)


def test_a_column_that_is_not_identified_has_no_estimate():
    wider = X.assign(twice=2 * X.GPA)
    table = lp.Classifier(C=np.inf).fit(wider, Y).summary(wider, Y)
    assert table.loc["twice"].isna().all()
    assert_matches(table.drop("twice"), sm.Logit(Y, A).fit(disp=0))


def test_firth_adds_a_half_to_each_cell_of_a_table():
    x, y = np.array([[0], [0], [0], [0], [1], [1], [1]]), [0, 1, 0, 1, 1, 1, 1]
    table = lp.Classifier(C=np.inf, firth=True).fit(x, y).summary(x, y)
    assert_allclose(table.estimate, [0, np.log(3.5 / 0.5)], atol=1e-7)
    assert_allclose(table.std_error, np.sqrt([1, 1 + 1 / (3 * 7 / 64)]), rtol=1e-7)


def test_firth_solves_the_modified_score_equations():
    p = special.expit(lp.Classifier(C=np.inf, firth=True).fit(X, Y).decision_function(X))
    hat = (np.linalg.qr(A.to_numpy() * np.sqrt(p * (1 - p))[:, None])[0] ** 2).sum(axis=1)
    assert_allclose((Y - p + hat * (0.5 - p)) @ A, 0, atol=1e-6)


@pytest.mark.parametrize(
    "model", [lp.Classifier("exponential", np.inf), lp.Classifier(C=np.inf, class_weight={1: 5})]
)
def test_a_cost_that_is_no_likelihood_gets_only_robust_errors(model):
    table = model.fit(X, Y).summary(X, Y)
    assert table.attrs["errors"] == "robust" and "log_likelihood" not in table.attrs
    with pytest.raises(InferenceError, match="not a known likelihood"):
        model.summary(X, Y, errors="observed")


def test_class_weights_do_not_count_as_more_rows():
    doubled = lp.Classifier(C=np.inf, class_weight={0: 2, 1: 2}).fit(X, Y).summary(X, Y)
    assert_matches(doubled, sm.Logit(Y, A).fit(disp=0, cov_type="HC0"))


@pytest.mark.parametrize(
    ("model", "y", "rows", "message"),
    [
        (lp.Classifier(), Y, 32, "penalty"),
        (lp.Classifier(C=np.inf), Y, 25, "not the optimum"),
        (lp.Classifier(C=np.inf, solver="gradient_descent", max_iter=5), Y, 32, "need an optimum"),
        (lp.Classifier("probit", np.inf), np.arange(32) % 3, 32, "against the rest"),
        (lp.Classifier("max(0, 1-y*z)", np.inf), Y, 32, "corner"),
    ],
)
def test_refuses_where_the_errors_would_be_invalid(model, y, rows, message):
    with pytest.raises(InferenceError, match=message):
        model.fit(X, y).summary(X[:rows], y[:rows])


@pytest.mark.parametrize("unit", [1e-9, 0.1, 1e20])
def test_weights_that_are_not_whole_are_not_counts(unit):
    weight = unit * X.GPA
    model = lp.Regressor(C=np.inf).fit(X, COUNTS, weight)
    table, theirs = model.summary(X, COUNTS, weight), sm.WLS(COUNTS, A, X.GPA)
    assert_matches(table, theirs.fit(cov_type="HC0"))
    assert table.attrs == {"errors": "robust", "level": 0.95, "observations": 32}
    assert_matches(model.summary(X, COUNTS, weight, errors="observed"), theirs.fit(use_t=False))


def test_shares_weighted_by_their_trials_keep_the_binomials_errors():
    trials = np.full(len(Y), 60)
    share = np.random.default_rng(0).binomial(trials, special.expit(X.GPA - 3)) / trials
    model = lp.Regressor("log(1+e^z) - y*z", np.inf, assume="y in [0, 1]").fit(X, share, trials)
    theirs = sm.GLM(share, A, sm.families.Binomial(), var_weights=trials).fit(tol=1e-14)
    assert_matches(model.summary(X, share, trials), theirs)


def test_a_few_rows_get_students_t():
    table = lp.Regressor(C=np.inf).fit(X[14:22], COUNTS[14:22]).summary(X[14:22], COUNTS[14:22])
    assert_matches(table, sm.OLS(COUNTS[14:22], A[14:22]).fit())
    assert table.attrs["degrees_of_freedom"] == [4] * 4


def test_overdispersed_counts_get_robust_errors_unless_others_are_asked_for():
    counts = np.random.default_rng(0).poisson(50 * COUNTS)
    model = lp.Regressor("poisson", np.inf).fit(X, counts)
    assert model.summary(X, counts).attrs["errors"] == "robust"
    assert_matches(model.summary(X, counts, errors="observed"), sm.Poisson(counts, A).fit(disp=0))


def test_rows_of_high_leverage_are_corrected_for():
    model = lp.Regressor("huber", np.inf, loss_params={"delta": 50}).fit(X, COUNTS)
    table = model.summary(X, COUNTS)
    assert_allclose(table.std_error, sm.OLS(COUNTS, A).fit(cov_type="HC2").bse, rtol=1e-5)
    assert table.attrs["errors"] == "robust" and max(table.attrs["degrees_of_freedom"]) < 28


@pytest.mark.parametrize("errors", ["observed", "robust"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_start_and_end_times_have_the_errors_of_start_and_duration(classes, errors):
    rng = np.random.default_rng(0)
    start, duration = rng.integers(1e9, 2e9, 300), rng.integers(0, 100, 300)
    y = duration / 50 + rng.logistic(size=300)
    model = (lp.Classifier if classes else lp.Regressor)(C=np.inf)
    y = np.digitize(y, [1, 2][: classes - 1]) if classes else y
    near, apart = (
        model.fit(A, y).summary(A, y, errors=errors).std_error.to_numpy().reshape(-1, 3)
        for A in (np.column_stack([start, last]) for last in (start + duration, duration))
    )
    assert_allclose(near[:, ::2], apart[:, ::2], rtol=1e-5)


def test_a_small_group_keeps_its_error_beside_a_vast_one():
    group = np.repeat([0, 1], 50)[:, None]
    y = np.random.default_rng(0).poisson(np.where(group[:, 0], 1e12, 3))
    table = lp.Regressor("poisson", np.inf).fit(group, y).summary(group, y)
    assert_allclose(table.std_error, y[:50].sum() ** -0.5, rtol=1e-5)


def test_a_median_refuses_other_data():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 2)), rng.standard_normal(200)
    with pytest.raises(InferenceError, match="not the optimum"):
        lp.Regressor("abs(z-y)", np.inf).fit(X, y).summary(X, y + 0.05)


@pytest.mark.parametrize("loss", ["squared", "log_cosh", "poisson"])
def test_a_row_of_no_weight_changes_no_error(loss):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 1))
    y = np.append(1e300, 50 * X[1:, 0] ** 2 * rng.random(299))
    model = lp.Regressor(loss, np.inf)
    ours, theirs = (model.fit(*data).summary(*data) for data in ((X, y, y < 1e9), (X[1:], y[1:])))
    assert_allclose(ours, theirs, rtol=1e-3)
    assert ours.attrs["errors"] == "robust"
