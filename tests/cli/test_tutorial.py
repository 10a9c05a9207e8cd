import re
import shlex
import shutil
from pathlib import Path

from typer.testing import CliRunner

from lossproof.cli.app import app

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language):
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def test_the_shipped_table_is_the_one_that_the_tutorial_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(next(code for code in blocks("python") if "to_csv" in code), {})
    assert Path("tumours.csv").read_text() == (DOCS / "tumours.csv").read_text()


def test_the_commands_print_what_the_tutorial_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DOCS / "tumours.csv", tmp_path)
    fit, predict = (CliRunner().invoke(app, shlex.split(line)[1:]) for line in blocks("sh"))
    assert [fit.stdout] == blocks("text")
    assert predict.exit_code == 0
    assert len(Path("predictions.csv").read_text().splitlines()) == 301
