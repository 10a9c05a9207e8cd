"""The catalogue's further losses, as they ship. Some take too long to compile again here."""

import dataclasses

import numpy as np
import pytest
from scipy import special, stats

from lossproof.formula.catalogue import CATALOGUE, CORE
from lossproof.formula.reading import read
from lossproof.loading import kernels_for
from lossproof.oracle.points import draw
from lossproof.oracle.reference import Oracle
from lossproof.program.kernelset import kernel_of, places
from lossproof.verify.measure import Reference

A, B = np.array([-0.7, 0.2, 1.9]), np.array([0.4, -1.1, 0.3])
S, M = np.exp(B), np.exp(A)
Y, COUNTS, EVENT = np.array([0.2, 0.5, 0.9]), np.array([0.0, 3.0, 11.0]), np.array([1, 0, 1])
TIMES = np.c_[Y, EVENT]
W, P = special.expit(B), special.expit(A)


def censored(distribution):
    return np.where(EVENT, distribution.logpdf(Y), distribution.logsf(Y))


LOG_LIKELIHOODS = {
    "normal": (Y, stats.norm(A, S).logpdf(Y)),
    "laplace": (Y, stats.laplace(A, S).logpdf(Y)),
    "student_t": (Y, stats.t(3.5, A, S).logpdf(Y)),
    "negative_binomial_dispersion": (COUNTS, stats.nbinom(S, S / (S + M)).logpmf(COUNTS)),
    "beta": (Y, stats.beta(P * S, (1 - P) * S).logpdf(Y)),
    "gamma_shape": (Y, stats.gamma(S, scale=M / S).logpdf(Y)),
    "zero_inflated_poisson": (
        COUNTS,
        np.log(W * (COUNTS == 0) + (1 - W) * stats.poisson(M).pmf(COUNTS)),
    ),
    "tobit": (
        COUNTS,
        np.where(COUNTS, stats.norm(A, S).logpdf(COUNTS), stats.norm(A, S).logcdf(0)),
    ),
    "censored_weibull": (TIMES, censored(stats.weibull_min(1 / S, scale=M))),
    "censored_log_normal": (TIMES, censored(stats.lognorm(S, scale=M))),
}


@pytest.mark.parametrize("name", [name for name, entry in CATALOGUE.items() if entry.scores[1:]])
def test_a_likelihood_is_scipys_with_all_its_constants(name):
    kernels, (labels, expected) = kernels_for(name), LOG_LIKELIHOODS[name]
    found = kernels.value(np.c_[A, B], labels, **dict.fromkeys(kernels.PARAMETERS, 3.5))
    np.testing.assert_allclose(-found, expected, rtol=1e-13)


@pytest.mark.parametrize(
    "name", [x for x in CATALOGUE if x not in CORE and not read(x).over_classes]
)
def test_a_shipped_kernel_keeps_the_promise_on_fresh_points(name):
    kernels = kernels_for(name)
    formula = dataclasses.replace(read(name), ranges=kernels.program.ranges)
    reference = Reference(Oracle(formula), draw(formula, 300, seed=20))
    for order, result in enumerate(formula.signature.indices):
        computed = reference.run(getattr(kernels, kernel_of(result)))
        assert reference.errors(order, computed[:, *places(result)[0]]).max() <= 8
