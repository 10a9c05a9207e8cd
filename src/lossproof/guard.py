"""Settings of the process that exact work depends on. Each is set for a while and put back."""

import contextlib
import threading
from collections.abc import Iterator

from flint import ctx

_ONE_AT_A_TIME = threading.RLock()  # Arb's precision is one setting for all threads


@contextlib.contextmanager
def working_precision(bits: int) -> Iterator[None]:
    """Arb at this precision, which no other thread changes meanwhile."""
    with _ONE_AT_A_TIME, ctx.workprec(bits):
        yield
