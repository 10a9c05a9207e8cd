"""Time to check a gradient, beside a test written with Hypothesis and mpmath."""

import time
from functools import partial

import mpmath
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import lossproof as lp


def _gradient(z, y):
    return expit(z) - y


def rows():
    inputs = set()

    def recorded(z, y):
        inputs.update(zip(z.tolist(), y.tolist(), strict=True))
        return _gradient(z, y)

    lp.check("logistic", gradient=recorded)
    start = time.perf_counter()
    assert lp.check("logistic", gradient=_gradient).ok
    ours = time.perf_counter() - start

    @settings(max_examples=len(inputs), derandomize=True, database=None, deadline=None)
    @given(st.floats(-700, 700), st.sampled_from([0, 1]))
    def by_hand(z, y):
        with mpmath.workdps(50):
            true = mpmath.diff(lambda t: mpmath.log1p(mpmath.exp(t)) - y * t, z)
        assert np.isclose(_gradient(z, y), float(true))

    start = time.perf_counter()
    by_hand()
    peer = time.perf_counter() - start
    note = f"{len(inputs)} inputs each; the peer leaves out the far tails"
    yield "check a logistic gradient", ours, "Hypothesis with mpmath", peer, note
    yield _in_torch()


def _in_torch():
    """The peer runs finite differences, so it takes float64, and scores of everyday size."""
    import torch

    loss, inputs = torch.nn.functional.binary_cross_entropy_with_logits, set()

    def recorded(z, y):
        inputs.update(zip(z.tolist(), y.tolist(), strict=True))
        return loss(z, y, reduction="none")

    lp.check("logistic", recorded, framework="torch", dtype="float64")
    start = time.perf_counter()
    assert lp.check("logistic", partial(loss, reduction="none"), framework="torch", dtype="float64")
    ours = time.perf_counter() - start
    z = torch.linspace(-30, 30, len(inputs), dtype=torch.float64, requires_grad=True)
    of_scores = partial(loss, target=(torch.arange(len(z)) % 2).double(), reduction="none")
    start = time.perf_counter()
    assert torch.autograd.gradcheck(of_scores, z) and torch.autograd.gradgradcheck(of_scores, z)
    note = f"{len(inputs)} inputs each; the peer has no formula, and leaves out the tails"
    peer = "gradcheck and gradgradcheck"
    return "check a PyTorch loss and its autodiff", ours, peer, time.perf_counter() - start, note


if __name__ == "__main__":
    for case, ours, name, peer, note in rows():
        print(f"{case}: {ours:.3f} s, {name} {peer:.3f} s ({note})")
