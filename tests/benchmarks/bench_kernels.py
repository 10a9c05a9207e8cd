"""Value, gradient and Hessian, beside the fastest of jitted JAX, lambdify and scikit-learn.

The peers run the plain formula, which may overflow or cancel, and check no input.
"""

import functools
import os
import sys
import timeit

import jax
import numpy as np
import scipy.special
import sympy as sp
from sklearn._loss import loss as cython

from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.functions import elementary
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import read
from lossproof.loading import kernels_for

jax.config.update("jax_enable_x64", True)
SIZES = [10**3, 10**4, 10**5, 10**6, 10**7]
FAR_BEHIND = 2.5  # times the fastest peer, from 1e5 rows on: such a peer is not run on more rows
BUDGET = 0.03  # seconds of calls for each figure: by then the last contestant's threads are asleep
PARAMETER = 1.5
# Of these, only the code of Welsch and LINEX was looked at in tuning.
OTHERS = {
    "Cauchy": ("log(1 + ((z-y)/c)^2)", "c > 0"),
    "Welsch": ("1 - exp(-(z-y)^2/(2*c^2))", "c > 0"),
    "Geman-McClure": ("(z-y)^2/((z-y)^2 + c^2)", "c > 0"),
    "fair": ("c^2*(abs(z-y)/c - log(1 + abs(z-y)/c))", "c > 0"),
    "LINEX": ("exp(a*(z-y)) - a*(z-y) - 1", "a > 0"),
    "Tukey": ("where(abs(z-y) <= c, 1 - (1 - ((z-y)/c)^2)^3, 1)", "c > 0"),
    "Gumbel": ("(y-z)/s + exp((z-y)/s)", "s > 0"),
    "asymmetric squares": ("where(y > z, a, 1)*(y-z)^2", "a > 0"),
    "squared hinge": ("max(0, 1 - y*z)^2", "y in {-1, 1}"),
    "Tweedie 3/2": ("2*exp(z/2) + 2*y*exp(-z/2)", "y >= 0"),
    "inverse Gaussian": ("y*exp(-2*z)/2 - exp(-z)", "y > 0"),
    "weighted logistic": ("w*y*log(1+exp(-z)) + (1-y)*log(1+exp(z))", ("y in {0, 1}", "w > 0")),
}
CYTHON = {
    "logistic": cython.HalfBinomialLoss,
    "squared": cython.HalfSquaredError,
    "poisson": cython.HalfPoissonLoss,
    "gamma": cython.HalfGammaLoss,
    "exponential": cython.ExponentialLoss,
    "huber": functools.partial(cython.HuberLoss, delta=PARAMETER),
}
SPECIAL = [
    {"lgamma": s.gammaln, "digamma": s.digamma, "trigamma": functools.partial(s.polygamma, 1)}
    | {"erf": s.erf, "erfc": s.erfc}
    for s in (scipy.special, jax.scipy.special)
]


def seconds(function, sets=((),)):
    """Several sets of rows are taken in turn, or the processor would learn their branches."""

    def each():
        for arguments in sets:
            function(*arguments)

    first, times = timeit.timeit(each, number=1), [timeit.timeit(each, number=1)]
    while sum(times) < BUDGET:
        times.append(timeit.timeit(each, number=1))
    return min(first, *times) / len(sets)


def column(formula, symbol, size, rng):
    domain = formula.domains[symbol]
    if symbol in formula.scores:
        return rng.normal(0, 2 if symbol == formula.scores[0] else 0.5, size)
    if domain.values:
        return rng.choice(list(map(float, domain.values)), size)
    low, high = domain.float_limits()
    if domain.is_whole:
        return (low + rng.poisson(2.0, size)).clip(low, high)
    return (
        rng.uniform(low, high, size) if high - low < 10 else max(low, 0) + rng.gamma(2.0, size=size)
    )


def parameters(formula):
    return {s: PARAMETER if PARAMETER in formula.domains[s] else 0.3 for s in formula.parameters}


def peers(name, formula):
    """Each with the form that it wants its columns in."""
    pieces = [(elementary(e), sp.And(*tests)) for tests, e in leaves(split(formula.expr))]
    numbers = parameters(formula)
    exprs = [
        sp.Piecewise(*((functools.reduce(sp.diff, by, e), test) for e, test in pieces))
        for by in map(formula.signature.variables, formula.signature.indices)
    ]
    symbols = [*numbers, *(s for s in formula.domains if s not in numbers)]
    plain = sp.lambdify(symbols, exprs, [SPECIAL[0], "scipy", "numpy"], cse=True)
    traced = sp.lambdify(symbols, exprs, [SPECIAL[1], "jax"], cse=True)
    jitted = jax.jit(functools.partial(traced, *numbers.values()))
    found = {
        "lambdify": (functools.partial(plain, *numbers.values()), np.asarray),
        "JAX": (lambda *columns: jax.block_until_ready(jitted(*columns)), jax.device_put),
    }
    for threads in {1, os.cpu_count()} if name in CYTHON else ():
        both = functools.partial(by_cython, CYTHON[name](), threads)
        found[f"scikit-learn, {threads} thread{'s' * (threads > 1)}"] = both, np.asarray
    return found


def by_cython(loss, threads, z, y):
    return loss.loss(y, z, n_threads=threads), loss.gradient_hessian(y, z, n_threads=threads)


def compare(name, formula, kernels):
    rivals, rng = peers(name, formula), np.random.default_rng(0)
    symbols = [s for s in formula.domains if s not in formula.parameters]
    count = len(formula.scores)
    drawn = [column(formula, s, 10**6, rng) for s in symbols]
    given = {s.name: x for s, x in parameters(formula).items()}
    ours = functools.partial(kernels.all, **given) if given else kernels.all
    for size in SIZES:
        starts = range(0, max(size, 50_000), size)
        sets = [[np.resize(x[start:][:size], size) for x in drawn] for start in starts]
        with np.errstate(all="ignore"):
            times = {
                peer: seconds(function, [list(map(placed, columns)) for columns in sets])
                for peer, (function, placed) in rivals.items()
            }
        groups = ([g for g in (columns[:count], columns[count:]) if g] for columns in sets)
        stacked = [[np.stack(g).T if g[1:] else g[0] for g in each] for each in groups]
        fastest = min(times, key=times.get)
        yield f"{name} k.all, {size:,} rows", seconds(ours, stacked), fastest, times[fastest], ""
        if size >= 10**5:
            rivals = {p: x for p, x in rivals.items() if times[p] < FAR_BEHIND * times[fastest]}


def rows(names=()):
    for name in names or (*CATALOGUE, *OTHERS):
        text, assume = OTHERS.get(name, (name, None))
        formula = read(text, assume=assume)
        if not formula.over_classes:
            yield from compare(name, formula, kernels_for(text, assume=assume))


def report(cases):
    ratios = []
    for case, ours, peer, theirs, note in cases:
        ratios.append(theirs / ours)
        print(f"{case:50} {ours * 1e3:9.3f} ms {ratios[-1]:6.2f} times {peer}. {note}", flush=True)
    print(f"Geometric mean {np.exp(np.mean(np.log(ratios))):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    report(rows(sys.argv[1:]))
