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


COLUMNS = ["a", "b"]


def table(n=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*COLUMNS, "o"])
    r = 2 * frame.a - frame.b + frame.o + rng.normal(size=n) / 10
    return frame.assign(r=r, w=rng.integers(1, 4, n), g=rng.integers(0, 12, n), id=range(n, 0, -1))


def in_another_order(part):
    return part.iloc[np.random.default_rng().permutation(len(part))]


def in_parts(values, *lengths):
    ends = np.cumsum([0, *lengths])
    return dd.from_map(lambda a, b: values.iloc[a:b], ends[:-1], ends[1:])


def assert_read_row_by_row(lazy):
    here = lazy.compute()
    ours, theirs = ((f[COLUMNS], 2 * f.r, f.w, 2 * f.o) for f in (lazy, here))
    model, expected = (lp.Regressor(C=np.inf).fit(*rows) for rows in (ours, theirs))
    assert_allclose(model.coef_, expected.coef_, rtol=1e-6)
    assert_allclose(model.summary(*ours).std_error, model.summary(*theirs).std_error, rtol=1e-6)
    assert model.score(*ours) == pytest.approx(model.score(*theirs), rel=1e-9)
    predicted = model.predict(ours[0], ours[3]).compute()
    assert_allclose(np.sort(predicted), np.sort(model.predict(theirs[0], theirs[3])))


REORDERED = {
    "set_index": lambda f: f.set_index("g"),
    "merge": lambda f: f.merge(dd.from_dict({"g": range(12)}, 3), on="g", broadcast=False),
    "shuffle, filter": lambda f: f.shuffle("g").query("g > 8").repartition(npartitions=3),
    "a source without order": lambda f: f.map_partitions(in_another_order),
}


@pytest.mark.parametrize("reorder", REORDERED.values(), ids=REORDERED)
def test_columns_of_one_frame_stay_together(reorder):
    assert_read_row_by_row(reorder(dd.from_pandas(table(), 4)))


def test_columns_of_one_array_stay_together():
    frame = table()
    rows = da.from_array(frame[[*COLUMNS, "r"]].to_numpy(), (200, 3))
    rows = rows.map_blocks(lambda part: np.random.default_rng().permutation(part))
    expected = lp.Regressor().fit(frame[COLUMNS], frame.r)
    assert_allclose(lp.Regressor().fit(rows[:, :2], rows[:, 2]).coef_, expected.coef_, rtol=1e-6)


def test_a_folder_of_parquet(tmp_path):
    dd.from_pandas(table(), 7).to_parquet(tmp_path)
    assert_read_row_by_row(dd.read_parquet(tmp_path))


@pytest.mark.parametrize("lengths", [(200, 200, 200), (0, 300, 300), (350, 0, 0, 250, 0), (600,)])
def test_other_partitions_are_matched_by_position(lengths):
    frame = table()
    X, y, offset = (
        in_parts(frame[COLUMNS], 100, 250, 250),
        in_parts(frame.r.set_axis(frame.id), *lengths),
        in_parts(frame.o, *lengths[::-1]),
    )
    ours = lp.Regressor().fit(X, y, offset=offset)
    theirs = lp.Regressor().fit(frame[COLUMNS], frame.r, offset=frame.o)
    assert_allclose(
        ours.predict(X, offset).compute(), theirs.predict(frame[COLUMNS], frame.o), 1e-6
    )


@pytest.mark.parametrize("lengths", [(0, 200, 200), (200, 200, 199), (0, 0, 0), (300,)])
def test_unequal_totals_are_refused(lengths):
    frame = table()
    with pytest.raises(lp.LossproofError, match=f"y has {sum(lengths)} rows, but X has 600"):
        lp.Regressor().fit(dd.from_pandas(frame[COLUMNS], 3), in_parts(frame.r, *lengths))


def test_rows_that_have_no_position_are_refused():
    lazy = dd.from_pandas(table(), 3)
    tied, untied = lazy.set_index("g"), lazy.set_index("id")
    X, y = tied[COLUMNS], tied.r
    for rows in ((X, y.compute()), (X.values, y.values), (X, lazy.r)):
        with pytest.raises(lp.LossproofError, match="X comes from a shuffle"):
            lp.Regressor().fit(*rows)
    with pytest.raises(lp.LossproofError, match="y comes from a shuffle"):
        lp.Regressor().fit(X.compute(), y)
    expected, kept = lp.Regressor().fit(lazy[COLUMNS], lazy.r), tied.persist()
    for rows in ((untied[COLUMNS], untied.r.compute()), (kept[COLUMNS].values, kept.r.values)):
        assert_allclose(lp.Regressor().fit(*rows).coef_, expected.coef_, rtol=1e-6)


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

        merged = REORDERED["merge"](dd.from_pandas(table(), 4))
        assert_read_row_by_row(merged)
        with pytest.raises(lp.LossproofError, match="X comes from a shuffle"):
            lp.Regressor().fit(merged[COLUMNS].values, merged.r.values)

        held, processes = client.has_what(), client.run(os.getpid)
        victim = max(held, key=lambda address: len(held[address]))

        def kill(message):
            if message.startswith("Iteration 1:"):
                os.kill(processes[victim], signal.SIGTERM)

        survivor = lp.Classifier(C=np.inf).fit(*chunked, progress=kill)
        assert victim not in client.has_what()
        assert_allclose(survivor.coef_, whole.coef_, rtol=1e-12)
