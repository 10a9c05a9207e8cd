import math

import numpy as np
import pytest

import lossproof as lp
from lossproof.backends.source import load_source

SURE = [0.0, 40.0, -3.0]  # where 1 - p cancels


@pytest.fixture(scope="module")
def entropy():
    return lp.derive("logsumexp(z) - z_y")


@pytest.fixture(params=["on machine code", "alone"])
def in_torch(entropy, request):
    pytest.importorskip("torch")
    module = entropy.compile("torch")
    return load_source("alone", module.source) if request.param == "alone" else module


def test_the_loss_agrees_with_torch_s_own(in_torch):
    import torch

    z = torch.linspace(-4, 9, 24).sin().reshape(2, 4, 3).requires_grad_()
    y, weight = torch.tensor([[0, 1, 2, -100], [2, 2, -100, 1]]), torch.tensor([1.0, 2.0, 5.0])
    for reduction in ("mean", "sum", "none"):
        ours = in_torch.Loss(weight, reduction)(z, y)
        theirs = torch.nn.CrossEntropyLoss(weight, reduction=reduction)(z.movedim(-1, 1), y)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(x.sum(), z) for x in (ours, theirs)))
    compiled = torch.compile(in_torch.Loss(), fullgraph=True, backend="aot_eager", dynamic=True)
    torch.testing.assert_close(compiled(z, y), in_torch.Loss()(z, y))
    with pytest.raises(ValueError, match=r"y = 3.0 and K = 3.0 are outside"):
        in_torch.value(z, 3)
    with pytest.raises(ValueError, match="one class number a row"):
        in_torch.value(z, torch.zeros(2, 4, 3))


def test_torch_keeps_the_digits_of_a_class_that_is_sure(in_torch, entropy):
    import torch

    z = torch.tensor([SURE, [1.0, 2.0, -math.inf]])
    found = torch.func.vmap(torch.func.hessian(in_torch.value))(z, torch.tensor([1, 1]))
    np.testing.assert_allclose(found, entropy.compile().hessian(z.numpy(), 1), rtol=1e-5)
    assert in_torch.value(torch.tensor([1.0, math.inf]), 0).isnan()


def test_jax_keeps_the_digits_of_a_class_that_is_sure(entropy):
    jax = pytest.importorskip("jax")
    value, exact = entropy.compile("jax").value, entropy.compile()
    z, y = np.float32([SURE, [1, 2, -math.inf], [1, math.nan, 2]]), np.array([1, 1, 1])

    def along_ones(z, y):
        return jax.jvp(lambda z: jax.grad(value)(z, y), (z,), (z.at[:].set(1).at[1].set(2),))

    gradient, product = jax.jit(jax.vmap(along_ones))(z, y)
    np.testing.assert_allclose(gradient, exact.gradient(z, y), rtol=1e-5)
    np.testing.assert_allclose(product, exact.hessian(z, y) @ [1, 2, 1], rtol=1e-5)
