import pickle

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy.special import expit, logit, ndtri
from sklearn.base import clone

import lossproof as lp

rng = np.random.default_rng(0)
ROWS = 1000
X = rng.normal(size=(ROWS, 4))
SIGNAL = 1.5 * X[:, 0] + X[:, 1] * X[:, 2]
WEIGHT = rng.uniform(0.2, 3, ROWS)
LABELS = {
    "logistic": (SIGNAL + rng.logistic(size=ROWS) > 2) * 1.0,
    "poisson": rng.poisson(np.exp(SIGNAL / 3)) * 1.0,
    "softmax": (2 * X[:, :3] + rng.gumbel(size=(ROWS, 3)) + [1, 0, 0]).argmax(axis=1) * 1.0,
}
BINARY = LABELS["logistic"]
# Both libraries multiply their Poisson Hessian by exp(max_delta_step), so that is turned off.
BUILT_IN = {
    "xgboost": {
        "logistic": {"objective": "binary:logistic"},
        "poisson": {"objective": "count:poisson", "max_delta_step": 0},
        "softmax": {"objective": "multi:softprob"},
    },
    "lightgbm": {
        "logistic": {"objective": "binary"},
        "poisson": {"objective": "poisson", "poisson_max_delta_step": 1e-12},
        "softmax": {"objective": "multiclass"},
    },
}
pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
libraries = pytest.mark.parametrize("library", BUILT_IN)


def starts(start):
    return np.broadcast_to(start, (ROWS, *np.shape(start))).copy()


def train(library, objective, y, start, rounds=15, weight=None):
    """Raw scores from the library's `train`. `objective` is ours, or the built-in's options."""
    options = objective if isinstance(objective, dict) else {}
    native = None if options else objective.native
    options = options | ({"num_class": len(start)} if np.ndim(start) else {}) | {"nthread": 1}
    if library == "xgboost":
        data = xgb.DMatrix(X, y, weight=weight, base_margin=starts(start))
        booster = xgb.train(options | {"max_depth": 3}, data, rounds, obj=native)
        return booster.predict(data, output_margin=True)
    options = {"objective": native, "num_leaves": 8, "verbose": -1} | options
    data = lgb.Dataset(X, y, weight=weight, init_score=starts(start))
    return lgb.train(options, data, rounds).predict(X, raw_score=True) + start


def fit(library, objective, y, start):
    """Raw scores and the last metric from the library's scikit-learn class."""
    shared = {"objective": objective, "n_estimators": 15, "n_jobs": 1}
    is_count = y.max() > 2
    if library == "xgboost":
        kind = xgb.XGBRegressor if is_count else xgb.XGBClassifier
        model = clone(kind(**shared, max_depth=3, eval_metric=objective.metric)).fit(
            X,
            y,
            sample_weight=WEIGHT,
            base_margin=starts(start),
            eval_set=[(X, y)],
            sample_weight_eval_set=[WEIGHT],
            base_margin_eval_set=[starts(start)],
            verbose=False,
        )
        scores = model.predict(X, output_margin=True, base_margin=starts(start))
        return scores, model.evals_result()["validation_0"]["metric"][-1]
    kind = lgb.LGBMRegressor if is_count else lgb.LGBMClassifier
    model = clone(kind(**shared, num_leaves=8, verbose=-1)).fit(
        X,
        y,
        sample_weight=WEIGHT,
        init_score=starts(start),
        eval_set=[(X, y)],
        eval_sample_weight=[WEIGHT],
        eval_init_score=[starts(start)],
        eval_metric=objective.lightgbm_metric,
    )
    (history,) = model.evals_result_.values()
    return model.predict(X, raw_score=True) + start, history[objective.__name__][-1]


