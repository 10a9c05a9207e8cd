"""The threads that long work is shared among."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from threadpoolctl import LibController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Once it has freed an array this large, glibc reuses the blocks' memory instead of mapping it anew.
# The array is never written to, so it takes no memory itself.
np.empty(3 * 2**20)


def cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allowed() -> int:
    """How many threads the user's limits leave: those on OpenMP and on BLAS hold for us too."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    counts = [library.num_threads for library in _libraries()]
    return min(filter(None, [cores(), int(asked) if asked.isdecimal() else None, *counts]))


@functools.cache
def _libraries() -> list["LibController"]:
    from threadpoolctl import ThreadpoolController  # only long work needs it

    return ThreadpoolController().lib_controllers


def share(
    work: Callable[[Sequence[Item]], Outcome], items: Sequence[Item], threads: int
) -> list[Outcome]:
    """`work` on one run of `items` for each thread, in order.

    This thread takes the first, and then any that no other has begun.
    """
    count = max(1, min(threads, len(items)))
    runs = [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
    others = [_pool(os.getpid()).submit(work, run) for run in runs[1:]]
    done = [work(runs[0])]
    for run, other in zip(runs[1:], others, strict=True):
        done.append(work(run) if other.cancel() else other.result())
    return done


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork. It starts them on demand."""
    return ThreadPoolExecutor(os.cpu_count(), "lossproof")
