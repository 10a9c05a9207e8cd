"""The score and the label may have any names, and z and y are then ordinary parameters."""

import pickle
import re
import runpy

import numpy as np
import pytest
import sympy as sp
from hypothesis import find

import lossproof as lp
from lossproof import testing

NAMES = {"scores": ["eta"], "labels": ["t"]}
SCORES = np.array([-800, -37, -1.5, 0, 1e-9, 2, 40, 1e300])


@pytest.mark.parametrize("name", ["logistic", "poisson", "huber"])
def test_renaming_changes_nothing_but_the_names(name):
    usual, renamed = lp.derive(name), lp.derive(name, **NAMES)
    back = {renamed.symbols["eta"]: usual.symbols["z"], renamed.symbols["t"]: usual.symbols["y"]}
    for z in (0.3, -2):
        point = {usual.symbols["z"]: z} | dict.fromkeys([*usual.symbols.values()][1:], 1)
        assert renamed.gradient.subs(back).subs(point) == pytest.approx(usual.gradient.subs(point))
    parameters = dict.fromkeys(usual.compile().PARAMETERS, 1.5)
    np.testing.assert_allclose(
        renamed.compile().all(eta=SCORES, t=1, **parameters),
        usual.compile().all(SCORES, 1, **parameters),
        rtol=1e-14,
    )
    assert renamed.convexity.verdict == "convex"
    assert renamed.compile().facts == usual.compile().facts
    assert [k.status for k in renamed.verify().kernels.values()] == [
        k.status for k in usual.verify().kernels.values()
    ]
    assert not re.search(r"\b[zy]\b|ŷ|dz", str(renamed))
    assert "def value(eta: ArrayLike, t: ArrayLike" in renamed.compile().source


def test_z_and_y_can_be_parameters_and_a_score_can_share_a_name_with_the_weights(tmp_path):
    d = lp.derive("y*(w - b)^2 + z*w", scores="w", labels="b", assume="y > 0")
    assert d.compile().all(3, 1, y=2, z=5) == (23, 13, 4)
    assert d.compile().cost([[1]], [1], [3], 0, y=2, z=5) == 23
    assert d.compile().prediction(3, y=2, z=4) == 4
    assert pickle.loads(pickle.dumps(d.compile())).source == d.compile().source
    assert repr(pickle.loads(pickle.dumps(d))) == repr(d)
    d.write(tmp_path)
    tests = runpy.run_path(str(tmp_path / "test_loss.py"))
    tests["test_the_kernels_match_the_high_precision_reference"]()
    tests["test_the_training_functions_are_built_from_the_kernels"]()


def test_check_and_the_strategies_take_the_names():
    assert lp.check("squared", gradient=lambda eta, t: eta - t, **NAMES)
    report = lp.check("squared", gradient=lambda eta, t: t - eta, **NAMES)
    assert "in t - eta, not in eta" in str(report)
    assert "eta = " in str(report)
    assert find(testing.rows("squared", **NAMES), lambda row: True).keys() == {"eta", "t"}


def test_an_estimator_takes_the_names():
    X, y = [[0], [1], [2], [3]], [1, 2, 2, 7]
    usual = lp.Regressor("poisson").fit(X, y)
    renamed = lp.Regressor("e^eta - t*eta", assume="t >= 0", **NAMES).fit(X, y)
    np.testing.assert_allclose(renamed.predict(X), usual.predict(X))


def test_results_can_be_differentiated_in_their_own_symbols():
    d = lp.derive("logistic")
    assert sp.diff(d.gradient, d.symbols["z"]) == d.hessian


@pytest.mark.parametrize(
    ("loss", "given", "message"),
    [
        ("z^2", {"scores": ["eta"]}, "does not depend on the score eta"),
        ("z^2", {"labels": ["t"]}, "label t does not occur"),
        ("a + b + c + d + f + g + h", {"scores": [*"abcdfgh"]}, "at most 6 scores"),
        ("(a - y)^2", {"scores": ["a", "a"]}, "named twice"),
        ("focal", {"scores": ["z", "gamma"]}, "one name for each score"),
        ("(a - y)^2", {"scores": "a", "labels": "a"}, "both the score and the label"),
        ("focal", {"scores": "gamma"}, "already uses the name gamma"),
        ("e^z", {"scores": "e"}, "already has a meaning"),
        ("(z - y)^2", {"prediction": "z + y"}, "but not y"),
    ],
)
def test_a_wrong_name_is_refused(loss, given, message):
    with pytest.raises(lp.FormulaError, match=message):
        lp.derive(loss, **given)
