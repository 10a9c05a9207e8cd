"""A shorter wait for scikit-learn, whose import takes longer than a fit to a million rows."""

import gc
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module, util
from typing import Any, TypeVar

T = TypeVar("T")

_STATS = "scipy.stats"


def while_importing(module: str, work: Callable[[], T]) -> T:
    """Do `work` on a thread while `module` is imported."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # or each short call into polars waits 5 ms for its turn
    gc.disable()  # a quarter of the import's time, and it finds nothing
    try:
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(work)
            with _deferring_stats():
                import_module(module)
            return result.result()
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(interval)


@contextmanager
def _deferring_stats() -> Iterator[None]:
    """A third of scikit-learn's import is scipy.stats, which a fit never calls: load it on use."""
    if _STATS in sys.modules or not (spec := util.find_spec(_STATS)):
        yield
        return
    stand_in = sys.modules[_STATS] = util.module_from_spec(spec)

    def withdraw() -> None:
        if sys.modules.get(_STATS) is stand_in:
            del sys.modules[_STATS]

    def real(name: str) -> Any:
        withdraw()
        return getattr(import_module(_STATS), name)

    def rankdata(*args: Any, **kwargs: Any) -> Any:  # the one name that is imported from it
        return real("rankdata")(*args, **kwargs)

    vars(stand_in).update(__getattr__=real, rankdata=rankdata)
    try:
        yield
    finally:
        withdraw()
