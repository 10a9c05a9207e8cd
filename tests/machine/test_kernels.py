"""Machine code for whole programs: against the module, on each processor, and in any layout."""

import gc
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from lossproof.machine.entry import DONE, UNFIT, UNUSUAL
from lossproof.machine.processor import Unavailable, host
from lossproof.runtime import memory, pool, shipped

GIVEN = {"focal": {"gamma": 1.5}, "huber": {"delta": 1.5}, "negative_binomial": {"r": 1.5}}
BRANCHING = ["cloglog", "log_cosh", "probit", *GIVEN]


def rows(kernels, count=1001):
    rng = np.random.default_rng(0)
    z = rng.standard_normal(count) * rng.choice([0.1, 3, 30], count)
    return z, rng.choice(kernels.LABELS or [0.5, 3.0, 40.0], count)


@pytest.mark.parametrize("name", BRANCHING)
def test_machine_code_agrees_with_the_module(name):
    kernels, given = shipped(name), GIVEN.get(name, {})
    assert kernels.machine is not None
    alone = kernels.module.value_gradient_hessian(*rows(kernels), **given)
    np.testing.assert_allclose(kernels.all(*rows(kernels), **given), alone, rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("name", BRANCHING)
def test_a_row_has_the_same_bits_whatever_is_beside_it_or_wanted_with_it(name):
    kernels, given = shipped(name), GIVEN.get(name, {})
    z, y = rows(kernels)
    together = np.array(kernels.all(z, y, **given))
    order = np.lexsort([z, y])  # so that whole vectors skip a region
    np.testing.assert_array_equal(kernels.all(z[order], y[order], **given), together[:, order])
    for i in range(40):
        assert kernels.all(z[i], y[i], **given) == tuple(together[:, i])
    for i, kernel in enumerate(("value", "gradient", "hessian")):
        np.testing.assert_array_equal(getattr(kernels, kernel)(z, y, **given), together[i])


@pytest.mark.parametrize("order", "CF")
def test_several_scores_and_labels_are_columns_in_either_order(order):
    kernels, rng = shipped("censored_weibull"), np.random.default_rng(0)
    z = np.asarray(rng.normal(size=(533, 2)), order=order)
    y = np.asarray(np.c_[rng.gamma(2.0, size=533), rng.integers(2, size=533)], order=order)
    alone = kernels.module.value_gradient_hessian(z, y)
    for found, expected in zip(kernels.all(z, y), alone, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-13)


def test_a_parameter_may_differ_from_row_to_row():
    focal = shipped("focal")
    (z, y), gamma = rows(focal, 50), np.linspace(0, 5, 50)
    each = [focal.all(a, b, gamma=c) for a, b, c in zip(z, y, gamma, strict=True)]
    np.testing.assert_array_equal(focal.all(z, y, gamma=gamma), np.transpose(each))
    with pytest.raises(ValueError, match="gamma = -1"):
        focal.all(z, y, gamma=gamma - 1)
    with pytest.raises(ValueError, match="gamma = -1"):
        focal.all([], [], gamma=-1)


def test_a_kernel_writes_its_rows_and_nothing_beside_them():
    kernel = shipped("squared").machine
    for count, step in itertools.product([0, 1, kernel.lanes - 1, kernel.lanes, 531], [1, 3, -2]):
        z, room = np.arange(3.0 * count)[::step][:count], np.full(3 * count + 2, -7.0)
        slope = room[1:-1][::step][:count]
        assert kernel.run((z, np.broadcast_to(1.0, count), slope), kernel.wanted([(1,)])) == DONE
        np.testing.assert_array_equal(slope, z - 1)
        assert np.count_nonzero(room != -7) == count


def test_a_kernel_says_what_it_cannot_serve():
    kernel, out = shipped("huber").machine, np.zeros(3)
    z = np.ones(3)
    unfit = [z[:2], z[None], list(z), z.astype("f4"), z.astype(">f8"), z.view(np.ma.MaskedArray)]
    for operands in (*((z, y, 1.0, out) for y in unfit), (z, z, 1, out), (z, z, out)):
        assert kernel.run(operands, 4) == UNFIT
    assert not out.any()
    for operands in ((z * np.nan, z, 1.0), (z * 1e200, z, 1.0), (z, z * np.inf, 1.0), (z, z, -1.0)):
        assert kernel.run((*operands, out), 4) == UNUSUAL


@pytest.mark.parametrize("feature", ["avx512", "avx2"])
@pytest.mark.parametrize("name", ["cloglog", "log_cosh"])
def test_every_processor_gives_the_same_bits(name, feature, monkeypatch):
    expected = shipped(name).all(*rows(shipped(name)))
    monkeypatch.setenv("LOSSPROOF_DISABLE_CPU_FEATURES", feature)
    kernels = shipped.__wrapped__(name)
    assert kernels.machine is not None and host().register_bytes <= 32
    np.testing.assert_array_equal(kernels.all(*rows(kernels)), expected)


def test_a_function_outlives_the_kernel_that_made_it():
    run = shipped.__wrapped__("squared").machine.run
    gc.collect()
    slope = np.zeros(1)
    assert run((np.ones(1), np.zeros(1), slope), 2) == DONE and slope == 1


def test_without_a_fused_multiply_add_there_is_no_machine_code(monkeypatch):
    monkeypatch.setenv("LOSSPROOF_DISABLE_CPU_FEATURES", "FMA")
    with pytest.raises(Unavailable):
        host()
    assert shipped.__wrapped__("logistic").machine is None


def test_without_llvmlite_the_module_runs():
    code = (
        "import sys; sys.modules['llvmlite'] = None; from lossproof.runtime import shipped;"
        "k = shipped('squared'); print(k.machine, k.gradient([3, 5], 1))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "None [2. 4.]\n"


def test_callers_that_share_helpers_each_get_their_own_rows_and_status():
    kernel = shipped("squared").machine

    def call(seed):
        for count in np.random.default_rng(seed).integers(1, 3000, 100):
            z, slope = np.arange(count) + float(seed), np.zeros(count)
            z[-1] = np.nan if count % 2 else 0
            status = kernel.run((z, np.ones(count), slope), 2, 8, pool.board(3, 8))
            assert status == (UNUSUAL if count % 2 else DONE)
            np.testing.assert_array_equal(slope, z - 1)

    with ThreadPoolExecutor(3) as callers:
        list(callers.map(call, range(3)))


def test_a_matrix_stands_only_for_the_columns_that_it_should():
    z, y = np.zeros((5, 2)), np.ones(5)
    assert shipped("squared").value(y, y[:, None]).shape == (5, 5)
    with pytest.raises(ValueError, match="a column for each of mu"):
        shipped("censored_weibull").value(np.ones((5, 3)), y)
    with pytest.raises(ValueError, match="a column for each of t"):
        shipped("censored_weibull").value(z, y)
    slopes = shipped("normal").unchecked("gradient")
    for scores in (z, np.where(np.eye(5, 2), np.nan, z)):
        np.testing.assert_array_equal(slopes(scores, y), slopes(*scores.T, y))


def test_limits_on_threads_hold_for_ours(monkeypatch):
    with threadpool_limits(1):
        assert pool.allowed() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert pool.allowed() == 1


def test_long_calls_work_in_a_fork_and_while_python_exits():
    code = """if True:
        import os, threading, numpy as np
        from lossproof.runtime import shipped
        k, z = shipped("squared"), np.ones(200_000)
        def call():
            return k.gradient(z, 0 * z).sum() + k.gradient(z, 0).sum()
        def forever():
            while call(): pass
        threading.Thread(target=forever, daemon=True).start()
        call()
        if hasattr(os, "fork") and not os.fork():
            os._exit(int(call() != 400_000))
        assert not hasattr(os, "fork") or os.wait()[1] == 0
        threading.Thread(target=lambda: threading.main_thread().join() or print(call())).start()
    """
    assert subprocess.check_output([sys.executable, "-c", code], timeout=100) == b"400000.0\n"


def test_a_large_result_lends_its_memory_only_once_no_view_of_it_is_left():
    squared, z = shipped("squared"), np.ones(memory.LARGE)
    view = squared.gradient(3 * z, z)[5:].reshape(1, -1)
    address = view.ctypes.data - 40
    assert squared.gradient(z, z).ctypes.data != address and (view == 2).all()
    del view
    again = squared.gradient(z, 2 * z)
    assert (again == -1).all() and (again.ctypes.data == address or sys.platform != "linux")
