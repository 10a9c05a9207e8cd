"""The named losses. Each is its textbook formula and its domains, and nothing else."""

import re
from dataclasses import dataclass, field

from lossproof.formula.recipe import LABEL, SCORE, Recipe


@dataclass(frozen=True)
class Entry:
    title: str
    formula: str
    assume: tuple[str, ...] = ()
    let: dict[str, str] = field(default_factory=dict)
    scores: tuple[str, ...] = (SCORE,)
    labels: tuple[str, ...] = (LABEL,)
    prediction: str | None = None

    def recipe(self, name: str) -> Recipe:
        written = self.formula, tuple(self.let.items()), self.assume
        return Recipe(name, self.title, *written, self.scores, self.labels, self.prediction)


_CROSS_ENTROPY = "-(y*log(p) + (1-y)*log(1-p))"
_BINARY = ("y in {0, 1}",)
_SOFTMAX = {"p": "softmax(z)"}
_SHARE = ("tau in (0, 1)",)
_SCALE = {"s": "exp(log_scale)"}
_LOCATED = ("mu", "log_scale")
_CENSORED = ("t > 0", "event in {0, 1}")
_LOG_TIME = {**_SCALE, "w": "(log(t) - mu)/s"}

# These are served on all of float64, and stay so.
CORE = {
    "sigmoid": Entry("The sigmoid", "1/(1+e^(-z))"),
    "softplus": Entry("The softplus", "log(1+e^z)"),
    "logistic": Entry("The logistic loss", _CROSS_ENTROPY, _BINARY, {"p": "sigmoid(z)"}),
    "squared_sigmoid": Entry(
        "Squared error on a sigmoid", "(p-y)^2/2", _BINARY, {"p": "sigmoid(z)"}
    ),
    "probit": Entry("The probit loss", _CROSS_ENTROPY, _BINARY, {"p": "Phi(z)"}),
    "cloglog": Entry(
        "The complementary log-log loss", _CROSS_ENTROPY, _BINARY, {"p": "1-exp(-exp(z))"}
    ),
    "focal": Entry(
        "The focal loss",
        "-(y*(1-p)^gamma*log(p) + (1-y)*p^gamma*log(1-p))",
        (*_BINARY, "gamma >= 0"),
        {"p": "sigmoid(z)"},
    ),
    "exponential": Entry("The exponential loss", "exp(-(2*y-1)*z)", _BINARY),
    "squared": Entry("Squared error", "(z-y)^2/2"),
    "poisson": Entry("The Poisson loss", "mu - y*log(mu)", ("y >= 0",), {"mu": "exp(z)"}),
    "gamma": Entry("The gamma loss", "y/mu + log(mu)", ("y > 0",), {"mu": "exp(z)"}),
    "negative_binomial": Entry(
        "The negative binomial loss",
        "-(y*log(mu/(r+mu)) + r*log(r/(r+mu)))",
        ("y >= 0", "r > 0"),
        {"mu": "exp(z)"},
    ),
    "log_cosh": Entry("The log-cosh loss", "log(cosh(z-y))"),
    "pseudo_huber": Entry(
        "The pseudo-Huber loss", "delta^2*(sqrt(1+((z-y)/delta)^2) - 1)", ("delta > 0",)
    ),
    "huber": Entry(
        "The Huber loss",
        "where(abs(z-y) <= delta, (z-y)^2/2, delta*(abs(z-y) - delta/2))",
        ("delta > 0",),
    ),
}
CATALOGUE = CORE | {
    "softmax": Entry("Softmax cross-entropy", "-sum(y*log(p))", let=_SOFTMAX),
    "label_smoothing": Entry(
        "Label smoothing",
        "-sum(q*log(p))",
        ("epsilon in [0, 1]",),
        _SOFTMAX | {"q": "(1-epsilon)*y + epsilon/K"},
    ),
    "multiclass_focal": Entry(
        "The focal loss over classes", "-sum(y*(1-p)^gamma*log(p))", ("gamma >= 0",), _SOFTMAX
    ),
    "brier": Entry("The Brier score", "sum((p-y)^2)", let=_SOFTMAX),
    "distillation": Entry(  # y is the row of a teacher's scores
        "Distillation",
        "T^2*sum(q*log(q/p))",
        ("y in (-inf, inf)", "T > 0"),
        {"p": "softmax(z/T)", "q": "softmax(y/T)"},
    ),
    "quantile": Entry("The quantile loss", "max(tau*(y-z), (tau-1)*(y-z))", _SHARE, prediction="z"),
    "expectile": Entry(
        "The expectile loss", "where(y >= z, tau, 1-tau)*(y-z)^2", _SHARE, prediction="z"
    ),
    "tweedie": Entry(
        "The Tweedie loss",
        "mu^(2-p)/(2-p) - y*mu^(1-p)/(1-p)",
        ("y >= 0", "p in (1, 2)"),
        {"mu": "exp(z)"},
    ),
    "von_mises": Entry(
        "The von Mises loss, without its constant",
        "-kappa*cos(y-z)",
        ("kappa > 0",),
        prediction="z",
    ),
    # Each of these is a whole negative log-likelihood, with its location as the first score.
    "normal": Entry(
        "The normal likelihood",
        "log(s) + (y-mu)^2/(2*s^2) + log(2*pi)/2",
        let=_SCALE,
        scores=_LOCATED,
        prediction="mu",
    ),
    "laplace": Entry(
        "The Laplace likelihood",
        "log(2*s) + abs(y-mu)/s",
        let=_SCALE,
        scores=_LOCATED,
        prediction="mu",
    ),
    "student_t": Entry(
        "Student's t likelihood",
        "log(s) + (nu+1)/2*log(1 + ((y-mu)/s)^2/nu)"
        " + lgamma(nu/2) - lgamma((nu+1)/2) + log(nu*pi)/2",
        ("nu > 0",),
        _SCALE,
        _LOCATED,
        prediction="mu",
    ),
    "negative_binomial_dispersion": Entry(
        "The negative binomial likelihood",
        "lgamma(r) + lgamma(y+1) - lgamma(y+r) - y*log(mu/(r+mu)) - r*log(r/(r+mu))",
        ("y >= 0",),
        {"mu": "exp(log_mean)", "r": "exp(log_size)"},
        ("log_mean", "log_size"),
        prediction="mu",
    ),
    "beta": Entry(
        "The beta likelihood",
        "lgamma(a) + lgamma(b) - lgamma(a+b) - (a-1)*log(y) - (b-1)*log(1-y)",
        ("y in (0, 1)",),
        {
            "mu": "sigmoid(logit_mean)",
            "a": "mu*exp(log_precision)",
            "b": "(1-mu)*exp(log_precision)",
        },
        ("logit_mean", "log_precision"),
        prediction="mu",
    ),
    "gamma_shape": Entry(
        "The gamma likelihood",
        "lgamma(k) - k*log(k*y/mu) + k*y/mu + log(y)",
        ("y > 0",),
        {"mu": "exp(log_mean)", "k": "exp(log_shape)"},
        ("log_mean", "log_shape"),
        prediction="mu",
    ),
    "zero_inflated_poisson": Entry(
        "The zero-inflated Poisson likelihood",
        "-where(y == 0, log(w + (1-w)*exp(-mu)), log(1-w) + y*log(mu) - mu - lgamma(y+1))",
        ("y >= 0",),
        {"mu": "exp(log_rate)", "w": "sigmoid(logit_zero)"},
        ("log_rate", "logit_zero"),
        prediction="(1-w)*mu",
    ),
    "tobit": Entry(
        "The tobit likelihood",
        "-where(y > 0, log(phi((y-mu)/s)/s), log(Phi(-mu/s)))",
        ("y >= 0",),
        _SCALE,
        _LOCATED,
        prediction="mu",
    ),
    "censored_weibull": Entry(
        "The censored Weibull likelihood",
        "exp(w) - event*(w - log(s*t))",
        _CENSORED,
        _LOG_TIME,
        _LOCATED,
        ("t", "event"),
        "exp(mu)",
    ),
    "censored_log_normal": Entry(
        "The censored log-normal likelihood",
        "-event*log(phi(w)/(s*t)) - (1-event)*log(1 - Phi(w))",
        _CENSORED,
        _LOG_TIME,
        _LOCATED,
        ("t", "event"),
        "exp(mu)",
    ),
}


def canonical(text: str) -> str | None:
    """The name that `text` spells, whatever its case, hyphens or spaces."""
    name = re.sub(r"(?<=\w)[- ](?=\w)", "_", text.strip().lower())
    return name if name in CATALOGUE else None
