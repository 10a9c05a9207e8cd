"""Machine code for losses over classes, against their modules."""

import numpy as np
import pytest

from lossproof.runtime import shipped

GIVEN = {"softmax": {}, "multiclass_focal": {"gamma": 1.5}, "distillation": {"T": 2.0}}
KERNELS = ["value_gradient", "gradient_diagonal", "curvature", "value_gradient_hessian"]


def rows(kernels, count, classes):
    rng = np.random.default_rng(classes)
    z = rng.normal(0, 3, (count, classes))
    is_number = kernels.TAKES_CLASS_NUMBERS
    return z, rng.integers(classes, size=count) if is_number else rng.normal(0, 3, z.shape)


@pytest.mark.parametrize("name", GIVEN)
@pytest.mark.parametrize(
    ("count", "classes"), [(37, 2), (17, 33), (2, 63), (2, 64), (2, 203), (2, 50_000)]
)
def test_machine_code_agrees_with_the_module(name, count, classes):
    kernels = shipped(name)
    z, y = rows(kernels, count, classes)
    assert kernels.machine is not None
    for kernel in KERNELS[: None if classes < 1000 else -1]:
        ours, alone = (getattr(k, kernel)(z, y, **GIVEN[name]) for k in (kernels, kernels.module))
        for found, expected in zip(ours, alone, strict=True):
            np.testing.assert_allclose(found, expected, 1e-12, 1e-14 * abs(expected).max())
    predicted = kernels.module.prediction(z, **GIVEN[name])
    np.testing.assert_allclose(kernels.prediction(z, **GIVEN[name]), predicted, 1e-14)


@pytest.mark.parametrize("name", GIVEN)
@pytest.mark.parametrize(("count", "classes"), [(20_001, 3), (300, 200)])
def test_a_row_has_the_same_bits_wherever_it_stands(name, count, classes):
    kernels, given = shipped(name), GIVEN[name]
    z, y = rows(kernels, count, classes)
    whole = kernels.value_gradient(z, y, **given)
    spoiled = np.asfortranarray(z)
    spoiled[0, 1], spoiled[1, 0] = np.nan, 1e300
    beside_unusual_rows = kernels.value_gradient(spoiled, y, **given)
    few = kernels.all(z[:-8:-1].tolist(), y[:-8:-1], **given)
    for expected, others, last in zip(whole, beside_unusual_rows, few, strict=False):
        np.testing.assert_array_equal(others[2:], expected[2:])
        np.testing.assert_array_equal(last, expected[:-8:-1])
        assert np.isnan(others[0]).all() and not np.isnan(others[1]).any()


def test_a_long_sum_loses_nothing():
    z = np.append(0, np.full(49_999, -37.0))[None]  # each term is below half an ulp of the first
    assert shipped("softmax").value(z, np.array([1])) == pytest.approx(
        37 + 49_999 * np.exp(-37), 3e-16, 0
    )


@pytest.mark.parametrize("label", [-1, 3, 0.5, np.nan])
def test_a_wrong_class_number_is_named(label):
    with pytest.raises(ValueError, match="class number from 0 to 2"):
        shipped("softmax").gradient(np.zeros((40, 3)), np.append(np.zeros(39), label))


@pytest.mark.parametrize(("feature", "is_compiled"), [("avx2", True), ("fma", False)])
def test_it_runs_on_any_processor(feature, is_compiled, monkeypatch):
    z, y = rows(softmax := shipped("softmax"), 20, 300)
    expected = (softmax if is_compiled else softmax.module).gradient(z, y)
    monkeypatch.setenv("LOSSPROOF_DISABLE_CPU_FEATURES", feature)
    np.testing.assert_array_equal(shipped.__wrapped__("softmax").gradient(z, y), expected)
