"""Fit data on disk that is several times the memory of a local cluster's workers.

The peer is dask-glm's L-BFGS, which dask-ml wraps, at its loosest tolerance that comes within 1e-8
(relative) of the optimum. It runs if it is installed.
"""

import importlib.util
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import lossproof as lp
from lossproof.train import chunks

CHUNKS, HEIGHT, COLUMNS = 128, 50_000, 40
WORKERS, MEMORY = 2, 500e6
GAP = 1e-8


def write(folder, index):
    rng = np.random.default_rng(index)
    X = rng.standard_normal((HEIGHT, COLUMNS))
    y = X @ np.linspace(-0.3, 0.3, COLUMNS) > rng.logistic(size=HEIGHT)
    np.save(Path(folder, f"X{index}.npy"), X)
    np.save(Path(folder, f"y{index}.npy"), y.astype(float))


def read(folder, name, shape):
    parts = (dask.delayed(np.load)(Path(folder, f"{name}{i}.npy")) for i in range(CHUNKS))
    return da.concatenate([da.from_delayed(part, shape, float) for part in parts])


def cost(X, y, theta):
    w, b = theta[:-1], theta[-1]
    return da.logaddexp(0, (1 - 2 * y) * (X.dot(w) + b)).sum().compute() + w @ w / 2


def ours(X, y, **settings):
    model = lp.Classifier(**settings).fit(X, y)
    return np.append(model.coef_, model.intercept_)


def peer(X, y, tol):
    from dask_glm.algorithms import lbfgs
    from dask_glm.utils import add_intercept

    return lbfgs(add_intercept(X), y, regularizer="l2", tol=tol, normalize=False)


def timed(f):
    start = time.perf_counter()
    result = f()
    return time.perf_counter() - start, result


def reads_of_x(fit):
    """How many passes of `fit` read X."""
    tasks, count = chunks.Chunks._tasks, 0

    def counting(self, *arguments):
        nonlocal count
        count += self.reads_x
        return tasks(self, *arguments)

    chunks.Chunks._tasks = counting
    try:
        fit()
    finally:
        chunks.Chunks._tasks = tasks
    return count


def rows():
    warnings.simplefilter("ignore")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    cluster = LocalCluster(n_workers=WORKERS, threads_per_worker=1, memory_limit=MEMORY, **settings)
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster):
        dask.compute(*(dask.delayed(write)(folder, i) for i in range(CHUNKS)))
        X, y = read(folder, "X", (HEIGHT, COLUMNS)), read(folder, "y", (HEIGHT,))
        case = f"fit on Dask, {X.nbytes / 1e9:.1f} GB on {WORKERS} workers of {MEMORY / 1e9} GB"
        passes = reads_of_x(partial(ours, X, y))  # which also warms the workers up
        seconds, w = timed(partial(ours, X, y))
        optimum = cost(X, y, ours(X, y, tol=1e-12))
        assert cost(X, y, w) - optimum <= GAP * optimum
        note = f"{passes} passes over X"
        if importlib.util.find_spec("dask_glm"):
            for tol in 10.0 ** np.arange(2.5, -1, -0.5):  # on the gradient of the summed loss
                theirs, w = timed(partial(peer, X, y, tol))
                if cost(X, y, w) - optimum <= GAP * optimum:
                    yield case, seconds, f"dask-glm lbfgs, tol {tol:.0e}", theirs, note
                    return
        yield case, seconds, "one pass of X @ w", timed(X.dot(w[:-1]).sum().compute)[0], note


if __name__ == "__main__":
    for case, seconds, name, theirs, note in rows():
        print(f"{case}: {seconds:.3g} s, {name} {theirs:.3g} s, {theirs / seconds:.1f}× ({note})")
