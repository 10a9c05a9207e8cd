import math

import numpy as np
import pytest
import sympy as sp
from scipy.special import erfcx, expit, log_expit, log_ndtr, logsumexp, ndtr, softmax, xlogy
from scipy.stats import norm

import lossproof as lp
from lossproof.checking.findings import Slip

HINGE = {"loss": "max(0, 1 - y*z)", "assume": "y in {-1, 1}"}
TWEEDIE = {
    "loss": "exp((2-rho)*z)/(2-rho) - y*exp((1-rho)*z)/(1-rho)",
    "assume": ["y >= 0", "1 < rho < 2"],
}
ONE_HOT = np.eye(3)


def variance(z, y=None):
    return expit(z) * expit(-z)


def mills(x):
    return math.sqrt(2 / math.pi) / erfcx(-x / math.sqrt(2))


def focal_gradient(z, y, gamma):
    s = 2 * y - 1
    return s * expit(-s * z) ** gamma * (gamma * expit(s * z) * log_expit(s * z) - expit(-s * z))


def native(scores, data):
    return (expit(scores) - data.get_label()) * data.get_weight(), variance(scores)


def softmax_hessian(z, y):
    p = softmax(z, axis=1)
    return p[:, :, None] * (ONE_HOT - p[:, None, :])


def case(loss, **arguments):
    return (loss if isinstance(loss, dict) else {"loss": loss}) | arguments


SOUND = {
    "textbook sigmoid": case("logistic", gradient=lambda z, y: 1 / (1 + np.exp(-z)) - y),
    "floored Hessian": case("logistic", hessian=lambda z, y: np.maximum(variance(z), 1e-6)),
    "float32": case("logistic", gradient=lambda z, y: expit(np.float32(z)) - np.float32(y)),
    "kink moved by float32": case(
        "huber", hessian=lambda z, y: abs(np.float32(z) - np.float32(y)) <= 1.345, delta=1.345
    ),
    "truth overflows too": case("poisson", value=lambda z, y: np.exp(z) - y * z),
    "either side of a kink": case("huber", hessian=lambda z, y, delta: abs(z - y) < delta),
    "subgradient, ufunc": case("abs(z)", gradient=np.sign),
    "cusp": case("abs(z-y)^1.5", hessian=lambda z, y: 0.75 * abs(z - y) ** -0.5),
    "single numbers only": case(HINGE, value=lambda z, y: max(0, 1 - y * z)),
    "varying parameter": case("focal", gradient=focal_gradient),
    "keyword as a parameter": case("lambda*z^2", gradient=lambda z, lam: 2 * lam * z),
    "restricted z": case(
        "z - y*log(z)", value=lambda z, y: z - xlogy(y, z), assume=["z > 0", "y >= 0"]
    ),
    "probit": case("probit", value=lambda z, y: -log_ndtr((2 * y - 1) * z)),
    "tiny scale": case("1e-12*softplus(z)", gradient=lambda z: 1e-12 * expit(z)),
    "SymPy": case(sp.Symbol("z") ** 2, gradient=lambda z: 2 * z),
    "narrowed domain": case(
        "log_cosh", value=lambda z, y: np.log(np.cosh(z - y)), assume="z in [-100, 100]"
    ),
    "digits lost at a far end": case(
        "-log(Phi(z))",
        gradient=lambda z: -np.exp(norm.logpdf(z) - log_ndtr(z)),
        assume="z in [-1e5, 1e5]",
    ),
    "native objective": case("logistic", objective=native),
    "weighted objective": case(
        "poisson", objective=lambda y, z, weight: (weight * (np.exp(z) - y), weight * np.exp(z))
    ),
    "parameter named like a weight": case("w*z*y", objective=lambda y, z, w: (w * y, 0 * z)),
    "all three": case("squared", objective=lambda z, y: ((z - y) ** 2 / 2, z - y, 1 + 0 * z)),
    "softmax": case(
        "softmax",
        value=lambda z, y: logsumexp(z, axis=1) - z[np.arange(len(z)), y],
        hessian=softmax_hessian,
    ),
}

