"""What a generated module does with the arguments that people pass."""

import multiprocessing
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

from lossproof.formula.catalogue import CATALOGUE, CORE
from lossproof.loading import kernels_for
from lossproof.runtime import shipped

LOGISTIC, FOCAL = kernels_for("logistic"), kernels_for("focal")


@pytest.mark.parametrize("name", ["logistic", "squared", "exponential"])
@pytest.mark.parametrize(
    ("z", "y"),
    [
        (0.5, 1),
        ([1, 2], 0),
        (2, [True, False]),
        ([[1], [2]], [0, 1, 1]),
        ([], []),
        (np.float32([3]), 1),
    ],
)
def test_arguments_broadcast_and_results_are_separate_arrays(name, z, y):
    results = kernels_for(name).all(z, y)
    rows = [kernels_for(name).all(float(a), float(b)) for a, b in np.broadcast(z, y)]
    for order, x in enumerate(results):
        assert (x.shape, x.dtype) == (np.broadcast(z, y).shape, np.float64)
        assert list(x.flat) == [row[order] for row in rows]
        assert not np.shares_memory(x, results[order - 1])


@pytest.mark.parametrize(
    "layout", [np.asarray, np.float32, lambda x: x[::-1], lambda x: x.reshape(3, -1).T]
)
def test_blocks_and_threads_change_no_bit(layout):
    rng = np.random.default_rng(0)
    z, y = layout(rng.normal(0, 5, 210_000)), layout(rng.integers(0, 2, 210_000))
    z[7] = 1e30
    before = z.copy()
    whole = FOCAL.all(z, y, gamma=2)
    parts = [
        FOCAL.all(z[i : i + 10_000], y[i : i + 10_000], gamma=2) for i in range(0, len(z), 10_000)
    ]
    np.testing.assert_array_equal(whole, np.concatenate(parts, axis=1))
    np.testing.assert_array_equal(z, before)


def total(rows):
    return LOGISTIC.gradient(np.zeros(rows), 0).sum()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_after_a_fork():
    assert total(100_000) == 50_000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(total, [100_000]).get(60) == 50_000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LOGISTIC.value(0, 0.5), r"y = 0.5 is outside the domain.*y in \{0, 1\}"),
        (lambda: LOGISTIC.all(0, [0] * 99_999 + [-1]), "y = -1"),
        (lambda: kernels_for("poisson").gradient(0, [1, np.nan]), "y = nan"),
        (lambda: kernels_for("gamma").value(0, 0), "y > 0"),
        (lambda: FOCAL.value(0, 1, gamma=-1), "gamma >= 0"),
        (lambda: FOCAL.value(0, 1), "gamma"),
        (lambda: FOCAL.value(0, 1, gama=1), "gama"),
        (lambda: kernels_for("log(z)", assume="z > 0").value([1, 0]), "z > 0"),
        (lambda: LOGISTIC.cost(np.eye(2), [[0], [1]], [1, 1], 0), "a score and a label"),
        (
            lambda: kernels_for("squared").gradient_descent([[1e3]], [1], [0], 0, 1.0, 200),
            "diverged",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_any_name_can_be_a_parameter():
    kernels = kernels_for("lambda*z^2 + np*z + out*y + b + alpha*z + l2")
    given = {"lambda": 2, "np": 3, "out": 5, "b": 7, "alpha": 11, "l2": 13}
    assert kernels.all(1, 1, **given) == (41, 18, 4)
    assert kernels.cost([[1]], [1], [1], 0, **given) == 41
    assert kernels.gradient_descent([[1]], [1], [1], 0, 0.5, 1, **given) == ([-8], -9)
    assert pickle.loads(pickle.dumps(kernels)).source == kernels.source


def test_gradient_descent_reaches_the_optimum():
    X, y = [[0], [0], [0], [1], [1], [1], [1]], [0, 0, 1, 0, 1, 1, 1]
    w, b = LOGISTIC.gradient_descent(X, y, [0], 0, 2.0, 500)
    np.testing.assert_allclose(LOGISTIC.predict([[0], [1]], w, b), [1 / 3, 3 / 4], rtol=1e-12)
    assert list(LOGISTIC.classify([[-1e-17], [0]], [1], 0)) == [0, 1]


@pytest.mark.parametrize("name", CORE)
def test_without_machine_code_the_runtime_gives_the_modules_own_bits(name, monkeypatch):
    monkeypatch.setenv("LOSSPROOF_DISABLE_CPU_FEATURES", "fma")
    kernels, rng = shipped.__wrapped__(name), np.random.default_rng(0)
    z = rng.standard_normal(50_000) * 10.0 ** rng.integers(-300, 300, 50_000).clip(-1, None)
    z[::2] = rng.normal(0, 5, 25_000)
    y = rng.choice(kernels.LABELS or [0.5, 3.0, 1e-300, 1e300], len(z))
    rows, given = (z, y)[: 1 + kernels.HAS_LABEL], dict.fromkeys(kernels.PARAMETERS, 1.5)
    alone = kernels.module.value_gradient_hessian(*rows, **given)
    np.testing.assert_array_equal(kernels.all(*rows, **given), alone)
    np.testing.assert_array_equal(kernels.unchecked("gradient_hessian", **given)(*rows), alone[1:])


@pytest.mark.parametrize("loss", ["max(0, 1 - y*z)^2", "squared", "where(z < y, 1, 2*z)"])
def test_a_score_that_is_nan_gives_nan_in_that_row_alone(loss):
    kernels = kernels_for(loss)
    for function in (kernels.all, kernels.module.value_gradient_hessian):
        assert (np.isnan(function([0.5, np.nan], 1)) == [False, True]).all()


@pytest.mark.parametrize("name", [*CATALOGUE, "softmax"])
def test_a_module_is_plain_numpy(name):
    source = kernels_for(name).source
    assert not re.search(r"Thread|\*\*parameters|\bAny\b|^np\.|^class |call=", source, re.M)
    private = re.findall(r"^(?:def )?(_\w+)", source, re.M)
    assert [each for each in private if len(re.findall(rf"\b{each}\b", source)) < 2] == []


def test_a_step_takes_the_users_name_for_it():
    assert "    mu = np.exp(z)\n" in kernels_for("poisson").source


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_one_core_means_no_thread():
    code = (
        "import os, threading, numpy as np; from lossproof.loading import kernels_for;"
        "k = kernels_for('logistic'); os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "k.value(np.zeros(300_000), 1); print(threading.active_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"
