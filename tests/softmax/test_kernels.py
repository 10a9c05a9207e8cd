import math
import types
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import sympy as sp
from flint import arb, ctx

from lossproof.kernels import softmax
from lossproof.oracle.balls import Tape
from lossproof.oracle.reference import ALLOWED
from lossproof.softmax.measure import measure
from lossproof.softmax.module import source
from lossproof.softmax.reference import entries

pytestmark = pytest.mark.filterwarnings("error")


def changed(old, new):
    assert old in source()
    module = types.ModuleType("changed")
    exec(source().replace(old, new), vars(module))
    return module


def test_the_shipped_module_is_current():
    assert Path(softmax.__file__).read_text(encoding="utf-8") == source()


def test_every_kernel_meets_the_bound_on_fresh_rows():
    worst = measure(softmax, seed=1).kernels
    assert set(worst) == {"value", "gradient", "hessian", "prediction"}
    assert all(each.error <= ALLOWED and each.points > 900 for each in worst.values())


@pytest.mark.parametrize(
    ("old", "new", "kernel"),
    [
        ("np.log1p(r_c / t_c,", "np.log(1 + r_c / t_c,", "value"),
        ("M - z_c + np.log(T)", "M - z_c", "value"),
        ("q = _others(p)", "q = 1 - p", "hessian"),
        ("r_c = _total(t)", "r_c = t.cumsum(axis=1)[:, -1]", "prediction"),
        ("_LEAST_SUM = 2.0**-24", "_LEAST_SUM = 0.0", "prediction"),
        ("return -r_c", "return -r_c * (1 + 1e-14)", "gradient"),
    ],
)
def test_measuring_finds_a_lost_precaution(old, new, kernel):
    assert measure(changed(old, new))[kernel].error > ALLOWED


def test_the_reference_agrees_with_the_oracles_own_derivatives():
    scores, names = [0.5, -2.0, 3.0], sp.symbols("a b c")
    tape = Tape()
    loss = tape.record(-sp.log(sp.exp(names[1]) / sum(map(sp.exp, names))))
    point = {name.name: arb(score) for name, score in zip(names, scores, strict=True)}
    for entry in entries(scores, 1, [1, 0, 2]):
        line = loss
        if entry.kernel == "prediction":
            line = tape.record(sp.exp(names[entry.index[0]]) / sum(map(sp.exp, names)))
        else:
            for place in entry.index:
                line = tape.slope(line, names[place])
        with ctx.workprec(100):
            true, *slopes = tape.program([line, *(tape.slope(line, x) for x in names)])(point)
        scale = abs(true) + sum(abs(a * b) for a, b in zip(scores, slopes, strict=True))
        assert float(entry.true) == float(true)
        assert float(entry.scale) == pytest.approx(float(scale), rel=1e-12)


@pytest.mark.parametrize("classes", [16, 128, 129, 1024])
def test_the_bound_holds_when_every_fold_of_the_sum_loses_a_term(classes):
    z, width = np.full(classes, -800.0), classes
    while (width := width - width // 2) > 1:
        z[width : width + 2] = np.log(0.999 * 2.0**-53)
    z[:2] = 0
    found = {name: getattr(softmax, name)(z, 2) for name in ("value", "gradient", "hessian")}
    found["prediction"] = softmax.prediction(z)
    for entry in entries(z.tolist(), 2, [0, 1, 2]):
        assert entry.error(float(found[entry.kernel][entry.index])) <= ALLOWED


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
        (name, softmax.unchecked(name, z, y.astype(float)))
        for name in (*outputs, "value_gradient_prediction")
    ]
    found += [
        ("value", [softmax.unchecked("value", z, y)]),
        ("prediction", [softmax.prediction(z)]),
    ]
    for names, results in found:
        for name, computed in zip(names.split("_"), results, strict=True):
            assert computed.shape == true[name].shape
            assert np.abs(computed - true[name]).max(initial=0) < 1e-11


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
