import copy
import io
import math
import subprocess
import sys

import pytest

import lossproof as lp
from lossproof.backends.source import load_source

torch = pytest.importorskip("torch")
from torch.autograd import forward_ad, gradcheck, gradgradcheck  # noqa: E402
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap  # noqa: E402

ASSUMED = {"assume": ["y >= 0", "c > 0"]}
COUNTS = "c*expm1(z) - y*z"  # it has a parameter, a reach, and a function that Inductor spoils


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.fixture(scope="module", params=["on machine code", "alone"])
def loaded(request):
    def load(*args, **keywords):
        module = lp.derive(*args, **keywords).compile("torch")
        if request.param == "alone":
            name = f"{module.__name__}_alone"  # `torch.compile` imports it by that
            module = sys.modules[name] = load_source(name, module.source)
        return module

    return load


@pytest.fixture(scope="module")
def logistic(loaded):
    return loaded("logistic")


@pytest.fixture(scope="module")
def counts(loaded):
    return loaded(COUNTS, **ASSUMED)


@pytest.mark.parametrize("inner", [grad, jacfwd])
@pytest.mark.parametrize("outer", [grad, jacfwd])
def test_autodiff_is_right_at_the_switch(logistic, inner, outer):
    zero, one = torch.tensor(0.0), torch.tensor(1.0)
    assert inner(logistic.value)(zero, one) == -0.5
    assert outer(inner(logistic.value))(zero, one) == 0.25
    for third in (grad, jacfwd):
        with pytest.raises(NotImplementedError, match="Hessian"):
            third(outer(inner(logistic.value)))(zero, one)


def test_the_checks_of_torch_pass(counts):
    z, y = doubles(-2, 0, 0.5, 3).requires_grad_(), doubles(0, 1, 2.5, 7)
    everything = {"check_batched_grad": True}
    assert gradcheck(lambda z: counts.value(z, y, c=2), z, check_forward_ad=True, **everything)
    assert gradgradcheck(
        lambda z: counts.value(z, y, c=2), z, check_fwd_over_rev=True, **everything
    )


def test_shapes_dtypes_and_devices_are_kept(counts):
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        z = torch.linspace(-3, 3, 24).reshape(2, 3, 4).to(dtype).transpose(0, 2).requires_grad_()
        losses = counts.value(z, torch.arange(2), c=torch.ones(3, 1))
        losses.sum().backward()
        exact = z.detach().double()
        torch.testing.assert_close(losses, (exact.expm1() - torch.arange(2) * exact).to(dtype))
        torch.testing.assert_close(z.grad, (exact.exp() - torch.arange(2)).to(dtype))
    assert counts.value(torch.zeros(0, 3), 1.0, c=1).shape == (0, 3)
    assert counts.hessian(torch.zeros(5, device="meta"), 1.0, c=1).is_meta


def test_extreme_rows_take_the_wide_way(counts):
    z = torch.tensor([1.0, 100.0, math.nan], requires_grad=True)  # exp(100) is beyond float32
    losses = counts.value(z, 0.0, c=1e-10)
    losses.sum().backward()
    right = 1e-10 * z.detach().double().exp()
    torch.testing.assert_close(z.grad, right.float(), equal_nan=True, rtol=1e-6, atol=0)
    torch.testing.assert_close(losses, (right - 1e-10).float(), equal_nan=True, rtol=1e-6, atol=0)


def test_inputs_outside_the_domain_are_refused(counts):
    z = torch.zeros(2)
    with pytest.raises(ValueError, match=r"y = -1.0 is outside the domain: y >= 0"):
        counts.value(z, torch.tensor([1.0, -1.0]), c=1)
    with pytest.raises(ValueError, match=r"c = 0.0 is outside"):
        vmap(lambda c: counts.value(z, 1.0, c=c))(torch.tensor([1.0, 0.0]))


