"""The true values behind the worked examples. test_current.py holds each page to its script."""

from pathlib import Path

import numpy as np
import pytest

import lossproof as lp
from lossproof.loading import kernels_for
from lossproof.train.errors import SeparationError

FOLDER = Path(__file__).parents[2] / "derivations"


def rows(topic):
    lines = (FOLDER / f"{topic}.md").read_text(encoding="utf-8").replace("−", "-").splitlines()
    return [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]


@pytest.mark.parametrize(
    ("z", "true"),
    {
        -10: 4.5397868702434395e-05,
        -8: 0.0003353501304664781,
        -6: 0.0024726231566347743,
        -3: 0.04742587317756678,
        0: 0.5,
        2: 0.8807970779778823,
        3: 0.9525741268224334,
        4: 0.9820137900379085,
        10: 0.9999546021312976,
    }.items(),
)
def test_sigmoid_values(z, true):
    assert kernels_for("logistic").prediction(z) == pytest.approx(true, rel=1e-15, abs=0)
    assert [str(z), f"{true:.12f}"] in rows("tumours")


def test_float64_rounds_the_sigmoid_but_the_sign_still_classifies():
    k = kernels_for("logistic")
    assert k.prediction(36) < k.prediction(37) == 1
    assert k.prediction(-1e-17) == 0.5
    assert k.classify([[-1e-17], [0]], [1], 0).tolist() == [0, 1]


def test_tumours():
    one_feature = [row[2] for row in rows("tumours") if len(row) == 4][2:]
    assert one_feature == ["0.0006", "0.0067", "0.0759", "0.5000", "0.9241"]
    assert ["20", "50", "0", "0.5000", "1"] in rows("tumours")


def test_a_far_point_moves_only_the_line():
    line, tilted, curve, same_curve = rows("least_squares_line")[2:]
    sizes, y = [2, 4, 5, 7, 8, 10, 11, 12, 13, 15, 100], [0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1]
    for row, count in ((line, 10), (tilted, 11)):
        w, b = np.polyfit(sizes[:count], y[:count], 1)
        assert row[2] == f"{(0.5 - b) / w:.2f} mm"
    assert line[3].startswith("-")
    assert int(tilted[4]) > int(line[4])
    assert curve[2] == same_curve[2]


def test_two_balls():
    X, new = [[85.5, 8.25], [450, 22]], [[50, 15.5]]
    with pytest.raises(SeparationError):
        lp.Classifier(C=np.inf).fit(X, ["tennis", "football"])
    assert lp.Classifier().fit(X, ["tennis", "football"]).predict(new) == ["tennis"]
    fits = [row for row in rows("two_balls") if "steps" in row[0] or "C =" in row[0]]
    assert [row[3].split(",")[0] for row in fits] == ["tennis ball"] * 5
    assert float(fits[0][1]) < float(fits[1][1]) < float(fits[2][1])
    assert [row[1:] for row in rows("two_balls")[-2:]] == [
        ["184.52", "939.86"],
        ["-13.24", "-155.82"],
    ]


def test_the_fitted_boundaries_are_near_the_true_ones():
    fitted = [list(map(float, row[2].split(" and "))) for row in rows("boundaries")[2:]]
    assert np.array(fitted) == pytest.approx(
        np.array([[1, 1], [0.5, 0.5], [1 / 3, 4 / 3]]), rel=0.2
    )


def test_three_classes_add_up_and_the_likeliest_wins():
    header, _, *predictions = (row for row in rows("three_classes") if len(row) == 6)
    for *p, label in (row[2:] for row in predictions):
        assert sum(map(float, p)) == pytest.approx(1, abs=0.002)
        assert label == header[2 + p.index(max(p))]
    assert max(map(float, predictions[-1][2:5])) < 0.5


def test_reweighted_least_squares_ends_at_the_trainer_s_fit():
    sizes, labels = np.c_[[2, 4, 5, 7, 8, 10, 11, 12, 13, 15.0]], [0, 0, 0, 0, 0, 1, 0, 1, 1, 1]
    model = lp.Classifier(C=np.inf).fit(sizes, labels)
    true = model.intercept_[0], model.coef_[0, 0], model.log_likelihood(sizes, labels)
    assert list(map(float, rows("maximum_likelihood")[-1][1:])) == pytest.approx(true, abs=1e-6)


def test_backpropagation_agrees_with_finite_differences():
    def loss(w2, b2, w1, b1):
        return np.logaddexp(0, -(w2 / (1 + np.exp(-(2 * w1 + b1))) + b2))

    start, printed, _ = np.array([row[1:] for row in rows("backpropagation")[-4:]], float).T
    slopes = [(loss(*start + step) - loss(*start - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    assert printed == pytest.approx(slopes, abs=5e-5)
