"""The shipped softmax module."""

import math
import types

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from flint import arb, ctx

from lossproof.formula.reading import read
from lossproof.kernels import softmax
from lossproof.oracle.reference import ALLOWED, EPSILON
from lossproof.runtime import shipped
from lossproof.verify.classes import ClassReference, run_of

pytestmark = pytest.mark.filterwarnings("error")
KERNELS = shipped("softmax")


@pytest.fixture(scope="module")
def reference():
    return ClassReference(read("softmax"), seed=7)


def test_every_kernel_meets_the_usual_bound_on_fresh_rows(reference):
    worst = reference.reports(reference.measure(run_of(KERNELS)), widest=0)
    assert set(worst) == {"value", "gradient", "hessian", "prediction"}
    assert all(each.error <= ALLOWED and each.points > 500 for each in worst.values())


@pytest.mark.parametrize(
    ("old", "new", "kernel"),
    [
        ("np.log1p(others + (label_term - 1.0))", "np.log(others + label_term)", "value"),
        ("z - _greatest(z)", "z - 0.0", "value"),
        ("np.maximum(p * q, 0.0)", "p * (1 - p)", "hessian"),
        ("terms / _total(terms)", "terms / terms.cumsum(axis=0)[-1]", "prediction"),
        ("-others / whole", "-others / whole * (1 + 1e-14)", "gradient"),
    ],
)
def test_measuring_finds_a_lost_precaution(reference, old, new, kernel):
    assert old in KERNELS.source
    module = types.ModuleType("changed")
    exec(KERNELS.source.replace(old, new), vars(module))

    def run(z, y, parameters, has_hessians):
        gradient, diagonal = module.gradient_diagonal(z, y)
        found = {"value": module.value_gradient(z, y)[0], "prediction": module.prediction(z)}
        return [*found.items(), ("gradient", gradient), ("diagonal", diagonal)]

    assert reference.reports(reference.measure(run), widest=0)[kernel].error > ALLOWED


@pytest.mark.parametrize("classes", [16, 128, 129, 1024])
def test_the_bound_holds_when_every_fold_of_the_sum_loses_a_term(classes):
    z, width = np.full(classes, -800.0), classes
    while (width := width - width // 2) > 1:
        z[width : width + 2] = np.log(0.999 * 2.0**-53)
    z[:2] = 0
    with ctx.workprec(200):
        true = 1 / sum(arb(score).exp() for score in z)
        assert abs(softmax.prediction(z)[0] - true) <= ALLOWED * EPSILON * true
        assert abs(softmax.gradient(z, 2)[0] - true) <= ALLOWED * EPSILON * true


def test_a_nearly_certain_class_keeps_its_digits():
    value, gradient, hessian = softmax.value_gradient_hessian([0.0, 37.0], 1)
    true = 8.533047625744065e-17
    np.testing.assert_allclose([value, -gradient[1], *hessian.diagonal()], true, rtol=1e-15)
    assert softmax.gradient_diagonal([0.0, 37.0], 0)[1] == pytest.approx(true, rel=1e-15, abs=0)


@pytest.mark.parametrize("score", [0.0, -40.0, 800.0, -800.0, 1e308, -1e308])
@pytest.mark.parametrize("classes", [2, 5, 300])
def test_ties_share_equally_at_any_height(score, classes):
    z = np.full(classes, score)
    assert softmax.value(z, 1) == pytest.approx(math.log(classes), rel=1e-15)
    np.testing.assert_allclose(softmax.prediction(z), 1 / classes, rtol=1e-15)


def test_the_ends_of_float64():
    z = [[1e308, -1e308, 0.0]] * 3
    with np.errstate(all="raise"):
        value, gradient, hessian = softmax.value_gradient_hessian(z, [0, 1, 2])
    assert value.tolist() == [0, math.inf, 1e308]  # 2e308 is beyond float64
    assert gradient.tolist() == [[0, 0, 0], [1, -1, 0], [1, 0, -1]]
    assert not hessian.any()


def test_minus_infinity_rules_a_class_out_and_nan_stays_in_its_row():
    value, gradient = softmax.value_gradient([[1, -np.inf, 2], [1, np.nan, 2]], [0, 0])
    assert value[0] == softmax.value([1, 2], 0)
    assert gradient[0, 1] == 0
    assert np.isnan([value[1], *gradient[1]]).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape", [(0, 3), (1, 2), (3, 7), (7, 7), (200_000, 3), (1200, 500), (50, 30)]
)
def test_every_layout_size_and_output_agrees_with_scipy(shape, order):
    rng = np.random.default_rng(0)
    n, classes = shape
    z = np.asarray(rng.standard_normal(shape) * rng.choice([1, 5, 1000], (n, 1)), order=order)
    z.flags.writeable, y = False, rng.integers(classes, size=n)
    logs = z - scipy.special.logsumexp(z, axis=1, keepdims=True)
    p, label = np.exp(logs), y[:, None] == np.arange(classes)
    true = {"value": -logs[label], "gradient": p - label, "prediction": p, "diagonal": p - p * p}
    outputs = ["value_gradient", "gradient_diagonal"]
    if classes < 100:
        true["hessian"] = p[:, :, None] * (np.eye(classes) - p[:, None, :])
        outputs.append("value_gradient_hessian")
    found = [(name, getattr(softmax, name)(z, y)) for name in outputs]
    found += [
        (name, KERNELS.unchecked(name)(z, y.astype(float)))
        for name in (*outputs, "value_gradient_prediction")
    ]
    found += [
        ("value", [KERNELS.unchecked("value")(z, y)]),
        ("prediction", [softmax.prediction(z)]),
    ]
    for names, results in found:
        for name, computed in zip(names.split("_"), results, strict=True):
            assert computed.shape == true[name].shape
            assert np.abs(computed - true[name]).max(initial=0) < 1e-11


