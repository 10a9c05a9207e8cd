"""Runs a module in PyTorch, to verify it."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np
import torch

from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.program.formats import Array
from lossproof.targets.arguments import arguments


def setting(format: Format) -> str:
    return f"It was run in PyTorch {torch.__version__}, on the CPU."


@torch.inference_mode(False)
@torch.enable_grad()
def run(
    module: ModuleType, formula: Formula, kernel: str, columns: Mapping[str, Array]
) -> list[Array]:
    """Called for itself, and as a training step gets it: the value and gradient in one pass."""
    rows, named = arguments(formula, kernel, columns)
    scores, *labels = map(torch.from_numpy, rows)
    parameters = {name: torch.from_numpy(x) for name, x in named.items()}
    results = [getattr(module, kernel)(scores, *labels, **parameters)]
    if kernel in ("value", "gradient"):
        value = module.value(scores.requires_grad_(), *labels, **parameters)
        (gradient,) = torch.autograd.grad(value, scores, torch.ones_like(value))
        results.append(value if kernel == "value" else gradient)
    return [np.asarray(x.detach(), np.float64) for x in results]
