"""The sweep in machine code against plain NumPy, for each way that X can be laid out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special

from lossproof.loading import kernels_for
from lossproof.train.designs import Dense, Packed, Sparse
from lossproof.train.losses import Loss
from lossproof.train.over_classes import ClassLoss
from lossproof.train.rows import Block
from lossproof.train.sweeping import sweep_of


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


LAYOUTS = {
    "by row": np.asarray,
    "by column": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float32 by column": lambda X: np.asfortranarray(X, np.float32),
    "some columns": lambda X: np.pad(X, ((0, 0), (1, 2)), constant_values=np.nan)[:, 1:-2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "sparse": sparse.csr_array,
    "sparse with wide indices": wide_indices,
}


def block_of(X, y, weight=None, offset=None):
    centre = np.linspace(-1, 1, X.shape[1])
    return Block((Sparse if sparse.issparse(X) else Dense)(X, centre), y, weight, offset), centre


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p"), [(1, 1), (7, 3), (300, 1), (1531, 13), (70, 301), (300, 301)])
@pytest.mark.parametrize("plain", [True, False])
def test_the_sweep_gives_the_cost_and_the_gradient(layout, n, p, plain):
    rng = np.random.default_rng(n)
    X = rng.integers(-8, 9, (n, p)) * (rng.random((n, p)) < 0.6) / 4
    y, theta = rng.integers(0, 2, n).astype(np.uint8), rng.normal(size=p + 1) / np.sqrt(p)
    weight, offset = (None, None) if plain else (rng.integers(0, 3, n) / 2, rng.normal(size=n))
    block, centre = block_of(LAYOUTS[layout](X), y, weight, offset)
    cost, gradient = Loss(kernels_for("logistic"), {}, (0, 1)).swept(theta, False, block)

    A, weight = np.column_stack([np.ones(n), X - centre]), 1 if plain else weight
    z = A @ theta + (0 if plain else offset)
    assert_allclose(cost, np.sum(weight * (np.logaddexp(0, z) - y * z)), 1e-12)
    assert_allclose(gradient, weight * (special.expit(z) - y) @ A, 1e-11, 1e-11)


def test_a_row_that_overflows_is_left_to_the_kernels():
    loss, theta = Loss(kernels_for("poisson"), {}), np.array([0.0, 1.0])
    block, _ = block_of(np.array([[-1.0], [900.0]]), np.ones(2), np.array([1.0, 0.0]))
    assert loss.swept(theta, False, block) is None
    assert loss.sums(theta, False, block)[0] == 1


@pytest.mark.parametrize("design", [Dense, Packed])
@pytest.mark.parametrize("spans", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize(("n", "p", "order"), [(5, 1, "C"), (1531, 13, "C"), (9001, 6, "F")])
def test_the_sweep_gives_the_hessian_and_threads_change_no_bit(n, p, order, spans, design):
    rng, kernels = np.random.default_rng(n), kernels_for("censored_weibull")
    X, centre = np.asarray(rng.normal(size=(n, p)), order=order), np.linspace(-1, 1, p)
    y = np.column_stack([rng.gamma(2.0, size=n), rng.integers(2, size=n)])
    block = Block(design(X, centre), y, rng.random(n), rng.normal(size=(n, 2)) / 4)
    is_fitted = np.where(np.array(spans)[:, None], True, np.arange(p + 1) == 0)
    theta = rng.normal(size=(2, p + 1)) / 10 * is_fitted
    alone, shared = (
        sweep_of(kernels, {}, spans, y, block, True, threads)(theta)
        for threads in (None, lambda: 3)
    )

    A = np.column_stack([np.ones(n), X - centre])
    value, g, h = kernels.all(A @ theta.T + block.offset, y)
    A = A[:, None] * is_fitted
    gradient = np.einsum("n,nk,nki->ki", block.weight, g, A).ravel()
    hessian = np.einsum("n,nkl,nki,nlj->kilj", block.weight, h, A, A).reshape(theta.size, -1)
    for found, same, true in zip(
        alone, shared, (block.weight @ value, gradient, hessian), strict=True
    ):
        assert_allclose(found, true, 1e-11, 1e-11)
        np.testing.assert_array_equal(found, same)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "sparse" not in name])
@pytest.mark.parametrize(
    ("n", "p", "classes"), [(1, 1, 2), (7, 3, 3), (1531, 13, 7), (300, 101, 10), (70, 5, 63)]
)
def test_the_sweep_over_classes_gives_the_cost_and_the_gradient(layout, n, p, classes):
    rng = np.random.default_rng(n)
    X, y = rng.integers(-8, 9, (n, p)) / 4, rng.integers(classes, size=n)
    theta, weight = rng.normal(size=(classes, p + 1)) / np.sqrt(p), rng.integers(0, 3, n) / 2
    block, centre = block_of(LAYOUTS[layout](X), y, weight, rng.normal(size=(n, classes)))
    loss = ClassLoss(kernels_for("softmax"), np.eye(classes))
    cost, gradient = loss.swept(theta.ravel(), False, block)

    A = np.column_stack([np.ones(n), X - centre])
    z = A @ theta.T + block.offset
    assert_allclose(cost, -weight @ special.log_softmax(z, axis=1)[np.arange(n), y], 1e-12)
    slopes = special.softmax(z, axis=1) - np.eye(classes)[y]
    assert_allclose(gradient, (weight * slopes.T @ A).ravel(), 1e-11, 1e-11)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", ["brier", "distillation", "label_smoothing", "multiclass_focal"])
def test_any_loss_over_classes_is_swept_and_threads_change_no_bit(name, order):
    rng, kernels, n, classes = np.random.default_rng(0), kernels_for(name), 9001, 5
    shares = np.asarray(rng.dirichlet(np.ones(classes), n), order=order)
    y = shares.argmax(axis=1) if kernels.TAKES_CLASS_NUMBERS else shares
    block, _ = block_of(np.asarray(rng.normal(size=(n, 20)), order=order), y)
    loss = ClassLoss(kernels, linalg.helmert(classes), dict.fromkeys(kernels.PARAMETERS, 0.5))
    theta = rng.normal(size=(classes - 1) * 21) / 4
    alone, shared = (loss.swept(theta, False, block, threads) for threads in (None, lambda: 3))
    for found, same, true in zip(alone, shared, loss.sums(theta, False, block), strict=True):
        assert_allclose(found, true, 1e-11, 1e-11)
        np.testing.assert_array_equal(found, same)


def test_a_row_of_classes_beyond_the_reach_is_left_to_the_kernels():
    loss = ClassLoss(kernels_for("softmax"), np.eye(3))
    block, _ = block_of(np.array([[1.0], [1e308]]), np.array([0, 1]))
    assert loss.swept(np.array([0.0, 2, 0, 0, 0, -2]), False, block) is None
