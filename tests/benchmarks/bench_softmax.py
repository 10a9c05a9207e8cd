"""The softmax kernels beside scikit-learn's Cython loss and jitted float64 JAX."""

import os
import timeit

import jax
import numpy as np
from sklearn._loss import HalfMultinomialLoss

from lossproof.loading import kernels_for

jax.config.update("jax_enable_x64", True)
SHAPES = [(10_000, 3), (1_000_000, 3), (10_000, 10), (400_000, 10), (1_000, 100), (50_000, 100)]


@jax.jit
def jax_value_gradient(z, y):
    logs = jax.nn.log_softmax(z)
    value = -jax.numpy.take_along_axis(logs, y[:, None], axis=1)[:, 0]
    return value, jax.nn.softmax(z) - jax.nn.one_hot(y, z.shape[1])


@jax.jit
def jax_gradient_diagonal(z, y):
    p = jax.nn.softmax(z)
    return p - jax.nn.one_hot(y, z.shape[1]), p * (1 - p)


def seconds(call):
    repeats = max(1, int(0.01 / min(timeit.repeat(call, number=1, repeat=2))))
    return min(timeit.repeat(call, number=repeats, repeat=5)) / repeats


def compare(kernel, cython, jitted, z, y):
    """Our time, and each peer's at its best thread count with its input in the form it wants."""
    loss = getattr(HalfMultinomialLoss(n_classes=z.shape[1]), cython)
    floats, on_device = y.astype(float), jax.device_put((z, y))
    ours = getattr(kernels_for("softmax"), kernel)
    for mine, theirs in zip(ours(z, y), jitted(*on_device), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-12)
    peers = {
        "scikit-learn": min(
            seconds(lambda n=n: loss(floats, z, n_threads=n)) for n in {1, os.cpu_count()}
        ),
        "JAX": seconds(lambda: jax.block_until_ready(jitted(*on_device))),
    }
    return seconds(lambda: ours(z, y)), peers


def rows():
    rng = np.random.default_rng(0)
    for n, classes in SHAPES:
        z, y = 3 * rng.standard_normal((n, classes)), rng.integers(classes, size=n)
        for kernel, cython, jitted in [
            ("value_gradient", "loss_gradient", jax_value_gradient),
            ("gradient_diagonal", "gradient_hessian", jax_gradient_diagonal),
        ]:
            ours, peers = compare(kernel, cython, jitted, z, y)
            best, other = sorted(peers, key=peers.get)
            note = f"{peers[other] / ours:.1f} times {other}"
            yield f"softmax {kernel}, {n:,} × {classes}", ours, best, peers[best], note


if __name__ == "__main__":
    for case, ours, peer, theirs, note in rows():
        print(f"{case:45} {ours * 1e3:8.3f} ms  {theirs / ours:.1f} times {peer}; {note}")
