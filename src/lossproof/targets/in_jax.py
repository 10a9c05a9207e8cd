"""Runs a module in JAX."""

from collections.abc import Mapping
from types import ModuleType

import jax
import numpy as np

from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.program.formats import Array
from lossproof.targets.arguments import arguments
from lossproof.verify.running import forgiven_error


def setting(format: Format) -> str:
    forgiven = forgiven_error(format, flushes=True)
    return (
        f"It was run in JAX {jax.__version__}, compiled by XLA for the CPU. XLA takes subnormal "
        f"numbers for 0, so none was an input, and errors below {forgiven:.0e} were forgiven."
    )


def run(
    module: ModuleType, formula: Formula, kernel: str, columns: Mapping[str, Array]
) -> list[Array]:
    """Autodiff calls the very same kernels."""
    rows, parameters = arguments(formula, kernel, columns)
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]), jax.debug_nans(False):
        return [np.asarray(jax.jit(getattr(module, kernel))(*rows, **parameters), np.float64)]
