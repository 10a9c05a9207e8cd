"""Time predictions for one row and for a million, beside scikit-learn's with the same weights."""

import timeit
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import lossproof as lp


def best_time(f, repeats):
    return min(timeit.repeat(f, number=1, repeat=repeats))


def rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 20))
    for classes, form in ((2, np.asarray), (2, pd.DataFrame), (5, np.asarray)):
        table = form(X)
        table = table.add_prefix("x") if form is pd.DataFrame else table
        y = (X[:2000, :classes] + rng.gumbel(size=(2000, classes))).argmax(axis=1)
        models = [kind().fit(table[:2000], y) for kind in (lp.Classifier, LogisticRegression)]
        for method in ("predict", "predict_proba"):
            for n, repeats in ((1, 300), (len(X), 15)):
                calls = (partial(getattr(model, method), table[:n]) for model in models)
                ours, peer = (best_time(call, repeats) for call in calls)
                case = f"{method}, {n:,} × 20, {classes} classes, {type(table).__name__}"
                yield case, ours, "scikit-learn", peer, ""


if __name__ == "__main__":
    for case, ours, name, peer, _ in rows():
        print(f"{case}: {ours * 1e3:.4g} ms, {name} {peer * 1e3:.4g} ms, {peer / ours:.1f}×")