SLIPS = [
    (Slip.SIGN, case("logistic", gradient=lambda z, y: y - expit(z))),
    (
        Slip.SIGN,
        case("abs(z-y) - log(1+abs(z-y))", gradient=lambda z, y: (y - z) / (1 + abs(z - y))),
    ),
    (
        Slip.SIGN,
        case(TWEEDIE, gradient=lambda z, y, rho: np.exp((2 - rho) * z) + y * np.exp((1 - rho) * z)),
    ),
    (Slip.FACTOR, case("(z-y)^2", gradient=lambda z, y: z - y)),
    (Slip.FACTOR, case("logistic", hessian=lambda z, y: variance(z) * (1 + 1e-9))),
    (Slip.FACTOR, case("logistic", gradient=lambda z, y: (expit(z) - y) / len(z))),
    (Slip.FACTOR, case("1e-12*softplus(z)", gradient=lambda z: 2e-12 * expit(z))),
    (
        Slip.FACTOR,
        case("pseudo_huber", gradient=lambda z, y, delta: (z - y) / np.hypot(delta, z - y)),
    ),
    (
        Slip.IN_P,
        case("focal", gradient=lambda z, y: focal_gradient(z, y, 2) / variance(z), gamma=2),
    ),
    (Slip.IN_P, case("poisson", hessian=lambda z, y: y / np.exp(z) ** 2)),
    (Slip.TERM, case("logistic", gradient=lambda z, y: expit(z))),
    (Slip.TERM, case("z*Phi(z)", gradient=ndtr)),
    (Slip.TERM, case("probit", hessian=lambda z, y: mills((2 * y - 1) * z) ** 2)),
    (
        Slip.TERM,
        case(
            "focal",
            gradient=lambda z, y, gamma: (1 - 2 * y) * expit((1 - 2 * y) * z) ** (gamma + 1),
        ),
    ),
    (Slip.TERM, case("softmax", hessian=lambda z, y: softmax_hessian(z, y) * ONE_HOT)),
    (Slip.INNER, case("softplus(y*z)", gradient=lambda z, y: expit(y * z))),
    (Slip.SWAPPED, case("logistic", gradient=lambda y, z: expit(z) - y)),
    (
        Slip.SWAPPED,
        case("poisson", objective=lambda pred, true: (np.exp(pred) - true, np.exp(pred))),
    ),
    (Slip.LABELS, case("logistic", gradient=lambda z, y: -y * expit(-y * z))),
    (Slip.LINK, case("logistic", objective=lambda y, p: (p - y, p * (1 - p)))),
    (Slip.ORDER, case("logistic", objective=lambda y, z: (variance(z), expit(z) - y))),
    (Slip.OVERFLOW, case("log_cosh", value=lambda z, y: np.log(np.cosh(z - y)))),
    (
        Slip.OVERFLOW,
        case("probit", gradient=lambda z, y: norm.pdf(z) * ((1 - y) / (1 - ndtr(z)) - y / ndtr(z))),
    ),
    (Slip.OVERFLOW, case("sigmoid", value=lambda z: 1 / (1 + math.exp(-z)))),
    (
        Slip.OVERFLOW,
        case("softmax", gradient=lambda z, y: np.exp(z) / np.exp(z).sum(1)[:, None] - ONE_HOT[y]),
    ),
    (Slip.UNDEFINED, case("abs(z)", value=lambda z: z * z / abs(z))),
    (Slip.CLIPPING, case("softplus", value=lambda z: -np.log(np.clip(expit(-z), 1e-15, 1)))),
    (Slip.CLIPPING, case("squared", gradient=lambda z, y: np.clip(z - y, -2, 2))),
    (Slip.CLIPPING, case("-log(sigmoid(z))", value=lambda z: -np.log(expit(z) + 1e-7))),
    (Slip.CLIPPING, case("abs(z-y)", value=lambda z, y: np.hypot(z - y, 1e-4))),
    (Slip.CLIPPING, case("poisson", gradient=lambda z, y: np.exp(z) - np.minimum(y, 500))),
    (Slip.CLIPPING, case("gamma", hessian=lambda z, y: np.maximum(y, 1e-6) * np.exp(-z))),
    (Slip.CLIPPING, case("logistic", gradient=lambda z, y: expit(z) - np.clip(y, 1e-9, 1 - 1e-9))),
    (Slip.SHAPE, case("(z-y)^2", hessian=lambda z, y: 2.0)),
    (Slip.SHAPE, case("squared", gradient=lambda z, y: (z - y)[:, None])),
    (Slip.SHAPE, case("squared", gradient=lambda z, y: None)),
    (Slip.SHAPE, case("squared", objective=lambda y, z: z - y)),
    (Slip.ROWS, case("squared", gradient=lambda z, y: z - y.mean())),
    (Slip.BRANCH, case(HINGE, gradient=lambda z, y: np.where(y * z < 0, -y, 0))),
    (Slip.BRANCH, case("huber", hessian=lambda z, y: abs(z - y) <= 1.35, delta=1.345)),
    (Slip.BRANCH, case("min(max(z, 0), 6000)", gradient=lambda z: z > 0)),
    (Slip.BRANCH, case("softplus", gradient=lambda z: (z >= 0) - np.sign(z) * expit(-abs(z)))),
    (Slip.BRANCH, case("logistic", gradient=lambda z, y: np.where(z > 15, 1.0, expit(z) - y))),
    (Slip.EXCEPTION, case("squared", gradient=lambda z, y: {}["missing"])),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_function_passes(name):
    report = lp.check(**SOUND[name])
    assert report.ok, str(report)


@pytest.mark.parametrize(("slip", "arguments"), SLIPS, ids=[slip for slip, _ in SLIPS])
def test_a_slip_fails_and_is_named(slip, arguments):
    report = lp.check(**arguments)
    assert not report.ok and slip in str(report)
    assert all(slip in finding.slips for finding in report.findings.values()), str(report)


def test_the_report_shows_a_simple_input_both_values_and_the_formula():
    report = lp.check("logistic", gradient=lambda z, y: y - expit(z), hessian=variance)
    assert report["hessian"].ok and not report
    assert str(report["gradient"]).splitlines()[-4:] == [
        "  at       z = 0, y = 0",
        "  yours    -0.5",
        "  right    0.5",
        "  formula  p - y, with p = sigmoid(z)",
    ]


def test_hypothesis_finds_and_shrinks_what_the_grid_misses():
    report = lp.check(
        "z^2", gradient=lambda z: np.where((abs(z) > 1e40) & (abs(z) < 1e90), np.inf, 2 * z)
    )
    assert 1e40 < abs(report["gradient"].example.inputs["z"]) <= 1e41


def test_a_failure_far_out_offers_a_range_in_which_it_passes():
    def value(z):
        return np.logaddexp(0, np.minimum(z, 2e4))

    assert "assume 'z in [-10000, 10000]'" in str(lp.check("softplus", value))
    assert lp.check("softplus", value, assume="z in [-10000, 10000]")


def test_lost_precision_is_a_remark_unless_strict():
    def gradient(z, y):
        return expit(z) - y

    report = lp.check("logistic", gradient=gradient)
    assert report.ok and "loses relative precision in a tail" in str(report)
    assert lp.check("logistic", gradient=gradient, strict=True)["gradient"].slips == (
        Slip.PRECISION,
    )
    careful = lp.check("squared", gradient=lambda z, y: z - y, strict=True)
    assert careful.ok and not careful["gradient"].notes


def test_a_derivation_or_its_kernels_name_the_loss():
    derivation = lp.derive("focal", assume="gamma >= 1")
    assert "gamma >= 1" in str(lp.check(derivation, gradient=focal_gradient))
    kernels = lp.derive("huber").compile()
    assert lp.check(kernels, kernels.value, kernels.gradient, kernels.hessian, strict=True).ok


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (case("logistic"), "Nothing to check"),
        (case("logistic", gradient=3), "Expected a function"),
        (case("logistic", gradient=lambda z: z), r"must take \(z, y\)"),
        (case("logistic", gradient=lambda z, y, scale: z), "needs 'scale'"),
        (case("logistic", gradient=variance, objective=native), "either objective"),
        (case("focal", gradient=variance), "does not take the parameter gamma"),
        (case("focal", gradient=variance, gamma=-1), "outside gamma >= 0"),
        (case("focal", gradient=variance, gama=1), "no parameter 'gama'"),
        (case("focal", gradient=variance, gamma="2"), "gamma must be one number"),
        (case("logistic", grad=variance), "Pass a function as value, gradient"),
        (case("log(-1 - z^2)", gradient=lambda z: z), "no finite value"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(lp.LossproofError, match=message):
        lp.check(**arguments)