def test_a_label_or_parameter_never_gets_a_silent_zero(counts):
    x = torch.ones(2)
    attempts = [
        lambda: counts.value(x, x, c=torch.nn.Parameter(x)),
        lambda: grad(lambda y: vmap(lambda y: counts.value(1.0, y, c=1))(y).sum())(x),
        lambda: jvp(lambda y: counts.value(x, y, c=1), (x,), (x,)),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match=r"scores=\['z', '[cy]'\]"):
            attempt()
    with forward_ad.dual_level(), pytest.raises(ValueError, match="scores="):
        counts.value(x, forward_ad.make_dual(x, x), c=1)
    with torch.no_grad():
        assert counts.value(0.0, x, c=torch.nn.Parameter(x)).tolist() == [0, 0]


def test_the_loss_agrees_with_torch_s_own(logistic):
    z, y, weight = torch.linspace(-4, 4, 6).reshape(3, 2), torch.eye(3, 2), torch.tensor([1.0, 3.0])
    for reduction in ("mean", "sum", "none"):
        theirs = torch.nn.BCEWithLogitsLoss(weight, reduction=reduction)(z, y)
        torch.testing.assert_close(logistic.Loss(weight, reduction)(z, y), theirs)
        torch.testing.assert_close(logistic.Loss(reduction=reduction)(z, y, weight), theirs)
    with pytest.raises(ValueError, match=r"shape \(3, 1\).* to \(3, 3\)"):
        logistic.Loss()(z[:, :1], y[:, 0])
    with pytest.raises(ValueError, match="'average'"):
        logistic.Loss(reduction="average")


def test_autocast_gives_float32(logistic):
    layer = torch.nn.Linear(2, 1)
    with torch.autocast("cpu", torch.bfloat16):
        z = layer(torch.ones(4, 2))
        loss = logistic.Loss()(z, torch.ones_like(z))
    loss.backward()
    assert (z.dtype, loss.dtype) == (torch.bfloat16, torch.float32)
    assert layer.bias.grad == pytest.approx(z[0].float().sigmoid().item() - 1, rel=0.01)


def test_several_scores_and_labels(loaded):
    k = loaded("w*(u + (y-mu)^2/(2*exp(2*u)))", scores=["mu", "u"], labels=["y", "w"])
    z, y = doubles(1, 0), doubles(3, 2)
    assert k.value(z, y) == 4
    assert hessian(k.value)(z, y).tolist() == k.hessian(z, y).tolist() == [[2, 8], [8, 16]]
    assert jacrev(jacfwd(k.value))(z, y).tolist() == [[2, 8], [8, 16]]
    rows = torch.stack([z, -z, 2 * z]).requires_grad_()
    assert gradgradcheck(lambda z: k.Loss()(z, y), rows, check_fwd_over_rev=True)
    with pytest.raises(ValueError, match="a column for each of mu, u"):
        k.value(torch.zeros(3), y)


def test_torch_compile_keeps_the_accuracy():
    loss = lp.derive(COUNTS, **ASSUMED).compile("torch").Loss(reduction="none", c=1e-10)
    z = torch.tensor([1e-6, -1e-20, 0.0, 100.0] * 8, requires_grad=True)
    y = torch.tensor([0.0] * 31 + [-1.0])
    losses = torch.compile(loss, fullgraph=True)(z, y)
    losses.sum().backward()
    right = 1e-10 * z.detach().double().expm1().where(y == 0, math.nan)
    torch.testing.assert_close(losses, right.float(), equal_nan=True, rtol=1e-6, atol=0)
    torch.testing.assert_close(z.grad, (right + 1e-10).float(), equal_nan=True, rtol=1e-6, atol=0)


def test_torch_func_can_be_compiled(logistic):
    curvature = torch.compile(hessian(logistic.value), fullgraph=True, backend="aot_eager")
    assert curvature(torch.tensor(0.0), torch.tensor(1.0)) == 0.25


def test_a_saved_loss_opens_in_another_process():
    loss = lp.derive("logistic").compile("torch").Loss(torch.tensor(3.0), "sum")
    assert copy.deepcopy(loss).weight == 3
    torch.save(loss, saved := io.BytesIO())
    script = (
        "import io, sys, torch\n"
        "loss = torch.load(io.BytesIO(sys.stdin.buffer.read()), weights_only=False)\n"
        "print(loss(torch.zeros(2), torch.ones(2)).item(), 'jax' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=saved.getvalue(), capture_output=True
    )
    total, has_jax = done.stdout.split()
    assert (float(total), has_jax) == (pytest.approx(6 * math.log(2)), b"False")
