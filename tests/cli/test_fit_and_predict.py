import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import lossproof as lp
from lossproof.cli.app import app
from lossproof.errors import LossproofError


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """Also written to data.csv, in the working directory."""
    monkeypatch.chdir(tmp_path)
    random, n = np.random.default_rng(0), 200
    u, v = random.normal(size=(2, n)).round(4)
    area = random.choice(["east", "north", "west"], n)
    z = u - v + (area == "west")
    frame = pd.DataFrame({"u": u, "v": v, "area": area, "w": random.integers(1, 4, n)})
    frame["ill"] = np.where(random.logistic(size=n) < z, "yes", "no")
    frame["stage"] = np.array(list("abc"))[np.digitize(z + random.logistic(size=n), [-0.5, 1])]
    frame["visits"] = random.poisson(np.exp(u / 2) * frame.w)
    frame["log_w"], frame["amount"] = np.log(frame.w), z + random.normal(size=n)
    frame.to_csv("data.csv", index=False)
    return frame.assign(y=(frame.ill == "yes").astype(int))


def run(*words):
    return CliRunner().invoke(app, list(words), catch_exceptions=False)


def fit(options, data="data.csv", features="u,v"):
    return json.loads(run("fit", data, "--features", features, "--json", *options.split()).stdout)


def predict(*options, data="data.csv"):
    return pd.read_csv(io.StringIO(run("predict", "model.json", data, *options).stdout))


def assert_same_table(ours, theirs):
    assert_allclose(ours["estimate"], np.ravel(theirs.params, "F"), rtol=1e-5, atol=1e-7)
    assert_allclose(ours["std_error"], np.ravel(theirs.bse, "F"), rtol=1e-5)
    assert_allclose(ours["p_value"], np.ravel(theirs.pvalues, "F"), rtol=1e-3)
    assert ours["log_likelihood"] == pytest.approx(theirs.llf)


def test_the_default_is_the_unpenalised_logistic_fit(frame):
    ours = fit("--target ill --out model.json", features="area,u,v")
    theirs = smf.logit("y ~ area + u + v", frame).fit(disp=0)
    assert ours["terms"] == ["intercept", "area[north]", "area[west]", "u", "v"]
    assert ours["positive"] == "yes"
    assert_same_table(ours, theirs)
    assert_allclose(ours["odds_ratio"], np.exp(theirs.params), rtol=1e-5)

    p, y = theirs.predict(), frame.y
    assert ours["metrics"].pop("confusion_matrix") == metrics.confusion_matrix(y, p > 0.5).tolist()
    assert ours["metrics"] == pytest.approx(
        {
            "measured_on": "training",
            "rows": 200,
            "accuracy": metrics.accuracy_score(y, p > 0.5),
            "precision": metrics.precision_score(y, p > 0.5),
            "recall": metrics.recall_score(y, p > 0.5),
            "f1": metrics.f1_score(y, p > 0.5),
            "log_loss": metrics.log_loss(y, p),
            "roc_auc": metrics.roc_auc_score(y, p),
        }
    )
    frame.iloc[:, ::-1].rename(columns=str.upper).to_csv("other.csv", sep=";", decimal=",")
    predicted = predict(data="other.csv")
    assert list(predicted) == ["probability_no", "probability_yes", "class"]
    assert_allclose(predicted.probability_yes, p, atol=1e-6)
    assert (predicted["class"] == np.where(p >= 0.5, "yes", "no")).all()
    assert (predict("--threshold", "0.2")["class"] == np.where(p >= 0.2, "yes", "no")).all()


def test_the_text_says_what_was_fitted_and_measured(frame):
    text = run("fit", "data.csv", "--target", "ill", "--features", "u,area", "--holdout", "0.25")
    for part in ("logistic loss, no penalty", "positive class is 'yes'", "odds ratio", "ROC AUC"):
        assert part in text.stdout
    assert "150 training rows  50 held-out rows" in text.stdout
    assert "Confusion matrix, on 50 held-out rows" in text.stdout


def test_more_than_two_classes_get_softmax(frame):
    ours = fit("--target stage --out model.json")
    theirs = sm.MNLogit(frame.stage, sm.add_constant(frame[["u", "v"]])).fit(disp=0)
    assert (ours["loss"], ours["class"]) == ("softmax", list("bbbccc"))
    assert_same_table(ours, theirs)
    assert_allclose(predict().iloc[:, :3], theirs.predict(), atol=1e-6)


