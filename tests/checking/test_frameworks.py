import subprocess
import sys

import pytest

import lossproof as lp
from lossproof.checking.findings import Slip

jax, torch = map(pytest.importorskip, ("jax", "torch"))
jnp, F = jax.numpy, torch.nn.functional

NORMAL = {"loss": "u + (y-mu)^2/(2*exp(2*u))", "scores": ["mu", "u"]}


def case(loss, value, framework="torch", **more):
    loss = loss if isinstance(loss, dict) else {"loss": loss}
    return loss | {"value": value, "framework": framework} | more


def clamped(z, y):
    p = z.sigmoid().clamp(1e-7, 1 - 1e-7)
    return -(y * p.log() + (1 - y) * (1 - p).log()).mean()


def gaussian(mu, u, y):
    return F.gaussian_nll_loss(mu, y, (2 * u).exp(), reduction="none")


SOUND = {
    "a mean": case("logistic", F.binary_cross_entropy_with_logits),
    "a sum, a module": case("huber", torch.nn.HuberLoss("sum", delta=1.345), delta=1.345),
    "classes": case("softmax", F.cross_entropy),
    "no label, float64": case("softplus", F.softplus, dtype=torch.float64),
    "a loss that overflows": case("poisson", lambda z, y: jnp.exp(z) - y * z, "jax"),
    "a sum in JAX": case("log(sigmoid(z))", lambda z: jax.nn.log_sigmoid(z).sum(), "jax"),
}
SLIPS = [
    (Slip.WHERE, case("softplus", lambda z: torch.where(z > 20, z, z.exp().log1p()))),
    (Slip.WHERE, case("softplus", lambda z: jnp.where(z > 20, z, jnp.log1p(jnp.exp(z))), "jax")),
    (Slip.KINK, case("softplus", lambda z: z.clamp(min=0) + (-z.abs()).exp().log1p())),
    (Slip.CLIPPING, case("logistic", clamped)),
    (Slip.CLIPPING, case("-log(sigmoid(z))", lambda z: -(z.sigmoid() + 1e-7).log())),
    (Slip.CLIPPING, case(NORMAL, gaussian)),
    (Slip.OVERFLOW, case("log_cosh", lambda z, y: (z - y).cosh().log(), assume="z in [-100, 100]")),
    (Slip.DETACHED, case("squared", lambda z, y: (z.detach() - y) ** 2 / 2)),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_loss_passes_with_both_derivatives(name):
    report = lp.check(**SOUND[name])
    assert report.ok and list(report.findings) == ["value", "gradient", "hessian"], str(report)


@pytest.mark.parametrize(("slip", "arguments"), SLIPS, ids=[slip for slip, _ in SLIPS])
def test_a_slip_shows_in_the_gradient_and_is_named(slip, arguments):
    found = lp.check(**arguments)["gradient"]
    assert not found.ok and slip in found.slips, str(found)


def test_what_overflows_float32_may_pass_in_float64():
    arguments = next(arguments for slip, arguments in SLIPS if slip is Slip.OVERFLOW)
    assert lp.check(**arguments, dtype="float64")["gradient"].ok


@pytest.mark.parametrize(
    ("slip", "value"),
    [
        (Slip.ROWS, lambda z, y: (z - y).square().max()),
        (Slip.SHAPE, lambda z, y: (z - y)[:, None]),
        (Slip.EXCEPTION, lambda z, y: z.numpy()),
    ],
)
def test_a_loss_that_has_no_rows_is_not_differentiated(slip, value):
    report = lp.check(**case("squared", value))
    assert [found.slips for found in report.findings.values()] == [(slip,)]


@pytest.mark.parametrize("loss", [{"loss": "focal", "assume": "gamma > 1"}, NORMAL])
def test_the_last_line_gives_the_same_loss(loss):
    last = str(lp.check(**case(loss, lambda z, y, **_: None, "jax"))).splitlines()[-1].strip()
    derive, _, compiled = last.rpartition(".")
    assert compiled == 'compile("jax")'
    assert eval(derive).understood.recipe == lp.derive(**loss).understood.recipe


def test_a_loss_for_tensors_gets_a_hint():
    assert "give the framework" in str(lp.check("squared", F.mse_loss))


@pytest.mark.parametrize(
    ("more", "message"), [({"framework": "keras"}, "'torch' or 'jax'"), ({"dtype": "int8"}, "int8")]
)
def test_bad_input_is_explained(more, message):
    with pytest.raises(lp.LossproofError, match=message):
        lp.check(**case("squared", F.mse_loss) | more)


def test_no_framework_is_imported_unless_it_is_named():
    script = "import lossproof.testing, sys; sys.exit(bool({'torch', 'jax'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
