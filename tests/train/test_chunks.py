import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lossproof as lp
from lossproof.train.errors import SeparationError


def data(n, classes=2):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 4))
    y = (X[:, :classes] + rng.gumbel(size=(n, classes))).argmax(axis=1)
    return X * [1, 1e3, 1, 1] + [0, 1.7e9, 0, 0], y


def assert_same_fit(ours, theirs, X):
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(
    ("n", "classes", "settings"),
    [(600, 3, {"class_weight": "balanced"}), (600, 2, {"l1_ratio": 1}), (60_000, 2, {"C": np.inf})],
)
def test_arrays_give_the_fit_in_memory(n, classes, settings):
    X, y = data(n, classes)
    order, weight = np.argsort(y), np.arange(n) % 3
    X, y = X[order], y[order]  # so that most chunks hold one class
    chunked = da.from_array(X, (n // 5, 3)), da.from_array(y, n // 3)
    ours = lp.Classifier(**settings).fit(*chunked, weight)
    assert_same_fit(ours, lp.Classifier(**settings).fit(X, y, weight), X)


def test_frames_with_an_empty_partition_and_their_summary():
    X, y = data(600)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=np.array(["no", "yes"])[y], w=y + 1)
    lazy = dd.from_pandas(table.assign(row=range(600)), 4).query("row >= 150")
    results = []
    for frame in (lazy, table[150:]):
        arguments = frame[list("abcd")], frame.y, frame.w
        model = lp.Classifier(C=np.inf).fit(*arguments)
        results.append((model.summary(*arguments), model.score(*arguments)))
    pd.testing.assert_frame_equal(results[0][0], results[1][0], rtol=1e-6)
    assert results[0][1] == results[1][1]


def test_sparse_chunks_and_an_offset():
    X, y = data(600, 4)
    X, offset = np.maximum(X[:, ::2], 0), np.linspace(0, 1, 600)
    chunked = da.from_array(X, (200, 2)).map_blocks(sparse.csr_array)
    ours = lp.Regressor("poisson").fit(chunked, y, offset=da.from_array(offset, 250))
    theirs = lp.Regressor("poisson").fit(X, y, offset=offset)
    assert_allclose(ours.predict(chunked, offset).compute(), theirs.predict(X, offset), rtol=1e-6)


def test_predictions_stay_lazy():
    X, y = data(600)
    model = lp.Classifier().fit(X, y)
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        lazy = model.predict(da.from_array(X, 200)), model.predict_proba(da.from_array(X, 200))
    assert_array_equal(lazy[0].compute(), model.predict(X))
    assert_allclose(lazy[1].compute(), model.predict_proba(X), atol=1e-9)


def test_separation_and_bad_input_are_refused():
    X, y = data(600)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(rare=0.0)
    frame.loc[np.flatnonzero(y)[:3], "rare"] = 1
    with pytest.raises(SeparationError, match="'rare'"):
        lp.Classifier(C=np.inf).fit(dd.from_pandas(frame, 2), y)
    frame.loc[500, "c"] = np.nan
    with pytest.raises(ValueError, match="NaN, in column 'c'"):
        lp.Classifier().fit(dd.from_pandas(frame, 2), y)
    with pytest.raises(ValueError, match="599 rows"):
        lp.Classifier().fit(da.from_array(X, 200), y[1:])


def test_a_cluster_gives_the_same_fit_when_a_worker_is_killed():
    X, y = data(60_000)
    theirs = lp.Classifier(C=np.inf).fit(X, y)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        chunked = client.persist([da.from_array(X, (10_000, 4)), da.from_array(y, 10_000)])
        whole = lp.Classifier(C=np.inf).fit(*chunked)
        assert_same_fit(whole, theirs, X)
        assert_allclose(whole.summary(*chunked).std_error, theirs.summary(X, y).std_error, 1e-4)

        held, processes = client.has_what(), client.run(os.getpid)
        victim = max(held, key=lambda address: len(held[address]))

        def kill(message):
            if message.startswith("Iteration 1:"):
                os.kill(processes[victim], signal.SIGTERM)

        survivor = lp.Classifier(C=np.inf).fit(*chunked, progress=kill)
        assert victim not in client.has_what()
        assert_allclose(survivor.coef_, whole.coef_, rtol=1e-12)