@libraries
@pytest.mark.parametrize("loss", LABELS)
def test_the_built_in_objectives_are_reproduced_with_weights(library, loss):
    objective, y = lp.objective(loss), LABELS[loss]
    start = objective.start(y, WEIGHT)
    built_in = train(library, BUILT_IN[library][loss], y, start, weight=WEIGHT)
    assert np.abs(train(library, objective, y, start, weight=WEIGHT) - built_in).max() < 1e-4
    scores, metric = fit(library, objective, y, start)
    assert np.abs(scores - built_in).max() < 1e-4
    assert metric == pytest.approx(objective.metric(y, scores, WEIGHT), abs=1e-5)


def test_hessian_scale_reproduces_the_damped_poisson_objective():
    objective, y = lp.objective("poisson", hessian_scale=np.exp(0.7)), LABELS["poisson"]
    built_in = train("lightgbm", {"objective": "poisson"}, y, 0.0)
    assert np.abs(train("lightgbm", objective, y, 0.0) - built_in).max() < 1e-4
    data = xgb.DMatrix(X, y, base_margin=starts(0.0))
    built_in = xgb.train({"objective": "count:poisson", "nthread": 1}, data, 10)
    ours = xgb.train({"max_delta_step": 0.7, "nthread": 1}, data, 10, obj=objective.native)
    assert np.abs(ours.predict(data) - built_in.predict(data, output_margin=True)).max() < 1e-4


@libraries
@pytest.mark.parametrize("loss", ["probit", "cloglog"])
@pytest.mark.parametrize("y", [BINARY, (SIGNAL > 0) * 1.0], ids=["noisy", "separable"])
def test_links_stay_finite_for_1000_rounds(library, loss, y):
    objective = lp.objective(loss)
    scores = train(library, objective, y, objective.start(y), rounds=1000)
    assert np.isfinite(scores).all()
    assert np.mean((objective.predict(scores) > 0.5) == y) > 0.97


@libraries
def test_focal_loss_trains_from_where_its_hessian_is_negative(library):
    floored, exact = (lp.objective("focal", gamma=2, floor=floor) for floor in (True, False))
    start = starts(-6.0)
    assert exact(BINARY, start)[1].sum() < 0 <= floored(BINARY, start)[1].min()
    constant = floored.metric(BINARY, starts(floored.start(BINARY)))
    assert floored.metric(BINARY, train(library, floored, BINARY, -6.0, 60)) < 0.7 * constant
    assert exact.metric(BINARY, train(library, exact, BINARY, -6.0, 60)) > constant


@libraries
@pytest.mark.parametrize("loss", ["abs(z-y)", "log_cosh"])
@pytest.mark.parametrize("scale", [0.01, 30])
def test_robust_losses_train_at_any_scale(library, loss, scale):
    y = scale * (SIGNAL + 0.2 * np.random.default_rng(1).standard_t(2, ROWS))
    objective = lp.objective(loss)
    start = objective.start(y)
    trained = objective.metric(y, train(library, objective, y, start, 50))
    assert trained < 0.6 * objective.metric(y, starts(start))


@libraries
def test_a_classifiers_labels_are_mapped_to_those_of_the_loss(library):
    hinge = lp.objective("max(0, 1 - y*z)", assume="y in {-1, 1}")
    scores, _ = fit(library, hinge, BINARY, hinge.start(BINARY))
    assert hinge.metric(2 * BINARY - 1, scores) < 0.9 * hinge.metric(BINARY, starts(-1.0))


def test_the_native_metric_suits_both_train_functions():
    objective, history = lp.objective("logistic"), {}
    data = xgb.DMatrix(X, BINARY, weight=WEIGHT)
    booster = xgb.train(
        {"nthread": 1},
        data,
        3,
        obj=objective.native,
        custom_metric=objective.native_metric,
        evals=[(data, "x")],
        evals_result=history,
        verbose_eval=False,
    )
    expected = objective.metric(BINARY, booster.predict(data, output_margin=True), WEIGHT)
    assert history["x"]["logistic"][-1] == pytest.approx(expected, abs=1e-5)
    data = lgb.Dataset(X, BINARY, weight=WEIGHT)
    options = {"objective": objective.native, "verbose": -1, "nthread": 1}
    booster = lgb.train(options, data, 3, [data], feval=objective.native_metric)
    expected = objective.metric(BINARY, booster.predict(X), WEIGHT)
    assert booster.best_score["training"]["logistic"] == pytest.approx(expected)


