"""Time `fit`, input checks included, to within 1e-8 (relative) of the optimum.

Ours runs with its defaults. Each peer gets its loosest tolerance that comes as close, and its best
thread count. A peer that is not close when the best so far has long finished is given up.
Arguments select cases by part of their name.
"""

import functools
import importlib.util
import itertools
import multiprocessing
import pickle
import signal
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn import datasets, linear_model
from threadpoolctl import threadpool_limits

import lossproof as lp
from lossproof.loading import kernels_for
from lossproof.train.losses import Loss
from lossproof.train.rows import Frame, Rows
from lossproof.train.solvers.problem import Penalty
from lossproof.train.solvers.problem import Problem as Cost

GAP = 1e-8
TOLERANCES = 10.0 ** -np.arange(-3, 12.5, 0.5)
FIRST_TRIED = 8  # among them: 0.1
PATIENCE = 1.5  # times the best so far, since another thread count may be that much faster
MOST_STALLS = 2  # of one peer on one problem, each at a looser tolerance than the last
SLOWEST = 100  # times ours: with no peer as fast, this stands in for the ratio
SHAPES = [(500, 10), (100_000, 50), (1_000_000, 20), (200_000, 200), (20_000, 1000)]


class Problem(NamedTuple):
    X: object
    y: object
    loss: str = "logistic"
    C: float = 1.0
    l1_ratio: float = 0.0

    def ours(self, **settings):
        kind = lp.Regressor if self.loss == "poisson" else lp.Classifier
        model = kind(self.loss, self.C, self.l1_ratio, **settings).fit(self.X, self.y)
        return model.coef_, model.intercept_

    def cost(self, coef, intercept):
        """Written out here, so that the judge shares no code with a contestant."""
        z, y = self.X @ np.atleast_2d(coef).T + intercept, self.y
        if z.shape[1] > 1:
            losses = special.logsumexp(z, axis=1) - z[np.arange(len(y)), y]
        elif self.loss == "poisson":
            losses = np.exp(z[:, 0]) - y * z[:, 0]
        else:
            log_p = special.log_ndtr if self.loss == "probit" else special.log_expit
            losses = -log_p((2 * y - 1) * z[:, 0])
        penalty = (1 - self.l1_ratio) / 2 * np.sum(coef**2) + self.l1_ratio * np.abs(coef).sum()
        return losses.sum() + penalty / self.C


def dense(n, p, mixed=False, classes=2, loss="logistic", share=1.0, seed=0, **settings):
    """`mixed` correlates neighbouring columns at 0.9 and gives each its own unit and origin."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    if mixed:
        X = X @ np.linalg.cholesky(0.9 ** np.abs(np.subtract.outer(range(p), range(p)))).T
    w = rng.standard_normal((p, classes)) * (np.arange(p) % round(1 / share) == 0)[:, None]
    y = labels(X @ w, loss, rng)
    if mixed:
        X += rng.uniform(-3, 3, p)
        X *= 10 ** rng.uniform(-2, 3, p)
    return Problem(X, y, loss, **settings)


def text(n, p, words, seed=0, **settings):
    """Rows like documents: word frequencies follow Zipf's law, and each row has unit length."""
    rng = np.random.default_rng(seed)
    columns = (p ** rng.random(n * words)).astype(np.int32) - 1
    rows = np.repeat(np.arange(n, dtype=np.int32), words)
    X = sparse.csr_matrix((np.log(columns + 2.0), (rows, columns)), (n, p))
    X.data /= np.repeat(sparse.linalg.norm(X, axis=1), np.diff(X.indptr))
    return Problem(X, labels(X @ rng.standard_normal((p, 2)), "logistic", rng), **settings)


def labels(z, loss, rng):
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    if loss == "poisson":
        return rng.poisson(np.exp(0.5 + z[:, 0] / 2)).astype(float)
    if loss == "probit":
        return (z[:, 0] > rng.standard_normal(len(z))).astype(int)
    return (z + rng.gumbel(size=z.shape)).argmax(axis=1)


def real(name):
    return Problem(*getattr(datasets, f"load_{name}")(return_X_y=True))


def cases():
    make = functools.partial
    for n, p in SHAPES:
        yield f"logistic {n:,} × {p:,}, standardised", make(dense, n, p)
        yield f"logistic {n:,} × {p:,}, correlated, mixed units", make(dense, n, p, True)
    yield "logistic 100,000 × 20,000, sparse", make(text, 100_000, 20_000, 50)
    yield "ten classes 50,000 × 50, standardised", make(dense, 50_000, 50, classes=10)
    yield "ten classes 50,000 × 50, correlated, mixed units", make(dense, 50_000, 50, True, 10)
    for name in ("breast_cancer", "iris", "wine", "digits"):
        yield f"real data: {name}", make(real, name)
    for n, p in ((1000, 10), (200_000, 50)):
        shape = f"{n:,} × {p}"
        yield f"Poisson {shape}", make(dense, n, p, loss="poisson", C=np.inf)
        yield f"probit {shape}", make(dense, n, p, loss="probit", C=np.inf)
    for n, p in ((1000, 20), (100_000, 100), (5000, 1000)):
        lasso = {"share": 0.1, "C": 1 / np.sqrt(n), "l1_ratio": 1}
        yield f"L1 {n:,} × {p:,}, standardised", make(dense, n, p, **lasso)
        yield f"L1 {n:,} × {p:,}, correlated, mixed units", make(dense, n, p, True, **lasso)
    yield "L1 50,000 × 20,000, sparse", make(text, 50_000, 20_000, 50, l1_ratio=1)


