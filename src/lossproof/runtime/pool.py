"""The threads that long work is shared among."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from lossproof.machine import jobs

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import LibController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_PART = 600_000  # additions: some microseconds, which is several times the cost of handing one over
ALONE = _PART  # a shorter job is over before a helper could make up for its call
_PARTS_A_THREAD = 4  # so that one that starts late or runs slowly holds up little


def cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allowed() -> int:
    """How many threads the user's limits leave: those on OpenMP and on BLAS hold for us too."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    counts = [library.num_threads for library in _libraries()]
    return min(filter(None, [cores(), int(asked) if asked.isdecimal() else None, *counts]))


def allowed_lately() -> int:
    """Asking takes as long as a small job, so an answer holds for a millisecond."""
    return _allowed_at(time.monotonic_ns() // 10**6)


@functools.lru_cache(1)
def _allowed_at(moment: int) -> int:
    return allowed()


@functools.cache
def _libraries() -> list["LibController"]:
    from threadpoolctl import ThreadpoolController  # only long work needs it

    return ThreadpoolController().lib_controllers


def parts(work: int, most: int) -> int:
    """How many a job of machine code is cut into, if it takes so many additions."""
    return max(1, min(1 << (work // _PART).bit_length() >> 1, most))  # a power of 2 shares evenly


def spread(
    run: jobs.Run,
    operands: tuple,
    wanted: int,
    work: int,
    threads: Callable[[], int] | None,
    team: int = 0,
) -> int:
    """Run machine code, on as many threads as are allowed and worth while."""
    if work < ALONE or not threads or (count := threads()) < 2:
        return run(operands, wanted)
    cuts = max(2, parts(work, _PARTS_A_THREAD * count))
    return run(operands, wanted, cuts, 0 if team else board(count, cuts), team)


def board(threads: int, parts: int) -> int:
    """One whose helpers are awake, or soon will be. It is 0 where the caller is to work alone."""
    if threads < 2 or parts < 2:
        return 0
    address, bells = _crew(os.getpid(), threads)
    for bell in bells[: parts - 1]:
        if bell.empty():
            bell.put(None)
    return address


@functools.cache
def _crew(process: int, threads: int) -> tuple[int, list[SimpleQueue[None]]]:
    """One for each process, since threads do not survive a fork."""
    words, watch = np.zeros(jobs.BOARD_WORDS, np.int64), jobs.watcher()

    def serve(bell: SimpleQueue[None]) -> None:
        while True:
            bell.get()
            watch(words.ctypes.data)

    bells = [SimpleQueue[None]() for _ in range(threads - 1)]
    with contextlib.suppress(RuntimeError):  # the system has no more threads, or Python is exiting
        for bell in bells:
            threading.Thread(target=serve, args=[bell], name="lossproof", daemon=True).start()
    return words.ctypes.data, bells


def share(
    work: Callable[[Sequence[Item]], Outcome], items: Sequence[Item], threads: int
) -> list[Outcome]:
    """`work` on one run of `items` for each thread, in order.

    This thread takes the first, and then any that no other has begun.
    """
    count = max(1, min(threads, len(items)))
    runs = [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
    others = {}
    with contextlib.suppress(RuntimeError):  # once the main thread has ended, the pool refuses work
        for i in range(1, count):
            others[i] = _pool(os.getpid()).submit(work, runs[i])
    return [
        others[i].result() if i in others and not others[i].cancel() else work(run)
        for i, run in enumerate(runs)
    ]


@functools.cache
def _pool(process: int) -> "ThreadPoolExecutor":
    """For work in Python. It starts its threads on demand."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(os.cpu_count(), "lossproof")
