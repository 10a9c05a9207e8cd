"""Long work says what it is doing, on stderr, which a notebook shows too."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from lossproof import effort

Progress = Callable[[str], None]

PATIENCE = 5.0  # seconds of work, before the first word
_BETWEEN_LINES = 10.0  # seconds, where a line cannot be written over


def unwatched(message: str) -> None:
    """Where work reports, unless someone has asked for its messages."""


@contextlib.contextmanager
def shown(progress: Progress) -> Iterator[Progress]:
    """`progress`, or in place of `unwatched` one that speaks once the work proves long."""
    if progress is not unwatched or sys.stderr is None:
        yield progress
        return
    line = _Line()
    try:
        with effort.ticking(line.write):
            yield line.begin
    finally:
        line.clear()


class _Line:
    def __init__(self) -> None:
        self.start, self.due, self.stage, self.width = time.thread_time(), PATIENCE, "Working", 0
        self.is_live = sys.stderr.isatty() or "ipykernel" in sys.modules

    def begin(self, stage: str) -> None:
        self.stage = stage
        self.write()

    def write(self) -> None:
        if (seconds := time.thread_time() - self.start) < self.due:
            return
        text = f"lossproof: {self.stage} ({seconds:.0f} s)"
        if self.is_live:
            self.width = max(self.width, len(text))
            print(f"\r{text:{self.width}}", end="", file=sys.stderr, flush=True)
        else:
            self.due = seconds + _BETWEEN_LINES
            print(text, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.width:
            print(f"\r{'':{self.width}}\r", end="", file=sys.stderr, flush=True)
