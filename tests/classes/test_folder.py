"""What `derive` gives and writes for softmax."""

import json
import pickle
import shutil
import subprocess
import sys

import pytest

import lossproof as lp


@pytest.fixture(scope="module")
def d():
    return lp.derive("softmax")


@pytest.fixture(scope="module")
def folder(d, tmp_path_factory):
    d.write(path := tmp_path_factory.mktemp("softmax"))
    return path


def run_tests(folder, *options):
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_results(d):
    assert (str(d.gradient), d.convexity.verdict) == ("p[j] - y[j]", "convex")
    assert not d.convexity.strict
    assert pickle.loads(pickle.dumps(d)).gradient == d.gradient


def test_the_text_states_the_results(d):
    for result in ("p − y", "diag(p) − p pᵀ", "Xᵀ(P − Y)", "≥ 0", "σ(z)", "measured"):
        assert result in d.text()


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_command_line(form):
    from typer.testing import CliRunner

    from lossproof.cli.app import app

    run = CliRunner().invoke(app, ["derive", "softmax", "--format", form])
    assert run.exit_code == 0
    assert "diag(p)" in run.stdout
    assert form == "text" or json.loads(run.stdout)["convexity"]["verdict"] == "convex"


def test_the_folder_holds_the_module_that_was_verified(d, folder):
    assert (folder / "softmax.py").read_text(encoding="utf-8") == d.compile().source
    report = json.loads((folder / "report.json").read_text(encoding="utf-8"))["verification"]
    assert report["ok"]
    assert {(k["status"], k["bound"]) for k in report["kernels"].values()} == {("measured", 8)}


def test_the_generated_tests_pass(folder):
    run = run_tests(folder)
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("right", ["np.log1p(", "-others / whole", "p * q", "_across(p)"])
def test_the_generated_tests_find_an_error_of_one_part_in_a_billion(folder, tmp_path, right):
    source = (folder / "softmax.py").read_text(encoding="utf-8")
    wrong = source.replace(right, f"(1 + 1e-9) * {right}")
    assert wrong != source
    (tmp_path / "softmax.py").write_text(wrong, encoding="utf-8")
    shutil.copy(folder / "test_softmax.py", tmp_path)
    run = run_tests(tmp_path, "-k", "reference")
    assert run.returncode == 1
    assert "AssertionError" in run.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX Live")
def test_the_document_compiles_within_its_margins(folder):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "derivation.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    assert b"Overfull" not in log
