import json
import math
from pathlib import Path

import pytest

from lossproof.errors import LossproofError
from lossproof.tables import model_file
from lossproof.tables.output import replacing
from lossproof.tables.predicting import predict_table

VERSION_1 = Path(__file__).with_name("model_version_1.json")  # never edit: users have such files
VERSION_2 = Path(__file__).with_name("model_version_2.json")  # nor this
AREA = {"name": "area", "kind": "category", "match_case": False}


def test_a_version_1_file_still_predicts(read):
    model = model_file.load(VERSION_1)
    table = read.table("area,size,seen,shift\nWest,2,1970-01-11,0.5\n", model.columns)
    (row,) = predict_table(model, table, None, [], print).rows()
    z = -1 + 0.5 * 2 + 0.75 + 0.01 * 10 - 0.125 * 2**2 + 0.5
    assert row == (
        pytest.approx(1 / (1 + math.exp(z))),
        pytest.approx(1 / (1 + math.exp(-z))),
        "yes",
    )


def test_a_stored_parameter_keeps_its_run_together_name(read, tmp_path):
    path = tmp_path / "model.json"
    loss = {"loss": "(z - yz*y)^2", "parameters": {"yz": 4}, "labels": [], "classes": []}
    path.write_text(json.dumps(json.loads(VERSION_1.read_text()) | loss))
    model = model_file.load(path)
    table = read.table("area,size,seen,shift\neast,0,1970-01-01,3\n", model.columns)
    assert predict_table(model, table, None, [], print).to_dicts() == [{"prediction": 0.5}]


def test_a_model_is_written_as_it_was_read():
    assert model_file.dumps(model_file.load(VERSION_2)) == VERSION_2.read_text()


def test_a_version_1_file_loses_nothing_in_version_2(tmp_path):
    named = {"loss": "exp(-(s-n)^2)", "score": "s", "label": "n", "prediction": "2*s"}
    old = json.loads(VERSION_1.read_text()) | named | {"density": True, "labels": [], "classes": []}
    (path := tmp_path / "model.json").write_text(json.dumps(old))
    path.write_text(model_file.dumps(model_file.load(path)))
    new = json.loads(model_file.dumps(model_file.load(path)))
    moved = {"version", "score", "label", "terms", "products", "offset"}
    assert all(new[key] == old[key] for key in old.keys() - moved)
    assert (new["version"], new["score_names"], new["label_names"]) == (2, ["s"], ["n"])
    assert [term["name"] for term in new["terms"]] == old["terms"][1:]
    assert new["terms"][-1]["factors"] == [{"feature": 0}] * 2
    assert new["offsets"] == [{"feature": {"kind": "number", "name": "shift"}, "score": 0}]


def test_a_version_2_file_still_predicts(read):
    model = model_file.load(VERSION_2)
    table = read.table("area,size,ill\nWest,4,Yes\n", model.columns)
    (row,) = predict_table(model, table, None, [], print, 0.95).rows()
    mean = 1 - 0.5 + 0.25 * math.log(4) + math.sqrt(4)
    margin = 1.959963984540054 * math.sqrt(0.04 + 0.01 + 0.09 * math.log(4) ** 2)
    assert row == pytest.approx((mean, -1 + 0.75, mean, mean - margin, mean + margin))


def transform(formula):
    inputs = [{"kind": "number", "name": "size"}]
    feature = {"kind": "transform", "name": "f", "formula": formula, "inputs": inputs}
    return {"offsets": [{"feature": feature, "score": 0}]}


def term(*factors, scores=(0,)):
    return {"terms": [{"name": "t", "factors": factors, "scores": scores}] * 3}


@pytest.mark.parametrize(
    "change",
    [
        transform("open('ran', 'w')"),
        transform("x_1"),
        term(),
        term({"feature": 9}),
        term({"feature": 0}),
        term({"feature": 0, "level": 2}),
        term({"feature": 0, "contrast": [1]}),
        term({"feature": 1}, scores=[2]),
        {"covariance": [[1]]},
        {"degrees_of_freedom": -1},
        {"classes": ["a", "b"]},
        {"intercept": None},
    ],
)
def test_a_damaged_version_2_file_is_named(tmp_path, monkeypatch, change):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "model.json").write_text(
        json.dumps(json.loads(VERSION_2.read_text()) | change)
    )
    with pytest.raises(LossproofError, match="damaged"):
        model_file.load(path)
    assert [*tmp_path.iterdir()] == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "format version"),
        ({"format": "other"}, "not a model file"),
        ({"coefficients": [[1, 2]]}, "damaged"),
        ({"coefficients": [[math.nan] * 6]}, "damaged"),
        ({"features": [{"name": "size", "kind": "pickle"}]}, "damaged"),
        ({"products": [["area", "size"]]}, "damaged"),
        ({"classes": ["no"]}, "damaged"),
        ({"classes": ["no", "no"]}, "'no' more than once"),
        ({"classes": ["no", "\ud800"]}, "not a model file"),
        ({"labels": [1, 0]}, "damaged"),
        ({"labels": [0, 7]}, "damaged"),
        ({"loss": "sigmoid"}, "damaged"),
        ({"loss": "z +"}, "damaged"),
        ({"score": 3}, "damaged"),
        ({"classes": ["a", "b", "c"], "coefficients": [[0] * 6] * 3}, '"offset"'),
        ({"features": [{"name": "size", "kind": "number"}] * 2}, "a name twice"),
        ({"features": [AREA | {"levels": ["east", "East"]}]}, '"levels"'),
        ({"features": [AREA | {"levels": []}]}, '"levels"'),
        ({"labels": None}, "damaged"),
        ({"parameters": {"gamma": 2}}, "damaged"),
        ({"loss": "focal", "parameters": {"gamma": -2}}, "damaged"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, change, message):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(LossproofError, match=message):
        model_file.load(path)


def test_loading_runs_no_code(tmp_path):
    path, trace = tmp_path / "model.json", tmp_path / "ran"
    content = json.loads(VERSION_1.read_text()) | {"loss": f"open({str(trace)!r}, 'w')"}
    path.write_text(json.dumps(content))
    with pytest.raises(LossproofError):
        model_file.load(path)
    assert not trace.exists()


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("model.json", "old")]
