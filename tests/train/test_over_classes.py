"""Joint fits of losses over classes, against costs written out in NumPy."""

import pickle

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from scipy import optimize, special

import lossproof as lp

N, K = 150, 3
rng = np.random.default_rng(0)
X = rng.normal(1, 1, (N, 2))
TEACHER = special.softmax(X @ rng.normal(size=(2, K)), axis=1)
Y = (np.log(TEACHER) + rng.gumbel(size=(N, K))).argmax(axis=1)
HOT = np.eye(K)[Y]


def log_p(z):
    return special.log_softmax(z, axis=1)


LOSSES = {
    "label_smoothing": ({"epsilon": 0.2}, lambda z: -((0.8 * HOT + 0.2 / K) * log_p(z)).sum()),
    "multiclass_focal": (
        {"gamma": 2},
        lambda z: -(HOT * (1 - np.exp(log_p(z))) ** 2 * log_p(z)).sum(),
    ),
    "brier": ({}, lambda z: ((np.exp(log_p(z)) - HOT) ** 2).sum()),
    "logsumexp(z) - z_y + logsumexp(z)^2": (
        {},
        lambda z: (special.logsumexp(z, axis=1) ** 2).sum() - (HOT * log_p(z)).sum(),
    ),
}


def penalised(cost, C):
    def of(theta):
        theta = theta.reshape(K, -1)
        return cost(X @ theta[:, 1:].T + theta[:, 0]) + (theta[:, 1:] ** 2).sum() / 2 / C

    return of


def coefficients(model):
    return np.column_stack([model.intercept_, model.coef_]).ravel()


@pytest.mark.parametrize("C", [0.5, np.inf])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_fit_is_the_joint_optimum(loss, C):
    parameters, cost = LOSSES[loss]
    model = lp.Classifier(loss, C, loss_params=parameters).fit(X, np.array([*"abc"])[Y])
    best = optimize.minimize(penalised(cost, C), np.zeros(3 * K), tol=1e-9)
    assert_allclose(penalised(cost, C)(coefficients(model)), best.fun, 1e-8)
    again = pickle.loads(pickle.dumps(model))
    assert_allclose(again.predict_proba(X), np.exp(log_p(model.predict_scores(X))))
    assert (again.predict(X) == model.classes_[model.predict_scores(X).argmax(axis=1)]).all()


def test_cross_entropy_in_any_spelling_is_softmax():
    model = lp.Classifier("-log(p_y)", let={"p": "softmax(z)"}, C=np.inf).fit(X, Y)
    named = lp.Classifier("softmax", C=np.inf).fit(X, Y)
    assert_allclose(model.summary(X, Y), named.summary(X, Y))


def test_two_classes_have_one_decision_and_robust_errors():
    model = lp.Classifier("brier", C=np.inf).fit(X, Y == 1)
    assert ((model.decision_function(X) > 0) == model.predict(X)).all()
    one_score = lp.Classifier("squared_sigmoid", C=np.inf).fit(X, Y == 1)
    table = model.summary(X, Y == 1)
    assert_allclose(table.estimate, one_score.summary(X, Y == 1).estimate, 1e-6)
    assert table.attrs["errors"] == "robust"


def test_a_student_learns_a_teacher_s_scores():
    model = lp.Classifier("distillation", C=np.inf, loss_params={"T": 2}).fit(X, np.log(TEACHER))
    assert_allclose(special.softmax(model.predict_scores(X), axis=1), TEACHER, 1e-6)
    assert model.score(X, np.log(TEACHER)) == 1


def test_the_hinge_reaches_the_optimum_of_a_linear_programme():
    model = lp.Classifier("sum((1-y)*max(0, 1 + z - z_y))", C=np.inf).fit(X, Y)
    rows, others = np.nonzero(1 - HOT)
    signs = np.eye(K)[others] - HOT[rows]
    A = (signs[:, :, None] * np.c_[np.ones(N), X][rows, None]).reshape(len(rows), -1)
    best = optimize.linprog(
        np.r_[np.zeros(3 * K), np.ones(len(A))],
        np.c_[A, -np.eye(len(A))],
        -np.ones(len(A)),
        bounds=[(None, None)] * 3 * K + [(0, None)] * len(A),
    )
    assert_allclose(np.maximum(0, 1 + A @ coefficients(model)).sum(), best.fun, 1e-7)
    assert not hasattr(model, "predict_proba")
    assert model.score(X, Y) > 0.5


def test_separable_classes_have_no_optimum():
    line = np.arange(9.0)[:, None]
    with pytest.raises(lp.SeparationError, match="x0"):
        lp.Classifier("multiclass_focal", C=np.inf, loss_params={"gamma": 1}).fit(
            line, line[:, 0] // 3
        )


def test_a_regressor_refuses_a_loss_over_classes():
    with pytest.raises(lp.LossproofError, match="Use Classifier"):
        lp.Regressor("brier").fit(X, Y)


@pytest.mark.parametrize("loss", ["multiclass_focal", "brier"])
def test_boosters_lower_a_loss_that_is_not_convex(loss):
    objective = lp.objective(loss, **LOSSES[loss][0])
    starts = np.tile(objective.start(Y), (N, 1))
    assert_allclose(objective(Y, starts)[0].sum(axis=0), 0, atol=1e-6)
    options = {"num_class": K, "disable_default_eval_metric": True}
    data = xgb.DMatrix(X, Y, base_margin=starts)
    scores = xgb.train(options, data, 20, obj=objective.native).predict(data, output_margin=True)
    assert objective.metric(Y, scores) < 0.8 * objective.metric(Y, starts)


def test_lightgbm_takes_rows_of_labels_by_number():
    objective = lp.objective("distillation", T=1)
    options = {"objective": objective.native, "num_class": K, "verbose": -1, "min_data_in_leaf": 3}
    booster = lgb.train(options, lgb.Dataset(X, objective.numbered(np.log(TEACHER))), 60)
    assert np.abs(objective.predict(booster.predict(X, raw_score=True)) - TEACHER).mean() < 0.02
