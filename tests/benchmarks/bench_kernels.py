"""The catalogue's kernels beside scikit-learn's Cython loss, jitted JAX and plain lambdify."""

import timeit
import tracemalloc

import numpy as np
import sympy as sp

from lossproof.formula.catalogue import CORE
from lossproof.formula.functions import elementary
from lossproof.formula.parse import symbol
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import read
from lossproof.loading import kernels_for

Z = symbol("z")


def best_time(function, rows):
    function()
    number = max(1, 200_000 // rows)
    return min(timeit.repeat(function, number=number, repeat=5 if rows > 1e6 else 9)) / number


def inputs(kernels, rows, copies):
    """Several sets of rows to take in turn, or the processor would learn their branches."""
    rng = np.random.default_rng(rows)
    for _ in range(copies):
        z = 2 * rng.standard_normal(rows)
        y = rng.choice(kernels.LABELS, rows) if kernels.LABELS else rng.gamma(2.0, size=rows)
        yield (z, y) if kernels.HAS_LABEL else (z,)


def timed(function, sets):
    return best_time(
        lambda: [function(*rows) and None for rows in sets], len(sets) * len(sets[0][0])
    ) / len(sets)


def plain_lambdify(name):
    formula = read(name)
    pieces = [(elementary(e), sp.And(*tests)) for tests, e in leaves(split(formula.expr))]
    exprs = [sp.Piecewise(*((e.diff(Z, order), test) for e, test in pieces)) for order in range(3)]
    return sp.lambdify(list(formula.domains), exprs, ["scipy", "numpy"], cse=True)


def logistic_peers():
    import jax
    from sklearn._loss.loss import HalfBinomialLoss

    jax.config.update("jax_enable_x64", True)
    loss = HalfBinomialLoss()

    @jax.jit
    def by_hand(z, y):
        p = jax.nn.sigmoid(z)
        return jax.nn.softplus(z) - y * z, p - y, p * (1 - p)

    def cython(threads):
        return lambda z, y: (
            loss.loss(y, z, n_threads=threads),
            *loss.gradient_hessian(y, z, n_threads=threads),
        )

    return {
        "JAX, jitted": (lambda z, y: jax.block_until_ready(by_hand(z, y)), jax.numpy.asarray),
        "scikit-learn, 1 thread": (cython(1), np.asarray),
        "scikit-learn, 2 threads": (cython(2), np.asarray),
    }


def extra_memory(kernels, rows):
    tracemalloc.start()
    results = kernels.all(*rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{(peak - sum(x.nbytes for x in results)) / 1e6:.1f} MB beyond the results"


def rows():
    kernels, peers, plain = kernels_for("logistic"), logistic_peers(), plain_lambdify("logistic")
    for size in (10**4, 10**5, 10**6, 10**7):
        sets = list(inputs(kernels, size, max(1, 200_000 // size)))
        ours = timed(kernels.all, sets)
        times = {
            name: timed(f, [tuple(map(place, s)) for s in sets])
            for name, (f, place) in peers.items()
        }
        fastest = min(times, key=times.get)
        yield (
            f"logistic k.all, {size:,} rows",
            ours,
            fastest,
            times[fastest],
            extra_memory(kernels, sets[0]),
        )
        alone, lambdified = timed(kernels.module.value_gradient_hessian, sets), timed(plain, sets)
        yield f"logistic k.all, {size:,} rows", ours, "lambdify with cse", lambdified, ""
        yield f"logistic module alone, {size:,} rows", alone, "lambdify with cse", lambdified, ""
    for name in CORE:
        kernels, plain = kernels_for(name), plain_lambdify(name)
        parameters = dict.fromkeys(kernels.PARAMETERS, 1.5)
        for size in (10**4, 10**6) if name != "logistic" else ():
            sets = list(inputs(kernels, size, max(1, 200_000 // size)))
            ours = timed(lambda *s, k=kernels, p=parameters: k.all(*s, **p), sets)
            with np.errstate(all="ignore"):
                theirs = timed(lambda *s, f=plain, p=parameters: f(*s, *p.values()), sets)
            yield f"{name} k.all, {size:,} rows", ours, "lambdify with cse", theirs, ""


if __name__ == "__main__":
    for case, ours, peer, theirs, note in rows():
        print(f"{case}: {ours * 1e3:.3f} ms, {theirs / ours:.2f} times {peer} {note}")
