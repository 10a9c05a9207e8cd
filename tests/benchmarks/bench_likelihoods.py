"""Fits of several scores beside statsmodels and lifelines, and boosting beside LightGBMLSS.

A peer counts with the fastest of its methods that comes within 1e-6 of our log-likelihood.
Once one has taken over a second the others are left out: BFGS is the faster on many rows.
"""

import functools
import sys
import time
import warnings

import lightgbm as lgb
import numpy as np
import pandas as pd
import statsmodels.api as sm
from bench_fit import best_time, once
from scipy import special, stats
from statsmodels.othermod.betareg import BetaModel

import lossproof as lp

SHAPES = ((40, 2), (1000, 5), (30_000, 10), (1_000_000, 5))
GAP = 1e-6
LOG_POISSON_SIZE = 20  # a greater size changes no probability, but SciPy's would round to 0


def drawn(loss, n, p):
    rng = np.random.default_rng(n)
    X = rng.standard_normal((n, p))
    z = X @ rng.normal(0, 0.5 / np.sqrt(p), p)
    if loss == "beta":
        return X, rng.beta(20 * special.expit(z), 20 * special.expit(-z))
    if loss == "negative_binomial_dispersion":
        return X, rng.negative_binomial(2, 2 / (2 + np.exp(1.5 + z))).astype(float)
    if loss == "zero_inflated_poisson":
        return X, rng.poisson(np.exp(1.5 + z)) * (rng.random(n) < 0.7) * 1.0
    noise = rng.weibull(1.5, n) if "weibull" in loss else rng.lognormal(0, 0.7, n)
    t, end = np.exp(z) * noise, rng.exponential(3, n)
    return X, np.c_[np.minimum(t, end), t < end]


def peers(loss, X, y):
    """Each peer's name, and a function that fits and gives the log-likelihood."""
    if y.ndim == 2:
        import lifelines

        kind = lifelines.WeibullAFTFitter if "weibull" in loss else lifelines.LogNormalAFTFitter
        frame = pd.DataFrame(X).add_prefix("x").assign(t=y[:, 0], event=y[:, 1])
        yield "lifelines", lambda: kind().fit(frame, "t", "event").log_likelihood_
        return
    kind = {"beta": BetaModel, "zero_inflated_poisson": sm.ZeroInflatedPoisson}.get(
        loss, sm.NegativeBinomial
    )
    A = sm.add_constant(X)

    def fit(method):
        return kind(y, A).fit(method=method, maxiter=500, disp=0, skip_hessian=True).llf

    for method in ("bfgs", "newton"):
        yield f"statsmodels {method}", functools.partial(fit, method)


def fits():
    named = "negative_binomial_dispersion", "zero_inflated_poisson", "beta"
    for loss in (*named, "censored_weibull", "censored_log_normal"):
        for n, p in SHAPES if loss in named else SHAPES[:3]:
            X, y = drawn(loss, n, p)
            model = lp.Regressor(loss, C=np.inf)
            optimum = model.fit(X, y).log_likelihood(X, y)
            found = []
            for name, fit in peers(loss, X, y):
                seconds, reached = once(fit)
                if reached > optimum - GAP * abs(optimum):
                    found.append((best_time(fit) if seconds < 1 else seconds, name))
                    if seconds > 1:
                        break
            if found:
                ours, (peer, name) = best_time(functools.partial(model.fit, X, y)), min(found)
                yield f"fit {loss} {n:,} × {p}", ours, name, peer, ""


def boosting():
    """The time is that of the objective alone, over all rounds."""
    from lightgbmlss.distributions.Gaussian import Gaussian
    from lightgbmlss.distributions.NegativeBinomial import NegativeBinomial
    from lightgbmlss.model import LightGBMLSS
    from ngboost import NGBRegressor, distns

    rng, n, rounds = np.random.default_rng(0), 5000, 200
    X = rng.standard_normal((2 * n, 5))
    level, scale = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 3, np.exp(X[:, 3] / 2)
    options = {"verbose": -1, "num_leaves": 8, "learning_rate": 0.05}
    counts = rng.negative_binomial(3 * scale, 3 * scale / (3 * scale + np.exp(1.5 + level))) * 1.0
    normal = level + scale * rng.standard_normal(2 * n)
    fair = {"stabilization": "None", "initialize": True}  # from its default start, counts give NaN
    for loss, y, theirs, family in (
        ("normal", normal, Gaussian(response_fn="exp", **fair), distns.Normal),
        (
            "negative_binomial_dispersion",
            counts,
            NegativeBinomial(response_fn_total_count="exp", **fair),
            distns.NegativeBinomial,
        ),
    ):
        objective = lp.objective(loss)
        starts, ours = np.tile(objective.start(y[:n]), (n, 1)), Timed(objective.native)
        data = lgb.Dataset(X[:n], y[:n], init_score=starts)
        booster = lgb.train(options | {"objective": ours.call, "num_class": 2}, data, rounds)
        note = f"held-out loss {objective.metric(y[n:], starts + booster.predict(X[n:])):.3f}"

        model, peer = LightGBMLSS(theirs), Timed(theirs.objective_fn)
        theirs.objective_fn = peer.call
        model.train(dict(options), lgb.Dataset(X[:n], y[:n]), rounds)
        a, b = model.predict(pd.DataFrame(X[n:]), "parameters").to_numpy(float).T
        law = stats.norm(a, b).logpdf if loss == "normal" else stats.nbinom(a, 1 - b).logpmf
        note += f"; LightGBMLSS {-law(y[n:]).mean():.3f}"
        other = NGBRegressor(
            family, n_estimators=rounds, learning_rate=0.05, verbose=False, random_state=0
        )
        a, b = other.fit(X[:n], y[:n]).pred_param(X[n:]).T
        b = np.exp(np.minimum(b, LOG_POISSON_SIZE))
        law = stats.norm(a, b).logpdf if loss == "normal" else counted(np.exp(a), b)
        note += f"; NGBoost {-law(y[n:]).mean():.3f}"
        yield f"boost {loss} {n:,} rows", ours.seconds, "LightGBMLSS", peer.seconds, note


def counted(mean, size):
    return stats.nbinom(size, size / (size + mean)).logpmf


class Timed:
    def __init__(self, f):
        self.f, self.seconds = f, 0.0

    def __deepcopy__(self, memo):
        return self

    def call(self, scores, data):
        start = time.perf_counter()
        result = self.f(scores, data)
        self.seconds += time.perf_counter() - start
        return result


def rows(wanted=("",)):
    warnings.simplefilter("ignore")
    for part in (fits, boosting):
        if any(word in part.__name__ for word in wanted):
            yield from part()


if __name__ == "__main__":
    for case, ours, name, peer, note in rows(sys.argv[1:] or ("",)):
        print(f"{case}: {ours * 1e3:.4g} ms, {name} {peer / ours:.1f}× {note}", flush=True)