def test_the_hessian_product_needs_only_the_predictions():
    z, v = np.random.default_rng(0).standard_normal((2, 6, 4))
    true = np.einsum("njk,nk->nj", softmax.hessian(z, 1), v)
    np.testing.assert_allclose(softmax.hessian_product(softmax.prediction(z), v), true)


def test_a_rows_result_does_not_depend_on_its_neighbours():
    z = np.random.default_rng(0).standard_normal((40, 11))
    z[::3] *= 1000
    assert (softmax.gradient(z, 4) == [softmax.gradient(row, 4) for row in z]).all()


def test_any_shape_with_the_classes_last():
    z = np.random.default_rng(0).standard_normal((4, 5, 3))
    y = np.arange(20).reshape(4, 5) % 3
    value, gradient, hessian = softmax.value_gradient_hessian(z, y)
    assert (value.shape, gradient.shape, hessian.shape) == ((4, 5), (4, 5, 3), (4, 5, 3, 3))
    assert (hessian[2, 3] == softmax.hessian(z[2, 3], y[2, 3])).all()


@pytest.mark.parametrize(
    ("z", "y", "message"),
    [
        ([[0, 1]], [2], "from 0 to 1, not 2"),
        ([[0, 1]], [-1], "not -1"),
        ([[0, 1]], [0.5], "not 0.5"),
        ([[0, 1]], [np.nan], "not nan"),
        ([[0, 1]], [np.inf], "not inf"),
        ([[0, 1]], ["a"], "class numbers"),
        ([[0, 1], [1, 0]], [[0, 1], [1, 0]], "one class number a row"),
        ([[0], [1]], [0, 0], "2 or more classes"),
        (1.0, 0, "2 or more classes"),
    ],
)
def test_bad_input_is_named(z, y, message):
    with pytest.raises(ValueError, match=message):
        softmax.value(z, y)


def test_gradient_descent_learns_three_classes_from_dense_or_sparse_rows():
    X, y = np.array([[2.0, 0], [0, 2], [-2, -2]]), [0, 1, 2]
    start = np.zeros((2, 3)), np.zeros(3)
    w, b = softmax.gradient_descent(X, y, *start, 0.5, 50)
    assert softmax.classify(X, w, b).tolist() == y
    assert softmax.cost(X, y, w, b) < 0.1 * softmax.cost(X, y, *start)
    assert not start[0].any()
    sparse = softmax.gradient_descent(scipy.sparse.csr_array(X), y, *start, 0.5, 50)
    np.testing.assert_allclose(sparse[0], w)


def test_training_functions_name_their_troubles():
    X, y, w, b = np.eye(3), [0, 1, 2], np.zeros((3, 3)), np.zeros(3)
    with pytest.raises(ValueError, match="diverged"):
        softmax.gradient_descent(X, y, w, b, 1e6, 1000, l2=1.0)
    with pytest.raises(ValueError, match="features, K"):
        softmax.cost(X, y, w[0], b)
    with pytest.raises(ValueError, match="one or more rows"):
        softmax.cost(X[:0], [], w, b)
