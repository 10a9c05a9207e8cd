"""Write a set of files whole or not at all, and never over someone else's work."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from lossproof.errors import LossproofError
from lossproof.json_types import Json

REPORT = "report.json"


def write_folder(folder: Path, files: Mapping[str, bytes], report: Json) -> list[Path]:
    """Write `files` and the report, which records their digests.

    A file is replaced only if the folder's earlier report vouches for every byte of it.
    """
    if folder.exists() and not folder.is_dir():
        raise LossproofError(f"{folder} is a file, not a folder.")
    earlier = _recorded(folder / REPORT)
    kept = {name: d for name, d in earlier.items() if name != REPORT and (folder / name).exists()}
    digests = kept | {name: _digest(content) for name, content in files.items()}
    contents = {**files, REPORT: _sealed(report | {"files": digests})}
    foreign = [n for n, c in contents.items() if not _may_replace(folder / n, c, earlier.get(n))]
    if foreign:
        raise LossproofError(
            f"{folder} holds files that lossproof did not write, or that were edited since: "
            f"{', '.join(foreign)}. Nothing was written. Move them, or choose another folder."
        )
    _replace_all(folder, contents)
    return [folder / name for name in contents]


def _digest(content: bytes) -> str:
    """Git may change line ends, and that is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _sealed(report: Json) -> bytes:
    seal = _digest(json.dumps(report).encode())
    return (json.dumps(report | {"digest": seal}, indent=2, ensure_ascii=False) + "\n").encode()


def _recorded(path: Path) -> dict[str, str]:
    """The digest of each file that lossproof wrote, if the report is its own and unedited."""
    with contextlib.suppress(OSError, ValueError):
        report = json.loads(content := path.read_bytes())
        seal = report.pop("digest", None) if isinstance(report, dict) else None
        if seal == _digest(json.dumps(report).encode()):
            return {**report["files"], REPORT: _digest(content)}
    return {}


def _may_replace(path: Path, content: bytes, recorded: str | None) -> bool:
    if not os.path.lexists(path):
        return True
    plain = path.is_file() and not path.is_symlink()
    return plain and _digest(path.read_bytes()) in (recorded, _digest(content))


def _replace_all(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Stage every file, then move each into place. A failure undoes what was done."""
    with contextlib.ExitStack() as undo:
        for missing in reversed([p for p in (folder, *folder.parents) if not p.exists()]):
            missing.mkdir(exist_ok=True)
            undo.callback(missing.rmdir)
        with (
            tempfile.TemporaryDirectory(prefix=".lossproof-", dir=folder) as temporary,
            contextlib.ExitStack() as restore,
        ):
            for name, content in contents.items():
                Path(temporary, name).write_bytes(content)
            for name in contents:
                target, old = folder / name, Path(temporary, f"{name}.old")
                if target.exists():
                    old.write_bytes(target.read_bytes())
                    restore.callback(os.replace, old, target)
                else:
                    restore.callback(target.unlink, missing_ok=True)
                os.replace(Path(temporary, name), target)
            restore.pop_all()
        undo.pop_all()
