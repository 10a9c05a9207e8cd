"""Kernels over classes, beside scikit-learn's Cython softmax and jitted float64 JAX."""

import os
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
from bench_kernels import report, seconds
from jax.nn import log_softmax as logs
from sklearn._loss import HalfMultinomialLoss

from lossproof.loading import kernels_for

SHAPES = [  # rows and classes
    *((rows, 3) for rows in (1_000, 10_000, 1_000_000, 10_000_000)),
    *((rows, 10) for rows in (1_000, 10_000, 400_000)),
    *((rows, 100) for rows in (1_000, 50_000)),
]
# For the other losses. The last three are equal work, if time is linear in the classes.
OTHER_SHAPES = [(1_000, 10), (10_000_000, 3), (100_000, 10), (1_000, 1_000), (20, 50_000)]
LOSSES = {  # the parameters, and one row's loss from its scores and its label
    "label_smoothing": ({"epsilon": 0.1}, lambda z, y: -0.9 * logs(z)[y] - 0.1 * logs(z).mean()),
    "multiclass_focal": ({"gamma": 2.0}, lambda z, y: -((1 - jnp.exp(x := logs(z)[y])) ** 2) * x),
    "brier": ({}, lambda z, y: (jnp.exp(logs(z)).at[y].add(-1) ** 2).sum()),
    "distillation": ({"T": 2.0}, lambda z, y: 4 * jnp.exp(q := logs(y / 2)) @ (q - logs(z / 2))),
}


@jax.jit
def jax_value_gradient(z, y):
    value = -jnp.take_along_axis(logs(z), y[:, None], axis=1)[:, 0]
    return value, jax.nn.softmax(z) - jax.nn.one_hot(y, z.shape[1])


@jax.jit
def jax_gradient_diagonal(z, y):
    p = jax.nn.softmax(z)
    return p - jax.nn.one_hot(y, z.shape[1]), p * (1 - p)


def compare(kernel, cython, jitted, z, y):
    """Our time, and each peer's at its best thread count with its input in the form it wants."""
    loss = getattr(HalfMultinomialLoss(n_classes=z.shape[1]), cython)
    floats, on_device = y.astype(float), jax.device_put((z, y))
    ours = getattr(kernels_for("softmax"), kernel)
    for mine, theirs in zip(ours(z, y), jitted(*on_device), strict=True):
        np.testing.assert_allclose(mine[:1000], theirs[:1000], atol=1e-12)
    peers = {
        "scikit-learn": min(
            seconds(lambda n=n: loss(floats, z, n_threads=n)) for n in {1, os.cpu_count()}
        ),
        "JAX": seconds(lambda: jax.block_until_ready(jitted(*on_device))),
    }
    return seconds(lambda: ours(z, y)), peers


def scaling(name, z, y):
    """Beside JAX's autodiff, which has no diagonal to offer."""
    (given, loss), kernels = LOSSES[name], kernels_for(name)
    jitted = jax.jit(jax.vmap(jax.value_and_grad(loss)))
    y = y if kernels.TAKES_CLASS_NUMBERS else z[::-1].copy()
    on_device = jax.device_put((z, y))
    for mine, theirs in zip(kernels.value_gradient(z, y, **given), jitted(*on_device), strict=True):
        np.testing.assert_allclose(mine[:1000], theirs[:1000], atol=1e-12)
    diagonal = seconds(lambda: kernels.gradient_diagonal(z, y, **given))
    tracemalloc.start()
    kernels.gradient_diagonal(z, y, **given)
    peak = tracemalloc.get_traced_memory()[1] / z.nbytes
    tracemalloc.stop()
    return (
        f"{name} value_gradient, {len(z):,} × {z.shape[1]:,}",
        seconds(lambda: kernels.value_gradient(z, y, **given)),
        "JAX",
        seconds(lambda: jax.block_until_ready(jitted(*on_device))),
        f"gradient_diagonal takes {diagonal * 1e3:.1f} ms, and {peak:.1f} times the scores' memory",
    )


def rows():
    rng = np.random.default_rng(0)
    for n, classes in OTHER_SHAPES:
        z, y = 3 * rng.standard_normal((n, classes)), rng.integers(classes, size=n)
        yield from (scaling(name, z, y) for name in LOSSES)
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
    report(rows())
