import json

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from lossproof.cli.app import app
from lossproof.errors import LossproofError
from lossproof.tables import folders


def fit(data, *options):
    words = ["fit", str(data), "--target", "y", "--json", *options]
    return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)


@pytest.fixture
def frame(monkeypatch):
    """Sorted by label, and with a category that only the last rows have."""
    monkeypatch.setattr(folders, "PART_CELLS", 4000)
    random, n = np.random.default_rng(0), 3000
    x = random.normal(size=n)
    y = np.where(random.logistic(size=n) < x, "yes", "no")
    area = np.where(np.arange(n) < n - 20, random.choice(["east", "west"], n), "isle")
    frame = pl.DataFrame({"x": x, "area": area, "w": random.integers(0, 3, n), "y": y})
    return frame.sort("y", maintain_order=True)


def write(frame, folder):
    folder.mkdir()
    for i, part in enumerate(frame.iter_slices(1100)):
        part.write_parquet(folder / f"part-{i}.parquet")
    (folder / "_SUCCESS").touch()
    frame.write_parquet(folder.with_suffix(".parquet"))
    return folder


def assert_same(ours, expected):
    assert (ours["terms"], ours["rows"]) == (expected["terms"], expected["rows"])
    assert_allclose(ours["estimate"], expected["estimate"], atol=1e-6)
    assert_allclose(ours["std_error"], expected["std_error"], rtol=1e-6)
    assert ours["metrics"]["log_loss"] == pytest.approx(expected["metrics"]["log_loss"])


def test_a_folder_gives_the_fit_in_memory(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "KEPT_CELLS", 0)
    holed = frame.with_columns(x=frame["x"].scatter([5, 2500], None))
    folder = write(holed, tmp_path / "data")
    with pytest.raises(LossproofError, match=r"part-[02].parquet.*column 'x'"):
        fit(folder)
    options = ["--drop-incomplete", "--weights", "w", "--degree", "2"]
    assert_same(fit(folder, *options), fit(folder.with_suffix(".parquet"), *options))


def test_folders_named_after_a_value_give_a_column(frame, tmp_path):
    frame.write_parquet(tmp_path / "whole.parquet")
    for (area,), part in frame.partition_by("area", include_key=False, as_dict=True).items():
        part.write_parquet(tmp_path / "data" / f"area={area}" / "0.parquet", mkdir=True)
    options = ["--features", "x,area"]
    assert_same(fit(tmp_path / "data", *options), fit(tmp_path / "whole.parquet", *options))


def test_a_folder_gives_the_intercept_alone(frame, tmp_path):
    folder = write(frame, tmp_path / "data")
    assert_same(*(fit(data, "--features", "") for data in (folder, folder.with_suffix(".parquet"))))


@pytest.mark.parametrize("options", [[], ["--weights", "w"]])
def test_a_folder_takes_a_model_formula_and_trials(frame, tmp_path, options):
    counted = frame.with_columns(y=(pl.col("y") == "yes") + pl.col("w") // 2, n=pl.col("w") + 2)
    folder = write(counted, tmp_path / "data")
    options = [*options, "--trials", "n", "--model", "~ area*x + I(x^2)", "--against", "~ x"]
    ours, expected = (fit(data, *options) for data in (folder, folder.with_suffix(".parquet")))
    assert_same(ours, expected)
    assert ours["likelihood_ratio"] == pytest.approx(expected["likelihood_ratio"], rel=1e-5)


def test_numbered_classes_in_sorted_files_are_not_taken_for_counts(frame, tmp_path):
    numbered = frame.with_columns(y=pl.int_range(3000) // 1000).drop("area")
    assert fit(write(numbered, tmp_path / "data"), "--C", "1")["classes"] == ["0", "1", "2"]


def test_a_class_that_the_sample_misses_is_fitted(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "SAMPLE_ROWS", 30)
    rare = frame.with_columns(y=frame["y"].scatter([7], "maybe"), w=frame["w"].scatter([7], 0))
    folder = write(rare, tmp_path / "data")
    assert fit(folder, "--C", "1")["classes"] == ["maybe", "no", "yes"]
    with pytest.raises(LossproofError, match="'maybe' has none"):
        fit(folder, "--C", "1", "--weights", "w")


def test_metrics_come_from_a_bounded_sample(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "SAMPLE_ROWS", 1000)
    found = fit(write(frame, tmp_path / "data"), "--holdout", "0.2")
    assert found["rows"] == pytest.approx(2400, abs=3)
    assert found["training_metrics"]["rows"] == pytest.approx(800, rel=0.15)
    assert found["metrics"]["rows"] == pytest.approx(200, rel=0.25)


def test_a_scheduler_does_the_work(frame, tmp_path):
    folder = write(frame, tmp_path / "data")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=False, **local) as cluster:
        remote = fit(folder, "--scheduler", cluster.scheduler_address)
        with Client(cluster) as client:
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) > 10
    assert_same(remote, fit(folder.with_suffix(".parquet")))


def test_an_empty_folder_is_named(tmp_path):
    with pytest.raises(LossproofError, match="no Parquet file"):
        fit(tmp_path)
