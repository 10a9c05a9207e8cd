import subprocess
import sys

import pytest
from typer.testing import CliRunner

from lossproof.cli.app import app
from lossproof.errors import LossproofError

SOURCE = """
import numpy as np
from scipy.special import expit

def my_loss(z, y):
    return np.logaddexp(0, z) - y * z

def f(z, y):
    return expit(z) - y

def loss_hess(z, y):
    return expit(z) * expit(-z)

def flipped(z, y):
    return y - expit(z)

def both(y_true, y_pred):
    return f(y_pred, y_true), loss_hess(y_pred, y_true)

def train_gradient(predt, dtrain):
    return f(predt, dtrain.get_label())

def for_train(predt, dtrain):
    return both(dtrain.get_label(), predt)

def distance(z, y):
    return abs(z - y)

def clipped(z, y):
    return np.clip(z - y, -2, 2)
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "broken.py").write_text("import nothing_of_that_name")
    return lambda *words: CliRunner().invoke(app, ["check", *words], catch_exceptions=False)


@pytest.mark.parametrize(
    ("words", "checked"),
    [
        (
            ["logistic", "mine.py:my_loss", "mine.py:f", "mine.py:loss_hess"],
            "value gradient hessian",
        ),
        (["logistic", "mine.py:both"], "gradient hessian"),
        (["logistic", "mine.py:for_train"], "gradient hessian"),
        (["logistic", "mine.py:train_gradient"], "gradient"),
        (["sigmoid(z) - y", "mine.py:f", "--as", "value"], "value"),
        (["huber", "mine.py:clipped", "--set", "delta=2"], "gradient"),
        (["-y*z + log(1+u)", "mine.py:f", "--let", "u=exp(z)", "--assume", "y>=0"], "gradient"),
    ],
)
def test_right_functions_pass_in_their_roles(check, words, checked):
    result = check(*words)
    assert result.exit_code == 0, result.output
    assert [
        line.split(":")[0] for line in result.output.splitlines() if ": ok" in line
    ] == checked.split()


@pytest.mark.parametrize(
    ("words", "status", "line"),
    [
        (["logistic", "--gradient", "-y + p", "--hessian", "p*(1-p)"], 0, "hessian: proved"),
        (["logistic", "mine.py:loss_hess", "--gradient", "p - y"], 0, "hessian: ok"),
        (["a*b^2", "--score", "a,b", "--gradient", "[b^2, a*b]"], 1, "entry    gradient[b]"),
        (["abs(z-y)", "mine.py:distance", "--framework", "torch"], 0, 'y)").compile("torch")'),
        (["logistic", "mine.py:f", "--dtype", "float32"], 0, "in float32"),
        (["logistic", "--gradient", "y - p"], 1, "FAILED (flipped sign)"),
        (["pi*z/4", "--gradient", "atan(1/2) + atan(1/3)"], 3, "gradient: unknown"),
        (["pi*z/4", "--gradient", "atan(1/2) + atan(1/3)", "--value", "z"], 1, "value: FAILED"),
    ],
)
def test_a_claim_exits_with_0_only_if_it_is_proved(check, words, status, line):
    if "torch" in words:
        pytest.importorskip("torch")
    result = check(*words)
    assert result.exit_code == status
    assert line in result.output


def test_strict_fails_on_lost_precision(check):
    assert check("logistic", "mine.py:f", "--strict").exit_code == 1


def test_a_failure_exits_with_1_and_leaves_no_files(check, tmp_path):
    command = [sys.executable, "-m", "lossproof", "check", "logistic", "mine.py:flipped"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    assert "FAILED (flipped sign)" in result.stdout
    assert not (tmp_path / ".hypothesis").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mine.py"], "as file.py:function"),
        (["mine.py:g"], "It defines: my_loss, f,"),
        (["broken.py:f"], "raised ModuleNotFoundError"),
        (["mine.py:f", "mine.py:flipped"], "Two functions"),
        (["mine.py:f", "--gradient", "p - y"], "would both be checked"),
        ([], "Nothing to check"),
        (["mine.py:f", "--set", "gamma"], "NAME=NUMBER"),
    ],
)
def test_bad_input_is_explained(check, words, message):
    with pytest.raises(LossproofError, match=message):
        check("logistic", *words)