def test_the_best_starting_scores():
    y = np.repeat([1, 0], [10, 90])
    assert lp.objective("logistic").start(y) == pytest.approx(-2.197224577336219, rel=1e-14)
    assert lp.objective("probit").start(y) == pytest.approx(ndtri(0.1), rel=1e-14)
    assert lp.objective("logistic").start([0, 1], [3, 1]) == pytest.approx(logit(0.25), rel=1e-14)
    assert lp.objective("poisson").start([1e9, 3e9]) == pytest.approx(np.log(2e9), rel=1e-14)
    assert lp.objective("squared").start([1e9, 1e9]) == pytest.approx(1e9, rel=1e-14)
    assert lp.objective("abs(z-y)").start([1, 2, 700]) == pytest.approx(2, rel=1e-14)
    identity_link = lp.objective("z - y*log(z)", assume=["z > 0", "y >= 0"])
    assert identity_link.start([0, 5]) == pytest.approx(2.5, rel=1e-14)
    with pytest.raises(ValueError, match="outside the domain of z"):
        identity_link([1], [0.0])
    softmax = lp.objective("softmax")
    assert softmax.predict(softmax.start([0, 1, 2, 2])) == pytest.approx([0.25, 0.25, 0.5])


def test_derivatives_are_weighted_across_blocks_and_survive_pickling():
    z, y, weight = np.linspace(-5, 5, 40_000), np.arange(40_000) % 2, np.linspace(0, 2, 40_000)
    gradient, hessian = pickle.loads(pickle.dumps(lp.objective("logistic")))(y, z, weight)
    assert gradient == pytest.approx(weight * (expit(z) - y), rel=1e-12)
    assert hessian == pytest.approx(weight * expit(z) * expit(-z), rel=1e-12)
    custom = lp.objective("abs(z-y)")
    assert np.array_equal(pickle.loads(pickle.dumps(custom.native)).__self__(y, z), custom(y, z))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: lp.objective("poisson")([1, 1], [0, 100.0]), "Row 1, with score 100.0"),
        (lambda: lp.objective("logistic")([1, 1], [0, np.nan]), "not finite"),
        (lambda: lp.objective("softmax")([0], [[0, np.nan]]), "Row 0"),
        (lambda: lp.objective("poisson").metric([1], [1000.0]), "mean loss is inf"),
        (lambda: lp.objective("logistic")([2], [0.0]), "y"),
        (lambda: lp.objective("logistic")([0, 1], np.zeros((2, 3))), "use the loss 'softmax'"),
        (lambda: lp.objective("softmax")([0, 1], np.zeros(6)), "Set num_class"),
        (lambda: lp.objective("softmax")([3], np.zeros((1, 3))), "class number"),
        (lambda: lp.objective("softmax").start([0, 2]), "Class 1 has no rows"),
        (lambda: lp.objective("logistic")([0, 1], [0, 0], [1, -1]), "not negative"),
        (lambda: lp.objective("logistic").start([1, 1]), "all labels the same"),
        (lambda: lp.objective("focal"), r"needs the parameters \[gamma\]"),
        (lambda: lp.objective("focal", gamma=-1), "gamma"),
        (lambda: lp.objective("sigmoid"), "no label"),
    ],
)
def test_bad_input_and_non_finite_results_raise(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_the_form_for_the_other_interface_is_named():
    objective, y = lp.objective("logistic"), LABELS["logistic"]
    with pytest.raises(lp.LossproofError, match=r"needs objective\.native"):
        xgb.train({}, xgb.DMatrix(X, y), 1, obj=objective)
    with pytest.raises(lp.LossproofError, match="takes the objective itself"):
        lgb.LGBMRegressor(objective=objective.native, verbose=-1).fit(X, y)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_labels_of_text_are_explained(loss):
    with pytest.raises(lp.LossproofError, match="Encode classes"):
        lp.objective(loss).start(["cat", "dog"])