def peers(problem):
    """Each peer's name, and a function from a tolerance and a step limit to its coefficients.

    The likeliest winner comes first, which cuts the others short.
    """
    X, y, loss, C, l1_ratio = problem
    n, binary = len(y), loss != "logistic" or y.max() == 1

    def fitted(model):
        model.fit(X, y)
        return model.coef_, model.intercept_

    def scikit(solver, kind=linear_model.LogisticRegression, **more):
        return lambda tol, steps: fitted(
            kind(C=C, l1_ratio=l1_ratio, solver=solver, tol=tol, max_iter=steps, **more)
        )

    def by_glum(tol, steps):
        from glum import GeneralizedLinearRegressor

        family = "poisson" if loss == "poisson" else "binomial"
        settings = {"alpha": 1 / (C * n), "l1_ratio": l1_ratio, "gradient_tol": tol}
        return fitted(GeneralizedLinearRegressor(family=family, max_iter=100, **settings))

    def by_skglm(tol, steps):
        from skglm import SparseLogisticRegression

        return fitted(SparseLogisticRegression(1 / (C * n), tol=tol, max_iter=100))

    def by_statsmodels(tol, steps):
        import statsmodels.api as sm

        model = (sm.Poisson if loss == "poisson" else sm.Probit)(y, np.c_[np.ones(n), X])
        theta = model.fit(disp=0, tol=tol).params
        return theta[1:], theta[0]

    def by_intelex(solver):
        def fit(tol, steps):
            from sklearnex.linear_model import LogisticRegression

            return scikit(solver, LogisticRegression)(tol, steps)

        return fit

    def installed(name):
        return importlib.util.find_spec(name) is not None

    narrow, ridge = X.shape[1] <= 2000, loss == "logistic" and not l1_ratio
    is_even = (
        sparse.issparse(X) or np.ptp(X[:1000].std(axis=0)) < 0.5
    )  # so first-order methods do well
    if loss != "logistic":
        yield "statsmodels", by_statsmodels
    if l1_ratio and installed("skglm") and is_even:
        yield "skglm", by_skglm
    if ridge:
        for solver in ["lbfgs", "newton-cg", *["newton-cholesky"] * narrow][
            :: 1 if is_even else -1
        ]:
            yield f"scikit-learn {solver}", scikit(solver)
    if ridge and installed("sklearnex"):
        for solver in ("lbfgs", "newton-cg"):
            yield f"intelex {solver}", by_intelex(solver)
    if installed("glum") and binary and narrow and loss != "probit":
        yield "glum", by_glum
    if l1_ratio and installed("skglm") and not is_even:
        yield "skglm", by_skglm
    if l1_ratio:  # liblinear penalises the intercept, less so the more it is scaled
        yield "liblinear", scikit("liblinear", intercept_scaling=1e4, random_state=0)


def once(f):
    start = time.perf_counter()
    result = f()
    return time.perf_counter() - start, result


def best_time(f, budget=0.1):
    time.sleep(0.05)  # until the idle threads of the last contestant stop spinning
    times = [once(f)[0]]
    while (len(times) < 2 and times[0] < 0.3) or (sum(times) < budget and len(times) < 200):
        times.append(once(f)[0])
    return min(times)


def fastest_peer(problem, optimum, floor, best):
    winner = f"no peer within {SLOWEST} times"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "problem")
        path.write_bytes(pickle.dumps(problem, protocol=5))
        for name, _ in peers(problem):
            steps = int(min(best / floor / 2, 10_000)) + 2  # each step takes two products with X
            apart(60, warm_up, path, name)
            limit = PATIENCE * best + 0.002
            attempt = functools.partial(apart, limit + 2, tried, path, name, steps, limit)
            if tol := loosest_tolerance(attempt, optimum):
                seconds = apart(4 * limit + 10, timed, path, name, steps, tol) or np.inf
                best, winner = min((best, winner), (seconds, f"{name}, tol {tol:.0e}"))
    return best, winner


