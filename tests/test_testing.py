import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import expit

from lossproof import LossproofError, testing

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)


def reaches(strategy, condition):
    options = settings(seeded, max_examples=2000, phases=[Phase.generate])
    return condition(find(strategy, condition, settings=options))


def huber(z, y, delta):
    return np.where(abs(z - y) <= delta, (z - y) ** 2 / 2, delta * (abs(z - y) - delta / 2))


def huber_gradient(z, y, delta):
    return np.clip(z - y, -delta, delta)


def huber_hessian(z, y, delta):
    return 1.0 * (abs(z - y) <= delta)


def test_scores_reach_zero_the_tails_and_the_kinks():
    assert reaches(testing.scores(), lambda z: z == 0)
    assert reaches(testing.scores(), lambda z: -800 < z < -40)
    assert reaches(testing.scores("logistic"), lambda z: z > 1e200)
    assert reaches(testing.scores("huber", y=0.25, delta=1.345), lambda z: z == 0.25 + 1.345)
    assert reaches(
        testing.rows("huber"), lambda r: r["y"] % 1 > 0 and r["z"] - r["y"] == r["delta"]
    )


@seeded
@given(
    testing.rows("y/z + tau*log(z)", assume=["z > 0", "y in [1, 2]", "0 < tau < 0.01"]),
    testing.labels("logistic"),
    testing.parameters("focal"),
)
def test_values_keep_to_their_domains(row, label, parameters):
    assert row["z"] > 0 and 1 <= row["y"] <= 2 and 0 < row["tau"] < 0.01
    assert label in (0, 1) and list(parameters) == ["gamma"] and parameters["gamma"] >= 0


@settings(seeded, max_examples=20)
@given(st.data())
def test_each_kind_of_data_set_is_what_it_says(data):
    X, y = data.draw(testing.data_sets("logistic", "separable"))
    margins = (2 * y - 1)[:, None] * X
    assert set(y) == {0, 1}
    assert linprog(np.zeros(X.shape[1]), -margins, -np.ones(len(y)), bounds=(None, None)).success
    X, y = data.draw(testing.data_sets("poisson", "collinear"))
    assert np.linalg.matrix_rank(X) == X.shape[1] - 1 and y.min() >= 0
    X, _ = data.draw(testing.data_sets("squared", "plain"))
    assert np.linalg.matrix_rank(X) == X.shape[1]
    X, _ = data.draw(testing.data_sets(kind="badly scaled"))
    assert X[:, -1].std() > 1e14 * X[:, 0].std() > 0


@seeded
@given(testing.rows("huber"), testing.scores())
def test_right_functions_pass_on_kinks_and_in_tails(row, other):
    z, y, delta = row["z"], row["y"], row["delta"]
    if abs(z) < 1e300:
        testing.assert_matches_finite_differences(huber, huber_gradient, z, y, delta=delta)
    testing.assert_matches_finite_differences(huber_gradient, huber_hessian, z, y, delta=delta)
    testing.assert_convex(huber, z, other, y, delta=delta)


CENSORED = {"scores": ["mu", "u"], "labels": ["t", "d"], "assume": ["d in {0, 1}", "u in [-9, 9]"]}
WITH_SCALE = "d*u + abs(t - mu)*exp(-u)"


@settings(seeded, max_examples=20)
@given(*(draw(WITH_SCALE, **CENSORED) for draw in (testing.scores, testing.labels)))
def test_several_scores_and_labels_come_as_arrays(z, y):
    assert z.shape == y.shape == (2,) and abs(z[1]) <= 9 and y[1] in (0, 1)


@settings(seeded, max_examples=8, phases=[Phase.generate])
@given(testing.data_sets(WITH_SCALE, **CENSORED))
def test_a_data_set_has_a_column_for_each_label(data):
    X, y = data
    assert y.shape == (len(X), 2) and set(y[:, 1]) == {0, 1}


@settings(seeded, max_examples=20)
@given(testing.rows("softmax"), testing.labels("-sum(y*log(softmax(z)))", assume="y in [0, 1]"))
def test_classes_come_as_numbers_or_probabilities(row, shares):
    assert row["z"].shape == shares.shape == (3,) and shares.sum() == pytest.approx(1)
    assert isinstance(row["y"], int) and 0 <= row["y"] < 3


def test_a_row_of_several_scores_reaches_its_kink():
    assert reaches(testing.rows(WITH_SCALE, **CENSORED), lambda r: r["mu"] == r["t"] != 0)


def test_the_assertions_take_several_scores():
    def product(z, y):
        return y * z[:, 0] * z[:, 1]

    testing.assert_matches_finite_differences(product, lambda z, y: 2 * z[:, ::-1], [1, 3], 2)
    with pytest.raises(AssertionError, match=r"entry \[1\]"):
        testing.assert_matches_finite_differences(product, lambda z, y: 2 * z[:, [1, 1]], [1, 3], 2)
    testing.assert_convex(product, [0, 0], [1, 1], 2)
    with pytest.raises(AssertionError, match="lies above"):
        testing.assert_convex(product, [0, 1], [1, 0], 2)


def test_jumps_on_both_sides_do_not_fail():
    for width in (1e-12, 1e-5, 2e-4):
        testing.assert_matches_finite_differences(
            lambda z, width=width: np.sign(z) * (abs(z) > width), np.zeros_like, 0.0
        )


@pytest.mark.parametrize("z", [-3.0, 0.0, 0.7])
@pytest.mark.parametrize("factor", [-1, 2, 1 + 1e-5, np.nan])
def test_a_wrong_derivative_fails(z, factor):
    with pytest.raises(AssertionError):
        testing.assert_matches_finite_differences(
            lambda z: np.logaddexp(0, z), lambda z: factor * expit(z), z
        )


@pytest.mark.parametrize("function", [lambda z: np.minimum(z * z, 1), lambda z: z - 1e-9 * z * z])
def test_a_function_above_its_chord_fails(function):
    with pytest.raises(AssertionError, match="lies above"):
        testing.assert_convex(function, 0.0, 2.0)


def test_the_match_with_the_formula_fails_with_the_report():
    testing.assert_matches_formula("huber", gradient=huber_gradient, hessian=huber_hessian)
    with pytest.raises(AssertionError, match="constant factor"):
        testing.assert_matches_formula("(z-y)^2", gradient=lambda z, y: z - y)


def test_bad_input_is_explained():
    with pytest.raises(LossproofError, match="no label"):
        testing.labels("sigmoid")
    with pytest.raises(LossproofError, match="The kinds are"):
        testing.data_sets(kind="seperable")
    with pytest.raises(LossproofError, match="'detla'"):
        testing.scores("huber", detla=1)
