"""The likelihood-ratio test of two nested fits."""

from typing import TYPE_CHECKING, NamedTuple

from scipy import special

from lossproof.train.errors import InferenceError, Remedy

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING = 1e-6  # of a log-likelihood: what two fits of one optimum may differ by


class RatioTest(NamedTuple):
    statistic: float  # twice the gain in log-likelihood
    degrees_of_freedom: int
    p_value: float  # from the χ² distribution


def likelihood_ratio(first: "pd.DataFrame", second: "pd.DataFrame") -> RatioTest:
    """Test the smaller of two nested fits to the same rows. Pass their summaries, in any order."""
    if not all("log_likelihood" in getattr(table, "attrs", ()) for table in (first, second)):
        raise InferenceError(
            "Pass the `summary` of two fits of a likelihood, with whole weights or none. "
            "For a likelihood of your own, use density=True."
        )
    small, large = sorted((first.attrs, second.attrs), key=lambda fit: fit["parameters"])
    if small["labels"] != large["labels"]:
        raise InferenceError("The two models were fitted to different labels or weights.")
    if small.get("overdispersed") and large.get("overdispersed"):
        raise InferenceError(
            "The counts vary far more than either model allows, so the test would find effects "
            "that are not there.",
            Remedy(
                "Model the dispersion, or use the robust errors of `summary`.",
                "Fit --loss negative_binomial_dispersion, or drop --against for --errors robust.",
            ),
        )
    freedom = large["parameters"] - small["parameters"]
    gain = large["log_likelihood"] - small["log_likelihood"]
    if not freedom or gain < -_ROUNDING * (1 + abs(small["log_likelihood"])):
        cause = "the larger fits worse" if freedom else "they have equally many parameters"
        raise InferenceError(f"Neither model is a special case of the other: {cause}.")
    statistic = 2 * max(gain, 0.0)
    return RatioTest(statistic, freedom, float(special.chdtrc(freedom, statistic)))
