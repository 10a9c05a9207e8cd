"""Our own threads over blocks of rows, with BLAS held to one thread meanwhile."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from lossproof.runtime import pool

T = TypeVar("T")
R = TypeVar("R")

_lock = threading.Lock()
# BLAS's thread count belongs to the process, and threadpoolctl lets only the thread that set it
# restore it. So one fit holds the limit at a time, and those beside it share its count.
_limit = ExitStack()
_lent: list[int] = []  # the count that BLAS had, while it is limited


def _give_back() -> None:
    _limit.close()
    _lent.clear()


def _start_afresh() -> None:
    """A forked child lacks the thread that would have given BLAS its threads back."""
    _give_back()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_start_afresh
    )


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def count() -> int:
    """As many threads as BLAS may use, so that the user's limits hold for us too."""
    return min(_lent[:] or [pool.cores(), *(blas.num_threads for blas in _blas().lib_controllers)])


@contextmanager
def borrowed() -> Iterator[int]:
    """Take BLAS's threads over."""
    with _lock:
        if is_holder := not _lent:
            _lent.append(count())
            _limit.enter_context(_blas().limit(limits=1))
        (lent,) = _lent
    try:
        yield lent
    finally:
        if is_holder:
            with _lock:
                _give_back()


def spread(
    work: Callable[[Sequence[T]], R], items: Sequence[T], most: int = sys.maxsize
) -> list[R]:
    """`work` on one run of `items` for each thread, in order."""
    with borrowed() as lent:
        return pool.share(work, items, min(lent, most))
