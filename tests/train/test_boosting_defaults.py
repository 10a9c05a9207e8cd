"""With the libraries' default settings, in any unit of y, with a starting score and without."""

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import lossproof as lp

QUANTILE = "max(tau*(y-z), (tau-1)*(y-z))"
SQUARED_LOG = "(log1p(z)-log1p(y))^2/2"
LIBRARIES = {
    "xgboost": lambda **options: xgb.XGBRegressor(n_jobs=1, **options),
    "lightgbm": lambda **options: lgb.LGBMRegressor(n_jobs=1, verbose=-1, **options),
}
libraries = pytest.mark.parametrize("library", LIBRARIES)
pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 4))
X[:, 3] = X[:, 3] > 1.55  # a rare group
SIGNAL, NOISE = 1.5 * X[:, 0] + X[:, 1] * X[:, 2], rng.normal(size=len(X))
OUTLIERS = (rng.random(len(X)) < 0.05) * rng.normal(0, 100, len(X))
WEIGHT = rng.exponential(size=len(X))
SEEN, UNSEEN = slice(1000), slice(1000, None)


def scores(library, objective, X, y, new, start=None, weight=None):
    model = LIBRARIES[library](objective=objective)
    if library == "xgboost":
        return model.set_params(base_score=start).fit(X, y, sample_weight=weight).predict(new)
    first = None if start is None else np.full(len(y), start)
    return model.fit(X, y, sample_weight=weight, init_score=first).predict(new) + (start or 0)


@libraries
@pytest.mark.parametrize(
    ("loss", "options", "label_of"),
    [
        ("abs(z-y)", {}, None),
        (QUANTILE, {"tau": 0.9}, None),
        ("huber", {"delta": 1}, None),
        ("log_cosh", {}, None),
        ("log(1+(z-y)^2)", {}, None),
        (SQUARED_LOG, {"assume": ["z > -1", "y >= 0"]}, None),
        ("abs(2*z-y)", {}, lambda z: 2 * z),
        ("abs(z-y-50)", {}, lambda z: z - 50),
        ("gamma", {}, np.exp),
        ("poisson", {}, np.exp),
    ],
)
def test_two_groups_are_learnt(library, loss, options, label_of):
    objective, x = lp.objective(loss, **options), np.repeat([[0], [1]], 100, axis=0)
    for unit, has_start in ((1e-3, False), (1, True), (1e6, False)):
        y = unit * (100 + 200 * x[:, 0])
        z = scores(library, objective, x, y, x, objective.start(y) if has_start else None)
        assert (label_of(z) if label_of else z) == pytest.approx(y, rel=2e-3)


@libraries
@pytest.mark.parametrize(
    ("y", "tau", "has_start", "weight"),
    [
        (1e-3 * (SIGNAL + NOISE), 0.5, False, None),
        (1e6 * (SIGNAL + NOISE), 0.1, False, None),
        (1e3 * (SIGNAL + NOISE), 0.9, True, WEIGHT[SEEN]),
        (SIGNAL + NOISE + 1e4, 0.5, False, None),
        (1e6 * (SIGNAL + NOISE + OUTLIERS), 0.5, True, None),
        (SIGNAL + NOISE + 1000 * X[:, 3], 0.5, True, None),
    ],
    ids=["small", "large", "weighted", "shifted", "outliers", "rare group"],
)
def test_quantiles_are_as_good_as_the_built_in_ones(library, y, tau, has_start, weight):
    objective = lp.objective(QUANTILE, tau=tau)
    start = objective.start(y[SEEN], weight) if has_start else None
    ours = scores(library, objective, X[SEEN], y[SEEN], X, start, weight)
    built_in = {
        "xgboost": {"objective": "reg:quantileerror", "quantile_alpha": tau},
        "lightgbm": {"objective": "quantile", "alpha": tau},
    }[library]
    theirs = LIBRARIES[library](**built_in).fit(X[SEEN], y[SEEN], sample_weight=weight).predict(X)
    for rows in (SEEN, UNSEEN):
        limit = 1.25 * objective.metric(y[rows], theirs[rows])
        assert objective.metric(y[rows], ours[rows]) < limit


@libraries
def test_gamma_is_stable_over_a_wide_range(library):
    true = 2 * X[:, 0] + 2 * X[:, 1]
    y, gamma = np.exp(true) * WEIGHT, lp.objective("gamma")
    z = scores(library, gamma, X[SEEN], y[SEEN], X[UNSEEN], gamma.start(y[SEEN]))
    assert gamma.metric(y[UNSEEN], z) < gamma.metric(y[UNSEEN], true[UNSEEN]) + 1


def test_without_the_floor_the_derivatives_are_the_losss_own():
    gradient, hessian = lp.objective("abs(z-y)", floor=False)([0, 1e6], [5e5, 5e5])
    assert (gradient.tolist(), hessian.tolist()) == ([1, -1], [0, 0])


def test_a_score_that_strays_from_its_domain_is_drawn_back():
    objective = lp.objective(SQUARED_LOG, assume=["z > -1", "y >= 0"])
    gradient, hessian = objective([3, 3], [-2.0, 1.0])
    assert -2 - gradient[0] / hessian[0] > -1


@libraries
@pytest.mark.filterwarnings("error")
def test_a_search_sets_the_losss_parameters(library):
    y, values = (SIGNAL[SEEN] > 1) * 1.0, [0, 1, 3]
    model = LIBRARIES[library](objective=lp.objective("focal", gamma=2), n_estimators=3)
    assert model.get_params()["objective__gamma"] == 2
    searches = [
        GridSearchCV(model, grid, cv=2).fit(X[SEEN], y)
        for grid in (
            {"objective__gamma": values},
            {"objective": [lp.objective("focal", gamma=gamma) for gamma in values]},
        )
    ]
    ours, expected = (search.cv_results_["mean_test_score"].tolist() for search in searches)
    assert ours == expected and len(set(ours)) == 3
    best = searches[0].best_estimator_
    assert best.objective.parameters == {"gamma": values[searches[0].best_index_]}
    assert model.objective.parameters == {"gamma": 2}
    with pytest.raises(ValueError, match=r"needs the parameters \[gamma\]"):
        clone(model).set_params(objective__gama=1).fit(X[SEEN], y)


@pytest.mark.parametrize("kind", [lgb.LGBMRegressor, lgb.LGBMClassifier])
def test_lightgbm_stops_on_our_metric(kind):
    y, probit = (SIGNAL + NOISE > 1) * 1, lp.objective("probit")
    model = kind(objective=probit, n_jobs=1, verbose=-1).fit(
        X[SEEN],
        y[SEEN],
        eval_set=[(X[UNSEEN], y[UNSEEN])],
        eval_metric=probit.lightgbm_metric,
        callbacks=[lgb.early_stopping(5, verbose=False)],
    )
    (history,) = model.evals_result_.values()
    assert list(history) == ["probit"]
    assert 5 < model.best_iteration_ == np.argmin(history["probit"]) + 1 < 100


def test_names_and_a_prediction_are_taken():
    named = lp.objective("e^eta - n*eta", scores=["eta"], labels=["n"], prediction="2*e^eta")
    assert named.predict(named.start([1, 5])) == pytest.approx(6)
    with pytest.raises(lp.LossproofError, match="prediction="):
        lp.objective("(z^2-y^2)^2").predict([1.0])
