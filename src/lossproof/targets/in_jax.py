"""Runs a module in JAX."""

from types import ModuleType

import jax
import numpy as np

from lossproof.backends.jax.spellings import JAX
from lossproof.formats import Format
from lossproof.program.arrays import Array
from lossproof.verify.running import Run


def setting(format: Format) -> str:
    return (
        f"It was run in JAX {jax.__version__}, compiled by XLA for the CPU. XLA takes subnormal "
        f"numbers for 0, so none was an input, and errors below {JAX.forgiven_error(format):.0e} "
        "were forgiven."
    )


def run_of(module: ModuleType) -> Run:
    """The value and the gradient come by autodiff, as a training step gets them."""
    alone = jax.jit(module._evaluate, static_argnums=0)

    @jax.jit
    def step(rows: list[jax.Array], parameters: list[jax.Array]) -> dict[str, jax.Array]:
        scores, *labels = rows
        value, back = jax.vjp(lambda z: module._evaluate("value", [z, *labels], parameters), scores)
        return {"value": value, "gradient": back(jax.numpy.ones_like(value))[0]}

    def run(kernel: str, *inputs: list[np.ndarray]) -> list[Array]:
        with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]), jax.debug_nans(False):
            is_trained_on = kernel in ("value", "gradient")
            result = step(*inputs)[kernel] if is_trained_on else alone(kernel, *inputs)
        return [np.asarray(result, np.float64)]

    return run
