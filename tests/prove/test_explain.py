import pytest

import lossproof as lp
from lossproof.errors import LossproofError
from lossproof.formula.catalogue import CORE
from lossproof.formula.reading import read
from lossproof.prove.minima import extrema
from lossproof.render.terminal import terminal

BINARY, MARGIN = "y in {0, 1}", "y in {-1, 1}"


def told(text, *assume):
    return " ".join(terminal("", lp.derive(text, assume=assume).proofs(), columns=400).split())


def assert_says(text, *claims):
    assert [claim for claim in claims if claim not in text] == []


@pytest.mark.parametrize("name", CORE)
def test_every_catalogue_loss_is_explained(name):
    text = told(name)
    assert "convex in z" in text
    assert "not established" not in text and "not found" not in text


def test_the_logistic_loss_from_its_link_to_its_minimum():
    assert_says(
        told("logistic"),
        "p(0) = 1/2",
        "lim(z → −∞) p(z) = 0 and lim(z → ∞) p(z) = 1",
        "strictly increasing",
        "0 < p(z) < 1",
        "p(z) + p(−z) =",
        "decision boundary at z = 0",
        "1 −log(p) ∞ 0",
        "0 −log(1 − p) 0 ∞",
        "= −y log(p) − (1 − y) log(1 − p)",
        "ℓ″(z) = σ(z)(1 − σ(z))",
        "uᵢ² ℓ″(zᵢ)",
        "exactly when the classes cannot be separated",
        "unique exactly when X has full column rank",
    )


@pytest.mark.parametrize("text", ["logistic", "sigmoid(z)", "tanh(z)"])
def test_bounds_are_not_used_in_their_own_proof(text):
    before, _ = told(text).split("So its limits bound it")
    assert "This uses" not in before


def test_the_notation_avoids_the_names_in_the_formula():
    text = told("max(t*(y-z), (t-1)*(y-z))/m", "0 < t < 1", "m > 0")
    assert_says(text, "over M rows", "A step τ v")


def test_a_link_that_is_spelled_out_is_found():
    text = told("-(y*log(1/(1+e^(-z))) + (1-y)*log(1 - 1/(1+e^(-z))))", BINARY)
    assert_says(text, "h(z) = 1/(1 + e^(−z))", "0 < h(z) < 1", "boundary at z = 0")


def test_another_link_has_other_facts():
    text = told("cloglog")
    assert_says(text, "p(0) = 1 − e⁻¹", "boundary at z = log(log(2))")
    assert "symmetry" not in text


def test_probit_is_proved_by_a_derivative_and_a_limit():
    claims = "g₂(z) = φ(z) + z Φ(z)", "g₂′(z) = Φ(z)", "lim(z → −∞) g₂(z) = 0"
    assert_says(told("probit"), *claims)


@pytest.mark.parametrize(
    "case, claim",
    [
        (("softplus",), "ℓ(−z) − ℓ(z) = log(1 + e^(−z)) − log(1 + e^z) definition = −z"),
        (("tanh(z)",), "−1 < ℓ(z) < 1"),
        (("tanh(z)",), "It is odd"),
        (("exp(-z^2)",), "0 < ℓ(z) ≤ 1"),
        (("z^4 - z^2",), "ℓ(z) ≥ −1/4"),
        (("max(0, z)",), "continuous and non-decreasing"),
        (("max(0, 1 - y*z)", MARGIN), "y = 1 costs less exactly when z > 0"),
        (("max(0, 1 - y*z)", MARGIN), "So a minimum exists if the classes cannot be separated"),
        (("huber",), "A minimum exists for all data"),
        (("huber",), "need not be unique"),
        (
            ("y*log(y/sigmoid(z)) + (1-y)*log((1-y)/(1-sigmoid(z)))", "y in [0, 1]"),
            "ℓ(z) is strictly convex",
        ),
        (("poisson",), "uᵢ < 0 with y = 0"),
        (("exp(z) - y*z",), "the cost may have no minimum"),
        (("focal",), "proved convex for z > −2.7903. At z = −2.7904, ℓ″(z) is negative"),
        (("1/z^2",), "above the chord from −1 to 3"),
        (("-log(z)",), "It was left to show that the formula is defined"),
        (("-log(z)",), "It is proved convex for z > 0"),
    ],
    ids=str,
)
def test_claims(case, claim):
    assert claim in told(*case)


@pytest.mark.parametrize(
    "case, claim",
    [
        (("where(z < 0, z, z - 1)",), "increasing"),
        (("where(z == 1, 5, z^2)",), "It is even"),
        (("sigmoid(a*z)",), "increasing"),
        (("(sigmoid(z) - y)^2 + z^2",), "only through"),
        (("focal",), "minimum"),
        (("log_cosh",), "only through"),
        (("sqrt((z-y)^4 + (z-y)^2)",), "ℓ″(zᵢ)"),
    ],
    ids=str,
)
def test_what_is_false_is_not_said(case, claim):
    assert claim not in told(*case)


def test_both_local_minima_of_squared_error_on_a_sigmoid_are_enclosed():
    found = extrema(read("(sigmoid(z) - y)^2"), [1, 1, 1, 20], [0, 0, 1, 1], (-10, 10))
    assert [point.is_minimum for point in found] == [True, False, True]
    for point, w, cost in zip(found[::2], (-0.693018, 0.115918), (0.416666, 0.197373), strict=True):
        assert abs(point.w - w) < 1e-6 and abs(point.cost - cost) < 1e-6
        assert point.w.rad() < 1e-15


@pytest.mark.parametrize("text, cause", [("abs(z-y)", "kinks"), ("(z-y)^4", "told apart")])
def test_minima_that_cannot_be_enclosed_are_refused(text, cause):
    with pytest.raises(LossproofError, match=cause):
        extrema(read(text), [1], [0], (-1, 1))
