"""Training time with our objective, beside the library's built-in one."""

import time

import lightgbm as lgb
import numpy as np
import xgboost as xgb

import lossproof as lp

SHAPES = ((10_000, 20, 100), (200_000, 30, 40))  # rows, columns, rounds


def _fastest(*runs, repeats=3):
    """The least time of each, taking turns."""
    times = np.empty((repeats, len(runs)))
    for repeat, i in np.ndindex(times.shape):
        start = time.perf_counter()
        runs[i]()
        times[repeat, i] = time.perf_counter() - start
    return times.min(axis=0)


def _compare(count, width, rounds):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, width)).astype(np.float32)
    y = (X[:, :10].sum(axis=1) + X[:, 0] * X[:, 1] + rng.logistic(size=count) > 1) * 1.0
    objective = lp.objective("logistic")
    start = np.full(count, objective.start(y))
    case = f"boost logistic, {count:,} x {width}, {rounds} rounds"
    note = "binning is left out of both times; the aim is at most 1.1 times the peer's"

    data = xgb.QuantileDMatrix(X, y, base_margin=start)
    ours, peer = _fastest(
        lambda: xgb.train({}, data, rounds, obj=objective.native),
        lambda: xgb.train({"objective": "binary:logistic"}, data, rounds),
    )
    yield case, ours, "XGBoost's built-in", peer, note

    options = {"verbose": -1, "force_row_wise": True}
    dataset = lgb.Dataset(X, y, init_score=start, params=options).construct()
    ours, peer = _fastest(
        lambda: lgb.train(options | {"objective": objective.native}, dataset, rounds),
        lambda: lgb.train(options | {"objective": "binary"}, dataset, rounds),
    )
    yield case, ours, "LightGBM's built-in", peer, note


def rows():
    for shape in SHAPES:
        yield from _compare(*shape)


if __name__ == "__main__":
    for case, ours, name, peer, _ in rows():
        print(f"{case}: {ours:.3f} s, {name} {peer:.3f} s, ratio {ours / peer:.2f}")