def test_a_quantity_gets_least_squares(frame):
    ours = fit("--target amount --degree 2 --out model.json")
    theirs = smf.ols("amount ~ u + v + I(u**2) + I(u*v) + I(v**2)", frame).fit()
    assert_same_table(ours, theirs)
    assert ours["metrics"]["r2"] == pytest.approx(theirs.rsquared)
    assert_allclose(predict().prediction, theirs.predict(), atol=1e-6)


def test_counts_with_an_offset(frame):
    ours = fit("--target visits --loss poisson --offset log_w --out model.json")
    theirs = smf.glm("visits ~ u + v", frame, family=sm.families.Poisson(), offset=frame.log_w)
    assert_same_table(ours, theirs := theirs.fit())
    assert ours["metrics"]["mean_deviance"] == pytest.approx(theirs.deviance / 200)
    assert_allclose(predict().prediction, theirs.predict(), rtol=1e-6)


def test_weights_count_as_repeated_rows(frame):
    frame.loc[frame.index.repeat(frame.w)].to_csv("repeated.csv", index=False)
    weighted, repeated = fit("--target ill --weights w"), fit("--target ill", "repeated.csv")
    assert_allclose(weighted["std_error"], repeated["std_error"], rtol=1e-6)
    for name in ("accuracy", "log_loss", "roc_auc", "confusion_matrix"):
        assert_allclose(weighted["metrics"][name], repeated["metrics"][name], rtol=1e-6)


def test_the_report_says_when_errors_are_robust_and_use_students_t(frame):
    frame.assign(visits=frame.visits**2, w=frame.w / 7).to_csv("data.csv", index=False)
    overdispersed = fit("--target visits --loss poisson")
    assert overdispersed["errors"] == "robust"
    assert "--errors observed" in overdispersed["notes"][0]
    weighted = fit("--target amount --weights w")
    assert (weighted["errors"], "aic" in weighted) == ("robust", False)

    frame[:12].to_csv("data.csv", index=False)
    few = fit("--target amount --loss log_cosh")
    assert_allclose(few["p_value"], 2 * stats.t.sf(np.abs(few["z"]), few["degrees_of_freedom"]))
    words = "fit data.csv --target amount --features u,v --loss log_cosh"
    assert "t" in run(*words.split()).stdout.split()


def test_a_penalty_has_scikit_learns_meaning_and_no_standard_errors(frame):
    ours = fit("--target ill --C 0.1")
    theirs = LogisticRegression(C=0.1, tol=1e-10).fit(frame[["u", "v"]], frame.y)
    assert_allclose(ours["estimate"], [*theirs.intercept_, *theirs.coef_[0]], atol=1e-4)
    assert ours["std_error"] == [None] * 3


def test_held_out_rows_do_not_inform_the_fit(frame):
    both = fit("--target amount --holdout 0.25 --out model.json")
    squares = (predict().prediction - frame.amount) ** 2
    training, held = both["training_metrics"]["rmse"], both["metrics"]["rmse"]
    assert 150 * training**2 + 50 * held**2 == pytest.approx(squares.sum())
    assert both["estimate"] != fit("--target amount")["estimate"]
    assert both["estimate"] != fit("--target amount --holdout 0.25 --seed 1")["estimate"]
    assert both["estimate"] == fit("--target amount --holdout 0.25")["estimate"]


@pytest.mark.parametrize(
    ("target", "loss", "parameters"),
    [("ill", "focal", {"gamma": 2}), ("stage", "probit", {}), ("ill", "cloglog", {})],
)
def test_predictions_are_the_estimators(frame, target, loss, parameters):
    settings = "".join(f" --set {name}={value}" for name, value in parameters.items())
    fit(f"--target {target} --loss {loss} --out model.json{settings}")
    X = frame[["u", "v"]]
    model = lp.Classifier(loss, C=np.inf, loss_params=parameters).fit(X, frame[target])
    predicted = predict()
    assert_allclose(predicted.iloc[:, :-1], model.predict_proba(X), atol=1e-6)
    assert (predicted["class"] == model.predict(X)).all()


def test_a_formula_with_the_labels_minus_one_and_one(frame):
    ours = fit("--target ill --loss log(1+exp(-y*z)) --out model.json")
    theirs = smf.logit("y ~ u + v", frame).fit(disp=0)
    assert_allclose(ours["odds_ratio"], np.exp(theirs.params), rtol=1e-5)
    assert_allclose(predict().probability_yes, theirs.predict(), atol=1e-6)


