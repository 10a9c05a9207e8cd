"""Settings of the process neither spoil a derivation nor are left changed by one."""

import contextlib
import ctypes
import io
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
from flint import ctx

import lossproof as lp

_MXCSR, _FLUSH = 7, 0x8040  # its place among the words of glibc's fenv_t; the FTZ and DAZ bits


@contextlib.contextmanager
def flushing_subnormals():
    """What torch.set_flush_denormal(True) does."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs the processor's control word")
    libm, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    libm.fegetenv(environment)
    environment[_MXCSR] ^= _FLUSH
    libm.fesetenv(environment)
    try:
        yield
        assert sys.float_info.min / 2 == 0  # still
    finally:
        environment[_MXCSR] ^= _FLUSH
        libm.fesetenv(environment)


@pytest.mark.parametrize("setting", [flushing_subnormals, lambda: np.errstate(all="raise")])
def test_the_code_is_the_same_under_a_setting(setting, tmp_path, monkeypatch):
    def outcome(cache):
        monkeypatch.setenv("LOSSPROOF_CACHE", str(tmp_path / cache))
        derivation = lp.derive("y*exp(-z) + 2*z", assume="y > 0")
        return derivation.compile().source, derivation.verify(), derivation.text()

    with setting():
        found = outcome("set")
    assert found == outcome("set") == outcome("plain")


def test_threads_agree_and_leave_the_precision_as_found():
    def work(k):
        d = lp.derive(f"log(1 + exp({k}*z)) - z/3")
        attributes = ["convexity", "hessian", "steps", "prediction"]
        for name in attributes[k % 4 :] + attributes[: k % 4]:
            getattr(d, name)
        report = lp.check(d, gradient=lambda z: k / 2 * (1 + np.tanh(k * z / 2)) - 1 / 3)
        return d.convexity.strict, float(d.compile().hessian(0)), report.ok, len(d.sections()) > 3

    before = ctx.prec, mpmath.mp.prec
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(2, 6), timeout=300))
    assert found == [(True, k * k / 4, True, True) for k in range(2, 6)]
    assert (ctx.prec, mpmath.mp.prec) == before


def test_the_report_prints_in_any_encoding():
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    print(lp.derive("sigmoid").verify(), file=stream, flush=True)
    assert b"eps is 2^-52" in stream.buffer.getvalue()
