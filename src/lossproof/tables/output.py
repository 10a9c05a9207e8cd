"""Files that appear whole or not at all, and never in place of someone's data."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lossproof.errors import LossproofError


def check_output(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """Refuse, before the work starts, a path that cannot or must not be written."""
    if not path.parent.is_dir():
        raise LossproofError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise LossproofError(
            f"{path} exists, and this command did not write it. Choose another name."
        )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    path = path.resolve()
    draft = path.with_name(f".lossproof-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise LossproofError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)
