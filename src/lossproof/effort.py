"""A limit on the work of one compilation. It counts steps, so no outcome depends on the machine.

Whatever may run long calls `spend`, with weights that make a step about a fifth of a microsecond.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

LIMIT = 100_000_000
_SPENT: ContextVar[int | None] = ContextVar("spent", default=None)


class Exhausted(Exception):
    """The limit is reached."""


@contextlib.contextmanager
def limited() -> Iterator[None]:
    outside = _SPENT.set(0)
    try:
        yield
    finally:
        _SPENT.reset(outside)


def spend(steps: int) -> None:
    if (spent := _SPENT.get()) is not None:
        _SPENT.set(spent + steps)
        if spent + steps > LIMIT:
            raise Exhausted


def is_half_spent() -> bool:
    """Searching must stop here, to leave enough for choosing and verifying."""
    return 2 * (_SPENT.get() or 0) > LIMIT
