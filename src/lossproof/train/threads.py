"""Our own threads over blocks of rows, with BLAS held to one thread meanwhile."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from lossproof.runtime import pool

T = TypeVar("T")
R = TypeVar("R")

_lock = threading.Lock()


class _Loan:
    """BLAS's thread count belongs to the process: the first fit in sets it, the last restores."""

    def __init__(self) -> None:
        self.holders, self.count, self.limits = 0, 1, ExitStack()


_loan = _Loan()


def _start_afresh() -> None:
    """A forked child has none of the threads that would have ended the loan."""
    global _loan
    _loan.limits.close()
    _loan = _Loan()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_start_afresh
    )


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def borrowed() -> Iterator[int]:
    """Take over as many threads as BLAS may use, so that the user's limits hold for us too."""
    with _lock:
        loan = _loan
        if not loan.holders:
            counts = [blas.num_threads for blas in _blas().lib_controllers]
            loan.count = min([pool.cores(), *counts])
            loan.limits.enter_context(_blas().limit(limits=1))
        loan.holders += 1
    try:
        yield loan.count
    finally:
        with _lock:
            loan.holders -= 1
            if not loan.holders:
                loan.limits.close()


def spread(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """`work` on one run of `items` for each thread, in order."""
    with borrowed() as count:
        return pool.share(work, items, count)
