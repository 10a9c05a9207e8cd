import dataclasses
import json
import pickle
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import lossproof as lp
from lossproof.cli.app import app
from lossproof.formats import FLOAT32
from lossproof.program.guards import guards_of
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


def test_a_narrowed_range_is_refused_by_dtype(monkeypatch):
    torch = pytest.importorskip("torch")

    def narrowing(formula, progress, compile_formula=modules.compile_formula):
        ranges = {"z": (-5.0, 5.0, 0.0)} if formula.format is FLOAT32 else {}
        compiled = compile_formula(formula, progress)
        program = dataclasses.replace(compiled.program, ranges=ranges)
        program = dataclasses.replace(program, guards=guards_of(formula, ranges))
        formula = dataclasses.replace(formula, ranges=ranges)
        return dataclasses.replace(compiled, formula=formula, program=program)

    monkeypatch.setattr(modules, "compile_formula", narrowing)
    k = lp.derive("softplus").compile("torch")
    assert "|z| <= 5" in k.__doc__
    assert k.value(torch.tensor(50.0).double()) == 50
    with pytest.raises(ValueError, match=r"z = 50.0 is outside .* <= 5, where float32 is verified"):
        k.value(torch.tensor(50.0))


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
