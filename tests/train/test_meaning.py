"""What the estimators make of a score."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import lossproof as lp
from lossproof.errors import LossproofError
from lossproof.train.choosing import choose, multinomial
from lossproof.train.inference.families import recognise

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 2))
SIGNAL = X @ [1.5, -1] + RANDOM.logistic(size=200)
TWO, THREE = (SIGNAL > 0).astype(int), np.digitize(SIGNAL, [-1, 1])
WEIGHTED = "w*y*softplus(-z) + (1-y)*softplus(z)"
FALLING = "-(y*log(1/(1+e^z)) + (1-y)*log(1-1/(1+e^z)))"


def bound(loss, assume=None, parameters=None, classify=True):
    return choose(loss, None, assume, parameters, classify)


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    ("loss", "parameters"),
    [("cloglog", None), (WEIGHTED, {"w": 9}), ("max(0, 1-y*z)^2", None), (FALLING, None)],
)
def test_predict_is_the_most_probable_class(loss, parameters, y):
    model = lp.Classifier(loss, loss_params=parameters).fit(X, y)
    rows = np.vstack([X, 30 * X])  # far enough for probabilities to saturate
    predicted, decision = model.predict(rows), model.decision_function(rows)
    assert_array_equal(predicted, model.predict_proba(rows).argmax(axis=1))
    assert_array_equal(predicted, decision > 0 if y is TWO else decision.argmax(axis=1))
    assert model.score(X, y) > 0.55


def test_the_second_class_wins_a_tie_and_no_more():
    assert_array_equal(bound("logistic").classify(np.array([-1e-17, 0])), [0, 1])
    assert_array_equal(bound(FALLING).classify(np.array([1e-17, 0])), [0, 1])
    for loss, boundary in [
        (bound("cloglog"), np.log(np.log(2))),
        (bound(WEIGHTED, None, {"w": 9}), np.log(9)),
    ]:
        z = np.array([np.nextafter(loss.boundary, -np.inf), loss.boundary])
        assert loss.boundary == pytest.approx(boundary, rel=1e-14)
        assert_array_equal(loss.classify(z), [0, 1])
        assert_array_equal(loss.probability(z) >= 0.5, [False, True])


def test_both_probabilities_are_accurate_in_the_tails():
    z = np.array([-30.0, -9, 0.5, 5, 9, 30])
    for name, cdf in [("logistic", special.expit), ("probit", special.ndtr)]:
        assert_allclose(bound(name).probabilities(z), np.column_stack([cdf(-z), cdf(z)]), 1e-12)
    far = np.array([5.0, 800, np.inf])
    assert_allclose(bound("cloglog").probabilities(far)[:, 0], [np.exp(-np.exp(5)), 0, 0], 1e-12)


def test_a_nan_score_is_no_class():
    loss, z = bound("max(0, 1-y*z)^2"), np.array([np.nan, 0.5])
    assert_array_equal(loss.probabilities(z), [[np.nan, np.nan], [0.25, 0.75]])
    with pytest.raises(LossproofError, match="NaN"):
        loss.classify(z)


def test_the_hinge_has_probabilities_only_if_they_are_given():
    hinge = lp.Classifier("max(0, 1-y*z)")
    assert not hasattr(hinge, "predict_proba")
    assert not hasattr(hinge.fit(X, THREE), "predict_proba")
    given = hinge.set_params(prediction="sigmoid(z-1)").fit(X, TWO)
    assert_allclose(given.predict_proba(X)[:, 1], special.expit(given.predict_scores(X) - 1))
    assert_array_equal(given.predict(X), given.predict_scores(X) >= 1)


def test_only_the_logistic_loss_becomes_softmax():
    softmax = lp.Classifier().fit(X, THREE)
    assert_allclose(lp.Classifier("softplus(-y*z) + 5").fit(X, THREE).coef_, softmax.coef_)
    assert multinomial(bound("min(log(1+exp(-(2*y-1)*z)), 7)"), 3) is None
    assert multinomial(bound(FALLING), 3) is None


def test_soft_labels_are_hardened_for_a_classifier():
    assert bound("logistic", "y in [0, 1]").kernels.LABELS == (0, 1)


def test_a_regressor_with_two_labels_predicts_their_mean():
    y = 1 + 4.0 * TWO
    model = lp.Regressor("(z-y)^2", assume="y in {1, 5}").fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean())
    signs = bound("softplus(-y*z) + 5", "y in {-1, 1}", classify=False)
    assert_allclose(signs.predict(SIGNAL), np.tanh(SIGNAL / 2), atol=1e-15)


def test_with_no_prediction_the_error_names_the_remedies():
    tobit = lp.Regressor("where(y>0, (y-z)^2/2, -log(Phi(-z)))", assume="y >= 0")
    tobit.fit(X, SIGNAL.clip(0))
    with pytest.raises(LossproofError, match=r"prediction=.*predict_scores"):
        tobit.predict(X)
    assert_allclose(tobit.predict_scores(X), X @ tobit.coef_ + tobit.intercept_)


def test_parameters_need_no_assumption():
    model = lp.Regressor("max(tau*(y-z), (tau-1)*(y-z))", loss_params={"tau": 0.9}).fit(X, SIGNAL)
    assert np.mean(model.predict(X) >= SIGNAL) == pytest.approx(0.9, abs=0.02)
    turned = bound("softplus(b*z) - y*b*z", None, {"b": -3})
    assert_array_equal(turned.classify(np.array([-1.0, 1])), [1, 0])
    assert_array_equal(turned.escapes(np.array([0.0, 1])), [1, -1])


def test_a_likelihood_keeps_its_mean_under_a_given_prediction():
    loss = choose("poisson", None, None, None, False, prediction="2*exp(z)")
    z = np.array([-1.0, 2])
    assert_allclose(loss.predict(z), 2 * np.exp(z))
    assert_allclose(recognise(loss).information(z), np.exp(z))
    assert recognise(bound("huber", None, {"delta": 50}, classify=False)) is None


def test_a_score_of_one_sign_implies_the_labels_0_and_1():
    X, y = np.repeat([[0.0], [1.0]], 4, axis=0), [1, 0, 0, 0, 1, 1, 1, 0]
    loss = "-(y*log(p) + (1-y)*log(1-p))"
    model = lp.Classifier(loss, np.inf, let={"p": "e^z"}, assume="z < 0").fit(X, y)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.25, 0.75], rtol=1e-6)
