"""The estimators among NumPy's, pandas' and scikit-learn's other tools."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

import lossproof as lp

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 3))
Y = X @ [3, 0.5, 0] + RNG.standard_normal(120)
CLASSES = np.digitize(Y, [-1, 1])


def hiding(array):
    return np.ma.masked_equal(np.where(array == array.max(), -9999, array), -9999)


@pytest.mark.parametrize("form", [lambda a: a, list, da.from_array], ids=["array", "list", "Dask"])
@pytest.mark.parametrize("name", ["X", "y", "sample_weight", "offset"])
def test_a_masked_value_is_refused(name, form):
    given = {"X": X, "y": Y, "sample_weight": Y**2, "offset": Y / 2}
    model = lp.Regressor().fit(**{name: np.ma.array(value) for name, value in given.items()})
    assert_allclose(model.coef_, lp.Regressor().fit(**given).coef_)
    given[name] = form(hiding(given[name]))
    for method in (model.score, model.fit):
        with pytest.raises(lp.LossproofError, match=f"{name} has masked"):
            method(**given)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": Y, "rank": pd.Categorical(CLASSES)}),
        pd.DataFrame({0: Y, "rank": pd.Categorical(CLASSES, ordered=True)}),
        dd.from_pandas(pd.DataFrame({"x": Y, "rank": pd.Categorical(CLASSES)}), 2),
        pl.DataFrame({"x": Y, "rank": pl.Series(CLASSES.astype(str), dtype=pl.Categorical)}),
        pl.DataFrame({"x": Y, "rank": pl.Series(CLASSES).cast(pl.Date)}),
        pa.table({"x": Y, "rank": pa.array(CLASSES).dictionary_encode()}),
    ],
)
def test_a_category_is_not_taken_for_a_number(frame):
    with pytest.raises(lp.LossproofError, match=r"\['rank'\] do not hold numbers"):
        lp.Regressor().fit(frame, Y)


def test_a_time_is_not_taken_for_a_number():
    days = CLASSES.astype("m8[D]")
    for arguments in ((days[:, None], Y), (X, days), (X, Y, days)):
        with pytest.raises(lp.LossproofError, match="numbers"):
            lp.Regressor().fit(*arguments)


def test_nullable_columns_are_numbers_until_one_is_missing():
    frame = pd.DataFrame({"x": Y, "k": CLASSES, "flag": X[:, 0] > 0})
    y, nullable = X[:, 1], frame.convert_dtypes()
    for same in (nullable, pl.from_pandas(frame)):
        assert_allclose(lp.Regressor().fit(same, y).coef_, lp.Regressor().fit(frame, y).coef_)
    nullable.loc[3, "k"] = pd.NA
    for arguments in ((nullable, y), (X, nullable.k), (X, y, nullable.k)):
        with pytest.raises(ValueError, match="NaN"):
            lp.Regressor().fit(*arguments)


@pytest.mark.parametrize("loss", ["logistic", "probit"])
@pytest.mark.parametrize("common", [1, 2, 3])
def test_bagging_may_miss_a_rare_class(common, loss):
    y = np.append([9, 9], CLASSES[2:] % common)
    bag = BaggingClassifier(lp.Classifier(loss, class_weight="balanced"), 20, random_state=0)
    bag.fit(X, y)
    blind = [k for k, rows in enumerate(bag.estimators_samples_) if rows.min() > 1]
    assert blind and np.isfinite(bag.decision_function(X)).all()
    for k in blind:
        assert bag.estimators_[k].predict_proba(X)[:, -1].max() < 1e-9


@pytest.mark.parametrize("absent", range(3))
def test_a_class_of_no_weight_leaves_the_fit_of_the_others(absent):
    kept = absent != CLASSES
    ours = lp.Classifier().fit(X, CLASSES, kept)
    theirs = LogisticRegression(C=2, tol=1e-12).fit(X[kept], CLASSES[kept])  # two halves of w
    expected = np.insert(theirs.predict_proba(X), absent, 0, axis=1)
    assert_allclose(ours.predict_proba(X), expected, atol=1e-6)
    with pytest.raises(lp.InferenceError, match="no weight"):
        ours.set_params(C=np.inf).fit(X[:, 1:], CLASSES, kept).summary(X[:, 1:], CLASSES, kept)


def test_score_takes_an_offset_and_a_search_can_route_it():
    offset = 10 * X[:, 2] ** 2
    model = lp.Regressor().fit(X, Y + offset, offset=offset)
    expected = r2_score(Y + offset, model.predict(X, offset))
    assert model.score(X, Y + offset, offset=offset) == expected > 0.99
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(offset=True).set_score_request(offset=True)
        assert cross_val_score(model, X, Y + offset, params={"offset": offset}).min() > 0.95


def test_selecting_from_an_l1_model_keeps_every_column_that_it_uses():
    selector = SelectFromModel(lp.Regressor(C=0.05, l1_ratio=1)).fit(X, Y)
    assert selector.get_support().tolist() == [True, True, False]
    assert_array_equal(selector.get_support(), selector.estimator_.coef_ != 0)


def test_a_hinge_can_be_calibrated():
    model = CalibratedClassifierCV(lp.Classifier("max(0, 1-y*z)"), cv=2).fit(X, Y > 0)
    assert model.score(X, Y > 0) > 0.85


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lp.Classifier("cloglog", np.inf), Y > 0),
        (lp.Classifier(C=np.inf, class_weight="balanced"), CLASSES),
        (lp.Regressor("log_cosh", np.inf), 1e4 * Y),
        (lp.Regressor("poisson", np.inf), np.exp(Y).round()),
    ],
)
def test_numpy_may_be_told_to_raise(model, y):
    weight = np.append(1e-320, np.ones(119))
    with np.errstate(all="raise"):
        assert model.fit(X, y, weight).summary(X, y, weight).notna().all(axis=None)
        assert np.isfinite(model.score(X, y, weight))
        for method in ("predict", "predict_scores", "predict_proba", "predict_log_proba"):
            assert not np.isnan(getattr(model, method, model.predict)(1e3 * X)).any()
