"""Each derivations/TOPIC.py calls `render.script.publish`. What it prints must be committed."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "derivations"


@pytest.mark.parametrize("script", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_documents_are_current(script, tmp_path):
    runpy.run_path(shutil.copy(script, tmp_path), run_name="__main__")
    for suffix in (".md", ".tex"):
        printed = (tmp_path / script.name).with_suffix(suffix).read_text(encoding="utf-8")
        committed = script.with_suffix(suffix).read_text(encoding="utf-8")
        assert printed == committed, f"Run: python derivations/{script.name}"
    for image in re.findall(r"\\includegraphics\[.*?\]\{(.*?)\}", printed):
        assert (tmp_path / image).is_file()
        assert (FOLDER / image).is_file()  # its bytes vary with Matplotlib's version


def test_every_document_has_a_script():
    documents = {path.stem for path in (*FOLDER.glob("*.tex"), *FOLDER.glob("*.md"))} - {"README"}
    assert documents == {path.stem for path in FOLDER.glob("*.py")}


def test_both_local_minima_of_squared_error_are_enclosed():
    text = (FOLDER / "squared_sigmoid.md").read_text(encoding="utf-8").replace("\\", "")
    assert "| squared error | minimum | [−0.693019, −0.693018] | [0.416666, 0.416667] |" in text
    assert "| squared error | minimum | [0.115918, 0.115919] | [0.197372, 0.197373] |" in text
    assert text.count("| cross-entropy |") == 1
