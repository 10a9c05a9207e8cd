import math
import pickle

import numpy as np
import pytest

import lossproof as lp

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402
from jax import grad, jacfwd, jit, vmap  # noqa: E402
from jax.test_util import check_grads  # noqa: E402


@pytest.fixture(scope="module")
def logistic():
    return lp.derive("logistic").compile("jax")


@pytest.fixture(scope="module")
def counts():
    """It has a parameter and a reach."""
    return lp.derive("c*expm1(z) - y*z", assume=["y >= 0", "c > 0"]).compile("jax")


@pytest.mark.parametrize("inner", [grad, jacfwd])
@pytest.mark.parametrize("outer", [grad, jacfwd])
def test_autodiff_is_right_at_the_switch(logistic, inner, outer):
    assert inner(logistic.value)(0.0, 1) == -0.5
    assert outer(jit(inner(logistic.value)))(0.0, 1) == 0.25
    with pytest.raises(NotImplementedError, match="Hessian"):
        grad(outer(inner(logistic.value)))(0.0, 1)


def test_the_rules_survive_scan_and_checkpoint(logistic):
    def total(z):
        step = jax.checkpoint(lambda total, y: (total + logistic.value(z, y), None))
        return jax.lax.scan(step, 0.0, jnp.ones(4))[0]

    assert (grad(total)(0.0), grad(grad(total))(0.0)) == (-2, 1)


@pytest.mark.parametrize("x64", [False, True])
def test_the_checks_of_jax_pass(logistic, x64):
    with jax.enable_x64(x64):
        z, y = jnp.array([-2.0, 0.0, 0.5]), jnp.array([0.0, 1.0, 1.0])
        check_grads(lambda z: logistic.value(z, y), (z,), order=2)
        assert logistic.value(z, y).dtype == ("float64" if x64 else "float32")


def test_float32_has_no_float64_inside(counts):
    z = np.ones((2, 3), np.float32)
    with jax.enable_x64():
        program = jax.make_jaxpr(grad(lambda z: counts.value(z, 2, c=0.1).sum()))(z)
    assert "f32[2,3]" in str(program) and "f64" not in str(program)


def test_half_precision_is_computed_in_float32(logistic):
    z = jnp.linspace(-20, 5, 12, dtype=jnp.bfloat16).reshape(3, 4)
    losses = logistic.value(z, jnp.zeros(4, int))
    assert losses.dtype == jnp.bfloat16
    assert (losses == jax.nn.softplus(z.astype("float32")).astype(jnp.bfloat16)).all()


def test_an_input_outside_the_domain_raises_or_gives_nan(logistic):
    z, y = jnp.zeros(2), jnp.array([1.0, 2.0])
    for function in (logistic.value, grad(lambda z, y: logistic.value(z, y).sum())):
        with pytest.raises(ValueError, match=r"y = 2.0 is outside the domain: y in \{0, 1\}"):
            function(z, y)
        assert jnp.isnan(jit(function)(z, y)).tolist() == [False, True]


def test_a_label_or_parameter_never_gets_a_silent_zero(counts):
    with pytest.raises(ValueError, match=r"scores=\['z', 'y'\]"):
        jit(grad(lambda y: counts.value(0.0, y, c=1)))(1.0)
    with pytest.raises(ValueError, match=r"scores=\['z', 'c'\]"):
        jacfwd(lambda c: counts.value(0.0, 1.0, c=c))(1.0)


def test_only_batches_with_extreme_rows_take_the_wide_way(counts):
    step = jit(vmap(jax.value_and_grad(lambda z: counts.value(z, 0.0, c=1e-10))))
    z = np.float32([1e-6, 100.0, math.nan])  # exp(100) is beyond float32
    right = 1e-10 * np.expm1(z.astype(float))
    np.testing.assert_allclose(step(z), [right, right + 1e-10], rtol=1e-6)
    assert "cond[" in str(jax.make_jaxpr(step)(z))  # and not a `select` of both ways


def test_xla_s_log1p_is_not_used():
    z = np.linspace(-0.42, -0.41, 1000)
    with jax.enable_x64():
        values = lp.derive("log1p(z)", assume="z in [-0.5, 1]").compile("jax").value(z)
    np.testing.assert_allclose(values, np.log1p(z), rtol=1e-15)


def test_a_pickle_holds_the_formula(logistic):
    assert pickle.loads(stored := pickle.dumps(logistic)) is logistic
    assert b"jnp" not in stored