def test_the_class_is_the_more_probable_one(frame):
    accuracy = fit("--target ill --loss cloglog --out model.json")["metrics"]["accuracy"]
    predicted = predict()
    assert predicted.probability_yes.between(0.5, 1 - 1 / np.e).any()  # where the score is negative
    assert (predicted["class"] == np.where(predicted.probability_yes >= 0.5, "yes", "no")).all()
    assert accuracy == pytest.approx((predicted["class"] == frame.ill).mean())


@pytest.mark.parametrize(
    ("target", "columns"), [("ill", ["score"]), ("stage", ["score_a", "score_b", "score_c"])]
)
def test_a_hinge_gives_scores_and_no_probabilities(frame, target, columns):
    ours = fit(f"--target {target} --loss max(0,1-y*z) --C 1 --out model.json --plot fit.svg")
    assert ours["metrics"]["log_loss"] is None
    assert list(predict()) == [*columns, "class"]
    with pytest.raises(LossproofError, match="--threshold needs"):
        predict("--threshold", "0.3")


def test_the_model_file_holds_the_names_and_the_prediction(frame):
    names = "--score s --label n --assume n>=0 --prediction 12*exp(s)"
    ours = fit(f"--target visits --loss exp(s)-n*s {names} --out model.json")
    theirs = smf.glm("visits ~ u + v", frame, family=sm.families.Poisson()).fit()
    assert_same_table(ours, theirs)
    assert "mean_ratio" not in ours
    assert_allclose(predict().prediction, 12 * theirs.predict(), rtol=1e-6)
    with pytest.raises(LossproofError, match=r"column 'amount'.*domain"):
        fit(f"--target amount --loss exp(s)-n*s {names}")


def test_a_score_is_not_passed_off_as_a_prediction(frame):
    ours = fit("--target amount --loss (z-y-y^3)^2 --out model.json --plot fit.svg")
    assert "rmse" not in ours["metrics"]
    assert "--prediction" in ours["notes"][-1]
    assert list(predict()) == ["score"]


def test_no_features_give_the_intercept_alone(frame):
    ours = fit("--target ill --out model.json --plot fit.svg", features="")
    assert (ours["terms"], ours["notes"]) == (["intercept"], [])
    assert_same_table(ours, smf.logit("y ~ 1", frame).fit(disp=0))
    assert_allclose(predict().probability_yes, [frame.y.mean()] * 200)
    assert_same_table(fit("--target amount", features=""), smf.ols("amount ~ 1", frame).fit())
    rate = fit("--target visits --loss poisson --offset log_w --C 1", features="")["mean_ratio"]
    assert rate == [pytest.approx(frame.visits.sum() / frame.w.sum())]
    sizes = frame.stage.value_counts().sort_index()
    assert_allclose(fit("--target stage", features="")["odds_ratio"], sizes[1:] / sizes["a"], 1e-6)


def test_a_repeated_column_is_marked(frame):
    frame.assign(v=2 * frame.u).to_csv("data.csv", index=False)
    ours = fit("--target ill")
    assert ours["estimate"][2] is None
    assert "Not estimated" in ours["notes"][0]


def test_separation_names_the_column_and_the_options(frame):
    frame.assign(v=frame.y * (frame.u > 0)).to_csv("data.csv", index=False)
    with pytest.raises(LossproofError, match=r"separation by 'v'.*--C 1.*--firth"):
        fit("--target ill")
    assert np.isfinite(fit("--target ill --firth")["std_error"]).all()


