import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import lossproof as lp
from lossproof.cli.app import app
from lossproof.formats import FLOAT32
from lossproof.targets import modules
from lossproof.verify.report import Report


def test_the_numpy_target_is_the_module_alone():
    d = lp.derive("logistic")
    module = pickle.loads(pickle.dumps(d.compile("numpy")))
    assert module.source == d.compile().source
    assert module.gradient(0, 1) == -0.5


def test_no_framework_is_imported_unasked():
    script = (
        "import sys, lossproof as lp; lp.derive('logistic').compile('numpy')\n"
        "assert not {'torch', 'jax'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_wrong_or_missing_target_is_named(monkeypatch):
    with pytest.raises(lp.LossproofError, match="numpy, torch and jax, not 'keras'"):
        lp.derive("logistic").compile("keras")
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.delitem(sys.modules, "lossproof.targets.in_jax", raising=False)
    with pytest.raises(lp.LossproofError, match="pip install jax"):
        lp.derive("logistic").compile("jax")


@pytest.mark.parametrize("target", ["torch", "jax"])
def test_the_command_writes_a_module_whose_tests_pass(target, tmp_path):
    pytest.importorskip(target)
    options = ["--target", target, "--out", str(tmp_path), "--sections", "code"]
    result = CliRunner().invoke(app, ["derive", "logistic", *options])
    assert "2⁻²³" in result.output
    reports = json.loads((tmp_path / "report.json").read_text("utf-8"))[target]
    kernels = [k for dtype in ("float32", "float64") for k in reports[dtype]["kernels"].values()]
    assert {(k["status"], k["bound"]) for k in kernels} == {("measured", 8)}
    module = tmp_path / "logistic.py"
    source = module.read_text("utf-8")
    assert "import lossproof" not in source
    quietly = ["-q", "-x", "-p", "no:cacheprovider", "--import-mode=importlib"]
    assert pytest.main([*quietly, str(tmp_path / "test_logistic.py")]) == 0
    module.write_text(source.replace("1.0 + decay", "1.0001 + decay"), "utf-8")
    (tmp_path / "test_logistic.py").rename(tmp_path / "test_spoiled.py")
    assert pytest.main([*quietly, str(tmp_path / "test_spoiled.py")]) == 1


def test_a_range_is_narrowed_where_running_fails_only_far_out(monkeypatch):
    torch = pytest.importorskip("torch")
    from lossproof.targets import in_torch

    def faulty(module, run_of=in_torch.run_of):
        def run(kernel, rows, parameters, sound=run_of(module)):  # noqa: B008
            is_spoiled = (abs(rows[0]) > 1e20) & (rows[0].dtype == "float32")
            return [x + np.where(is_spoiled, np.nan, 0) for x in sound(kernel, rows, parameters)]

        return run

    monkeypatch.setattr(in_torch, "run_of", faulty)
    d = lp.derive("2*softplus(z)")
    k = d.compile("torch")
    assert "|z| <= 10000" in k.__doc__ and d.verify("torch").ranges.keys() == {"z"}
    assert k.value(torch.tensor(1e5).double()) == 2e5
    with pytest.raises(ValueError, match=r"z = 100000.0 is outside .* where float32 is verified"):
        k.value(torch.tensor(1e5))


def test_without_float32_code_the_module_says_why(monkeypatch):
    torch = pytest.importorskip("torch")

    def refusing(formula, progress, compile_formula=modules.compile_formula):
        if formula.format is FLOAT32:
            raise lp.AccuracyError('No "code".', Report({}, 'No "code".'))
        return compile_formula(formula, progress)

    monkeypatch.setattr(modules, "compile_formula", refusing)
    d = lp.derive("softplus")
    assert (d.verify("torch").ok, d.verify("torch", "float64").ok) == (False, True)
    assert d.compile("torch").gradient(torch.zeros(1).double()) == 0.5
    with pytest.raises(TypeError, match=r'In float32: No "code"'):
        d.compile("torch").value(torch.zeros(1))
