"""Whole commands on CSV files, beside scripts with pandas and statsmodels. Start-up is included."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

PEER = "pandas + statsmodels"
PEER_FIT = """
import sys, pandas as pd, statsmodels.api as sm
data = pd.get_dummies(pd.read_csv(sys.argv[1]), drop_first=True, dtype=float)
y = data.pop("y")
fit = sm.Logit(y, sm.add_constant(data)).fit(disp=0)
print(fit.summary())
"""
PEER_PREDICT = """
import sys, numpy as np, pandas as pd
X = pd.read_csv(sys.argv[1]).drop(columns="y").to_numpy()
p = 1 / (1 + np.exp(-(X @ np.full(X.shape[1], 0.01))))
pd.DataFrame({"no": 1 - p, "yes": p, "class": (p >= 0.5) * 1}).to_csv(sys.stdout, index=False)
"""
CASES = [(500, 5, False), (10**6, 3, False), (10**6, 10, False), (10**6, 20, True)]
PATIENCE = 2  # seconds, until which a command is repeated


def write_table(path, count, width, with_category):
    random = np.random.default_rng(width)
    X = random.normal(size=(count, width))
    z = X @ random.normal(size=width) / np.sqrt(width)
    table = pl.DataFrame((X * random.uniform(1, 50, width)).round(4))
    if with_category:
        region = random.integers(4, size=count)
        table = table.with_columns(region=np.array(["north", "south", "east", "west"])[region])
        z += 0.3 * region
    table.with_columns(y=(random.logistic(size=count) < z).astype(int)).write_csv(path)


def seconds(*arguments):
    times = []
    while sum(times) < PATIENCE:
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "data.csv"), Path(folder, "model.json")
        for count, width, with_category in CASES:
            write_table(data, count, width, with_category)
            shape = f"{count:,} × {width}" + " and a category" * with_category
            ours = seconds("-m", "lossproof", "fit", data, "--target", "y", "--out", model)
            theirs = seconds("-c", PEER_FIT, data)
            yield f"lossproof fit, CSV of {shape}", ours, PEER, theirs, "the peer has no metrics"
            if width in (5, 10):
                ours = seconds("-m", "lossproof", "predict", model, data)
                theirs = seconds("-c", PEER_PREDICT, data)
                yield f"lossproof predict, CSV of {shape}", ours, "pandas + NumPy", theirs, ""


if __name__ == "__main__":
    for case, ours, peer, theirs, note in rows():
        print(f"{case}: {ours:.2f} s; {peer}: {theirs:.2f} s; {theirs / ours:.1f} times. {note}")