@pytest.mark.parametrize(("target", "label"), [("stage", "b"), ("ill", "no")])
def test_a_class_with_no_weight_is_named(frame, target, label):
    frame.assign(w=frame.w * (frame[target] != label)).to_csv("data.csv", index=False)
    with pytest.raises(LossproofError, match=f"'{label}' has none"):
        fit(f"--target {target} --weights w")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target il", "Did you mean 'ill'"),
        ("--target u", "cannot be a feature"),
        ("--target ill --loss focal", "--set gamma=NUMBER"),
        ("--target ill --loss poisson", "Row 2, column 'ill'.*not a number"),
        ("--target amount --loss poisson", r"Row \d+, column 'amount'.*domain"),
        ("--target amount --loss logistic", "Row 2, column 'amount'"),
        ("--target ill --weights amount", "is negative"),
        ("--target ill --loss gamma", "For classes, use one such as logistic"),
        ("--target ill --loss focal --set gamma=inf", "NAME=NUMBER"),
        ("--target ill --loss focal --set gamma=1 --set gamma=2", "set twice"),
        ("--target ill --separator ab", "one ASCII character"),
        ("--target ill --seed 3", "needs --holdout"),
        ("--target ill --weights=", "--weights is given an empty value"),
        ("--target ill --score eta", "need a --loss"),
        ("--target ill --weights w --categorical w", "two roles: 'w'"),
        ("--target ill --ignore ill", "two roles: 'ill'"),
        ("--target ill --categorical u,v --degree 2 --ignore u", "--degree"),
        ("--target ill --firth --C 1", "--firth needs"),
        ("--target ill --C 1e-310", "--C must be above"),
        ("--target ill --balanced --errors observed", r"invalid\. Use --errors robust\.$"),
        ("--target ill --loss (z**2-y)**2", r"with --prediction, or change --loss\.$"),
        ("--target ill --date-format %Q", "--date-format"),
        ("--target visits --offset log_w", "--loss poisson"),
        ("--target visits --loss poisson --categorical visits", "not --categorical"),
        ("--target ill --holdout 20", "--holdout"),
        ("--target ill --out data.csv", "did not write it"),
        ("--target ill --out absent/model.json", "no folder"),
        ("--target ill --plot fit.gif", "--plot"),
    ],
)
def test_a_bad_request_is_named(frame, options, message):
    with pytest.raises(LossproofError, match=message):
        fit(options)


def test_predict_names_what_it_cannot_use(frame, tmp_path):
    fit("--target ill --out model.json", features="u,area")
    new = tmp_path / "new.csv"
    for content, message in {
        "u\n1\n": "no column 'area'",
        "u,area\n1,east\n2,south\n": "Row 3, column 'area': 'south' is a category that",
        "u,area\n1,east\n,west\n": "Row 3, column 'u'.*empty",
    }.items():
        new.write_text(content)
        with pytest.raises(LossproofError, match=message):
            predict(data="new.csv")
    kept = predict("--drop-incomplete", "--keep", "area", data="new.csv")
    assert (kept.area.tolist(), kept["class"].isna().tolist()) == (["east", "west"], [False, True])
    with pytest.raises(LossproofError, match="did not write it"):
        predict("--out", "new.csv")
    with pytest.raises(LossproofError, match=r"name the file results\.csv"):
        predict("--out", "results.xlsx")


def test_cells_that_a_spreadsheet_would_run_stay_text(frame):
    ids = ["=1+1", "@a", "+b", "-c", "-1.5", "007"] * 33 + ["007"] * 2
    frame.assign(ill=frame.ill.replace("yes", "=yes"), **{"=id": ids}).to_csv("data.csv")
    fit("--target ill --out model.json")
    for _ in range(2):  # its own output may be replaced
        run("predict", "model.json", "data.csv", "--keep", "=id", "--out", "out.csv")
    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "'=id"
    assert [row[0] for row in rows[:6]] == ["'=1+1", "'@a", "'+b", "'-c", "-1.5", "007"]
    assert {row[-1] for row in rows} == {"'=yes", "no"}


@pytest.mark.parametrize(
    ("target", "features", "titles"),
    [
        ("ill", "u", ["Fitted curve", "Cost by iteration", "ROC curve", "Calibration"]),
        ("stage", "u,v", ["Decision boundary"]),
        ("amount", "u,area", ["Observed against predicted"]),
    ],
)
def test_the_pictures_suit_the_model(frame, tmp_path, target, features, titles):
    fit(f"--target {target} --degree 2 --plot fit.svg", features=features)
    drawing = (tmp_path / "fit.svg").read_text(encoding="utf-8")
    assert all(title in drawing for title in titles)


def test_the_commands_load_only_what_they_need(frame):
    def loaded(command):
        words = [sys.executable, "-X", "importtime", "-m", "lossproof", *command.split()]
        return subprocess.run(words, capture_output=True, text=True, check=True).stderr

    imports = loaded("fit data.csv --target ill --features u,area --out model.json")
    assert not any(f" {name}" in imports for name in ("sympy", "formulaic"))
    imports = loaded("predict model.json data.csv")
    assert " polars" in imports
    assert not any(f" {name}" in imports for name in ("sympy", "sklearn", "pandas", "matplotlib"))
