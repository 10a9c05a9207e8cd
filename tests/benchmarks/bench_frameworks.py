"""Forward and backward in PyTorch and JAX, beside the plain formula.

With the argument "error" it finds instead the logistic kernels' worst error over every float32
score, which takes minutes.
"""

import sys
import timeit
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

import lossproof as lp
from lossproof.backends.source import load_source

ROWS = 10**6
BLOCK = 2**18  # floats at a time: enough to hide the cost of a call
FLOAT32 = np.finfo(np.float32)


def logistic(xp, z, y):
    p = 1 / (1 + xp.exp(-z))
    return -(y * xp.log(p) + (1 - y) * xp.log(1 - p))


def focal(xp, z, y):
    p = 1 / (1 + xp.exp(-z))
    return -(y * (1 - p) ** 2 * xp.log(p) + (1 - y) * p**2 * xp.log(1 - p))


def focal_by_hand(z, y):
    """As it is usually written, on top of the stable cross-entropy."""
    p, entropy = torch.sigmoid(z), binary_cross_entropy_with_logits(z, y, reduction="none")
    return (entropy * (1 - (p * y + (1 - p) * (1 - y))) ** 2).mean()


CASES = {
    "logistic": (logistic, {}, "its own BCE", binary_cross_entropy_with_logits),
    "focal": (focal, {"gamma": 2.0}, "by hand", focal_by_hand),
}


def best_time(step):
    step()
    return min(timeit.repeat(step, number=1, repeat=30))


def timings(name):
    plain, parameters, peer, by_hand = CASES[name]
    rng, d = np.random.default_rng(0), lp.derive(name)
    z, y = np.float32([2 * rng.standard_normal(ROWS), rng.integers(2, size=ROWS)])

    def in_torch(loss):
        scores, labels = torch.tensor(z, requires_grad=True), torch.tensor(y)
        return best_time(lambda: torch.autograd.grad(loss(scores, labels), scores))

    def in_jax(losses):
        step = jax.jit(jax.value_and_grad(lambda z, y: losses(z, y).mean()))
        inputs = jnp.asarray(z), jnp.asarray(y)
        return best_time(lambda: jax.block_until_ready(step(*inputs)))

    module, value = d.compile("torch"), d.compile("jax").value
    loss, theirs = module.Loss(**parameters), in_torch(by_hand)
    yield "PyTorch", in_torch(loss), peer, theirs
    alone = load_source(name, module.source).Loss(**parameters)
    yield "PyTorch, the module alone", in_torch(alone), peer, theirs
    both = (loss, lambda z, y: plain(torch, z, y).mean())
    ours, theirs = (in_torch(torch.compile(f, fullgraph=True)) for f in both)
    yield "torch.compile", ours, "plain formula", theirs
    ours = in_jax(lambda z, y: value(z, y, **parameters))
    yield "jax.jit", ours, "plain formula", in_jax(lambda z, y: plain(jnp, z, y))


def logistic_routes():
    """The three kernels for the label 1. For 0 they do the very same to -z."""
    d = lp.derive("logistic")
    module, jitted = d.compile("torch"), jax.jit(d.compile("jax").value_gradient_hessian)
    ones = torch.ones(BLOCK)

    def in_torch(z):
        return [x.numpy() for x in module.value_gradient_hessian(torch.from_numpy(z), ones)]

    return {"PyTorch": in_torch, "jax.jit": lambda z: list(map(np.asarray, jitted(z, 1.0)))}


def worst_error(kernels):
    """Relative, in ε, over every finite float32, against the proved float64 kernels."""
    exact, offsets = lp.derive("logistic").compile(), np.arange(BLOCK, dtype=np.uint32)

    def in_block(start):
        z = (offsets + np.uint32(start)).view(np.float32)
        if not np.isfinite(z[0]):
            return 0.0
        results = kernels(z)
        # The truth is monotonic in a block, so a constant result, or -z, is worst at an end.
        if all((x == x[0]).all() or (x == -z).all() for x in results):
            z, results = z[[0, -1]], [x[[0, -1]] for x in results]
        true = exact.all(z.astype(float), 1.0)
        gaps = (np.abs(x - t) for x, t in zip(results, true, strict=True))
        with np.errstate(all="ignore"):
            errors = [
                np.max(gap / np.abs(t), where=~(gap < FLOAT32.smallest_normal), initial=0.0)
                for gap, t in zip(gaps, true, strict=True)
            ]
        return np.max(errors) / FLOAT32.eps

    with ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        return np.max(list(pool.map(in_block, range(0, 2**32, BLOCK))))


def rows():
    for name in CASES:
        for route, ours, peer, theirs in timings(name):
            yield f"{name}, forward and backward, 1e6 float32 rows, {route}", ours, peer, theirs, ""


if __name__ == "__main__" and sys.argv[1:] == ["error"]:
    for route, kernels in logistic_routes().items():
        print(f"{route}: within {worst_error(kernels):.2f} ε at every float32 z")
elif __name__ == "__main__":
    for case, ours, peer, theirs, _ in rows():
        print(f"{case}: {ours * 1e3:.2f} ms, {theirs / ours:.2f} times {peer}", flush=True)
