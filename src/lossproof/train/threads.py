"""Our own threads over blocks of rows, with BLAS held to one thread meanwhile."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


class _Shared:
    """BLAS's thread count belongs to the process: the first fit in sets it, the last restores."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.count = 1
        self.limit: Any = None
        self.pool = ThreadPoolExecutor(os.cpu_count(), "lossproof")  # starts threads on demand


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def borrowed() -> Iterator[int]:
    """Take over as many threads as BLAS may use, so that the user's limits hold for us too."""
    with _shared.lock:
        if not _shared.holders:
            counts = [library.num_threads for library in _blas().lib_controllers]
            _shared.count = min(counts, default=os.cpu_count() or 1)
            _shared.limit = _blas().limit(limits=1)
        _shared.holders += 1
    try:
        yield _shared.count
    finally:
        with _shared.lock:
            _shared.holders -= 1
            if not _shared.holders:
                _shared.limit.restore_original_limits()


def spread(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """`work` on one run of `items` for each thread, in order."""
    with borrowed() as count:
        count = min(count, len(items))
        runs = [
            items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)
        ]
        others = [_shared.pool.submit(work, run) for run in runs[1:]]
        return [work(runs[0]), *(other.result() for other in others)]