def loosest_tolerance(attempt, optimum):
    """Tighten it until the fit is close, and then bisect. `attempt` gives None if it is slow."""
    low, high, found, place, stalls = 0, len(TOLERANCES), None, FIRST_TRIED, 0
    while low < high:
        cost = attempt(TOLERANCES[place])
        gap = 0 if cost is None else np.nan_to_num((cost - optimum) / abs(optimum) / GAP, nan=1e9)
        if cost is None and (stalls := stalls + 1) == MOST_STALLS:
            break
        if gap <= 1:
            high, found = place, found if cost is None else TOLERANCES[place]
            place = (low + high) // 2
        else:  # the gap falls as the square of the tolerance, so tenfold from one to the next
            low, place = place + 1, min(place + max(int(np.log10(gap)), 1), (place + high + 1) // 2)
    return found


WORKERS = {}  # a process for each library, since no signal interrupts some of them


def apart(seconds, f, path, name, *arguments):
    """The result of `f` in the process of the peer `name`, or None if that takes longer."""
    if (library := name.split()[0]) not in WORKERS:
        WORKERS[library] = multiprocessing.get_context("spawn").Pool(1)
    try:
        return WORKERS[library].apply_async(f, (path, name, *arguments)).get(seconds)
    except multiprocessing.TimeoutError:
        WORKERS.pop(library).terminate()
        return None


@functools.lru_cache(maxsize=1)
def loaded(path):
    warnings.simplefilter("ignore")
    problem = pickle.loads(path.read_bytes())
    return problem, dict(peers(problem))


def warm_up(path, name):
    """Imports, and Numba's compiling, on a few easy rows of the same kind."""
    X, _, loss, _, l1_ratio = loaded(path)[0]
    few = dense(200, 5, loss=loss, l1_ratio=l1_ratio)
    if sparse.issparse(X):
        few = few._replace(X=sparse.csr_matrix(few.X))
    dict(peers(few))[name](1e-4, 5)


def tried(path, name, steps, seconds, tol):
    """The cost that a peer reaches, or None if it takes longer."""

    def interrupt(*_):
        raise TimeoutError

    problem, fits = loaded(path)
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # again and again, since a callback can eat it
    try:
        solution = fits[name](tol, steps)
    except (TimeoutError, SystemError):  # Numba turns the first into the second
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return problem.cost(*solution)


def timed(path, name, steps, tol):
    times = []
    for count in (1, None):
        with threadpool_limits(count):
            times.append(best_time(functools.partial(loaded(path)[1][name], tol, steps), 0.05))
    return min(times)


def measure(problem):
    """Our time, the optimum, and the time of one X @ w."""
    optimum = problem.cost(*problem.ours(tol=1e-13))
    assert problem.cost(*problem.ours()) - optimum <= GAP * abs(optimum)
    w = np.ones(problem.X.shape[1])
    return best_time(problem.ours), optimum, best_time(lambda: problem.X @ w, 0.02)


def extra_memory(problem):
    tracemalloc.start()
    problem.ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / problem.X.nbytes


def passes():
    """The cost and its gradient, beside one X @ w."""
    loss, rng = Loss(kernels_for("logistic"), {}, (0, 1)), np.random.default_rng(0)
    entries = rng.standard_normal(30_000_000)
    for p, order in itertools.product((30, 100, 1000), "CF"):
        X, theta = entries.reshape(-1, p, order=order), rng.standard_normal(p + 1) / p
        data = Rows(X, (X[:, 0] > 0).view(np.uint8), frame=Frame(np.zeros(p)))
        ours = best_time(functools.partial(Cost(data, loss, Penalty()).at, theta))
        peer = best_time(functools.partial(X.dot, theta[1:]))
        yield f"pass over {len(X):,} × {p:,}, order {order}", ours, "one X @ w", peer, ""


def rows(wanted=("",)):
    warnings.simplefilter("ignore")
    for case, make in cases():
        if not any(word in case for word in wanted):
            continue
        problem = make()
        ours, optimum, floor = measure(problem)
        note = f"X @ w takes {floor * 1e3:.3g} ms"
        if getattr(problem.X, "nbytes", 0) >= 1e8:
            note += f"; extra memory is {extra_memory(problem):.0%} of X"
        peer, name = fastest_peer(problem, optimum, floor, SLOWEST * ours)
        yield f"fit {case}", ours, name, peer, note
    while WORKERS:
        WORKERS.popitem()[1].terminate()
    if any(word in "pass" for word in wanted):
        yield from passes()
    if any(word in "growth" for word in wanted):
        small, large = (best_time(dense(n, 20).ours) for n in (1_000_000, 10_000_000))
        yield "fit logistic 10,000,000 × 20", large, "10 × ours on a tenth", 10 * small, "growth"


if __name__ == "__main__":
    for case, ours, name, peer, note in rows(sys.argv[1:] or ("",)):
        times = f"{ours * 1e3:.4g} ms, {name} {peer * 1e3:.4g} ms"
        print(f"{case}: {times}, {peer / ours:.1f}× ({note})", flush=True)
