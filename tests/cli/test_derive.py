import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from lossproof.cli.app import app
from lossproof.errors import FormulaError
from lossproof.formula.catalogue import CATALOGUE


def output(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run(*arguments, options=()):
    command = [sys.executable, *options, "-m", "lossproof", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_list_shows_every_loss_with_its_formula():
    listed = output("list")
    assert "softmax" in listed
    for name, entry in CATALOGUE.items():
        assert any(line.split(maxsplit=1) == [name, entry.formula] for line in listed.splitlines())


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_light_commands_load_no_heavy_library(argument):
    result = run(argument, options=("-X", "importtime"))
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in loaded
    assert not loaded & {"sympy", "sklearn", "numpy"}


@pytest.mark.parametrize("first", [True, False])
def test_a_formula_may_start_with_a_minus_sign(first):
    options = ["--let", "h=sigmoid(z)", "--assume", "-50 < z", "--format", "json"]
    found = json.loads(
        output("derive", *(["-log(h)", *options] if first else [*options, "-log(h)"]))
    )
    assert (found["formula"], found["assume"]) == ("-log(h)", ["z > -50"])
    assert found["gradient"] == "sigmoid(z) - 1"


@pytest.mark.parametrize(
    ("form", "start"),
    [("text", "Squared error\n"), ("latex", "\\documentclass"), ("markdown", "# ")],
)
def test_formats(form, start):
    printed = output("derive", "squared", "--format", form)
    assert printed.startswith(start)
    assert "\x1b" not in printed


@pytest.mark.parametrize("lets", [["p"], ["=z"], ["p=z", "p=2*z"]])
def test_a_bad_let_is_refused(lets):
    with pytest.raises(FormulaError):
        output("derive", "p", *(word for let in lets for word in ("--let", let)))


def test_a_misspelt_option_is_not_taken_for_a_formula():
    result = CliRunner().invoke(app, ["derive", "squared", "--fromat", "json"])
    assert result.exit_code == 2
    assert "--format" in result.output


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("logistc", "Did you mean 'logistic'?"),
        ("z+*2", "  z+*2\n    ^"),
        ("z+9^9^9^9", "too large"),
    ],
)
def test_bad_input_ends_in_a_message(loss, message):
    result = run("derive", loss)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_folder_that_cannot_be_made_ends_in_a_message(tmp_path):
    (tmp_path / "file").touch()
    result = run("derive", "squared", "--out", tmp_path / "file" / "out")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"Error: {tmp_path / 'file'}")


def test_out_leaves_the_printed_json_whole(tmp_path):
    printed = json.loads(output("derive", "squared", "--format", "json", "--out", str(tmp_path)))
    assert (
        printed["hessian"] == json.loads((tmp_path / "report.json").read_bytes())["hessian"] == "1"
    )
