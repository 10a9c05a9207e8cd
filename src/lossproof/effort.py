"""A limit on the work of one compilation. It counts steps, so no outcome depends on the machine.

Whatever may run long calls `spend`, with weights that make a step about a fifth of a microsecond.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

LIMIT = 400_000_000
_SEARCHING = 0.25  # of it, after which the rest is kept for choosing and verifying
_TICK = 2**21  # steps
_ON_TICK: ContextVar[Callable[[], None]] = ContextVar("on_tick", default=lambda: None)


class Exhausted(Exception):
    """The limit is reached."""


class _Account:
    spent, due = 0, _TICK


_ACCOUNT: ContextVar[_Account | None] = ContextVar("account", default=None)


@contextlib.contextmanager
def limited() -> Iterator[None]:
    outside = _ACCOUNT.set(_Account())
    try:
        yield
    finally:
        _ACCOUNT.reset(outside)


@contextlib.contextmanager
def ticking(call: Callable[[], None]) -> Iterator[None]:
    """`call` is made every so many steps."""
    outside = _ON_TICK.set(call)
    try:
        yield
    finally:
        _ON_TICK.reset(outside)


def spend(steps: int) -> None:
    if account := _ACCOUNT.get():
        account.spent += steps
        if account.spent > LIMIT:
            raise Exhausted
        if account.spent > account.due:
            account.due = account.spent + _TICK
            _ON_TICK.get()()


def is_short(share: float = _SEARCHING) -> bool:
    """Whether searching must stop, or else whether this share of the limit is spent."""
    return (_ACCOUNT.get() or _Account()).spent > share * LIMIT
