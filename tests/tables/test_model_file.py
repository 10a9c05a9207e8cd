import json
import math
from pathlib import Path

import pytest

from lossproof.errors import LossproofError
from lossproof.tables import model_file
from lossproof.tables.output import replacing
from lossproof.tables.predicting import predict_table

VERSION_1 = Path(__file__).with_name("model_version_1.json")  # never edit: users have such files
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
    assert model_file.dumps(model_file.load(VERSION_1)) == VERSION_1.read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version"),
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
