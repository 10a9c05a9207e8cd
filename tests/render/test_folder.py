import json
import os

import pytest

from lossproof.errors import LossproofError
from lossproof.render.folder import write_folder

OLD, NEW = {"a.tex": b"old", "b.py": b"old\n"}, {"a.tex": b"new", "b.py": b"new\n"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_its_own_files_are_replaced_and_others_are_left(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_folder(tmp_path, OLD, {"n": 1})
    write_folder(tmp_path, NEW, {"n": 2})
    found = contents(tmp_path)
    assert json.loads(found.pop("report.json"))["n"] == 2
    assert found == NEW | {"notes.txt": b"mine"}


def test_files_of_an_earlier_loss_stay_its_own(tmp_path):
    write_folder(tmp_path, OLD, {})
    write_folder(tmp_path, {"a.tex": b"other", "c.py": b"other"}, {})
    write_folder(tmp_path, NEW, {})
    assert (tmp_path / "b.py").read_bytes() == b"new\n"


@pytest.mark.parametrize("written_before", [False, True])
@pytest.mark.parametrize(
    ("name", "content"), [("b.py", b"mine"), ("report.json", b"{}"), ("report.json", b"\xff[")]
)
def test_a_foreign_or_edited_file_stops_everything(tmp_path, name, content, written_before):
    if written_before:
        write_folder(tmp_path, OLD, {})
    (tmp_path / name).write_bytes(content)
    before = contents(tmp_path)
    with pytest.raises(LossproofError, match=name):
        write_folder(tmp_path, NEW, {})
    assert contents(tmp_path) == before


def test_a_link_is_not_replaced(tmp_path):
    (tmp_path / "a.tex").symlink_to(tmp_path / "nowhere")
    with pytest.raises(LossproofError, match=r"a\.tex"):
        write_folder(tmp_path, NEW, {})


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(LossproofError, match="not a folder"):
        write_folder(tmp_path / "out", NEW, {})


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_half_way_undoes_everything(tmp_path, monkeypatch, failure):
    write_folder(tmp_path, OLD, {})
    before, replace = contents(tmp_path), os.replace

    def failing(source, target):
        if source.name == "b.py":
            raise failure
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(failure):
            write_folder(folder, NEW, {})
    assert contents(tmp_path) == before
